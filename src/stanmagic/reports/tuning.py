"""A plot that follows sliders, and buttons that write cells. Both take a while to answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from stanmagic.plots.plot import Plot


@dataclass(frozen=True)
class Slider:
    group: int  # Those of one group share a row,
    heading: str  # under this.
    label: str
    value: float
    low: float
    high: float
    is_log: bool = False


@dataclass(frozen=True)
class Frame:
    plot: Plot  # Its key says which numbers were tried, if they are not the original ones.
    waiting: str = ""  # What is still to come, if anything is.
    warning: str = ""


@dataclass(frozen=True)
class Tuning:
    sliders: Sequence[Slider]
    frames: Callable[[list[str], Sequence[float]], Iterator[Frame]]  # For elements, and numbers.
    cells: Callable[[Sequence[float]], list[str]]


# Is told how far it has got. Gives some cells, and a note on them.
Action = Callable[[Callable[[str], None]], tuple[list[str], str]]
