"""The result of binding: what Stan gets, and the record of how it was made."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stanmagic.data.encoder import Encoder
from stanmagic.data.readings import Label
from stanmagic.data.spot_check import SpotCheck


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
    """Data that fit a program's data block."""

    values: dict[str, Any]
    labels: dict[str, list[Label]] = field(default_factory=dict)
    rows: dict[str, list[Label]] = field(default_factory=dict)
    bindings: tuple[Binding, ...] = ()
    notes: tuple[str, ...] = ()
    encoder: Encoder = field(default=Encoder(), repr=False)
    # Where `rows` cannot stand for the dataframe's own index, as with dates.
    indexes: dict[str, "pd.Index[Any]"] = field(default_factory=dict, repr=False, compare=False)
    # Where rows with missing values were dropped: which of the dataframe's are left. Not saved.
    kept: dict[str, NDArray[np.bool_]] = field(default_factory=dict, repr=False, compare=False)
    # Some rows of each size's dataframe, with the columns that the model does not use. Not saved.
    spot_checks: dict[str, SpotCheck] = field(default_factory=dict, repr=False, compare=False)

    def index(self, size: str) -> "pd.Index[Any] | None":
        """That of the dataframe whose rows this size counts, or else the size's labels."""
        if size in self.indexes:
            return self.indexes[size]
        names = self.rows.get(size, self.labels.get(size))
        return None if names is None else pd.Index(names)
