"""The distributions that NumPy computes, against SciPy's."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit, softmax

from stanmagic.derived.in_numpy.array_distributions import ARRAY_DISTRIBUTIONS

CUTS, THETA, ETA = (np.array(v) for v in ([-0.5, 1], [0.2, 0.3, 0.5], [1.5, -0.5, 1]))


def categories(chances):
    return stats.rv_discrete(values=(np.arange(1, len(chances) + 1), chances))


def ordinal(latent):
    return categories(np.diff(latent.cdf([-np.inf, *CUTS, np.inf])))


CASES = {
    "normal": ((0.6, 1.3), stats.norm(0.6, 1.3)),
    "std_normal": ((), stats.norm()),
    "logistic": ((0.6, 1.3), stats.logistic(0.6, 1.3)),
    "double_exponential": ((0.6, 1.3), stats.laplace(0.6, 1.3)),
    "cauchy": ((0.6, 1.3), stats.cauchy(0.6, 1.3)),
    "student_t": ((3, 0.6, 1.3), stats.t(3, 0.6, 1.3)),
    "lognormal": ((0.6, 1.3), stats.lognorm(1.3, scale=np.exp(0.6))),
    "exponential": ((1.3,), stats.expon(scale=1 / 1.3)),
    "gamma": ((2.5, 1.3), stats.gamma(2.5, scale=1 / 1.3)),
    "weibull": ((2.5, 1.3), stats.weibull_min(2.5, scale=1.3)),
    "beta": ((2.5, 1.3), stats.beta(2.5, 1.3)),
    "beta_proportion": ((0.3, 5), stats.beta(1.5, 3.5)),
    "bernoulli": ((0.3,), stats.bernoulli(0.3)),
    "bernoulli_logit": ((0.6,), stats.bernoulli(expit(0.6))),
    "binomial": ((7, 0.3), stats.binom(7, 0.3)),
    "binomial_logit": ((7, 0.6), stats.binom(7, expit(0.6))),
    "beta_binomial": ((7, 2.5, 1.3), stats.betabinom(7, 2.5, 1.3)),
    "poisson": ((2.5,), stats.poisson(2.5)),
    "poisson_log": ((0.6,), stats.poisson(np.exp(0.6))),
    "neg_binomial_2": ((2.5, 1.3), stats.nbinom(1.3, 1.3 / 3.8)),
    "neg_binomial_2_log": ((0.6, 1.3), stats.nbinom(1.3, 1.3 / (1.3 + np.exp(0.6)))),
    "discrete_range": ((2, 6), stats.randint(2, 7)),
    "categorical": ((THETA,), categories(THETA)),
    "categorical_logit": ((ETA,), categories(softmax(ETA))),
    "ordered_logistic": ((0.6, CUTS), ordinal(stats.logistic(0.6))),
    "ordered_probit": ((0.6, CUTS), ordinal(stats.norm(0.6))),
}


@pytest.mark.parametrize("name", ARRAY_DISTRIBUTIONS)
def test_density_tails_mean_and_draws(name):
    row, (numbers, exact) = ARRAY_DISTRIBUTIONS[name], CASES[name]
    arguments = [np.asarray(number, float)[..., None, None] for number in numbers]
    y = exact.ppf(np.linspace(0.001, 0.999, 50))[:, None].astype(float)
    density = exact.logpmf if hasattr(exact, "logpmf") else exact.logpdf
    assert row.lpdf(y, *arguments) == approx(density(y), abs=1e-10)
    if row.lcdf:
        assert row.lcdf(y, *arguments) == approx(exact.logcdf(y), abs=1e-10)
        assert row.lccdf(y, *arguments) == approx(exact.logsf(y), abs=1e-10)
    if row.mean:
        assert row.mean(*arguments).item() == approx(exact.mean())
    draws = row.rng(np.random.default_rng(1), (4, 25_000), *arguments)
    assert draws.shape == (4, 25_000)
    assert (draws.ravel() <= y).mean(axis=1) == approx(exact.cdf(y[:, 0]), abs=0.006)
