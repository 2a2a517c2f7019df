"""Runs tasks through a dask.distributed Client. Dask does all of the scheduling."""

import pickle
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from stanmagic.engine.many import pickling
from stanmagic.engine.many.job import TICK, Endings, Job, R, Wording, WorkerDied
from stanmagic.errors import StanError
from stanmagic.runtime import progress
from stanmagic.runtime.cancellation import CancelToken

_tokens: dict[str, CancelToken] = {}  # On a worker: by the id of the run.


def require_client(executor: object) -> None:
    """Raise unless `executor` is a Dask client, without importing Dask."""
    if not any(kind.__module__ == "distributed.client" for kind in type(executor).__mro__):
        raise StanError(
            f"executor is of type {type(executor).__name__}, but must be a dask.distributed "
            'Client, such as Client("tcp://host:8786"). For this machine\'s cores, use workers=.'
        )


def run_on_cluster(
    job: Job[R], numbers: Sequence[int], client: Any, wording: Wording
) -> Endings[R]:
    """Submit every task, and yield each as it ends. Closing the generator cancels the rest."""
    from distributed import as_completed

    if client.status != "running":
        raise StanError(f"The Dask client is {client.status}. Make a new one, and pass that.")
    run = uuid.uuid4().hex
    # A task, and not scattered data, so that Dask can make it again if its worker dies. Under a
    # name of its own, Dask sees the tasks as one group, and deals them out as workers come free.
    packed = client.submit(bytes, pickling.pack(job, wording), key=f"job-{run}")
    waiting: dict[Any, int] = {}
    try:
        for number in numbers:
            key = f"{wording.task}-{run}-{number}"
            future = client.submit(_run_task, packed, run, number, key=key, priority=-number)
            waiting[future] = number
        completed = as_completed(list(waiting), loop=client.loop)
        yield None
        while waiting:
            for future in completed.next_batch(block=False):
                yield waiting.pop(future), _result(future, wording)
            if client.status != "running":
                raise StanError("The connection to the Dask cluster was lost.")
            yield None
            time.sleep(TICK if waiting else 0)
    finally:
        if waiting and client.status == "running":
            with suppress(OSError, TimeoutError):
                client.cancel(list(waiting))
                # Dask's own cancelling ends no task that is running.
                client.run(_cancel_on_worker, run, on_error="ignore")


def _result(future: Any, wording: Wording) -> Any:
    from distributed import KilledWorker

    try:
        return pickle.loads(future.result())
    except KilledWorker:
        return WorkerDied("Each Dask worker that tried it died, perhaps for lack of memory.")
    except StanError as error:
        raise error from None
    except Exception as error:
        raise StanError(
            f"The Dask cluster could not run a {wording.task} ({type(error).__name__}: {error}). "
            "Check that it is up, and that its workers have this stanmagic and this version of "
            "Python."
        ) from None


@lru_cache(maxsize=2)
def _prepared_job(packed: bytes, _run: str) -> Job[Any]:
    job: Job[Any] = pickle.loads(packed)
    try:
        job.prepare()
    except StanError as error:
        raise StanError(f"A Dask worker could not build the program. {error}") from None
    return job


def _run_task(packed: bytes, run: str, number: int) -> bytes:
    """Run a task on a worker. We pickle its result, so that it arrives as a local one does."""
    with progress.silenced():
        job = _prepared_job(packed, run)
        with _token(run).applied():
            return pickle.dumps(job.run(number))


def _cancel_on_worker(run: str) -> None:
    _token(run).cancel()


def _token(run: str) -> CancelToken:
    return _tokens.setdefault(run, CancelToken())
