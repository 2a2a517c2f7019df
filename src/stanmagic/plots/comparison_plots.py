"""Plots of LOO, for one fit and for a comparison of several."""

from typing import Any

import numpy as np
import pandas as pd

from stanmagic import colours
from stanmagic.criticism.loo import Loo, loo
from stanmagic.criticism.loo_pit import loo_pit as pit_values
from stanmagic.draws.foreign import as_samples
from stanmagic.plots import marks
from stanmagic.plots.marks import Axis, Mark, Panel
from stanmagic.plots.plot import NothingToPlot, Plot
from stanmagic.plots.plot_help import plot_help
from stanmagic.plots.thinning import evenly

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
