"""The methods other than NUTS, on a posterior that is exactly normal and on a funnel."""

import numpy as np
import pytest
from arviz_base import from_dict
from pytest import approx
from scipy import stats
from scipy.optimize import brentq

import stanmagic
from stanmagic.diagnostics.approximation import smoothed_weights
from stanmagic.regression import prepare


@pytest.fixture(scope="module")
def exact(plots_of_land):
    return plots_of_land.groupby("group").y.sum().to_numpy() / 10.01, 10.01**-0.5


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"method": "hmc"}, 0.03),
        ({"method": "laplace"}, 0.03),
        ({"method": "pathfinder"}, 0.03),
        ({"method": "advi"}, 0.15),
        ({"method": "advi", "algorithm": "fullrank"}, 0.15),
    ],
)
def test_each_method_finds_a_normal_posterior(model, plots_of_land, exact, options, tolerance):
    fit = model("group_means").sample(plots_of_land, seed=1, **options)
    summary = fit.summary("alpha")
    assert summary["mean"].to_numpy() == approx(exact[0], abs=tolerance)
    assert summary["sd"].to_numpy() == approx(exact[1], abs=tolerance)
    assert fit["y_rep"].size == 4000 * 30
    assert fit.checks["treedepth"].status == "skipped"
    if options["method"] != "hmc":
        assert fit.checks["rhat"].status == "skipped" and summary["ess_bulk"].isna().all()
        assert not fit.checks["convergence"].is_trouble
        with pytest.raises(stanmagic.StanError, match="Use NUTS"):
            fit.loo()
    if options["method"] in ("laplace", "pathfinder"):
        assert fit.checks["pareto_k"].status == "pass" and fit.checks.ok


def test_optimize_finds_the_mode_and_claims_no_more(model, plots_of_land, exact):
    fit = model("group_means").sample(plots_of_land, seed=1, method="optimize")
    assert fit["alpha"].values[0, 0] == approx(exact[0], abs=1e-3)
    assert "nothing about uncertainty" in repr(fit)


@pytest.mark.parametrize("method", ["pathfinder", "advi"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_poor_approximation_does_not_pass(model, schools, method, seed):
    checks = model("groups_centred").sample(schools, method=method, seed=seed).checks
    assert checks["pareto_k"].is_trouble and not checks.ok
    assert checks["pareto_k"].advice.endswith(".sample(schools, seed=seed)")


@pytest.mark.parametrize("method", ["pathfinder", "advi", "laplace", "optimize", "hmc"])
def test_a_failure_to_start_gives_stans_reason_and_the_line(model, calm, method):
    with pytest.raises(stanmagic.SamplingError) as error:
        model("troubles").sample(calm | {"y": -1.5}, method=method, seed=1)
    message = str(error.value)
    assert "no starting point" in message and "-1.5, but must be nonnegative" in message
    assert "line 25" in message and "y ~ lognormal(mu," in message


def test_a_density_with_no_peak_is_explained(model, schools):
    with pytest.raises(stanmagic.SamplingError, match="no such point"):
        model("groups_centred").sample(schools, method="optimize", seed=1)


@pytest.mark.once
def test_the_search_does_not_stop_on_a_flat_stretch():
    """From most starts, Stan's own settings end with the groups' sd at 0, as converged."""
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(8), 50)
    y = rng.normal(rng.normal(400, 150, 8)[g], 25)
    written, data = prepare("y ~ 1 + (1 | g)", {"y": y, "g": g})
    for seed in range(1, 9):
        fit = written.sample(data, method="optimize", seed=seed)
        means = (fit["Intercept"] + fit["r_g"]).values.ravel()
        assert means == approx(y.reshape(8, 50).mean(axis=1), abs=0.5) and fit.checks.ok


@pytest.mark.once
@pytest.mark.parametrize("method", ["optimize", "laplace"])
def test_the_search_reaches_the_peak_for_large_counts(method):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = rng.poisson(np.exp(13 + x))
    slope = brentq(lambda b: np.average(x, weights=np.exp(b * x)) - np.average(x, weights=y), 0, 2)
    error = (y.sum() * np.cov(x, aweights=y, ddof=0)) ** -0.5
    for seed in range(1, 6):
        fit = stanmagic.glm("y ~ x", {"x": x, "y": y}, "poisson", method=method, seed=seed)
        assert fit["b"].mean().item() == approx(slope, abs=0.1 * error)


@pytest.fixture(scope="module")
def regression():
    return stanmagic.Model("""data { int N, K; matrix[N, K] X; vector[N] y; }
        parameters { vector[K] b; real<lower=0> s; } model { y ~ normal(X * b, s); }""")


@pytest.mark.once
@pytest.mark.parametrize("inits", [None, {"b": [0, 0], "s": 1}])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e5), (1, 1e6), (100, 1e6), (1e-4, 1e4)])
def test_the_peak_is_least_squares_in_any_units(regression, x_unit, y_unit, inits):
    z, noise = np.random.default_rng(30).normal(size=(2, 30))
    data = {"X": np.c_[np.ones(30), x_unit * (4 + z)], "y": y_unit * (5 + z + noise)}
    exact, squares, *_ = np.linalg.lstsq(data["X"], data["y"])
    fit = regression.sample(data, method="optimize", seed=1, inits=inits)
    assert fit["b"].values.ravel() == approx(exact, rel=0.01) and fit.checks.ok
    assert fit["s"].item() == approx((squares[0] / 30) ** 0.5, rel=0.01)


@pytest.mark.once
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_ridge_is_no_peak(regression, seed):
    dummies = np.tile(np.eye(3), (30, 1))
    data = {"X": np.c_[np.ones(90), dummies], "y": np.random.default_rng(1).normal(10, 1, 90)}
    fit = regression.sample(data, method="optimize", seed=seed)
    assert fit.checks["convergence"].status == "fail"
    with pytest.raises(stanmagic.SamplingError, match="interchangeable"):
        regression.sample(data, method="laplace", seed=seed)


@pytest.mark.once
def test_a_peak_may_lie_on_a_bound():
    model = stanmagic.Model("""data { array[3] int k; }
        parameters { vector<lower=0, upper=1>[3] p; simplex[3] t; }
        model { k ~ binomial(10, p); k ~ multinomial(t); }""")
    for seed in (1, 2, 3):
        fit = model.sample({"k": [0, 10, 4]}, method="optimize", seed=seed)
        assert fit["p"].values.ravel() == approx([0, 1, 0.4], abs=1e-3) and fit.checks.ok


@pytest.mark.once
def test_a_search_among_no_parameters_ends():
    model = stanmagic.Model(
        "data { int K; } parameters { vector[K] b; } model { b ~ normal(0, 1); }"
    )
    assert model.sample({"K": 0}, method="optimize").checks["convergence"].status == "pass"


def test_a_formula_with_groups_is_not_optimised(plots_of_land):
    with pytest.raises(stanmagic.StanError, match="--method laplace"):
        stanmagic.glm("y ~ 1 + (1 | group)", plots_of_land, method="optimize")


def test_a_search_that_is_cut_short_fails(model, schools):
    fit = model("groups_centred").sample(schools, method="optimize", iter=2, seed=1)
    assert fit.checks["convergence"].status == "fail"


@pytest.mark.parametrize("sd", [0.9, 0.7, 0.4])
def test_pareto_k_of_a_too_narrow_normal_is_the_known_one(sd):
    x = np.random.default_rng(0).normal(0, sd, 400_000)
    weights, k = smoothed_weights(stats.norm.logpdf(x) - stats.norm.logpdf(x, 0, sd))
    assert k == approx(1 - sd**2, abs=0.13) and weights.sum() == approx(1)


def test_an_approximation_that_is_too_wide_does_not_pass():
    x = np.random.default_rng(0).normal(1, 3, (1, 4000))
    ratios = {"lp": stats.norm.logpdf(x), "lp_approx": stats.norm.logpdf(x, 1, 3)}
    tree = from_dict({"posterior": {"a": x}, "sample_stats": ratios})
    k = smoothed_weights((ratios["lp"] - ratios["lp_approx"]).ravel())[1]
    tree["sample_stats"].attrs.update(method="laplace", converged=1, pareto_k=k)
    checks = stanmagic.check(tree)
    assert (checks["pareto_k"].status, checks["reweighting"].status) == ("pass", "fail")
