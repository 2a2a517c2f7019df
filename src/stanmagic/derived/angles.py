"""Moves replicates of an angle by whole turns, into the range that the data use."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stanmagic.analysis import Graph, flow
from stanmagic.analysis.densities import model_densities
from stanmagic.analysis.factors import Outcome
from stanmagic.arrays import Floats
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.lang.distributions import distribution

_TURN = 2 * np.pi
_SLACK = 0.02  # People write 3.14 or 3.15 for pi.


def is_angle(graph: Graph, outcome: Outcome) -> bool:
    """Return False for one that is truncated, as its draws lie within its bounds already."""
    own = [each for each in model_densities(graph) if outcome.name in flow.containers(each.outcome)]
    is_truncated = any(
        each.distribution and each.distribution.is_truncated for each in outcome.likelihoods
    )
    is_periodic = any(distribution(each.family).is_periodic for each in own) or any(
        each.distribution and each.distribution.traits.is_periodic for each in outcome.likelihoods
    )
    return is_periodic and not is_truncated


def in_range_of_data(
    graph: Graph, outcome: Outcome, drawn: Floats, seen: Floats, values: Mapping[str, Any]
) -> Floats:
    """`seen` are the observed angles, in radians. With none, the declared range or ±π is used."""
    start = _start_of_range(graph, outcome, seen[np.isfinite(seen)], values)
    return np.asarray(start + (drawn - start) % _TURN)


def _start_of_range(graph: Graph, outcome: Outcome, seen: Floats, values: Mapping[str, Any]) -> Any:
    declared = graph.symbols[outcome.name].type
    lower, upper = -np.inf, np.inf
    if declared and not outcome.likelihoods[0].steps:
        bounds = evaluate(declared.lower, values), evaluate(declared.upper, values)
        lower, upper = (
            old if new is None else new for old, new in zip((lower, upper), bounds, strict=True)
        )
    if np.all(upper - lower <= _TURN + _SLACK):
        return (lower + upper - _TURN) / 2
    middle = (seen.min() + seen.max()) / 2 if seen.size else 0
    usual = [start for start in (-np.pi, 0) if np.all(abs(seen - start - np.pi) <= np.pi + _SLACK)]
    start = min(usual, key=lambda each: abs(each + np.pi - middle), default=middle - np.pi)
    return np.clip(start, lower, upper - _TURN)
