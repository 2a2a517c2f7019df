"""Makes Stop say one line, where Python would show a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class Stopped(KeyboardInterrupt):
    def _render_traceback_(self) -> list[str]:
        return [str(self)]


@contextmanager
def stoppable() -> Iterator[None]:
    """Turn Stop into `Stopped`, once any build in the background has been ended too."""
    try:
        yield
    except KeyboardInterrupt as stop:
        from stanmagic.toolchain import build

        build.stop_all()
        if isinstance(stop, Stopped):
            raise
        raise Stopped("Stopped. Nothing is left running.") from None
