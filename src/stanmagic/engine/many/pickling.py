"""Pickles a job for a worker that has neither the notebook nor the user's own modules."""

import io
import random
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

from stanmagic.engine.many.job import Wording
from stanmagic.errors import StanError

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_users_module(module_name: str | None) -> bool:
    """Return whether a module is the user's own, which may change, and not a library."""
    name = module_name or ""
    if name == "__main__" or name not in sys.modules:
        return True
    file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
    if not isinstance(file, str) or name.partition(".")[0] == "stanmagic":
        return False
    return not file.startswith(_INSTALLED) and not re.search(r"(site|dist)-packages", file)


def _shared_states() -> list[Any]:
    """Return the global generators, which np.random.normal and random.gauss draw from."""
    return [vars(np.random.mtrand)["_rand"], vars(random)["_inst"]]


def _shared_state(index: int) -> Any:
    return _shared_states()[index]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # A SciPy distribution holds NumPy's shared state. A copy would escape each task's seed.
        for index, state in enumerate(_shared_states()):
            if value is state:
                return _shared_state, (index,)
        return super().reducer_override(value)


def pack(job: object, wording: Wording) -> bytes:
    """Return the job as bytes, with copies of any of the user's modules that it reads."""
    # A module of the user's that cannot be copied is left for the workers to import.
    with suppress(Exception), _users_modules_by_value():
        return _dumps(job)
    try:
        return _dumps(job)
    except Exception as error:
        raise StanError(
            f"{wording.users_code} reads something that cannot be sent to workers ({error}). Have "
            f"it read plain values, or pass workers=1 to run the {wording.task}s in this process."
        ) from None


def _dumps(job: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(job)
    return file.getvalue()


@contextmanager
def _users_modules_by_value() -> Iterator[None]:
    registered = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    modules = [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and name == module.__name__
        if name not in registered and is_users_module(name)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
