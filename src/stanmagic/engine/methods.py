"""The steps of each method of inference: which processes it runs, and how it reads them."""

from dataclasses import replace

from stanmagic.engine import chain_run, commands, stan_csv
from stanmagic.engine.chain_process import PROGRESS_UPDATES
from stanmagic.engine.inits import PATHFINDER
from stanmagic.engine.mode_probe import Probe
from stanmagic.engine.mode_search import find_mode, has_several_modes
from stanmagic.engine.pathfinder_starts import pathfinder_starts
from stanmagic.engine.run_result import DensityShape, RunLog, RunResult, Unconstrained
from stanmagic.engine.stan_process import Schedule, StanProcess
from stanmagic.engine.workspace import Workspace


def run_method(workspace: Workspace) -> RunResult:
    """Run the method that the workspace's settings name, and return its result."""
    if workspace.settings.inits == PATHFINDER:
        workspace.settings = replace(workspace.settings, inits=pathfinder_starts(workspace))
    if workspace.settings.has_chains:
        return chain_run.sample(workspace)
    steps = {"optimize": _optimise, "laplace": _laplace, "advi": _advi, "pathfinder": _pathfinder}
    return steps[workspace.settings.method](workspace)


def sample_unconstrained(workspace: Workspace) -> Unconstrained:
    """Run one chain, and return its draws in the unconstrained space."""
    arguments = commands.sample_unconstrained(workspace.settings, PROGRESS_UPDATES)
    process = workspace.process(commands.draws_file(1), arguments)
    process.schedule = Schedule(0, workspace.settings.iter_warmup, workspace.settings.iter_sampling)
    workspace.run([process])
    return stan_csv.read_unconstrained(commands.diagnostic_file(process.output))


def _optimise(workspace: Workspace) -> RunResult:
    best, shape = find_mode(Probe(workspace, workspace.settings))
    log = workspace.log([best], shape)
    return stan_csv.as_result(stan_csv.read([best.output], 1), log)


def _laplace(workspace: Workspace) -> RunResult:
    settings = workspace.settings
    best, shape = find_mode(Probe(workspace, settings))
    arguments = commands.laplace(settings, best.output.name)
    workspace.run([process := workspace.process(commands.draws_file(1), arguments)])
    log = workspace.log([process], shape)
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
    return process, workspace.log([process], shape)
