"""Group labels: what counts as the same label, their order, and how they are shown."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stanmagic.data.readings import Label

Array = NDArray[Any]
Path = tuple[Label, ...]  # A group's own label, after those of the groups it is nested in.

NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
# What `look_alikes` ignores: spaces, invisible marks, accents, and dots that start no decimals.
_SLIGHT_MARKS = re.compile(r"[\s\x00-\x1f\u0300-\u036f\u200b-\u200f\ufeff]|\.(?![0-9])")
DIGITS = re.compile(r"([0-9]{1,100})")


def is_one_to_n(labels: Sequence[Label]) -> bool:
    """Return whether the labels are just 1, 2, ... in order, as Stan's own indexes are."""
    return list(labels) == list(range(1, len(labels) + 1))


def to_label(value: object) -> Label:
    """Return a value as a label, which is the same whichever library or column type held it."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", str(value).strip())
    if value is pd.NaT or (isinstance(value, np.datetime64) and np.isnat(value)):
        return "NaT"
    if isinstance(value, np.timedelta64):
        return str(pd.Timedelta(value))
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating | Decimal):
        return int(value) if float(value).is_integer() else str(float(value))
    if isinstance(value, datetime | np.datetime64):
        moment = pd.Timestamp(value)
        return str(moment.date() if moment.time() == time() else moment)
    if isinstance(value, tuple):
        return "/".join(str(to_label(part)) for part in value)
    return str(value)


def natural_key(label: Label) -> tuple[object, ...]:
    """Return a sort key: numbers by value, then text with 2 before 10. No two labels tie."""
    if isinstance(label, int):
        return (0, label, "")
    if NUMBER.fullmatch(label):
        return (0, Decimal(label), label)
    pieces: list[Any] = DIGITS.split(label.casefold())
    pieces[1::2] = map(int, pieces[1::2])
    return (1, tuple(pieces), label)


def distinct(data: Array) -> tuple[Array, list[Label]]:
    """Return each element's place among the distinct labels (-1 if blank), and those labels."""
    codes, values = pd.factorize(data.ravel())
    if data.dtype.kind in "iu":  # Each is a label as it is.
        return codes.reshape(data.shape), values.tolist()
    places: dict[Label, int] = {}
    labels = map(to_label, values)
    merged = [-1 if label == "" else places.setdefault(label, len(places)) for label in labels]
    return np.array([*merged, -1])[codes].reshape(data.shape), list(places)


def recode(codes: Array, old: Iterable[object], new: Iterable[object]) -> Array:
    """Turn places in `old` into places in `new`, with -1 for a label that is not there."""
    places = {label: at for at, label in enumerate(new)}
    return np.array([*(places.get(label, -1) for label in old), -1])[codes]


def find_labels(labels: Sequence[Label], known: Sequence[Label]) -> Array:
    """Return each label's place in `known`, or -1.

    Where the label itself is not there, "2020" finds 2020 and True finds 1.
    """
    places = recode(np.arange(len(labels)), labels, known)
    if (places >= 0).all():
        return places
    retyped = [_untyped(label) for label in known]
    if len(set(retyped)) < len(retyped):
        return places
    others = recode(np.arange(len(labels)), map(_untyped, labels), retyped)
    return np.where(places >= 0, places, others)


def _untyped(label: Label) -> str:
    return {"True": "1", "False": "0"}.get(str(label), str(label))


def row_names(index: "pd.Index[Any]") -> list[Label]:
    """Return the values of a pandas index as labels."""
    if index.dtype.kind in "iu" and not index.hasnans:
        return index.tolist()
    return [row if type(row) is str else to_label(row) for row in index]


def nest(
    parents: Array, parent_paths: Sequence[Path], children: Array, child_labels: Sequence[Label]
) -> tuple[Array, list[Path], Array]:
    """Nest each row's child label in its parent group.

    Return each row's place among the paths that occur, those paths in order, and their parents.
    """
    width = max(len(child_labels), 1)
    known = (parents >= 0) & (children >= 0)
    codes = np.full(len(parents), -1)
    codes[known], pairs = pd.factorize((parents * width + children)[known], sort=True)
    above, inner = np.divmod(pairs, width)
    paths = [
        (*parent_paths[parent], child_labels[child])
        for parent, child in zip(above.tolist(), inner.tolist(), strict=True)
    ]
    return codes, paths, above


def path_labels(paths: Sequence[Path]) -> list[Label]:
    """Return a label for each path. Text is quoted where two would otherwise read the same."""
    depth = len(paths[0]) if paths else 1
    pattern = "/".join("%s" for _ in range(depth))
    labels: list[Label] = [path[0] if depth == 1 else pattern % path for path in paths]
    if len(set(map(str, labels))) == len(paths):
        return labels
    uses = Counter(map(str, labels))
    labels = [
        _quoted(path) if uses[str(label)] > 1 else label
        for path, label in zip(paths, labels, strict=True)
    ]
    return labels if len(set(map(str, labels))) == len(paths) else list(map(_quoted, paths))


def _quoted(path: Path) -> Label:
    if len(path) == 1 and isinstance(path[0], int):
        return path[0]
    return "/".join(json.dumps(part, ensure_ascii=False) for part in path)


def look_alikes(labels: Sequence[Label]) -> list[list[Label]]:
    """Return sets of labels that differ only by case, spaces, accents or dots, or as 1 and "1"."""
    if all(isinstance(label, int) for label in labels):
        return []
    keys = [_SLIGHT_MARKS.sub("", unicodedata.normalize("NFKD", str(x)).casefold()) for x in labels]
    counts, alike = Counter(keys), defaultdict(list)
    for key, label in zip(keys, labels, strict=True):
        if counts[key] > 1:
            alike[key].append(label)
    return list(alike.values())
