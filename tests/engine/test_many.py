"""Numbered tasks of a job that has nothing to do with Stan, in each placement."""

import os
import time

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from stanmagic import StanError
from stanmagic.engine.many.job import Wording, WorkerDied
from stanmagic.engine.many.task_loop import Placement, run_tasks
from stanmagic.runtime import progress

WORDING = Wording("Refitting", "fold")


class Job:
    def __init__(self, task):
        self.task, self.times_prepared = task, 0

    def prepare(self):
        self.times_prepared += 1

    def run(self, number):
        assert self.times_prepared == 1
        return self.task(number)


def results_of(task, numbers, placement, **options):
    results = {}
    run_tasks(Job(task), numbers, results.__setitem__, placement, WORDING, **options)
    return results


@pytest.fixture(params=["here", "workers", "dask"])
def placement(request, tmp_path):
    if request.param != "dask":
        yield Placement(workers=1 if request.param == "here" else 2)
        return
    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    )
    with cluster, Client(cluster) as client:
        yield Placement(executor=client)


def test_large_arrays_come_back_whole_and_a_stan_error_ends_the_run(placement):
    def draw(number):
        print("A task may print,", end="")
        return np.random.default_rng(number).normal(size=(1000, 500))

    def refuse(number):
        raise StanError("No fold can work.")

    results = results_of(draw, [7, 2, 4], placement)
    assert sorted(results) == [2, 4, 7]
    assert all(np.array_equal(array, draw(number)) for number, array in results.items())
    with pytest.raises(StanError, match=r"^No fold can work"):
        results_of(refuse, range(3), placement)


def test_a_dead_worker_costs_only_its_task():
    results = results_of(lambda n: os._exit(7) if n == 1 else n, range(4), Placement(workers=2))
    death = results.pop(1)
    assert isinstance(death, WorkerDied) and "exit code 7" in death.reason
    assert results == {0: 0, 2: 2, 3: 3}


def test_stop_ends_the_workers():
    def slow_but_for_the_first(number):
        time.sleep(600 * number)
        return os.getpid()

    pids = []

    def stop(number, pid):
        pids.append(pid)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_tasks(Job(slow_but_for_the_first), range(3), stop, Placement(workers=2), WORDING)
    assert not psutil.pid_exists(pids[0])


def test_progress_counts_earlier_tasks_and_failures():
    lines = []

    class Display:
        update = lines.extend

        def close(self):
            pass

    with progress.shown_on(Display):
        results_of(bool, [0], Placement(workers=1), quiet=True)
        assert lines == []
        results_of(bool, [0, 1], Placement(workers=1), n_earlier=3, is_failure=lambda ok: not ok)
    assert (lines[0].label, lines[0].detail) == ("Refitting", "3 / 5 folds · timing the first")
    assert lines[1].detail.startswith("4 / 5 folds · 1 failed")
