"""The axes of an expression's value, and the indexes that an equation runs along them."""

from dataclasses import dataclass
from typing import NamedTuple

from stanmagic.analysis.densities import DistributionCall
from stanmagic.analysis.graph import Graph
from stanmagic.equations import maths
from stanmagic.equations.maths import Maths, number, sign
from stanmagic.equations.single_assignment import split_offset
from stanmagic.lang import expressions as ex
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import ONE, Expression, binary, call
from stanmagic.lang.type_inference import AXES, Type


class NotAnEquation(Exception):
    """The statement has to be shown as code."""


class Subscript(NamedTuple):
    """One index, such as i - 1, or with `is_single` false, a choice of several elements."""

    base: Maths = Maths()
    offset: int = 0
    is_single: bool = True

    @property
    def written(self) -> Maths:
        if not self.base:
            return number(self.offset)
        return self.base + number(f"{self.offset:+d}") if self.offset else self.base


At = tuple[Subscript, ...]  # An element's place on the first axes of a value.
WHOLE_AXIS = Subscript(sign(r"\cdot", "·"), is_single=False)


class RunningIndex(NamedTuple):
    """An index that we make up, to run along one axis of a value."""

    subscript: Subscript
    first: Maths
    last: Maths

    @property
    def range(self) -> Maths:
        return index_range(self.subscript.base, self.first, self.last)

    def summed(self, summand: Maths) -> Maths:
        start = self.subscript.base + sign("=") + self.first
        sigma = maths.raised(maths.subscripted(sign(r"\sum", "∑"), [start]), self.last)
        return (sigma + sign(" ") + summand).binding(maths.LOOSEST)


def index_range(letter: Maths, first: Maths, last: Maths) -> Maths:
    dots = [] if (first, last) == (number(1), number(2)) else [sign(r"\dots", "…")]
    return letter + maths.EQUALS + maths.COMMA.join([first, *dots, last])


@dataclass(frozen=True)
class ValueShapes:
    """Answers questions about an expression's shape, or raises NotAnEquation."""

    graph: Graph

    def type_of(self, node: Expression) -> Type:
        known = self.graph.type_of(node)
        if known is None or known.base == "tuple" or known.base.startswith("complex"):
            raise NotAnEquation
        return known

    def rank(self, node: Expression) -> int:
        return self.type_of(node).rank

    def extent(self, node: Expression, axis: int) -> tuple[int, Expression]:
        """Return the first and last index. Those of `y[2:N]` are 2 and N."""
        match node:
            case ex.Name(name) if (declared := self.graph.symbols[name].type) is not None:
                size = declared.shape[axis]
                if all(len(self.graph.assignments_to(read)) <= 1 for read in size.names()):
                    return 1, size
            case ex.Index():
                return self._extent_of_part(node, axis)
            case _ if self.is_elementwise(node):
                return self.extent(next(part for part in node.parts if self.rank(part)), axis)
        if self.type_of(node).base == "matrix" and not self.type_of(node).depth:
            return 1, call(["rows", "cols"][axis], node)
        if axis:
            raise NotAnEquation
        return 1, call("size", node)

    def _extent_of_part(self, node: Expression, axis: int) -> tuple[int, Expression]:
        container, *indexes = node.parts
        kept = [at for at, index in enumerate(indexes) if self.rank(index)]
        if axis >= len(kept):
            return self.extent(container, axis - len(kept) + len(indexes))
        index = indexes[kept[axis]]
        if not isinstance(index, ex.Range):
            return self.extent(index, 0)
        low, high = index.parts
        if isinstance(high, ex.Omitted):
            first, high = self.extent(container, kept[axis])
            high = high if first == 1 else binary(high, "-", ex.number(str(first - 1)))
        base, first = split_offset(ONE if isinstance(low, ex.Omitted) else low)
        if base is None:
            return first, high
        return 1, binary(binary(high, "-", low), "+", ONE)

    def is_stans(self, node: Expression) -> bool:
        """Return whether it is a call of one of Stan's own functions."""
        return isinstance(node, ex.Call) and not self.graph.functions(node.value)

    def is_elementwise(self, node: Expression) -> bool:
        """Return whether each element comes from the same element of each part, or a scalar."""
        if not isinstance(node, ex.Operation | ex.Call):
            return False
        ranks = [self.rank(part) for part in node.parts]
        if not any(ranks) or set(ranks) - {0, self.rank(node)}:
            return False
        if isinstance(node, ex.Call):
            is_one_axis = built_in(node.value).flattens and ranks == [1]
            return self.is_stans(node) and (built_in(node.value).is_elementwise or is_one_axis)
        is_scaling = (node.value == "*" and 0 in ranks) or (node.value == "/" and not ranks[1])
        return is_scaling or node.value in ("+", "-", ".*", "./", ".^")

    def with_many(self, stated: DistributionCall, value: Expression | None) -> list[Expression]:
        """Return those of the value and the arguments that are given for several observations."""
        traits = stated.traits
        if stated.is_user_defined or len(traits.parameters) != len(stated.arguments):
            return []
        ranks = [AXES.get(parameter.kind, 0) for parameter in traits.parameters]
        pairs = [*zip(stated.arguments, ranks, strict=True)]
        pairs = [(value, traits.rank), *pairs] if value else pairs
        if any(self.rank(node) - rank not in (0, 1) for node, rank in pairs):
            raise NotAnEquation
        return [node for node, rank in pairs if self.rank(node) > rank]
