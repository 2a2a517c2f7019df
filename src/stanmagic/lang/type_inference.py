"""Works out the type of an expression, as far as it is certain. Tests hold it to stanc's types.

The answer is a `Type` if Stan's signatures settle it. If they do not, as with a function that Stan
has removed or a variable from a file that we have not read, it is a `PartialType`, which may still
say whether the elements are integers. Nothing is rewritten on a guess.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from stanmagic.lang import expressions as ex
from stanmagic.lang import signatures
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.distributions import (
    CONDITIONAL_ENDINGS,
    DISTRIBUTIONS,
    distribution_name,
    is_log_probability,
)
from stanmagic.lang.expressions import Expression
from stanmagic.lang.scopes import Scopes
from stanmagic.lang.statements import StanType

_CONSTRAINED_VECTORS = (
    *("simplex", "unit_vector", "ordered", "positive_ordered", "sum_to_zero_vector"),
)
_AS_DECLARED = ("int", "real", "vector", "row_vector", "tuple", "void")
AXES = {"vector": 1, "row_vector": 1, "matrix": 2}
ARITHMETIC = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    ".*": "elt_multiply",
    "./": "elt_divide",
}
_NEVER_INTEGER = {"^": "pow", ".^": "pow", "\\": "mdivide_left"}
_OPERATORS = ARITHMETIC | _NEVER_INTEGER  # With their functions. Any other gives one integer.


@dataclass(frozen=True)
class Type:
    """A type without its sizes and constraints: a simplex is a "vector"."""

    base: str
    depth: int = 0  # How many axes of array lie around it.
    members: tuple["Type", ...] = field(default=(), compare=False)  # Of a tuple.

    @property
    def rank(self) -> int:
        return self.depth + AXES.get(self.base, 0)

    @property
    def is_scalar(self) -> bool:
        return not self.depth and self.base in ("int", "real")

    @property
    def is_integer(self) -> bool | None:
        """Whether its elements are integers. None for a tuple."""
        return None if self.base == "tuple" else self.base == "int"

    def __str__(self) -> str:
        """Return it as the table of signatures writes it: real2 for `array[,] real`."""
        return f"{self.base}{self.depth or ''}"


@dataclass(frozen=True)
class PartialType:
    """What is certain about a value whose whole type is not. None is "not sure"."""

    is_integer: bool | None = None  # False for reals, vectors and complex numbers.
    depth: int | None = None
    members: tuple["Inferred", ...] = ()


Inferred = Type | PartialType
INT, REAL, INTEGERS = Type("int"), Type("real"), Type("int", 1)
_UNKNOWN, _NOT_INTEGER, _ONE_INTEGER = PartialType(), PartialType(False), PartialType(True, 0)


def declared_type(declared: StanType) -> Type:
    base = declared.base
    if base not in _AS_DECLARED and not base.startswith("complex"):
        base = "vector" if base in _CONSTRAINED_VECTORS else "matrix"
    return Type(base, len(declared.array_sizes), tuple(map(declared_type, declared.members)))


def infer(scopes: Scopes, root: Expression) -> Inferred:
    """Return what is certain about the type of an expression from `scopes.blocks`."""
    return root.fold(lambda node, parts: _infer_node(scopes, node, parts))


def infer_nodes(scopes: Scopes, root: Expression) -> dict[int, Inferred]:
    """Return what `infer` would for every node of an expression, by the node's `id`."""
    types: dict[int, Inferred] = {}
    root.fold(lambda node, parts: types.setdefault(id(node), _infer_node(scopes, node, parts)))
    return types


def _infer_node(scopes: Scopes, node: Expression, parts: list[Inferred]) -> Inferred:
    match node:
        case ex.Name():
            return _variable(scopes, node.value)
        case ex.IntLiteral():
            return INT
        case ex.RealLiteral():
            return REAL
        case ex.Call():
            return _call(scopes, node.value, parts)
        case ex.Operation():
            return _operation(node.value, parts)
        case ex.Index():
            return _indexed(parts[0], parts[1:])
        case ex.Range():
            return INTEGERS
        case ex.Transpose():
            return _by_signature("transpose", parts) or _NOT_INTEGER
        case ex.Conditional():
            return (_widest(parts[1:]) if _widest(parts) else None) or _promoted(parts[1:])
        case ex.ArrayLiteral():
            item = _widest(parts) or _promoted(parts)
            return item if item.depth is None else replace(item, depth=item.depth + 1)
        case ex.RowLiteral() if item_type := _widest(parts):
            return Type("row_vector" if item_type.is_scalar else "matrix")
        case ex.RowLiteral() | ex.ImaginaryLiteral():
            return _NOT_INTEGER
        case ex.TupleLiteral():
            return PartialType(members=tuple(parts))
        case ex.TupleMember() if node.value in map(str, range(1, len(parts[0].members) + 1)):
            return parts[0].members[int(node.value) - 1]
    return _UNKNOWN


def _variable(scopes: Scopes, name: str) -> Inferred:
    symbol = scopes.symbols.get(name)
    if symbol is None:
        return _UNKNOWN
    if symbol.type:
        return declared_type(symbol.type)
    if symbol.container is None:
        return INT
    container = infer(scopes, symbol.container)
    is_of_reals = isinstance(container, Type) and not container.depth and container.base in AXES
    return REAL if is_of_reals else _indexed(container, [INT])


def _operation(operator: str, operands: list[Inferred]) -> Inferred:
    types = _exact(operands)
    if operator not in _OPERATORS:
        return INT if types else _ONE_INTEGER
    if len(operands) == 1:
        return operands[0]
    is_by_matrix = operator == "/" and types and types[1].base == "matrix"
    result = _by_signature("mdivide_right" if is_by_matrix else _OPERATORS[operator], operands)
    return result or (_promoted(operands) if operator in ARITHMETIC else _NOT_INTEGER)


def _indexed(container: Inferred, indexes: Sequence[Inferred]) -> Inferred:
    is_kept = [index.depth != 0 for index in indexes]
    if isinstance(container, Type) and _exact(indexes) and not container.base.startswith("complex"):
        depth = container.depth - is_kept[: container.depth].count(False)
        rows, columns, *_ = *is_kept[container.depth :], True, True
        if container.base == "matrix":
            return Type([["real", "row_vector"], ["vector", "matrix"]][rows][columns], depth)
        return Type(container.base if rows else "real", depth, container.members)
    if container.depth is None or any(index.depth is None for index in indexes):
        return PartialType(container.is_integer, None, container.members)
    depth = max(0, container.depth - is_kept.count(False))
    return PartialType(container.is_integer, depth, container.members)


def _call(scopes: Scopes, name: str, arguments: list[Inferred]) -> Inferred:
    if is_log_probability(name):
        return REAL
    overloads = scopes.overloads(name, len(arguments))
    if not overloads:
        return _by_signature(name, arguments) or _by_table(name, arguments) or _UNKNOWN
    if (types := _exact(arguments)) is not None:
        by_promotions = {}
        for function in overloads:
            allowed = [[str(declared_type(argument.type))] for argument in function.arguments]
            count = signatures.count_promotions(list(map(str, types)), allowed)
            if count is not None:
                by_promotions[count] = declared_type(function.returns)
        stans = _by_signature(name, arguments)
        if by_promotions and (0 in by_promotions or not stans):
            return by_promotions[min(by_promotions)]
        if stans:
            return stans
    # It is not known which function is called, so only what they all agree on is certain.
    results: list[Inferred] = [declared_type(function.returns) for function in overloads]
    if signatures.has_function(name) or _by_table(name, arguments):
        results.append(_by_table(name, arguments) or _UNKNOWN)
    if len(set(results)) == 1:
        return results[0]
    return _NOT_INTEGER if all(result.is_integer is False for result in results) else _UNKNOWN


def _by_signature(name: str, arguments: Sequence[Inferred]) -> Type | None:
    types = _exact(arguments)
    return None if types is None else _signature_result(name, tuple(types))


@lru_cache(maxsize=4096)
def _signature_result(name: str, arguments: tuple[Type, ...]) -> Type | None:
    result = signatures.result_of(name, list(map(str, arguments)))
    return _from_notation(result) if result else None


def _by_table(name: str, arguments: Sequence[Inferred]) -> Inferred | None:
    """Return what the tables say of a built-in function's result, or None if it is in neither."""
    function = built_in(name)
    if function.result:
        return _from_notation(function.result)
    if function.elements == "real" or name.endswith(CONDITIONAL_ENDINGS):
        return _NOT_INTEGER
    if function.elements == "as arguments":
        return PartialType(_promoted(arguments).is_integer)
    if function.elements:
        return _ONE_INTEGER if function.elements == "one int" else PartialType(True)
    if name == "if_else":
        return _promoted(arguments[1:])
    drawn = DISTRIBUTIONS.get(distribution_name(name) or "")
    return PartialType(drawn.is_discrete) if drawn else None


def _exact(values: Sequence[Inferred]) -> list[Type] | None:
    types = [value for value in values if isinstance(value, Type)]
    return types if len(types) == len(values) else None


def _widest(values: Sequence[Inferred]) -> Type | None:
    """Return the type that values are promoted to together, if all are known and none complex."""
    types = _exact(values)
    if not types or any(value.base.startswith("complex") for value in types):
        return None
    return next((value for value in types if value.base != "int"), types[0])


def _promoted(values: Sequence[Inferred]) -> PartialType:
    """Return what is certain about values that are promoted together, whatever their types."""
    if any(value.is_integer is False for value in values):
        return _NOT_INTEGER
    if not values or not all(value.is_integer for value in values):
        return _UNKNOWN
    depths = {value.depth for value in values}
    return PartialType(True, depths.pop() if len(depths) == 1 else None)


def _from_notation(text: str) -> Type:
    return Type(text[:-1], int(text[-1])) if text[-1].isdigit() else Type(text)
