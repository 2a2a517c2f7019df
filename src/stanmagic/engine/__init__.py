"""Runs compiled programs. No other package knows CmdStan's command lines, files or columns.

Start at `Compiled`. Other packages import from here alone. Each name is loaded on first use, so
that code which only needs `Settings` does not wait for cmdstanpy and Arrow.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stanmagic.engine.capacity import require_memory, require_room
    from stanmagic.engine.chain_process import ChainState
    from stanmagic.engine.climbing import Climb
    from stanmagic.engine.cmdstanpy_fits import read_cmdstanpy_fit
    from stanmagic.engine.compiled import Compiled
    from stanmagic.engine.console import count_by_kind
    from stanmagic.engine.inits import as_stan_values, plain_inits
    from stanmagic.engine.many.job import Wording, WorkerDied
    from stanmagic.engine.many.pickling import is_users_module
    from stanmagic.engine.many.task_loop import Placement, run_tasks
    from stanmagic.engine.rewritten import RewrittenBuild
    from stanmagic.engine.run import StanRun
    from stanmagic.engine.run_result import (
        DIGITS,
        Arrays,
        ChainTuning,
        Complaint,
        Coordinate,
        DensityShape,
        RunLog,
        RunResult,
        Unconstrained,
        Warmup,
    )
    from stanmagic.engine.settings import METHODS, SIMULATE, Settings, given_settings, make_settings
else:

    def __getattr__(name):
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_NAMES_BY_MODULE = {
    "capacity": "require_memory require_room",
    "chain_process": "ChainState",
    "climbing": "Climb",
    "cmdstanpy_fits": "read_cmdstanpy_fit",
    "compiled": "Compiled",
    "console": "count_by_kind",
    "inits": "as_stan_values plain_inits",
    "many.job": "Wording WorkerDied",
    "many.pickling": "is_users_module",
    "many.task_loop": "Placement run_tasks",
    "rewritten": "RewrittenBuild",
    "run": "StanRun",
    "run_result": (
        "DIGITS Arrays Complaint Coordinate DensityShape RunLog RunResult ChainTuning "
        "Unconstrained Warmup"
    ),
    "settings": "METHODS SIMULATE Settings given_settings make_settings",
}
__all__ = [
    "DIGITS",
    "METHODS",
    "SIMULATE",
    "Arrays",
    "ChainState",
    "ChainTuning",
    "Climb",
    "Compiled",
    "Complaint",
    "Coordinate",
    "DensityShape",
    "Placement",
    "RewrittenBuild",
    "RunLog",
    "RunResult",
    "Settings",
    "StanRun",
    "Unconstrained",
    "Warmup",
    "Wording",
    "WorkerDied",
    "as_stan_values",
    "count_by_kind",
    "given_settings",
    "is_users_module",
    "make_settings",
    "plain_inits",
    "read_cmdstanpy_fit",
    "require_memory",
    "require_room",
    "run_tasks",
]
