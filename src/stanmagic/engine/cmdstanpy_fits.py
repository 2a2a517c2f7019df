"""Reads a fit that the user made with cmdstanpy."""

from typing import Any

import numpy as np

from stanmagic.engine import stan_csv
from stanmagic.engine.run_result import RunResult
from stanmagic.engine.settings import SIMULATE


def read_cmdstanpy_fit(fit: Any) -> tuple[RunResult, dict[str, Any]]:
    """Return the draws of a CmdStanMCMC, and the settings that our checks need, by our names."""
    table = np.swapaxes(fit.draws(), 0, 1)
    names = [name.replace("[", ".").replace(",", ".").replace("]", "") for name in fit.column_names]
    columns = {name: table[:, :, at] for name, at in stan_csv.layout(names).items()}
    result, config = RunResult(*stan_csv.split_stats(columns)), fit.config.method_config
    if config.algorithm == "fixed_param":
        return result, {"method": SIMULATE}
    return result, {"max_treedepth": config.max_depth}
