"""Plots of how the chains moved."""

from typing import Any

import numpy as np

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.draws.samples import Names, Patterns
from stanmagic.plots import marks
from stanmagic.plots.choice import ChosenElements, Element, choose
from stanmagic.plots.layout import in_rows
from stanmagic.plots.marginals import chain_style, outlines
from stanmagic.plots.marks import Axis, Mark, Panel
from stanmagic.plots.plot import NothingToPlot, Plot
from stanmagic.plots.plot_help import plot_help
from stanmagic.plots.smoothing import ranks
from stanmagic.plots.thinning import extremes
from stanmagic.stats.convergence import MIN_DRAWS, autocovariance

_RANK_BINS = 20


def _chains(x: Any, var_names: Names, parameters: Names, omit: Patterns) -> ChosenElements:
    """Return the elements to plot. Raise unless the draws are Markov chains of some length."""
    choice = choose(x, var_names, parameters, omit, usual=6, most=40)
    if not choice.samples.is_markov:
        raise NothingToPlot(
            "These draws are not Markov chains in their order, so there is no mixing to show. "
            "The density and intervals plots show what they say."
        )
    if choice.samples.shape[1] < MIN_DRAWS:
        raise NothingToPlot(f"This plot needs at least {MIN_DRAWS} draws in each chain.")
    return choice


@plot_help('fit.plot.trace("sigma")')
def trace(x: Any, var_names: Names = None, parameters: Names = None, omit: Patterns = ()) -> Plot:
    """Plot each chain's draws in order, with their density alongside."""
    choice = _chains(x, var_names, parameters, omit)
    diverging = choice.samples.diverging
    along = Axis("draw", low=0, high=choice.samples.shape[1] + 1)
    height, grid = 190 if len(choice.elements) < 3 else 90, []
    for element in choice.elements:
        y, is_last = Axis(), element is choice.elements[-1]
        drawn = _trace_marks(element, diverging)
        sideways = [marks.line(h, at, **style) for at, h, style in outlines(element, True)]
        left = Panel(drawn, along, y, element.title, height, show_x=is_last)
        right = Panel(sideways, Axis(low=0, numbered=False), y, "", height, False, False)
        grid.append([left, right])
    hint = (
        "Good: the chains overlap in one level, fuzzy band. "
        "Bad: a chain drifts, sticks, or keeps apart from the others."
    )
    return Plot("Trace", hint, grid, choice.notes, widths=(7, 1))


def _trace_marks(element: Element, diverging: Any) -> list[Mark]:
    chains, drawn = len(element.draws), []
    for chain, values in enumerate(element.draws):
        shown = extremes(values, max(100, 2000 // chains))
        style = chain_style(chain, chains) | {"size": 0.9, "alpha": 0.75, "crowd": True}
        drawn.append(marks.line(shown + 1, values[shown], **style))
    if diverging.any():
        at, values = np.nonzero(diverging)[1] + 1, element.draws[diverging]
        drawn.append(marks.dots(at, values, colour=colours.ORANGE, size=4.5, label="divergent"))
    return drawn


@plot_help('fit.plot.rank("sigma")')
def rank(x: Any, var_names: Names = None, parameters: Names = None, omit: Patterns = ()) -> Plot:
    """Plot, for each chain, a histogram of its draws' ranks among all the draws.

    Chains that agree have flat histograms (Vehtari et al. 2021).
    """
    choice = _chains(x, var_names, parameters, omit)
    chains = choice.samples.shape[0]
    if chains < 2:
        raise NothingToPlot("A rank plot compares chains, and this fit has only one.")
    along = Axis("rank, low to high", low=0, high=1, numbered=False)
    lanes = Axis(categories=[str(chain + 1) for chain in range(chains)])
    panels = [
        Panel(_rank_marks(element), along, lanes, element.title, max(120, 34 * chains))
        for element in choice.elements
    ]
    hint = (
        "Good: every chain's bars are about level with the dashed line. "
        "Bad: a slope, a hump or a tall end, where a chain favours part of the posterior."
    )
    return Plot("Ranks", hint, in_rows(panels), choice.notes)


def _rank_marks(element: Element) -> list[Mark]:
    if not element.varies:
        return []
    edges, ranked = np.linspace(0, 1, _RANK_BINS + 1), ranks(element.draws)
    counts = np.array([np.histogram(row[~np.isnan(row)], edges)[0] for row in ranked])
    heights, floors = 0.85 * counts / counts.max(), np.arange(len(counts)) + 0.45
    left, right = edges[:-1] + 0.004, edges[1:] - 0.004
    drawn = [
        marks.bars(left, right, floor, floor - heights[chain], **chain_style(chain, len(counts)))
        for chain, floor in enumerate(floors)
    ]
    return [*drawn, marks.hline(floors - heights.mean(), alpha=0.7)]


@plot_help(
    "fit.plot.autocorr(max_lag=20)",
    max_lag="The greatest distance between two draws that is shown.",
)
def autocorr(
    x: Any,
    var_names: Names = None,
    parameters: Names = None,
    omit: Patterns = (),
    max_lag: int = 40,
) -> Plot:
    """Plot each chain's autocorrelation: how alike two draws are, by how far apart they are."""
    choice = _chains(x, var_names, parameters, omit)
    lags = np.arange(min(max(1, max_lag) + 1, choice.samples.shape[1]))
    along, y, panels = Axis("lag"), Axis(), []
    for element in choice.elements:
        drawn = [
            marks.line(lags, _correlations(values)[lags], **chain_style(chain, len(element.draws)))
            for chain, values in enumerate(element.draws)
            if element.varies
        ]
        panels.append(Panel([marks.hline(0), *drawn], along, y, element.title))
    hint = (
        "Good: the lines fall to zero within a few lags. "
        "Bad: they fall slowly, so each draw adds little that is new."
    )
    return Plot("Autocorrelation", hint, in_rows(panels), choice.notes)


def _correlations(values: Floats) -> Floats:
    if np.ptp(values) == 0:
        return np.ones(len(values))  # A chain that is stuck.
    with np.errstate(all="ignore"):
        covariance = autocovariance(values[None])
        return np.asarray(covariance / covariance[0])
