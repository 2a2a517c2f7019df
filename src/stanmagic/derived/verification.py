"""What is learnt from checking a replay against Stan's density. It is saved with the fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis.factors import Outcome
from stanmagic.arrays import Floats
from stanmagic.derived.outcome_scale import Scale

CENSORING = {"": 0, "right": 1, "left": -1, "interval": 2}
# How a program's own log-likelihood compares with the one that its model block implies:
# equal:     observation by observation.
# source:    equal, with the Jacobian that takes it back to the data as they were measured.
# shifted:   by some other constant for each observation.
# regrouped: only their sums are equal.
AgreementKind = Literal["equal", "source", "shifted", "regrouped", "different"]


class Agreement(NamedTuple):
    """How one of the program's own log-likelihoods compares with its model block."""

    kind: AgreementKind
    outcomes: tuple[str, ...]  # The outcomes that it was found to cover, or else all.
    example: str = ""  # Of a difference, for a message.


@dataclass(frozen=True, eq=False)
class Coverage:
    """How the model block uses the elements of one outcome. Each array has the outcome's shape."""

    is_used: NDArray[np.bool_]
    has_density: NDArray[np.bool_]  # Where several elements share one, true only for the first.
    modelled: Floats  # The value that has the density, or the bound at which it is censored.
    censoring: NDArray[np.int64]  # The codes of CENSORING.
    weights: Floats | None = None  # None if they are all 1.
    # The numbers in the outcome's transforms, such as the 10 of y / 10, if the data confirm them.
    operands: tuple[float, ...] | None = None
    jacobian: Floats | None = None  # If the program adds it, so that log_lik is of the source.

    def scale(self, outcome: Outcome) -> Scale | None:
        return None if self.operands is None else Scale(outcome.steps, self.operands)


@dataclass(frozen=True, eq=False)
class DensityCheck:
    """The result of a density check that passed."""

    outcomes: Mapping[str, Coverage]
    sum_failure: str = ""  # Why the user's own probabilities could not be added up to 1.
    agreements: Mapping[str, Agreement] = field(default_factory=dict)  # By log-likelihood.
    lowest_integer: int = 0  # The lowest value of an integer outcome that declares no bound.
