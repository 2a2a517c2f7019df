"""The search for the most probable point, from several starts.

Stan's test of convergence is also met on any flat stretch, such as a scale near 0, far below the
peak. The first search has Stan's own settings, and the others take more care.
"""

import math
from collections.abc import Callable, Mapping
from pathlib import Path

from stanmagic.engine import commands, draws
from stanmagic.engine.chain import Chain
from stanmagic.engine.console import Console
from stanmagic.engine.settings import Settings
from stanmagic.errors import SamplingError
from stanmagic.lang import BuildText, Program

METHODS = ("optimize", "laplace")
_STARTS = 4
_LEVEL = 0.01  # Log densities this close are the same peak,
_STANS_TOLERANCE = 2.2e-9  # and so are those that its relative test cannot tell apart.
Perform = Callable[[Mapping[Chain, list[str]]], None]


def highest(
    folder: Path, text: BuildText, program: Program, settings: Settings, perform: Perform
) -> tuple[Chain, bool]:
    """The search that got highest, and whether that is a peak. Given inits make one search."""
    numbers = range(1, (_STARTS if settings.inits is None else 1) + 1)
    searches = [Chain(each, folder / commands.mode_file(each), Console(text)) for each in numbers]
    perform({each: commands.mode_arguments(settings, each.number) for each in searches})
    started = [each for each in searches if not each.console.failed_to_start] or searches
    for each in started:
        if each.exit_code and not each.console.is_stuck:
            raise SamplingError(each.failure(program))
    heights = {each: _height(each) for each in started}
    best = max(started, key=heights.__getitem__)
    level = [
        each
        for each in started
        if math.isclose(heights[each], heights[best], rel_tol=_STANS_TOLERANCE, abs_tol=_LEVEL)
    ]
    # A search may stick at the peak itself, where the density changes only in its last digits.
    is_peak = len(level) >= _STARTS - 1 or any(each.console.converged for each in level)
    if best.exit_code and not is_peak:
        raise SamplingError(best.failure(program))
    return best, is_peak


def _height(search: Chain) -> float:
    return float(draws.read([search.output], 1)["lp__"].item())
