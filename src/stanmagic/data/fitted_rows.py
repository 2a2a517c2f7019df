"""Matches a column that the user hands over after a fit to the rows that were fitted."""

from typing import Any

import pandas as pd

from stanmagic.data.bound import BoundData
from stanmagic.data.labels import row_names
from stanmagic.data.user_rows import UserRows
from stanmagic.errors import StanError

_ADVICE = (
    "Take the column from the dataframe as it was when you fitted it. Or, if its rows are the "
    "fitted ones in the same order, pass its .to_numpy()."
)


def for_fitted_rows(
    column: "pd.Series[Any]", has_index: bool, data: BoundData, size: str
) -> "pd.Series[Any]":
    """Return the column's value for each fitted row, or raise if its index leaves that in doubt.

    With no index it goes by position, and the caller checks its length.
    """
    if (table := data.rows_of([size])) is None:
        return _matched(column, has_index, pd.Index(data.rows[size]), data, size)
    return for_places_of(table, column, has_index, data)


def for_places_of(
    table: UserRows, column: "pd.Series[Any]", has_index: bool, data: BoundData
) -> "pd.Series[Any]":
    """Return a column of a reshaped table in the order of a flat copy of Stan's array.

    A place that no row fills gets the last row's value.
    """
    matched = _matched(column, has_index, pd.Index(row_names(table.index)), data, table.sizes[0])
    if len(matched) != len(table.index):
        raise StanError(
            f"That column has {len(matched):,} values, and the fit has {len(table.index):,} rows. "
            "Give one for each."
        )
    return matched.iloc[table.rows_by_place()]


def _matched(
    column: "pd.Series[Any]", has_index: bool, rows: "pd.Index[Any]", data: BoundData, size: str
) -> "pd.Series[Any]":
    is_kept = data.is_row_kept.get(size)
    in_place = column[is_kept] if is_kept is not None and len(column) == len(is_kept) else column
    if not has_index or pd.Index(row_names(in_place.index)).equals(rows):
        if size in data.spot_checks and data.spot_checks[size].finds_moved(column):
            raise StanError(
                f"{column.name} has other values in some rows than when it was fitted, as it "
                f"would if the dataframe had been sorted since. {_ADVICE}"
            )
        return in_place
    index = pd.Index(row_names(column.index))
    if not rows.is_unique or not index.is_unique or not rows.isin(index).all():
        raise StanError(f"That column's index does not match the fitted rows. {_ADVICE}")
    # Row numbers from 0 are what reset_index leaves, and then they name other rows than before.
    was_numbered = (
        _is_numbered(rows) if is_kept is None else rows.equals(pd.Index(is_kept.nonzero()[0]))
    )
    may_be_renumbered = len(in_place) == len(rows) or not rows.is_monotonic_increasing
    if _is_numbered(index) and (was_numbered or may_be_renumbered):
        raise StanError(
            "That column's index does not match the fitted rows for certain. It counts from 0, "
            "as after reset_index, and the fitted dataframe had other rows or another order. "
            f"{_ADVICE}"
        )
    return column.iloc[index.get_indexer(rows)]


def _is_numbered(index: "pd.Index[Any]") -> bool:
    return index.equals(pd.RangeIndex(len(index)))
