"""What NumPy computes in Stan's place, against Stan's replay at every draw."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic.analysis import graph_of
from stanmagic.criticism.loo_pit import loo_pit
from stanmagic.derived.derived_cache import DerivedCache
from stanmagic.derived.in_numpy import against_stan, array_functions, lazy_arrays
from stanmagic.derived.replay_runs import Replayer
from stanmagic.transforms.replay_outputs import Quantity

pytestmark = pytest.mark.once
N = 120
REALS = ["by_loop", "shared", "summed", "slopes", "branch", "called", "shuffled", "lagged", "whole"]
FOLLOWED = [*REALS, "saved", "grid", "counts", "valued"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Treat a small fit as a large one is treated: lazily, and in several blocks."""
    monkeypatch.setattr(against_stan, "FEWEST_NUMBERS", 0)
    monkeypatch.setattr(lazy_arrays, "_MOST_WORK_AHEAD", 2000)
    monkeypatch.setattr("stanmagic.stats.row_draws.BLOCK_NUMBERS", 10_000)


@pytest.fixture
def stan_runs(monkeypatch):
    """The number of draws in each run of Stan's replay."""
    counts, run = [], Replayer.run

    def counted(replayer, *arguments, **options):
        counts.append(replayer.n_draws)
        return run(replayer, *arguments, **options)

    monkeypatch.setattr(Replayer, "run", counted)
    return counts


@pytest.fixture(scope="module")
def fit(model):
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=N) for name in [*REALS, "saved", "running"]}
    data |= {name: rng.poisson(1, N) for name in ("counts", "valued")}
    data |= {name: rng.normal(size=(N, 2)) for name in ("X", "grid")}
    data |= {"J": 3, "g": rng.integers(1, 4, N), "order": rng.permutation(N) + 1}
    options = {"chains": 1, "iter_warmup": 100, "iter_sampling": 200, "seed": 1}
    options["max_treedepth"] = 3  # The density has steps, and the draws need only vary.
    start = {"a": 0.5, "b": [0.3, 0.3], "s": 1}
    return model("array_forms").sample(data | {"x": rng.uniform(0.1, 2, N)}, inits=start, **options)


@pytest.fixture(scope="module")
def replayer(fit):
    return fit.samples.derived.replayer


def computed(replayer, names, quantity, seed=1):
    outcomes = [outcome for outcome in replayer.factors.outcomes if outcome.name in names]
    arrays = against_stan.replay(replayer, outcomes, quantity, seed).outcomes
    return {name: arrays[name][:, 0] for name in names}


@pytest.mark.parametrize("quantity", [Quantity.LOG_LIK, Quantity.MEAN])
@pytest.mark.parametrize("has_new_rows", [False, True])
def test_each_form_is_stans_at_every_draw(replayer, stan_runs, quantity, has_new_rows):
    if has_new_rows:  # One transformed parameter must be computed again, and the other cannot be.
        replayer = replace(replayer, values={**replayer.values, "x": replayer.values["x"] ** 2})
    ours = computed(replayer, FOLLOWED, quantity)
    assert stan_runs == [4]
    stans = replayer.run(quantity).outcomes
    for name in FOLLOWED:
        np.testing.assert_allclose(ours[name], stans[name][:, 0], 1e-9, 1e-9, err_msg=name)
    assert np.isnan(ours["branch"][:, 10:15]).all()


def test_replicates_are_like_stans_and_independent_and_repeatable(replayer, stan_runs):
    ours = computed(replayer, FOLLOWED, Quantity.REPLICATE)
    assert stan_runs == [4]
    stans, means = (replayer.run(q, 1).outcomes for q in (Quantity.REPLICATE, Quantity.MEAN))
    noise = {name: ours[name] - means[name][:, 0] for name in FOLLOWED}
    for name in FOLLOWED:
        pair = noise[name].ravel(), (stans[name] - means[name]).ravel()
        assert stats.ks_2samp(*(np.round(n[~np.isnan(n)], 6) for n in pair)).pvalue > 1e-4, name
    columns = np.hstack([noise["whole"], noise["saved"]])
    assert abs(np.corrcoef(columns.T) - np.eye(2 * N)).max() < 0.4
    again, other = (computed(replayer, ["whole"], Quantity.REPLICATE, s)["whole"] for s in (1, 2))
    assert (again == ours["whole"]).all() and (other != again).all()


def test_a_recursion_over_the_rows_is_left_to_stan(replayer, stan_runs):
    assert np.isfinite(computed(replayer, ["running"], Quantity.MEAN)["running"]).all()
    assert stan_runs == [200]


@pytest.mark.parametrize("quantity", [Quantity.LOG_LIK, Quantity.MEAN, Quantity.REPLICATE])
def test_a_result_that_differs_from_stans_is_not_used(replayer, monkeypatch, quantity):
    monkeypatch.setitem(array_functions.FUNCTIONS, "max", array_functions.FUNCTIONS["mean"])
    ours = computed(replayer, ["whole"], quantity)["whole"]
    assert (ours == replayer.run(quantity, 1).outcomes["whole"][:, 0]).all()


def test_a_draw_that_stan_rejects_is_left_to_stan_though_it_was_not_compared(replayer):
    scales = replayer.parameters["s"].copy()
    scales[7] = 1e-320  # Its log density overflows.
    broken = replace(replayer, parameters=replayer.parameters | {"s": scales})
    (outcome,) = (outcome for outcome in replayer.factors.outcomes if outcome.name == "whole")
    stans = broken.run(Quantity.LOG_LIK).outcomes["whole"][:, 0]
    table = against_stan.in_blocks(broken, outcome, Quantity.LOG_LIK, lambda _, v: v, lambda: stans)
    assert not np.isfinite(stans[7]).any()
    np.testing.assert_array_equal(table.to_array(), stans)
    np.testing.assert_array_equal(computed(broken, ["whole"], Quantity.LOG_LIK)["whole"], stans)


def test_a_fit_can_be_pickled_once_its_variables_have_been_listed(fit):
    assert "lagged_rep" in fit
    assert pickle.loads(pickle.dumps(fit))["log_lik_lagged"].equals(fit["log_lik_lagged"])


def test_the_public_answers_are_those_that_stan_gives(monkeypatch, stan_runs):
    rng = np.random.default_rng(2)
    df = pd.DataFrame({"x": rng.normal(size=80), "g": rng.choice(list("abcdef"), 80)})
    df["y"] = df.x + (df.g < "c") + rng.normal(size=80)
    fit = stanmagic.glm("y ~ x + (1 | g)", df, seed=1, iter_sampling=250, quiet=True)

    def answers(fit):
        exact = [
            fit.loo().pointwise,
            fit.loo().pareto_k,
            fit.r2(),
            fit.expected().to_frame(),
            fit.expected(df[:9].assign(x=2.0), varying=False).draws,
            fit.predict(df[::2])["log_lik"],
        ]
        return np.hstack([*map(np.ravel, exact)]), loo_pit(fit.samples, None)[0]

    assert "log_lik" in fit
    graph_of.cache_clear()  # As when many other programs have been read since.
    exact, pit = answers(fit)
    assert fit.plot.ppc().svg
    n_runs = len(stan_runs)
    assert fit.plot.pareto_k().svg and fit.plot.ppc_stat().svg and len(stan_runs) == n_runs
    assert max(stan_runs) < 1000 and not fit.derived_cache.groups().get("log_likelihood")
    monkeypatch.setattr(against_stan, "FEWEST_NUMBERS", np.inf)
    stans_exact, stans_pit = answers(replace(fit, derived_cache=DerivedCache()))
    assert max(stan_runs) == 1000
    assert exact == approx(stans_exact, abs=1e-7) and pit == approx(stans_pit, abs=0.1)
