"""Works out which rows of the data an expression depends on. rows.py does the statements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from stanmagic.analysis import flow
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.row_dependence import FIXED, RowDependence, RowKind, joined, with_marks
from stanmagic.lang import BlockName, Expression
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.distributions import (
    DISTRIBUTIONS,
    distribution,
    distribution_name,
    normalised_name,
)
from stanmagic.lang.expressions import (
    ArrayLiteral,
    Call,
    Index,
    IntLiteral,
    Name,
    Omitted,
    Range,
    RowLiteral,
    Transpose,
    TupleLiteral,
)
from stanmagic.lang.statements import FunctionDefinition


class RowExpressions(ABC):
    """The expressions' half of `RowAnalysis`, and the state that both halves share."""

    def __init__(self, graph: Graph, size: str, is_resized: bool) -> None:
        self._graph, self._is_resized = graph, is_resized
        self._by_name = {
            size: RowDependence(RowKind.COUNT)
        }  # By variable, or by an element such as h[1].
        self.order_dependent: list[Expression] = []  # What counts on the order of the rows.
        self.training_tokens: set[int] = (
            set()
        )  # The tokens that are to mean the training rows' variable.
        self._unsettled: set[str] = set()  # Being assigned, so their training values are not ready.
        self._depth = 0  # Of calls to the user's functions.
        self._block: BlockName | None = None
        self._data = graph.declared("data", "transformed data")
        self._can_use_training = not flow.drawn(graph.steps("transformed data"))

    @abstractmethod
    def _inside(
        self, function: FunctionDefinition, node: Expression, parts: Sequence[RowDependence]
    ) -> RowDependence:
        """Return the dependence of what one of the user's functions returns to the call `node`."""

    def _is_count(self, node: Expression) -> bool:
        if isinstance(node, Call) and built_in(node.value).counts_rows:
            counted = self._of(node.parts[0])
            return counted.kind is RowKind.ROWS and not counted.axis
        return isinstance(node, Name) and self._by_name.get(node.value, FIXED).kind is RowKind.COUNT

    def _is_counter(self, node: Expression) -> bool:
        return (
            isinstance(node, Name) and self._by_name.get(node.value, FIXED).kind is RowKind.COUNTER
        )

    def _mentions_rows(self, size: Expression) -> bool:
        return any(map(self._is_count, size.walk()))

    def _of(self, root: Expression) -> RowDependence:
        return root.fold(self._node)

    def _operand(self, node: Expression) -> RowDependence:
        dependence = self._as_number(node, self._of(node))
        # Transformed data may count or add up the rows in any way. What it passes on is judged.
        if dependence.kind is RowKind.CARRIED and self._block != "transformed data":
            self.order_dependent.append(node)
        return dependence

    def _as_number(self, node: Expression, dependence: RowDependence) -> RowDependence:
        if dependence.kind is RowKind.COUNT:
            return self._summary(node, dependence) if self._is_resized else FIXED
        if dependence.kind is RowKind.COUNTER:
            self.order_dependent.append(node)
            return dependence.becoming(RowKind.MIXED, node) if self._is_resized else FIXED
        return dependence

    def _whole(self, name: str, cause: Expression | None) -> RowDependence:
        """Return a variable's dependence, including elements assigned singly, such as h[1]."""
        elements = [self._by_name[element] for element in self._elements(name)]
        whole = self._by_name.get(name, FIXED)
        return joined([whole, *elements], cause) if elements else whole

    def _elements(self, name: str) -> list[str]:
        return [key for key in self._by_name if key.startswith(f"{name}[")]

    def _node(self, node: Expression, parts: list[RowDependence]) -> RowDependence:
        if isinstance(node, Name):
            return self._whole(node.value, node)
        if fixed_element(node) in self._by_name:
            return self._by_name[fixed_element(node)]
        if isinstance(node, Index):
            return self._index(node, parts)
        if isinstance(node, Call):
            result = self._call(node, parts)
            return replace(result, is_drawn=result.is_drawn or node.value.endswith("_rng"))
        if isinstance(node, Range) or (parts and all(p.kind is RowKind.COUNTER for p in parts)):
            is_fixed = all(part.kind is RowKind.FIXED for part in parts)
            if node.value == "-":  # The distance between two rows.
                self.order_dependent.append(node)
            return joined(parts, node) if is_fixed else RowDependence(RowKind.MIXED)
        numbers = list(map(self._as_number, node.parts, parts))
        result = joined(numbers, node)
        if result.kind is not RowKind.ROWS:
            return result
        if isinstance(node, ArrayLiteral | RowLiteral):
            return replace(result, axis=result.axis + 1, is_transposed=False)
        if isinstance(node, Transpose) and (result.axis or not self._is_flat(node.parts[0])):
            return replace(result, axis=1 - result.axis)
        if isinstance(node, Transpose):
            return replace(result, is_transposed=not result.is_transposed)
        is_inner_product = node.value == "*" and all(n.kind is RowKind.ROWS for n in numbers)
        is_mixed = is_inner_product or isinstance(node, TupleLiteral) or node.value == "\\"
        return result.becoming(RowKind.MIXED, node) if is_mixed else result

    def _is_flat(self, node: Expression) -> bool:
        symbols = [self._graph.symbols.get(name) for name in flow.containers(node)]
        return all(symbol and symbol.type and len(symbol.type.shape) < 2 for symbol in symbols)

    def _index(self, node: Expression, parts: list[RowDependence]) -> RowDependence:
        result, axis = parts[0], 0
        for index, dependence in zip(node.parts[1:], parts[1:], strict=True):
            if result.kind is RowKind.ROWS and axis == result.axis:
                result = self._along_rows(node, index, dependence, result)
            elif dependence.kind is RowKind.COUNTER and dependence.loop and not self._is_resized:
                result = joined([result, replace(dependence, kind=RowKind.ROW)], node)
            elif dependence.kind is RowKind.COUNTER and result.kind is RowKind.MIXED:
                continue
            elif dependence.kind is RowKind.ROWS and result.kind is RowKind.FIXED:
                result = with_marks(RowDependence(RowKind.ROWS, axis), [result, dependence])
            else:
                result = joined([result, self._as_number(index, dependence)], node)
                if (
                    result.kind is RowKind.ROWS
                    and axis < result.axis
                    and not isinstance(index, Range)
                ):
                    result = replace(result, axis=result.axis - 1)
                    continue
            axis += isinstance(index, Range | Omitted) or dependence.kind is RowKind.ROWS
        return result

    def _along_rows(
        self, node: Expression, index: Expression, dependence: RowDependence, rows: RowDependence
    ) -> RowDependence:
        low, high = index.parts if isinstance(index, Range) else (index, index)
        if (isinstance(low, Omitted) or low.text == "1") and (
            isinstance(high, Omitted) or self._is_count(high)
        ):
            return rows
        if dependence.kind is RowKind.COUNTER and dependence.loop:
            return replace(rows, kind=RowKind.ROW, axis=0, loop=dependence.loop)
        if dependence.kind is RowKind.COUNTER:
            return rows.becoming(RowKind.MIXED, node)
        if not self._is_resized:
            return with_marks(FIXED if dependence.kind is RowKind.ROWS else dependence, [rows])
        if (
            isinstance(index, IntLiteral) or dependence.kind is RowKind.COUNT
        ):  # The first or last, as a baseline.
            return self._summary(node, rows)
        self.order_dependent.append(node)
        return with_marks(rows, [dependence]).becoming(RowKind.MIXED, node)

    def _call(self, node: Expression, parts: list[RowDependence]) -> RowDependence:
        name = node.value
        by_rows = [part for part in parts if part.kind in (RowKind.ROWS, RowKind.COUNT)]
        overloads = self._graph.functions(normalised_name(name))
        if by_rows and overloads:
            results = [
                self._inside(function, node, parts) for function in overloads if function.body
            ]
            result = joined(results, node)
            return self._summary(node, result) if result.kind is RowKind.SUMMARY else result
        if by_rows and (built_in(name).counts_rows or name == "cols"):
            is_rows = parts[0].axis == (name == "cols")
            return RowDependence(RowKind.COUNT) if is_rows else FIXED
        if built_in(name).fills and by_rows:
            return self._filled(node, parts)
        return self._built_in(node, parts)

    def _built_in(self, node: Expression, parts: list[RowDependence]) -> RowDependence:
        name, count = node.value, len(parts)
        is_down = bool(parts) and parts[0].kind is RowKind.ROWS and not parts[0].axis
        if (
            name == "block"
            and is_down
            and node.parts[1].text == "1"
            and self._is_count(node.parts[3])
        ):
            return joined([parts[0], parts[2], parts[4]], node)
        is_sized = self._is_resized and any(map(self._mentions_rows, node.parts))
        has_no_rows = all(part.kind in (RowKind.FIXED, RowKind.COUNT) for part in parts)
        # To these, the number of rows is a number like any other, and not a size.
        takes_numbers = distribution_name(name) in DISTRIBUTIONS or _is_elementwise(name, count)
        if is_sized and has_no_rows and not takes_numbers:
            if name.startswith(("linspaced", "one_hot")):
                self.order_dependent.append(node)
            return with_marks(FIXED, parts).becoming(RowKind.MIXED, node)
        result = joined(map(self._as_number, node.parts, parts), node)
        if result.kind is not RowKind.ROWS:
            return result
        is_across = bool(result.axis) or result.is_transposed
        if _keeps_rows(name, count, is_across):
            if name in ("row", "columns_dot_product", "columns_dot_self"):
                return replace(result, axis=0, is_transposed=True)
            return replace(result, axis=1, is_transposed=False) if name == "append_row" else result
        if (
            built_in(name).solves_ode and [p for p in parts if p.kind is RowKind.ROWS] == parts[3:4]
        ):  # Only its times go by row.
            return result
        if built_in(name).reshapes and count == 1:
            is_named = isinstance(node.parts[0], Name) and name != "to_matrix"
            if not is_named or self._is_flat(node.parts[0]):
                is_row = name == "to_row_vector"
                return result if name == "to_matrix" else replace(result, is_transposed=is_row)
        if built_in(name).uses_order:
            self.order_dependent.append(node)
        if _reduces(name, count, is_across):
            return self._summary(node, result)
        is_total = distribution_name(name) and not name.endswith("_rng")
        return result.becoming(RowKind.SUMMARY if is_total else RowKind.MIXED, node)

    def _filled(self, node: Expression, parts: list[RowDependence]) -> RowDependence:
        """Return the dependence of `rep_vector(0, N)` and its like."""
        counts = [at for at, part in enumerate(parts) if part.kind is RowKind.COUNT]
        rest = joined([part for part in parts if part.kind is not RowKind.COUNT], node)
        if len(counts) == 1 and rest.kind is RowKind.FIXED:
            return replace(rest, kind=RowKind.ROWS, axis=max(0, counts[0] - 1))
        is_spread = not counts and node.value == "rep_matrix"
        return rest if is_spread else rest.becoming(RowKind.MIXED, node)

    def _summary(self, node: Expression, dependence: RowDependence) -> RowDependence:
        """Return a summary's dependence. One of data alone is fixed, if taken from the training
        rows.
        """
        names = [part for part in node.walk() if isinstance(part, Name)]
        moving = [
            name for name in names if self._by_name.get(name.value, FIXED).kind is not RowKind.FIXED
        ]
        settled = self._data - self._unsettled
        is_to_hand = all(read.value in settled for read in moving) and not flow.is_random(node)
        if not (self._can_use_training and is_to_hand and not self._depth):
            return dependence.becoming(RowKind.SUMMARY, node)
        self.training_tokens |= {read.span.head for read in moving}
        return RowDependence(uses_training_summary=True, is_drawn=dependence.is_drawn)


def fixed_element(node: Expression) -> str:
    """Return "h[1]" if the node is a variable at a position written as a number, or else ""."""
    match node:
        case Index(parts=[Name(name), IntLiteral(position)]):
            return f"{name}[{position}]"
    return ""


def _is_elementwise(name: str, arguments: int) -> bool:
    function = built_in(name)
    return function.is_elementwise or (function.reduces == "one argument" and arguments == 2)


def _keeps_rows(name: str, arguments: int, is_across: bool) -> bool:
    if name.endswith("_rng"):
        drawn = distribution(name.removesuffix("_rng"))
        # A categorical's argument is one row's chances.
        return drawn.is_vectorised or (drawn.is_univariate and drawn.support != "category")
    direction = "across" if is_across else "down"
    return built_in(name).keeps_rows == direction or _is_elementwise(name, arguments)


def _reduces(name: str, arguments: int, is_across: bool) -> bool:
    cases = {"": False, "always": True, "one argument": arguments == 1, "down": not is_across}
    return cases[built_in(name).reduces]
