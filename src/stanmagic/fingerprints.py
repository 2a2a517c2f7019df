"""Tells whether a user's variable is as it was, without keeping a copy of it.

Only plain data have a fingerprint. A class, a function or a lazy frame may read anything.
"""

import datetime
import hashlib
import itertools
import os
import weakref
from collections.abc import Hashable, Mapping
from types import FunctionType, ModuleType
from typing import Any

# A digest for each column of a dataframe, by name. Its index, or any other value, is under REST.
Fingerprint = Mapping[object, Hashable]
REST = None
_LIBRARIES = ("math", "numpy", "pandas", "polars", __package__)
_FRAMES = ("DataFrame", "ResultTable")
_SCALARS = (type(None), bool, int, float, complex, range, datetime.date, datetime.timedelta)
_MOST_CELLS, _MOST_ITEMS = 50_000_000, 200_000  # So that huge data hold up no fit for long.
_serials: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
_counter = itertools.count()


class _NotPlainData(Exception):
    """The value may change in ways that cannot be seen, or is too large to read."""


def fingerprint(value: Any) -> Fingerprint | None:
    """Return the value's fingerprint, or None if it has none."""
    try:
        return _by_column(value) if type(value).__name__ in _FRAMES else {REST: _digest(value)}
    except (_NotPlainData, TypeError, RecursionError):  # pandas cannot hash a column of lists.
        return None


def file_fingerprint(path: str | os.PathLike[str]) -> Fingerprint:
    """Return a fingerprint that changes when the file is written or removed."""
    try:
        status = os.stat(os.path.expanduser(path))  # noqa: PTH111, PTH116
    except OSError:
        return {}
    return {REST: (status.st_ino, status.st_size, status.st_mtime_ns)}


def _require(is_readable: bool) -> None:
    if not is_readable:
        raise _NotPlainData


def _by_column(frame: Any) -> Fingerprint:
    _require(len(frame) * len(frame.columns) <= _MOST_CELLS)
    columns = {name: _digest(frame[name]) for name in frame.columns}
    return {REST: _digest(getattr(frame, "index", None)), **columns}


def _digest(value: Any) -> Hashable:
    kind: Any = type(value)
    library = kind.__module__.partition(".")[0]
    if isinstance(value, (*_SCALARS, str, os.PathLike)):
        return repr(value)
    if isinstance(value, list | tuple | dict):
        _require(len(value) <= _MOST_ITEMS)
        return hash(tuple(map(_digest, value.items() if isinstance(value, dict) else value)))
    if isinstance(value, ModuleType | FunctionType | type):
        name = value.__name__ if isinstance(value, ModuleType) else value.__module__
        _require(name.partition(".")[0] in _LIBRARIES)
        return id(value)
    if library == __package__ and kind.__hash__ is object.__hash__:
        # A fit or a model never changes, but a model reads its files again.
        texts = value.texts_on_disk() if hasattr(value, "texts_on_disk") else ()
        return _serials.setdefault(value, next(_counter)), hash(texts)
    if kind.__name__ in _FRAMES:
        return hash(tuple(_by_column(value).items()))
    return _digest_of_array(value, library)


def _digest_of_array(value: Any, library: str) -> Hashable:
    import numpy as np
    import pandas as pd

    if isinstance(value, np.generic | np.ufunc):
        return repr(value)
    if isinstance(value, pd.Series | pd.Index):
        hashes = pd.util.hash_pandas_object(value).to_numpy()
    elif isinstance(value, np.ndarray) and type(value) is np.ndarray:
        _require(value.size <= _MOST_CELLS)
        hashes = pd.util.hash_array(value.ravel())
    else:
        _require(library == "polars" and type(value).__name__ == "Series")
        hashes = value.hash().to_numpy()
    return repr(value.dtype), value.shape, hashlib.blake2b(hashes.tobytes()).digest()
