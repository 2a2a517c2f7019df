"""Chooses which draws to show, when there are too many."""

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats


def evenly(count: int, most: int) -> NDArray[np.intp]:
    """Return up to `most` evenly spaced positions among `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def extremes(values: Floats, buckets: int) -> NDArray[np.intp]:
    """Return where each stretch is lowest and highest, so that a thinned trace keeps its spikes."""
    if len(values) <= 2 * buckets:
        return np.arange(len(values))
    size = -(-len(values) // buckets)
    stretches = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    gaps, starts = np.isnan(stretches), np.arange(0, len(values), size)
    lowest = np.where(gaps, np.inf, stretches).argmin(axis=1)
    highest = np.where(gaps, -np.inf, stretches).argmax(axis=1)
    return np.unique(np.r_[starts + lowest, starts + highest])
