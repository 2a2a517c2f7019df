"""Plots of the run as a whole."""

from typing import TYPE_CHECKING, Any

import numpy as np

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.diagnostics.thresholds import ESS_PER_CHAIN, RHAT
from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.draws.foreign import as_samples
from stanmagic.draws.samples import Names, Patterns
from stanmagic.plots import marks
from stanmagic.plots.layout import in_rows
from stanmagic.plots.marks import Axis, Mark, Panel
from stanmagic.plots.plot import NothingToPlot, Plot
from stanmagic.plots.plot_help import plot_help
from stanmagic.plots.smoothing import finite, kde
from stanmagic.stats.convergence import MIN_DRAWS, ebfmi

if TYPE_CHECKING:
    import pandas as pd

_BINS = 24


@plot_help("fit.plot.energy()")
def energy(x: Any, var_names: Names = None, parameters: Names = None, omit: Patterns = ()) -> Plot:
    """Plot, for each chain, the spread of the energy beside that of its jumps (Betancourt 2016).

    Energy belongs to the whole draw, so the choice of variables changes nothing.
    """
    energies = as_samples(x).stat("energy")
    if energies is None:
        raise NothingToPlot("Only Hamiltonian samplers record energy, and these draws have none.")
    if energies.shape[1] < MIN_DRAWS or not np.isfinite(energies).all() or not np.ptp(energies):
        raise NothingToPlot("The energy is constant, not finite, or has too few draws to plot.")
    levels, jumps = energies - energies.mean(axis=1, keepdims=True), np.diff(energies, axis=1)
    reach = max(np.abs(levels).max(), np.abs(jumps).max()) or 1
    across, up, panels = Axis("energy, centred"), Axis(low=0, numbered=False), []
    for chain, value in enumerate(ebfmi(energies)):
        drawn = [
            *_filled(levels[chain], reach, colours.GREY, "energy levels"),
            *_filled(jumps[chain], reach, colours.BLUE, "jumps between draws"),
        ]
        panels.append(Panel(drawn, across, up, f"chain {chain + 1}: E-BFMI {value:.2f}"))
    hint = (
        "Good: the two curves match. "
        "Bad: the jumps are much narrower than the levels (E-BFMI under 0.3), so tails are missed."
    )
    return Plot("Energy", hint, in_rows(panels, 4))


def _filled(values: Floats, reach: float, colour: str, label: str) -> list[Mark]:
    at, heights = kde(values, -reach, reach)
    return [
        marks.band(at, 0, heights, colour=colour, alpha=0.25, label=label),
        marks.line(at, heights, colour=colour, label=label),
    ]


@plot_help("fit.plot.convergence()")
def convergence(
    x: Any, var_names: Names = None, parameters: Names = None, omit: Patterns = ()
) -> Plot:
    """Plot bulk ESS, tail ESS and R-hat over all the elements, against their thresholds."""
    samples = as_samples(x)
    table = samples.summary(samples.select(var_names, parameters, omit))
    needed = ESS_PER_CHAIN * samples.shape[0]
    columns = {"ess_bulk": "Bulk ESS", "ess_tail": "Tail ESS", "r_hat": "R-hat"}
    panels = [
        _distribution(table[name], title, RHAT if name == "r_hat" else needed)
        for name, title in columns.items()
        if len(finite(np.asarray(table[name], dtype=float)))
    ]
    if not panels:
        raise NothingToPlot("ESS and R-hat need Markov chains that move, and this fit has none.")
    hint = (
        f"Good: every ESS is over {needed:,} and every R-hat under {RHAT}. "
        "Bad: orange bars, on the wrong side of the dashed line."
    )
    missing = int(table["ess_bulk"].isna().sum())
    notes = [f"Left out, as constant or not finite: {missing:,}."] if missing else []
    return Plot("Convergence", hint, [panels], notes)


def _distribution(column: "pd.Series[float]", title: str, threshold: float) -> Panel:
    column = column.dropna()
    is_rhat = column.name == "r_hat"
    # Chains stuck apart have an infinite R-hat, which goes in the last bar.
    values = np.asarray(column, dtype=float).clip(
        max=max(threshold * 1.001, finite(np.asarray(column, dtype=float)).max())
    )
    is_bad = values > threshold if is_rhat else values < threshold
    step = np.ptp(np.r_[values, threshold, 1 if is_rhat else 0]) / _BINS
    # The threshold is an edge, so no bar mixes good with bad.
    place = np.ceil((values - threshold) / step) - 1 if is_rhat else (values - threshold) // step
    drawn = [marks.vline(threshold)]
    for on_this_side, colour in ((~is_bad, colours.BLUE), (is_bad, colours.ORANGE)):
        bins, counts = np.unique(place[on_this_side], return_counts=True)
        names = [brief_list(list(column.index[on_this_side & (place == at)]), 4) for at in bins]
        left, right = (threshold + (bins + edge) * step for edge in (0.05, 0.95))
        drawn.append(marks.bars(left, right, 0, counts, colour=colour, tips={"elements": names}))
    heading = f"{title}: {is_bad.sum():,} {'over' if is_rhat else 'under'} {threshold:,}"
    tallest = np.unique(place, return_counts=True)[1].max()
    up = Axis("" if column.name != "ess_bulk" else "elements", low=0, high=max(4, 1.05 * tallest))
    return Panel(drawn, Axis(low=None if is_rhat else 0), up, heading, height=170)
