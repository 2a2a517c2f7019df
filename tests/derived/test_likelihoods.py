"""Each kind of likelihood, against SciPy at the very same draws."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import stanmagic
from stanmagic import StanError

pytestmark = pytest.mark.once
N = 30


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    reals = [
        "x",
        "mixed",
        "many",
        "own",
        "whole",
        "height",
        "series",
        "weighted",
        "residual",
        "linear",
    ]
    values = {name: rng.normal(size=N) for name in reals}
    values |= {
        name: rng.gamma(3, 0.3, N) for name in ["time", "lifetime", "limit", "earnings", "paid"]
    }
    values |= {name: rng.poisson(1.5, N) for name in ("inflated", "hurdle", "tries")}
    return values | {
        "n_censored": 4,
        "weight": rng.integers(1, 3, N).astype(float),
        "above": 6 + rng.exponential(0.2, N),
        "between": rng.uniform(1, 3, N),
        "brms": 1 - rng.exponential(1, N),
        "tobit": np.maximum(0, rng.normal(size=N)),
        "positive": 1 + rng.poisson(1, N),
        "ended": rng.integers(0, 2, N),
        "yes": rng.integers(0, 2, N),
        "choice": rng.integers(1, 4, N),
        "rating": rng.integers(1, 4, N),
        "pair": rng.normal(size=(N, 2)),
        "votes": rng.multinomial(12, [0.3, 0.2, 0.5], N),
    }


@pytest.fixture(scope="module")
def fit(model, data):
    start = {"a": 0.5, "b": 0.3, "s": 1, "w": 0.3}
    options = {"chains": 2, "iter_warmup": 150, "iter_sampling": 150, "seed": 1, "inits": start}
    return model("likelihoods").sample(data, **options)


@pytest.fixture(scope="module")
def p(fit, data):
    a, b, s, w = (fit[name].values[..., None] for name in "absw")
    return SimpleNamespace(a=a, b=b, s=s, w=w, mu=a + b * data["x"], x=data["x"])


class Cut:
    """A SciPy distribution between two values, less its share of anything beyond them."""

    def __init__(self, law, low, high):
        self.law, self.low, self.mass = law, low, law.sf(low) - law.sf(high)

    def logp(self, y):
        return log_density(self.law, y) - np.log(self.mass)

    def cdf(self, y):
        return np.clip((self.law.sf(self.low) - self.law.sf(y)) / self.mass, 0, 1)

    def mean(self):
        return self.law.mean() / self.mass  # Of a count with its zeros cut off.


class Mixed:
    def __init__(self, *parts):
        self.parts = parts

    def logp(self, y):
        return np.log(sum(w * np.exp(log_density(law, y)) for w, law in self.parts))

    def cdf(self, y):
        return sum(w * law.cdf(y) for w, law in self.parts)

    def mean(self):
        return sum(w * law.mean() for w, law in self.parts)


def log_density(law, y):
    return (getattr(law, "logp", None) or getattr(law, "logpdf", None) or law.logpmf)(y)


ZERO = stats.bernoulli(0)
LAWS = {
    "above": lambda p: stats.truncnorm((6 - p.mu) / p.s, np.inf, p.mu, p.s),
    "between": lambda p: Cut(stats.gamma(2, scale=1 / p.s), 1, 3),
    "brms": lambda p: stats.truncnorm(-np.inf, (1 - p.mu) / p.s, p.mu, p.s),
    "positive": lambda p: Cut(stats.poisson(np.exp(p.mu)), 0, np.inf),
    "mixed": lambda p: Mixed((p.w, stats.norm(p.mu + 4, p.s)), (1 - p.w, stats.norm())),
    "many": lambda p: Mixed(
        *((w, stats.norm(3 * k, p.s)) for k, w in enumerate([p.w, 0.5 - p.w, 0.5], 1))
    ),
    "inflated": lambda p: Mixed((p.w, ZERO), (1 - p.w, stats.poisson(np.exp(p.mu)))),
    "own": lambda p: stats.laplace(p.mu, p.s),
    "tries": lambda p: stats.geom(p.w, -1),
    "lifetime": lambda p: stats.weibull_min(2, scale=p.s),
    "paid": lambda p: stats.lognorm(p.s, scale=np.exp(p.mu)),
    "residual": lambda p: stats.norm(p.mu, p.s),
    "linear": lambda p: stats.norm(p.mu, p.s),
    "yes": lambda p: stats.bernoulli(special.expit(p.mu)),
}


def is_drawn_from(law, draws):
    high = law.cdf(draws)
    low = law.cdf(draws - 1) if draws.dtype.kind == "i" else high
    shares = np.random.default_rng(0).uniform(low, high)
    return stats.kstest(shares.ravel(), "uniform").pvalue > 1e-4


@pytest.mark.parametrize("name", LAWS)
def test_the_density_and_the_replicates(fit, data, p, name):
    law = LAWS[name](p)
    assert fit[f"log_lik_{name}"].values == approx(log_density(law, data[name]), abs=2e-4)
    assert is_drawn_from(law, fit[f"{name}_rep"].values)


@pytest.mark.parametrize("name", sorted(LAWS.keys() - {"between", "own", "paid"}))
def test_the_mean(fit, p, name):
    drawn = fit.expected(var_name=name).draws.values
    assert drawn == approx(np.broadcast_to(LAWS[name](p).mean(), drawn.shape), rel=1e-3, abs=1e-4)


def test_a_wrong_law_would_be_noticed(fit, p):
    assert not is_drawn_from(stats.norm(p.mu, 1.2 * p.s), fit["linear_rep"].values)


def test_a_hurdle(fit, data, p):
    y, count = data["hurdle"], stats.poisson(3 * p.s)
    exact = np.where(y == 0, np.log(p.w), np.log1p(-p.w) + count.logpmf(y) - count.logsf(0))
    assert fit["log_lik_hurdle"].values == approx(exact, abs=1e-6)
    assert is_drawn_from(
        Mixed((p.w, ZERO), (1 - p.w, Cut(count, 0, np.inf))), fit["hurdle_rep"].values
    )


def test_censoring_on_either_side(fit, data, p):
    law, t = stats.expon(scale=np.exp(-p.mu)), data["time"]
    assert fit["log_lik_time"].values == approx(
        np.where(data["ended"], law.logpdf(t), law.logsf(t))
    )
    assert is_drawn_from(law, fit["time_rep"].values)
    law, y = stats.logistic(p.mu, p.s), data["tobit"]
    assert fit["log_lik_tobit"].values == approx(np.where(y > 0, law.logpdf(y), law.logcdf(0)))


def test_censored_values_in_a_variable_of_their_own_or_only_counted(fit, data, p):
    law = stats.weibull_min(2, scale=p.s)
    assert fit["log_lik_limit"].values == approx(law.logsf(data["limit"]))
    assert fit["log_lik_n_censored"].values == approx(law.logsf(np.full(4, 1.5)))


def observed_line(plot):
    (line,) = (mark for mark in plot.panels[0].marks if mark.label == "observed")
    return line.data["x"], line.data["y"]


def test_a_censored_outcome_is_checked_by_kaplan_meier(fit, data):
    from statsmodels.duration.survfunc import SurvfuncRight

    times = np.r_[data["lifetime"], data["limit"], [1.5] * 4]
    for name, curve in {
        "time": SurvfuncRight(data["time"], data["ended"]),
        "lifetime": SurvfuncRight(times, np.arange(len(times)) < N),
    }.items():
        at, height = observed_line(fit.plot.ppc(name))
        assert height == approx(
            np.r_[1, curve.surv_prob][np.searchsorted(curve.surv_times, at, "right")]
        )
    at, height = observed_line(fit.plot.ppc("tobit"))
    assert height == approx([(data["tobit"] > each).mean() for each in at])
    with pytest.raises(StanError, match="censored and its replicates are not"):
        fit.plot.ppc_stat("mean", "time")


def test_a_transformed_outcome_is_replicated_on_both_scales(fit, data, p):
    law, height = stats.norm(p.mu, p.s), data["height"]
    assert fit["log_lik_log_earnings"].values == approx(law.logpdf(np.log(data["earnings"])))
    assert fit["earnings_rep"].values == approx(np.exp(fit["log_earnings_rep"].values))
    measured = stats.norm(height.mean() + height.std(ddof=1) * p.mu, height.std(ddof=1) * p.s)
    assert is_drawn_from(measured, fit["height_rep"].values)
    assert fit.expected(var_name="height").draws.values == approx(measured.mean())
    assert "not of earnings" in fit.expected(var_name="earnings").messages


def test_a_lagged_outcome(fit, data, p):
    y = data["series"]
    law = stats.norm(p.b * y[:-1], p.s)
    assert fit["log_lik_series"].values == approx(law.logpdf(y[1:]))
    assert is_drawn_from(law, fit["series_rep_one_step"].values[..., 1:])
    whole = fit["series_rep"].values
    assert is_drawn_from(stats.norm(p.b * whole[..., :-1], p.s), whole[..., 1:])
    assert (fit["series_rep"][..., 0] == y[0]).all()
    assert "one step ahead" in repr(fit.plot.ppc("series_rep_one_step"))
    assert list(fit.loo("series").pointwise.index) == list(range(2, N + 1))


def test_weights_and_a_density_of_a_whole_vector(fit, data, p):
    law = stats.norm(p.mu, p.s)
    assert fit["log_lik_weighted"].values == approx(data["weight"] * law.logpdf(data["weighted"]))
    assert fit["log_lik_whole"].values == approx(law.logpdf(data["whole"]))
    with pytest.raises(StanError, match="Define whole_rng"):
        fit["whole_rep"]


def test_categories(fit, data, p):
    below = special.expit(np.stack([-p.mu, p.s - p.mu], axis=-1))
    chances = {
        "choice": special.softmax(np.stack([0 * p.mu, p.mu, p.b + p.a * p.x], axis=-1), axis=-1),
        "rating": np.diff(below, prepend=0, append=1),
    }
    for name, chance in chances.items():
        assert fit.expected(var_name=name).draws.values == approx(chance)
        assert fit[f"log_lik_{name}"].values == approx(
            np.log(chance[:, :, range(N), data[name] - 1])
        )
        shares = [(fit[f"{name}_rep"] == k).mean().item() for k in (1, 2, 3)]
        assert shares == approx(chance.mean(axis=(0, 1, 2)), abs=0.02)
    assert "categories" in fit.plot.ppc("rating").title


def test_each_row_of_a_multivariate_outcome_is_one_observation(fit, data, p):
    a, b, s, w = (each[0, 0, 0] for each in (p.a, p.b, p.s, p.w))
    normal = stats.multivariate_normal([a, b], [[s, 0.5], [0.5, 1]])
    assert fit["log_lik_pair"].values[0, 0] == approx(normal.logpdf(data["pair"]))
    assert np.corrcoef(fit["pair_rep"].values.reshape(-1, 2).T)[0, 1] == approx(0.5, abs=0.04)
    exact = stats.multinomial.logpmf(data["votes"], 12, [w, 0.5 - w, 0.5])
    assert fit["log_lik_votes"].values[0, 0] == approx(exact)
    assert (fit["votes_rep"].values.sum(axis=-1) == 12).all()


def test_the_log_prior(fit, p):
    prior = fit.samples.derived.log_prior()
    assert prior["b"].values == approx(stats.norm.logpdf(p.b[..., 0], 0.3, 0.03))
    assert prior["w"].values == approx(stats.beta.logpdf(p.w[..., 0], 300, 700))


def test_all_of_it_is_saved_and_needs_no_stan_afterwards(fit, tmp_path, monkeypatch):
    path = fit.save(tmp_path / "fit.nc")
    monkeypatch.setattr("stanmagic.engine.compiled.open_workspace", None)
    loaded = stanmagic.load(path)
    assert loaded.idata.identical(fit.idata)
    assert {"log_prior", "posterior_predictive", "log_likelihood"} <= set(loaded.idata.children)
    pd.testing.assert_series_equal(loaded.loo("time").pointwise, fit.loo("time").pointwise)
    assert observed_line(loaded.plot.ppc("time"))[1] == approx(
        observed_line(fit.plot.ppc("time"))[1]
    )


def test_the_stan_that_is_shown_is_valid(fit):
    from stanmagic.toolchain import stanc
    from stanmagic.transforms.replay import readable_replay

    replay = readable_replay(fit.samples.derived.factors, fit.model.replay.variables)
    assert stanc.accepts(replay.program.plain.text) and "stanmagic" not in replay.text
