import numpy as np
import pytest
from scipy import stats

from stanmagic.stats.quadrature import integrate


@pytest.mark.parametrize(
    "family", [stats.norm, stats.logistic, stats.gumbel_r, stats.t(8), stats.loggamma(0.5)]
)
def test_a_density_adds_up_to_one_from_a_poor_start(family):
    rng = np.random.default_rng(1)
    centre, scale = rng.normal(0, 100, 200), 10 ** rng.uniform(-3, 3, 200)
    result = integrate(
        lambda z: family.logpdf((z - centre) / scale) - np.log(scale),
        centre + scale * rng.normal(0, 2, 200),
        scale * 10 ** rng.uniform(-1, 1, 200),
    )
    assert result.is_settled.all() and abs(result.log_integral).max() < 1e-3


def test_tails_that_are_not_reached_are_reported():
    assert not integrate(stats.cauchy.logpdf, np.zeros(1), np.ones(1)).is_settled.any()
