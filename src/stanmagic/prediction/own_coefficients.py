"""Each group's own coefficients: its effects, with the common ones added."""

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.arrays import Floats
from stanmagic.data.formula_record import GroupVariables
from stanmagic.data.wording import shown_all
from stanmagic.errors import StanError, did_you_mean
from stanmagic.fit_record import FitRecord
from stanmagic.prediction.tables import mean_sd_and_interval


def own_coefficients(fit: FitRecord, grouping: str, prob: float | None) -> pd.DataFrame:
    """Do the work of `Fit.coef`."""
    formula = fit.data.encoder.formula
    if formula is None:
        raise StanError(
            "coef() is for formulas, where it is known which parameters are a group's. For a "
            'program, add them up yourself: fit.derive(own=lambda p: p["a"] + p["r"]).'
        )
    names = dict.fromkeys(":".join(own.by) for own in formula.groupings)
    chosen = [own for own in formula.groupings if _is_called(own, str(grouping))]
    if not chosen:
        known = f"It has {shown_all(list(names))}." if names else "It has no groups."
        hint = did_you_mean(str(grouping), names)
        raise StanError(f"The formula has no grouping {grouping}.{hint} {known}")
    draws, terms = [], []
    for own in chosen:
        effects = fit.samples.variable(own.effects)
        labels, columns = (effects[dim].values.tolist() for dim in effects.dims[2:])
        draws.append(effects.values + _common_part(fit, own, columns)[:, :, None])
        terms += ["_".join(filter(None, [own.parameter, str(term)])) for term in columns]
    index = pd.MultiIndex.from_product([labels, terms], names=[":".join(chosen[0].by), "term"])
    values = np.concatenate(draws, axis=-1).reshape(*fit.samples.shape, -1)
    return pd.DataFrame(mean_sd_and_interval(xr.DataArray(values), prob), index)


def _is_called(variables: GroupVariables, name: str) -> bool:
    """Return whether the name is the grouping's: `g`, or for two columns `a:b`, `a/b` or `a_b`."""
    return any(set(name.split(sign)) == set(variables.by) for sign in ":/") or name in (
        "_".join(variables.by),
        variables.index.removesuffix("_id"),
    )


def _common_part(fit: FitRecord, own: GroupVariables, terms: list[str]) -> Floats:
    """Return what the common effects add to each term that varies, as (chain, draw, term).

    A common column counts if the varying ones can make it, however each is coded. So under
    `f + (0 + f | g)`, each label of f gets the intercept as well as its own coefficient.
    """
    values, slopes = fit.data.values, fit.samples.variable(own.slopes)
    ones = np.ones((values["N"], 1))
    varying = np.asarray(values[own.design]) if own.design else ones
    common, draws = np.asarray(values[own.common_design]), slopes.values
    names = slopes[slopes.dims[2]].values.tolist()
    if own.intercept:
        common, names = np.c_[ones, common], ["Intercept", *names]
        draws = np.concatenate([fit.samples.variable(own.intercept).values[..., None], draws], -1)
    if not _combinations(varying, ones, np.zeros((len(terms), 1))).any():
        # No term takes up a shift, as of center(x) from x. The slope is the same without it.
        varying, common = varying - varying.mean(axis=0), common - common.mean(axis=0)
    # Where the varying columns repeat one another, a common one goes to its namesake.
    namesakes = np.array([[name == term for name in names] for term in terms], float)
    return np.asarray(draws @ _combinations(varying, common, namesakes).T)


def _combinations(parts: Floats, wholes: Floats, start: Floats) -> Floats:
    """Return how much of each column of `parts` makes each of `wholes`, or 0s if none does."""
    lengths = np.linalg.norm(parts, axis=0).clip(1e-300)
    amounts = start + np.linalg.lstsq(parts / lengths, wholes - parts @ start)[0] / lengths[:, None]
    left = np.linalg.norm(wholes - parts @ amounts, axis=0)
    return np.asarray(amounts * (left <= 1e-9 * np.linalg.norm(wholes, axis=0)))
