"""Puts results below the cell, once each.

A report has a saved form, which the notebook keeps, and then a widget, which hides the saved form
for as long as it lives.
"""

import asyncio
import uuid
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle, display

from stanmagic import call_site
from stanmagic.errors import StanError
from stanmagic.notebook import outputs
from stanmagic.notebook.cell_progress import is_watched
from stanmagic.runtime import preload

if TYPE_CHECKING:
    from stanmagic.calibrate import Calibration
    from stanmagic.criticism.comparison import Comparison
    from stanmagic.fit import Fit
    from stanmagic.model import Model
    from stanmagic.notebook.locating import AfterCell
    from stanmagic.plots.plot import Plot
    from stanmagic.priors.from_interval import PriorFromInterval
    from stanmagic.reports.report import Report
    from stanmagic.reports.saved import Picture, SavedOutput

# A magic shows its result and also returns it, and IPython would show that again.
_shown_in_this_cell: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
# ipywidgets keeps a widget until it is closed, and a report's widget holds all the draws.
_live: list["_Shown"] = []
_MOST_LIVE = 100
_IDLE_PAUSE = 0.05  # Seconds between imports, in which the next cell can start.


class _Shown(NamedTuple):
    widget: Any
    cell: str | None
    run: str | None


@dataclass
class OutputArea:
    """Where a result's outputs go: into any that were `reserved` for it, then below the cell."""

    cell: str | None
    run: str | None
    has_widgets: bool
    reserved: list[DisplayHandle]
    after_cell: "AfterCell | None" = None  # For a background run, whose cell ends before it does.

    @classmethod
    def here(cls, reserved: Sequence[DisplayHandle] = ()) -> "OutputArea":
        """Return the place below the running cell. It can be used later, from any thread."""
        return cls(*_request()[:2], wants_widgets(), list(reserved))

    def add(self, output: outputs.Output, may_change: bool = False) -> Any:
        """Show an output. If it `may_change`, return the handle with which to change it."""
        if not self.reserved:
            return display(output, raw=True, display_id=may_change or None)
        handle = self.reserved.pop(0)
        handle.update(output, raw=True)
        return handle


def new_cell() -> None:
    _shown_in_this_cell.clear()
    _close_replaced_widgets()


def _request() -> tuple[str | None, str | None, list[str]]:
    """Return the running cell's id, this run's id, and the cells deleted since the last run."""
    kernel: Any = getattr(get_ipython(), "kernel", None)
    request = kernel.get_parent() if kernel else {}
    metadata, run = request.get("metadata", {}), request.get("header", {}).get("msg_id")
    return metadata.get("cellId"), run, metadata.get("deletedCells", [])


def _close_replaced_widgets() -> None:
    cell, run, deleted = _request()
    for shown in list(_live):
        was_rerun = cell is not None and shown.cell == cell and shown.run != run
        if was_rerun or shown.cell in deleted or len(_live) > _MOST_LIVE:
            _live.remove(shown)
            shown.widget.close()


def mark_shown(result: object) -> None:
    _shown_in_this_cell[id(result)] = result


def mark_returned(result: object, shown: bool) -> None:
    """Keep a quiet magic's result from being shown as its cell's value, unless it is named."""
    if shown or not call_site.magic_targets():
        mark_shown(result)


def show(html: str, text: str) -> None:
    display(outputs.with_markdown(outputs.html(html, text)), raw=True)


def show_folded_diagram(model: "Model") -> None:
    """Show a model's diagram below its cell, unless it has none or this is a terminal."""
    if hasattr(get_ipython(), "kernel"):
        with suppress(StanError):
            display(outputs.diagram(model.diagram().svg, "", is_folded=True), raw=True)


def wants_widgets() -> bool:
    """Return whether to show live widgets.

    With nobody watching, one would only bloat the saved file.
    """
    shell: Any = get_ipython()
    chosen = shell and getattr(shell.magics_manager.registry.get("StanMagics"), "widgets", None)
    return is_watched() if chosen is None else bool(chosen)


def prepare_for_report() -> None:
    """Have the report's modules imported while Stan runs."""
    preload.add(
        "stanmagic.reports.fit_report",
        "stanmagic.reports.exportable_markdown",
        *(["stanmagic.reports.live"] if wants_widgets() else []),
    )


def prepare_while_idle() -> None:
    """Import what a fit will need between cells, while its user reads or types."""

    def step() -> None:
        if preload.import_next():
            asyncio.get_running_loop().call_later(_IDLE_PAUSE, step)

    if is_watched():
        prepare_for_report()
        with suppress(RuntimeError):  # Not every kernel runs its cells in an event loop.
            asyncio.get_running_loop().call_later(_IDLE_PAUSE, step)


def show_result(result: Any) -> None:
    from stanmagic.calibrate import Calibration
    from stanmagic.criticism.comparison import Comparison
    from stanmagic.diagrams.diagram import Diagram
    from stanmagic.effects.effect_results import Effect
    from stanmagic.fit import Fit
    from stanmagic.plots.plot import Plot
    from stanmagic.prediction.forecast_result import Forecast
    from stanmagic.reports.report import Report

    if isinstance(result, Diagram):
        display(outputs.diagram(result.svg, repr(result)), raw=True)
    elif isinstance(result, Fit):
        show_fit(result)
    elif isinstance(result, Plot):
        show_plot(result)
    elif isinstance(result, Effect | Forecast):
        show_plot(result.plot())
    elif isinstance(result, Report):
        show_report(result)
    elif isinstance(result, Comparison):
        show_comparison(result)
    elif isinstance(result, Calibration):
        show_calibration(result)
    elif isinstance(result, str):  # Importing its own class would import scipy.stats.
        from stanmagic.plots.prior_curve import prior_curve

        show_plot(prior_curve(cast("PriorFromInterval", result)))
    else:
        show_live(result, result.saved, result.widget, OutputArea.here())


def show_fit(fit: "Fit") -> None:
    from stanmagic.reports.fit_overview import fit_html, fit_text

    if id(fit) in _shown_in_this_cell:
        return
    if not is_watched():
        show_report(fit.report())
        return
    # The verdict goes out at once, and the pictures join it.
    handle = display(outputs.html(fit_html(fit), fit_text(fit)), raw=True, display_id=True)
    show_report(fit.report(), OutputArea.here([handle]))


def show_calibration(result: "Calibration") -> None:
    if id(result) not in _shown_in_this_cell:
        show_report(result.report())


def show_plot(plot: "Plot") -> None:
    from stanmagic.reports.pictures import plot_report

    if id(plot) not in _shown_in_this_cell:
        show_report(plot_report(plot))


def show_comparison(table: "Comparison") -> None:
    from stanmagic.plots.comparison_plots import elpd_differences
    from stanmagic.reports.results_html import comparison_html

    if id(table) not in _shown_in_this_cell:
        show(comparison_html(table, table.verdict), repr(table))
        show_plot(elpd_differences(table))


def show_report(report: "Report", place: OutputArea | None = None) -> None:
    below = place or OutputArea.here()

    def widget(saved_class: str) -> Any:
        from stanmagic.notebook.locating import ShownFit
        from stanmagic.reports.live import Channel, ReportWidget

        if report.fit is None:
            return ReportWidget(report, saved_class)
        blank = outputs.last_tried(None, saved_class)
        handle = below.add(blank, may_change=True) if report.is_tunable else None

        def keep(picture: "Picture | None") -> outputs.Output:
            output = outputs.last_tried(picture, saved_class)
            if handle:
                handle.update(output, raw=True)
            return output

        channel = Channel(report, keep, ShownFit(report.fit, below.after_cell).whereabouts)
        return ReportWidget(report, saved_class, channel)

    show_live(report, report.saved, widget, below)


def show_live(
    shown: object,
    saved: Callable[[], "SavedOutput"],
    make_widget: Callable[[str], Any],
    place: OutputArea,
) -> None:
    """Show the saved outputs, then the widget. `make_widget` gets their CSS class, to hide them."""
    if id(shown) in _shown_in_this_cell:
        return
    saved_class = f"stanmagic-saved-{uuid.uuid4().hex}" if place.has_widgets else ""
    for output in outputs.saved(saved(), repr(shown), saved_class):
        place.add(output)
    if saved_class:
        widget = make_widget(saved_class)
        _live.append(_Shown(widget, place.cell, place.run))
        _close_replaced_widgets()
        place.add(outputs.widget(widget.model_id))
