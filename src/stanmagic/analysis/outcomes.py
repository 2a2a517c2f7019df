"""What the rest of a program shows about its data that their declarations do not."""

from collections import defaultdict
from typing import Final

from stanmagic.analysis import flow
from stanmagic.analysis.densities import densities_in, model_densities
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.graph import Graph
from stanmagic.lang import Expression
from stanmagic.lang.distributions import Support, distribution
from stanmagic.lang.expressions import Binary, Index, IntLiteral, Name, indexed_variable, names_in
from stanmagic.lang.statements import nodes_in

_OUTSIDE_FUNCTIONS: Final = (
    "transformed data",
    "transformed parameters",
    "model",
    "generated quantities",
)


def observed(graph: Graph) -> set[str]:
    """Return the data that the model gives a distribution to, directly or after reshaping them."""
    direct = set().union(*(flow.containers(factor.outcome) for factor in model_densities(graph)))
    factors = factors_of(graph)
    if factors.outcomes and factors.is_understood:
        direct = {
            outcome.source or outcome.name
            for outcome in factors.outcomes
            if not outcome.is_only_counted
        }
    return flow.upstream(direct, graph.steps("transformed data")) & graph.declared("data")


def read_by_model(graph: Graph) -> set[str]:
    """Return every variable that the log density depends on, by its value or its size."""

    def read_by(names: set[str]) -> set[str]:
        types = [graph.symbols[name].type for name in names & graph.symbols.keys()]
        sizes = names_in(size for declared in types if declared for size in declared.shape)
        return sizes.union(*(s.reads() for name in names for s in graph.assignments_to(name)))

    nodes = nodes_in(graph.statements("model"))
    return flow.closure((node.value for node in nodes if isinstance(node, Name)), read_by)


def discrete_outcomes(graph: Graph) -> dict[str, Support]:
    """Return the support of each variable with a discrete distribution, as in {"y": "ordinal"}."""
    supports: dict[str, Support] = dict.fromkeys(_with_cutpoints(graph), "ordinal")
    for density in densities_in(graph, graph.statements(*_OUTSIDE_FUNCTIONS)):
        if (support := distribution(density.family).support) not in ("continuous", "unknown"):
            supports[indexed_variable(density.outcome)] = support
    return supports


def _with_cutpoints(graph: Graph) -> list[str]:
    """Return arrays of 1..K beside `ordered[K - 1]`: ordinal, even if the density is hidden."""
    program = graph.program
    cutpoints = [d.type.sizes[0] for d in program.declarations if d.type.base == "ordered"]
    return [
        d.name
        for d in program.declared("data")
        if d.type.upper and Binary("-", (d.type.upper, IntLiteral("1"))) in cutpoints
    ]


def indexed_sizes(graph: Graph) -> dict[str, Expression]:
    """Return the size that each array indexes: J for `county`, given `alpha[county]` of size J."""
    shapes = {name: symbol.type.shape for name, symbol in graph.symbols.items() if symbol.type}
    sizes = defaultdict(set)
    for node in nodes_in(graph.statements(*_OUTSIDE_FUNCTIONS)):
        match node:
            case Index(parts=[Name(container), *indexes]):
                for index, axis in zip(indexes, shapes.get(container, ()), strict=False):
                    sizes[indexed_variable(index)].add(axis)
    return {name: axes.pop() for name, axes in sizes.items() if len(axes) == 1}
