"""The same trials on local workers and on Dask, and what is left when either is killed."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from scipy import stats

import stanmagic
from stanmagic.calibrate import CalibrationStopped

PRIOR = stats.norm(0, 10)
SCRIPT = """
import sys, time
import numpy as np
import stanmagic

def generate(rng):
    time.sleep(0.05)
    alpha = rng.normal(0, 10, size=2)
    return {"alpha": alpha, "y": rng.normal(np.tile(alpha, 2))}

def run(program, checkpoint, **placement):
    return stanmagic.sbc(
        stanmagic.Model(program), generate, {"group": list("abab")}, checkpoint=checkpoint,
        n_sims=40, chains=1, iter_warmup=100, iter_sampling=200, seed=1, **placement
    )
"""


def with_shared_state(rng):
    print("A generator may print.")
    alpha = PRIOR.rvs(2)
    return {"alpha": alpha, "y": np.random.normal(np.tile(alpha, 2))}


def slow_in_trial_2(rng):
    trial = rng.bit_generator.seed_seq.spawn_key[0]
    return {"mu": rng.normal(), "y": rng.lognormal(), "delay": 10**9 * (trial == 2)}


def stored(path):
    return stanmagic.Calibration.load(path).n_ranked if path.exists() else 0


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture(scope="module")
def script_run():
    namespace = {"__name__": "__main__"}
    exec(SCRIPT, namespace)
    return namespace["run"]


@pytest.fixture(scope="module")
def undisturbed(script_run, program):
    return script_run(program("group_means"), None, workers=1)


def test_workers_give_the_same_table_even_from_numpys_shared_state(calibrate, same_table):
    before = np.random.get_state()[1].copy()
    quantities = {"total": lambda v: v["alpha"].sum()}
    one, two = (
        calibrate(with_shared_state, quantities=quantities, n_sims=8, workers=n) for n in (1, 2)
    )
    same_table(one, two)
    assert two.table["ground_truth"].is_unique and (np.random.get_state()[1] == before).all()


def test_what_cannot_be_sent_to_workers_runs_with_one(calibrate, generator):
    lock, generate = threading.Lock(), generator()

    def locked(rng):
        with lock:
            return generate(rng)

    with pytest.raises(stanmagic.StanError, match="pass workers=1"):
        calibrate(locked, workers=2)
    assert calibrate(locked).ok


@pytest.mark.once
def test_a_worker_that_dies_costs_one_trial(calibrate, generator):
    generate = generator()

    def fatal(rng):
        return os._exit(7) if rng.bit_generator.seed_seq.spawn_key[0] == 1 else generate(rng)

    result = calibrate(fatal, workers=2, n_sims=6)
    assert result.n_ranked == 5 and "exit code 7" in result.failures[0].reason


@pytest.fixture
def stop_in_trial_2(calibrate, model, calm, tmp_path, wait_for, children_with):
    """Press Stop during a fit that would never end. Returns the trials that were kept."""

    def run(n_finished, **placement):
        path = tmp_path / "stopped.jsonl"

        def press():
            try:
                wait_for(lambda: stored(path) == n_finished and children_with("method=sample"))
                return children_with("method=sample") + children_with("engine.many.worker")
            finally:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        with ThreadPoolExecutor(1) as pool, pytest.raises(CalibrationStopped) as stopped:
            pressed = pool.submit(press)
            calibrate(slow_in_trial_2, [calm], model("troubles"), checkpoint=path, **placement)
        wait_for(lambda: all(map(is_gone, pressed.result())), 20)
        return stopped.value.finished

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    yield run
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.once
@pytest.mark.parametrize(("workers", "trials"), [(1, {0, 1}), (2, {0, 1, 3})])
def test_stop_keeps_the_finished_trials_and_leaves_no_process(stop_in_trial_2, workers, trials):
    finished = stop_in_trial_2(len(trials), workers=workers)
    assert set(finished.table["trial"]) == trials and "unfinished" in finished.verdict


@pytest.mark.once
def test_a_killed_driver_leaves_no_process_and_resumes(
    script_run, undisturbed, program, same_table, tmp_path, wait_for
):
    path, code = tmp_path / "study.jsonl", program("group_means")
    command = [sys.executable, "-c", SCRIPT + "run(*sys.argv[1:], workers=2)", code, path]
    with subprocess.Popen(command) as driver:
        try:
            wait_for(lambda: stored(path) >= 3)
            children = psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.kill()
    wait_for(lambda: all(map(is_gone, children)), 20)
    assert len(children) > 2 and 3 <= stored(path) < 40
    same_table(script_run(code, path, workers=1), undisturbed)


@pytest.fixture
def client(tmp_path):
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=loopback,
            local_directory=tmp_path,
        ) as cluster,
        Client(cluster) as connected,
    ):
        yield connected


@pytest.mark.once
def test_dask_workers_with_their_own_homes_survive_a_kill(
    client, script_run, undisturbed, program, same_table, make_home, tmp_path, wait_for
):
    homes = [make_home(tmp_path / f"home-{name}") for name in range(2)]
    path = tmp_path / "study.jsonl"

    def move_in(dask_worker):
        os.environ["STANMAGIC_HOME"] = str(homes[dask_worker.name])

    def built():
        return [len(list(home.glob("*-cache/model-*"))) for home in homes]

    def kill_a_worker():
        pids = dict(client.run(lambda dask_worker: (dask_worker.name, os.getpid())).values())
        wait_for(lambda: stored(path) >= 3, 300)
        psutil.Process(pids[built().index(1)]).kill()
        return stored(path)

    client.register_worker_callbacks(move_in)
    with ThreadPoolExecutor(1) as pool:
        killed = pool.submit(kill_a_worker)
        result = script_run(program("group_means"), path, executor=client)
    assert killed.result() < 40 and built() == [1, 1]
    same_table(result, undisturbed)


@pytest.mark.once
def test_stop_ends_the_fits_on_dask_workers(client, stop_in_trial_2):
    assert set(stop_in_trial_2(2, executor=client, n_sims=3).table["trial"]) == {0, 1}
    assert client.submit(abs, -1).result() == 1
