"""The terms and families of a course in regression, each fitted and taken through the workflow.

Several share one formula, as each program costs a build.
"""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import optimize, special, stats

import stanmagic
from stanmagic import glm
from stanmagic.priors.prior_numbers import prior_numbers
from stanmagic.priors.prior_trials import PriorTrials

from ..equations.formula_reading import formula_density_gaps

pytestmark = pytest.mark.once
SHORT = {"seed": 1, "chains": 2, "iter_sampling": 400}
N = 600


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def column(fit, name):
    """The first chain's draws, as (draw, 1)."""
    return fit[name].values[0, :, None]


def line(fit, x, suffix=""):
    return column(fit, f"Intercept{suffix}") + column(fit, f"b{suffix}[x]") * np.asarray(x)


def assert_recovers(fit, truth):
    summary = fit.summary().loc[list(truth)]
    assert (abs(summary["mean"] - pd.Series(truth)) < 3.5 * summary["sd"]).all(), summary


def assert_goes_through_the_workflow(fit, new, tmp_path):
    """`new` has only the columns that a prediction should need."""
    assert np.isfinite(fit.loo().elpd)
    if fit.model.regression.family.name != "hurdle_lognormal":  # Its density is shown as Stan.
        assert np.ptp(formula_density_gaps(fit)) < 0.01
    if "cens" not in fit.data.values:  # No plot suits censoring on both sides.
        assert fit.plot.ppc().panels and fit.plot.loo_pit().panels
    assert len(fit.effect("x").to_frame()) > 2 and len(fit.sensitivity()) > 1
    loaded = stanmagic.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.model.regression == fit.model.regression and loaded.priors == fit.priors
    assert loaded.expected(new).draws.equals(fit.expected(new).draws)
    assert len(loaded.predict(new).to_frame()) == len(new)
    assert np.isfinite(loaded.kfold(k=2, by="site" if "site" in new else None, workers=1).elpd)
    numbers = prior_numbers(loaded)
    assert {number.subject for number in numbers} == {
        n for n, p in fit.priors.items() if p != "flat"
    }
    *_, trial = PriorTrials(loaded).stages({numbers[-1]: 1.1 * numbers[-1].value})
    assert trial.posterior is not None and (trial.prior or "flat" in fit.priors.values())


def test_censored_weighted_survival_with_a_smooth_a_monotonic_effect_and_groups(rng, tmp_path):
    steps, by_site = np.array([0, 0.1, 0.7, 0.8]), rng.normal(0, 0.4, 8)
    df = pd.DataFrame({"x": rng.uniform(size=N), "site": rng.integers(8, size=N)})
    df = df.assign(stage=rng.integers(4, size=N), w=rng.integers(1, 3, N))
    curve, shape = np.sin(6 * df.x), np.exp(0.3 + 0.8 * df.x)
    time = (
        np.exp(curve + steps[df.stage] + by_site[df.site])
        * rng.weibull(shape)
        / special.gamma(1 + 1 / shape)
    )
    df = df.assign(
        t=time.clip(0.15, 4), c=np.select([time > 4, time < 0.15], ["right", "left"], "none")
    )
    formula = "t | cens(c) + weights(w) ~ s(x) + mo(stage) + (1 | site); shape ~ x"
    fit = glm(formula, df, "weibull", {"sd_site": "uniform(0.05, 2)"}, **SHORT)
    assert (
        not fit.samples.diverging.any() and 0.05 < fit["sd_site"].min() < fit["sd_site"].max() < 2
    )
    assert_recovers(fit, {"b_shape[x]": 0.8, "b[mo(stage)]": 0.8 / 3, "simo_stage[1|2]": 0.75})
    assert fit.effect("stage").to_frame()["mean"].is_monotonic_increasing

    grid = pd.DataFrame({"x": np.linspace(0.05, 0.95, 10), "stage": 0})
    bends = np.log(fit.expected(grid, varying=False).to_frame()["mean"]) - np.sin(6 * grid.x)
    assert bends.std() < 0.08
    mean, shape = fit.expected().draws.values[0], np.exp(line(fit, df.x, "_shape"))
    law = stats.weibull_min(shape, 0, mean / special.gamma(1 + 1 / shape))
    exact = np.select(
        [df.c == "right", df.c == "left"], [law.logsf(df.t), law.logcdf(df.t)], law.logpdf(df.t)
    )
    np.testing.assert_allclose(fit["log_lik"].values[0], df.w.values * exact, rtol=1e-6, atol=1e-7)
    assert_goes_through_the_workflow(fit, grid.assign(site=3), tmp_path)


def test_a_categorical_outcome_agrees_with_statsmodels(rng, tmp_path):
    x = rng.normal(3, 1, N)
    chances = special.softmax(np.c_[0 * x, x - 3, 2 - 0.7 * x], axis=1)
    codes = (rng.random((N, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    df = pd.DataFrame({"x": x, "way": np.array(["bus", "own car", "walk"])[codes]})
    fit = glm("way ~ x", df, "categorical", {"x": (0, 5), "b_walk[x]": (0, 6)}, **SHORT)
    assert [fit.priors[f"b_{way}[x]"] for way in ("own_car", "walk")] == [
        "normal(0, 5)",
        "normal(0, 6)",
    ]
    exact, summary = sm.MNLogit(codes, sm.add_constant(x)).fit(disp=0), fit.summary()
    assert list(summary.index) == [
        "Intercept_own_car",
        "b_own_car[x]",
        "Intercept_walk",
        "b_walk[x]",
    ]
    assert np.abs((summary["mean"] - exact.params.T.ravel()) / summary["sd"]).max() < 0.25
    assert summary["sd"].values == approx(exact.bse.T.ravel(), rel=0.12)
    means = fit.expected().to_frame()["mean"]
    assert list(means) == ["bus", "own car", "walk"] and means.values == approx(
        exact.predict(), abs=0.01
    )
    assert_goes_through_the_workflow(fit, pd.DataFrame({"x": [1.0, 4]}), tmp_path)


HURDLES = {
    "hurdle_poisson": ({}, lambda eta: stats.poisson(np.exp(eta))),
    "hurdle_negative_binomial": (
        {"phi": 2},
        lambda eta, phi: stats.nbinom(phi, phi / (phi + np.exp(eta))),
    ),
    "hurdle_lognormal": ({"sigma": 0.5}, lambda eta, sigma: stats.lognorm(sigma, 0, np.exp(eta))),
}


@pytest.mark.parametrize("family", HURDLES)
def test_a_hurdle_family_agrees_with_scipy(rng, tmp_path, family):
    own, law_of = HURDLES[family]
    x = rng.normal(size=N)
    law = law_of(0.3 + 0.6 * x, **own)
    y = law.ppf(rng.uniform(law.cdf(0), 1)) * (rng.random(N) > special.expit(-1 + x))
    fit = glm("y ~ x; hu ~ x", pd.DataFrame({"x": x, "y": y}), family, **SHORT)
    assert_recovers(fit, {"Intercept": 0.3, "b[x]": 0.6, "Intercept_hu": -1, "b_hu[x]": 1, **own})

    hu = special.expit(line(fit, x, "_hu"))
    law = law_of(line(fit, x), **{name: column(fit, name) for name in own})
    beyond = (1 - hu) / law.sf(0)
    density = law.pdf(y) if family == "hurdle_lognormal" else law.pmf(y)
    np.testing.assert_allclose(
        fit["log_lik"].values[0], np.log(np.where(y > 0, beyond * density, hu)), 1e-6
    )
    np.testing.assert_allclose(fit.expected().draws.values[0], beyond * law.mean(), 1e-6)
    for value in (0, 1, 2, 5):
        share = np.mean(fit["y_rep"].values[0] > value)
        assert share == approx(np.mean(beyond * law.sf(value)), abs=0.004)
    if family == "hurdle_lognormal":
        assert_goes_through_the_workflow(fit, pd.DataFrame({"x": [0.0, 1]}), tmp_path)


def test_a_beta_binomial_under_flat_uniform_and_double_exponential_priors(rng, tmp_path):
    df = pd.DataFrame({"x": rng.normal(size=N), "z": rng.normal(size=N), "v": rng.normal(size=N)})
    mean, n = special.expit(0.4 + 0.8 * df.x), rng.integers(1, 30, N)
    df = df.assign(n=n, k=stats.betabinom.rvs(n, 6 * mean, 6 * (1 - mean), random_state=rng))
    priors = {"Intercept": "flat", "x": "flat", "z": "uniform(0.02, 1)", "phi": "uniform(0, 50)"}
    priors["v"] = "double_exponential(0.5, 0.0002)"
    fit = glm(
        "cbind(k, n - k) ~ x + z + v", df.assign(v=df.v / 100), "beta_binomial", priors, **SHORT
    )
    assert_recovers(fit, {"Intercept": 0.4, "b[x]": 0.8, "phi": 6})
    assert 0.02 < fit["b[z]"].min() < 0.022 and float(fit["b[v]"].std()) == approx(2.83e-4, rel=0.2)
    mean = special.expit(
        line(fit, df.x)
        + column(fit, "b[z]") * df.z.values
        + column(fit, "b[v]") * df.v.values / 100
    )
    phi = column(fit, "phi")
    exact = stats.betabinom.logpmf(df.k, n, phi * mean, phi * (1 - mean))
    np.testing.assert_allclose(fit["log_lik"].values[0], exact, rtol=1e-6)
    assert_goes_through_the_workflow(fit, df[["x", "z", "v", "n"]][:3], tmp_path)


def test_a_truncated_outcome_with_a_horseshoe_in_any_units(rng, tmp_path):
    df = pd.DataFrame(rng.normal(size=(300, 12)) * 10.0 ** np.arange(-6, 6)).add_prefix("v")
    df = df.rename(columns={"v0": "x"})
    df["y"] = rng.lognormal(1e6 * df.x - 0.6e-5 * df.v11, 0.5)
    df = df[df.y > 0.5]
    fit = glm(
        "y | trunc(lb=0.5) ~ .",
        df,
        "lognormal",
        {"b": "horseshoe(2)"},
        adapt_delta=0.8,
        max_treedepth=6,
        **SHORT,
    )
    assert_recovers(fit, {"b[x]": 1e6, "b[v11]": -0.6e-5, "sigma": 0.5})
    noise = (fit["b"].values * df.std().values[:12])[..., 1:11]
    assert np.sqrt(np.mean(noise**2)) < 0.03  # Unshrunk, it would be about 0.055.
    assert list(fit.summary().index)[-1] == "sigma" and float(fit["y_rep"].min()) > 0.5
    assert_goes_through_the_workflow(fit, df.drop(columns="y")[:3], tmp_path)


def test_a_censored_normal_in_large_units_with_a_row_far_beyond_its_mean(rng):
    x = rng.normal(size=N)
    y = rng.normal(5e4 + 1e4 * x, 1e4)
    df = pd.DataFrame({"x": x, "y": y.clip(max=6e4), "c": y > 6e4})
    df.loc[0] = [0, 2e5, True]
    fit = glm("y | cens(c) ~ x", df, **SHORT)

    def loss(p):
        law = stats.norm(1e4 * (p[0] + p[1] * df.x), 1e4 * p[2])
        return -np.where(df.c, law.logsf(df.y), law.logpdf(df.y)).sum()

    best, summary = optimize.minimize(loss, [5, 1, 1], method="Nelder-Mead").x, fit.summary()
    assert (2e5 - 1e4 * best[0]) / (1e4 * best[2]) > 9 and not fit.samples.diverging.any()
    assert np.abs((summary["mean"] - 1e4 * best) / summary["sd"]).max() < 0.3


def test_known_errors_give_a_meta_analysis(schools):
    df = pd.DataFrame({"y": schools["y"], "s": schools["sigma"], "school": list("ABCDEFGH")})
    priors = {"Intercept": (0, 5), "sd_school": "exponential(0.2)"}
    fit = glm("y | se(s) ~ (1 | school)", df, priors=priors, seed=1)
    tau = np.linspace(0, 60, 1201)
    laws = [stats.multivariate_normal(0 * df.y, np.diag(df.s**2 + t**2) + 25) for t in tau]
    weights = special.softmax([law.logpdf(df.y) for law in laws] - 0.2 * tau)
    assert fit.checks.ok and "sigma" not in fit
    assert float(fit["sd_school"].mean()) == approx(weights @ tau, abs=0.2)
    assert fit.expected(df[["school"]]).draws.equals(fit.expected().draws)
    own = (fit["Intercept"] + fit["r_school[C,Intercept]"]).values
    assert fit.coef("school").loc[("C", "Intercept"), ["mean", "sd"]].values == approx(
        [own.mean(), own.std(ddof=1)]
    )


def test_a_groups_own_coefficients_count_the_common_ones_however_they_are_coded(rng):
    df = pd.DataFrame(
        {"g": rng.integers(6, size=N), "f": rng.choice([*"pq"], N), "x": rng.normal(size=N)}
    )
    cells = rng.normal(5, 2, (6, 2))
    df["y"] = rng.normal(cells[df.g, (df.f == "q") * 1] + df.x, 0.1)
    fit = glm("y ~ f + x + (0 + f | g)", df, **SHORT)
    table = fit.coef("g", prob=0.99)
    assert table.index.tolist()[:2] == [(0, "f[p]"), (0, "f[q]")]
    assert table["mean"].values == approx(cells.ravel(), abs=0.06)
    with pytest.raises(stanmagic.StanError, match=r'no grouping h.*It has "g"'):
        fit.coef("h")


def test_a_shift_in_a_common_column_leaves_each_groups_own_slope(rng):
    x, g = rng.normal(5, 1, N), rng.integers(10, size=N)
    rows = pd.DataFrame({"x": x, "g": g, "y": rng.normal(3 * x)})
    fit = glm("y ~ center(x) + (0 + x | g)", rows, **SHORT)
    own = fit["r_g"].mean(("chain", "draw")).values.ravel() + float(fit["b"].mean())
    assert fit.coef("g")["mean"].values == approx(own)


def test_the_counts_of_a_cbind_are_not_predictors(rng):
    x, n = rng.normal(size=N), rng.integers(5, 20, N)
    k = rng.binomial(n, special.expit(x))
    fit = glm("cbind(k, m) ~ x", pd.DataFrame({"x": x, "k": k, "m": n - k}), "binomial", **SHORT)
    assert "Held fixed: trials at each row's own value." in fit.contrast(x=(0, 1)).notes
    for name in "km":
        with pytest.raises(stanmagic.StanError, match=f"{name} is part of the outcome"):
            fit.contrast({name: (1, 2)})


def test_the_prior_alone_needs_no_outcome_if_its_priors_do_not(rng):
    df, priors = pd.DataFrame({"x": rng.normal(size=40)}), {"Intercept": (10, 1), "x": (2, 0.1)}
    with pytest.raises(stanmagic.StanError, match="default priors for sigma are scaled"):
        glm("y ~ x", df, priors=priors, prior_only=True)
    fit = glm("y ~ x", df, priors=priors | {"sigma": "exponential(2)"}, prior_only=True, seed=1)
    means = fit["y_rep"].mean(("chain", "draw")).values
    assert means == approx(10 + 2 * (df.x - df.x.mean()), abs=0.12)
    assert "y" not in fit.data.values and fit.checks.ok and fit.plot.ppc().panels
    assert len(fit.predict(df[:2]).to_frame()) == 2 and fit.extend(10).samples.shape == (4, 1010)
