"""Takes expressions apart: a vector into its element for one row, and that into linear terms."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from stanmagic.analysis.graph import Graph
from stanmagic.lang import expressions as ex
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import ONE, Binary, Call, Expression, Index, Name, binary, indexed
from stanmagic.lang.scopes import Symbol
from stanmagic.lang.type_inference import INT, Type, infer


class NotRewritable(Exception):
    """An expression or a statement is not of a form that we can show to be safe to rewrite."""


class Counting(NamedTuple):
    """A loop whose ends are data."""

    counter: Name
    low: Expression
    high: Expression


class Summation(Call):
    """What a loop adds up: `sum([counter, low, high, term])`. It has a type, but is not Stan."""


@dataclass(frozen=True)
class LinearTerm:
    """`predictor * coefficient`, added up over any loops. The predictor is data."""

    predictor: Expression
    coefficient: Expression | None  # None for an offset.
    loops: tuple[Counting, ...] = ()


def summation(loop: Counting, term: Expression) -> Summation:
    return Summation("sum", (ex.RowLiteral(parts=(*loop, term)),))


def has_summation(node: Expression) -> bool:
    return any(isinstance(part, Summation) for part in node.walk())


def times(left: Expression, right: Expression) -> Expression:
    """Return the product, without any factor of 1."""
    return right if left == ONE else left if right == ONE else binary(left, "*", right)


class RowAlgebra:
    """A program's variables and the counters that we add, with what can be done to expressions."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.counters: set[str] = set()
        self._data = graph.declared("data", "transformed data")
        self._symbols = dict(graph.symbols)
        self._scopes = replace(graph.program.scopes, symbols=self._symbols)
        self._numbers = count(1)

    def new_name(self, word: str) -> str:
        return self.graph.unused_name(f"stanmagic_{word}{next(self._numbers)}")

    def new_counter(self) -> Name:
        name = self.new_name("at")
        self._symbols[name] = Symbol(None, "model", is_local=True)
        self.counters.add(name)
        self._data.add(name)
        return Name(name)

    def new_twin(self, variable: str) -> Name:
        """Return a new variable with the type of this one."""
        name = self.new_name("twin")
        self._symbols[name] = self._symbols[variable]
        return Name(name)

    def type_of(self, node: Expression) -> Type:
        inferred = infer(self._scopes, node)
        if not isinstance(inferred, Type) or inferred.base.startswith(("complex", "tuple")):
            raise NotRewritable
        return inferred

    def is_scalar(self, node: Expression) -> bool:
        return self.type_of(node).is_scalar

    def is_data(self, node: Expression) -> bool:
        """Return whether transformed data could compute it, given the counters."""
        return node.names() <= self._data and not has_summation(node)

    def as_real(self, node: Expression) -> Expression:
        """Return a scalar that will not be divided or multiplied as an integer."""
        return binary(ex.number("1.0"), "*", node) if self.type_of(node) == INT else node

    def element(self, node: Expression, at: Expression) -> Expression:
        """Return the expression for one element of a vector or an array, or a scalar as it is."""
        node_type = self.type_of(node)
        if node_type.is_scalar:
            return node
        if node_type.rank != 1:
            raise NotRewritable
        scalar = self._element(node, at)
        return scalar if node_type.is_integer else self.as_real(scalar)

    def _element(self, node: Expression, at: Expression) -> Expression:
        match node:
            case Index(parts=[ex.Operation() | Call() as inner, index]):  # (a + b)[g]
                return self.element(inner, self._chosen(index, at))
            case Call("fma", parts):
                left, right, added = (self.as_real(self.element(part, at)) for part in parts)
                return binary(binary(left, "*", right), "+", added)
            case Name() | Index():
                return self._row(node, at)
            case ex.Transpose(parts=[inner]) | Call("to_vector" | "to_array_1d", [inner]):
                return self.element(inner, at)
            case Call("rep_vector" | "rep_row_vector" | "rep_array", [value, _]):
                return value
            case Call("rows_dot_product", parts) if self.type_of(parts[0]).rank == 2:
                return ex.call("dot_product", *(self._row(part, at) for part in parts))
            case Binary("*", [left, Name() | Index() as right]) if self.type_of(left).rank == 2:
                return binary(self._row(left, at), "*", right)
            case ex.Operation("+" | "-" | "*" | "/" | ".*" | "./" | ".^" as operator, parts):
                return type(node)(operator.lstrip("."), tuple(self.element(p, at) for p in parts))
            case Call(name, parts) if built_in(name).is_elementwise:
                return ex.call(name, *(self.element(part, at) for part in parts))
        raise NotRewritable

    def _row(self, node: Expression, at: Expression) -> Expression:
        """Return a variable or a part of one, with `at` as the index of its first free axis."""
        variable, indexes = ex.split_indexes(node)
        earlier = indexes[: len(indexes) - len(node.parts[1:])]  # The i of b[i][j].
        if not isinstance(variable, Name) or not all(map(self.is_scalar, earlier)):
            raise NotRewritable
        for axis, index in enumerate(indexes):
            if not self.is_scalar(index):
                chosen = self._chosen(index, at)
                return indexed(variable, *indexes[:axis], chosen, *indexes[axis + 1 :])
        return indexed(variable, *indexes, at)

    def _chosen(self, index: Expression, at: Expression) -> Expression:
        """Return one of the positions that a range or an array of indexes picks."""
        if not isinstance(index, ex.Range):
            return self.element(index, at)
        low = index.parts[0]
        is_from_one = isinstance(low, ex.Omitted) or low == ONE
        return at if is_from_one else binary(binary(low, "+", at), "-", ONE)

    def linear_terms(
        self, root: Expression, rows: Collection[str], splits_groups: bool = False
    ) -> list[LinearTerm]:
        """Return terms that add up to a scalar. `rows` are the counters that tell rows apart.

        A dot product is split if its parameters are the same for all rows, or if `splits_groups`.
        """
        merged: dict[tuple[object, ...], LinearTerm] = {}
        for term in self._terms(root, set(rows), splits_groups):
            varies = term.coefficient and term.coefficient.names().isdisjoint(rows)
            key: tuple[object, ...] = term.predictor, term.loops, varies
            if term.coefficient is None:
                key += (len(merged),)
            elif (earlier := merged.get(key)) and earlier.coefficient:
                term = replace(term, coefficient=binary(earlier.coefficient, "+", term.coefficient))
            merged[key] = term
        return list(merged.values())

    def _terms(self, root: Expression, rows: set[str], splits: bool) -> Iterator[LinearTerm]:
        if self.is_data(root):
            yield LinearTerm(root, None)
        elif (root.names().isdisjoint(rows) and not has_summation(root)) or self.type_of(
            root
        ) == INT:
            yield LinearTerm(ONE, root)
        elif isinstance(root, ex.Operation) and root.value in ("+", "-"):
            for is_negative, node in ex.signed_terms(root):
                for term in self._terms(node, rows, splits):
                    negated = replace(term, predictor=ex.Prefix("-", (term.predictor,)))
                    yield negated if is_negative else term
        else:
            yield from self._product_terms(root, rows, splits)

    def _product_terms(
        self, root: Expression, rows: set[str], splits: bool
    ) -> Iterable[LinearTerm]:
        def summed(loop: Counting, node: Expression) -> list[LinearTerm]:
            if not rows.isdisjoint(ex.names_in(loop)):
                raise NotRewritable
            terms = self._terms(node, rows, splits)
            return [replace(term, loops=(loop, *term.loops)) for term in terms]

        def scaled(node: Expression, operator: str, by: Expression) -> list[LinearTerm]:
            return [self._scaled(term, operator, by) for term in self._terms(node, rows, splits)]

        match root:
            case Summation(parts=[ex.RowLiteral(parts=[Name() as counter, low, high, term])]):
                return summed(Counting(counter, low, high), term)
            case Binary("*", parts) | Call("dot_product", parts) if not self.is_scalar(parts[0]):
                free = [part for part in parts if not self.is_data(part)]
                if len(free) == 1 and (splits or rows.isdisjoint(free[0].names())):
                    loop = Counting(self.new_counter(), ONE, self._length(parts, rows))
                    left, right = (self.element(part, loop.counter) for part in parts)
                    return summed(loop, binary(left, "*", right))
            case Binary("*" | "/" as operator, [left, right]):
                orders = [(left, right), (right, left)] if operator == "*" else [(left, right)]
                for node, by in orders:
                    if self.is_data(by):
                        return scaled(node, operator, by)
                if self.group_indexes(root, rows) is None:
                    for node, by in orders:
                        if self.group_indexes(by, rows) is not None:
                            return scaled(node, operator, by)
        if has_summation(root):
            raise NotRewritable
        return [LinearTerm(ONE, root)]

    def _scaled(self, term: LinearTerm, operator: str, by: Expression) -> LinearTerm:
        is_data = self.is_data(by)
        old = term.predictor if is_data else term.coefficient or ONE
        new = by if old == ONE and operator == "*" else binary(self.as_real(old), operator, by)
        return replace(term, predictor=new) if is_data else replace(term, coefficient=new)

    def _length(self, vectors: Iterable[Expression], rows: set[str]) -> Expression:
        """Return the length that some vectors share, from the first whose declaration gives it."""
        for vector in vectors:
            bare = vector.parts[0] if isinstance(vector, ex.Transpose) else vector
            variable, indexes = ex.split_indexes(bare)
            symbol = self._symbols.get(variable.value) if isinstance(variable, Name) else None
            free = [index for index in indexes if not self.is_scalar(index)]
            if symbol and symbol.type and not free:
                length = symbol.type.shape[-1]
            elif free and isinstance(free[0], ex.Range) and len(free) == 1:
                low, high = free[0].parts
                length = binary(binary(high, "-", low), "+", ONE)
            else:
                continue
            is_given = not any(isinstance(node, ex.Omitted) for node in length.walk())
            is_fixed = all(len(self.graph.assignments_to(name)) <= 1 for name in length.names())
            if is_given and is_fixed and self.is_data(length) and rows.isdisjoint(length.names()):
                return length
        raise NotRewritable

    def is_quick_by_row(self, root: Expression, rows: Collection[str]) -> bool:
        """Return whether a loop over its linear terms is as quick as Stan's code for vectors.

        It is if each coefficient that differs by row takes only indexing and arithmetic of scalars.
        """
        nodes = (
            node
            for term in self.linear_terms(root, rows)
            if term.coefficient and not term.coefficient.names().isdisjoint(rows)
            for node in term.coefficient.walk(self._parts_with_parameters)
        )
        return all(
            self.is_scalar(node) and (not isinstance(node, Call) or node.names().isdisjoint(rows))
            for node in nodes
        )

    def _parts_with_parameters(self, node: Expression) -> list[Expression]:
        parts = () if isinstance(node, Index) else node.parts
        return [part for part in parts if not self.is_data(part)]

    def is_row_datum(self, node: Expression, rows: Collection[str]) -> bool:
        """Return whether it is one number for each row, which depends on data alone."""
        counters = node.names() & self.counters
        is_by_row = bool(counters) and counters <= set(rows) and not isinstance(node, ex.Range)
        return is_by_row and self.is_data(node) and self.is_scalar(node)

    def group_indexes(self, root: Expression, rows: Collection[str]) -> list[Expression] | None:
        """Return the indexes, such as g[n], that alone make it differ by row, or else None."""
        if has_summation(root):
            return None
        nodes = list(root.walk(lambda node: () if self.is_row_datum(node, rows) else node.parts))
        indexes = {id(part) for node in nodes if isinstance(node, Index) for part in node.parts[1:]}
        data = [node for node in nodes if self.is_row_datum(node, rows)]
        return data if all(id(node) in indexes for node in data) else None
