"""The search for the posterior's mode.

Stan's own test of convergence is met on any stretch that looks flat in the data's units, however
far below the mode. So several searches are made, and the best is put to `mode_tests.py`.
"""

from dataclasses import replace

from stanmagic.engine import commands, mode_tests
from stanmagic.engine.mode_probe import Probe, SearchEnd
from stanmagic.engine.run_result import DensityShape
from stanmagic.engine.settings import Settings
from stanmagic.engine.stan_process import StanProcess
from stanmagic.errors import SamplingError

_STARTS = 4
# Starts that only look for other modes. Twelve in all miss one of two equal modes once in 2,000.
_MORE_STARTS, _MORE_IF_LARGE = 8, 2
_MOST_FOR_NEWTON = 200  # Parameters. Newton's method takes a Hessian at every step.
_NO_NORMAL = (
    "No normal fits here, since the density does not fall in every direction from the highest "
    "point found. A parameter may be unused, interchangeable with another, or not limited by the "
    "data. Give every parameter a prior, or sample with NUTS."
)


def find_mode(probe: Probe) -> tuple[StanProcess, DensityShape]:
    """Return the run of the optimiser that got highest, and what the density is like there."""
    settings = probe.settings
    ends = first_ends = _from_first_starts(probe)
    if not probe.workspace.is_one_of_many:
        ends = ends + _from_more_starts(probe, len(ends), ends[0].elements.size)
    # With inits, the user has chosen where to look.
    best, shape = _best_end(probe, ends if settings.inits is None else first_ends, ends)
    others = _highest_first([end for end in ends if end is not best])
    if shape is DensityShape.MODE and mode_tests.has_rival(probe, best, others):
        shape = DensityShape.SEVERAL_MODES
    if shape in (DensityShape.FLAT, DensityShape.PLATEAU) and settings.method == "laplace":
        raise SamplingError(_NO_NORMAL)
    return best.process, shape


def has_several_modes(probe: Probe) -> bool:
    """Return whether searches from random starts end at separate modes of similar mass."""
    ends = _from_random_starts(probe, range(1, _STARTS + 1))
    if ends:
        ends += _from_more_starts(probe, _STARTS, ends[0].elements.size)
    ends = _highest_first([end for end in ends if not end.process.exit_code])
    return len(ends) > 1 and mode_tests.has_rival(probe, ends[0], ends[1:])


def _best_end(
    probe: Probe, candidates: list[SearchEnd], all_ends: list[SearchEnd]
) -> tuple[SearchEnd, DensityShape]:
    """Return the best of the candidates, or a mode that Newton's method finds, with its shape."""
    highest, size = _near_the_top(candidates), candidates[0].elements.size
    best = highest[0]
    if not size:
        return best, DensityShape.MODE
    if size > mode_tests.MOST_FOR_A_HESSIAN or _is_flat_by_design(probe):
        others = _highest_first([end for end in all_ends if end is not best])
        shape = mode_tests.shape_by_agreement(probe, best, others)
    else:
        shape = mode_tests.shape_by_curvature(probe, best)
    if shape is DensityShape.MODE:
        return best, shape
    if size <= _MOST_FOR_NEWTON and shape is not DensityShape.PLATEAU:
        # Newton's method heeds no units. And at a bound, a run that stops sooner is curved.
        for end in _near_the_top(candidates + _by_newton(probe)):
            if end is not best and mode_tests.shape_by_curvature(probe, end) is DensityShape.MODE:
                return end, DensityShape.MODE
    if not (finished := [end for end in highest if not end.process.exit_code]):
        raise SamplingError(best.process.failure())
    return finished[0], shape


def _is_flat_by_design(probe: Probe) -> bool:
    """Return whether a unit vector is optimised. Stan moves its length too, which does no harm."""
    bases = {stan_type.base for stan_type in probe.parameter_types.values()}
    return "unit_vector" in bases and probe.settings.method == "optimize"


def _from_first_starts(probe: Probe) -> list[SearchEnd]:
    """Search from the user's inits, or from random starts. Raise if a search that began fails."""
    count = _STARTS if probe.settings.inits is None else 1
    batch = _optimise(probe, probe.settings, range(1, count + 1))
    started = [process for process in batch if not process.console.failed_to_start] or batch
    for process in started:
        if not process.has_optimum:
            raise SamplingError(process.failure())
    return [probe.end_of(process) for process in started]


def _from_more_starts(probe: Probe, n_done: int, size: int) -> list[SearchEnd]:
    total = _STARTS + (_MORE_STARTS if size <= _MOST_FOR_NEWTON else _MORE_IF_LARGE)
    return _from_random_starts(probe, range(_STARTS + 1, _STARTS + 1 + total - n_done))


def _from_random_starts(probe: Probe, numbers: range) -> list[SearchEnd]:
    """Return the ends of the searches that do not fail."""
    batch = _optimise(probe, replace(probe.settings, inits=None), numbers)
    return [probe.end_of(process) for process in batch if process.has_optimum]


def _optimise(probe: Probe, settings: Settings, numbers: range) -> list[StanProcess]:
    return probe.attempt({commands.mode_file(n): commands.optimise(settings, n) for n in numbers})


def _by_newton(probe: Probe) -> list[SearchEnd]:
    batch = probe.attempt({commands.NEWTON_FILE: commands.newton(probe.settings)})
    return [probe.end_of(process) for process in batch if not process.exit_code]


def _highest_first(ends: list[SearchEnd]) -> list[SearchEnd]:
    return sorted(ends, key=lambda end: end.height, reverse=True)


def _near_the_top(ends: list[SearchEnd]) -> list[SearchEnd]:
    """Return the ends that are about as high as any, the highest first."""
    ranked = _highest_first(ends)
    return [end for end in ranked if end.height >= ranked[0].height - mode_tests.SAME_HEIGHT]
