"""Finds a funnel: group effects, or states seen with noise, whose scale can come close to zero.

Betancourt and Girolami (2015), "Hamiltonian Monte Carlo for hierarchical models".
"""

from collections.abc import Iterator

import numpy as np

from stanmagic.analysis import Graph, flow, graph_of
from stanmagic.analysis.densities import Density
from stanmagic.analysis.factors import Prior, factors_of
from stanmagic.arrays import Floats
from stanmagic.diagnostics.findings.evidence import Evidence, variable_of
from stanmagic.diagnostics.verdicts import Finding
from stanmagic.lang.distributions import distribution
from stanmagic.transforms.rewrites import affine
from stanmagic.transforms.rewrites.editing import Rewrite
from stanmagic.transforms.rewrites.noncentred import noncentred

_WIDE = 1.0  # The 90% interval of a scale's log. A narrower one makes no funnel.
_NEARLY_ALL = 0.8


def find(evidence: Evidence) -> Finding | None:
    scored = [
        (score, scale, density)
        for scale, density in _candidates(evidence)
        if (score := _score(evidence, scale, structural=density is not None))
    ]
    if not scored:
        return None
    _, scale, density = max(scored, key=lambda candidate: candidate[0])
    message = _describe_trouble(evidence, scale)
    check = evidence.first_failed("divergences", "ebfmi", "ess", "rhat")
    if density is None or evidence.program is None:
        advice = f"If group effects are drawn with the scale {scale}, use the non-centred form."
        return Finding("funnel", (scale,), message, advice, check, (scale,))
    graph, line = graph_of(evidence.program), density.statement.location.line
    better_prior = f"{variable_of(scale)} a prior that keeps it from that extreme"
    if effects := flow.containers(density.outcome) & _centred_parameters(evidence):
        effect = min(effects)
        rewrite = affine.given_its_observation(graph, effect) or _noncentring_rewrite(
            graph, density
        )
        message += f" {effect} is centred on it (line {line}), and is squeezed there"
        advice = f"Write {effect} in a non-centred form, or give {better_prior}."
    else:
        effect = _latent_states(evidence, density)[0]
        rewrite = affine.given_its_observation(graph, effect)
        message += (
            f" It is the noise around {effect} (line {line}), which can follow every observation. "
            f"With little noise, {effect} is squeezed"
        )
        advice = (
            f"The data can hardly tell the noise from {effect}. Give {better_prior}, such as a "
            "lognormal around the noise that you expect."
        )
    shown = [name for name in evidence.draws if variable_of(name) == effect][:2]
    return Finding(
        "funnel",
        (scale, effect),
        f"{message} into a neck too narrow for the sampler's steps: a funnel.",
        f"This {rewrite.words}:\n{rewrite.lines}" if rewrite else advice,
        check,
        (scale, *shown),
        rewrite.lines if rewrite else "",
        rewrite,
    )


def _noncentring_rewrite(graph: Graph, density: Density) -> Rewrite | None:
    for prior in factors_of(graph).of(density.statement):
        if isinstance(prior, Prior) and prior.subject is density.outcome:
            return noncentred(graph, prior) or affine.like_its_prior(graph, prior)
    return None


def _latent_states(evidence: Evidence, density: Density) -> list[str]:
    """Return the parameters in a likelihood's location with about one element per observation."""
    samples, position = evidence.samples, distribution(density.family).scale
    data = samples.data.values if samples.data else {}
    count = max(
        (np.size(data[n]) for n in flow.containers(density.outcome) if n in data), default=0
    )
    if not position or count < 2:
        return []
    names = flow.upstream(flow.containers(density.arguments[position - 1]), evidence.steps)
    free = (
        {variable.name for variable in samples.program.declared("parameters")}
        if samples.program
        else ()
    )
    names &= {*free} & samples.variables.keys()
    return sorted(name for name in names if samples.flat(name).shape[2] >= _NEARLY_ALL * count)


def _centred_parameters(evidence: Evidence) -> set[str]:
    """Return the parameters that have no multiplier, which would already make them non-centred."""
    declared = evidence.program.declared("parameters") if evidence.program else ()
    return {declaration.name for declaration in declared if declaration.type.multiplier is None}


def _candidates(evidence: Evidence) -> Iterator[tuple[str, Density | None]]:
    """Yield each element that sets a parameter's spread or its noise, with the density if known."""
    parameters = _centred_parameters(evidence)
    for density in evidence.densities:
        effects = flow.containers(density.outcome) & parameters or set(
            _latent_states(evidence, density)
        )
        position = distribution(density.family).scale
        arguments = density.arguments if position is None else density.arguments[position:][:1]
        names = flow.upstream(set().union(*map(flow.containers, arguments)), evidence.steps)
        for element in evidence.draws if effects else ():
            if variable_of(element) in names - effects and not _is_correlation(evidence, element):
                yield element, density
    # The statement may be out of our sight, in a function or in another sampler's model.
    if evidence.program is None or evidence.program.statements("functions"):
        yield from ((name, None) for name, x in evidence.draws.items() if (x > 0).all())


def _is_correlation(evidence: Evidence, element: str) -> bool:
    declaration = evidence.declaration(element)
    return declaration is not None and "corr" in declaration.type.base


def _ranks(x: Floats) -> Floats:
    return np.asarray((np.argsort(np.argsort(x, axis=None)).reshape(x.shape) + 0.5) / x.size)


def _score(evidence: Evidence, element: str, structural: bool) -> float:
    """Return how strongly the trouble points at this scale, or 0 if it does not.

    `structural` says that the program is known to use the element as a scale.
    """
    x = evidence.draws[element]
    low, high = np.quantile(np.log(x) if (x > 0).all() else x, [0.05, 0.95])
    if high - low < _WIDE:
        return 0
    ranks, diverging = _ranks(x), evidence.samples.diverging
    count = int(diverging.sum())
    divergence_offset = abs(float(ranks[diverging].mean()) - 0.5) if count else 0.0
    if not structural:
        return divergence_offset if count >= 5 and ranks[diverging].mean() < 0.2 else 0
    energy = evidence.samples.stat("energy")
    # In a funnel, the energy is mostly a measure of how far up it the sampler is.
    energy_correlation = (
        0.0 if energy is None else abs(np.corrcoef(ranks.ravel(), _ranks(energy).ravel())[0, 1])
    )
    divergences_gather = divergence_offset > 0.15 and divergence_offset * np.sqrt(12 * count) > 2
    is_slow = evidence.mixes_badly(element) or evidence.fails("ebfmi")
    is_funnel = divergences_gather or (energy_correlation > 0.55 and is_slow)
    return 1 + divergence_offset + energy_correlation if is_funnel else 0


def _describe_trouble(evidence: Evidence, scale: str) -> str:
    """Return a sentence on the values of the scale at which the sampler has trouble."""
    x, diverging = evidence.draws[scale], evidence.samples.diverging
    if diverging.sum() < 3 or abs(_ranks(x)[diverging].mean() - 0.5) < 0.15:
        return f"The sampler is slow to move between small and large values of {scale}."
    there, overall = np.median(x[diverging]), np.median(x)
    return (
        f"The divergences gather where {scale} is {'small' if there < overall else 'large'} "
        f"(around {there:.2g}, against {overall:.2g} overall)."
    )
