"""A program that may not be valid, read as far as it can be, for the rules that find slips."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from stanmagic.lang import statements as st
from stanmagic.lang.expressions import Expression
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.spans import Span
from stanmagic.lang.statement_parser import parse
from stanmagic.lang.tokens import NEWLINE, blanked, scan


class Slip(NamedTuple):
    """A slip, between two offsets of the text."""

    start: int
    stop: int
    sentence: str
    correction: str | None = None  # What replaces it, if that is certain. It adds no line.
    within: tuple[int, int] | None = None  # Where stanc may notice it, if not only at the slip.


class Placed(NamedTuple):
    """A statement, with where it stands."""

    statement: st.Statement
    block: st.BlockName | None
    is_in_loop: bool


class SlippedText:
    def __init__(self, source: str) -> None:
        self.source = source
        self.code = blanked(source, "blank", "hash", "include", "string")
        self._line_starts = [int(source.startswith("\ufeff"))]
        self._line_starts += [newline.end() for newline in NEWLINE.finditer(source)]
        tokens = scan(blanked(source, "stray", "hash")).tokens
        self._has_includes = any(token.kind == "include" for token in tokens)
        self.tree = parse([token for token in tokens if token.kind != "include"])
        self.tokens, self.scopes = self.tree.tokens, self.tree.scopes
        self._declared = {*map(as_typed, self.scopes.symbols), *self.scopes.functions}

    def may_define(self, name: str) -> bool:
        """Return whether the name may be the user's own, as a variable, function or density."""
        spellings = {name, f"{name}_lpdf", f"{name}_lpmf", f"{name}_log"}
        return self._has_includes or not spellings.isdisjoint(self._declared)

    def matches(self, pattern: str) -> Iterator[re.Match[str]]:
        """Yield the matches outside comments and strings."""
        return re.finditer(pattern, self.code)

    def statements(self) -> Iterator[Placed]:
        for block in self.scopes.blocks:
            for statement, around in st.walk_with_context(block.body):
                yield Placed(statement, block.name, bool(st.loops_in(around)))

    def line_at(self, offset: int) -> int:
        return max(bisect_right(self._line_starts, offset), 1)

    def offsets(self, span: Span) -> tuple[int, int]:
        """Return where these tokens start and stop in the text."""
        return self.token_offsets(span.start)[0], self.token_offsets(span.stop - 1)[1]

    def token_offsets(self, position: int) -> tuple[int, int]:
        token = self.tokens[position]
        start = self._line_starts[token.location.line - 1] + token.location.column - 1
        return start, start + len(token.text)

    def typed(self, node: Expression) -> str:
        """Return an expression as it was typed, on one line and without comments."""
        start, stop = self.offsets(node.span)
        return " ".join(self.code[start:stop].split())

    def slip(
        self, span: Span, sentence: str, correction: str | None, statement: st.Statement
    ) -> Slip:
        """Return a slip in a statement. A correction that would join lines is dropped."""
        start, stop = self.offsets(span)
        is_one_line = self.line_at(start) == self.line_at(stop)
        within = self.offsets(statement.span)
        return Slip(start, stop, sentence, correction if is_one_line else None, within)
