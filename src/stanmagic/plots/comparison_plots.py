"""Plots of LOO for one fit, and of several fits side by side."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.criticism.loo import Loo, loo
from stanmagic.criticism.loo_pit import loo_pit as pit_values
from stanmagic.diagnostics.results import select_results
from stanmagic.draws.foreign import as_samples
from stanmagic.draws.intervals import quantile_columns, summarise
from stanmagic.draws.samples import MARKOV_METHODS, Names, Patterns, Samples
from stanmagic.errors import StanError, did_you_mean
from stanmagic.plots import colours, marks
from stanmagic.plots.choice import elements_to_show
from stanmagic.plots.marks import Axis, Mark, Panel
from stanmagic.plots.plot import NothingToPlot, Plot
from stanmagic.plots.plot_help import plot_help
from stanmagic.plots.thinning import evenly
from stanmagic.stats.width import percent, resolve_prob

MOST_ROWS = 40
_MOST_DOTS, _PIT_STEPS = 3000, 50


@plot_help("fit.plot.pareto_k()", var_name="The log-likelihood to use, if there are several.")
def pareto_k(x: Any, var_name: str | None = None) -> Plot:
    """Plot each row's Pareto k: how much that row alone sways the posterior."""
    result = x if isinstance(x, Loo) else loo(as_samples(x), var_name)
    k = result.pareto_k.to_numpy()
    if result.method != "LOO":
        raise NothingToPlot(f"Pareto k belongs to LOO, and this is {result.method}.")
    heights = np.where(np.isfinite(k), k, max(1.5, k[np.isfinite(k)].max(initial=0)))
    fine, high = np.flatnonzero(k <= result.good_k), np.flatnonzero(k > result.good_k)

    def dots(at: Any, **style: Any) -> list[Mark]:
        tips = {
            "row": [str(row) for row in result.pareto_k.index[at]],
            "k": [f"{v:.2f}" for v in k[at]],
        }
        return [marks.dots(at + 1, heights[at], tips=tips, **style)] if len(at) else []

    shown = [
        marks.hline(result.good_k),
        *dots(fine[evenly(len(fine), _MOST_DOTS)], size=5, alpha=0.7, label="reliable", crowd=True),
        *dots(high[:_MOST_DOTS], size=8, colour=colours.ORANGE, label="influential"),
    ]
    panel = Panel(shown, Axis("observation, in order"), Axis("Pareto k"), height=220)
    hint = "Good: every dot is under the line. Bad: rows above it, whose estimate is not reliable."
    return Plot("Pareto k by row", hint, [[panel]])


@plot_help("fit.plot.loo_pit()", var_name="The log-likelihood to use, if there are several.")
def loo_pit(x: Any, var_name: str | None = None) -> Plot:
    """Plot whether the observations fall among their leave-one-out predictions as they should."""
    from stanmagic.stats import uniformity  # It imports scipy.stats, which is slow.

    values, outcome, notes = pit_values(as_samples(x), var_name)
    count, top = len(values), _PIT_STEPS - 1
    at = uniformity.cuts(top)
    ranks = np.minimum(values * _PIT_STEPS, top).astype(np.int64)
    limits = uniformity.band(count, top, uniformity.log_threshold(count, top))
    low, high, seen = (
        np.pad(counts / count - at, 1) for counts in (*limits, uniformity.counts_under(ranks, top))
    )
    at = np.r_[0, at, 1]
    shown = [
        marks.band(at, low, high, alpha=0.25, label="if calibrated, 95%"),
        marks.line(at, seen, colour=colours.ORANGE, size=2, label="observed"),
    ]
    panel = Panel(shown, Axis("LOO-PIT"), Axis("ECDF difference"), height=220)
    hint = (
        "Good: the line stays in the band. Bad: up and then down (predictions too narrow), down "
        "and then up (too wide), or one arch (off to one side)."
    )
    return Plot(f"Leave-one-out calibration of {outcome}", hint, [[panel]], notes)


def elpd_differences(table: pd.DataFrame) -> Plot:
    """Plot how much worse than the best each fit of a comparison predicts."""
    rows, gap, error = np.arange(len(table)), table["elpd_diff"], table["dse"]
    names = [str(name) for name in table.index]
    shown = [
        marks.vline(0),
        marks.segments(gap - 2 * error, gap + 2 * error, rows, rows, label="2 standard errors"),
        marks.segments(gap - error, gap + error, rows, rows, size=5),
        marks.dots(
            gap, rows, size=11, tips={"fit": names, "difference": [f"{g:.1f}" for g in gap]}
        ),
    ]
    across = Axis("elpd, less that of the best")
    panel = Panel(shown, across, Axis(categories=names), height=28 * len(names) + 10)
    hint = "Further right predicts better. A line that reaches zero cannot be told from the best."
    return Plot("Comparison by cross-validation", hint, [[panel]])


@plot_help(
    'stanmagic.compare_posteriors({"first": fit, "second": other_fit}, "sigma")',
    fits="The fits, by the names that the legend gives them.",
    observed="Values to mark on the intervals, by variable, such as the true ones of a simulation.",
)
def compare_posteriors(
    fits: Mapping[str, Any],
    var_names: Names = None,
    parameters: Names = None,
    omit: Patterns = (),
    observed: Mapping[str, Any] | None = None,
    prob: float | None = None,
) -> Plot:
    """Plot the intervals of the elements that several fits share, side by side."""
    if not isinstance(fits, Mapping) or not fits:
        raise StanError('Give the fits by name: compare_posteriors({"a": fit_a, "b": fit_b}).')
    prob = resolve_prob(prob)
    samples_of = {str(name): as_samples(fit) for name, fit in fits.items()}
    first = next(iter(samples_of.values()))
    requested = select_results(first, var_names, parameters, omit).names
    tables = {name: _summary(samples, requested, prob) for name, samples in samples_of.items()}
    shared = [element for element in requested if all(element in t.index for t in tables.values())]
    if not shared:
        raise NothingToPlot("These fits have none of those elements in common.")
    failed = [str(name) for name, fit in fits.items() if _has_failed(fit)]
    notes = [f"Failed checks: {', '.join(failed)}."] if failed else []
    if len(shared) > MOST_ROWS:
        shared = elements_to_show(first, first.select(parameters=shared), MOST_ROWS)
    if len(shared) < len(requested):
        notes.append(
            f"Showing {len(shared)} of {len(requested):,} elements, which all the fits have."
        )
    seen = _by_element(first, observed or {})
    grid = [
        [_side_by_side(list(elements), tables, seen)]
        for _, elements in groupby(shared, lambda element: element.partition("[")[0])
    ]
    key = hint = f"Medians with {percent(prob)} intervals."
    if any(samples.method not in MARKOV_METHODS for samples in samples_of.values()):
        hint += " An approximation that is off, or too narrow, stands out."
    return Plot("Posteriors side by side", hint, grid, notes, key=key)


def _has_failed(fit: Any) -> bool:
    return hasattr(fit, "checks") and fit.checks.status == "fail"


def _summary(samples: Samples, elements: list[str], prob: float) -> pd.DataFrame:
    variables = dict.fromkeys(element.partition("[")[0] for element in elements)
    return summarise(
        samples, samples.select([v for v in variables if v in samples.variables]), prob
    )


def _by_element(samples: Samples, observed: Mapping[str, Any]) -> dict[str, float]:
    """Return the observed values under the names of the elements that they belong to."""
    seen = {}
    for name, values in observed.items():
        array, elements = samples.variable(name), samples.elements(name)
        if isinstance(values, pd.Series | Mapping) and array.ndim == 3 and _is_labelled(values):
            for label, value in values.items():
                if (element := f"{name}[{str(label).strip()}]") not in elements:
                    raise StanError(f"There is no {element}.{did_you_mean(element, elements)}")
                seen[element] = float(value)
        elif np.size(values) == len(elements):
            seen |= dict(zip(elements, np.ravel(values).astype(float), strict=True))
        else:
            raise StanError(
                f"{name} has {len(elements)} elements; {np.size(values)} were observed."
            )
    return seen


def _is_labelled(values: Any) -> bool:
    return isinstance(values, Mapping) or not values.index.equals(pd.RangeIndex(len(values)))


def _side_by_side(
    elements: list[str], tables: Mapping[str, pd.DataFrame], seen: Mapping[str, float]
) -> Panel:
    shown = []
    for number, (name, table) in enumerate(tables.items()):
        rows = np.arange(len(elements)) + 0.7 * ((number + 0.5) / len(tables) - 0.5)
        low, middle, high = table.loc[elements, list(quantile_columns(table))].to_numpy().T
        tips = {"fit": [name] * len(rows), "median": [f"{value:.4g}" for value in middle]}
        colour = colours.series(number)
        shown.append(marks.segments(low, high, rows, rows, size=2, colour=colour))
        shown.append(marks.dots(middle, rows, size=7, colour=colour, label=name, tips=tips))
    if at := np.flatnonzero([element in seen for element in elements]).tolist():
        values, rows = [seen[elements[row]] for row in at], np.array(at)
        style: marks.Style = {"colour": colours.ORANGE, "size": 2.5, "label": "observed"}
        shown.append(marks.segments(values, values, rows - 0.4, rows + 0.4, **style))
    height = len(elements) * (10 + 8 * len(tables)) + 8
    return Panel(shown, Axis(), Axis(categories=elements), height=height)
