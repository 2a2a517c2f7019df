"""Recognises a hidden Markov model of one sequence: hmm_marginal, or a forward pass by hand.

After each step the forward pass holds the density of the values so far. So the change in one step
is the log density of that value, given the earlier ones.
"""

from collections.abc import Sequence

from stanmagic.analysis.densities import is_density
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.kinds import MarkovLikelihood
from stanmagic.analysis.factors.terms import Term
from stanmagic.analysis.places import Place
from stanmagic.analysis.row_dependence import RowKind
from stanmagic.analysis.term_rows import term_rows
from stanmagic.lang import Expression
from stanmagic.lang.expressions import (
    ONE,
    Binary,
    Call,
    Index,
    IntLiteral,
    Name,
    indexed_variable,
    split_indexes,
)
from stanmagic.lang.statements import Assign, loops_in


def markov_likelihood(dependence: Dependence, term: Term) -> MarkovLikelihood | None:
    """Return the term as the likelihood of one sequence, or None if it is not shown to be that."""
    if term.is_negative or term.weight or loops_in(term.around):
        return None
    nodes = list(dependence.traced([term.expression], lambda node: node.parts, with_guards=False))
    subjects = [node.parts[0] for node in nodes if is_density(node)]
    names = {indexed_variable(subject) for subject in subjects}
    if not names or not names <= dependence.fixed or not all(map(dependence.is_array, names)):
        return None
    name = next(name for name in dependence.graph.symbols if name in names)
    shape = dependence.shape(name)
    forward: Expression | None = None
    match term.expression:
        case Call("hmm_marginal", [Name(emissions), _, _]) if isinstance(shape[0], Name):
            rows = term_rows(dependence.graph, shape[0].value).of(emissions)
            forward = term.expression if (rows.kind, rows.axis) == (RowKind.ROWS, 1) else None
        case Call("log_sum_exp", [Index(parts=[Name() as array, last])]) if last == shape[0]:
            forward = array if _goes_forward(dependence, array.value, nodes, last) else None
    if forward is None:
        return None
    declared = dependence.graph.symbols[name].type
    return MarkovLikelihood(
        statement=term.statement,
        around=term.around,
        place=Place(name, shape, list),
        inputs=(term.expression,),
        is_discrete=bool(declared and declared.scalar == "int"),
        joint_axes=len(shape) - 1,
        is_by_hand=isinstance(forward, Name),
        forward=forward,
    )


def _goes_forward(
    dependence: Dependence, array: str, nodes: Sequence[Expression], size: Expression
) -> bool:
    """Return whether each of the array's elements builds on the last, and on no later value."""
    graph = dependence.graph

    def is_by_time(node: Expression) -> bool:
        return isinstance(node, Name) and dependence.shape(node.value)[:1] == (size,)

    def is_counter(index: Expression) -> bool:
        symbol = graph.symbols.get(index.value) if isinstance(index, Name) else None
        return index == ONE or bool(symbol and symbol.type is None)

    def is_earlier(index: Expression) -> bool:
        is_difference = isinstance(index, Binary) and index.value == "-"
        return is_difference and is_counter(index.parts[0]) and type(index.parts[1]) is IntLiteral

    picked = [node for node in nodes[1:] if isinstance(node, Index) and is_by_time(node.parts[0])]
    picked = [node for node in picked if node.parts[1] != size or node.parts[0].value != array]
    own = [node.parts[1] for node in picked if node.parts[0].value == array]
    steps = graph.assignments_to(array)
    return (
        is_by_time(Name(array))
        and sum(map(is_by_time, nodes)) == len(picked) + 1  # None is read as a whole.
        and all(is_counter(node.parts[1]) or is_earlier(node.parts[1]) for node in picked)
        and any(map(is_earlier, own))
        and all(
            isinstance(step.statement, Assign)
            and any(map(is_counter, split_indexes(step.statement.left)[1][:1]))
            for step in steps
        )
    )
