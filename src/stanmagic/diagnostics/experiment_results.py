"""Results of the questions that were put to the model just after it was fitted.

Each is kept as JSON in an attribute of `sample_stats`. So it is saved with the draws, and the
checks of a loaded fit need no Stan.
"""

import json
from dataclasses import asdict, dataclass
from typing import Literal

from stanmagic.draws.samples import Samples

WIDER_PRIORS, SYMMETRY = "wider_priors", "symmetry"


@dataclass(frozen=True)
class Shift:
    """Where an element lies under the wider priors."""

    variable: str
    position: int  # In the variable's flattened shape.
    median: float
    sd: float  # From the quartiles, which no heavy tail inflates. 0 if the chains did not mix.


@dataclass(frozen=True)
class WiderPriors:
    """The outcome of fitting again with some priors far wider."""

    tried: tuple[str, ...]  # The variables whose priors were widened.
    held: tuple[Shift, ...] = ()  # Their elements whose posterior lies far outside the new one.
    moved: tuple[Shift, ...] = ()  # If any is held: every element that moved by an sd or more.
    failure: str = ""  # Why the question could not be answered.


@dataclass(frozen=True)
class Symmetry:
    """A change of the parameters that leads from one mode to another at the same density."""

    kind: Literal["sign", "labels"]
    variables: tuple[str, ...]


def to_json(result: WiderPriors | Symmetry) -> str:
    """Return the text to keep in the attribute."""
    return json.dumps(asdict(result))


def wider_priors_of(samples: Samples) -> WiderPriors | None:
    """Return the stored outcome, or None if no prior was tried wider."""
    if WIDER_PRIORS not in samples.settings:
        return None
    stored = json.loads(samples.settings[WIDER_PRIORS])
    held, moved = (tuple(Shift(**shift) for shift in stored[key]) for key in ("held", "moved"))
    return WiderPriors(tuple(stored["tried"]), held, moved, stored["failure"])


def symmetry_of(samples: Samples) -> Symmetry | None:
    """Return the symmetry that Stan's density confirmed, if there is one."""
    if SYMMETRY not in samples.settings:
        return None
    stored = json.loads(samples.settings[SYMMETRY])
    return Symmetry(stored["kind"], tuple(stored["variables"]))
