"""Group-level values: one for each group, found by the group's label and never by position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stanmagic.data.draft import BindingDraft
from stanmagic.data.labels import Array, Path, nest, path_labels, recode
from stanmagic.data.readings import Label
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import Supplied, any_in_row, from_column, from_value
from stanmagic.data.variables import Variable
from stanmagic.data.wording import counted, listing, shown, shown_all
from stanmagic.errors import DataError


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups that one size counts, in order."""

    size: str
    paths: list[Path]
    labels: list[Label]
    keys: Mapping[
        str, tuple[Supplied, ...]
    ]  # By index variable: the columns that name a row's group.
    is_coded: bool  # False when the user's own integers are the codes.


def place_by_group(
    draft: BindingDraft, variable: Variable, supplied: Supplied, grouping: Grouping
) -> Supplied:
    """Return the values of a variable such as `vector[J] u`, in the order of the groups."""
    if supplied.index is None:
        return _in_label_order(draft, variable, supplied, grouping)
    keys_in_table = [
        key for key in grouping.keys.values() if key[0].table is supplied.table is not None
    ]
    if len(keys_in_table) > 1 or (keys_in_table and keys_in_table[0][0].data.ndim > 1):
        raise DataError(
            f"each row of {supplied.origin} has more than one of the {grouping.size} groups, so "
            "its value could belong to either. Move that column to a second dataframe with one row "
            "for each group."
        )
    key = keys_in_table[0] if keys_in_table else _find_key(draft, supplied, grouping)
    codes, unknown_labels = _locate(key, grouping)
    chosen = _one_row_each(supplied, key, codes, grouping, unknown_labels)
    if unknown_labels:
        draft.note(
            f"{variable.name}: {supplied.origin} also has values for {shown_all(unknown_labels)}. "
            "No row of the data is in such a group, so they were not used."
        )
    how = "the same on all rows of a group" if keys_in_table else "matched by label"
    draft.add_coding(variable.name, f"one value for each of the {grouping.size} groups, {how}")
    draft.per_group[variable.name] = grouping.size
    return replace(supplied.take(chosen), index=pd.Index(grouping.labels, dtype=object), table=None)


def _in_label_order(
    draft: BindingDraft, variable: Variable, supplied: Supplied, grouping: Grouping
) -> Supplied:
    """Take a plain array to be in the groups' order, or raise if it could be in the rows'."""
    count = len(grouping.paths)
    if not grouping.is_coded or len(supplied.data) != count:
        return supplied
    for key in grouping.keys.values():
        if key[0].data.shape == (count,):
            codes = _locate(key, grouping)[0]
            if len(set(codes)) == count and (supplied.data[codes] != supplied.data).any():
                raise DataError(
                    f"there are as many groups as rows, so {supplied.origin} could follow the "
                    f"order of the rows or that of the labels ({shown_all(grouping.labels)}). Make "
                    "it a column of the dataframe, or a pandas Series indexed by label."
                )
    draft.note(
        f"{variable.name}: {supplied.origin} has no labels, so it was taken by position, as "
        f"{shown_all(grouping.labels)}."
    )
    draft.add_coding(variable.name, f"by position, in the order of the {grouping.size} groups")
    return supplied


def _find_key(draft: BindingDraft, supplied: Supplied, grouping: Grouping) -> Sequence[Supplied]:
    """Return the columns, or the index, that say which group each value is for."""
    assert supplied.index is not None
    levels = [
        from_value(supplied.index.get_level_values(at), "its index")
        for at in range(supplied.index.nlevels)
    ]
    name, key = next(iter(grouping.keys.items()))
    wanted = [part.column or name for part in key]
    if supplied.table is None:
        if set(supplied.index.names) == set(wanted):
            return [levels[supplied.index.names.index(column)] for column in wanted]
        if _may_be_row_numbers(supplied, grouping):
            raise DataError(
                f"{supplied.origin} is indexed by {shown_all(supplied.index.tolist())}, which may "
                f"be row numbers and not groups. Pass a dataframe that also has {listing(wanted)}. "
                f'If they are the groups, name the index: .rename_axis("{wanted[-1]}"). If the '
                f"values are in the order {shown_all(grouping.labels)}, pass its .to_numpy()."
            )
        return levels
    key_columns = _named_key(supplied.table, grouping) or _key_by_content(
        supplied.table, levels, grouping
    )
    if not key_columns:
        raise DataError(
            f"{supplied.origin} is matched to the {grouping.size} groups by label, but "
            f"{supplied.table.title} has no column {shown_all(wanted)} to match by. Add it, or "
            "rename the column that holds the labels."
        )
    if any(part.column not in wanted for part in key_columns):
        columns = listing([part.origin for part in key_columns])
        draft.note(f"The groups of {supplied.table.title} were recognised by {columns}.")
    return [
        part if supplied.positions is None else part.take(supplied.positions)
        for part in key_columns
    ]


def _may_be_row_numbers(supplied: Supplied, grouping: Grouping) -> bool:
    """Return whether the index could be pandas' own numbering, left from some other frame."""
    index = supplied.index
    if index is None or index.name is not None or index.dtype.kind != "i":
        return False
    # A Series with a name was a column. One without was made by hand, with the index it needs.
    is_leftover = isinstance(index, pd.RangeIndex) or set(index) != set(grouping.labels)
    return 0 in index or (bool(supplied.native_names) and is_leftover)


def _named_key(table: Table, grouping: Grouping) -> list[Supplied]:
    """Return the table's columns that are named as the groups' own columns are, if any."""
    for name, key in grouping.keys.items():
        columns: list[Supplied] = []
        # The inner levels may do on their own: a school's name can imply its district.
        for part in reversed(key):
            spellings = [part.column or name, *([name] if len(key) == 1 else [])]
            exact = [spelling for spelling in spellings if spelling in table]
            near = exact[:1] or table.near_names(spellings[0])
            if len(near) != 1:
                break
            columns.insert(0, from_column(table, near[0]))
        if columns:
            return columns
    return []


def _key_by_content(table: Table, levels: list[Supplied], grouping: Grouping) -> list[Supplied]:
    """Return the one column that holds the labels. Numbers, which any may hold, match none."""
    labels = {path[-1] for path in grouping.paths}
    if not all(isinstance(label, str) for label in labels):
        return []
    columns = [from_column(table, name) for name in table.names]
    columns += levels if table.index.names == [None] else []
    matches = [c for c in columns if not c.is_numeric and labels & set(c.distinct[1])]
    return matches if len(matches) == 1 else []


def _locate(key: Sequence[Supplied], grouping: Grouping) -> tuple[Array, list[Label]]:
    """Return each row's group (-1 for none), and the labels that belong to no group."""
    if lists := [part.origin for part in key if part.data.ndim > 1]:
        raise DataError(f"{lists[0]} holds lists, and matching needs one label for each row.")
    codes, labels = key[0].distinct
    paths: list[Path] = [(label,) for label in labels]
    for part in key[1:]:
        codes, paths, _ = nest(codes, paths, *part.distinct)
    known = [path[-len(key) :] for path in grouping.paths]
    if len(key) == 1 and set(labels) & set(grouping.labels):
        known = [(label,) for label in grouping.labels]
    if len(set(known)) < len(known):
        raise DataError(
            f"{key[0].origin} alone does not tell the groups apart, because they are nested "
            f"({shown_all(grouping.labels)}). Add the columns of the outer levels."
        )
    return recode(codes, paths, known), path_labels(sorted(set(paths) - set(known), key=str))


def _one_row_each(
    supplied: Supplied,
    key: Sequence[Supplied],
    codes: Array,
    grouping: Grouping,
    unknown_labels: list[Label],
) -> Array:
    """Return a row for each group, having checked that its other rows say the same."""
    rows = np.flatnonzero(codes >= 0)
    chosen = np.full(len(grouping.paths), -1)
    chosen[codes[rows]] = rows
    if (chosen < 0).any():
        lacking = [grouping.labels[at] for at in np.flatnonzero(chosen < 0)]
        advice = "Give it a row for every group."
        if any(
            key[0].table is other_key[0].table is not None for other_key in grouping.keys.values()
        ):
            advice = "Move that column to a second dataframe that has a row for every group."
        if unknown_labels:
            advice = (
                f"It does have {shown_all(unknown_labels)}: check the spelling in {key[-1].origin}."
            )
        raise DataError(
            f"{supplied.origin} has no value for {counted(len(lacking), 'group')} of "
            f"{grouping.size}: {shown_all(lacking)}. {advice}"
        )
    values = supplied.distinct[0] if supplied.data.dtype.kind == "O" else supplied.data
    chosen_rows = chosen[codes[rows]]
    differs = (values[rows] != values[chosen_rows]) & ~(
        supplied.blank[rows] & supplied.blank[chosen_rows]
    )
    if differs.any():
        at = int(np.argmax(any_in_row(differs)))
        value, other = (shown(supplied.data[row]) for row in (rows[at], chosen_rows[at]))
        raise DataError(
            f"it takes one value for each of the {grouping.size} groups, but {supplied.origin} is "
            f"not constant within {shown(grouping.labels[codes[rows[at]]])}: it has both {value} "
            f"and {other}. Give each group one value, or declare one value for each row."
        )
    return chosen
