"""What the rest of a program shows about its data that their declarations do not."""

from collections import defaultdict

from stanmagic.analysis import flow
from stanmagic.analysis.distributions import Support, distribution
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.symbols import Graph
from stanmagic.lang import Expression, walk

_OUTSIDE_FUNCTIONS = ("transformed data", "transformed parameters", "model", "generated quantities")


def observed(graph: Graph) -> set[str]:
    """The data that the model gives a distribution to, directly or after reshaping them."""
    direct = set().union(*(flow.containers(factor.outcome) for factor in graph.densities))
    factors = factors_of(graph)
    if factors.outcomes and not factors.opaque:
        direct = {each.source or each.name for each in factors.outcomes if not each.is_only_counted}
    return flow.upstream(direct, graph.steps("transformed data")) & graph.declared("data")


def read_by_model(graph: Graph) -> set[str]:
    """Every variable that the log density depends on, by its value or its size."""
    statements = walk(graph.statements("model"))
    pending = {name for each in statements for node in each.expressions for name in node.names()}
    read: set[str] = set()
    while pending := pending - read:
        read |= pending
        types = [graph.symbols[name].type for name in pending & graph.symbols.keys()]
        sizes = [size.names() for each in types if each for size in each.shape]
        pending = set().union(
            *sizes, *(s.reads() for n in pending for s in graph.assignments_to(n))
        )
    return read


def discrete_outcomes(graph: Graph) -> dict[str, Support]:
    """Those that are given a discrete distribution as they are, such as {"y": "ordinal"}."""
    found: dict[str, Support] = dict.fromkeys(_with_cutpoints(graph), "ordinal")
    for density in flow.densities(graph.statements(*_OUTSIDE_FUNCTIONS)):
        if (support := distribution(density.family).support) not in ("continuous", "unknown"):
            found[_root(density.outcome)] = support
    return found


def _with_cutpoints(graph: Graph) -> list[str]:
    """Arrays of 1..K beside `ordered[K - 1]`: ordinal, even if the likelihood is in a function."""
    program = graph.program
    cutpoints = [d.type.sizes[0] for d in program.declarations if d.type.base == "ordered"]
    return [
        d.name
        for d in program.declared("data")
        if d.type.upper
        and Expression("binary", "-", (d.type.upper, Expression("int", "1"))) in cutpoints
    ]


def indexed_sizes(graph: Graph) -> dict[str, Expression]:
    """The size that each array indexes: J for `county`, given `alpha[county]` and `vector[J]`."""
    shapes = {name: each.type.shape for name, each in graph.symbols.items() if each.type}
    sizes = defaultdict(set)
    for statement in walk(graph.statements(*_OUTSIDE_FUNCTIONS)):
        for node in (node for each in statement.expressions for node in each.walk()):
            if node.kind == "index" and node.parts[0].kind == "name":
                axes = shapes.get(node.parts[0].value, ())
                for index, axis in zip(node.parts[1:], axes, strict=False):
                    sizes[_root(index)].add(axis)
    return {name: axes.pop() for name, axes in sizes.items() if len(axes) == 1}


def _root(node: Expression) -> str:
    """`y`, for `y` and for `y[n]`."""
    while node.kind == "index":
        node = node.parts[0]
    return node.value if node.kind == "name" else ""
