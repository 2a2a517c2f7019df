"""Stan's distributions of one value as SciPy's, for their quantiles, tails and spread.

scipy.stats is slow to import, so import this module only where it is used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit


@dataclass(frozen=True)
class ScipyForm:
    """A SciPy distribution and its arguments. Freezing one instead would take a millisecond."""

    distribution: Any
    arguments: tuple[Any, ...]  # Its shapes, and then its location and scale.

    def quantile(self, share: Any) -> Any:
        return self.distribution.ppf(share, *self.arguments)

    def median(self) -> Any:
        """Return what `quantile(0.5)` does, without SciPy's search where none is needed."""
        if self.distribution is stats.norm:
            mean, sd = self.arguments or (0, 1)
            return np.where(sd > 0, mean, np.nan)
        if self.distribution is stats.binom:
            return _binomial_median(*np.broadcast_arrays(*self.arguments))
        return self.quantile(0.5)

    def central_interval(self, prob: float, lowest: float, highest: float) -> Any:
        """Return the middle of what lies between two limits, for a continuous distribution."""
        shares = np.array([1 - prob, 1 + prob]) / 2
        # Far out, only the chance of the nearer tail keeps its digits.
        is_high = self.distribution.cdf(lowest, *self.arguments) > 0.5
        law = self.distribution
        tail, inverse = (law.sf, law.isf) if is_high else (law.cdf, law.ppf)
        start, end = tail([lowest, highest], *self.arguments)
        return inverse(start + shares * (end - start), *self.arguments)

    def chance_above(self, value: Any) -> Any:
        is_discrete = isinstance(self.distribution, stats.rv_discrete)
        return self.distribution.sf(np.floor(value) if is_discrete else value, *self.arguments)

    def density(self, value: Any) -> Any:
        return self.distribution.pdf(value, *self.arguments)

    def sd(self) -> Any:
        return self.distribution.std(*self.arguments)


def _binomial_median(trials: Any, chance: Any) -> Any:
    """The median is within log(2) of the mean (Hamza 1995), which often leaves one candidate."""
    below, fraction = np.divmod(trials * chance, 1)
    is_above = np.asarray(fraction > 0.5)
    is_open = np.abs(fraction - 0.5) < 0.2
    is_above[is_open] = stats.binom.cdf(below[is_open], trials[is_open], chance[is_open]) < 0.5
    return np.where((chance >= 0) & (chance <= 1), below + is_above, np.nan)


def _as(distribution: Any, convert: Callable[..., Any] = lambda *same: same) -> Callable[..., Any]:
    return lambda *arguments: ScipyForm(distribution, tuple(convert(*arguments)))


# Each takes the arguments in Stan's order.
SCIPY_FORMS: dict[str, Callable[..., ScipyForm]] = {
    "normal": _as(stats.norm),
    "std_normal": _as(stats.norm),
    "logistic": _as(stats.logistic),
    "double_exponential": _as(stats.laplace),
    "cauchy": _as(stats.cauchy),
    "student_t": _as(stats.t),
    "lognormal": _as(stats.lognorm, lambda mu, sigma: (sigma, 0, np.exp(mu))),
    "exponential": _as(stats.expon, lambda rate: (0, 1 / rate)),
    "gamma": _as(stats.gamma, lambda shape, rate: (shape, 0, 1 / rate)),
    "inv_gamma": _as(stats.invgamma, lambda shape, scale: (shape, 0, scale)),
    "weibull": _as(stats.weibull_min, lambda shape, scale: (shape, 0, scale)),
    "uniform": _as(stats.uniform, lambda low, high: (low, high - low)),
    "beta": _as(stats.beta),
    "beta_proportion": _as(stats.beta, lambda mu, kappa: (mu * kappa, (1 - mu) * kappa)),
    "bernoulli": _as(stats.bernoulli),
    "bernoulli_logit": _as(stats.bernoulli, lambda eta: [expit(eta)]),
    "binomial": _as(stats.binom),
    "binomial_logit": _as(stats.binom, lambda n, eta: (n, expit(eta))),
    "beta_binomial": _as(stats.betabinom),
    "poisson": _as(stats.poisson),
    "poisson_log": _as(stats.poisson, lambda eta: [np.exp(eta)]),
    "neg_binomial_2": _as(stats.nbinom, lambda mu, phi: (phi, phi / (phi + mu))),
    "neg_binomial_2_log": _as(stats.nbinom, lambda eta, phi: (phi, expit(np.log(phi) - eta))),
}
