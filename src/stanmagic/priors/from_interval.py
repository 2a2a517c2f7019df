"""Finds the prior of a family that puts a given probability between two values."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import optimize, special

from stanmagic.docstrings import with_parameters
from stanmagic.errors import StanError, did_you_mean
from stanmagic.presentation import Displayed
from stanmagic.stats.scipy_forms import SCIPY_FORMS, ScipyForm
from stanmagic.stats.width import resolve_prob

_TOLERANCE = 0.02  # Of each tail's probability, once the arguments are rounded.
_Solver = Callable[[float, float, float], Sequence[float]]  # Of the ends, and the chance in a tail.


class PriorFromInterval(Displayed, str):
    """A prior as Stan writes it, such as "normal(0, 2)". A notebook also shows its curve."""

    form: ScipyForm
    interval: tuple[float, float]
    prob: float

    def described(self, form: ScipyForm, interval: tuple[float, float], prob: float) -> Self:
        self.form, self.interval, self.prob = form, interval, prob
        return self

    def __repr__(self) -> str:
        return str(self)


def _location_and_scale(family: str) -> _Solver:
    def solve(lower: float, upper: float, tail: float) -> Sequence[float]:
        reach = SCIPY_FORMS[family](0, 1).quantile(1 - tail)
        return (lower + upper) / 2, (upper - lower) / 2 / reach

    return solve


def _root(function: Callable[[float], float]) -> float:
    """Return the positive number at which a function that only rises or falls is 0."""
    return math.exp(optimize.brentq(lambda log: function(math.exp(log)), -6, 25))


def _gamma(lower: float, upper: float, tail: float) -> Sequence[float]:
    def beyond(shape: float) -> float:
        rate = special.gammainccinv(shape, tail) / upper
        return float(special.gammainc(shape, rate * lower) - tail)

    shape = _root(beyond)
    return shape, special.gammainccinv(shape, tail) / upper


def _weibull(lower: float, upper: float, tail: float) -> Sequence[float]:
    low, high = -math.log1p(-tail), -math.log(tail)
    shape = math.log(high / low) / math.log(upper / lower)
    return shape, upper / high ** (1 / shape)


def _beta(lower: float, upper: float, tail: float) -> Sequence[float]:
    def b_for(a: float) -> float:
        return float(special.btdtrib(a, 1 - tail, upper))

    a = _root(lambda a: special.betainc(a, b_for(a), lower) - tail)
    return a, b_for(a)


_SYMMETRIC = ("normal", "cauchy", "logistic", "double_exponential")
_SOLVERS: dict[str, _Solver] = {
    **{family: _location_and_scale(family) for family in _SYMMETRIC},
    "lognormal": lambda lower, upper, tail: _SOLVERS["normal"](
        math.log(lower), math.log(upper), tail
    ),
    "gamma": _gamma,
    "inv_gamma": lambda lower, upper, tail: _gamma(1 / upper, 1 / lower, tail),
    "weibull": _weibull,
    "beta": _beta,
    "exponential": lambda _, upper, tail: [-math.log(2 * tail) / upper],
}


@with_parameters(
    family=f"One of {', '.join(_SOLVERS)}.",
    lower="The lower end of the interval. For an exponential it is 0.",
    upper="The upper end.",
    prob="The probability between the ends. The rest is shared equally by the two sides.",
)
def prior_between(family: str, lower: float, upper: float, prob: float = 0.9) -> PriorFromInterval:
    """Find the prior that says "probably between these two values".

    Returns
    -------
    str
        The prior as Stan writes it, to paste into a model or to pass in `priors=`.

    Examples
    --------
    >>> stanmagic.prior_between("lognormal", 2, 50, prob=0.9)
    """
    prob = resolve_prob(prob)
    _require_possible(family, lower, upper)
    tail, ends = (1 - prob) / 2, (float(lower), float(upper))
    due = [1, 2 * tail] if family == "exponential" else [1 - tail, tail]
    with np.errstate(all="ignore"):
        try:
            exact = _SOLVERS[family](*ends, tail)
        except (ValueError, ArithmeticError):
            exact = ()
        for digits in range(3, 18) if len(exact) else ():
            rounded = [float(f"{value:.{digits}g}") for value in exact]
            form = SCIPY_FORMS[family](*rounded)
            if np.allclose(form.chance_above(np.array(ends)), due, 0, _TOLERANCE * min(tail, prob)):
                text = f"{family}({', '.join(map(_stan_number, rounded))})"
                return PriorFromInterval(text).described(form, ends, prob)
    raise StanError(
        f"No {family} distribution was found with that probability from {lower} to {upper}. Try "
        "another family, or rescale the parameter."
    )


def _stan_number(value: float) -> str:
    """Write a whole number without its point, unless it is too large for Stan's integers."""
    return str(int(value)) if value.is_integer() and abs(value) < 1e9 else repr(value)


def _require_possible(family: str, lower: Any, upper: Any) -> None:
    if not isinstance(family, str) or family not in _SOLVERS:
        hint = did_you_mean(str(family), _SOLVERS)
        raise StanError(f"{family!r} is not known here.{hint} Choose from {', '.join(_SOLVERS)}.")
    if not all(isinstance(end, Real) and math.isfinite(end) for end in (lower, upper)):
        raise StanError(f"The ends must be finite numbers, and are {lower!r} and {upper!r}.")
    if lower >= upper:
        raise StanError(f"The lower end, {lower}, must be under the upper one, {upper}.")
    if family == "exponential" and lower != 0:
        raise StanError(
            "An exponential distribution has one parameter, so its interval starts at 0. For two "
            "ends, use gamma or lognormal."
        )
    if family == "beta" and not 0 < lower < upper < 1:
        raise StanError(
            "A beta distribution lies between 0 and 1, so both ends must be inside that."
        )
    if family not in (*_SYMMETRIC, "exponential") and lower <= 0:
        raise StanError(
            f"A {family} distribution is positive, so the lower end must be above 0. For an "
            "interval from 0, use exponential."
        )
