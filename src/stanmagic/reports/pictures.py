"""One plot or diagram on its own: as a report of one view, and as a file."""

from functools import partial
from os import PathLike
from pathlib import Path

from markupsafe import Markup

from stanmagic.colours import PRINT_INK
from stanmagic.diagrams.diagram import Diagram
from stanmagic.plots.plot import Plot
from stanmagic.reports import files
from stanmagic.reports.report import Report, Tab, View
from stanmagic.reports.saved import Picture, SavedOutput


def plot_report(plot: Plot) -> Report:
    tab = Tab(plot.title, views=[View(plot.title, lambda: plot)])
    return Report(plot.title, [tab], lambda: SavedOutput(Markup(), [Picture.of(plot)]), repr(plot))


def save_plot(plot: Plot, path: str | PathLike[str]) -> Path:
    target = files.destination(path, (".png", ".pdf", ".svg", ".html", ".htm"))
    kind = target.suffix.lower().lstrip(".")
    if kind in ("png", "pdf"):
        from stanmagic.plots import print_picture  # Matplotlib takes a while to import.

        paint = partial(print_picture.figure_of, plot)
        return files.write(target, print_picture.picture(paint, plot.title, kind))
    if kind == "svg":
        return files.write(target, plot.svg.encode())
    return plot_report(plot).save(target)


def save_diagram(diagram: Diagram, path: str | PathLike[str]) -> Path:
    target = files.destination(path, (".png", ".pdf", ".svg"))
    kind = target.suffix.lower().lstrip(".")
    if kind == "svg":
        return files.write(target, diagram.drawing.svg(PRINT_INK).encode())
    from stanmagic.diagrams.printed_diagram import figure_of
    from stanmagic.plots.print_picture import picture

    return files.write(target, picture(partial(figure_of, diagram.drawing), "Model diagram", kind))
