"""How the expected outcome changes with a column, averaged over the fitted rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.arrays import Floats
from stanmagic.data.grouping.known import UnseenNesting
from stanmagic.data.wording import listing, plain_number
from stanmagic.effects import curve_points
from stanmagic.effects.averaging import MOST_ERROR, Averager
from stanmagic.effects.curve_points import CurvePoints
from stanmagic.effects.effect_results import Contrast, Effect
from stanmagic.effects.held_fixed import HeldFixed
from stanmagic.effects.predictors import AS_THEY_ARE, Predictors
from stanmagic.effects.scenarios import ScenarioRunner
from stanmagic.effects.ways_to_compare import way_to_compare
from stanmagic.effects.weighted_rows import Places
from stanmagic.engine import make_settings
from stanmagic.errors import DataError, StanError
from stanmagic.fit_record import FitRecord
from stanmagic.prediction import row_columns
from stanmagic.prediction.expectation import OutcomeMeans, means_of
from stanmagic.prediction.features import counts_successes
from stanmagic.prediction.group_effects import basis_for
from stanmagic.prediction.new_rows import PredictionBasis, basis_of
from stanmagic.stats import weighted
from stanmagic.stats.width import resolve_prob

NOT_CAUSAL = "This describes the model. It is not a claim about cause and effect."
CURVE_DRAWS = 1000
MOST_SUBGROUPS, MOST_LABELS, MOST_PAIRED, MOST_COMBINATIONS = 12, 200, 40, 1000


@dataclass(frozen=True)
class EffectOptions:
    """The options of `Fit.effect` and `Fit.contrast`, as the user gave them."""

    by: Any = None
    at: Mapping[str, Any] | None = None
    var_name: str | None = None
    seed: int | None = None
    prob: float | None = None
    of: str = "mean"
    above: Any = None
    varying: bool = True


def effect(fit: FitRecord, column: str, options: EffectOptions) -> Effect:
    """Do the work of `Fit.effect`."""
    prob = options.prob if options.prob is None else resolve_prob(options.prob)
    means, basis, predictors = _prepared(fit, options)
    fixed, values = _fixed(predictors, options.at), predictors.column(column)
    chosen, is_labelled = fixed.pop(column, None), values.dtype == "category"
    if is_labelled and chosen is None:
        chosen = _labels(values)
    step = -(-fit.samples.shape[0] * fit.samples.shape[1] // CURVE_DRAWS)
    setup = _EffectSetup(
        means, basis, predictors, [column], len(chosen or [0]), fixed, step, options
    )
    averager = setup.averager
    with _explaining_nested_groups([column, *fixed]):
        if is_labelled and chosen:
            curve = CurvePoints(chosen, averager.at([{column: label} for label in chosen]), False)
        elif chosen:
            curve = curve_points.at_values(averager, column, predictors.distinct(column), chosen)
        else:
            curve = curve_points.over_range(averager, column, predictors.distinct(column))
    draws = _with_axis(setup.labelled(curve.averages), column, curve.values)
    return Effect(
        draws.rename(means.heading),
        setup.notes({column: curve.values}),
        prob,
        is_labelled,
        curve.is_line,
        _data_points(means, predictors, column, setup.groups),
    )


def contrast(
    fit: FitRecord, changes: Mapping[str, Any] | str, options: EffectOptions, compare: object
) -> Contrast:
    """Do the work of `Fit.contrast`. `changes` may be the name of a column of labels."""
    prob = options.prob if options.prob is None else resolve_prob(options.prob)
    means, basis, predictors = _prepared(fit, options)
    way = way_to_compare(compare, means.is_chance)
    fixed = _fixed(predictors, options.at)
    if isinstance(changes, str):
        ends = {changes: _labels_to_pair(predictors, changes, fixed.pop(changes, None))}
    else:
        ends = _ends(predictors, changes, fixed)
    scenarios = [
        dict(zip(ends, values, strict=True)) for values in zip(*ends.values(), strict=True)
    ]
    pairs = list(combinations(range(len(scenarios)), 2))
    setup = _EffectSetup(means, basis, predictors, list(ends), len(pairs) + 1, fixed, 1, options)
    with _explaining_nested_groups([*ends, *fixed]):
        change = setup.labelled(setup.averager.changes(scenarios, pairs, way.of))
    words = [
        ", ".join(f"{v[first]} to {v[second]}" for v in ends.values()) for first, second in pairs
    ]
    title = f"{way.title} {means.heading[0].lower()}{means.heading[1:]}"
    draws = _with_axis(change, ", ".join(ends), words).rename(title)
    return Contrast(draws, setup.notes(ends, way.note), prob, way.no_change)


def _prepared(
    fit: FitRecord, options: EffectOptions
) -> tuple[OutcomeMeans, PredictionBasis, Predictors]:
    means = means_of(fit, options.var_name, options.of, options.above)
    basis = basis_of(fit.samples.derived)
    if options.varying is not True:
        basis = basis_for(fit, (), {}, False, options.varying, None)
    unread = [*basis.unused, *filter(None, [means.unread_trials])]
    return means, basis, Predictors(fit, means.outcome, unread, reads_noise=not means.is_mean)


def _ends(
    predictors: Predictors, changes: Mapping[str, Any], fixed: Mapping[str, list[Any]]
) -> dict[str, list[Any]]:
    """Return the checked value that each column changes from, and the one that it changes to."""
    if not changes:
        raise StanError(
            "Name a column and two of its values: fit.contrast(dose=(0, 2)), or "
            'fit.contrast({"my column": ("a", "b")}).'
        )
    ends = {name: predictors.values(name, pair) for name, pair in changes.items()}
    for name in (name for name, values in ends.items() if len(values) != 2 or name in fixed):
        raise StanError(
            f"Give {name} as two values, from and to, such as {name}=(0, 2), and not in at= too."
        )
    return ends


def _labels_to_pair(predictors: Predictors, name: str, chosen: list[Any] | None) -> list[Any]:
    column = predictors.column(name)
    if chosen is None and column.dtype != "category":
        raise StanError(
            f"{name} holds numbers. Say which two to compare: fit.contrast({{{name!r}: (0, 2)}})."
        )
    labels = chosen or column.cat.categories.tolist()
    if not 2 <= len(labels) <= MOST_PAIRED:
        raise StanError(
            f"Pairs are made of 2 to {MOST_PAIRED} labels, and {name} has {len(labels):,}. Choose "
            f"some: at={{{name!r}: [...]}}."
        )
    return labels


def _fixed(predictors: Predictors, at: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """Return the checked values of each column that `at=` fixes."""
    if not isinstance(at, Mapping | None):
        raise StanError('at= maps columns to values: at={"age": 40}.')
    return {name: predictors.values(name, values) for name, values in (at or {}).items()}


def _labels(column: "pd.Series[Any]") -> list[Any]:
    labels = column.cat.categories.tolist()
    if len(labels) > MOST_LABELS:
        raise StanError(
            f"{column.name} has over {MOST_LABELS} labels. Choose some: "
            f'at={{"{column.name}": [...]}}.'
        )
    return labels


@contextmanager
def _explaining_nested_groups(changed: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except UnseenNesting:
        raise DataError(
            f"Setting {' and '.join(changed)} for every row would make nested groups that the fit "
            f"never saw. {AS_THEY_ARE}"
        ) from None


class _EffectSetup:
    """What an effect and a contrast share: the rows to average over, and what stays fixed."""

    def __init__(
        self,
        means: OutcomeMeans,
        basis: PredictionBasis,
        predictors: Predictors,
        varied: Sequence[str],
        n_values: int,
        fixed: Mapping[str, list[Any]],
        step: int,
        options: EffectOptions,
    ) -> None:
        """Check the arguments. One draw in `step` is used."""
        by, seed, self._has_group_effects = options.by, options.seed, options.varying
        means = replace(means, integrated=predictors.acts_through([*varied, *fixed]))
        self._means, self._predictors, self._fixed, self._step = means, predictors, fixed, step
        settings = [dict(zip(fixed, values, strict=True)) for values in product(*fixed.values())]
        if n_values * len(settings) > MOST_COMBINATIONS:
            raise StanError(
                f"That is more than the limit of {MOST_COMBINATIONS:,} combinations of values."
            )
        if isinstance(by, str) and by in varied:
            raise StanError(f"{by} is what changes, so by= needs another column.")
        self.groups = None if by is None else _subgroups(predictors.by(by), predictors)
        self._subsets = _subsets(self.groups, predictors.rows)
        predictors.require_read(varied, list(fixed))
        self._held = HeldFixed(predictors, varied, fixed)
        self._held.require_independent()
        fit = means.fit
        chains, draws = fit.samples.shape
        self.averager = Averager(
            ScenarioRunner(means, basis, predictors, [*varied, *fixed]),
            list(self._subsets.values()),
            settings,
            np.arange(chains * draws).reshape(chains, draws)[:, ::step].ravel(),
            fit.seed if seed is None else make_settings({"seed": seed}).seed,
        )

    def labelled(self, values: Floats) -> xr.DataArray:
        """Name the axes: the scenarios, each column with several fixed values, and `by`."""
        means = self._means
        several = {name: chosen for name, chosen in self._fixed.items() if len(chosen) > 1}
        chains, draws = means.fit.samples.shape
        coords: dict[str, Any] = {
            "chain": np.arange(chains),
            "draw": np.arange(0, draws, self._step),
            "scenario": np.arange(values.shape[1]),
            **{f"at {name}": chosen for name, chosen in several.items()},
            "by": list(self._subsets),
        }
        if means.is_by_category:
            coords["category"] = means.categories(values.shape[-1])
        shape = [len(labels) for labels in coords.values()]
        array = xr.DataArray(values.reshape(shape), coords, tuple(coords))
        for name in several:
            array = _named(array, f"at {name}", name)
        if self.groups is None:
            return array.squeeze("by", drop=True)
        return _named(array, "by", str(self.groups.name or "by"))

    def notes(self, values: Mapping[str, Sequence[Any]], meaning: str = "") -> tuple[str, ...]:
        """Return sentences on how the answer was made, given the varied columns' values."""
        rows = self._predictors.rows
        how = f"Averaged over the {len(rows):,} fitted rows"
        if (self._predictors.weights[rows] != 1).any():
            how += ", counting their weights"
        if not self._has_group_effects:
            how += ", with the group effects at zero"
        if parameter := self._means.integrated:
            given = [name for name in parameter.elements if name != self._means.outcome.name]
            how += f", and over the distribution of each row's {parameter.name}"
            how += f" given its {listing(given)}, which measures that with error" if given else ""
        if not self.averager.is_exact:
            how += f", through a sample whose measured error is under {MOST_ERROR:g} sd"
        cautions = self._held.cautions({**values, **self._fixed}, list(self._subsets.values()))
        if (feature := self._means.feature.name) in ("median", "sd"):
            how += f". It is the average of each row's own {feature}, and not that of all together"
        method = [f"{how}.", *filter(None, [meaning]), *self._held.description()]
        return (*self._means.notes, *cautions, *method, NOT_CAUSAL)


def _subsets(groups: "pd.Series[Any] | None", used: Places) -> dict[str, Places]:
    """Return the fitted rows of each subgroup that has any."""
    if groups is None:
        return {"": used}
    subsets = {k: np.intersect1d(rows, used) for k, rows in row_columns.groups_of(groups).items()}
    return {name: rows for name, rows in subsets.items() if len(rows)}


def _named(array: xr.DataArray, dim: str, column: str) -> xr.DataArray:
    """Rename an axis after its column, with an underscore if that name is taken."""
    name = column if column == dim or column not in array.dims else f"{column}_"
    array = array.rename({dim: name}) if name != dim else array
    array[name].attrs["column"] = column
    return array


def _with_axis(array: xr.DataArray, column: str, values: Sequence[Any]) -> xr.DataArray:
    """Return the array with its axis of scenarios named and labelled after the column."""
    is_mixed = len({isinstance(value, str) for value in values}) > 1
    return _named(
        array.assign_coords(scenario=np.array(values, object if is_mixed else None)),
        "scenario",
        column,
    )


def _subgroups(column: "pd.Series[Any]", predictors: Predictors) -> "pd.Series[Any]":
    """Return each row's group: its label, or for many numbers, its third of the rows."""
    used = column.iloc[predictors.rows]
    if used.isna().any():
        raise StanError(f"{column.name} has missing values, so by= cannot group the rows by it.")
    if used.nunique() <= MOST_SUBGROUPS:
        return column
    if column.dtype.kind not in "iuf":
        raise StanError(
            f"by= takes up to {MOST_SUBGROUPS} groups, and {column.name or 'that'} has "
            f"{used.nunique():,}."
        )
    values = used.to_numpy(float)
    cuts = weighted.quantiles(values, predictors.weights[predictors.rows], [1 / 3, 2 / 3])
    cuts = np.unique(np.minimum(cuts, np.unique(values)[-2]))  # The top group is never empty.
    thirds = np.searchsorted(cuts, values)
    ends = [(values[thirds == n].min(), values[thirds == n].max()) for n in range(len(cuts) + 1)]
    digits = next(
        n for n in range(4, 18) if len({plain_number(e, n) for e, _ in ends}) == len(ends)
    )
    spans = pd.Index([" to ".join(plain_number(e, digits) for e in pair) for pair in ends])
    codes = np.searchsorted(cuts, column.to_numpy(float))
    return pd.Series(pd.Categorical.from_codes(codes, spans), name=column.name)


def _data_points(
    means: OutcomeMeans, predictors: Predictors, column: str, groups: "pd.Series[Any] | None"
) -> pd.DataFrame | None:
    """Return the data to plot beside an effect, or None if they could not be compared with it."""
    fit, outcome = means.fit, means.outcome
    coverage = fit.samples.derived.coverage(outcome)
    if fit.samples.is_prior or coverage.censoring.any() or column not in predictors.by_row:
        return None
    if (seen := _as_observed(means, coverage.modelled)) is None:
        return None
    points = pd.DataFrame({"value": predictors.by_row[column], "outcome": seen, "group": ""})
    points["weight"] = predictors.weights
    for name, rows in row_columns.groups_of(groups).items() if groups is not None else ():
        points.loc[rows.tolist(), "group"] = name
    return points[coverage.is_used & points[["value", "outcome"]].notna().all(axis=1)]


def _as_observed(means: OutcomeMeans, modelled: Floats) -> Floats | None:
    """Return what each observation shows of the feature, or None if one shows nothing of it."""
    seen, feature = means.scale.back(modelled) if means.scale else modelled, means.feature
    if feature.name == "above":
        # Undoing a transform may round a value that equals the threshold to just above it.
        return np.asarray(
            (seen > feature.threshold) & ~np.isclose(seen, feature.threshold, 1e-12, 0), float
        )
    if feature.name == "probability" and counts_successes(means.outcome):
        if (name := means.unread_trials) is None:
            return None
        trials = np.asarray(means.fit.data.values[name], float)
        is_by_row = trials.shape in ((), seen.shape)
        return seen / np.where(trials > 0, trials, np.nan) if is_by_row else None
    return None if feature.name == "sd" else seen
