"""Answers a report's slow requests in another thread, so that a newer one can cancel them."""

import threading
from collections.abc import Callable
from contextlib import suppress

from stanmagic.engine import run
from stanmagic.runtime import progress
from stanmagic.runtime.processes import Cancelled


class Background:
    """Runs one job at a time. Each cancels the one before it."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._superseded = threading.Event()

    def start(self, job: Callable[[], None]) -> None:
        self.cancel()
        earlier, superseded = self._thread, threading.Event()

        def work() -> None:
            if earlier:
                earlier.join()
            progress.set_aside()
            with suppress(Cancelled), run.until(superseded):
                run.stop_if_unwanted()
                job()

        self._superseded = superseded
        self._thread = threading.Thread(target=work, name="stan report", daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        self._superseded.set()
