"""Finds non-centred effects of groups that each have much data: a funnel the other way up.

Papaspiliopoulos, Roberts and Sköld (2007), "A general framework for the parametrization of
hierarchical models".
"""

from collections.abc import Iterator

import numpy as np

from stanmagic.analysis import Graph, flow, graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.hierarchy import scales_of
from stanmagic.analysis.whole_variables import plain_parameter
from stanmagic.arrays import Floats
from stanmagic.diagnostics.findings.evidence import Evidence
from stanmagic.diagnostics.verdicts import Finding
from stanmagic.lang import Expression
from stanmagic.lang.expressions import Binary, Call, Index, Name, number
from stanmagic.transforms.rewrites import affine
from stanmagic.transforms.rewrites.editing import Rewrite

_WELL_KNOWN = 0.3  # A group's own posterior sd, over the spread between groups.
_MOST_GROUPS = 200


def find(evidence: Evidence) -> Finding | None:
    if evidence.program is None:
        return None
    candidates = [
        candidate
        for candidate in _candidates(evidence, graph_of(evidence.program))
        if candidate[0] > 0
    ]
    if (
        not candidates
        or (best := min(candidates, key=lambda candidate: candidate[0]))[0] > _WELL_KNOWN
    ):
        return None
    _, effect, scale, rewrite = best
    farthest = int(np.abs(evidence.samples.flat(effect).mean(axis=(0, 1))).argmax())
    advice = "Sample the groups' effects themselves (the centred form)"
    return Finding(
        "funnel",
        (scale, effect),
        f"Each group has data enough to settle its own effect, so {effect} has to shrink just as "
        f"{scale} grows. That curve is too narrow for the sampler's steps.",
        f"{advice}:\n{rewrite.lines}" if rewrite else f"{advice}.",
        evidence.first_failed("divergences", "ess", "rhat"),
        (scale, evidence.samples.elements(effect)[farthest]),
        rewrite.lines if rewrite else "",
        rewrite,
    )


def _candidates(
    evidence: Evidence, graph: Graph
) -> Iterator[tuple[float, str, str, Rewrite | None]]:
    """Yield each non-centred effect's `_sd_ratio`, its name, its scale's name and the cure."""
    samples = evidence.samples
    scalars = {
        variable.name: samples.flat(variable.name)
        for variable in graph.program.declared("parameters")
        if variable.name in samples.variables and samples.flat(variable.name).shape[2] == 1
    }
    means = [n for n in scalars if (t := plain_parameter(graph, n)) and not (t.shape or t.lower)]
    for prior in factors_of(graph).stated_priors:
        name = min(flow.containers(prior.subject or prior.value), default="")
        declared = plain_parameter(graph, name)
        if declared is None or not declared.shape or name not in samples.variables:
            continue
        effects = samples.flat(name)[:, :, :_MOST_GROUPS]
        if declared.multiplier and declared.multiplier.value in scalars:
            scale = declared.multiplier.value
            ratio = _sd_ratio(effects, scalars[scale])
            yield ratio, name, samples.elements(scale)[0], affine.unshifted(graph, name)
        for node in scales_of(graph, prior) if not declared.multiplier else ():
            scale = min(flow.containers(node))
            if scale not in scalars or any(isinstance(e, Call | Binary) for e in node.walk()):
                continue
            spread = scalars[scale]
            ratios = {n: _sd_ratio(scalars[n] + spread * effects, spread) for n in means}
            ratios[""] = _sd_ratio(spread * effects, spread)
            mean = min(ratios, key=ratios.__getitem__)
            element: Expression = Name(scale)
            if samples.variable(scale).ndim > 2:
                element = Index(parts=(element, number("1")))
            rewrite = affine.centred(graph, name, Name(mean) if mean else None, element)
            yield ratios[mean], name, samples.elements(scale)[0], rewrite


def _sd_ratio(effects: Floats, spread: Floats) -> float:
    """Return a typical group's posterior sd, as a share of the spread between groups."""
    return float(np.median(effects.std(axis=(0, 1))) / np.median(spread)) if effects.size else 0
