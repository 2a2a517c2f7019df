"""Whether ranks are uniform: the gamma statistic and its simultaneous band.

The definitions are those of Säilynoja, Bürkner and Vehtari (2022), "Graphical test for discrete
uniformity". Ranks run from 0 to `top`. Of n ranks, the count under k is Binomial(n, k / (top + 1)).
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.stats import binom, poisson

from stanmagic.arrays import Floats

Integers = NDArray[np.int64]
FALSE_ALARMS = 0.05
_HALVINGS = 12  # Leaves the threshold's logarithm within 0.002, on the safe side.


def cuts(top: int) -> Floats:
    """Return the chance of a rank under k, for k from 1 to `top`."""
    return np.arange(1, top + 1) / (top + 1)


def counts_under(ranks: Integers, top: int) -> Integers:
    """Return how many ranks are under k, for k from 1 to `top`."""
    return np.bincount(ranks, minlength=top + 1).cumsum()[:-1]


def log_gamma(ranks: Integers, top: int) -> float:
    """Return the log of twice the smallest tail probability of any count."""
    n, counts, chance = len(ranks), counts_under(ranks, top), cuts(top)
    tail = np.minimum(special.bdtr(counts, n, chance), special.bdtr(n - counts, n, 1 - chance))
    if tail.min() < 1e-300:  # So far out, a tail is little more than its first term.
        return math.log(2) + float(binom.logpmf(counts, n, chance).min())
    return math.log(2 * tail.min())


def band(n: int, top: int, log_level: float) -> tuple[Integers, Integers]:
    """Return the least and greatest of each count that keep log gamma at `log_level` or above."""
    low = binom.ppf(math.exp(log_level) / 2, n, cuts(top)).astype(np.int64)
    return low, n - low[::-1]


def coverage(n: int, low: Integers, high: Integers) -> float:
    """Return the exact chance that n uniform ranks keep every count within a band."""
    # Multinomial counts are independent Poisson counts, given their total.
    lows, highs = [0, *low.tolist(), n], [0, *high.tolist(), n]
    longest = int((np.array(highs[1:]) - lows[:-1]).max())
    step = poisson.pmf(np.arange(longest + 1), n / (len(low) + 1))
    inside = np.ones(1)
    for before, start, end in zip(lows, lows[1:], highs[1:], strict=False):
        inside = np.convolve(inside, step)[start - before : end - before + 1]
    return float(inside[0] / poisson.pmf(n, n))


@lru_cache(maxsize=256)
def log_threshold(n: int, top: int, alpha: float = FALSE_ALARMS) -> float:
    """Return the log gamma that uniform ranks fall under with probability `alpha` at most."""
    safe, risky = math.log(alpha / top), math.log(alpha)
    for _ in range(_HALVINGS):
        middle = (safe + risky) / 2
        if coverage(n, *band(n, top, middle)) >= 1 - alpha:
            safe = middle
        else:
            risky = middle
    return safe


def direction(ranks: Integers, top: int) -> str:
    """Return the main way in which the posterior misses. Low ranks mean that it is too high."""
    scores = special.ndtri((ranks + 0.5) / (top + 1))
    expected = special.ndtri((np.arange(top + 1) + 0.5) / (top + 1)).std()
    shift, stretch = scores.mean() / expected, scores.std() / expected - 1
    # A normal sample's sd is known sqrt(2) times as well as its mean. Ranks that are all alike
    # have a stretch of -1, which says nothing if they are all at one end.
    if abs(shift) >= min(1, math.sqrt(2) * abs(stretch)):
        return "too high" if shift < 0 else "too low"
    return "too narrow" if stretch > 0 else "too wide"
