"""A plot that follows sliders, and buttons that write cells. Both take a while to answer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from stanmagic.plots.plot import Plot
from stanmagic.reports.new_cells import NewCells
from stanmagic.reports.whereabouts import Whereabouts


@dataclass(frozen=True)
class Slider:
    group: int  # The sliders of one group share a row.
    heading: str  # Of that row.
    label: str
    value: float
    low: float
    high: float
    is_log: bool = False


@dataclass(frozen=True)
class Frame:
    """One stage of the answer to a moved slider."""

    plot: Plot  # Its key says which numbers were tried, if they are not the original ones.
    waiting: str = ""  # What is still to come, if anything is.
    warning: str = ""
    captions: Mapping[int, str] = field(default_factory=dict)  # For each row of sliders, by group.


@dataclass(frozen=True)
class Tuning:
    """A view's sliders, with the functions that redraw it and write cells for their values."""

    sliders: Sequence[Slider]
    frames: Callable[[list[str], Sequence[float]], Iterator[Frame]]  # For elements, and numbers.
    cells: Callable[[Sequence[float], Whereabouts], NewCells]


# What a button does. It takes a function for reporting progress.
Action = Callable[[Callable[[str], None], Whereabouts], NewCells]
