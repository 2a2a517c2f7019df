"""Finds a number that makes a hand-written term count many times, as the 200 in `200 * log(p)`.

Such a term is the likelihood of that many observations, or a prior that is worth as many. No run
of the model can tell which, as the number does not change with the data.
"""

from collections.abc import Iterable, Iterator

from stanmagic.analysis import flow
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.terms import Term
from stanmagic.lang import Expression, Statement, walk

LARGEST_IN_A_PRIOR = 3  # Jacobians and the usual reference priors stay within this.
_LINEAR = ("sum", "dot_product", "multiply", "elt_multiply", "fma", "rep_", "to_")
_Part = tuple[Expression, bool]  # With whether the term is divided by it.


def large_multiplier(dependence: Dependence, term: Term) -> Expression | None:
    """Return a written number that multiplies the term by more than LARGEST_IN_A_PRIOR."""
    roots = [term.value, *_repeats(term.around, term.value)]
    pending: list[_Part] = [(root, False) for root in roots]
    followed: set[tuple[str, bool]] = set()
    while pending:
        node, divides = pending.pop()
        if node.kind in ("int", "real"):
            size = float(node.value)
            if 0 < size < 1 / LARGEST_IN_A_PRIOR if divides else size > LARGEST_IN_A_PRIOR:
                return node
        elif node.kind != "name":
            pending += _scaling_parts(dependence, node, divides)
        elif (node.value, divides) not in followed:
            followed.add((node.value, divides))
            for step in dependence.graph.assignments_to(node.value):
                is_sum = step.statement.value in ("+=", "-=") or node.value in step.value.names()
                loops = _repeats(step.around, step.value) if is_sum else ()
                pending += [(each, divides) for each in (step.value, *loops)]
    return None


def _repeats(around: Iterable[Statement], value: Expression) -> Iterator[Expression]:
    """Yield the bounds of the loops that add the same value in every round."""
    for outer in around:
        changed = {outer.value, *(step.target for step in flow.assignments(outer.body))}
        if outer.kind == "for" and not value.names() & changed:
            yield outer.expressions[-1]


def _scaling_parts(dependence: Dependence, node: Expression, divides: bool) -> list[_Part]:
    """Return the parts of an expression whose size carries over to the whole."""
    parts = list(node.parts)
    if node.kind == "binary" and node.value in ("/", "./", "%/%"):
        return [(parts[0], divides), (parts[1], not divides)]
    if node.kind == "binary" and node.value in ("+", "-"):
        parts = [each for each in parts if dependence.is_unknown(each)] or parts
    elif node.kind == "binary" and node.value not in ("*", ".*"):
        parts = []
    elif node.kind == "conditional":
        parts = parts[1:]
    elif node.kind == "index":
        parts = parts[:1]
    elif node.kind == "call":
        parts = _scaling_arguments(dependence, node)
    return [(each, divides) for each in parts]


def _scaling_arguments(dependence: Dependence, call: Expression) -> list[Expression]:
    if flow.DENSITY.fullmatch(call.value):
        return []
    if functions := dependence.graph.functions(call.value):
        statements = walk(each for function in functions for each in function.body)
        inside = (node for each in statements for root in each.expressions for node in root.walk())
        return [*call.parts, *(node for node in inside if node.kind in ("int", "real"))]
    if call.value == "log" and call.parts[0].value in ("^", ".^", "pow"):
        return list(call.parts[0].parts[1:])
    if call.value == "lmultiply":
        return [call.parts[0]]
    return list(call.parts) if call.value.startswith(_LINEAR) else []
