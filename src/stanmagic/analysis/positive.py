"""Whether a scale can be shown to be positive. The centred form rejects one that is not."""

from stanmagic.analysis.symbols import Graph
from stanmagic.lang import Expression
from stanmagic.transforms.rewrites.editing import literal

_ALWAYS = ("exp", "square", "abs", "inv_logit", "log1p_exp")
_IF_THE_FIRST_IS = ("sqrt", "inv", "inv_sqrt", "pow", "to_vector", "to_row_vector", "rep_vector")
_TYPES = ("simplex", "positive_ordered")
_DEEPEST = 30


def is_positive(graph: Graph, node: Expression, depth: int = 0) -> bool:
    """Almost everywhere: an exact zero has no probability."""

    def holds(part: Expression) -> bool:
        return is_positive(graph, part, depth + 1)

    if depth > _DEEPEST or (node.kind == "call" and graph.functions(node.value)):
        return False
    match node.kind:
        case "int" | "real":
            return float(node.value) > 0
        case "index" | "postfix":
            return holds(node.parts[0])
        case "call":
            return node.value in _ALWAYS or (
                node.value in _IF_THE_FIRST_IS and holds(node.parts[0])
            )
        case "binary" if node.value in ("^", ".^"):
            return holds(node.parts[0]) or literal(node.parts[1]) == 2
        case "binary":
            return node.value in ("+", "*", "/", ".*", "./") and all(map(holds, node.parts))
        case "name" if (symbol := graph.symbols.get(node.value)) and symbol.type:
            lower = literal(symbol.type.lower)
            if symbol.type.base in _TYPES or (lower is not None and lower >= 0):
                return True
            steps = graph.assignments_to(node.value)
            are_plain = all(
                s.statement.kind == "declare" or s.statement.value == "=" for s in steps
            )
            is_looped = any(node.value in step.value.names() for step in steps)
            return (
                bool(steps) and are_plain and not is_looped and all(holds(s.value) for s in steps)
            )
    return False


def is_cholesky_factor(graph: Graph, node: Expression, depth: int = 0) -> bool:
    """Lower triangular, with a positive diagonal."""
    if node.kind == "name" and (symbol := graph.symbols.get(node.value)) and symbol.type:
        if symbol.type.base.startswith("cholesky_factor"):
            return True
        steps = graph.assignments_to(node.value)
        is_simple = depth < _DEEPEST and len(steps) == 1 and steps[0].is_whole
        return is_simple and is_cholesky_factor(graph, steps[0].value, depth + 1)
    if node.kind == "call" and node.value == "diag_pre_multiply":
        scales, factor = node.parts
        return is_positive(graph, scales) and is_cholesky_factor(graph, factor, depth + 1)
    return node.kind == "call" and node.value == "cholesky_decompose"
