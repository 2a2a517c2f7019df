"""Places a picture's text and grid lines, in pixels. The SVG, PNG and PDF share this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.lettering import LINE, TICK
from stanmagic.plots.layout import GAP, Cell, tick_depth
from stanmagic.plots.marks import Mark

LEGEND_ROW = 20


@dataclass(frozen=True)
class PlacedText:
    text: str
    x: float
    y: float  # Of the baseline, downwards.
    anchor: Literal["start", "middle", "end"] = "start"
    upright: bool = False
    is_heading: bool = False

    @property
    def printable(self) -> str:
        return "".join(letter if letter.isprintable() else " " for letter in self.text)


def legend_places(marks: Sequence[Mark], width: int, swatch: int) -> list[tuple[Mark, int, int]]:
    """Return each mark with the left and top of its entry in the legend."""
    places, x, y = [], 8, 0
    for mark in marks:
        needed = swatch + 22 + round(TICK.width(mark.label))
        if x + needed > width:
            x, y = 8, y + LEGEND_ROW
        places.append((mark, x, y))
        x += needed
    return places


def tick_places(cell: Cell) -> tuple[Floats, Floats]:
    xs = cell.x.fraction(np.array(list(cell.across.ticks))) * cell.width
    return xs, (1 - cell.y.fraction(np.array(list(cell.up.ticks)))) * cell.height


def texts_of(cell: Cell) -> Iterator[PlacedText]:
    """Yield a panel's title and labels, placed from the top left of its frame."""
    width, height, across, up = cell.width, cell.height, cell.across, cell.up
    xs, ys = tick_places(cell)
    for at, line in enumerate(reversed(cell.title.splitlines())):
        yield PlacedText(line, 0, -7 - LINE * at, is_heading=True)
    if cell.panel.show_x:
        for x, label in zip(xs, across.ticks.values(), strict=True):
            if across.upright:
                yield PlacedText(label, x + 4, height + 6, "end", upright=True)
            else:  # A label at either end is nudged inwards, or the picture's edge would cut it.
                half = TICK.width(label) / 2
                inside = min(max(x, half - cell.margin), width + GAP - half)
                yield PlacedText(label, inside, height + 15, "middle")
        for at, line in enumerate(across.name.splitlines()):
            y = height + tick_depth(across) + 11 + LINE * at
            yield PlacedText(line, width / 2, y, "middle", is_heading=True)
    if cell.panel.show_y:
        for y, label in zip(ys, up.ticks.values(), strict=True):
            yield PlacedText(label, -6, y + 4, "end")
        for at, line in enumerate(up.name.splitlines(), 1):
            x = LINE * at - cell.margin
            yield PlacedText(line, x, height / 2, "middle", upright=True, is_heading=True)


def mark_places(mark: Mark, cell: Cell, width: int, height: int) -> dict[str, Floats]:
    """Return a mark's coordinates in pixels, from the top left of a frame of this size."""
    return {
        name: cell.x.fraction(v) * width if name[0] == "x" else (1 - cell.y.fraction(v)) * height
        for name, v in mark.data.items()
    }
