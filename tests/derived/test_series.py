"""A series is replicated from its own replicated past. NumPy recovers the noise that drove it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.series import series_of
from stanmagic.criticism.loo_pit import loo_pit
from stanmagic.derived import simulating
from stanmagic.lang import read_program
from stanmagic.transforms.simulation import Order, left_as_observed

pytestmark = pytest.mark.once
SHORT = {"chains": 2, "iter_warmup": 300, "iter_sampling": 200, "seed": 1, "quiet": True}
N = 80
PARAMETERS = "parameters { real<lower=0, upper=1> rho; real<lower=0> s; }"
PRIORS = "rho ~ beta(80, 20); s ~ normal(1, 0.05);"
IN_ONE_PASS = f"""data {{ int N; vector[N] x, y, sliced, price, stored, whole; array[N] int k; }}
transformed data {{ vector[N] z = log(price); vector[N - 1] before = head(stored, N - 1);
  vector[N - 1] now = tail(whole, N - 1), lag = whole[:N - 1]; }}
{PARAMETERS} model {{ {PRIORS}
  for (t in 2:N) y[t] ~ normal(rho * y[t - 1], s);
  sliced[2:] ~ normal(x[2:] .* x[2:] + rho * (sliced[:N - 1] - mean(sliced)), s);
  for (t in 2:N) z[t] ~ normal(rho * log(price[t - 1]), s);
  vector[N - 1] mu = rho * before;
  tail(stored, N - 1) ~ normal(mu, s);
  now ~ normal(rho * lag, s);
  for (t in 2:N) k[t] ~ poisson(1 + rho * k[t - 1]); }}"""
STEP_BY_STEP = f"""data {{ int N; vector[N] y, u, v; }}
{PARAMETERS}
transformed parameters {{ vector<lower=0>[N] spread; spread[1] = 1;
  for (t in 2:N)
    spread[t] = sqrt(s + 0.5 * rho * square(y[t - 1]) + 0.2 * square(spread[t - 1])); }}
model {{ {PRIORS} y ~ normal(0, spread);
  u[2:] ~ normal(rho * v[:N - 1], s); v[2:] ~ normal(rho * u[:N - 1], s); }}"""


def autoregression(rng, rho=0.8):
    y = np.zeros(N)
    for t in range(1, N):
        y[t] = rng.normal(rho * y[t - 1])
    return y


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    values = {name: autoregression(rng) for name in ("y", "sliced", "stored", "u", "v", "whole")}
    return pd.DataFrame(values).assign(
        x=rng.normal(size=N), price=np.exp(autoregression(rng)), k=rng.poisson(5, N)
    )


@pytest.fixture(scope="module")
def fit(data):
    return stanmagic.Model(IN_ONE_PASS).sample(data, **SHORT)


@pytest.fixture(scope="module")
def slow_fit(data):
    return stanmagic.Model(STEP_BY_STEP).sample(data, **SHORT)


def draws(fit, name):
    values = fit[name].values
    return values.reshape(values.shape[0] * values.shape[1], -1)


def is_white_noise(noise):
    lagged = np.mean(noise[:, 1:] * noise[:, :-1])
    return stats.kstest(noise.ravel(), "norm").pvalue > 1e-4 and abs(lagged) < 0.03


def order_of(fit):
    derived = fit.samples.derived
    return derived.simulator(derived.replayer, series_of(derived.factors), "").order


@pytest.mark.parametrize("name", ["y", "sliced", "price", "stored"])
def test_each_value_follows_from_the_replicated_one_before_it(fit, data, name):
    series, rho, s = draws(fit, f"{name}_rep"), draws(fit, "rho"), draws(fit, "s")
    series = np.log(series) if name == "price" else series
    extra = data.x.values[1:] ** 2 - rho * data.sliced.mean() if name == "sliced" else 0
    assert is_white_noise((series[:, 1:] - rho * series[:, :-1] - extra) / s)
    assert (draws(fit, f"{name}_rep")[:, 0] == data[name][0]).all()
    assert order_of(fit) is Order.EVERYTHING


def test_a_series_that_is_cut_into_two_columns(fit, data):
    series = np.insert(draws(fit, "now_rep"), 0, data.whole[0], axis=1)
    assert is_white_noise((series[:, 1:] - draws(fit, "rho") * series[:, :-1]) / draws(fit, "s"))


def test_differences_that_depend_on_the_level_are_not_passed_off_as_a_series():
    graph = graph_of(
        read_program("""data { int N; vector[N] y; }
    transformed data { vector[N - 1] change = y[2:] - y[:N - 1]; }
    parameters { real b; } model { change ~ normal(b * y[:N - 1], 1); }""")
    )
    assert left_as_observed(graph, series_of(factors_of(graph))) == {"y"}


def test_counts(fit):
    k, rho = draws(fit, "k_rep"), draws(fit, "rho")
    rate = 1 + rho * k[:, :-1]
    assert np.var((k[:, 1:] - rate) / np.sqrt(rate)) == approx(1, abs=0.04)


def test_replicates_have_the_autocorrelation_of_the_model(fit, data):
    def lagged(y):
        return stats.pearsonr(y[1:], y[:-1])[0]

    rng = np.random.default_rng(0)
    simulated = [lagged(autoregression(rng, rho)) for rho in draws(fit, "rho").ravel()]
    for drawn in (draws(fit, "y_rep"), fit.predict()["y_rep"].values[0, :, 1:]):
        assert stats.ks_2samp([lagged(each) for each in drawn], simulated).pvalue > 1e-3
    assert "replicated past" in repr(fit.plot.ppc("y"))


def test_loo_pit_and_the_mean_stay_one_step_ahead(fit, data):
    y, rho, s = data.y.values, draws(fit, "rho"), draws(fit, "s")
    assert is_white_noise((draws(fit, "y_rep_one_step")[:, 1:] - rho * y[:-1]) / s)
    assert fit.expected(var_name="y").to_frame()["mean"].values[1:] == approx(rho.mean() * y[:-1])
    exact = stats.norm(rho * y[:-1], s).cdf(y[1:]).mean(axis=0)
    assert loo_pit(fit.samples, "y")[0] == approx(exact, abs=0.1)


def test_a_changing_spread_and_two_series_that_feed_each_other(slow_fit):
    y, u, v, rho, s = (draws(slow_fit, name) for name in ("y_rep", "u_rep", "v_rep", "rho", "s"))
    variance = np.ones_like(y)
    for t in range(1, N):
        variance[:, [t]] = s + 0.5 * rho * y[:, [t - 1]] ** 2 + 0.2 * variance[:, [t - 1]]
    assert is_white_noise(y / np.sqrt(variance)) and order_of(slow_fit) is Order.ONE_TIME_POINT
    assert is_white_noise((u[:, 1:] - rho * v[:, :-1]) / s)
    assert is_white_noise((v[:, 1:] - rho * u[:, :-1]) / s)


def test_a_slow_series_is_left_out_of_a_file_and_then_refused(data, monkeypatch, capsys):
    fit = stanmagic.Model(STEP_BY_STEP).sample(data, **SHORT)
    monkeypatch.setattr(simulating, "MOST_COST_UNASKED", 1000)
    assert "y_rep" not in fit.idata["posterior_predictive"]
    assert 'ask for fit["y_rep"] first' in capsys.readouterr().out
    assert fit["y_rep"].identical(fit.idata["posterior_predictive"]["y_rep"])
    monkeypatch.setattr(simulating, "MOST_COST", 1000)
    with pytest.raises(StanError, match=r'(?s)take too long.*var_name="u_rep_one_step"'):
        fit.plot.ppc("u")
    assert "one step ahead" in repr(fit.plot.ppc(var_name="u_rep_one_step"))


def test_values_that_depend_on_each_other_both_ways_are_refused(data):
    fit = stanmagic.Model(f"""data {{ int N; vector[N] y; }} {PARAMETERS} model {{ {PRIORS}
    for (t in 2:N - 1) y[t] ~ normal(rho * (y[t - 1] + y[t + 1]) / 2, s); }}""").sample(
        data, **SHORT
    )
    with pytest.raises(StanError, match=r"(?s)No order was found.*line 2.*y_rep_one_step"):
        fit["y_rep"]
    assert np.isfinite(fit["y_rep_one_step"]).all()


def test_reading_its_own_row_makes_no_series():
    program = read_program("""data { int N; array[N] int y, failures; }
    transformed data { array[N] int trials; for (n in 1:N) trials[n] = y[n] + failures[n]; }
    parameters { real<lower=0, upper=1> p; } model { y ~ binomial(trials, p); }""")
    assert not series_of(factors_of(graph_of(program)))


def test_choosing_rows_by_their_values_makes_no_series():
    program = read_program("""data { int N; vector[N] x, y; }
    transformed data { array[N] int o = sort_indices_asc(y); }
    parameters { real b; } model { y[o] ~ normal(b * x[o], 1); }""")
    assert not series_of(factors_of(graph_of(program)))


def test_a_saved_series_keeps_both_replicates(fit, tmp_path):
    assert stanmagic.load(fit.save(tmp_path / "fit.nc")).idata.identical(fit.idata)


def test_one_step_replicates_that_were_saved_as_y_rep_get_their_own_name():
    import xarray as xr

    path = Path(__file__).parents[1] / "saved" / "series-3.nc"
    with xr.open_datatree(path) as stored:
        saved = stored["posterior_predictive"]["y_rep"].values
    fit = stanmagic.load(path)
    assert np.array_equal(fit["y_rep_one_step"], saved)
    y = draws(fit, "y_rep")
    assert is_white_noise((y[:, 1:] - draws(fit, "rho") * y[:, :-1]) / draws(fit, "s"))


def test_the_advice_for_new_rows_of_a_series_works(fit, data):
    for rows in (data.head(3), data.head(3).drop(columns="y")):
        with pytest.raises(StanError, match=r"(?s)fit\.forecast\(10\).*\.shift\(\)"):
            fit.expected(rows, var_name="y")
    lagged = data.assign(y_before=data["y"].shift())
    by_column = stanmagic.glm("y ~ y_before", lagged, drop_missing=True, **SHORT)
    slope, intercept = np.polyfit(data.y[:-1], data.y[1:], 1)
    ahead = by_column.predict({"y_before": [2.0]}).to_frame()["mean"].item()
    assert ahead == approx(intercept + 2 * slope, abs=0.25)
    forecasting = stanmagic.Model(f"""data {{ int N, H; vector[N] y; }} {PARAMETERS}
    model {{ {PRIORS} y[2:] ~ normal(rho * y[:N - 1], s); }}
    generated quantities {{ vector[H] future;
      for (h in 1:H) future[h] = normal_rng(rho * (h > 1 ? future[h - 1] : y[N]), s); }}""")
    with_future = forecasting.sample(data, {"H": 1}, **SHORT)
    future = with_future.predict({"H": 3})["future"].mean(("chain", "draw"))
    decay = (draws(with_future, "rho") ** [1, 2, 3]).mean(axis=0)
    assert future.values == approx(decay * data.y.iloc[-1], abs=0.25)
