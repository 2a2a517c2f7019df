"""What a diagram is drawn from, in pixels from its top left corner, and its form as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup

Point = tuple[float, float]


@dataclass(frozen=True)
class Stroke:
    points: Sequence[Point]
    is_curved: bool = False  # The points are those of cubic Bézier curves, end to end.
    is_closed: bool = True
    shade: float = 0  # How much ink fills it, from 0 to 1.
    strength: float = 1  # How much ink its outline has.
    is_dashed: bool = False


@dataclass(frozen=True)
class Words:
    text: str
    x: float
    y: float  # Of the baseline.
    size: int
    anchor: Literal["start", "middle", "end"] = "middle"
    is_italic: bool = False


@dataclass(frozen=True)
class Part:
    strokes: Sequence[Stroke] = ()
    words: Sequence[Words] = ()
    node: str = ""  # The name of the node that it is, if it is one.


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    parts: Sequence[Part]

    def svg(self, ink: str, has_buttons: bool = False) -> Markup:
        """With `has_buttons`, each node is one, for js/src/widgets/diagram.ts."""
        button = Markup('<g data-node="{0}" role="button" tabindex="0" aria-label="{0}">{1}</g>')
        parts = []
        for part in self.parts:
            drawn = Markup().join([*(_path(s, ink) for s in part.strokes), *map(_text, part.words)])
            parts.append(button.format(part.node, drawn) if has_buttons and part.node else drawn)
        return Markup(
            '<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" '
            'viewBox="0 0 {0} {1}" font-family="system-ui,sans-serif" fill="{2}" '
            'stroke-width="1.2">{3}</svg>'
        ).format(self.width, self.height, ink, Markup().join(parts))


def _path(stroke: Stroke, ink: str) -> Markup:
    first, *rest = (f"{x:.1f} {y:.1f}" for x, y in stroke.points)
    steps = f"M{first}{'C' if stroke.is_curved else 'L'}{' '.join(rest)}{'Z' * stroke.is_closed}"
    dashes = Markup(' stroke-dasharray="4 3"') if stroke.is_dashed else ""
    return Markup('<path d="{}" fill-opacity="{:g}" stroke="{}" stroke-opacity="{:g}"{}/>').format(
        steps, stroke.shade, ink, stroke.strength, dashes
    )


def _text(words: Words) -> Markup:
    style = Markup(' font-style="italic"') if words.is_italic else ""
    return Markup('<text x="{:.1f}" y="{:.1f}" font-size="{}" text-anchor="{}"{}>{}</text>').format(
        words.x, words.y, words.size, words.anchor, style, words.text
    )
