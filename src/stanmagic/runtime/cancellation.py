"""The one way to call off work that is under way.

Whoever may want to end some work makes a `CancelToken`, and does the work within
`token.applied()`. Anything that takes long calls `check()` now and then. The token belongs to the
context, so it affects no other thread, except those begun with `threads.start`.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Cancelled(Exception):
    """The work was called off before it ended."""


class CancelToken:
    """A switch that any thread can use to cancel the work that it is applied to.

    It also counts as cancelled once its `parent` is, or after `timeout` seconds.
    """

    def __init__(self, parent: "CancelToken | None" = None, timeout: float | None = None) -> None:
        self._parent = parent
        self._deadline = time.monotonic() + (timeout or math.inf)

    def cancel(self) -> None:
        self._deadline = -math.inf

    @property
    def is_cancelled(self) -> bool:
        return time.monotonic() > self._deadline or bool(self._parent and self._parent.is_cancelled)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Make this the token that `check` reads, in place of any other."""
        earlier = _current.set(self)
        try:
            yield
        finally:
            _current.reset(earlier)


_current: ContextVar[CancelToken | None] = ContextVar("cancel_token", default=None)


def child_token(timeout: float | None = None) -> CancelToken:
    """Return a token for a part of the current work, which is cancelled if the whole is."""
    return CancelToken(_current.get(), timeout)


def check() -> None:
    """Raise `Cancelled` if the current work has been called off."""
    if (token := _current.get()) and token.is_cancelled:
        raise Cancelled
