"""Runs the chains whose draws are kept: after our warmup, after Stan's own, or with none."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from stanmagic.engine import commands, stan_csv
from stanmagic.engine.chain_process import ChainState, chain_processes
from stanmagic.engine.commands import Adaptation
from stanmagic.engine.run_result import Arrays, ChainTuning, MetricForm, RunLog, RunResult, Warmup
from stanmagic.engine.settings import SIMULATE, Settings
from stanmagic.engine.stan_process import StanProcess
from stanmagic.engine.warmup import SHORTEST_WARMUP, Rounds, warm_up
from stanmagic.engine.workspace import Workspace
from stanmagic.errors import SamplingError
from stanmagic.runtime.cancellation import Cancelled

_STEP_SIZE_ITERATIONS = 50  # As at the end of Stan's own warmup.
_STANS_FORMS: dict[str, MetricForm] = {"dense_e": "dense", "unit_e": "unit"}
# The stages of extensions come after those of any warmup. Stan's chain ids have 31 bits.
_FIRST_EXTENSION, _EXTENSION_STAGES = 1000, 2_000_003


@dataclass(frozen=True)
class _Plan:
    """Where the kept chains begin, and what is left for Stan to adapt."""

    settings: Settings
    adaptation: Adaptation
    rounds: Rounds = field(default_factory=Rounds)
    stage: int = 0


def sample(workspace: Workspace) -> RunResult:
    """Warm up as the settings say, then sample."""
    settings = workspace.settings
    is_ours = settings.metric == "auto" and settings.method == "nuts"
    if not is_ours or settings.iter_warmup < SHORTEST_WARMUP:
        return _run(workspace, _Plan(settings, _stans_adaptation(settings)))
    rounds = warm_up(workspace)
    rest = replace(settings, iter_warmup=settings.iter_warmup - rounds.iterations)
    afresh = _Plan(rest, Adaptation.ALL, Rounds(rounds.iterations))
    if rounds.states is None:  # Stan's own warmup then gives its own account of any error.
        return _run(workspace, afresh)
    if rounds.form is None:
        states = [ChainState(state.position, _diagonal(state.tuning)) for state in rounds.states]
        return _run(workspace, _Plan(rest, Adaptation.ALL, replace(rounds, states=states)), afresh)
    # Stan's usual adaptation ends with shorter steps than adapt_delta asks for. That margin keeps
    # an awkward posterior from diverging, and only doubles the cost of a normal one.
    adaptation = Adaptation.EXACT_STEP_SIZE if rounds.is_normal else Adaptation.STEP_SIZE
    last = replace(settings, iter_warmup=_STEP_SIZE_ITERATIONS)
    return _run(workspace, _Plan(last, adaptation, rounds), afresh)


def resume(workspace: Workspace, states: Sequence[ChainState], draws_before: int) -> RunResult:
    """Sample on from these states. Only chains with no tuning are warmed up, by Stan."""
    settings = workspace.settings
    if all(state.tuning for state in states):
        settings = replace(settings, iter_warmup=0)
    stage = _FIRST_EXTENSION + draws_before % _EXTENSION_STAGES
    return _run(workspace, _Plan(settings, _stans_adaptation(settings), Rounds(0, states), stage))


def _stans_adaptation(settings: Settings) -> Adaptation:
    adapts = settings.iter_warmup and settings.method != SIMULATE
    return Adaptation.ALL if adapts else Adaptation.NONE


def _diagonal(tuning: ChainTuning | None) -> ChainTuning | None:
    """Return a start for Stan's own warmup, whose windows are too short for a full matrix."""
    if tuning is None or tuning.inverse_metric.ndim == 1:
        return tuning
    return ChainTuning(np.diag(tuning.inverse_metric), tuning.step_size)


def _run(workspace: Workspace, plan: _Plan, if_no_start: _Plan | None = None) -> RunResult:
    """Run the plan, or `if_no_start` if Stan will not begin where a round of warmup ended."""
    settings, rounds, is_one_of_many = plan.settings, plan.rounds, workspace.is_one_of_many
    chains = chain_processes(
        workspace, settings, plan.adaptation, rounds.states, plan.stage, rounds.iterations
    )
    reader = stan_csv.Reader([chain.output for chain in chains], settings.draws_per_run)
    workspace.so_far = partial(_unfinished, workspace, plan, chains, reader)
    try:
        workspace.attempt(chains, reader=reader, ends_at_failure=is_one_of_many)
    except Cancelled:
        if not is_one_of_many:  # The files are about to go, and the user may want their draws.
            while reader.advance():
                pass
        raise
    if failed := [chain for chain in chains if chain.exit_code]:
        if if_no_start and any(chain.console.phase == "start" for chain in failed):
            return _run(workspace, if_no_start)
        if is_one_of_many or len(failed) == len(chains):
            raise SamplingError(failed[0].failure())
        raise _some_chains_failed(chains, failed, reader)
    columns = reader.finish()
    workspace.so_far = None  # It refers to the workspace, and would keep the draws in memory.
    result = stan_csv.as_result(columns, _log(workspace, plan, chains))
    if plan.adaptation is Adaptation.ALL:
        return replace(result, tunings=tuple(filter(None, map(_adapted_by_stan, chains))))
    return replace(result, tunings=_given_tunings(plan, chains, columns))


def _unfinished(
    workspace: Workspace,
    plan: _Plan,
    chains: Sequence[StanProcess],
    reader: stan_csv.Reader,
    most_draws: float,
    most_elements: float,
) -> RunResult | None:
    """Return the draws so far, cut to one length, or None if there are none.

    Chains that have hardly begun are left out, if that keeps more draws and all are wanted.
    """
    counts = reader.counts()
    length = max(sorted(counts), key=lambda n: n * sum(count >= n for count in counts))
    if most_draws < math.inf:  # A slow chain is often the one to see.
        length = min(filter(None, counts), default=0)
    if not length:
        return None
    included = [at for at, count in enumerate(counts) if count >= length]
    rows = slice(0, length, max(1, math.ceil(length / most_draws)))
    columns, kept = reader.copy_of(included, rows, most_elements), [chains[at] for at in included]
    result = stan_csv.as_result(columns, _log(workspace, plan, chains))
    # Stan writes the metric of its own warmup only as it ends.
    is_known = plan.adaptation is not Adaptation.ALL
    return replace(result, tunings=_given_tunings(plan, kept, columns) if is_known else ())


def _log(workspace: Workspace, plan: _Plan, chains: Sequence[StanProcess]) -> RunLog:
    rounds, settings = plan.rounds, plan.settings
    log = workspace.log(chains, earlier=rounds.consoles)
    if plan.adaptation is Adaptation.NONE:
        return log
    form = rounds.form or _STANS_FORMS.get(settings.stans_metric, "diagonal")
    warmup = Warmup(rounds.iterations + settings.iter_warmup, form, is_ours=bool(rounds.form))
    return replace(log, warmup=warmup)


def _adapted_by_stan(chain: StanProcess) -> ChainTuning | None:
    """Return what Stan's warmup ended with. For fixed-length HMC it leaves the file empty."""
    if not (text := commands.adapted_file(chain.output).read_bytes()):
        return None
    adapted = json.loads(text)
    return ChainTuning(np.array(adapted["inv_metric"], float), float(adapted["stepsize"]))


def _given_tunings(
    plan: _Plan, chains: Sequence[StanProcess], columns: Arrays
) -> tuple[ChainTuning, ...]:
    """Return the metric that we gave each chain, with the step size that it took."""
    states = plan.rounds.states or ()
    given = [states[chain.number - 1].tuning for chain in chains] if states else []
    if plan.adaptation is Adaptation.NONE:
        return tuple(filter(None, given))
    return tuple(
        ChainTuning(tuning.inverse_metric, float(step_sizes[0]))
        for tuning, step_sizes in zip(given, columns[stan_csv.STEP_SIZE], strict=True)
        if tuning
    )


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
