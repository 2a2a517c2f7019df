"""The DataTree that users get as `fit.idata`, and that is saved."""

import threading

import xarray as xr

from stanmagic.derived.derived_cache import DerivedCache
from stanmagic.draws.run_attributes import with_run_attributes
from stanmagic.draws.samples import Samples

_LOCK = threading.Lock()  # One for all fits, so that a fit can be pickled.


class ExportedTree:
    """A copy of a fit's tree that also has its run's attributes and its derived arrays.

    It is the same object each time, so a group that a user adds to it stays there.
    """

    def __init__(self, samples: Samples, cache: DerivedCache) -> None:
        self._tree, self._cache = with_run_attributes(samples.tree, samples.run), cache
        self._added: set[tuple[str, str]] = set()

    def current(self) -> xr.DataTree:
        """Return the tree, after adding whatever has been derived since the last call."""
        with _LOCK:
            for group, arrays in self._cache.groups().items():
                new = {n: array for n, array in arrays.items() if (group, n) not in self._added}
                if new:
                    earlier = self._tree.children.get(group, xr.DataTree()).to_dataset()
                    self._tree[group] = earlier.assign(new)
                    self._added |= {(group, name) for name in new}
        return self._tree
