"""Draws as a table that can be assigned straight back to a dataframe."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.arrays import Floats
from stanmagic.data import BoundData
from stanmagic.data.user_rows import UserRows
from stanmagic.stats.quantiles import row_quantiles
from stanmagic.stats.row_draws import RowDraws, Rows
from stanmagic.stats.width import resolve_prob, tails


def mean_sd_and_interval(draws: xr.DataArray, prob: float | None) -> dict[str, Any]:
    """Return the mean, sd and central interval over chains and draws."""
    levels = tails(resolve_prob(prob))

    def describe(_: Rows, block: Floats) -> Floats:
        if block.shape[1] == 1:  # An optimum says nothing about uncertainty.
            return np.vstack([block.T, np.full((3, len(block)), np.nan)])
        return np.vstack([block.mean(1), block.std(1, ddof=1), row_quantiles(block, levels)])

    table = RowDraws.of(draws.values.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:]))
    columns = np.hstack([*table.map(describe)]).reshape(4, *draws.shape[2:])
    return dict(zip(("mean", "sd", "lower", "upper"), columns, strict=True))


def user_rows_in(draws: xr.DataArray, data: BoundData) -> UserRows | None:
    """Return where the user's rows lie in the draws, unless they are in order."""
    return data.rows_of([str(dim).rstrip("'") for dim in draws.dims[2:]])


def frame_by_row(draws: xr.DataArray, data: BoundData, prob: float | None) -> pd.DataFrame:
    """Return the mean, sd and interval of each row, under the dataframe's index.

    With further axes, such as categories, each statistic has a column for each element.
    """
    columns = mean_sd_and_interval(draws, prob)
    if draws.ndim == 2:
        return pd.DataFrame(columns, index=[draws.name])
    rows = user_rows_in(draws, data)
    n_axes = len(rows.sizes) if rows else 1
    if rows and n_axes > 1:
        inner_shape = draws.shape[2 + n_axes :]
        columns = {n: v.reshape(-1, *inner_shape)[rows.places] for n, v in columns.items()}
    index = rows.index if rows else data.index(str(draws.dims[2]))
    if index is None or len(index) != len(columns["mean"]):
        is_counted = np.array_equal(draws[draws.dims[2]], np.arange(1, draws.shape[2] + 1))
        index = (
            pd.RangeIndex(draws.shape[2]) if is_counted else pd.Index(draws[draws.dims[2]].values)
        )
    if draws.ndim == 2 + n_axes:
        return pd.DataFrame(columns, index=index)
    inner = pd.MultiIndex.from_product(
        [list(columns), *(draws[dim].values.tolist() for dim in draws.dims[2 + n_axes :])]
    )
    return pd.DataFrame(
        np.hstack([values.reshape(len(index), -1) for values in columns.values()]), index, inner
    )
