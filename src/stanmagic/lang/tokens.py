"""Splits Stan text into tokens, keeping all that lies between them so it can be put back."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

from stanmagic.errors import CompileError
from stanmagic.location import Location

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_EXPONENT = rf"[eE][+-]?{_DIGITS}"
_REAL = rf"(?:{_DIGITS}\.(?:{_DIGITS})?|\.{_DIGITS})(?:{_EXPONENT})?|{_DIGITS}{_EXPONENT}"
_LEXEMES = {
    "blank": r"[ \t\f\r\n]+|//[^\r\n]*|/\*(?s:.*?)\*/|\A\ufeff",
    "include": r"""\#include(?:[ \t\f\r\n]*(?:"[^"\r\n]*"|<[^>\r\n]*>)|[ \t\f\r\n]+\S+)""",
    "hash": r"\#[^\r\n]*",
    "name": r"(?:transformed[ \t\f]+(?:data|parameters)|generated[ \t\f]+quantities)\b"
    r"|[A-Za-z][A-Za-z0-9_]*",
    "imaginary": rf"(?:{_REAL}|{_DIGITS})i",
    "real": _REAL,
    "int": _DIGITS,
    "string": r'"[^"\r\n]*"',
    # `<-` is two tokens, as in current Stan: only the parser can tell it from "less than minus".
    "symbol": r"%/%|\.[*/]=?|\.\^|\|\||&&|[-+*/<>=!]=|/(?!\*)|[-+*^'%\\{}()\[\]<>,;|?:!~=]",
    "stray": r"/\*|(?s:.)",
}
_LEXEME = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _LEXEMES.items()))
NEWLINE = re.compile(r"\r\n|\r|\n")

_LOOKALIKES = {
    "“”„«»″": 'a straight double quote (")',
    "‘’′´`": "a straight quote (') for a transpose, or \" around text",
    "−–—‐‑": "a minus sign (-)",
    "×·∗⋅": "a star (*)",
    "÷": "a slash (/)",
    "∼˜～≈": "a tilde (~)",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "∣│": "a bar (|)",
    "ˆ": "a caret (^)",
    "²": "^2",
    "←": "=",
    "&": "&& for 'and'",
}
LONGEST_QUOTATION = 60  # In tokens.
_WIDEST_EXCERPT = 120


TokenKind = Literal["name", "int", "real", "imaginary", "string", "symbol", "include", "end"]


class Token(NamedTuple):
    kind: TokenKind
    text: str
    gap: str  # The spaces and comments before it, with `#` comments already written as `//`.
    location: Location


class Scan(NamedTuple):
    tokens: list[Token]  # The last is of kind "end", and holds the gap that ends the text.
    hash_comments: list[Location]


def scan(text: str, first_line: int = 1, file: str | None = None) -> Scan:
    """Return the tokens of one text. An #include line stays in the gap, and also gets a token."""
    scanned = Scan([], [])
    gap: list[str] = []
    line, line_start = first_line, int(text.startswith("\ufeff"))
    for match in _LEXEME.finditer(text):
        kind, lexeme = match.lastgroup or "", match.group()
        location = Location(line, match.start() - line_start + 1, file)
        if kind in ("blank", "include"):
            gap.append(lexeme)
            for newline in NEWLINE.finditer(lexeme):
                line, line_start = line + 1, match.start() + newline.end()
        if kind == "stray":
            raise CompileError.at(location, _explain(lexeme), excerpt(text, location, first_line))
        if kind == "hash":
            after_division = text.endswith("/", 0, match.start()) and not gap
            gap.append((" //" if after_division else "//") + lexeme[1:])
            scanned.hash_comments.append(location)
        elif kind == "include":
            name = lexeme.removeprefix("#include").strip()
            name = name[1:-1] if name[0] in '"<' else name
            scanned.tokens.append(Token("include", name, "", location))
        elif kind != "blank":
            scanned.tokens.append(Token(cast(TokenKind, kind), lexeme, "".join(gap), location))
            gap.clear()
    end = Location(line, len(text) - line_start + 1, file)
    scanned.tokens.append(Token("end", "", "".join(gap), end))
    return scanned


def blanked(text: str, *kinds: str) -> str:
    """Return the text with spaces in place of these kinds of lexeme. Its lines stay as they are."""

    def blank(match: re.Match[str]) -> str:
        return re.sub(r"[^\r\n]", " ", match[0]) if match.lastgroup in kinds else match[0]

    return _LEXEME.sub(blank, text)


def tokens_at(text: str, location: Location) -> list[Token]:
    """Return the tokens of text that we wrote, which an error will blame on `location`."""
    return [Token(kind, word, gap, location) for kind, word, gap, _ in scan(text).tokens[:-1]]


def _explain(stray: str) -> str:
    if stray == "/*":
        return "this comment is never closed. End it with */."
    if stray == '"':
        return 'this text is never closed. End it with a straight " on the same line.'
    name = unicodedata.name(stray, "control character").lower()
    shown = f"{stray} " if stray.isprintable() else ""
    curly = "curly quote: " if stray in "“”„‘’" else ""
    return f"Stan cannot read {shown}({curly}{name}, U+{ord(stray):04X}). {_remedy(stray, name)}"


def _remedy(stray: str, name: str) -> str:
    for lookalikes, plain in _LOOKALIKES.items():
        if stray in lookalikes:
            return f"Type {plain} instead."
    if stray.isspace():
        return "Type an ordinary space instead."
    if not stray.isprintable():
        return "It is invisible: delete it, or type the line again."
    if name.startswith("fullwidth") and (plain := unicodedata.normalize("NFKC", stray)).isascii():
        return f"Type {plain} instead."
    if name.startswith("greek") and stray.isalpha():
        spelt = name.split(" with ")[0].split()[-1].replace("lamda", "lambda")
        return f"Spell it out, as {spelt.title() if stray.isupper() else spelt}."
    if stray.isalpha() or stray in "._$":
        return "A name starts with a letter, and has only a-z, A-Z, digits and underscores."
    return "Delete it, or put it in a comment after //."


def excerpt(text: str, location: Location, first_line: int = 1) -> str:
    """Return the line of `text` at `location` with its number, and a caret under the column."""
    lines = NEWLINE.split(text.removeprefix("\ufeff"))
    index = min(max(location.line - first_line, 0), len(lines) - 1)
    before = lines[index][: location.column - 1].expandtabs(4)
    line = lines[index].expandtabs(4)
    start = 0 if len(before) < _WIDEST_EXCERPT else len(before) - _WIDEST_EXCERPT // 2
    number = str(index + first_line)
    return (
        f"{number} | {line[start : start + _WIDEST_EXCERPT]}\n"
        f"{' ' * len(number)} | {' ' * (len(before) - start)}^"
    )


def quote(tokens: Sequence[Token], start: int, stop: int) -> str:
    """Return tokens on one line with no comments, for a message. A long run is cut short."""
    shown = tokens[start : min(stop, start + LONGEST_QUOTATION)]
    text = "".join([" " + token.text if token.gap else token.text for token in shown]).strip()
    return text + " ..." if stop - start > LONGEST_QUOTATION else text
