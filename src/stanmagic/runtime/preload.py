"""Slow imports, done one at a time whenever there is something else to wait for.

They stay in the kernel's own thread: in another, they could race with an import of the user's.
"""

import sys
import threading
from collections import deque
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec

# Where Dask is installed, xarray imports it with its first array.
_waiting = deque(
    [
        "numpy",
        "pandas",
        "xarray",
        "scipy.fft",
        "stanmagic.fitting.sampling",
        "stanmagic.fit",
        "dask.array",
    ]
)


def add(*modules: str) -> None:
    """Add modules to those that are waiting to be imported."""
    _waiting.extend(name for name in modules if name not in sys.modules and name not in _waiting)


def is_pending() -> bool:
    """Return whether any module is waiting, and this is the thread that may import it."""
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and any(name not in sys.modules for name in _waiting)


def import_next() -> bool:
    """Import the next module that is waiting, and return whether any are left."""
    while is_pending():
        name = _waiting.popleft()
        if name not in sys.modules and find_spec(name.partition(".")[0]):
            # Whoever needs a broken module will get its error then.
            with suppress(Exception):
                import_module(name)
            break
    return is_pending()
