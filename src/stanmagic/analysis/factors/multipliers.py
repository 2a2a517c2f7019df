"""Finds a number that makes a hand-written term count many times, as the 200 in `200 * log(p)`.

Such a term is the likelihood of that many observations, or a prior that is worth as many. No run
of the model can tell which, as the number does not change with the data.
"""

from collections.abc import Iterable, Iterator

from stanmagic.analysis import flow
from stanmagic.analysis.densities import is_density
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.terms import Term
from stanmagic.lang import Expression, Statement
from stanmagic.lang.built_ins import LINEAR
from stanmagic.lang.expressions import Binary, Call, Conditional, Index, Name, Number
from stanmagic.lang.statements import For, nodes_in

LARGEST_IN_A_PRIOR = 3  # Jacobians and the usual reference priors stay within this.
_Part = tuple[Expression, bool]  # With whether the term is divided by it.


def large_multiplier(dependence: Dependence, term: Term) -> Expression | None:
    """Return a written number that multiplies the term by more than LARGEST_IN_A_PRIOR."""
    roots = [term.value, *_repeats(term.around, term.value)]
    pending: list[_Part] = [(root, False) for root in roots]
    followed: set[tuple[str, bool]] = set()
    while pending:
        node, divides = pending.pop()
        if isinstance(node, Number):
            size = float(node.value)
            if 0 < size < 1 / LARGEST_IN_A_PRIOR if divides else size > LARGEST_IN_A_PRIOR:
                return node
        elif not isinstance(node, Name):
            pending += _scaling_parts(dependence, node, divides)
        elif (node.value, divides) not in followed:
            followed.add((node.value, divides))
            for step in dependence.graph.assignments_to(node.value):
                is_sum = step.statement.value in ("+=", "-=") or node.value in step.value.names()
                loops = _repeats(step.around, step.value) if is_sum else ()
                pending += [(loop, divides) for loop in (step.value, *loops)]
    return None


def _repeats(around: Iterable[Statement], value: Expression) -> Iterator[Expression]:
    """Yield the bounds of the loops that add the same value in every round."""
    for outer in around:
        if isinstance(outer, For) and not value.names() & flow.changed_by(outer):
            yield outer.expressions[-1]


def _scaling_parts(dependence: Dependence, node: Expression, divides: bool) -> list[_Part]:
    """Return the parts of an expression whose size carries over to the whole."""
    parts = list(node.parts)
    if isinstance(node, Binary) and node.value in ("/", "./", "%/%"):
        return [(parts[0], divides), (parts[1], not divides)]
    if isinstance(node, Binary) and node.value in ("+", "-"):
        parts = [node for node in parts if dependence.is_unknown(node)] or parts
    elif isinstance(node, Binary) and node.value not in ("*", ".*"):
        parts = []
    elif isinstance(node, Conditional):
        parts = parts[1:]
    elif isinstance(node, Index):
        parts = parts[:1]
    elif isinstance(node, Call):
        parts = _scaling_arguments(dependence, node)
    return [(node, divides) for node in parts]


def _scaling_arguments(dependence: Dependence, call: Expression) -> list[Expression]:
    if is_density(call):
        return []
    if functions := dependence.graph.functions(call.value):
        inside = nodes_in(functions)
        return [*call.parts, *(node for node in inside if isinstance(node, Number))]
    if call.value == "log" and call.parts[0].value in ("^", ".^", "pow"):
        return list(call.parts[0].parts[1:])
    if call.value == "lmultiply":
        return [call.parts[0]]
    return list(call.parts) if call.value.startswith(LINEAR) else []
