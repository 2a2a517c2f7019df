"""The engine's interface: a built program, and all that can be done with it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

from stanmagic.arrays import Floats
from stanmagic.engine import chain_run, climbing, evaluation, methods
from stanmagic.engine.chain_process import ChainState
from stanmagic.engine.executable import Executable
from stanmagic.engine.run import StanRun
from stanmagic.engine.run_result import Arrays, Coordinate, RunLog, RunResult, Unconstrained
from stanmagic.engine.settings import Settings
from stanmagic.engine.workspace import Workspace, open_workspace

T = TypeVar("T")
Data = Mapping[str, Any]


class Compiled(Executable):
    """A built program. `CheckedModel.compiled()` makes one.

    Each method takes the values of the data block, and settings that give at least the seed. If
    Stan fails it raises a SamplingError, and if its context is cancelled it raises Cancelled.
    """

    def start(
        self, data: Data, settings: Settings, one_of_many: bool = False
    ) -> StanRun[RunResult]:
        """Begin to sample, optimise or approximate, as `settings.method` says, and return the run.

        If only some chains fail, the SamplingError holds the others' results in `finished`.

        `one_of_many` is for runs that share the cores, as trials and folds do. The chains then run
        in turn until one fails, no progress is shown, and no other modes are looked for.
        """
        run = StanRun(methods.run_method, self._workspace(data, settings, one_of_many))
        return run.then(self._as_declared)

    def resume(
        self, data: Data, settings: Settings, states: Sequence[ChainState], draws_before: int
    ) -> StanRun[RunResult]:
        """Begin to sample on from where chains with `draws_before` draws stopped."""
        states = [replace(state, position=self.text.as_built(state.position)) for state in states]
        work = partial(chain_run.resume, states=states, draws_before=draws_before)
        run = StanRun(work, self._workspace(data, replace(settings, inits=None)))
        return run.then(self._as_declared)

    def generate(
        self, data: Data, settings: Settings, parameters: Arrays, most_processes: int = 4
    ) -> tuple[Arrays, RunLog]:
        """Return the generated quantities for each draw of `parameters`. Both are as (draw, ...).

        The draws are shared among processes. The first has the seed, and the rest their own.
        """
        parameters = self.text.as_built(parameters)
        work = partial(evaluation.generate, parameters=parameters, most_processes=most_processes)
        arrays, log = self._wait_for(work, data, settings)
        return self.text.as_declared(arrays), log

    def log_density(self, data: Data, settings: Settings, at: Arrays | Unconstrained) -> Floats:
        """Return the log density at each draw or point, up to a constant.

        At draws of the parameters, each as (draw, ...), it has no Jacobian. At unconstrained points
        it has one.
        """
        at = at if isinstance(at, Unconstrained) else self.text.as_built(at)
        return self._wait_for(partial(evaluation.log_density, at=at), data, settings)

    def climb(self, data: Data, settings: Settings, with_newton: bool) -> climbing.Climb:
        """Optimise from `settings.inits`, and return the end without testing that it is a mode.

        Newton's method costs more than L-BFGS, but no units defeat it.
        """
        climb = self._wait_for(partial(climbing.climb, with_newton=with_newton), data, settings)
        return replace(climb, top=self.text.as_declared(climb.top))

    def unconstrained_draws(self, data: Data, settings: Settings) -> Unconstrained:
        """Sample one chain, and return its draws in the space in which Stan moves."""
        drawn = self._wait_for(methods.sample_unconstrained, data, settings)
        names = (Coordinate(*map(self.text.restore, names)) for names in drawn.coordinates)
        return replace(drawn, coordinates=tuple(names))

    def with_hidden_data(self, values: Mapping[str, float]) -> Self:
        """Return the same build with other values for some of the data that we added to it."""
        hidden_data = {**self.text.hidden_data, **values}
        return replace(self, text=replace(self.text, hidden_data=hidden_data))

    def _wait_for(self, work: Callable[[Workspace], T], data: Data, settings: Settings) -> T:
        return StanRun(work, self._workspace(data, settings)).wait()

    def _workspace(
        self, data: Data, settings: Settings, one_of_many: bool = False
    ) -> AbstractContextManager[Workspace]:
        if isinstance(settings.inits, list):
            settings = replace(settings, inits=[*map(self.text.as_built, settings.inits)])
        return open_workspace(self, self.text.as_built(data), settings, one_of_many)

    def _as_declared(self, result: RunResult) -> RunResult:
        return replace(result, draws=self.text.as_declared(result.draws))
