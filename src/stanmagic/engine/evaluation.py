"""Evaluates a program at points that we choose: its generated quantities, or its log density."""

import math
from dataclasses import replace

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.engine import commands, stan_csv
from stanmagic.engine.console import merged_complaints, printed_text
from stanmagic.engine.data_file import write_points
from stanmagic.engine.run_result import Arrays, RunLog, Unconstrained
from stanmagic.engine.workspace import Workspace

_WORTH_SHARING = 400  # Draws. With fewer, starting the processes costs more than it saves.


def generate(
    workspace: Workspace, parameters: Arrays, most_processes: int
) -> tuple[Arrays, RunLog]:
    """Return the generated quantities for each draw of `parameters`. Both are as (draw, ...)."""
    settings, count = workspace.settings, _count(parameters)
    n_parts = math.gcd(count, most_processes) if count >= _WORTH_SHARING else 1
    length, batch = count // n_parts, []
    for part in range(n_parts):
        rows = slice(part * length, (part + 1) * length)
        draws_in = _write_parameters(workspace, f"fitted-{part}.csv", parameters, rows)
        seed = int(np.random.default_rng([settings.seed, part]).integers(2**31))
        seeded = replace(settings, seed=seed) if part else settings
        output = commands.draws_file(part + 1)
        batch.append(workspace.process(output, commands.generate(seeded, draws_in, output)))
    workspace.run(batch)
    consoles = [process.console for process in batch]
    log = RunLog(printed_text(consoles[:1]), merged_complaints(consoles))
    by_part = stan_csv.read([process.output for process in batch], length)
    return {name: array.reshape(count, *array.shape[2:]) for name, array in by_part.items()}, log


def log_density(workspace: Workspace, at: Arrays | Unconstrained) -> Floats:
    """Return the log density at draws, with no Jacobian, or at unconstrained points, with one."""
    settings = workspace.settings
    if isinstance(at, Unconstrained):
        write_points(workspace.folder / commands.POINTS_FILE, at.points)
        count, arguments = len(at.points), commands.density_at_points(settings)
    else:
        draws_in = _write_parameters(workspace, "fitted.csv", at, slice(None))
        count, arguments = _count(at), commands.density_at_draws(settings, draws_in)
    workspace.run([process := workspace.process(commands.draws_file(1), arguments)])
    return stan_csv.read([process.output], count)[stan_csv.LOG_DENSITY].ravel()


def _count(parameters: Arrays) -> int:
    return len(next(iter(parameters.values())))


def _write_parameters(workspace: Workspace, file: str, parameters: Arrays, rows: slice) -> str:
    """Write some of the draws, in the order of declaration that CmdStan needs. Return `file`."""
    names = [declared.name for declared in workspace.executable.program.declared("parameters")]
    ordered = {name: parameters[name][rows] for name in names if name in parameters}
    stan_csv.write(workspace.folder / file, ordered)
    return file
