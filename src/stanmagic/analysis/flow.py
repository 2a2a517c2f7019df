"""Which variables are computed from which, and which are given a distribution.

It ignores the order of statements, so it may see a dependence where there is none, but
misses none within the blocks that it is shown.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from stanmagic.lang.syntax import Expression, Statement

DENSITY = re.compile(r"(.+)_(lpdf|lpmf|lupdf|lupmf)")
SIZING = ("size", "num_elements", "rows", "cols", "dims")


@dataclass(frozen=True)
class Assignment:
    target: str
    value: Expression
    statement: Statement
    around: tuple[Statement, ...]  # The loops and ifs that it is in, outermost first.

    @property
    def is_whole(self) -> bool:
        """Whether it gives all of the variable a new value."""
        left = self.statement.expressions[0]
        is_replaced = self.statement.value == "=" and left.kind == "name"
        return self.statement.kind == "declare" or (self.statement.kind == "assign" and is_replaced)

    def reads(self, by_value: bool = False) -> set[str]:
        """`by_value` leaves out a variable of which only the size is taken."""
        read = value_names if by_value else Expression.names
        return set().union(*map(read, [*self.statement.expressions, *guards(self.around)]))


@dataclass(frozen=True)
class Density:
    """A `~` statement, or a call such as normal_lpdf."""

    family: str
    outcome: Expression
    arguments: tuple[Expression, ...]
    statement: Statement
    around: tuple[Statement, ...]


def guards(around: Iterable[Statement]) -> list[Expression]:
    """What decides whether a statement runs, and how often. For `for (v in y)` that is size(y)."""
    return [
        Expression("call", "size", (each,))
        if outer.kind == "for" and len(outer.expressions) == 1
        else each
        for outer in around
        for each in outer.expressions
    ]


def nested(
    statements: Iterable[Statement], around: tuple[Statement, ...] = ()
) -> Iterator[tuple[Statement, tuple[Statement, ...]]]:
    for statement in statements:
        yield statement, around
        is_control = statement.kind in ("for", "while", "if")
        yield from nested(statement.body, (*around, statement) if is_control else around)


def assignments(statements: Iterable[Statement]) -> list[Assignment]:
    found = []
    for statement, around in nested(statements):
        if statement.kind == "assign":
            left, value = statement.expressions
            found += [Assignment(name, value, statement, around) for name in containers(left)]
        elif statement.kind in ("declare", "for") and len(statement.expressions) == 1:
            found.append(Assignment(statement.value, statement.expressions[0], statement, around))
    return found


def densities(statements: Iterable[Statement]) -> list[Density]:
    found = []
    for statement, around in nested(statements):
        if statement.kind == "tilde":
            outcome, *arguments = statement.expressions
            found.append(Density(statement.value, outcome, tuple(arguments), statement, around))
        for node in (node for each in statement.expressions for node in each.walk()):
            if node.kind == "call" and node.parts and (named := DENSITY.fullmatch(node.value)):
                found.append(Density(named[1], node.parts[0], node.parts[1:], statement, around))
    return found


def containers(expression: Expression) -> set[str]:
    """The variables whose values an expression uses, and not those that only index them."""
    names, pending = set(), [expression]
    while pending:
        node = pending.pop()
        if node.kind == "name":
            names.add(node.value)
        pending.extend(node.parts[:1] if node.kind == "index" else node.parts)
    return names


def value_names(expression: Expression) -> set[str]:
    names, pending = set(), [expression]
    while pending:
        node = pending.pop()
        if node.kind == "name":
            names.add(node.value)
        if node.kind != "call" or node.value not in SIZING:
            pending.extend(node.parts)
    return names


def upstream(names: Iterable[str], steps: Sequence[Assignment]) -> set[str]:
    """`names`, and every variable whose values flow into them."""
    found = set(names)
    while more := {n for s in steps if s.target in found for n in containers(s.value)} - found:
        found |= more
    return found


def downstream(
    names: Iterable[str], steps: Sequence[Assignment], by_value: bool = False
) -> set[str]:
    """`names`, and every variable that they affect, as values, indices or conditions."""
    found, reads = set(names), [(step.target, step.reads(by_value)) for step in steps]
    while more := {target for target, read in reads if read & found} - found:
        found |= more
    return found


def calls(expression: Expression) -> Iterator[Expression]:
    return (node for node in expression.walk() if node.kind == "call")


def is_random(expression: Expression) -> bool:
    return any(call.value.endswith("_rng") for call in calls(expression))


def drawn(steps: Iterable[Assignment]) -> set[str]:
    """The variables that are assigned straight from an _rng call."""
    return {step.target for step in steps if is_random(step.value)}
