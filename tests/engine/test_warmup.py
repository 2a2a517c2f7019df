"""Our own warmup on real programs: the posterior, its cost, and when Stan's takes over."""

import numpy as np
import pytest
from pytest import approx

import stanmagic
from stanmagic.engine import metric_learner, warmup

STARTS = {"group": [1, 2], "centre": [1.0, 2.0], "shape": 30}


@pytest.fixture(scope="module")
def ridge():
    """Data for two_columns.stan with an uncentred x, and the exact posterior of (a, b)."""
    rng = np.random.default_rng(1)
    x = rng.normal(100, 1, 50)
    y, design = rng.normal(0.05 * x), np.c_[np.ones(50), x]
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 100)
    return {"x": x, "y": y[:, None]}, covariance @ design.T @ y, covariance


def assert_exact(fit, ridge):
    _, mean, covariance = ridge
    draws = np.c_[fit["a"].values.ravel(), fit["b"].values.ravel()]
    standard = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert standard.mean(axis=1) == approx(0, abs=0.15)
    assert np.cov(standard) == approx(np.eye(2), abs=0.2)


def steps(fit):
    return fit.samples.stat("n_steps").mean()


def test_a_ridge_costs_few_steps_and_the_report_says_what_was_chosen(model, ridge):
    fit = model("two_columns").sample(ridge[0], seed=1)
    by_stan = model("two_columns").sample(ridge[0], seed=1, metric="diag_e")
    assert_exact(fit, ridge)
    assert fit.checks.ok and steps(fit) < 5 and steps(by_stan) > 30
    took, form = fit.run.warmup.iterations, fit.run.warmup.form
    assert took < 300 and form in ("dense", "low-rank")
    assert f"after {took} warmup ({form} metric)" in repr(fit)
    assert "after 1,000 warmup ·" in repr(by_stan)


def test_the_long_steps_of_a_normal_posterior_keep_its_tails(model, ridge):
    fit = model("two_columns").sample(ridge[0], seed=1, iter_sampling=20_000)
    errors = abs(fit["b"].values - ridge[1][1]) / np.sqrt(ridge[2][1, 1])
    assert [np.mean(errors > sds) for sds in (1, 2, 3)] == approx([0.3173, 0.0455, 0.0027], rel=0.2)


def test_a_seed_repeats_however_the_chains_are_scheduled(model, ridge):
    together = model("two_columns").sample(ridge[0], seed=2, iter_sampling=50)
    in_turn = model("two_columns").sample(ridge[0], seed=2, iter_sampling=50, parallel_chains=1)
    assert together["b"].equals(in_turn["b"])
    assert len(np.unique(together["b"].values[:, -1])) == 4


def test_every_kind_of_parameter_goes_on_between_rounds_with_the_same_transformed_data(model):
    fit = model("starts").sample(STARTS, seed=1)
    assert fit.run.warmup.is_ours and np.ptp(fit["drawn_shift"].values) == 0
    assert float(fit["gap"].mean()) == approx(0, abs=0.1) and abs(fit["drawn_shift"]).min() > 5
    assert fit["shares"].mean(["chain", "draw"]).values == approx([0.2, 0.3, 0.5], abs=0.01)
    assert complex(fit["z"].mean()) == approx(3 - 4j, abs=0.1)
    assert fit["pairs.2"].mean(["chain", "draw"]).values.ravel() == approx(
        [10, 20, 20, 40], abs=0.1
    )


@pytest.mark.parametrize("limit", [149, 150, 300])
def test_iter_warmup_is_the_most_that_it_takes(model, ridge, limit):
    fit = model("two_columns").sample(ridge[0], seed=1, iter_warmup=limit, iter_sampling=10)
    assert fit.run.warmup.iterations <= limit
    assert limit >= warmup.SHORTEST_WARMUP or not fit.run.warmup.is_ours


def test_stans_warmup_takes_over_if_ours_never_settles(model, ridge, monkeypatch):
    monkeypatch.setattr(metric_learner, "_MOST_DISAGREEMENT", 0)
    fit = model("two_columns").sample(ridge[0], seed=1)
    assert_exact(fit, ridge)
    assert "after 1,000 warmup (Stan's own diagonal metric)" in repr(fit)


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_a_metric_that_stan_refuses_costs_only_time(model, ridge, monkeypatch, rounds):
    learn, calls = metric_learner.MetricLearner.learn, []

    def spoilt(self, paths):
        calls.append(tunings := learn(self, paths))
        if len(calls) == rounds or self.is_settled:
            return [type(tuning)(-np.ones((2, 2)), 1.0) for tuning in tunings]
        return tunings

    monkeypatch.setattr(metric_learner.MetricLearner, "learn", spoilt)
    fit = model("two_columns").sample(ridge[0], seed=1)
    assert_exact(fit, ridge)
    assert (fit.run.warmup.iterations, fit.run.warmup.is_ours) == (1000, False)


def test_a_chain_that_starts_where_the_errors_explode_is_started_again():
    """Half of all random starts have a moving-average weight beyond 1."""
    moving_average = stanmagic.Model(
        """data { int T; vector[T] y; }
        parameters { real theta; }
        model {
          vector[T] error = y;
          for (t in 2:T) error[t] -= theta * error[t - 1];
          target += -dot_self(error) / 2;
        }"""
    )
    noise = np.random.default_rng(1).normal(size=401)
    data = {"y": noise[1:] + 0.4 * noise[:-1]}
    for seed in range(1, 5):
        fit = moving_average.sample(data, seed=seed, chains=6)
        assert fit.samples.stat("lp").min() > -1000  # There is a local mode at -800.
        assert float(fit["theta"].median()) == approx(0.4, abs=0.15)


def test_a_funnel_still_fails(model, schools):
    fits = [model("groups_centred").sample(schools, seed=seed) for seed in range(3)]
    assert not any(fit.checks.ok for fit in fits)


def test_a_failed_check_is_given_a_warmup_that_really_is_longer(model, ridge):
    fit = model("two_columns").sample(ridge[0], seed=1, iter_sampling=100)
    posterior = fit.tree["posterior"].to_dataset().copy(deep=True)
    posterior["a"].values[0] += 100
    changes = stanmagic.check(fit.with_posterior(posterior))["rhat"].changes
    assert (changes["metric"], changes["iter_warmup"]) == ("dense_e", 2000)
