"""The engine's interface: a run can be watched, waited for and cancelled."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from stanmagic import engine
from stanmagic.engine import Settings, stan_csv
from stanmagic.runtime import progress
from stanmagic.runtime.cancellation import Cancelled, CancelToken

ENDLESS = 10**9  # Iterations of Stan's own warmup, which takes them all.


@pytest.fixture
def start(model, calm):
    compiled, values = model("troubles").compiled(), model("troubles").bind(calm).values
    return lambda one_of_many=False, **options: compiled.start(
        values, Settings(1, metric="diag_e", **options), one_of_many
    )


def test_every_public_name_can_be_imported():
    assert all(getattr(engine, name) for name in engine.__all__)


def test_a_run_ends_unwatched_with_its_statistics_apart(start, wait_for):
    run = start(chains=2, iter_sampling=50)
    wait_for(lambda: run.done)
    result = run.wait()
    assert result.shape == result.draws["mu"].shape == (2, 50)
    assert not [name for name in (*result.draws, *result.stats) if name.endswith("__")]
    assert result.stats["diverging"].dtype == bool and result.stats["tree_depth"].dtype == np.int64
    in_turn = start(one_of_many=True, chains=2, iter_sampling=50).wait()
    assert np.array_equal(in_turn.draws["mu"], result.draws["mu"])


def test_each_run_has_its_own_progress_and_is_cancelled_alone(start, children_with, wait_for):
    first, second = start(chains=1, iter_warmup=ENDLESS), start(chains=2, iter_warmup=ENDLESS + 1)
    try:
        wait_for(lambda: len(children_with("num_warmup=100000000")) == 3)
        assert [task.label for task in first.progress()] == ["Chain 1"]
        assert [task.label for task in second.progress()] == ["Chain 1", "Chain 2"]
        first.cancel()
        with pytest.raises(Cancelled):
            first.wait()
        assert first.done and not children_with(f"num_warmup={ENDLESS}") and not second.done
    finally:
        for run in (first, second):
            run.cancel()
            with suppress(Cancelled):
                run.wait()


def test_a_run_is_cancelled_with_the_context_that_began_it(start, children_with):
    with CancelToken(timeout=0.3).applied(), pytest.raises(Cancelled):
        start(iter_warmup=ENDLESS).wait()
    assert not children_with(f"num_warmup={ENDLESS}")


def test_two_threads_show_their_progress_apart(start):
    both_shown = threading.Barrier(2, timeout=60)

    def lines_shown(chains):
        token, counts = CancelToken(), set()

        class Display(progress.TerminalDisplay):
            def update(self, tasks):
                if not counts:
                    both_shown.wait()
                counts.add(len(tasks))
                token.cancel()

        with token.applied(), progress.shown_on(Display), suppress(Cancelled):
            start(chains=chains, iter_warmup=ENDLESS).wait()
        return counts

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lines_shown, [1, 3])) == [{1}, {3}]


def test_draws_go_back_to_stan_with_the_first_index_fastest(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "draws.csv"
    draws = {"a": rng.normal(size=5), "m": rng.normal(size=(5, 2, 3))}
    stan_csv.write(path, draws)
    assert stan_csv.column_names(path)[:4] == ["a", "m.1.1", "m.2.1", "m.1.2"]
    assert all(np.array_equal(a[0], draws[name]) for name, a in stan_csv.read([path]).items())
