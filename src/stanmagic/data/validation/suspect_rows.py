"""Notes on rows that can be fitted, but are probably no observations."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from stanmagic.data.draft import BindingDraft
from stanmagic.data.sources import earlier
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import Supplied, from_column
from stanmagic.data.wording import listing, shown

# How R, Excel, databases and Python write a missing value. "None" is often a real label.
_MISSING = {"na", "n/a", "nan", "<na>", "#n/a", "null", "?", "-", "."}
_FEWEST_TERMS = 3  # A sum of fewer values may be matched by chance.
_ROUNDING = 1e-3


def note_suspect_rows(draft: BindingDraft) -> None:
    """Add the notes for each column that the variables are made from."""
    columns: dict[object, Supplied] = {}
    for _, supplied in draft.supplied_variables():
        table = supplied.table
        if table is not None and table.title == earlier.TITLE:
            continue  # These have their notes already.
        if table is None or supplied.column or not supplied.columns:
            columns[table, supplied.column or supplied.origin] = supplied
            continue
        for name in (column for column in supplied.columns if column in table):
            if (table, name) not in columns:
                whole = from_column(table, name)
                rows = supplied.positions
                columns[table, name] = whole if rows is None else whole.take(rows)
    for note in suspect_rows(columns.values()):
        draft.note(note)


def suspect_rows(columns: Iterable[Supplied]) -> Iterator[str]:
    """Yield a note for each label that spells a missing value, and for a row of totals."""
    with_sums: dict[Table, Supplied] = {}
    for column in (candidate for candidate in columns if candidate.data.ndim == 1):
        if column.data.dtype.kind == "O":
            yield from _missing_as_text(column)
        elif column.table is not None and column.column and _ends_in_its_sum(column):
            with_sums.setdefault(column.table, column)
    for table, column in with_sums.items():
        yield from _row_of_totals(table, column)


def _missing_as_text(column: Supplied) -> Iterator[str]:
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


def _ends_in_its_sum(column: Supplied) -> bool:
    if column.data.ndim > 1 or column.data.dtype.kind not in "if" or not len(column.data):
        return False
    others, last = column.data[:-1], column.data[-1]
    if not np.isfinite(last) or np.count_nonzero(others) < _FEWEST_TERMS:
        return False
    others = others[np.isfinite(others)]
    return bool(last and abs(others.sum() - last) <= _ROUNDING * abs(last))


def _row_of_totals(table: Table, fitted: Supplied) -> Iterator[str]:
    """Yield a note if a second column, or a label of the row's own, bears the sum out."""
    is_last = np.arange(len(fitted.data)) == len(fitted.data) - 1
    rows = np.arange(len(table)) if fitted.positions is None else fitted.positions
    columns = [from_column(table, name).take(rows) for name in table.single_names]
    sums = [shown(column.column) for column in columns if _ends_in_its_sum(column)]
    labels = _labels_only_in_last_row(columns, fitted)
    if len(sums) > 1 or labels:
        label = f" ({shown(labels[0])})" if labels else ""
        yield (
            f"The values{fitted.where(is_last)}{label} are the sums of the rows above, for "
            f"{listing(sums)}, and were fitted as an observation. If that is a row of totals, "
            "leave it out: fit df.head(-1) in place of df."
        )


def _labels_only_in_last_row(columns: Sequence[Supplied], fitted: Supplied) -> list[str]:
    """Return the last row's texts that no other row has."""
    texts = [column.data for column in columns if column.data.ndim == 1]
    texts += [] if fitted.index is None else [fitted.index.to_numpy()]
    return [
        values[-1]
        for values in texts
        if isinstance(values[-1], str) and values[-1] not in [*values[:-1]]
    ]
