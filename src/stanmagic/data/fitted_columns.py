"""The user's own columns in the fitted rows, which effects go by."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.analysis.outcomes import observed
from stanmagic.data.bound import BoundData
from stanmagic.data.draft import Draft
from stanmagic.data.encoder import FittedColumn, Recipe
from stanmagic.data.labels import natural_key, recode
from stanmagic.data.readings import Columns, Computed, Labels, Terms
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.given import from_column

Series = dict[str, "pd.Series[Any]"]


def keep_inputs(draft: Draft, tables: Mapping[str, Table | None]) -> None:
    """Those of expressions, which cannot be had back from Stan's values."""
    computed = [
        (v, g) for v, g in draft.supplied() if isinstance(g.reading, Computed) and v.leading
    ]
    outcomes = observed(draft.graph) if draft.graph and computed else set()
    for variable, given in computed:
        table, size = given.table or tables.get(variable.name), variable.leading or ""
        is_known = table is not None and (
            given.positions is not None or len(table) == len(given.data)
        )
        if table is None or not is_known or variable.name in outcomes:
            continue
        for name in (
            each for each in given.columns if each in table and (size, each) not in draft.inputs
        ):
            column = from_column(table, name)
            column = column if given.positions is None else column.take(given.positions)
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


def columns_of(data: BoundData, size: str) -> Series:
    """With a value for each element of `size`. One that is read as labels is categorical."""
    recipes = [each for each in data.encoder.recipes if each.sizes[:1] == (size,)]
    found = {name: column for each in recipes for name, column in _read_back(data, each)}
    found |= {each.name: each.series() for each in data.encoder.columns if each.size == size}
    for name in _labelled(recipes) & found.keys():
        found[name] = found[name].astype("category")
    return {name: column.rename(name) for name, column in found.items()}


def _read_back(data: BoundData, recipe: Recipe) -> Iterator[tuple[str, "pd.Series[Any]"]]:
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


def _labelled(recipes: list[Recipe]) -> set[str]:
    names = {
        name
        for each in recipes
        if each.groups and isinstance(each.reading, Columns)
        for name in each.reading.columns
    }
    blocks = [
        block
        for each in recipes
        if isinstance(each.reading, Terms)
        for block in each.reading.blocks
    ]
    factors = [factor for block in blocks for factor in block if isinstance(factor, Labels)]
    return names | {f.source.columns[0] for f in factors if isinstance(f.source, Columns)}
