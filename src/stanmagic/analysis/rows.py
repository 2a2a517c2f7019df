"""Follows the rows of one size through a program, to see whether each is dealt with by itself.

Nothing is assumed: a value keeps to its own row only if every step to it is known to.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from stanmagic.analysis import flow
from stanmagic.analysis.densities import tilde_as_call
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.row_dependence import FIXED, RowDependence, RowKind, joined, with_marks
from stanmagic.analysis.row_expressions import RowExpressions, fixed_element
from stanmagic.lang import BlockName, Expression, StanType, Statement, walk
from stanmagic.lang.expressions import Binary, Name, indexed_variable, split_indexes
from stanmagic.lang.statements import (
    AddToTarget,
    Assign,
    Break,
    CallStatement,
    Declare,
    For,
    FunctionDefinition,
    If,
    Loop,
    Return,
    Tilde,
    While,
)

_DEEPEST_CALL = 8
_RETURNED = "return"  # A word of Stan's, so no variable has this name.


class RowAnalysis(RowExpressions):
    """The dependence of each variable on the rows of one size.

    With `changed`, the size itself stays as it is, and only those variables get new values.
    """

    def __init__(self, graph: Graph, size: str, changed: Collection[str] | None = None) -> None:
        super().__init__(graph, size, is_resized=changed is None)
        self.sized: set[str] = set()  # The variables that have an element for each row.
        self.summaries_after: dict[int, set[str]] = {}  # Summaries, by the end of their statement.
        self._guards: list[RowDependence] = []
        for name in graph.declared("data", "parameters") - {size}:
            if (declared := graph.symbols[name].type) and (changed is None or name in changed):
                self._by_name[name] = self._of_type(declared)

    def of(self, name: str) -> RowDependence:
        return self._whole(name, None)

    def follow(self, *blocks: BlockName) -> "RowAnalysis":
        """Go through these blocks in order, and return this analysis."""
        for block in blocks:
            self._block = block
            for statement in self._graph.statements(block):
                steps = flow.assignments([statement]) if statement.body else []
                self._unsettled = {step.target for step in steps}
                self._run(statement)
                if self._block == "transformed data" and self._can_use_training:
                    self._take_summaries_from_training(statement)
        return self

    def _take_summaries_from_training(self, statement: Statement) -> None:
        for name in self._data & self._by_name.keys():
            if self._whole(name, None).kind is RowKind.SUMMARY:
                self._forget_elements(name)
                self.summaries_after.setdefault(statement.span.stop, set()).add(name)
                self._by_name[name] = RowDependence(uses_training_summary=True)

    def _forget_elements(self, name: str) -> None:
        for element in self._elements(name):
            del self._by_name[element]

    def _run(self, statement: Statement) -> None:
        expressions = statement.expressions
        match statement:
            case Declare():
                if any(map(self._mentions_rows, statement.type.shape)):
                    self.sized.add(statement.value)
                self._forget_elements(statement.value)
                self._by_name[statement.value] = self._of_type(statement.type)
                for value in expressions:
                    self._assign(Name(statement.value), "=", value)
            case Assign():
                self._assign(expressions[0], statement.value, expressions[1])
            case For():
                self._loop(statement)
            case While():
                self._repeat(statement, self._operand(expressions[0]))
                self._repeat(statement, self._operand(expressions[0]))
            case If():
                self._branch(statement)
            case Return() if expressions:
                parts = [self._by_name[_RETURNED], self._operand(expressions[0]), *self._guards]
                self._by_name[_RETURNED] = joined(parts, expressions[0])
            case Tilde():
                for node in (tilde_as_call(self._graph, statement), *statement.truncation):
                    self._operand(node)
            case CallStatement() if statement.function in ("print", "reject"):
                pass
            case AddToTarget() | CallStatement():
                self._operand(expressions[0])
            case _:
                for inner in statement.body:
                    self._run(inner)

    def _branch(self, statement: If) -> None:
        guard = joined(map(self._operand, statement.expressions), statement.expressions[0])
        before = self._by_name
        outcomes = [] if statement.has_else else [before]
        self._guards.append(guard)
        for branch in statement.body:
            self._by_name = dict(before)
            self._run(branch)
            outcomes.append(self._by_name)
        self._guards.pop()
        self._by_name = {
            name: joined([_held(outcome, name) for outcome in outcomes], statement.expressions[0])
            for name in set().union(*outcomes)
            if name.partition("[")[0] in before
        }

    def _loop(self, loop: Statement) -> None:
        *low, high = loop.expressions
        if not low:
            over = self._of(high)
            is_rows = over.kind is RowKind.ROWS and not over.axis
            counter = replace(over, kind=RowKind.ROW, loop=loop.value) if is_rows else over
            guard = counter
        elif any(map(self._mentions_rows, loop.expressions)):
            is_whole = low[0].text == "1" and self._is_count(high) and not _breaks(loop.body)
            # From 2 is for a lag. In a pair of loops, though, part of the rows is half a square.
            is_nested = any(g.loop or g.kind is RowKind.MIXED for g in self._guards) or any(
                isinstance(statement, For) and any(map(self._mentions_rows, statement.expressions))
                for statement in walk(loop.body)
            )
            if not is_whole and not is_nested and self._block != "transformed data":
                self.order_dependent.append(high if low[0].text == "1" else low[0])
            counter = RowDependence(RowKind.COUNTER, loop=loop.value if is_whole else "")
            guard = (
                RowDependence(RowKind.ROW, loop=loop.value)
                if is_whole
                else RowDependence(RowKind.MIXED, cause=high)
            )
        else:
            counter = guard = joined(map(self._operand, loop.expressions), high)
        # Twice, since the second round sees what the first left behind.
        for left in (RowKind.CARRIED, RowKind.SUMMARY):
            self._by_name[loop.value] = counter
            self._repeat(loop, guard)
            for name, dependence in self._by_name.items() if guard.loop == loop.value else ():
                if dependence.kind is RowKind.CARRIED or dependence.loop == loop.value:
                    self._by_name[name] = dependence.becoming(left, high)

    def _repeat(self, loop: Statement, guard: RowDependence) -> None:
        self._guards.append(guard)
        self._run(loop.body[0])
        self._guards.pop()

    def _assign(self, left: Expression, sign: str, right: Expression) -> None:
        name, indexes = indexed_variable(left), split_indexes(left)[1]
        if name not in self._by_name:  # A tuple, or a function's argument.
            for container in flow.containers(left):
                self._by_name[container] = joined(
                    [self._by_name.get(container, FIXED), self._operand(right)], right
                )
            return
        old, is_guarded = (
            self._by_name[name],
            any(g.kind is not RowKind.FIXED for g in self._guards),
        )
        if not indexes and sign == "=" and not is_guarded and self._is_count(right):
            self._by_name[name] = RowDependence(RowKind.COUNT)
            return
        if (
            isinstance(right, Binary)
            and right.value == "+"
            and right.parts[0] == left
            and sign == "="
        ):
            sign, right = "+=", right.parts[1]
        value = joined([self._operand(right), *self._guards], right)
        if old.kind is not RowKind.ROWS:
            places = [self._operand(index) for index in indexes if not self._is_counter(index)]
            target = fixed_element(left) or name
            # What an inner loop fills afresh in each round keeps nothing of the round before.
            is_refilled = old.kind is RowKind.CARRIED and all(map(self._is_inner_counter, indexes))
            is_replaced = sign == "=" and (is_refilled or not indexes or target != name)
            earlier = (
                []
                if is_replaced
                else [self._of(left) if target != name else self._whole(name, left)]
            )
            self._forget_elements(target)
            self._by_name[target] = joined([value, *places, *earlier], right)
            return
        if value.kind is RowKind.CARRIED:
            self.order_dependent.append(right)
        place = self._of(left)
        fits = value.kind is RowKind.FIXED or (value.kind, value.loop) == (place.kind, place.loop)
        new = with_marks(old, [value, place])
        is_own = place.kind in (RowKind.ROW, RowKind.ROWS) or not self._is_resized
        self._by_name[name] = new if fits and is_own else new.becoming(RowKind.MIXED, right)

    def _of_type(self, declared: StanType) -> RowDependence:
        sized = [at for at, size in enumerate(declared.shape) if self._mentions_rows(size)]
        if not sized:
            return FIXED
        size = declared.shape[sized[0]]
        is_plain = len(sized) == 1 and self._is_count(size)
        rows = RowDependence(
            RowKind.ROWS, sized[0], is_transposed=declared.base == "row_vector" and not sized[0]
        )
        return rows if is_plain else RowDependence().becoming(RowKind.MIXED, size)

    def _is_inner_counter(self, node: Expression) -> bool:
        symbol = self._graph.symbols.get(node.value) if isinstance(node, Name) else None
        return bool(symbol and not symbol.type) and self._by_name[node.value].kind is RowKind.FIXED

    def _inside(
        self, function: FunctionDefinition, node: Expression, parts: Sequence[RowDependence]
    ) -> RowDependence:
        if len(function.arguments) != len(parts):
            return FIXED  # Another overload.
        if self._depth == _DEEPEST_CALL:
            return RowDependence().becoming(RowKind.MIXED, node)
        outside = self._by_name, self._guards
        self._by_name = {
            argument.value: part for argument, part in zip(function.arguments, parts, strict=True)
        }
        self._by_name[_RETURNED], self._guards = FIXED, []
        self._depth += 1
        self._run(function.body[0])
        self._depth -= 1
        result = self._by_name[_RETURNED]
        self._by_name, self._guards = outside
        return result


def _held(dependence: dict[str, RowDependence], name: str) -> RowDependence:
    return dependence.get(name) or dependence[name.partition("[")[0]]


def _breaks(statements: Iterable[Statement]) -> bool:
    """Return whether the loop that these statements are in may end early."""
    return any(
        isinstance(statement, Break)
        or (not isinstance(statement, Loop) and _breaks(statement.body))
        for statement in statements
    )


def counts_on_order(graph: Graph, size: str) -> Expression | None:
    """Return something in the model that would change if a row were left out, or None."""
    rows = RowAnalysis(graph, size).follow("transformed data", "transformed parameters", "model")
    return next(iter(rows.order_dependent), None)
