"""Computes a fit's derived variables. Each is computed when it is first asked for, then cached."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.series import reads_itself, series_of
from stanmagic.arrays import Floats
from stanmagic.data.gaps import as_if_observed
from stanmagic.derived import requirements, shaping, stand_ins
from stanmagic.derived.angles import in_range_of_data, is_angle
from stanmagic.derived.checked_replay import CheckedReplay
from stanmagic.derived.derivable import GROUPS, ONE_STEP, DerivedVariable, derivable_variables
from stanmagic.derived.in_numpy import against_stan
from stanmagic.derived.replay_runs import NotDerived, Replayer, ReplayOutput, not_derived_error
from stanmagic.derived.row_order import label_source
from stanmagic.derived.simulating import NO_PAST, Past, Simulator, simulator_for
from stanmagic.draws.labelling import stored_name
from stanmagic.draws.variable_role import VariableRole, role_of, with_role
from stanmagic.engine import require_memory
from stanmagic.errors import StanError
from stanmagic.runtime import progress
from stanmagic.stats.row_draws import RowDraws, Rows
from stanmagic.transforms.replay_outputs import PriorSlot, Quantity
from stanmagic.transforms.simulation import variables_to_draw

MOST_PRIOR_COUNT = 1e18  # So that a wide prior's counts are still integers.
LOG_PRIOR = "log_prior"


class Derived(CheckedReplay):
    """The replicates, log-likelihoods and log prior that follow from a fit's model block."""

    @cached_property
    def variables(self) -> Mapping[str, DerivedVariable]:
        """The derivable variables, by name. Computing one may still raise NotDerived."""
        if not self.factors.can_derive:
            return {}
        graph, observed = self.factors.graph, self.samples.group("observed_data")
        sampled = {
            name: array
            for name, array in self.samples.variables.items()
            if not role_of(array).is_derived
        }
        replicated = {
            name
            for array in sampled.values()
            if (name := role_of(array).imitates)
            if name not in observed or array.shape[2:] == observed[name].shape
        }
        taken = {*sampled, *(name for name, symbol in graph.symbols.items() if not symbol.is_local)}
        return derivable_variables(self.factors, taken, replicated, bool(self.own_log_likelihoods))

    def variables_of(self, quantity: Quantity) -> list[DerivedVariable]:
        return [variable for variable in self.variables.values() if variable.quantity is quantity]

    def stored(self, variable: DerivedVariable) -> xr.DataArray | None:
        """Return the variable's draws if they were computed before, or came in the fit's file."""
        return self._stored_group(GROUPS[variable.quantity]).get(variable.name)

    def require(
        self, outcome: Outcome, quantity: Quantity, is_transformed_back: bool = False
    ) -> None:
        """Raise unless the quantity can be derived for this outcome."""
        requirements.require_known_method(self, outcome, quantity)
        if is_transformed_back:
            has_replicate = (
                f"{outcome.name}_rep" in self.variables and outcome.name != outcome.source
            )
            is_usable = has_replicate and outcome not in series_of(self.factors)
            advice = f"Use {outcome.name}_rep." if is_usable else ""
            requirements.require_inverse(self, outcome, advice)
        requirements.require_data(self, outcome, quantity, is_transformed_back)

    def array(self, variable: DerivedVariable) -> xr.DataArray:
        """Return the variable as a labelled array of (chain, draw, ...), and cache it."""
        if (stored := self.stored(variable)) is not None:
            return stored
        values = self.compute(variable)
        values = values.reshape(*self.samples.shape, *values.shape[1:])
        coverage = self.coverage(variable.outcome)
        outcome, data = label_source(self, variable.outcome, self.data)
        if variable.quantity is Quantity.LOG_LIK:
            array = shaping.log_likelihood_array(values, coverage.has_density, outcome, data)
        else:
            role = VariableRole(
                is_censored=bool(coverage.censoring.any()),
                is_from_own_past=self.is_from_own_past(variable),
            )
            array = shaping.replicate_array(values, replace(variable, outcome=outcome), data)
            array = with_role(array, role)
            is_computed = variable.imitates not in self.factors.graph.declared("data")
            if is_computed and (observed := self.observed(variable)) is not None:
                labelled = shaping.labelled(observed, outcome, data)
                self._store("observed_data", {variable.imitates: labelled})
        return self._store(GROUPS[variable.quantity], {variable.name: array})[variable.name]

    def compute(self, variable: DerivedVariable, draws: NDArray[Any] | None = None) -> Floats:
        """Compute the variable at all the draws, or at these. Return (draw, ...).

        An element that the model block leaves out is NaN.
        """
        outcome, is_replicate = variable.outcome, variable.quantity is Quantity.REPLICATE
        self.require(outcome, variable.quantity, variable.is_transformed_back)
        coverage = self.coverage(outcome)
        replayer = self.replayer if draws is None else self.replayer.at(draws)
        elements = sum(other.modelled.size for other in self.density_check().outcomes.values())
        require_memory(replayer.n_draws * elements, variable.name)
        replayed = self.replay(variable, replayer, self._seed)
        values = self.to_variable_scale(replayed, variable, self.stan_data)
        needed = coverage.is_used if is_replicate else coverage.has_density
        failed = (np.isnan(values) & needed).reshape(len(values), -1).any(axis=1)
        if self.samples.is_prior and outcome.is_discrete and is_replicate:
            values = np.minimum(values, MOST_PRIOR_COUNT)
        if failed.any():
            self._report_failed_draws(variable, replayed, failed, is_quiet=draws is not None)
        is_series = reads_itself(self.factors, outcome) or outcome in series_of(self.factors)
        if is_replicate and is_series and variable.imitates in self.data.values:
            # The values that a series starts from have no distribution, and stay as observed.
            values = np.where(
                needed | ~np.isnan(values), values, self.data.values[variable.imitates]
            )
        return values

    def in_blocks(self, variable: DerivedVariable) -> RowDraws | None:
        """Return a posterior's variable for each observation, without ever holding all of it.

        Return None if it is stored already, or if only Stan can compute it.
        """
        outcome, is_replicate = variable.outcome, variable.quantity is Quantity.REPLICATE
        if self.stored(variable) is not None or self.is_from_own_past(variable):
            return None
        self.require(outcome, variable.quantity, variable.is_transformed_back)
        coverage, jacobian = self.coverage(outcome), self._jacobian(variable, self.stan_data)
        scale = coverage.scale(outcome) if variable.is_transformed_back else None

        def finish(rows: Rows, values: Floats) -> Floats:
            values = values if jacobian is None else values + jacobian.flat[rows][:, None]
            return scale.back(values) if scale else values

        whole = partial(self.compute, variable)
        elements = against_stan.in_blocks(
            self.replayer, outcome, variable.quantity, finish, whole, self._seed
        )
        return elements and elements.where(
            coverage.is_used if is_replicate else coverage.has_density
        )

    def _report_failed_draws(
        self,
        variable: DerivedVariable,
        replayed: ReplayOutput,
        failed: NDArray[np.bool_] | np.bool_,
        is_quiet: bool,
    ) -> None:
        """Raise for NaN draws. A wide prior may overflow, so then only warn, unless all are NaN."""
        complaint, statement = replayed.complaint, variable.outcome.likelihoods[0].statement
        cause = f". Stan said: {complaint.reason}" if complaint else ""
        reason = f"{variable.name} is NaN in {failed.mean():.1%} of the draws{cause}"
        location = complaint.location if complaint else statement.location
        if failed.all() or not self.samples.is_prior:
            advice = _one_step_advice(variable) if self.is_from_own_past(variable) else ""
            raise not_derived_error(self.model.program, reason, location, advice)
        if not is_quiet:
            progress.announce(f"{reason} ({location}).")

    def is_from_own_past(self, variable: DerivedVariable) -> bool:
        """Return whether it replicates a series as a whole, each value from the replicated ones."""
        is_whole = variable.quantity is Quantity.REPLICATE and not variable.is_one_step
        return is_whole and variable.outcome in series_of(self.factors)

    def replay(self, variable: DerivedVariable, replayer: Replayer, seed: int) -> ReplayOutput:
        """Run the replay, or for a whole series its simulator, and return its output."""
        if variable.quantity is Quantity.REPLICATE:
            replayer = self.with_gaps_observed(replayer)
        if not self.is_from_own_past(variable):
            return against_stan.replay(replayer, [variable.outcome], variable.quantity, seed)
        simulator = self.simulator(replayer, series_of(self.factors), _one_step_advice(variable))
        simulator.require_quick_enough(variable)
        return simulator.run(seed)

    def with_gaps_observed(self, replayer: Replayer) -> Replayer:
        """Return a replayer that gives a mean and a replicate to each missing value too."""
        gaps = self.data.encoder.gaps
        return replace(replayer, values=as_if_observed(replayer.values, gaps)) if gaps else replayer

    def simulator(
        self, replayer: Replayer, outcomes: Sequence[Outcome], advice: str, past: Past = NO_PAST
    ) -> Simulator:
        """Return what draws these outcomes in turn. Raise with `advice` if that cannot be done."""
        drawn = variables_to_draw(self.factors.graph, outcomes)
        for outcome in outcomes:
            name, source = outcome.name, outcome.source
            if self.coverage(outcome).censoring.any():
                reason = f"{name} is censored, so the values that others depend on are not drawn"
                location = outcome.likelihoods[0].statement.location
                raise not_derived_error(self.model.program, reason, location, advice)
            is_transformed_back = source in drawn and (source != name or bool(outcome.steps))
            if is_transformed_back:
                requirements.require_inverse(self, outcome, advice)
            self.require(outcome, Quantity.REPLICATE, is_transformed_back)
        return simulator_for(self.with_gaps_observed(replayer), outcomes, advice, past)

    def to_variable_scale(
        self, replayed: ReplayOutput, variable: DerivedVariable, data: Mapping[str, Any]
    ) -> Floats:
        """Return the variable as (draw, ...), from a replay of the outcome on these data."""
        outcome, result = variable.outcome, replayed.outcomes[variable.outcome.name][:, 0]
        graph, coverage = self.factors.graph, self.coverage(outcome)
        scale = coverage.scale(outcome)
        if variable.quantity is Quantity.REPLICATE and is_angle(graph, outcome):
            observed = coverage.modelled if self._is_observed(outcome) else np.empty(0)
            result = in_range_of_data(graph, outcome, result, observed, data)
        if variable.is_transformed_back and scale:
            return scale.back(result)
        jacobian = self._jacobian(variable, data)
        return result if jacobian is None else result + jacobian

    def _jacobian(self, variable: DerivedVariable, data: Mapping[str, Any]) -> Floats | None:
        """Return what the program adds to a log-likelihood to make it that of the source."""
        outcome, coverage = variable.outcome, self.coverage(variable.outcome)
        scale, fitted = coverage.scale(outcome), coverage.jacobian
        if variable.quantity is not Quantity.LOG_LIK or fitted is None or scale is None:
            return None
        source = data[outcome.source]
        is_fitted = fitted.shape == np.shape(source) and coverage.censoring.any()
        return fitted if is_fitted else scale.forward(source)[1]

    def observed(self, variable: DerivedVariable) -> Floats | None:
        """Return the data that a replicate imitates, with any censored value at its bound.

        Return None for a fit of the prior that was not given them.
        """
        outcome, coverage = variable.outcome, self.coverage(variable.outcome)
        if not self._is_observed(outcome):
            return None
        scale = coverage.scale(outcome)
        if not variable.is_transformed_back or scale is None:
            return coverage.modelled
        source = np.reshape(self.data.values[outcome.source], coverage.modelled.shape)
        return np.where(coverage.censoring == 0, source, scale.back(coverage.modelled))

    @property
    def n_bytes(self) -> int:
        """The size of all the derived variables together."""
        outcomes = [variable.outcome for variable in self.variables.values()]
        elements = sum(self.coverage(outcome).modelled.size for outcome in outcomes)
        return 8 * elements * int(np.prod(self.samples.shape))

    def compute_all(self) -> None:
        """Compute and cache every derivable variable. A loaded fit keeps to what its file has."""
        if self.cache.is_from_file:
            return
        for name, variable in self.variables.items():
            try:
                if self._is_slow(variable):
                    progress.announce(
                        f"{name} is left out, as it is slow to draw. "
                        f'To include it, ask for fit["{name}"] first.'
                    )
                else:
                    self.array(variable)
            except NotDerived:  # Asking for it by name gives the reason.
                pass
            except StanError as error:
                progress.announce(f"{name} is left out. {error}")
        with suppress(StanError):
            self.log_prior()

    def prior_terms(self) -> dict[PriorSlot, Floats]:
        """Return each term of the log prior, as (draw,). Raise if the density check fails."""
        self.density_check()
        return self.replayer.prior_terms()

    def log_prior(self) -> xr.Dataset:
        """Return the log prior of each variable that has one, summed over its elements."""
        if stored := self._stored_group(LOG_PRIOR):
            return xr.Dataset(stored)
        (chains, draws), totals = self.samples.shape, dict[str, Any]()
        for slot, total in self.prior_terms().items():
            name = stored_name(slot.variable)
            totals[name] = totals.get(name, 0) + total.reshape(chains, draws)
        coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
        arrays = {name: xr.DataArray(total, coords) for name, total in totals.items()}
        return xr.Dataset(self._store(LOG_PRIOR, arrays))

    def _is_observed(self, outcome: Outcome) -> bool:
        absent = stand_ins.absent_data(self.model.program, self.data.values)
        return outcome.name not in stand_ins.depending_on(self.model.program, absent)

    def _is_slow(self, variable: DerivedVariable) -> bool:
        if not self.is_from_own_past(variable) or self.stored(variable) is not None:
            return False
        return self.simulator(self.replayer, series_of(self.factors), "").is_slow

    @property
    def _seed(self) -> int:
        """A seed that differs from the fit's own, whose random numbers made the draws."""
        digest = hashlib.sha256(f"replicates {self.settings.seed}".encode()).digest()
        return int.from_bytes(digest[:4]) >> 1

    def _stored_group(self, group: str) -> dict[str, xr.DataArray]:
        return self.samples.group(group) | self.cache.groups().get(group, {})

    def _store(self, group: str, arrays: Mapping[str, xr.DataArray]) -> dict[str, xr.DataArray]:
        derived = VariableRole(is_derived=True)
        return self.cache.add(group, {n: with_role(array, derived) for n, array in arrays.items()})


def _one_step_advice(variable: DerivedVariable) -> str:
    return (
        f"For replicates that are each one step ahead of the observed values, use "
        f'var_name="{variable.imitates}_rep{ONE_STEP}".'
    )
