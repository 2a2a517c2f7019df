"""Estimates the sampler's metric from draws and their gradients.

A metric says how wide the posterior is in each direction. Draws measure that directly, and
gradients measure its inverse. We take the geometric mean of the two, which for a normal posterior
is exact from very few draws (Seyboldt, Carlson and Carpenter, arXiv:2603.18845).

Stan samples correctly under any fixed metric, so a poor estimate only costs time.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.engine.run_result import MetricForm

_MOST_DENSE = 500  # Parameters. Stan factorises a full matrix again for each draw.
_WORTHWHILE = 1.2  # How much faster than a diagonal metric another must be.
_GAIN_IF_NORMAL = 1.7  # From the longer steps that a standard normal can safely be given.
_SLOW_MIXING = 0.5  # The correlation of a parameter's successive draws.
_PRICE_OF_CAUTION = 4  # How many times as long a draw may take, in order to mix better.
_SMALLEST_RIDGE = 1e-9
_MOST_GROWTH = 1000  # Of a parameter's sd, in one estimate.
# See `_is_standard_normal`. With few parameters the steps are longest, so a skew matters most.
_MOST_MISFIT, _MISFIT_PER_PARAMETER = 0.04, 0.008
_CUTOFF = 2  # A low-rank metric ignores a variance within this factor of the diagonal's.


@dataclass(frozen=True, eq=False)
class DrawsAndGradients:
    """Unconstrained draws and the gradient of minus the log density at each.

    Both are as (draw, parameter) and centred.
    """

    draws: Floats
    gradients: Floats

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.draws[rows], self.gradients[rows])


@dataclass(frozen=True, eq=False)
class Metric:
    """An sd for each parameter and, once those are divided out, some directions' variances."""

    form: MetricForm
    scales: Floats
    directions: Floats  # Orthonormal columns. A diagonal metric has none.
    variances: Floats

    @classmethod
    def diagonal(cls, scales: Floats) -> Self:
        return cls("diagonal", scales, np.empty((len(scales), 0)), np.empty(0))

    @property
    def inverse(self) -> Floats:
        """The form that Stan reads: a vector of variances, or a covariance matrix."""
        if self.form == "diagonal":
            return self.scales**2
        root = self._stretched(np.eye(len(self.scales)), 0.5) * self.scales
        return np.asarray(root.T @ root)

    def standardised(self, sample: DrawsAndGradients) -> DrawsAndGradients:
        """Return the draws as the sampler would see them. Ideally the two are then equal."""
        return DrawsAndGradients(
            self._stretched(sample.draws / self.scales, -0.5),
            self._stretched(sample.gradients * self.scales, 0.5),
        )

    def _stretched(self, rows: Floats, power: float) -> Floats:
        change = (rows @ self.directions) * (self.variances**power - 1)
        return np.asarray(rows + change @ self.directions.T)


@dataclass(frozen=True)
class MetricChoice:
    """A new metric, and how it did on draws that it was not fitted to."""

    metric: Metric
    gain: float  # How many times faster it should sample than the metric before it.
    is_normal: bool  # Whether it makes the posterior all but a standard normal.


def estimate_scales(sample: DrawsAndGradients, earlier: Floats) -> Floats:
    """Return each parameter's sd. One that the draws say nothing of keeps its `earlier`."""
    scales = (np.mean(sample.draws**2, axis=0) / np.mean(sample.gradients**2, axis=0)) ** 0.25
    scales = np.where(np.isfinite(scales) & (scales > 0), scales, earlier)
    # Far from the posterior a gradient can be all but constant, which looks like a vast width.
    return np.asarray(np.minimum(scales, _MOST_GROWTH * earlier))


def choose_metric(sample: DrawsAndGradients, earlier: Metric, data_size: int) -> MetricChoice:
    """Return a metric of the form that should sample fastest.

    Each form is fitted to half of the draws, and its cost is worked out on the other half.
    """
    half = len(sample.draws) // 2
    fitted, held_out = sample[:half], sample[half:]
    diagonal, *others = _candidates(fitted, earlier.scales)
    costs = {metric: _cost_of_a_draw(metric, held_out, data_size) for metric in (diagonal, *others)}
    normal = {metric for metric in costs if _is_standard_normal(metric.standardised(held_out))}
    best = min(
        costs,
        key=lambda metric: (
            costs[metric]
            * (1 if metric is diagonal else _WORTHWHILE)
            / (_GAIN_IF_NORMAL if metric in normal else 1)
        ),
    )
    scales = estimate_scales(sample, earlier.scales)
    return MetricChoice(
        Metric.diagonal(scales) if best is diagonal else _full(sample, scales, best.form),
        gain=float(np.divide(_cost_of_a_draw(earlier, held_out, data_size), costs[best])),
        is_normal=best in normal,
    )


def for_slow_mixing(metric: Metric, sample: DrawsAndGradients, data_size: int) -> Metric:
    """Return a more cautious metric if the chains mix slowly under this one, and else the same.

    What is left then is curvature, as in a hierarchy. A metric that fits the bulk closely makes
    paths too short to move the scales, and steps too long for the neck. A diagonal nearer to the
    draws' own variances, which are all that Stan's warmup uses, diverges less and mixes better.
    """
    draws = sample.draws
    correlations = np.sum(draws[1:] * draws[:-1], axis=0) / np.sum(draws**2, axis=0)
    if not correlations.max() > _SLOW_MIXING:
        return metric
    cautious = Metric.diagonal(metric.scales * (draws.std(axis=0) / metric.scales) ** 0.75)
    cost, cautious_cost = (_cost_of_a_draw(m, sample, data_size) for m in (metric, cautious))
    return cautious if cautious_cost < _PRICE_OF_CAUTION * cost else metric


def _is_standard_normal(sample: DrawsAndGradients) -> bool:
    """Return whether each gradient is all but equal to its draw, as a standard normal's is."""
    misfit = np.sum((sample.draws - sample.gradients) ** 2, axis=0)
    allowed = min(_MOST_MISFIT, _MISFIT_PER_PARAMETER * len(misfit))
    return bool(np.all(misfit < allowed * np.sum(sample.draws**2 + sample.gradients**2, axis=0)))


def usable_step_size(metric: Metric, sample: DrawsAndGradients) -> float:
    """Return roughly the step size that the sampler can take under this metric."""
    gradients = metric.standardised(sample).gradients
    # The leapfrog's error grows with the sum of the squared curvatures. Products of different
    # draws' gradients estimate that, even from fewer draws than there are parameters.
    own, count = np.sum(gradients**2, axis=1), len(gradients)
    products = np.sum(_smaller_gram(gradients) ** 2) - np.sum(own**2)
    return float((products / (count * (count - 1))) ** -0.25)


def _candidates(sample: DrawsAndGradients, earlier: Floats) -> Iterator[Metric]:
    """Yield a metric of each form that there are enough draws for, the simplest first."""
    count, size = sample.draws.shape
    scales = estimate_scales(sample, earlier)
    yield Metric.diagonal(scales)
    if 1 < size <= min(_MOST_DENSE, 2 * count):
        yield _full(sample, scales, "low-rank")
    if 1 < size <= min(_MOST_DENSE, count / 1.5):
        yield _full(sample, scales, "dense")


def _full(sample: DrawsAndGradients, scales: Floats, form: MetricForm) -> Metric:
    """Return the geometric mean of the draws' covariance and the inverse of the gradients'."""
    count, size = sample.draws.shape
    scaled = Metric.diagonal(scales).standardised(sample)
    ridge = _SMALLEST_RIDGE if form == "dense" else 0.1 * size / count
    of_draws, of_gradients = (
        np.linalg.cholesky(rows.T @ rows / count + ridge * np.eye(size))
        for rows in (scaled.draws, scaled.gradients)
    )
    # Going through the two factors keeps precision where the posterior is a very thin ridge.
    mixed = of_draws.T @ of_gradients
    squares, axes = np.linalg.eigh(mixed @ mixed.T)
    root = of_draws @ axes * squares.clip(_SMALLEST_RIDGE**2) ** -0.25
    variances, directions = np.linalg.eigh(root @ root.T)
    variances = variances.clip(variances[-1] * 1e-13)  # Stan must be able to factorise it.
    matters = abs(np.log(variances)) >= (0 if form == "dense" else math.log(_CUTOFF))
    return Metric(form, scales, directions[:, matters], variances[matters])


def _cost_of_a_draw(metric: Metric, sample: DrawsAndGradients, data_size: int) -> float:
    """Return a rough time for one draw, in microseconds.

    It is worked out from sizes alone. A measured time would keep a seed from repeating.
    """
    draws, size = metric.standardised(sample).draws, len(metric.scales)
    widest = np.sqrt(np.linalg.eigvalsh(_smaller_gram(draws))[-1] / len(draws))
    steps = float(3 * widest / usable_step_size(metric, sample))
    gradient = 1 + 0.03 * size + 0.01 * data_size
    if metric.form == "diagonal":
        return steps * gradient
    return steps * (gradient + size**2 / 1000) + size**3 / 20_000


def _smaller_gram(rows: Floats) -> Floats:
    """Return the smaller of X'X and XX'. They have the same eigenvalues, apart from zeros."""
    return np.asarray(rows.T @ rows if len(rows) > rows.shape[1] else rows @ rows.T)
