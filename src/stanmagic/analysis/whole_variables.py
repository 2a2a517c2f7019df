"""Questions about a variable as a whole: whether a statement reaches all of it, and its value."""

from collections.abc import Sequence
from typing import Final

from stanmagic.analysis import flow
from stanmagic.analysis.graph import Graph
from stanmagic.lang import Expression, StanType, Statement, walk
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import Call, Name, number, split_indexes
from stanmagic.lang.statements import PLAIN_TYPES, For, Jump, Unread

BEFORE_THE_MODEL: Final = ("data", "transformed data", "parameters")
_ADDING = ("_lp", "_jacobian", "target")
_MOST_INLINED = 10


def plain_parameter(graph: Graph, name: str) -> StanType | None:
    """Return the type of a parameter if it is one of the `PLAIN_TYPES`, or else None."""
    symbol = graph.symbols.get(name)
    declared = symbol.type if symbol and symbol.block == "parameters" else None
    return declared if declared and declared.base in PLAIN_TYPES else None


def may_be_skipped(around: Sequence[Statement]) -> bool:
    return any(isinstance(outer, Jump | Unread) for outer in walk(around[:1]))


def always_runs(graph: Graph, around: Sequence[Statement]) -> bool:
    """Return whether no `if`, `break` or parameter decides if a statement runs."""
    if may_be_skipped(around):
        return False
    known = graph.declared("data", "transformed data") | {outer.value for outer in around}
    is_looped = all(isinstance(outer, For) for outer in around)
    return is_looped and not any(node.names() - known for node in flow.guards(around))


def unflattened(node: Expression) -> Expression:
    is_flattened = isinstance(node, Call) and built_in(node.value).flattens and len(node.parts) == 1
    return node.parts[0] if is_flattened else node


def whole_variable(graph: Graph, node: Expression, around: Sequence[Statement]) -> str:
    """Return the variable of which `node` reaches every element as the loops go round, or ""."""
    root, indexes = split_indexes(unflattened(node))
    symbol = graph.symbols.get(root.value) if isinstance(root, Name) else None
    if symbol is None or symbol.is_local or symbol.type is None:
        return ""
    ranges = {outer.value: outer.expressions for outer in around if isinstance(outer, For)}
    counters = [index.value if isinstance(index, Name) else "" for index in indexes]
    covered = [
        ranges.get(counter) == (number("1"), size)
        for counter, size in zip(counters, symbol.type.shape, strict=False)
    ]
    return root.value if all(covered) and len(set(counters)) == len(counters) else ""


def only_value(graph: Graph, name: str) -> Expression | None:
    """Return the value of a variable that is assigned just once, outside any loop or `if`."""
    steps = graph.assignments_to(name)
    is_single = len(steps) == 1 and steps[0].is_whole and not steps[0].around
    return steps[0].value if is_single and name not in steps[0].value.names() else None


def inlined(graph: Graph, root: Expression, visible: set[str]) -> Expression | None:
    """Return the expression in terms of the `visible` names alone, or None if it cannot be."""

    def value(node: Expression) -> Expression | None:
        if not isinstance(node, Name) or node.value in visible:
            return None
        definition = only_value(graph, node.value)
        # An integer in a real's place would be divided as one, and an _lp would count twice.
        if definition is None or graph.type_of(definition) != graph.type_of(node):
            return None
        return (
            None
            if any(function.value.endswith(_ADDING) for function in definition.calls())
            else definition
        )

    for _ in range(_MOST_INLINED):
        if root.names() <= visible:
            return root
        root = root.substitute(value)
    return None
