"""LOO and its refits say which rows they cannot score, and only what was seen about them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import stanmagic
from stanmagic.criticism.loo_pit import loo_pit
from stanmagic.stats.averages import log_mean_exp

pytestmark = pytest.mark.once
FLAT = {"Intercept": "normal(0, 1000)", "b": "normal(0, 1000)", "sigma": "exponential(0.0001)"}


def with_outlier(x, y):
    rng = np.random.default_rng(3)
    df = pd.DataFrame({"x": rng.normal(size=30)}).assign(y=lambda d: rng.normal(d.x))
    df.iloc[7] = [x, y]
    return df


def exact_elpd(df, row):
    """Under flat priors, on sigma too, the prediction of a left-out row is a Student t."""
    rest, own = df.drop(row), np.array([1, df.x[row]])
    design = np.c_[np.ones(len(rest)), rest.x]
    line, (squares,), *_ = np.linalg.lstsq(design, rest.y)
    freedom = len(rest) - 3
    scale = np.sqrt(squares / freedom * (1 + own @ np.linalg.solve(design.T @ design, own)))
    return stats.t(freedom, own @ line, scale).logpdf(df.y[row])


def test_a_row_that_a_refit_cannot_score_stays_flagged():
    df = with_outlier(6, -12)
    fit = stanmagic.glm("y ~ x", df, priors=FLAT, seed=1, quiet=True)
    assert "predicts row 7 far worse" in fit.loo().verdict
    for result in (fit.loo(refit=True, quiet=True), fit.kfold(3, quiet=True)):
        assert 7 in list(result.influential) and result.status == "warn"
        assert "not reliable" in result.verdict and "is reliable" not in result.verdict
        assert result.pointwise[7] < exact_elpd(df, 7)
        assert "imprecise refit" in stanmagic.compare({"a": result, "b": result}).verdict
    ordinary = with_outlier(1, 1).drop([6, 9])  # Those two have a k near the limit, by chance.
    corrected = stanmagic.glm("y ~ x", ordinary, priors=FLAT, seed=1, quiet=True)
    assert corrected.loo().status == "pass"


def test_a_refit_that_is_called_reliable_is_right_to_within_its_error():
    df = with_outlier(14, 6)
    fit = stanmagic.glm("y ~ x", df, priors=FLAT, seed=1, quiet=True)
    assert "fit.loo(refit=True)" in fit.loo().verdict
    result = fit.loo(refit=True, quiet=True)
    assert result.status == "pass" and "reliable" in result.verdict
    assert result.pointwise[7] == approx(exact_elpd(df, 7), abs=3 * result.refit_error[7])


def test_a_parameter_for_each_row_gets_the_right_elpd_from_loo_and_from_folds():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"y": rng.normal(0, 1, 40), "se": rng.uniform(0.4, 0.6, 40)})
    fit = stanmagic.Model("""data { int J; vector[J] y, se; } parameters { vector[J] theta; }
    model { theta ~ normal(0, 1); y ~ normal(theta, se); }""").sample(df, seed=1, quiet=True)
    assert "A row's own theta is integrated out" in fit.loo().verdict
    exact = stats.norm(0, np.hypot(1, df.se)).logpdf(df.y)
    assert fit.loo().pointwise.values == approx(exact, abs=1e-4)
    assert fit.kfold(10, quiet=True).pointwise.values == approx(exact, abs=0.2)


@pytest.mark.parametrize("spread", [0.3, 1, 1.5])
def test_the_stated_error_is_that_of_repeated_runs(spread):
    values = np.random.default_rng(0).normal(0, spread, (2, 1000, 300))
    estimate, error = log_mean_exp(values)
    assert estimate == approx(special.logsumexp(values, axis=(0, 1), b=1 / 2000))
    assert np.median(error) == approx(estimate.std(), rel=0.2)


@pytest.mark.parametrize("seed", range(2))
def test_weighted_rows_give_the_loo_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    cells = pd.MultiIndex.from_product([range(4), (0, 1), (0, 1)], names=["site", "x", "y"])
    df = cells.to_frame(index=False).assign(w=rng.integers(1, 40, 16))
    model = stanmagic.Model("""data { int N; vector[N] x, w; array[N] int y; }
    parameters { real a, b; } model { a ~ normal(0, 5); b ~ normal(0, 5);
      for (n in 1:N) target += w[n] * bernoulli_logit_lpmf(y[n] | a + b * x[n]); }""")
    rows = df.loc[df.index.repeat(df["w"])].assign(w=1)
    weighted, repeated = (model.sample(each, seed=1, quiet=True) for each in (df, rows))
    pairs = [(weighted.loo(), repeated.loo())]
    pairs += [(weighted.kfold(4, df.site, quiet=True), repeated.kfold(4, rows.site, quiet=True))]
    for ours, theirs in pairs:
        assert [ours.elpd, ours.se, ours.p] == approx([theirs.elpd, theirs.se, theirs.p], abs=0.4)
        assert f"over {len(rows)} observations" in ours.headline and ours.status == "pass"
    assert (
        stats.ks_2samp(*(loo_pit(e.samples, None)[0] for e in (weighted, repeated))).pvalue > 0.01
    )
    with pytest.raises(stanmagic.StanError, match=r"df\.index\.repeat"):
        weighted.kfold(4)
    assert repeated.kfold(4, quiet=True).elpd == approx(pairs[0][0].elpd, abs=4)
