"""Computes an effect's curves at enough points for the lines between them to follow the model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.effects import refinement
from stanmagic.effects.averaging import Averager
from stanmagic.effects.refinement import Tolerance, TooManyTurns, Trace
from stanmagic.errors import DataError, StanError

# The shape of a curve is first explored with this many draws and rows, which is quick.
_PROBE_DRAWS, _PROBE_ROWS, _GROWTH = 16, 12, 8
_MOST_PROBES = 250  # At the column's own values, unless those are whole numbers.


@dataclass(frozen=True, eq=False)
class CurvePoints:
    """The values of a column, and the average expected outcome at each."""

    values: list[Any]  # The column's values.
    averages: Floats  # As (draw, value, setting, subset), and then any categories.
    is_line: bool  # Whether straight lines between the points follow the model.


def over_range(averager: Averager, column: str, distinct: Floats) -> CurvePoints:
    """Compute the curves over the range of `distinct`, the column's fitted values."""
    search = _CurveSearch(averager, column, distinct)
    if len(distinct) <= 2:
        return search.points(search.trace(distinct), is_line=False)
    try:
        first = search.trace(refinement.first_points(distinct))
        if refinement.is_whole(distinct):
            # Stan may declare the column an integer, or fractions may need too many points.
            with suppress(DataError, TooManyTurns):
                return search.points(search.refined(first, allows_fractions=True), is_line=True)
        return search.points(search.refined(first, allows_fractions=False), is_line=True)
    except DataError:  # Some values between the fitted ones are impossible, as 0 is for 1 / x.
        places = np.linspace(0, len(distinct) - 1, _MOST_PROBES).astype(int)
        return search.points(search.trace(np.unique(distinct[places])), is_line=False)
    except TooManyTurns as error:
        low, high = distinct[0], distinct[max(2, len(distinct) // 100)]
        raise StanError(
            f"The expected outcome turns too often along {column} to be drawn. {error} Choose the "
            f'values of a shorter stretch: at={{"{column}": np.linspace({low:g}, {high:g}, 200)}}.'
        ) from None


def at_values(
    averager: Averager, column: str, distinct: Floats, values: Sequence[Any]
) -> CurvePoints:
    """Compute the curves at the user's own values, and test whether lines can join them."""
    averages = averager.at([{column: value} for value in values], is_curve=True)
    x, firsts = np.unique(np.array(values, float), return_index=True)
    is_line = False
    if len(x) > 2:
        trace = Trace(x, averages[:, firsts].reshape(len(averages), len(x), -1))
        with suppress(StanError):  # The values in between were not asked for, and may be refused.
            is_line = _CurveSearch(averager, column, distinct).follows_the_model(trace)
    return CurvePoints(list(values), averages, is_line)


class _CurveSearch:
    """Searches for the points that a curve needs, with a few draws and rows to begin with."""

    def __init__(self, averager: Averager, column: str, distinct: Floats) -> None:
        self._averager, self._column, self._distinct = averager, column, distinct
        n_draws = len(averager.draws)
        self._few = np.unique(np.linspace(0, n_draws - 1, _PROBE_DRAWS).astype(int))
        self._shape: tuple[int, ...] = ()

    def trace(self, x: Floats) -> Trace:
        return Trace(x, self._curve(x))

    def points(self, trace: Trace, is_line: bool) -> CurvePoints:
        values = trace.x.astype(int) if refinement.is_whole(trace.x) else trace.x
        averages = trace.y.reshape(*trace.y.shape[:2], *self._shape)
        return CurvePoints(values.tolist(), averages, is_line)

    def _curve(self, x: Floats) -> Floats:
        averages = self._averager.at([{self._column: value} for value in x.tolist()], is_curve=True)
        self._shape = averages.shape[2:]
        return averages.reshape(len(averages), len(x), -1)

    def refined(self, trace: Trace, allows_fractions: bool) -> Trace:
        """Add the points that a few rows' curve needs, and use more rows until those suffice."""
        # Where each point takes a run of Stan, more rows cost less than a second search.
        n_rows = _PROBE_ROWS if self._averager.can_stack else _PROBE_ROWS * _GROWTH**2
        while True:
            tolerance = Tolerance(trace)
            rough = self._needed(trace.x, tolerance, n_rows, allows_fractions)
            trace = trace.extended(self._curve, rough.x)
            few = Trace(trace.x, trace.y[self._few])
            if n_rows >= self._averager.most_rows or refinement.bends_alike(few, rough, tolerance):
                return trace
            n_rows *= _GROWTH

    def follows_the_model(self, trace: Trace) -> bool:
        """Return whether straight lines through the trace need no more points."""
        allows_fractions = not refinement.is_whole(trace.x)
        tolerance = Tolerance(trace, share=1)
        needed = self._needed(trace.x, tolerance, _PROBE_ROWS * _GROWTH, allows_fractions)
        return len(needed.x) == len(trace.x)

    def _needed(
        self, first: Floats, tolerance: Tolerance, n_rows: int, allows_fractions: bool
    ) -> Trace:
        """Return a rough curve, from `n_rows` rows, at the points that it needs."""

        def rough_curve(x: Floats) -> Floats:
            scenarios = [{self._column: value} for value in x.tolist()]
            averages = self._averager.roughly(scenarios, self._few, n_rows)
            return averages.reshape(len(averages), len(x), -1)

        # A feature may lie at a single fitted value, as a holiday does.
        distinct = self._distinct
        count = refinement.MOST_POINTS if refinement.is_whole(distinct) else _MOST_PROBES
        places = np.linspace(0, len(distinct) - 1, count if self._averager.can_stack else 0)
        probes = distinct[np.unique(places.astype(int))]
        return refinement.refined(rough_curve, first, tolerance, distinct, probes, allows_fractions)
