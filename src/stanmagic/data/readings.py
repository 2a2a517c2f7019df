"""Readings: records of how a variable is made from the user's columns.

These are plain data, so they can be saved. `sources/apply_reading.py` applies them to any rows.
"""

from dataclasses import dataclass
from typing import Literal

Label = str | int


@dataclass(frozen=True)
class Columns:
    """One column as it is, or several side by side."""

    columns: tuple[str, ...]


@dataclass(frozen=True)
class Input:
    """A column of an expression, and what it held in the fitted rows."""

    name: str
    kind: Literal["numbers", "times", "text", "categories", "any"] = "any"
    labels: tuple[Label, ...] = ()  # If there are any, new rows may have no others.
    ordered: bool = False


@dataclass(frozen=True)
class Computed:
    """An expression over one row at a time, in which `_0` is the first input."""

    text: str
    inputs: tuple[Input, ...]
    typed: str  # As the user wrote it.
    is_numpys: bool = False  # Whether to use NumPy's arithmetic, as fits saved in format 1 did.

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.inputs)


@dataclass(frozen=True)
class Unrepeatable:
    """A value that new rows cannot give: how it was made is unknown, or depended on other rows."""

    reason: str
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Numbers:
    """A factor of a formula that gives one column."""

    name: str
    source: Columns | Computed


@dataclass(frozen=True)
class Labels:
    """A factor that gives a column for each label but the omitted one."""

    name: str
    source: Columns | Computed
    labels: tuple[Label, ...]
    omitted: Label | None = None
    sums_to_zero: bool = False  # The omitted label is -1 in every column.
    has_mean: bool = False  # A column of ones comes first.


@dataclass(frozen=True)
class Curves:
    """A factor that gives a column for each of some splines, held in the B-spline basis."""

    name: str
    source: Columns | Computed
    knots: tuple[float, ...]
    degree: int
    coefficients: tuple[tuple[float, ...], ...]  # (basis function, column)
    tails: Literal["polynomial", "linear", "periodic"]
    column_labels: tuple[str, ...] = ()  # With none, the columns are numbered from 0.


@dataclass(frozen=True)
class Ranks:
    """A factor of ordered labels. It gives each row's rank from 0, or a column for each step up."""

    name: str
    source: Columns | Computed
    labels: tuple[Label, ...]
    is_by_step: bool = False  # A step's column is 1 in the rows that have taken it.


Factor = Numbers | Labels | Curves | Ranks


@dataclass(frozen=True)
class Terms:
    """A design matrix. Each block is the products of its factors; an empty one is the intercept."""

    blocks: tuple[tuple[Factor, ...], ...]

    @property
    def columns(self) -> tuple[str, ...]:
        factors = [factor for block in self.blocks for factor in block]
        return tuple(dict.fromkeys(name for factor in factors for name in factor.source.columns))


Reading = Columns | Computed | Terms | Unrepeatable
