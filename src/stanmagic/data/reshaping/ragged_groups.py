"""Sorts the rows by group and counts each group's, as `n=sizes(rat)` asks."""

from collections.abc import Mapping

import numpy as np

from stanmagic.data.draft import BindingDraft
from stanmagic.data.encoder import Ragged
from stanmagic.data.labels import distinct, find_labels, row_names
from stanmagic.data.reshaping.key_columns import add_key, keep_column, take_key
from stanmagic.data.sources.collection import Sources
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import Supplied, from_column
from stanmagic.data.user_rows import UserRows
from stanmagic.data.variables import Variable
from stanmagic.data.wording import in_expression, listing
from stanmagic.errors import DataError
from stanmagic.lang.expressions import Name


def start_ragged(draft: BindingDraft, counted: Mapping[str, str], sources: Sources) -> str:
    """Add a stand-in index for the column that is counted. Return its name, or "" for none."""
    key = ""
    for name in (name for name in counted if name in draft.variables):
        with draft.working_on(name):
            variable, column = draft.variables[name], counted[name]
            if draft.ragged:
                raise DataError(f"the rows are sorted for {draft.ragged.counts} already.")
            if not (
                variable.is_int_array and variable.rank == 1 and draft.is_size(variable.leading)
            ):
                raise DataError(
                    f"sizes({in_expression(column)}) gives an integer for each group, which "
                    f"`{variable.text}` does not take. Declare it as array[J] int {name}."
                )
            size, table = _rows_to_sort(draft, variable, column, sources)
            key = add_key(draft, table, column, Name(size, text=size), variable.type.shape[0])
            draft.ragged = Ragged(name, column, size, variable.leading or "")
    return key


def _rows_to_sort(
    draft: BindingDraft, counts: Variable, column: str, sources: Sources
) -> tuple[str, Table]:
    """Return the size that counts the rows, and their table."""
    found = {
        variable.leading: supplied.table
        for variable, supplied in draft.supplied_variables()
        if supplied.table is not None and column in supplied.table
        if variable.leading and variable.leading != counts.leading
        if not draft.bounded_by(variable.leading)
    }
    if not found:  # As for a fit of the prior, which needs no outcome.
        sizes = [n for n in draft.variables if draft.is_size(n) and n in draft.supplied]
        tables = [table for table in sources.tables if column in table]
        found = {n: t for n in sizes for t in tables if draft.supplied[n].data == len(t)}
    if len(found) != 1:
        raise DataError(
            f'the rows to sort by "{column}" must have one size, as in vector[N] y, and come from '
            f"the dataframe with that column. Found: {listing(list(found)) or 'none'}."
        )
    ((size, table),) = found.items()
    return size, table


def sort_rows(draft: BindingDraft, key: str) -> None:
    """Put the rows in the order of their groups, now that those are coded."""
    coded, ragged = take_key(draft, key) if key else None, draft.ragged
    if ragged is None or coded is None:
        draft.failed |= {ragged.counts} if ragged else set()
        return
    (codes, labels), size = coded, ragged.size
    order = np.argsort(codes, kind="stable")
    for variable in (*draft.shaped_by(size), *draft.bounded_by(size)):
        supplied = draft.supplied.get(variable.name)
        is_by_row = [size in axis.names() for axis in variable.type.shape]
        if variable.leading != size or any(is_by_row[1:]) or variable in draft.bounded_by(size):
            draft.report(
                variable.name,
                f"it goes by the places of the rows, which sizes({in_expression(ragged.column)}) "
                "would change. Sort the dataframe and count its groups yourself.",
            )
        elif supplied is not None and len(supplied.data) == len(order):
            index = None if supplied.table is None else supplied.index
            if index is not None and not any(rows.sizes == (size,) for rows in draft.user_rows):
                draft.user_rows.append(UserRows((size,), order.shape, index, np.argsort(order)))
            draft.supplied[variable.name] = supplied.take(order)
    if size in draft.rows:
        draft.rows[size] = [draft.rows[size][at] for at in order]
    if size in draft.indexes:
        draft.indexes[size] = draft.indexes[size][order]
    keep_column(draft, ragged.column, size, codes[order], labels)
    origin = f'the number of rows for each "{ragged.column}"'
    draft.supplied[ragged.counts] = Supplied(np.bincount(codes, minlength=len(labels)), origin)
    draft.add_coding(ragged.counts, "Stan gets the rows in the order of these groups")


def refuse_unsorted_rows(draft: BindingDraft) -> None:
    """Report group sizes that were given by label, beside rows that are not in that order."""
    by_row = {s.table: s for _, s in draft.supplied_variables() if s.table and s.data.ndim}
    for variable, counts in draft.supplied_variables():
        is_counts = variable.is_int_array and variable.rank == 1 and counts.data.dtype.kind in "if"
        # A program with an index for the groups finds their rows by that.
        if not is_counts or counts.index is None or draft.bounded_by(variable.leading or ""):
            continue
        for table, rows in by_row.items():
            if table is not counts.table and counts.data.sum() in (len(table), len(rows.data)):
                with draft.working_on(variable.name):
                    _require_in_order(variable, counts, table, rows)


def _require_in_order(variable: Variable, counts: Supplied, table: Table, rows: Supplied) -> None:
    assert counts.index is not None
    for name in table.single_names:
        column = from_column(table, name)
        if column.data.ndim > 1:
            continue
        is_own_column = counts.table is not None and name in counts.table
        own = from_column(counts.table, name).data if counts.table and is_own_column else None
        labels = row_names(counts.index) if own is None else distinct(own)[1]
        codes, seen = column.distinct
        places = find_labels(seen, labels)
        if len(labels) != len(counts.data) or (places < 0).any() or (codes < 0).any():
            continue
        groups = places[codes]
        if not np.array_equal(np.bincount(groups, minlength=len(labels)), counts.data):
            continue
        if (np.diff(groups) < 0).any() or len(rows.data) < len(table):
            text = f"sizes({in_expression(name)})"
            raise DataError(
                f'{counts.origin} counts the rows of each "{name}", but the rows are not in the '
                f"order of those groups, so Stan would mix them up. Write {variable.name}={text} "
                f'(in Python, expressions={{"{variable.name}": {text!r}}}), which sorts them.'
            )
