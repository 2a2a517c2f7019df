"""One plot on its own: as a report of one view, and as a file."""

from os import PathLike
from pathlib import Path

from markupsafe import Markup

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

        return files.write(target, print_picture.picture(plot, kind))
    if kind == "svg":
        return files.write(target, plot.svg.encode())
    return plot_report(plot).save(target)
