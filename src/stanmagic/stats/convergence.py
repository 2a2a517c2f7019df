"""R-hat, effective sample size and summaries, for many elements at once.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021),
"Rank-normalization, folding, and localization", and the results are tested equal to ArviZ's.
Arrays here are (element, chain, draw).
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from stanmagic.arrays import Floats

COLUMNS = ("mean", "sd", "q5", "q50", "q95", "mcse_mean", "ess_bulk", "ess_tail", "r_hat")
MIN_DRAWS = 4
_BATCH_NUMBERS = 250_000  # Keeps the working arrays small enough for the processor's cache.


def describe(draws: NDArray[Any], is_markov: bool = True) -> Floats:
    """Return a row of COLUMNS for each element of a (chain, draw, element) array.

    What cannot be computed is NaN: R-hat of one chain, and every diagnostic of an element that is
    constant or not finite, or of draws that do not come from Markov chains.
    """
    chains, length, count = draws.shape
    table = np.full((count, len(COLUMNS)), np.nan)
    step = max(1, _BATCH_NUMBERS // (chains * length))
    for start in range(0, count, step):
        batch = np.moveaxis(draws[:, :, start : start + step], 2, 0).astype(float, order="C")
        with np.errstate(all="ignore"):
            _describe_batch(batch, table[start : start + step], is_markov)
    return table


def _describe_batch(x: Floats, table: Floats, is_markov: bool) -> None:
    ordered = np.sort(x.reshape(len(x), -1), axis=1)
    table[:, 0] = ordered.mean(axis=1)
    if ordered.shape[1] > 1:
        table[:, 1] = (ordered - ordered[:, :1]).std(axis=1, ddof=1)  # Exactly 0 for a constant.
    table[:, 2:5] = np.quantile(ordered, [0.05, 0.5, 0.95], axis=1).T
    usable = np.isfinite(table[:, 1]) & (table[:, 1] > 0)
    if not is_markov or x.shape[2] < MIN_DRAWS or not usable.any():
        return
    halves, rows = _split(x[usable]), table[usable]
    mean, sd, low, _, high = (rows[:, column, None, None] for column in range(5))
    scores = _normal_scores(halves)
    rows[:, 5] = rows[:, 1] / np.sqrt(_ess((halves - mean) / sd))
    rows[:, 6] = _ess(scores)
    rows[:, 7] = np.minimum(*(_ess((halves <= tail).astype(float)) for tail in (low, high)))
    if x.shape[1] > 1:
        folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
        rows[:, 8] = np.fmax(_rhat(scores), _rhat(_normal_scores(folded)))
    table[usable] = rows


def _split(x: Floats) -> Floats:
    """Return each chain's two halves as two chains."""
    half = x.shape[2] // 2
    return np.concatenate([x[:, :, :half], x[:, :, -half:]], axis=1)


@lru_cache(maxsize=2)
def _score_of_doubled_rank(n: int) -> Floats:
    ranks = np.arange(2 * n - 1) / 2 + 1
    return np.asarray(special.ndtri((ranks - 3 / 8) / (n + 1 / 4)))


def _normal_scores(x: Floats) -> Floats:
    """Return each draw's rank among its element's, as a normal quantile. Ties share their mean."""
    flat = x.reshape(len(x), -1)
    order = np.argsort(flat, axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    starts_run = np.ones(flat.shape, dtype=bool)
    starts_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(starts_run)
    lengths = np.diff(starts, append=flat.size)
    run_scores = _score_of_doubled_rank(flat.shape[1])[2 * (starts % flat.shape[1]) + lengths - 1]
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, np.repeat(run_scores, lengths).reshape(flat.shape), axis=1)
    return scores.reshape(x.shape)


def _rhat(x: Floats) -> Floats:
    n = x.shape[2]
    between, within = x.mean(axis=2).var(axis=1, ddof=1), x.var(axis=2, ddof=1).mean(axis=1)
    return np.asarray(np.sqrt(between / within + (n - 1) / n))


def autocovariance(x: Floats) -> Floats:
    """Return the autocovariance of (..., chain, draw) as (..., lag), averaged over the chains."""
    n = x.shape[-1]
    size = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(x - x.mean(axis=-1, keepdims=True), size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
    return np.asarray(fft.irfft(power, size)[..., :n] / n)


def _ess(x: Floats) -> Floats:
    count, chains, n = x.shape
    covariance = autocovariance(x)
    total_variance = covariance[:, :1] + x.mean(axis=2).var(axis=1, ddof=1)[:, None]
    rho = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / total_variance
    rho[:, 0] = 1
    # Geyer's rule: sum the lags in pairs, made to decrease, up to the first that is not positive.
    n_pairs = max(1, (n - 1) // 2)
    pairs = rho[:, 0 : 2 * n_pairs : 2] + rho[:, 1 : 2 * n_pairs : 2]
    ends = pairs <= 0
    ends[:, -1] = True
    last, rows = ends.argmax(axis=1), np.arange(count)
    summed = np.where(np.arange(n_pairs) < last[:, None], np.minimum.accumulate(pairs, axis=1), 0)
    next_lag = rho[rows, 2 * last]
    next_lag = np.where((next_lag > 0) | (pairs[rows, last] >= 0), next_lag, 0)
    time = np.maximum(2 * summed.sum(axis=1) - 1 + next_lag, 1 / np.log10(chains * n))
    return np.asarray(chains * n / np.where(np.ptp(x, axis=(1, 2)) == 0, 1, time))


def ebfmi(energy: Floats) -> Floats:
    """Return each chain's energy Bayesian fraction of missing information (Betancourt 2016)."""
    with np.errstate(all="ignore"):
        return np.asarray((np.diff(energy, axis=1) ** 2).mean(axis=1) / energy.var(axis=1, ddof=1))
