"""Fits to a long table and to ragged groups answer under the user's own rows."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import stanmagic
from stanmagic import StanError
from stanmagic.derived.replicates import replicates
from stanmagic.prediction.row_columns import covariate

pytestmark = pytest.mark.once
PRIORS = "parameters { vector[J] a; real b; } model { a ~ normal(0, 10); b ~ normal(0, 5);"
GRID = f"""data {{ int J, W; matrix[J, W] y; vector[W] week; }} {PRIORS}
for (j in 1:J) y[j] ~ normal(a[j] + b * week, 0.5); }}"""
RAGGED = f"""data {{ int N, J; array[J] int n; vector[N] y, week; }} {PRIORS} int at = 1;
for (j in 1:J) {{
  segment(y, at, n[j]) ~ normal(a[j] + b * segment(week, at, n[j]), 0.5); at += n[j];
}} }}"""
FORMS = {
    "grid": (GRID, {"y": "weight[rat,week]"}),
    "ragged": (RAGGED, {"y": "weight", "n": "sizes(rat)"}),
}


@pytest.fixture(scope="module")
def df():
    keys = pd.MultiIndex.from_product([list("pqrs"), [1, 2, 3, 5, 8, 9]], names=["rat", "week"])
    df = keys.to_frame(index=False).sample(frac=1, random_state=1)
    centre = df["rat"].map({"p": 0, "q": 3, "r": 6, "s": 9}) + df["week"]
    df["weight"] = np.random.default_rng(2).normal(centre, 0.5)
    return df.assign(sex=df["rat"].isin(["p", "s"]))


@pytest.fixture(scope="module")
def fits(df):
    return {
        form: stanmagic.Model(code).sample(df, expressions=expressions, seed=1)
        for form, (code, expressions) in FORMS.items()
    }


@pytest.fixture(params=[*FORMS, "grid, loaded", "ragged, loaded"])
def fit(request, fits, tmp_path):
    form, _, loaded = request.param.partition(", ")
    return stanmagic.load(fits[form].save(tmp_path / "fit.nc")) if loaded else fits[form]


def means(fit, rows):
    a = fit["a"].sel(J=rows["rat"].to_numpy()).values.reshape(-1, len(rows))
    return a + fit["b"].values.reshape(-1, 1) * rows["week"].to_numpy()


def test_answers_come_in_the_users_order(fit, df):
    for table in (fit.expected().to_frame(), fit.predict(seed=1).to_frame()):
        assert table.index.equals(df.index)
        assert table["mean"].values == approx(means(fit, df).mean(0), abs=0.04)
    each = stats.norm.logpdf(df["weight"], means(fit, df), 0.5)
    loo = fit.loo()
    assert loo.pointwise.index.equals(df.index) and loo.pareto_k.index.equals(df.index)
    assert loo.pointwise.values == approx(np.log(4000) - special.logsumexp(-each, 0), abs=0.1)


def test_new_rows_may_be_any_cells_in_any_order(fit):
    rows = pd.DataFrame({"rat": list("rprq"), "week": [20, 2, 3, 20]}, index=list("wxyz"))
    table = fit.expected(rows).to_frame()
    assert table.index.equals(rows.index)
    assert table["mean"].values == approx(means(fit, rows).mean(0))
    assert fit.predict(rows, seed=1).to_frame()["mean"].values == approx(table["mean"], abs=0.05)
    with pytest.raises(StanError, match=r'"t".*never saw'):
        fit.expected(rows.assign(rat="t"))


def test_the_fitted_table_itself_may_be_the_new_rows(fit, df):
    again = fit.expected(df.iloc[::-1]).to_frame()["mean"]
    assert again[df.index].values == approx(fit.expected().to_frame()["mean"].values)


def test_an_average_goes_by_the_users_rows(fit, df):
    means, weights = fit.expected(df).to_frame()["mean"], np.arange(len(df))
    average = fit.expected(df).average(weights).to_frame()["mean"].item()
    assert average == approx(np.average(means, weights=weights))
    assert fit.expected().average().to_frame()["mean"].item() == approx(means.mean())


def test_a_grid_gets_a_new_group_from_its_prior(fits):
    rows = pd.DataFrame({"rat": ["new", "p"], "week": [1, 1]})
    sds = fits["grid"].expected(rows, new_groups=True, seed=1).to_frame()["sd"]
    assert sds[0] == approx(10, rel=0.05) and sds[1] < 0.5


def test_ragged_draws_are_in_the_users_order(fits, df):
    fit = fits["ragged"]
    each = stats.norm.logpdf(df["weight"], means(fit, df), 0.5)
    assert fit["log_lik"].values.reshape(each.shape) == approx(each)
    assert fit["log_lik[3]"].values.ravel() == approx(each[:, 2])
    assert fit.contrast(week=(0, 2)).draws.values.ravel() == approx(2 * fit["b"].values.ravel())


def test_the_two_forms_can_be_compared(fits):
    assert abs(stanmagic.compare(fits)["elpd"].diff().iloc[1]) < 0.5


@pytest.mark.parametrize("form", FORMS)
def test_by_takes_a_key_or_a_column_of_the_long_table(fits, df, form):
    fit = fits[form]
    assert [panel.title[-1] for panel in fit.plot.ppc(by="rat").panels] == list("pqrs")
    rows = replicates(fit.samples)
    sexes = covariate(fit.samples, rows, df["sex"])
    observed = pd.Series(rows.observed).groupby(sexes).mean()
    assert observed.values == approx(df.groupby("sex")["weight"].mean().values)
    assert covariate(fit.samples, rows, df["sex"].to_numpy()).equals(sexes)


def test_folds_of_ragged_rows_match_the_closed_form(fits, df):
    result = fits["ragged"].kfold(2, by=df["week"] > 3, seed=1)
    design = np.c_[pd.get_dummies(df["rat"]), df["week"]].astype(float)
    for left_out in (df["week"] > 3, df["week"] <= 3):
        x, new = design[~left_out], design[left_out]
        covariance = np.linalg.inv(x.T @ x / 0.25 + np.diag([0.01] * 4 + [0.04]))
        centre = new @ covariance @ x.T @ df["weight"][~left_out] / 0.25
        sds = np.sqrt(np.diag(new @ covariance @ new.T) + 0.25)
        right = stats.norm.logpdf(df["weight"][left_out], centre, sds)
        assert result.pointwise[left_out].values == approx(right, abs=0.15)


@pytest.mark.parametrize("form", FORMS)
def test_folds_may_leave_out_whole_groups(fits, df, form):
    result = fits[form].kfold(2, by=df["sex"], seed=1)
    assert result.pointwise.index.equals(df.index)
    right = stats.norm.logpdf(df["weight"], df["week"], 10)
    assert result.pointwise.values == approx(right, abs=0.45)
