"""Bayesian R²."""

import numpy as np
import xarray as xr

from stanmagic.errors import StanError
from stanmagic.fitting.record import FitRecord
from stanmagic.workflow.expectation import means_of


def r_squared(fit: FitRecord, var_name: str | None = None) -> xr.DataArray:
    """Gelman, Goodrich, Gabry and Vehtari (2019), with the variance of the residuals."""
    means, derived = means_of(fit, var_name), fit.samples.derived
    coverage = derived.coverage(means.outcome)
    problems = {
        "these draws are from the prior alone": fit.samples.is_prior,
        "it has categories": means.outcome.has_categories,
        "it is censored": coverage.censoring.any(),
        "its rows have weights": coverage.weights is not None,
        "it is not one column of values": coverage.seen.ndim != 1 or coverage.is_used.sum() < 2,
    }
    for problem in (words for words, applies in problems.items() if applies):
        raise StanError(f"{means.title} has no R², as {problem}.")
    seen = (means.scale.back(coverage.seen) if means.scale else coverage.seen)[coverage.is_used]
    fitted = means.of(derived.replayer)[:, coverage.is_used]
    explained, left = fitted.var(axis=1, ddof=1), (seen - fitted).var(axis=1, ddof=1)
    chains, draws = fit.samples.shape
    counters = {"chain": np.arange(chains), "draw": np.arange(draws)}
    return xr.DataArray(
        (explained / (explained + left)).reshape(chains, draws), counters, name="r2"
    )
