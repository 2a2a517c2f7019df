"""Values for an outcome that is absent. Stan must be given some, and nothing may depend on them."""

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


def measured(factors: Factors) -> list[str]:
    """The data that the outcomes are, or are computed from elementwise."""
    return list(dict.fromkeys(each.source for each in factors.outcomes if each.source))


def absent(program: Program, values: Mapping[str, Any]) -> list[str]:
    return [each.name for each in program.declared("data") if each.name not in values]


def completed(program: Program, values: Mapping[str, Any]) -> dict[str, Any]:
    missing = [each for each in program.declared("data") if each.name not in values]
    outcomes = factors_of(graph_of(program)).outcomes if missing else ()
    by_source = {each.source: each for each in outcomes}
    return {
        **values,
        **{each.name: _stand_in(each, by_source[each.name], values) for each in missing},
    }


def _stand_in(declared: Declaration, outcome: Outcome, values: Mapping[str, Any]) -> Any:
    shape = [evaluate(size, values) for size in declared.type.shape]
    if None in shape:
        raise DataError(
            f"The size of {declared.name} cannot be worked out without it. Give it too."
        )
    laws = [
        each.distribution for each in outcome.likelihoods if each.distribution and not outcome.steps
    ]
    lows = [declared.type.lower, *(law.lower for law in laws)]
    highs = [declared.type.upper, *(law.upper for law in laws)]
    low, high = -np.inf, np.inf
    for bound in (each for each in (evaluate(node, values) for node in lows) if each is not None):
        low = np.maximum(low, bound)
    for bound in (each for each in (evaluate(node, values) for node in highs) if each is not None):
        high = np.minimum(high, bound)
    if declared.type.scalar == "int":
        is_category = any(law.traits.support in ("category", "ordinal") for law in laws)
        return np.clip(np.full(shape, int(is_category)), low, high).astype(int)[()]
    # Between 0 and 1 suits most distributions, and distinct values have a spread.
    share = np.linspace(0.4, 0.6, int(np.prod(shape))).reshape(shape)
    if declared.type.base == "simplex":
        return share / share.sum(axis=-1, keepdims=True)
    start = np.where(np.isfinite(low), low, np.minimum(0, high - 1))
    return (start + share * np.minimum(1, high - start))[()]


def data_needed(factors: Factors, outcome: Outcome, among: Collection[str]) -> list[str]:
    """Those of `among` whose values a replicate of the outcome depends on."""
    key = outcome.name, Quantity.REPLICATE
    replay = readable_replay(factors, [key])
    steps = graph_of(replay.program).steps(*_BLOCKS)
    return [name for name in among if replay.variables[key] in flow.downstream([name], steps, True)]


def scale_needs(factors: Factors, outcome: Outcome, among: Collection[str]) -> list[str]:
    """Those of `among` that its steps depend on, as `(y - mean(y)) / sd(y)` does on y."""
    dependence = Dependence(factors.graph)
    read = {
        name for step in outcome.steps if step.operand for name in flow.value_names(step.operand)
    }
    return [name for name in among if any(name in dependence.sources(each) for each in read)]


def depending_on(program: Program, names: Collection[str]) -> set[str]:
    return flow.downstream(names, graph_of(program).steps(*_BLOCKS), by_value=True)
