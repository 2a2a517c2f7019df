"""The estimate of the metric, on draws and gradients of normal distributions that NumPy makes."""

import numpy as np
import pytest
from pytest import approx
from scipy import linalg

from stanmagic.engine.metric import DrawsAndGradients, Metric, choose_metric, estimate_scales
from stanmagic.engine.metric_learner import MetricLearner
from stanmagic.engine.run_result import ChainPath


def normal_sample(rng, covariance, count):
    draws = rng.normal(size=(count, len(covariance))) @ np.linalg.cholesky(covariance).T
    draws -= draws.mean(axis=0)
    return DrawsAndGradients(draws, np.linalg.solve(covariance, draws.T).T)


def random_covariance(rng, size):
    axes, scales = np.linalg.qr(rng.normal(size=(size, size)))[0], 10 ** rng.uniform(-2, 2, size)
    variances = np.geomspace(1e-3, 1e3, size)
    return axes * variances @ axes.T * np.outer(scales, scales)


def chosen(sample, data_size=1000):
    return choose_metric(sample, Metric.diagonal(np.full(sample.draws.shape[1], 100.0)), data_size)


def condition(metric, covariance):
    inverse = np.diag(metric.inverse) if metric.inverse.ndim == 1 else metric.inverse
    ratios = linalg.eigvalsh(covariance, inverse)
    return ratios[-1] / ratios[0]


@pytest.mark.parametrize("seed", range(10))
def test_a_normal_is_learnt_from_few_draws_whatever_its_units_and_correlations(seed):
    rng = np.random.default_rng(seed)
    covariance = random_covariance(rng, size := rng.integers(2, 12))
    choice = chosen(normal_sample(rng, covariance, 6 * size))
    assert choice.is_normal and condition(choice.metric, covariance) < 4.1


def test_independent_parameters_get_a_diagonal_of_their_exact_variances():
    variances = np.geomspace(1e-8, 1e8, 30)
    choice = chosen(normal_sample(np.random.default_rng(0), np.diag(variances), 100))
    assert choice.metric.form == "diagonal" and choice.metric.inverse == approx(variances)


def test_one_ridge_among_many_parameters_gets_a_low_rank_and_very_many_a_diagonal():
    rng = np.random.default_rng(0)
    ridge = np.eye(150) + 10 * np.ones((150, 150))
    metric = chosen(normal_sample(rng, ridge, 300), data_size=50_000).metric
    assert metric.form == "low-rank" and condition(metric, ridge) < np.linalg.cond(ridge) / 20
    assert chosen(normal_sample(rng, np.eye(600) + 10, 80)).metric.form == "diagonal"


def test_a_skewed_posterior_is_not_taken_for_normal():
    draws = np.log(np.random.default_rng(0).gamma(2, size=(200, 1)))
    gradients = np.exp(draws) - 2
    assert not chosen(
        DrawsAndGradients(draws - draws.mean(), gradients - gradients.mean())
    ).is_normal


def test_a_parameter_that_never_moved_or_has_no_gradient_keeps_its_scale():
    sample = DrawsAndGradients(np.array([[0.0, 1], [0, -1]]), np.array([[0.0, 0], [0, 0]]))
    with np.errstate(all="ignore"):
        assert estimate_scales(sample, np.array([3.0, 5.0])).tolist() == [3, 5]


def paths_around(rng, centres, heights):
    offsets = rng.normal(size=(len(centres), 80, 2))
    return [
        ChainPath(height - (offset**2).sum(axis=1) / 2, centre + offset, offset)
        for offset, centre, height in zip(offsets, centres, heights, strict=True)
    ]


@pytest.mark.parametrize(
    ("centres", "heights", "settles"),
    [([0] * 4, [0] * 4, True), ([0, 0, 50, 50], [0] * 4, False), ([0] * 4, [0, 0, 0, -99], False)],
)
def test_chains_that_are_apart_neither_inflate_the_metric_nor_settle(centres, heights, settles):
    learner = MetricLearner(data_size=10)
    tunings = learner.learn(paths_around(np.random.default_rng(0), centres, heights))
    assert learner.is_settled == settles
    assert all(tuning.inverse_metric == approx([1, 1]) for tuning in tunings)
