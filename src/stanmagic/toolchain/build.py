"""Builds in the background: started early, shared while they run, and cancelled when unwanted."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Self

from stanmagic.runtime import cancellation, progress, stopping
from stanmagic.runtime.cancellation import Cancelled
from stanmagic.runtime.threads import start as start_thread
from stanmagic.toolchain import cache
from stanmagic.toolchain.compiler import Compilation

_running: list["Build"] = []
_lock = threading.Lock()


class Build:
    """An executable that is ready or on its way."""

    def __init__(self, compilation: Compilation) -> None:
        self.name, self.threads = compilation.name, compilation.threads
        self._compilation = compilation
        self._started = time.monotonic()
        self.is_awaited_in_background = False
        if path := cache.lookup(compilation.name):
            self.result: Future[Path] = Future()
            self.result.set_result(path)
        else:
            self.result = start_thread(compilation.run, "stan build")

    @property
    def failure(self) -> BaseException | None:
        """The error that it failed with, if any. Being cancelled is no failure."""
        error = self.result.exception() if self.result.done() else None
        return None if isinstance(error, Cancelled) else error

    @property
    def is_active(self) -> bool:
        """Whether it is still running, and has not been cancelled."""
        return not self.result.done() and not self._compilation.is_cancelled

    def task(self) -> progress.Task:
        """Return its line of progress."""
        seconds = time.monotonic() - self._started
        return progress.Task("Building", f"{self._compilation.stage}, {seconds:.0f} s")

    def cancel(self, header_too: bool = False) -> None:
        """Ask it to end, unless a run in the background needs it.

        A header that is being made is finished first, unless `header_too`.
        """
        if not self.is_awaited_in_background:
            self._compilation.cancel(header_too)

    def outlasting_stop(self) -> Self:
        """Return this build, which now goes on through a Stop and through edits to its model."""
        self.is_awaited_in_background = True
        return self

    def wait(self, meanwhile: Callable[[], bool] = lambda: False) -> Path:
        """Show its progress until it ends, and return the executable. Stop ends every build.

        `meanwhile` is called to use the time, and returns whether it has more to do.
        """
        try:
            with progress.showing() as show:
                while not self.result.done():
                    cancellation.check()
                    show(lambda: [self.task()])
                    wait([self.result], timeout=0 if meanwhile() else 0.5)
        except KeyboardInterrupt:
            stop_all()
            raise
        except Cancelled:
            self.is_awaited_in_background = False
            raise
        return self.result.result()


def start(text: str, threads: bool = False) -> Build:
    """Begin to build a program's text, or return the build of it that is under way."""
    compilation = Compilation(text, threads)
    with _lock:
        _running[:] = [build for build in _running if not build.result.done()]
        for build in _running:
            if build.name == compilation.name and build.is_active:
                return build
        _running.append(Build(compilation))
        return _running[-1]


def stop_all() -> None:
    """Cancel every build of this process, and wait up to five seconds for them to end."""
    with _lock:
        builds = [build for build in _running if not build.is_awaited_in_background]
    for build in builds:
        build.cancel(header_too=True)
    wait([build.result for build in builds], timeout=5)


stopping.on_stop(stop_all)
