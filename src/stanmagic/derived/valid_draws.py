"""Puts rounded draws back inside their constraints, so that Stan accepts them again.

Stan writes 12 digits, and checks what it reads exactly or to an absolute 1e-8.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.lang import StanType

_BITS = 51  # Of a double, less two to spare.


def within_constraints(
    declared: StanType, draws: NDArray[Any], values: Mapping[str, Any]
) -> NDArray[Any]:
    """Return the draws, moved by no more than their rounding. `values` are the data."""
    if not draws.size:
        return draws
    if declared.base.startswith("sum_to_zero"):
        return _summing_to_zero(draws, len(declared.sizes))
    if declared.base.endswith("ordered"):
        return _strictly_rising(draws)
    lower, upper = (evaluate(bound, values) for bound in (declared.lower, declared.upper))
    return draws if lower is None and upper is None else np.clip(draws, lower, upper)


def _summing_to_zero(draws: NDArray[Any], rank: int) -> NDArray[Any]:
    """Round to a grid on which sums are exact in any order, and let the last element balance."""
    axes = tuple(range(-rank, 0))
    total = np.abs(draws).sum(axis=axes, keepdims=True)
    step = np.ldexp(1.0, np.frexp(total)[1] - _BITS)
    exact = np.round(draws / step) * step
    for axis in axes:
        along = np.moveaxis(exact, axis, 0)
        along[-1] = -along[:-1].sum(axis=0)
    return np.asarray(exact)


def _strictly_rising(draws: NDArray[Any]) -> NDArray[Any]:
    rising = np.array(draws, float)
    for at in range(1, rising.shape[-1]):
        rising[..., at] = np.maximum(rising[..., at], np.nextafter(rising[..., at - 1], np.inf))
    return rising
