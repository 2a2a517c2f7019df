"""The syntax tree of an expression: a class for each form, and the ways to go through a tree.

A long sum makes a tree thousands deep, so use `walk`, `fold` or `substitute` and not recursion.
Only the sizes and bounds of a declaration are sure to be shallow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from stanmagic.lang.spans import Span
from stanmagic.location import Location

Result = TypeVar("Result")
Descent = Callable[["Expression"], Sequence["Expression"]]  # Chooses the parts that a walk enters.
Substitution = Callable[["Expression"], "Expression | None"]  # None leaves a node as it is.


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """One node of an expression. Each subclass says what its `value` and `parts` are.

    Two expressions are equal if they have the same form, wherever they were written.
    """

    value: str = ""
    parts: tuple[Expression, ...] = ()
    text: str = field(default="", compare=False)  # For messages: "K - 1".
    location: Location | None = field(default=None, compare=False)
    span: Span = field(default=Span(), compare=False)

    def walk(self, descend: Descent | None = None) -> Iterator[Expression]:
        """Yield this node and all below it, each before its parts. `descend` may skip parts."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(descend(node) if descend else node.parts))

    def fold(self, combine: Callable[[Expression, list[Result]], Result]) -> Result:
        """Return `combine(node, results of its parts)` for this node, working up from the leaves.

        The parts of a node are visited from right to left.
        """
        if not self.parts:
            return combine(self, [])
        results: list[Result] = []
        for node in reversed(list(self.walk())):
            results.append(combine(node, [results.pop() for _ in node.parts]))
        return results.pop()

    def substitute(self, substitution: Substitution) -> Expression:
        """Return the tree with nodes replaced. Where replacements nest, the outermost wins."""
        return self.fold(lambda node, parts: substitution(node) or node.with_parts(parts))

    def with_parts(self, parts: Sequence[Expression]) -> Self:
        if all(new is old for new, old in zip(parts, self.parts, strict=True)):
            return self
        return type(self)(self.value, tuple(parts), self.text, self.location, self.span)

    def names(self, descend: Descent | None = None) -> set[str]:
        """Return the variables that this expression reads. `descend` may skip parts."""
        return {node.value for node in self.walk(descend) if isinstance(node, Name)}

    def calls(self) -> Iterator[Call]:
        return (node for node in self.walk() if isinstance(node, Call))

    # What a dataclass would write for the next four recurses, and fails on a deep tree.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._outline() == other._outline()

    def __hash__(self) -> int:
        return hash(self._outline())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.value!r}, text={self.text!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        rows = [(type(n), n.value, len(n.parts), n.text, n.location, n.span) for n in self.walk()]
        return _unpickle, (rows,)

    def _outline(self) -> tuple[tuple[type, str, int], ...]:
        return tuple((type(node), node.value, len(node.parts)) for node in self.walk())


def _unpickle(rows: list[tuple[type[Expression], str, int, str, Location, Span]]) -> Expression:
    built: list[Expression] = []
    for form, value, count, text, location, span in reversed(rows):
        built.append(form(value, tuple(built.pop() for _ in range(count)), text, location, span))
    return built.pop()


class Number(Expression):
    """An integer or real literal. `value` is the number as written."""


class IntLiteral(Number):
    """`3`."""


class RealLiteral(Number):
    """`3.0` or `3e0`."""


class ImaginaryLiteral(Expression):
    """`3i`. `value` is the literal as written."""


class StringLiteral(Expression):
    """`"text"`. `value` includes the quotes."""


class Name(Expression):
    """A variable, or a function that is passed as an argument. `value` is its name."""


class Verbatim(Name):
    """Stan text in `value`, which is printed as it is and binds as tightly as a name."""


class Call(Expression):
    """`f(a, b)`. `value` is the function's name, and `parts` are the arguments."""


class Operation(Expression):
    """An operator in `value`, applied to the operands in `parts`."""


class Prefix(Operation):
    """`-a`, `+a` or `!a`."""


class Binary(Operation):
    """`a + b`, `a < b` and the like."""


class Transpose(Expression):
    """`a'`. `value` is the quote, and the one part is the operand."""


class Conditional(Expression):
    """`a ? b : c`, with those three parts."""


class Index(Expression):
    """`a[i, j]`. The parts are the container, and then each index."""


class Range(Expression):
    """The index `low:high`, with those two parts. Either may be `Omitted`."""


class Omitted(Expression):
    """A bound or a size that is left out, as in `a[2:]`, `T[0, ]` or `array[] real`."""


class TupleMember(Expression):
    """`a.2`. `value` is the position, and the one part is the tuple."""


class ArrayLiteral(Expression):
    """`{a, b}`, with the items as parts."""


class RowLiteral(Expression):
    """`[a, b]`, with the items as parts."""


class TupleLiteral(Expression):
    """`(a, b)`, with the items as parts."""


def number(text: str) -> Number:
    return IntLiteral(text) if text.isdigit() else RealLiteral(text)


def call(function: str, *arguments: Expression) -> Call:
    return Call(function, arguments)


def binary(left: Expression, operator: str, right: Expression) -> Binary:
    return Binary(operator, (left, right))


def indexed(container: Expression, *indexes: Expression) -> Index:
    return Index(parts=(container, *indexes))


ZERO, ONE = number("0"), number("1")


def names_in(roots: Iterable[Expression], descend: Descent | None = None) -> set[str]:
    """Return the variables that any of these expressions reads. `descend` may skip parts."""
    return {name for root in roots for name in root.names(descend)}


def split_indexes(node: Expression) -> tuple[Expression, tuple[Expression, ...]]:
    """Return `b` and `(i, j)` for `b[i][j]`.

    That is `b[i, j]` only if `i` is one integer, and not a range or an array.
    """
    indexes: tuple[Expression, ...] = ()
    while isinstance(node, Index):
        node, indexes = node.parts[0], (*node.parts[1:], *indexes)
    return node, indexes


def indexed_variable(node: Expression) -> str:
    """Return "y" for `y` and for `y[n]`, and "" for anything but a variable with indexes."""
    root, _ = split_indexes(node)
    return root.value if isinstance(root, Name) else ""


def literal_value(node: Expression | None) -> float | None:
    """Return the value of a number with any minus sign before it, or None for anything else."""
    match node:
        case Prefix("-", [operand]):
            value = literal_value(operand)
            return None if value is None else -value
        case Number(text):
            return float(text)
    return None


def signed_terms(root: Expression) -> Iterator[tuple[bool, Expression]]:
    """Yield the terms of a sum from left to right, each after whether it is subtracted."""
    pending = [(False, root)]
    while pending:
        is_negative, node = pending.pop()
        match node:
            case Operation("+" | "-" as sign, [*first, last]):
                pending.append((is_negative != (sign == "-"), last))
                pending += [(is_negative, part) for part in first]
            case _:
                yield is_negative, node
