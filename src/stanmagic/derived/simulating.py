"""Draws outcomes in turn: a series from its own past, or an outcome after its mediator."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.factors import Outcome, factors_of
from stanmagic.checked_model import CheckedModel
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.replay_runs import NotDerived, Replayer, ReplayOutput, not_derived_error
from stanmagic.lang import Program
from stanmagic.side_programs import side_model_if_valid
from stanmagic.transforms.simulation import Order, Simulation, left_as_observed, simulation_of

_DRAWS_TRIED = 4
MOST_COST, MOST_COST_UNASKED = 4_000_000_000, 200_000_000  # Values worked out, over all draws.
_IN_ONE_LOOP = (
    "Give all the series their distributions in one loop over time in the model block, and "
    "compute each value's arguments in that loop."
)


class Past(NamedTuple):
    """The start of a series, which a forecast keeps as it was observed."""

    length: int = 0
    axis: int = 0  # Along which time runs.


NO_PAST = Past()


@dataclass(frozen=True, eq=False)
class Simulator:
    """The runner of a program that draws outcomes in turn, for each of a replayer's draws."""

    replayer: Replayer
    outcomes: tuple[Outcome, ...]
    order: Order
    advice: str  # What to tell the user if the outcomes cannot be drawn.
    past: Past = NO_PAST

    @property
    def cost(self) -> int:
        """How many values Stan works out over all draws, roughly."""
        shapes = [
            [evaluate(size, self.replayer.values) or 1 for size in outcome.shape]
            for outcome in self.outcomes
        ]
        passes = (
            max(map(sum, shapes)) - self.past.length if self.order is Order.ONE_TIME_POINT else 1
        )
        return int(self.replayer.n_draws * passes * len(shapes) * sum(map(math.prod, shapes)))

    @property
    def is_slow(self) -> bool:
        """Whether it should run only when its draws are asked for by name."""
        return self.order is Order.ONE_TIME_POINT and self.cost > MOST_COST_UNASKED

    def require_quick_enough(self, variable: DerivedVariable) -> None:
        if self.cost <= MOST_COST:
            return
        reason, advice = f"{variable.name} would take too long", self.advice
        if self.order is Order.ONE_TIME_POINT:
            name = variable.outcome.name
            reason += f", as all of {name} has to be worked out again for each of its values"
            advice = f"{_IN_ONE_LOOP} {advice}"
        place = variable.outcome.likelihoods[0].statement.location
        raise not_derived_error(self.replayer.model.program, reason, place, advice)

    def run(self, seed: int) -> ReplayOutput:
        """Return the draws in the form of a replay's.

        Raise if they fail the program's own check.
        """
        replayed, is_right = self.attempt(seed)
        if not is_right:
            raise _no_order_error(self.replayer.model.program, self.outcomes, self.advice)
        return replayed

    def attempt(self, seed: int) -> tuple[ReplayOutput, bool]:
        """Return the draws, and whether each value passed the program's own check."""
        source = self.replayer
        simulation = _simulation_model(
            source.model.program, tuple(outcome.name for outcome in self.outcomes)
        )
        if simulation is None:
            raise _no_order_error(source.model.program, self.outcomes, self.advice)
        plan, model = simulation
        values = {plan.observed_as.get(name, name): value for name, value in source.values.items()}
        values |= {plan.order: self.order.value, plan.lowest: source.lowest_integer}
        values |= {plan.past: self.past.length, plan.time_axis: self.past.axis + 1}
        replayed = source.run_side_program(model, values, source.parameters, seed)
        drawn = {
            name: replayed.generated[variable][:, None]
            for name, variable in plan.replicates.items()
        }
        mismatches = replayed.generated[plan.mismatches]
        # Where Stan gave up on a draw, the values so far are no whole series.
        failed = ~(mismatches >= 0)
        for series in drawn.values():
            series[failed] = np.nan
        return ReplayOutput(drawn, {}, {}, replayed.log), not (mismatches > 0).any()


def simulator_for(
    replayer: Replayer, outcomes: Sequence[Outcome], advice: str, past: Past
) -> Simulator:
    """Return the quickest way to draw these outcomes in turn. Raise with `advice` if none works."""
    if stale := left_as_observed(replayer.factors.graph, outcomes):
        reason = f"The model reads {min(stale)}, which cannot be worked out from the values drawn"
        place = outcomes[0].likelihoods[0].statement.location
        raise not_derived_error(replayer.model.program, reason, place, advice)
    draws = np.unique(np.linspace(0, replayer.n_draws - 1, _DRAWS_TRIED).astype(int))
    orders = [order for order in Order if order is not Order.ONE_OUTCOME or len(outcomes) > 1]
    for order in orders:
        trial = Simulator(replayer.at(draws), tuple(outcomes), order, advice, past)
        if trial.attempt(0)[1]:
            return replace(trial, replayer=replayer)
    raise _no_order_error(replayer.model.program, outcomes, advice)


@lru_cache(maxsize=8)
def _simulation_model(
    program: Program, names: tuple[str, ...]
) -> tuple[Simulation, CheckedModel] | None:
    """Return the simulation of these outcomes and its model, or None if it cannot be run."""
    factors = factors_of(graph_of(program))
    outcomes = {outcome.name: outcome for outcome in factors.outcomes}
    plan = simulation_of(factors, [outcomes[name] for name in names])
    steps = factors.graph.steps("transformed data")
    redrawn = flow.drawn(steps) & plan.observed_as.keys()
    model = None if redrawn else side_model_if_valid(plan.program)
    return (plan, model) if model else None


def _no_order_error(program: Program, outcomes: Sequence[Outcome], advice: str) -> NotDerived:
    names = " and ".join(outcome.name for outcome in outcomes)
    reason = f"No order was found in which each value of {names} depends only on earlier ones"
    return not_derived_error(
        program, reason, outcomes[-1].likelihoods[0].statement.location, advice
    )
