"""Writes a plot as SVG, on a clear background. It is saved in notebooks, so every byte counts."""

from collections.abc import Iterator, Sequence

import numpy as np
from markupsafe import escape

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.plots import placing
from stanmagic.plots.layout import Cell, Layout
from stanmagic.plots.marks import Mark
from stanmagic.plots.placing import LEGEND_ROW, PlacedText
from stanmagic.plots.thinning import evenly, extremes

_DOTS_IN_ALL, _LINES = 7_500, 120  # Drawn from a crowd.
_LAYERS = 4  # One path is no darker where it overlaps itself, so a crowd is drawn as several.
_FINE = 2  # Steps to a pixel, for smooth curves in whole numbers.
_OPAQUE = 0.8


def svg(layout: Layout, legend: Sequence[Mark], key: str = "") -> str:
    entries, top = _legend(legend, key, layout.width)
    dots = min(750, _DOTS_IN_ALL // len(layout.cells))
    body = "".join(part for cell in layout.cells for part in _cell(cell, dots))
    width, height = layout.width, layout.height + top
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="system-ui,sans-serif" font-size="11" '
        f'fill="{colours.INK}" stroke-linejoin="round">{entries}'
        f'<g transform="translate(0 {top})">{body}</g></svg>'
    )


def _legend(marks: Sequence[Mark], key: str, width: int) -> tuple[str, int]:
    top = LEGEND_ROW if key else 0
    parts = [_text(PlacedText(key, 8, 14))] if key else []
    places = placing.legend_places(marks, width, swatch=8)
    for mark, x, y in places:
        paint = f'fill="{mark.colour}" opacity="{mark.legend_alpha:g}"'
        parts.append(f'<circle cx="{x + 4}" cy="{top + y + 10}" r="4" {paint}/>')
        parts.append(_text(PlacedText(mark.label, x + 13, top + y + 14)))
    return "".join(parts), top + (places[-1][2] + LEGEND_ROW if places else 0)


def _text(words: PlacedText) -> str:
    x, y = words.x, words.y
    turned = f' transform="rotate(-90 {x:.0f} {y:.0f})"' if words.upright else ""
    bold = ' font-size="12" font-weight="600"' if words.is_heading else ""
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{words.anchor}"{turned}{bold}>'
        f"{escape(words.printable)}</text>"
    )


def _cell(cell: Cell, dots: int) -> Iterator[str]:
    panel, width, height = cell.panel, cell.width, cell.height
    xs, ys = placing.tick_places(cell)
    grid = [f"M{x:.0f} 0v{height}" for x in xs] + [f"M0 {y:.0f}h{width}" for y in ys]
    yield f'<g transform="translate({cell.left} {cell.top})">'
    yield f'<rect width="{width}" height="{height}" opacity=".06"/>'
    yield f'<path d="{"".join(grid)}" stroke="{colours.INK}" opacity=".15"/>'
    yield f'<svg width="{width}" height="{height}" viewBox="0 0 {width * _FINE} {height * _FINE}">'
    for mark in panel.marks:
        yield _mark(mark, cell, dots)
    yield "</svg>"
    yield from map(_text, placing.texts_of(cell))
    yield "</g>"


def _mark(mark: Mark, cell: Cell, dots: int) -> str:
    width, height = cell.width * _FINE, cell.height * _FINE
    at = placing.mark_places(mark, cell, width, height)
    paint = f'fill="{mark.colour}" fill-opacity="{mark.alpha:g}"'
    if mark.kind not in ("bars", "band"):
        paint = (
            f'fill="none" stroke="{mark.colour}" stroke-opacity="{mark.alpha:g}" '
            f'stroke-width="{mark.size * _FINE:g}" stroke-linecap="round"'
        ) + (f' stroke-dasharray="{4 * _FINE}"' if mark.dashed else "")
    paths = "".join(f'<path d="{d}"/>' for d in _paths(mark, at, width, height, dots) if d)
    return f"<g {paint}>{paths}</g>"


def _paths(mark: Mark, at: dict[str, Floats], width: int, height: int, dots: int) -> list[str]:
    match mark.kind:
        case "line":
            buckets = width // (6 * _FINE)
            shown = extremes(at["y"], buckets) if mark.crowd else slice(None)
            return [_polyline(at["x"][shown], at["y"][shown])]
        case "lines":
            rows = evenly(len(at["y"]), _LINES if mark.crowd else len(at["y"]))
            return list(dict.fromkeys(_polyline(at["x"][row], at["y"][row]) for row in rows))
        case "dots":
            shown = evenly(len(at["x"]), dots if mark.crowd else len(at["x"]))
            x, y = at["x"][shown], at["y"][shown]
            if mark.alpha > _OPAQUE:
                x, y = _not_covered(x, y, mark.size * _FINE / 2)
            return [_dots(x[layer::_LAYERS], y[layer::_LAYERS]) for layer in range(_LAYERS)]
        case "band":
            return [_polyline(np.r_[at["x"], at["x"][::-1]], np.r_[at["y0"], at["y1"][::-1]])]
        case "bars":
            return [
                _path_for_each_row("M{0} {2}H{1}V{3}H{0}", at["x0"], at["x1"], at["y0"], at["y1"])
            ]
        case "segments":
            return [_path_for_each_row("M{0} {2}L{1} {3}", at["x0"], at["x1"], at["y0"], at["y1"])]
        case "hline":
            return [_path_for_each_row(f"M0 {{}}h{width}", at["y"])]
        case "vline":
            return [_path_for_each_row(f"M{{}} 0v{height}", at["x"])]


def _rounded_rows(*channels: Floats) -> Floats:
    """Return rows of rounded coordinates, without the rows that cannot be drawn."""
    rows = np.column_stack(channels)
    return np.asarray(rows[np.isfinite(rows).all(axis=1)].clip(-1e6, 1e6).round().astype(int))


def _path_for_each_row(template: str, *channels: Floats) -> str:
    return "".join(
        dict.fromkeys(template.format(*row) for row in _rounded_rows(*channels).tolist())
    )


def _not_covered(x: Floats, y: Floats, radius: float) -> tuple[Floats, Floats]:
    """Return one dot from each heap of solid dots, which looks the same as the heap."""
    first = np.unique(np.column_stack([x, y]) // radius, axis=0, return_index=True)[1]
    return x[first], y[first]


def _dots(x: Floats, y: Floats) -> str:
    moves = np.diff(np.unique(_rounded_rows(x, y), axis=0), axis=0, prepend=[[0, 0]])
    return "".join(f"m{dx} {dy}h0" for dx, dy in moves.tolist()).replace(" -", "-")


def _polyline(x: Floats, y: Floats) -> str:
    parts = []
    for run in np.split(np.arange(len(x)), np.flatnonzero(np.isnan(x + y))):
        moves = np.diff(_rounded_rows(x[run], y[run]), axis=0, prepend=[[0, 0]]).tolist()
        if len(moves) > 1:
            rest = " ".join(f"{dx} {dy}" for dx, dy in moves[1:])
            parts.append(f"M{moves[0][0]} {moves[0][1]}l{rest}")
    return "".join(parts).replace(" -", "-")
