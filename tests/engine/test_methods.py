"""The methods other than NUTS, on a posterior that is exactly normal and on a funnel."""

import numpy as np
import pytest
from arviz_base import from_dict
from pytest import approx
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, logit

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


def passes(model, data, **options):
    try:
        return not model.sample(data, **options).checks["convergence"].is_trouble
    except stanmagic.SamplingError:
        return False


@pytest.fixture(scope="module")
def logistic():
    """With `wide`, the coefficients have a prior."""
    return stanmagic.Model("""data { int N, K, wide; matrix[N, K] X; array[N] int y; }
        parameters { vector[K] b; }
        model { if (wide) b ~ normal(0, wide); y ~ bernoulli_logit(X * b); }""")


@pytest.mark.once
@pytest.mark.parametrize("method", ["optimize", "laplace"])
@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_there_is_no_mode_under_separation(logistic, method, unit):
    rng = np.random.default_rng(1)
    x, coin, rare = rng.normal(size=40), rng.integers(0, 2, 40), np.arange(40) < 6
    X = np.c_[np.ones(40), unit * x, ~rare]
    complete, quasi = {"X": X[:, :2], "y": (x > 0) * 1}, {"X": X, "y": coin | rare}
    for data in (complete, quasi):
        assert not any(passes(logistic, data | {"wide": 0}, method=method, seed=s) for s in (1, 2))
    assert passes(logistic, {"X": X, "y": coin, "wide": 0}, method=method, seed=1)


@pytest.mark.once
@pytest.mark.parametrize("sd", [3, 1000])
def test_a_prior_gives_separated_data_a_mode(logistic, sd):
    x = np.random.default_rng(1).normal(size=40)
    data = {"X": x[:, None], "y": (x > 0) * 1, "wide": sd}
    fit = logistic.sample(data, method="optimize", seed=1)
    mode = brentq(lambda b: (abs(x) * expit(-b * abs(x))).sum() - b / sd**2, 0, 1e4)
    assert fit.checks.ok and fit["b"].item() == approx(mode, rel=0.01)


@pytest.fixture(scope="module")
def shapes():
    """Binomial log odds, and beside them whichever trouble the data switch on."""
    return stanmagic.Model("""data { int J, unused, pair, product, roots;
          array[J] int k; real lean; }
        parameters { vector[J] b; vector[unused] u; vector[pair] v; vector[product] w;
          vector[roots] r; }
        model { k ~ binomial_logit(20, b);
          if (pair) target += -square(v[1] + v[2] - 1) * 50;
          if (product) target += -square(w[1] * w[2] - 1) * 50;
          target += -dot_self(square(r) - 4) * 5 + lean * (roots ? r[1] : 0); }""")


def untroubled(size):
    k = np.random.default_rng(1).integers(3, 18, size)
    return {"k": k, "unused": 0, "pair": 0, "product": 0, "roots": 0, "lean": 0}


@pytest.mark.once
@pytest.mark.parametrize("size", [3, 2100])
def test_only_a_single_mode_passes_among_few_parameters_or_many(shapes, size):
    data = untroubled(size)
    fit = shapes.sample(data, method="optimize", seed=1)
    assert fit.checks.ok and fit["b"].values.ravel() == approx(logit(data["k"] / 20), abs=1e-3)
    separated = {"k": np.r_[0, data["k"][1:]]}
    for trouble in ({"unused": 1}, {"pair": 2}, {"product": 2}, {"roots": 1}, separated):
        assert not passes(shapes, data | trouble, method="optimize", seed=1), trouble


@pytest.mark.once
@pytest.mark.parametrize("method", ["optimize", "laplace", "advi", "pathfinder"])
def test_a_second_mode_counts_if_it_has_mass(shapes, method):
    data = untroubled(1) | {"roots": 1}
    for seed, lean in enumerate([0, 0, 0.5]):  # The modes' odds are exp(4 * lean).
        checks = shapes.sample(data | {"lean": lean}, method=method, seed=seed).checks
        assert "separate modes" in checks["convergence"].message and not checks.ok
    checks = shapes.sample(data | {"lean": 3}, method=method, seed=1).checks
    assert "separate modes" not in checks["convergence"].message


@pytest.mark.once
@pytest.mark.parametrize("method", ["optimize", "laplace"])
def test_a_mixtures_spike_is_no_mode(method):
    model = stanmagic.Model("""data { int N; vector[N] y; }
        parameters { ordered[2] m; vector<lower=0>[2] s; }
        model { s ~ exponential(1); for (v in y)
          target += log_mix(0.5, normal_lpdf(v | m[1], s[1]), normal_lpdf(v | m[2], s[2])); }""")
    tied = np.random.default_rng(1).normal(size=15).round()
    assert not any(passes(model, {"y": tied}, method=method, seed=seed) for seed in (1, 2, 3))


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
