"""Predictive checks: could the model have made the data that were seen?

Gabry, Simpson, Vehtari, Betancourt and Gelman (2019), "Visualization in Bayesian workflow".
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.criticism.weighted_replicates import weighted_replicates
from stanmagic.derived.replicates import Replicates
from stanmagic.draws.foreign import as_samples
from stanmagic.errors import StanError, did_you_mean
from stanmagic.plots import marks, smoothing
from stanmagic.plots.layout import in_rows
from stanmagic.plots.marks import Axis, Mark, Panel
from stanmagic.plots.plot import NothingToPlot, Plot
from stanmagic.plots.plot_help import plot_help
from stanmagic.plots.thinning import evenly
from stanmagic.prediction import row_columns
from stanmagic.stats.survival import survival

MOST_GROUPS = 24
MOST_BARS = 150
_LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
STATISTICS: dict[str, Callable[[Floats], Any]] = {
    "sd": np.std,
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "zeros": lambda values: np.mean(values == 0),
}
Draw = Callable[[Replicates, NDArray[np.intp]], list[Mark]]


@plot_help('fit.plot.ppc(by="g")')
def ppc(x: Any, var_name: str | None = None, by: Any = None) -> Plot:
    """Plot the posterior predictive check that suits the outcome.

    It compares the data with replicates that the model simulates. There is a different plot for 0s
    and 1s, small counts, categories, censored values, and any other numbers.
    """
    kind = suited_kind(weighted_replicates(as_samples(x), var_name))
    return SUITED[kind](x, var_name, by)


def suited_kind(replicates: Replicates) -> str:
    """Return the key in SUITED of the check that suits this outcome."""
    if replicates.censoring is not None:
        return "survival"
    if replicates.has_categories:
        return "bars"
    if replicates.kind == "binary" and replicates.observed is not None and not replicates.is_prior:
        return "calibration"
    is_few = replicates.kind != "real" and np.quantile(replicates.draws, 0.99) < 100
    return "rootogram" if is_few else "ecdf"


@plot_help("fit.plot.ppc_survival()")
def ppc_survival(x: Any, var_name: str | None = None, by: Any = None) -> Plot:
    """Plot the data's Kaplan-Meier curve, over the bands of replicates that are not censored."""

    def draw(replicates: Replicates, _: object) -> list[Mark]:
        censoring = (
            np.zeros(replicates.draws.shape[1], int)
            if replicates.censoring is None
            else replicates.censoring
        )
        if replicates.observed is None or len(set(censoring) - {0}) > 1 or 2 in censoring:
            raise NothingToPlot(
                "Kaplan-Meier curves need observations that are censored on one side only. The "
                f"replicates in {replicates.name} are not censored, so no plot can compare them."
            )
        at = np.linspace(replicates.observed.min(), replicates.observed.max(), 120)
        levels = np.quantile(1 - row_columns.ecdfs(replicates.draws, at), _LEVELS, axis=0)
        return [
            *_bands(at, levels),
            marks.line(at, survival(replicates.observed, censoring, at), **_OBSERVED),
        ]

    hint = "Good: the observed line stays mostly in the band. It is rough where few rows are left."
    return _plot(
        x, var_name, by, "Kaplan-Meier", hint, draw, None, "share above", takes_censored=True
    )


@plot_help("count_fit.plot.ppc_bars()")
def ppc_bars(x: Any, var_name: str | None = None, by: Any = None) -> Plot:
    """Plot how often each category occurs, in the data and in the replicates."""
    samples = as_samples(x)
    replicates = weighted_replicates(samples, var_name)
    values = np.append(replicates.draws, () if replicates.observed is None else replicates.observed)
    if replicates.kind == "real" or np.ptp(values) >= MOST_BARS:
        raise NothingToPlot(f"Bars are for up to {MOST_BARS} categories, unlike {replicates.name}.")
    names = row_columns.category_names(samples, replicates)
    codes = np.arange(1, len(names) + 1) if names else np.arange(values.min(), values.max() + 1)
    at = np.arange(len(codes))

    def draw(replicates: Replicates, _: object) -> list[Mark]:
        counts = np.transpose([(replicates.draws == code).sum(axis=1) for code in codes])
        low, _, middle, _, high = np.quantile(counts, _LEVELS, axis=0)
        shown = [
            marks.bars(at - 0.4, at + 0.4, 0, middle, alpha=0.3, label="replicates, median"),
            marks.segments(at, at, low, high, size=2, label="95%"),
        ]
        if replicates.observed is not None:
            seen = [int((replicates.observed == code).sum()) for code in codes]
            shown.append(marks.dots(at, seen, **_observed_dots({"rows": [*map(str, seen)]})))
        return shown

    hint = "Good: every dot is on its line. Bad: a category is far more common, or far less."
    labels = names or [f"{code:g}" for code in codes]
    return _plot(x, var_name, by, "categories", hint, draw, None, "rows", categories=labels)


@plot_help(
    "fit.plot.ppc_ecdf(difference=True)",
    difference="Subtract the replicates' median ECDF, which shows small departures better.",
)
def ppc_ecdf(x: Any, var_name: str | None = None, by: Any = None, difference: bool = False) -> Plot:
    """Plot the data's cumulative distribution (ECDF), over the bands of the replicates' ECDFs."""

    def draw(replicates: Replicates, _: object) -> list[Mark]:
        at = np.linspace(*_span(replicates), 120)
        levels = np.quantile(row_columns.ecdfs(replicates.draws, at), _LEVELS, axis=0)
        base = levels[2] * difference
        shown = _bands(at, levels - base)
        if replicates.observed is not None:
            seen = row_columns.ecdfs(replicates.observed[None], at)[0]
            shown.append(marks.line(at, seen - base, **_OBSERVED))
        return shown

    hint = "Good: the observed line stays mostly in the band. Bad: it runs outside for a stretch."
    title = "ECDF difference" if difference else "ECDF"
    return _plot(x, var_name, by, title, hint, draw, None, title)


@plot_help("fit.plot.ppc_density()")
def ppc_density(x: Any, var_name: str | None = None, by: Any = None) -> Plot:
    """Plot the density of the data, over the densities of 30 replicates."""

    def draw(replicates: Replicates, _: object) -> list[Mark]:
        span = _span(replicates)
        curves = [
            smoothing.kde(row, *span) for row in replicates.draws[evenly(len(replicates.draws), 30)]
        ]
        heights = [height for _, height in curves]
        shown = [marks.lines(curves[0][0], heights, alpha=0.3, size=1, label="replicates")]
        if replicates.observed is not None:
            shown.append(marks.line(*smoothing.kde(replicates.observed, *span), **_OBSERVED))
        return shown

    hint = "Good: the observed curve looks like one more replicate. Bad: it has a shape of its own."
    return _plot(x, var_name, by, "density", hint, draw, None, "density")


@plot_help("count_fit.plot.ppc_rootogram()")
def ppc_rootogram(x: Any, var_name: str | None = None, by: Any = None) -> Plot:
    """Plot how often each count occurs, on a square-root scale (Kleiber and Zeileis 2016)."""

    def draw(replicates: Replicates, _: object) -> list[Mark]:
        if replicates.kind == "real":
            raise NothingToPlot(f"A rootogram is for counts, and {replicates.name} is not one.")
        low, high = _span(replicates)
        step = np.ceil((high - low + 1) / MOST_BARS)  # Over 1 only where counts are very spread.
        edges = np.arange(np.floor(low) - 0.5, high + step, step)
        at, half = (edges[1:] + edges[:-1]) / 2, 0.4 * (edges[1] - edges[0])
        counts = [np.histogram(row, edges)[0] for row in replicates.draws]
        low, _, middle, _, high = np.sqrt(np.quantile(counts, _LEVELS, axis=0))
        shown = [
            marks.bars(at - half, at + half, 0, middle, alpha=0.3, label="replicates, median"),
            marks.segments(at, at, low, high, size=2, label="95%"),
        ]
        if replicates.observed is not None:
            seen = np.histogram(replicates.observed, edges)[0]
            tips = {"rows": [str(count) for count in seen]}
            shown.append(marks.dots(at, np.sqrt(seen), **_observed_dots(tips)))
        return shown

    hint = "Good: nearly every dot is on its line. Bad: too many zeros, or too long a tail."
    return _plot(x, var_name, by, "rootogram", hint, draw, None, "square root of frequency")


@plot_help("binary_fit.plot.ppc_calibration()")
def ppc_calibration(x: Any, var_name: str | None = None, by: Any = None) -> Plot:
    """Plot how often a 0/1 outcome was 1, among rows that were given about the same probability."""

    def draw(replicates: Replicates, _: object) -> list[Mark]:
        if replicates.kind != "binary" or replicates.observed is None:
            raise NothingToPlot(f"Calibration is for observed 0/1 data, unlike {replicates.name}.")
        chance = replicates.draws.mean(axis=0)
        bins = np.array_split(np.argsort(chance), np.clip(len(chance) // 15, 1, 10))
        at = [chance[rows].mean() for rows in bins]
        rates = np.array([replicates.draws[:, rows].mean(axis=1) for rows in bins])
        low, high = np.quantile(rates, [0.025, 0.975], axis=1)
        seen = [replicates.observed[rows].mean() for rows in bins]
        return [
            marks.line([0, 1], [0, 1], colour=colours.INK, size=1, dashed=True),
            marks.segments(at, at, low, high, size=3, alpha=0.6, label="replicates, 95%"),
            marks.dots(at, seen, **_observed_dots({"rows": [str(len(b)) for b in bins]})),
        ]

    hint = "Good: the dots follow the diagonal, within their bars. Bad: they bend away from it."
    return _plot(x, var_name, by, "calibration", hint, draw, "predicted probability", "share of 1s")


@plot_help(
    'fit.plot.ppc_stat("max")',
    stat='One of "mean", "sd", "median", "min", "max" and "zeros", or a function of one data set.',
)
def ppc_stat(
    x: Any,
    stat: str | Callable[[Floats], float] = "sd",
    var_name: str | None = None,
    by: Any = None,
) -> Plot:
    """Plot one statistic of the data, over a histogram of the same statistic of each replicate."""
    if isinstance(stat, str) and stat not in STATISTICS:
        known = ", ".join(STATISTICS)
        raise StanError(f"stat is one of {known}, or a function.{did_you_mean(stat, STATISTICS)}")
    function = STATISTICS[stat] if isinstance(stat, str) else stat
    name = stat if isinstance(stat, str) else getattr(stat, "__name__", "").strip("<>")

    def draw(replicates: Replicates, _: object) -> list[Mark]:
        values = np.array([function(row.copy()) for row in replicates.draws], dtype=float)
        if values.ndim > 1 or not np.isfinite(values).all():
            raise StanError(f"{name} must give one finite number for each data set.")
        counts, edges = np.histogram(
            values, smoothing.bin_edges(np.array(smoothing.bulk_range(values)))
        )
        shown = [marks.bars(edges[:-1], edges[1:], 0, counts, alpha=0.5, label="replicates")]
        if replicates.observed is not None:
            seen = float(function(replicates.observed.copy()))
            tips = {"replicates at least as large": [f"{np.mean(values >= seen):.1%}"]}
            shown.append(marks.segments(seen, seen, 0, counts.max(), **_OBSERVED))
            shown.append(marks.dots(seen, counts.max(), **_observed_dots(tips)))
        return shown

    hint = "Good: the observed line falls among the replicates. Bad: it is far out in a tail."
    return _plot(x, var_name, by, name, hint, draw, name, "replicates")


@plot_help('fit.plot.ppc_regression("x")', against="The column for the x axis, or its name.")
def ppc_regression(x: Any, against: Any, var_name: str | None = None, by: Any = None) -> Plot:
    """Plot the data and the replicates' bands against a column."""
    samples = as_samples(x)
    replicates = weighted_replicates(samples, var_name)
    column = row_columns.covariate(samples, replicates, against)
    if column.dtype.kind not in "biuf":
        raise StanError(f"{column.name or 'That column'} does not hold numbers. Use it as by=.")
    if (outcome := row_columns.wide_outcome(samples, replicates)) is not None:
        if by is not None:
            raise StanError(f"Each column of {replicates.title} gets a panel, so leave out by=.")
        by = row_columns.element_names(outcome)
    hint = "Good: about 95% of the dots lie in the band, all along it. Bad: a curve or a fan."
    name = str(column.name or "x")
    draw = partial(_regression, column.to_numpy(dtype=float))
    return _plot(
        x,
        var_name,
        by,
        f"against {name}",
        hint,
        draw,
        name,
        "share of 1s" if replicates.kind == "binary" else None,
    )


def _regression(column: Floats, replicates: Replicates, rows: NDArray[np.intp]) -> list[Mark]:
    along = column[rows]
    # Neighbours are pooled, or other predictors would make the band a saw.
    distinct = np.unique(along)
    cuts = distinct
    if replicates.kind == "binary" and len(distinct) > 10:
        cuts = np.quantile(along, np.linspace(0, 1, np.clip(len(along) // 15, 2, 10) + 1)[:-1])
    elif len(distinct) > 20:  # The two ends stay apart, so that the band reaches every dot.
        cuts = np.union1d(np.quantile(along, np.linspace(0, 1, 21)), distinct[1])
    bin_index = np.searchsorted(cuts, along, "right")
    bins = [bin_index == index for index in np.unique(bin_index)]
    at = np.array([along[in_bin].mean() for in_bin in bins])
    if replicates.kind == "binary":
        return _binned_shares(replicates, at, bins)
    levels = np.transpose([np.quantile(replicates.draws[:, in_bin], _LEVELS) for in_bin in bins])
    shown = _bands(at, levels) if len(at) > 1 else [marks.segments(at, at, *levels[[0, -1]])]
    if replicates.observed is not None:
        shown_rows = evenly(len(along), 3000)
        dots: marks.Style = {**_OBSERVED, "size": 4, "alpha": 0.6, "crowd": True}
        shown.append(marks.dots(along[shown_rows], replicates.observed[shown_rows], **dots))
    return shown


def _binned_shares(replicates: Replicates, at: Floats, bins: list[NDArray[np.bool_]]) -> list[Mark]:
    """Return marks for each bin's share of 1s, since single 0s and 1s would fill the panel."""
    levels = np.quantile(
        [replicates.draws[:, in_bin].mean(axis=1) for in_bin in bins], _LEVELS, axis=1
    )
    shown = _bands(at, levels) if len(at) > 1 else [marks.segments(at, at, *levels[[0, -1]])]
    if replicates.observed is None:
        return shown
    shares, sizes = (
        [replicates.observed[in_bin].mean() for in_bin in bins],
        [str(b.sum()) for b in bins],
    )
    return [*shown, marks.dots(at, shares, **_observed_dots({"rows": sizes}))]


SUITED: dict[str, Callable[..., Plot]] = {
    "survival": ppc_survival,
    "bars": ppc_bars,
    "calibration": ppc_calibration,
    "rootogram": ppc_rootogram,
    "ecdf": ppc_ecdf,
}
_OBSERVED: marks.Style = {"colour": colours.ORANGE, "size": 2, "label": "observed"}


def _observed_dots(tips: dict[str, list[str]]) -> marks.Style:
    return {**_OBSERVED, "size": 7, "tips": tips}


def _bands(at: Floats, levels: Floats) -> list[Mark]:
    return [
        marks.band(at, levels[0], levels[4], alpha=0.2, label="replicates, 95%"),
        marks.band(at, levels[1], levels[3], alpha=0.4, label="50%"),
        marks.line(at, levels[2], size=1),
    ]


def _span(replicates: Replicates) -> tuple[float, float]:
    """Return a range that covers all of the data, and nearly all of the replicates."""
    ends = [
        *np.quantile(replicates.draws, [0.002, 0.998]),
        *(() if replicates.observed is None else replicates.observed),
    ]
    low, high = float(min(ends)), float(max(ends))
    return (low, high) if low < high else (low - 0.5, high + 0.5)


def _plot(
    x: Any,
    var_name: str | None,
    by: Any,
    title: str,
    hint: str,
    draw: Draw,
    x_label: str | None,
    y_label: str | None,
    takes_censored: bool = False,
    categories: Sequence[str] = (),
) -> Plot:
    """Return a plot of one panel, or one for each group. An axis with no label is the outcome's."""
    samples = as_samples(x)
    replicates = weighted_replicates(samples, var_name)
    if replicates.censoring is not None and not takes_censored:
        raise NothingToPlot(
            f"{replicates.title} is censored and its replicates are not, so this plot would "
            "mislead. Use .plot.ppc_survival()."
        )
    groups, notes = {"": np.arange(replicates.draws.shape[1])}, list(replicates.notes)
    if by is not None:
        groups = row_columns.groups_of(row_columns.covariate(samples, replicates, by))
    if len(groups) > MOST_GROUPS:
        notes.append(f"Showing the {MOST_GROUPS} largest of {len(groups):,} groups.")
        largest = sorted(groups, key=lambda name: -len(groups[name]))[:MOST_GROUPS]
        groups = {name: rows for name, rows in groups.items() if name in largest}
    # Backticks quote a column's name in a formula, and are no part of it.
    outcome = replicates.title.replace("`", "")
    across, up = Axis(x_label or outcome, categories=categories), Axis(y_label or outcome)
    panels = [
        Panel(draw(replicates.rows(rows), rows), across, up, name, 260 if by is None else 150)
        for name, rows in groups.items()
    ]
    if replicates.is_prior:
        hint = "Good: values that could really occur, with room to spare. Bad: impossible ones."
    stage = "Prior" if replicates.is_prior else "Posterior"
    return Plot(f"{stage} predictive check of {outcome}: {title}", hint, in_rows(panels), notes)
