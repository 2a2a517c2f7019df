"""Two dataframes are paired row by row only if nothing in them shows that to be wrong."""

from collections.abc import Collection
from contextlib import suppress
from itertools import product

import numpy as np

from stanmagic.data.grouping.pairing import pairing
from stanmagic.data.labels import Array, recode
from stanmagic.data.sources.frames import Table, loose
from stanmagic.data.sources.supplied import Supplied, from_column
from stanmagic.data.wording import shown_all
from stanmagic.errors import DataError


def check_same_rows(
    supplied: Supplied, table: Table, home: Table, measured: Collection[str]
) -> None:
    """Raise if other columns show that the values from `table` are not for the rows of `home`.

    The `measured` columns go to Stan, and so name no rows.
    """
    if not supplied.data.size:
        return
    places = np.arange(len(table)) if supplied.positions is None else supplied.positions
    rows = np.flatnonzero(~supplied.blank.reshape(len(places), -1).all(axis=1) & (places >= 0))
    home_keys, table_keys = _key_columns(home, rows), _key_columns(table, places[rows])
    table_keys = {
        name: column for name, column in table_keys.items() if name not in supplied.columns
    }
    namesakes = [
        pair for pair in product(home_keys, table_keys) if loose(pair[0]) == loose(pair[1])
    ]
    verdicts = {(a, b): _agree(home_keys[a], table_keys[b]) for a, b in namesakes}
    # Two fractional columns with other values are two measurements, and say nothing of the rows.
    differing = [
        (a, b)
        for (a, b), agree in verdicts.items()
        if agree is False or (agree is None and not _is_fractional(home_keys[a]))
    ]
    # Under different names, only identifiers that are the same set can be told to be the same.
    settled = {*measured, *(name for pair in namesakes for name in pair)}
    unique_at_home, unique_in_table = (
        [name for name, column in columns.items() if name not in settled and _is_unique(column)]
        for columns in (home_keys, table_keys)
    )
    differing += [
        (a, b)
        for a, b in product(unique_at_home, unique_in_table)
        if _agree(home_keys[a], table_keys[b]) is False
    ]
    if differing:
        names = shown_all(list(dict.fromkeys(differing[0])))
        raise DataError(
            f"{supplied.origin} would be paired with the rows of {home.title}, but their columns "
            f"{names} differ, so these are not the same rows. Merge the two first."
        )


def _key_columns(table: Table, rows: Array) -> dict[str, Supplied]:
    """Return these rows of each column that could identify a row."""
    columns = {}
    for name in table.names:
        with suppress(DataError):  # A column that cannot be read is no key.
            column = from_column(table, name)
            if column.data.ndim == 1:
                columns[name] = column.take(rows)
    return columns


def _is_fractional(column: Supplied) -> bool:
    return column.data.dtype.kind == "f" and bool((column.data > np.floor(column.data)).any())


def _is_unique(column: Supplied) -> bool:
    return not _is_fractional(column) and len(column.distinct[1]) == len(column.data)


def _agree(first: Supplied, other: Supplied) -> bool | None:
    """Return whether each row has the same label in both, or None if they hold other labels."""
    if {first.data.dtype.kind, other.data.dtype.kind} <= set("bif"):
        if not np.array_equal(np.unique(first.data), np.unique(other.data), equal_nan=True):
            return None
        return np.array_equal(first.data, other.data, equal_nan=True)
    (codes, labels), (other_codes, other_labels) = first.distinct, other.distinct
    if len(labels) != len(other_labels):
        return None
    places = recode(np.arange(len(labels)), other_labels, labels)
    paired = places if (places >= 0).all() else pairing(labels, other_labels)
    return None if paired is None else np.array_equal(np.append(paired, -1)[other_codes], codes)
