"""The record of what an upgrade changed, which users are shown."""

from collections.abc import Sequence
from dataclasses import dataclass

from stanmagic.lang.edits import Edits
from stanmagic.lang.tokens import LONGEST_QUOTATION, Token, quote
from stanmagic.location import Location


@dataclass(frozen=True)
class Change:
    """One piece of old syntax and what took its place."""

    location: Location
    old: str
    new: str
    reason: str


class NotedEdits(Edits):
    """Edits, with a note for the user of each change and its reason."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        super().__init__(tokens)
        self._changes: list[Change] = []

    def note(self, start: int, stop: int, reason: str) -> None:
        """Record that the tokens from `start` up to `stop` have just been changed, and why."""
        new = self.copy(range(start, min(stop, start + 2 * LONGEST_QUOTATION)))
        before, after = quote(self.tokens, start, stop), quote(new, 0, len(new))
        self._changes.append(Change(self.tokens[start].location, before, after, reason))

    def changes_with(self, hash_comments: Sequence[Location]) -> tuple[Change, ...]:
        """Return the changes in reading order, with one for each comment that began with #."""
        comments = [Change(at, "#", "//", "A comment now starts with //.") for at in hash_comments]
        distinct = dict.fromkeys(comments + self._changes)  # A file can be included twice.
        return tuple(sorted(distinct, key=_reading_order))


def _reading_order(change: Change) -> tuple[str, int, int]:
    return change.location.file or "", change.location.line, change.location.column
