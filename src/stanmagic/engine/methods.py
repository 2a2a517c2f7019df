"""The steps of each method of inference: which processes it runs, and how it reads them."""

import time
from collections.abc import Sequence
from dataclasses import replace

from stanmagic.engine import commands, stan_csv
from stanmagic.engine.console import merged_complaints, printed_text
from stanmagic.engine.mode_probe import Probe
from stanmagic.engine.mode_search import find_mode, has_several_modes
from stanmagic.engine.run_result import DensityShape, RunLog, RunResult, Unconstrained
from stanmagic.engine.stan_process import StanProcess
from stanmagic.engine.workspace import Workspace
from stanmagic.errors import SamplingError

_PROGRESS_UPDATES = 200  # From each chain.


def run_method(workspace: Workspace) -> RunResult:
    """Run the method that the workspace's settings name, and return its result."""
    if workspace.settings.has_chains:
        return _sample(workspace)
    steps = {"optimize": _optimise, "laplace": _laplace, "advi": _advi, "pathfinder": _pathfinder}
    return steps[workspace.settings.method](workspace)


def sample_unconstrained(workspace: Workspace) -> Unconstrained:
    """Run one chain, and return its draws in the unconstrained space."""
    diagnostics = workspace.folder / "unconstrained.csv"
    arguments = commands.sample(workspace.settings, 1, _PROGRESS_UPDATES, diagnostics.name)
    workspace.run([workspace.process(commands.draws_file(1), arguments)])
    return stan_csv.read_unconstrained(diagnostics)


def _sample(workspace: Workspace) -> RunResult:
    settings, is_one_of_many = workspace.settings, workspace.is_one_of_many
    updates = 1 if is_one_of_many else _PROGRESS_UPDATES
    chains = [
        workspace.process(commands.draws_file(n), commands.sample(settings, n, updates), n)
        for n in range(1, settings.chains + 1)
    ]
    reader = stan_csv.Reader([chain.output for chain in chains], settings.draws_per_run)
    workspace.attempt(chains, reader=reader, ends_at_failure=is_one_of_many)
    if failed := [chain for chain in chains if chain.exit_code]:
        if is_one_of_many or len(failed) == len(chains):
            raise SamplingError(failed[0].failure())
        raise _some_chains_failed(chains, failed, reader)
    log = _log(workspace, chains)
    return stan_csv.as_result(reader.finish(), log)


def _some_chains_failed(
    chains: Sequence[StanProcess], failed: Sequence[StanProcess], reader: stan_csv.Reader
) -> SamplingError:
    numbers = ", ".join(str(chain.number) for chain in failed)
    finished = [chain.number for chain in chains if chain not in failed]
    return SamplingError(
        f"Chain {numbers} of {len(chains)} failed. {failed[0].failure()}\n"
        "The other chains finished, but are not a whole fit: they may have missed the very region "
        "where this one failed. Their draws are in the error's .finished, which in a notebook is "
        "sys.last_value.finished.",
        {number: stan_csv.as_result(reader.finish(number - 1), RunLog()) for number in finished},
    )


def _optimise(workspace: Workspace) -> RunResult:
    best, shape = find_mode(Probe(workspace, workspace.settings))
    log = _log(workspace, [best], shape)
    return stan_csv.as_result(stan_csv.read([best.output], 1), log)


def _laplace(workspace: Workspace) -> RunResult:
    settings = workspace.settings
    best, shape = find_mode(Probe(workspace, settings))
    arguments = commands.laplace(settings, best.output.name)
    workspace.run([process := workspace.process(commands.draws_file(1), arguments)])
    log = _log(workspace, [process], shape)
    return stan_csv.as_result(stan_csv.read([process.output], settings.draws), log)


def _advi(workspace: Workspace) -> RunResult:
    process, log = _approximate(workspace, commands.advi(workspace.settings))
    # The first row is the mean of the approximation, not a draw.
    columns = stan_csv.read([process.output], workspace.settings.draws + 1)
    return stan_csv.as_result({name: array[:, 1:] for name, array in columns.items()}, log)


def _pathfinder(workspace: Workspace) -> RunResult:
    process, log = _approximate(workspace, commands.pathfinder(workspace.settings))
    # One path may fail and the rest go on, so the number of rows is not known beforehand.
    return stan_csv.as_result(stan_csv.read([process.output]), log)


def _approximate(workspace: Workspace, arguments: list[str]) -> tuple[StanProcess, RunLog]:
    workspace.run([process := workspace.process(commands.draws_file(1), arguments)])
    # An approximation's own draws cannot show a mode that it missed.
    probe = Probe(workspace, replace(workspace.settings, iter=None))
    is_multimodal = not workspace.is_one_of_many and has_several_modes(probe)
    shape = DensityShape.SEVERAL_MODES if is_multimodal else None
    return process, _log(workspace, [process], shape)


def _log(
    workspace: Workspace, batch: Sequence[StanProcess], shape: DensityShape | None = None
) -> RunLog:
    consoles = [process.console for process in batch]
    return RunLog(
        printed=printed_text(consoles),
        complaints=merged_complaints(consoles),
        seconds=time.monotonic() - workspace.opened_at,
        converged=shape is DensityShape.MODE if shape else consoles[0].converged,
        shape=shape,
    )
