"""Group-level values: one for each group, found by the group's label and never by position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stanmagic.data.draft import Draft
from stanmagic.data.labels import Array, Path, nest, path_labels, recode
from stanmagic.data.readings import Label
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.given import Given, by_row, from_column, from_value
from stanmagic.data.variables import Variable
from stanmagic.data.wording import counted, listing, shown, shown_all
from stanmagic.errors import DataError


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups that one size counts, in order."""

    size: str
    paths: list[Path]
    labels: list[Label]
    keys: Mapping[str, tuple[Given, ...]]  # By index variable: the columns that name a row's group.
    is_coded: bool  # False when the user's own integers are the codes.


def place_by_group(draft: Draft, variable: Variable, given: Given, grouping: Grouping) -> Given:
    """The values of a variable such as `vector[J] u`, in the order of the groups."""
    if given.index is None:
        return _in_label_order(draft, variable, given, grouping)
    own = [key for key in grouping.keys.values() if key[0].table is given.table is not None]
    if len(own) > 1 or (own and own[0][0].data.ndim > 1):
        raise DataError(
            f"each row of {given.origin} has more than one of the {grouping.size} groups, so its "
            "value could belong to either. Move that column to a second dataframe with one row for "
            "each group."
        )
    key = own[0] if own else _find_key(draft, given, grouping)
    codes, strangers = _locate(key, grouping)
    chosen = _one_row_each(given, key, codes, grouping, strangers)
    if strangers:
        draft.note(
            f"{variable.name}: {given.origin} also has values for {shown_all(strangers)}. No row "
            "of the data is in such a group, so they were not used."
        )
    how = "the same on all rows of a group" if own else "matched by label"
    draft.describe(variable.name, f"one value for each of the {grouping.size} groups, {how}")
    draft.per[variable.name] = grouping.size
    return replace(given.take(chosen), index=pd.Index(grouping.labels, dtype=object), table=None)


def _in_label_order(draft: Draft, variable: Variable, given: Given, grouping: Grouping) -> Given:
    """A plain array has no labels, so it can only be in the groups' own order."""
    count = len(grouping.paths)
    if not grouping.is_coded or len(given.data) != count:
        return given
    for key in grouping.keys.values():
        if key[0].data.shape == (count,):
            codes = _locate(key, grouping)[0]
            if len(set(codes)) == count and (given.data[codes] != given.data).any():
                raise DataError(
                    f"there are as many groups as rows, so {given.origin} could follow the order "
                    f"of the rows or that of the labels ({shown_all(grouping.labels)}). Make it a "
                    "column of the dataframe, or a pandas Series indexed by label."
                )
    draft.note(
        f"{variable.name}: {given.origin} has no labels, so it was taken by position, as "
        f"{shown_all(grouping.labels)}."
    )
    draft.describe(variable.name, f"by position, in the order of the {grouping.size} groups")
    return given


def _find_key(draft: Draft, given: Given, grouping: Grouping) -> Sequence[Given]:
    """The columns, or the index, that say which group each value is for."""
    assert given.index is not None
    levels = [
        from_value(given.index.get_level_values(at), "its index")
        for at in range(given.index.nlevels)
    ]
    name, key = next(iter(grouping.keys.items()))
    wanted = [part.column or name for part in key]
    if given.table is None:
        if set(given.index.names) == set(wanted):
            return [levels[given.index.names.index(column)] for column in wanted]
        if _may_be_row_numbers(given, grouping):
            raise DataError(
                f"{given.origin} is indexed by {shown_all(given.index.tolist())}, which may be row "
                f"numbers and not groups. Pass a dataframe that also has {listing(wanted)}. If "
                f'they are the groups, name the index: .rename_axis("{wanted[-1]}"). If the values '
                f"are in the order {shown_all(grouping.labels)}, pass its .to_numpy()."
            )
        return levels
    found = _named_key(given.table, grouping) or _key_by_content(given.table, levels, grouping)
    if not found:
        raise DataError(
            f"{given.origin} is matched to the {grouping.size} groups by label, but "
            f"{given.table.title} has no column {shown_all(wanted)} to match by. Add it, or "
            "rename the column that holds the labels."
        )
    if any(part.column not in wanted for part in found):
        columns = listing([part.origin for part in found])
        draft.note(f"The groups of {given.table.title} were recognised by {columns}.")
    return [part if given.positions is None else part.take(given.positions) for part in found]


def _may_be_row_numbers(given: Given, grouping: Grouping) -> bool:
    """Whether the index could be pandas' own numbering, left over from some other frame."""
    index = given.index
    if index is None or index.name is not None or index.dtype.kind != "i":
        return False
    # A Series with a name was a column. One without was made by hand, with the index it needs.
    is_leftover = isinstance(index, pd.RangeIndex) or set(index) != set(grouping.labels)
    return 0 in index or (bool(given.own_names) and is_leftover)


def _named_key(table: Table, grouping: Grouping) -> list[Given]:
    for name, key in grouping.keys.items():
        found: list[Given] = []
        # The inner levels may do on their own: a school's name can imply its district.
        for part in reversed(key):
            spellings = [part.column or name, *([name] if len(key) == 1 else [])]
            exact = [spelling for spelling in spellings if spelling in table]
            near = exact[:1] or table.near_names(spellings[0])
            if len(near) != 1:
                break
            found.insert(0, from_column(table, near[0]))
        if found:
            return found
    return []


def _key_by_content(table: Table, levels: list[Given], grouping: Grouping) -> list[Given]:
    """The one column that has the labels. Never for numbers, which any column may hold."""
    labels = {path[-1] for path in grouping.paths}
    if not all(isinstance(label, str) for label in labels):
        return []
    columns = [from_column(table, name) for name in table.names]
    columns += levels if table.index.names == [None] else []
    found = [c for c in columns if not c.is_numeric and labels & set(c.distinct[1])]
    return found if len(found) == 1 else []


def _locate(key: Sequence[Given], grouping: Grouping) -> tuple[Array, list[Label]]:
    """Each row's group (-1 for none), and the labels that belong to no group."""
    if lists := [part.origin for part in key if part.data.ndim > 1]:
        raise DataError(f"{lists[0]} holds lists, and matching needs one label for each row.")
    codes, labels = key[0].distinct
    found: list[Path] = [(label,) for label in labels]
    for part in key[1:]:
        codes, found, _ = nest(codes, found, *part.distinct)
    known = [path[-len(key) :] for path in grouping.paths]
    if len(key) == 1 and set(labels) & set(grouping.labels):
        known = [(label,) for label in grouping.labels]
    if len(set(known)) < len(known):
        raise DataError(
            f"{key[0].origin} alone does not tell the groups apart, because they are nested "
            f"({shown_all(grouping.labels)}). Add the columns of the outer levels."
        )
    return recode(codes, found, known), path_labels(sorted(set(found) - set(known), key=str))


def _one_row_each(
    given: Given, key: Sequence[Given], codes: Array, grouping: Grouping, strangers: list[Label]
) -> Array:
    """A row for each group, having checked that its other rows say the same."""
    rows = np.flatnonzero(codes >= 0)
    chosen = np.full(len(grouping.paths), -1)
    chosen[codes[rows]] = rows
    if (chosen < 0).any():
        lacking = [grouping.labels[at] for at in np.flatnonzero(chosen < 0)]
        advice = "Give it a row for every group."
        if any(key[0].table is each[0].table is not None for each in grouping.keys.values()):
            advice = "Move that column to a second dataframe that has a row for every group."
        if strangers:
            advice = f"It does have {shown_all(strangers)}: check the spelling in {key[-1].origin}."
        raise DataError(
            f"{given.origin} has no value for {counted(len(lacking), 'group')} of "
            f"{grouping.size}: {shown_all(lacking)}. {advice}"
        )
    values = given.distinct[0] if given.data.dtype.kind == "O" else given.data
    mine, theirs = rows, chosen[codes[rows]]
    differs = (values[mine] != values[theirs]) & ~(given.blank[mine] & given.blank[theirs])
    if differs.any():
        at = int(np.argmax(by_row(differs)))
        one, other = (shown(given.data[row]) for row in (mine[at], theirs[at]))
        raise DataError(
            f"it takes one value for each of the {grouping.size} groups, but {given.origin} is "
            f"not constant within {shown(grouping.labels[codes[mine[at]]])}: it has both {one} "
            f"and {other}. Give each group one value, or declare one value for each row."
        )
    return chosen
