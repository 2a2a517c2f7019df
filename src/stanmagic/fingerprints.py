"""Tells whether a user's variable is as it was, without keeping a copy of it."""

import itertools
import os
import pickle
import weakref
import zlib
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any

# A checksum for each column of a dataframe, by name. Its index, or any other value, is under REST.
Fingerprint = Mapping[object, int]
REST = None
_MOST_BYTES = 500_000_000  # So that a huge dataframe holds up no fit for long.
_serials: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
_counter = itertools.count()


def fingerprint(value: Any) -> Fingerprint | None:
    """Return the value's fingerprint, or None if it is too large or cannot be read.

    That of a file's name also changes when the file does.
    """
    sink = _Checksum()
    try:
        if type(value).__name__ == "DataFrame":
            columns = {name: getattr(value[name], "array", value[name]) for name in value.columns}
            parts = {REST: getattr(value, "index", None), **columns}
            return {name: sink.of(part) for name, part in parts.items()}
        if isinstance(value, str | os.PathLike) and os.path.isfile(value):  # noqa: PTH113
            stat = os.stat(value)  # noqa: PTH116
            value = value, stat.st_size, stat.st_mtime_ns
        return {REST: sink.of(value)}
    except Exception:  # Pickling runs the code of the value's own class.
        return None


class _Checksum:
    """A file that keeps only the checksum of what is written to it."""

    def __init__(self) -> None:
        self._sum = self._size = 0

    def of(self, value: object) -> int:
        self._sum = 0
        pickler = _ContentPickler(self, protocol=5)
        pickler.fast = True  # Or equal values would differ by which of their parts are shared.
        pickler.dump(value)
        return self._sum

    def write(self, data: Any) -> None:
        raw = pickle.PickleBuffer(data).raw()
        self._size += len(raw)
        if self._size > _MOST_BYTES:
            raise OverflowError
        self._sum = zlib.crc32(raw, self._sum)


class _ContentPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        kind: Any = type(value)
        if isinstance(value, ModuleType):
            return str, (value.__name__,)
        if isinstance(value, FunctionType) and value.__module__ == "__main__":
            raise pickle.PicklingError("The user's own function may read anything.")
        # A model or a fit never changes, but what it has cached does.
        if kind.__module__.startswith(f"{__package__}.") and kind.__hash__ is object.__hash__:
            return int, (_serials.setdefault(value, next(_counter)),)
        return NotImplemented
