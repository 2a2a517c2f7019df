"""Lines up the variables that share a size, so that a row means the same in all of them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.data.draft import BindingDraft
from stanmagic.data.grouping.same_rows import check_same_rows
from stanmagic.data.labels import Array, distinct, recode, row_names, to_label
from stanmagic.data.sources import earlier
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import Supplied, from_column
from stanmagic.data.spot_check import spot_check_of
from stanmagic.data.variables import Variable
from stanmagic.data.wording import counted, shown_all
from stanmagic.errors import DataError

BY_POSITION = "To go by position instead, pass its .to_numpy()."


def align_rows(draft: BindingDraft, tables: tuple[Table, ...]) -> None:
    """Put each variable in the row order of its size's dataframe, or else of its first Series."""
    leading = dict.fromkeys(variable.leading for variable, _ in draft.supplied_variables())
    for size in leading:
        if size is not None and size not in draft.group_keys:
            _align_size(draft, size, tables)
    for size, keys in draft.group_keys.items():
        for variable, supplied in draft.supplied_along(size):
            if supplied.table is None and supplied.index is not None:
                with draft.working_on(variable.name):
                    draft.supplied[variable.name] = _row_or_label(
                        draft, variable, supplied, keys[0]
                    )


def _align_size(draft: BindingDraft, size: str, tables: tuple[Table, ...]) -> None:
    members = draft.supplied_along(size)
    home = _home([supplied for _, supplied in members], tables)
    if home is None:
        return
    for variable, supplied in members:
        with draft.working_on(variable.name):
            draft.supplied[variable.name] = _aligned(draft, variable, supplied, home)


def _home(members: list[Supplied], tables: tuple[Table, ...]) -> Table | None:
    """Return the table whose order of rows these variables follow, or None if none has rows."""
    used = [supplied.table for supplied in members if supplied.table is not None]
    if used:
        return next((table for table in tables if table in used), used[0])
    series = next((supplied for supplied in members if supplied.index is not None), None)
    if series is None or series.index is None:
        return None
    for table in tables:
        same_length = table.has_index and len(table) == len(series.index)
        if same_length and table.index.is_unique and _covers(series.index, table.index):
            return table
    return Table(series.origin, series.index)


def _covers(index: pd.Index[Any], wanted: pd.Index[Any]) -> bool:
    """Return whether `index` has each of `wanted`, and repeats nothing."""
    if index.nlevels != wanted.nlevels or not index.is_unique:
        return False
    return bool((index.get_indexer(wanted) >= 0).all())


def _aligned(draft: BindingDraft, variable: Variable, supplied: Supplied, home: Table) -> Supplied:
    """Return the values in the order of the rows of `home`."""
    if supplied.table is home:
        return supplied
    if (by_columns := _by_named_index(draft, variable, supplied, home)) is not None:
        return by_columns
    same_length = len(supplied.data) == len(home)
    by_position = supplied.index is None or (
        supplied.table is not None and not supplied.table.has_index
    )
    if not same_length and (by_position or home.native is None):
        return supplied  # The sizes disagree, and that is what gets reported.
    # Two numberings from 0 of different lengths: one was filtered and renumbered, or is unrelated.
    if not same_length and _is_renumbered(supplied.index) and _is_renumbered(home.index):
        raise DataError(
            f"{supplied.origin} has {counted(len(supplied.data), 'row')}, but the other variables "
            f"of size {variable.leading} come from {home.title}, which has {len(home):,}. Both are "
            "numbered from 0, so nothing says which rows go together. Put them in one dataframe, "
            "or declare a size for each."
        )
    if supplied.index is not None and home.title == earlier.TITLE:  # It kept only the rows' names.
        supplied = replace(supplied, index=pd.Index(row_names(supplied.index)))
    if supplied.index is not None and not by_position and not supplied.index.equals(home.index):
        supplied = _reindexed(draft, variable, supplied, supplied.index, home)
    elif len(home) > 1 and (by_position or supplied.table is not None):
        how = "by position" if by_position or _is_renumbered(home.index) else "by index"
        draft.add_coding(variable.name, f"paired with {home.title} {how}")
    if supplied.table is not None:
        used = {column for other in draft.supplied.values() for column in other.columns}
        keys = {
            c for key in draft.labelled & draft.supplied.keys() for c in draft.supplied[key].columns
        }
        check_same_rows(supplied, supplied.table, home, used - keys)
    return replace(supplied, table=home, index=home.index, positions=None)


def _by_named_index(
    draft: BindingDraft, variable: Variable, supplied: Supplied, home: Table
) -> Supplied | None:
    """Align values whose index is named after columns of `home`, or return None.

    Such an index holds those columns' values, and not row numbers.
    """
    index = supplied.index
    if index is None or index.names == home.index.names:
        return None
    if not all(name is not None and str(name) in home for name in index.names):
        return None
    keys = [from_column(home, str(name)) for name in index.names]
    wanted = list(zip(*(map(to_label, key.data) for key in keys), strict=True))
    levels = [row_names(index.get_level_values(at)) for at in range(index.nlevels)]
    index_values = list(zip(*levels, strict=True))
    blank = np.logical_or.reduce([key.blank for key in keys])
    places = (
        np.arange(len(index_values))
        if index_values == wanted
        else recode(np.arange(len(home)), wanted, index_values)
    )
    names = shown_all([str(name) for name in index.names])
    if index_values != wanted and (
        len(set(index_values)) < len(index_values) or ((places < 0) & ~blank).any()
    ):
        raise DataError(
            f"{supplied.origin} is indexed by {names}, but does not have one value for each that "
            f"{home.title} has. {BY_POSITION}"
        )
    draft.add_coding(variable.name, f"matched to {home.title} by {names}")
    aligned = supplied.take(places).blanked(places < 0)
    return replace(aligned, table=home, index=home.index, positions=None)


def _is_renumbered(index: pd.Index[Any] | None) -> bool:
    return index is not None and index.equals(pd.RangeIndex(len(index)))


def _reindexed(
    draft: BindingDraft, variable: Variable, supplied: Supplied, index: pd.Index[Any], home: Table
) -> Supplied:
    if not home.has_index:
        raise DataError(
            f"{supplied.origin} has a pandas index that is not 0, 1, 2, ... for the rows of "
            f"{home.title}, which has no index to align it with. {BY_POSITION}"
        )
    if not (index.is_unique and home.index.is_unique):
        raise DataError(
            f"{supplied.origin} cannot be aligned with {home.title}: their indexes differ, and one "
            f"repeats values. {BY_POSITION}"
        )
    comparable = index.nlevels == home.index.nlevels
    places = index.get_indexer(home.index) if comparable else np.full(len(home), -1)
    absent = places < 0
    # Equal lengths with different indexes is what a forgotten reset_index looks like.
    if absent.any() and (absent.all() or len(index) == len(home)):
        lacking = shown_all(row_names(home.index[absent]))
        raise DataError(
            f"{supplied.origin} is aligned with {home.title} by index, and has no entry for its "
            f"rows {lacking}. {BY_POSITION}"
        )
    draft.add_coding(variable.name, f"aligned with {home.title} by index")
    if extra := len(index) - int((~absent).sum()):
        draft.note(
            f"{variable.name}: {counted(extra, 'value')} of {supplied.origin} went unused, because "
            f"{home.title} has no row with that index."
        )
    aligned = supplied.take(places).blanked(absent)
    origin = f"{supplied.origin}, aligned by index," if absent.any() else supplied.origin
    return replace(aligned, origin=origin)


def _row_or_label(
    draft: BindingDraft, variable: Variable, supplied: Supplied, key: tuple[str, ...]
) -> Supplied:
    """Align a Series for `vector[J]` if it is indexed by row. Leave one indexed by group."""
    rows = draft.supplied.get(key[-1])
    if rows is None or rows.table is None or supplied.index is None:
        return supplied
    index, home = supplied.index, rows.table
    is_rows = index.equals(home.index) and index.names == home.index.names
    if index.names[-1] in (key[-1], variable.leading, *rows.columns) and not is_rows:
        return supplied
    if not (index.equals(home.index) or _covers(index, home.index)):
        return supplied
    codes, labels = rows.distinct
    own_codes, own_labels = distinct(index.to_numpy())
    if len(key) == 1 and set(labels) <= set(own_labels):
        if index.equals(home.index) and np.array_equal(
            recode(codes, labels, own_labels), own_codes
        ):
            return _aligned(draft, variable, supplied, home)
        if len(index) != len(home) or len(index) == len(labels):
            raise DataError(
                f"the index of {supplied.origin} could name the rows of {home.title} or the groups "
                f'of {key[-1]}. For groups, name the index: .rename_axis("{key[-1]}"). For rows, '
                "make it a column of the dataframe."
            )
    elif not index.equals(home.index) and len(index) != len(home):
        return supplied
    return _aligned(draft, variable, supplied, home)


def row_size(draft: BindingDraft, name: str) -> str | None:
    """Return the size whose rows the values run over: N, for a county's value on each house."""
    size, supplied = draft.variables[name].leading, draft.supplied.get(name)
    if size is None or size not in draft.group_keys:
        return size
    for key in draft.group_keys[size]:
        index = draft.supplied.get(key[0])
        if supplied and index and supplied.table is not None and supplied.table is index.table:
            return row_size(draft, key[0])
    return None


def record_rows(draft: BindingDraft) -> None:
    """Record the names of each size's rows, and which of the dataframe's rows they are."""
    for variable, supplied in draft.supplied_variables():
        size = variable.leading
        is_new = size is not None and size not in draft.group_keys and size not in draft.rows
        if size and is_new and supplied.table is not None and supplied.index is not None:
            draft.rows[size] = row_names(supplied.index)
            if supplied.index.inferred_type not in ("integer", "string"):
                draft.indexes[size] = supplied.index
            if (is_kept := _rows_kept(supplied, supplied.table)) is not None:
                draft.is_row_kept[size] = is_kept
            if spot_check := spot_check_of(supplied.table):
                draft.spot_checks[size] = spot_check


def _rows_kept(supplied: Supplied, table: Table) -> Array | None:
    """Return which of the user's rows are left, if some were dropped."""
    is_whole = len(supplied.data) == len(table)
    if supplied.is_reordered or (supplied.positions is None and not is_whole):
        return None
    places = table.native_places if is_whole else table.native_places[supplied.positions]
    is_kept = np.zeros(table.n_native_rows, bool)
    is_kept[places] = True
    return None if is_kept.all() else is_kept
