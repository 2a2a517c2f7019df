"""The phrases that messages about data share."""

import json
from collections.abc import Sequence
from keyword import iskeyword

import numpy as np

LISTED = 5
LONGEST_VALUE = 60


def listing(items: Sequence[object], total: int | None = None) -> str:
    """Join items as `a, b and c`, cut short when there are many."""
    words = [str(item) for item in items[:LISTED]]
    hidden = (len(items) if total is None else total) - len(words)
    if hidden:
        words.append(f"{hidden:,} more")
    return joined(words)


def joined(words: Sequence[str]) -> str:
    """Join all the words as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def shown(value: object) -> str:
    """Write one value as a user would type it, so that text and numbers look different."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value)
    return text if len(text) <= LONGEST_VALUE else text[:LONGEST_VALUE] + "..."


def shown_all(values: Sequence[object]) -> str:
    """Write a list of values as a user would type them, cut short when there are many."""
    return listing([shown(value) for value in values[:LISTED]], len(values))


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in "1 row" and "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def plain_number(value: float, digits: int = 4, keep_zeros: bool = False) -> str:
    """Write a number to so many digits, but a large one in full: 13330, and not 1.333e+04."""
    text = f"{value:z{'#' * keep_zeros}.{digits}g}".rstrip(".")
    return f"{value:.0f}" if "e+" in text and abs(value) < 1e15 else text


def shape_words(shape: Sequence[object]) -> str:
    if len(shape) < 2:
        return f"length {shape[0]}" if shape else "a single value"
    return "shape " + " x ".join(map(str, shape))


def in_expression(column: str) -> str:
    """Write a column's name as the magic's line needs it: in backticks, unless it is plain."""
    return column if column.isidentifier() and not iskeyword(column) else f"`{column}`"


def option(name: str, value: str) -> str:
    """Write an option that takes names, in the magic's spelling and in Python's."""
    return f'--{name.replace("_", "-")} {in_expression(value)} (in Python, {name}=["{value}"])'


def misread_file_advice(names: Sequence[str]) -> str:
    """Return advice if the column names show a file read with the wrong settings, or ""."""
    for mark in ";\t":
        if len(names) == 1 and mark in names[0]:
            return f"The only column is {shown(names[0])}: read the file with sep={shown(mark)}."
    if "Unnamed: 1" in names:
        return (
            f"The columns are {shown_all(names)}. If the file has lines above its header, read it "
            "with skiprows=."
        )
    return ""


def say_which_column(name: str, column: str) -> str:
    return (
        f"Say which column to use: {name}={in_expression(column)} "
        f'(in Python, columns={{"{name}": {shown(column)}}}).'
    )
