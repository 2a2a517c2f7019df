"""Forecasts of a moving average and of latent states, against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import stanmagic
from stanmagic import StanError

pytestmark = pytest.mark.once
PROGRAM = """data { int N; vector[N] y, x, seen; }
transformed data { vector[N] centred = x - mean(x); }
parameters { real theta, b; vector[N] level; }
model {
  vector[N] error;
  theta ~ normal(0, 0.5); b ~ normal(0, 2);
  error[1] = y[1] - b * centred[1];
  for (t in 2:N) error[t] = y[t] - b * centred[t] - theta * error[t - 1];
  error ~ normal(0, 1);
  level[1] ~ normal(0, 5); level[2:N] ~ normal(level[1:N - 1], 0.5); seen ~ normal(level, 0.3);
}"""
FUTURE = pd.DataFrame({"x": [10.0, 20.0, 30.0]})


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(1)
    noise, x = rng.normal(size=61), rng.normal(5, 1, 60)
    columns = {"x": x, "y": x - x.mean() + noise[1:] + 0.6 * noise[:-1]}
    columns["seen"] = rng.normal(rng.normal(0, 0.5, 60).cumsum(), 0.3)
    return pd.DataFrame(columns, pd.date_range("2020-01-01", periods=60, freq="MS"))


@pytest.fixture(scope="module")
def fit(df):
    return stanmagic.Model(PROGRAM).sample(df, seed=1)


def test_a_moving_average_remembers_one_step(fit, df):
    theta, b, error = fit["theta"].values.ravel(), fit["b"].values.ravel(), 0
    for y, x in zip(df["y"], df["x"] - df["x"].mean(), strict=True):
        error = y - b * x - theta * error
    forecast = fit.forecast(FUTURE, var_name="y", seed=1)
    centres = b[:, None] * (FUTURE["x"].to_numpy() - df["x"].mean())
    centres[:, 0] += theta * error
    noise = forecast.draws.values.reshape(-1, 3) - centres
    assert noise.mean(0) == approx(0, abs=0.06)
    assert noise.var(0) == approx([1, *[1 + (theta**2).mean()] * 2], rel=0.07)
    assert (noise[:, 0] * noise[:, 1]).mean() == approx(theta.mean(), abs=0.07)
    assert forecast.to_frame().index.equals(pd.date_range("2025-01-01", periods=3, freq="MS"))


def test_a_latent_walk_goes_on_from_its_last_state(fit):
    forecast = fit.forecast(FUTURE, var_name="seen", seed=1)
    steps = forecast.draws.values - fit["level"].values[..., -1:]
    assert steps.mean((0, 1)) == approx(0, abs=0.05)
    assert steps.var((0, 1)) == approx(0.09 + 0.25 * np.arange(1, 4), rel=0.07)
    bands = [mark for mark in forecast.plot(0.9).panels[0].marks if mark.kind == "band"]
    assert bands[0].data["y1"] == approx(forecast.to_frame(0.9)["upper"].values)


def test_loo_says_that_it_is_no_test_of_forecasts(fit):
    assert all("not a test of forecasts" in fit.loo(name).verdict for name in ("y", "seen"))


@pytest.mark.parametrize(
    ("ahead", "words"), [(3, 'later values of "x"'), (0, "from 1 to"), (2.5, "from 1 to")]
)
def test_what_is_lacking_is_named(fit, ahead, words):
    with pytest.raises(StanError, match=words):
        fit.forecast(ahead, var_name="y")


def test_what_is_no_series_is_sent_to_predict(healthy_fit):
    with pytest.raises(StanError, match=r"fit\.predict"):
        healthy_fit.forecast(3)


@pytest.mark.parametrize(
    ("dates", "words"),
    [
        (["2025-03-01", "2025-02-01", "2025-01-01"], "out of order"),
        (["2025-06-01", "2025-07-01", "2025-08-01"], 'next steps are "2025-01-01"'),
        (["2024-10-01", "2024-11-01", "2024-12-01"], 'next steps are "2025-01-01"'),
    ],
)
def test_future_rows_must_be_the_next_steps(fit, dates, words):
    with pytest.raises(StanError, match=words):
        fit.forecast(FUTURE.set_axis(pd.to_datetime(dates)), var_name="y")


def test_periods_go_on_at_their_own_spacing(df, model):
    every_second = pd.period_range("2020-01", periods=120, freq="M")[::2]
    series = model("autoregression").sample(df.set_axis(every_second), seed=1)
    assert list(series.forecast(2).index.astype(str)) == ["2030-01", "2030-03"]


def test_a_state_with_two_priors_is_not_drawn_from_just_one(df):
    walk = stanmagic.Model("""data { int N; vector[N] seen; } parameters { vector[N] level; }
    model { level ~ normal(0, 100); for (t in 2:N) level[t] ~ normal(level[t - 1], 0.5);
    seen ~ normal(level, 0.3); }""").sample(df, seed=1, iter_sampling=100)
    with pytest.raises(StanError, match="level has two priors"):
        walk.forecast(2)
