import numpy as np
from scipy import stats

from stanmagic.stats.scipy_forms import SCIPY_FORMS


def test_the_quick_binomial_median_is_scipys():
    rng = np.random.default_rng(1)
    trials = rng.choice([0, 1, 2, 3, 10, 99, 100_000], 50_000)
    chance = np.r_[rng.beta(0.5, 0.5, 49_000), rng.choice([0, 1, 0.25, 1.5, np.nan], 1000)]
    ours = SCIPY_FORMS["binomial"](trials, chance).median()
    np.testing.assert_array_equal(ours, stats.binom.ppf(0.5, trials, chance))
    assert SCIPY_FORMS["binomial"](3, 0.5).median() == 1
