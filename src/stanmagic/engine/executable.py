"""What it takes to run a built program, and to put its messages in the user's terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stanmagic.engine.settings import Settings
from stanmagic.lang import BuildText, Program


@dataclass(frozen=True, eq=False)
class Executable:
    """A built program on disk. `Compiled` adds the ways to run it."""

    path: Path
    env: Mapping[str, str] = field(repr=False)  # In which it finds its libraries.
    text: BuildText  # What it was built from.
    program: Program  # As the user wrote it, but for any aliases.
    # Returns the parameters that have no prior. It is only asked if one runs away to infinity.
    without_prior: Callable[[], Sequence[str]] = tuple

    def for_data(self, data: Mapping[str, Any], settings: Settings) -> "Executable":
        """Return the build to run on these data. Only a rewritten one may hand over to another."""
        return self
