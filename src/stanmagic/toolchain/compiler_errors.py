"""Reads a failed run of the C++ compiler or the linker."""

import re

from stanmagic.errors import ToolchainError
from stanmagic.runtime import platforms

_NO_MEMORY = re.compile(r"killed|out of memory|memory exhausted|cannot allocate|bad_alloc", re.I)
_NO_DISK = re.compile(r"no space left|not enough space|disk quota exceeded", re.I)
_KILLED_IN_A_SHELL = 137


class Refusal(Exception):
    """A failure of the compiler's own, after which another way of compiling may work."""

    def __init__(self, exit_code: int, output: str) -> None:
        lines = [line.strip()[:400] for line in output.splitlines() if line.strip()]
        errors = [line for line in lines if re.search("error|ld: ", line)] or lines[-5:]
        crash = platforms.crash(exit_code)
        self.lines = errors[:5] or [crash.name if crash else f"exit code {exit_code}"]
        super().__init__(self.lines[0])


def failure(exit_code: int, output: str) -> ToolchainError | Refusal:
    """Return a ToolchainError if memory or disk ran short, and otherwise a Refusal."""
    crash = platforms.crash(exit_code)
    was_killed = exit_code == _KILLED_IN_A_SHELL or (crash and crash.cause == "memory")
    if was_killed or _NO_MEMORY.search(output):
        return ToolchainError(
            "The C++ compiler was stopped, most likely for lack of memory: it needs about 2 GB. "
            "Your model is not at fault.\nClose other programs and notebooks, or ask for a larger "
            "server, and run the cell again."
        )
    if _NO_DISK.search(output):
        return ToolchainError(
            "The disk filled up while the model was being built. Your model is not at fault.\n"
            "Free some space (`stanmagic clean` in a terminal frees ours) and run the cell again."
        )
    return Refusal(exit_code, output)
