"""A parameter for each row is integrated out for LOO and effects, and drawn for new rows."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import stanmagic
from stanmagic import StanError
from stanmagic.criticism.loo_pit import loo_pit

pytestmark = pytest.mark.once
# Measurement error, a meta-regression, and a gamma-Poisson, all of which have closed forms.
PROGRAM = """data { int N; vector[N] measured, y, dose, estimate; array[N] int count; }
parameters { real b, slope; real<lower=0> shape; vector[N] truth, theta; vector<lower=0>[N] rate; }
model {
  b ~ normal(0, 2); slope ~ normal(0, 2); shape ~ lognormal(0, 0.5);
  truth ~ normal(1, 2); measured ~ normal(truth, 1); y ~ normal(b * truth, 1);
  theta ~ normal(slope * dose, 1); estimate ~ normal(theta, 0.2);
  rate ~ gamma(shape, 0.2); count ~ poisson(rate);
}"""


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(1)
    truth, dose = rng.normal(1, 2, 25), rng.random(25)
    return pd.DataFrame(
        {
            "measured": rng.normal(truth),
            "y": rng.normal(1.5 * truth),
            "dose": dose,
            "estimate": rng.normal(2 * dose, np.hypot(1, 0.2)),
            "count": rng.poisson(rng.gamma(1, 5, 25)),
        }
    )


@pytest.fixture(scope="module")
def fit(df):
    return stanmagic.Model(PROGRAM).sample(df, seed=1)


def draws(fit, name):
    return fit[name].values.reshape(-1, 1)


def test_loo_is_that_of_the_closed_forms(fit, df):
    b, given = draws(fit, "b"), 0.2 + 0.8 * df["measured"].to_numpy()
    closed = {
        "y": stats.norm.logpdf(df["y"], b * given, np.sqrt(1 + 0.8 * b**2)),
        "estimate": stats.norm.logpdf(
            df["estimate"], draws(fit, "slope") * df["dose"].values, 1.04**0.5
        ),
        "count": stats.nbinom.logpmf(df["count"], draws(fit, "shape"), 0.2 / 1.2),
    }
    for name, each in closed.items():
        loo = fit.loo(name)
        assert loo.pointwise.values == approx(np.log(4000) - special.logsumexp(-each, 0), abs=0.02)
        assert loo.influential.empty and "is integrated out" in loo.verdict


def test_new_rows_get_their_own_given_their_measurement(fit):
    rows = pd.DataFrame({"measured": [5.0, -5.0], "dose": [0.0, 3.0]})
    with pytest.raises(StanError, match="pass new_groups=True"):
        fit.predict(rows)
    predicted, b = fit.predict(rows, new_groups=True, seed=1), draws(fit, "b")
    table, means = predicted.to_frame(var_name="y_rep"), b * [4.2, -3.8]
    assert table["mean"].values == approx(means.mean(0), abs=0.1)
    assert table["sd"].values == approx(np.sqrt(1 + 0.8 * (b**2).mean() + means.var(0)), rel=0.04)
    table, means = predicted.to_frame(var_name="estimate_rep"), draws(fit, "slope") * [0, 3]
    assert table["mean"].values == approx(means.mean(0), abs=0.07)
    assert table["sd"].values == approx(np.sqrt(1.04 + means.var(0)), rel=0.04)
    assert "truth is drawn as a new one, given the row's measured" in predicted.messages


def test_an_effect_goes_through_it(fit):
    change = fit.contrast(dose=(0, 2), var_name="estimate").draws.values.reshape(-1, 1)
    assert change == approx(2 * draws(fit, "slope"), abs=1e-4)
    weakened = fit.contrast(measured=(0, 1), var_name="y")
    assert weakened.draws.values.reshape(-1, 1) == approx(0.8 * draws(fit, "b"), abs=1e-4)
    assert any("given its measured" in note for note in weakened.notes)


def test_loo_pit_draws_it_afresh(fit, df):
    centres = draws(fit, "slope") * df["dose"].values
    weights = 1 / stats.norm.pdf(df["estimate"], centres, 1.04**0.5)
    below = stats.norm.cdf(df["estimate"], centres, 1.04**0.5)
    right = np.average(below, 0, weights)
    assert loo_pit(fit.samples, "estimate")[0] == approx(right, abs=0.04)
