"""The records that the engine hands back. Nothing in them is peculiar to CmdStan."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.lang import Location

# By variable. A tuple's member is a variable of its own, such as `pair.1`, and a complex number has
# a last axis of two. A variable with no elements is left out.
Arrays = dict[str, Floats]
# The significant digits of a draw. CmdStan's default of 8 would round a large count, or a parameter
# the size of a timestamp.
DIGITS = 12
MetricForm = Literal["diagonal", "low-rank", "dense", "unit"]
_NUMBER = re.compile(r"-?(\d[\d.e+-]*|inf|nan)")


@dataclass(frozen=True)
class Complaint:
    """Something that Stan objected to, and how often."""

    stage: str  # "start", "warmup", "sampling", or "output" for generated quantities.
    reason: str
    location: Location | None
    count: int = 1

    def __str__(self) -> str:
        return f"{self.reason} ({self.location})" if self.location else self.reason

    @property
    def kind(self) -> tuple[object, ...]:
        """A key shared by the complaints that differ only in their numbers."""
        return self.stage, self.location, _NUMBER.sub("", self.reason)


class DensityShape(StrEnum):
    """What the density is like at the highest point that was found. Saved fits hold the values."""

    MODE = auto()
    SLOPE = auto()
    FLAT = auto()  # Or curving upwards, in some direction.
    PLATEAU = auto()  # It has all but levelled off, as under separation or on a curved ridge.
    SEVERAL_MODES = auto()


@dataclass(frozen=True, eq=False)
class ChainTuning:
    """The metric and the step size with which one chain samples."""

    inverse_metric: Floats  # A vector of variances, or a covariance matrix.
    step_size: float
    # Where the chain ended, if its parameters are not those of the draws, as for a formula.
    position: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Warmup:
    """What a run's warmup took and chose. Saved fits hold the fields by name."""

    iterations: int
    form: MetricForm
    is_ours: bool  # False if Stan's own warmup set the metric.


@dataclass(frozen=True)
class RunLog:
    """All that a run leaves besides its numbers."""

    printed: str = ""  # By the program's print statements.
    complaints: tuple[Complaint, ...] = ()
    seconds: float = 0.0
    converged: bool = False  # Whether ADVI or the optimiser did.
    shape: DensityShape | None = None  # What a search for the mode found, if it found anything.
    warmup: Warmup | None = None  # None if there was none.


@dataclass(frozen=True, eq=False)
class RunResult:
    """The draws of a run, with the sampler's statistics and the log.

    `stats` go by ArviZ's names, each as (chain, draw). NUTS has `lp`, `acceptance_rate`,
    `step_size`, `tree_depth`, `n_steps`, `diverging` and `energy`. An approximation has the
    model's log density as `lp`, and its own as `lp_approx`.
    """

    draws: Arrays  # Each as (chain, draw, ...). A method without chains gives one.
    stats: dict[str, NDArray[Any]] = field(default_factory=dict)
    log: RunLog = RunLog()
    tunings: tuple[ChainTuning, ...] = ()  # One for each chain, where they are known.

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        chains, draws = next(iter((self.stats or self.draws).values())).shape[:2]
        return chains, draws


@dataclass(frozen=True, eq=False)
class ChainPath:
    """A chain's draws in the unconstrained space, with what the sampler saw at each."""

    log_density: Floats
    points: Floats  # As (draw, coordinate).
    gradients: Floats  # Of minus the log density.

    def last(self, count: int) -> "ChainPath":
        return ChainPath(*(rows[-count:] for rows in vars(self).values()))

    def followed_by(self, later: "ChainPath") -> "ChainPath":
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return ChainPath(*map(np.concatenate, pairs))


class Coordinate(NamedTuple):
    """One axis of the unconstrained space in which Stan samples."""

    parameter: str  # Such as "b".
    label: str  # Such as "b[1]".


@dataclass(frozen=True, eq=False)
class Unconstrained:
    """Points in the unconstrained space in which Stan samples."""

    coordinates: tuple[Coordinate, ...]
    points: Floats  # As (point, coordinate).
