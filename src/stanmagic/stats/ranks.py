"""Where a true value falls among posterior draws (Talts et al. 2018)."""

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats


def thinned(draws: Floats, every: int) -> Floats:
    """Return (chain, draw, element) as (kept draw, element), each chain thinned in its own order.

    An odd number is kept, so that the possible ranks are even in number and split into bins.
    """
    pooled = np.concatenate(draws[:, ::every])
    return pooled if len(pooled) % 2 else pooled[:-1]


def ranks(truth: Floats, draws: Floats, rng: np.random.Generator) -> NDArray[np.int64]:
    """Return how many draws are below each true value, plus a random share of any equal to it."""
    below, tied = (draws < truth).sum(axis=0), (draws == truth).sum(axis=0)
    return np.asarray(below + rng.integers(0, tied + 1))


def equal_to_truth(truth: Floats, draws: Floats) -> NDArray[np.bool_]:
    """Return which elements equal their true value in every draw, but for rounding."""
    low, high = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
    still = np.isclose(low, high, rtol=2e-11, atol=0)
    return np.asarray(still & np.isclose(truth, low, rtol=2e-11, atol=1e-14))
