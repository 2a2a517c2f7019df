"""The prior check, on draws that are placed by hand."""

import numpy as np
import pytest
import xarray as xr
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic.draws.samples import Samples
from stanmagic.draws.stated_priors import stated_priors
from stanmagic.plots.prior_plots import _exact_priors
from stanmagic.stats.prior_families import PRIOR_FAMILIES

DATA = "data { vector[3] y; } transformed data { real wide = 10 * sd(y); }"


def samples(declared, statement, centre, width):
    model = stanmagic.Model(f"{DATA} parameters {{ {declared}; }}\nmodel {{ {statement} }}")
    noise = np.random.default_rng(0).uniform(-1, 1, (4, 500, *np.shape(centre)))
    dims = ("chain", "draw", "b_dim_0")[: noise.ndim]
    tree = xr.DataTree.from_dict({"posterior": xr.Dataset({"b": (dims, centre + width * noise)})})
    return Samples(tree, model.program, model.bind({"y": [0, 1, 2]}))


@pytest.mark.parametrize(
    ("declared", "statement", "centre", "width", "words"),
    [
        ("real b", "b ~ normal(0, 10);", 367, 9, "b is about 36"),
        ("real b", "target += normal_lpdf(b | 0, 1);", -4.2, 0.1, "normal(0, 1) on line 2"),
        ("real b", "b ~ normal(mean(y), wide);", 60, 1, "normal(1, 10)"),
        ("vector[3] b", "for (k in 1:3) b[k] ~ normal(y[k], 1);", [0, 8, 2], 0.1, "b[2] is"),
        ("vector[3] b", "b[1] ~ normal(0, 99); b[2:] ~ std_normal();", [50, 0, 9], 1, "b[3] is"),
        (
            "vector[2] b",
            "for (k in 1:2) if (y[k] > 0) b[k] ~ normal(0, 1); else b[k] ~ normal(0, 99);",
            [50, 9],
            1,
            "b[2] is",
        ),
        ("real<lower=0> b", "b ~ exponential(1);", 40, 1, "exponential(1)"),
        ("real<lower=0> b", "b ~ lognormal(0, 1);", 1e-3, 1e-4, "lognormal"),
        ("real<lower=0, upper=100> b", "", 99.99, 0.01, "against the edge"),
        ("real<lower=0, upper=100> b", "b ~ normal(0, 5);", 99.99, 0.01, "far out"),
        ("real b", "b ~ normal(0, 10);", 30, 1, None),
        ("real b", "b ~ normal(7, 0.001);", 7, 0.001, None),
        ("real<lower=0> b", "b ~ cauchy(0, 2.5);", 800, 30, None),
        ("real<lower=0> b", "b ~ exponential(1);", 1e-7, 1e-8, None),
        ("real<lower=0> b", "b ~ normal(0, 1);", 1e-7, 1e-8, None),
        ("real<lower=0> b", "b ~ gamma(0.001, 0.001);", 50, 5, None),
        ("real<lower=6> b", "b ~ normal(0, 1);", 6.1, 0.1, None),
        ("real<lower=0, upper=1> b", "b ~ beta(1, 1);", 1e-6, 1e-6, None),
        ("real<lower=0, upper=1> b", "", 1e-6, 1e-6, None),
        ("real b", "b ~ normal(0, (y[1] > -1 ? 1 : 2.0) / 2);", 1, 0.1, None),
        ("vector[900] b", "b ~ std_normal();", [4.2, *[0] * 899], 0.1, None),
    ],
)
def test_it_warns_of_a_posterior_far_out_in_its_prior(declared, statement, centre, width, words):
    checks = stanmagic.check(samples(declared, statement, np.array(centre), width))
    assert checks["prior"].status == ("warn" if words else "pass") and not checks.code & 12
    if words:
        assert words in checks["prior"].message and checks.next.words.startswith("Widen")
        assert not checks.ok and not checks.next.can_mend


def test_what_cannot_be_judged_is_skipped():
    assert stanmagic.check(samples("real b", "", 0, 1))["prior"].status == "skipped"
    for declared, statement, centre in [
        ("real<lower=max(y), upper=100> b", "y ~ uniform(0, b);", 2.01),
        ("vector[2] b", "for (k in 1:2) { if (k == 2) continue; b[k] ~ normal(0, 1); }", [0, 9]),
    ]:
        checks = stanmagic.check(samples(declared, statement, np.array(centre), 0.01))
        assert checks["prior"].status == "skipped"
    far = samples("real b", "b ~ normal(0, 1);", 50, 1)
    assert stanmagic.check(far.tree)["prior"].status == "skipped"


@pytest.mark.parametrize(
    ("declared", "statement", "is_exact"),
    [
        ("real b; real<lower=0> c", "b ~ normal(0, 1); c ~ normal(0, exp(b));", True),
        ("real b; real<lower=0> c", "b ~ normal(0, 1); c ~ normal(b, 1);", False),
        ("real b; real<lower=b> c", "b ~ normal(0, 1); c ~ normal(0, 1);", False),
        ("real<lower=0, upper=1> b; real<lower=0, upper=1 - b> c", "", False),
        ("real<lower=0, upper=10> b", "real v = square(b); v ~ exponential(1);", False),
        ("real b", 'b ~ normal(0, 1); if (b < 0) reject("no");', False),
    ],
)
def test_a_prior_is_drawn_as_written_only_if_nothing_else_shapes_it(declared, statement, is_exact):
    assert ("b" in _exact_priors(samples(declared, statement, 0.5, 0.1))) == is_exact


def test_a_priors_density_is_cut_to_its_bounds():
    (prior,) = stated_priors(samples("real<lower=1> b", "b ~ normal(0, 2);", 2, 1))
    edges = np.array([0, 1, 2.999, 3.001])
    density = prior.density(edges, 0)
    assert density[[0, 2]] == approx([0, stats.truncnorm(0.5, np.inf, 0, 2).pdf(3)], abs=1e-6)


LAWS = {
    "normal": ((1, 2), stats.norm(1, 2)),
    "std_normal": ((), stats.norm()),
    "student_t": ((3, 1, 2), stats.t(3, 1, 2)),
    "cauchy": ((1, 2), stats.cauchy(1, 2)),
    "logistic": ((1, 2), stats.logistic(1, 2)),
    "double_exponential": ((1, 2), stats.laplace(1, 2)),
    "lognormal": ((1, 2), stats.lognorm(2, scale=np.e)),
    "exponential": ((2,), stats.expon(scale=0.5)),
    "gamma": ((3, 2), stats.gamma(3, scale=0.5)),
    "chi_square": ((3,), stats.chi2(3)),
    "inv_gamma": ((3, 2), stats.invgamma(3, scale=2)),
    "weibull": ((3, 2), stats.weibull_min(3, scale=2)),
    "beta": ((3, 2), stats.beta(3, 2)),
    "beta_proportion": ((0.2, 5), stats.beta(1, 4)),
    "uniform": ((-1, 3), stats.uniform(-1, 4)),
}


@pytest.mark.parametrize("family", PRIOR_FAMILIES)
def test_the_tails_are_scipys(family):
    (arguments, law), x = LAWS[family], np.array([-np.inf, -9, 0, 0.3, 0.9, 2.5, 12, np.inf])
    with np.errstate(all="ignore"):
        below, above = PRIOR_FAMILIES[family].tails(x, *arguments)
    assert below == approx(law.cdf(x), rel=1e-9, abs=1e-16)
    assert above == approx(law.sf(x), rel=1e-9, abs=1e-16)


@pytest.mark.parametrize(
    "prior",
    [
        "multi_normal([1, 2]', [[4, 1], [1, 9]])",
        "multi_normal_cholesky([1, 2]', diag_matrix([2, 3]'))",
        "multi_normal_prec([1, 2]', 0.5 * diag_matrix([0.5, 2.0 / 9]'))",
    ],
)
def test_a_multivariate_normal_is_judged_by_its_margins(prior):
    (stated,) = stated_priors(samples("vector[2] b", f"b ~ {prior};", np.zeros(2), 1))
    assert np.array(stated.arguments) == approx(np.array([[1, 2], [2, 3]]))


def test_a_prior_that_cannot_be_judged_is_named():
    two = samples("vector[2] b", "b[1] ~ normal(0, 1); b[2] ~ gumbel(0, 1);", np.zeros(2), 1)
    assert "prior on b is of a kind" in stanmagic.check(two)["prior"].message
