"""Which elements of a variable an expression picks out, such as `segment(y, start, count)`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from stanmagic.analysis.graph import Graph
from stanmagic.lang import Expression
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import (
    ONE,
    Call,
    Index,
    Name,
    Omitted,
    Range,
    Transpose,
    Verbatim,
    binary,
    call,
)
from stanmagic.lang.printing import subscript, to_operand, to_stan
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.type_inference import INT, INTEGERS, Type

_OMITTED = Omitted()
_ALL = Range(parts=(_OMITTED, _OMITTED))


@dataclass(frozen=True, eq=False)
class Place:
    """A selection from a variable: an array of `sizes`, which is empty for a single element."""

    variable: str
    sizes: tuple[Expression, ...]
    # From an index on each of the selection's axes, to one on each of the variable's.
    indexes: Callable[[Sequence[Expression]], list[Expression]]

    def at(self, *counters: str) -> list[str]:
        """Return Stan for the variable's indexes, at these positions in the selection."""
        return [
            to_stan(index) for index in self.indexes([Verbatim(counter) for counter in counters])
        ]

    def element(self, *counters: str) -> str:
        indexes = self.at(*counters)
        return as_typed(self.variable) + subscript(indexes)

    @property
    def key(self) -> tuple[str, ...]:
        """A value that is equal for two ways of writing the same selection."""
        counters = [f"${axis}" for axis in range(len(self.sizes))]
        return self.element(*counters), *map(to_stan, self.sizes)


def place_of(graph: Graph, node: Expression, with_locals: bool = False) -> Place | None:
    """Return the selection that an expression makes from a top-level variable, or from a local.

    It is None if the expression does anything but pick and rearrange values.
    """
    if isinstance(node, Name):
        return _variable(graph, node.value, with_locals)
    if not isinstance(node, Index | Transpose | Call) or not node.parts:
        return None
    if isinstance(node, Call) and graph.functions(node.value):
        return None
    inner = place_of(graph, node.parts[0], with_locals)
    if inner is None or not inner.sizes:
        return None
    if isinstance(node, Index):
        return _indexed(graph, inner, node.parts[1:])
    if isinstance(node, Transpose) or node.value == "transpose":
        return Place(inner.variable, inner.sizes[::-1], lambda at: inner.indexes(at[::-1]))
    if built_in(node.value).flattens:
        return _flattened(inner, graph.type_of(node.parts[0]))
    indexes = _as_indexes(node.value, node.parts[1:], inner.sizes[0])
    return _indexed(graph, inner, indexes) if indexes else None


def loop_counter(graph: Graph, variable: str) -> str:
    """Return the name that counts the rounds of `for (v in y)`, once that is written as a range."""
    return graph.unused_name(f"{as_typed(variable)}_index")


def _variable(graph: Graph, name: str, with_locals: bool) -> Place | None:
    symbol = graph.symbols.get(name)
    if symbol is None:
        return None
    if symbol.type and (with_locals or not symbol.is_local):
        is_plain = symbol.type.scalar in ("int", "real")
        return Place(name, symbol.type.shape, list) if is_plain else None
    if (container := symbol.container) is not None:
        whole, counter = place_of(graph, container), Name(loop_counter(graph, name))
        if whole is None or len(whole.sizes) != 1:
            return None
        return Place(whole.variable, (), lambda _: whole.indexes([counter]))
    assignments = graph.assignments_to(name)
    is_copy = (
        len(assignments) == 1
        and assignments[0].is_whole
        and name not in assignments[0].value.names()
    )
    return place_of(graph, assignments[0].value) if is_copy else None


def _as_indexes(function: str, rest: Sequence[Expression], size: Expression) -> list[Expression]:
    def span(low: Expression, high: Expression) -> list[Expression]:
        return [Range(parts=(low, high))]

    match function, rest:
        case "segment", [start, count]:
            return span(start, binary(binary(start, "+", count), "-", ONE))
        case "head", [count]:
            return span(_OMITTED, count)
        case "tail", [count]:
            return span(binary(binary(size, "-", count), "+", ONE), _OMITTED)
        case "row", [index]:
            return [index]
        case "col", [index]:
            return [_ALL, index]
    return []


def _indexed(graph: Graph, inner: Place, indexes: Sequence[Expression]) -> Place | None:
    padded = [*indexes, *[_ALL] * (len(inner.sizes) - len(indexes))]
    types = [graph.type_of(index) for index in padded]
    if len(padded) > len(inner.sizes) or not set(types) <= {INT, INTEGERS}:
        return None
    is_open = [node_type != INT for node_type in types]
    axes = zip(padded, inner.sizes, is_open, strict=True)
    sizes = tuple(_count(graph, index, size) for index, size, is_kept in axes if is_kept)

    def through(counters: Sequence[Expression]) -> list[Expression]:
        left = iter(counters)
        pairs = zip(padded, is_open, strict=True)
        return inner.indexes(
            [_nth(index, next(left)) if is_axis else index for index, is_axis in pairs]
        )

    return Place(inner.variable, sizes, through)


def _starts_at_one(index: Expression) -> bool:
    return index.parts[0] in (_OMITTED, ONE)


def _count(graph: Graph, index: Expression, size: Expression) -> Expression:
    if not isinstance(index, Range):
        symbol = graph.symbols.get(index.value) if isinstance(index, Name) else None
        is_data = symbol and symbol.block == "data"
        return symbol.type.shape[0] if is_data and symbol and symbol.type else call("size", index)
    low, high = index.parts
    high = size if isinstance(high, Omitted) else high
    return high if _starts_at_one(index) else binary(binary(high, "-", low), "+", ONE)


def _nth(index: Expression, counter: Expression) -> Expression:
    if not isinstance(index, Range):
        return Index(parts=(index, counter))
    return (
        counter if _starts_at_one(index) else binary(binary(index.parts[0], "+", counter), "-", ONE)
    )


def _flattened(inner: Place, node_type: Type | None) -> Place | None:
    if len(inner.sizes) == 1:
        return inner
    if len(inner.sizes) > 2 or node_type is None:
        return None
    is_by_column = node_type.base == "matrix"  # An array goes row by row.
    fastest = to_operand(inner.sizes[not is_by_column])

    def through(counters: Sequence[Expression]) -> list[Expression]:
        before = f"({to_stan(counters[0])} - 1)"
        pair = [Verbatim(f"({before} % {fastest} + 1)"), Verbatim(f"({before} %/% {fastest} + 1)")]
        return inner.indexes(pair if is_by_column else pair[::-1])

    return replace(inner, sizes=(binary(inner.sizes[0], "*", inner.sizes[1]),), indexes=through)
