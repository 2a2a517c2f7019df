"""Provokes each piece of advice, does what it says, and checks the fit that results.

The advice on priors, on modes and on rewrites is followed in the files for those.
"""

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, special, stats

import stanmagic

pytestmark = pytest.mark.once
RNG = np.random.default_rng(1)
X = RNG.normal(size=(60, 1))
ROWS = {"X": X, "y": RNG.normal(1 + 2 * X[:, 0])}
STANS_WARMUP = {"metric": "diag_e", "seed": 1}  # Ours copes with a straight ridge, and any units.
GROUPS = """data { int J; vector[J] y, sigma; } parameters { real<lower=0> tau; vector[J] theta; }
model { tau ~ gamma(1, 0.2); theta ~ normal(0, tau); y ~ normal(theta, sigma); }"""
STANDARDISED = """data { int J; vector[J] y, sigma; } parameters { real<lower=0> tau; vector[J] z; }
model { tau ~ gamma(1, 0.2); z ~ std_normal(); y ~ normal(tau * z, sigma); }"""
RATE = """data { int N, has_prior; array[N] int y; } parameters { real a; }
model { if (has_prior) a ~ normal(0, 2); y ~ poisson_log(a); }
generated quantities { real wait = exp(-a); }"""


def follow(notebook, model, data, options, check):
    """Return the fit from the line that a check advises, followed until the check is content."""
    fit = notebook(f"fit = m.sample(data, seed=1, {options})", m=model, data=data)["fit"]
    assert fit.checks[check].is_trouble
    for _ in range(3):
        if check in fit.checks and fit.checks[check].is_trouble:
            fit = notebook(fit.checks[check].rerun)["fit"]
    return fit


def assert_right_tau(fit, data, shape=1, rate=0.2):
    tau = np.linspace(0.001, 60, 30000)
    density = stats.norm(0, np.hypot(tau[:, None], data["sigma"])).logpdf(data["y"]).sum(axis=1)
    density += stats.gamma(shape, scale=1 / rate).logpdf(tau)
    right = np.average(tau, weights=np.exp(density - density.max()))
    assert fit.checks.ok, fit.checks
    assert float(fit["tau"].mean()) == approx(right, abs=0.15 * float(fit["tau"].std()))


@pytest.mark.parametrize(
    ("options", "check"),
    [
        ("adapt_delta=0.1", "divergences"),
        ("iter_warmup=0, step_size=100, inits=0", "rhat"),  # It never moves.
        ("iter_warmup=5, iter_sampling=10", "rhat"),
        ("iter_sampling=30", "ess"),
        ("max_treedepth=1", "treedepth"),
        ("method='advi', iter=5", "convergence"),
        ("method='optimize', iter=1", "convergence"),
    ],
)
def test_the_line_to_run_again(notebook, line, assert_least_squares, options, check):
    assert_least_squares(follow(notebook, line(), ROWS, options, check), ROWS)


def test_nuts_in_place_of_a_poor_approximation(notebook, line, assert_least_squares):
    data = ROWS | {"X": X + 5}  # Mean-field ADVI cannot follow the correlation.
    assert_least_squares(follow(notebook, line(), data, "method='advi'", "pareto_k"), data)


def test_a_second_chain(line, assert_least_squares):
    assert "2 chains" in line().sample(ROWS, chains=1, seed=1).checks["rhat"].advice
    assert_least_squares(line().sample(ROWS, chains=2, seed=1), ROWS)


def test_leaving_out_what_is_fixed_on_purpose(healthy_fit):
    draws = healthy_fit.tree["posterior"].to_dataset().drop_attrs()
    assert "omit=" in stanmagic.check(draws)["rhat"].advice
    assert stanmagic.check(draws, omit="zero").ok


def test_centring_or_dropping_a_predictor(line, assert_least_squares):
    options = {"chains": 2, "iter_warmup": 300, "iter_sampling": 300, "max_treedepth": 7}
    for columns in (X + 100, np.c_[X, X + RNG.normal(0, 0.002, X.shape)]):
        fit = line().sample(ROWS | {"X": columns}, **options, **STANS_WARMUP)
        assert "centre the predictors, or drop one" in fit.checks.next.words
        assert "sum_to_zero" not in fit.checks.next.words
    assert_least_squares(line().sample(ROWS, seed=1), ROWS)


def test_mending_a_ridge(line, assert_least_squares):
    data = ROWS | {"X": X + 100}
    fit = line().sample(data, max_treedepth=7, **STANS_WARMUP)
    assert fit.checks.findings[0].kind == "collinear" and fit.checks.next.can_mend
    assert_least_squares(fit.mend(quiet=True), data)


@pytest.mark.parametrize("columns", [X + 100, X * 1e7, np.c_[X, X + 0.002 * X[::-1]]])
def test_our_warmup_needs_no_advice_on_ridges_or_units(line, assert_least_squares, columns):
    data = ROWS | {"X": columns}
    assert_least_squares(line().sample(data, seed=1), data)


def test_effects_that_sum_to_zero():
    code = """data { int N; array[N] int g; vector[N] y; } parameters { real a; vector[3] u; }
    model { a ~ normal(0, 100); u ~ normal(0, 100); y ~ normal(a + u[g], 1); }"""
    data = {"g": np.tile([1, 2, 3], 20), "y": ROWS["y"]}
    words = stanmagic.Model(code).sample(data, max_treedepth=8, **STANS_WARMUP).checks.next.words
    assert "declare u as a sum_to_zero_vector" in words and "predictor" not in words
    fit = stanmagic.Model(code.replace("vector[3]", "sum_to_zero_vector[3]")).sample(data, seed=1)
    right = data["y"].reshape(20, 3).mean(axis=0) - data["y"].mean()
    assert fit.checks.ok and fit.summary("u")["mean"].to_numpy() == approx(right, abs=0.02)


def test_one_parameter_for_a_product(line, assert_least_squares):
    code = """data { int N; matrix[N, 1] X; vector[N] y; } parameters { real<lower=0> b, c; }
    model { b ~ lognormal(0, 3); c ~ lognormal(0, 3); y ~ normal(1 + b * c * X[:, 1], 0.3); }"""
    words = stanmagic.Model(code).sample(ROWS, max_treedepth=7, **STANS_WARMUP).checks.next.words
    assert "put one parameter in their place" in words and "predictor" not in words
    assert_least_squares(line().sample(ROWS, seed=1), ROWS)


def test_a_horseshoe_on_effects_that_the_data_fix():
    code = """data { int N; array[N] int y; } parameters { vector<lower=0>[N] lambda; vector[N] z; }
    model { lambda ~ cauchy(0, 1); z ~ std_normal(); y ~ poisson_log(11.5 + z .* lambda); }"""
    data = {"y": RNG.poisson(np.exp(11.5 + np.array([0.5, -0.4, 0.3, 0.8])))}
    fit = stanmagic.Model(code).sample(data, iter_warmup=400, max_treedepth=8, seed=1)
    assert "student_t in place of lambda" in fit.checks.next.words
    assert "predictor" not in repr(fit.checks)
    followed = stanmagic.Model("""data { int N; array[N] int y; } parameters { vector[N] b; }
    model { b ~ student_t(3, 0, 1); y ~ poisson_log(11.5 + b); }""").sample(data, seed=1)
    assert followed.checks.ok
    assert followed.summary()["mean"].to_numpy() == approx(np.log(data["y"]) - 11.5, abs=3e-4)


def test_other_units_or_a_multiplier(line, assert_least_squares):
    data = ROWS | {"X": X * 1e7}
    fit = line().sample(data, **STANS_WARMUP)
    assert fit.checks.findings[0].kind == "scale" and "standardise" in fit.checks.findings[0].advice
    assert_least_squares(fit.mend(quiet=True), data)
    standardised = ROWS | {"X": stats.zscore(data["X"])}
    assert_least_squares(line().sample(standardised, seed=1), standardised)


@pytest.mark.parametrize(
    ("groups", "check", "words"),
    [(3, "divergences", "a prior that keeps it from them"), (60, "ebfmi", "a narrower prior")],
)
def test_a_narrower_prior_on_a_scale(groups, check, words):
    data = {"y": np.random.default_rng(1).normal(0, 7, groups), "sigma": np.full(groups, 10)}
    fit = stanmagic.Model(GROUPS).sample(data, adapt_delta=0.99, iter_warmup=300, **STANS_WARMUP)
    assert words in fit.checks[check].advice
    narrower = stanmagic.Model(GROUPS.replace("1, 0.2", "100, 25"))
    assert_right_tau(narrower.sample(data, seed=1), data, 100, 25)


def test_the_non_centred_form_for_another_samplers_draws(schools):
    theirs = stanmagic.Model(GROUPS).sample(schools, **STANS_WARMUP).tree
    assert "use the non-centred form" in stanmagic.check(theirs).findings[0].advice
    assert_right_tau(
        stanmagic.Model(STANDARDISED).sample(schools, adapt_delta=0.9, seed=1), schools
    )


def test_the_centred_form_for_groups_that_are_well_known():
    data = {"y": [-3, 0.5, 2, 5], "sigma": [0.05] * 4}
    fit = stanmagic.Model(STANDARDISED).sample(data, seed=1)
    assert any("the centred form" in finding.advice for finding in fit.checks.findings)
    assert_right_tau(stanmagic.Model(GROUPS).sample(data, seed=1), data)


def test_a_prior_for_what_runs_away_or_overflows():
    model, data = stanmagic.Model(RATE), {"y": [0] * 5, "has_prior": 1}
    wide = stanmagic.Model(RATE.replace("0, 2", "0, 1e9")).sample(data, seed=1).checks
    assert "Give it a realistic one" in wide.findings[0].advice
    assert "improper" not in wide.findings[0].message
    assert "Tighter priors" in wide["finite"].advice

    def density(a):
        return stats.norm(0, 2).pdf(a) * np.exp(-5 * np.exp(a))

    right = integrate.quad(lambda a: a * density(a), -20, 5)[0] / integrate.quad(density, -20, 5)[0]
    fit = model.sample(data, seed=1)
    assert fit.checks.ok and float(fit["a"].mean()) == approx(right, abs=0.1)


def test_a_prior_for_a_parameter_with_none():
    code = """data { int N; vector[N] x; array[N] int y; } parameters { real b; }
    model { y ~ bernoulli_logit(b * x); }"""
    data, b = {"x": X[:, 0], "y": (X[:, 0] > 0) * 1}, np.linspace(0, 20, 20001)
    model = stanmagic.Model(code)
    assert "no prior on b" in model.sample(data, method="optimize", seed=1).checks.next.words
    runaway = model.sample(data, iter_warmup=20, iter_sampling=100, seed=1)
    assert "b has no prior" in runaway.checks.next.words
    model = stanmagic.Model(code.replace("model {", "model { b ~ normal(0, 2.5);"))
    density = special.log_expit(b[:, None] * np.abs(X[:, 0])).sum(axis=1) - b**2 / 12.5
    mode, fit = model.sample(data, method="optimize", seed=1), model.sample(data, seed=1)
    assert mode.checks.ok and mode["b"].item() == approx(b[density.argmax()], abs=0.01)
    assert fit.checks.ok
    assert float(fit["b"].mean()) == approx(np.average(b, weights=np.exp(density)), abs=0.1)
