"""Transforms an outcome from its measured scale to the scale that is modelled, and back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from stanmagic.analysis.factors import TransformStep
from stanmagic.arrays import Floats

# Each step, its inverse, and its slope, from a value and the step's operand.
_STEPS: dict[str, tuple[Callable[[Any, float], Any], ...]] = {
    "log": (lambda x, _: np.log(x), lambda x, _: np.exp(x), lambda x, _: 1 / x),
    "log2": (lambda x, _: np.log2(x), lambda x, _: np.exp2(x), lambda x, _: 1 / x / np.log(2)),
    "log10": (lambda x, _: np.log10(x), lambda x, _: 10**x, lambda x, _: 1 / x / np.log(10)),
    "log1p": (lambda x, _: np.log1p(x), lambda x, _: np.expm1(x), lambda x, _: 1 / (1 + x)),
    "logit": (
        lambda x, _: special.logit(x),
        lambda x, _: special.expit(x),
        lambda x, _: 1 / x / (1 - x),
    ),
    "+": (np.add, np.subtract, lambda x, _: 1),
    "-": (np.subtract, np.add, lambda x, _: 1),
    "from": (lambda x, c: c - x, lambda x, c: c - x, lambda x, _: 1),
    "*": (np.multiply, np.divide, lambda _, c: c),
    "/": (np.divide, np.multiply, lambda _, c: 1 / c),
}


@dataclass(frozen=True)
class Scale:
    """An outcome's transform, such as `log(y) / 10`, with the numbers in its steps known."""

    steps: Sequence[TransformStep]
    operands: Sequence[float]  # As Stan computed them for the fitted rows.

    @property
    def is_linear(self) -> bool:
        return all(step.operand for step in self.steps)

    def forward(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the transformed values, and the log Jacobian of each."""
        values, jacobian = np.asarray(values, float), np.zeros(np.shape(values))
        with np.errstate(all="ignore"):
            for step, operand in zip(self.steps, self.operands, strict=True):
                apply, _, slope = _STEPS[step.operation]
                values, jacobian = (
                    apply(values, operand),
                    jacobian + np.log(abs(slope(values, operand))),
                )
        return values, jacobian

    def back(self, values: Floats) -> Floats:
        """Return the values with the transform undone."""
        with np.errstate(all="ignore"):
            for step, operand in reversed(list(zip(self.steps, self.operands, strict=True))):
                values = _STEPS[step.operation][1](values, operand)
        return values
