"""Sorts what a running CmdStan prints into progress, complaints, and the program's own text."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import IO

from stanmagic.engine.run_result import Complaint
from stanmagic.lang import BuildText

MAX_PRINTED = 20_000  # Characters kept from each chain.
_MAX_LINE = 2_000
_MAX_KINDS = 50

_ITERATION = re.compile(r"Iteration: +(\d+) / (\d+) \[.*\] +\((\w+)\)")
_PLACE = re.compile(r" ?\(in '\w+\.stan', line (\d+)[^)]*\)")
_PATH = re.compile(r"^Path \[\d+\] ?: ?")  # Pathfinder says which of its paths is speaking.
_ROUTINE = re.compile(
    r"Gradient evaluation took|1000 transitions using|Adjust your expectations|Elapsed Time:"
    r"|[\d.e+-]+ seconds \((Sampling|Total|Generated Quantities)\)|If this warning occurs"
    r"|but if this warning occurs|Stan can't start sampling|Error evaluating the log probability"
    r"|Try specifying initial values|Initialization (between|failed|from source failed)"
)
_ANNOUNCES_REJECTION = ("Informational Message:", "Rejecting initial value:")
_BAD_START = ("Log probability evaluates to log(0)", "Gradient evaluated at the initial value")


class Console:
    """The state of one CmdStan process, as far as its output tells."""

    def __init__(self, text: BuildText) -> None:
        self._text = text
        self._past_settings = False
        self._rejecting = False
        self._printed: list[str] = []
        self._characters_left = MAX_PRINTED
        self._lines_dropped = 0
        self.complaints: dict[tuple[object, ...], Complaint] = {}
        self.last_lines: deque[str] = deque(maxlen=6)
        self.phase = "start"
        self.iteration = 0
        self.iterations = 0
        self.failed_to_start = False
        self.fatal: Complaint | None = None  # A complaint that nothing has followed.
        self.converged = False

    def read(self, stream: IO[str]) -> None:
        """Read the process's output until it ends."""
        while line := stream.readline(_MAX_LINE):
            self._read_line(line.rstrip("\n"))

    def _read_line(self, line: str) -> None:
        words = _PATH.sub("", line.strip())
        if not words:
            self._past_settings = True  # CmdStan begins by repeating its settings.
            return
        self.fatal = None
        if match := _ITERATION.match(words):
            self.iteration, self.iterations = int(match[1]), int(match[2])
            self.phase = match[3].lower()
            return
        if not _ROUTINE.match(words):
            self.last_lines.append(words)
        self.failed_to_start |= words.startswith("Initialization failed")
        self.converged |= words.endswith("ELBO CONVERGED") or "Convergence detected" in words
        if words.startswith(_ANNOUNCES_REJECTION):
            self._rejecting = True
        elif words.startswith(("Exception: ", *_BAD_START)):
            self._complain(words)
        elif self._past_settings and not _ROUTINE.match(words):
            self._record_printed(line)

    def _complain(self, words: str) -> None:
        place = _PLACE.search(words)
        stage = self.phase if self._rejecting or self.phase == "start" else "output"
        self._rejecting = False
        location = self._text.locate(int(place[1])) if place else None
        complaint = self.fatal = Complaint(stage, self.tidy(words), location)
        if earlier := self.complaints.get(complaint.kind):
            self.complaints[complaint.kind] = replace(earlier, count=earlier.count + 1)
        elif len(self.complaints) < _MAX_KINDS:
            self.complaints[complaint.kind] = complaint

    def _record_printed(self, line: str) -> None:
        if self._characters_left > 0:
            self._printed.append(self.tidy(line) if _PLACE.search(line) else line)
            self._characters_left -= len(line) + 1
        else:
            self._lines_dropped += 1

    def tidy(self, message: str) -> str:
        """Return Stan's words without the names and places of a text that the user never saw."""
        message = _PLACE.sub("", message).replace("Exception: ", "")
        return self._text.restore(re.sub(r"model_model_namespace::\w+: ", "", message))

    @property
    def is_stuck(self) -> bool:
        """Whether the optimiser stopped making progress."""
        return any("Line search failed" in line for line in self.last_lines)

    @property
    def printed(self) -> list[str]:
        """The lines that the program itself printed, up to the limit."""
        more = (
            [f"... and {self._lines_dropped:,} more lines, not kept"] if self._lines_dropped else []
        )
        return self._printed + more


def merged_complaints(
    consoles: Iterable[Console], of_warmup: Iterable[Console] = ()
) -> tuple[Complaint, ...]:
    """Return the complaints of all these processes together.

    The output of `of_warmup` was thrown away, so complaints about that are left out.
    """
    earlier = [complaint for console in of_warmup for complaint in console.complaints.values()]
    complaints = [complaint for complaint in earlier if complaint.stage != "output"]
    for console in consoles:
        complaints += console.complaints.values()
    return count_by_kind(complaints)


def count_by_kind(complaints: Iterable[Complaint]) -> tuple[Complaint, ...]:
    """Return each kind once, with its total count, the most frequent first."""
    kinds: dict[tuple[object, ...], Complaint] = {}
    for complaint in complaints:
        first = kinds.get(complaint.kind, replace(complaint, count=0))
        kinds[complaint.kind] = replace(first, count=first.count + complaint.count)
    return tuple(sorted(kinds.values(), key=lambda complaint: -complaint.count))


def printed_text(consoles: Sequence[Console]) -> str:
    """Return what the program printed. If there are several chains, each line names its own."""
    return "\n".join(
        f"Chain {number}: {line}" if len(consoles) > 1 else line
        for number, console in enumerate(consoles, 1)
        for line in console.printed
    )
