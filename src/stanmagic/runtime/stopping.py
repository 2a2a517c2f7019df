"""Makes Stop (a KeyboardInterrupt) say one line, where Python would show a traceback."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NoReturn

_on_stop: list[Callable[[], None]] = []
_survivors: set[Future[Any]] = set()


class Stopped(KeyboardInterrupt):
    """A KeyboardInterrupt that IPython shows as its message alone."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def on_stop(end: Callable[[], None]) -> None:
    """Have every Stop call `end`. It is for background work that nobody may be waiting on."""
    _on_stop.insert(0, end)  # The higher layers come first, as they would start the rest again.


def survives_stop(work: Future[Any]) -> None:
    """Have every Stop say that this work, which it does not end, goes on."""
    _survivors.add(work)
    work.add_done_callback(_survivors.discard)


def end_work() -> None:
    """End the work that every Stop ends."""
    for end in _on_stop:
        end()


def stop(advice: str = "") -> NoReturn:
    """End the work that every Stop ends, and raise `Stopped` with any advice."""
    end_work()
    left = "Nothing is left running."
    if count := len(_survivors):
        runs = "A run in the background goes" if count == 1 else f"{count} background runs go"
        left = f"{runs} on. To end one, call its cancel()."
    raise Stopped(f"Stopped. {left} {advice}".rstrip()) from None


@contextmanager
def stoppable() -> Iterator[None]:
    """Turn a KeyboardInterrupt into `Stopped`, once any work in the background has been ended."""
    try:
        yield
    except Stopped:
        end_work()
        raise
    except KeyboardInterrupt:
        stop()
