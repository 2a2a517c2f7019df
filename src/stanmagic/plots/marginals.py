"""Plots of one element at a time."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.data.wording import plain_number
from stanmagic.draws.samples import Names, Patterns
from stanmagic.plots import marks
from stanmagic.plots.choice import Element, choose, require_draws
from stanmagic.plots.layout import in_rows
from stanmagic.plots.marks import Axis, Mark, Panel, Style
from stanmagic.plots.plot import Plot
from stanmagic.plots.plot_help import plot_help
from stanmagic.plots.smoothing import bin_edges, bulk_range, finite, kde
from stanmagic.stats.width import percent, resolve_prob, tails, with_inner

_ROW_HEIGHT, _ROWS_TO_AN_AXIS = 18, 25


def chain_style(chain: int, chains: int) -> Style:
    return {"colour": colours.series(chain), "label": f"chain {chain + 1}" if chains > 1 else ""}


def outline(values: Floats, element: Element) -> tuple[Floats, Floats]:
    """Return the density curve of some of an element's draws. Integers get steps, not smoothing."""
    low, high = bulk_range(element.values)
    if element.is_whole:
        edges = bin_edges(np.array([np.floor(low), np.ceil(high)]), whole=True)
        heights = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
        return np.repeat(edges, 2), np.r_[0, np.repeat(heights, 2), 0]
    if high - low <= 1e-12 * abs(high):
        return np.array([low, low]), np.array([0.0, 1.0])
    return kde(values, low, high)


def outlines(element: Element, by_chain: bool) -> Iterator[tuple[Floats, Floats, Style]]:
    """Yield the density curve and style of each chain, or one for all the chains together."""
    rows = element.draws if by_chain else element.draws.reshape(1, -1)
    for chain, row in enumerate(rows):
        if len(values := finite(row)):
            yield *outline(values, element), chain_style(chain, len(rows))


@plot_help('fit.plot.density(["Intercept", "sigma"])')
def density(x: Any, var_names: Names = None, parameters: Names = None, omit: Patterns = ()) -> Plot:
    """Plot the distribution of each element, with a line for each chain."""
    choice = choose(x, var_names, parameters, omit, usual=9, most=60)
    require_draws(choice.samples)
    by_chain = choice.samples.is_markov and choice.samples.shape[0] > 1
    panels, notes = [], list(choice.notes)
    for element in choice.elements:
        drawn = [marks.line(at, h, **style) for at, h, style in outlines(element, by_chain)]
        if element.varies:
            at, heights = outline(element.values, element)
            drawn.insert(0, marks.band(at, 0, heights, alpha=0.14))
        panels.append(Panel(drawn, Axis(), Axis(low=0, numbered=False), element.title))
    if cut := [e.name for e in choice.elements if e.varies and _has_far_outliers(e.values)]:
        notes.append(f"The farthest draws of {', '.join(cut[:3])} lie beyond the axis.")
    hint = "Higher is more probable. "
    if by_chain:
        hint += "Good: the chains' curves agree. Bad: they differ in place or in shape."
    else:
        hint += "Good: the mass lies on plausible values. Bad: it lies where it cannot be true."
    return Plot("Density", hint, in_rows(panels), notes)


def _has_far_outliers(values: Floats) -> bool:
    return bulk_range(values) != (values.min(), values.max())


@plot_help(
    "fit.plot.intervals(prob=0.95)",
    shared_axis="Put all the variables on one axis. Otherwise each has its own.",
)
def intervals(
    x: Any,
    var_names: Names = None,
    parameters: Names = None,
    omit: Patterns = (),
    shared_axis: bool = False,
    prob: float | None = None,
) -> Plot:
    """Plot each element's median and interval. The line is thicker over the middle 50%."""
    probs = with_inner(resolve_prob(prob))
    choice = choose(x, var_names, parameters, omit, usual=100, most=400)
    grid = []
    for _, group in groupby(choice.elements, lambda element: shared_axis or element.variable):
        elements, across = list(group), Axis()
        # A long list is broken up, so that no row is far from an axis.
        panels = -(-len(elements) // _ROWS_TO_AN_AXIS)
        size = -(-len(elements) // panels)
        for part in (elements[at : at + size] for at in range(0, len(elements), size)):
            rows = Axis(categories=[element.name for element in part])
            height = _ROW_HEIGHT * len(part) + 8
            grid.append([Panel(_interval_marks(part, probs), across, rows, height=height)])
    key = f"The median, with {' and '.join(map(percent, probs))} intervals."
    hint = f"{key} Good: narrow enough to answer your question. Bad: as wide as the prior."
    if choice.samples.shape == (1, 1):
        key = hint = "Each dot is the single value found. It says nothing about uncertainty."
    return Plot("Intervals", hint, grid, choice.notes, key=key)


def _interval_marks(elements: list[Element], probs: tuple[float, ...]) -> list[Mark]:
    levels = sorted([0.5, *(level for prob in probs for level in tails(prob))])
    table = np.array([np.quantile(e.values if len(e.values) else np.nan, levels) for e in elements])
    tips = {"element": [element.name for element in elements]}
    for level, column in zip(levels, table.T, strict=True):
        tips["median" if level == 0.5 else percent(level)] = [
            plain_number(value, 5) for value in column
        ]
    low, *inner, high = table.T
    median = inner.pop(len(inner) // 2)
    rows = np.arange(len(elements))
    return [
        marks.segments(low, high, rows, rows, size=1.5, alpha=0.8),
        *([marks.segments(inner[0], inner[1], rows, rows, size=5)] if inner else []),
        marks.dots(median, rows, size=11, tips=tips),
        marks.dots(median, rows, size=5, colour="#ffffff"),
    ]
