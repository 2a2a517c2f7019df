"""What makes two runs the same study, in a form that is alike in every kernel.

A pickle will not do: it holds a cell's file name, line numbers, and the order of each set.
"""

import dis
import hashlib
import random
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from stanmagic.calibration.from_model import ModelGenerator
from stanmagic.calibration.study import Study
from stanmagic.checked_model import CheckedModel
from stanmagic.engine import is_users_module
from stanmagic.errors import StanError
from stanmagic.lang.tokens import scan

_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range)
_RANDOM = (np.random.RandomState, np.random.Generator, random.Random)


def identity(study: Study) -> dict[str, Any]:
    """Return what identifies a study, as plain data that JSON holds unchanged."""
    settings = asdict(study.settings) | {"thin_ranks": study.thin_ranks}
    settings["omit"] = [[pattern.pattern, pattern.flags] for pattern in study.omit]
    data = [sorted(values.items()) for values in (study.fixed, study.generator_data, study.labels)]
    return {
        "program": digest(study.model),
        "generator": digest(study.generator),
        "quantities": digest(study.quantities),
        "data": digest(data),
        "settings": settings,
    }


def digest(value: object) -> str:
    """Return a hash of any value. A user's function is hashed with the values that it reads."""
    try:
        return _Digests().of(value)
    except RecursionError:
        raise StanError(
            "The generator or a quantity reads an object that is nested too deeply to record in a "
            "checkpoint. Have it read only the numbers that it needs."
        ) from None


class _Digests:
    """Hashes values through their parts, and each object only once."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[object, str]] = {}  # Each is held, so its id is not reused.

    def of(self, value: Any) -> str:
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            value = value.item()
        if type(value) in _PLAIN:
            return _hashed(repr(value).encode())
        if id(value) not in self._done:
            self._done[id(value)] = value, "cycle"
            parts = "".join(self.of(part) for part in self._parts(value))
            self._done[id(value)] = value, _hashed(parts.encode())
        return self._done[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        match value:
            case CheckedModel():
                texts = [value.source, *value.program.included.values()]
                return [" ".join(token.text for token in scan(text).tokens) for text in texts]
            case ModelGenerator():
                return ["from the model", value.is_forward]
            case np.ndarray() if value.dtype.hasobject or value.dtype.kind == "T":
                return ["objects", value.tolist()]
            case np.ndarray():
                return ["array", value.dtype.str, value.shape, _hashed(value.tobytes())]
            case list() | tuple():
                return ["sequence", *value]
            case set() | frozenset():
                return ["set", *sorted(map(self.of, value))]
            case Mapping():
                return ["mapping", *value.items()]
            case FunctionType():
                return _function_parts(value)
            case CodeType():
                names = value.co_names, value.co_varnames, value.co_freevars
                return [value.co_code, value.co_exceptiontable, value.co_consts, names]
            case ModuleType():
                return ["module", value.__name__]
            case type():
                return _class_parts(value)
        return _object_parts(value)


def _hashed(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _function_parts(function: FunctionType) -> list[Any]:
    closed = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # Not yet assigned.
            closed.append(cell.cell_contents)
    # A decorator copies __module__ to its wrapper, but the wrapper's globals stay its own.
    if not is_users_module(function.__globals__.get("__name__")):
        return [function.__module__, function.__qualname__, closed]
    codes = list(_with_nested(function.__code__))
    read = {
        step.argval: function.__globals__[step.argval]
        for code in codes
        for step in dis.get_instructions(code)
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__
    }
    used = [name for code in codes for name in code.co_names]
    from_modules = [
        {name: vars(module)[name] for name in used if name in vars(module)}
        for module in [*read.values(), *closed]
        if isinstance(module, ModuleType) and is_users_module(module.__name__)
    ]
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, closed, read, from_modules]


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _class_parts(kind: type) -> list[Any]:
    if not is_users_module(kind.__module__):
        return [kind.__module__, kind.__qualname__]
    members = {
        name: member
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc"))
    }
    return [kind.__qualname__, kind.__bases__, members]


def _object_parts(value: Any) -> list[Any]:
    kind = type(value)
    if isinstance(value, _RANDOM):  # A generator that used its state would have been refused.
        return [kind]
    if isinstance(value, property):
        return [value.fget]
    if hasattr(value, "__wrapped__"):  # A cached function, or a static method.
        return [kind, value.__wrapped__]
    if hasattr(kind, "to_numpy") and hasattr(value, "index") and hasattr(value, "axes"):
        return [kind, value.axes, value.to_numpy()]  # Equal pandas frames can be stored unalike.
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:  # A lock or an open file has no value to record.
        return [kind]
    parts = [reduced] if isinstance(reduced, str) else reduced
    return [list(part) if isinstance(part, Iterator) else part for part in parts]
