"""Reads blocks and statements. One that is not understood is stepped over, and the rest is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from stanmagic.lang import statements as st
from stanmagic.lang.declaration_parser import DeclarationParser, OldArray
from stanmagic.lang.expression_parser import ParseFailure
from stanmagic.lang.expressions import Call, Expression
from stanmagic.lang.scopes import Scopes, resolve_scopes
from stanmagic.lang.spans import Span
from stanmagic.lang.statements import ProgramBlock, Statement
from stanmagic.lang.tokens import Token, quote

_Form = TypeVar("_Form", bound=Statement)
_BLOCK_NAMES: dict[str, st.BlockName] = {name: name for name in st.BLOCK_NAMES}
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", ".*=", "./=")


@dataclass(frozen=True)
class Tree:
    """What was read from a list of tokens."""

    tokens: Sequence[Token]
    blocks: tuple[ProgramBlock, ...]
    scopes: Scopes  # The same blocks, with each name made unique.
    old_arrays: Sequence[OldArray]
    understood: bool  # Every token was.

    def whole_expressions(self) -> Iterator[Expression]:
        """Yield every outermost expression of `scopes` once, sizes and bounds included."""
        seen: set[Span] = set()  # The variables of `vector[N] a, b;` share their sizes.
        for statement in st.walk(self.scopes.blocks):
            for expression in statement.all_expressions():
                if expression.span not in seen:
                    seen.add(expression.span)
                    yield expression


def parse(tokens: Sequence[Token]) -> Tree:
    parser = _StatementParser(tokens)
    blocks = parser.program()
    return Tree(tokens, blocks, resolve_scopes(blocks), parser.old_arrays, parser.understood)


class _StatementParser(DeclarationParser):
    understood = True

    def program(self) -> tuple[ProgramBlock, ...]:
        blocks = []
        while self.next:
            start, name = self.position, _BLOCK_NAMES.get(" ".join(self.next.split()))
            if name and self.token(start + 1).text == "{":
                self.position += 1
                block = self._block(start)
            else:
                self.understood, name = False, None
                if self.accept("}"):
                    continue
                block = replace(self._new(st.Block, start), body=self._statements())
            blocks.append(ProgramBlock(block.location, body=block.body, span=block.span, name=name))
        return tuple(blocks)

    def _block(self, start: int, name: str = "") -> Statement:
        header = self._new(st.Block, start, name)
        self.expect("{")
        body: list[Statement] = []
        while self.next not in ("}", ""):
            body.extend(self._statements())
        self.understood &= self.accept("}")
        return replace(header, body=tuple(body), span=Span(start, self.position, start))

    def _statements(self) -> tuple[Statement, ...]:
        """Read the next statement, which is several if it declares several variables."""
        start, nesting = self.position, self.nesting
        self.descend()
        try:
            if not self.at_type():
                return (self._statement(),)
            if self.at_function():
                header = self.signature()
                return (header if self.accept(";") else replace(header, body=(self._body(),)),)
            declared = self.variables()
            self._end()
            return tuple(declared)
        except ParseFailure:
            self.position, self.nesting = start, nesting + 1
            return (self._step_over(),)
        finally:
            self.nesting = nesting

    def _step_over(self) -> Statement:
        self.understood = False
        start = self.position
        while self.next not in (";", "{", "}", ""):
            self.position += 1
        unread = self._new(st.Unread, start)
        if self.next == "{":
            return replace(unread, body=(self._block(self.position),))
        self.accept(";")
        return unread

    def _end(self) -> None:
        # With its semicolon missing a statement is still upgraded, so that stanc's complaint is
        # about the semicolon and not about old syntax.
        self.understood &= self.accept(";")

    def _body(self) -> Statement:
        start = self.position
        statements = self._statements()
        return (
            statements[0]
            if len(statements) == 1
            else replace(self._new(st.Block, start), body=statements)
        )

    def _statement(self) -> Statement:
        start, word = self.position, self.next
        if word == "{" and not self._at_array_outcome():
            return self._block(start)
        if word == "if":
            return self._if()
        if word == "for":
            return self._for()
        if self.accept("while"):
            header = self._new(st.While, start, "", self._condition())
            return replace(header, body=(self._body(),))
        if word == "profile" and self.token(start + 2).kind == "string":
            return self._profile()
        simple = self._simple()
        self._end()
        return simple

    def _at_array_outcome(self) -> bool:
        """Return whether a brace starts an array, as in `{a, b} ~ normal(0, 1);`."""
        stop = self.after_brackets(self.position)
        if self.token(stop).text not in ("~", "[") or stop == self.position + 2:
            return False
        return all(self.tokens[inside].text != ";" for inside in range(self.position, stop))

    def _condition(self) -> Expression:
        self.expect("(")
        condition = self.expression()
        self.expect(")")
        return condition

    def _if(self) -> Statement:
        start = self.position
        self.expect("if")
        conditions = [self._condition()]
        header = self._new(st.If, start)
        branches = [self._body()]
        while self.accept("else"):
            if not self.accept("if"):
                branches.append(self._body())
                break
            try:
                conditions.append(self._condition())
            except ParseFailure:  # Going back to `start` would read the branches twice.
                branches.append(self._step_over())
                break
            branches.append(self._body())
        return replace(header, expressions=tuple(conditions), body=tuple(branches))

    def _for(self) -> Statement:
        start = self.position
        self.expect("for")
        self.expect("(")
        variable = self.take("name")
        self.expect("in")
        over = [self.expression()]
        if self.accept(":"):
            over.append(self.expression())
        self.expect(")")
        header = self._new(st.For, start, variable, *over, head=start + 2)
        return replace(header, body=(self._body(),))

    def _profile(self) -> Statement:
        start = self.position
        self.expect("profile")
        return self._block(start, self._condition().value)

    def _simple(self) -> Statement:
        start, word = self.position, self.next
        if word == ";":
            return self._new(st.EmptyStatement, start)
        if self.accept("break") or self.accept("continue"):
            return self._new(st.Break if word == "break" else st.Continue, start)
        if self.accept("return"):
            value = [] if self.next == ";" else [self.expression()]
            return self._new(st.Return, start, "", *value)
        if arrow := self._arrow_assignment():
            return arrow
        left = self.expression()
        head, operator = self.position, self.next
        if self.accept("~"):
            return self._tilde(start, left)
        if operator in _ASSIGNMENTS:
            self.position += 1
            if (word, operator) == ("target", "+="):
                return self._new(st.AddToTarget, start, "", self.expression())
            return self._new(st.Assign, start, operator, left, self.expression(), head=head)
        if not isinstance(left, Call):
            raise ParseFailure
        return self._new(st.CallStatement, start, "", left)

    def _arrow_assignment(self) -> Statement | None:
        start = self.position
        head = start + 1
        while self.token(head).text == "[":
            head = self.after_brackets(head)
        if not self.at_arrow(head):
            return None
        left = self.postfixed(self.name())
        self.accept_arrow()
        right = self.expression()
        if self.next == "~":  # The outcome of `a<-1 ~ bernoulli(p);` is a comparison.
            self.position = start
            return None
        return self._new(st.Assign, start, "=", left, right, head=head)

    def _tilde(self, start: int, outcome: Expression) -> Statement:
        head = self.position
        distribution = self.take("name")
        self.expect("(")
        arguments = self.arguments()
        truncation: tuple[Expression, ...] = ()
        if self.accept("T"):
            self.expect("[")
            truncation = self.listed(self.optional_expression, "]")
        tilde = self._new(st.Tilde, start, distribution, outcome, *arguments, head=head)
        return replace(tilde, truncation=truncation)

    def _new(
        self,
        form: type[_Form],
        start: int,
        value: str = "",
        *parts: Expression,
        head: int | None = None,
    ) -> _Form:
        """Return a statement of the tokens from `start` to the present position."""
        span = Span(start, self.position, start if head is None else head)
        text = quote(self.tokens, start, self.position)
        return form(self.tokens[start].location, value, parts, text=text, span=span)
