"""Plots a forecast: the end of the series, and a fan of intervals after it."""

import numpy as np

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.data.labels import to_label
from stanmagic.plots import marks
from stanmagic.plots.layout import in_rows
from stanmagic.plots.marks import Axis, Panel
from stanmagic.plots.plot import Plot
from stanmagic.prediction.forecast_result import Forecast
from stanmagic.stats.width import percent, resolve_prob, tails

_MOST_SERIES, _FEWEST_PAST, _PAST_PER_STEP = 12, 60, 4


def fan_chart(forecast: Forecast, prob: float | None = None) -> Plot:
    """Return a plot with a panel for each series."""
    prob, steps = resolve_prob(prob), len(forecast.index)
    widths = [prob, *(width for width in (0.8, 0.5) if width < prob)]
    draws = forecast.draws.values.reshape(-1, steps, forecast.past[0].size)
    past = forecast.past.reshape(len(forecast.past), -1)[
        -max(_FEWEST_PAST, _PAST_PER_STEP * steps) :
    ]
    before, after, label = _times(forecast, len(past))
    titles = (
        forecast.draws[0, 0, 0].stack(series=[...])["series"].values if draws.shape[2] > 1 else [()]
    )
    across, panels = Axis(label), []
    for at, title in enumerate(titles[:_MOST_SERIES]):
        shown = [
            marks.band(
                after, low, high, alpha=0.12 + 0.12 * rank, label=f"{percent(width)} interval"
            )
            if steps > 1
            else marks.segments(after, after, low, high, size=2 + 3 * rank, alpha=0.5)
            for rank, width in enumerate(widths)
            for low, high in [np.quantile(draws[..., at], tails(width), axis=0)]
        ]
        median = np.median(draws[..., at], axis=0)
        shown += [
            (marks.line if steps > 1 else marks.dots)(after, median, size=2.5, label="median"),
            marks.line(before, past[:, at], colour=colours.ORANGE, label="observed"),
            marks.dots(before, past[:, at], colour=colours.ORANGE, size=3),
        ]
        height = 260 if len(titles) == 1 else 150
        name = ", ".join(map(str, title))
        panels.append(Panel(shown, across, Axis(str(forecast.draws.name)), name, height))
    notes = list(forecast.notes)
    if len(past) < len(forecast.past):
        notes.append(f"The last {len(past):,} of {len(forecast.past):,} time points are shown.")
    if len(titles) > _MOST_SERIES:
        notes.append(f"The first {_MOST_SERIES} of {len(titles):,} series are shown.")
    hint = (
        "If the model holds, each value falls in a band with the chance that the band is named for."
    )
    return Plot(f"Forecast of {forecast.draws.name}", hint, in_rows(panels), notes)


def _times(forecast: Forecast, n_past: int) -> tuple[Floats, Floats, str]:
    """Return the places of the past and of the steps along the axis, and the axis's label."""
    before, after = forecast.past_index[-n_past:], forecast.index
    if before.dtype.kind in "iuf" and after.dtype.kind in "iuf":
        places = np.concatenate([before.to_numpy(float), after.to_numpy(float)])
        if (np.diff(places) > 0).all():
            return places[:n_past], places[n_past:], str(before.name or "time")
    places = np.arange(1.0 - n_past, len(after) + 1)
    return places[:n_past], places[n_past:], f"steps after {to_label(before[-1])}"
