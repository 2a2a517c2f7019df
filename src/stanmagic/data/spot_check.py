"""Keeps a few of a dataframe's rows, to tell later whether a column of it has been reordered."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stanmagic.data.sources.frames import Table

_ROWS_KEPT = 64


@dataclass(frozen=True, eq=False)
class SpotCheck:
    """A random sample of a dataframe's rows, as they were when it was bound."""

    n_rows: int
    places: NDArray[np.intp]
    rows: Any  # A copy of the dataframe's rows at `places`, with all its columns.

    def __reduce__(self) -> tuple[Any, ...]:
        # Columns that the model does not use must not travel to a cluster with its data.
        return SpotCheck, (-1, self.places, None)

    def finds_moved(self, column: "pd.Series[Any]") -> bool:
        """Return whether a column has the values that its namesake had, but in other rows."""
        if len(column) != self.n_rows or list(self.rows.columns).count(column.name) != 1:
            return False
        before = pd.Series(self.rows[column.name].to_list(), dtype=object)
        now = pd.Series(column.iloc[self.places].to_list(), dtype=object)
        is_known = before.notna() & now.notna()
        before, now = before[is_known], now[is_known]
        return not before.equals(now) and bool(before.isin(column.dropna().unique()).all())


def spot_check_of(table: Table) -> SpotCheck | None:
    """Return a sample of the table's rows.

    Return None for a table that is no dataframe, or a lazy one that would be computed again.
    """
    count, native = table.n_native_rows, table.native
    places = np.sort(np.random.default_rng(0).choice(count, min(count, _ROWS_KEPT), replace=False))
    if isinstance(native, pd.DataFrame):
        return SpotCheck(count, places, native.take(places))
    frame = nw.from_native(native, pass_through=True)
    return SpotCheck(count, places, frame[places]) if isinstance(frame, nw.DataFrame) else None
