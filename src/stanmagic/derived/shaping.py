"""Turns a replay's output into labelled arrays."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from stanmagic.analysis.factors import Outcome
from stanmagic.arrays import Floats
from stanmagic.data import BoundData
from stanmagic.data.user_rows import UserRows
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.draws import labelling
from stanmagic.draws.variable_role import VariableRole, with_role
from stanmagic.transforms.replay_outputs import leading_axes


def labelled(
    values: NDArray[Any], outcome: Outcome, data: BoundData, name: str = ""
) -> xr.DataArray:
    """Return values with the outcome's labels.

    They have the outcome's shape, or its first axes, after any chain and draw.
    """
    has_draws = values.ndim > len(outcome.shape)
    counters = (
        dict(zip(("chain", "draw"), map(np.arange, values.shape), strict=False))
        if has_draws
        else {}
    )
    array = labelling.with_labels(values, name or outcome.name, outcome.shape, data, *counters)
    return array.assign_coords(counters)


def replicate_array(values: Floats, variable: DerivedVariable, data: BoundData) -> xr.DataArray:
    """Return a replicate's draws with labels and a role, as integers if the outcome is discrete."""
    is_whole = variable.outcome.is_discrete and bool((values == np.floor(values)).all())
    is_whole = is_whole and bool((abs(values) < 2**62).all())
    array = labelled(
        values.astype(np.int64) if is_whole else values, variable.outcome, data, variable.imitates
    )
    return with_role(
        array, VariableRole(imitates=labelling.stored_name(variable.imitates), is_derived=True)
    )


def log_likelihood_array(
    values: Floats, has_density: NDArray[np.bool_], outcome: Outcome, data: BoundData
) -> xr.DataArray:
    """Return a labelled log-likelihood with an element for each observation that has a density."""
    first: Any = (..., *[0] * (len(outcome.shape) - leading_axes(outcome)))
    array, is_kept = labelled(values, outcome, data), has_density
    if has_density.size:
        array, is_kept = array[first].reset_coords(drop=True), has_density[first]
    if is_kept.all():
        return with_role(array, VariableRole(is_derived=True))
    places = [
        array[dim].values[at] for dim, at in zip(array.dims[2:], is_kept.nonzero(), strict=True)
    ]
    labels = (
        places[0]
        if len(places) == 1
        else [",".join(map(str, place)) for place in zip(*places, strict=True)]
    )
    coords = {"chain": array["chain"], "draw": array["draw"], f"{outcome.name}_used": labels}
    used = xr.DataArray(array.values[..., is_kept], coords, tuple(coords))
    return with_role(used, VariableRole(is_derived=True))


def observation_index(
    has_density: NDArray[np.bool_], outcome: Outcome, data: BoundData
) -> "pd.Index[Any]":
    """Return the user's index for each observation, in the order of its log-likelihood."""
    if not has_density.ndim:
        return pd.Index([1] * int(has_density))
    if rows := users_rows(has_density, outcome, data):
        return rows[0].index[rows[1]]
    array, axes = labelled(has_density, outcome, data), []
    for dim, at in list(zip(array.dims, has_density.nonzero(), strict=True))[
        : leading_axes(outcome) or 1
    ]:
        index = data.index(str(dim))
        axes.append((pd.Index(array[dim].values) if index is None else index)[at])
    return (
        axes[0]
        if len(axes) == 1
        else pd.MultiIndex.from_arrays([axis.to_flat_index() for axis in axes])
    )


def users_rows(
    has_density: NDArray[np.bool_], outcome: Outcome, data: BoundData
) -> tuple[UserRows, NDArray[np.intp]] | None:
    """Return a reshaped table and each observation's row in it, if they all have one."""
    sizes = [size.text for size in outcome.shape[: leading_axes(outcome)]]
    rows = data.rows_of(sizes)
    if (
        rows is None
        or len(rows.sizes) < len(sizes)
        or rows.shape != has_density.shape[: len(sizes)]
    ):
        return None
    at = rows.rows_by_place().reshape(rows.shape)[has_density.nonzero()[: len(sizes)]]
    return (rows, at) if (at >= 0).all() else None
