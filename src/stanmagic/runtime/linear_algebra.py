"""Makes NumPy's linear algebra give the same digits on any number of cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_thread_pools = cache(ThreadpoolController)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep linear algebra to one thread. With more, its rounding would depend on the cores."""
    with _lock, _thread_pools().limit(limits=1, user_api="blas"):
        yield
