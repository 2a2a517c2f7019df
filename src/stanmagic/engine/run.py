"""A run of Stan in the background, which can be watched, waited for and cancelled."""

import math
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import AbstractContextManager
from functools import partial, reduce
from typing import Any, Generic, Self, TypeVar

from stanmagic.engine.run_result import RunResult
from stanmagic.engine.workspace import Workspace
from stanmagic.errors import SamplingError
from stanmagic.runtime import cancellation, preload, progress, threads
from stanmagic.runtime.progress import Task

T = TypeVar("T")
_REDRAW = 0.2  # Seconds between updates of the progress.
_BETWEEN_IMPORTS = 0.01  # Seconds in which the run's own thread has Python to itself.


class StanRun(Generic[T]):
    """Some work in a workspace. It begins at once, and goes on in a thread of its own.

    It is cancelled together with the context that began it.
    """

    def __init__(
        self, work: Callable[[Workspace], T], workspace: AbstractContextManager[Workspace]
    ) -> None:
        self._token = cancellation.child_token()
        self._workspace: Workspace | None = None
        self._changes: list[Callable[[RunResult], RunResult]] = []
        try:
            self._future = threads.start(partial(self._carry_out, work, workspace), "stan run")
        except KeyboardInterrupt:  # The thread may have begun, and nobody will hold the run.
            self.cancel()
            raise

    def _carry_out(
        self, work: Callable[[Workspace], T], workspace: AbstractContextManager[Workspace]
    ) -> T:
        with self._token.applied(), workspace as self._workspace:
            return work(self._workspace)

    def then(self, change: Callable[[RunResult], RunResult]) -> Self:
        """Return this run, now with a change made to any draws that it hands back."""
        self._changes.append(change)
        return self

    def _changed(self, result: Any) -> Any:
        return reduce(lambda so_far, change: change(so_far), self._changes, result)

    @property
    def done(self) -> bool:
        """Whether it has ended, in any way. Its processes and its files are then gone."""
        return self._future.done()

    def progress(self) -> list[Task]:
        """Return a line for each of the processes that it is running, or last ran."""
        return self._workspace.progress() if self._workspace else []

    def so_far(
        self, most_draws: float = math.inf, most_elements: float = math.inf
    ) -> RunResult | None:
        """Return a copy of the chains' draws so far, or None if there are none.

        They outlast a cancel. For a quick look, they can be thinned to `most_draws` in each chain,
        and leave out any variable with more than `most_elements`.
        """
        so_far = self._workspace and self._workspace.so_far
        result = so_far(most_draws, most_elements) if so_far else None
        return result and self._changed(result)

    @property
    def has_draws(self) -> bool:
        """Whether `so_far` would return any."""
        return self.so_far(1, 1) is not None

    def cancel(self) -> None:
        """Ask it to end, and return at once. Unless it has finished, `wait` raises Cancelled."""
        self._token.cancel()

    def wait(self, more_progress: Callable[[], Sequence[Task]] = tuple) -> T:
        """Show its progress until it ends, and return its result or raise its error.

        A KeyboardInterrupt ends the run, and is raised once its processes are gone.
        """
        try:
            with progress.showing() as show:
                pause = _BETWEEN_IMPORTS if preload.is_pending() else _REDRAW
                while futures.wait([self._future], pause).not_done:
                    show(lambda: [*self.progress(), *more_progress()])
                    # A worker that runs one of many fits has no use for the report's modules.
                    may_import = self._workspace is not None and not self._workspace.is_one_of_many
                    pause = _BETWEEN_IMPORTS if may_import and preload.import_next() else _REDRAW
        except BaseException:
            self.cancel()
            futures.wait([self._future])
            raise
        try:
            result: T = self._changed(self._future.result())
        except SamplingError as error:
            error.finished = {chain: self._changed(own) for chain, own in error.finished.items()}
            raise
        return result
