"""Default priors, which stay weak whatever the origin, units or correlation of the columns."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from stanmagic.data.labels import Array
from stanmagic.data.sources.supplied import Supplied
from stanmagic.errors import DataError
from stanmagic.formula.aliasing import Aliased, residual_spreads
from stanmagic.formula.families import Family
from stanmagic.formula.links import apply_link, log_odds
from stanmagic.formula.prior_choices import POSITIVE, PriorChoice

_WIDTH = 2.5


@dataclass(frozen=True)
class Scales:
    """The size of things on the scale of the linear predictor."""

    centre: float
    unit: float  # Of the noise and the groups' effects.
    slope_unit: float  # Of the intercept and the coefficients.
    cutpoint_spread: float = 0.0  # How far the cutpoints lie from their centre.


def measure_scales(
    family: Family, variables: Mapping[str, Supplied], has_intercept: bool
) -> Scales:
    y, matrix = variables["y"].data, variables["X"].data
    shift = variables["row_offset"].data if "row_offset" in variables else np.zeros(len(y))
    if family.has_cutpoints:
        return _ordinal_scales(family, variables["y"], shift, matrix)
    if family.is_continuous:
        values = apply_link(family.link, y) - shift
        centre = float(values.mean())
        unit = spread = float(np.std(values, ddof=1)) if np.ptp(values) > 0 else 1.0
        if family.link != "identity":  # These scales have no units, so 1 is always plausible.
            spread = max(1.0, spread)
    else:
        trials = variables["trials"].data if "trials" in variables else np.ones(len(y))
        centre, spread = _quick_fit(family.link, y, trials, shift, matrix, has_intercept)
        unit = 1.0
    if has_intercept:
        return Scales(centre, unit, spread)
    # The coefficients must carry the outcome's level, and the rest whatever they cannot of it.
    basis = np.linalg.qr(matrix).Q
    left = math.sqrt(np.mean((1 - basis @ basis.sum(axis=0)) ** 2))
    return Scales(centre, math.hypot(unit, centre * left), math.hypot(spread, centre))


def _ordinal_scales(family: Family, y: Supplied, shift: Array, matrix: Array) -> Scales:
    """Return the scales from one split into low and high, as every split has the same slopes."""
    counts = np.bincount(y.data - 1, minlength=len(y.paths or ())) + 0.5
    below = np.cumsum(counts)[:-1] / counts.sum()
    splits = np.unique(y.data)[:-1]
    is_high = y.data > splits[np.argmin(np.abs(below[splits - 1] - 0.5))]
    _, spread = _quick_fit(family.link, is_high * 1.0, np.ones(len(shift)), shift, matrix, True)
    cutpoints = apply_link(family.link, below)
    return Scales(float(cutpoints.mean() + shift.mean()), 1.0, spread, float(cutpoints.std()))


def _quick_fit(
    link: str, y: Array, trials: Array, shift: Array, matrix: Array, has_intercept: bool
) -> tuple[float, float]:
    """Return the linear predictor's mean and spread, for counts or for successes in trials."""
    if link != "log":
        chance = (y.sum() + 0.5) / (trials.sum() + 1)
        centre = float(apply_link(link, chance)) - float(shift.mean())
    else:
        centre = math.log(max(y.sum(), 1)) - float(np.logaddexp.reduce(shift))
    if not matrix.shape[1]:
        return centre, 1.0
    columns = np.c_[np.ones(len(y)), matrix] if has_intercept else matrix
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


def family_priors(family: Family, unit: float) -> dict[str, PriorChoice]:
    """Return the default priors of the family's own parameters."""
    return {parameter.name: parameter.default(unit) for parameter in family.parameters}


def level_prior(scales: Scales) -> PriorChoice:
    """Return the default prior of the intercept, or of each cutpoint."""
    width = _WIDTH * math.hypot(scales.slope_unit, scales.cutpoint_spread)
    return PriorChoice("normal", (_rounded(scales.centre, width), _rounded(width)))


def slope_priors(
    matrix: Supplied, scales: Scales, has_intercept: bool, chosen: Collection[str]
) -> tuple[dict[str, PriorChoice], list[str]]:
    """Return the default priors, and a note if only the user's priors tell some columns apart."""
    width = _WIDTH * scales.slope_unit
    spreads, notes = _spreads("b", matrix, has_intercept, chosen)
    return {
        name: PriorChoice("normal", (0, _rounded(width / s))) for name, s in spreads.items()
    }, notes


def sd_priors(
    group: str, matrix: Supplied, scales: Scales, chosen: Collection[str]
) -> tuple[dict[str, PriorChoice], list[str]]:
    spreads, notes = _spreads(f"sd_{group}", matrix, False, chosen)
    rates = {name: _rounded(spread / scales.unit) for name, spread in spreads.items()}
    return {name: PriorChoice("exponential", (rate,)) for name, rate in rates.items()}, notes


def _spreads(
    variable: str, matrix: Supplied, has_intercept: bool, chosen: Collection[str]
) -> tuple[dict[str, float], list[str]]:
    def of(places: list[int]) -> dict[str, float]:
        names = [str(matrix.stacked[at]) for at in places]
        spreads = residual_spreads(matrix.data[:, places], names, has_intercept)
        return {f"{variable}[{n}]": float(s) for n, s in zip(names, spreads, strict=True)}

    try:
        return of(list(range(len(matrix.stacked)))), []
    except Aliased as error:
        rest = [at for at, name in enumerate(matrix.stacked) if f"{variable}[{name}]" not in chosen]
        return of(rest), [f"{error.cause} Your own priors decide that."]


def _rounded(value: float, like: float | None = None) -> float:
    """Round to three digits, so that the prior shown is the prior used."""
    if not 1e-150 < (like or value) < 1e150:
        raise DataError("The data are too large or too small to compute with. Change their units.")
    return round(value, 2 - math.floor(math.log10(like or value))) + 0.0


def sampling_basis(
    centred: Array, priors: list[PriorChoice], unit: float, prior_only: bool
) -> Array:
    """Return a matrix T such that, with b = T z, the elements of z are alike and uncorrelated."""
    widths = np.array([_width(prior) for prior in priors])
    if prior_only or not priors:
        return np.diag(widths)
    information = np.vstack([centred / unit, np.diag(1 / widths)]) / math.sqrt(len(centred))
    lengths = np.linalg.norm(information, axis=0)
    if any(prior.distribution in POSITIVE for prior in priors):  # Their bounds need z to be b's.
        return np.diag(1 / lengths)
    return np.asarray(np.linalg.inv(np.linalg.qr(information / lengths, "r")) / lengths[:, None])


def _width(prior: PriorChoice) -> float:
    first, last = prior.arguments[0], prior.arguments[-1]
    if prior.distribution == "lognormal":
        return math.exp(np.clip(first, -300, 300))
    positive = {"exponential": 1 / last, "gamma": first / last, "inv_gamma": last / (first or 1)}
    return positive.get(prior.distribution, last)
