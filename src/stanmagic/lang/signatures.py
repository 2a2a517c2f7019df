"""Says whether Stan has a function of some name and argument types, and what it returns.

scripts/write_signatures.py writes the table. A line has names, a colon, and then for each argument
the types that it may have, where real2 is array[,] real. After > comes the result, where @1 is the
type of the first argument, made real.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from stanmagic.lang.built_ins import built_in
from stanmagic.lang.statements import StanType

TABLE = Path(__file__).with_name("signatures.txt")


def has_function(name: str) -> bool:
    return name in _lines_by_name()


def is_built_in(name: str, arguments: Sequence[StanType]) -> bool:
    """Return whether Stan has this very signature, so that a user's function cannot have it."""
    types = [f"{argument.base}{len(argument.array_sizes) or ''}" for argument in arguments]
    is_listed = any(count_promotions(types, allowed) == 0 for allowed, _ in _signatures(name))
    return is_listed or built_in(name).is_variadic


def result_of(name: str, types: Sequence[str]) -> str | None:
    """Return the type of a call's result in the table's notation, or None if no signature fits.

    As in Stan, the signature that promotes fewest integers wins.
    """
    fitting = [
        (count, result)
        for allowed, result in _signatures(name)
        if (count := count_promotions(types, allowed)) is not None
    ]
    if not fitting:
        return None
    result = min(fitting)[1]
    return types[int(result[1:]) - 1].replace("int", "real") if result[0] == "@" else result


def count_promotions(types: Sequence[str], allowed: Sequence[Sequence[str]]) -> int | None:
    """Return how many arguments must be made real to fit a signature, or None if they cannot."""
    if len(types) != len(allowed):
        return None
    unfit = [(t, choices) for t, choices in zip(types, allowed, strict=True) if t not in choices]
    fit_as_reals = all(t.replace("int", "real") in choices for t, choices in unfit)
    return len(unfit) if fit_as_reals else None


@cache
def _signatures(name: str) -> list[tuple[list[list[str]], str]]:
    """Return each signature of a function: the types allowed for each argument, and the result."""
    rows = map(str.split, _lines_by_name().get(name, ()))
    return [([types.split("|") for types in arguments], result) for *arguments, _, result in rows]


@cache
def _lines_by_name() -> dict[str, list[str]]:
    lines = defaultdict(list)
    for line in TABLE.read_text(encoding="utf-8").splitlines():
        names, _, signature = line.partition(":")
        for name in names.split():
            lines[name].append(signature)
    return dict(lines)
