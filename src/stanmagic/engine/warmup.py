"""Our own warmup: short rounds of Stan's NUTS, between which we estimate the metric.

Each chain goes on from its own last draw, or from a new random start if it is stranded. The chains
share only the metric, so R-hat still compares separate runs. Nothing here depends on the clock, so
a seed repeats exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stanmagic.engine import commands, stan_csv
from stanmagic.engine.chain_process import ChainState, chain_processes
from stanmagic.engine.commands import Adaptation
from stanmagic.engine.console import Console
from stanmagic.engine.inits import as_stan_values
from stanmagic.engine.metric_learner import MetricLearner
from stanmagic.engine.run_result import MetricForm
from stanmagic.engine.workspace import Workspace
from stanmagic.runtime.linear_algebra import one_thread

SHORTEST_WARMUP = 150  # With fewer iterations there is no room for rounds.
_FIRST_LENGTH = 20  # Stan complains of a shorter warmup.
_FIRST_DEPTH = 5  # Long paths are wasted until the metric is roughly right.
_MOST_SHORT_ROUNDS = 4


@dataclass(frozen=True)
class Rounds:
    """How far our warmup came."""

    iterations: int = 0
    states: Sequence[ChainState] | None = None  # None if the chains must begin afresh.
    consoles: Sequence[Console] = ()
    form: MetricForm | None = None  # None unless the metric settled.
    is_normal: bool = False  # See `MetricLearner`.


def warm_up(workspace: Workspace) -> Rounds:
    """Run rounds until the metric settles, one fails, or half of the warmup's iterations are used.

    The other half is left for Stan's own warmup, which takes over if ours does not settle.
    """
    if not (switch := workspace.executable.text.skip_switch):
        return _run_rounds(workspace)
    workspace.write_data({switch: 1})
    rounds = _run_rounds(workspace)
    workspace.write_data({})
    return rounds


def _run_rounds(workspace: Workspace) -> Rounds:
    settings, program = workspace.settings, workspace.executable.program
    parameters = {declared.name for declared in program.declared("parameters")}
    learner, done = MetricLearner(workspace.data_size), Rounds()
    stage, length, depth = 1, _FIRST_LENGTH, _FIRST_DEPTH
    starts: list[ChainState | None] = []
    while (length := min(length, settings.iter_warmup // 2 - done.iterations)) >= _FIRST_LENGTH:
        short = replace(
            settings, iter_warmup=length, max_treedepth=min(depth, settings.max_treedepth)
        )
        chains = chain_processes(workspace, short, Adaptation.ROUND, starts, stage, done.iterations)
        workspace.attempt(chains, ends_at_failure=True)
        if any(chain.exit_code != 0 for chain in chains):
            return Rounds(done.iterations)
        paths = [stan_csv.read_path(commands.diagnostic_file(chain.output)) for chain in chains]
        try:
            with one_thread(), np.errstate(all="ignore"):
                tunings = learner.learn(paths)
        except np.linalg.LinAlgError:  # A chain overflowed on its way in.
            return Rounds(done.iterations + length)
        states = [
            ChainState(
                as_stan_values(program, stan_csv.last_draw(chain.output, parameters)), tuning
            )
            for chain, tuning in zip(chains, tunings, strict=True)
        ]
        consoles = [*done.consoles, *(chain.console for chain in chains)]
        done = Rounds(done.iterations + length, states, consoles)
        if learner.is_settled and learner.shared:
            return replace(done, form=learner.shared.form, is_normal=learner.is_normal)
        starts = [None if at in learner.stranded else state for at, state in enumerate(states)]
        # While the estimate leaps, frequent updates gain more than precise ones.
        length *= 1 if learner.is_far_off and stage < _MOST_SHORT_ROUNDS else 2
        depth += 1 if learner.is_far_off else 2
        stage += 1
    return done
