"""Holds what has been derived for a fit, so that the fit's own draws never change."""

import threading
from collections.abc import Mapping
from typing import Any

import xarray as xr

from stanmagic.derived.verification import DensityCheck

ArraysByName = dict[str, xr.DataArray]


class DerivedCache:
    """The density check and the derived arrays of one fit. Several threads may use it at once.

    Nothing is computed under its lock, so a thread that is cancelled or slow holds up no other.
    Two threads may then compute the same array. They get equal values, and the first is kept.
    """

    def __init__(self, check: DensityCheck | None = None, is_from_file: bool = False) -> None:
        self.check = check
        self.refusal = ""  # Why the check failed, if it did.
        self.is_from_file = is_from_file  # Then Stan runs only for what is asked for by name.
        self._groups: dict[str, ArraysByName] = {}
        self._lock = threading.Lock()

    def add(self, group: str, arrays: Mapping[str, xr.DataArray]) -> ArraysByName:
        """Store arrays under one of ArviZ's groups, and return all that the group now holds."""
        with self._lock:
            stored = self._groups.setdefault(group, {})
            for name, array in arrays.items():
                stored.setdefault(name, array.rename(name))
            return _copies(stored)

    def groups(self) -> dict[str, ArraysByName]:
        with self._lock:
            return {group: _copies(arrays) for group, arrays in self._groups.items() if arrays}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_groups": self.groups(), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())


def _copies(arrays: ArraysByName) -> ArraysByName:
    """Return copies that share their numbers, so a user who relabels one leaves the fit alone."""
    return {name: array.copy(deep=False) for name, array in arrays.items()}
