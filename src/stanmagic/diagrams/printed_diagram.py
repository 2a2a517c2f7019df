"""Paints a diagram as a Matplotlib figure, for PNG and PDF."""

from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.text import Text

from stanmagic.colours import PRINT_INK
from stanmagic.diagrams.drawing import Drawing, Stroke
from stanmagic.plots.print_picture import ALIGNMENTS, POINT, blank_figure


def figure_of(drawing: Drawing) -> Figure:
    figure, page = blank_figure(drawing.width, drawing.height)
    for part in drawing.parts:
        for stroke in part.strokes:
            patch = PathPatch(
                _path(stroke),
                facecolor=(PRINT_INK, stroke.shade),
                edgecolor=(PRINT_INK, stroke.strength),
                linestyle="dashed" if stroke.is_dashed else "solid",
                linewidth=1.2 * POINT,
                transform=page,
            )
            figure.add_artist(patch)
        for words in part.words:
            text = Text(words.x, words.y, words.text, color=PRINT_INK, transform=page)
            text.set(
                fontsize=words.size * POINT,
                fontstyle="italic" if words.is_italic else "normal",
                horizontalalignment=ALIGNMENTS[words.anchor],
            )
            figure.add_artist(text)
    return figure


def _path(stroke: Stroke) -> Path:
    points = list(stroke.points)
    codes = [Path.MOVETO, *[Path.CURVE4 if stroke.is_curved else Path.LINETO] * (len(points) - 1)]
    if stroke.is_closed:
        return Path([*points, points[0]], [*codes, Path.CLOSEPOLY])
    return Path(points, codes)
