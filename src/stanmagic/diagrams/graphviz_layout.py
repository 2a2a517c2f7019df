"""Has Graphviz place boxes and route arrows. It is given only sizes and numbers, and no text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pygraphviz

from stanmagic.diagrams.drawing import Point

_PIXELS_TO_AN_INCH = 72  # So that one of Graphviz's points is a pixel.
_NARROW = 520  # A wider picture is also tried from left to right.


class Box(NamedTuple):
    width: float
    height: float
    shape: str  # In Graphviz's words.


class Group(NamedTuple):
    members: Sequence[int]
    caption_width: float
    caption_height: float


class ArrowPath(NamedTuple):
    curve: Sequence[Point]
    tip: Point  # Of the arrowhead, which starts where the curve ends.


@dataclass(frozen=True)
class PlacedGraph:
    width: float
    height: float
    centres: Sequence[Point]
    frames: Sequence[tuple[Point, Point]]  # Each group's top left and bottom right.
    routes: Sequence[ArrowPath]


def place(
    boxes: Sequence[Box], arrows: Sequence[tuple[int, int]], groups: Sequence[Group]
) -> PlacedGraph:
    downwards = _placed(boxes, arrows, groups, "TB")
    if downwards.width <= _NARROW:
        return downwards
    sideways = _placed(boxes, arrows, groups, "LR")
    return sideways if sideways.width < 0.85 * downwards.width else downwards


def _placed(
    boxes: Sequence[Box], arrows: Sequence[tuple[int, int]], groups: Sequence[Group], direction: str
) -> PlacedGraph:
    graph = pygraphviz.AGraph(
        directed=True, strict=False, rankdir=direction, nodesep=0.18, ranksep=0.42
    )
    # With no label to measure, Graphviz looks for no fonts, which can take seconds.
    graph.node_attr.update(label="", fixedsize="true")
    graph.edge_attr.update(arrowsize=0.75)
    for number, (width, height, shape) in enumerate(boxes):
        inches = {"width": width / _PIXELS_TO_AN_INCH, "height": height / _PIXELS_TO_AN_INCH}
        graph.add_node(number, shape=shape, **inches)
    graph.add_edges_from(arrows)
    for number, (members, width, height) in enumerate(groups):
        room = f'<td fixedsize="true" width="{width:.0f}" height="{height:.0f}"></td>'
        caption = f'<<table border="0" cellspacing="0" cellpadding="0"><tr>{room}</tr></table>>'
        cluster = graph.add_subgraph(name=f"cluster{number}", label=caption, labelloc="b")
        cluster.add_nodes_from(members)
    result = json.loads(graph.draw(format="json0", prog="dot"))
    *_, width, height = map(float, result["bb"].split(","))
    found: dict[str, Any] = {each["name"]: each for each in result.get("objects", ())}

    def point(pair: str) -> Point:
        x, y = map(float, pair.split(",")[-2:])
        return x, height - y

    frames = []
    for number in range(len(groups)):
        left, bottom, right, top = map(float, found[f"cluster{number}"]["bb"].split(","))
        frames.append(((left, height - top), (right, height - bottom)))
    routes = []
    for edge in result.get("edges", ()):
        tip, *curve = map(point, edge["pos"].split())
        routes.append(ArrowPath(curve, tip))
    centres = [point(found[str(number)]["pos"]) for number in range(len(boxes))]
    return PlacedGraph(width, height, centres, frames, routes)
