"""Tells which parts of a censored likelihood a prediction does not need."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from stanmagic.analysis import flow
from stanmagic.analysis.factors import (
    Factors,
    Likelihood,
    MixtureLikelihood,
    Outcome,
    PlainLikelihood,
    SlicedLikelihood,
)
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.lang import Expression
from stanmagic.lang.statements import If


def has_one_distribution(outcome: Outcome) -> bool:
    """Return whether its conditions say which values were censored, and nothing else."""
    kinds = {
        (likelihood.distribution, _shift(likelihood), likelihood.place.key)
        for likelihood in outcome.likelihoods
    }
    is_plain = all(
        likelihood.distribution and not likelihood.weight for likelihood in outcome.likelihoods
    )
    return outcome.is_censored and is_plain and len(kinds) == 1


def _shift(likelihood: Likelihood) -> Expression | None:
    return likelihood.shift if isinstance(likelihood, PlainLikelihood) else None


def _observed_parts(likelihood: Likelihood) -> list[Expression]:
    """Return the parts that say what was observed or where it was censored, and its weight."""
    parts = [likelihood.weight, likelihood.censoring.value if likelihood.censoring else None]
    match likelihood:
        case PlainLikelihood() | SlicedLikelihood():
            parts.append(likelihood.subject)
        case MixtureLikelihood():
            parts.append(likelihood.value)
    return [part for part in parts if part]


def censoring_data(factors: Factors) -> set[str]:
    """Return the data that say only whether, and where, values were censored."""
    dependence = Dependence(factors.graph)
    describing, needed = set[str](), set[str]()
    for outcome in factors.outcomes:
        for likelihood in outcome.likelihoods:
            conditions = flow.guards(outer for outer in likelihood.around if isinstance(outer, If))
            marks = [*conditions, *_observed_parts(likelihood)]
            role = describing if has_one_distribution(outcome) else needed
            role.update(*(node.names() for node in marks))
            loops = flow.guards(outer for outer in likelihood.around if not isinstance(outer, If))
            needed.update(*(node.names() for node in (*likelihood.inputs, *loops)))
    data = dependence.inputs(describing) - dependence.inputs(needed)
    return set(filter(dependence.is_array, data & dependence.data))


def without_censoring(
    factors: Factors, steps: Sequence[flow.Assignment], log_likelihoods: Collection[str]
) -> list[flow.Assignment]:
    """Return a replay's steps, with each draw and mean taken out of the `if` that censors it."""
    censored = filter(has_one_distribution, factors.outcomes)
    places = {
        likelihood.statement.location for outcome in censored for likelihood in outcome.likelihoods
    }
    return [
        replace(step, around=tuple(outer for outer in step.around if not isinstance(outer, If)))
        if step.statement.location in places and step.target not in log_likelihoods
        else step
        for step in steps
    ]
