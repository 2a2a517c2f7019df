"""What a plot is made of: marks, in panels, between axes. Nothing here knows how to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from stanmagic import colours
from stanmagic.arrays import Floats

Kind = Literal["line", "lines", "dots", "bars", "band", "segments", "hline", "vline"]


@dataclass(frozen=True, eq=False)
class Mark:
    """One thing that is drawn, such as a line or a set of dots.

    `data` has arrays named x, y, x0 and so on. The first letter of the name tells the axis.
    """

    kind: Kind
    data: Mapping[str, Floats]
    colour: str = colours.BLUE
    alpha: float = 1
    size: float = 1.5  # The width of a line or a dot, in pixels.
    dashed: bool = False
    label: str = ""  # Its entry in the legend.
    tips: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Text for each item.
    link: str = ""  # Dots with the same link are the same draws, and are selected together.
    crowd: bool = False  # Only the overall shape matters, so a picture may draw fewer.

    @property
    def legend_alpha(self) -> float:
        """The opacity in the legend.

        An area is pale there too, as two may differ in nothing else.
        """
        return min(1, 1.5 * self.alpha) if self.kind in ("band", "bars") else 1


class Style(TypedDict, total=False):
    colour: str
    alpha: float
    size: float
    dashed: bool
    label: str
    tips: Mapping[str, Sequence[str]]
    link: str
    crowd: bool


@dataclass(frozen=True, eq=False)
class Axis:
    """An axis. Panels that hold the same Axis object share its range, and zoom together."""

    label: str = ""
    log: bool = False
    low: float | None = None  # An end that is not given fits the marks.
    high: float | None = None
    categories: Sequence[str] = ()  # Names for 0, 1, 2...; on a y axis, from the top down.
    numbered: bool = True


@dataclass(frozen=True, eq=False)
class Panel:
    marks: Sequence[Mark]
    x: Axis = field(default_factory=Axis)
    y: Axis = field(default_factory=Axis)
    title: str = ""
    height: int = 130
    show_x: bool = True  # Off where a neighbour labels the same axis.
    show_y: bool = True


def _mark(kind: Kind, style: Style, **channels: Any) -> Mark:
    arrays = [np.atleast_1d(np.asarray(values, dtype=float)) for values in channels.values()]
    return Mark(kind, dict(zip(channels, np.broadcast_arrays(*arrays), strict=True)), **style)


def line(x: ArrayLike, y: ArrayLike, **style: Unpack[Style]) -> Mark:
    """Return a line through the points, with a gap at each NaN."""
    return _mark("line", style, x=x, y=y)


def lines(x: ArrayLike, y: ArrayLike, **style: Unpack[Style]) -> Mark:
    """Return one line for each row of `y`."""
    return _mark("lines", style, x=x, y=y)


def steps(x: ArrayLike, y: ArrayLike, **style: Unpack[Style]) -> Mark:
    """Return a line in which each y holds until the next x."""
    return line(np.repeat(x, 2)[1:], np.repeat(y, 2)[:-1], **style)


def dots(x: ArrayLike, y: ArrayLike, **style: Unpack[Style]) -> Mark:
    return _mark("dots", style, x=x, y=y)


def bars(
    x0: ArrayLike, x1: ArrayLike, y0: ArrayLike, y1: ArrayLike, **style: Unpack[Style]
) -> Mark:
    return _mark("bars", style, x0=x0, x1=x1, y0=y0, y1=y1)


def band(x: ArrayLike, y0: ArrayLike, y1: ArrayLike, **style: Unpack[Style]) -> Mark:
    return _mark("band", style, x=x, y0=y0, y1=y1)


def segments(
    x0: ArrayLike, x1: ArrayLike, y0: ArrayLike, y1: ArrayLike, **style: Unpack[Style]
) -> Mark:
    return _mark("segments", style, x0=x0, x1=x1, y0=y0, y1=y1)


def hline(y: ArrayLike, **style: Unpack[Style]) -> Mark:
    return _mark("hline", _reference(style), y=y)


def vline(x: ArrayLike, **style: Unpack[Style]) -> Mark:
    return _mark("vline", _reference(style), x=x)


def _reference(style: Style) -> Style:
    return {"colour": colours.INK, "size": 1, "dashed": True, **style}
