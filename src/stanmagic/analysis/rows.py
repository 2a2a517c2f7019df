"""Follows the rows of one size through a program, to see whether each is dealt with by itself.

Nothing is assumed: a value keeps to its own row only if every step to it is known to.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from stanmagic.analysis import flow, row_functions
from stanmagic.analysis.reach import FIXED, Kind, Reach, joined, with_marks
from stanmagic.analysis.symbols import Graph
from stanmagic.lang import Expression, StanType, Statement, library, walk

_DEEPEST_CALL = 8
_RETURNED = "return"  # A word of Stan's, so no variable has this name.


class Rows:
    """With `changed`, the size itself stays as it is, and only those variables get new values."""

    def __init__(self, graph: Graph, size: str, changed: Collection[str] | None = None) -> None:
        self._graph, self._size, self._is_resized = graph, size, changed is None
        self.reach: dict[str, Reach] = {size: Reach(Kind.COUNT)}
        self.sized: set[str] = set()  # The variables that have an element for each row.
        self.by_place: list[Expression] = []  # What counts on the order of the rows.
        self.pinned_names: set[int] = (
            set()
        )  # The tokens that are to mean the fitted rows' variable.
        self.pinned_after: dict[int, set[str]] = {}  # Summaries, by the end of their statement.
        self._guards: list[Reach] = []
        self._unsettled: set[str] = set()  # Being assigned, so their fitted values are not to hand.
        self._depth, self._block = 0, ""
        self._data = graph.declared("data", "transformed data")
        self._can_pin = not flow.drawn(graph.steps("transformed data"))
        for name in graph.declared("data", "parameters") - {size}:
            if (declared := graph.symbols[name].type) and (changed is None or name in changed):
                self.reach[name] = self._of_type(declared)

    def of(self, name: str) -> Reach:
        return self._whole(name, None)

    def follow(self, *blocks: str) -> "Rows":
        for block in blocks:
            self._block = block
            for statement in self._graph.statements(self._block):
                is_compound = bool(statement.body)
                self._unsettled = {s.target for s in flow.assignments([statement] * is_compound)}
                self._run(statement)
                if self._block == "transformed data" and self._can_pin:
                    self._pin_summaries(statement)
        return self

    def _pin_summaries(self, statement: Statement) -> None:
        for name in self._data & self.reach.keys():
            if self._whole(name, None).kind is Kind.SUMMARY:
                self._forget_elements(name)
                self.pinned_after.setdefault(statement.span.stop, set()).add(name)
                self.reach[name] = Reach(is_pinned=True)

    def _forget_elements(self, name: str) -> None:
        for each in self._elements(name):
            del self.reach[each]

    # Statements

    def _run(self, statement: Statement) -> None:
        expressions = statement.expressions
        match statement.kind:
            case "declare" if statement.type:
                if any(map(self._mentions_rows, statement.type.shape)):
                    self.sized.add(statement.value)
                self._forget_elements(statement.value)
                self.reach[statement.value] = self._of_type(statement.type)
                for value in expressions:
                    self._assign(Expression("name", statement.value), "=", value)
            case "assign":
                self._assign(expressions[0], statement.value, expressions[1])
            case "for":
                self._loop(statement)
            case "while":
                self._repeat(statement, self._operand(expressions[0]))
                self._repeat(statement, self._operand(expressions[0]))
            case "if":
                self._branch(statement)
            case "return" if expressions:
                parts = [self.reach[_RETURNED], self._operand(expressions[0]), *self._guards]
                self.reach[_RETURNED] = joined(parts, expressions[0])
            case "tilde":
                name = library.density_name(statement.value)
                own = [f"{statement.value}_{ending}" for ending in ("lpdf", "lpmf")]
                name = next((each for each in own if self._functions(each)), name)
                call = Expression("call", name, expressions, statement.text, statement.location)
                for each in (call, *statement.truncation):
                    self._operand(each)
            case "target" | "call" if statement.text[:5] not in ("print", "rejec"):
                self._operand(expressions[0])
            case _:
                for inner in statement.body:
                    self._run(inner)

    def _branch(self, statement: Statement) -> None:
        guard = joined(map(self._operand, statement.expressions), statement.expressions[0])
        before = self.reach
        outcomes = [] if len(statement.body) > len(statement.expressions) else [before]
        self._guards.append(guard)
        for branch in statement.body:
            self.reach = dict(before)
            self._run(branch)
            outcomes.append(self.reach)
        self._guards.pop()
        self.reach = {
            name: joined([_held(each, name) for each in outcomes], statement.expressions[0])
            for name in set().union(*outcomes)
            if name.partition("[")[0] in before
        }

    def _loop(self, loop: Statement) -> None:
        *low, high = loop.expressions
        if not low:
            over = self._of(high)
            is_rows = over.kind is Kind.ROWS and not over.axis
            counter = replace(over, kind=Kind.ROW, loop=loop.value) if is_rows else over
            guard = counter
        elif any(map(self._mentions_rows, loop.expressions)):
            is_whole = low[0].text == "1" and self._is_count(high) and not _breaks(loop.body)
            # From 2 is for a lag. In a pair of loops, though, part of the rows is half a square.
            is_nested = any(g.loop or g.kind is Kind.MIXED for g in self._guards) or any(
                each.kind == "for" and any(map(self._mentions_rows, each.expressions))
                for each in walk(loop.body)
            )
            if not is_whole and not is_nested and self._block != "transformed data":
                self.by_place.append(high if low[0].text == "1" else low[0])
            counter = Reach(Kind.COUNTER, loop=loop.value if is_whole else "")
            guard = Reach(Kind.ROW, loop=loop.value) if is_whole else Reach(Kind.MIXED, cause=high)
        else:
            counter = guard = joined(map(self._operand, loop.expressions), high)
        # Twice, since the second round sees what the first left behind.
        for left in (Kind.CARRIED, Kind.SUMMARY):
            self.reach[loop.value] = counter
            self._repeat(loop, guard)
            for name, reach in self.reach.items() if guard.loop == loop.value else ():
                if reach.kind is Kind.CARRIED or reach.loop == loop.value:
                    self.reach[name] = reach.becoming(left, high)

    def _repeat(self, loop: Statement, guard: Reach) -> None:
        self._guards.append(guard)
        self._run(loop.body[0])
        self._guards.pop()

    def _assign(self, left: Expression, sign: str, right: Expression) -> None:
        name, indexes = _indexed(left)
        if name not in self.reach:  # A tuple, or a function's argument.
            for each in flow.containers(left):
                self.reach[each] = joined(
                    [self.reach.get(each, FIXED), self._operand(right)], right
                )
            return
        old, is_guarded = self.reach[name], any(g.kind is not Kind.FIXED for g in self._guards)
        if not indexes and sign == "=" and not is_guarded and self._is_count(right):
            self.reach[name] = Reach(Kind.COUNT)
            return
        if right.kind == "binary" and right.value == "+" and right.parts[0] == left and sign == "=":
            sign, right = "+=", right.parts[1]
        value = joined([self._operand(right), *self._guards], right)
        if old.kind is not Kind.ROWS:
            places = [self._operand(each) for each in indexes if not self._is_counter(each)]
            target = _element(left) or name
            # What an inner loop fills afresh in each round keeps nothing of the round before.
            is_refilled = old.kind is Kind.CARRIED and all(map(self._is_inner_counter, indexes))
            is_replaced = sign == "=" and (is_refilled or not indexes or target != name)
            kept = (
                []
                if is_replaced
                else [self._of(left) if target != name else self._whole(name, left)]
            )
            self._forget_elements(target)
            self.reach[target] = joined([value, *places, *kept], right)
            return
        if value.kind is Kind.CARRIED:
            self.by_place.append(right)
        place = self._of(left)
        fits = value.kind is Kind.FIXED or (value.kind, value.loop) == (place.kind, place.loop)
        new = with_marks(old, [value, place])
        is_own = place.kind in (Kind.ROW, Kind.ROWS) or not self._is_resized
        self.reach[name] = new if fits and is_own else new.becoming(Kind.MIXED, right)

    def _of_type(self, declared: StanType) -> Reach:
        sized = [at for at, size in enumerate(declared.shape) if self._mentions_rows(size)]
        if not sized:
            return FIXED
        size = declared.shape[sized[0]]
        is_plain = len(sized) == 1 and self._is_count(size)
        rows = Reach(
            Kind.ROWS, sized[0], is_transposed=declared.base == "row_vector" and not sized[0]
        )
        return rows if is_plain else Reach().becoming(Kind.MIXED, size)

    def _is_count(self, node: Expression) -> bool:
        if node.kind == "call" and node.value in row_functions.COUNTING:
            counted = self._of(node.parts[0])
            return counted.kind is Kind.ROWS and not counted.axis
        return node.kind == "name" and self.reach.get(node.value, FIXED).kind is Kind.COUNT

    def _is_counter(self, node: Expression) -> bool:
        return node.kind == "name" and self.reach.get(node.value, FIXED).kind is Kind.COUNTER

    def _is_inner_counter(self, node: Expression) -> bool:
        symbol = self._graph.symbols.get(node.value) if node.kind == "name" else None
        return bool(symbol and not symbol.type) and self.reach[node.value].kind is Kind.FIXED

    def _mentions_rows(self, size: Expression) -> bool:
        return any(map(self._is_count, size.walk()))

    # Expressions

    def _of(self, root: Expression) -> Reach:
        known: dict[int, Reach] = {}
        for node in reversed(list(root.walk())):  # A long sum is too deep to recurse into.
            known[id(node)] = self._node(node, [known[id(part)] for part in node.parts])
        return known[id(root)]

    def _operand(self, node: Expression) -> Reach:
        reach = self._as_number(node, self._of(node))
        # Transformed data may count or add up the rows in any way. What it passes on is judged.
        if reach.kind is Kind.CARRIED and self._block != "transformed data":
            self.by_place.append(node)
        return reach

    def _as_number(self, node: Expression, reach: Reach) -> Reach:
        if reach.kind is Kind.COUNT:
            return self._summary(node, reach) if self._is_resized else FIXED
        if reach.kind is Kind.COUNTER:
            self.by_place.append(node)
            return reach.becoming(Kind.MIXED, node) if self._is_resized else FIXED
        return reach

    def _whole(self, name: str, cause: Expression | None) -> Reach:
        """With the elements that were assigned one by one, such as h[1]."""
        elements = [self.reach[each] for each in self._elements(name)]
        whole = self.reach.get(name, FIXED)
        return joined([whole, *elements], cause) if elements else whole

    def _elements(self, name: str) -> list[str]:
        return [each for each in self.reach if each.startswith(f"{name}[")]

    def _node(self, node: Expression, parts: list[Reach]) -> Reach:
        if node.kind == "name":
            return self._whole(node.value, node)
        if _element(node) in self.reach:
            return self.reach[_element(node)]
        if node.kind == "index":
            return self._index(node, parts)
        if node.kind == "call":
            found = self._call(node, parts)
            return replace(found, is_drawn=found.is_drawn or node.value.endswith("_rng"))
        if node.kind == "range" or (parts and all(p.kind is Kind.COUNTER for p in parts)):
            is_fixed = all(part.kind is Kind.FIXED for part in parts)
            if node.value == "-":  # The distance between two rows.
                self.by_place.append(node)
            return joined(parts, node) if is_fixed else Reach(Kind.MIXED)
        numbers = list(map(self._as_number, node.parts, parts))
        result = joined(numbers, node)
        if result.kind is not Kind.ROWS:
            return result
        if node.kind in ("array", "row"):
            return replace(result, axis=result.axis + 1, is_transposed=False)
        if node.kind == "postfix" and (result.axis or not self._is_flat(node.parts[0])):
            return replace(result, axis=1 - result.axis)
        if node.kind == "postfix":
            return replace(result, is_transposed=not result.is_transposed)
        is_inner_product = node.value == "*" and all(n.kind is Kind.ROWS for n in numbers)
        is_mixed = is_inner_product or node.kind == "tuple" or node.value == "\\"
        return result.becoming(Kind.MIXED, node) if is_mixed else result

    def _is_flat(self, node: Expression) -> bool:
        symbols = [self._graph.symbols.get(name) for name in flow.containers(node)]
        return all(each and each.type and len(each.type.shape) < 2 for each in symbols)

    def _index(self, node: Expression, parts: list[Reach]) -> Reach:
        result, axis = parts[0], 0
        for index, reach in zip(node.parts[1:], parts[1:], strict=True):
            if result.kind is Kind.ROWS and axis == result.axis:
                result = self._along_rows(node, index, reach, result)
            elif reach.kind is Kind.COUNTER and reach.loop and not self._is_resized:
                result = joined([result, replace(reach, kind=Kind.ROW)], node)
            elif reach.kind is Kind.COUNTER and result.kind is Kind.MIXED:
                continue
            elif reach.kind is Kind.ROWS and result.kind is Kind.FIXED:
                result = with_marks(Reach(Kind.ROWS, axis), [result, reach])
            else:
                result = joined([result, self._as_number(index, reach)], node)
                if result.kind is Kind.ROWS and axis < result.axis and index.kind != "range":
                    result = replace(result, axis=result.axis - 1)
                    continue
            axis += index.kind in ("range", "omitted") or reach.kind is Kind.ROWS
        return result

    def _along_rows(self, node: Expression, index: Expression, reach: Reach, rows: Reach) -> Reach:
        low, high = index.parts if index.kind == "range" else (index, index)
        if (low.kind == "omitted" or low.text == "1") and (
            high.kind == "omitted" or self._is_count(high)
        ):
            return rows
        if reach.kind is Kind.COUNTER and reach.loop:
            return replace(rows, kind=Kind.ROW, axis=0, loop=reach.loop)
        if reach.kind is Kind.COUNTER:
            return rows.becoming(Kind.MIXED, node)
        if not self._is_resized:
            return with_marks(FIXED if reach.kind is Kind.ROWS else reach, [rows])
        if index.kind == "int" or reach.kind is Kind.COUNT:  # The first or last, as a baseline.
            return self._summary(node, rows)
        self.by_place.append(node)
        return with_marks(rows, [reach]).becoming(Kind.MIXED, node)

    def _call(self, node: Expression, parts: list[Reach]) -> Reach:
        name = node.value
        by_rows = [part for part in parts if part.kind in (Kind.ROWS, Kind.COUNT)]
        own = self._functions(re.sub(r"_lup([dm])f$", r"_lp\1f", name))
        if by_rows and own:
            results = [self._inside(each, node, parts) for each in own if each.body]
            result = joined(results, node)
            return self._summary(node, result) if result.kind is Kind.SUMMARY else result
        if by_rows and (name in row_functions.COUNTING or name == "cols"):
            is_rows = parts[0].axis == (name == "cols")
            return Reach(Kind.COUNT) if is_rows else FIXED
        if name in row_functions.FILLING and by_rows:
            return self._filled(node, parts)
        return self._built_in(node, parts)

    def _functions(self, name: str) -> list[Statement]:
        return [each for each in self._graph.statements("functions") if each.value == name]

    def _built_in(self, node: Expression, parts: list[Reach]) -> Reach:
        name, count = node.value, len(parts)
        is_down = bool(parts) and parts[0].kind is Kind.ROWS and not parts[0].axis
        if (
            name == "block"
            and is_down
            and node.parts[1].text == "1"
            and self._is_count(node.parts[3])
        ):
            return joined([parts[0], parts[2], parts[4]], node)
        is_sized = self._is_resized and any(map(self._mentions_rows, node.parts))
        has_no_rows = all(part.kind in (Kind.FIXED, Kind.COUNT) for part in parts)
        if is_sized and has_no_rows and not row_functions.takes_plain_numbers(name, count):
            self.by_place += [node] * name.startswith(("linspaced", "one_hot"))
            return with_marks(FIXED, parts).becoming(Kind.MIXED, node)
        result = joined(map(self._as_number, node.parts, parts), node)
        if result.kind is not Kind.ROWS:
            return result
        is_across = bool(result.axis) or result.is_transposed
        if row_functions.keeps_rows(name, count, is_across):
            if name in ("row", "columns_dot_product", "columns_dot_self"):
                return replace(result, axis=0, is_transposed=True)
            return replace(result, axis=1, is_transposed=False) if name == "append_row" else result
        if (
            row_functions.solves_ode(name)
            and [p for p in parts if p.kind is Kind.ROWS] == parts[3:4]
        ):  # Only its times go by row.
            return result
        if name in row_functions.RESHAPING and count == 1:
            is_named = node.parts[0].kind == "name" and name != "to_matrix"
            if not is_named or self._is_flat(node.parts[0]):
                is_row = name == "to_row_vector"
                return result if name == "to_matrix" else replace(result, is_transposed=is_row)
        if name in row_functions.BY_PLACE:
            self.by_place.append(node)
        if row_functions.reduces(name, count, is_across):
            return self._summary(node, result)
        is_total = library.distribution_of(name) and not name.endswith("_rng")
        return result.becoming(Kind.SUMMARY if is_total else Kind.MIXED, node)

    def _filled(self, node: Expression, parts: list[Reach]) -> Reach:
        """`rep_vector(0, N)` and its like."""
        counts = [at for at, part in enumerate(parts) if part.kind is Kind.COUNT]
        rest = joined([part for part in parts if part.kind is not Kind.COUNT], node)
        if len(counts) == 1 and rest.kind is Kind.FIXED:
            return replace(rest, kind=Kind.ROWS, axis=max(0, counts[0] - 1))
        is_spread = not counts and node.value == "rep_matrix"
        return rest if is_spread else rest.becoming(Kind.MIXED, node)

    def _inside(self, function: Statement, call: Expression, parts: Sequence[Reach]) -> Reach:
        if len(function.arguments) != len(parts):
            return FIXED  # Another overload.
        if self._depth == _DEEPEST_CALL:
            return Reach().becoming(Kind.MIXED, call)
        outside = self.reach, self._guards
        self.reach = {
            each.value: part for each, part in zip(function.arguments, parts, strict=True)
        }
        self.reach[_RETURNED], self._guards = FIXED, []
        self._depth += 1
        self._run(function.body[0])
        self._depth -= 1
        result = self.reach[_RETURNED]
        self.reach, self._guards = outside
        return result

    def _summary(self, node: Expression, reach: Reach) -> Reach:
        """A summary of data alone is fixed, once it is taken from the fitted rows."""
        names = [each for each in node.walk() if each.kind == "name"]
        moving = [
            each for each in names if self.reach.get(each.value, FIXED).kind is not Kind.FIXED
        ]
        settled = self._data - self._unsettled
        is_to_hand = all(each.value in settled for each in moving) and not flow.is_random(node)
        if not (self._can_pin and is_to_hand and not self._depth):
            return reach.becoming(Kind.SUMMARY, node)
        self.pinned_names |= {each.span.head for each in moving}
        return Reach(is_pinned=True, is_drawn=reach.is_drawn)


def _element(node: Expression) -> str:
    """`h[1]`, if the node is a variable at a place that is written as a number."""
    if node.kind != "index" or [part.kind for part in node.parts] != ["name", "int"]:
        return ""
    return f"{node.parts[0].value}[{node.parts[1].value}]"


def _held(reach: dict[str, Reach], name: str) -> Reach:
    return reach.get(name) or reach[name.partition("[")[0]]


def _indexed(left: Expression) -> tuple[str, list[Expression]]:
    indexes: list[Expression] = []
    while left.kind == "index":
        indexes[:0], left = left.parts[1:], left.parts[0]
    return left.value if left.kind == "name" else "", indexes


def _breaks(statements: Iterable[Statement]) -> bool:
    """Whether the loop that they are in may end early."""
    return any(
        each.kind == "break" or (each.kind not in ("for", "while") and _breaks(each.body))
        for each in statements
    )


def counts_on_order(graph: Graph, size: str) -> Expression | None:
    """Something in the model that would change if a row were left out and the rest closed up."""
    rows = Rows(graph, size).follow("transformed data", "transformed parameters", "model")
    return next(iter(rows.by_place), None)
