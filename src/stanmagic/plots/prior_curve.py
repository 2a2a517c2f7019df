"""Plots a prior that was chosen by an interval."""

import numpy as np

from stanmagic.plots import marks
from stanmagic.plots.marks import Axis, Panel
from stanmagic.plots.plot import Plot
from stanmagic.priors.from_interval import PriorFromInterval
from stanmagic.stats.width import percent


def prior_curve(prior: PriorFromInterval) -> Plot:
    (lower, upper), form = prior.interval, prior.form
    reach = (upper - lower) / 2
    first, last = np.clip(form.quantile([0.001, 0.999]), lower - reach, upper + reach)
    x = np.union1d(np.linspace(first, last, 300), np.clip(prior.interval, first, last))
    density, is_inside = form.density(x), (lower <= x) & (x <= upper)
    inside = f"{percent(prior.prob)} between {lower:g} and {upper:g}"
    shown = [
        marks.band(x[is_inside], 0 * x[is_inside], density[is_inside], alpha=0.25, label=inside),
        marks.line(x, density, size=2),
    ]
    panel = Panel(shown, Axis(), Axis("density", low=0), str(prior), height=170)
    return Plot(str(prior), f"The prior {prior} puts {inside}.", [[panel]])
