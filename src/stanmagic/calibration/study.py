"""All that a worker needs to run any trial, and the random streams of each."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from stanmagic.checked_model import CheckedModel
from stanmagic.data.readings import Label
from stanmagic.engine import Settings
from stanmagic.lang import Declaration

if TYPE_CHECKING:
    from stanmagic.calibration.from_model import FromModel

Values = dict[str, Any]
Generator = CheckedModel | Callable[[np.random.Generator], Mapping[str, Any]]
Quantities = Mapping[str, Callable[[Values], Any]]


@dataclass(frozen=True, eq=False)
class Study:
    model: CheckedModel
    generator: "Generator | FromModel"
    quantities: Quantities
    settings: Settings  # Its seed is the run's.
    fixed: Values  # The model's data that are the same in every trial.
    generator_data: Values
    labels: Mapping[str, Sequence[Label]]
    allow_nonfinite: tuple[str, ...]
    omit: tuple[re.Pattern[str], ...]
    thin_ranks: int
    timeout: float | None


class Stream(IntEnum):
    """Checkpoints depend on these numbers."""

    GENERATOR = 0
    SAMPLER = 1
    TIES = 2
    SHARED_STATE = 3

    def rng(self, seed: int, trial: int) -> np.random.Generator:
        return np.random.default_rng(self._sequence(seed, trial))

    def seed(self, seed: int, trial: int) -> int:
        return int(self._sequence(seed, trial).generate_state(1)[0]) >> 1

    def _sequence(self, seed: int, trial: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(seed, spawn_key=(trial, int(self)))


def saved(model: CheckedModel) -> list[Declaration]:
    """The variables that Stan writes for each draw."""
    blocks = ("parameters", "transformed parameters", "generated quantities")
    return [found for found in model.program.declarations if found.block in blocks]
