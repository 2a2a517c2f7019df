"""A fit's replay of its model block, and the check that it adds up to Stan's own density."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import Factors, Outcome, factors_of
from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData
from stanmagic.derived import stand_ins
from stanmagic.derived.checked_draws import check_fit
from stanmagic.derived.density_check import require_understood
from stanmagic.derived.derived_cache import DerivedCache
from stanmagic.derived.fitted_draws import FittedDraws
from stanmagic.derived.replay_runs import NotDerived, Replayer, parameter_draws
from stanmagic.derived.row_labels import MovedRows, moved_rows
from stanmagic.derived.verification import Agreement, Coverage, DensityCheck
from stanmagic.draws.labelling import stored_name
from stanmagic.draws.samples import Samples
from stanmagic.draws.variable_role import role_of
from stanmagic.engine import Arrays, Settings
from stanmagic.errors import StanError
from stanmagic.lang import BlockName


@dataclass(frozen=True, eq=False)
class CheckedReplay:
    """A fit's replay and its density check, which runs when it is first needed."""

    samples: Samples
    model: CheckedModel
    data: BoundData
    settings: Settings
    cache: DerivedCache

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached properties, which hold local functions and views of the draws."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def factors(self) -> Factors:
        return factors_of(graph_of(self.model.program))

    @property
    def own_log_likelihoods(self) -> list[str]:
        """The names of the log-likelihoods that the program itself computes."""
        arrays = self.samples.group("log_likelihood")
        return [name for name, array in arrays.items() if not role_of(array).is_derived]

    @cached_property
    def stan_data(self) -> Mapping[str, Any]:
        """The data, with stand-ins for any outcome that a fit of the prior did without."""
        return stand_ins.completed_data(self.model.program, self.data.values)

    @cached_property
    def unchecked_replayer(self) -> Replayer:
        program, variables = self.model.program, self.samples.variables

        def draws_of(block: BlockName) -> Arrays:
            names = {d.name: stored_name(d.name) for d in program.declared(block)}
            return {n: variables[key].values for n, key in names.items() if key in variables}

        columns = parameter_draws(program, draws_of("parameters"), self.stan_data)
        transformed = {
            name: array.reshape(-1, *array.shape[2:])
            for name, array in draws_of("transformed parameters").items()
            if array.size
        }
        fitted = FittedDraws(self.stan_data, columns, transformed)
        return Replayer(self.model, self.stan_data, self.settings, columns, fitted=fitted)

    @property
    def replayer(self) -> Replayer:
        """The replayer at all the fit's draws, with the lowest integer that the check found."""
        with suppress(NotDerived):
            return replace(
                self.unchecked_replayer, lowest_integer=self.density_check().lowest_integer
            )
        return self.unchecked_replayer

    def density_check(self) -> DensityCheck:
        """Return the check's result. Raise NotDerived unless the replay is Stan's own density."""
        cache = self.cache
        if cache.check is None and not cache.refusal:
            try:
                require_understood(self.factors)
                log_likelihoods = self.own_log_likelihoods
                cache.check = check_fit(self.samples, self.unchecked_replayer, log_likelihoods)
            except NotDerived as error:
                cache.refusal = str(error)
        if cache.check is None:
            raise NotDerived(cache.refusal)
        return cache.check

    def coverage(self, outcome: Outcome) -> Coverage:
        return self.density_check().outcomes[outcome.name]

    def agreement(self, name: str) -> Agreement | None:
        """Return how the program's own log-likelihood compares with its model block, if known."""
        if self.cache.is_from_file and self.cache.check is None:
            return None
        with suppress(StanError):  # The program's own log_lik needs nothing of ours.
            return self.density_check().agreements.get(name)
        return None

    def moved_rows(self, outcome: Outcome) -> MovedRows | None:
        """Return the outcome's labels if the program has reordered its rows or picked some out."""
        if outcome.name not in self._moved_rows:
            data = replace(self.data, values=dict(self.stan_data))
            graph, coverage = self.factors.graph, self.coverage(outcome)
            self._moved_rows[outcome.name] = moved_rows(graph, outcome, coverage, data)
        return self._moved_rows[outcome.name]

    @cached_property
    def _moved_rows(self) -> dict[str, MovedRows | None]:
        return {}
