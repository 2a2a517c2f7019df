"""The report of a fit: which tabs it has, and what each shows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import pandas as pd

from stanmagic import plots
from stanmagic.data.wording import counted
from stanmagic.diagnostics.checks import check
from stanmagic.diagnostics.results import select_results
from stanmagic.docstrings import with_parameters
from stanmagic.draws.foreign import as_samples
from stanmagic.draws.intervals import summarise
from stanmagic.draws.samples import Names, Patterns, Samples
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.mending import mend
from stanmagic.plots.choice import elements_to_show
from stanmagic.plots.plot import NothingToPlot, Plot
from stanmagic.reports import fit_overview, markup, new_cells, run_details
from stanmagic.reports.checklist import checklist
from stanmagic.reports.checks_tab import MEND, checks_html
from stanmagic.reports.criticism_tabs import criticism_tabs
from stanmagic.reports.effects_tab import effects_tabs
from stanmagic.reports.model_tab import model_tab
from stanmagic.reports.priors_tab import priors_tabs
from stanmagic.reports.report import Control, Report, Tab, View
from stanmagic.reports.saved import Picture, SavedOutput
from stanmagic.reports.summary import summary_html, summary_text
from stanmagic.reports.summary_table import MOST_ROWS, summary_table
from stanmagic.reports.whereabouts import Whereabouts
from stanmagic.stats.width import resolve_prob

_PICKED, _PICKED_IF_NAMED, _IN_OVERVIEW = 5, 10, 3
_BRIEF_ROWS, _INTERVAL_ROWS = 10, 100
_EVERY_ELEMENT = "Every element"


@with_parameters()
def report(
    x: Any,
    var_names: Names = None,
    parameters: Names = None,
    omit: Patterns = None,
    *,
    prob: float | None = None,
) -> Report:
    """Make a report of the checks, the summary and the plots, for draws from any sampler.

    The names choose what the summary and the plots show. The checks cover the whole fit. A
    Calibration gets its own report.

    Returns
    -------
    Report
        A notebook shows it, and `.save("fit.html")` writes it as one offline page.

    Examples
    --------
    >>> stanmagic.report(fit, prob=0.95)
    """
    prob = resolve_prob(prob)  # Now, since the default may have changed when a plot is asked for.
    if hasattr(x, "miscalibrated"):  # Importing Calibration to ask would slow every fit.
        return cast(Report, x.report())
    samples, fit = as_samples(x), x if isinstance(x, FitRecord) else None
    checks = fit.checks if fit else check(samples, omit=omit)
    named = var_names is not None or parameters is not None
    selection = select_results(
        samples, var_names, parameters, fit.omit if fit and omit is None and not named else omit
    )
    table = summarise(samples, selection, prob)
    causes = [name for finding in checks.findings[:1] for name in finding.elements[:_IN_OVERVIEW]]
    picked = elements_to_show(samples, selection, _PICKED_IF_NAMED if named else _PICKED, causes)
    flagged = fit_overview.flagged_rows(checks, table, samples.shape[0])
    about = fit_overview.run_line(fit) if fit else _size(samples)
    actions = {MEND: partial(_mend, fit)} if fit and checks.next and checks.next.can_mend else {}
    verdicts, links = checks_html(checks, samples, prob, bool(actions))
    remarks = fit_overview.notes_html(fit) + run_details.origins_html(fit) if fit else ""
    brief = summary_table(samples, table, flagged, _BRIEF_ROWS, brief=True)
    empty = "" if len(table) else markup.quiet("There is no variable to summarise.")
    tabs = [
        Tab("Checks", verdicts + remarks, table=brief, links=links),
        Tab("Summary", empty, table=summary_table(samples, table, flagged, MOST_ROWS)),
        *_plot_tabs(samples, table, prob),
        *priors_tabs(fit, prob),
        *criticism_tabs(samples),
        *effects_tabs(fit, prob),
        Tab("Data", run_details.data_html(fit, samples)),
        model_tab(fit, table, flagged),
    ]

    def saved() -> SavedOutput:
        stills = _overview(samples, elements_to_show(samples, selection, _IN_OVERVIEW, causes[:2]))
        if fit:
            return SavedOutput(fit_overview.fit_html(fit, table), stills)
        return SavedOutput(
            markup.panel(checklist(checks, about), summary_html(table, flagged)), stills
        )

    text = fit_overview.fit_text(fit, table) if fit else f"{checks!r}\n\n{summary_text(table)}"
    header = markup.banner(checks.status, checks.verdict, about)
    return Report("Stan fit", tabs, saved, text, header, selection.names, picked, actions, fit)


MOST_PICTURES = 2  # In a report's saved form.


def _mend(fit: FitRecord, tell: Callable[[str], None], where: Whereabouts) -> new_cells.NewCells:
    """Mend the fit. Return the cells that would do the same, and a note on the result."""
    new_cells.require_reachable(fit, where)  # Before the wait.
    mended = mend(fit, "mended", tell)
    outcome = "It passes its checks." if mended.fit.checks.ok else "It still fails some checks."
    cells = new_cells.mended_cells(fit, mended.fit.model, mended.options, where)
    return replace(cells, note=f"{mended.account} {outcome}")


def _size(samples: Samples) -> str:
    chains, draws = samples.shape
    return f"{counted(chains, 'chain')} of {counted(draws, 'draw')}"


def _plot_tabs(samples: Samples, table: pd.DataFrame, prob: float) -> list[Tab]:
    def view(title: str, draw: Any, *options: Control) -> View:
        return View(title, partial(draw, samples), options, picked=True)

    mixing = [
        view("Trace", plots.trace),
        view("Ranks", plots.rank),
        view("Autocorrelation", plots.autocorr),
    ]
    intervals = view(
        "Intervals",
        partial(_intervals, offered=list(table.index), prob=prob),
        Control.switch("whole", "Whole variables", True),
        Control.switch("shared_axis", "One axis", False),
    )
    corner = view(
        "Corner",
        partial(plots.corner, prob=prob),
        Control("diagonal", "Diagonal", {"histogram": "histogram", "ECDF": "ecdf"}),
        Control.switch("contours", "Contours", False),
        Control.switch("log_scales", "Log axis for scales", True),
    )
    scaling = Control("scaling", "Scaling", {"min to max": "minmax", "rank": "rank", "none": None})
    run = [
        View("Energy", partial(plots.energy, samples)),
        View("Convergence", partial(plots.convergence, samples, parameters=list(table.index))),
    ]
    marginals = [view("Density", plots.density), intervals]
    if samples.shape == (1, 1):
        marginals.reverse()
    if len(table) > _INTERVAL_ROWS:
        marginals.append(_every_element(samples, list(table.index[:MOST_ROWS]), prob))
    return [
        Tab("Trace", views=mixing),
        Tab("Posterior", views=marginals),
        Tab("Pairs", views=[corner, view("Parallel coordinates", plots.parcoord, scaling)]),
        Tab("Sampler", run_details.sampler_html(samples), run),
    ]


def _every_element(samples: Samples, elements: list[str], prob: float) -> View:
    """Return a view that pages through the intervals of all the elements."""
    pages = {
        f"{at + 1:,} to {at + len(names):,}, from {names[0]}": names
        for at in range(0, len(elements), _INTERVAL_ROWS)
        for names in [elements[at : at + _INTERVAL_ROWS]]
    }
    rows = Control("parameters", "Rows", pages)
    return View(_EVERY_ELEMENT, partial(plots.intervals, samples, prob=prob), [rows], ahead=False)


def _intervals(
    samples: Samples,
    parameters: list[str],
    offered: list[str],
    whole: bool,
    shared_axis: bool,
    prob: float,
) -> Plot:
    draw = partial(plots.intervals, samples, shared_axis=shared_axis, prob=prob)
    if not (whole and parameters):
        return draw(parameters=parameters)
    variables = {name.partition("[")[0] for name in parameters}
    every = [name for name in offered if name.partition("[")[0] in variables]
    shown = every
    if len(every) > _INTERVAL_ROWS:
        shown = elements_to_show(
            samples, samples.select(parameters=every), _INTERVAL_ROWS, parameters
        )
    plot = draw(parameters=shown)
    if len(shown) == len(every):
        return plot
    left_out = f"Showing {len(shown)} of {len(every):,} elements. “{_EVERY_ELEMENT}” has the rest."
    return replace(plot, hint=f"{left_out} {plot.hint}")  # Above it, where it will be seen.


def _overview(samples: Samples, elements: Sequence[str]) -> list[Picture]:
    """Return the pictures that a saved notebook keeps."""
    draws: list[Any] = [plots.density if samples.shape != (1, 1) else plots.intervals]
    if samples.is_markov:
        draws = [plots.trace, plots.corner] if samples.diverging.any() else [plots.trace]
    stills = []
    for draw in draws[:MOST_PICTURES]:
        with suppress(NothingToPlot, ArithmeticError, ValueError):  # The tabs say why.
            stills.append(Picture.of(draw(samples, parameters=elements)))
    return stills
