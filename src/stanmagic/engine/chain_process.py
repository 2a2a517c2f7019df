"""Sets up each chain's process: where it starts, how it is tuned, and its random numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stanmagic.engine import commands
from stanmagic.engine.commands import Adaptation
from stanmagic.engine.data_file import stan_json
from stanmagic.engine.run_result import ChainTuning
from stanmagic.engine.settings import Settings
from stanmagic.engine.stan_process import Schedule, StanProcess
from stanmagic.engine.workspace import Workspace
from stanmagic.options import MOST_CHAINS

PROGRESS_UPDATES = 200  # From each chain.


@dataclass(frozen=True, eq=False)
class ChainState:
    """What a chain needs in order to go on in a new process."""

    position: Mapping[str, Any]  # The parameters, as Stan's JSON holds them.
    tuning: ChainTuning | None = None  # None if it must be tuned again.


def chain_processes(
    workspace: Workspace,
    settings: Settings,
    adaptation: Adaptation,
    states: Sequence[ChainState | None] | None = None,
    stage: int = 0,
    warmup_before: int = 0,
) -> list[StanProcess]:
    """Return a process for each chain, not yet started. A chain with no state begins afresh.

    Each `stage` has files and random numbers of its own, through Stan's chain id. The seed stays
    the same, because Stan also draws transformed data with it.
    """
    is_round = adaptation is Adaptation.ROUND
    schedule = Schedule(warmup_before, settings.iter_warmup, settings.iter_sampling, is_round)
    updates = 1 if workspace.is_one_of_many else PROGRESS_UPDATES
    processes = []
    for chain in range(1, settings.chains + 1):
        chain_id, state = chain + MOST_CHAINS * stage, states[chain - 1] if states else None
        own = _write_state(workspace, settings, state, chain_id) if state else settings
        arguments = commands.sample(
            own, chain_id, updates, adaptation, bool(state and state.tuning)
        )
        process = workspace.process(commands.draws_file(chain_id), arguments, chain)
        process.schedule = schedule
        processes.append(process)
    return processes


def _write_state(
    workspace: Workspace, settings: Settings, state: ChainState, chain_id: int
) -> Settings:
    """Write a chain's position and metric, and return the settings with which it goes on."""
    inits = commands.inits_file(chain_id)
    (workspace.folder / inits).write_text(stan_json(state.position))
    if state.tuning is None:
        return replace(settings, inits=inits)
    inverse = state.tuning.inverse_metric
    metric_file = workspace.folder / commands.metric_file(chain_id)
    metric_file.write_text(stan_json({"inv_metric": inverse}))
    metric = "dense_e" if inverse.ndim == 2 else "diag_e"
    return replace(settings, inits=inits, metric=metric, step_size=state.tuning.step_size)
