"""A column of labels as a stand-in index, so that it is checked and coded as any index is."""

from dataclasses import replace

import numpy as np

from stanmagic.data.draft import BindingDraft
from stanmagic.data.encoder import FittedColumn
from stanmagic.data.labels import Array
from stanmagic.data.readings import Label
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import from_column
from stanmagic.data.variables import Variable
from stanmagic.errors import DataError
from stanmagic.lang import Expression, StanType


def add_key(
    draft: BindingDraft, table: Table, column: str, rows: Expression, size: Expression
) -> str:
    """Add an index of `size` for each of `rows`, unless it is there already. Return its name."""
    if column not in table:
        raise DataError(f'its values and the column "{column}" are not in one dataframe.')
    declared, name = StanType("int", (rows,), upper=size), f"key {column}"
    while name in draft.variables:
        if draft.variables[name].type == declared:
            return name
        name += "'"
    supplied = from_column(table, column)
    if supplied.data.ndim > 1:
        raise DataError(f"{supplied.origin} holds lists. A key has one label for each row.")
    if supplied.categories is not None:  # An unused one would be a whole line of missing values.
        seen = set(supplied.distinct[1])
        supplied = replace(supplied, categories=tuple(c for c in supplied.categories if c in seen))
    draft.variables[name] = Variable(name, declared, f"the axis of size {size.text}")
    draft.supplied[name] = supplied
    draft.labelled.add(name)
    return name


def take_key(draft: BindingDraft, name: str) -> tuple[Array, list[Label]] | None:
    """Remove a stand-in. Return each row's code from 0 and the labels, or None if that failed."""
    del draft.variables[name]
    supplied, paths = draft.supplied.pop(name, None), draft.paths.pop(name, None)
    if supplied is None or paths is None:
        return None
    return np.asarray(supplied.data - 1), [path[-1] for path in paths]


def keep_column(
    draft: BindingDraft, name: str, size: str, codes: Array, labels: list[Label]
) -> None:
    """Keep a key among the fit's columns, so that `by=` finds it by name."""
    column = FittedColumn(name, tuple(codes.tolist()), (*labels,), size)
    for variable, supplied in draft.supplied_along(size):
        is_number = supplied.is_numeric and variable.name not in draft.paths
        if supplied.column == name and variable.rank == 1 and is_number:
            column = FittedColumn(name, tuple((supplied.data * 1).tolist()), None, size)
    draft.inputs.setdefault((size, name), column)
