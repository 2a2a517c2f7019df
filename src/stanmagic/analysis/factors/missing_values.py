"""Recognises how a program fills the gaps in its data with parameters."""

from collections.abc import Sequence
from dataclasses import replace

from stanmagic.analysis import flow
from stanmagic.analysis.densities import distribution_call, is_density
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.kinds import Prior
from stanmagic.analysis.factors.terms import Term
from stanmagic.analysis.places import place_of
from stanmagic.lang import Expression, walk
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import (
    Call,
    Conditional,
    Index,
    Name,
    Operation,
    indexed_variable,
)
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import Assign, If, nodes_in

_JOINING = ("append_row", "append_col", "append_array", "segment", "head", "tail")


def is_merged(dependence: Dependence, node: Expression) -> bool:
    """Return whether each element is a copy of a datum or of a parameter, and both kinds occur."""
    graph, leaves, followed = dependence.graph, set[str](), set[str]()
    pending = [node]
    while pending:
        part = pending.pop()
        if isinstance(part, Name) and part.value not in followed:
            followed.add(part.value)
            steps = [] if part.value in dependence.fixed else graph.assignments_to(part.value)
            leaves |= set() if steps else {part.value}
            if not all(_only_copies(dependence, step) for step in steps):
                return False
            pending += [step.value for step in steps]
        elif not isinstance(part, Name):
            if (copied := _copied_parts(dependence, part)) is None:
                return False
            pending += copied
    data = {name for name in leaves & dependence.fixed if dependence.is_array(name)}
    return any(map(dependence.sources, data)) and bool(leaves & graph.declared("parameters"))


def _only_copies(dependence: Dependence, step: flow.Assignment) -> bool:
    is_plain = not isinstance(step.statement, Assign) or step.statement.value == "="
    return is_plain and not any(map(dependence.is_unknown, flow.guards(step.around)))


def _copied_parts(dependence: Dependence, node: Expression) -> Sequence[Expression] | None:
    """Return the parts whose values a node passes on unchanged, or None if it computes."""
    graph = dependence.graph

    def is_real(part: Expression) -> bool:
        inferred = graph.type_of(part)
        return inferred is None or not inferred.is_integer

    def only_copies(call: Expression) -> bool:
        return call.value in _JOINING or built_in(call.value).reshapes

    if isinstance(node, Index):
        return node.parts[:1]
    if isinstance(node, Conditional):
        return None if dependence.is_unknown(node.parts[0]) else node.parts[1:]
    if not isinstance(node, Call):
        return None
    functions = graph.functions(node.value)
    steps = [s for s in walk(functions) if isinstance(s, Assign) and s.value != "="]
    computes = any(is_real(step.left) for step in steps) or any(
        is_real(inner) and (isinstance(inner, Operation) or not only_copies(inner))
        for inner in nodes_in(functions)
        if isinstance(inner, Operation | Call)
    )
    is_copy = not computes if functions else only_copies(node)
    return [part for part in node.parts if is_real(part)] if is_copy else None


def missing_value_prior(dependence: Dependence, terms: Sequence[Term], term: Term) -> Prior | None:
    """Return a term that gives a missing value what the other branch of its `if` gives to data."""
    choice, node, graph = (
        term.around[-1] if term.around else None,
        term.expression,
        dependence.graph,
    )
    if not isinstance(choice, If) or any(map(dependence.is_unknown, choice.expressions)):
        return None
    beside = [other for other in terms if other.around and other.around[-1] is choice]
    if len(choice.body) != 2 or len(beside) != 2:
        return None
    if not all(is_density(t.expression) and not t.weight and not t.is_negative for t in beside):
        return None
    other, subject = beside[beside[0] is term], node.parts[0]
    is_same = (node.value, node.parts[1:], term.lower, term.upper) == (
        other.expression.value,
        other.expression.parts[1:],
        other.lower,
        other.upper,
    )
    is_in_first = [any(s is t.statement for s in walk(choice.body[:1])) for t in beside]
    observed, name = place_of(graph, other.expression.parts[0]), indexed_variable(subject)
    if not (
        is_same and sum(is_in_first) == 1 and observed and observed.variable in dependence.fixed
    ):
        return None
    if name not in graph.declared("parameters") and not (name and is_merged(dependence, subject)):
        return None
    return Prior(
        statement=term.statement,
        around=term.around,
        name=as_typed(name),
        value=term.value,
        subject=subject,
        distribution=replace(distribution_call(graph, node), lower=term.lower, upper=term.upper),
        missing_from=observed.variable,
    )
