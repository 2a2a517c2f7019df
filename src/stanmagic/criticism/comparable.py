"""Which observations a log-likelihood covers, and on what scale. Fits must agree on both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.log_lik import observed_by
from stanmagic.criticism.densities import chosen_offers
from stanmagic.criticism.loo import Loo
from stanmagic.derived.fit_samples import derived_of
from stanmagic.derived.quantities import Derived
from stanmagic.errors import StanError


@dataclass(frozen=True, eq=False)
class Observations:
    values: Sequence[Sequence[Any]]  # For each density, the arrays that it may be the density of.
    is_discrete: bool | tuple[bool, ...] | None = None  # For each outcome, if they differ.
    transforms: frozenset[str] = frozenset()  # Done to those arrays, and not made good.
    censoring: Any = None  # Like `weights`, an array if it is known.
    weights: Any = None


def require_same_observations(results: Mapping[str, Loo]) -> None:
    first, *others = results
    for other in others:
        pair = results[first], results[other]
        if reason := _difference(pair):
            raise StanError(f"{first} and {other} are not fits of the same observations: {reason}")
        if pair[0].left_out != pair[1].left_out:
            raise StanError(
                f"{first} is by {pair[0].method} and {other} by {pair[1].method}, which do not "
                "leave out the same things. Use kfold with the same by= for both."
            )
    for name, result in results.items():
        if result.disagreement and result.var_name is None:
            raise StanError(
                f'{name}: {result.disagreement} If it is meant, pass var_name="{result.name}".'
            )


def _difference(pair: Sequence[Loo]) -> str | None:
    counts = [len(result.pointwise) for result in pair]
    ours, theirs = map(_observations, pair)
    covered = [_covers(ours.values, theirs.values), _covers(theirs.values, ours.values)]
    if ours.values and theirs.values and any(covered) and not all(covered):
        return "one log_lik covers an outcome that the other does not. Give both the same outcomes."
    if counts[0] != counts[1]:
        return (
            f"one has {counts[0]:,} and the other {counts[1]:,}. Drop the same rows for both "
            "before you fit them."
        )
    if not ours.values or not theirs.values:
        return (
            "or we cannot tell, as one does not record what its log-likelihood is the density of. "
            "Compute log_lik with an _lpdf or _lpmf call on the data."
        )
    is_ordered = all(result.is_in_row_order for result in pair)
    if not is_ordered and not pair[0].pointwise.index.equals(pair[1].pointwise.index):
        return (
            "or we cannot tell, as one program puts its rows in another order. Sort or select the "
            "rows in the dataframe, and not in the program."
        )
    is_known = ours.censoring is not None and theirs.censoring is not None
    # The error of a difference pairs the rows, so the outcomes must come in one order too.
    if not all(covered) or (is_known and not _covers(ours.values[:1], theirs.values[:1])):
        return (
            "their outcomes differ in value or in order, or in scale. Use the same rows in the "
            "same order. To compare y with log(y), give y itself to both as data. Then in one, use "
            "a lognormal, or take the log in the program and add the log Jacobian: "
            "target += -sum(log(y));"
        )
    if len({ours.is_discrete, theirs.is_discrete} - {None}) > 1:
        return (
            "one gives the probability of each whole number and the other a density, and those are "
            "not on one scale. Compare discrete models with each other, or continuous ones."
        )
    if ours.transforms != theirs.transforms:
        steps = ", ".join(sorted(ours.transforms ^ theirs.transforms))
        return (
            f"one log_lik is the density of a transformed outcome ({steps}). Add the log Jacobian "
            "to it: for log(y[n]), subtract log(y[n]). Other Jacobians cannot be checked."
        )
    for what, usual in (("censoring", 0), ("weights", 1)):
        one, other = (usual if (a := getattr(each, what)) is None else a for each in (ours, theirs))
        if not np.allclose(one, other):
            return f"they differ in their {what}, or cannot be shown not to."
    return None


def _observations(result: Loo) -> Observations:
    samples, var_name = result.samples, result.var_name
    if samples is None:
        return Observations([])
    derived = derived_of(samples)
    if derived and (offers := chosen_offers(samples, var_name)):
        return _of_outcomes(derived, [each.outcome for each in offers])
    found = derived.agreement(result.name) if derived else None
    if derived and found and found.kind in ("equal", "source"):
        outcomes = [each for each in derived.factors.outcomes if each.name in found.outcomes]
        return _of_outcomes(derived, outcomes, is_of_source=found.kind == "source")
    recorded = [array.values for array in samples.group("observed_data").values()]
    unsorted = [recorded] if recorded else []
    if samples.program is None or samples.data is None:
        return Observations(unsorted)
    read, values = observed_by(graph_of(samples.program), result.name), samples.data.values
    arrays = [[values[name] for name in names if np.ndim(values[name])] for names in read.outcomes]
    return Observations(
        [each for each in arrays if each] or unsorted, read.is_discrete, read.transforms
    )


def _of_outcomes(
    derived: Derived, outcomes: Sequence[Outcome], is_of_source: bool | None = None
) -> Observations:
    """Its values are on the very scale that has the density."""
    values, censoring, weights = [], [], []
    for outcome in outcomes:
        coverage = derived.coverage(outcome)
        scale, seen = coverage.scale(outcome), coverage.seen
        if scale and (coverage.jacobian is not None if is_of_source is None else is_of_source):
            exact = np.reshape(derived.data.values[outcome.source], seen.shape)
            seen = np.where(coverage.censoring == 0, exact, scale.back(seen))
        values.append([seen[coverage.is_used]])
        censoring.append(coverage.censoring[coverage.has_density])
        own = np.ones(seen.shape) if coverage.weights is None else coverage.weights
        weights.append(own[coverage.has_density])
    kinds = tuple(each.is_discrete for each in outcomes)
    is_discrete = kinds if len(set(kinds)) > 1 else kinds[0]
    return Observations(values, is_discrete, frozenset(), np.hstack(censoring), np.hstack(weights))


def _covers(ours: Sequence[Sequence[Any]], theirs: Sequence[Sequence[Any]]) -> bool:
    every = [array for arrays in ours for array in arrays]
    return all(any(_same(a, b) for a in every for b in arrays) for arrays in theirs)


def _same(a: Any, b: Any) -> bool:
    return np.size(a) == np.size(b) and np.allclose(np.ravel(a), np.ravel(b), 1e-9, 1e-12, True)
