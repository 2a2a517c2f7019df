"""Where a node of the syntax tree lies among the tokens."""

from typing import NamedTuple


class Span(NamedTuple):
    """The tokens of a node, by position: `start` up to but not including `stop`."""

    start: int = 0
    stop: int = 0  # Parentheses around an expression are inside its span.
    head: int = 0  # The node's own token: its name, literal, operator or opening bracket.
