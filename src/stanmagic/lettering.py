"""Fits titles and labels to their room, without cutting a number or making two alike."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise

# What is kept or dropped as a whole: a number, a few letters, or one other character.
_PIECE = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*(?:e[+-]?\d+)?|[^\W\d_]{1,3}|.", re.S)
_WORD = re.compile(r"(?:\d,\d|[^ _\[,])*[ _\[,]?")


@dataclass(frozen=True)
class Font:
    size: int
    weight: float  # How much wider than the plain face.

    def width(self, text: str) -> float:
        """Return the longest line's width in pixels, allowing for a wide font in the reader's
        browser.
        """
        return self.size * self.weight * max(sum(map(_ems, line)) for line in text.split("\n"))


TICK, HEADING = Font(11, 1), Font(12, 1.13)
LINE = 15  # The height of a line of either, in pixels.


@cache
def _ems(letter: str) -> float:
    if letter in "MWmw@%…" or unicodedata.east_asian_width(letter) in "WF":
        return 1.0
    if letter in " iljtfrI.,:;'|!()[]-/":
        return 0.36
    return 0.76 if letter.isupper() or letter in "=+<>#&~" else 0.63


def fit(texts: Iterable[str], font: Font, room: float, lines: int = 1) -> dict[str, str]:
    """Return each text broken or shortened to at most `lines` lines, none wider than `room`."""
    distinct = sorted(set(texts))
    shared = [_shared_start(a, b) for a, b in pairwise(distinct)]
    fitted = {}
    for at, text in enumerate(distinct):
        if (whole := _within(text, font, room, lines)) is None:
            # Where it first differs from each of the others, given that they are sorted.
            forks = {*accumulate(shared[at:], min), *accumulate(reversed(shared[:at]), min)}
            whole = _shortened(text, forks, font, room, lines)
        fitted[text] = whole
    counts = Counter(fitted.values())
    for number, text in enumerate(distinct, 1):
        if counts[fitted[text]] > 1:  # They differ in more places than there is room for.
            tag = f" #{number}"
            fitted[text] = _shortened(text, set(), font, room - font.width(tag), lines) + tag
    return fitted


def widest_word(texts: Iterable[str], font: Font) -> float:
    """Return the least room in which `fit` breaks no word of these texts."""
    words = (word.rstrip() for text in texts for word in _WORD.findall(text))
    return max(map(font.width, words), default=0)


def _shared_start(a: str, b: str) -> int:
    """Return how many characters the two texts have in common at their start."""
    return next(
        (at for at, pair in enumerate(zip(a, b, strict=False)) if len(set(pair)) > 1), len(a)
    )


def _shortened(text: str, forks: set[int], font: Font, room: float, lines: int) -> str:
    """Return the text with ellipses in place of its least useful parts.

    It keeps the places in `forks`, which tell it from other texts, then both ends, then what lies
    nearest to those.
    """
    pieces = list(_PIECE.finditer(text))
    distinctive = [
        at for at, p in enumerate(pieces) if any(p.start() <= f < p.end() for f in forks)
    ]
    anchors = [*reversed(distinctive), 0, len(pieces) - 1]
    others = sorted(range(len(pieces)), key=lambda at: min(abs(at - anchor) for anchor in anchors))
    chosen: set[int] = set()
    best = "…"
    for at in dict.fromkeys([*anchors, *others]):
        parts = (p[0] if n in chosen or n == at else "…" for n, p in enumerate(pieces))
        if trial := _within(re.sub("…+", "…", "".join(parts)), font, room, lines):
            chosen.add(at)
            best = trial
        elif at not in anchors:
            break
    return best


def _within(text: str, font: Font, room: float, most_lines: int) -> str | None:
    """Return the text broken into lines, or None if it needs too many.

    A word is broken only if it is wider than a line.
    """
    if (width := font.width(text)) <= room:
        return text
    if width > room * most_lines:
        return None
    lines = [""]
    for part in _parts(text, font, room):
        if lines[-1] and font.width((lines[-1] + part).rstrip()) > room:
            lines.append("")
        lines[-1] += part
    return "\n".join(line.strip() for line in lines) if len(lines) <= most_lines else None


def _parts(text: str, font: Font, room: float) -> Iterable[str]:
    for word in _WORD.findall(text):
        if font.width(word.rstrip()) <= room:
            yield word
            continue
        for piece in _PIECE.findall(word):
            yield from [piece] if font.width(piece) <= room else piece
