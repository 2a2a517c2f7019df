"""Imputed values against closed forms, the workflow after them, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import stanmagic
from stanmagic import DataError, Model, StanError
from stanmagic.priors.prior_numbers import prior_numbers, with_numbers
from stanmagic.reports.model_tab import model_tab

GAPS = {"x": [503, 507, 541], "y": [510, 541], "count": [500, 520, 521], "size": [530]}
once = pytest.mark.once


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(3)
    df = pd.DataFrame({"x": rng.normal(size=60)}, index=range(500, 560))
    df = df.assign(y=rng.normal(1 + 2 * df["x"]), count=rng.poisson(4, 60) * 1.0)
    df["size"] = rng.lognormal(1, 0.5, 60)
    for name, rows in GAPS.items():
        df.loc[rows, name] = np.nan
    return df


@pytest.fixture(scope="module")
def fit(model, df):
    return model("gaps").sample(df, impute=True, seed=1)


def posterior_of_a(df):
    """Return its mean and sd. Where x is missing, y has the variance 1 + 4."""
    has_y, logs = df["y"].notna(), np.log(df["size"].dropna())
    weights, residuals = np.where(df["x"].isna(), 0.2, 1)[has_y], (df["y"] - 2 * df["x"].fillna(0))
    precision = weights.sum() + 4 * len(logs) + 1 / 25
    return (weights @ residuals[has_y] + 4 * logs.sum()) / precision, precision**-0.5


@once
def test_the_posterior_is_the_closed_form(fit, df, model):
    a, sd = posterior_of_a(df)
    table = fit.summary()[["mean", "sd"]]
    rate = (2 + df["count"].sum()) / (1 + df["count"].count())
    right = {
        "a": (a, sd),
        "x_imputed[507]": (0.4 * (df["y"][507] - a), 0.2**0.5),
        "x_imputed[541]": (0, 1),
        "y_imputed[510]": (a + 2 * df["x"][510], 1),
        "y_imputed[541]": (a, 5**0.5),
        "count_imputed[520]": (rate, rate**0.5),
        "size_imputed[530]": (np.exp(a + 0.125), np.exp(a + 0.125) * np.expm1(0.25) ** 0.5),
    }
    for name, (mean, sd) in right.items():
        assert table.loc[name].tolist() == approx([mean, sd], abs=0.08 * sd), name
    assert fit["count_imputed"].dtype.kind == "i" and fit.checks.ok
    total = df["size"].sum() + fit["size_imputed"].values[..., 0]
    assert fit["mean_size"].values == approx(total / 60)
    assert fit.model.code == model("gaps").code and not any("filled" in name for name in fit)


@once
def test_loo_scores_the_observed_values_with_the_gaps_integrated_out(fit, df):
    loo, seen = fit.loo("log_lik_y"), df[df["y"].notna()]
    a, is_gap = fit["a"].values.reshape(-1, 1), seen["x"].isna().to_numpy()
    each = stats.norm.logpdf(
        seen["y"], a + 2 * seen["x"].fillna(0).values, np.where(is_gap, 5**0.5, 1)
    )
    assert loo.pointwise.index.equals(seen.index) and loo.influential.empty
    assert loo.pointwise.values == approx(np.log(4000) - special.logsumexp(-each, 0), abs=0.01)
    assert fit.loo().n_observations == df.count().sum() and "Only the observed" in loo.verdict


@once
def test_the_workflow_goes_on(fit, df):
    a = float(fit["a"].mean())
    expected = fit.expected(var_name="y").to_frame()["mean"]
    assert expected[510] == approx(a + 2 * df["x"][510]) and expected.notna().all()
    assert fit.contrast(x=(0, 1), var_name="y").draws.values == approx(2)
    assert np.isfinite(fit.effect("x", var_name="y").to_frame()).all().all()
    assert np.isfinite(fit["y_rep"]).all() and fit["count_rep"].dtype.kind == "i"
    assert fit.plot.ppc("count").panels and fit.plot.ppc_regression("x", var_name="y").panels
    assert np.isnan(fit.idata["observed_data"]["count"]).sum() == 3
    assert fit.extend(100)["x_imputed"].shape == (4, 1100, 3)
    assert "Imputed 3 of the 60 values of x" in repr(fit)
    assert "x_filled" in model_tab(fit, fit.summary(), frozenset()).html
    assert {"a", "rate"} <= set(fit.sensitivity().index)


@once
def test_a_gap_in_new_rows_is_drawn_from_its_distribution(fit):
    rows, a = pd.DataFrame({"x": [np.nan, 3]}), float(fit["a"].mean())
    predicted = fit.predict(rows, seed=1)
    table = predicted.to_frame(var_name="y_rep")
    assert table["mean"].tolist() == approx([a, a + 6], abs=0.12)
    assert table["sd"].tolist() == approx([5**0.5, 1], rel=0.05)
    assert "x is missing in 1 row" in predicted.messages


@once
def test_folds_agree_with_loo(fit):
    folds = fit.kfold(3, var_name="y", seed=1)
    assert folds.pointwise.values == approx(fit.loo("y").pointwise.values, abs=0.2)


@once
def test_a_saved_fit_and_its_data_keep_their_gaps(fit, df, model, tmp_path):
    loaded = stanmagic.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.loo("y").elpd == approx(fit.loo("y").elpd)
    again = model("gaps").sample(loaded.data, seed=1)
    assert np.array_equal(again["count_imputed"], fit["count_imputed"])
    with pytest.raises(DataError, match="missing"):
        Model("data { int N; array[N] int count; }").bind(loaded.data)


@once
def test_a_slider_edits_the_users_own_program(fit):
    numbers = prior_numbers(fit)
    assert [number.subject for number in numbers] == ["a", "a", "rate", "rate"]
    model, _ = with_numbers(fit, {numbers[1]: 0.5})
    assert model.code == fit.model.code.replace("normal(0, 5)", "normal(0, 0.5)")
    assert model.build_text.text == fit.model.build_text.text


@once
def test_the_magic_takes_a_flag_or_names(model, df, notebook):
    line = "fit = %stan_sample m df --quiet --seed 1 --impute"
    for words in ("", " x,y,count,size"):
        assert "x_imputed" in notebook(line + words, m=model("gaps"), df=df)["fit"]
    with pytest.raises(StanError, match=r"count: .* add --impute"):
        notebook(line + " x,y,size")


@once
def test_a_gap_in_a_series_is_between_its_neighbours(model):
    y = np.cumsum(np.random.default_rng(1).normal(size=40))
    y[20] = np.nan
    fit = model("autoregression").sample({"y": y}, impute=True, seed=1)
    rho = fit["rho"].values
    assert float(fit["y_imputed[21]"].mean()) == approx(
        (rho / (1 + rho**2)).mean() * (y[19] + y[21]), abs=0.05
    )
    with pytest.raises(StanError, match="y is missing at 1, where the model gives it no distrib"):
        model("autoregression").sample({"y": [np.nan, *y[1:]]}, impute=True)


@pytest.mark.parametrize(
    ("kind", "before", "statements", "words"),
    [
        ("real", "", "", "gives it no distribution"),
        ("int", "", "x ~ poisson(3);", "cannot sample integers"),
        ("real", "real m = mean(x);", "x ~ normal(0, 1);", "m is worked out from several values"),
        ("real", "", "x ~ normal(0, 1); a ~ normal(mean(x), 1);", "A prior or a bound"),
        ("real", "", "log(x) ~ normal(0, 1);", "no plain distribution"),
    ],
)
def test_what_would_not_be_exact_is_refused_with_its_line(kind, before, statements, words):
    model = Model(
        f"data {{ int N; array[N] {kind} x; vector[N] y; }} transformed data {{ {before} }}\n"
        f"parameters {{ real a; }} model {{ {statements} y ~ normal(a * to_vector(x), 1); }}"
    )
    df = pd.DataFrame({"x": [1, np.nan, 3], "y": [1, 2, 3]})
    with pytest.raises(DataError, match=rf"(?s){words}.*\(line \d"):
        model.bind(df, impute=True)
    with pytest.raises(DataError, match="is missing in row 1") as error:
        model.bind(df)
    assert "--impute" not in str(error.value)
    assert model.bind(df, impute=True, drop_missing=True).values["N"] == 2


@once
def test_a_formula_predicts_its_missing_outcomes_and_refuses_a_predictor(df):
    with pytest.raises(DataError, match="only its outcome can be imputed"):
        stanmagic.glm("y ~ x", df, impute=True)
    fit = stanmagic.glm("y ~ x", df, impute=True, drop_missing=True, seed=1).extend(500)
    centre = fit["Intercept"] + fit["b[x]"] * df["x"][510]
    noise = (fit["y_imputed[510]"] - centre) / fit["sigma"]
    assert [noise.size, noise.mean(), noise.std()] == approx([6000, 0, 1], abs=0.05)


def test_a_truncation_in_a_term_of_its_own_is_skipped_with_its_value():
    rng = np.random.default_rng(0)
    k = rng.poisson(1.5, 300)
    df = pd.DataFrame({"k": k[k > 0][:100], "y": abs(rng.normal(1, 1, 100))}, dtype=float)
    df.iloc[:40] = np.nan
    fit = stanmagic.Model("""data { int N; array[N] int<lower=1> k; vector[N] y; }
    parameters { real<lower=0> rate; real mu; }
    model { for (n in 1:N) { k[n] ~ poisson(rate); target += -poisson_lccdf(0 | rate);
      target += normal_lpdf(y[n] | mu, 1) - normal_lccdf(0 | mu, 1); } }""").sample(
        df, impute=True, seed=1
    )
    grid, seen = np.linspace(0.01, 4, 2000)[:, None] - [0, 1.5], df.dropna()
    rate, mu = grid[:, :1], grid[:, 1:]
    densities = {
        "rate": stats.poisson.logpmf(seen.k, rate) - np.log1p(-np.exp(-rate)),
        "mu": stats.truncnorm.logpdf(seen.y, -mu, np.inf, mu),
    }
    for values, (name, density) in zip(grid.T, densities.items(), strict=True):
        exact = np.average(values, weights=np.exp(density.sum(1) - density.sum(1).max()))
        assert fit[name].mean().item() == approx(exact, abs=0.02)
    assert fit.loo().n_observations == 120
    assert fit["k_imputed"].min() == 1 and fit["y_imputed"].min() > 0


@pytest.mark.parametrize(
    "statements",
    [
        "for (n in 1:N) target += normal_lpdf(y[n] | a, 1) + normal_lpdf(w[n] | a, 1);",
        "for (n in 1:N) target += normal_lpdf(y[n] | z[n], 1) + normal_lpdf(z[n] | 0, 1);",
        "for (n in 1:N) { y[n] ~ normal(a, 1); real b = a; target += -normal_lccdf(0 | a, 1); }",
        "y ~ normal(a, 1); target += -N * normal_lccdf(0 | a, 1);",
        "y ~ normal(a, 1); target += -N * normal_lccdf(0 | a, 1); w ~ normal(y, 1);",
    ],
)
def test_skipping_a_missing_value_skips_no_other_term_and_leaves_none_behind(statements):
    model = stanmagic.Model(f"""data {{ int N; vector[N] y, w; }}
    parameters {{ real a; vector[N] z; }} model {{ {statements} }}""")
    with pytest.raises(stanmagic.DataError, match=r"line 2"):
        model.bind({"y": [1, np.nan, 2], "w": [1.0, 2, 3]}, impute=["y"])
