"""What can go wrong while Stan runs."""

import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
from pytest import approx

import stanmagic
from stanmagic.engine import console
from stanmagic.runtime import preload, progress

pytestmark = pytest.mark.once


def line_of(text, words):
    return next(number for number, line in enumerate(text.splitlines(), 1) if words in line)


def test_printing_on_every_step_is_capped(model, calm, capfd):
    fit = model("troubles").sample(calm | {"prints": 1}, seed=1)
    assert "Chain 4: mu is <b>" in fit.messages and "more lines, not kept" in fit.messages
    assert len(fit.messages) < 4 * 2 * console.MAX_PRINTED
    assert "mu is &lt;b&gt;" in fit._repr_html_() and len(fit._repr_html_()) < 20_000
    assert capfd.readouterr() == ("", "")


def test_a_quiet_program_has_no_messages(model, calm):
    assert model("troubles").sample(calm, seed=1, preset="quick").log.printed == ""


def test_warmup_rejections_are_counted_by_line_and_folded(model, program, calm):
    fit = model("troubles").sample(calm | {"fragile": 1}, seed=1, adapt_delta=0.95)
    zero = [each for each in fit.log.complaints if "Scale parameter is 0" in each.reason]
    assert {each.location.line for each in zero} == {line_of(program("troubles"), "y ~")}
    assert zero[0].count > 1 and zero[0].stage == "warmup"
    before, _, after = fit._repr_html_().rpartition("stanmagic-fold")
    assert "Scale parameter" not in before and "Scale parameter" in after


@pytest.mark.parametrize("comment", ["", "// Lines move,\n/* and nothing is built again. */\n"])
def test_a_failed_start_gives_stans_reason_once_with_the_line(program, calm, comment):
    text = comment + program("troubles")
    with pytest.raises(stanmagic.SamplingError) as error:
        stanmagic.Model(text).sample(calm | {"y": -1}, seed=1)
    message = str(error.value)
    assert message.count("Random variable is -1") == 1
    assert f"line {line_of(text, 'y ~')}," in message and "y ~ lognormal" in message
    assert "model.stan" not in message and error.value.finished == {}


def test_a_rejection_in_transformed_data_points_at_its_line(model, program, calm):
    where = line_of(program("troubles"), "reject(")
    with pytest.raises(stanmagic.SamplingError, match=f"length is negative: -1 .line {where},"):
        model("troubles").sample(calm | {"length": -1})


def test_one_chain_that_dies_is_named_and_the_rest_are_kept(model, calm, children_with, wait_for):
    model("troubles").build()
    killer = threading.Thread(target=lambda: wait_for(lambda: children_with("id=3"))[0].kill())
    killer.start()
    with pytest.raises(stanmagic.SamplingError, match=r"Chain 3 of 4 failed.*SIGKILL") as error:
        model("troubles").sample(calm | {"delay": 5000}, seed=1, iter_sampling=500, metric="diag_e")
    killer.join()
    assert list(error.value.finished) == [1, 2, 4]
    assert len(error.value.finished[4]) == 500 and "mu" in error.value.finished[4]


def test_the_chains_that_are_left_of_a_prior_are_tables_too(children_with, wait_for):
    # The last prior is no distribution, so the draws come from NUTS. The loop keeps a chain alive.
    model = stanmagic.Model("""
        data { real y; }
        parameters { real mu; }
        model {
          real waste = 0;
          for (i in 1:5000) waste += sin(i);
          y ~ normal(mu, 1);
          mu ~ normal(0 * waste, 1);
          target += -square(mu);
        }
        generated quantities { real twice = 2 * mu; }
    """)
    model.sample({"y": 1}, prior_only=True, chains=1, iter_warmup=20, iter_sampling=5, quiet=True)
    killer = threading.Thread(target=lambda: wait_for(lambda: children_with("id=3"))[0].kill())
    killer.start()
    with pytest.raises(stanmagic.SamplingError, match="Chain 3 of 4 failed") as error:
        model.sample({"y": 1}, prior_only=True, seed=1, iter_sampling=500, metric="diag_e")
    killer.join()
    assert list(error.value.finished) == [1, 2, 4]
    table = error.value.finished[4]
    assert list(table.columns) == ["mu", "chain__", "draw__", "diverging__"]
    assert len(table) == 500 and (table["chain__"] == 3).all()


def test_declared_draws_too_large_for_memory_are_refused_at_once(model):
    data = {"y": np.zeros(100_000), "group": np.ones(100_000, int)}
    with pytest.raises(stanmagic.SamplingError, match=r"(?s)200,002 numbers.*GB of memory.*--thin"):
        model("group_means").sample(data, iter_sampling=10**6)


def test_a_size_that_only_stan_knows_is_refused_too(model, calm, children_with):
    with pytest.raises(stanmagic.SamplingError, match="GB of memory"):
        model("troubles").sample(calm | {"length": 100_000}, iter_sampling=10**6)
    assert not children_with("id=1")


@pytest.mark.parametrize(("limit", "status"), [(2, "warn"), (13, "pass")])
def test_tree_depth_is_judged_against_the_fits_own_limit(model, calm, limit, status):
    # Tiny steps that are never tuned make trees of depth 10 to 12.
    steps = {"iter_warmup": 0, "step_size": 0.001, "iter_sampling": 20, "inits": 0}
    fit = model("troubles").sample(calm, seed=1, max_treedepth=limit, chains=1, **steps)
    assert int(fit.idata["sample_stats"]["tree_depth"].max()) >= min(limit, 10)
    for checks in (fit.checks, stanmagic.check(fit.idata)):
        assert checks["treedepth"].status == status
        assert f"limit of {limit}" in checks["treedepth"].message


def test_an_overflow_in_generated_quantities_is_named_and_counted(model, calm):
    fit = model("troubles").sample(calm | {"log_rate": 20}, seed=1)
    lost = int(np.isnan(fit["count"]).sum())
    assert 0 < lost < 4000 and fit["count"].shape == (4, 1000)
    assert fit.checks["finite"].status == "fail"
    assert f"count ({lost:,} of 4,000 draws)" in fit.checks["finite"].message
    assert "poisson_log_rng" in fit.checks["finite"].message
    assert np.isnan(fit.summary().loc["count", "mean"])


def test_inits_and_thinning_reach_stan(model, calm):
    still = {"iter_warmup": 0, "step_size": 1e-9, "max_treedepth": 1, "iter_sampling": 10}
    starts = [{"mu": np.float64(1.25)}, {"mu": -0.5}]
    fit = model("troubles").sample(calm, chains=2, inits=starts, thin=3, **still)
    assert fit["mu"].values == approx(np.array([[1.25] * 4, [-0.5] * 4]), abs=1e-6)


class Recorder:
    def __init__(self):
        self.updates, self.closed = [], False

    def update(self, tasks):
        self.updates.append(tasks)

    def close(self):
        self.closed = True


def test_progress_follows_each_chain(model, schools):
    model("groups_centred").build()
    while preload.import_next():  # An import would take the place of some updates.
        pass
    recorder = Recorder()
    with progress.shown_on(lambda: recorder):
        fit = model("groups_centred").sample(schools, seed=1, iter_sampling=20_000, chains=2)
    bars = [task for task in recorder.updates[-1] if not task.traces]
    assert [task.label for task in bars] == ["Chain 1", "Chain 2"]
    details = [tasks[0].detail for tasks in recorder.updates]
    assert any("sampling" in detail and "left" in detail for detail in details)
    counted = int(details[-1].split(" · ")[-1].split()[0].replace(",", ""))
    assert 0 < counted <= fit.samples.diverging[0].sum()
    assert recorder.closed


def test_fits_in_the_users_threads_agree_and_import_nothing_ahead(model, calm, monkeypatch):
    alone = model("troubles").sample(calm, seed=1)
    monkeypatch.setattr(preload, "_waiting", deque(["this"]))
    with ThreadPoolExecutor(2) as pool:
        fits = list(pool.map(lambda _: model("troubles").sample(calm, seed=1), range(2)))
        assert not pool.submit(preload.import_next).result()
    assert all(fit["mu"].equals(alone["mu"]) for fit in fits) and preload.is_pending()


def test_a_broken_display_cannot_break_a_fit(model, calm):
    calls = []

    class Broken:
        def update(self, *_):
            calls.append(1)
            raise RuntimeError

        close = update

    with progress.shown_on(Broken):
        assert model("troubles").sample(calm | {"delay": 3000}, seed=1)["mu"].size == 4000
    assert calls


def test_reduce_sum_runs_on_several_threads(children_with):
    code = """
    functions {
      real part(array[] real y, int first, int last, real mu) { return normal_lpdf(y | mu, 1); }
    }
    data { int N; array[N] real y; }
    parameters { real mu; }
    model { target += reduce_sum(part, y, 1, mu); }
    """
    y = np.random.default_rng(0).normal(3, 1, 50_000)
    summed, most_threads, done = stanmagic.Model(code), [0], threading.Event()
    summed.start_build(threads=True).wait()

    def watch():
        while not done.wait(0.02):
            for child in children_with("num_threads=2"):
                with suppress(psutil.NoSuchProcess):
                    most_threads[0] = max(most_threads[0], child.num_threads())

    watcher = threading.Thread(target=watch)
    watcher.start()
    fit = summed.sample({"y": y}, threads_per_chain=2, chains=1, seed=1)
    done.set()
    watcher.join()
    assert float(fit["mu"].mean()) == approx(y.mean(), abs=0.001)
    assert most_threads[0] >= 2
