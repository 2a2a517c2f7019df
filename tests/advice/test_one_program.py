"""Advice on predictions, scores and runs, followed in one program so that it shares a build."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError, compare

pytestmark = pytest.mark.once
# Of u and v, only v has its replicate written. With is_looped, y_new is drawn as a crash advises.
SEVERAL = """functions { int twice(int n) { return 2 * n; }
  real part_lpdf(array[] real v, int first, int last, real m) { return normal_lpdf(v | m, 1); } }
data { int N, M, N_new, is_looped; vector[N] x, y, amount; array[N] real u, v;
  array[N] int k, again; vector[M] w; vector[twice(4)] late; vector[N_new] x_new; }
parameters { real b, mu, nu; }
model { b ~ normal(0, 10); mu ~ normal(0, 10); nu ~ normal(0, 10);
  y ~ normal(b * cumulative_sum(x), 1);
  target += reduce_sum(part_lpdf, u, 1, mu);
  target += reduce_sum(part_lpdf, v, 1, mu);
  k ~ poisson(exp(mu)); again ~ neg_binomial_2(exp(mu), 2); amount ~ normal(mu, 2);
  w ~ normal(nu, 1); late ~ normal(mu, 1); }
generated quantities { array[N] real v_rep = normal_rng(rep_vector(mu, N), 1);
  vector[N_new] root = b * sqrt(x_new); array[N_new] real y_new;
  if (is_looped) for (n in 1:N_new) y_new[n] = normal_rng(b * sum(x_new[:n]), 1);
  else y_new = normal_rng(b * cumulative_sum(x_new), 1); }"""
W = np.array([0.5, 1.0, -0.2, 0.3])
OTHERS = {"M": 4, "w": W, "late": np.linspace(0, 2, 8), "x_new": [1.0], "is_looped": 1}


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({name: rng.normal(1, 1, 12) for name in "xuv"})
    df = df.assign(y=rng.normal(df.x.cumsum()), k=rng.poisson(2.7, 12))
    return df.assign(again=df.k, amount=df.k)


@pytest.fixture(scope="module")
def several():
    return stanmagic.Model(SEVERAL)


@pytest.fixture(scope="module")
def fit(several, df, short):
    return several.sample(df, OTHERS, **short)


def is_standard(values):
    return stats.kstest(np.ravel(values), "norm").pvalue > 1e-4


def test_giving_an_outcome_whose_size_is_not_known(several, df, short, draws):
    rest = {name: value for name, value in OTHERS.items() if name != "late"}
    with pytest.raises(StanError, match=r"size of late.*Give it too"):
        several.sample(df, rest, prior_only=True, **short)
    assert is_standard(draws(several.sample(df, OTHERS, prior_only=True, **short), "mu") / 10)


def test_writing_a_replicate_that_has_no_known_draw(fit, draws):
    with pytest.raises(StanError, match="Write u_rep in generated quantities"):
        fit["u_rep"]
    assert is_standard(draws(fit, "v_rep") - draws(fit, "mu"))
    assert "check of v:" in fit.plot.ppc("v").title


def test_separate_data_for_the_rows_to_predict(fit, df, draws):
    with pytest.raises(StanError, match="such as N_new and x_new"):
        fit.expected(df[:3], var_name="y")
    predicted = fit.predict({"x_new": [1.0, 2, 4]})
    assert is_standard(draws(predicted, "y_new") - draws(fit, "b") * [1, 3, 7])


def test_rows_in_the_range_that_the_model_is_for(fit, draws):
    with pytest.raises(StanError, match=r"root is NaN.*Check that they lie in the range"):
        fit.predict({"x_new": [-4.0]})
    assert draws(fit.predict({"x_new": [4.0]}), "root") == approx(2 * draws(fit, "b"))


def test_a_loop_in_place_of_an_empty_vector(several, df, short, draws):
    with pytest.raises(StanError, match=r"empty vector \(call it in a loop instead\)"):
        several.sample(df, OTHERS | {"x_new": [], "is_looped": 0}, **short)
    fit, x = several.sample(df, OTHERS | {"x_new": []}, **short), df.x.cumsum()
    assert draws(fit, "b").mean() == approx(x @ df.y / (x @ x + 0.01), abs=0.01)


def test_choosing_one_outcome_to_refit(fit):
    with pytest.raises(StanError, match="Choose one outcome with var_name="):
        fit.kfold(4, quiet=True)
    exact = stats.norm((W.sum() - W) / 3.01, (1 + 1 / 3.01) ** 0.5).logpdf(W)
    assert fit.kfold(4, var_name="w", quiet=True).pointwise.values == approx(exact, abs=0.08)


def test_comparing_discrete_models_with_each_other(fit, df, draws):
    with pytest.raises(StanError, match="Compare discrete models with each other"):
        compare({"poisson": fit.loo("k"), "normal": fit.loo("amount")})
    table = compare({"poisson": fit.loo("k"), "wider": fit.loo("again")})
    rate = np.exp(draws(fit, "mu"))
    for name, law in (("poisson", stats.poisson(rate)), ("wider", stats.nbinom(2, 2 / (2 + rate)))):
        exact = -np.log((1 / law.pmf(df.k)).mean(axis=0)).sum()
        assert table.loc[name, "elpd"] == approx(exact, abs=0.1)
