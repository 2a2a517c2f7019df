"""Whether a scale can be shown to be positive. The centred form rejects one that is not."""

from stanmagic.analysis.graph import Graph
from stanmagic.lang import Expression
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import Binary, Call, Index, Name, Number, Transpose, literal_value
from stanmagic.lang.statements import Declare

_TYPES = ("simplex", "positive_ordered")
_DEEPEST = 30


def is_positive(graph: Graph, node: Expression, depth: int = 0) -> bool:
    """Return whether an expression is surely positive, but for an exact zero of no probability."""

    def holds(part: Expression) -> bool:
        return is_positive(graph, part, depth + 1)

    if depth > _DEEPEST or (isinstance(node, Call) and graph.functions(node.value)):
        return False
    match node:
        case Number():
            return float(node.value) > 0
        case Index() | Transpose():
            return holds(node.parts[0])
        case Call(name) if when := built_in(name).is_positive:
            return when == "always" or holds(node.parts[0])
        case Binary("^" | ".^"):
            return holds(node.parts[0]) or literal_value(node.parts[1]) == 2
        case Binary():
            return node.value in ("+", "*", "/", ".*", "./") and all(map(holds, node.parts))
        case Name() if (symbol := graph.symbols.get(node.value)) and symbol.type:
            lower = literal_value(symbol.type.lower)
            if symbol.type.base in _TYPES or (lower is not None and lower >= 0):
                return True
            steps = graph.assignments_to(node.value)
            are_plain = all(
                isinstance(s.statement, Declare) or s.statement.value == "=" for s in steps
            )
            is_looped = any(node.value in step.value.names() for step in steps)
            return (
                bool(steps) and are_plain and not is_looped and all(holds(s.value) for s in steps)
            )
    return False


def is_cholesky_factor(graph: Graph, node: Expression, depth: int = 0) -> bool:
    """Return whether a matrix is surely lower triangular, with a positive diagonal."""
    if isinstance(node, Name) and (symbol := graph.symbols.get(node.value)) and symbol.type:
        if symbol.type.base.startswith("cholesky_factor"):
            return True
        steps = graph.assignments_to(node.value)
        is_simple = depth < _DEEPEST and len(steps) == 1 and steps[0].is_whole
        return is_simple and is_cholesky_factor(graph, steps[0].value, depth + 1)
    if isinstance(node, Call) and node.value == "diag_pre_multiply":
        scales, factor = node.parts
        return is_positive(graph, scales) and is_cholesky_factor(graph, factor, depth + 1)
    return isinstance(node, Call) and node.value == "cholesky_decompose"
