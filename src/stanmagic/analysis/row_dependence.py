"""Which rows of the data a value depends on, and what follows when values meet."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from stanmagic.lang import Expression


class RowKind(Enum):
    """The ways in which a value can depend on the rows of the data."""

    FIXED = auto()  # On no row.
    COUNT = auto()  # It is the number of rows.
    COUNTER = auto()  # It is the number of the row that a loop is at.
    ROW = auto()  # On that row alone.
    ROWS = auto()  # It has an element for each row, and each depends on its own row alone.
    CARRIED = auto()  # On the rows that the loop has passed.
    SUMMARY = auto()  # On all rows, and it has no element for each.
    MIXED = auto()  # Not shown to be any of those.


@dataclass(frozen=True)
class RowDependence:
    """Which rows of the data a value depends on."""

    kind: RowKind = RowKind.FIXED
    axis: int = 0  # Along which the ROWS run.
    is_transposed: bool = False  # ROWS that lie across a row vector.
    loop: str = ""  # The counter, for COUNTER and ROW.
    cause: Expression | None = None  # Where it first came to depend on several rows.
    is_drawn: bool = False
    uses_training_summary: bool = False  # It uses a summary that can be taken from the fitted rows.
    uses_other_summary: bool = False  # It uses a summary of the data that cannot.

    def becoming(self, kind: RowKind, cause: Expression | None) -> "RowDependence":
        """Return it as a kind that depends on several rows, and remember the first cause."""
        uses_other_summary = self.uses_other_summary or not self.is_drawn
        return replace(
            self,
            kind=kind,
            loop="",
            cause=self.cause or cause,
            uses_other_summary=uses_other_summary,
        )


FIXED = RowDependence()


def with_marks(dependence: RowDependence, others: Iterable[RowDependence]) -> RowDependence:
    """Return the dependence, with the cause, randomness and summaries of the others added."""
    every = [dependence, *others]
    return replace(
        dependence,
        cause=next((part.cause for part in every if part.cause), None),
        is_drawn=any(part.is_drawn for part in every),
        uses_training_summary=any(part.uses_training_summary for part in every),
        uses_other_summary=any(part.uses_other_summary for part in every),
    )


def joined(parts: Iterable[RowDependence], cause: Expression | None) -> RowDependence:
    """Return the dependence of something computed from `parts`, element by element."""
    parts = list(parts)
    moving = [part for part in parts if part.kind is not RowKind.FIXED]
    marks, kinds = with_marks(FIXED, parts), {part.kind for part in moving}
    if len({(part.kind, part.axis, part.loop) for part in moving}) < 2:
        return with_marks(moving[0], parts) if moving else marks
    if RowKind.CARRIED in kinds and not kinds & {RowKind.ROWS, RowKind.MIXED}:
        return replace(marks, kind=RowKind.CARRIED)
    return marks.becoming(RowKind.MIXED, cause)
