"""LOO, a refit or a comparison is refused, the advice is followed, and the score is checked."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError, compare
from stanmagic.criticism import crossvalidation
from stanmagic.criticism.loo_pit import loo_pit

pytestmark = pytest.mark.once
MEAN = """data { int N; vector[N] y; } parameters { real mu; }
model { mu ~ normal(0, 10); y ~ normal(mu, 1); }"""
PAIR = """data { int N, has_jacobian; vector[N] y, w; } parameters { real mu, nu; }
model { mu ~ normal(0, 10); nu ~ normal(0, 10); log(y) ~ normal(mu, 1); w ~ normal(nu, 1);
  if (has_jacobian) target += -sum(log(y)); }"""
ROWS = pd.DataFrame({"y": [1.1, 0.6, 1.3, 1.2, 0.9, 7.0], "site": [*"aabbcc"]})
ROWS["w"] = ROWS.y
FAR = [*ROWS.y[:5], 12]


def exact(y, folds=None):
    """Return each value's log density under MEAN, given the values in the other folds."""
    y, folds = np.asarray(y), np.arange(len(y)) if folds is None else np.asarray(folds)
    others = folds[:, None] != folds
    variance = 1 / (others.sum(axis=1) + 0.01)
    return stats.norm(variance * (others @ y), np.sqrt(1 + variance)).logpdf(y)


def sampled(code, *sources, **options):
    return stanmagic.Model(code).sample(*sources, **{"seed": 1, "quiet": True} | options)


def following(words, fit):
    """Make the call that the words give."""
    return eval(re.search(r"fit\.\w+\(.*?\)", str(words))[0], {"fit": fit})


@pytest.fixture(scope="module")
def fit():
    return sampled(MEAN, ROWS)


@pytest.fixture(scope="module")
def pair():
    return sampled(PAIR, ROWS, {"has_jacobian": 1})


@pytest.fixture(scope="module")
def swayed():
    return sampled(PAIR, ROWS.assign(w=FAR), {"has_jacobian": 1})


def test_the_number_of_folds(fit):
    with pytest.raises(StanError, match="Pass k=6"):
        fit.kfold()
    assert fit.kfold(k=6).pointwise.values[:5] == approx(exact(ROWS.y)[:5], abs=0.08)
    with pytest.raises(StanError, match="write by="):
        fit.kfold(ROWS.site)
    with pytest.raises(StanError, match="Pass k=3"):
        fit.kfold(by=ROWS.site)
    found = fit.kfold(k=3, by=ROWS.site)
    assert found.pointwise.values[:5] == approx(exact(ROWS.y, ROWS.site)[:5], abs=0.08)
    with pytest.raises(StanError, match=r"only one\.$"):
        fit.kfold(by=ROWS.site.str.len())


def test_kfold_where_a_row_holds_two_observations(swayed):
    with pytest.raises(StanError, match="A row holds several observations") as error:
        swayed.loo(refit=True)
    found = following(error.value, swayed).pointwise.values
    assert found[:11] == approx(
        np.r_[exact(np.log(ROWS.y)) - np.log(ROWS.y), exact(FAR)][:11], abs=0.2
    )


def test_the_call_that_is_advised_scores_the_same_outcome(swayed, monkeypatch):
    refitted = following(swayed.loo("w").verdict, swayed)
    assert refitted.pointwise.values[:5] == approx(exact(FAR)[:5], abs=0.2)
    monkeypatch.setattr(crossvalidation, "MOST_REFITS", 0)
    with pytest.raises(StanError, match="past the limit") as error:
        swayed.loo("w", refit=True)
    monkeypatch.undo()
    assert following(error.value, swayed).pointwise.values[:5] == approx(exact(FAR)[:5], abs=0.2)


def test_naming_the_outcome_of_loo_pit(pair):
    with pytest.raises(StanError, match="var_name=: y, w"):
        loo_pit(pair.samples, None)
    y = np.log(ROWS.y.values)
    right = stats.norm((y.sum() - y) / 5.01, (1 + 1 / 5.01) ** 0.5).cdf(y)
    assert loo_pit(pair.samples, "y")[0] == approx(right, abs=0.03)


def test_nuts_for_loo(fit):
    with pytest.raises(StanError, match="Use NUTS"):
        sampled(MEAN, ROWS, method="laplace").loo()
    assert fit.loo().pointwise.values[:5] == approx(exact(ROWS.y)[:5], abs=0.08)


def test_more_iterations_for_refits_that_fail():
    brief = (sampled(MEAN, ROWS, iter_sampling=40, seed=seed) for seed in range(40))
    results = (each.kfold(6, quiet=True) for each in brief if each.checks.status != "fail")
    failed = next(each for each in results if each.failed_refits)
    assert "sample again with more iterations" in failed.verdict
    found = sampled(MEAN, ROWS, iter_sampling=1000).kfold(6, quiet=True)
    assert not found.failed_refits
    assert found.pointwise.values[:5] == approx(exact(ROWS.y)[:5], abs=0.08)


def test_the_log_jacobian(fit, pair):
    logged = sampled(MEAN, ROWS, expressions={"y": "np.log(y)"})
    for other in (logged, sampled(PAIR, ROWS, {"has_jacobian": 0}).loo("y")):
        with pytest.raises(StanError, match=r"give y itself.*target \+= -sum\(log\(y\)\);"):
            compare({"plain": fit, "logged": other})
    table = compare({"plain": fit, "logged": pair.loo("y")})
    right = (exact(np.log(ROWS.y)) - np.log(ROWS.y)).sum()
    assert table.loc["logged", "elpd"] == approx(right, abs=0.3)


def test_the_same_rows_outcomes_and_folds(fit, pair):
    fewer = sampled(MEAN, ROWS[:5])
    with pytest.raises(StanError, match="Drop the same rows for both"):
        compare({"a": fit, "b": fewer})
    with pytest.raises(StanError, match="Use the same rows in the same order"):
        compare({"a": sampled(MEAN, ROWS[4::-1]), "b": fewer})
    table = compare({"a": sampled(MEAN, ROWS[:5], seed=2), "b": fewer})
    assert table["elpd"].values == approx([exact(ROWS.y[:5]).sum()] * 2, abs=0.15)
    with pytest.raises(StanError, match="Give both the same outcomes"):
        compare({"a": fit, "b": sampled(PAIR, ROWS.assign(w=-ROWS.w), {"has_jacobian": 1})})
    by_site = fit.kfold(3, by=ROWS.site)
    with pytest.raises(StanError, match="Use kfold with the same by= for both"):
        compare({"a": by_site, "b": pair.loo("w")})
    table = compare({"a": by_site, "b": pair.kfold(3, by=ROWS.site, var_name="w")})
    assert table["elpd"].values == approx([exact(ROWS.y, ROWS.site).sum()] * 2, abs=1.5)


OWN = """data { int N; vector[N] y; } parameters { real mu; }
model { mu ~ normal(0, 10); y ~ normal(mu, 1); }
generated quantities { array[N] real y_rep = normal_rng(rep_vector(mu, N), 1);
  vector[N] log_lik, log_lik_whole, log_lik_drawn, log_lik_part, log_lik_turned, log_lik_square;
  real log_lik_total = normal_lpdf(y | mu, 1);
  for (n in 1:N) { log_lik[n] = normal_lpdf(y[n] | mu, 1);
    log_lik_whole[n] = normal_lpdf(y | mu, 1);
    log_lik_drawn[n] = normal_lpdf(y_rep[n] | mu, 1);
    if (n > 1) log_lik_part[n] = normal_lpdf(y[n] | mu, 1);
    log_lik_turned[n] = normal_lpdf(y[N + 1 - n] | mu, 1);
    log_lik_square[n] = -square(y[n] - mu); } }"""


@pytest.fixture(scope="module")
def own():
    return sampled(OWN, ROWS, seed=2)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        (None, "Say which log-likelihood to use, with var_name=: log_lik"),
        ("log_lik_whole", r"Write y\[n\]"),
        ("log_lik_drawn", "Put the observed value in place of y_rep"),
        ("log_lik_part", "Check that every element is assigned"),
        ("log_lik_total", "Add one value for each observation"),
    ],
)
def test_a_log_lik_of_the_programs_own(own, name, advice):
    with pytest.raises(StanError, match=advice):
        own.loo(name)
    assert own.loo("log_lik").pointwise.values[:5] == approx(exact(ROWS.y)[:5], abs=0.08)


def test_deleting_a_log_lik_that_is_in_another_order(own, fit):
    with pytest.raises(StanError, match=r"Delete .*the right one is derived"):
        loo_pit(own.samples, "log_lik_turned")
    y = ROWS.y.values
    right = stats.norm((y.sum() - y) / 5.01, (1 + 1 / 5.01) ** 0.5).cdf(y)
    assert loo_pit(fit.samples, None)[0] == approx(right, abs=0.03)


def test_a_log_lik_that_is_meant_to_differ(own):
    results = {"one": own.loo("log_lik"), "other": own.loo("log_lik_square")}
    with pytest.raises(StanError, match="If it is meant, pass var_name="):
        compare(results | {"other": replace(results["other"], var_name=None)})
    densities = -np.square(ROWS.y.values[:5] - own["mu"].values.reshape(-1, 1))
    right = -np.log(np.exp(-densities).mean(axis=0))
    assert results["other"].pointwise.values[:5] == approx(right, abs=0.05)
    assert set(compare(results).index) == {"one", "other"}


def test_the_same_number_of_folds(fit):
    two, six = fit.kfold(2, quiet=True), fit.kfold(6, quiet=True)
    worse = replace(two, elpd=six.elpd - 12, pointwise=six.pointwise - 2)
    assert "Give both the same number of folds" in compare({"a": six, "b": worse}).verdict
    table = compare({"a": six, "b": sampled(MEAN, ROWS, seed=2).kfold(6, quiet=True)})
    assert table["elpd"].values == approx([exact(ROWS.y).sum()] * 2, abs=1.5)


def test_sorting_the_rows_in_the_dataframe(own, fit):
    with pytest.raises(StanError, match="Sort or select the rows in the dataframe, and not"):
        compare({"a": fit, "b": own.loo("log_lik_turned")})
    turned = ROWS[4::-1]
    table = compare({"a": sampled(MEAN, turned), "b": sampled(OWN, turned).loo("log_lik")})
    assert table["elpd"].values == approx([exact(turned.y).sum()] * 2, abs=0.15)


def test_following_the_checks_before_loo():
    brief = sampled(MEAN, ROWS[:5], iter_sampling=30)
    assert "Follow the advice in fit.checks" in brief.loo().verdict
    assert "Run them for longer" in str(brief.checks)
    lengths = re.findall(r"(iter_\w+)\W+(\d+)", str(brief.checks))
    found = sampled(MEAN, ROWS[:5], **{name: int(count) for name, count in lengths}).loo()
    assert len(lengths) == 2 and not found.failed_checks
    assert found.pointwise.values == approx(exact(ROWS.y[:5]), abs=0.08)
