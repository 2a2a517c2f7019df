"""Declarations as plain variables. A tuple is taken apart into its members, then put back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.errors import DataError
from stanmagic.lang import StanType


@dataclass(frozen=True)
class Variable:
    """A declared variable that is not a tuple, or one member of a tuple, such as `t.2`."""

    name: str
    type: StanType
    text: str

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def leading(self) -> str | None:
        """The name of the size of the first axis, if that size is a plain name."""
        return plain_name(self.type.shape[0]) if self.rank else None

    @property
    def is_int_array(self) -> bool:
        return self.type.scalar == "int" and self.rank > 0


def _members(name: str, declared: StanType) -> Iterator[tuple[str, StanType]]:
    """Yield a tuple's members, each with the tuple's array sizes in front of its own."""
    for number, member in enumerate(declared.members, 1):
        sizes = declared.array_sizes + member.array_sizes
        yield f"{name}.{number}", replace(member, array_sizes=sizes)


def flatten(name: str, declared: StanType, text: str) -> list[Variable]:
    """Return a variable for each member of a tuple, however nested, or else the one variable."""
    if declared.base != "tuple":
        return [Variable(name, declared, text)]
    return [leaf for part, kind in _members(name, declared) for leaf in flatten(part, kind, text)]


def split(name: str, declared: StanType, value: object) -> dict[str, object]:
    """Take a value apart into a value for each variable that `flatten` gives."""
    if declared.base != "tuple":
        return {name: value}
    leaves: dict[str, object] = {}
    for at, (part, kind) in enumerate(_members(name, declared)):
        picked = _pick(value, len(declared.array_sizes), at, len(declared.members))
        leaves |= split(part, kind, picked)
    return leaves


def _pick(value: object, depth: int, at: int, count: int) -> object:
    """Return member `at` of each tuple of `count` members, in an array of `depth` axes."""
    keys = [str(number + 1) for number in range(count)]
    if not depth and isinstance(value, Mapping) and sorted(map(str, value)) == sorted(keys):
        return {str(key): member for key, member in value.items()}[keys[at]]
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if depth and isinstance(value, list | tuple):
        return [_pick(item, depth - 1, at, count) for item in value]
    if isinstance(value, list | tuple) and len(value) == count:
        return value[at]
    wanted = "a list of tuples" if depth else "a tuple"
    raise DataError(f"give {wanted} of {count} members, as it is declared.")


def assemble(name: str, declared: StanType, values: Mapping[str, Any]) -> Any:
    """Put a declaration's value together from those of its variables. This undoes `split`."""
    if declared.base != "tuple":
        return values[name]
    members = [assemble(part, kind, values) for part, kind in _members(name, declared)]
    return _zipped(members, len(declared.array_sizes))


def _zipped(members: list[Any], depth: int) -> Any:
    if not depth:
        return tuple(item.item() if isinstance(item, np.generic) else item for item in members)
    return [_zipped(list(items), depth - 1) for items in zip(*members, strict=True)]
