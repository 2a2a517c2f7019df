"""The posteriors of several fits side by side, as a plot and as a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from stanmagic import colours
from stanmagic.data.wording import plain_number
from stanmagic.diagnostics.results import select_results
from stanmagic.docstrings import with_parameters
from stanmagic.draws.foreign import as_samples
from stanmagic.draws.intervals import quantile_columns, summarise
from stanmagic.draws.samples import MARKOV_METHODS, Names, Patterns, Samples
from stanmagic.errors import StanError, did_you_mean
from stanmagic.plots import marks
from stanmagic.plots.choice import elements_to_show
from stanmagic.plots.marks import Axis, Panel
from stanmagic.plots.plot import NothingToPlot, Plot
from stanmagic.plots.plot_help import plot_help
from stanmagic.result_table import returns_table
from stanmagic.stats.width import percent, resolve_prob

MOST_ROWS = 40


@dataclass(frozen=True, eq=False, repr=False)
class SideBySide(Plot):
    """The plot that `compare_posteriors` returns, which also gives its figures as a table."""

    summaries: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # By fit.

    @with_parameters()
    @returns_table
    def to_frame(self) -> pd.DataFrame:
        """Give the fits' results side by side, as a paper's table of coefficients does.

        Returns
        -------
        DataFrame
            A row for each element that any fit has, and under each fit's name its `mean`, `sd`,
            `lower` and `upper`. They are NaN where a fit lacks the element.

        Examples
        --------
        >>> stanmagic.compare_posteriors({"first": fit, "second": other_fit}).to_frame()
        """
        parts = {}
        for name, summary in self.summaries.items():
            lower, _, upper = quantile_columns(summary)
            figures = summary[["mean", "sd", lower, upper]]
            parts[name] = figures.set_axis(["mean", "sd", "lower", "upper"], axis=1)
        return pd.concat(parts, axis=1, sort=False)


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
) -> SideBySide:
    """Plot the intervals of the elements that several fits share, side by side."""
    if not isinstance(fits, Mapping) or not fits:
        raise StanError('Give the fits by name: compare_posteriors({"a": fit_a, "b": fit_b}).')
    prob = resolve_prob(prob)
    samples_of = {str(name): as_samples(fit) for name, fit in fits.items()}
    first = next(iter(samples_of.values()))
    requested = select_results(first, var_names, parameters, omit).names
    later = (_own_results(each, var_names, parameters, omit) for each in samples_of.values())
    rows = pd.Index([*requested, *(name for own in later for name in own)]).unique()
    tables = {name: _summary(samples, list(rows), prob) for name, samples in samples_of.items()}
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
    summaries = {name: table.reindex(rows) for name, table in tables.items()}
    return SideBySide("Posteriors side by side", hint, grid, notes, key=key, summaries=summaries)


def _own_results(
    samples: Samples, var_names: Names, parameters: Names, omit: Patterns
) -> list[str]:
    """Return the chosen elements that this fit has, whether or not the others do."""
    if var_names is None:
        return select_results(samples, None, None, omit).names if parameters is None else []
    names = [var_names] if isinstance(var_names, str) else var_names
    return samples.select([name for name in names if name in samples.variables], None, omit).names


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
        tips = {"fit": [name] * len(rows), "median": [plain_number(value) for value in middle]}
        colour = colours.series(number)
        shown.append(marks.segments(low, high, rows, rows, size=2, colour=colour))
        shown.append(marks.dots(middle, rows, size=7, colour=colour, label=name, tips=tips))
    if at := np.flatnonzero([element in seen for element in elements]).tolist():
        values, rows = [seen[elements[row]] for row in at], np.array(at)
        style: marks.Style = {"colour": colours.ORANGE, "size": 2.5, "label": "observed"}
        shown.append(marks.segments(values, values, rows - 0.4, rows + 0.4, **style))
    height = len(elements) * (10 + 8 * len(tables)) + 8
    return Panel(shown, Axis(), Axis(categories=elements), height=height)
