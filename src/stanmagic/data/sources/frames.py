"""Dataframes of any library, read one column at a time into one common form."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals import dependencies as libraries

from stanmagic.errors import DataError

LARGEST_EXACT_FLOAT = 2**53


class Table:
    """A dataframe's rows and columns. Named levels of a pandas index count as columns."""

    def __init__(self, title: str, index: pd.Index[Any], native: object = None) -> None:
        self.title = title
        self.index = index
        self.native = native
        self.n_native_rows, self.native_places = len(index), np.arange(len(index))
        self._readers: dict[str, list[Callable[[], object]]] = defaultdict(list)

    @classmethod
    def of(cls, native: Any, title: str) -> Table:
        """Return the table of a dataframe of any library. `title` names it in messages."""
        if isinstance(native, pd.DataFrame):
            return cls._of_pandas(native, title)
        frame = eager(native)
        table = cls(title, pd.RangeIndex(len(frame)), native)
        for name in frame.columns:
            table._readers[name].append(partial(frame.get_column, name))
        return table

    @classmethod
    def of_readers(
        cls, title: str, index: pd.Index[Any], readers: Mapping[str, Callable[[], object]]
    ) -> Table:
        """Return a table whose columns are computed by these functions, when they are read."""
        table = cls(title, index, pd.DataFrame(index=index))
        table._readers.update({name: [reader] for name, reader in readers.items()})
        return table

    @classmethod
    def _of_pandas(cls, frame: pd.DataFrame, title: str) -> Table:
        table = cls(title, frame.index, frame)
        for at, name in enumerate(frame.columns):
            table._readers[str(name)].append(partial(frame.iloc.__getitem__, (slice(None), at)))
        for at, level in enumerate(frame.index.names):
            if level is not None and str(level) not in table:
                table._readers[str(level)].append(partial(frame.index.get_level_values, at))
        return table

    @property
    def names(self) -> list[str]:
        return list(self._readers)

    @property
    def single_names(self) -> list[str]:
        """The names that only one column has."""
        return [name for name, readers in self._readers.items() if len(readers) == 1]

    @property
    def has_index(self) -> bool:
        """Whether rows have names of their own, and not only positions."""
        return self.native is None or isinstance(self.native, pd.DataFrame)

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __bool__(self) -> bool:
        return True  # Even with no rows.

    def __len__(self) -> int:
        return len(self.index)

    def column(self, name: str) -> pd.Series[Any]:
        first, *others = self._readers[name]
        if others:
            raise DataError(
                f'{self.title} has {len(others) + 1} columns named "{name}". Rename or drop '
                "all but one."
            )
        return common_form(first()).set_axis(self.index).rename(name)

    def take(self, rows: np.ndarray[Any, Any]) -> Table:
        table = Table(self.title, self.index[rows], self.native)
        table.n_native_rows, table.native_places = self.n_native_rows, self.native_places[rows]
        for name in self._readers:
            table._readers[name].append(partial(self._rows_of, name, rows))
        return table

    def places_of(self, index: pd.Index[Any]) -> np.ndarray[Any, Any] | None:
        """Return the rows that have these index values, or None unless each is there once."""
        if self.index.equals(index):
            return np.arange(len(index))
        if not self.index.is_unique or self.index.nlevels != index.nlevels:
            return None
        places = self.index.get_indexer(index)
        return places if (places >= 0).all() else None

    def _rows_of(self, name: str, rows: np.ndarray[Any, Any]) -> pd.Series[Any]:
        return self.column(name).iloc[rows]

    def near_names(self, name: str) -> list[str]:
        """Return the columns that `loose` cannot tell from this name."""
        return [column for column in self._readers if loose(column) == loose(name)]


def table_of(data: object) -> Table:
    """Return the table of a dataframe, or of a dict of its columns."""
    if isinstance(data, Mapping):
        is_one_row = not any(map(np.ndim, data.values()))
        try:
            data = pd.DataFrame([dict(data)] if is_one_row else dict(data))
        except ValueError as error:
            raise DataError(f"The dict does not hold columns of one length: {error}.") from None
    if not is_frame(data):
        raise DataError(f"A formula needs a dataframe, and was given a {type(data).__name__}.")
    return Table.of(data, "the dataframe")


def loose(name: str) -> str:
    """Return a name in lower case and trimmed, with _ for each space, dot and dash."""
    return re.sub(r"[\s.\-]", "_", name.strip().casefold())


def is_frame(value: object) -> bool:
    if type(value) in (dict, np.ndarray, int, float):  # Asking narwhals takes far longer.
        return False
    return isinstance(value, pd.DataFrame) or isinstance(
        _wrapped(value), nw.DataFrame | nw.LazyFrame
    )


def is_column(value: object) -> bool:
    return (
        isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray | nw.Series)
        or libraries.is_polars_series(value)
        or _is_arrow_column(value)
    )


def eager(native: Any) -> nw.DataFrame[Any]:
    """Return a dataframe of any library as a narwhals one, computed if it was lazy."""
    frame = _wrapped(native)
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def _wrapped(value: Any) -> Any:
    try:
        return nw.from_native(value, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"The dataframe repeats a column name. Rename one. {error}") from None


def _is_arrow_column(value: object) -> bool:
    arrow = libraries.get_pyarrow()
    return arrow is not None and isinstance(value, arrow.Array | arrow.ChunkedArray)


def common_form(column: Any) -> pd.Series[Any]:
    """Return a column as a Series of 64-bit numbers, booleans, dates, categories or objects.

    Narrow and nullable types go, so that `floor - 1` cannot wrap around in one library only.
    """
    series = _to_pandas(column)
    kind = series.dtype.kind
    if isinstance(series.dtype, pd.ArrowDtype):
        return common_form(series.array.__arrow_array__()).set_axis(series.index)
    if isinstance(series.dtype, pd.CategoricalDtype) or kind in "Mm":
        return series
    if isinstance(series.dtype, pd.StringDtype):
        texts = _texts(*series.factorize())
        return pd.Series(texts, index=series.index, dtype=texts.dtype, name=series.name)
    values = series.to_numpy(object if kind in "biu" and series.hasnans else None)
    values = plain_array(values)
    return pd.Series(values, index=series.index, dtype=values.dtype, name=series.name)


def _to_pandas(column: Any) -> pd.Series[Any]:
    if isinstance(column, nw.Series):
        column = column.to_native()
    if _is_arrow_column(column):
        return column.to_pandas(integer_object_nulls=True, date_as_object=False)  # type: ignore[no-any-return]
    if not libraries.is_polars_series(column):
        return column if isinstance(column, pd.Series) else pd.Series(column)
    # Polars' own to_pandas needs pyarrow, which may not be installed.
    column = nw.from_native(column, series_only=True)
    dtype = column.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Series(_categorical(column))
    if dtype in (nw.String, nw.Categorical):
        # A polars Categorical has no order of its own, so it is plain text.
        text = column.cast(nw.String)
        coded = _categorical(text.cast(nw.Enum(text.drop_nulls().unique().to_list())))
        return pd.Series(_texts(coded.codes, coded.categories), dtype=object)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.Series(column.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    if dtype.is_float() or dtype in (nw.Date, nw.Datetime, nw.Duration):
        return pd.Series(column.to_numpy())
    if dtype in (nw.Int64, nw.Boolean) and not column.null_count():
        return pd.Series(column.to_numpy())
    return pd.Series(column.to_list(), dtype=object)


def _categorical(enum: Any) -> pd.Categorical[Any]:
    codes = nw.from_native(enum.to_native().to_physical(), series_only=True)
    places = codes.cast(nw.Int64).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(places, pd.Index(enum.dtype.categories), ordered=True)


def _texts(codes: np.ndarray[Any, Any], texts: Any) -> np.ndarray[Any, Any]:
    """Return the text for each code. Rows with the same text share one Python string."""
    return np.append(texts.to_numpy(object), np.array(None)).take(codes)


def plain_array(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Return text as objects, and numbers in 64 bits with NaN for a blank if that loses nothing."""
    kind = values.dtype.kind
    if kind in "US":
        return values.astype(str).astype(object)
    if kind == "u" and values.size and values.max() > np.iinfo(np.int64).max:
        return values.astype(object)
    if kind in "iufc":
        widest = {"f": np.float64, "c": np.complex128}.get(kind, np.int64)
        return values.astype(widest, copy=False)
    return _numbers_among_objects(values) if kind in "OT" else values


def _numbers_among_objects(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Return an array of objects as numbers, if all are numbers and none would be rounded."""
    values = values.astype(object, copy=False)
    inferred = pd.api.types.infer_dtype(values.ravel(), skipna=True)
    if inferred == "string":
        return values
    blank = pd.isna(values)
    present = values[~blank]
    if inferred == "boolean":
        return values if blank.any() else values.astype(bool)
    if inferred == "decimal":
        present = present.astype(float)
    elif not all(issubclass(kind, _NUMBERS) for kind in set(map(type, present))):
        return values
    numbers = np.array(present.tolist())
    if numbers.dtype.kind not in "bifc" or (inferred == "integer" and numbers.dtype.kind != "i"):
        return values
    if not blank.any():
        return plain_array(numbers.reshape(values.shape))
    if numbers.dtype.kind == "i" and np.abs(numbers).max() > LARGEST_EXACT_FLOAT:
        return values
    filled = np.full(values.shape, np.nan, np.result_type(numbers, float))
    filled[~blank] = numbers
    return filled


_NUMBERS = (int, float, complex, np.number, np.bool_)
