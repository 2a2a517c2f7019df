"""Plots of several elements together, with the divergent draws on top."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.draws.samples import Names, Patterns
from stanmagic.errors import StanError
from stanmagic.plots import marks, smoothing
from stanmagic.plots.choice import ChosenElements, Element, choose, require_draws
from stanmagic.plots.marks import Axis, Mark, Panel, Style
from stanmagic.plots.plot import Plot
from stanmagic.plots.plot_help import plot_help
from stanmagic.plots.thinning import evenly
from stanmagic.stats.width import percent, resolve_prob, with_inner

_DOTS, _LINES = 2_000, 300  # Draws that did not diverge. Those that did are all drawn.
_LOG_WORTHY = 10  # A scale that spans less than this factor looks the same on a plain axis.
_CROWD: Style = {"alpha": 0.38, "size": 3, "link": "draws", "crowd": True}
_DIVERGENT: Style = {"colour": colours.ORANGE, "label": "divergent"}
_SCALINGS = {None: "value", "minmax": "lowest (0) to highest (1)", "rank": "rank"}


def _thinned(
    choice: ChosenElements, most: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], list[str]]:
    """Return the positions of the ordinary draws to show and of all divergent ones, and notes."""
    diverging = choice.samples.diverging.ravel()
    calm, divergent = np.flatnonzero(~diverging), np.flatnonzero(diverging)
    notes = list(choice.notes)
    if len(calm) > most:
        exception = (
            f", but all {len(divergent):,} divergent ones are shown" if len(divergent) else ""
        )
        notes.append(f"The draws are thinned{exception}.")
    return calm[evenly(len(calm), most)], divergent, notes


def _require_one_of(option: str, value: object, allowed: Any) -> None:
    if value not in allowed:
        raise StanError(f"{option} is {value!r}. Use one of: {', '.join(map(repr, allowed))}.")


@plot_help(
    'fit.plot.corner(["Intercept", "sigma"], contours=True)',
    diagonal='What the diagonal shows of each element: "histogram" or "ecdf".',
    contours="Outline the densest regions that hold 50% and `prob` of the draws.",
    log_scales="Give a log axis to each element that is declared with a lower bound of 0 and "
    "spans a factor of ten or more. With another sampler's draws, it only has to be positive.",
)
def corner(
    x: Any,
    var_names: Names = None,
    parameters: Names = None,
    omit: Patterns = (),
    diagonal: Literal["histogram", "ecdf"] = "histogram",
    contours: bool = False,
    log_scales: bool = True,
    prob: float | None = None,
) -> Plot:
    """Plot every pair of elements. Draws that you select in one panel light up in all."""
    _require_one_of("diagonal", diagonal, ("histogram", "ecdf"))
    masses = with_inner(resolve_prob(prob))
    choice = choose(x, var_names, parameters, omit, usual=5, most=10)
    require_draws(choice.samples)
    calm, divergent, notes = _thinned(choice, _DOTS)
    elements = choice.elements
    axes = [Axis(e.name, log=log_scales and _suits_log(e)) for e in elements]
    # Made once, so that all the panels share them.
    ordinary, orange = ([e.draws.ravel()[rows] for e in elements] for rows in (calm, divergent))
    grid = []
    for row, element in enumerate(elements):
        panels, is_last = [], row == len(elements) - 1
        for at in range(row):
            drawn = [marks.dots(ordinary[at], ordinary[row], **_CROWD)]
            if contours:
                drawn.append(_contours(elements[at], element, axes[at].log, axes[row].log, masses))
            if len(divergent):
                style = _DIVERGENT | {"size": 4.5, "alpha": 0.9, "link": "divergent"}
                drawn.append(marks.dots(orange[at], orange[row], **style))
            panels.append(Panel(drawn, axes[at], axes[row], show_x=is_last, show_y=at == 0))
        drawn = _marginal(element, diagonal, axes[row].log, orange[row])
        up = Axis(low=0, numbered=False)
        grid.append([*panels, Panel(drawn, axes[row], up, show_x=is_last, show_y=False)])
    if logged := [axis.label for axis in axes if axis.log]:
        notes.append(f"Log axis for {', '.join(logged)}.")
    hint = (
        "Good: round or oval clouds, and no orange. "
        "Bad: a funnel, a thin ridge, separate clumps, or divergences gathered in one place."
    )
    return Plot("Pairs", hint, grid, notes, square=True)


def _suits_log(element: Element) -> bool:
    values = element.values
    return element.is_scale and element.varies and values.max() / _LOG_WORTHY >= values.min()


def _marginal(element: Element, diagonal: str, log: bool, divergent: Floats) -> list[Mark]:
    values = np.sort(element.values)
    if not len(values):
        return []
    if diagonal == "ecdf":
        shown = evenly(len(values), 400)
        heights = np.searchsorted(values, values[shown], "right") / len(values)
        drawn = marks.steps(np.r_[values[0], values[shown]], np.r_[0, heights], size=2)
    else:
        edges = smoothing.bin_edges(values, element.is_whole, log)
        counts = np.histogram(values, edges)[0]
        drawn = marks.bars(edges[:-1], edges[1:], 0, counts / counts.max(), alpha=0.7)
    rug = marks.segments(divergent, divergent, 0, 0.07, **_DIVERGENT | {"size": 1})
    return [drawn, rug] if len(divergent) else [drawn]


def _contours(
    across: Element, up: Element, log_x: bool, log_y: bool, masses: tuple[float, ...]
) -> Mark:
    x, y = across.draws.ravel(), up.draws.ravel()
    x, y = smoothing.contours(np.log(x) if log_x else x, np.log(y) if log_y else y, masses).T
    x, y = np.exp(x) if log_x else x, np.exp(y) if log_y else y
    label = f"{' and '.join(map(percent, masses))} regions"
    return marks.line(x, y, colour=colours.INK, size=1.2, label=label)


@plot_help(
    'fit.plot.parcoord(scaling="rank")',
    scaling='How the elements are put on one axis: "minmax", "rank", or None for their own values.',
)
def parcoord(
    x: Any,
    var_names: Names = None,
    parameters: Names = None,
    omit: Patterns = (),
    scaling: Literal["minmax", "rank"] | None = "minmax",
) -> Plot:
    """Plot parallel coordinates: a line across the elements for each of up to 300 draws.

    Every divergent draw gets a line too.
    """
    scaling = None if str(scaling) == "none" else scaling
    _require_one_of("scaling", scaling, tuple(_SCALINGS))
    choice = choose(x, var_names, parameters, omit, usual=12, most=40)
    require_draws(choice.samples)
    calm, divergent, notes = _thinned(choice, _LINES)
    table = np.column_stack([_scaled(element, scaling) for element in choice.elements])
    places: Any = np.arange(table.shape[1])
    if len(places) == 1:  # A line needs two ends.
        places, table = [-0.3, 0.3], np.repeat(table, 2, axis=1)
    drawn = [marks.lines(places, table[calm], colour=colours.GREY, alpha=0.3, size=1, crowd=True)]
    if len(divergent):
        alpha = float(np.clip(40 / len(divergent), 0.2, 0.8))  # Many must not hide the rest.
        drawn.append(
            marks.lines(places, table[divergent], **_DIVERGENT | {"alpha": alpha, "size": 1.2})
        )
    across = Axis(categories=[element.name for element in choice.elements])
    hint = (
        "Good: no orange lines, or orange spread like the grey. "
        "Bad: the orange lines pinch together at one element, which is where the trouble lies."
    )
    panel = Panel(drawn, across, Axis(_SCALINGS[scaling]), height=320)
    return Plot("Parallel coordinates", hint, [[panel]], notes)


def _scaled(element: Element, scaling: str | None) -> Floats:
    draws = element.draws.ravel()
    if scaling is None:
        return draws
    if scaling == "rank" or not element.varies:
        return smoothing.ranks(draws)
    return np.asarray((draws - element.values.min()) / np.ptp(element.values))
