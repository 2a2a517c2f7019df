"""The one way to change the user's text: edits that leave comments and line breaks in place."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from stanmagic.lang.spans import Span
from stanmagic.lang.statements import Block, EmptyStatement, Statement
from stanmagic.lang.tokens import Token, tokens_at


class Edits:
    """Edits by token position. Make inner edits first: later ones wrap around earlier ones."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens
        self._replacements: dict[int, list[Token]] = {}
        self._before: dict[int, list[Token]] = defaultdict(list)
        self._after: dict[int, list[Token]] = defaultdict(list)
        self._gaps: dict[int, str] = {}

    def __bool__(self) -> bool:
        return bool(self._replacements or self._before or self._after or self._gaps)

    def new_tokens(self, text: str, position: int) -> list[Token]:
        """Return tokens for `text`, which an error will blame on the user's token at `position`."""
        return tokens_at(text, self.tokens[position].location)

    def replace(self, position: int, text: str) -> None:
        self._replacements[position] = self.new_tokens(text, position)

    def replace_spaced(self, position: int, text: str) -> None:
        """Replace a token by an operator, with a space on each side."""
        self.replace(position, text)
        self.space_before(position)
        self.space_before(position + 1)

    def space_before(self, position: int) -> None:
        self._gaps[position] = self.tokens[position].gap or " "

    def remove(self, position: int) -> None:
        self._replacements[position], self._before[position], self._after[position] = [], [], []
        gap = self.tokens[position].gap
        self._gaps[position] = gap if gap.strip(" \t") else ""

    def replace_span(self, span: Span, text: str) -> None:
        self.cut(Span(span.start + 1, span.stop))
        self.replace(span.start, text)

    def cut(self, span: Span) -> None:
        """Remove tokens with the blanks before them. Comments stay."""
        for position in range(span.start, span.stop):
            self.remove(position)
            gap = self.tokens[position].gap
            self._gaps[position] = gap if gap.strip() else ""

    def append(self, position: int, text: str) -> None:
        """Put text after the token at `position`, and after any comment that ends its line."""
        comment = re.match(r"[ \t]*//.*", self.tokens[position + 1].gap)
        if comment and text.startswith("\n"):
            self._gaps[position + 1] = self.tokens[position + 1].gap[comment.end() :]
            text = comment[0] + text
        self._after[position] += self.new_tokens(text, position)

    def prepend(self, position: int, tokens: list[Token]) -> None:
        self._before[position][:0] = tokens

    def extend(self, position: int, tokens: list[Token]) -> None:
        """Put tokens after the one at `position`."""
        self._after[position] += tokens

    def wrap(self, span: Span, opening: str, closing: str) -> None:
        self.prepend(span.start, self.new_tokens(opening, span.start))
        self._after[span.stop - 1] += self.new_tokens(closing, span.stop - 1)

    def space_inside(self, position: int) -> None:
        """Put a space between the token at `position` and what is prepended to it later."""
        pieces = self._before[position] or self._replacements.setdefault(
            position, [self.tokens[position]]
        )
        if pieces:
            pieces[0] = pieces[0]._replace(gap=" ")

    def copy(self, positions: Iterable[int]) -> list[Token]:
        """Return tokens as edited so far, on one line and without comments, to put elsewhere."""
        copied: list[Token] = []
        for token in self._edited(positions):
            if token.text:
                tight = not copied or copied[-1].text == "[" or token.text == "]"
                copied.append(token._replace(gap=" " if token.gap and not tight else ""))
        return copied

    def separator(self, position: int) -> str:
        """Return what goes between two statements that are laid out as the one at `position`."""
        _, newline, indent = self.tokens[position].gap.rpartition("\n")
        return newline + indent if newline and not indent.strip() else " "

    def result(self) -> list[Token]:
        edited = self._edited(range(len(self.tokens)))
        return [token for token in edited if token.text or token.kind == "end"]

    def main_text(self) -> str:
        """Return the edited text of the program itself, without what it includes."""
        main = (at for at, token in enumerate(self.tokens) if token.location.file is None)
        return "".join(token.gap + token.text for token in self._edited(main))

    def whole_text(self) -> str:
        """Return the edited text, with what it includes written out."""
        edited = self._edited(range(len(self.tokens)))
        return "".join(re.sub(r"#include[ \t]*\S+", "", t.gap) + t.text for t in edited)

    def _edited(self, positions: Iterable[int]) -> list[Token]:
        """Return the edited tokens. A removed one is left with no text, to hold its gap."""
        edited = []
        for position in positions:
            token = self.tokens[position]
            if not self._is_edited(position):
                edited.append(token)
                continue
            new = self._replacements.get(position)
            pieces = [token._replace(gap="")] if new is None else new
            pieces = [*self._before.get(position, ()), *pieces, *self._after.get(position, ())]
            first, *rest = pieces or [token._replace(text="")]
            edited += [first._replace(gap=self._gaps.get(position, token.gap)), *rest]
        return edited

    def _is_edited(self, position: int) -> bool:
        is_added_to = position in self._before or position in self._after
        return is_added_to or position in self._replacements or position in self._gaps


def with_variables_renamed(tokens: Sequence[Token], names: Mapping[str, str]) -> list[Token]:
    """Return the tokens with new names for variables. A function of the same name keeps it."""
    is_called = [*(token.text == "(" for token in tokens[1:]), False]
    return [
        token._replace(text=names[token.text]) if token.text in names and not called else token
        for token, called in zip(tokens, is_called, strict=False)
    ]


def extent(tokens: Sequence[Token], statement: Statement) -> Span:
    """Return where a statement lies among the tokens, with its body or its semicolon."""
    if isinstance(statement, Block):
        return Span(statement.span.start, statement.span.stop)
    if statement.body:
        return Span(statement.span.start, extent(tokens, statement.body[-1]).stop)
    stop = statement.span.stop
    while tokens[stop].text != ";" and not isinstance(statement, EmptyStatement):
        stop += 1
    return Span(statement.span.start, stop + 1)
