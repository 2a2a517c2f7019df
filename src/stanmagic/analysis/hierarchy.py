"""Which priors are a level of a hierarchy, and so not a belief that the user wrote down."""

from stanmagic.analysis import flow
from stanmagic.analysis.factors import Factors, Prior
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.graph import Graph
from stanmagic.lang import Expression
from stanmagic.lang.expressions import Call, number
from stanmagic.lang.statements import nodes_in

_PRODUCTS = ("*", ".*", "diag_pre_multiply", "diag_post_multiply")
_STANDARD = [(number(zero), number(one)) for zero in ("0", "0.0") for one in ("1", "1.0")]


def is_group_level(factors: Factors, prior: Prior) -> bool:
    """Return whether it is like `theta ~ normal(mu, tau)`, or its non-centred form.

    Its mean or spread has to be estimated, and the noise in `b ~ normal(0, sigma)` does not count.
    """
    stated, dependence = prior.distribution, Dependence(factors.graph)
    if prior.missing_from or not stated or not prior.subject:
        return bool(prior.missing_from)
    names = flow.containers(prior.subject)
    estimated = dependence.parameters_in(stated.arguments[stated.traits.scale or 0 :])
    estimated -= noise_parameters(factors)
    estimated |= dependence.parameters_in(stated.arguments[: stated.traits.scale or 0])
    is_many = any(map(dependence.is_array, names))
    return is_many and bool(estimated or scales_of(factors.graph, prior))


def noise_parameters(factors: Factors) -> frozenset[str]:
    """Return the parameters that the likelihood's scale is computed from."""
    distributions = [
        likelihood.distribution
        for outcome in factors.outcomes
        for likelihood in outcome.likelihoods
        if likelihood.distribution
    ]
    scales = [
        node
        for stated in distributions
        if stated.traits.scale
        for node in stated.arguments[stated.traits.scale :]
    ]
    return Dependence(factors.graph).parameters_in(scales)


def is_standardised(graph: Graph, prior: Prior) -> bool:
    """Return whether it is a standard distribution for many values that a parameter multiplies.

    Such a prior fixes the values' scale, as for a group's `z` or a factor's scores.
    """
    dependence = Dependence(graph)
    return any(dependence.is_unknown(other) for other in _multipliers(graph, prior))


def is_local_scale(factors: Factors, prior: Prior) -> bool:
    """Return whether it gives each of a level's effects a scale of its own, as in a horseshoe."""
    graph, dependence = factors.graph, Dependence(factors.graph)
    names = flow.containers(prior.subject or prior.value)
    shapes = {dependence.shape(name) for name in names} - {()}
    for level in factors.priors if shapes else ():
        effects = flow.containers(level.subject or level.value)
        if (
            level is prior
            or not level.distribution
            or not shapes & set(map(dependence.shape, effects))
        ):
            continue
        if names & dependence.parameters_in(
            [*level.distribution.arguments, *_multipliers(graph, level)]
        ):
            return True
    return False


def scales_of(graph: Graph, prior: Prior) -> list[Expression]:
    """Return the estimated spreads that standardised effects are multiplied by."""
    dependence = Dependence(graph)
    return [other for other in _multipliers(graph, prior) if _is_spread(dependence, other)]


def _multipliers(graph: Graph, prior: Prior) -> list[Expression]:
    """Return all that multiplies an array which has a standard distribution."""
    stated, names = prior.distribution, flow.containers(prior.subject) if prior.subject else set()
    if stated is None or stated.is_user_defined or len(names) != 1:
        return []
    has_scale = (
        stated.traits.centre is not None and stated.arguments[stated.traits.centre :] in _STANDARD
    )
    dependence, (name,) = Dependence(graph), names
    if not (stated.family == "std_normal" or has_scale) or not dependence.is_array(name):
        return []
    nodes = nodes_in(graph.statements("transformed parameters", "model"))
    products = [node.parts for node in nodes if node.value in _PRODUCTS and len(node.parts) == 2]
    return [
        other
        for parts in products
        for operand, other in (parts, parts[::-1])
        if flow.containers(operand) == names and name not in other.names()
    ]


def _is_spread(dependence: Dependence, node: Expression) -> bool:
    """Return whether it is made of a positive parameter or the exp of one, and of no predictor."""
    if any(map(dependence.is_array, flow.containers(node) & dependence.fixed)):
        return False
    types = [dependence.graph.symbols[name].type for name in dependence.parameters_in([node])]
    is_exp = isinstance(node, Call) and node.value == "exp"
    return any(
        node_type and (is_exp or node_type.lower or "cholesky" in node_type.base)
        for node_type in types
    )
