"""Splits a magic's line into words, leaving Python expressions whole and as typed."""

import re

from stanmagic.errors import StanError

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_PIECE = re.compile(
    r"""  "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | `[^`]*` | \s+ | . """, re.X | re.S
)
_KEYWORDS = ("if", "else", "and", "or", "not", "in", "is")
_OPERATORS = "+-*/%<>=!&|^@,~"
_OPTION = re.compile(r"--[A-Za-z]")


def split(line: str) -> list[str]:
    """Return the line's words.

    `df y = np.log(a + 1) - b --seed 1` has four, and `#` starts a comment.
    """
    words: list[str] = []
    for word in _at_spaces(line):
        if words and _continues(words[-1], word):
            words[-1] += f" {word}"
        else:
            words.append(word)
    return words


def _at_spaces(line: str) -> list[str]:
    words = [""]
    expected: list[str] = []
    for piece in _PIECE.findall(line):
        if piece in ("'", '"', "`"):
            raise StanError(f"A {piece} is opened and never closed in: {line.strip()}")
        if piece == "#" and not expected and not words[-1]:
            break
        if piece in _CLOSERS:
            expected.append(_CLOSERS[piece])
        elif piece in _CLOSERS.values() and expected[-1:] != [piece]:
            raise StanError(f"A {piece} closes nothing in: {line.strip()}")
        elif piece in _CLOSERS.values():
            expected.pop()
        if piece.isspace() and not expected:
            words.append("")
        else:
            words[-1] += piece
    if expected:
        raise StanError(f"A {expected[-1]} is missing in: {line.strip()}")
    return [word for word in words if word]


def _continues(before: str, word: str) -> bool:
    """Return whether `word` belongs to the same expression or list as the word before it."""
    if is_option(word):
        return False
    if before.endswith(",") or word.startswith(",") or word == "=":
        return True
    if is_option(before) or "=" not in before:
        return word.startswith("=")
    ends_open = before[-1] in _OPERATORS or re.split(r"[ =]", before)[-1] in _KEYWORDS
    return ends_open or word[0] in _OPERATORS or word in _KEYWORDS


def is_option(word: str) -> bool:
    return _OPTION.match(word) is not None


def before_options(line: str) -> tuple[str, str]:
    """Return the text up to the first option, and the rest."""
    words = _at_spaces(line)
    first = next((at for at, word in enumerate(words) if is_option(word)), len(words))
    return " ".join(words[:first]), " ".join(words[first:])


def outside_quotes(text: str) -> str:
    """Return the text with a dot for each character that is in quotes or backticks."""
    return "".join(
        "." * len(piece) if _is_quoted(piece) else piece for piece in _PIECE.findall(text)
    )


def outside_brackets(text: str) -> str:
    """Return the text with a dot for each character that is in quotes or brackets."""
    kept, depth = [], 0
    for character in outside_quotes(text):
        depth += character in _CLOSERS
        kept.append("." if depth else character)
        depth -= depth > 0 and character in _CLOSERS.values()
    return "".join(kept)


def _is_quoted(piece: str) -> bool:
    return len(piece) > 1 and piece[0] in "'\"`"


def unquoted(word: str) -> str:
    is_quoted = len(word) > 1 and word[0] == word[-1] and word[0] in "'\"`"
    return word[1:-1] if is_quoted and word[0] not in word[1:-1] else word


def listed(word: str) -> list[str]:
    """Return the names in a list such as `day, "batch no", theta[1,2]`."""
    return [unquoted(item) for item in at_commas(word)]


def at_commas(word: str) -> list[str]:
    """Return the parts between the commas that are outside brackets and quotes, as typed."""
    items, depth = [""], 0
    for piece in _PIECE.findall(word):
        depth += (piece in ("[", "(")) - (piece in ("]", ")"))
        if piece == "," and depth == 0:
            items.append("")
        else:
            items[-1] += piece
    return [item.strip() for item in items if item.strip()]
