"""Answers a report's slow requests in another thread, so that a newer one can cancel them."""

import threading
from collections.abc import Callable
from contextlib import suppress

from stanmagic.runtime import cancellation, progress
from stanmagic.runtime.cancellation import Cancelled, CancelToken


class Background:
    """Runs one job at a time. Each cancels the one before it."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._token = CancelToken()

    def start(self, job: Callable[[], None]) -> None:
        self.cancel()
        earlier, token = self._thread, CancelToken()

        def work() -> None:
            if earlier:
                earlier.join()
            with suppress(Cancelled), token.applied(), progress.unattended():
                cancellation.check()
                job()

        self._token = token
        self._thread = threading.Thread(target=work, name="stan report", daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        self._token.cancel()
