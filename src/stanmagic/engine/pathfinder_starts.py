"""Finds starting values with Pathfinder, for `inits="pathfinder"`."""

import json
from typing import Any

import numpy as np

from stanmagic.engine import commands, stan_csv
from stanmagic.engine.inits import as_stan_values
from stanmagic.engine.workspace import Workspace
from stanmagic.errors import SamplingError


def pathfinder_starts(workspace: Workspace) -> list[dict[str, Any]]:
    """Return a start for each chain, and write it to that chain's file of inits.

    Each comes from a path of its own. Draws resampled from all the paths would often share one
    mode, and then R-hat could not show that there are others.
    """
    settings, starts = workspace.settings, []
    paths = [
        workspace.process(commands.path_file(n), commands.one_path(settings, n), n)
        for n in range(1, settings.n_runs + 1)
    ]
    workspace.attempt(paths, "Pathfinder")
    for path in paths:
        if path.exit_code:
            raise SamplingError(
                f"Pathfinder found no starting values. {path.failure()}\n"
                "Leave out inits to start at random."
            )
        result = stan_csv.as_result(stan_csv.read([path.output]), workspace.log([path]))
        # The draw of middling density is the least likely to be a stray one.
        middle = np.argsort(result.stats["lp"][0])[result.shape[1] // 2]
        draw = {name: np.asarray(values[0, middle]) for name, values in result.draws.items()}
        starts.append(as_stan_values(workspace.executable.program, draw))
        (workspace.folder / commands.inits_file(path.number)).write_text(json.dumps(starts[-1]))
    return starts
