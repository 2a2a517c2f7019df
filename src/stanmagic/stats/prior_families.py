"""The arithmetic of the distributions that priors usually have, in a row each, by Stan's names.

The prior check judges only the families in this table. What Stan says of them is in
lang/distributions.py.

scipy.stats has the tails too, but importing it would hold up the first checklist by half a second.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

Tails = tuple[Any, Any]  # The probability below a value, and above it.


def _symmetric(below: Callable[[Any], Any]) -> Callable[..., Tails]:
    return lambda x, mu, sigma: (below((x - mu) / sigma), below((mu - x) / sigma))


def _laplace(z: Any) -> Any:
    return np.where(z < 0, np.exp(-np.abs(z)) / 2, 1 - np.exp(-np.abs(z)) / 2)


def _gamma(x: Any, shape: Any, rate: Any) -> Tails:
    scaled = np.maximum(x, 0) * rate
    return special.gammainc(shape, scaled), special.gammaincc(shape, scaled)


def _beta(x: Any, a: Any, b: Any) -> Tails:
    inside = np.clip(x, 0, 1)
    return special.betainc(a, b, inside), special.betainc(b, a, 1 - inside)


@dataclass(frozen=True)
class PriorFamily:
    """A family's arithmetic. Each function takes the family's arguments last, as arrays."""

    tails: Callable[..., Tails]  # At a value.
    # Roughly how far from its centre it expects a value.
    width: Callable[..., Any] = lambda *arguments: arguments[-1]
    # What to multiply arguments by, by position, to make it `times` as wide. With None, the
    # `scale` of its row in lang/distributions.py is multiplied.
    widening: Callable[..., dict[int, Any]] | None = None
    only_falls: Callable[..., Any] = lambda *arguments: False  # From its lower limit onwards.
    widens_by_ratio: bool = False  # So a distance from its middle is measured as a ratio too.


def _at_most(limit: float, shape: Any) -> Any:
    """Return what to multiply a shape by, so that it does not pass `limit`."""
    return np.minimum(1, limit / shape)


_FLATTEST_SHAPE = 0.1  # Of an inverse gamma.
_normal = _symmetric(special.ndtr)
PRIOR_FAMILIES = {
    "normal": PriorFamily(_normal),
    "std_normal": PriorFamily(
        lambda x: _normal(x, 0, 1), width=lambda: 1, widening=lambda times: {1: times}
    ),
    "student_t": PriorFamily(
        lambda x, nu, *rest: _symmetric(lambda z: special.stdtr(nu, z))(x, *rest)
    ),
    "cauchy": PriorFamily(_symmetric(lambda z: np.arctan2(1, -z) / np.pi)),
    "logistic": PriorFamily(_symmetric(special.expit)),
    "double_exponential": PriorFamily(_symmetric(_laplace)),
    "lognormal": PriorFamily(
        lambda x, mu, sigma: _normal(np.log(np.maximum(x, 0)), mu, sigma),
        width=lambda mu, sigma: np.exp(mu + sigma),
        widening=lambda times, mu, sigma: {1: 1 + np.log(times) / sigma},
        widens_by_ratio=True,
    ),
    "exponential": PriorFamily(
        lambda x, rate: _gamma(x, 1, rate),
        width=lambda rate: 1 / rate,
        widening=lambda times, rate: {0: 1 / times},
        only_falls=lambda rate: True,
    ),
    "gamma": PriorFamily(
        _gamma,
        width=lambda shape, rate: shape / rate,
        widening=lambda times, shape, rate: {0: _at_most(1, shape), 1: _at_most(1, shape) / times},
        only_falls=lambda shape, rate: shape <= 1,
    ),
    "chi_square": PriorFamily(lambda x, nu: _gamma(x, nu / 2, 0.5)),
    "inv_gamma": PriorFamily(
        lambda x, shape, scale: _gamma(1 / np.maximum(x, 0), shape, scale)[::-1],
        width=lambda shape, scale: scale / shape,
        widening=lambda times, shape, scale: {
            0: _at_most(_FLATTEST_SHAPE, shape),
            1: _at_most(_FLATTEST_SHAPE, shape) / times,
        },
        widens_by_ratio=True,
    ),
    "weibull": PriorFamily(
        lambda x, shape, scale: _gamma((np.maximum(x, 0) / scale) ** shape, 1, 1),
        widening=lambda times, shape, scale: {0: _at_most(1, shape), 1: times},
        only_falls=lambda shape, scale: shape <= 1,
    ),
    "beta": PriorFamily(
        _beta,
        width=lambda a, b: 1,
        widening=lambda times, a, b: (
            {0: _at_most(1, a), 1: _at_most(1, b)} if np.any([a > 1, b > 1]) else {}
        ),
    ),
    "beta_proportion": PriorFamily(
        lambda x, mu, kappa: _beta(x, mu * kappa, (1 - mu) * kappa),
        width=lambda mu, kappa: 1,
        widening=lambda times, mu, kappa: {0: 0.5 / mu, 1: 2 / kappa},
    ),
    "uniform": PriorFamily(
        lambda x, low, high: _beta((x - low) / (high - low), 1, 1),
        width=lambda low, high: np.maximum(np.abs(low), np.abs(high)),
    ),
}
