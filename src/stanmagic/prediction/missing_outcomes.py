"""Predicts a formula's outcome in the rows that lack it, as a variable of the fit."""

from dataclasses import replace

import pandas as pd
import xarray as xr

from stanmagic.data.labels import row_names
from stanmagic.derived.derived_cache import DerivedCache
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.user_quantities import with_quantities
from stanmagic.prediction.predicting import predict

IMPUTED, _ROWS = "y_imputed", "y_missing"


def count_predicted(fit: FitRecord) -> int:
    """Return in how many rows a formula's fit predicts a missing outcome."""
    draws = fit.samples.group("posterior").get(IMPUTED) if fit.data.encoder.formula else None
    return 0 if draws is None else int(draws.sizes.get(_ROWS, 0))


def with_missing_outcomes(rows: pd.DataFrame, fit: FitRecord) -> FitRecord:
    """Return the fit with draws for these rows, which `extend` and `mend` then draw again."""
    labels = row_names(rows.index) if rows.index.is_unique else list(range(1, len(rows) + 1))

    def imputed(posterior: xr.Dataset) -> xr.DataArray:
        drawn = replace(
            fit.with_posterior(xr.Dataset(posterior.data_vars)), derived_cache=DerivedCache()
        )
        draws = predict(drawn, [rows], {}, new_groups=True, seed=fit.seed)["y_rep"]
        return xr.DataArray(
            draws.values, {"chain": draws["chain"], "draw": draws["draw"], _ROWS: labels}
        )

    return with_quantities(fit, {IMPUTED: imputed})
