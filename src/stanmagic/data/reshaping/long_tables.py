"""Fills a variable of several axes from a long table, as `y=weight[rat,week]` asks.

Until the keys are coded, the variable is bound as a plain column of that table.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice

import numpy as np

from stanmagic.analysis.outcomes import observed
from stanmagic.data.draft import BindingDraft
from stanmagic.data.labels import Array
from stanmagic.data.readings import Label
from stanmagic.data.reshaping.key_columns import add_key, keep_column, take_key
from stanmagic.data.sources.frames import Table, loose
from stanmagic.data.sources.supplied import Supplied, from_column
from stanmagic.data.user_rows import UserRows
from stanmagic.data.validation.convert import with_declared_rank
from stanmagic.data.variables import Variable
from stanmagic.data.wording import LISTED, counted, in_expression, listing, shown
from stanmagic.errors import DataError
from stanmagic.lang.expressions import Name

MOST_CELLS_PER_ROW = 100
_MOST_KEYS_TRIED = 200
_Coded = tuple[Array, list[Label]]


@dataclass
class Grids:
    """The variables to fill: each as it was declared, and the stand-ins for its keys."""

    declared: dict[str, Variable] = field(default_factory=dict)
    stand_ins: dict[str, tuple[str, ...]] = field(default_factory=dict)
    rows: dict[Table, Name] = field(default_factory=dict)  # The size that counts a table's rows.


def start_grids(draft: BindingDraft, keys: Mapping[str, tuple[str, ...]]) -> Grids:
    """Set up the grids that were asked for, and those that have the same sizes as one of them."""
    grids, by_size = Grids(), dict[tuple[Table | None, str], str]()
    for variable, supplied in draft.supplied_variables():
        sizes = [(supplied.table, size.text) for size in variable.type.shape]
        by_size |= dict(zip(sizes, keys.get(variable.name, ()), strict=False))
    for variable, supplied in draft.supplied_variables():
        sizes = [(supplied.table, size.text) for size in variable.type.shape]
        own = keys.get(variable.name)
        if own is None and not is_one_column(variable, supplied):
            continue
        with draft.working_on(variable.name):
            if own or by_size.keys() >= set(sizes):
                _start(draft, grids, variable, own or tuple(by_size[size] for size in sizes))
            else:
                _refuse_if_long(draft, variable, supplied)
                draft.supplied[variable.name] = with_declared_rank(variable, supplied)
    return grids


def is_one_column(variable: Variable, supplied: Supplied) -> bool:
    """Return whether one column of a table was given to a variable of several axes."""
    return variable.rank > 1 and supplied.data.ndim == 1 and supplied.table is not None


def _start(draft: BindingDraft, grids: Grids, variable: Variable, keys: tuple[str, ...]) -> None:
    supplied, shape = draft.supplied[variable.name], variable.type.shape
    if len(keys) != len(shape) or len(set(keys)) < len(keys):
        raise DataError(
            f"`{variable.text}` has {len(shape)} {'axis' if len(shape) == 1 else 'axes'}, and "
            f"[{','.join(map(in_expression, keys))}] needs a different column for each."
        )
    if supplied.table is None or supplied.data.ndim > 1:
        raise DataError(f"{supplied.origin} must be one column of the table that has its keys.")
    count = "'" * len(grids.rows)
    rows = grids.rows.setdefault(supplied.table, Name(f"rows{count} ", text="the table's rows"))
    grids.stand_ins[variable.name] = tuple(
        add_key(draft, supplied.table, key, rows, size)
        for key, size in zip(keys, shape, strict=True)
    )
    grids.declared[variable.name], draft.keys[variable.name] = variable, keys
    as_column = replace(variable.type, array_sizes=(rows,), sizes=())
    draft.variables[variable.name] = replace(variable, type=as_column)


def fill_grids(draft: BindingDraft, grids: Grids, allowed: Collection[str]) -> None:
    """Give each variable its axes back, now that the keys are coded."""
    names = dict.fromkeys(name for own in grids.stand_ins.values() for name in own)
    coded = {name: take_key(draft, name) for name in names}
    for rows in grids.rows.values():
        for by_size in (draft.rows, draft.indexes, draft.spot_checks):
            by_size.pop(rows.value, None)
    for name, variable in grids.declared.items():
        draft.variables[name] = variable
        keys = [key for stand_in in grids.stand_ins[name] if (key := coded[stand_in])]
        if len(keys) < variable.rank:
            draft.discard(name)
        elif name in draft.supplied:
            with draft.working_on(name):
                draft.supplied[name] = _filled(draft, variable, keys, name in allowed)
    sizes = {rows.value for rows in grids.rows.values()}
    draft.inputs = {key: column for key, column in draft.inputs.items() if key[0] not in sizes}


def _filled(
    draft: BindingDraft, variable: Variable, keys: Sequence[_Coded], may_lack: bool
) -> Supplied:
    supplied, columns = draft.supplied[variable.name], draft.keys[variable.name]
    shape, n_rows = tuple(len(labels) for _, labels in keys), len(supplied.data)
    if (n_cells := math.prod(shape)) > MOST_CELLS_PER_ROW * n_rows:
        raise DataError(
            f"{listing(columns)} make a grid of {' x '.join(f'{n:,}' for n in shape)} cells, which "
            f"is past the limit of {MOST_CELLS_PER_ROW} for each of the table's {n_rows:,} rows. "
            "Keep the data long in Stan too: a vector, with an index for each key."
        )
    places = np.ravel_multi_index([codes for codes, _ in keys], shape)
    uses = np.bincount(places, minlength=n_cells)
    if (uses > 1).any():
        raise DataError(
            f"the table has more than one row for {_cells(columns, keys, uses > 1)}"
            f", as{supplied.where(places == (uses > 1).argmax())}. Remove the repeats, or give "
            f"`{variable.text}` an axis for the column that tells them apart."
        )
    if not uses.all() and not may_lack and variable.name not in draft.gaps:
        raise DataError(
            f"the table has no row for {_cells(columns, keys, uses == 0)}. Add what is missing."
            f"{draft.impute_advice.get(variable.name, '')}"
        )
    sizes = tuple(size.text for size in variable.type.shape)
    assert supplied.index is not None
    rows = UserRows(sizes, shape, supplied.index, np.asarray(places))
    draft.user_rows += [rows] if all(other.sizes != sizes for other in draft.user_rows) else []
    for size, column, (_, labels) in zip(sizes, columns, keys, strict=True):
        keep_column(draft, column, size, np.arange(len(labels)), labels)
    axes = [f"{size} by {column}" for size, column in zip(sizes, columns, strict=True)]
    draft.add_coding(variable.name, f"from a long table, with {listing(axes)}")
    at = rows.rows_by_place()
    cells = Supplied(supplied.data[at], supplied.origin).blanked(at < 0).data.reshape(shape)
    return replace(supplied, data=cells, index=None, table=None, positions=None)


def _cells(columns: Sequence[str], keys: Sequence[_Coded], marks: Array) -> str:
    """Write the cells that are marked, such as `rat "q" with week 10`."""
    shape = [len(labels) for _, labels in keys]
    first = np.transpose(np.unravel_index(np.flatnonzero(marks)[:LISTED], shape))
    named = [
        " with ".join(
            f"{c} {shown(key[1][at])}" for c, key, at in zip(columns, keys, cell, strict=True)
        )
        for cell in first
    ]
    return listing(named, int(marks.sum()))


def _refuse_if_long(draft: BindingDraft, variable: Variable, supplied: Supplied) -> None:
    """Raise, with the line to write, if a plain column is surely not a matrix's only one."""
    assert supplied.table is not None
    later = {size.text for size in variable.type.shape[1:]}
    is_outcome = draft.graph is not None and variable.name in observed(draft.graph)
    is_wider = any(
        other.leading in later and len(values.data) > 1
        for other, values in draft.supplied_variables()
    )
    if variable.rank == 2 and not (is_outcome or is_wider):
        return
    if keys := _likely_keys(draft, variable, supplied, supplied.table):
        value = in_expression(supplied.column) if supplied.column else f"({supplied.expression})"
        text = f"{value}[{','.join(map(in_expression, keys))}]"
        axes = [f"{k} along {s.text}" for k, s in zip(keys, variable.type.shape, strict=True)]
        raise DataError(
            f"`{variable.text}` has {variable.rank} axes, and {supplied.origin} is one column of "
            f"{counted(len(supplied.data), 'row')}. To put {listing(axes)}, write "
            f'{variable.name}={text} (in Python, expressions={{"{variable.name}": {text!r}}}).'
        )


def _likely_keys(
    draft: BindingDraft, variable: Variable, supplied: Supplied, table: Table
) -> list[str]:
    """Return columns that give each row a cell of its own in a well-filled grid, by axis."""
    columns = [from_column(table, n) for n in table.single_names if n not in supplied.columns]
    repeating = [c for c in columns if c.data.ndim == 1 and 1 < len(c.distinct[1]) < len(table)]
    for chosen in islice(combinations(repeating, variable.rank), _MOST_KEYS_TRIED):
        shape = [len(column.distinct[1]) + 1 for column in chosen]
        if math.prod(n - 1 for n in shape) > 2 * len(table):
            continue
        places = np.ravel_multi_index([column.distinct[0] + 1 for column in chosen], shape)
        if len(np.unique(places)) == len(table):
            return _by_axis(draft, variable, [column.columns[0] for column in chosen])
    return []


def _by_axis(draft: BindingDraft, variable: Variable, keys: list[str]) -> list[str]:
    """Put the keys in the order that the program suggests, and otherwise in the table's."""
    placed: dict[int, str] = {}
    for axis, size in enumerate(variable.type.shape):
        along = {c for _, values in draft.supplied_along(size.text) for c in values.columns}
        left = [key for key in keys if key not in placed.values()]
        hinted = [key for key in left if key in along or loose(key) in loose(size.text)]
        hinted = hinted or [key for key in left if loose(key)[:1] == loose(size.text)]
        placed |= {axis: hinted[0]} if len(hinted) == 1 else {}
    rest = (key for key in keys if key not in placed.values())
    return [placed.get(axis) or next(rest) for axis in range(variable.rank)]
