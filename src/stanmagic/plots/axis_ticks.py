"""Chooses the range and the ticks of an axis."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.plots.marks import Axis

_PADDING = 0.04
_LARGEST = 1e300  # Beyond this, the width of a range overflows.


@dataclass(frozen=True, eq=False)
class AxisRange:
    """An axis, with the values at its two ends."""

    axis: Axis
    start: float
    end: float

    def fraction(self, values: Floats) -> Floats:
        """Return how far along the axis each value lies, or NaN where it cannot be drawn."""
        warp = np.log10 if self.axis.log else np.asarray
        with np.errstate(all="ignore"):
            fractions = (warp(values) - warp(self.start)) / (warp(self.end) - warp(self.start))
        return np.where(np.isfinite(fractions), fractions.clip(-1e3, 1e3), np.nan)

    @property
    def is_plain(self) -> bool:
        """Whether its numbers are written out, and not as powers of ten."""
        return _is_plain(self.start, self.end)

    def ticks(self, wanted: int) -> dict[float, str]:
        """Return about `wanted` round values, each with its label."""
        if not self.axis.numbered:
            return {}
        if self.axis.log and self.end > 5 * self.start:
            return {value: f"{value:g}" for value in _log_ticks(self.start, self.end, wanted)}
        return _even_ticks(self.start, self.end, wanted)


def range_covering(axis: Axis, channels: Iterable[Floats], vertical: bool) -> AxisRange:
    """Return a range that covers all the values in `channels`, with a little room at each end."""
    if count := len(axis.categories):
        return AxisRange(axis, *((count - 0.4, -0.6) if vertical else (-0.4, count - 0.6)))
    values = np.concatenate([np.empty(0), *(channel.ravel() for channel in channels)])
    values = values[(np.abs(values) < _LARGEST) & ((values > 1 / _LARGEST) | (not axis.log))]
    values = np.log10(values) if axis.log else values
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    room = _PADDING * (high - low) if high - low > 1e-13 * abs(high) else abs(low) / 10 or 1
    start, end = (
        (10 ** (low - room), 10 ** (high + room)) if axis.log else (low - room, high + room)
    )
    return AxisRange(
        axis, start if axis.low is None else axis.low, end if axis.high is None else axis.high
    )


def _is_plain(start: float, end: float) -> bool:
    return 1e-4 < max(abs(start), abs(end)) < 1e8


def _even_ticks(start: float, end: float, wanted: int) -> dict[float, str]:
    rough = (end - start) / wanted
    power = math.floor(math.log10(rough))
    step = min((m * 10.0**power for m in (1, 2, 5, 10)), key=lambda s: abs(math.log(s / rough)))
    values = [n * step for n in range(math.ceil(start / step), math.floor(end / step) + 1)]
    largest = max(abs(start), abs(end))
    if _is_plain(start, end):
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        return {value: f"{value:z.{decimals}f}" for value in values}
    digits = math.floor(math.log10(largest)) - power + 1
    return {value: f"{value:z.{digits}g}" for value in values}


def _log_ticks(start: float, end: float, wanted: int) -> list[float]:
    powers = range(math.floor(math.log10(start)), math.ceil(math.log10(end)))
    for multiples in ((1, 2, 5), (1, 3), (1,)):
        values = [v for p in powers for m in multiples if start <= (v := m * 10.0**p) <= end]
        if len(values) <= wanted + 1:
            return values
    return values[:: math.ceil(len(values) / (wanted + 1))]
