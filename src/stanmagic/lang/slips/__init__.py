"""Finds the slips that people bring to Stan from Python, R and BUGS, and corrects those it can.

Only stanc can say whether a correction is valid, so whoever shows one tries it first.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from stanmagic.errors import CompileError
from stanmagic.lang.slips import foreign_calls, foreign_syntax, misplaced_text, operand_types
from stanmagic.lang.slips.slipped_text import Slip, SlippedText
from stanmagic.lang.tokens import NEWLINE

MOST_CHARACTERS = 200_000
_ROUNDS = 6  # One slip can hide another: the type of x is unknown until `float x` is corrected.


@dataclass(frozen=True)
class Explanation:
    """A slip in plain words. Lines count from 1, in the text that was given."""

    sentence: str
    line: int
    noticed_on: range  # The lines on which stanc may report it.
    is_corrected: bool


@dataclass(frozen=True)
class Corrections:
    """A program's slips, and its text with the certain corrections made, on the same lines."""

    code: str
    explanations: tuple[Explanation, ...] = ()

    def for_error_on(self, line: int) -> list[Explanation]:
        """Return the slips that may have caused an error on this line."""
        return [slip for slip in self.explanations if line in slip.noticed_on]

    def line(self, number: int) -> str:
        return NEWLINE.split(self.code)[number - 1]


def correct_slips(source: str) -> Corrections:
    """Return the slips in a program that stanc has refused."""
    code = source
    explanations: dict[Explanation, None] = {}
    for _ in range(_ROUNDS if len(source) <= MOST_CHARACTERS else 0):
        try:
            text = SlippedText(code)
        except CompileError:  # It is past a limit of nesting, and has its own message.
            break
        slips = _without_overlaps(sorted(_slips(text), key=lambda slip: (slip.start, slip.stop)))
        explanations |= dict.fromkeys(_explained(slip, text) for slip in slips)
        for slip in reversed(slips):
            if slip.correction is not None:
                code = code[: slip.start] + slip.correction + code[slip.stop :]
        if code == text.source:
            break
    return Corrections(code, tuple(explanations))


def _slips(text: SlippedText) -> Iterator[Slip]:
    for module in (misplaced_text, foreign_syntax, foreign_calls, operand_types):
        yield from module.find(text)


def _without_overlaps(slips: list[Slip]) -> list[Slip]:
    """Leave out each correction that overlaps an earlier one. The next round finds it again."""
    kept, end = [], -1
    for slip in slips:
        if slip.correction is None:
            kept.append(slip)
        elif slip.start > end:
            kept.append(slip)
            end = slip.stop
    return kept


def _explained(slip: Slip, text: SlippedText) -> Explanation:
    first, last = map(text.line_at, slip.within or (slip.start, slip.stop))
    line = text.line_at(slip.start)
    return Explanation(slip.sentence, line, range(first, last + 1), slip.correction is not None)
