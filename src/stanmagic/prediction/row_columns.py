"""Finds the columns that a predictive check or an effect can be grouped by or set against."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.data import BoundData
from stanmagic.data.fitted_columns import columns_of
from stanmagic.data.fitted_rows import for_fitted_rows, for_places_of
from stanmagic.data.labels import natural_key, path_labels, to_label
from stanmagic.data.readings import Columns
from stanmagic.data.user_rows import UserRows
from stanmagic.derived.replicates import Replicates
from stanmagic.draws.samples import Samples
from stanmagic.draws.variable_role import role_of
from stanmagic.errors import StanError, did_you_mean


def covariates(samples: Samples, replicates: Replicates) -> dict[str, "pd.Series[Any]"]:
    """Return the data with a value for each observation, under every name that a user may know."""
    if not replicates.size:
        return {}
    labelled = {n: c for n, c in _formula_columns(samples).items() if c.dtype == "category"}
    coded = tuple(f"{name}[" for name in labelled)
    return labelled | {k: c for k, c in _covariates(samples, replicates) if not k.startswith(coded)}


def _covariates(samples: Samples, replicates: Replicates) -> Iterator[tuple[str, "pd.Series[Any]"]]:
    recipes = (
        {recipe.name: recipe for recipe in samples.data.encoder.recipes} if samples.data else {}
    )
    for name, array in (samples.group("constant_data") | samples.group("observed_data")).items():
        if (
            name == replicates.outcome
            or role_of(array).is_derived
            or array.dims[:1] != (replicates.size,)
        ):
            continue
        recipe = recipes.get(name)
        if array.ndim == 2:
            labels = array.coords[array.dims[1]].values
            for label, values in zip(labels, array.values.T, strict=True):
                title = label if isinstance(label, str) else f"{name}[{label}]"
                yield title, pd.Series(values, name=title)
        elif array.ndim == 1:
            column = pd.Series(array.values, name=name)
            if recipe and recipe.groups:
                groups = [str(label) for label in path_labels(recipe.groups)]
                column = pd.Series(
                    pd.Categorical.from_codes(
                        array.fillna(0).values.astype(int) - 1, pd.Index(groups)
                    ),
                    name=name,
                )
            title = name.removesuffix("_id")
            if recipe and isinstance(recipe.reading, Columns) and recipe.reading.columns:
                columns = recipe.reading.columns
                is_formulas = len(columns) > 1 and name.endswith("_id")
                title = title if is_formulas else columns[-1]
            yield from ((alias, column.rename(title)) for alias in (name, title))


def _formula_columns(samples: Samples) -> dict[str, "pd.Series[Any]"]:
    """Return the columns of a formula, which Stan may see only transformed, or as 0s and 1s."""
    columns = samples.data.encoder.columns if samples.data else ()
    return {column.name: column.series() for column in columns}


def covariate(samples: Samples, replicates: Replicates, choice: Any) -> "pd.Series[Any]":
    """Return the user's choice of column, with a value for each observation.

    `choice` is a name from the fit's data, a pandas column of the fitted frame, or an array.
    """
    if replicates.row_order_error:
        raise replicates.row_order_error
    outcome = wide_outcome(samples, replicates)
    sizes = [replicates.size] if outcome is None else [str(dim).rstrip("'") for dim in outcome.dims]
    tables = samples.data.user_rows if samples.data else ()
    table = next((t for t in tables if t.sizes[1:] and list(t.sizes[: len(sizes)]) == sizes), None)
    if samples.data and table and (cells := _by_cell(samples.data, table, choice)) is not None:
        return replicates.kept_of(cells if outcome is not None else _by_first_axis(cells, table))
    if outcome is not None and _goes_by_row(choice, replicates):
        rows = replace(
            replicates, size=str(outcome.dims[0]), draws=np.empty((0, len(outcome))), is_kept=None
        )
        column = covariate(samples, rows, choice)
        return replicates.kept_of(column.repeat(outcome[0].size).reset_index(drop=True))
    if isinstance(choice, str):
        known = _formula_columns(samples) | covariates(samples, replicates)
        if choice not in known:
            raise StanError(
                f"The fit has no column {choice}.{did_you_mean(choice, known)}"
                f' For a column that the model does not use, pass it itself: df["{choice}"].'
            )
        return _for_each_observation(known[choice], replicates)
    if isinstance(choice, pd.DataFrame) and choice.shape[1] == 1:
        choice = choice.iloc[:, 0]
    if np.asarray(choice, object).ndim != 1:
        raise StanError('Give one column. To cross two, join them: df.sex + " " + df.site.')
    column = (
        choice
        if isinstance(choice, pd.Series)
        else pd.Series(np.asarray(choice), name=getattr(choice, "name", None))
    )
    if samples.data and replicates.size in samples.data.rows:
        column = for_fitted_rows(
            column, isinstance(choice, pd.Series), samples.data, replicates.size
        )
    if blanks := column.isna().sum():
        raise StanError(
            f'That column is blank in {blanks:,} of the fitted rows. Fill them: .fillna("unknown").'
        )
    return _for_each_observation(column, replicates)


def _by_cell(data: BoundData, table: UserRows, choice: Any) -> "pd.Series[Any] | None":
    """Return a long table's column with a value for each cell, or None for any other choice."""
    if isinstance(choice, str):
        for axis, size in enumerate(table.sizes):
            if (column := columns_of(data, size).get(choice)) is not None:
                return column.take(np.indices(table.shape)[axis].ravel())
        grids = (r for r in data.encoder.recipes if r.keys and r.sizes == table.sizes)
        names = [r.name for r in grids if choice == r.name or r.reading == Columns((choice,))]
        return pd.Series(np.ravel(data.values[names[0]]), name=choice) if names else None
    is_series = isinstance(choice, pd.Series)
    if np.ndim(choice) != 1 or len(choice) == table.shape[0] != len(table.index):
        return None
    column = (
        choice if is_series else pd.Series(np.asarray(choice), name=getattr(choice, "name", None))
    )
    if blanks := column.isna().sum():
        raise StanError(f'That column is blank in {blanks:,} rows. Fill them: .fillna("unknown").')
    return for_places_of(table, column, is_series, data)


def _by_first_axis(cells: "pd.Series[Any]", table: UserRows) -> "pd.Series[Any]":
    """Return the one value that a column has in each row of the grid."""
    has_row = table.rows_by_place() >= 0
    by_row = cells[has_row].groupby(np.indices(table.shape)[0].ravel()[has_row], observed=True)
    if (by_row.nunique() > 1).any():
        raise StanError(
            f"A refit leaves out whole rows of the grid, along {table.sizes[0]}, and "
            f"{cells.name or 'that column'} varies within them."
        )
    return by_row.first()


def wide_outcome(samples: Samples, replicates: Replicates) -> xr.DataArray | None:
    """Return the observed outcome if it has several values in each row, as array[N, 2] has."""
    outcome = samples.group("observed_data").get(replicates.outcome)
    if outcome is None or outcome.ndim < 2 or replicates.size:
        return None
    return outcome if outcome.size == replicates.n_rows else None


def element_names(outcome: xr.DataArray) -> "pd.Series[Any]":
    """Name the place in its row, such as y[, 2], of each value of a wide outcome."""
    places = product(*(outcome[dim].values for dim in outcome.dims[1:]))
    names = pd.Index([f"{outcome.name}[, {', '.join(map(str, place))}]" for place in places])
    return pd.Series(pd.Categorical.from_codes(np.arange(outcome.size) % len(names), names))


def _goes_by_row(choice: Any, replicates: Replicates) -> bool:
    return isinstance(choice, str) or np.size(choice) != replicates.n_rows


def _for_each_observation(column: "pd.Series[Any]", replicates: Replicates) -> "pd.Series[Any]":
    if len(column) != replicates.n_rows:
        raise StanError(
            f"That column has {len(column):,} values, and {replicates.name} has "
            f"{replicates.n_rows:,}. Give one for each."
        )
    return replicates.kept_of(column)


def groups_of(column: "pd.Series[Any]") -> dict[str, NDArray[np.intp]]:
    """Return the rows of each group, in the order of its categories or else in natural order."""
    rows_by_label, labels = defaultdict(list), []
    for key, rows in column.groupby(column, observed=True).indices.items():
        labels.append(to_label(key))
        rows_by_label[str(labels[-1])].append(rows)  # "NY" and "NY " are one group.
    if isinstance(column.dtype, pd.CategoricalDtype):
        order = [*map(to_label, column.cat.categories)]
    else:
        order = sorted(labels, key=natural_key)
    names = [name for name in dict.fromkeys(map(str, order)) if name in rows_by_label]
    return {name: np.sort(np.concatenate(rows_by_label[name])) for name in names}


def category_names(samples: Samples, replicates: Replicates) -> list[str]:
    """Return what 1, 2, ... stand for in the outcome, if it had labels."""
    recipe = samples.data.encoder.recipe(replicates.outcome) if samples.data else None
    return [str(label) for label in path_labels(recipe.groups)] if recipe and recipe.groups else []


def ecdfs(draws: Floats, at: Floats) -> Floats:
    """Return, for each row of `draws`, the share of its values at or below each of `at`."""
    return np.array([np.searchsorted(row, at, "right") / len(row) for row in np.sort(draws)])
