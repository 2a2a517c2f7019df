"""Chooses the points of a curve, so that the straight lines between them follow the model."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.errors import StanError

MOST_POINTS = 5000
_FIRST_POINTS = 15
_TOLERANCE = 0.25  # As a share of the curve's sd at that point.
_INVISIBLE = 2e-4  # As a share of the curve's height, or of its width.
# Where a gap is probed. Its middle, or any other simple fraction, could keep step with a cycle.
_PROBES = np.array([0.2360680, 0.5278640, 0.7917961])
_WIDEST_GAP = 0.45  # Between the probes of a line, as a share of its length.

# From values of the column to the curve, as (draw, value, series).
Curve = Callable[[Floats], Floats]


class TooManyTurns(StanError):
    """The curve needs more points than can be drawn."""


@dataclass(frozen=True, eq=False)
class Trace:
    """A curve at some values of its column, in rising order."""

    x: Floats
    y: Floats  # As (draw, value, series).

    def at(self, which: NDArray[np.intp] | NDArray[np.bool_] | slice) -> "Trace":
        return Trace(self.x[which], self.y[:, which])

    def extended(self, curve: Curve, x: Floats) -> "Trace":
        """Return this trace with the curve computed at `x` too."""
        if not len(new := np.setdiff1d(x, self.x)):
            return self
        both = Trace(np.append(self.x, new), np.concatenate([self.y, curve(new)], axis=1))
        return both.at(np.argsort(both.x))


class Tolerance:
    """How far a line may stray from the curve: a share of the sd of its draws."""

    def __init__(self, trace: Trace, share: float = _TOLERANCE) -> None:
        self._x = trace.x
        height = np.ptp(trace.y.mean(axis=0))
        least = max(_INVISIBLE * height, 1e-9 * abs(trace.y).max(), np.finfo(float).tiny)
        self._allowed = np.maximum(share * trace.y.std(axis=0), least)

    def at(self, x: Floats) -> Floats:
        """Return the tolerance as (value, series): the smaller of the two known neighbours'."""
        after = np.searchsorted(self._x, x).clip(1, len(self._x) - 1)
        return np.asarray(np.minimum(self._allowed[after - 1], self._allowed[after]))


def first_points(distinct: Floats) -> Floats:
    """Return the points that a curve starts from, given its column's distinct values in order."""
    if len(distinct) <= _FIRST_POINTS:
        return distinct
    # Points follow the data as well as its range, so that a skewed column still gets a curve.
    shares = np.linspace(0, 1, _FIRST_POINTS)
    even = np.linspace(distinct[0], distinct[-1], _FIRST_POINTS)
    points = (np.quantile(distinct, shares) + even) / 2
    return np.unique(points.round() if is_whole(distinct) else points)


def is_whole(values: Floats) -> bool:
    return bool(np.array_equal(values, np.round(values)))


def refined(
    curve: Curve,
    first: Floats,
    tolerance: Tolerance,
    distinct: Floats,
    probes: Floats,
    allows_fractions: bool,
) -> Trace:
    """Probe `curve` until each line has been tested. Return it at the points that it needs.

    The points include `first`. The search starts at `probes`, and goes on wherever a line has a
    long stretch with no probe. `distinct` are the column's fitted values.
    """
    narrowest = _INVISIBLE * (first[-1] - first[0])

    def within(start: float, end: float) -> Floats:
        """Return new probes for a gap. There are none once it is too narrow to matter."""
        fitted = distinct[
            np.searchsorted(distinct, start, "right") : np.searchsorted(distinct, end)
        ]
        x = start + _PROBES * (end - start) if end - start > narrowest else np.empty(0)
        if is_whole(distinct) and (end - start > 1 or not allows_fractions):
            x = (start + _PROBES * (end - start)).round()
        x = np.append(x, fitted[len(fitted) // 2 :][:1])
        return np.asarray(x[(start < x) & (x < end)])

    x = np.concatenate([first, probes, *(within(*gap) for gap in pairwise(first))])
    x = np.unique(x[(first[0] <= x) & (x <= first[-1])])
    trace = Trace(x, curve(x))
    while True:
        is_needed = _needed(trace, np.isin(trace.x, first), tolerance)
        if is_needed.sum() - len(first) > MOST_POINTS:
            raise TooManyTurns(f"The curve needs over {MOST_POINTS:,} points.")
        lengths = np.diff(trace.x[is_needed])[np.cumsum(is_needed)[:-1] - 1]
        untested = np.flatnonzero(np.diff(trace.x) > _WIDEST_GAP * lengths)
        more = np.concatenate([np.empty(0), *(within(*trace.x[at : at + 2]) for at in untested)])
        if not len(more):
            break
        trace = trace.extended(curve, more)
    if is_whole(distinct):
        is_needed = _with_steps_at_whole_numbers(trace, is_needed, tolerance, narrowest)
    return trace.at(is_needed | np.isin(trace.x, first))


def _needed(trace: Trace, is_kept: NDArray[np.bool_], tolerance: Tolerance) -> NDArray[np.bool_]:
    """Add the point that is farthest from each line, until none is too far (Douglas-Peucker)."""
    is_kept, lines = is_kept.copy(), list(pairwise(np.flatnonzero(is_kept)))
    allowed = tolerance.at(trace.x)
    while lines:
        start, end = lines.pop()
        if end - start < 2:
            continue
        x, y = trace.x[start : end + 1], trace.y[:, start : end + 1]
        shares = ((x - x[0]) / (x[-1] - x[0]))[:, None]
        off = y - (y[:, :1] * (1 - shares) + y[:, -1:] * shares)
        sd = y.std(axis=0)  # The band's edges are joined by lines too.
        band_off = abs(sd - (sd[:1] * (1 - shares) + sd[-1:] * shares))
        errors = np.maximum(np.sqrt((off**2).mean(axis=0)), band_off) / allowed[start : end + 1]
        worst = start + 1 + int(errors[1:-1].max(axis=1).argmax())
        if errors[worst - start].max() > 1:
            is_kept[worst] = True
            lines += [(start, worst), (worst, end)]
    return is_kept


def _with_steps_at_whole_numbers(
    trace: Trace, is_needed: NDArray[np.bool_], tolerance: Tolerance, narrowest: float
) -> NDArray[np.bool_]:
    """Draw a step, as in `years >= 16`, from one whole number to the next."""
    rises = (abs(np.diff(trace.y.mean(axis=0), axis=0)) / tolerance.at(trace.x[:-1])).max(axis=1)
    is_step = (np.diff(trace.x) <= narrowest) & is_needed[:-1] & is_needed[1:] & (rises > 1)
    befores = np.floor(trace.x[:-1][is_step])
    is_inside = np.isin(np.floor(trace.x), befores)
    return (is_needed & ~is_inside) | np.isin(trace.x, [befores, befores + 1])


def bends_alike(first: Trace, other: Trace, tolerance: Tolerance) -> bool:
    """Return whether lines that follow one of two curves, at these points, follow the other."""
    x, gap = first.x, first.y - other.y
    shares = ((x[1:-1] - x[:-2]) / (x[2:] - x[:-2]))[:, None]
    off = gap[:, 1:-1] - (gap[:, :-2] * (1 - shares) + gap[:, 2:] * shares)
    # A line across two stretches strays four times as far as a line across one.
    return bool((np.sqrt((off**2).mean(axis=0)) <= 4 * tolerance.at(x[1:-1])).all())
