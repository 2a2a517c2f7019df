"""Puts a plain sentence, and a correction that stanc accepts, ahead of an error in a program."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stanmagic.errors import CompileError
from stanmagic.lang import Program
from stanmagic.lang.slips import Corrections, correct_slips
from stanmagic.toolchain import stanc

Reader = Callable[[str], Program]


@contextmanager
def explaining_slips(source: str, first_line: int, read: Reader) -> Iterator[None]:
    """Add advice to a CompileError from inside, if a known slip is on the line that it blames."""
    try:
        yield
    except CompileError as error:
        if error.location is None or error.location.file is not None:
            raise
        corrections, above = correct_slips(source), first_line - 1
        slips = corrections.for_error_on(error.location.line - above)
        if not slips:
            raise
        advice = list(dict.fromkeys(slip.sentence for slip in slips))
        lines = sorted({slip.line for slip in slips})
        blamed = {error.location.line, *(line + above for line in lines)}
        if all(slip.is_corrected for slip in slips) and _mends(corrections, blamed, read):
            for line in lines:
                advice.append(f"Write line {line + above} as:\n  {corrections.line(line).strip()}")
        message = "\n".join([*advice, "", str(error)])
        raise CompileError(message, error.location, error.reason) from None


def _mends(corrections: Corrections, lines: set[int], read: Reader) -> bool:
    """Return whether stanc finds no error on these lines of the corrected program."""
    try:
        stanc.check(read(corrections.code))
    except CompileError as error:
        place = error.location
        return place is not None and (place.file is not None or place.line not in lines)
    return True
