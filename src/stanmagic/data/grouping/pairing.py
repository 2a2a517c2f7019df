"""Whether two lists of names are the same things, and in which order."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import takewhile

import numpy as np

from stanmagic.data.labels import Array, recode, to_label
from stanmagic.data.readings import Label

Words = tuple[str, ...]
_WORD = re.compile(r"\d+|[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])")
_ACCENT = re.compile("[\u0300-\u036f]")


def pairing(names: Sequence[Label], wanted: Sequence[Label]) -> Array | None:
    """Return the place in `names` of each of `wanted`, or None unless each is there once.

    Names are compared as written, then by their words, so that "New York" is new_york, and then
    without the words that a whole list shares, so that cost_bus and cost_car are bus and car.
    """
    if (places := exact_pairing(names, wanted)) is not None:
        return places
    keys, wanted_keys = [*map(words, names)], [*map(words, wanted)]
    for version in (keys, _stems(keys)):
        for other in (wanted_keys, _stems(wanted_keys)):
            if (places := _places(version, other)) is not None:
                return places
    return None


def exact_pairing(names: Sequence[Label], wanted: Sequence[Label]) -> Array | None:
    """Return what `pairing` does, but compare the names only as they are written."""
    keys, wanted_keys = ([str(to_label(label)) for label in labels] for labels in (names, wanted))
    return np.arange(len(keys)) if keys == wanted_keys else _places(keys, wanted_keys)


def is_any_misplaced(names: Sequence[Label], other: Sequence[Label]) -> bool:
    """Return whether some name is in both lists, at different places."""
    keys, other_keys = [*map(words, names)], [*map(words, other)]
    shared = set(keys) & set(other_keys)
    return any(a != b and {a, b} & shared for a, b in zip(keys, other_keys, strict=False))


def is_numbering(labels: Sequence[Label]) -> bool:
    """Return whether the labels are only the 0, 1, 2, ... that pandas gives by default."""
    return all(str(label) == str(at) for at, label in enumerate(labels))


def words(label: Label) -> Words:
    """Split a label into lower-case words and numbers, without accents or leading zeros."""
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", str(label))).removesuffix(".0")
    return tuple(word.casefold().lstrip("0") or "0" for word in _WORD.findall(text))


def _stems(names: list[Words]) -> list[Words]:
    """Return the names without the words that all of them start or end with."""
    start = _shared_start(names)
    end = _shared_start([name[start:][::-1] for name in names])
    return [name[start : len(name) - end] for name in names]


def _shared_start(names: list[Words]) -> int:
    return len([*takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False))])


def _places(names: Sequence[Hashable], wanted: Sequence[Hashable]) -> Array | None:
    counts = Counter(names)
    if len(set(wanted)) < len(wanted) or any(counts[key] != 1 for key in wanted):
        return None
    return recode(np.arange(len(wanted)), wanted, names)
