"""Whether the fitted rows show one column to be a function of another.

Any column is a function of one whose values are all distinct, so that alone shows nothing. What
counts is a pattern that two measurements would not have, even if they rise together.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
_FEW_VALUES = 12  # Up to this many, any rule that repeated rows bear out is taken as a function.
_CHANCE = 0.01  # That unrelated columns would agree as well in their repeated rows.
_FEWEST_IN_ORDER, _FEWEST_IN_A_STEP = 20, 5  # With fewer distinct values, a step may be chance.
_WIDEST_GAP = 0.05  # Of the range. At a wider one, two kinds of row merely lie apart.
_ROUGHEST = 0.01  # Of the change from one value to the next. A measured trend is far rougher.
_LEAST_ERROR, _MOST_ERROR = 5e-4, 5e-3  # Of a column's sd: what rounding may leave.
_ROWS_TRIED, _WINDOWS, _COARSE_POINTS, _MOST_PARTNERS = 500, 200, 48, 40


def is_function_of(target: Values, x: Values, counts: Values) -> bool:
    """Return whether `target` is a function of `x` alone. `counts` are the rows' weights."""
    if not _varies(target) or not _varies(x):
        return False
    along, firsts, places = np.unique(x, return_index=True, return_inverse=True)
    values = target[firsts]
    if np.allclose(values[places], target, rtol=0, atol=1e-9 * target.std()):
        is_repeated = _repeats_agree(target, places, counts)
        if is_repeated and len(along) <= _FEW_VALUES:
            return True
        if (
            _has_steps(along, values, is_repeated)
            or _is_cyclic(values)
            or _is_smooth(along, values)
        ):
            return True
    some = _evenly_spaced(len(x))
    return any(
        _fits(target[some], [term[some] for term in basis], _rounding_error(target[some], x[some]))
        and _fits(target, basis, _rounding_error(target, x))
        for basis in _usual_curves(x, len(along))
    )


def is_cut_of(codes: NDArray[np.intp], x: Values, counts: Values) -> bool:
    """Return whether labels stand for ranges of `x`, as an age group does."""
    along, firsts, places = np.unique(x, return_index=True, return_inverse=True)
    if not np.array_equal(codes[firsts][places], codes) or not np.isfinite(along).all():
        return False
    labels = codes.astype(float)
    return _has_steps(along, labels[firsts], _repeats_agree(labels, places, counts))


def is_product_of(target: Values, x: Values, others: Sequence[Values]) -> bool:
    """Return whether `target` is `x` times one of the others."""
    some = _evenly_spaced(len(x))
    return _varies(target) and any(
        np.allclose(target[some], x[some] * other[some], atol=0)
        and np.allclose(target, x * other, atol=0)
        and not np.allclose(target, other, atol=0)
        for other in others
    )


def is_combination_of(target: Values, x: Values, others: Sequence[Values]) -> bool:
    """Return whether `target` is a sum, a centred product or a ratio of `x` and another column."""
    if not _varies(target) or not _varies(x):
        return False

    def fits(other: Values, rows: NDArray[np.intp] | slice) -> bool:
        z, a, b = target[rows], x[rows], other[rows]
        error = _rounding_error(z, a)
        is_fitted = _fits(z, [a, b, (a - a.mean()) * (b - b.mean())], error)
        if not is_fitted and min(z.min(), a.min(), b.min()) > 0:
            is_fitted = _fits(np.log(z), [np.log(a), np.log(b)], error / z.mean())
        n_pairs = len(np.unique(a + 1j * b)) if is_fitted else 0
        return n_pairs > 4 and not _fits(z, [b], error)

    partners = [partner for partner in others[:_MOST_PARTNERS] if _varies(partner)]
    return any(
        fits(partner, _evenly_spaced(len(x))) and fits(partner, slice(None)) for partner in partners
    )


def _varies(values: Values) -> bool:
    return bool(np.isfinite(values).all() and np.ptp(values))


def _evenly_spaced(count: int, most: int = _ROWS_TRIED) -> NDArray[np.intp]:
    """Return up to `most` evenly spaced places among `count`."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(np.intp))


def _repeats_agree(target: Values, places: NDArray[np.intp], counts: Values) -> bool:
    """Return whether rows with the same x share their target more often than chance would."""
    codes = np.unique(target, return_inverse=True)[1]
    shares = np.bincount(codes, counts) / counts.sum()
    own_shares = np.zeros(places.max() + 1)
    own_shares[places] = shares[codes]
    n_repeats = np.maximum(np.bincount(places, counts) - 1, 0)
    return bool(n_repeats @ np.log(own_shares) < np.log(_CHANCE))


def _has_steps(along: Values, values: Values, is_repeated: bool) -> bool:
    """Return whether the values are constant over ranges of the sorted `along`, beyond chance."""
    (cuts,) = np.diff(values).nonzero()
    lengths = np.diff([-1, *cuts, len(values) - 1])
    # The first level may come back at the end, as winter does.
    if not len(cuts) or len(cuts) > len(np.unique(values)):
        return False
    if is_repeated:
        has_enough = len(values) >= 1.5 * len(lengths)
    else:
        has_enough = len(values) >= _FEWEST_IN_ORDER and np.median(lengths) >= _FEWEST_IN_A_STEP
        has_enough = has_enough and (len(cuts) > 2 or lengths.min() >= _FEWEST_IN_A_STEP)
    gaps = np.diff(along)
    widest = max(_WIDEST_GAP * np.ptp(along), 2 * float(np.median(gaps)))
    # Among n random values, the widest gap is about log(n) times the usual one.
    widest = max(widest, float(np.log(len(along)) * np.delete(gaps, cuts).sum() / len(gaps)))
    return bool(has_enough and np.median(gaps[cuts]) <= widest)


def _is_cyclic(values: Values) -> bool:
    """Return whether the values repeat themselves, three times or more."""
    close = 1e-9 * values.std()
    (periods,) = (abs(values[1 : len(values) // 3 + 1] - values[0]) <= close).nonzero()
    return len(values) >= _FEWEST_IN_ORDER and any(
        (abs(values[period:] - values[:-period]) <= close).all() for period in periods[:400] + 1
    )


def _is_smooth(along: Values, values: Values) -> bool:
    """Return whether each value can be told from its neighbours, as on a spline."""
    if _is_interpolated(along, values, 0):
        return True
    # Rounding can hide a trend's roughness between close values, but not between distant ones.
    # Whole numbers, such as years, are taken as exact.
    unit, coarse = _last_digit(values) % 1, _evenly_spaced(len(along), _COARSE_POINTS)
    return (
        0 < unit <= _ROUGHEST * values.std()
        and _is_interpolated(along, values, unit)
        and _is_interpolated(along[coarse], values[coarse], unit)
    )


def _is_interpolated(along: Values, values: Values, rounding: float) -> bool:
    """Return whether a polynomial through its neighbours predicts most values."""
    for reach in (2, 3):  # The neighbours on each side.
        if len(along) < 2 * reach + _FEWEST_IN_A_STEP:
            continue
        (changes,) = np.diff(values).nonzero()
        centres = np.unique(changes.clip(reach, len(along) - 1 - reach))
        if len(centres) < _FEWEST_IN_A_STEP:
            continue
        centres = centres[_evenly_spaced(len(centres), _WINDOWS)]
        around = centres[:, None] + np.r_[-reach:0, 1 : reach + 1]
        x, y = along[around] - along[centres, None], values[around]
        # Lagrange's weights for the polynomial through the neighbours, at the centre.
        others = ~np.eye(2 * reach, dtype=bool)
        apart = np.where(others, x[:, None, :] - x[:, :, None], 1)
        weights = np.where(others, x[:, None, :] / apart, 1).prod(axis=2)
        errors = abs((weights * y).sum(axis=1) - values[centres])
        allowed = _ROUGHEST * np.ptp(y, axis=1) / (2 * reach) + rounding
        if np.mean(errors <= allowed) >= 0.7:
            return True
    return False


def _usual_curves(x: Values, n_distinct: int) -> Iterator[list[Values]]:
    """Yield bases with fewer coefficients than x has values. They allow for a rounded x."""
    centred = (x - x.mean()) / x.std()
    powers = ([centred**p for p in range(1, degree + 1)] for degree in (1, 2, 3))
    with np.errstate(all="ignore"):
        singles = [[x**2], [np.log(x)], [np.sqrt(x)], [1 / x]]
    for basis in chain(powers, singles):
        if n_distinct > len(basis) + 1 and all(map(_varies, basis)):
            yield basis


def _last_digit(values: Values) -> float:
    """Return the unit that the values are rounded to, or 0 if it is past six decimals."""
    some = values[_evenly_spaced(len(values))]
    units = (10.0**-digits for digits in range(7))
    return next((u for u in units if (abs(some / u - np.round(some / u)) < 1e-5).all()), 0.0)


def _rounding_error(target: Values, x: Values) -> float:
    """Return the sd of what rounding the two columns would leave unexplained."""
    unit_of_x = _last_digit(x) % 1  # Whole numbers, such as years, are taken as exact.
    slope = target.std() / x.std() if unit_of_x and np.ptp(x) else 0
    error = 0.4 * (_last_digit(target) + 2 * slope * unit_of_x)
    return float(np.clip(error, _LEAST_ERROR * target.std(), _MOST_ERROR * target.std()))


def _fits(target: Values, basis: Sequence[Values], error: float) -> bool:
    """Return whether least squares leaves a residual sd of less than `error`."""
    scaled = [(term - term.mean()) / (term.std() or 1) for term in basis]
    matrix, centred = np.column_stack(scaled), target - target.mean()
    left = centred - matrix @ np.linalg.lstsq(matrix, centred)[0]
    return bool(np.linalg.norm(left) < error * np.sqrt(max(len(target) - len(basis) - 1, 0)))
