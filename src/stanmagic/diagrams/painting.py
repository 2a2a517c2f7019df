"""Turns a model's graph into outlines and words: nodes, arrows, plates and a key."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stanmagic import lettering
from stanmagic.diagrams.drawing import Drawing, Part, Point, Stroke, Words
from stanmagic.diagrams.graphviz_layout import ArrowPath, Box, Group, place
from stanmagic.diagrams.model_graph import ModelGraph, NodeKind
from stanmagic.diagrams.plates import Plate
from stanmagic.equations.maths import GREEK
from stanmagic.equations.symbols import MathSymbol
from stanmagic.lettering import LINE, TICK, Font

_LETTER, _WORD = Font(16, 1), Font(13, 1)
_MARGIN, _LONGEST_TEXT, _NARROWEST = 4, 170, 350  # Pixels.
_CIRCLE = 0.5523  # Where a Bézier curve's handles lie, for a quarter of a circle.


class _Look(NamedTuple):
    meaning: str
    shape: str
    shade: float = 0
    is_dashed: bool = False


LOOKS: dict[NodeKind, _Look] = {
    "parameter": _Look("parameter", "ellipse"),
    "observed": _Look("observed", "ellipse", 0.25),
    "data": _Look("other data", "box", 0.12),
    "computed": _Look("computed", "box"),
    "generated": _Look("generated quantity", "box", is_dashed=True),
    "term": _Look("term of the log density", "diamond"),
}


@dataclass(frozen=True)
class _NodeLabel:
    stem: str
    below: str
    is_letter: bool

    @property
    def width(self) -> float:
        return self._font.width(self.stem) + TICK.width(self.below)

    @property
    def _font(self) -> Font:
        return _LETTER if self.is_letter else _WORD

    def words(self, x: float, y: float) -> list[Words]:
        size = self._font.size
        if not self.below:
            return [Words(self.stem, x, y + size / 3, size, "middle", self.is_letter)]
        meeting = x + self.width / 2 - TICK.width(self.below)
        return [
            Words(self.stem, meeting, y + 3, size, "end", self.is_letter),
            Words(self.below, meeting + 1, y + 8, TICK.size, "start"),
        ]


def paint(graph: ModelGraph, symbols: Mapping[str, MathSymbol], plates: Sequence[Plate]) -> Drawing:
    names = _names({name: symbols.get(name, MathSymbol(name)) for name in graph.nodes})
    looks = [LOOKS[node.kind] for node in graph.nodes.values()]
    boxes = [_box(name, look) for name, look in zip(names, looks, strict=True)]
    number = {name: at for at, name in enumerate(graph.nodes)}
    captions = [[_fitted(line) for line in (p.size, p.labels) if line] for p in plates]
    groups = [
        Group([number[name] for name in plate.members], max(map(TICK.width, own)), LINE * len(own))
        for plate, own in zip(plates, captions, strict=True)
    ]
    placed = place(
        boxes, [(number[parent], number[child]) for parent, child in graph.edges], groups
    )
    width = max(placed.width, _NARROWEST)

    def moved(point: Point) -> Point:
        return point[0] + _MARGIN + (width - placed.width) / 2, point[1] + _MARGIN

    parts = [
        _plate(moved(start), moved(end), own)
        for (start, end), own in zip(placed.frames, captions, strict=True)
    ]
    parts += [_arrow(ArrowPath([*map(moved, curve)], moved(tip))) for curve, tip in placed.routes]
    for at, name in enumerate(graph.nodes):
        centre = moved(placed.centres[at])
        parts.append(Part([_outline(centre, boxes[at], looks[at])], names[at].words(*centre), name))
    key = list(_key([look for look in LOOKS.values() if look in looks], width, placed.height + 26))
    bottom = key[-1].words[0].y + 2 * _MARGIN if key else 0
    return Drawing(math.ceil(width + 2 * _MARGIN), math.ceil(bottom), [*parts, *key])


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _fitted(text: str) -> str:
    return lettering.fit([_printable(text)], TICK, _LONGEST_TEXT)[_printable(text)]


def _names(symbols: Mapping[str, MathSymbol]) -> list[_NodeLabel]:
    stems = [
        GREEK.get(s.stem, s.stem) if s.is_letter else _printable(s.stem) for s in symbols.values()
    ]
    short = lettering.fit(stems, _WORD, _LONGEST_TEXT)
    names = []
    for stem, symbol in zip(stems, symbols.values(), strict=True):
        copy = f"({symbol.copy})" if symbol.copy > 1 else ""
        below = GREEK.get(symbol.label, symbol.label) + copy
        names.append(_NodeLabel(short[stem], below, symbol.is_letter))
    return names


def _box(name: _NodeLabel, look: _Look) -> Box:
    if look.shape == "box":
        return Box(max(30, name.width + 12), 28, look.shape)
    stretch = 1.5 if look.shape == "diamond" else 1.1
    return Box(max(36, stretch * name.width + 14), 36, look.shape)


def _outline(centre: Point, box: Box, look: _Look) -> Stroke:
    corners: list[Point] = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    if look.shape == "diamond":
        corners = [(1, 0), (0, 1), (-1, 0), (0, -1)]
    elif look.shape == "ellipse":
        turned = (
            complex(*p) * 1j**n for n in range(4) for p in [(1, _CIRCLE), (_CIRCLE, 1), (0, 1)]
        )
        corners = [(1, 0), *((point.real, point.imag) for point in turned)]
    points = [(centre[0] + x * box.width / 2, centre[1] + y * box.height / 2) for x, y in corners]
    return Stroke(points, look.shape == "ellipse", shade=look.shade, is_dashed=look.is_dashed)


def _arrow(route: ArrowPath) -> Part:
    base, tip = complex(*route.curve[-1]), complex(*route.tip)
    across = 0.36j * (tip - base)
    head = [(point.real, point.imag) for point in (base + across, tip, base - across)]
    line = Stroke(route.curve, is_curved=True, is_closed=False, strength=0.8)
    return Part([line, Stroke(head, shade=1, strength=0)])


def _plate(start: Point, end: Point, caption: Sequence[str]) -> Part:
    # Graphviz lets one plate touch the next.
    left, top, right, bottom = start[0] + 1, start[1] + 2, end[0] - 1, end[1] - 2
    frame = Stroke(
        [(left, top), (right, top), (right, bottom), (left, bottom)], shade=0.04, strength=0.4
    )
    lines = enumerate(reversed(caption))
    words = [Words(line, right - 4, bottom - 5 - LINE * at, TICK.size, "end") for at, line in lines]
    return Part([frame], words)


def _key(looks: Sequence[_Look], width: float, y: float) -> Iterator[Part]:
    x: float = _MARGIN
    for look in looks:
        room = 28 + TICK.width(look.meaning)
        if x + room > width + 12:
            x, y = _MARGIN, y + LINE + 4
        sample = _outline((x + 7, y), Box(13, 13, look.shape), look)
        yield Part([sample], [Words(look.meaning, x + 18, y + 4, TICK.size, "start")])
        x += room
