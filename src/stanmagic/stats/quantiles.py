"""Quantiles of many rows at once."""

from collections.abc import Sequence

import numpy as np

from stanmagic.arrays import Floats


def row_quantiles(values: Floats, levels: Sequence[float]) -> Floats:
    """Return `np.quantile(values, levels, axis=1)`, as (level, row).

    NumPy partitions about one place several times as fast as about the many that it uses there.
    """
    quantiles, last = np.empty((len(levels), len(values))), values.shape[1] - 1
    for at, level in enumerate(levels):
        place, share = divmod(level * last, 1)
        below = int(place)
        parted = np.partition(values, below, axis=1)
        low, high = parted[:, below], parted[:, min(below + 1, last) :].min(axis=1)
        quantiles[at] = low + share * (high - low)
    return quantiles
