"""Data that were bound before, as a source. They keep the labels of their rows and groups."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from stanmagic.data.bound import BoundData
from stanmagic.data.encoder import Recipe
from stanmagic.data.labels import Array, is_one_to_n, path_labels
from stanmagic.data.readings import Columns, Label
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import LabelledAxis, Supplied, from_value

TITLE = "the bound data"


class EarlierBinding:
    """A BoundData that is used as a source, with a table for each size that counts rows."""

    def __init__(self, bound: BoundData) -> None:
        self.bound = bound
        self.tables = {size: self._table(size) for size in bound.rows if size not in bound.labels}

    def supplied(self, name: str) -> Supplied:
        """Return a variable's values, with the labels and the reading that it was bound with."""
        supplied = from_value(self.bound.values[name], f'bound data "{name}"')
        recipe = self.bound.encoder.recipe(name)
        if recipe is None or not recipe.sizes:
            return supplied
        first, *later = recipe.sizes
        axes = [self._axis(size) for size in later]
        if recipe.stacked and not axes[0]:
            axes[0] = LabelledAxis(recipe.stacked, "typed")
        supplied = replace(
            supplied, later_axes=tuple(axes), paths=recipe.groups, reading=recipe.reading
        )
        if isinstance(recipe.reading, Columns):
            supplied = replace(supplied, columns=recipe.reading.columns)
        if first in self.tables:
            return replace(supplied, table=self.tables[first], index=self.tables[first].index)
        if labels := self._labels(first):
            return replace(supplied, index=pd.Index(labels, dtype=object, name=first))
        return supplied

    @property
    def nonfinite(self) -> list[str]:
        """The variables that hold NaN or infinities, which the user must have allowed."""
        return [
            name
            for name, value in self.bound.values.items()
            if isinstance(value, np.ndarray | float) and not np.isfinite(value).all()
        ]

    def _labels(self, size: str) -> list[Label]:
        """Return a size's labels. Plain numbers count only if values were matched to them."""
        labels = self.bound.labels.get(size, [])
        is_placed = any(recipe.per == size for recipe in self.bound.encoder.recipes)
        return labels if is_placed or not is_one_to_n(labels) else []

    def _axis(self, size: str) -> LabelledAxis | None:
        labels = self._labels(size) or self.bound.rows.get(size)
        is_named = any(
            recipe.sizes[1:2] == (size,) and list(recipe.stacked) == labels
            for recipe in self.bound.encoder.recipes
        )
        return LabelledAxis(tuple(labels), "columns" if is_named else "index") if labels else None

    def _table(self, size: str) -> Table:
        """Return a table of each row's group labels, to check another dataframe's rows against."""
        readers = {
            recipe.reading.columns[0]: partial(self._group_of_each_row, recipe)
            for recipe in self.bound.encoder.recipes
            if recipe.sizes == (size,)
            and recipe.groups
            and isinstance(recipe.reading, Columns)
            and len(recipe.reading.columns) == 1
        }
        return Table.of_readers(TITLE, pd.Index(self.bound.rows[size]), readers)

    def _group_of_each_row(self, recipe: Recipe) -> Array:
        labels = np.array(path_labels(recipe.groups or ()), object)
        return np.asarray(labels[self.bound.values[recipe.name] - 1])
