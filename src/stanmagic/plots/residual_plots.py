"""Plots residuals against a column, or against what the model predicts."""

from typing import Any

import numpy as np
import pandas as pd

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.criticism.quantile_residuals import quantile_residuals
from stanmagic.draws.foreign import as_samples
from stanmagic.errors import StanError
from stanmagic.plots import marks
from stanmagic.plots.marks import Axis, Mark, Panel
from stanmagic.plots.plot import Plot
from stanmagic.plots.plot_help import plot_help
from stanmagic.plots.thinning import evenly
from stanmagic.prediction import row_columns

_MOST_DOTS, _MOST_STRETCHES, _MOST_LABELS = 3000, 12, 24
_NORMAL_95 = 1.96
_JITTER_SEED = 3_141_592_653  # Neither the residuals' own, nor one that users pick for their data.


@plot_help(
    'fit.plot.residuals("x")',
    against="The column for the x axis, or its name. With none, each row's predicted value.",
)
def residuals(x: Any, against: Any = None, var_name: str | None = None) -> Plot:
    """Plot randomised quantile residuals, which are close to standard normal for any outcome."""
    samples = as_samples(x)
    values, replicates = quantile_residuals(samples, var_name)
    if against is None:
        # The mean of the replicates may not exist, and their median is flat for a 0/1 outcome.
        centre = np.median if replicates.kind == "real" else np.mean
        column = pd.Series(centre(replicates.draws, axis=0), name=f"predicted {replicates.title}")
    else:
        column = row_columns.covariate(samples, replicates, against)
    name = str(column.name or "x")
    if column.dtype.kind in "iuf":
        along, labels = column.to_numpy(float), []
        count = np.clip(len(along) // 15, 1, _MOST_STRETCHES)
        is_few = column.nunique() <= _MOST_STRETCHES
        cuts = np.nanquantile(along, np.arange(1, count) / count)
        stretches, spread = along if is_few else np.searchsorted(cuts, along), along
    else:
        groups = row_columns.groups_of(column)
        if len(groups) > _MOST_LABELS:
            raise StanError(f"{name} has {len(groups):,} labels, and at most {_MOST_LABELS} fit.")
        along, labels = np.full(len(column), np.nan), list(groups)
        for place, rows in enumerate(groups.values()):
            along[rows] = place
        stretches, spread = (
            along,
            along + np.random.default_rng(_JITTER_SEED).uniform(-0.2, 0.2, len(along)),
        )
    known = np.flatnonzero(np.isfinite(along))
    some = known[evenly(len(known), _MOST_DOTS)]
    shown = [
        *(marks.hline(level) for level in (-_NORMAL_95, 0, _NORMAL_95)),
        marks.dots(spread[some], values[some], size=4, alpha=0.45, crowd=True, label="residual"),
        *_means(along[known], values[known], stretches[known]),
    ]
    panel = Panel(shown, Axis(name, categories=labels), Axis("residual"), height=250)
    hint = "Good: an even cloud around 0, with about 95% between the lines. Bad: a curve or a fan."
    return Plot(
        f"Residuals of {replicates.title} against {name}", hint, [[panel]], replicates.notes
    )


def _means(along: Any, values: Floats, stretches: Any) -> list[Mark]:
    """Return the mean residual in each stretch, with two standard errors each way."""
    grouped = pd.DataFrame({"at": along, "residual": values}).groupby(stretches)
    at, mean = grouped.mean().to_numpy().T
    error = 2 / np.sqrt(grouped.size().to_numpy())
    return [
        marks.segments(at, at, mean - error, mean + error, colour=colours.ORANGE, size=2),
        marks.dots(at, mean, colour=colours.ORANGE, size=7, label="mean, with 2 standard errors"),
    ]
