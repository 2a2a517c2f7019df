"""The commonest distributions in NumPy: each one's log density, mean and draws.

Arguments are in Stan's order, and broadcast. A vector, such as cutpoints, lies along a first axis.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import exp, log, log1p
from scipy.special import expit, gammaln, log_ndtr, ndtr, xlog1py, xlogy

from stanmagic.arrays import Floats
from stanmagic.derived.in_numpy.array_functions import log1m_exp, log1p_exp, log_sum_exp

_Function = Callable[..., Any]
_LOG_ROOT_2_PI = math.log(2 * math.pi) / 2
_LARGEST_SHAPE = 1e8  # Past this, a difference of log gammas loses too many digits.


@dataclass(frozen=True)
class ArrayDistribution:
    """A distribution's functions. Each name but `mean` is the ending of Stan's function."""

    lpdf: _Function  # Of a value and the arguments, as the two tails are.
    mean: _Function | None  # Of the arguments.
    rng: _Function  # Of a Generator, the shape of the result, and the arguments.
    lcdf: _Function | None = None
    lccdf: _Function | None = None

    def through(self, convert: _Function) -> "ArrayDistribution":
        """Return the distribution with other arguments, which `convert` turns into its own."""
        lpdf, mean, rng = self.lpdf, self.mean, self.rng
        return ArrayDistribution(
            lambda y, *arguments: lpdf(y, *convert(*arguments)),
            mean and (lambda *arguments: mean(*convert(*arguments))),
            lambda generator, size, *arguments: rng(generator, size, *convert(*arguments)),
        )


def _symmetric(lpdf: _Function, rng: _Function, lcdf: _Function | None = None) -> ArrayDistribution:
    """Return a distribution with a location and a scale, from its standard form."""
    return ArrayDistribution(
        lambda y, mu, sigma: lpdf((y - mu) / sigma) - log(sigma),
        lambda mu, _: mu,
        lambda generator, size, mu, sigma: mu + sigma * rng(generator, size=size),
        lcdf and (lambda y, mu, sigma: lcdf((y - mu) / sigma)),
        lcdf and (lambda y, mu, sigma: lcdf((mu - y) / sigma)),
    )


def _log_rising(x: Floats, steps: Floats | float) -> Any:
    return gammaln(x + steps) - np.where(x < _LARGEST_SHAPE, gammaln(x), np.nan)


def _log_choose(n: Floats, y: Floats) -> Any:
    return gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)


def _at(vector: Floats, y: Floats) -> Floats:
    """Return each observation's own element of a vector, counting from 1."""
    places = y.reshape((1,) * (vector.ndim - y.ndim) + y.shape).astype(np.intp) - 1
    return np.asarray(np.take_along_axis(vector, places, axis=0)[0])


def _ordinal(log_between: _Function, noise: _Function) -> ArrayDistribution:
    def lpdf(y: Floats, eta: Floats, cuts: Floats) -> Any:
        ends = np.concatenate(
            [np.full_like(cuts[:1], -np.inf), cuts, np.full_like(cuts[:1], np.inf)]
        )
        return log_between(_at(ends, y) - eta, _at(ends, y + 1) - eta)

    return ArrayDistribution(
        lpdf, None, lambda rng, size, eta, cuts: 1 + (eta + noise(rng, size=size) > cuts).sum(0)
    )


_GENERATOR = np.random.Generator
_NORMAL = _symmetric(lambda z: -0.5 * z * z - _LOG_ROOT_2_PI, _GENERATOR.standard_normal, log_ndtr)
_BETA = ArrayDistribution(
    lambda y, a, b: _log_rising(a, b) - gammaln(b) + (a - 1) * log(y) + (b - 1) * log1p(-y),
    lambda a, b: a / (a + b),
    lambda rng, size, a, b: rng.beta(a, b, size),
)
_BERNOULLI = ArrayDistribution(
    lambda y, p: np.where(y, log(p), log1p(-p)),
    lambda p: p,
    lambda rng, size, p: rng.random(size) < p,
)
_BINOMIAL = ArrayDistribution(
    lambda y, n, p: _log_choose(n, y) + xlogy(y, p) + xlog1py(n - y, -p),
    lambda n, p: n * p,
    lambda rng, size, n, p: rng.binomial(n.astype(np.int64), p, size),
)
_POISSON = ArrayDistribution(
    lambda y, rate: y * log(rate) - rate - gammaln(y + 1),
    lambda rate: rate,
    lambda rng, size, rate: rng.poisson(rate, size),
)
_NEGATIVE_BINOMIAL = ArrayDistribution(
    lambda y, mu, phi: (
        _log_rising(phi, y) - gammaln(y + 1) + y * log(mu / phi) - (y + phi) * log1p(mu / phi)
    ),
    lambda mu, _: mu,
    lambda rng, size, mu, phi: rng.poisson(rng.gamma(phi, mu / phi, size)),
)
_CATEGORICAL = ArrayDistribution(
    lambda y, theta: log(_at(theta, y)),
    None,
    lambda rng, size, theta: 1 + (rng.random(size) > theta.cumsum(axis=0)[:-1]).sum(axis=0),
)

ARRAY_DISTRIBUTIONS = {
    "normal": _NORMAL,
    "std_normal": ArrayDistribution(
        lambda y: _NORMAL.lpdf(y, 0, 1),
        None,
        lambda rng, size: rng.standard_normal(size),
        log_ndtr,
        lambda y: log_ndtr(-y),
    ),
    "logistic": _symmetric(
        lambda z: -z - 2 * log1p_exp(-z), _GENERATOR.logistic, lambda z: -log1p_exp(-z)
    ),
    "double_exponential": _symmetric(lambda z: -abs(z) - math.log(2), _GENERATOR.laplace),
    "cauchy": replace(
        _symmetric(lambda z: -log1p(z * z) - math.log(math.pi), _GENERATOR.standard_cauchy),
        mean=None,
    ),
    "student_t": ArrayDistribution(
        lambda y, nu, mu, sigma: (
            (_log_rising(nu / 2, 0.5) - log(sigma) - log(nu * math.pi) / 2)
            - (nu + 1) / 2 * log1p(((y - mu) / sigma) ** 2 / nu)
        ),
        lambda nu, mu, _: np.where(nu > 1, mu, np.nan),
        lambda rng, size, nu, mu, sigma: mu + sigma * rng.standard_t(nu, size),
    ),
    "lognormal": ArrayDistribution(
        lambda y, mu, sigma: _NORMAL.lpdf(log(y), mu, sigma) - log(y),
        lambda mu, sigma: exp(mu + sigma**2 / 2),
        lambda rng, size, mu, sigma: exp(_NORMAL.rng(rng, size, mu, sigma)),
        lambda y, mu, sigma: log_ndtr((log(y) - mu) / sigma),
        lambda y, mu, sigma: log_ndtr((mu - log(y)) / sigma),
    ),
    "exponential": ArrayDistribution(
        lambda y, rate: log(rate) - rate * y,
        lambda rate: 1 / rate,
        lambda rng, size, rate: rng.standard_exponential(size) / rate,
        lambda y, rate: log1m_exp(-rate * y),
        lambda y, rate: -rate * y,
    ),
    "gamma": ArrayDistribution(
        lambda y, a, rate: a * log(rate) - gammaln(a) + (a - 1) * log(y) - rate * y,
        lambda a, rate: a / rate,
        lambda rng, size, a, rate: rng.standard_gamma(a, size) / rate,
    ),
    "weibull": ArrayDistribution(
        lambda y, a, sigma: log(a / y) + a * log(y / sigma) - (y / sigma) ** a,
        lambda a, sigma: sigma * exp(gammaln(1 + 1 / a)),
        lambda rng, size, a, sigma: sigma * rng.weibull(a, size),
        lambda y, a, sigma: log1m_exp(-((y / sigma) ** a)),
        lambda y, a, sigma: -((y / sigma) ** a),
    ),
    "beta": _BETA,
    "beta_proportion": _BETA.through(lambda mu, kappa: (mu * kappa, (1 - mu) * kappa)),
    "bernoulli": _BERNOULLI,
    "bernoulli_logit": replace(
        _BERNOULLI.through(lambda eta: [expit(eta)]),
        lpdf=lambda y, eta: -log1p_exp((1 - 2 * y) * eta),
    ),
    "binomial": _BINOMIAL,
    "binomial_logit": replace(
        _BINOMIAL.through(lambda n, eta: (n, expit(eta))),
        lpdf=lambda y, n, eta: (
            _log_choose(n, y) + (y - n * (eta > 0)) * eta - n * log1p(exp(-abs(eta)))
        ),
    ),
    "beta_binomial": ArrayDistribution(
        lambda y, n, a, b: (
            _log_choose(n, y) + _log_rising(a, y) + _log_rising(b, n - y) - _log_rising(a + b, n)
        ),
        lambda n, a, b: n * a / (a + b),
        lambda rng, size, n, a, b: _BINOMIAL.rng(rng, size, n, rng.beta(a, b, size)),
    ),
    "poisson": _POISSON,
    "poisson_log": replace(
        _POISSON.through(lambda eta: [exp(eta)]),
        lpdf=lambda y, eta: y * eta - exp(eta) - gammaln(y + 1),
    ),
    "neg_binomial_2": _NEGATIVE_BINOMIAL,
    "neg_binomial_2_log": _NEGATIVE_BINOMIAL.through(lambda eta, phi: (exp(eta), phi)),
    "discrete_range": ArrayDistribution(
        lambda y, low, high: np.where((low <= y) & (y <= high), -log(high - low + 1), -np.inf),
        lambda low, high: (low + high) / 2,
        lambda rng, size, low, high: low + np.floor(rng.random(size) * (high - low + 1)),
    ),
    "categorical": _CATEGORICAL,
    "categorical_logit": replace(
        _CATEGORICAL.through(lambda eta: [exp(eta - log_sum_exp(eta))]),
        lpdf=lambda y, eta: _at(eta, y) - log_sum_exp(eta),
    ),
    "ordered_logistic": _ordinal(
        lambda low, high: log(-np.expm1(low - high)) - log1p_exp(-high) - log1p_exp(low),
        _GENERATOR.logistic,
    ),
    # The difference is taken in the lower tail, where it keeps its digits.
    "ordered_probit": _ordinal(
        lambda low, high: log(ndtr(np.minimum(high, -low)) - ndtr(np.minimum(low, -high))),
        _GENERATOR.standard_normal,
    ),
}
