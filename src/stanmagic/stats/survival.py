"""The share of values above each point, when some of them are censored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats


def survival(values: Floats, censoring: NDArray[Any], at: Floats) -> Floats:
    """Return the Kaplan-Meier estimate at each point.

    `censoring` is 0 for an exact value, and either 1 (the truth is above it) or -1 (below).
    """
    from scipy import stats  # Slow to import, and seldom needed.

    is_left = bool((censoring < 0).any())
    sample = stats.CensoredData.right_censored(-values if is_left else values, censoring != 0)
    curve = stats.ecdf(sample).sf
    # Mirrored, what is above a point is below it, and the point itself changes sides.
    return np.asarray(
        1 - curve.evaluate(np.nextafter(-at, -np.inf)) if is_left else curve.evaluate(at)
    )
