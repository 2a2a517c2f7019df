"""Plots a marginal effect: the expected outcome along a column, over the data."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.data.wording import plain_number
from stanmagic.effects.effect_results import Effect
from stanmagic.effects.marginal import NOT_CAUSAL
from stanmagic.plots import marks
from stanmagic.plots.layout import in_rows
from stanmagic.plots.marks import Axis, Mark, Panel
from stanmagic.plots.plot import NothingToPlot, Plot
from stanmagic.plots.thinning import evenly
from stanmagic.prediction.tables import mean_sd_and_interval
from stanmagic.stats import weighted
from stanmagic.stats.width import percent

_MOST_CURVES, _MOST_DOTS, _MOST_BINS = 12, 1500, 10
_OBSERVED = _ROWS, _SHARES = "observed", "observed share"


def effect_plot(effect: Effect, prob: float | None = None) -> Plot:
    """Return a plot with a colour for each subgroup, and a panel for each outcome category."""
    prob, draws = effect.width(prob), effect.draws
    if has_categories := draws.dims[-1] == "category" and "column" not in draws["category"].attrs:
        parts = {
            str(category): draws.sel(category=category) for category in draws["category"].values
        }
    else:
        parts = {"": draws}
    along, *others = (str(dim) for dim in next(iter(parts.values())).dims[2:])
    values, column = draws[along].values.tolist(), draws[along].attrs["column"]
    series = list(product(*(range(draws.sizes[dim]) for dim in others)))
    if len(series) > _MOST_CURVES:
        raise NothingToPlot(
            f"That is over {_MOST_CURVES} curves. Use .to_frame() for their values."
        )
    outcome = str(draws.name).removeprefix("Expected ")
    up = Axis("probability" if has_categories else outcome)
    names = [*map(str, values)] if effect.is_labelled else []
    if _is_two_valued(effect, values):
        effect = replace(effect, is_labelled=True)
        names = [f"{column} = {plain_number(value, 12)}" for value in values]
    across = Axis(column, categories=names)
    panels = []
    for number, (title, part) in enumerate(parts.items(), 1):
        shown: list[Mark] = []
        for at, places in enumerate(series):
            curve = part.isel(dict(zip(others, places, strict=True)))
            label = ", ".join(
                f"{curve[dim].attrs['column']} = {curve[dim].item()}" for dim in others
            )
            style: marks.Style = {"colour": colours.series(at), "label": label or "expected"}
            shift = 0.6 * ((at + 0.5) / len(series) - 0.5)
            if (points := _own_points(effect, curve, others, at)) is not None:
                observed = points["outcome"] == number if has_categories else points["outcome"]
                colour = style["colour"] if (points["group"] != "").any() else colours.ORANGE
                shown += _observation_marks(
                    effect, points, np.asarray(observed, float), values, shift, colour
                )
            if effect.n_lines:
                shown.append(_single_draws(curve, values, effect.n_lines, style))
            else:
                figures = mean_sd_and_interval(curve, prob)
                shown += _estimate_marks(figures, values, effect, shift, style)
        # Observations have their subgroup's colour, so the legend shows them in a neutral one.
        if seen := [m for m in shown if m.label in _OBSERVED and m.colour != colours.ORANGE]:
            shown.append(marks.dots([], [], colour=colours.GREY, label=seen[0].label))
        height = 170 if has_categories else 260
        panel = Panel(shown, across, up, title, height)
        panels.append(_on_its_side(panel, len(series)) if effect.is_labelled else panel)
    key = f"Means with {percent(prob)} intervals."
    if effect.n_lines:
        key = "Each line is the curve at one draw of the parameters."
    notes = [note for note in effect.notes if note != NOT_CAUSAL]
    return Plot(f"{draws.name} by {column}", f"{key} {NOT_CAUSAL}", in_rows(panels), notes, key=key)


def _is_two_valued(effect: Effect, values: list[Any]) -> bool:
    """Return whether the column holds just these two numbers, as one of True and False does."""
    if effect.is_labelled or len(set(values)) != 2 or len(values) != 2:
        return False
    return effect.points is None or bool(effect.points["value"].isin(values).all())


def _own_points(effect: Effect, curve: Any, others: list[str], at: int) -> pd.DataFrame | None:
    """Return the observations to draw with this curve, or None if it has none."""
    points = effect.points
    if points is None or (points["group"] == "").all():
        return None if at else points
    return points.loc[points["group"] == str(curve[others[-1]].item())]


def _single_draws(curve: Any, values: list[Any], count: int, style: marks.Style) -> Mark:
    order, draws = np.argsort(values), curve.values.reshape(-1, len(values))
    lines = draws[evenly(len(draws), count)][:, order]
    return marks.lines(np.array(values, float)[order], lines, alpha=0.3, size=1, **style)  # type: ignore[misc]


def _estimate_marks(
    figures: dict[str, Any], values: list[Any], effect: Effect, shift: float, style: marks.Style
) -> list[Mark]:
    """Return the marks for the mean and its interval: a line in a band, or dots on bars."""
    mean, low, high = figures["mean"], figures["lower"], figures["upper"]
    colour, has_interval = style["colour"], bool(np.isfinite(low).all())
    if effect.is_line:
        order = np.argsort(values)
        x = np.array(values, float)[order]
        band = (
            [marks.band(x, low[order], high[order], colour=colour, alpha=0.25)]
            if has_interval
            else []
        )
        return [*band, marks.line(x, mean[order], size=2.5, **style)]  # type: ignore[misc]
    x = np.arange(len(values)) + shift if effect.is_labelled else np.array(values, float)
    tips = {"at": [*map(str, values)], "mean": [plain_number(value) for value in mean]}
    bars = [marks.segments(x, x, low, high, colour=colour, size=2.5)] if has_interval else []
    size = 9 if effect.is_labelled or len(x) <= _MOST_BINS else 5
    return [*bars, marks.dots(x, mean, size=size, tips=tips, **style)]  # type: ignore[misc]


def _observation_marks(
    effect: Effect,
    points: pd.DataFrame,
    observed: Floats,
    values: list[Any],
    shift: float,
    colour: str,
) -> list[Mark]:
    """Return dots for the observations. An outcome of 0s and 1s is shown as shares, in bins."""
    column, weights = points["value"], points["weight"].to_numpy(float)
    if effect.is_labelled:
        x = pd.Index(values).get_indexer(pd.Index(column.astype(object))).astype(float)
        x, observed, weights = x[x >= 0] + shift, observed[x >= 0], weights[x >= 0]
    else:
        x = column.to_numpy(float)
    if not len(x):
        return []
    n_rows = max(len(x), round(weights.sum()))  # As if each were repeated by its weight.
    if np.isin(observed, (0, 1)).all():
        count = np.clip(n_rows // 15, 1, _MOST_BINS)
        is_few = effect.is_labelled or len(np.unique(x)) <= _MOST_BINS
        cuts = weighted.quantiles(x, weights, np.arange(1, count) / count)
        totals = pd.DataFrame({"x": x * weights, "seen": observed * weights, "weight": weights})
        totals = totals.groupby(x if is_few else np.searchsorted(cuts, x)).sum()
        shares = totals.div(totals["weight"], axis=0)
        return [
            marks.dots(shares["x"], shares["seen"], colour=colour, size=6, alpha=0.8, label=_SHARES)
        ]
    rows = weighted.systematic_sample(weights, min(n_rows, _MOST_DOTS))
    x, observed = x[rows], observed[rows]
    if effect.is_labelled:  # Spread out, or they would hide each other and the interval.
        x = x + np.random.default_rng(0).uniform(-0.15, 0.15, len(x))
    return [marks.dots(x, observed, colour=colour, size=3.5, alpha=0.35, crowd=True, label=_ROWS)]


def _on_its_side(panel: Panel, n_series: int) -> Panel:
    """Return the panel with x and y swapped, since labels read better down the side."""
    other = str.maketrans("xy", "yx")
    turned = [
        replace(mark, data={k.translate(other): v for k, v in mark.data.items()})
        for mark in panel.marks
    ]
    height = len(panel.x.categories) * (14 + 10 * n_series) + 20
    return Panel(turned, panel.y, replace(panel.x, label=""), panel.title, height)
