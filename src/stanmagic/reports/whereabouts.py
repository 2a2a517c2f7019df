"""The ways in which a new cell can get at a fit's data."""

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Holder:
    """An expression that gives the fit, such as `fits['north']`."""

    variable: str
    keys: tuple[object, ...] = ()
    is_run: bool = False

    def __str__(self) -> str:
        indexes = "".join(f"[{key!r}]" for key in self.keys)
        return f"{self.variable}{indexes}{'.wait()' if self.is_run else ''}"


@dataclass(frozen=True)
class Whereabouts:
    """Where a notebook keeps a fit, and whether the line that made it can be run again."""

    holders: tuple[Holder, ...] = ()  # The simplest first.
    changed: Set[str] | None = None  # What its line read that is no longer so. None if not known.
    has_magics: bool = False
    configured: Set[str] = frozenset()  # The run options to which %config gives a default.

    def shared_with(self, other: Self) -> Self:
        """Return the ways that are open in both."""
        holders = tuple(holder for holder in self.holders if holder in other.holders)
        changed = None
        if self.changed is not None and other.changed is not None:
            changed = self.changed | other.changed
        return replace(
            other, holders=holders, changed=changed, configured=self.configured | other.configured
        )
