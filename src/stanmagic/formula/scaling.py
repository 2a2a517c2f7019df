"""Default priors, which stay weak whatever the origin, units or correlation of the columns."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stanmagic.data.formula_record import PriorChoice
from stanmagic.data.labels import Array
from stanmagic.data.sources.supplied import Supplied
from stanmagic.errors import DataError
from stanmagic.formula.aliasing import Aliased, residual_spreads
from stanmagic.formula.families import SIGMA, Family, Parameter
from stanmagic.formula.links import apply_link, log_odds

_WIDTH = 2.5
# What censoring or truncation hides may be far more spread out than what is seen.
_MOST_HIDDEN_BY_CENSORING, _HIDDEN_BY_TRUNCATION = 10, 3


@dataclass(frozen=True)
class Scales:
    """The size of things on the scale of the linear predictor."""

    centre: float
    unit: float  # Of the noise and the groups' effects.
    slope_unit: float  # Of the intercept and the coefficients.
    cutpoint_spread: float = 0.0  # How far the cutpoints lie from their centre.
    noise: float = 1.0  # Of one observation, with no predictors.
    rows: float = 0.0  # The number of observations, if the outcome is known.


@dataclass(frozen=True, eq=False)
class FittedRows:
    """The rows that say something about the mean's linear predictor."""

    y: Array
    trials: Array
    weights: Array
    shift: Array  # The offset.
    matrix: Array

    @classmethod
    def of(cls, family: Family, columns: Mapping[str, Supplied], category: int) -> "FittedRows":
        """Return those rows. For a `category`, they are the ones in it or in the first."""
        y = columns["y"].data
        trials, weights, shift = (
            columns[name].data if name in columns else np.full(len(y), usual)
            for name, usual in [("trials", 1.0), ("weights", 1.0), ("row_offset", 0.0)]
        )
        is_used = (weights > 0) & (y > 0 if family.has_hurdle else True)
        if category:
            is_used, y = is_used & np.isin(y, [1, category]), 1.0 * (y == category)
        return cls(*(x[is_used] for x in (y, trials, weights, shift, columns["X"].data)))


def measure_scales(
    family: Family, columns: Mapping[str, Supplied], has_intercept: bool, category: int = 0
) -> Scales:
    """Return the scales of the mean's linear predictor, or of one category's."""
    rows = FittedRows.of(family, columns, category)
    if not len(rows.y):  # Only if all of a category's rows have a weight of 0.
        return Scales(0, 1, 1)
    if family.has_cutpoints:
        scales = _ordinal_scales(family, rows, len(columns["y"].paths or ()))
    elif family.is_continuous:
        scales = _continuous_scales(family, rows, columns)
    else:
        centre, spread = _quick_fit(family.link, rows, has_intercept)
        scales = Scales(centre, 1.0, spread, noise=_pseudo_noise(family.link, rows))
    scales = replace(scales, rows=float(rows.weights.sum()))
    return scales if has_intercept else without_intercept(scales, rows.matrix)


def parameter_scales(parameter: Parameter, of_mean: Scales) -> Scales:
    """Return the scales of the linear predictor for one of the family's own parameters."""
    centre = math.log(of_mean.unit) if parameter is SIGMA else parameter.typical
    return Scales(centre, 1, 1, rows=of_mean.rows)


def without_intercept(scales: Scales, matrix: Array) -> Scales:
    """Return wider scales: the coefficients must carry the level, and the rest what they cannot."""
    basis = np.linalg.qr(matrix).Q
    left = math.sqrt(np.mean((1 - basis @ basis.sum(axis=0)) ** 2))
    unit = math.hypot(scales.unit, scales.centre * left)
    return replace(scales, unit=unit, slope_unit=math.hypot(scales.slope_unit, scales.centre))


def _continuous_scales(family: Family, rows: FittedRows, columns: Mapping[str, Supplied]) -> Scales:
    values = apply_link(family.link, rows.y) - rows.shift
    centre, count = float(np.average(values, weights=rows.weights)), max(rows.weights.sum(), 2)
    variance = np.average((values - centre) ** 2, weights=rows.weights) * count / (count - 1)
    variance = variance if np.ptp(values) > 0 else 0
    variance += np.median(columns["se"].data) ** 2 if "se" in columns else 0
    unit = math.sqrt(variance) or 1.0
    if "cens" in columns:
        unit /= max(float(np.mean(columns["cens"].data == 0)), 1 / _MOST_HIDDEN_BY_CENSORING)
    unit *= _HIDDEN_BY_TRUNCATION if {"lb", "ub"} & columns.keys() else 1
    # A scale under a link has no units, so 1 is always plausible.
    return Scales(centre, unit, unit if family.link == "identity" else max(1.0, unit), noise=unit)


def _pseudo_noise(link: str, rows: FittedRows) -> float:
    """Return the sd of a normal observation that would tell as much as a row does."""
    total, trials = rows.weights @ rows.y + 0.5, rows.weights @ rows.trials + 1
    information = total if link == "log" else total * (1 - total / trials)
    return math.sqrt(rows.weights.sum() / information)


def _ordinal_scales(family: Family, rows: FittedRows, n_categories: int) -> Scales:
    """Return the scales from one split into low and high, as every split has the same slopes."""
    counts = np.bincount(rows.y - 1, rows.weights, minlength=n_categories) + 0.5
    below = np.cumsum(counts)[:-1] / counts.sum()
    splits = np.unique(rows.y)[:-1] if np.ptp(rows.y) else np.array([1])
    is_high = rows.y > splits[np.argmin(np.abs(below[splits - 1] - 0.5))]
    _, spread = _quick_fit(family.link, replace(rows, y=is_high * 1.0), True)
    cutpoints = apply_link(family.link, below)
    centre = float(cutpoints.mean() + rows.shift.mean())
    return Scales(centre, 1.0, spread, float(cutpoints.std()), noise=2)


def _quick_fit(link: str, rows: FittedRows, has_intercept: bool) -> tuple[float, float]:
    """Return the linear predictor's mean and spread, for counts or for successes in trials."""
    y, trials, shift = rows.y * rows.weights, rows.trials * rows.weights, rows.shift
    if link != "log":
        chance = (y.sum() + 0.5) / (trials.sum() + 1)
        centre = float(apply_link(link, chance)) - float(shift.mean())
    else:
        shift = shift + np.log(rows.weights)
        centre = math.log(max(y.sum(), 1)) - float(np.logaddexp.reduce(shift))
    if not rows.matrix.shape[1]:
        return centre, 1.0
    columns = np.c_[np.ones(len(y)), rows.matrix] if has_intercept else rows.matrix
    basis = np.linalg.qr(columns).Q * math.sqrt(len(y))
    level = centre * has_intercept
    fitted = partial(_shrunk_fit, link, y, trials, shift + level, basis)
    first, loose, looser = (fitted(_WIDTH * times) for times in (1, 10, 30))
    # Under separation the effects grow with every loosening, and only the prior can hold them.
    if np.std(looser) > 1.2 * max(1.0, float(np.std(loose))):
        return centre, max(1.0, float(np.std(first)) / 2)
    return centre + float(loose.mean()) * has_intercept, max(1.0, float(np.std(loose)))


def _shrunk_fit(
    link: str, y: Array, trials: Array, start: Array, basis: Array, width: float
) -> Array:
    """Return what the columns add to the linear predictor, at the mode under normal(0, width)."""
    from scipy.optimize import minimize
    from scipy.special import expit

    weight = max(1.0, float(y.mean()))  # Keeps the first steps short when counts are large.

    def loss(effects: Array) -> tuple[float, Array]:
        predictor = start + basis @ effects
        if link == "log":
            natural, stretch = predictor, np.ones(len(y))
            total = mean = np.exp(np.minimum(predictor, 100))
        else:
            natural, stretch = log_odds(link, predictor)
            total, mean = trials * np.logaddexp(0, natural), trials * expit(natural)
        value = total.sum() - y @ natural + effects @ effects / (2 * width**2)
        slope = basis.T @ ((mean - y) * stretch) + effects / width**2
        return value / weight / len(y), slope / weight / len(y)

    best = minimize(loss, np.zeros(basis.shape[1]), jac=True, method="L-BFGS-B", tol=1e-12)
    return np.asarray(basis @ best.x)


def level_prior(scales: Scales) -> PriorChoice:
    """Return the default prior of the intercept, or of each cutpoint."""
    width = _WIDTH * math.hypot(scales.slope_unit, scales.cutpoint_spread)
    return PriorChoice("normal", (_rounded(scales.centre, width), _rounded(width)))


def slope_prior(scales: Scales, spread: float) -> PriorChoice:
    """Return the default prior of a coefficient whose column has that residual spread."""
    return PriorChoice("normal", (0, _rounded(_WIDTH * scales.slope_unit / spread)))


def sd_prior(mean: float) -> PriorChoice:
    """Return the default prior of an sd that is expected to be about so large."""
    return PriorChoice("exponential", (_rounded(1 / mean),))


def spreads(
    variable: str,
    matrix: Supplied,
    has_intercept: bool,
    chosen: Collection[str],
    places: Sequence[int],
    weights: Array,
) -> tuple[dict[str, float], list[str]]:
    """Return, by result, what the other columns at `places` leave of each, and any note."""

    def of(some: Sequence[int]) -> dict[str, float]:
        names = [str(matrix.stacked[at]) for at in some]
        left = residual_spreads(matrix.data[:, list(some)], names, has_intercept, weights)
        return {f"{variable}[{n}]": float(s) for n, s in zip(names, left, strict=True)}

    try:
        return of(places), []
    except Aliased as error:
        rest = [at for at in places if f"{variable}[{matrix.stacked[at]}]" not in chosen]
        return of(rest), [f"{error.cause} Your own priors decide that."]


def _rounded(value: float, like: float | None = None) -> float:
    """Round to three digits, so that the prior shown is the prior used."""
    if not 1e-150 < (like or value) < 1e150:
        raise DataError("The data are too large or too small to compute with. Change their units.")
    return round(value, 2 - math.floor(math.log10(like or value))) + 0.0
