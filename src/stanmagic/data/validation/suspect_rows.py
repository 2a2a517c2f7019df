"""Notes on rows that can be fitted, but are probably no observations."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from stanmagic.data.draft import Draft
from stanmagic.data.sources import earlier
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.given import Given, from_column
from stanmagic.data.wording import listing, shown

# How R, Excel, databases and Python write a missing value. "None" is often a real label.
_MISSING = {"na", "n/a", "nan", "<na>", "#n/a", "null", "?", "-", "."}
_FEWEST_TERMS = 3  # A sum of fewer values may be matched by chance.
_ROUNDING = 1e-3


def note_suspect_rows(draft: Draft) -> None:
    """Add the notes for each column that the variables are made from."""
    columns: dict[object, Given] = {}
    for _, given in draft.supplied():
        table = given.table
        if table is not None and table.title == earlier.TITLE:
            continue  # These have their notes already.
        if table is None or given.column or not given.columns:
            columns[table, given.column or given.origin] = given
            continue
        for name in (each for each in given.columns if each in table):
            if (table, name) not in columns:
                whole = from_column(table, name)
                is_whole = given.positions is None
                columns[table, name] = whole if is_whole else whole.take(given.positions)  # type: ignore[arg-type]
    for note in suspect_rows(columns.values()):
        draft.note(note)


def suspect_rows(columns: Iterable[Given]) -> Iterator[str]:
    """Yield a note for each label that spells a missing value, and for a row of totals."""
    with_sums: dict[Table, Given] = {}
    for column in (each for each in columns if each.data.ndim == 1):
        if column.data.dtype.kind == "O":
            yield from _missing_as_text(column)
        elif column.table is not None and column.column and _ends_in_its_sum(column):
            with_sums.setdefault(column.table, column)
    for table, column in with_sums.items():
        yield from _row_of_totals(table, column)


def _missing_as_text(column: Given) -> Iterator[str]:
    codes, labels = column.distinct
    for code, label in enumerate(labels):
        if str(label).casefold() in _MISSING:
            yield (
                f"In {column.origin}, {shown(label)} is taken as a group like any other"
                f"{column.where(codes == code)}. If it means a missing value, read the file "
                f"with null_values={shown(label)} in polars or na_values={shown(label)} in "
                "pandas, and leave those rows out with --drop-missing (in Python, "
                "drop_missing=True)."
            )


def _ends_in_its_sum(column: Given) -> bool:
    if column.data.ndim > 1 or column.data.dtype.kind not in "if" or not len(column.data):
        return False
    others, last = column.data[:-1], column.data[-1]
    if not np.isfinite(last) or np.count_nonzero(others) < _FEWEST_TERMS:
        return False
    others = others[np.isfinite(others)]
    return bool(last and abs(others.sum() - last) <= _ROUNDING * abs(last))


def _row_of_totals(table: Table, fitted: Given) -> Iterator[str]:
    """Yield a note if a second column, or a label of the row's own, bears the sum out."""
    is_last = np.arange(len(fitted.data)) == len(fitted.data) - 1
    rows = np.arange(len(table)) if fitted.positions is None else fitted.positions
    columns = [from_column(table, name).take(rows) for name in table.single_names]
    sums = [shown(each.column) for each in columns if _ends_in_its_sum(each)]
    labels = _own_labels(columns, fitted)
    if len(sums) > 1 or labels:
        label = f" ({shown(labels[0])})" if labels else ""
        yield (
            f"The values{fitted.where(is_last)}{label} are the sums of the rows above, for "
            f"{listing(sums)}, and were fitted as an observation. If that is a row of totals, "
            "leave it out: fit df.head(-1) in place of df."
        )


def _own_labels(columns: Sequence[Given], fitted: Given) -> list[str]:
    """Return the last row's texts that no other row has."""
    texts = [each.data for each in columns if each.data.ndim == 1]
    texts += [] if fitted.index is None else [fitted.index.to_numpy()]
    return [
        each[-1] for each in texts if isinstance(each[-1], str) and each[-1] not in [*each[:-1]]
    ]
