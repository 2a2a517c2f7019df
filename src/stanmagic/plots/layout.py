"""Places and labels the panels for a given width. The live figure and the picture share this."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from stanmagic import lettering
from stanmagic.arrays import Floats
from stanmagic.lettering import HEADING, LINE, TICK
from stanmagic.plots.axis_ticks import AxisRange, range_covering
from stanmagic.plots.marks import Axis, Panel

Grid = Sequence[Sequence[Panel | None]]
Scales = Mapping[tuple[Axis, str], AxisRange]
Ticks = dict[float, str]
WIDTH = 780
GAP = 7
_ROOM_FOR_A_PANEL = 190  # With its axis. Rows of panels are broken up to give each this much.
_NARROWEST_SQUARE, _LARGEST_SQUARE = 70, 260
_WIDEST_WORD = 110  # A square is widened up to this, so as not to break a word of its name.
_NARROWEST_COLUMN, _WIDEST_COLUMN = 30, 760
_LONGEST_NAME = 210
_MOST_LINES = 3
_TOOLBAR = 90  # Beside a shorter plot, Bokeh would fold away the reset button.


@dataclass(frozen=True)
class AxisLabels:
    """The text along one axis of a panel."""

    ticks: Ticks
    name: str
    upright: bool = False  # Labels that do not fit side by side are turned on end.

    @property
    def widest(self) -> int:
        return round(max(map(TICK.width, self.ticks.values()), default=0))


@dataclass(frozen=True)
class Cell:
    """A panel with its labels and the place of its frame, in pixels."""

    panel: Panel
    row: int
    column: int
    x: AxisRange
    y: AxisRange
    title: str
    across: AxisLabels
    up: AxisLabels
    left: int
    top: int
    width: int
    height: int
    margin: int  # The room to the left of the frame.
    headroom: int  # The room above it.


@dataclass(frozen=True)
class Layout:
    cells: Sequence[Cell]  # In the order of the grid's panels, at every width.
    width: int  # More than was asked for, if the plot cannot be read any narrower.
    height: int
    frames_width: int  # The part of the width that can stretch.
    square: bool


def scales_of(panels: Sequence[Panel]) -> Scales:
    """Return the range of each axis, wide enough for all the panels that share it."""
    channels: dict[tuple[Axis, str], list[Floats]] = defaultdict(list)
    for panel in panels:
        for axis, letter in ((panel.x, "x"), (panel.y, "y")):
            named = (item for mark in panel.marks for item in mark.data.items())
            channels[axis, letter] += [values for name, values in named if name[0] == letter]
    return {key: range_covering(key[0], values, key[1] == "y") for key, values in channels.items()}


def in_rows(panels: Sequence[Panel], columns: int = 3) -> Grid:
    """Return the panels in rows, as evenly filled as `columns` allows."""
    rows = -(-len(panels) // columns)
    across = -(-len(panels) // rows)
    return [panels[at : at + across] for at in range(0, len(panels), across)]


def lay_out(
    grid: Grid, scales: Scales, weights: Sequence[float], square: bool, width: int
) -> Layout:
    """Return the place and labels of each panel. `weights` are the columns' relative widths."""
    panels = [panel for row in grid for panel in row if panel]
    columns = max(1, width // _ROOM_FOR_A_PANEL)
    if columns < max(map(len, grid)) and not (weights or square):
        grid = in_rows(panels, columns)
    rows = [{c: panel for c, panel in enumerate(row) if panel} for row in grid]
    weights = weights or [1] * max(map(len, grid))
    by_column = [[row[c] for row in rows if c in row] for c in range(len(weights))]

    categories = [name for p in panels for name in (*p.x.categories, *p.y.categories)]
    names = lettering.fit(categories, TICK, min(_LONGEST_NAME, 0.5 * width))
    # A square's height is not known until its margins are, so its labels are fitted twice.
    side = _LARGEST_SQUARE if square else 0
    for _ in range(1 + square):
        up = _labels_up(panels, scales, names, side)
        margins = [max(_left_margin(p, up[p]) for p in column) for column in by_column]
        widths = _widths(by_column, weights, width - sum(margins) - GAP * len(weights), square)
        side = widths[0] if square else 0
    frames = {p: w for column, w in zip(by_column, widths, strict=True) for p in column}
    across = _labels_across(frames, scales, names)
    if square and len(weights) > 1:
        across = _upright_if_long(across, scales, side)
    room = min((frames[p] for p in panels if p.title), default=0)
    titles = lettering.fit([p.title for p in panels], HEADING, room, _MOST_LINES)

    rights = list(accumulate(m + w + GAP for m, w in zip(margins, widths, strict=True)))
    cells, top = [], 0
    for at, row in enumerate(rows):
        headroom = max(_height(titles[p.title], 11) or GAP for p in row.values())
        top += headroom
        height = side or max(p.height for p in row.values())
        height = max(height, _TOOLBAR) if len(rows) == 1 else height
        for c, p in row.items():
            text = (titles[p.title], across[p], up[p])
            frame = (rights[c] - widths[c] - GAP, top, widths[c], height, margins[c], headroom)
            cells.append(Cell(p, at, c, scales[p.x, "x"], scales[p.y, "y"], *text, *frame))
        top += height + max(_bottom_margin(p, across[p]) for p in row.values())
    return Layout(cells, rights[-1] + GAP, top, sum(widths), square)


def _widths(
    columns: Sequence[Sequence[Panel]], weights: Sequence[float], room: float, square: bool
) -> list[int]:
    least, most = (_NARROWEST_COLUMN, _WIDEST_COLUMN)
    if square:
        names = (axis.label for panels in columns for p in panels for axis in (p.x, p.y))
        for_words = min(math.ceil(lettering.widest_word(names, HEADING)), _WIDEST_WORD)
        least, most = (max(_NARROWEST_SQUARE, for_words), _LARGEST_SQUARE)
    widths = []
    for panels, weight in zip(columns, weights, strict=True):
        for_names = LINE * max(len(panel.x.categories) for panel in panels)
        widths.append(int(max(least, for_names, min(most, room * weight / sum(weights)))))
    return widths


def _labels_up(
    panels: Sequence[Panel], scales: Scales, names: Mapping[str, str], side: int
) -> dict[Panel, AxisLabels]:
    heights = {panel: side or panel.height for panel in panels}
    room = min((heights[p] for p in panels if p.y.label), default=0)
    labels = _axis_names(panels, room)
    return {
        p: AxisLabels(_ticks(scales[p.y, "y"], max(3, height // 45), names), labels[p.y.label])
        for p, height in heights.items()
    }


def _labels_across(
    frames: Mapping[Panel, int], scales: Scales, names: Mapping[str, str]
) -> dict[Panel, AxisLabels]:
    room = min((width for p, width in frames.items() if p.x.label), default=0)
    labels = _axis_names(frames, room)
    by_panel = {}
    for panel, width in frames.items():
        for wanted in range(max(2, width // 70), 0, -1):
            ticks = _ticks(scales[panel.x, "x"], wanted, names)
            is_crowded = (AxisLabels(ticks, "").widest + 6) * len(ticks) > width
            if not is_crowded:
                break
        by_panel[panel] = AxisLabels(
            ticks, labels[panel.x.label], is_crowded and bool(panel.x.categories)
        )
    return by_panel


def _upright_if_long(
    across: dict[Panel, AxisLabels], scales: Scales, side: int
) -> dict[Panel, AxisLabels]:
    """Turn long numbers on end. Squares lie so close that two panels' would read as one."""
    widest = max(labels.widest for labels in across.values())
    if widest <= 4 * GAP or 5 * widest <= side:
        return across
    return {
        p: replace(labels, ticks=scales[p.x, "x"].ticks(max(3, side // 45)), upright=True)
        for p, labels in across.items()
    }


def _axis_names(panels: Iterable[Panel], room: int) -> dict[str, str]:
    """Fit the names of both axes together, so that an element is written alike on each."""
    names = [axis.label for panel in panels for axis in (panel.x, panel.y)]
    return lettering.fit(names, HEADING, room or WIDTH, _MOST_LINES)


def _ticks(scale: AxisRange, wanted: int, names: Mapping[str, str]) -> Ticks:
    if scale.axis.categories:
        return {at: names[name] for at, name in enumerate(scale.axis.categories)}
    return scale.ticks(wanted)


def _height(text: str, padding: int) -> int:
    return LINE * (text.count("\n") + 1) + padding if text else 0


def _left_margin(panel: Panel, labels: AxisLabels) -> int:
    return labels.widest + 14 + _height(labels.name, 7) if panel.show_y else GAP


def _bottom_margin(panel: Panel, labels: AxisLabels) -> int:
    return tick_depth(labels) + _height(labels.name, 5) if panel.show_x else GAP


def tick_depth(labels: AxisLabels) -> int:
    """Return how far the tick labels reach below a frame."""
    return labels.widest + 12 if labels.upright else 24
