"""Paints a plot as PNG or PDF, fit to print, with Matplotlib. The layout is the same as the SVG's.

pyplot is never imported, so the notebook's own figures and backend are not disturbed.
"""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import font_manager, style
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox, Transform, TransformedBbox

from stanmagic.arrays import Floats
from stanmagic.colours import PRINT_INK
from stanmagic.lettering import HEADING, LINE, TICK
from stanmagic.plots import placing
from stanmagic.plots.layout import Cell
from stanmagic.plots.marks import Mark
from stanmagic.plots.placing import LEGEND_ROW, PlacedText
from stanmagic.plots.plot import Plot

DPI = 300
_PIXELS_TO_AN_INCH = 96
POINT = 72 / _PIXELS_TO_AN_INCH  # Points to one of the layout's pixels.
_MOST_DOTS_ALONG = 65_000  # Matplotlib draws no longer side.
_FONT = "DejaVu Sans"  # It comes with Matplotlib, and has Greek, Cyrillic and accents.
_TITLE_SIZE, _SWATCH = 15, 18
_FRAME, _GRID = "#b0b0b0", "#e8e8e8"
_ADVICE_ON_CODE = re.compile(r"; \w+= [^.]*")  # A paper's reader has no use for it.
ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}
# Type 42 keeps a PDF's text as text, and journals refuse Matplotlib's usual Type 3.
_SETTINGS = {"pdf.fonttype": 42, "text.parse_math": False, "agg.path.chunksize": 10_000}


def picture(paint: Callable[[], Figure], title: str, kind: str) -> bytes:
    """Return the bytes of the picture's file. `kind` is "png" or "pdf"."""
    file = io.BytesIO()
    with style.context(["default", _SETTINGS]):  # A theme that the user chose is for their own.
        figure = paint()
        lacking = _choose_fonts(figure.findobj(Text))
        dpi = min(DPI, _MOST_DOTS_ALONG / (max(figure.get_size_inches()) + 1))
        # With no date, the same plot is the same file.
        about = {"Title": title} | ({"CreationDate": None} if kind == "pdf" else {})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure.savefig(file, format=kind, dpi=dpi, bbox_inches="tight", metadata=about)
    if lacking:
        warnings.warn(
            f"No font on this computer has {' '.join(lacking[:10])}, so the picture has boxes in "
            "their place. Rename those labels, or save it as .svg or .html.",
            stacklevel=6,  # The user's call of plot.save.
        )
    return file.getvalue()


def blank_figure(width: float, height: float) -> tuple[Figure, Transform]:
    """Return a figure of this size in pixels, and the way to it from pixels from its top left."""
    figure = Figure((width / _PIXELS_TO_AN_INCH, height / _PIXELS_TO_AN_INCH))
    return figure, Affine2D().scale(1 / width, -1 / height).translate(0, 1) + figure.transFigure


def figure_of(plot: Plot) -> Figure:
    layout = plot.layout
    above = _lines(plot.key, layout.width, 26)
    legend_top = 28 + LINE * len(above)
    entries = placing.legend_places(plot.legend, layout.width, _SWATCH)
    top = legend_top + (entries[-1][2] + LEGEND_ROW if entries else 0)
    notes = _ADVICE_ON_CODE.sub("", " ".join(plot.notes))
    below = _lines(notes, layout.width, top + layout.height + 4)
    figure, page = blank_figure(layout.width, top + layout.height + LINE * len(below))

    title = _text(PlacedText(plot.title, 8, 18, is_heading=True), page, _TITLE_SIZE)
    artists: list[Artist] = [title, *(_text(words, page) for words in [*above, *below])]
    for mark, x, y in entries:
        artists.append(_swatch(mark, Affine2D().translate(x, legend_top + y + 10) + page))
        artists.append(_text(PlacedText(mark.label, x + _SWATCH + 5, legend_top + y + 14), page))
    for cell in layout.cells:
        artists += _cell(cell, Affine2D().translate(cell.left, top + cell.top) + page)
    for artist in artists:
        artist.set_zorder(0)  # They are painted in this order, whatever their kind.
        figure.add_artist(artist)
    return figure


def _lines(text: str, width: int, top: int) -> list[PlacedText]:
    lines = textwrap.wrap(text, int(width / TICK.width("n")))
    return [PlacedText(line, 8, top + 11 + LINE * at) for at, line in enumerate(lines)]


def _text(words: PlacedText, place: Transform, size: int = 0) -> Text:
    return Text(
        words.x,
        words.y,
        words.printable,
        color=PRINT_INK,
        fontsize=POINT * (size or (HEADING if words.is_heading else TICK).size),
        fontweight="bold" if words.is_heading else "normal",
        horizontalalignment=ALIGNMENTS[words.anchor],  # type: ignore[arg-type]
        rotation=90 * words.upright,
        rotation_mode="anchor",
        transform=place,
    )


def _swatch(mark: Mark, place: Transform) -> Artist:
    """Return a piece of the mark for the legend, which tells a line from a band of its colour."""
    ends: dict[str, Any] = {"x0": 0, "x1": _SWATCH, "y0": 0, "y1": 0}
    if mark.kind == "dots":
        mark, ends = replace(mark, size=7, alpha=1), {"x": _SWATCH / 2, "y": 0}
    elif mark.kind in ("band", "bars"):
        mark, ends = replace(mark, kind="bars"), ends | {"y0": -5, "y1": 5}
    else:
        mark = replace(mark, kind="segments", size=max(1.5, mark.size), alpha=max(0.6, mark.alpha))
    artist = _mark(mark, {name: np.array([value], float) for name, value in ends.items()}, 0, 0)
    artist.set(transform=place, in_layout=False)
    return artist


def _cell(cell: Cell, place: Transform) -> Iterator[Artist]:
    width, height = cell.width, cell.height
    xs, ys = placing.tick_places(cell)
    grid = [[(x, 0), (x, height)] for x in xs] + [[(0, y), (width, y)] for y in ys]
    drawn = [
        LineCollection(grid, colors=_GRID, linewidths=0.5),
        *(
            _mark(mark, placing.mark_places(mark, cell, width, height), width, height)
            for mark in cell.panel.marks
        ),
    ]
    frame = TransformedBbox(Bbox.from_bounds(0, height, width, -height), place)
    for artist in drawn:
        artist.set(transform=place, clip_box=frame, in_layout=False)
        yield artist
    corners = [0, width, width, 0, 0], [0, 0, height, height, 0]
    yield Line2D(*corners, color=_FRAME, linewidth=0.5, transform=place)
    yield from (_text(words, place) for words in placing.texts_of(cell))


def _mark(mark: Mark, at: dict[str, Floats], width: int, height: int) -> Artist:
    size = mark.size * POINT
    match mark.kind:
        case "dots":
            dot: dict[str, Any] = {"marker": "o", "markersize": size, "markeredgewidth": 0}
            return Line2D(
                at["x"], at["y"], linestyle="", color=mark.colour, alpha=mark.alpha, **dot
            )
        case "band":
            outline = np.c_[np.r_[at["x"], at["x"][::-1]], np.r_[at["y0"], at["y1"][::-1]]]
            return _areas(mark, [outline[np.isfinite(outline).all(axis=1)]])
        case "bars":
            x0, x1, y0, y1 = at["x0"], at["x1"], at["y0"], at["y1"]
            boxes = np.c_[x0, y0, x1, y0, x1, y1, x0, y1]
            return _areas(mark, boxes[np.isfinite(boxes).all(axis=1)].reshape(-1, 4, 2))
        case "line" | "lines":
            paths: Any = np.stack([np.atleast_2d(at["x"]), np.atleast_2d(at["y"])], axis=-1)
        case "segments":
            paths = np.c_[at["x0"], at["y0"], at["x1"], at["y1"]].reshape(-1, 2, 2)
        case "hline":
            paths = [[(0, y), (width, y)] for y in at["y"]]
        case "vline":
            paths = [[(x, 0), (x, height)] for x in at["x"]]
    return LineCollection(
        list(paths),
        colors=mark.colour,
        alpha=mark.alpha,
        linewidths=size,
        linestyles="dashed" if mark.dashed else "solid",
        capstyle="butt",  # A round end would make an interval look longer than it is.
        joinstyle="round",
    )


def _areas(mark: Mark, outlines: Any) -> Artist:
    return PolyCollection(outlines, facecolors=mark.colour, alpha=mark.alpha, linewidths=0)


def _choose_fonts(texts: list[Text]) -> list[str]:
    """Add installed fonts for the letters that ours lacks. Return the letters that no font has."""
    lacking = {ord(letter) for text in texts for letter in text.get_text()}
    plain = [f for f in font_manager.fontManager.ttflist if (f.style, f.weight) == ("normal", 400)]
    families = []
    for font in sorted(plain, key=lambda font: (font.name != _FONT, font.name)):
        if lacking and "LastResort" not in font.name.replace(" ", ""):  # That one is all boxes.
            with suppress(OSError, RuntimeError):  # Its file is gone, or cannot be read.
                if covered := lacking & font_manager.get_font(font.fname).get_charmap().keys():
                    families.append(font.name)
                    lacking -= covered
    for text in texts:
        text.set_fontfamily(families)
    return sorted(map(chr, lacking))
