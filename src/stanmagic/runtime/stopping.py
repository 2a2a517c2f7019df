"""Makes Stop (a KeyboardInterrupt) say one line, where Python would show a traceback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_on_stop: list[Callable[[], None]] = []


class Stopped(KeyboardInterrupt):
    """A KeyboardInterrupt that IPython shows as its message alone."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def on_stop(end_work: Callable[[], None]) -> None:
    """Have every Stop call `end_work`. It is for background work that nobody may be waiting on."""
    _on_stop.append(end_work)


@contextmanager
def stoppable() -> Iterator[None]:
    """Turn a KeyboardInterrupt into `Stopped`, once any work in the background has been ended."""
    try:
        yield
    except KeyboardInterrupt as stop:
        for end_work in _on_stop:
            end_work()
        if isinstance(stop, Stopped):
            raise
        raise Stopped("Stopped. Nothing is left running.") from None
