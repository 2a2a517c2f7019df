"""Makes stand-ins for the outcomes that a fit of the prior was not given.

Stan must have a value for all its data, but no result may depend on a stand-in.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.factors import Factors, Outcome, factors_of
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.errors import DataError
from stanmagic.lang import BlockName, Declaration, Program
from stanmagic.transforms.replay import readable_replay
from stanmagic.transforms.replay_outputs import Quantity

_BLOCKS: tuple[BlockName, ...] = (
    "transformed data",
    "transformed parameters",
    "generated quantities",
)


def outcome_sources(factors: Factors) -> list[str]:
    """Return the data that the outcomes are, or are computed from elementwise."""
    return list(dict.fromkeys(outcome.source for outcome in factors.outcomes if outcome.source))


def absent_data(program: Program, values: Mapping[str, Any]) -> list[str]:
    """Return the names in the data block that have no value."""
    return [variable.name for variable in program.declared("data") if variable.name not in values]


def completed_data(program: Program, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the data, with a stand-in for each outcome that is absent."""
    missing = [variable for variable in program.declared("data") if variable.name not in values]
    outcomes = factors_of(graph_of(program)).outcomes if missing else ()
    by_source = {outcome.source: outcome for outcome in outcomes}
    return {
        **values,
        **{
            variable.name: _stand_in(variable, by_source[variable.name], values)
            for variable in missing
        },
    }


def _stand_in(declared: Declaration, outcome: Outcome, values: Mapping[str, Any]) -> Any:
    """Return values of the declared shape that lie within the outcome's bounds and truncation."""
    shape = [evaluate(size, values) for size in declared.type.shape]
    if None in shape:
        raise DataError(
            f"The size of {declared.name} cannot be worked out without it. Give it too."
        )
    calls = [
        term.distribution for term in outcome.likelihoods if term.distribution and not outcome.steps
    ]
    lows = [declared.type.lower, *(call.lower for call in calls)]
    highs = [declared.type.upper, *(call.upper for call in calls)]
    low, high = -np.inf, np.inf
    for bound in (
        value for value in (evaluate(node, values) for node in lows) if value is not None
    ):
        low = np.maximum(low, bound)
    for bound in (
        value for value in (evaluate(node, values) for node in highs) if value is not None
    ):
        high = np.minimum(high, bound)
    if declared.type.scalar == "int":
        is_category = any(call.traits.support in ("category", "ordinal") for call in calls)
        return np.clip(np.full(shape, int(is_category)), low, high).astype(int)[()]
    # Between 0 and 1 suits most distributions, and distinct values have a spread.
    share = np.linspace(0.4, 0.6, int(np.prod(shape))).reshape(shape)
    if declared.type.base == "simplex":
        return share / share.sum(axis=-1, keepdims=True)
    start = np.where(np.isfinite(low), low, np.minimum(0, high - 1))
    return (start + share * np.minimum(1, high - start))[()]


def data_needed(factors: Factors, outcome: Outcome, among: Collection[str]) -> list[str]:
    """Return those of `among` whose values a replicate of the outcome depends on."""
    key = outcome.name, Quantity.REPLICATE
    replay = readable_replay(factors, [key])
    steps = graph_of(replay.program).steps(*_BLOCKS)
    return [name for name in among if replay.variables[key] in flow.downstream([name], steps, True)]


def data_needed_by_transform(
    factors: Factors, outcome: Outcome, among: Collection[str]
) -> list[str]:
    """Return those of `among` that the outcome's transform reads, as `y / sd(y)` does y."""
    dependence = Dependence(factors.graph)
    read = {
        name for step in outcome.steps if step.operand for name in flow.value_names(step.operand)
    }
    return [name for name in among if any(name in dependence.sources(operand) for operand in read)]


def depending_on(program: Program, names: Collection[str]) -> set[str]:
    """Return these names, and the variables that are computed from their values."""
    return flow.downstream(names, graph_of(program).steps(*_BLOCKS), by_value=True)
