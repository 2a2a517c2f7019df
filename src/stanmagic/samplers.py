"""Chooses what samples a model: its own build, or for a formula, a faster program of ours."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from stanmagic.checked_model import CheckedModel
from stanmagic.engine import (
    ChainState,
    Compiled,
    RunResult,
    Settings,
    StanRun,
    as_stan_values,
)
from stanmagic.lang import read_program
from stanmagic.runtime.linear_algebra import one_thread
from stanmagic.toolchain.build import Build
from stanmagic.toolchain.compiler import CompilerRefused

if TYPE_CHECKING:  # The formulas' modules are slow to import, and most programs do not need them.
    from stanmagic.formula.regression_model import Regression
    from stanmagic.formula.sampler.effects_data import EffectLayout

Data = Mapping[str, Any]
StartBuild = Callable[[CheckedModel], Build]


@dataclass(frozen=True, eq=False)
class FormulaSampler:
    """Starts and resumes runs as `Compiled` does, with the data and the results of `model`."""

    model: CheckedModel
    regression: Regression
    sampling_model: CheckedModel
    compiled: Compiled  # The sampling model's build.

    def start(
        self, data: Data, settings: Settings, one_of_many: bool = False
    ) -> StanRun[RunResult]:
        own_data, translate = self._prepared(data)
        return self.compiled.start(own_data, settings, one_of_many).then(translate)

    def resume(
        self, data: Data, settings: Settings, states: Sequence[ChainState], draws_before: int
    ) -> StanRun[RunResult]:
        """Sample on from where each chain's tuning says it stopped, or else from a new start."""
        own_data, translate = self._prepared(data)
        states = [ChainState((s.tuning and s.tuning.position) or {}, s.tuning) for s in states]
        return self.compiled.resume(own_data, settings, states, draws_before).then(translate)

    def _prepared(self, data: Data) -> tuple[dict[str, Any], Callable[[RunResult], RunResult]]:
        from stanmagic.formula.sampler.effects_data import EffectLayout
        from stanmagic.formula.sampler.sampler_program import SamplerProgram

        with one_thread(), np.errstate(all="ignore"):
            layout = EffectLayout(self.regression, data)
            values = SamplerProgram(self.regression).data(data, layout)
        declared = self.sampling_model.program.declared("data")
        return {d.name: values[d.name] for d in declared}, partial(self._translated, layout)

    def _translated(self, layout: EffectLayout, result: RunResult) -> RunResult:
        """Return the result with the model's own variables. A quick look may lack the effects."""
        drawn = result.draws
        if "effects" in drawn:
            drawn = drawn | layout.variables_from(drawn)
        saved = [d.name for d in self.model.program.declarations if d.block != "data"]
        tunings = [
            replace(tuning, position=self._last_draw(result, chain))
            for chain, tuning in enumerate(result.tunings)
        ]
        # Stan's lines are those of a program that the user has not seen.
        complaints = tuple(replace(own, location=None) for own in result.log.complaints)
        return RunResult(
            {name: drawn[name] for name in saved if name in drawn},
            result.stats,
            replace(result.log, complaints=complaints),
            tuple(tunings),
        )

    def _last_draw(self, result: RunResult, chain: int) -> dict[str, Any]:
        draw = {name: values[chain, -1] for name, values in result.draws.items()}
        return as_stan_values(self.sampling_model.program, draw)


Sampler = Compiled | FormulaSampler


def sampling_model(model: CheckedModel) -> CheckedModel:
    """Return the model whose build usually samples this one: itself, or our faster program."""
    regression = model.regression
    return _faster_model(regression) if regression and regression.has_faster_form else model


@lru_cache(maxsize=8)
def _faster_model(regression: Regression) -> CheckedModel:
    from stanmagic.formula.regression_model import aliases
    from stanmagic.formula.sampler.sampler_program import SamplerProgram

    code, anonymous = (SamplerProgram(own).code for own in (regression, regression.anonymous))
    model = CheckedModel.unchecked(read_program(code), derives=False).as_written()
    model.aliases = aliases(code, anonymous)
    return model


def sampler_for(
    model: CheckedModel, data: Data, settings: Settings, start_build: StartBuild | None = None
) -> Sampler:
    """Wait for the build that samples the model with these data and settings, and return it.

    Starting values and optima are those of the model's own parameters, and its non-centred form is
    the best there is for the prior alone. So for those it is the model's own.
    """

    def built(chosen: CheckedModel) -> Compiled:
        threads = settings.threads_per_chain > 1
        return chosen.compiled(start_build(chosen) if start_build else chosen.start_build(threads))

    needs_own = isinstance(settings.inits, list) or settings.method == "optimize"
    if model.regression and not (needs_own or np.any(data.get("prior_only", 0))):
        faster = sampling_model(model)
        with suppress(CompilerRefused):  # What we add must never cost the user their fit.
            if faster is not model:
                return FormulaSampler(model, model.regression, faster, built(faster))
    return built(model)
