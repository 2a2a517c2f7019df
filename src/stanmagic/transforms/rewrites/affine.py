"""Rewrites by `<offset=, multiplier=>`, which changes what the sampler moves and nothing else.

Stan adds the Jacobian itself, so any offset and any positive multiplier leave the posterior as it
is. The model block is not touched.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stanmagic.analysis import flow
from stanmagic.analysis.densities import DistributionCall
from stanmagic.analysis.factors import PlainLikelihood, Prior, factors_of
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.positive import is_positive
from stanmagic.analysis.whole_variables import (
    BEFORE_THE_MODEL,
    inlined,
    plain_parameter,
    whole_variable,
)
from stanmagic.lang import Expression
from stanmagic.lang.expressions import (
    ArrayLiteral,
    Name,
    Prefix,
    RowLiteral,
    Transpose,
    binary,
    call,
    literal_value,
    number,
    signed_terms,
)
from stanmagic.lang.type_inference import INT, REAL, Type, declared_type
from stanmagic.transforms.rewrites import editing
from stanmagic.transforms.rewrites.editing import Rewrite

_VECTOR = Type("vector")


def _shifted(
    graph: Graph, name: str, offset: Expression | None, multiplier: Expression | None, words: str
) -> Rewrite | None:
    declared = plain_parameter(graph, name)
    if declared is None or declared.lower or declared.upper:
        return None
    visible, limits = graph.declared(*BEFORE_THE_MODEL), []
    for limit in (offset, multiplier):
        node = limit and inlined(graph, limit, visible)
        if limit and node is None:
            return None
        if node and not graph.is_scalar(node) and graph.type_of(node) != declared_type(declared):
            return None
        limits.append(node)
    shifted = replace(declared, offset=limits[0], multiplier=limits[1])
    return editing.redeclared(graph, name, shifted, words)


def like_its_prior(graph: Graph, prior: Prior) -> Rewrite | None:
    """Return the non-centred form by offset and multiplier, which leaves the prior as written."""
    stated, name = (
        prior.distribution,
        min(flow.containers(prior.subject or prior.value), default=""),
    )
    if (
        not stated
        or stated.is_user_defined
        or stated.traits.centre is None
        or stated.traits.scale is None
    ):
        return None
    location, scale = stated.arguments[stated.traits.centre], stated.arguments[stated.traits.scale]
    if not is_positive(graph, scale) or not prior.subject:
        return None
    is_whole = prior.subject == Name(name)
    if not (is_whole or (graph.is_scalar(location) and graph.is_scalar(scale))):
        return None
    offset = None if literal_value(location) == 0 else location
    return _shifted(graph, name, offset, scale, f"samples {name} in the non-centred form")


def centred(graph: Graph, name: str, mean: Expression | None, scale: Expression) -> Rewrite | None:
    """Return a rewrite in which the sampler moves `mean + scale * z` in place of z."""
    if not is_positive(graph, scale):
        return None
    offset = mean and binary(Prefix("-", (mean,)), "/", scale)
    words = f"samples the group effects themselves, in place of {name} (the centred form)"
    return _shifted(graph, name, offset, binary(number("1"), "/", scale), words)


def unshifted(graph: Graph, name: str) -> Rewrite | None:
    return _shifted(graph, name, None, None, f"samples {name} in the centred form")


def rescaled(graph: Graph, name: str, widths: Sequence[float]) -> Rewrite | None:
    """Return a rewrite with `widths` as multiplier: a number for each element, or one for all."""
    numbers = tuple(number(f"{width:.1e}") for width in widths)
    multiplier: Expression = numbers[0]
    declared = plain_parameter(graph, name)
    if declared and len(numbers) > 1:
        multiplier = (ArrayLiteral if declared.array_sizes else RowLiteral)(parts=numbers)
        if declared.base == "vector":
            multiplier = Transpose("'", (multiplier,))
    return _shifted(graph, name, None, multiplier, f"tells the sampler the rough size of {name}")


def given_its_observation(graph: Graph, name: str) -> Rewrite | None:
    """Return a rewrite that samples each latent state relative to its own observation.

    It is for `y ~ normal(a + b * state, noise)`, with a state for each y and an estimated noise.
    Where something else gives each state a normal distribution, it is sampled relative to the two
    combined, which has no funnel in either scale.
    """
    seen = list(_observations(graph, name))
    fixed = graph.declared("data", "transformed data")
    noisy = next((e for e in seen if graph.is_scalar(e.noise) and e.noise.names() - fixed), None)
    if noisy is None or not is_positive(graph, noisy.noise):
        return None
    words, anchors = f"samples each {name} relative to its own observation", _priors(graph, name)
    anchors[:0] = [(e.y, e.noise) for e in seen if e is not noisy and e.location == Name(name)]
    for mean, spread in anchors:
        is_apart = is_positive(graph, spread) and name not in mean.names() | spread.names()
        is_typed = all(graph.type_of(node) in (INT, REAL, _VECTOR) for node in (mean, spread))
        limits = _combined(graph, name, noisy, mean, spread)
        if is_apart and is_typed and (rewrite := _shifted(graph, name, *limits, words)):
            return rewrite
    is_direct = noisy.location == Name(name)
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
    """Return the mean and sd of a normal state, given its observation."""
    times, over = ("*", "/") if graph.is_scalar(spread) else (".*", "./")
    scaled_spread = binary(seen.slope, "*", spread) if seen.slope else spread
    total = call("hypot", scaled_spread, seen.noise)
    share: Expression = call("square", binary(spread, over, total))
    share = binary(seen.slope, "*", share) if seen.slope else share
    expected = seen.location.substitute(lambda node: mean if node == Name(name) else None)
    offset = binary(mean, "+", binary(share, times, binary(seen.y, "-", expected)))
    return offset, binary(binary(spread, "*", seen.noise), over, total)


def _priors(graph: Graph, name: str) -> list[tuple[Expression, Expression]]:
    """Return the mean and sd of a parameter's prior, if it has just one and that is normal."""
    priors = [e for e in factors_of(graph).priors if name in flow.containers(e.subject or e.value)]
    stated = priors[0].distribution if len(priors) == 1 else None
    if stated and stated.family == "std_normal":
        return [(number("0.0"), number("1.0"))]
    return [(stated.arguments[0], stated.arguments[1])] if stated and _is_normal(stated) else []


def _is_normal(stated: DistributionCall) -> bool:
    return stated.family == "normal" and not stated.is_user_defined


def _observations(graph: Graph, name: str) -> Iterator[_Observation]:
    declared, state = plain_parameter(graph, name), Name(name)
    if declared is None or declared.base != "vector" or declared.array_sizes:
        return
    for outcome in factors_of(graph).outcomes:
        first = outcome.likelihoods[0]
        y: Expression = Name(outcome.name)
        if not isinstance(first, PlainLikelihood):
            continue
        if not _is_normal(first.distribution) or outcome.shape != declared.shape:
            continue
        y = y if graph.type_of(y) == declared_type(declared) else call("to_vector", y)
        location, noise = first.distribution.arguments
        if first.steps or first.shift:
            continue
        if whole_variable(graph, location, first.around) == name:
            yield _Observation(y, state, None, noise)
        elif not first.around:
            terms = [(sign, term) for sign, term in signed_terms(location) if name in term.names()]
            for is_negative, term in terms if len(terms) == 1 else ():
                others = [node for node in term.parts if node != state]
                is_product = term.value == "*" and len(others) == 1 and graph.is_scalar(others[0])
                if not is_negative and (term == state or is_product):
                    yield _Observation(y, location, others[0] if others else None, noise)
