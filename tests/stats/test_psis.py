"""Batched PSIS against ArviZ's, and blocks of rows against whole arrays."""

import numpy as np
import pytest
from arviz_stats.base.array import array_stats
from pytest import approx
from scipy.special import logsumexp

from stanmagic.runtime import cancellation
from stanmagic.stats import psis
from stanmagic.stats.quantiles import row_quantiles
from stanmagic.stats.row_draws import RowDraws


def log_likelihoods(n_draws):
    """Rows whose tails run from light to far too heavy."""
    rng = np.random.default_rng(n_draws)
    spread = np.geomspace(0.01, 1.5, 40)[:, None]
    return -0.5 * (rng.normal(size=(40, 1)) + spread * rng.normal(size=(40, n_draws))) ** 2


@pytest.mark.parametrize(("n_draws", "efficiency"), [(100, 1), (400, 0.3), (4000, 0.6), (4001, 2)])
def test_leave_one_out_is_arvizs(n_draws, efficiency):
    log_lik = log_likelihoods(n_draws)
    log_weights, k = array_stats.psislw(log_lik, r_eff=efficiency)
    elpd = logsumexp(log_weights + log_lik, axis=1)
    ours = psis.leave_one_out(log_lik, efficiency)
    is_lone = np.exp(log_lik.min(axis=1, keepdims=True) - log_lik).sum(axis=1) < 2
    assert ours[0] == approx(elpd, abs=1e-9)
    assert ours[1] == approx(np.where(is_lone & (k <= 0.7), np.inf, k), abs=1e-9)
    assert ours[2] == approx(logsumexp(log_lik, axis=1, b=1 / n_draws) - elpd, abs=1e-9)
    assert k.min() < 0.3 and k.max() > 0.7


def test_the_weights_are_arvizs():
    log_lik = log_likelihoods(1000)
    log_weights, k = array_stats.psislw(log_lik)
    weights, ours = psis.importance_weights(-log_lik)
    assert weights == approx(np.exp(log_weights), rel=1e-9) and ours == approx(k, abs=1e-9)


def test_rows_with_no_tail_or_no_finite_density_leave_the_others_alone():
    plain = log_likelihoods(1000)[0]
    lone, broken = (np.r_[first, plain[1:]] for first in (-5000, -np.inf))
    log_lik = np.array([plain, np.full(1000, -2.0), lone, broken, np.repeat([-1.0, -2], 500)])
    elpd, k, p = psis.leave_one_out(log_lik, 1)
    assert elpd[0] == psis.leave_one_out(plain[None], 1)[0, 0]
    assert (elpd[1], k[1], p[1]) == approx((-2, 0, 0))
    assert (elpd[2], k[2]) == approx((np.log(1000) - 5000, np.inf))
    assert elpd[2] + p[2] == approx(logsumexp(lone, b=1e-3))
    assert np.isnan(elpd[3])
    assert (elpd[4], k[4]) == approx((-np.log((np.e + np.e**2) / 2), 0))
    weights, _ = psis.importance_weights(-log_lik)
    assert weights.sum(axis=1) == approx(1) and weights[3, 0] == 0


@pytest.mark.parametrize("n_draws", [2, 7, 4000])
def test_quantiles_are_numpys(n_draws):
    values = np.random.default_rng(1).poisson(30, (6, n_draws)) / 7
    values[2, 1], levels = np.nan, [0, 0.05, 0.5, 0.975, 1]
    assert row_quantiles(values, levels) == approx(np.quantile(values, levels, axis=1), nan_ok=True)


def test_blocks_come_in_order_and_can_be_called_off():
    values = np.random.default_rng(1).normal(size=(4000, 50, 4))
    is_wanted = values[0] > 0
    table = RowDraws.of(values).where(is_wanted)
    assert np.array_equal(table.to_array(), values[:, is_wanted])
    blocks = [*table.map(lambda rows, _: rows)]
    assert len(blocks) > 2 and np.array_equal(np.hstack(blocks), np.arange(is_wanted.sum()))
    with (token := cancellation.CancelToken()).applied():
        token.cancel()
        with pytest.raises(cancellation.Cancelled):
            table.to_array()
