"""A plot, defined once. Its Bokeh figure and its static picture are both made from this."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from stanmagic.docstrings import with_parameters
from stanmagic.errors import StanError
from stanmagic.plots import document, svg_picture
from stanmagic.plots.layout import WIDTH, Grid, Layout, Scales, lay_out, scales_of
from stanmagic.plots.marks import Mark, Panel
from stanmagic.presentation import Displayed, HasHtml, presenter


class NothingToPlot(StanError):
    """The plot does not apply to these draws. A report shows the reason in its place."""


@dataclass(frozen=True, eq=False, repr=False)
class Plot(HasHtml, Displayed):
    """A plot. A notebook shows it, `.save` writes a file, and `.figure` is the Bokeh object."""

    title: str
    hint: str  # One line on what good and bad look like.
    grid: Grid
    notes: Sequence[str] = ()  # What was left out.
    widths: Sequence[float] = ()  # Of the columns, relative to each other.
    square: bool = False
    key: str = ""  # What the marks are, for a file, which has no hint to say so.

    @property
    def panels(self) -> list[Panel]:
        return [panel for row in self.grid for panel in row if panel]

    @property
    def legend(self) -> list[Mark]:
        marks = (mark for panel in self.panels for mark in panel.marks)
        return list({mark.label: mark for mark in marks if mark.label}.values())

    @cached_property
    def layout(self) -> Layout:
        return self.layout_at(WIDTH)

    def layout_at(self, width: int) -> Layout:
        return lay_out(self.grid, self._scales, self.widths, self.square, width)

    @cached_property
    def _scales(self) -> Scales:
        return scales_of(self.panels)

    @cached_property
    def figure(self) -> Any:
        """The Bokeh object, to restyle or to put in a layout of your own."""
        return document.as_model(self.layout)

    @property
    def svg(self) -> str:
        """The static picture, as SVG text."""
        return svg_picture.svg(self.layout, self.legend, self.key)

    @with_parameters(
        path="Its ending chooses a picture (.png, .pdf or .svg) or an interactive, offline "
        "page (.html)."
    )
    def save(self, path: str | PathLike[str]) -> Path:
        """Write the plot to a file.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> fit.plot.trace().save("trace.png")
        """
        return presenter().save(self, path)

    def __repr__(self) -> str:
        return " ".join([f"{self.title}.", self.hint, *self.notes])
