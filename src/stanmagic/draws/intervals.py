"""The summary that users see, with an interval of any width.

The checks read `Samples.summary`, whose quantiles are fixed, so no width changes a verdict.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.draws.samples import Samples, Selection
from stanmagic.errors import StanError
from stanmagic.stats.width import USUAL_PROB, quantile_name, resolve_prob, tails

_BATCH_NUMBERS = 1_000_000  # Sorting needs a copy, so a large variable goes in parts.


def summarise(
    samples: Samples, selection: Selection, prob: float | None = None, hdi: bool = False
) -> pd.DataFrame:
    """Return the summary, with the median and central interval or the highest-density interval."""
    prob = resolve_prob(prob)
    if not isinstance(hdi, bool | np.bool_):
        raise StanError(f"hdi is {hdi!r}, and must be True or False: hdi=True, prob=0.95.")
    table = samples.summary(selection)
    if hdi or prob != USUAL_PROB:
        table["q5"], table["q95"] = _interval_ends(samples, selection, prob, hdi).T
    low, high = ("hdi_lower", "hdi_upper") if hdi else map(quantile_name, tails(prob))
    return table.drop(columns=["q50"] if hdi else []).rename(columns={"q5": low, "q95": high})


def quantile_columns(table: pd.DataFrame) -> dict[str, float]:
    """Return a summary's quantile columns, from the lowest, each with its probability."""
    return {name: float(name[1:]) / 100 for name in table.columns if name.startswith("q")}


def _interval_ends(samples: Samples, selection: Selection, prob: float, hdi: bool) -> Floats:
    """Return the ends of each element's interval, as (element, 2)."""
    count = samples.shape[0] * samples.shape[1]
    step = max(1, _BATCH_NUMBERS // max(1, count))
    parts = [np.empty((0, 2))]
    for name, at in selection.positions.items():
        for start in range(0, len(at), step):
            rows = samples.flat(name)[:, :, at[start : start + step]].reshape(count, -1).T
            with np.errstate(all="ignore"):
                parts.append(
                    (_highest_density_interval if hdi else _central_interval)(
                        rows.astype(float), prob
                    )
                )
    return np.concatenate(parts)


def _central_interval(rows: Floats, prob: float) -> NDArray[Any]:
    return np.quantile(rows, tails(prob), axis=1).T


def _highest_density_interval(rows: Floats, prob: float) -> NDArray[Any]:
    from arviz_stats.base.array import array_stats

    # ArviZ would give numbers for an element with NaN draws, and they would be wrong.
    is_finite = np.isfinite(rows).all(axis=1, keepdims=True)
    return np.where(is_finite, array_stats.hdi(rows, prob), np.nan)
