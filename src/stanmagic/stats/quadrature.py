"""Integrals over the real line, for many functions at once.

The trapezoid rule is used after the change of variable z = mode + width * sinh(u). That puts most
points near the mode and still reaches far into the tails (Takahasi and Mori 1974). The step is
halved until the sum stops changing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from stanmagic.arrays import Floats

LogFunction = Callable[[Floats], Floats]  # Its argument has the points along a new first axis.
_REACH, _FIRST_STEP, _MOST_HALVINGS, _MOST_STEPS = 4.5, 0.25, 3, 25
FIRST_POINTS = int(2 * _REACH / _FIRST_STEP) + 1
# Halving the step about squares the error, so the finer sum is far closer than this.
_MOST_CHANGE, _MOST_AT_THE_ENDS = 0.01, 1e-4


@dataclass(frozen=True, eq=False)
class Quadrature:
    """The points at which each function was evaluated, and what each adds to its integral."""

    points: Floats
    log_weights: Floats
    is_settled: NDArray[np.bool_]

    @property
    def log_integral(self) -> Floats:
        return np.asarray(logsumexp(self.log_weights, axis=0))

    @property
    def shares(self) -> Floats:
        return np.asarray(np.exp(self.log_weights - self.log_integral))


def integrate(log_function: LogFunction, start: Floats, width: Floats) -> Quadrature:
    """Integrate the exp of each function. `start` and `width` are rough guesses at its bulk."""

    def evaluate(points: Floats) -> Floats:
        values = log_function(points)
        return np.where(values < np.inf, values, -np.inf)  # NaN too: the model rejects that point.

    def at(places: Floats) -> tuple[Floats, Floats]:
        places = places.reshape(-1, *[1] * start.ndim)
        points = mode + width * np.sinh(places)
        return points, evaluate(points) + np.log(width * np.cosh(places))

    with np.errstate(all="ignore"):
        mode, width = _mode_and_width(evaluate, start, np.broadcast_to(width, start.shape))
        step, places = _FIRST_STEP, np.linspace(-_REACH, _REACH, FIRST_POINTS)
        points, logs = at(places)
        coarse, at_ends = logsumexp(logs[::2], axis=0) + np.log(2 * step), logs[[0, -1]].max(axis=0)
        for halvings in range(_MOST_HALVINGS + 1):
            total = logsumexp(logs, axis=0) + np.log(step)
            is_close = abs(total - coarse) < _MOST_CHANGE
            if halvings == _MOST_HALVINGS or is_close[np.isfinite(total)].all():
                break
            more = at(np.arange(-_REACH + step / 2, _REACH, step))
            points, logs = np.concatenate([points, more[0]]), np.concatenate([logs, more[1]])
            coarse, step = total, step / 2
        is_inside = at_ends - total < np.log(_MOST_AT_THE_ENDS)
    return Quadrature(points, logs + np.log(step), is_close & is_inside)


def _mode_and_width(evaluate: LogFunction, mode: Floats, width: Floats) -> tuple[Floats, Floats]:
    """Climb by parabolas through three points, which lie the last step's width apart."""
    for _ in range(_MOST_STEPS):
        low, middle, high = evaluate(np.stack([mode - width, mode, mode + width]))
        slope, bend = (high - low) / 2, 2 * middle - low - high
        # Points that are far apart, or on a straight slope, say little about a parabola's top.
        is_wide, is_peak = ~(bend < 64), bend > 0.01
        uphill = np.where(np.maximum(low, high) > middle, np.where(high > low, 1, -1), 0)
        move = np.where(is_peak & ~is_wide, (slope / bend).clip(-2, 2), uphill)
        ratio = np.where(is_wide, 0.25, np.where(is_peak, bend**-0.5, 2).clip(0.5, 2))
        mode, width = mode + move * width, width * ratio
        if ((abs(move) < ratio) & (abs(np.log(ratio)) < 0.4))[np.isfinite(middle)].all():
            break
    return mode, width
