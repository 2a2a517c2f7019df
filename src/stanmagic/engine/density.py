"""A model's own log density, at points that we choose."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.engine import commands, draws, run
from stanmagic.engine.chain import Chain
from stanmagic.engine.console import Console
from stanmagic.engine.settings import Settings
from stanmagic.errors import SamplingError

_UNCONSTRAINED, _POINTS = "unconstrained.csv", "points.json"
_FIRST_STEPS, _STEPS, _NEWTON_STEPS = 30, 1000, 100


def unconstrained_draws(
    executable: run.Executable, values: Mapping[str, Any], settings: Settings
) -> dict[str, NDArray[np.float64]]:
    """One chain's draws of each free coordinate, by CmdStan's name for it, such as `b.1`."""
    words = commands.arguments(settings, 1)
    words.insert(words.index("output") + 1, f"diagnostic_file={_UNCONSTRAINED}")
    with run.workspace(executable, values, settings) as folder:
        chain = Chain(1, folder / commands.draws_file(1), Console(executable.text))
        run.execute(executable, {chain: words}, settings)
        header = draws.column_names(folder / _UNCONSTRAINED) or []
        lines = (folder / _UNCONSTRAINED).read_text().splitlines()
    table = np.loadtxt([line for line in lines if not line.startswith("#")][1:], delimiter=",")
    # After the sampler's own columns come the positions, then as many momenta and gradients.
    own = sum(name.endswith("__") for name in header)
    return {header[at]: table[:, at] for at in range(own, own + (len(header) - own) // 3)}


def log_density(
    executable: run.Executable,
    values: Mapping[str, Any],
    settings: Settings,
    points: NDArray[np.float64],
) -> NDArray[np.float64]:
    """With the Jacobian, at each row of `points`."""
    with run.workspace(executable, values, settings) as folder:
        (folder / _POINTS).write_text(json.dumps({"params_r": points.tolist()}))
        return _log_prob(
            executable, settings, folder, len(points), f"unconstrained_params={_POINTS}"
        )


def at_draws(
    executable: run.Executable, values: Mapping[str, Any], settings: Settings, columns: draws.Arrays
) -> NDArray[np.float64]:
    """Without the Jacobian, for the parameters' columns as CmdStan wrote them."""
    with run.workspace(executable, values, settings) as folder:
        name, count = (
            run.write_draws(folder / "fitted.csv", columns),
            len(next(iter(columns.values()))),
        )
        return _log_prob(
            executable, settings, folder, count, f"constrained_params={name}", "jacobian=0"
        )


@dataclass(frozen=True)
class Climb:
    """Where the optimiser ended, and how much log density it gained on the way."""

    top: dict[str, NDArray[np.float64]]
    gain: float


def climb(
    executable: run.Executable, values: Mapping[str, Any], settings: Settings, with_newton: bool
) -> Climb:
    """Optimise from `settings.inits`. Newton's method costs more, but no units defeat it."""
    first, second = commands.mode_file(1), commands.mode_file(2)
    arguments = {first: commands.climb_arguments(settings, first, _FIRST_STEPS, saves_steps=True)}
    if with_newton:
        newton = replace(settings, iter=_NEWTON_STEPS)
        arguments[commands.NEWTON_FILE] = commands.newton_arguments(newton)
    else:
        arguments[second] = commands.climb_arguments(settings, second, _STEPS, saves_steps=False)
    with run.workspace(executable, values, settings) as folder:
        runs = [Chain(1, folder / name, Console(executable.text)) for name in arguments]
        run.run_together(executable, dict(zip(runs, arguments.values(), strict=True)), settings)
        for each in runs[:1] if with_newton else runs:
            if each.exit_code and not each.console.is_stuck:  # It gets stuck at the top.
                raise SamplingError(each.failure(executable.program))
        paths = [draws.read([r.output]) for r in runs if not r.exit_code or r.console.is_stuck]
    best = max(paths, key=lambda path: path["lp__"][0, -1])
    gain = float(best["lp__"][0, -1] - paths[0]["lp__"][0, 0])
    return Climb({name: steps[0, -1] for name, steps in best.items()}, gain)


def _log_prob(
    executable: run.Executable, settings: Settings, folder: Path, count: int, *options: str
) -> NDArray[np.float64]:
    chain = Chain(1, folder / commands.draws_file(1), Console(executable.text))
    run.execute(executable, {chain: commands.density_arguments(settings, *options)}, settings)
    return draws.read([chain.output], count)["lp__"].ravel()
