"""Tests whether the point where the optimiser stopped is a mode, and the only one.

No change of units alters any of these tests.
"""

from collections.abc import Callable
from enum import StrEnum, auto
from functools import partial
from itertools import islice

import numpy as np

from stanmagic.engine.probing import End, Floats, Position, Probe
from stanmagic.transforms.rewrites.editing import PLAIN

LEVEL = 0.01  # A log density this near the mode's is within a seventh of an sd of it.
MOST_FOR_A_HESSIAN = 2000  # Parameters. It takes two gradients for each.
_LEAST_CURVATURE = 1e-9  # With each parameter's own as 1. Less is the differences' rounding.
_LEAST_CURVATURE_BETWEEN_ENDS = 1e-7  # The same, where the searches' own error limits it.
_STEP = 0.03  # In sds. So near a true mode, the density is as its curvature predicts.
_TIMES_PREDICTED, _LEAST_SURPRISE = 5, 0.05
_LIKE_MASS = np.log(100)
_WORTH_WEIGHING = 20  # How much lower another mode may be, and make up for it in width.
_MOST_COMPARED, _MOST_AT_BOUNDS = 3, 200
_TO_THE_BOUND = 30  # On the unconstrained scale.


class Shape(StrEnum):
    """What the density is like at the highest point found."""

    MODE = auto()
    SLOPE = auto()
    FLAT = auto()  # Or curving upwards, in some direction.
    PLATEAU = auto()  # It has all but levelled off, as under separation or on a curved ridge.
    SEVERAL_MODES = auto()


def shape_of(gradient: Floats, hessian: Floats) -> Shape:
    """Judge a point by its slope and curvature alone."""
    own = -np.diagonal(hessian)
    if not (np.isfinite(hessian).all() and np.isfinite(gradient).all() and (own > 0).all()):
        return Shape.FLAT
    widths = own**-0.5
    curvatures, directions = np.linalg.eigh(-hessian * widths * widths[:, None])
    if curvatures[0] < _LEAST_CURVATURE:
        return Shape.FLAT
    still_to_gain = np.sum((gradient * widths @ directions) ** 2 / curvatures) / 2
    return Shape.MODE if still_to_gain < LEVEL else Shape.SLOPE


def judge(probe: Probe, end: End) -> Shape:
    """Judge a point by its curvature, and by whether the density nearby bears that out."""
    if (local := probe.curvature(end)) is None:
        return Shape.FLAT
    gradient, hessian = local
    if (shape := shape_of(gradient, hessian)) is not Shape.MODE:
        return shape
    (position,) = probe.positions([end])
    if position is None:
        return shape

    def falls_as_predicted(free: Floats) -> bool:
        kept = np.flatnonzero(free)
        if not kept.size:
            return True
        inner = -hessian[np.ix_(kept, kept)]
        widths = np.diagonal(inner) ** -0.5
        curvatures, directions = np.linalg.eigh(inner * widths * widths[:, None])
        noise = np.random.default_rng(0).normal(0, _STEP, (4, len(kept)))
        steps = np.zeros((len(noise), len(free)))
        steps[:, kept] = noise / np.sqrt(curvatures) @ directions.T * widths
        predicted = (noise**2).sum(axis=1) / 2 + np.abs(steps @ gradient)
        return _falls_by_at_most(probe, position, steps, predicted)

    return Shape.MODE if _but_for_bounds(probe, position, falls_as_predicted) else Shape.PLATEAU


def judge_by_agreement(probe: Probe, best: End, others: list[End]) -> Shape:
    """Judge a point with no Hessian, along the lines to other searches that ended as high."""
    level = [end for end in others if end.height >= best.height - LEVEL][:_MOST_COMPARED]
    if not level:
        return Shape.SLOPE
    position, *rest = probe.positions([best, *level])
    if position is None:
        return Shape.MODE
    x = position.coordinates
    for line in (other.coordinates - x for other in rest if other):
        signs = np.random.default_rng(0).choice([-1, 1], (8, len(x)))
        heights, gradients = probe.heights(x + np.vstack([0 * x, line, line / 2, signs * line]))
        bend = 4 * (heights[2] - heights[:2].mean())
        if bend < -4 * LEVEL:
            return Shape.SEVERAL_MODES
        # With its signs mixed up, the line shows what curvature the parameters have one by one.
        own = heights[0] - heights[3:].min()
        is_unused = (gradients == 0).all(axis=0) & (line != 0)
        if is_unused.any() or (own > 1 and abs(bend) < _LEAST_CURVATURE_BETWEEN_ENDS * own):
            return Shape.FLAT
        error = abs(heights[0] - heights[1]) + 1e-14 * abs(heights[0])
        test = partial(_falls_along, probe, position, line, abs(bend) + error)
        if not _but_for_bounds(probe, position, test):
            return Shape.PLATEAU
    return Shape.MODE


def has_rival(probe: Probe, best: End, others: list[End]) -> bool:
    """Return whether another search ended at a separate mode of like height or mass."""
    distinct = [best]
    for end in others:
        is_new = not any(np.allclose(end.flat, seen.flat, rtol=1e-3, atol=0) for seen in distinct)
        if is_new and not end.run.exit_code and end.height > best.height - _WORTH_WEIGHING:
            distinct.append(end)
    if len(distinct) < 2:
        return False
    position, *rest = probe.positions(distinct)
    known = [(end, other) for end, other in zip(distinct[1:], rest, strict=True) if other]
    if position is None or not known:
        return False
    x, shares = position.coordinates, np.array([0, 0.25, 0.5, 0.75, 1])[:, None]
    points = np.vstack([x + shares * (other.coordinates - x) for _, other in known])
    lines = probe.heights(points)[0].reshape(len(known), -1)
    has_valley = lines[:, 1:-1].min(axis=1) < lines[:, [0, -1]].min(axis=1) - LEVEL
    apart = (end for (end, _), is_apart in zip(known, has_valley, strict=True) if is_apart)
    return any(_is_a_like_mode(probe, best, end) for end in islice(apart, _MOST_COMPARED))


def _is_a_like_mode(probe: Probe, best: End, other: End) -> bool:
    gap = best.height - other.height
    if best.flat.size > MOST_FOR_A_HESSIAN:
        return bool(other.run.console.converged and gap < _LIKE_MASS)
    theirs = probe.curvature(other)
    if theirs is None or shape_of(*theirs) is not Shape.MODE:
        return False
    if gap < _LIKE_MASS or (ours := probe.curvature(best)) is None:
        return True
    narrower = (np.linalg.slogdet(-theirs[1])[1] - np.linalg.slogdet(-ours[1])[1]) / 2
    return bool(gap + narrower < _LIKE_MASS)


def _falls_along(probe: Probe, position: Position, line: Floats, bend: float, free: Floats) -> bool:
    """Return whether the parabola through two ends holds far beyond them."""
    times = np.array([30.0, 300.0])
    return _falls_by_at_most(probe, position, times[:, None] * line * free, bend * (times + 1) ** 2)


def _falls_by_at_most(probe: Probe, position: Position, steps: Floats, predicted: Floats) -> bool:
    x = position.coordinates
    heights, _ = probe.heights(np.vstack([x, x + steps, x - steps]))
    allowed = _LEAST_SURPRISE + _TIMES_PREDICTED * np.tile(predicted, 2)
    return bool((np.abs(heights[0] - heights[1:]) <= allowed).all())


def _but_for_bounds(probe: Probe, position: Position, test: Callable[[Floats], bool]) -> bool:
    """Run `test` with a mask of the coordinates to move, leaving still those that are at a bound.

    A mode on a bound lies at infinity on Stan's scale, so the density levels off there too.
    """
    x, free = position.coordinates, np.ones(len(position.names))
    if test(free):
        return True
    declared = {each.name: each.type for each in probe.program.declared("parameters")}
    moves = []
    for at in np.argsort(-np.abs(x)):
        name = position.names[at]
        kind = declared[name.partition(".")[0].partition(":")[0]]
        is_open = kind.base in (*PLAIN, "ordered") or kind.base.startswith("sum_to_zero")
        is_gap = kind.base == "ordered" and not name.endswith(".1")
        if kind.lower and kind.upper:
            moves.append((at, np.sign(x[at])))
        elif kind.lower or kind.upper or is_gap or kind.base == "positive_ordered":
            moves.append((at, -1))
        elif not is_open:  # The edge of a simplex or a correlation is along no one coordinate.
            free[at] = 0
    moves = moves[:_MOST_AT_BOUNDS]
    points = np.tile(x, (len(moves) + 1, 1))
    for row, (at, side) in enumerate(moves, 1):
        points[row, at] += side * _TO_THE_BOUND
    heights, _ = probe.heights(points)
    free[[at for row, (at, _) in enumerate(moves, 1) if abs(heights[row] - heights[0]) < LEVEL]] = 0
    return not free.all() and test(free)
