"""A place in a Stan program, which errors and the parsed program both refer to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """A place in the text as the user typed it. Lines and columns count from 1."""

    line: int
    column: int
    file: str | None = None  # An included file's name; None is the program itself.

    def __str__(self) -> str:
        place = f"line {self.line}, column {self.column}"
        return place if self.file is None else f"{place} of {self.file}"
