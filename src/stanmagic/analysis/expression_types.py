"""The type of an expression, as far as it can be shown."""

from dataclasses import dataclass
from functools import lru_cache

from stanmagic.analysis.symbols import Graph
from stanmagic.lang import Expression, StanType, signatures, walk

_UNCONSTRAINED = {
    **dict.fromkeys(("simplex", "unit_vector", "ordered", "positive_ordered"), "vector"),
    "sum_to_zero_vector": "vector",
}
_AS_DECLARED = ("int", "real", "vector", "row_vector", "tuple", "void")
_AXES = {"vector": 1, "row_vector": 1, "matrix": 2}
_OPERATORS = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    ".*": "elt_multiply",
    "./": "elt_divide",
    "^": "pow",
    ".^": "pow",
    "\\": "mdivide_left",
}
# These take functions as arguments, so the table of signatures does not have them.
_RESULTS = {
    "ode_": "vector1",
    "dae": "vector1",
    "integrate_ode": "real2",
    "integrate_1d": "real",
    "reduce_sum": "real",
    "map_rect": "vector",
    "algebra_solver": "vector",
    "solve_": "vector",
}


@dataclass(frozen=True)
class Type:
    base: str  # With no constraint: a simplex is a "vector".
    depth: int = 0  # How many axes of array lie around it.

    @property
    def rank(self) -> int:
        return self.depth + _AXES.get(self.base, 0)

    @property
    def is_scalar(self) -> bool:
        return self in (INT, REAL)

    def __str__(self) -> str:
        return f"{self.base}{self.depth or ''}"


INT, REAL = Type("int"), Type("real")


def declared_type(declared: StanType) -> Type:
    base = declared.base
    is_plain = base in _AS_DECLARED or base.startswith("complex")
    return Type(base if is_plain else _UNCONSTRAINED.get(base, "matrix"), len(declared.array_sizes))


def type_of(graph: Graph, root: Expression) -> Type | None:
    known: dict[int, Type | None] = {}
    for node in reversed(list(root.walk())):  # A long sum is too deep to recurse into.
        known[id(node)] = _node(graph, node, [known[id(part)] for part in node.parts])
    return known[id(root)]


def is_scalar(graph: Graph, node: Expression) -> bool:
    return type_of(graph, node) in (INT, REAL)


def _node(graph: Graph, node: Expression, parts: list[Type | None]) -> Type | None:
    if node.kind == "name":
        return _variable(graph, node.value)
    if node.kind in ("int", "real"):
        return Type(node.kind)
    if node.kind == "range":
        return Type("int", 1)
    if node.kind == "member":
        return _member(graph, node)
    given = [part for part in parts if part]
    if node.kind == "call":
        return _call(graph, node.value, given if len(given) == len(parts) else None)
    if not given or len(given) < len(parts):
        return None
    is_complex = any(each.base.startswith("complex") for each in given)
    match node.kind:
        case "conditional" | "array" | "row" if is_complex:
            return None
        case "prefix":
            return INT if node.value == "!" else given[0]
        case "postfix":
            return _built_in("transpose", given)
        case "binary" if node.value == "/" and given[1].base == "matrix":
            return _built_in("mdivide_right", given)
        case "binary":
            return _built_in(_OPERATORS[node.value], given) if node.value in _OPERATORS else INT
        case "conditional":
            return _widest(given[1:])
        case "array":
            return Type(_widest(given).base, given[0].depth + 1)
        case "row":
            return Type("row_vector" if given[0].is_scalar else "matrix")
        case "index":
            return _indexed(given[0], [index != INT for index in given[1:]])
    return None


def _widest(types: list[Type]) -> Type:
    return next((each for each in types if each.base != "int"), types[0])


def _variable(graph: Graph, name: str) -> Type | None:
    symbol = graph.symbols.get(name)
    if symbol is None or symbol.type:
        return declared_type(symbol.type) if symbol and symbol.type else None
    if name not in (containers := looped_containers(graph)):
        return INT
    over = type_of(graph, containers[name])
    return over and (_indexed(over, [False]) if over.depth else REAL)


@lru_cache(maxsize=32)
def looped_containers(graph: Graph) -> dict[str, Expression]:
    """`y`, under `v`, for each `for (v in y)`."""
    loops = (each for each in walk(graph.statements(*graph.blocks)) if each.kind == "for")
    return {loop.value: loop.expressions[0] for loop in loops if len(loop.expressions) == 1}


def _member(graph: Graph, node: Expression) -> Type | None:
    symbol = graph.symbols.get(node.parts[0].value) if node.parts[0].kind == "name" else None
    members = symbol.type.members if symbol and symbol.type else ()
    return next(
        (declared_type(m) for at, m in enumerate(members, 1) if str(at) == node.value), None
    )


def _indexed(container: Type, is_kept: list[bool]) -> Type | None:
    depth = container.depth - is_kept[: container.depth].count(False)
    inner = (*is_kept[container.depth :], True, True)
    if container.base == "matrix":
        return Type([["real", "row_vector"], ["vector", "matrix"]][inner[0]][inner[1]], depth)
    if container.base.startswith("complex"):
        return None
    return Type(container.base if inner[0] else "real", depth)


def _call(graph: Graph, name: str, given: list[Type] | None) -> Type | None:
    own = [each for each in graph.statements("functions") if each.value == name and each.type]
    if name.endswith(("_lpdf", "_lpmf", "_lupdf", "_lupmf", "_lcdf", "_lccdf")):
        return REAL
    if not own and (start := next((s for s in _RESULTS if name.startswith(s)), None)):
        return _parsed(_RESULTS[start])
    if given is None:
        results = {declared_type(each.type) for each in own if each.type}
        return results.pop() if len(results) == 1 else None
    fitting = {}
    for function in own:
        allowed = [[str(declared_type(each.type))] for each in function.arguments if each.type]
        count = signatures.promotions(list(map(str, given)), allowed)
        if count is not None and function.type:
            fitting[count] = declared_type(function.type)
    built_in = _built_in(name, given)
    return fitting[min(fitting)] if fitting and (0 in fitting or not built_in) else built_in


def _built_in(name: str, given: list[Type]) -> Type | None:
    result = signatures.result_of(name, list(map(str, given)))
    return _parsed(result) if result else None


def _parsed(text: str) -> Type:
    return Type(text[:-1], int(text[-1])) if text[-1].isdigit() else Type(text)
