"""Statistics of rows with frequency weights, equal to those of the rows repeated."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats


def quantiles(values: Floats, weights: Floats, shares: Sequence[float] | Floats) -> Floats:
    """Return the lower of the two values that each quantile lies between."""
    order = np.argsort(values, kind="stable")
    counts = np.cumsum(weights[order])
    last = counts[-1] - min(1, weights.min())
    return np.asarray(values[order][np.searchsorted(counts, last * np.asarray(shares), "right")])


def variance(values: Floats, weights: Floats) -> Floats:
    """Return the variance along the last axis."""
    centred = values - np.average(values, -1, weights, keepdims=True)
    return np.asarray(np.average(centred**2, -1, weights))


def systematic_sample(weights: Floats, count: int) -> NDArray[np.intp]:
    """Return `count` rows at even steps of the total weight."""
    totals = np.cumsum(weights)
    return np.asarray(np.searchsorted(totals, (np.arange(count) + 0.5) * totals[-1] / count))
