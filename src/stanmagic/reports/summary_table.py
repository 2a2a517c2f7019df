"""The summary as the live table wants it: rows of text, each with a small density."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from stanmagic.draws.samples import Samples
from stanmagic.plots.document import Json
from stanmagic.plots.smoothing import silhouettes
from stanmagic.plots.thinning import evenly
from stanmagic.reports.summary import (
    interval_note,
    leading_rows,
    with_headings,
    without_empty_columns,
)

MOST_ROWS = 10_000
_DRAWS, _BATCH = 1_000, 500


def summary_table(
    samples: Samples, table: pd.DataFrame, flagged: Collection[str], limit: int, brief: bool = False
) -> Json | None:
    """Return the table's JSON, or None if it is empty.

    A `brief` one has no filter and does not sort.
    """
    if table.empty:
        return None
    shown = leading_rows(without_empty_columns(table), limit, flagged)
    text = with_headings(shown)
    shapes = _shapes(samples, table.loc[table.index.isin(shown.index)])
    rows = [
        {"name": name, "cells": cells, "shape": shapes.get(name, ""), "flagged": name in flagged}
        for name, *cells in text.itertuples()
    ]
    rest = "The Summary tab has more." if brief else "fit.summary() has them all."
    note = f"{len(rows):,} of {len(table):,} rows. {rest}" if len(rows) < len(table) else ""
    note = f"{note} {interval_note(table)}".strip()
    return {"columns": list(text.columns), "rows": rows, "note": note, "brief": brief}


def _shapes(samples: Samples, table: pd.DataFrame) -> dict[str, str]:
    """Return each element's density, with heights written as the letters a to z."""
    table = table[~table.index.duplicated() & (table["sd"] > 0)]
    selection = samples.select(parameters=list(table.index))
    table = samples.summary(selection)  # A shape is the same whatever the report's interval.
    reach = (0.5 * (table["q95"] - table["q5"])).where(lambda width: width > 0, table["sd"])
    low, high = (table["q5"] - reach).to_numpy(), (table["q95"] + reach).to_numpy()
    chains, length = samples.shape
    chain, draw = np.divmod(evenly(chains * length, _DRAWS), length)
    shapes: list[str] = []
    for name, positions in selection.positions.items():
        for at in np.array_split(positions, -(-len(positions) // _BATCH)):
            draws = samples.flat(name)[chain[:, None], draw[:, None], at].astype(float)
            rows = slice(len(shapes), len(shapes) + len(at))
            ends = np.fmax(low[rows], draws.min(axis=0)), np.fmin(high[rows], draws.max(axis=0))
            shapes += [row.tobytes().decode() for row in silhouettes(draws, *ends) + ord("a")]
    return dict(zip(selection.names, shapes, strict=True))
