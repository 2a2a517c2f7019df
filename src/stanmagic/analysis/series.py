"""Finds the outcomes whose distributions read outcomes: a series its own past, or y a mediator."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from stanmagic.analysis import flow
from stanmagic.analysis.densities import model_densities
from stanmagic.analysis.factors import Factors, MarkovLikelihood, Outcome
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.outcome_transforms import origin
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.places import place_of
from stanmagic.analysis.rows import RowAnalysis, counts_on_order
from stanmagic.lang import BlockName, Expression, walk
from stanmagic.lang.built_ins import PICKING, built_in
from stanmagic.lang.expressions import Binary, Call, Index, Name, names_in
from stanmagic.lang.statements import Declare, For, nodes_in
from stanmagic.lang.type_inference import INT


@lru_cache(maxsize=32)
def series_of(factors: Factors) -> tuple[Outcome, ...]:
    """Return the outcomes that depend on their own earlier values, directly or through another."""
    if not factors.is_understood:
        return ()
    reads = {outcome: outcomes_read_by(factors, outcome) for outcome in factors.outcomes}
    dependence, series = Dependence(factors.graph), []
    for outcome in factors.outcomes:
        reached = flow.closure(reads[outcome], lambda new: (o for n in new for o in reads[n]))
        sizes = dependence.inputs(dependence.size_names(outcome.name)) & dependence.data
        # With no order, it reads its own row, as `trials = successes + failures` does.
        if outcome in reached and any(counts_on_order(factors.graph, size) for size in sizes):
            series.append(outcome)
    return tuple(outcome for outcome in series if not _picks_its_own_rows(factors.graph, outcome))


def is_in_time_order(factors: Factors, outcome: Outcome) -> bool:
    """Return whether it is a series: it depends on its own past, or on states that do on theirs."""
    if outcome in series_of(factors) or isinstance(outcome.likelihoods[0], MarkovLikelihood):
        return True
    dependence = Dependence(factors.graph)
    states = set().union(*map(dependence.size_names, outcome.parameters))
    sizes = states & {size.value for size in outcome.shape if isinstance(size, Name)}
    causes = filter(None, (what_goes_in_order(factors.graph, size) for size in sizes))
    # An order that other data give, as a map's neighbours do, is not one in time.
    return any(not any(map(dependence.is_array, c.names() & dependence.fixed)) for c in causes)


def what_goes_in_order(graph: Graph, size: str) -> Expression | None:
    """Return what `counts_on_order` does, or a parameter's size such as `N - 1`, for steps."""
    shapes = (axis for d in graph.program.declared("parameters") for axis in d.type.shape)
    steps = (a for a in shapes if isinstance(a, Binary) and a.value in "+-" and size in a.names())
    return counts_on_order(graph, size) or next(steps, None)


def summaries_in_series(graph: Graph, size: str) -> RowAnalysis:
    """Return a row analysis whose summaries are just those that a longer series must not change.

    Where its length is a size, an index or the end of a loop, that grows with the series.
    """
    blocks: tuple[BlockName, ...] = ("transformed data", "transformed parameters", "model")
    rows, statements = RowAnalysis(graph, size).follow(*blocks), graph.statements(*blocks)
    placing: list[Expression] = [node for node in nodes_in(statements) if isinstance(node, Index)]
    placing += [
        part
        for node in nodes_in(statements)
        if isinstance(node, Call) and (node.value.startswith(PICKING) or built_in(node.value).fills)
        for part in node.parts[1:]
    ]
    placing += [e for s in walk(statements) if isinstance(s, For) for e in s.expressions]
    placing += [e for s in walk(statements) if isinstance(s, Declare) for e in s.type.shape]
    integers = {name for name in graph.symbols if graph.type_of(Name(name)) == INT}
    placing += [step.value for step in graph.steps(*blocks) if step.target in integers]
    rows.training_tokens -= {node.span.head for root in placing for node in root.walk()}
    kept = {at: names - integers for at, names in rows.summaries_after.items()}
    rows.summaries_after = {at: names for at, names in kept.items() if names}
    return rows


def reads_itself(factors: Factors, outcome: Outcome) -> bool:
    """Return whether the arguments of an outcome's distribution use its values, or its source's.

    Unlike a series, it need not have an order, and values that reach it through a table in
    transformed data count, such as the largest answer to each question.
    """
    inputs = [node for likelihood in outcome.likelihoods for node in likelihood.inputs]
    dependence = Dependence(factors.graph)
    source, _ = origin(dependence, outcome.name)
    return dependence.reads_values_of(inputs, {outcome.name, source})


def _picks_its_own_rows(graph: Graph, outcome: Outcome) -> bool:
    """Return whether its values choose the rows, as when it is sorted, or split at a limit."""
    subjects = [density.outcome for density in model_densities(graph)]
    roots = [node for node in subjects if outcome.name in flow.containers(node)]
    roots += [step.value for step in graph.assignments_to(outcome.name)]
    indexes = set().union(*(root.names() - flow.containers(root) for root in roots))
    steps = graph.steps("transformed data")
    return bool(indexes & affected_by(made_from(graph, outcome), steps))


def outcomes_read_by(factors: Factors, outcome: Outcome) -> list[Outcome]:
    """Return the outcomes whose single values its distribution depends on. It may be one itself."""
    read = values_read_by(factors.graph, outcome)
    return [
        outcome
        for outcome in factors.outcomes
        if read & with_row_wise_results(factors.graph, made_from(factors.graph, outcome))
    ]


def made_from(graph: Graph, outcome: Outcome) -> set[str]:
    """Return the outcome's name, and the arrays whose values transformed data makes it from."""
    feeding = flow.upstream([outcome.name], graph.steps("transformed data"))
    return {outcome.name, *filter(Dependence(graph).is_array, feeding)}


def values_read_by(graph: Graph, outcome: Outcome) -> set[str]:
    """Return the variables that its distribution is computed from, back to the transformed data."""
    roots = [node for likelihood in outcome.likelihoods for node in likelihood.inputs]
    for likelihood in outcome.likelihoods:
        for node in (node for guard in flow.guards(likelihood.around) for node in guard.walk()):
            place = place_of(graph, node) if isinstance(node, Index) else None
            # A condition on the value itself only censors it.
            roots += [node] if place and place.key != likelihood.place.key else []
    steps = graph.steps("transformed parameters", "model")
    return flow.closure(
        single_values(roots), lambda new: (n for s in steps if s.target in new for n in _reads(s))
    )


def with_row_wise_results(graph: Graph, names: Collection[str]) -> set[str]:
    """Return `names`, and what transformed data computes from their values row by row.

    A summary, such as a mean for each group, is not included: it stays as it was observed.
    """
    dependence, row_wise = Dependence(graph), set(names)
    sizes = dependence.inputs(set().union(*map(dependence.size_names, names)))
    for statement in graph.statements("transformed data") * 2:  # A later one may feed a loop.
        results = affected_by(row_wise, flow.assignments([statement])) - row_wise
        if any(dependence.inputs(dependence.size_names(result)) & sizes for result in results):
            row_wise |= results
    return row_wise


def affected_by(names: Collection[str], steps: Sequence[flow.Assignment]) -> set[str]:
    """Return `names`, and the variables that read their single values."""
    reads = [(step.target, _reads(step)) for step in steps]
    return flow.closure(names, lambda new: (target for target, read in reads if read & new))


def single_values(roots: Iterable[Expression]) -> set[str]:
    """Return the variables that the expressions read, but not by a summary such as `mean(y)`."""

    def outside_summaries(node: Expression) -> Sequence[Expression]:
        match node:
            case Call(name, [Name(), *others]) if built_in(name).is_summary:
                return others
        return node.parts

    return names_in(roots, outside_summaries)


def _reads(step: flow.Assignment) -> set[str]:
    return single_values([*step.statement.expressions, *flow.guards(step.around)])
