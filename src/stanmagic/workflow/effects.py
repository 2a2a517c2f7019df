"""How the expected outcome changes with a column, averaged over the fitted rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.data.grouping.known import UnseenNesting
from stanmagic.errors import DataError, StanError
from stanmagic.fitting.derived.running import Floats
from stanmagic.fitting.record import FitRecord
from stanmagic.showing import Displayed, HasHtml, plot_of
from stanmagic.workflow import predictive
from stanmagic.workflow.averaging import Averager, Scenario
from stanmagic.workflow.expectation import Means, means_of
from stanmagic.workflow.predictors import Predictors
from stanmagic.workflow.tables import described

NOT_CAUSAL = "This describes the model. It is not a claim about cause and effect."
CURVE_DRAWS = 1000
MOST_SUBGROUPS, MOST_VALUES = 12, 200
_POINTS = 15


@dataclass(frozen=True, eq=False, repr=False)
class Averages:
    """`draws` is (chain, draw), then an axis for each column, and then any categories."""

    draws: xr.DataArray
    notes: tuple[str, ...]

    def to_frame(self, prob: float | None = None) -> pd.DataFrame:
        """`mean`, `sd`, `lower` and `upper`, beside the columns' values."""
        dims = [str(dim) for dim in self.draws.dims[2:]]
        cells = product(*(self.draws[dim].values.tolist() for dim in dims))
        names = [self.draws[dim].attrs.get("column", dim) for dim in dims]
        names = [f"by {name}" if name in names[:at] else name for at, name in enumerate(names)]
        table = pd.DataFrame(list(cells), columns=names)
        figures = pd.DataFrame(
            {name: each.ravel() for name, each in described(self.draws, prob).items()}
        )
        clashing = {name: f"{name}_column" for name in figures}
        return pd.concat([table.rename(columns=clashing), figures], axis=1)

    def __repr__(self) -> str:
        return "\n".join(
            [f"{self.draws.name}:", self.to_frame().to_string(index=False), *self.notes]
        )


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Averages, Displayed):
    """The expected outcome along a column. It shows as a plot."""

    is_labelled: bool
    points: pd.DataFrame | None  # The data: each row's value, outcome and any subgroup.

    def plot(self, prob: float | None = None) -> Any:
        return plot_of(self, prob)

    def save(self, path: Any) -> Any:
        """Write its plot as .png, .pdf, .svg or .html."""
        return self.plot().save(path)


@dataclass(frozen=True, eq=False, repr=False)
class Contrast(Averages, HasHtml):
    """The average change in the expected outcome."""

    def to_frame(self, prob: float | None = None) -> pd.DataFrame:
        """With `p_positive`, the probability that the change is an increase."""
        positive = (self.draws > 0).mean(("chain", "draw")).values.ravel()
        return (
            super()
            .to_frame(prob)
            .assign(p_positive=positive if self.draws["draw"].size > 1 else np.nan)
        )


def effect(
    fit: FitRecord,
    column: str,
    by: Any,
    at: Mapping[str, Any] | None,
    var_name: str | None,
    seed: int | None,
) -> Effect:
    means = means_of(fit, var_name)
    predictors = Predictors(fit, means.outcome)
    fixed, values = _fixed(predictors, at), predictors.column(column)
    grid = fixed.pop(column, None) or _grid(values)
    step = -(-fit.samples.shape[0] * fit.samples.shape[1] // CURVE_DRAWS)
    scenarios = [{column: value} for value in grid]
    draws, notes, groups = _averages(means, predictors, scenarios, by, fixed, step, seed)
    draws = _with_axis(draws, column, grid).rename(f"Expected {means.title}")
    points = _points(means, predictors, column, groups)
    return Effect(draws, notes, values.dtype == "category", points)


def contrast(
    fit: FitRecord,
    pairs: Mapping[str, Any],
    by: Any,
    at: Mapping[str, Any] | None,
    var_name: str | None,
    seed: int | None,
) -> Contrast:
    means = means_of(fit, var_name)
    predictors = Predictors(fit, means.outcome)
    fixed = _fixed(predictors, at)
    if not pairs:
        raise StanError(
            "Name a column and two of its values: fit.contrast(dose=(0, 2)), or "
            'fit.contrast({"my column": ("a", "b")}).'
        )
    ends = {}
    for name, pair in pairs.items():
        ends[name] = predictors.values(name, pair)
        if len(ends[name]) != 2 or name in fixed:
            raise StanError(
                f"Give {name} as two values, from and to, such as {name}=(0, 2), and not in "
                "at= too."
            )
    scenarios = [{name: values[end] for name, values in ends.items()} for end in (0, 1)]
    draws, notes, _ = _averages(means, predictors, scenarios, by, fixed, 1, seed)
    change = draws.isel(scenario=[1]) - draws.isel(scenario=0)
    words = ", ".join(f"{first} to {second}" for first, second in ends.values())
    return Contrast(
        _with_axis(change, ", ".join(ends), [words]).rename(f"Change in expected {means.title}"),
        notes,
    )


def _fixed(predictors: Predictors, at: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    if not isinstance(at, Mapping | None):
        raise StanError('at= maps columns to values: at={"age": 40}.')
    return {name: predictors.values(name, given) for name, given in (at or {}).items()}


def _grid(column: "pd.Series[Any]") -> list[Any]:
    if column.dtype == "category":
        labels = column.cat.categories.tolist()
        if len(labels) > MOST_VALUES:
            raise StanError(
                f"{column.name} has over {MOST_VALUES} labels. Choose some: "
                f'at={{"{column.name}": [...]}}.'
            )
        return labels
    if len(distinct := np.unique(column)) <= _POINTS:
        return [*distinct.tolist()]
    # Points follow the data as well as its range, so that a skewed column still gets a curve.
    shares = np.linspace(0, 1, _POINTS)
    points = (np.quantile(distinct, shares) + np.linspace(distinct[0], distinct[-1], _POINTS)) / 2
    is_whole = np.array_equal(distinct, distinct.round())
    return [*np.unique(points.round().astype(int) if is_whole else points).tolist()]


def _averages(
    means: Means,
    predictors: Predictors,
    scenarios: Sequence[Scenario],
    by: Any,
    fixed: Mapping[str, list[Any]],
    step: int,
    seed: int | None,
) -> tuple[xr.DataArray, tuple[str, ...], "pd.Series[Any] | None"]:
    """With an axis for the scenarios, for each column with several fixed values, and for `by`."""
    settings = [dict(zip(fixed, values, strict=True)) for values in product(*fixed.values())]
    if len(scenarios) * len(settings) > MOST_VALUES * 5:
        raise StanError(
            f"That is more than the limit of {MOST_VALUES * 5:,} combinations of values."
        )
    if isinstance(by, str) and by in scenarios[0]:
        raise StanError(f"{by} is what changes, so by= needs another column.")
    every = [scenario | setting for scenario in scenarios for setting in settings]
    groups = None if by is None else _subgroups(predictors.by(by))
    subsets = (
        {"": predictors.rows}
        if groups is None
        else {
            k: np.intersect1d(rows, predictors.rows)
            for k, rows in predictive.groups_of(groups).items()
        }
    )
    subsets = {name: rows for name, rows in subsets.items() if len(rows)}
    try:
        averager = Averager(means, predictors, every, step, seed)
        values: Floats = np.stack([averager.over(rows) for rows in subsets.values()], axis=2)
    except UnseenNesting:
        raise DataError(
            f"Setting {' and '.join(every[0])} for every row would make nested groups that the fit "
            "never saw. To compare the groups as they are, use fit.expected(), or give that "
            "column as by= for the effect of another."
        ) from None
    several = {name: each for name, each in fixed.items() if len(each) > 1}
    axes: dict[str, Any] = {
        "scenario": range(len(scenarios)),
        **{f"at {name}": each for name, each in several.items()},
        "by": list(subsets),
    }
    axes |= {"category": means.categories(values.shape[-1])} if means.outcome.has_categories else {}
    chains, draws = means.fit.samples.shape
    coords: dict[str, Any] = {
        "chain": np.arange(chains),
        "draw": np.arange(0, draws, step),
        **{n: list(v) for n, v in axes.items()},
    }
    array = xr.DataArray(
        values.reshape([len(each) for each in coords.values()]), coords, tuple(coords)
    )
    for name in several:
        array = _named(array, f"at {name}", name)
    array = (
        array.squeeze("by", drop=True)
        if groups is None
        else _named(array, "by", str(groups.name or "by"))
    )
    held = [f"{name} = {each[0]}" for name, each in fixed.items() if len(each) == 1]
    how = f"{averager.note}{', with ' + ' and '.join(held) if held else ''}."
    return array, (*means.notes, how, NOT_CAUSAL), groups


def _named(array: xr.DataArray, dim: str, column: str) -> xr.DataArray:
    name = column if column == dim or column not in array.dims else f"{column}_"
    array = array.rename({dim: name}) if name != dim else array
    array[name].attrs["column"] = column
    return array


def _with_axis(array: xr.DataArray, column: str, values: Sequence[Any]) -> xr.DataArray:
    is_mixed = len({isinstance(each, str) for each in values}) > 1
    return _named(
        array.assign_coords(scenario=np.array(values, object if is_mixed else None)),
        "scenario",
        column,
    )


def _subgroups(column: "pd.Series[Any]") -> "pd.Series[Any]":
    if column.nunique() <= MOST_SUBGROUPS:
        return column
    if column.dtype.kind not in "iuf":
        raise StanError(
            f"by= takes up to {MOST_SUBGROUPS} groups, and {column.name or 'that'} has "
            f"{column.nunique():,}."
        )
    thirds = pd.qcut(column, 3, duplicates="drop")
    spans = column.groupby(thirds, observed=False).agg(
        lambda part: f"{part.min():.4g} to {part.max():.4g}"
    )
    return thirds.cat.rename_categories(list(spans)) if spans.is_unique else thirds.astype(str)


def _points(
    means: Means, predictors: Predictors, column: str, groups: "pd.Series[Any] | None"
) -> pd.DataFrame | None:
    fit, outcome = means.fit, means.outcome
    coverage = fit.samples.derived.coverage(outcome)
    if fit.samples.is_prior or coverage.censoring.any() or column not in predictors.by_row:
        return None
    seen = means.scale.back(coverage.seen) if means.scale else coverage.seen
    points = pd.DataFrame({"value": predictors.by_row[column], "outcome": seen, "group": ""})
    for name, rows in predictive.groups_of(groups).items() if groups is not None else ():
        points.loc[rows.tolist(), "group"] = name
    return points[coverage.is_used]
