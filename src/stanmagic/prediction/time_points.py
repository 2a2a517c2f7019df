"""The labels of a forecast's steps, and the check that the user's rows are those steps."""

from typing import Any

import numpy as np
import pandas as pd

from stanmagic.data import BoundData
from stanmagic.data.labels import row_names
from stanmagic.data.reshaping.reshaped_rows import key_columns
from stanmagic.data.sources.frames import Table
from stanmagic.data.wording import shown_all
from stanmagic.errors import DataError

_ROW_FOR_EACH_STEP = "Give one row for each step, in order, from the one after the fitted rows."


def fitted_times(data: BoundData, size: str) -> "pd.Index[Any]":
    index = data.index(size)
    return pd.RangeIndex(1, data.values[size] + 1) if index is None else index


def future_times(data: BoundData, size: str, rows: Table | None, steps: int) -> "pd.Index[Any]":
    """Return a label for each step. Raise if the rows' own times are not the next ones."""
    before = fitted_times(data, size)
    due, key = _continued(before, steps), key_columns(data).get(size)
    if rows is not None and key and key in rows:
        given: pd.Index[Any] = pd.Index(rows.column(key), name=key)
    elif rows is None or rows.index.equals(pd.RangeIndex(steps)):
        return pd.RangeIndex(1, steps + 1, name="steps ahead") if due is None else due
    else:
        given = rows.index
    # An index of numbers with no name only counts the rows of its own dataframe.
    is_time = _is_dated(given) or (given.name is not None and given.name in (before.name, key))
    if not given.is_unique or (_has_order(given) and not given.is_monotonic_increasing):
        raise DataError(
            f"The future rows repeat or are out of order: {_shown(given)}. {_ROW_FOR_EACH_STEP}"
        )
    if is_time and due is not None and _is_dated(given) == _is_dated(due):
        if not _are_same(given, due):
            raise DataError(
                f"The next steps are {_shown(due)}, but the future rows are {_shown(given)}. "
                f"{_ROW_FOR_EACH_STEP}"
            )
    elif is_time and given.dtype == before.dtype and _has_order(given) and given[0] <= before[-1]:
        raise DataError(
            f"The future rows start at {_shown(given[:1])}, which is not after the last fitted "
            f"one. {_ROW_FOR_EACH_STEP}"
        )
    return given


def _is_dated(index: "pd.Index[Any]") -> bool:
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)


def _has_order(index: "pd.Index[Any]") -> bool:
    return _is_dated(index) or index.dtype.kind in "iuf"


def _are_same(given: "pd.Index[Any]", due: "pd.Index[Any]") -> bool:
    if isinstance(due, pd.PeriodIndex) and isinstance(given, pd.DatetimeIndex):
        given = given.to_period(due.freqstr)
    if given.dtype.kind in "iuf":
        return bool(np.allclose(given, due, rtol=1e-12, atol=1e-9))
    return given.tolist() == due.tolist()


def _shown(index: "pd.Index[Any]") -> str:
    return shown_all(row_names(index))


def _continued(index: "pd.Index[Any]", steps: int) -> "pd.Index[Any] | None":
    """Return the next labels of an evenly spaced index, or None for any other."""
    if not (_has_order(index) and index.is_monotonic_increasing and index.is_unique):
        return None
    if isinstance(index, pd.DatetimeIndex):
        gap = pd.DatetimeIndex(index.tolist(), freq="infer").freq
        if gap is None:
            return None
        return pd.date_range(index[-1], periods=steps + 1, freq=gap, name=index.name)[1:]
    is_periods = isinstance(index, pd.PeriodIndex)
    numbers = np.array([period.ordinal for period in index]) if is_periods else index.to_numpy()
    gaps = np.diff(numbers)
    if not len(gaps) or not np.allclose(gaps, gaps[0]):
        return None
    later = numbers[-1] + gaps[0] * np.arange(1, steps + 1)
    if isinstance(index, pd.PeriodIndex):
        return pd.PeriodIndex.from_ordinals(later, freq=index.freqstr, name=index.name)
    labels: pd.Index[Any] = pd.Index(later, name=index.name)
    return labels
