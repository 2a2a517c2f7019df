"""What a binding learnt, so that other rows can be coded as the fitted ones were."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.data.formula_record import FormulaRecord
from stanmagic.data.readings import Label, Reading
from stanmagic.transforms.imputing.imputable import Gaps


@dataclass(frozen=True)
class Recipe:
    """How one of Stan's variables was made."""

    name: str
    reading: Reading
    sizes: tuple[str, ...] = ()  # The name of each axis's size, or "" if it has none.
    groups: tuple[tuple[Label, ...], ...] | None = None  # Code j stands for groups[j - 1].
    per: str | None = None  # For a group-level variable, the size that counts its groups.
    stacked: tuple[Label, ...] = ()  # The names along the second axis.
    keys: tuple[
        str, ...
    ] = ()  # For a grid from a long table, the column that goes along each axis.


@dataclass(frozen=True)
class Ragged:
    """Rows that were sorted by a column, and the variable that counts each group's."""

    counts: str
    column: str
    size: str  # The one that counts the rows.
    groups: str  # The one that counts the groups.


@dataclass(frozen=True)
class FittedColumn:
    """One of the user's columns in the fitted rows. Stan may see it only transformed or coded."""

    name: str
    values: tuple[float, ...]  # If there are `labels`, these are positions in them.
    labels: tuple[Label, ...] | None = None
    size: str = "N"  # The name of the size that counts its values.

    def series(self) -> "pd.Series[Any]":
        if self.labels is None:
            return pd.Series(self.values, name=self.name)
        labels: pd.Index[Any] = pd.Index(self.labels)
        return pd.Series(pd.Categorical.from_codes(np.array(self.values), labels), name=self.name)


@dataclass(frozen=True)
class Encoder:
    """How each variable was made from the user's columns. `encoding.py` applies it to new rows."""

    recipes: tuple[Recipe, ...] = ()
    formula: FormulaRecord | None = None
    columns: tuple[FittedColumn, ...] = ()
    ragged: Ragged | None = None
    gaps: tuple[Gaps, ...] = ()  # The variables whose missing values are imputed.

    def recipe(self, name: str) -> Recipe | None:
        return next((recipe for recipe in self.recipes if recipe.name == name), None)
