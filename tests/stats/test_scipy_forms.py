"""SciPy's form of each distribution is Stan's, and a prior from an interval has that interval."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError
from stanmagic.derived.in_numpy.array_distributions import ARRAY_DISTRIBUTIONS
from stanmagic.lang.distributions import DISTRIBUTIONS
from stanmagic.stats.scipy_forms import SCIPY_FORMS


@pytest.mark.parametrize("family", sorted(SCIPY_FORMS.keys() & ARRAY_DISTRIBUTIONS.keys()))
def test_it_has_the_density_that_is_held_to_stans(family):
    rng = np.random.default_rng(0)
    kinds = [parameter.kind for parameter in DISTRIBUTIONS[family].parameters]
    arguments = [np.full(9, 12.0) if k == "int" else rng.uniform(0.2, 0.9, 9) for k in kinds]
    form = SCIPY_FORMS[family](*arguments)
    values = form.quantile(np.linspace(0.1, 0.9, 9))
    log_density = getattr(form.distribution, "logpdf", None) or form.distribution.logpmf
    ours = ARRAY_DISTRIBUTIONS[family].lpdf(values, *arguments)
    assert log_density(values, *form.arguments) == approx(ours)


BY_HAND = {
    "normal": stats.norm,
    "cauchy": stats.cauchy,
    "logistic": stats.logistic,
    "double_exponential": stats.laplace,
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "inv_gamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "beta": stats.beta,
}


@pytest.mark.parametrize("family", BY_HAND)
def test_the_printed_prior_has_the_tails_that_were_asked_for(family):
    rng = np.random.default_rng(1)
    for _ in range(25):
        lower = 10 ** rng.uniform(-4, -0.1 if family == "beta" else 6)
        upper = lower * (1 + 10 ** rng.uniform(-3, 3))
        upper = min(upper, (1 + lower) / 2) if family == "beta" else upper
        prob = rng.choice([0.5, 0.9, 0.99])
        name, _, numbers = str(stanmagic.prior_between(family, lower, upper, prob)).partition("(")
        law = BY_HAND[name](*map(float, numbers[:-1].split(",")))
        assert [law.cdf(lower), law.sf(upper)] == approx([(1 - prob) / 2] * 2, rel=0.021)


def test_it_is_text_with_few_digits():
    assert stanmagic.prior_between("lognormal", 2, 50) == "lognormal(2.3, 0.978)"
    assert repr(stanmagic.prior_between("exponential", 0, 3, 0.95)) == "exponential(0.999)"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("lognorm", 1, 2), "Did you mean lognormal"),
        (("gamma", 0, 2), "must be above 0"),
        (("beta", 0.2, 1), "between 0 and 1"),
        (("exponential", 1, 2), "starts at 0"),
        (("normal", 2, 1), "must be under"),
        (("normal", "1", 2), "finite numbers"),
        (("normal", 1, 2, 90), "90"),
    ],
)
def test_an_interval_that_the_family_cannot_have_is_refused(arguments, words):
    with pytest.raises(StanError, match=words):
        stanmagic.prior_between(*arguments)
