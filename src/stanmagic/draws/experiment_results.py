"""Results of the experiments that are run on a model just after it is fitted.

They are saved with the draws, so the checks of a loaded fit need no Stan.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class WidenedElement:
    """Where one element's posterior lies when the priors are made wider."""

    variable: str
    position: int  # In the variable's flattened shape.
    median: float
    sd: float  # From the quartiles, which no heavy tail inflates. 0 if the chains did not mix.


@dataclass(frozen=True)
class WiderPriors:
    """The result of fitting again with some priors far wider."""

    tried: tuple[str, ...]  # The variables whose priors were widened.
    # The elements of those variables whose posterior lies far outside the new one.
    held: tuple[WidenedElement, ...] = ()
    # If any is held back: every element that moved by an sd or more.
    moved: tuple[WidenedElement, ...] = ()
    failure: str = ""  # Why the experiment could not be run.


@dataclass(frozen=True)
class Symmetry:
    """A change of the parameters that leads from one mode to another at the same density."""

    kind: Literal["sign", "labels"]
    variables: tuple[str, ...]
