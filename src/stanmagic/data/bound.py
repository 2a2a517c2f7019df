"""The result of binding: what Stan gets, and the record of how it was made."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stanmagic.data.encoder import Encoder
from stanmagic.data.readings import Label
from stanmagic.data.spot_check import SpotCheck
from stanmagic.data.user_rows import UserRows


@dataclass(frozen=True)
class Binding:
    """One row of the table below the cell: where a Stan variable came from."""

    name: str
    declared: str
    origin: str
    shape: tuple[int, ...]
    coding: str = ""


@dataclass(frozen=True)
class BoundData:
    """Data that fit a program's data block, as `Model.bind` returns and `Fit.data` holds.

    Attributes
    ----------
    values : dict
        What Stan gets, by variable.
    labels : dict
        The labels of the groups, by the name of their size: `labels["J"][0]` is group 1.
    rows : dict
        The dataframe's index values for the rows used, by the name of their size.
    bindings : tuple
        Where each variable came from: the table that is shown below the cell.
    notes : tuple of str
        The notes that are shown below that table.
    """

    values: dict[str, Any]
    labels: dict[str, list[Label]] = field(default_factory=dict)
    rows: dict[str, list[Label]] = field(default_factory=dict)
    bindings: tuple[Binding, ...] = ()
    notes: tuple[str, ...] = ()
    encoder: Encoder = field(default=Encoder(), repr=False)
    # The dataframe's own index, for each size whose `rows` cannot rebuild it, as with dates.
    indexes: dict[str, "pd.Index[Any]"] = field(default_factory=dict, repr=False, compare=False)
    # A mask of the dataframe's rows, for each size that had missing values dropped. Not saved.
    is_row_kept: dict[str, NDArray[np.bool_]] = field(
        default_factory=dict, repr=False, compare=False
    )
    # Some rows of each size's dataframe, with the columns that the model does not use. Not saved.
    spot_checks: dict[str, SpotCheck] = field(default_factory=dict, repr=False, compare=False)
    user_rows: tuple[UserRows, ...] = field(default=(), repr=False, compare=False)
    # Sizes that new rows may change, though a parameter has them, as it is drawn anew. Not saved.
    free_sizes: frozenset[str] = field(default=frozenset(), repr=False, compare=False)
    # By size, the rows that were left out for missing values. None if an old file does not say.
    n_dropped: dict[str, int] | None = field(default_factory=dict, repr=False, compare=False)

    def rows_of(self, sizes: Sequence[str]) -> UserRows | None:
        """Return where the user's rows lie in an array of these sizes, unless they are in order."""
        return next((r for r in self.user_rows if r.sizes == tuple(sizes[: len(r.sizes)])), None)

    def as_given(self, name: str) -> Any:
        """Return a variable's values with NaN for each missing one, where Stan gets a stand-in."""
        gaps = next((gaps for gaps in self.encoder.gaps if gaps.name == name), None)
        values = self.values[name]
        return np.where(self.values[gaps.is_missing], np.nan, values) if gaps else values

    def index(self, size: str) -> "pd.Index[Any] | None":
        """Return the index of the dataframe whose rows this size counts, or else its labels."""
        if size in self.indexes:
            return self.indexes[size]
        names = self.rows.get(size, self.labels.get(size))
        return None if names is None else pd.Index(names)
