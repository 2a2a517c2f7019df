"""Where something lies in a program: by line and column, or by token."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Location:
    """A place in the text as the user typed it. Lines and columns count from 1."""

    line: int
    column: int
    file: str | None = None  # An included file's name; None is the program itself.

    def __str__(self) -> str:
        place = f"line {self.line}, column {self.column}"
        return place if self.file is None else f"{place} of {self.file}"


class Span(NamedTuple):
    """The tokens of a node, by position: `start` up to but not including `stop`."""

    start: int = 0
    stop: int = 0  # Parentheses around an expression are inside its span.
    head: int = 0  # The node's own token: its name, literal, operator or opening bracket.
