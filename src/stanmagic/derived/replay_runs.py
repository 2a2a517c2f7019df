"""Runs the replay that is hidden in a model's build."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.factors import Factors, Outcome, factors_of
from stanmagic.arrays import Floats
from stanmagic.checked_model import CheckedModel
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.derived.fitted_draws import FittedDraws
from stanmagic.derived.valid_draws import within_constraints
from stanmagic.draws.roles import find_roles
from stanmagic.engine import Arrays, Compiled, Complaint, RunLog, Settings
from stanmagic.errors import SamplingError, StanError
from stanmagic.lang import Location, Program
from stanmagic.runtime import progress
from stanmagic.transforms.replay_outputs import PriorSlot, Quantity, Slot, by_row, total_slots

PRIOR_SWITCH = "prior_only"


class NotDerived(StanError, KeyError):
    """What was asked for cannot be shown to follow from the model block."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes.


def not_derived_error(
    program: Program, reason: str, location: Location | None, advice: str = ""
) -> NotDerived:
    """Return the error that gives a reason, the user's line if there is one, and advice."""
    where = f" ({location}):\n{program.excerpt(location)}" if location else "."
    return NotDerived(f"{reason}{where}\n{advice}".rstrip())


def do_it_yourself_advice(program: Program) -> str:
    """Return advice to write log_lik and a replicate oneself, or "" if the program has both."""
    roles = find_roles(program)
    wanted = [] if roles.log_likelihood else [("fit.loo()", "log_lik")]
    replicate = f"{roles.observed[0]}_rep" if len(roles.observed) == 1 else "y_rep"
    wanted += [] if roles.replicates else [("fit.plot.ppc()", replicate)]
    if not wanted:
        return ""
    uses, names = (" and ".join(words) for words in zip(*wanted, strict=True))
    words = f"For {uses}, you can write {names} in generated quantities yourself"
    is_named = roles.replicates or len(roles.observed) == 1
    return f"{words}." if is_named else f"{words}, with the outcome's name in place of y."


@dataclass(frozen=True)
class ReplayOutput:
    """The output of one run of a replay."""

    outcomes: Arrays  # Each as (draw, layer, ...).
    totals: Mapping[Slot, Floats]  # Each as (draw,).
    generated: Arrays  # The program's own generated quantities, as (draw, ...).
    log: RunLog

    @property
    def complaint(self) -> Complaint | None:
        return next(iter(self.log.complaints), None)


@dataclass(frozen=True, eq=False)
class Replayer:
    """A model, its data and some draws at which to run its replay.

    Each of `parameters` is as (draw, ...).
    """

    model: CheckedModel
    values: Mapping[str, Any]
    settings: Settings
    parameters: Arrays
    lowest_integer: int = 0  # Where counting starts, for an integer with no lower bound.
    fitted: FittedDraws | None = None

    @property
    def factors(self) -> Factors:
        return factors_of(graph_of(self.model.program))

    @property
    def n_draws(self) -> int:
        return len(next(iter(self.parameters.values())))

    @property
    def elements(self) -> Floats:
        """The values of all the parameters, as (draw, element)."""
        return np.column_stack([a.reshape(self.n_draws, -1) for a in self.parameters.values()])

    def at(self, draws: NDArray[Any] | slice) -> "Replayer":
        """Return the replayer for some of its draws."""
        parameters = {name: values[draws] for name, values in self.parameters.items()}
        return replace(self, parameters=parameters, fitted=self.fitted and self.fitted.at(draws))

    def run(self, quantity: Quantity | None, seed: int = 0, block: int = 1) -> ReplayOutput:
        """Run the replay for a quantity, or with None only the program's own generated quantities.

        Means are summed over `block` rows at a time.
        """
        compiled, replay = self._compiled(), self.model.replay
        if quantity is not None and replay is None:
            raise NotDerived("Nothing could be derived, as Stan did not accept what we wrote.")
        if replay and quantity:
            hidden = {
                replay.switch: quantity.value,
                replay.block: block,
                replay.first: self.lowest_integer,
            }
            compiled = compiled.with_hidden_data(hidden)
        values = self.values_with_likelihood if quantity else self.values
        with progress.silenced():
            arrays, log = self._generate(compiled, values, seed)
        if replay is None or quantity is None:
            return ReplayOutput({}, {}, arrays, log)
        outcomes = {
            outcome.name: arrays.pop(
                replay.variables[outcome.name, Quantity.LOG_LIK], self._empty(outcome)
            )
            for outcome in self.factors.outcomes
        }
        totals = arrays.pop(replay.totals, np.empty((self.n_draws, 0))).T
        if quantity is Quantity.BY_ROW:
            return ReplayOutput({}, {}, arrays | self._by_row(totals.T), log)
        return ReplayOutput(
            outcomes, dict(zip(total_slots(self.factors), totals, strict=False)), arrays, log
        )

    def run_side_program(
        self, model: CheckedModel, values: Mapping[str, Any], parameters: Arrays, seed: int
    ) -> ReplayOutput:
        """Run a side program's generated quantities at these draws, with the fit's settings."""
        settings = replace(self.settings, threads_per_chain=1)
        return Replayer(model, values, settings, parameters).run(None, seed)

    def prior_terms(self) -> dict[PriorSlot, Floats]:
        totals = self.run(Quantity.LOG_PRIOR).totals
        return {slot: total for slot, total in totals.items() if isinstance(slot, PriorSlot)}

    def log_density(self) -> Floats:
        """Return Stan's log density at each draw, or NaN where Stan rejects the draw.

        It has no Jacobian, and is known only up to a constant.
        """
        compiled = self._compiled()

        def density_at(replayer: Replayer) -> Floats:
            try:
                return compiled.log_density(
                    self.values_with_likelihood, self._settings, replayer.parameters
                )
            except SamplingError:
                if replayer.n_draws == 1:
                    return np.array([np.nan])
                return np.concatenate(
                    [density_at(self.at(slice(n, n + 1))) for n in range(self.n_draws)]
                )

        with progress.silenced():
            return density_at(self)

    def _compiled(self) -> Compiled:
        return self.model.compiled(self.model.start_build(self.settings.threads_per_chain > 1))

    @property
    def _settings(self) -> Settings:
        return replace(self.settings, inits=None, threads_per_chain=1)

    @property
    def values_with_likelihood(self) -> Mapping[str, Any]:
        """The data, with the program's own `prior_only` switch turned off."""
        is_off = np.array_equal(self.values.get(PRIOR_SWITCH, 0), 1)
        return {**self.values, PRIOR_SWITCH: 0} if is_off else self.values

    def _generate(
        self, compiled: Compiled, values: Mapping[str, Any], seed: int
    ) -> tuple[Arrays, RunLog]:
        if not flow.drawn(graph_of(self.model.program).steps("transformed data")):
            return compiled.generate(values, replace(self._settings, seed=seed), self.parameters)
        # Transformed data need the fit's own seed to come out the same, so the draws are shuffled.
        order = np.random.default_rng(seed).permutation(self.n_draws)
        arrays, log = compiled.generate(values, self._settings, self.at(order).parameters, 1)
        return {name: array[np.argsort(order)] for name, array in arrays.items()}, log

    def _by_row(self, copied: Floats) -> Arrays:
        """Split the totals array into the transformed parameters that were copied into it."""
        arrays = {}
        for variable in by_row(self.factors):
            shape = [evaluate(size, self.values) for size in variable.type.shape]
            columns, copied = np.split(copied, [math.prod(shape)], axis=1)
            arrays[variable.name] = columns.reshape(self.n_draws, *shape)
        return arrays

    def _empty(self, outcome: Outcome) -> Floats:
        """Return the layers of an outcome with no elements, for which Stan writes no column."""
        return np.empty((self.n_draws, 4, *[0] * len(outcome.shape)))


def parameter_draws(
    program: Program, arrays: Mapping[str, NDArray[Any]], data: Mapping[str, Any] | None = None
) -> Arrays:
    """Return the parameters among `arrays` as (draw, ...), fit to be handed back to Stan.

    `data` are needed for bounds that are computed from them.
    """
    draws = {}
    for declared in program.declared("parameters"):
        if declared.type.scalar != "real":
            reason = (
                f"Stan cannot be handed back the draws of {declared.name}, a {declared.type.base}"
            )
            raise not_derived_error(program, reason, declared.location)
        values = arrays.get(declared.name, np.empty((0, 0, 0)))
        values = within_constraints(declared.type, values, data or {})
        if values.size:
            draws[declared.name] = values.reshape(-1, *values.shape[2:])
    if not draws:
        raise NotDerived("The program has no parameters.")
    return draws
