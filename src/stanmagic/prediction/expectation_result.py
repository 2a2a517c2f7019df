"""The result of `Fit.expected`, and its weighted averages."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.arrays import Floats
from stanmagic.data import BoundData
from stanmagic.docstrings import with_parameters
from stanmagic.errors import StanError
from stanmagic.prediction.average_result import Average
from stanmagic.prediction.given_columns import ColumnReader
from stanmagic.prediction.row_columns import groups_of
from stanmagic.prediction.tables import frame_by_row, user_rows_in
from stanmagic.presentation import HasHtml
from stanmagic.result_table import returns_table


@dataclass(frozen=True, eq=False, repr=False)
class Expectation(HasHtml):
    """The outcome's mean in each row, or another feature of it, as `Fit.expected` returns it.

    Attributes
    ----------
    draws : xarray.DataArray
        The values as (chain, draw, row). For categories, a last axis has the probability of each.
    data : BoundData
        The rows, as Stan got them.
    messages : str
        Cautions and notes, one to a line.
    title : str
        What the values are, such as "Expected mass".
    """

    draws: xr.DataArray
    data: BoundData
    messages: str
    title: str
    _column: ColumnReader

    @with_parameters()
    @returns_table
    def to_frame(self, prob: float | None = None) -> pd.DataFrame:
        """Summarise the expected outcome of each row.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower` and `upper`, under the index of the rows.

        Examples
        --------
        >>> fit.expected(df).to_frame(prob=0.95)
        """
        return frame_by_row(self.draws, self.data, prob)

    @with_parameters(
        weights="A column, or its name, that says how much each row counts, such as the number of "
        "people in it. With none, all rows count the same.",
        by="A column, or its name. Each of its groups gets an average of its own.",
    )
    def average(self, weights: Any = None, by: Any = None) -> Average:
        """Average over the rows, draw by draw.

        With a row for each kind of person, weighted by a census, this is poststratification.

        Returns
        -------
        Average
            `.draws` has the average in each draw, and `.to_frame()` gives its mean and interval.

        Examples
        --------
        >>> fit.expected(df.assign(people=10)).average(weights="people", by="g")
        """
        draws = self._by_row()
        if draws.ndim != 3 + (draws.dims[-1] == "category"):
            raise StanError(
                f"average needs one value in each row, unlike {draws.name}. Average .draws itself."
            )
        count = draws.shape[2]
        counts, how = np.ones(count), "each counting the same"
        if weights is not None:
            column = self._for_each_row(weights, "weights", count)
            counts, how = _as_weights(column), f"weighted by {column.name or 'those weights'}"
        groups = None if by is None else self._for_each_row(by, "by", count)
        subsets = {"": np.arange(count)} if groups is None else groups_of(groups)
        averages = [_over(draws, rows, counts, label) for label, rows in subsets.items()]
        others = {dim: draws[dim] for dim in (*draws.dims[:2], *draws.dims[3:])}
        dims = (*draws.dims[:2], "by", *draws.dims[3:])
        name = f"{self.title}, on average"
        result = xr.DataArray(np.stack(averages, 2), others | {"by": [*subsets]}, dims, name)
        result["by"].attrs["column"] = "by" if groups is None else str(groups.name or "by")
        notes = (*self.messages.splitlines(), f"Averaged over the {count:,} rows, {how}.")
        return Average(result.squeeze("by", drop=True) if groups is None else result, notes, None)

    def _by_row(self) -> xr.DataArray:
        """Return the draws, with the cells of a grid as the rows of its long table."""
        draws = self.draws
        rows = user_rows_in(draws, self.data)
        if rows is None or len(rows.sizes) == 1:
            return draws
        return (
            draws.stack(cell=draws.dims[2 : 2 + len(rows.sizes)], create_index=False)
            .isel(cell=rows.places)
            .transpose("chain", "draw", "cell", ...)
        )

    def _for_each_row(self, choice: Any, option: str, count: int) -> "pd.Series[Any]":
        is_names = isinstance(choice, list) and all(isinstance(item, str) for item in choice)
        if is_names and len(choice) != count:
            raise StanError(f'{option}= takes one column. To cross two: df.sex + " " + df.site.')
        column = self._column(choice).infer_objects()
        if len(column) != count:
            raise StanError(f"{option}= has {len(column):,} values, and there are {count:,} rows.")
        if blanks := column.isna().sum():
            raise StanError(f"{option}= is blank in {blanks:,} of the rows. Fill or drop those.")
        return column.reset_index(drop=True)

    def __repr__(self) -> str:
        return f"{self.title}:\n{self.to_frame()!r}\n{self.messages}".rstrip()


def _as_weights(column: "pd.Series[Any]") -> Floats:
    if column.dtype.kind not in "biuf":
        raise StanError(f"weights= needs numbers, and was given {column.iloc[0]!r}.")
    weights = column.to_numpy(float)
    if (wrong := weights[~np.isfinite(weights) | (weights < 0)]).size:
        raise StanError(f"A weight must be 0 or more, and finite. One is {wrong[0]:g}.")
    return weights


def _over(draws: xr.DataArray, rows: Any, weights: Floats, group: str) -> Floats:
    rows = rows[weights[rows] > 0]
    if not len(rows):
        raise StanError(f"Every weight{group and f' for {group}'} is 0, so there is no average.")
    average = np.moveaxis(draws.values[:, :, rows], 2, -1) @ weights[rows]
    if np.isnan(average).any():
        raise StanError("Some rows have no value. Leave them out, or give them a weight of 0.")
    return np.asarray(average / weights[rows].sum())
