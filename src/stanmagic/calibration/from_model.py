"""A generator made from the model itself: its prior, and then its likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import Factors, Outcome, factors_of
from stanmagic.calibration.generating import Execute, Values, as_values
from stanmagic.checked_model import CheckedModel
from stanmagic.derived import stand_ins
from stanmagic.derived.angles import in_range_of_data, is_angle
from stanmagic.derived.density_check import check_density, require_understood
from stanmagic.derived.replay_runs import Replayer, not_derived_error, parameter_draws
from stanmagic.derived.verification import Coverage
from stanmagic.engine import Arrays, Settings
from stanmagic.errors import StanError
from stanmagic.transforms.replay_outputs import Quantity

_WHAT_IT_TESTS = (
    "The data were simulated from the model itself. So this tests the sampler on this model, and "
    "not whether the program is the one that you meant: for that, write a generator."
)
_BY_NUTS = (
    "The prior cannot be drawn from directly, so each true value is from a run of NUTS on it."
)
_WRITE_ONE = "Write a generator, and give it after the model."
_TRIAL_DRAWS = 40


@dataclass(frozen=True, eq=False)
class ModelGenerator:
    """A generator that draws the true values from the prior, and then each outcome in turn."""

    model: CheckedModel
    prior: CheckedModel
    is_forward: bool  # Whether the prior is drawn from directly, and not by NUTS.
    values: Values  # With stand-ins for the outcomes.
    coverage: Mapping[str, Coverage]  # By outcome, each after those that it depends on.
    first: int  # The lowest value of an integer outcome that declares no bound.

    @property
    def yielded(self) -> list[str]:
        """The names that `draw` gives values to."""
        program = self.model.program
        outcomes = stand_ins.outcome_sources(factors_of(graph_of(program)))
        drawn = [
            d.name
            for d in program.declarations
            if d.block in ("parameters", "transformed parameters")
        ]
        stale = stand_ins.depending_on(program, outcomes)
        return [*(name for name in drawn if name not in stale), *outcomes]

    @property
    def remarks(self) -> list[str]:
        return [_WHAT_IT_TESTS] if self.is_forward else [_WHAT_IT_TESTS, _BY_NUTS]

    def draw(self, seed: int, execute: Execute) -> Values:
        """Return one trial's true values and simulated outcomes."""
        arrays = self._parameters(seed, execute)
        values = dict(self.values)
        parameters = parameter_draws(self.model.program, arrays, values)
        outcomes = {
            outcome.name: outcome for outcome in factors_of(graph_of(self.model.program)).outcomes
        }
        for at, (name, coverage) in enumerate(self.coverage.items(), 1):
            outcome = outcomes[name]
            replayer = Replayer(self.model, values, Settings(seed), parameters, self.first)
            outcome_seed = int(np.random.default_rng([seed, at]).integers(2**31))
            replayed = replayer.run(Quantity.REPLICATE, outcome_seed)
            if replayed.complaint:
                raise StanError(f"{name} could not be simulated: {replayed.complaint}")
            scale, drawn = coverage.scale(outcome), replayed.outcomes[name][0, 0]
            if is_angle(replayer.factors.graph, outcome):
                drawn = in_range_of_data(
                    replayer.factors.graph, outcome, drawn, np.empty(0), values
                )
            drawn = scale.back(drawn) if scale else drawn
            # An element with no distribution comes back as NaN, and keeps its value.
            drawn = np.where(np.isnan(drawn), values[outcome.source], drawn)
            values[outcome.source] = drawn.astype(np.int64 if outcome.is_discrete else float)[()]
        truth = as_values(self.model, arrays, values, ("parameters", "transformed parameters"))
        return {name: (values | truth)[name] for name in self.yielded}

    def _parameters(self, seed: int, execute: Execute) -> Arrays:
        """Return one draw of the parameters from the prior."""
        method, warmup, length = ("simulate", 0, 1) if self.is_forward else ("nuts", 1000, 200)
        settings = Settings(
            seed, method, chains=1, iter_warmup=warmup, iter_sampling=length, adapt_delta=0.95
        )
        result = execute(self.prior, self.values, settings)
        if self.is_forward and (complaints := result.log.complaints):
            raise StanError(f"The prior could not be drawn from: {complaints[0]}")
        if result.stats.get("diverging", np.zeros(0)).any():
            raise StanError(
                f"NUTS diverged on the prior, so its draws are no true values. {_WRITE_ONE}"
            )
        return {name: array[:, -1:] for name, array in result.draws.items()}


def generator_of(model: CheckedModel, data: Values, seed: int) -> ModelGenerator:
    """Return the model's own generator, or raise unless it is shown to simulate the outcomes.

    `data` may lack the outcomes.
    """
    from stanmagic.fitting.prior_sampling import prior_draws, require_proper_prior

    program, factors = model.program, factors_of(graph_of(model.program))
    require_understood(factors)
    sources = stand_ins.outcome_sources(factors)
    require_proper_prior(program, sources)
    order = _in_order(factors, sources)
    model.start_build()  # It runs beside the prior's.
    values = stand_ins.completed_data(program, data)
    settings = Settings(seed, chains=1, iter_warmup=500, iter_sampling=_TRIAL_DRAWS)
    sampler, result = prior_draws(model, values, settings)
    replayer = Replayer(model, values, settings, parameter_draws(program, result.draws, values))
    check, _ = check_density(replayer, is_prior=True)
    if check.sum_failure:
        raise StanError(check.sum_failure)
    for outcome in order:
        coverage, replay = check.outcomes[outcome.name], model.replay
        problems = {
            "it is censored": outcome.is_censored and (coverage.censoring.any() or len(order) > 1),
            "its rows have weights": coverage.weights is not None,
            f"the way back to {outcome.source} is not known": coverage.operands is None,
            "its distribution has no _rng": replay
            and (outcome.name, Quantity.REPLICATE) in replay.lacking,
        }
        for problem in (words for words, applies in problems.items() if applies):
            raise _cannot_simulate(factors, outcome, problem)
    coverages = {outcome.name: check.outcomes[outcome.name] for outcome in order}
    return ModelGenerator(
        model, sampler.model, sampler.is_forward, values, coverages, check.lowest_integer
    )


def _in_order(factors: Factors, sources: list[str]) -> list[Outcome]:
    """Return the outcomes with each after those it depends on, or raise if that cannot be."""
    needs = {}
    for outcome in factors.outcomes:
        if not outcome.source:
            problem = (
                "it is censored" if outcome.is_censored else "it is computed in transformed data"
            )
            raise _cannot_simulate(factors, outcome, problem)
        needed = stand_ins.data_needed(factors, outcome, sources)
        needs[outcome.source] = needed + stand_ins.data_needed_by_transform(
            factors, outcome, sources
        )
        if outcome.source in needs[outcome.source]:
            raise _cannot_simulate(
                factors, outcome, f"the model uses the values of {outcome.source} too"
            )
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError:
        raise _cannot_simulate(
            factors, factors.outcomes[0], "the outcomes depend on each other"
        ) from None
    return sorted(factors.outcomes, key=lambda outcome: order.index(outcome.source))


def _cannot_simulate(factors: Factors, outcome: Outcome, problem: str) -> StanError:
    reason = f"{outcome.name} cannot be simulated from the model block, as {problem}"
    return not_derived_error(
        factors.graph.program, reason, outcome.likelihoods[0].statement.location, _WRITE_ONE
    )
