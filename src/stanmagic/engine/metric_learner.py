"""Follows the rounds of our warmup: which draws to learn from, and when the metric has settled."""

import math
from collections.abc import Sequence

import numpy as np

from stanmagic.engine.metric import (
    DrawsAndGradients,
    Metric,
    choose_metric,
    estimate_scales,
    for_slow_mixing,
    usable_step_size,
)
from stanmagic.engine.run_result import ChainPath, ChainTuning

# A metric has settled if a new estimate is less than so many times faster, and is still far off if
# one is more than so many.
_SETTLED_GAIN, _LARGE_GAIN = 1.3, 4
_FEWEST_DRAWS, _FEWEST_IF_NORMAL = 200, 40  # Of all the chains together.
_MOST_DISAGREEMENT = 1.5
# Below this log density, rounding swamps the changes of energy by which NUTS judges its steps.
_LOWEST_USABLE = -1e13
_RAPID_CLIMB = 1e6  # A chain whose log density shrinks by this factor in half a round will get out.


class MetricLearner:
    """The estimate of the metric, which each round's draws improve."""

    def __init__(self, data_size: int) -> None:
        self._data_size = data_size
        self._last_round: Sequence[ChainPath] = ()
        self._metrics: list[Metric] = []  # One for each chain.
        self.shared: Metric | None = None  # That of the chains that have reached the posterior.
        self.is_far_off = True  # Whether chains are still on their way, or the estimate leaps.
        self.is_settled = False
        self.is_normal = False  # Whether the metric makes the posterior all but a standard normal.
        self.stranded: list[int] = []  # The chains that are better started again.

    def learn(self, paths: Sequence[ChainPath]) -> list[ChainTuning]:
        """Take in each chain's path in a round, and return each chain's tuning for the next."""
        length, size = paths[0].points.shape
        earlier = self._metrics or [Metric.diagonal(np.ones(size))] * len(paths)
        recent = [*map(ChainPath.followed_by, self._last_round, paths)] or paths
        self._last_round = paths
        stays = [_since_arrival(path, length) for path in recent]
        # A chain that is still climbing gives its last half round, for want of better.
        usable = [path.last(max(n, length // 2)) for path, n in zip(recent, stays, strict=True)]
        leaders = _leaders(paths)
        pooled = _pooled([usable[chain] for chain in leaders])
        choice = choose_metric(pooled, earlier[leaders[0]], self._data_size)
        have_arrived = min(stays) > 0.75 * length and len(leaders) == len(paths)
        self.is_far_off = not have_arrived or choice.gain > _LARGE_GAIN
        count = len(pooled.draws)
        is_precise = (choice.is_normal and count >= _FEWEST_IF_NORMAL) or (
            choice.gain < _SETTLED_GAIN and count >= _FEWEST_DRAWS / (2 if len(paths) == 1 else 1)
        )
        self.is_settled = have_arrived and is_precise and _disagreement(usable) < _MOST_DISAGREEMENT
        shared, self.is_normal = choice.metric, choice.is_normal
        if self.is_settled and not self.is_normal:
            shared = for_slow_mixing(shared, pooled, self._data_size)

        self.shared, self._metrics = shared, [shared] * len(paths)
        tunings = [_tuning(shared, pooled)] * len(paths)
        for chain in sorted(set(range(len(paths))) - set(leaders)):
            alone = _pooled([usable[chain]])
            self._metrics[chain] = Metric.diagonal(estimate_scales(alone, earlier[chain].scales))
            tunings[chain] = _tuning(self._metrics[chain], alone)
        self.stranded = _stranded(paths)
        for chain in self.stranded:
            self._metrics[chain] = Metric.diagonal(np.ones(size))
        return tunings


def _stranded(paths: Sequence[ChainPath]) -> list[int]:
    """Return the chains that cannot climb from where they are, if another start did better.

    Stan itself draws a new start only if the log density is not finite.
    """
    ends = [(path.log_density[len(path.points) // 2], path.log_density[-1]) for path in paths]
    if max(last for _, last in ends) < _LOWEST_USABLE:
        return []
    return [
        chain
        for chain, (middle, last) in enumerate(ends)
        if last < min(_LOWEST_USABLE, middle / _RAPID_CLIMB)
    ]


def _since_arrival(path: ChainPath, length: int) -> int:
    """Return the number of draws since the log density first came near where it is now."""
    level = np.median(path.log_density[-(length // 2) :])
    spread = math.sqrt(path.points.shape[1] / 2)  # That of a normal posterior's log density.
    return len(path.points) - int(np.argmax(path.log_density >= level - spread - 1))


def _leaders(paths: Sequence[ChainPath]) -> list[int]:
    """Return the chains whose log density overlaps the highest chain's.

    The gradients of one that is far behind would swamp the others'.
    """
    length, size = paths[0].points.shape
    floor = max(path.log_density[length // 2 :].min() for path in paths) - math.sqrt(size) - 2
    return [chain for chain, path in enumerate(paths) if path.log_density.max() >= floor]


def _pooled(paths: Sequence[ChainPath]) -> DrawsAndGradients:
    """Return the chains' draws together. Each is centred alone, or modes would inflate them."""
    return DrawsAndGradients(
        np.vstack([path.points - path.points.mean(axis=0) for path in paths]),
        np.vstack([path.gradients - path.gradients.mean(axis=0) for path in paths]),
    )


def _disagreement(paths: Sequence[ChainPath]) -> float:
    """Return the largest ratio of a parameter's variance between half-chains to that within."""
    halves = [half for path in paths for half in np.array_split(path.points, 2)]
    between = np.var([half.mean(axis=0) for half in halves], axis=0, ddof=1)
    return float(np.max(between / np.mean([half.var(axis=0) for half in halves], axis=0)))


def _tuning(metric: Metric, sample: DrawsAndGradients) -> ChainTuning:
    step_size = usable_step_size(metric, sample)
    return ChainTuning(metric.inverse, step_size if 0 < step_size < math.inf else 1.0)
