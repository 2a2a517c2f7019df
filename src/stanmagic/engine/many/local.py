"""Runs tasks on this machine's cores.

The workers are plain child processes. Unlike those of multiprocessing, they need no guard on a
script's main code, never fork a kernel's threads, and end with a kernel that is killed.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from stanmagic.engine.many import pickling, worker
from stanmagic.engine.many.job import TICK, Endings, Job, R, Wording, WorkerDied
from stanmagic.errors import StanError
from stanmagic.runtime import processes

_WORKER_BYTES = 300_000_000
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def default_workers(cores_per_task: int) -> int:
    """Return as many workers as the cores and the free memory allow."""
    by_cores = processes.cores() // cores_per_task
    return max(1, min(by_cores, processes.free_memory() // _WORKER_BYTES))


def run_locally(job: Job[R], numbers: Sequence[int], workers: int, wording: Wording) -> Endings[R]:
    """Yield each task as it ends, until closed. A single worker is this process itself."""
    packed = pickling.pack(job, wording) if workers > 1 else None
    job.prepare()  # Here first, so that a build shows its progress and the workers find it cached.
    yield None
    if packed is None:
        yield from ((number, job.run(number)) for number in numbers)
        return
    with processes.scratch() as folder:
        try:
            (folder / worker.JOB_FILE).write_bytes(packed)
        except OSError as error:
            advice = processes.full_disk_advice(folder.parent)
            raise StanError(f"The workers could not start: {error.strerror}. {advice}") from None
        yield from _Pool(folder, numbers).endings(min(workers, len(numbers)))


class _Pool:
    """Worker processes that share a queue of task numbers. Each is served by a thread."""

    def __init__(self, folder: Path, numbers: Sequence[int]) -> None:
        self._folder = folder
        self._command = [sys.executable, "-P", "-m", worker.__name__, str(folder)]
        self._env = _ONE_THREAD | dict(os.environ)
        self._env |= {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONUTF8": "1"}
        self._waiting = deque(numbers)
        self._ended: queue.SimpleQueue[tuple[int, WorkerDied | None]] = queue.SimpleQueue()
        self._processes: list[subprocess.Popen[str]] = []
        self._stopped = threading.Event()

    def endings(self, count: int) -> Endings[Any]:
        with ThreadPoolExecutor(count, "stan tasks") as threads:
            try:
                serving = [threads.submit(self._serve) for _ in range(count)]
                while not all(server.done() for server in serving) or not self._ended.empty():
                    try:
                        number, death = self._ended.get(
                            timeout=TICK if self._waiting else TICK / 10
                        )
                    except queue.Empty:
                        yield None
                    else:
                        yield number, death or self._take_result(number)
            finally:
                self._stopped.set()
                for process in list(self._processes):
                    processes.kill(process)
        for server in serving:
            server.result()

    def _take_result(self, number: int) -> Any:
        path = worker.answer_file(self._folder, number)
        result, error = pickle.loads(path.read_bytes())
        path.unlink()
        if error is not None:
            raise error
        return result

    def _serve(self) -> None:
        """Keep one worker busy, and replace it if it dies."""
        while self._waiting and not self._stopped.is_set():
            with processes.child(self._command, Path.cwd(), self._env, subprocess.PIPE) as process:
                self._processes.append(process)
                while process.poll() is None and (number := self._next_number()) is not None:
                    self._ended.put((number, _run_in_worker(process, number)))
                with suppress(subprocess.TimeoutExpired, ValueError):
                    process.communicate(timeout=0 if self._stopped.is_set() else 5)

    def _next_number(self) -> int | None:
        with suppress(IndexError):
            return None if self._stopped.is_set() else self._waiting.popleft()
        return None


def _run_in_worker(process: subprocess.Popen[str], number: int) -> WorkerDied | None:
    """Have a worker do a task. Return None once its answer is in its file, or how it died."""
    assert process.stdin is not None and process.stdout is not None
    with suppress(OSError):  # It has died, and its output says why.
        os.write(process.stdin.fileno(), f"{number}\n".encode())
    last_line = ""
    for line in process.stdout:
        if line == f"{worker.MARK}\n":
            return None
        last_line = line.strip()[:500] or last_line
    why = f"Its last words were: {last_line}" if last_line else "Lack of memory is the usual cause."
    return WorkerDied(f"The worker process ended (exit code {process.wait()}). {why}")
