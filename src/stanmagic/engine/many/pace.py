"""Says how far a job has come, and how long the rest will take."""

import time

from stanmagic.engine.many.job import Wording
from stanmagic.runtime import progress

_LONG_RUN = 300  # Seconds. A longer estimate goes into a log.
_SECONDS_TO_SETTLE = 20


class Pace:
    """A timer of whole tasks. Each worker's first includes its start-up, and is not counted."""

    def __init__(
        self, wording: Wording, n_left: int, n_earlier: int, n_workers: int, quiet: bool
    ) -> None:
        self._wording, self._total, self._n_workers = wording, n_earlier + n_left, n_workers
        self._left, self._failed = n_left, 0
        self._endings: list[float] = []
        self._may_log = not quiet

    def count(self, failed: bool) -> None:
        """Record that a task has ended. If much time is left, say so in a log, once."""
        self._endings.append(time.monotonic())
        self._left -= 1
        self._failed += failed
        seconds = self._seconds_left()
        is_settled = self._endings[-1] - self._endings[0] > _SECONDS_TO_SETTLE
        if self._may_log and is_settled and seconds is not None and seconds > _LONG_RUN:
            self._may_log = False
            others = f"{self._left:,} {self._wording.task}s"
            progress.log(f"At this pace the other {others} will take {progress.duration(seconds)}.")

    def _seconds_left(self) -> float | None:
        # Workers end their tasks in waves, so only whole waves are timed, and only the later half.
        n_waves = (len(self._endings) - 1) // self._n_workers
        if n_waves < 1:
            return None
        n_timed = -(-n_waves // 2) * self._n_workers
        return self._left * (self._endings[-1] - self._endings[-1 - n_timed]) / n_timed

    def lines(self) -> list[progress.Task]:
        """Return the job's one line of progress."""
        done = self._total - self._left
        parts = [f"{done:,} / {self._total:,} {self._wording.task}s"]
        parts += [f"{self._failed:,} failed"] if self._failed else []
        seconds = self._seconds_left()
        left = "timing the first" if seconds is None else f"{progress.duration(seconds)} left"
        detail = " · ".join([*parts, left])
        return [progress.Task(self._wording.activity, detail, done / self._total)]
