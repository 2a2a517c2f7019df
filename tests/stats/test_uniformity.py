import itertools
import math

import numpy as np
import pytest
from scipy.stats import binom

from stanmagic.stats import ranks, uniformity


def test_each_chain_is_thinned_in_order_and_an_odd_number_is_kept():
    draws = np.arange(50.0).reshape(2, 25, 1)
    assert ranks.thinned(draws, 10).ravel().tolist() == [0, 10, 20, 25, 35]
    assert len(ranks.thinned(np.zeros((2, 1000, 1)), 10)) == 199
    assert len(ranks.thinned(np.zeros((3, 10, 1)), 10)) == 3


def test_ties_are_shared_at_random_so_that_discrete_ranks_are_uniform():
    rng = np.random.default_rng(1)
    found = ranks.ranks(np.ones(4000), np.tile([[0.0], [1], [1], [2]], 4000), rng)
    assert np.bincount(found) / 4000 == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.03)
    coins = rng.binomial(1, 0.2, (20, 4000)).astype(float)
    found = ranks.ranks(coins[0], coins[1:], rng)
    assert uniformity.log_gamma(found, 19) > uniformity.log_threshold(4000, 19)


def test_only_rounding_separates_a_constant_from_its_truth():
    draws = np.array([[[1, 0, 1e-9, 0], [1 - 1e-12, 0, 2e-9, 0]]])
    found = ranks.equal_to_truth(np.array([1, 1e-17, 1e-9, 1]), draws)
    assert found.tolist() == [True, True, False, False]


def test_log_gamma_follows_its_definition_and_stays_finite():
    found = np.random.default_rng(2).integers(0, 15, 60)
    tails = [
        min(binom.cdf(c, 60, k / 20), binom.sf(c - 1, 60, k / 20))
        for k in range(1, 20)
        for c in [(found < k).sum()]
    ]
    assert uniformity.log_gamma(found, 19) == pytest.approx(math.log(2 * min(tails)))
    extreme = uniformity.log_gamma(np.zeros(1000, int), 199)
    assert extreme == pytest.approx(math.log(2) - 1000 * math.log(200))


def test_coverage_is_exact_and_the_band_is_the_test():
    level = math.log(0.2)
    low, high = uniformity.band(5, 3, level)
    every = [np.array(each) for each in itertools.product(range(4), repeat=5)]
    counts = np.array([uniformity.counts_under(each, 3) for each in every])
    inside = ((low <= counts) & (counts <= high)).all(axis=1)
    assert inside.tolist() == [uniformity.log_gamma(each, 3) >= level for each in every]
    assert uniformity.coverage(5, low, high) == pytest.approx(inside.mean())


@pytest.mark.parametrize(("n", "gamma"), [(1000, 0.0021), (200, 0.0028)])
def test_the_band_holds_95_percent_of_uniform_ranks(n, gamma):
    level = uniformity.log_threshold(n, 199)
    assert math.exp(level) == pytest.approx(gamma, rel=0.1)
    low, high = uniformity.band(n, 199, level)
    counts = np.random.default_rng(3).multinomial(n, [1 / 200] * 200, 20_000).cumsum(axis=1)[:, :-1]
    assert ((low <= counts) & (counts <= high)).all(axis=1).mean() == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize(
    ("shift", "sd", "words"),
    [
        (0.3, 1, "too high"),
        (3, 1, "too high"),
        (50, 1, "too high"),
        (-0.3, 1, "too low"),
        (0, 0.7, "too narrow"),
        (0, 0.001, "too narrow"),
        (0, 1.5, "too wide"),
        (0, 1000, "too wide"),
    ],
)
def test_the_direction_describes_the_posterior(shift, sd, words):
    rng = np.random.default_rng(4)
    found = ranks.ranks(rng.normal(size=500), rng.normal(shift, sd, (99, 500)), rng)
    assert uniformity.direction(found, 99) == words
