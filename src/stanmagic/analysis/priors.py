"""Which parameters have a prior, and what the priors rest on."""

from collections.abc import Iterable
from functools import lru_cache

from stanmagic.analysis import flow
from stanmagic.analysis.densities import distribution_call, is_density
from stanmagic.analysis.factors import Prior, factors_of
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.positive import is_positive
from stanmagic.lang import Expression, StanType, walk
from stanmagic.lang.expressions import Index, Name, signed_terms
from stanmagic.lang.statements import CallStatement, Declare

_BOUNDED_TYPES = (
    "simplex",
    "unit_vector",
    "corr_matrix",
    "cholesky_factor_corr",
    "row_stochastic_matrix",
    "column_stochastic_matrix",
)


def without_prior(graph: Graph) -> list[str]:
    """Return the unbounded parameters that surely have no prior."""
    factors = factors_of(graph)
    roots = [prior.subject or prior.value for prior in factors.priors]
    roots += [node for factor in factors.opaque for node in factor.statement.expressions[:1]]
    with_prior: set[str] = set()
    while roots:
        node = roots.pop()
        if isinstance(node, Name) and node.value not in with_prior:
            with_prior.add(node.value)
            roots += [step.value for step in graph.assignments_to(node.value)]
        roots += node.parts[:1] if is_density(node) or isinstance(node, Index) else node.parts
    declared = graph.program.declared("parameters")
    return [
        variable.name
        for variable in declared
        if variable.name not in with_prior and not is_bounded(variable.type)
    ]


@lru_cache(maxsize=32)
def with_sums_unfolded(graph: Graph) -> list[Prior]:
    """Return the priors, with brms's `target += lprior` as the distributions added to lprior."""
    return [
        part
        for prior in factors_of(graph).stated_priors
        for part in _summed(graph, prior) or [prior]
    ]


def _summed(graph: Graph, prior: Prior) -> list[Prior]:
    is_variable = isinstance(prior.value, Name) and not prior.around
    steps = graph.assignments_to(prior.value.value) if is_variable else []
    if any(
        not isinstance(step.statement, Declare) and step.statement.value != "+=" for step in steps
    ):
        return []
    return [
        Prior(
            statement=step.statement,
            around=step.around,
            name=prior.name,
            value=term,
            subject=term.parts[0],
            distribution=distribution_call(graph, term),
        )
        for step in steps
        for is_negative, term in signed_terms(step.value)
        if is_density(term) and not is_negative
    ]


def shaped_by(graph: Graph, priors: Iterable[Prior]) -> set[str]:
    """Return the variables that these priors are about, and all that those are computed from."""
    names = {name for prior in priors for name in flow.containers(prior.subject or prior.value)}
    return flow.upstream(names, graph.steps("transformed parameters", "model"))


def tied_by_bounds(graph: Graph) -> set[str]:
    """Return the parameters whose prior is changed by another's bounds, or by a `reject`.

    Stan does not correct for the probability that a bound cuts off.
    """
    parameters, steps = graph.declared("parameters"), graph.steps("transformed parameters", "model")
    statements = walk(graph.statements("transformed parameters", "model"))
    if any(
        isinstance(statement, CallStatement) and statement.function == "reject"
        for statement in statements
    ):
        return parameters
    declared = [
        *graph.program.declared("parameters"),
        *graph.program.declared("transformed parameters"),
    ]
    bounds = {e.name: [b for b in (e.type.lower, e.type.upper) if b] for e in declared}
    tied = {name for nodes in bounds.values() for node in nodes for name in node.names()}
    tied |= {name for name, nodes in bounds.items() if any(e.names() & parameters for e in nodes)}
    # A scale's lower bound of 0 is there to catch a mistake, and cuts off nothing.
    tied |= {
        variable.name
        for variable in graph.program.declared("transformed parameters")
        if bounds[variable.name]
        and not (variable.type.upper is None and _is_made_positive(graph, variable.name))
    }
    for prior in factors_of(graph).priors:
        stated, names = prior.distribution, flow.containers(prior.subject or prior.value)
        cuts = [node for name in names for node in bounds.get(name, ())]
        centre = (
            None
            if not stated or stated.traits.centre is None
            else stated.arguments[stated.traits.centre]
        )
        if stated and centre and cuts not in ([], [centre]):  # A half is a half at any scale.
            tied |= {name for node in stated.arguments for name in node.names()}
    return flow.upstream(tied, steps) & parameters


def _is_made_positive(graph: Graph, name: str) -> bool:
    return all(is_positive(graph, step.value) for step in graph.assignments_to(name))


def is_bounded(declared: StanType) -> bool:
    """Return whether a flat density over this type is a proper distribution."""
    return bool(declared.lower and declared.upper) or declared.base in _BOUNDED_TYPES


def read_by(prior: Prior) -> list[Expression]:
    return [
        prior.value,
        *(prior.distribution.expressions if prior.distribution else ()),
        *flow.guards(prior.around),
    ]


def using_values_of(graph: Graph, data: Iterable[str]) -> Expression | None:
    """Return a name in a prior or a parameter's bounds that depends on the values of these data."""
    steps = graph.steps("transformed data", "transformed parameters", "model")
    affected = flow.downstream(data, steps, by_value=True)
    roots = [node for prior in factors_of(graph).priors for node in read_by(prior)]
    roots += [
        node
        for variable in graph.program.declared("parameters")
        for node in variable.type.expressions()
    ]
    used = (node for root in roots if flow.value_names(root) & affected for node in root.walk())
    return next((node for node in used if isinstance(node, Name) and node.value in affected), None)
