"""A report: tabs of HTML, tables and plots, shown live, saved in a notebook, or written as a page.

js/src/widgets/messages.ts describes the same content from the browser's side.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from markupsafe import Markup

from stanmagic import colours
from stanmagic.docstrings import with_parameters
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.plots import document
from stanmagic.plots.document import Json
from stanmagic.plots.plot import Plot
from stanmagic.presentation import Displayed
from stanmagic.reports import files, page
from stanmagic.reports.saved import Picture, SavedOutput
from stanmagic.reports.tuning import Action, Tuning
from stanmagic.reports.whereabouts import Whereabouts

MOST_PICKED = 40
# Each plot is also laid out for these, and the browser stretches the widest that has room.
_NARROWER = (570, 380, 270)


@dataclass(frozen=True)
class Control:
    """A control above a plot. Two choices that are True and False make a checkbox."""

    keyword: str
    label: str
    choices: Mapping[str, Any]  # By label. The first is the default.

    @classmethod
    def switch(cls, keyword: str, label: str, default: bool) -> Control:
        return cls(keyword, label, {str(value): value for value in (default, not default)})


@dataclass(frozen=True)
class View:
    """One plot of a report.

    `draw` gets a keyword for each control. If `picked`, it also gets the elements that the user has
    picked, as `parameters=`.
    """

    title: str  # No two views of a report have the same.
    draw: Callable[..., Plot]
    options: Sequence[Control] = ()
    picked: bool = False
    ahead: bool = True  # Whether it is drawn ahead of time. A slow view waits until it is opened.
    tuning: Tuning | None = None  # While there is a kernel, this draws it.


@dataclass(frozen=True)
class Link:
    """A button that opens a view, on these elements and with these choices of its controls."""

    view: str
    elements: tuple[str, ...] = ()
    choices: tuple[int, ...] = ()

    def button(self, text: str) -> Markup:
        target = {"view": self.view, "elements": self.elements, "choices": self.choices}
        template = Markup('<button type="button" class="sm-link" data-link="{}">{}</button>')
        return template.format(json.dumps(target), text)


@dataclass(frozen=True)
class Tab:
    title: str
    html: str = ""
    views: Sequence[View] = ()
    table: Json | None = None  # From `summary_table.py`. It comes below the HTML.
    links: Sequence[Link] = ()  # Those in the HTML, so that their plots are sent ahead.


@dataclass(frozen=True, eq=False, repr=False)
class Report(Displayed):
    """Tabs of checks, tables and plots. A notebook shows it, and `.save` writes it as a page."""

    title: str
    tabs: Sequence[Tab]
    saved: Callable[[], SavedOutput]  # What a notebook keeps.
    text: str
    header: str = ""  # HTML above the tabs.
    elements: Sequence[str] = ()  # What the picker offers.
    picked: Sequence[str] = ()  # What the picker starts with.
    actions: Mapping[str, Action] = field(default_factory=dict)  # By the words on its button.
    fit: FitRecord | None = None  # The one whose data its buttons' cells must get.

    @with_parameters(path="A name that ends in .html.")
    def save(self, path: str | PathLike[str]) -> Path:
        """Write the report as one interactive page, which needs no network and no Python.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> fit.report().save("report.html")
        """
        target = files.destination(path, (".html", ".htm"))
        content = self.content(every_choice=True)
        return files.write(target, page.html(self.title, content, self.saved_html()).encode())

    def saved_html(self) -> Markup:
        """Return the HTML that a saved notebook keeps, with its pictures inside it."""
        return self.saved().as_one_page

    def content(self, every_choice: bool = False) -> Json:
        """Return all that the browser needs.

        Plots are drawn ahead of time, since a busy kernel answers no request.
        """
        requests = {json.dumps(request): request for request in self._requests(every_choice)}
        return {
            "title": self.title,
            "header": str(self.header),
            "ink": colours.INK,
            "tabs": [_tab_json(tab) for tab in self.tabs],
            "elements": list(self.elements),
            "picked": list(self.picked),
            "mostPicked": MOST_PICKED,
            "answers": [self.answer(request) for request in requests.values()],
        }

    def answer(self, request: Json) -> Json:
        """Draw the plot that the browser asked for. Return it, or why it cannot be drawn."""
        view = self._views[request["view"]]
        keywords = {
            option.keyword: list(option.choices.values())[at]
            for option, at in zip(view.options, request["choices"], strict=True)
        }
        if view.picked:
            keywords["parameters"] = request["elements"]
        try:
            return {"request": request, "plot": _plot_json(view.draw(**keywords))}
        except StanError as error:
            return {"request": request, "why": str(error)}
        except (ArithmeticError, ValueError) as error:  # Extreme draws must not cost the fit.
            return {"request": request, "why": f"These values could not be plotted: {error}"}

    @property
    def is_tunable(self) -> bool:
        return any(view.tuning and view.tuning.sliders for view in self._views.values())

    def serve(
        self,
        request: Json,
        send: Callable[[Json], None],
        keep: Callable[[Picture | None], None],
        locate: Callable[[], Whereabouts],
    ) -> None:
        """Answer a slow request, from a slider or a button, by calling `send` at each stage.

        `keep` gets the last picture, for the saved notebook. `locate` finds the fit there.
        """

        def tell(words: str) -> None:
            send({"request": request, "waiting": words})

        view = self._views.get(request["view"])
        tuning = view.tuning if view else None
        try:
            if tuning is None:
                cells = self.actions[request["action"]](tell, locate())
                send({"request": request, "cells": asdict(cells)})
            elif request.get("action"):
                cells = tuning.cells(request["numbers"], locate())
                send({"request": request, "cells": asdict(cells)})
            else:
                for frame in tuning.frames(request["elements"], request["numbers"]):
                    words = {"waiting": frame.waiting, "warning": frame.warning}
                    drawn = {"plot": _plot_json(frame.plot), "captions": frame.captions}
                    send({"request": request, **drawn, **words})
                keep(Picture.with_key(frame.plot) if frame.plot.key else None)
        except StanError as error:
            send({"request": request, "why": str(error)})

    @property
    def _views(self) -> dict[str, View]:
        return {view.title: view for tab in self.tabs for view in tab.views}

    def _requests(self, every_choice: bool) -> Iterator[Json]:
        """Yield the requests whose plots are drawn ahead of time."""
        views = self._views
        sent = [Link(title) for title, view in views.items() if view.ahead or every_choice]
        links = [link for tab in self.tabs for link in tab.links if not views[link.view].tuning]
        for link in [*sent, *links]:
            view = views[link.view]
            elements = list(link.elements or self.picked) if view.picked else []
            every = itertools.product(*(range(len(option.choices)) for option in view.options))
            for choices in every if every_choice else [link.choices or (0,) * len(view.options)]:
                yield {"view": view.title, "choices": list(choices), "elements": elements}

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.saved_html()


def _tab_json(tab: Tab) -> Json:
    views = [
        {
            "title": view.title,
            "picked": view.picked,
            "options": [*map(_option_json, view.options)],
            "sliders": [*map(asdict, view.tuning.sliders)] if view.tuning else None,
        }
        for view in tab.views
    ]
    return {"title": tab.title, "html": str(tab.html), "table": tab.table, "views": views}


def _option_json(option: Control) -> Json:
    values = list(option.choices.values())
    checked = values.index(True) if all(isinstance(value, bool) for value in values) else None
    return {"label": option.label, "choices": list(option.choices), "checked": checked}


def _plot_json(plot: Plot) -> Json:
    layout = plot.layout
    return {
        "title": plot.title,
        "hint": plot.hint,
        "notes": list(plot.notes),
        "legend": [
            {"label": mark.label, "colour": mark.colour, "alpha": mark.legend_alpha}
            for mark in plot.legend
        ],
        "width": layout.width,
        "framesWidth": layout.frames_width,
        "square": layout.square,
        "document": document.as_json(layout),
        "narrower": document.parts_by_width([plot.layout_at(width) for width in _NARROWER]),
    }
