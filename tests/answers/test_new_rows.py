"""New rows get the right prediction, or advice that leads to it."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError

pytestmark = pytest.mark.once
SHORT = {"chains": 2, "iter_warmup": 300, "iter_sampling": 1000, "seed": 1, "quiet": True}


def draws(fit, name):
    return fit[name].values.reshape(-1, 1)


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(50, 10, 60)}, index=[f"p{n}" for n in range(60)])
    df["m"] = rng.normal(0.1 * df.x)
    return df.assign(y=rng.normal(2 * df.m + 0.02 * df.x), g=np.arange(60) % 4 + 1)


@pytest.fixture(scope="module")
def grouped():
    return stanmagic.Model("""data { int N, J; vector[N] x, y; array[N] int<lower=1, upper=J> g; }
    parameters { real a, b; vector[J] u; real<lower=0> s; }
    model { a ~ normal(0, 50); b ~ normal(0, 50); u ~ normal(0, 0.5); s ~ exponential(0.2);
      y ~ normal(a + b * x + u[g], s); }""")


def test_a_dict_of_columns_is_transformed_as_a_dataframe_is(grouped, people):
    fit = grouped.sample(people, expressions={"x": "(x - x.mean()) / x.std()"}, **SHORT)
    line = draws(fit, "a") + draws(fit, "b") * (60 - people.x.mean()) / people.x.std()
    exact = (line + draws(fit, "u[1]")).mean()
    assert fit.expected({"x": [60], "g": [1]}).to_frame()["mean"].item() == approx(exact)
    with pytest.raises(StanError, match=r"x names both a column and a variable.*in a dataframe"):
        fit.expected({"N": 1, "x": [60], "g": [1]})


def test_a_dict_cannot_pass_a_column_off_as_its_ranks(grouped, people):
    fit = grouped.sample(people, expressions={"x": "x.rank()"}, **SHORT)
    with pytest.raises(StanError, match="same way, and name their column"):
        fit.expected({"x": [60], "g": [1]})
    table = fit.expected(pd.DataFrame({"place": [3], "g": [1]}), columns={"x": "place"}).to_frame()
    exact = draws(fit, "a") + 3 * draws(fit, "b") + draws(fit, "u[1]")
    assert table["mean"].item() == approx(exact.mean())


@pytest.mark.parametrize("sizes", [{}, {"N": 60, "J": 4}])
def test_a_new_group_of_a_fit_from_a_dict(grouped, people, sizes):
    fit = grouped.sample({name: people[name].values for name in "xyg"} | sizes, **SHORT)
    with pytest.raises(StanError, match="pass new_groups=True"):
        fit.expected({"x": [50.0], "g": [5]})
    frame, columns = pd.DataFrame({"x": [50.0], "g": [5]}), {"x": "x", "g": "g"}
    for new in (
        fit.expected({"x": [50.0], "g": [5]}, new_groups=True),
        fit.expected(frame, columns=columns, new_groups=True),
    ):
        effects = new.draws.values.reshape(-1, 1) - draws(fit, "a") - 50 * draws(fit, "b")
        assert stats.kstest(effects.ravel(), "norm", (0, 0.5)).pvalue > 1e-4


def test_a_prediction_says_what_the_mean_says(people):
    fit = stanmagic.glm("log(x) ~ m", people, **SHORT | {"iter_warmup": 5, "iter_sampling": 20})
    predicted = fit.predict(people.head(2))
    assert fit.checks.status == "fail"
    for shown in (repr(predicted), predicted._repr_html_()):
        assert "failed its checks" in shown and "Predicted log(x)" in shown
        assert "p1" in shown and "y_rep[" not in shown


def test_a_mediator_is_drawn_before_its_outcome(people):
    fit = stanmagic.Model("""data { int N; vector[N] x, m, y; } parameters { real a, b, c; }
    transformed parameters { vector[N] mu = b * m + c * (x - mean(x)); }
    model { [a, b, c] ~ normal(0, 5); y ~ normal(mu, 1); m ~ normal(a * x, 1); }""").sample(
        people, **SHORT
    )
    x, (a, b, c) = np.array([30.0, 70.0]), (draws(fit, name) for name in "abc")
    predicted = fit.predict(pd.DataFrame({"x": x}))
    m, y = (predicted[name].values.reshape(-1, 2) for name in ("m_rep", "y_rep"))
    for noise in (m - a * x, y - b * m - c * (x - people.x.mean())):
        assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-4
    assert "do not have m, so that was drawn first" in predicted.messages
    given = fit.predict(pd.DataFrame({"x": x, "m": [0.0, 9.0]}))
    exact = (b * [0, 9] + c * (x - people.x.mean())).mean(axis=0)
    assert given.to_frame(var_name="y_rep")["mean"].values == approx(exact, abs=0.1)


def test_new_rows_of_a_censored_model_need_no_event_column(people):
    fit = stanmagic.Model("""data { int N; vector[N] x, t, limit, floored; array[N] int event; }
    parameters { real b; } model { b ~ normal(0, 1); for (n in 1:N) {
      if (event[n] == 1) t[n] ~ exponential(exp(b * x[n]));
      else target += exponential_lccdf(limit[n] | exp(b * x[n]));
      if (floored[n] > 0) floored[n] ~ normal(b * x[n], 1);
      else target += normal_lcdf(0 | b * x[n], 1); } }""").sample(
        people.assign(x=people.x / 50, t=1.0, limit=2.0, event=people.g % 2, floored=people.g - 1),
        **SHORT,
    )
    rows, b = pd.DataFrame({"x": [-1.0, 2.0]}), draws(fit, "b")
    assert fit.expected(rows, var_name="t").draws.values.reshape(-1, 2) == approx(
        np.exp(-b * rows.x.values)
    )
    predicted = fit.predict(rows)
    noise = predicted["floored_rep"].values.reshape(-1, 2) - b * rows.x.values
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-4
    assert "No other column is held fixed" in repr(fit.contrast(x=(1, 2), var_name="t"))
    assert set(predicted) == {"t_rep", "floored_rep"} and "no censoring" in predicted.messages


def test_a_new_study_of_a_meta_analysis_has_an_effect_of_its_own():
    fit = stanmagic.Model("""data { int J; vector[J] y, se; real se_new; }
    parameters { real mu; vector[J] theta; }
    model { mu ~ normal(0, 5); theta ~ normal(mu, 1); y ~ normal(theta, se); }
    generated quantities { real y_new = normal_rng(normal_rng(mu, 1), se_new); }""").sample(
        pd.DataFrame({"y": [1.0, 2, 0, 3], "se": 0.5}), {"se_new": 1}, **SHORT
    )
    for rows in (pd.DataFrame({"se": [3.0]}), {"se": [3.0]}):
        with pytest.raises(StanError, match=r"tied to theta.*pass new_groups=True"):
            fit.predict(rows)
        noise = draws(fit.predict(rows, new_groups=True), "y_rep") - draws(fit, "mu")
        assert noise.std() == approx(np.hypot(1, 3), rel=0.05)
    noise = draws(fit.predict({"se_new": 3}), "y_new") - draws(fit, "mu")
    assert noise.std() == approx(np.hypot(1, 3), rel=0.05)
