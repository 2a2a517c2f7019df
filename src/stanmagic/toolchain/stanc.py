"""Asks stanc, the Stan compiler, about a program, and puts its answers in the user's terms."""

import re
import textwrap
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from stanmagic.errors import CompileError, ToolchainError, did_you_mean
from stanmagic.lang import Location, Program
from stanmagic.lang.distributions import DISTRIBUTIONS
from stanmagic.lang.slips.index_zero import refuse_index_zero
from stanmagic.lang.upgrading.shadowed import refuse_shadowed_densities
from stanmagic.runtime import platforms, processes
from stanmagic.toolchain import discovery

_SOURCE_NAME = "model.stan"
_PLACE = re.compile(
    rf"'{re.escape(_SOURCE_NAME)}', line (\d+), column \d+(?: to (?:line \d+, )?column \d+)?"
)
_QUOTED_LINES = re.compile(r"^ +-{20,}\n.*?^ +-{20,}\n", re.MULTILINE | re.DOTALL)


class _Message(NamedTuple):
    text: str
    location: Location | None = None
    reason: str | None = None


def translate(text: str, folder: Path, *options: str) -> tuple[int, str]:
    """Write `text` as C++ to model.hpp in `folder`, and return stanc's exit code and output."""
    tools = discovery.require()
    (folder / _SOURCE_NAME).write_text(text, encoding="utf-8")
    # Never --O1: it can drop a `return;`, which silently changes the posterior.
    command = [str(tools.stanc), *options, _SOURCE_NAME]
    return processes.complete(command, folder, {**tools.env, "TERM": "dumb"})


def accepts(text: str) -> bool:
    """Return whether stanc finds no error in a text."""
    return _accepts(text, discovery.require().stanc)


@lru_cache(maxsize=64)
def _accepts(text: str, _stanc: Path) -> bool:
    """Ask stanc. The answer is cached, as programs that differ only in numbers share a text."""
    with processes.scratch() as folder:
        return translate(text, folder)[0] == 0


def check(program: Program, pedantic: bool = False) -> tuple[str, ...]:
    """Return stanc's warnings, or raise its error, at the lines that the user typed."""
    refuse_shadowed_densities(program)
    options = ["--warn-pedantic"] if pedantic else []
    with processes.scratch() as folder:
        code, output = translate(program.plain.text, folder, *options)
    messages = re.split(r"^(?=Warning|\w+ error)", output, flags=re.MULTILINE)
    messages = [text for text in messages if text.strip()]
    if code == 0:
        refuse_index_zero(program)
        return tuple(_reword(text, program).text for text in messages)
    errors = [
        _reword(text, program) for text in messages if not text.lstrip().startswith("Warning")
    ]
    if (crash := platforms.crash(code)) or not errors:
        how = crash.name if crash else f"exit code {code}"
        raise ToolchainError(
            f"Stan's compiler stopped with no reason given ({how}). "
            "Run %stan_doctor to check the installation."
        )
    raise CompileError(
        "\n".join(error.text for error in errors), errors[0].location, errors[0].reason
    )


def _reword(message: str, program: Program) -> _Message:
    """Return one of stanc's messages with the user's own line, an excerpt and any hint."""
    heading, _, body = message.partition("\n")
    place = _PLACE.search(heading)
    if place is None:
        return _Message(" ".join(message.split()))
    line = int(place[1])
    # Up to Stan 2.37, the message begins on the heading's line.
    first_words = heading[place.end() :].partition(":")[2].strip()
    body = f"{first_words}\n{textwrap.dedent(_QUOTED_LINES.sub('', body))}".strip()
    body = _PLACE.sub(lambda other: str(program.plain.locate(int(other[1]))), body)
    location = program.plain.locate(line)
    kind = heading.partition(" in ")[0]
    hint = _misspelt_distribution(body) + _unclosed_brace(program, line)
    text = f"{kind} at {location}:\n{program.excerpt(location)}\n{body}{hint}"
    return _Message(text, location, body + hint)


def _misspelt_distribution(body: str) -> str:
    match = re.search(r"""looking for distribution\s+["'](\w+)["']""", body)
    if match is None or match[1] in DISTRIBUTIONS:
        return ""
    return did_you_mean(match[1], sorted(DISTRIBUTIONS))


def _unclosed_brace(program: Program, line: int) -> str:
    """Return a hint or nothing. stanc notices only when the program ends."""
    tokens, opened = program.plain.text.splitlines(), []
    for at, token in enumerate(tokens, 1):
        if token == "{":
            opened.append(at)
        elif token == "}" and opened:
            opened.pop()
    if not opened or line < len(tokens):
        return ""
    return f"\nThe {{ at {program.plain.locate(opened[-1])} is never closed."
