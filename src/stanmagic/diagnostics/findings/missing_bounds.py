"""Finds a parameter whose declaration allows values at which a distribution is not defined."""

from dataclasses import replace

import numpy as np

from stanmagic.analysis import Graph, graph_of
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.diagnostics.findings.evidence import Evidence
from stanmagic.diagnostics.verdicts import Finding, brief_list
from stanmagic.lang import read_program
from stanmagic.lang.expressions import Name
from stanmagic.transforms.rewrites.editing import Rewrite
from stanmagic.transforms.rewrites.implied_bounds import Bound, missing_bounds, with_bounds

_NEAR = 0.7  # In sds, from the nearest draw. A bound farther off than this costs nothing.


def find(evidence: Evidence) -> Finding | None:
    if evidence.program is None:
        return None
    graph = graph_of(evidence.program)
    bounds = [bound for bound in missing_bounds(graph) if bound.name in evidence.samples.variables]
    gaps = {bound: _gaps(evidence, bound) for bound in bounds}
    # A draw beyond the bound shows that it is not one, as when its statement has no data.
    bounds = [bound for bound in bounds if gaps[bound].size and gaps[bound].min() >= 0]
    nearest = min(bounds, key=lambda bound: gaps[bound].min(), default=None)
    if nearest is None or gaps[nearest].min() > _NEAR:
        return None
    near = [bound.name for bound in (nearest, *bounds) if gaps[bound].min() <= _NEAR]
    rewrite = _rewrite_with_bounds(
        graph, near, [e for e in bounds if _reaches_every_element(evidence, e)]
    )
    element = evidence.samples.elements(nearest.name)[int(gaps[nearest].argmin())]
    advice = f"Give {nearest.name} that bound in its declaration"
    return Finding(
        "bounds",
        tuple(dict.fromkeys(near)),
        f"{nearest.message} The sampler runs into that wall.",
        f"{advice}:\n{rewrite.lines}" if rewrite else f"{advice}.",
        evidence.first_failed("divergences", "ess", "rhat"),
        (element,),
        rewrite.lines if rewrite else "",
        rewrite,
    )


def _rewrite_with_bounds(graph: Graph, names: list[str], certain: list[Bound]) -> Rewrite | None:
    """Return a rewrite that declares these parameters' bounds, or None if the first one's fails."""
    rewrites: list[Rewrite] = []
    for name in dict.fromkeys(names):
        bounds = [bound for bound in certain if bound.name == name]
        if rewrite := bounds and with_bounds(graph, bounds):
            rewrites.append(rewrite)
            graph = graph_of(read_program(rewrite.code))
        elif not rewrites:
            return None
    words = f"declares the bounds of {brief_list([step.variable for step in rewrites])}"
    return replace(rewrites[-1], words=words, lines="\n".join(step.lines for step in rewrites))


def _gaps(evidence: Evidence, bound: Bound) -> np.ndarray:
    """Return, for each element, how many of its sds lie between the bound and the nearest draw."""
    samples = evidence.samples
    draws = samples.flat(bound.name)
    limit = evaluate(bound.value, samples.data.values if samples.data else {})
    if limit is None and isinstance(bound.value, Name) and bound.value.value in samples.variables:
        limit = samples.flat(bound.value.value)
    if limit is None:  # It may be near, for all that can be told.
        return np.full(draws.shape[2], _NEAR)
    gaps = draws - limit if bound.side == "lower" else limit - draws
    rounding = 1e-6 * np.abs(draws).max(axis=(0, 1), initial=0)
    nearest = (gaps.min(axis=(0, 1)) + rounding) / gaps.std(axis=(0, 1))
    return np.asarray(np.nan_to_num(nearest, posinf=0))


def _reaches_every_element(evidence: Evidence, bound: Bound) -> bool:
    if not bound.through:
        return True
    data, count = evidence.samples.data, evidence.samples.variable(bound.name).shape[2]
    return data is not None and len(np.unique(data.values[bound.through])) == count
