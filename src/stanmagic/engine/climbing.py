"""Runs the optimiser from one start, to see how far the log density can rise from there."""

from dataclasses import dataclass, replace

from stanmagic.engine import commands, stan_csv
from stanmagic.engine.run_result import Arrays
from stanmagic.engine.workspace import Workspace
from stanmagic.errors import SamplingError

_FIRST_STEPS, _STEPS, _NEWTON_STEPS = 30, 1000, 100


@dataclass(frozen=True)
class Climb:
    """Where the optimiser ended, and how much log density it gained on the way."""

    top: Arrays  # The value of each variable there.
    gain: float


def climb(workspace: Workspace, with_newton: bool) -> Climb:
    """Optimise from the settings' inits, and return the higher end of a short run and a long one.

    The short run saves its steps, and so gives the log density at the start.
    """
    settings, first, second = workspace.settings, commands.mode_file(1), commands.mode_file(2)
    short = workspace.process(first, commands.climb(settings, first, _FIRST_STEPS, True))
    if with_newton:
        arguments = commands.newton(replace(settings, iter=_NEWTON_STEPS))
        long = workspace.process(commands.NEWTON_FILE, arguments)
    else:
        long = workspace.process(second, commands.climb(settings, second, _STEPS, False))
    workspace.attempt([short, long])
    for process in [short] if with_newton else [short, long]:
        if not process.has_optimum:
            raise SamplingError(process.failure())
    paths = [stan_csv.read([process.output]) for process in (short, long) if process.has_optimum]
    best = max(paths, key=lambda path: path[stan_csv.LOG_DENSITY][0, -1])
    gain = float(best[stan_csv.LOG_DENSITY][0, -1] - paths[0][stan_csv.LOG_DENSITY][0, 0])
    variables, _ = stan_csv.split_stats(best)
    return Climb({name: steps[0, -1] for name, steps in variables.items()}, gain)
