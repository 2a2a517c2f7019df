"""Which observations a log-likelihood covers, and on what scale. Fits must agree on both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.log_lik import observed_by
from stanmagic.criticism.loo import Loo
from stanmagic.criticism.pointwise import (
    chosen_log_liks,
    observations_in_users_order,
    outcomes_covered,
)
from stanmagic.criticism.row_weights import weights_of
from stanmagic.derived.fit_samples import derived_of
from stanmagic.derived.quantities import Derived
from stanmagic.errors import StanError


@dataclass(frozen=True, eq=False)
class Observations:
    """What a log-likelihood is the density of, as far as that is known."""

    values: Sequence[Sequence[Any]]  # For each density, the arrays that it may be the density of.
    is_discrete: bool | tuple[bool, ...] | None = None  # For each outcome, if they differ.
    transforms: frozenset[str] = frozenset()  # Applied to those arrays with no Jacobian.
    censoring: Any = None  # Like `weights`, an array if it is known.
    weights: Any = None


def require_same_observations(results: Mapping[str, Loo]) -> None:
    """Raise unless all the results score the same observations in the same way."""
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
        if result.var_name is None and _is_by_hand(result):
            raise StanError(
                f"The density of {name} is written by hand, so its elpd may lack constants that "
                f'the others have. If it has them all, pass var_name="{result.name}".'
            )
        if result.disagreement and result.var_name is None:
            raise StanError(
                f'{name}: {result.disagreement} If it is meant, pass var_name="{result.name}".'
            )


def _is_by_hand(result: Loo) -> bool:
    variables = chosen_log_liks(result.samples, None) if result.samples else []
    return any(variable.outcome.is_by_hand for variable in variables)


def _difference(pair: Sequence[Loo]) -> str | None:
    """Return how two results' observations differ, or None if they are the same."""
    counts = [len(result.pointwise) for result in pair]
    first, second = map(_observations, pair)
    covered = [_covers(first.values, second.values), _covers(second.values, first.values)]
    if first.values and second.values and any(covered) and not all(covered):
        return "one log_lik covers an outcome that the other does not. Give both the same outcomes."
    if counts[0] != counts[1]:
        return (
            f"one has {counts[0]:,} and the other {counts[1]:,}. Drop the same rows for both "
            "before you fit them."
        )
    if not first.values or not second.values:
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
    is_known = first.censoring is not None and second.censoring is not None
    # The error of a difference pairs the rows, so the outcomes must come in one order too.
    if not all(covered) or (is_known and not _covers(first.values[:1], second.values[:1])):
        return (
            "their outcomes differ in value or in order, or in scale. Use the same rows in the "
            "same order. To compare y with log(y), give y itself to both as data. Then in one, use "
            "a lognormal, or take the log in the program and add the log Jacobian: "
            "target += -sum(log(y));"
        )
    if len({first.is_discrete, second.is_discrete} - {None}) > 1:
        return (
            "one gives the probability of each whole number and the other a density, and those are "
            "not on one scale. Compare discrete models with each other, or continuous ones."
        )
    if first.transforms != second.transforms:
        steps = ", ".join(sorted(first.transforms ^ second.transforms))
        return (
            f"one log_lik is the density of a transformed outcome ({steps}). Add the log Jacobian "
            "to it: for log(y[n]), subtract log(y[n]). Other Jacobians cannot be checked."
        )
    for what, usual in (("censoring", 0), ("weights", 1)):
        in_first, in_second = (
            usual if (a := getattr(observations, what)) is None else a
            for observations in (first, second)
        )
        if not np.allclose(in_first, in_second):
            return f"they differ in their {what}, or cannot be shown not to."
    return None


def _observations(result: Loo) -> Observations:
    samples, var_name = result.samples, result.var_name
    if samples is None:
        return Observations([])
    derived = derived_of(samples)
    if derived and (variables := chosen_log_liks(samples, var_name)):
        return _of_outcomes(derived, [variable.outcome for variable in variables])
    agreement = derived.agreement(result.name) if derived else None
    if derived and agreement and agreement.kind in ("equal", "source"):
        outcomes = outcomes_covered(derived, agreement)
        return _of_outcomes(derived, outcomes, is_of_source=agreement.kind == "source")
    recorded = [array.values for array in samples.group("observed_data").values()]
    unsorted = [recorded] if recorded else []
    if samples.program is None or samples.data is None:
        return Observations(unsorted)
    read, values = observed_by(graph_of(samples.program), result.name), samples.data.values
    arrays = [[values[name] for name in names if np.ndim(values[name])] for names in read.outcomes]
    return Observations(
        [candidates for candidates in arrays if candidates] or unsorted,
        read.is_discrete,
        read.transforms,
    )


def _of_outcomes(
    derived: Derived, outcomes: Sequence[Outcome], is_of_source: bool | None = None
) -> Observations:
    """Return the outcomes' observations, on the scale that their density is on."""
    values, censoring, weights = [], [], []
    for outcome in outcomes:
        coverage = derived.coverage(outcome)
        scale, seen = coverage.scale(outcome), coverage.modelled
        if scale and (coverage.jacobian is not None if is_of_source is None else is_of_source):
            exact = np.reshape(derived.data.values[outcome.source], seen.shape)
            seen = np.where(coverage.censoring == 0, exact, scale.back(seen))
        order, used = observations_in_users_order(derived, outcome), seen[coverage.is_used]
        values.append([used[order] if len(used) == len(order) else used])
        censoring.append(coverage.censoring[coverage.has_density][order])
        weights.append(weights_of(coverage)[coverage.has_density][order])
    kinds = tuple(outcome.is_discrete for outcome in outcomes)
    is_discrete = kinds if len(set(kinds)) > 1 else kinds[0]
    return Observations(values, is_discrete, frozenset(), np.hstack(censoring), np.hstack(weights))


def _covers(densities: Sequence[Sequence[Any]], others: Sequence[Sequence[Any]]) -> bool:
    """Return whether each of the `others` is the density of an array that one of `densities` is."""
    every = [array for arrays in densities for array in arrays]
    return all(any(_same(a, b) for a in every for b in arrays) for arrays in others)


def _same(a: Any, b: Any) -> bool:
    return np.size(a) == np.size(b) and np.allclose(np.ravel(a), np.ravel(b), 1e-9, 1e-12, True)
