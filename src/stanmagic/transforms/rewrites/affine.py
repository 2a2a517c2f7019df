"""Rewrites by `<offset=, multiplier=>`, which changes what the sampler moves and nothing else.

Stan adds the Jacobian itself, so any offset and any positive multiplier leave the posterior as it
is. The model block is not touched.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stanmagic.analysis import flow
from stanmagic.analysis.expression_types import INT, REAL, Type, declared_type, is_scalar, type_of
from stanmagic.analysis.factors import Law, Prior, factors_of
from stanmagic.analysis.factors.terms import signed_terms
from stanmagic.analysis.positive import is_positive
from stanmagic.analysis.printing import binary, call, named, number, swapped
from stanmagic.analysis.symbols import Graph
from stanmagic.lang import Expression
from stanmagic.transforms.rewrites import editing
from stanmagic.transforms.rewrites.editing import Rewrite, whole_variable

_VECTOR = Type("vector")


def _shifted(
    graph: Graph, name: str, offset: Expression | None, multiplier: Expression | None, words: str
) -> Rewrite | None:
    declared = editing.parameter(graph, name)
    if declared is None or declared.lower or declared.upper:
        return None
    visible, limits = graph.declared(*editing.BEFORE_THE_MODEL), []
    for given in (offset, multiplier):
        node = given and editing.inlined(graph, given, visible)
        if given and node is None:
            return None
        if node and not is_scalar(graph, node) and type_of(graph, node) != declared_type(declared):
            return None
        limits.append(node)
    shifted = replace(declared, offset=limits[0], multiplier=limits[1])
    return editing.redeclared(graph, name, shifted, words)


def like_its_prior(graph: Graph, prior: Prior) -> Rewrite | None:
    """The non-centred form, where the statement itself cannot be rewritten."""
    law, name = prior.law, min(flow.containers(prior.subject or prior.value), default="")
    if not law or law.is_own or law.known.centre is None or law.known.scale is None:
        return None
    location, scale = law.arguments[law.known.centre], law.arguments[law.known.scale]
    if not is_positive(graph, scale) or not prior.subject:
        return None
    is_whole = prior.subject == named(name)
    if not (is_whole or (is_scalar(graph, location) and is_scalar(graph, scale))):
        return None
    offset = None if editing.literal(location) == 0 else location
    return _shifted(graph, name, offset, scale, f"samples {name} in the non-centred form")


def centred(graph: Graph, name: str, mean: Expression | None, scale: Expression) -> Rewrite | None:
    """The sampler moves `mean + scale * z` in place of z."""
    if not is_positive(graph, scale):
        return None
    offset = mean and binary(Expression("prefix", "-", (mean,)), "/", scale)
    words = f"samples the group effects themselves, in place of {name} (the centred form)"
    return _shifted(graph, name, offset, binary(number("1"), "/", scale), words)


def unshifted(graph: Graph, name: str) -> Rewrite | None:
    return _shifted(graph, name, None, None, f"samples {name} in the centred form")


def rescaled(graph: Graph, name: str, widths: Sequence[float]) -> Rewrite | None:
    """`widths` has a number for each element, or one for all."""
    numbers = tuple(number(f"{each:.1e}") for each in widths)
    multiplier, declared = numbers[0], editing.parameter(graph, name)
    if declared and len(numbers) > 1:
        multiplier = Expression("array" if declared.array_sizes else "row", "", numbers)
        if declared.base == "vector":
            multiplier = Expression("postfix", "'", (multiplier,))
    return _shifted(graph, name, None, multiplier, f"tells the sampler the rough size of {name}")


def given_its_observation(graph: Graph, name: str) -> Rewrite | None:
    """For `y ~ normal(a + b * state, noise)`, with a state for each y and an estimated noise.

    Where something else gives each state a normal distribution, it is sampled relative to the two
    combined, which has no funnel in either scale.
    """
    seen = list(_observations(graph, name))
    fixed = graph.declared("data", "transformed data")
    noisy = next((e for e in seen if is_scalar(graph, e.noise) and e.noise.names() - fixed), None)
    if noisy is None or not is_positive(graph, noisy.noise):
        return None
    words, anchors = f"samples each {name} relative to its own observation", _priors(graph, name)
    anchors[:0] = [(e.y, e.noise) for e in seen if e is not noisy and e.location == named(name)]
    for mean, spread in anchors:
        is_apart = is_positive(graph, spread) and name not in mean.names() | spread.names()
        is_typed = all(type_of(graph, each) in (INT, REAL, _VECTOR) for each in (mean, spread))
        limits = _combined(graph, name, noisy, mean, spread)
        if is_apart and is_typed and (rewrite := _shifted(graph, name, *limits, words)):
            return rewrite
    is_direct = noisy.location == named(name)
    return _shifted(graph, name, noisy.y, noisy.noise, words) if is_direct else None


@dataclass(frozen=True)
class _Observation:
    y: Expression  # As a vector.
    location: Expression  # In terms of the whole state.
    slope: Expression | None
    noise: Expression


def _combined(
    graph: Graph, name: str, seen: _Observation, mean: Expression, spread: Expression
) -> tuple[Expression, Expression]:
    """The mean and sd of a normal state, given its observation."""
    times, over = ("*", "/") if is_scalar(graph, spread) else (".*", "./")
    reach = binary(seen.slope, "*", spread) if seen.slope else spread
    total = call("hypot", reach, seen.noise)
    share = call("square", binary(spread, over, total))
    share = binary(seen.slope, "*", share) if seen.slope else share
    expected = swapped(seen.location, lambda node: mean if node == named(name) else None)
    offset = binary(mean, "+", binary(share, times, binary(seen.y, "-", expected)))
    return offset, binary(binary(spread, "*", seen.noise), over, total)


def _priors(graph: Graph, name: str) -> list[tuple[Expression, Expression]]:
    """The mean and sd of its prior, if it has just one and that is normal."""
    own = [e for e in factors_of(graph).priors if name in flow.containers(e.subject or e.value)]
    law = own[0].law if len(own) == 1 else None
    if law and law.family == "std_normal":
        return [(number("0.0"), number("1.0"))]
    return [(law.arguments[0], law.arguments[1])] if law and _is_normal(law) else []


def _is_normal(law: Law) -> bool:
    return law.family == "normal" and not law.is_own


def _observations(graph: Graph, name: str) -> Iterator[_Observation]:
    declared, state = editing.parameter(graph, name), named(name)
    if declared is None or declared.base != "vector" or declared.array_sizes:
        return
    for outcome in factors_of(graph).outcomes:
        first, y = outcome.likelihoods[0], named(outcome.name)
        if not first.law or not _is_normal(first.law) or outcome.shape != declared.shape:
            continue
        y = y if type_of(graph, y) == declared_type(declared) else call("to_vector", y)
        location, noise = first.law.arguments
        if first.steps or first.shift:
            continue
        if whole_variable(graph, location, first.around) == name:
            yield _Observation(y, state, None, noise)
        elif not first.around:
            terms = [(sign, term) for sign, term in signed_terms(location) if name in term.names()]
            for is_negative, term in terms if len(terms) == 1 else ():
                others = [each for each in term.parts if each != state]
                is_product = term.value == "*" and len(others) == 1 and is_scalar(graph, others[0])
                if not is_negative and (term == state or is_product):
                    yield _Observation(y, location, others[0] if others else None, noise)
