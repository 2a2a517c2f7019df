"""Answers a report's slow requests in another thread, so that a newer one can cancel them."""

import threading
from collections.abc import Callable
from contextlib import suppress

from stanmagic.runtime import cancellation, progress
from stanmagic.runtime.cancellation import Cancelled, CancelToken

_PATIENCE = 5  # Seconds that `stop` waits for a job to end.


class Background:
    """Runs one job at a time. Each cancels the one before it."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._token = CancelToken()
        self._unfinished: dict[CancelToken, Callable[[], None]] = {}

    def start(self, job: Callable[[], None], if_stopped: Callable[[], None] = lambda: None) -> None:
        """Begin the job. If `stop` ends it, and not a newer job, then `if_stopped` is called."""
        self.cancel()
        earlier, token = self._thread, CancelToken()

        def work() -> None:
            if earlier:
                earlier.join()
            with suppress(Cancelled), token.applied(), progress.unattended():
                cancellation.check()
                job()
                self._unfinished.pop(token, None)

        self._token, self._unfinished = token, {token: if_stopped}
        self._thread = threading.Thread(target=work, name="stan report", daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        self._token.cancel()

    def stop(self) -> None:
        """Cancel the job, and wait for it to end."""
        self.cancel()
        if self._thread:
            self._thread.join(_PATIENCE)
        if tell := self._unfinished.pop(self._token, None):
            tell()
