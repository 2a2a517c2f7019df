"""The errors that stanmagic raises. Each says what is wrong, where, and what to do."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from stanmagic.location import Location


class StanError(Exception):
    """A problem that the user can act on."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback through our own code.
        return [f"\x1b[1;31m{type(self).__name__}\x1b[0m: {self}"]


class CompileError(StanError):
    """The Stan program is not valid, or could not be built.

    `location` is the place in the text as typed, or None if no one place is at fault. `reason` is
    what is wrong there, without the place or an excerpt.
    """

    def __init__(
        self, message: str, location: Location | None = None, reason: str | None = None
    ) -> None:
        super().__init__(message)
        self.location, self.reason = location, reason or message

    @classmethod
    def at(cls, location: Location | None, reason: str, excerpt: str = "") -> CompileError:
        message = f"At {location}: {reason}" if location else reason
        return cls(f"{message}\n{excerpt}" if excerpt else message, location, reason)


class DataError(StanError):
    """The data do not fit the program's data block."""


class SamplingError(StanError):
    """Stan could not finish.

    `finished` maps each chain that did finish (counted from 1) to its draws, as a DataFrame.
    """

    def __init__(self, message: str, finished: dict[int, Any] | None = None) -> None:
        super().__init__(message)
        self.finished = finished or {}


class ToolchainError(StanError):
    """CmdStan or its compiler is missing or does not work."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the likely spelling of `word`, with a leading space, or ""."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]}?" if close else ""
