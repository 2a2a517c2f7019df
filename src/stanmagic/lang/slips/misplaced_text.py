"""Slips in a program's outline: its blocks, its semicolons, and Python among the Stan."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import pairwise

from stanmagic.lang import statements as st
from stanmagic.lang.slips.slipped_text import Slip, SlippedText
from stanmagic.lang.spans import Span

_PYTHON = re.compile(
    r"(?:import|from) +\w|(?:[\w.]+ *= *)?%+[A-Za-z]|(?:\w+ *=|[\w.]+\()[^;{}]*$", re.ASCII
)


def find(text: SlippedText) -> Iterator[Slip]:
    for rule in (_outside_blocks, _block_names, _block_order, _semicolons, _wrong_block):
        yield from rule(text)


def _is_outside_blocks(text: SlippedText, offset: int) -> bool:
    return text.code.count("{", 0, offset) == text.code.count("}", 0, offset)


def _outside_blocks(text: SlippedText) -> Iterator[Slip]:
    depth = 0
    for match in text.matches(r"\S[^\r\n]*"):
        if depth == 0 and match[0].startswith("%%stan"):
            yield Slip(*match.span(), "A cell holds one program. Give this one a cell of its own.")
        elif depth == 0 and _PYTHON.match(match[0]):
            sentence = "This line is not Stan, and a %%stan cell holds nothing else."
            yield Slip(*match.span(), f"{sentence} Move it to a cell of its own.")
        elif depth == 0 and re.fullmatch(r"[^{}]*;\s*", match[0]):
            yield Slip(*match.span(), "This line is outside every block. Move it between braces.")
        depth += match[0].count("{") - match[0].count("}")


def _block_names(text: SlippedText) -> Iterator[Slip]:
    for match in text.matches(r"(?m)(?:^|\})[ \t]*([A-Za-z][A-Za-z_ ]{2,25}?):?\s*\{"):
        typed = " ".join(match[1].split())
        if typed in st.BLOCK_NAMES or not _is_outside_blocks(text, match.start(1)):
            continue
        if close := get_close_matches(typed.lower().replace("_", " "), st.BLOCK_NAMES, 1, 0.75):
            yield Slip(*match.span(1), f"This block is called {close[0]}.", close[0])
        elif typed.lower() in ("prior", "priors", "likelihood"):
            sentence = "The priors and the likelihood both go in the model block."
            yield Slip(*match.span(1), f"Stan has no block called {typed}. {sentence}")


def _block_order(text: SlippedText) -> Iterator[Slip]:
    named = [(block, block.name) for block in text.tree.blocks if block.name]
    for (_, above), (block, name) in pairwise(named):
        place = text.token_offsets(block.span.start)
        if name == above:
            yield Slip(*place, f"A program has one {name} block. Join the two.")
        elif st.BLOCK_NAMES.index(name) < st.BLOCK_NAMES.index(above):
            yield Slip(*place, f"Blocks have a fixed order. Move {name} above {above}.")


def _semicolons(text: SlippedText) -> Iterator[Slip]:
    """Find whole statements with no semicolon. stanc notices only at the next word."""
    seen = set()
    for statement, block, _ in text.statements():
        if not block or not isinstance(
            statement, st.Declare | st.Assign | st.Tilde | st.AddToTarget
        ):
            continue
        stop = statement.span.stop
        last, following = text.tokens[stop - 1], text.tokens[stop]
        is_next_statement = (
            following.kind == "name" and following.location.line > last.location.line
        )
        if stop not in seen and (following.text == "}" or is_next_statement):
            seen.add(stop)
            start, end = text.offsets(statement.span)
            unfinished = text.code[start:end].splitlines()[-1].strip()
            within = end, text.token_offsets(stop)[0]
            yield Slip(end, end, f"A ; is missing after {unfinished}.", ";", within)


def _wrong_block(text: SlippedText) -> Iterator[Slip]:
    for statement, block, _ in text.statements():
        if not isinstance(statement, st.Tilde) or block in ("model", "functions", None):
            continue
        sentence = "A line with ~ belongs in the model block."
        if block in ("generated quantities", "transformed data"):
            sentence += f" To draw a random value here, use = and {statement.value}_rng(...)."
        yield text.slip(Span(statement.span.start, statement.span.stop), sentence, None, statement)
