"""What the user supplied for one variable, before it is converted to the declared type."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from stanmagic.data.labels import Array, Path, distinct, recode, to_label
from stanmagic.data.readings import Columns, Label, Reading
from stanmagic.data.sources.frames import Table, common_form, is_column, is_frame, plain_array
from stanmagic.data.wording import LISTED, listing, shown, shown_all
from stanmagic.errors import DataError


@dataclass(frozen=True)
class LabelledAxis:
    """The labels along an axis other than the first."""

    labels: tuple[Label, ...]
    # Columns listed one by one are "typed": their order is the user's own choice.
    source: Literal["typed", "columns", "index"]


@dataclass(frozen=True, eq=False)
class Supplied:
    """Values with their origin. `data` may be the user's own memory, and is never written to."""

    data: Array
    origin: str  # For messages, as in 'column "y"'.
    index: pd.Index[Any] | None = None  # Names the first axis; None for a plain array.
    table: Table | None = None  # Set when the first axis runs over this table's rows.
    positions: Array | None = None  # Which of the table's rows, when not all.
    is_reordered: bool = False  # Whether `take` changed the order of the rows.
    later_axes: tuple[LabelledAxis | None, ...] = ()
    axis_names: tuple[object, ...] = ()  # xarray's dims, or the names of an index and its columns.
    categories: tuple[Label, ...] | None = None
    ordered: bool = False
    paths: tuple[Path, ...] | None = None  # Set when `data` are codes already: what they stand for.
    native_names: tuple[str, ...] = ()  # The name of a Series, or a dataframe's column names.
    columns: tuple[str, ...] = ()  # The table's columns that it was made from.
    expression: str | None = None
    reading: Reading | None = None
    # Computes the expression afresh, given a table and the rows that are left of it.
    recompute: Callable[[Table, Array], Supplied | None] | None = None

    @property
    def stacked(self) -> tuple[Label, ...]:
        """The names along the second axis."""
        return self.later_axes[0].labels if self.later_axes and self.later_axes[0] else ()

    @cached_property
    def distinct(self) -> tuple[Array, list[Label]]:
        """Each element's place among the distinct labels (-1 if blank), and those labels."""
        return distinct(self.data)

    @cached_property
    def blank(self) -> Array:
        """A mask of the missing values."""
        if self.data.dtype.kind == "O":
            return np.asarray(self.distinct[0] < 0)
        return np.asarray(pd.isna(self.data))

    @cached_property
    def is_numeric(self) -> bool:
        if self.data.dtype.kind != "O":
            return self.data.dtype.kind in "bifc"
        inferred = pd.api.types.infer_dtype(self.data[~self.blank])
        return inferred in ("integer", "boolean", "floating", "mixed-integer-float", "empty")

    @property
    def is_constant(self) -> bool:
        return len(self.distinct[1]) == 1 and not self.blank.any()

    @property
    def column(self) -> str | None:
        """The name of the column, if the values are one column unchanged."""
        return self.columns[0] if len(self.columns) == 1 and not self.expression else None

    def take(self, rows: Array) -> Supplied:
        positions = np.arange(len(self.data)) if self.positions is None else self.positions
        index = None if self.index is None else self.index[rows]
        return replace(
            self,
            data=self.data[rows],
            index=index,
            positions=positions[rows],
            is_reordered=self.is_reordered or bool((np.diff(rows) < 0).any()),
        )

    def blanked(self, rows: Array) -> Supplied:
        """Return a copy in which these rows are missing."""
        if not rows.any():
            return self
        data = self.data.copy() if self.data.dtype.kind in "Mm" else self.data.astype(object)
        data[rows] = None
        return replace(self, data=plain_array(data))

    def where(self, wrong: Array) -> str:
        """Write the places that `wrong` marks, with a leading space: ' in rows 3 and 7'."""
        if wrong.ndim == 0:
            return ""
        if self.index is None:
            places = [",".join(map(str, at + 1)) for at in np.argwhere(wrong)[:LISTED]]
            total = int(wrong.sum())
            listed = listing([f"[{place}]" for place in places], total)
            return f" at element{'s' if total > 1 else ''} {listed} (counting from 1)"
        rows = self.index[any_in_row(wrong)]
        listed = listing([shown(to_label(row)) for row in rows[:LISTED]], len(rows))
        return f" in row{'s' if len(rows) > 1 else ''} {listed}"

    def describe_first(self, wrong: Array) -> str:
        """Write the first value that `wrong` marks, and all the places."""
        count = int(wrong.sum())
        others = "" if count == 1 else " and others like it"
        return f"{shown(self.data[wrong][0])}{others}{self.where(wrong)}"


def any_in_row(marks: Array) -> Array:
    """Return which rows have any element marked."""
    return np.asarray(marks.any(axis=tuple(range(1, marks.ndim))))


def from_column(table: Table, name: str) -> Supplied:
    supplied = from_value(table.column(name), f'column "{name}"')
    return replace(supplied, table=table, columns=(name,), reading=Columns((name,)))


def from_columns(table: Table, names: Sequence[str]) -> Supplied:
    origin = "columns " + shown_all(names)
    reading = Columns(tuple(names))
    if not names:
        return Supplied(
            np.zeros((len(table), 0)), "no columns", table.index, table, reading=reading
        )
    supplied = stack([from_column(table, name) for name in names], names, origin)
    return replace(supplied, table=table, columns=tuple(names), reading=reading)


def stack(parts: Sequence[Supplied], names: Sequence[str], origin: str) -> Supplied:
    """Put columns side by side. A single number is repeated down its column."""
    columns = [part for part in parts if part.data.ndim]
    indexes = [part.index for part in columns if part.index is not None]
    if any(part.data.shape != columns[0].data.shape[:1] for part in columns) or not all(
        index.equals(indexes[0]) for index in indexes
    ):
        raise DataError(f"the parts of {origin} are not single columns with the same rows.")
    arrays = np.broadcast_arrays(*(part.data for part in parts))
    if not all(array.dtype.kind in "bifc" for array in arrays):
        arrays = tuple(pd.Series(array).to_numpy(object) for array in arrays)
    shared = len({part.categories for part in parts}) == 1
    return Supplied(
        np.stack(arrays, axis=1),
        origin,
        indexes[0] if indexes else None,
        categories=parts[0].categories if shared else None,
        ordered=shared and all(part.ordered for part in parts),
        later_axes=(LabelledAxis(tuple(names), "typed"),) if names else (),
    )


def from_value(value: Any, origin: str) -> Supplied:
    """Read any Python object that can stand for a Stan variable."""
    if isinstance(value, Supplied):
        return value
    if is_column(value):
        index = value.index if isinstance(value, pd.Series) else None
        name = getattr(value, "name", None)
        supplied = _from_series(common_form(value), origin, index)
        return replace(supplied, native_names=() if name is None else (str(name),))
    if is_frame(value):
        return _from_frame(value, origin)
    if hasattr(value, "dims") and hasattr(value, "indexes") and hasattr(value, "ndim"):
        return _from_xarray(value, origin)
    if isinstance(value, type({}.values())):
        value = list(value)
    if isinstance(value, list | tuple) and any(
        isinstance(item, pd.Series | pd.DataFrame) for item in value
    ):
        return _from_labelled_items(value, origin)
    return Supplied(_to_array(value, origin), origin)


def _from_frame(frame: Any, origin: str) -> Supplied:
    table = Table.of(frame, origin)
    names = list(map(str, frame.columns)) if table.has_index else table.names
    is_nested = table.has_index and frame.columns.nlevels > 1
    labels = tuple(map(to_label, frame.columns) if is_nested else names)
    return replace(
        from_columns(table, names),
        origin=origin,
        index=table.index if table.has_index else None,
        table=None,
        later_axes=(LabelledAxis(labels, "columns"),) if labels else (),
        native_names=tuple(names),
        axis_names=(frame.index.name, frame.columns.name) if table.has_index else (),
        columns=(),
        reading=None,
    )


def _from_xarray(array: Any, origin: str) -> Supplied:
    first, *later = [array.indexes.get(dim) for dim in array.dims] or [None]
    axes = [None if at is None else LabelledAxis(tuple(map(to_label, at)), "index") for at in later]
    return Supplied(
        _to_array(array, origin), origin, first, later_axes=tuple(axes), axis_names=array.dims
    )


def _from_labelled_items(items: Sequence[Any], origin: str) -> Supplied:
    """Read a list of Series or dataframes. An axis has labels if they all have the same ones."""
    parts = [from_value(item, origin) for item in items]
    arrays = [part.data for part in parts]
    axes: list[LabelledAxis | None] = []
    for at, labels in enumerate(zip(*map(_labels_by_axis, parts), strict=False)):
        first = labels[0]
        if all(item_labels == first for item_labels in labels):
            axes.append(LabelledAxis(first, "index"))
        elif all(
            len(set(item_labels)) == len(item_labels) and set(item_labels) == set(first)
            for item_labels in labels
        ):
            orders = [recode(np.arange(len(first)), first, item_labels) for item_labels in labels]
            arrays = [array.take(order, at) for array, order in zip(arrays, orders, strict=True)]
            axes.append(LabelledAxis(first, "index"))
        elif len(set().union(*labels)) == sum(len(set(item_labels)) for item_labels in labels):
            axes.append(None)  # Different rows of one dataframe, such as each group's.
        else:
            raise DataError(
                f"the items of {origin} share some labels and not others, so they cannot be lined "
                "up. Give them the same labels, or to go by position, pass each one's .to_numpy()."
            )
    return Supplied(_to_array(arrays, origin), origin, later_axes=tuple(axes))


def _labels_by_axis(supplied: Supplied) -> list[tuple[Label, ...]]:
    first = () if supplied.index is None else tuple(map(to_label, supplied.index))
    return [first, supplied.stacked][: supplied.data.ndim]


def _from_series(series: pd.Series[Any], origin: str, index: pd.Index[Any] | None) -> Supplied:
    if not isinstance(series.dtype, pd.CategoricalDtype):
        return Supplied(_spread_lists(series.to_numpy(), origin), origin, index)
    kinds = series.cat.categories
    codes = series.cat.codes.to_numpy()
    values = plain_array(kinds.to_numpy()) if len(kinds) else np.zeros(1)
    labels = tuple(dict.fromkeys(label for label in map(to_label, kinds) if label != ""))
    supplied = Supplied(
        values[codes], origin, index, categories=labels, ordered=bool(series.cat.ordered)
    )
    return supplied.blanked(codes < 0)


def _spread_lists(values: Array, origin: str) -> Array:
    """Turn a column whose cells are lists into an array with one more axis."""
    if values.dtype.kind != "O" or pd.api.types.infer_dtype(values) == "string":
        return values
    first = next((cell for cell in values if isinstance(cell, list | np.ndarray)), None)
    if first is None:
        return _numbers_or_labels(values, origin)
    gap = np.full(_to_array([first], origin).shape[1:], np.nan)
    blank = pd.isna(values)
    cells = [gap if empty else cell for cell, empty in zip(values, blank, strict=True)]
    return _to_array(cells, origin)


def _to_array(value: Any, origin: str) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        return plain_array(np.where(np.ma.getmaskarray(value), np.array(None), value.data))
    if hasattr(value, "__array__") and not isinstance(value, type):
        return _numbers_or_labels(plain_array(np.asarray(value)), origin)
    if not isinstance(value, list | tuple | range):
        single = np.empty((), object)
        single[()] = value
        return _numbers_or_labels(plain_array(single), origin)
    uneven = DataError(
        f"{origin} has rows of different lengths. Stan's arrays are rectangular: put the values "
        "in one long column, with a second column that says which group each belongs to."
    )
    try:
        # Objects first: NumPy would otherwise turn [1, "n/a"] into two strings.
        cells = np.array([_unmasked(item) for item in value], dtype=object)
    except ValueError:
        raise uneven from None
    kinds = set(map(type, cells.ravel()))
    if np.ndarray in kinds:
        cells = np.frompyfunc(lambda cell: np.asarray(cell)[()], 1, 1)(cells)
        kinds = set(map(type, cells.ravel()))
    if any(issubclass(kind, list | tuple | np.ndarray | pd.Series) for kind in kinds):
        raise uneven
    return _numbers_or_labels(plain_array(cells), origin)


def _unmasked(item: object) -> object:
    """Return an array as a list, since NumPy would not look into its mask or nested cells."""
    if not isinstance(item, np.ndarray) or item.dtype.kind in "Mm":
        return item
    return [_unmasked(cell) for cell in item] if item.dtype.kind == "O" else item.tolist()


def _numbers_or_labels(data: Array, origin: str) -> Array:
    """Return the data, or raise if they hold what can be neither a number nor a label."""
    if data.dtype.kind == "V":
        raise DataError(f"{origin} is a record array. Give one of its fields.")
    if data.dtype.kind != "O":
        return data
    for kind in set(map(type, data.ravel())):
        if issubclass(kind, Mapping | set | frozenset) or kind.__hash__ is None:
            raise DataError(
                f"{origin} holds a {kind.__name__}. Give numbers, a list or an array; for values "
                "by group label, a pd.Series."
            )
    return data
