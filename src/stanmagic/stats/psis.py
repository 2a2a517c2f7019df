"""Pareto-smoothed importance sampling, for many rows at once.

The definitions are those of Vehtari, Simpson, Gelman, Yao and Gabry (2024), "Pareto smoothed
importance sampling", and the results are tested equal to ArviZ's. Arrays here are (row, draw).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats

GOOD_K = 0.7
FEWEST_RATIOS = 100
_FEWEST_EFFECTIVE = 2  # The weights' sum, over the largest.
_NEARLY_EQUAL = 1e-3  # Log ratios that lie within this have no tail to fit.


class _SmoothedTail(NamedTuple):
    """Each row's largest ratios, from the least, before and after smoothing."""

    places: NDArray[np.intp]
    log_before: Floats
    after: Floats
    k: Floats


def importance_weights(log_ratios: Floats) -> tuple[Floats, Floats]:
    """Return smoothed weights that sum to one in each row, and each row's Pareto k.

    A ratio that is not finite gets no weight. The k is NaN if there are too few draws.
    """
    if not (is_finite := np.isfinite(log_ratios)).all():
        weights, k = np.zeros(log_ratios.shape), np.full(len(log_ratios), np.inf)
        for at, usable in enumerate(is_finite):
            if usable.any():
                (weights[at, usable],), (k[at],) = importance_weights(log_ratios[None, at, usable])
            else:
                weights[at] = 1 / len(usable)
        return weights, k
    shifted = log_ratios - log_ratios.max(axis=1, keepdims=True)
    weights, k = np.exp(shifted), np.full(len(shifted), np.nan)
    if shifted.shape[1] >= FEWEST_RATIOS:
        tail = _smoothed_tail(shifted, weights.sum(axis=1), 1)
        np.put_along_axis(weights, tail.places, tail.after, axis=1)
        k = tail.k
    is_even = shifted.min(axis=1) > -_NEARLY_EQUAL
    weights[is_even], k[is_even] = 1, 0
    weights /= weights.sum(axis=1, keepdims=True)
    return weights, k


def leave_one_out(log_lik: Floats, relative_efficiency: float) -> Floats:
    """Return each row's elpd, Pareto k and effective parameters, as (3, row).

    The elpd is NaN unless all the row's densities are finite.
    """
    least, most, n_draws = log_lik.min(axis=1), log_lik.max(axis=1), log_lik.shape[1]
    with np.errstate(all="ignore"):
        shifted = least[:, None] - log_lik
        ratios = np.exp(shifted)
        tail = _smoothed_tail(shifted, ratios.sum(axis=1), relative_efficiency)
        fitted = least + np.log(np.reciprocal(ratios).mean(axis=1))
        if (is_wide := np.isinf(fitted)).any():  # Some of the ratios underflowed.
            densities = np.exp(log_lik[is_wide] - most[is_wide, None])
            fitted[is_wide] = most[is_wide] + np.log(densities.mean(axis=1))
        np.put_along_axis(ratios, tail.places, tail.after, axis=1)
        # A ratio times its density is the least density, unless smoothing changed the ratio.
        gains = np.where(tail.after > 0, np.log(tail.after) - tail.log_before, 0)
        top = np.maximum(gains.max(axis=1), 0)
        total = (n_draws - gains.shape[1]) * np.exp(-top) + np.exp(gains - top[:, None]).sum(axis=1)
        elpd = least + top + np.log(total / ratios.sum(axis=1))
        elpd = np.where(np.isfinite(most - least), elpd, np.nan)
        return np.array([elpd, tail.k, fitted - elpd])


def _smoothed_tail(shifted: Floats, totals: Floats, relative_efficiency: float) -> _SmoothedTail:
    """Fit and smooth the tails of log ratios whose largest is 0. `totals` are the ratios' sums."""
    count = shifted.shape[1]
    is_long = count * relative_efficiency > 225
    length = int(3 * (count / relative_efficiency) ** 0.5 if is_long else count / 5)
    places = np.argpartition(shifted, count - length - 1, axis=1)[:, -length - 1 :]
    order = np.take_along_axis(shifted, places, axis=1).argsort(axis=1)
    places = np.take_along_axis(places, order, axis=1)
    logs = np.take_along_axis(shifted, places, axis=1)
    cutoff, before = np.exp(logs[:, :1]), np.exp(logs[:, 1:])
    with np.errstate(all="ignore"):
        k, sigma = _fit_pareto(before - cutoff)
        log_survival = np.log1p(-np.arange(0.5, length) / length)
        excess = np.expm1(-k[:, None] * log_survival) * (sigma / k)[:, None]
    is_flat = logs[:, 1] == 0
    is_fitted = (sigma > 0) & ~np.isnan(excess).any(axis=1) & ~is_flat
    after = np.where(is_fitted[:, None], np.minimum(cutoff + excess, 1), before)
    k = np.where(is_flat, 0, np.where(is_fitted, k, np.inf))
    # Where one draw has nearly all the weight, the others underflow, and the tail is not theirs.
    k = np.where((k <= GOOD_K) & (totals < _FEWEST_EFFECTIVE), np.inf, k)
    return _SmoothedTail(places[:, 1:], logs[:, 1:], after, k)


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Return a generalised Pareto's k and sigma for each sorted row (Zhang and Stephens 2009)."""
    count = excess.shape[1]
    n_points = 30 + int(count**0.5)
    steps = 1 - np.sqrt(n_points / np.arange(0.5, n_points))
    grid = steps / (3 * excess[:, int(count / 4 + 0.5) - 1, None]) + 1 / excess[:, -1:]
    # Logarithms would take most of the time, so each is of a product of eight factors.
    padded = np.pad(excess, [(0, 0), (0, -count % 8)]).reshape(len(excess), 8, -1)
    products = math.prod(1 - grid[:, :, None] * padded[:, None, at] for at in range(8))
    shapes = np.log(products).sum(axis=2) / count
    if (is_huge := ~np.isfinite(shapes).all(axis=1)).any():
        shapes[is_huge] = np.log1p(-grid[is_huge, :, None] * excess[is_huge, None]).mean(axis=2)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = (grid * weights).sum(axis=1) / weights.sum(axis=1)
    k = np.log1p(-theta[:, None] * excess).mean(axis=1)
    return (count * k + 5) / (count + 10), -k / theta
