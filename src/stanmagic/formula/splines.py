"""The transforms that give several smooth columns. Each is held as SciPy's B-splines."""

from typing import Any, Literal, NamedTuple

import numpy as np
from formulaic.transforms import poly as orthogonal_polynomials
from scipy.interpolate import BSpline, make_interp_spline

from stanmagic.data.labels import Array

MOST_COLUMNS, HIGHEST_DEGREE = 2000, 20
USUAL_SMOOTH, LARGEST_SMOOTH = 10, 100  # The k of s().
_FEWEST_VALUES, _MOST_KNOTS = 4, 300


class SplineBasis(NamedTuple):
    spline: BSpline
    tails: Literal["polynomial", "linear", "periodic"]
    labels: tuple[str, ...] = ()  # Of its columns. With none, they are numbered.


def poly(x: Array, degree: int = 1, raw: bool = False) -> SplineBasis:
    """Return orthogonal polynomials, as R's, or with `raw`, the powers themselves."""
    _require_count("degree", degree, 1, min(HIGHEST_DEGREE, len(np.unique(x)) - 1))
    knots = np.repeat([x.min(), x.max()], degree + 1)
    learnt: dict[str, Any] = {}
    orthogonal_polynomials(x, degree, raw=bool(raw), _state=learnt)
    at = x.min() + np.ptp(x) * np.sin(np.linspace(0, np.pi / 2, degree + 1)) ** 2
    at[-1] = x.max()
    values = np.asarray(orthogonal_polynomials(at, degree, raw=bool(raw), _state=learnt))
    labels = tuple(f"degree {power}" for power in range(1, degree + 1))
    return SplineBasis(make_interp_spline(at, values, degree, knots), "polynomial", labels)


def bs(
    x: Array,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    center: bool = True,
) -> SplineBasis:
    """Return B-splines, as R's.

    The first is left out unless the columns are to span the intercept.
    """
    _require_count("degree", degree, 0, HIGHEST_DEGREE)
    is_whole = bool(intercept or not center)
    bounds = _bounds(x, lower_bound, upper_bound)
    fewest = degree + is_whole
    inner = _inner_knots(x, bounds, fewest if df is None and knots is None else df, knots, fewest)
    padded = np.pad([bounds[0], *inner, bounds[1]], degree, mode="edge")
    columns = np.eye(len(padded) - degree - 1)[:, 0 if is_whole else 1 :]
    return SplineBasis(BSpline(padded, columns, degree), "polynomial")


def cr(
    x: Array,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    center: bool = True,
) -> SplineBasis:
    """Return natural cubic splines, which go on as straight lines beyond the data."""
    bounds = _bounds(x, lower_bound, upper_bound)
    inside = np.unique(x[(x >= bounds[0]) & (x <= bounds[1])])
    df = 10 if df is None and knots is None else df
    sites = [bounds[0], *_inner_knots(inside, bounds, df, knots, 2 - bool(center)), bounds[1]]
    spline = make_interp_spline(sites, np.eye(len(sites)), bc_type="natural")
    clipped = np.clip(x, *bounds)
    means = (spline(clipped) + spline(clipped, nu=1) * (x - clipped)[:, None]).mean(axis=0)
    return SplineBasis(_centred(spline, means) if center else spline, "linear")


def cc(
    x: Array,
    period: float,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    center: bool = True,
) -> SplineBasis:
    """Return cubic splines that repeat after `period`."""
    start = x.min() if lower_bound is None else lower_bound
    bounds = _bounds(x, start, start + period)
    wrapped = start + (x - start) % period
    df = 10 if df is None and knots is None else df
    inner = _inner_knots(np.unique(wrapped), bounds, df, knots, 1 - bool(center))
    sites = [bounds[0], *inner, bounds[1]]
    values = np.eye(len(sites) - 1)[[*range(len(sites) - 1), 0]]
    spline = make_interp_spline(sites, values, bc_type="periodic")
    return SplineBasis(
        _centred(spline, spline(wrapped).mean(axis=0)) if center else spline, "periodic"
    )


def smooth(x: Array, k: int | None = None, bs: str = "tp") -> tuple[SplineBasis, SplineBasis]:
    """Return the straight part and the curved part of a penalised smooth with k basis functions.

    It is a thin-plate regression spline (Wood 2003), or with "cr", a cubic one with k knots. Equal
    priors on the curved columns penalise the squared second derivative. Over the fitted rows those
    columns have no mean and no trend, and their squares add up to 1 on average.
    """
    if bs not in ("tp", "cr"):
        raise ValueError('its bs is "tp" or "cr". For a curve that repeats, write cc(x, period)')
    # Knots that all but coincide would make the spline unstable.
    distinct = np.unique(np.round((x - x.min()) / (np.ptp(x) or 1), 6))
    if len(distinct) < _FEWEST_VALUES <= len(np.unique(x)):
        raise ValueError(
            f"its column runs from {x.min():g} to {x.max():g}, and nearly all its values are at "
            "one place in that range. Leave out any that is a mistake, or take a logarithm"
        )
    if len(distinct) < _FEWEST_VALUES:
        raise ValueError(
            f"a smooth needs at least {_FEWEST_VALUES} different values, and its column has "
            f"{len(distinct)}. For an effect of each value, write factor() in place of s()"
        )
    k = min(USUAL_SMOOTH, len(distinct)) if k is None else k
    _require_count("k", k, 3, min(LARGEST_SMOOTH, len(distinct)))
    count = k if bs == "cr" else min(len(distinct), _MOST_KNOTS)
    knots = np.quantile(distinct, np.linspace(0, 1, count))
    sites = x.min() + np.ptp(x) * knots
    values = _thin_plate_values(knots, k)
    at_rows = make_interp_spline(sites, values, bc_type="natural")(x)
    line = np.c_[np.ones(len(x)), (x - x.mean()) / x.std()]
    trend = line.T @ at_rows / len(x)
    values -= np.c_[np.ones(count), (sites - x.mean()) / x.std()] @ trend
    _, lengths, directions = np.linalg.svd(at_rows - line @ trend, full_matrices=False)
    values = values @ directions.T * np.sqrt(len(x)) / np.linalg.norm(lengths)
    ends = sites[[0, -1]]
    straight = make_interp_spline(ends, (ends - x.mean())[:, None], 1)
    return (
        SplineBasis(straight, "polynomial", ("linear",)),
        SplineBasis(make_interp_spline(sites, values, bc_type="natural"), "linear"),
    )


def _thin_plate_values(knots: Array, k: int) -> Array:
    """Return k - 2 curves at the knots, each with the same penalty and none shared between them."""
    eigenvalues, vectors = np.linalg.eigh(np.abs(knots[:, None] - knots) ** 3)
    largest = np.argsort(-np.abs(eigenvalues))[:k]
    eigenvalues, vectors = eigenvalues[largest], vectors[:, largest]
    # Only these mixtures go on as straight lines beyond the knots.
    natural = np.linalg.qr(vectors.T @ np.c_[np.ones(len(knots)), knots], "complete").Q[:, 2:]
    penalties, rotation = np.linalg.eigh(natural.T * eigenvalues @ natural)
    penalties = penalties.clip(penalties[-1] * 1e-14)
    return np.asarray(vectors * eigenvalues @ natural @ rotation / np.sqrt(penalties))


def _require_count(name: str, value: object, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,} for these data")


def _bounds(x: Array, lower: float | None, upper: float | None) -> tuple[float, float]:
    bounds = float(x.min() if lower is None else lower), float(x.max() if upper is None else upper)
    if not bounds[0] < bounds[1]:
        raise ValueError("its lowest value must be under its highest")
    return bounds


def _inner_knots(
    x: Array, bounds: tuple[float, float], df: int | None, knots: Any, df_with_none: int
) -> Array:
    if knots is None:
        _require_count("df", df, max(1, df_with_none), MOST_COLUMNS)
        inner = np.quantile(x, np.linspace(0, 1, (df or 0) - df_with_none + 2)[1:-1])
    else:
        inner = np.sort(np.asarray(knots, float).ravel())
        if df not in (None, len(inner) + df_with_none):
            raise ValueError("df and knots disagree. Give one of them")
    if ((inner <= bounds[0]) | (inner >= bounds[1])).any():
        raise ValueError("its knots must lie inside the data. Lower df, or give other knots")
    return inner


def _centred(spline: BSpline, means: Array) -> BSpline:
    """Return the combinations with mean 0 over the fitted rows, so that none is the intercept."""
    rotation = np.linalg.qr(means[:, None], mode="complete").Q
    return BSpline(spline.t, spline.c @ rotation[:, 1:], spline.k)


CURVES = {function.__name__: function for function in (poly, bs, cr, cc)}
