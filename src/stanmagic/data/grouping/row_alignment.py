"""Lining up the variables that share a size, so that a row means the same in all of them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.data.draft import Draft
from stanmagic.data.grouping.same_rows import check_same_rows
from stanmagic.data.labels import Array, distinct, recode, row_names, to_label
from stanmagic.data.sources import earlier
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.given import Given, from_column
from stanmagic.data.spot_check import spot_check_of
from stanmagic.data.variables import Variable
from stanmagic.data.wording import counted, shown_all
from stanmagic.errors import DataError

BY_POSITION = "To go by position instead, pass its .to_numpy()."


def align_rows(draft: Draft, tables: tuple[Table, ...]) -> None:
    """Put each variable in the row order of its size's dataframe, or else of its first Series."""
    leading = dict.fromkeys(variable.leading for variable, _ in draft.supplied())
    for size in leading:
        if size is not None and size not in draft.keys:
            _align_size(draft, size, tables)
    for size, keys in draft.keys.items():
        for variable, given in draft.supplied():
            if variable.leading == size and given.table is None and given.index is not None:
                with draft.working_on(variable.name):
                    draft.given[variable.name] = _row_or_label(draft, variable, given, keys[0])


def _align_size(draft: Draft, size: str, tables: tuple[Table, ...]) -> None:
    members = [(v, given) for v, given in draft.supplied() if v.leading == size]
    home = _home([given for _, given in members], tables)
    if home is None:
        return
    for variable, given in members:
        with draft.working_on(variable.name):
            draft.given[variable.name] = _aligned(draft, variable, given, home)


def _home(members: list[Given], tables: tuple[Table, ...]) -> Table | None:
    used = [given.table for given in members if given.table is not None]
    if used:
        return next((table for table in tables if table in used), used[0])
    series = next((given for given in members if given.index is not None), None)
    if series is None or series.index is None:
        return None
    for table in tables:
        same_length = table.has_index and len(table) == len(series.index)
        if same_length and table.index.is_unique and _covers(series.index, table.index):
            return table
    return Table(series.origin, series.index)


def _covers(index: pd.Index[Any], wanted: pd.Index[Any]) -> bool:
    if index.nlevels != wanted.nlevels or not index.is_unique:
        return False
    return bool((index.get_indexer(wanted) >= 0).all())


def _aligned(draft: Draft, variable: Variable, given: Given, home: Table) -> Given:
    if given.table is home:
        return given
    if (by_columns := _by_named_index(draft, variable, given, home)) is not None:
        return by_columns
    same_length = len(given.data) == len(home)
    by_position = given.index is None or (given.table is not None and not given.table.has_index)
    if not same_length and (by_position or home.native is None):
        return given  # The sizes disagree, and that is what gets reported.
    # Two numberings from 0 of different lengths: one was filtered and renumbered, or is unrelated.
    if not same_length and _is_renumbered(given.index) and _is_renumbered(home.index):
        raise DataError(
            f"{given.origin} has {counted(len(given.data), 'row')}, but the other variables of "
            f"size {variable.leading} come from {home.title}, which has {len(home):,}. Both are "
            "numbered from 0, so nothing says which rows go together. Put them in one dataframe, "
            "or declare a size for each."
        )
    if given.index is not None and home.title == earlier.TITLE:  # It kept only the rows' names.
        given = replace(given, index=pd.Index(row_names(given.index)))
    if given.index is not None and not by_position and not given.index.equals(home.index):
        given = _reindexed(draft, variable, given, given.index, home)
    elif len(home) > 1 and (by_position or given.table is not None):
        how = "by position" if by_position or _is_renumbered(home.index) else "by index"
        draft.describe(variable.name, f"paired with {home.title} {how}")
    if given.table is not None:
        used = {column for each in draft.given.values() for column in each.columns}
        keys = {c for key in draft.labelled & draft.given.keys() for c in draft.given[key].columns}
        check_same_rows(given, given.table, home, used - keys)
    return replace(given, table=home, index=home.index, positions=None)


def _by_named_index(draft: Draft, variable: Variable, given: Given, home: Table) -> Given | None:
    """An index that is named after the dataframe's columns holds their values, not row numbers."""
    index = given.index
    if index is None or index.names == home.index.names:
        return None
    if not all(name is not None and str(name) in home for name in index.names):
        return None
    keys = [from_column(home, str(name)) for name in index.names]
    wanted = list(zip(*(map(to_label, key.data) for key in keys), strict=True))
    levels = [row_names(index.get_level_values(at)) for at in range(index.nlevels)]
    own = list(zip(*levels, strict=True))
    blank = np.logical_or.reduce([key.blank for key in keys])
    places = np.arange(len(own)) if own == wanted else recode(np.arange(len(home)), wanted, own)
    names = shown_all([str(name) for name in index.names])
    if own != wanted and (len(set(own)) < len(own) or ((places < 0) & ~blank).any()):
        raise DataError(
            f"{given.origin} is indexed by {names}, but does not have one value for each that "
            f"{home.title} has. {BY_POSITION}"
        )
    draft.describe(variable.name, f"matched to {home.title} by {names}")
    aligned = given.take(places).blanked(places < 0)
    return replace(aligned, table=home, index=home.index, positions=None)


def _is_renumbered(index: pd.Index[Any] | None) -> bool:
    return index is not None and index.equals(pd.RangeIndex(len(index)))


def _reindexed(
    draft: Draft, variable: Variable, given: Given, index: pd.Index[Any], home: Table
) -> Given:
    if not home.has_index:
        raise DataError(
            f"{given.origin} has a pandas index that is not 0, 1, 2, ... for the rows of "
            f"{home.title}, which has no index to align it with. {BY_POSITION}"
        )
    if not (index.is_unique and home.index.is_unique):
        raise DataError(
            f"{given.origin} cannot be aligned with {home.title}: their indexes differ, and one "
            f"repeats values. {BY_POSITION}"
        )
    comparable = index.nlevels == home.index.nlevels
    places = index.get_indexer(home.index) if comparable else np.full(len(home), -1)
    absent = places < 0
    # Equal lengths with different indexes is what a forgotten reset_index looks like.
    if absent.any() and (absent.all() or len(index) == len(home)):
        lacking = shown_all(row_names(home.index[absent]))
        raise DataError(
            f"{given.origin} is aligned with {home.title} by index, and has no entry for its "
            f"rows {lacking}. {BY_POSITION}"
        )
    draft.describe(variable.name, f"aligned with {home.title} by index")
    if extra := len(index) - int((~absent).sum()):
        draft.note(
            f"{variable.name}: {counted(extra, 'value')} of {given.origin} went unused, because "
            f"{home.title} has no row with that index."
        )
    aligned = given.take(places).blanked(absent)
    origin = f"{given.origin}, aligned by index," if absent.any() else given.origin
    return replace(aligned, origin=origin)


def _row_or_label(draft: Draft, variable: Variable, given: Given, key: tuple[str, ...]) -> Given:
    """A Series for `vector[J]` is indexed either by group or by row. Align it, if by row."""
    rows = draft.given.get(key[-1])
    if rows is None or rows.table is None or given.index is None:
        return given
    index, home = given.index, rows.table
    is_rows = index.equals(home.index) and index.names == home.index.names
    if index.names[-1] in (key[-1], variable.leading, *rows.columns) and not is_rows:
        return given
    if not (index.equals(home.index) or _covers(index, home.index)):
        return given
    codes, labels = rows.distinct
    own_codes, own_labels = distinct(index.to_numpy())
    if len(key) == 1 and set(labels) <= set(own_labels):
        if index.equals(home.index) and np.array_equal(
            recode(codes, labels, own_labels), own_codes
        ):
            return _aligned(draft, variable, given, home)
        if len(index) != len(home) or len(index) == len(labels):
            raise DataError(
                f"the index of {given.origin} could name the rows of {home.title} or the groups "
                f'of {key[-1]}. For groups, name the index: .rename_axis("{key[-1]}"). For rows, '
                "make it a column of the dataframe."
            )
    elif not index.equals(home.index) and len(index) != len(home):
        return given
    return _aligned(draft, variable, given, home)


def row_size(draft: Draft, name: str) -> str | None:
    """The size whose rows the given values run over: N, for a county's value on each house."""
    size, given = draft.variables[name].leading, draft.given.get(name)
    if size is None or size not in draft.keys:
        return size
    for key in draft.keys[size]:
        index = draft.given.get(key[0])
        if given and index and given.table is not None and given.table is index.table:
            return row_size(draft, key[0])
    return None


def record_rows(draft: Draft) -> None:
    for variable, given in draft.supplied():
        size = variable.leading
        is_new = size is not None and size not in draft.keys and size not in draft.rows
        if size and is_new and given.table is not None and given.index is not None:
            draft.rows[size] = row_names(given.index)
            if given.index.inferred_type not in ("integer", "string"):
                draft.indexes[size] = given.index
            if (kept := _rows_kept(given, given.table)) is not None:
                draft.kept[size] = kept
            if spot_check := spot_check_of(given.table):
                draft.spot_checks[size] = spot_check


def _rows_kept(given: Given, table: Table) -> Array | None:
    """Return which of the user's rows are left, if some were dropped."""
    is_whole = len(given.data) == len(table)
    if given.is_reordered or (given.positions is None and not is_whole):
        return None
    places = table.native_places if is_whole else table.native_places[given.positions]
    kept = np.zeros(table.n_native_rows, bool)
    kept[places] = True
    return None if kept.all() else kept
