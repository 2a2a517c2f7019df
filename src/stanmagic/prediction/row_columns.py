"""The columns that replicates can be set against."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.data.fitted_rows import for_fitted_rows
from stanmagic.data.labels import natural_key, path_labels, to_label
from stanmagic.data.readings import Columns
from stanmagic.derived.replicates import Replicates
from stanmagic.draws.samples import Samples
from stanmagic.draws.variable_role import role_of
from stanmagic.errors import StanError, did_you_mean


def covariates(samples: Samples, found: Replicates) -> dict[str, "pd.Series[Any]"]:
    """The data that have a value for each observation, under every name that a user may know."""
    if not found.size:
        return {}
    labelled = {n: c for n, c in _formula_columns(samples).items() if c.dtype == "category"}
    coded = tuple(f"{name}[" for name in labelled)
    return labelled | {k: c for k, c in _covariates(samples, found) if not k.startswith(coded)}


def _covariates(samples: Samples, found: Replicates) -> Iterator[tuple[str, "pd.Series[Any]"]]:
    recipes = {each.name: each for each in samples.data.encoder.recipes} if samples.data else {}
    for name, array in (samples.group("constant_data") | samples.group("observed_data")).items():
        if name == found.outcome or role_of(array).is_derived or array.dims[:1] != (found.size,):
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
                    pd.Categorical.from_codes(array.values - 1, pd.Index(groups)), name=name
                )
            title = name.removesuffix("_id")
            if recipe and isinstance(recipe.reading, Columns) and recipe.reading.columns:
                columns = recipe.reading.columns
                is_formulas = len(columns) > 1 and name.endswith("_id")
                title = title if is_formulas else columns[-1]
            yield from ((each, column.rename(title)) for each in (name, title))


def _formula_columns(samples: Samples) -> dict[str, "pd.Series[Any]"]:
    """The columns of a formula, which Stan may see only transformed, or as 0s and 1s."""
    columns = samples.data.encoder.columns if samples.data else ()
    return {column.name: column.series() for column in columns}


def covariate(samples: Samples, found: Replicates, given: Any) -> "pd.Series[Any]":
    """`given` is a name from the fit's data, a pandas column of the fitted frame, or an array."""
    if found.not_by_row:
        raise found.not_by_row
    if (outcome := wide_outcome(samples, found)) is not None and _goes_by_row(given, found):
        rows = replace(
            found, size=str(outcome.dims[0]), draws=np.empty((0, len(outcome))), is_kept=None
        )
        column = covariate(samples, rows, given)
        return found.kept_of(column.repeat(outcome[0].size).reset_index(drop=True))
    if isinstance(given, str):
        known = _formula_columns(samples) | covariates(samples, found)
        if given not in known:
            raise StanError(
                f"The fit has no column {given}.{did_you_mean(given, known)}"
                f' For a column that the model does not use, pass it itself: df["{given}"].'
            )
        return _for_each_observation(known[given], found)
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if np.asarray(given, object).ndim != 1:
        raise StanError('Give one column. To cross two, join them: df.sex + " " + df.site.')
    column = (
        given
        if isinstance(given, pd.Series)
        else pd.Series(np.asarray(given), name=getattr(given, "name", None))
    )
    if samples.data and found.size in samples.data.rows:
        column = for_fitted_rows(column, isinstance(given, pd.Series), samples.data, found.size)
    if blanks := column.isna().sum():
        raise StanError(
            f'That column is blank in {blanks:,} of the fitted rows. Fill them: .fillna("unknown").'
        )
    return _for_each_observation(column, found)


def wide_outcome(samples: Samples, found: Replicates) -> xr.DataArray | None:
    """Return the observed outcome if it has several values in each row, as array[N, 2] has."""
    outcome = samples.group("observed_data").get(found.outcome)
    is_wide = outcome is not None and outcome.ndim > 1 and not found.size
    return outcome if is_wide and np.size(outcome) == found.n_rows else None  # type: ignore[arg-type]


def element_names(outcome: xr.DataArray) -> "pd.Series[Any]":
    """Name the place in its row, such as y[, 2], of each value of a wide outcome."""
    places = product(*(outcome[dim].values for dim in outcome.dims[1:]))
    names = pd.Index([f"{outcome.name}[, {', '.join(map(str, each))}]" for each in places])
    return pd.Series(pd.Categorical.from_codes(np.arange(outcome.size) % len(names), names))


def _goes_by_row(given: Any, found: Replicates) -> bool:
    return isinstance(given, str) or np.size(given) != found.n_rows


def _for_each_observation(column: "pd.Series[Any]", found: Replicates) -> "pd.Series[Any]":
    if len(column) != found.n_rows:
        raise StanError(
            f"That column has {len(column):,} values, and {found.name} has "
            f"{found.n_rows:,}. Give one for each."
        )
    return found.kept_of(column)


def groups_of(column: "pd.Series[Any]") -> dict[str, NDArray[np.intp]]:
    """The rows of each group, in the order of its categories or else in natural order."""
    found = {
        to_label(key): rows for key, rows in column.groupby(column, observed=True).indices.items()
    }
    if isinstance(column.dtype, pd.CategoricalDtype):
        order = [label for label in map(to_label, column.cat.categories) if label in found]
    else:
        order = sorted(found, key=natural_key)
    return {str(label): np.asarray(found[label]) for label in order}


def category_names(samples: Samples, found: Replicates) -> list[str]:
    """What 1, 2, ... stand for in the outcome, if it had labels."""
    recipe = samples.data.encoder.recipe(found.outcome) if samples.data else None
    return [str(label) for label in path_labels(recipe.groups)] if recipe and recipe.groups else []


def ecdfs(draws: Floats, at: Floats) -> Floats:
    """For each row of `draws`, the share of its values at or below each of `at`."""
    return np.array([np.searchsorted(row, at, "right") / len(row) for row in np.sort(draws)])
