"""The one loop that runs a job's tasks, wherever they are placed, and shows their progress."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from stanmagic import options
from stanmagic.engine.many import cluster, local
from stanmagic.engine.many.job import Job, R, Wording, WorkerDied
from stanmagic.engine.many.pace import Pace
from stanmagic.errors import StanError
from stanmagic.runtime import cancellation, progress

_REDRAW = 0.5  # Seconds.


@dataclass(frozen=True)
class Placement:
    """Where tasks run: the user's `workers` or `executor`. One worker is this process itself."""

    workers: int | None = None
    executor: Any = None

    def __post_init__(self) -> None:
        chosen = options.given_options(options.PLACEMENT, vars(self))
        options.require_valid(options.PLACEMENT, chosen)
        if self.executor is not None:
            cluster.require_client(self.executor)
        if self.executor is not None and self.workers is not None:
            raise StanError("Give workers= or executor=, not both. A cluster has its own workers.")


def run_tasks(
    job: Job[R],
    numbers: Sequence[int],
    keep: Callable[[int, R | WorkerDied], None],
    placement: Placement,
    wording: Wording,
    *,
    is_failure: Callable[[R], bool] = lambda _: False,
    n_earlier: int = 0,
    cores_per_task: int = 1,
    quiet: bool = False,
) -> None:
    """Run each task of `numbers`, and call `keep` with its number and result as it ends.

    Stop, or an exception from `keep`, ends the tasks that are running and is then raised.
    `is_failure` and `n_earlier`, the tasks that an earlier run did, only affect the progress line.
    """
    if not numbers:
        return
    if placement.executor is None:
        workers = placement.workers or local.default_workers(cores_per_task)
        endings = local.run_locally(job, numbers, workers, wording)
    else:
        endings = cluster.run_on_cluster(job, numbers, placement.executor, wording)
    with progress.silenced(quiet), closing(endings), progress.showing() as show:
        next(endings)  # The builds come before the first tick, and are no guide to the pace.
        if placement.executor is not None:
            workers = max(1, sum(placement.executor.nthreads().values()))
        pace, last_shown = Pace(wording, len(numbers), n_earlier, workers, quiet), 0.0
        show(pace.lines)
        for ending in endings:
            cancellation.check()
            if ending is not None:
                number, result = ending
                keep(number, result)
                pace.count(isinstance(result, WorkerDied) or is_failure(result))
            if time.monotonic() - last_shown > _REDRAW:
                show(pace.lines)
                last_shown = time.monotonic()
