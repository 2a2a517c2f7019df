"""The search for the posterior's mode.

Stan's own test of convergence is met on any stretch that looks flat in the data's units, however
far below the mode. So several searches are made, and the best is put to the tests of `modes.py`.
"""

from dataclasses import dataclass, replace

from stanmagic.engine import commands, modes
from stanmagic.engine.chain import Chain
from stanmagic.engine.modes import Shape
from stanmagic.engine.probing import End, Probe
from stanmagic.errors import SamplingError

METHODS = ("optimize", "laplace")
_STARTS = 4
# Starts that only look for other modes. Twelve in all miss one of two equal modes once in 2,000.
_MORE_STARTS, _MORE_IF_LARGE = 8, 2
_MOST_FOR_NEWTON = 200  # Parameters. Newton's method takes a Hessian at every step.
_NO_NORMAL = (
    "No normal fits here, since the density does not fall in every direction from the highest "
    "point found. A parameter may be unused, interchangeable with another, or not limited by the "
    "data. Give every parameter a prior, or sample with NUTS."
)


@dataclass(frozen=True)
class Search:
    probe: Probe
    looks_for_others: bool = True

    def highest(self) -> tuple[Chain, Shape]:
        """Return the run that got highest, and what the density is like there."""
        settings = self.probe.settings
        own = self._from_own_starts()
        more = self._from_more_starts(len(own), own[0].flat.size) if self.looks_for_others else []
        # With inits, the user has chosen where to look.
        best, shape = self._judged(own + more if settings.inits is None else own, own + more)
        others = _ranked([end for end in own + more if end is not best])
        if shape is Shape.MODE and modes.has_rival(self.probe, best, others):
            shape = Shape.SEVERAL_MODES
        if shape in (Shape.FLAT, Shape.PLATEAU) and settings.method == "laplace":
            raise SamplingError(_NO_NORMAL)
        return best.run, shape

    def finds_several_modes(self) -> bool:
        """Return whether searches from random starts end at separate modes of like mass."""
        ends = self._at_random(range(1, _STARTS + 1))
        ends += self._from_more_starts(_STARTS, ends[0].flat.size) if ends else []
        ends = _ranked([end for end in ends if not end.run.exit_code])
        return len(ends) > 1 and modes.has_rival(self.probe, ends[0], ends[1:])

    def _judged(self, ends: list[End], every: list[End]) -> tuple[End, Shape]:
        level, size = _level(ends), ends[0].flat.size
        best = level[0]
        if not size:
            return best, Shape.MODE
        if size > modes.MOST_FOR_A_HESSIAN or self._is_flat_by_design:
            others = _ranked([end for end in every if end is not best])
            shape = modes.judge_by_agreement(self.probe, best, others)
        else:
            shape = modes.judge(self.probe, best)
        if shape is Shape.MODE:
            return best, shape
        if size <= _MOST_FOR_NEWTON and shape is not Shape.PLATEAU:
            # Newton's method heeds no units. And at a bound, a run that stops sooner is curved.
            for end in _level(ends + self._by_newton()):
                if end is not best and modes.judge(self.probe, end) is Shape.MODE:
                    return end, Shape.MODE
        if not (finished := [end for end in level if not end.run.exit_code]):
            raise SamplingError(best.run.failure(self.probe.program))
        return finished[0], shape

    @property
    def _is_flat_by_design(self) -> bool:
        """Stan moves a unit vector's length too, and that does no harm to a single point."""
        types = {each.type.base for each in self.probe.program.declared("parameters")}
        return "unit_vector" in types and self.probe.settings.method == "optimize"

    def _from_own_starts(self) -> list[End]:
        settings = self.probe.settings
        numbers = range(1, (_STARTS if settings.inits is None else 1) + 1)
        runs = self.probe.run(
            {commands.mode_file(at): commands.mode_arguments(settings, at) for at in numbers}
        )
        started = [run for run in runs if not run.console.failed_to_start] or runs
        for run in started:
            if run.exit_code and not run.console.is_stuck:
                raise SamplingError(run.failure(self.probe.program))
        return [self.probe.end_of(run) for run in started]

    def _from_more_starts(self, done: int, size: int) -> list[End]:
        last = _STARTS + (_MORE_STARTS if size <= _MOST_FOR_NEWTON else _MORE_IF_LARGE)
        return self._at_random(range(_STARTS + 1, _STARTS + 1 + last - done))

    def _at_random(self, numbers: range) -> list[End]:
        """Runs that fail are left out."""
        settings = replace(self.probe.settings, inits=None)
        runs = self.probe.run(
            {commands.mode_file(at): commands.mode_arguments(settings, at) for at in numbers}
        )
        return [self.probe.end_of(run) for run in runs if not run.exit_code or run.console.is_stuck]

    def _by_newton(self) -> list[End]:
        arguments = commands.newton_arguments(self.probe.settings)
        runs = self.probe.run({commands.NEWTON_FILE: arguments})
        return [self.probe.end_of(run) for run in runs if not run.exit_code]


def _ranked(ends: list[End]) -> list[End]:
    return sorted(ends, key=lambda end: end.height, reverse=True)


def _level(ends: list[End]) -> list[End]:
    """Return the runs that got about as high as any, the highest first."""
    ranked = _ranked(ends)
    return [end for end in ranked if end.height >= ranked[0].height - modes.LEVEL]
