"""Converts frozen records to and from JSON, in which each is an object that names its kind."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any


@dataclass(frozen=True)
class TaggedRecords:
    """The kinds of record that one part of a file may hold, by the name that the file has."""

    kinds: Mapping[str, Callable[..., Any]]

    def pack(self, value: Any) -> Any:
        """Return the value for JSON. A field that is not compared is not saved either."""
        if is_dataclass(value):
            (tag,) = (tag for tag, kind in self.kinds.items() if type(value) is kind)
            saved = [field.name for field in fields(value) if field.compare]
            return {"is": tag, **{name: self.pack(getattr(value, name)) for name in saved}}
        # A long tuple of numbers is the commonest value by far, and needs no change.
        is_nested = isinstance(value, tuple) and value and not isinstance(value[0], int | float)
        return [*map(self.pack, value)] if is_nested else value

    def unpack(self, value: Any) -> Any:
        if isinstance(value, dict):
            parts = {name: self.unpack(part) for name, part in value.items() if name != "is"}
            return self.kinds[value["is"]](**parts)
        return tuple(map(self.unpack, value)) if isinstance(value, list) else value
