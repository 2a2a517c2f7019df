"""Builds in the background: started early, shared while they run, and cancelled when unwanted."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path

from stanmagic.runtime import progress
from stanmagic.runtime.processes import Cancelled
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
        self.result: Future[Path] = Future()
        if found := cache.lookup(compilation.name):
            self.result.set_result(found)
        else:
            threading.Thread(target=self._run, name="stan build", daemon=True).start()

    def _run(self) -> None:
        try:
            self.result.set_result(self._compilation.run())
        except Exception as error:
            self.result.set_exception(error)

    @property
    def failure(self) -> BaseException | None:
        """Why it failed, if it has. Being cancelled is no failure."""
        error = self.result.exception() if self.result.done() else None
        return None if isinstance(error, Cancelled) else error

    @property
    def is_active(self) -> bool:
        return not self.result.done() and not self._compilation.model_unwanted.is_set()

    def task(self) -> progress.Task:
        seconds = time.monotonic() - self._started
        return progress.Task("Building", f"{self._compilation.stage}, {seconds:.0f} s")

    def cancel(self, header_too: bool = False) -> None:
        self._compilation.model_unwanted.set()
        if header_too:
            self._compilation.all_unwanted.set()

    def wait(self, meanwhile: Callable[[], bool] = lambda: False) -> Path:
        """The executable. `meanwhile` says if it has more to do. Stop ends every build."""
        try:
            with progress.showing() as show:
                while not self.result.done():
                    show(lambda: [self.task()])
                    wait([self.result], timeout=0 if meanwhile() else 0.5)
        except KeyboardInterrupt:
            stop_all()
            raise
        return self.result.result()


def start(text: str, threads: bool = False) -> Build:
    compilation = Compilation(text, threads)
    with _lock:
        _running[:] = [build for build in _running if not build.result.done()]
        for build in _running:
            if build.name == compilation.name and build.is_active:
                return build
        _running.append(Build(compilation))
        return _running[-1]


def stop_all() -> None:
    with _lock:
        builds = list(_running)
    for build in builds:
        build.cancel(header_too=True)
    wait([build.result for build in builds], timeout=5)
