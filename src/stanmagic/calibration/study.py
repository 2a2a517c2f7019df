"""All that a worker needs to run any trial."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanmagic.calibration.from_model import ModelGenerator
from stanmagic.calibration.generating import Values
from stanmagic.checked_model import CheckedModel
from stanmagic.data.readings import Label
from stanmagic.engine import Settings

Generator = CheckedModel | Callable[[np.random.Generator], Mapping[str, Any]]
Quantities = Mapping[str, Callable[[Values], Any]]


@dataclass(frozen=True, eq=False)
class Study:
    """The model, the generator and the settings of a calibration, with the data that are fixed."""

    model: CheckedModel
    generator: Generator | ModelGenerator
    quantities: Quantities
    settings: Settings  # Its seed is the run's.
    fixed: Values  # The model's data that are the same in every trial.
    generator_data: Values
    labels: Mapping[str, Sequence[Label]]
    allow_nonfinite: tuple[str, ...]
    omit: tuple[re.Pattern[str], ...]
    thin_ranks: int
    timeout: float | None
