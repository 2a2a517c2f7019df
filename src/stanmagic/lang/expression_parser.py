"""Reads expressions from tokens, with Stan's precedence."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from stanmagic.errors import CompileError
from stanmagic.lang import expressions as ex
from stanmagic.lang.expressions import Expression
from stanmagic.lang.spans import Span
from stanmagic.lang.tokens import Token, TokenKind, quote

MAX_NESTING = 100

_LEVELS = ("?", "||", "&&", "== !=", "< <= > >=", "+ -", "* / % .* ./", "%/% \\", "", "^ .^")
PRECEDENCE = {symbol: level for level, row in enumerate(_LEVELS) for symbol in row.split()}
ADDITION = PRECEDENCE["+"]  # A bound stops at anything looser, or it would take in its `>`.
PREFIX = _LEVELS.index("")
_POWER = PRECEDENCE["^"]
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_LISTS = {"(": ex.TupleLiteral, "[": ex.RowLiteral, "{": ex.ArrayLiteral}
_LEAVES: dict[TokenKind, type[Expression]] = {
    "name": ex.Name,
    "int": ex.IntLiteral,
    "real": ex.RealLiteral,
    "imaginary": ex.ImaginaryLiteral,
    "string": ex.StringLiteral,
}

Item = TypeVar("Item")


class ParseFailure(Exception):
    """The tokens are not Stan as we know it. It is for stanc to say what is wrong."""


class ExpressionParser:
    """A position in a list of tokens that ends with an "end" token."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens
        self.position = 0
        self.nesting = 0
        self._partners = _pair_brackets(tokens)

    def token(self, position: int) -> Token:
        return self.tokens[min(position, len(self.tokens) - 1)]

    @property
    def next(self) -> str:
        return self.tokens[self.position].text

    def after_brackets(self, opening: int) -> int:
        """Return the position after the bracket that closes the one at `opening`."""
        return self._partners.get(opening, len(self.tokens)) + 1

    def accept(self, text: str) -> bool:
        is_next = self.next == text
        self.position += is_next
        return is_next

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise ParseFailure

    def take(self, kind: TokenKind) -> str:
        token = self.tokens[self.position]
        if token.kind != kind:
            raise ParseFailure
        self.position += 1
        return token.text

    def descend(self) -> None:
        """Count one more level of nesting. The caller takes it off again."""
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise CompileError.at(
                self.token(self.position).location,
                "brackets, blocks and operators are "
                f"nested past the limit of {MAX_NESTING}. Move inner parts into variables "
                "or functions of their own.",
            )

    def listed(self, read: Callable[[], Item], closer: str) -> tuple[Item, ...]:
        """Read items separated by commas, up to and including `closer`."""
        items = [read()]
        while self.accept(","):
            items.append(read())
        self.expect(closer)
        return tuple(items)

    def expression(self, loosest: int = 0) -> Expression:
        self.descend()
        start = self.position
        left = self._operand()
        while (level := PRECEDENCE.get(self.next, -1)) >= loosest:
            head, operator = self.position, self.next
            self.position += 1
            if operator == "?":
                then = self.expression()
                self.expect(":")
                left = self._node(ex.Conditional, "", (left, then, self.expression()), start, head)
            else:
                right = self.expression(level if level == _POWER else level + 1)
                left = self._node(ex.Binary, operator, (left, right), start, head)
        self.nesting -= 1
        return left

    def optional_expression(self) -> Expression:
        return self.omitted() if self.next in (",", ":", "]") else self.expression()

    def omitted(self) -> Expression:
        return self._node(ex.Omitted, "", (), self.position, self.position)

    def arguments(self) -> tuple[Expression, ...]:
        """Read what follows the opening parenthesis of a call."""
        if self.accept(")"):
            return ()
        first = self.expression()
        if (self.accept("|") and self.next != ")") or self.accept(","):
            return (first, *self.listed(self.expression, ")"))
        self.expect(")")
        return (first,)

    def _operand(self) -> Expression:
        start, operator = self.position, self.next
        if operator in ("-", "+", "!"):
            self.position += 1
            return self._node(ex.Prefix, operator, (self.expression(PREFIX),), start, start)
        return self.postfixed(self._primary())

    def postfixed(self, inner: Expression) -> Expression:
        """Return `inner` with the indexes, transposes and tuple positions that follow it."""
        while True:
            start, head, text = inner.span.start, self.position, self.next
            if self.accept("["):
                parts = (inner, *self.listed(self._index, "]"))
                inner = self._node(ex.Index, "", parts, start, head)
            elif self.accept("'"):
                inner = self._node(ex.Transpose, "'", (inner,), start, head)
            elif text.startswith(".") and text[1:].isdigit():
                self.position += 1
                inner = self._node(ex.TupleMember, text[1:], (inner,), start, head)
            else:
                return inner

    def name(self) -> Expression:
        start = self.position
        return self._node(ex.Name, self.take("name"), (), start, start)

    def _index(self) -> Expression:
        start = self.position
        low = self.optional_expression()
        if self.accept(":") or isinstance(low, ex.Omitted):
            return self._node(ex.Range, "", (low, self.optional_expression()), start, start)
        return low

    def _primary(self) -> Expression:
        start = self.position
        token = self.tokens[start]
        if token.kind == "end" or (token.kind == "symbol" and token.text not in _CLOSERS):
            raise ParseFailure
        self.position += 1
        if token.kind == "name" and self.accept("("):
            return self._node(ex.Call, token.text, self.arguments(), start, start)
        if token.kind != "symbol":
            return self._node(_LEAVES[token.kind], token.text, (), start, start)
        if token.text == "[" and self.accept("]"):
            return self._node(ex.RowLiteral, "", (), start, start)
        items = self.listed(self._item, _CLOSERS[token.text])
        if token.text == "(" and len(items) == 1:
            return replace(items[0], span=Span(start, self.position, items[0].span.head))
        parts = tuple(item for item in items if not isinstance(item, ex.Omitted))
        return self._node(_LISTS[token.text], "", parts, start, start)

    def _item(self) -> Expression:
        ends_tuple_of_one = self.next == ")" and self.tokens[self.position - 1].text == ","
        return self.omitted() if ends_tuple_of_one else self.expression()

    def _node(
        self,
        form: type[Expression],
        value: str,
        parts: tuple[Expression, ...],
        start: int,
        head: int,
    ) -> Expression:
        text = quote(self.tokens, start, self.position)
        span = Span(start, self.position, head)
        return form(value, parts, text, self.tokens[start].location, span)


def _pair_brackets(tokens: Sequence[Token]) -> dict[int, int]:
    partners = {}
    unclosed: dict[str, list[int]] = {closer: [] for closer in _CLOSERS.values()}
    for position, token in enumerate(tokens):
        if token.text in _CLOSERS:
            unclosed[_CLOSERS[token.text]].append(position)
        elif unclosed.get(token.text):
            partners[unclosed[token.text].pop()] = position
    return partners
