"""The search for the most probable point, and the test that it is one.

Stan's own test of convergence is met on any stretch that looks flat in the data's units, however
far below the peak. So several searches are made, and the best is judged by its slope and curvature.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import numpy as np

from stanmagic.engine import commands, draws
from stanmagic.engine.chain import Chain
from stanmagic.engine.console import Console
from stanmagic.engine.settings import Settings
from stanmagic.errors import SamplingError
from stanmagic.lang import BuildText, Program

METHODS = ("optimize", "laplace")
_STARTS = 4
_LEVEL = 0.01  # A log density this near the peak's is within a seventh of an sd of it.
_LEAST_CURVATURE = 1e-9  # With each parameter's own as 1. Less is the differences' rounding.
# In parameters. A Hessian takes two gradients for each, and Newton's method one at every step.
_MOST_JUDGED, _MOST_FOR_NEWTON = 2000, 200
_NOT_CURVED = (
    "No normal fits here, since the density does not fall in every direction from the highest "
    "point found. A parameter may be unused, or interchangeable with another, or the search may "
    "have stalled. Give every parameter a prior and use units near 1, or sample with NUTS."
)
Perform = Callable[[Mapping[Chain, list[str]]], None]


class Ground(Enum):
    PEAK = auto()
    SLOPE = auto()
    FLAT = auto()  # Or curving upwards, in some direction.


def ground_of(gradient: np.ndarray, hessian: np.ndarray) -> Ground:
    """No change of units alters this."""
    own = -np.diagonal(hessian)
    if not (np.isfinite(hessian).all() and np.isfinite(gradient).all() and (own > 0).all()):
        return Ground.FLAT
    widths = own**-0.5
    curvatures, directions = np.linalg.eigh(-hessian * widths * widths[:, None])
    if curvatures[0] < _LEAST_CURVATURE:
        return Ground.FLAT
    still_to_gain = np.sum((gradient * widths @ directions) ** 2 / curvatures) / 2
    return Ground.PEAK if still_to_gain < _LEVEL else Ground.SLOPE


@dataclass(frozen=True)
class _End:
    """Where one run stopped."""

    run: Chain
    height: float
    size: int  # The elements of all the parameters.


@dataclass(frozen=True)
class Search:
    folder: Path
    text: BuildText
    program: Program
    settings: Settings
    perform: Perform  # Runs the processes, and raises nothing if they fail.

    def highest(self) -> tuple[Chain, bool]:
        """The run that got highest, and whether that is a peak."""
        ends = self._from_each_start()
        level = _level(ends)
        best, size = level[0], ends[0].size
        if 0 < size <= _MOST_JUDGED and not self._is_flat_by_design:
            ground = self._judge(best)
        else:
            ground = Ground.PEAK if any(each.console.converged for each in level) else Ground.SLOPE
        if ground is Ground.PEAK:
            return best, True
        if size <= _MOST_FOR_NEWTON:
            # Newton's method heeds no units. And at a bound, a run that stops sooner is curved.
            for each in _level(ends + self._by_newton()):
                if each is not best and self._judge(each) is Ground.PEAK:
                    return each, True
        if not (finished := [each for each in level if not each.exit_code]):
            raise SamplingError(best.failure(self.program))
        if ground is Ground.FLAT and self.settings.method == "laplace":
            raise SamplingError(_NOT_CURVED)
        return finished[0], False

    @property
    def _is_flat_by_design(self) -> bool:
        """Stan moves a unit vector's length too, and that does no harm to a single point."""
        types = {each.type.base for each in self.program.declared("parameters")}
        return "unit_vector" in types and self.settings.method == "optimize"

    def _from_each_start(self) -> list[_End]:
        count = _STARTS if self.settings.inits is None else 1
        runs = self._run(
            {
                commands.mode_file(at): commands.mode_arguments(self.settings, at)
                for at in range(1, count + 1)
            }
        )
        started = [each for each in runs if not each.console.failed_to_start] or runs
        for each in started:
            if each.exit_code and not each.console.is_stuck:
                raise SamplingError(each.failure(self.program))
        return [self._end_of(each) for each in started]

    def _by_newton(self) -> list[_End]:
        runs = self._run({commands.NEWTON_FILE: commands.newton_arguments(self.settings)})
        return [self._end_of(each) for each in runs if not each.exit_code]

    def _judge(self, run: Chain) -> Ground:
        path = self.folder / commands.CURVATURE_FILE
        path.unlink(missing_ok=True)
        arguments = commands.curvature_arguments(self.settings, run.output.name)
        self._run({commands.draws_file(1): arguments})
        try:
            local = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):  # The density beside the point is not finite.
            return Ground.FLAT
        return ground_of(np.array(local["gradient"], float), np.array(local["Hessian"], float))

    def _run(self, arguments: Mapping[str, list[str]]) -> list[Chain]:
        """`arguments` are by the file that each run writes."""
        runs = {
            Chain(number, self.folder / name, Console(self.text)): words
            for number, (name, words) in enumerate(arguments.items(), 1)
        }
        self.perform(runs)
        return list(runs)

    def _end_of(self, run: Chain) -> _End:
        names = {each.name for each in self.program.declared("parameters")}
        arrays = draws.read([run.output], 1)
        size = sum(each.size for name, each in arrays.items() if name.partition(".")[0] in names)
        height = float(arrays["lp__"].item())
        return _End(run, -math.inf if math.isnan(height) else height, size)


def _level(ends: list[_End]) -> list[Chain]:
    """The runs that got about as high as any, the highest first."""
    ranked = sorted(ends, key=lambda each: each.height, reverse=True)
    return [each.run for each in ranked if each.height >= ranked[0].height - _LEVEL]
