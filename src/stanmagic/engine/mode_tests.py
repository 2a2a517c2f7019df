"""Tests whether the point where the optimiser stopped is a mode, and the only one.

No change of units alters any of these tests. A point's height is its log density.
"""

from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.engine.mode_probe import Probe, SearchEnd
from stanmagic.engine.run_result import DensityShape, Unconstrained
from stanmagic.lang.statements import PLAIN_TYPES

SAME_HEIGHT = 0.01  # A log density this near the mode's is within a seventh of an sd of it.
MOST_FOR_A_HESSIAN = 2000  # Parameters. It takes two gradients for each.
# With each parameter's own curvature as 1. Anything less is the rounding of finite differences.
_LEAST_CURVATURE = 1e-9
_LEAST_CURVATURE_BETWEEN_ENDS = 1e-7  # The same, where the searches' own error limits it.
_STEP = 0.03  # In sds. So near a true mode, the density is as its curvature predicts.
_TIMES_PREDICTED, _LEAST_SURPRISE = 5, 0.05
_SIMILAR_MASS = np.log(100)
_WORTH_WEIGHING = 20  # How much lower another mode may be, and make up for it in width.
_MOST_COMPARED, _MOST_AT_BOUNDS = 3, 200
_TO_THE_BOUND = 30  # On the unconstrained scale.
# In these, a bound is reached along one coordinate or not at all.
_SIMPLE_TYPES = (*PLAIN_TYPES, "ordered")


def shape_by_curvature(probe: Probe, end: SearchEnd) -> DensityShape:
    """Judge a point by its curvature, and by whether the density nearby bears that out."""
    if (derivatives := probe.curvature(end)) is None:
        return DensityShape.FLAT
    gradient, hessian = derivatives
    if (shape := _shape_from_derivatives(gradient, hessian)) is not DensityShape.MODE:
        return shape
    (position,) = probe.positions([end])
    if position is None:
        return shape

    def falls_as_predicted(free: Floats) -> bool:
        moving = np.flatnonzero(free)
        if not moving.size:
            return True
        precision = -hessian[np.ix_(moving, moving)]
        widths = np.diagonal(precision) ** -0.5
        curvatures, directions = np.linalg.eigh(precision * widths * widths[:, None])
        noise = np.random.default_rng(0).normal(0, _STEP, (4, len(moving)))
        steps = np.zeros((len(noise), len(free)))
        steps[:, moving] = noise / np.sqrt(curvatures) @ directions.T * widths
        predicted = (noise**2).sum(axis=1) / 2 + np.abs(steps @ gradient)
        return _falls_by_at_most(probe, position.points[0], steps, predicted)

    is_mode = _passes_but_for_bounds(probe, position, falls_as_predicted)
    return DensityShape.MODE if is_mode else DensityShape.PLATEAU


def shape_by_agreement(probe: Probe, best: SearchEnd, others: list[SearchEnd]) -> DensityShape:
    """Judge a point with no Hessian, along the lines to other searches that ended as high."""
    as_high = [end for end in others if end.height >= best.height - SAME_HEIGHT][:_MOST_COMPARED]
    if not as_high:
        return DensityShape.SLOPE
    position, *rest = probe.positions([best, *as_high])
    if position is None:
        return DensityShape.MODE
    x = position.points[0]
    for line in (other.points[0] - x for other in rest if other):
        signs = np.random.default_rng(0).choice([-1, 1], (8, len(x)))
        heights, gradients = probe.heights(x + np.vstack([0 * x, line, line / 2, signs * line]))
        bend = 4 * (heights[2] - heights[:2].mean())
        if bend < -4 * SAME_HEIGHT:
            return DensityShape.SEVERAL_MODES
        # With its signs mixed up, the line shows what curvature the parameters have one by one.
        fall = heights[0] - heights[3:].min()
        is_unused = (gradients == 0).all(axis=0) & (line != 0)
        if is_unused.any() or (fall > 1 and abs(bend) < _LEAST_CURVATURE_BETWEEN_ENDS * fall):
            return DensityShape.FLAT
        error = abs(heights[0] - heights[1]) + 1e-14 * abs(heights[0])
        test = partial(_falls_along, probe, x, line, abs(bend) + error)
        if not _passes_but_for_bounds(probe, position, test):
            return DensityShape.PLATEAU
    return DensityShape.MODE


def has_rival(probe: Probe, best: SearchEnd, others: list[SearchEnd]) -> bool:
    """Return whether another search ended at a separate mode of similar height or mass."""
    distinct = [best]
    for end in others:
        is_seen = any(np.allclose(end.elements, e.elements, rtol=1e-3, atol=0) for e in distinct)
        if not is_seen and not end.process.exit_code and end.height > best.height - _WORTH_WEIGHING:
            distinct.append(end)
    if len(distinct) < 2:
        return False
    position, *rest = probe.positions(distinct)
    rivals = {end: other.points[0] for end, other in zip(distinct[1:], rest, strict=True) if other}
    if position is None or not rivals:
        return False
    x, shares = position.points[0], np.array([0, 0.25, 0.5, 0.75, 1])[:, None]
    points = np.vstack([x + shares * (other - x) for other in rivals.values()])
    lines = probe.heights(points)[0].reshape(len(rivals), -1)
    has_valley = lines[:, 1:-1].min(axis=1) < lines[:, [0, -1]].min(axis=1) - SAME_HEIGHT
    apart = (end for end, is_apart in zip(rivals, has_valley, strict=True) if is_apart)
    return any(_is_similar_mode(probe, best, end) for end in islice(apart, _MOST_COMPARED))


def _shape_from_derivatives(gradient: Floats, hessian: Floats) -> DensityShape:
    diagonal = -np.diagonal(hessian)
    if not (np.isfinite(hessian).all() and np.isfinite(gradient).all() and (diagonal > 0).all()):
        return DensityShape.FLAT
    widths = diagonal**-0.5
    curvatures, directions = np.linalg.eigh(-hessian * widths * widths[:, None])
    if curvatures[0] < _LEAST_CURVATURE:
        return DensityShape.FLAT
    still_to_gain = np.sum((gradient * widths @ directions) ** 2 / curvatures) / 2
    return DensityShape.MODE if still_to_gain < SAME_HEIGHT else DensityShape.SLOPE


def _is_similar_mode(probe: Probe, best: SearchEnd, rival: SearchEnd) -> bool:
    """Return whether `rival` is a mode, with at least a hundredth of the best's height or mass."""
    gap = best.height - rival.height
    if best.elements.size > MOST_FOR_A_HESSIAN:
        return bool(rival.process.console.converged and gap < _SIMILAR_MASS)
    at_rival = probe.curvature(rival)
    if at_rival is None or _shape_from_derivatives(*at_rival) is not DensityShape.MODE:
        return False
    if gap < _SIMILAR_MASS or (at_best := probe.curvature(best)) is None:
        return True
    narrower = (np.linalg.slogdet(-at_rival[1])[1] - np.linalg.slogdet(-at_best[1])[1]) / 2
    return bool(gap + narrower < _SIMILAR_MASS)


def _falls_along(probe: Probe, x: Floats, line: Floats, bend: float, free: Floats) -> bool:
    """Return whether the parabola through two ends holds far beyond them."""
    times = np.array([30.0, 300.0])
    return _falls_by_at_most(probe, x, times[:, None] * line * free, bend * (times + 1) ** 2)


def _falls_by_at_most(probe: Probe, x: Floats, steps: Floats, predicted: Floats) -> bool:
    """Return whether no step from `x`, either way, changes the height far more than predicted."""
    heights, _ = probe.heights(np.vstack([x, x + steps, x - steps]))
    allowed = _LEAST_SURPRISE + _TIMES_PREDICTED * np.tile(predicted, 2)
    return bool((np.abs(heights[0] - heights[1:]) <= allowed).all())


def _passes_but_for_bounds(
    probe: Probe, position: Unconstrained, test: Callable[[Floats], bool]
) -> bool:
    """Return whether `test` passes, if need be with the coordinates that are at a bound held still.

    `test` takes a mask of the coordinates to move. A mode on a bound lies at infinity on Stan's
    scale, so the density levels off there too.
    """
    x, free = position.points[0], np.ones(len(position.coordinates))
    if test(free):
        return True
    types, moves = probe.parameter_types, []
    for at in np.argsort(-np.abs(x)):
        parameter, label = position.coordinates[at]
        declared = types[parameter]
        is_simple = declared.base in _SIMPLE_TYPES or declared.base.startswith("sum_to_zero")
        is_gap = declared.base == "ordered" and not label.endswith(("[1]", ",1]"))
        if declared.lower and declared.upper:
            moves.append((at, np.sign(x[at])))
        elif declared.lower or declared.upper or is_gap or declared.base == "positive_ordered":
            moves.append((at, -1))
        elif not is_simple:  # The edge of a simplex or a correlation is along no one coordinate.
            free[at] = 0
    moves = moves[:_MOST_AT_BOUNDS]
    points = np.tile(x, (len(moves) + 1, 1))
    for row, (at, side) in enumerate(moves, 1):
        points[row, at] += side * _TO_THE_BOUND
    heights, _ = probe.heights(points)
    for row, (at, _) in enumerate(moves, 1):
        if abs(heights[row] - heights[0]) < SAME_HEIGHT:
            free[at] = 0
    return not free.all() and test(free)
