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
    """Return whether the outcome has a periodic distribution, with no truncation.

    A truncated one needs no moving, as its draws lie within its bounds already.
    """
    densities = [
        density
        for density in model_densities(graph)
        if outcome.name in flow.containers(density.outcome)
    ]
    is_truncated = any(
        term.distribution and term.distribution.is_truncated for term in outcome.likelihoods
    )
    is_periodic = any(distribution(density.family).is_periodic for density in densities) or any(
        term.distribution and term.distribution.traits.is_periodic for term in outcome.likelihoods
    )
    return is_periodic and not is_truncated


def in_range_of_data(
    graph: Graph, outcome: Outcome, drawn: Floats, observed: Floats, values: Mapping[str, Any]
) -> Floats:
    """Return the drawn angles, moved by whole turns into the range of the observed ones.

    Angles are in radians. If none was observed, the declared range or ±π is used.
    """
    start = _start_of_range(graph, outcome, observed[np.isfinite(observed)], values)
    return np.asarray(start + (drawn - start) % _TURN)


def _start_of_range(
    graph: Graph, outcome: Outcome, observed: Floats, values: Mapping[str, Any]
) -> Any:
    declared = graph.symbols[outcome.name].type
    lower, upper = -np.inf, np.inf
    if declared and not outcome.likelihoods[0].steps:
        bounds = evaluate(declared.lower, values), evaluate(declared.upper, values)
        lower, upper = (
            old if new is None else new for old, new in zip((lower, upper), bounds, strict=True)
        )
    if np.all(upper - lower <= _TURN + _SLACK):
        return (lower + upper - _TURN) / 2
    middle = (observed.min() + observed.max()) / 2 if observed.size else 0
    usual = [
        start for start in (-np.pi, 0) if np.all(abs(observed - start - np.pi) <= np.pi + _SLACK)
    ]
    start = min(
        usual, key=lambda candidate: abs(candidate + np.pi - middle), default=middle - np.pi
    )
    return np.clip(start, lower, upper - _TURN)
