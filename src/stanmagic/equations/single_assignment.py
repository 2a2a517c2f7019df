"""Which elements a statement sets, and whether any is set twice.

An equation holds wherever it stands, and an assignment only until the next. So an assignment is an
equation only if nothing else sets the same element.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from stanmagic.analysis.graph import Graph
from stanmagic.lang import expressions as ex
from stanmagic.lang.expressions import Expression
from stanmagic.lang.statements import Block, For, If, Statement

_MOST_STATEMENTS = 200  # For one variable. Each pair of them is compared.


class Branch(NamedTuple):
    statement: If
    number: int  # Of its conditions, how many were false.


Context = tuple[For | Branch, ...]  # Outermost first.
_Point = tuple[Expression | None, int]  # A value that never changes, plus a whole number.
_Span = tuple[_Point, _Point] | None  # Both ends included. None is "not known".


def leaves(statement: Statement, context: Context = ()) -> Iterator[tuple[Statement, Context]]:
    """Yield the statements inside any braces, ifs and loops over a range."""
    if isinstance(statement, If):
        for number, branch in enumerate(statement.body):
            yield from leaves(branch, (*context, Branch(statement, number)))
    elif isinstance(statement, Block) or (isinstance(statement, For) and not statement.container):
        for inner in statement.body:
            yield from leaves(
                inner, (*context, statement) if isinstance(statement, For) else context
            )
    else:
        yield statement, context


def loops(context: Context) -> list[For]:
    return [outer for outer in context if isinstance(outer, For)]


def split_offset(node: Expression) -> _Point:
    """Return `t` and -1 for `t - 1`, and None and 3 for `3`."""
    match node:
        case ex.IntLiteral(digits):
            return None, int(digits)
        case ex.Binary("+" | "-" as sign, [left, ex.IntLiteral(digits)]):
            base, offset = split_offset(left)
            return base, offset + int(sign + digits)
    return node, 0


@dataclass(frozen=True)
class Target:
    """What stands on the left of one `=` or `~`."""

    left: Expression
    context: Context

    @property
    def indexes(self) -> tuple[Expression, ...]:
        return ex.split_indexes(self.left)[1]


class Elements:
    """Works out which elements of one variable some targets name."""

    def __init__(self, graph: Graph, name: str, passes: Collection[str] = ()) -> None:
        self._graph, self._passes = graph, passes
        declared = graph.symbols[name].type
        self._sizes = declared.shape if declared else ()

    def are_named_once(self, targets: Sequence[Target]) -> bool:
        if len(targets) > _MOST_STATEMENTS or not all(map(self._has_no_repeats, targets)):
            return False
        spans = [(target, self._spans(target)) for target in targets]
        return all(
            any(_is_before(a, b) or _is_before(b, a) for a, b in zip(one, other, strict=True))
            or self._are_alternatives(first, second)
            for (first, one), (second, other) in combinations(spans, 2)
        )

    def are_all_named(self, targets: Sequence[Target]) -> bool:
        """Return whether targets that name no element twice are sure to name them all."""
        wholes = [((None, 1), split_offset(size)) for size in self._sizes]
        boxes = [self._spans(target) for target in targets if self._fills_its_spans(target)]
        if wholes in boxes:
            return True
        for axis, (start, end) in enumerate(wholes):
            others = wholes[:axis] + wholes[axis + 1 :]
            spans = [box[axis] for box in boxes if box[:axis] + box[axis + 1 :] == others]
            last_from = dict(filter(None, spans))
            point: _Point = start
            while last := last_from.pop(point, None):
                if last == end:
                    return True
                point = last[0], last[1] + 1
        return False

    def _counter(self, index: Expression, target: Target) -> For | None:
        base, _ = split_offset(index)
        own = (loop for loop in loops(target.context) if loop.value not in self._passes)
        return next((loop for loop in own if base == ex.Name(loop.value)), None)

    def _has_no_repeats(self, target: Target) -> bool:
        node = target.left
        while isinstance(node, ex.Index):
            is_last = node is target.left  # Only then can a range be matched to its axis.
            for index in node.parts[1:]:
                if not (self._graph.is_scalar(index) or (is_last and isinstance(index, ex.Range))):
                    return False
            node = node.parts[0]
        used = {loop.value for i in target.indexes if (loop := self._counter(i, target))}
        return all(loop.value in {*used, *self._passes} for loop in loops(target.context))

    def _fills_its_spans(self, target: Target) -> bool:
        counters = [loop.value for i in target.indexes if (loop := self._counter(i, target))]
        return len(counters) == len(set(counters)) == len(target.context)

    def _spans(self, target: Target) -> list[_Span]:
        everything = ex.Range(parts=(ex.Omitted(), ex.Omitted()))
        indexes = [*target.indexes, *[everything] * (len(self._sizes) - len(target.indexes))]
        return [self._span(i, size, target) for i, size in zip(indexes, self._sizes, strict=False)]

    def _span(self, index: Expression, size: Expression, target: Target) -> _Span:
        ends, shift = [index, index], 0
        if isinstance(index, ex.Range):
            pairs = zip(index.parts, (ex.ONE, size), strict=True)
            ends = [usual if isinstance(end, ex.Omitted) else end for end, usual in pairs]
        elif loop := self._counter(index, target):
            ends, shift = list(loop.expressions), split_offset(index)[1]
        if not self._never_change(ex.names_in(ends)):
            return None
        (low, first), (high, last) = map(split_offset, ends)
        return (low, first + shift), (high, last + shift)

    def _never_change(self, names: Iterable[str]) -> bool:
        graph = self._graph
        return all(
            name in graph.declared("data", "transformed data")
            and [step.is_whole and not step.around for step in graph.assignments_to(name)]
            in ([], [True])
            for name in names
        )

    def _are_alternatives(self, first: Target, second: Target) -> bool:
        """Return whether an `if` chooses one of the two for each element."""
        for depth, (one, other) in enumerate(zip(first.context, second.context, strict=False)):
            if isinstance(one, For) or isinstance(other, For):
                if one is not other:
                    return False
            elif one.statement is not other.statement:
                return False
            elif one.number != other.number:
                is_once = all(loop.value in self._passes for loop in loops(first.context[:depth]))
                return is_once or first.left == second.left
        return False


def _is_before(first: _Span, second: _Span) -> bool:
    if first is None or second is None:
        return False
    (end, last), (start, following) = first[1], second[0]
    return end == start and last < following
