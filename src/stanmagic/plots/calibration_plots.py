"""`calibration.plot`: the ranks, the estimates and the efficiency of a calibration's trials."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import binom

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.diagnostics.verdicts import BITS, brief_list
from stanmagic.errors import StanError, did_you_mean
from stanmagic.plots import marks
from stanmagic.plots.layout import in_rows
from stanmagic.plots.marks import Axis, Mark, Panel
from stanmagic.plots.plot import NothingToPlot, Plot
from stanmagic.plots.plot_help import plot_help
from stanmagic.plots.thinning import evenly
from stanmagic.stats import uniformity

if TYPE_CHECKING:
    import pandas as pd

    from stanmagic.calibration.result import CalibrationRecord
    from stanmagic.draws.samples import Names

_WHICH = "The quantities or whole variables to show. With none, the 12 least uniform are shown."
_SHOWN, _MOST_PANELS, _MOST_DOTS, _MOST_STEPS = 12, 60, 1000, 400
_HISTORY_POINTS, _EXACT_THRESHOLDS = 40, 6
# A fit takes the colour of the last of these that it has.
_WARNINGS = {
    "tree depth or E-BFMI": (BITS["treedepth"] | BITS["ebfmi"], colours.series(1)),
    "R-hat or ESS": (BITS["rhat"] | BITS["ess"], colours.series(2)),
    "divergences": (BITS["divergences"], colours.ORANGE),
}


def least_uniform(calibration: CalibrationRecord, most: int) -> list[str]:
    """Return the names of the `most` quantities whose ranks are least uniform, in the summary's
    order.
    """
    tests = calibration.summary()
    worst = set((tests["log_gamma"] - tests["threshold"]).sort_values().index[:most])
    return [name for name in tests.index if name in worst]


@dataclass(frozen=True, repr=False)
class CalibrationPlots:
    """The plots of one calibration, such as `calibration.plot.ecdf()`."""

    _calibration: CalibrationRecord

    @plot_help("calibration.plot.rank_histogram()", parameters=_WHICH)
    def rank_histogram(self, parameters: Names = None) -> Plot:
        """Plot how often the true value has each rank, against what uniform ranks would give."""
        across = Axis("rank of the truth", low=0, high=self._calibration.L + 1)

        def panel(name: str, colour: str) -> Panel:
            ranks, count = self._calibration.ranks[name], self._calibration.L + 1
            bins = min(count, 20, max(2, len(ranks) // 15))
            edges = np.linspace(0, count, bins + 1).round()
            # Bins can differ in width by a rank, so each is measured against its own share.
            expected = len(ranks) * np.diff(edges) / count
            low, high = binom.interval(0.99, len(ranks), np.diff(edges) / count)
            heights = np.histogram(ranks, edges)[0] / expected
            gap = 0.04 * count / bins
            drawn = [
                _uniform_band(
                    np.repeat(edges, 2)[1:-1], *np.repeat([low, high] / expected, 2, axis=1)
                ),
                marks.bars(edges[:-1] + gap, edges[1:] - gap, 0, heights, colour=colour, alpha=0.7),
                marks.hline(1),
            ]
            return Panel(drawn, across, Axis("seen / expected", low=0))

        hint = (
            "Good: flat, with 99 bars in 100 ending in the grey. Bad: a pile on the left (posterior"
            " too high), on the right (too low), at both ends (too narrow) or mid-way (too wide)."
        )
        return self._plot("Rank histogram", hint, panel, parameters)

    @plot_help(
        "calibration.plot.ecdf()",
        parameters=_WHICH,
        difference="Subtract the ECDF of uniform ranks.",
    )
    def ecdf(self, parameters: Names = None, difference: bool = False) -> Plot:
        """Plot the ECDF of the ranks, in the simultaneous band that the verdict uses."""
        across, top = Axis("fractional rank", low=0, high=1), self._calibration.L

        def panel(name: str, colour: str) -> Panel:
            ranks = self._calibration.ranks[name]
            n, counts = len(ranks), uniformity.counts_under(ranks, top)
            low, high = uniformity.band(
                n, top, uniformity.log_threshold(n, top, self._calibration.alpha)
            )
            # Thinning must not hide the place where the line leaves the band.
            steps = np.union1d(
                evenly(top, _MOST_STEPS), np.maximum(low - counts, counts - high).argmax()
            )
            at = np.r_[0, uniformity.cuts(top)[steps], 1]
            seen, under, over = (
                np.r_[0, count[steps] / n, 1] - at * difference for count in (counts, low, high)
            )
            drawn = [_uniform_band(at, under, over), marks.line(at, seen, colour=colour)]
            return Panel(drawn, across, Axis("ECDF − uniform" if difference else "ECDF"))

        hint = (
            "Good: the line stays in the grey. Bad: it leaves above (posterior too high), below "
            "(too low), above and then below (too narrow), or below and then above (too wide)."
        )
        title = "Rank ECDF difference" if difference else "Rank ECDF"
        return self._plot(title, hint, panel, parameters)

    @plot_help("calibration.plot.ecdf_difference()", parameters=_WHICH)
    def ecdf_difference(self, parameters: Names = None) -> Plot:
        """Plot the ECDF of the ranks minus that of uniform ranks.

        This shows small departures best.
        """
        return self.ecdf(parameters, difference=True)

    @plot_help("calibration.plot.coverage()", parameters=_WHICH)
    def coverage(self, parameters: Names = None) -> Plot:
        """Plot how often each central interval holds the true value, minus how often it should."""
        across, top = Axis("central interval, %", low=0, high=100), self._calibration.L

        def panel(name: str, colour: str) -> Panel:
            ranks = self._calibration.ranks[name]
            n, dropped = len(ranks), evenly((top + 1) // 2 + 1, _MOST_STEPS)[::-1]
            nominal = 1 - 2 * dropped / (top + 1)
            covered = n - np.searchsorted(np.sort(np.minimum(ranks, top - ranks)), dropped)
            seen, low, high = (
                100 * (count / n - nominal)
                for count in (covered, *binom.interval(0.95, n, nominal))
            )
            drawn = [_uniform_band(100 * nominal, low, high), marks.hline(0)]
            drawn.append(marks.line(100 * nominal, seen, colour=colour))
            return Panel(drawn, across, Axis("excess, %"))

        hint = (
            "Good: near zero, and mostly in the grey (95%, point by point). "
            "Bad: below it, where intervals hold the truth less often than they claim."
        )
        return self._plot("Interval coverage", hint, panel, parameters)

    @plot_help("calibration.plot.history()", parameters=_WHICH)
    def history(self, parameters: Names = None) -> Plot:
        """Plot log gamma, the test statistic, against its threshold as the trials add up."""
        across, top = Axis("trials", low=0), self._calibration.L

        def panel(name: str, colour: str) -> Panel:
            ranks = self._calibration.ranks[name]
            sizes = evenly(len(ranks), _HISTORY_POINTS) + 1
            log_gammas = [uniformity.log_gamma(ranks[:n], top) for n in sizes]
            exact = np.unique(np.geomspace(1, len(ranks), _EXACT_THRESHOLDS).round().astype(int))
            limits = [uniformity.log_threshold(int(n), top, self._calibration.alpha) for n in exact]
            limit = np.interp(np.log(sizes), np.log(exact), limits)
            drawn = [
                marks.line(sizes, limit, colour=colours.GREY, dashed=True, label="threshold"),
                marks.line(sizes, log_gammas, colour=colour),
            ]
            return Panel(drawn, across, Axis("log gamma"))

        hint = "Good: it wanders above the threshold. Bad: it sinks as trials are added."
        return self._plot("Log gamma", hint, panel, parameters)

    @plot_help("calibration.plot.estimates()", parameters=_WHICH)
    def estimates(self, parameters: Names = None) -> Plot:
        """Plot each trial's posterior mean and sd against its true value."""
        rows = self._rows()

        def panel(name: str, colour: str) -> Panel:
            true, mean, sd = (rows(name)[c].to_numpy() for c in ("ground_truth", "mean", "sd"))
            ends = np.sort(true[np.isfinite(true)])[[0, -1]] if np.isfinite(true).any() else [0, 1]
            drawn = [
                marks.segments(true, true, mean - sd, mean + sd, colour=colour, alpha=0.12, size=1),
                marks.dots(true, mean, colour=colour, alpha=0.6, size=3, crowd=True),
                marks.line(ends, ends, colour=colours.INK, size=1, dashed=True),
            ]
            return Panel(drawn, Axis("truth"), Axis("mean ± sd"))

        hint = (
            "Good: along the diagonal. A flatter cloud means that the data say little, and is no "
            "fault of the program's."
        )
        return self._plot("Estimated against true", hint, panel, parameters, self._thinned())

    @plot_help("calibration.plot.shrinkage()", parameters=_WHICH)
    def shrinkage(self, parameters: Names = None) -> Plot:
        """Plot each trial's z-score against its shrinkage, coloured by the fit's warning."""
        rows = self._rows()

        def panel(name: str, _colour: str) -> Panel:
            trials, drawn = rows(name), [marks.hline(0)]
            codes = trials["warning_code"].to_numpy()
            kinds = np.full(len(trials), "no warning", dtype=object)
            palette = {"no warning": colours.BLUE}
            for label, (bits, colour) in _WARNINGS.items():
                kinds[codes & bits > 0], palette[label] = label, colour
            for label, colour in palette.items():
                if len(alike := trials[kinds == label]):
                    x, y = alike["shrinkage"], alike["z_score"]
                    tips = {"trial": list(map(str, alike["trial"]))}
                    dots = marks.dots(
                        x, y, colour=colour, alpha=0.65, size=4, label=label, tips=tips
                    )
                    drawn.append(dots)
            return Panel(drawn, Axis("shrinkage"), Axis("z-score"))

        hint = (
            "Good: z-scores within about 4 of zero, and shrinkage near 1. Bad: far larger z-scores."
            " Shrinkage near 0 means that the data say little."
        )
        return self._plot("Z-score and shrinkage", hint, panel, parameters, self._thinned())

    @plot_help("calibration.plot.efficiency()")
    def efficiency(self) -> Plot:
        """Plot a histogram of the trials' effective draws a second."""
        rates = self._calibration.fits["ess_per_second"].dropna().to_numpy()
        if not len(rates):
            raise NothingToPlot("ESS needs Markov chains that move, and these trials have none.")
        counts, edges = np.histogram(rates, min(30, len(rates)), (0, rates.max()))
        gap = 0.04 * edges[1]
        drawn = [marks.bars(edges[:-1] + gap, edges[1:] - gap, 0, counts)]
        title = f"median {np.median(rates):,.0f}"
        panel = Panel(drawn, Axis("ESS a second", low=0), Axis("trials", low=0), title, height=200)
        hint = "Good: one heap, far from zero. Bad: a second heap near zero, of hard data sets."
        return Plot("ESS a second", hint, [[panel]])

    def _plot(
        self,
        title: str,
        hint: str,
        draw: Callable[[str, str], Panel],
        parameters: Names,
        *notes: str,
    ) -> Plot:
        """Return a plot with a panel for each quantity, which `draw` makes from its name and
        colour.
        """
        names, problems = self._chosen(parameters), self._calibration.summary()["problem"]
        panels = []
        for name in names:
            panel = draw(name, colours.ORANGE if problems[name] else colours.BLUE)
            heading = f"{name}: {problems[name]}" if problems[name] else name
            panels.append(Panel(panel.marks, panel.x, panel.y, heading))
        if parameters is None and len(names) < len(problems):
            notes += (f"Showing the {len(names)} least uniform of {len(problems):,} quantities.",)
        return Plot(title, hint, in_rows(panels), [note for note in notes if note])

    def _chosen(self, parameters: Names) -> list[str]:
        known = list(self._calibration.ranks)
        if not known:
            raise NothingToPlot("Nothing that varies was ranked.")
        if parameters is None:
            return least_uniform(self._calibration, _SHOWN)
        names: list[str] = []
        for wanted in [parameters] if isinstance(parameters, str) else parameters:
            matches = [name for name in known if wanted in (name, name.partition("[")[0])]
            if not matches:
                hint = did_you_mean(wanted, known) or f" There are {brief_list(known, 20)}."
                raise StanError(f"No quantity called {wanted} was ranked.{hint}")
            names += matches
        if not 1 <= len(set(names)) <= _MOST_PANELS:
            raise NothingToPlot(f"Choose from 1 to {_MOST_PANELS} quantities.")
        return list(dict.fromkeys(names))

    def _rows(self) -> Callable[[str], pd.DataFrame]:
        """Return a function that gives one quantity's rows of the table, for the first trials."""
        groups = self._calibration.table.groupby("parameter")
        return lambda name: groups.get_group(name).head(_MOST_DOTS)

    def _thinned(self) -> str:
        return (
            f"Showing the first {_MOST_DOTS:,} trials."
            if self._calibration.n_ranked > _MOST_DOTS
            else ""
        )

    def __repr__(self) -> str:
        return "Plots: " + ", ".join(f".{name}()" for name in dir(self) if name[0] != "_")


def _uniform_band(at: Floats, low: Floats, high: Floats) -> Mark:
    return marks.band(at, low, high, colour=colours.GREY, alpha=0.3, label="uniform ranks")
