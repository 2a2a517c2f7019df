"""The text that stanc is given, and the way back from it to the user's own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TypeVar

from stanmagic.lang.tokens import Token
from stanmagic.location import Location

T = TypeVar("T")
CHECK_BASE, CHECK_DIGITS = 2**16, 4  # Of the log density that a check prints.


class RewriteMode(IntEnum):
    """What a build with a rewritten model block is asked to do, by a hidden datum."""

    IDLE = 0  # Only generated quantities will be run, so nothing is prepared for the model block.
    RUN = 1
    CHECK = 2  # At each draw, print the log density of the model block as written.


@dataclass(frozen=True)
class BuildText:
    """A program with one token a line and no comments.

    Programs that differ only in layout have the same `text`, so they share a build. And as a line
    is a token, the line in any message from Stan gives the user's line and column.
    """

    text: str
    locations: tuple[Location, ...] = field(repr=False)  # Of each line, then of the end.
    hidden_data: dict[str, float] = field(default_factory=dict, hash=False)
    # For each name in `hidden_data` that stands for a number, where the user typed that number.
    number_locations: dict[str, Location] = field(default_factory=dict, compare=False, repr=False)
    rewrite_switch: str = ""  # The name of the RewriteMode, if the model block was rewritten.
    skip_switch: str = ""  # The name of any datum that switches generated quantities off.
    # The name in `text` of each variable that has another in the program.
    aliases: Mapping[str, str] = field(default_factory=dict, hash=False, repr=False)

    def with_aliases(self, aliases: Mapping[str, str]) -> "BuildText":
        """Return the text with some variables renamed, so that other programs can share it."""
        lines = (aliases.get(line, line) for line in self.text.splitlines())
        return replace(self, text="".join(f"{line}\n" for line in lines), aliases=aliases)

    def as_built(self, by_name: Mapping[str, T]) -> dict[str, T]:
        """Return the values under the names that the build has for them."""
        return {self.aliases.get(name, name): value for name, value in by_name.items()}

    def as_declared(self, by_name: Mapping[str, T]) -> dict[str, T]:
        """Return the build's values under the names that the program has for them."""
        names = {alias: name for name, alias in self.aliases.items()}
        return {names.get(name, name): value for name, value in by_name.items()}

    def locate(self, line: int) -> Location:
        """Return where the user typed what is on `line` (from 1) of `text`."""
        return self.locations[min(max(line, 1), len(self.locations)) - 1]

    def restore(self, message: str) -> str:
        """Return `message` with the program's own numbers and names in place of the build's."""
        words = {name: repr(value).removesuffix(".0") for name, value in self.hidden_data.items()}
        words |= {alias: name for name, alias in self.aliases.items()}
        return re.sub(r"\w+", lambda word: words.get(word[0], word[0]), message)


def build_text(tokens: Sequence[Token], hidden_data: dict[str, float] | None = None) -> BuildText:
    *words, end = tokens
    hidden = hidden_data or {}
    # The name of a block is one token to stanc, whatever spaces lie inside it.
    lines = [" ".join(word.text.split()) if word.kind == "name" else word.text for word in words]
    locations = [word.location for word in words]
    # What is missing at the end is missing after the last token, not after trailing comments.
    last = words[-1] if words else end
    locations.append(replace(last.location, column=last.location.column + len(last.text)))
    # A hidden name is declared first, so its last token is the one in place of the number.
    numbers = {word.text: word.location for word in words if word.text in hidden}
    return BuildText("".join(f"{line}\n" for line in lines), tuple(locations), hidden, numbers)
