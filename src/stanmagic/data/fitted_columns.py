"""Recovers the user's own columns in the fitted rows, which marginal effects are taken along."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.analysis.outcomes import observed
from stanmagic.data.bound import BoundData
from stanmagic.data.draft import BindingDraft
from stanmagic.data.encoder import FittedColumn, Recipe
from stanmagic.data.labels import natural_key, recode
from stanmagic.data.readings import Columns, Computed, Labels, Ranks, Terms
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import from_column

NamedColumns = dict[str, "pd.Series[Any]"]


def save_expression_inputs(draft: BindingDraft, tables: Mapping[str, Table | None]) -> None:
    """Save the columns that each expression read, which Stan's values cannot give back."""
    computed = [
        (v, g)
        for v, g in draft.supplied_variables()
        if isinstance(g.reading, Computed) and v.leading
    ]
    outcomes = observed(draft.graph) if draft.graph and computed else set()
    for variable, supplied in computed:
        table, size = supplied.table or tables.get(variable.name), variable.leading or ""
        is_known = table is not None and (
            supplied.positions is not None or len(table) == len(supplied.data)
        )
        if table is None or not is_known or variable.name in outcomes:
            continue
        for name in supplied.columns:
            if name not in table or (size, name) in draft.inputs:
                continue
            column = from_column(table, name)
            column = column if supplied.positions is None else column.take(supplied.positions)
            if column.data.ndim > 1 or column.data.dtype.kind in "Mmc":
                continue
            if column.is_numeric and column.categories is None:
                draft.inputs[size, name] = FittedColumn(
                    name, tuple((column.data * 1).tolist()), None, size
                )
                continue
            labels = column.categories or tuple(sorted(column.distinct[1], key=natural_key))
            codes = tuple(recode(*column.distinct, labels).tolist())
            draft.inputs[size, name] = FittedColumn(name, codes, labels, size)


def columns_of(data: BoundData, size: str) -> NamedColumns:
    """Return the user's columns that have a value for each element of `size`.

    A column that is read as labels is categorical.
    """
    recipes = [
        recipe for recipe in data.encoder.recipes if recipe.sizes[:1] == (size,) and not recipe.keys
    ]
    columns = {name: column for recipe in recipes for name, column in _read_back(data, recipe)}
    columns |= {
        column.name: column.series() for column in data.encoder.columns if column.size == size
    }
    for name in _label_columns(recipes) & columns.keys():
        columns[name] = columns[name].astype("category")
    return {name: column.rename(name) for name, column in columns.items()}


def _read_back(data: BoundData, recipe: Recipe) -> Iterator[tuple[str, "pd.Series[Any]"]]:
    """Yield the columns that a variable holds unchanged or as codes, with their names."""
    values, names = np.asarray(data.values.get(recipe.name, ())), recipe.reading.columns
    if not isinstance(recipe.reading, Columns) or not values.size:
        return
    if recipe.groups and values.ndim == 1 and len(names) == len(recipe.groups[0]):
        for name, labels in zip(names, zip(*recipe.groups, strict=True), strict=True):
            known: pd.Index[Any] = pd.Index(list(dict.fromkeys(labels)))
            codes = known.get_indexer(pd.Index(labels))[values - 1]
            yield name, pd.Series(pd.Categorical.from_codes(codes, known))
    elif not recipe.groups and values.size == len(values) * len(names):
        yield from zip(names, map(pd.Series, values.reshape(len(values), -1).T), strict=True)


def _label_columns(recipes: list[Recipe]) -> set[str]:
    """Return the names of the columns that are read as labels."""
    names = {
        name
        for recipe in recipes
        if recipe.groups and isinstance(recipe.reading, Columns)
        for name in recipe.reading.columns
    }
    blocks = [
        block
        for recipe in recipes
        if isinstance(recipe.reading, Terms)
        for block in recipe.reading.blocks
    ]
    factors = [factor for block in blocks for factor in block if isinstance(factor, Labels | Ranks)]
    return names | {f.source.columns[0] for f in factors if isinstance(f.source, Columns)}
