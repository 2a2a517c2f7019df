"""A fit's derived quantities. Each is computed when it is first asked for, and then kept."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import Factors, Likelihood, Outcome, factors_of
from stanmagic.analysis.series import series_of
from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData
from stanmagic.derived import shaping, stand_ins
from stanmagic.derived.agreement import Agreement
from stanmagic.derived.angles import in_range_of_data, is_angle
from stanmagic.derived.checking import survey_of_fit
from stanmagic.derived.offers import GROUPS, ONE_STEP, Offer, offers_of
from stanmagic.derived.replay_runs import (
    Floats,
    NotDerived,
    Replayed,
    Replayer,
    parameter_columns,
    refusal,
)
from stanmagic.derived.row_labels import MovedRows, keeps_its_rows, moved_rows, with_own_axes
from stanmagic.derived.shaping import DERIVED
from stanmagic.derived.simulating import Simulator, simulator_for
from stanmagic.derived.survey import Coverage, Survey, require_understood
from stanmagic.derived.totals import is_added_up
from stanmagic.draws import labelling
from stanmagic.draws.samples import Samples
from stanmagic.engine import run
from stanmagic.engine.settings import Settings
from stanmagic.errors import StanError
from stanmagic.runtime import progress
from stanmagic.transforms.replay_outputs import LEVEL, Quantity
from stanmagic.transforms.simulation import variables_to_draw

FROM_OWN_PAST = "from_own_past"  # The attribute that marks a series' replicate.
MOST_PRIOR_COUNT = 1e18  # So that a wide prior's counts are still integers.
LOG_PRIOR = "log_prior"
_WORDS = {Quantity.REPLICATE: "replicate", Quantity.MEAN: "mean"}


@dataclass
class Derivation:
    """What has been found out so far. The arrays themselves are kept in the fit's tree."""

    survey: Survey | None = None
    refusal: str = ""
    is_from_file: bool = False  # Then Stan is run only for what is asked for by name.


@dataclass(frozen=True, eq=False)
class Derived:
    tree: xr.DataTree
    model: CheckedModel
    data: BoundData
    settings: Settings
    state: Derivation

    @property
    def factors(self) -> Factors:
        return factors_of(graph_of(self.model.program))

    @cached_property
    def _samples(self) -> Samples:
        return Samples(self.tree, self.model.program, self.data)

    @property
    def shape(self) -> tuple[int, int]:
        """Chains, and draws in each."""
        return self._samples.shape

    @cached_property
    def offers(self) -> Mapping[str, Offer]:
        """Whether each can really be had shows only when it is computed."""
        if self.factors.opaque or not self.model.program.declared("parameters"):
            return {}
        graph, observed = self.factors.graph, self._samples.group("observed_data")
        own = {n: a for n, a in self._samples.variables.items() if DERIVED not in a.attrs}
        replicated = {
            name
            for array in own.values()
            if (name := array.attrs.get("observed")) not in observed
            or array.shape[2:] == observed[name].shape
        }
        taken = {*own, *(name for name, symbol in graph.symbols.items() if not symbol.is_local)}
        return offers_of(
            self.factors, taken, set(map(str, replicated)), bool(self.own_log_likelihoods)
        )

    @property
    def own_log_likelihoods(self) -> list[str]:
        arrays = self._samples.group("log_likelihood")
        return [name for name, array in arrays.items() if DERIVED not in array.attrs]

    def offered(self, quantity: Quantity) -> list[Offer]:
        return [each for each in self.offers.values() if each.quantity is quantity]

    def held(self, offer: Offer) -> xr.DataArray | None:
        return self._samples.group(GROUPS[offer.quantity]).get(offer.name)

    @property
    def replayer(self) -> Replayer:
        with suppress(NotDerived):
            return replace(self.unchecked_replayer, first=self.survey().first)
        return self.unchecked_replayer

    @cached_property
    def unchecked_values(self) -> Mapping[str, Any]:
        return stand_ins.completed(self.model.program, self.data.values)

    @cached_property
    def unchecked_replayer(self) -> Replayer:
        program, posterior = self.model.program, self._samples.variables
        names = [each.name for each in program.declared("parameters")]
        arrays = {
            n: posterior[k].values for n in names if (k := labelling.stored_name(n)) in posterior
        }
        values = self.unchecked_values
        columns = parameter_columns(program, arrays, values)
        return Replayer(self.model, values, self.settings, columns)

    # Checking

    def survey(self) -> Survey:
        """Raises unless what is derived adds up to Stan's own log density."""
        state = self.state
        names = {each.name for each in self.factors.outcomes}
        if state.survey and (self.factors.opaque or set(state.survey.outcomes) != names):
            state.survey = None  # It is from a release that read the program otherwise.
        if state.survey is None and not state.refusal:
            try:
                require_understood(self.factors)
                own = self.own_log_likelihoods
                state.survey = survey_of_fit(self._samples, self.unchecked_replayer, own)
            except NotDerived as error:
                state.refusal = str(error)
        if state.survey is None:
            raise NotDerived(state.refusal)
        return state.survey

    def coverage(self, outcome: Outcome) -> Coverage:
        return self.survey().outcomes[outcome.name]

    def agreement(self, name: str) -> Agreement | None:
        """Of the program's own log-likelihood with its model block, if that can be told."""
        if self.state.is_from_file and self.state.survey is None:
            return None
        with suppress(StanError):  # The program's own log_lik needs nothing of ours.
            found = self.survey().agreements.get(name)
            return found and Agreement(found[0], tuple(found[1]), found[2])
        return None

    @cached_property
    def _moved(self) -> dict[str, MovedRows | None]:
        return {}

    def moved(self, outcome: Outcome) -> MovedRows | None:
        """Return the outcome's labels if the program has reordered its rows or picked some out."""
        if outcome.name not in self._moved:
            data = replace(self.data, values=dict(self.unchecked_values))
            graph, coverage = self.factors.graph, self.coverage(outcome)
            self._moved[outcome.name] = moved_rows(graph, outcome, coverage, data)
        return self._moved[outcome.name]

    def labelling(self, outcome: Outcome, data: BoundData) -> tuple[Outcome, BoundData]:
        """Return the outcome and data from which its results take their labels."""
        moved = self.moved(outcome)
        return with_own_axes(outcome, data, moved) if moved else (outcome, data)

    def is_own_in_row_order(self, name: str) -> bool:
        """Return False for a variable of the program's that may follow a reordered outcome."""
        graph, symbol = self.factors.graph, self.factors.graph.symbols.get(name)
        shape = symbol.type.shape if symbol and symbol.type else ()
        made = [e for e in self.factors.outcomes if e.name not in graph.declared("data")]
        alike = [each for each in made if shape and each.shape[:1] == shape[:1]]
        with suppress(NotDerived):
            if any(map(self.moved, alike)):
                return keeps_its_rows(graph, name)
        return True

    def require_rows_in_place(self, outcome: Outcome) -> None:
        """Raise unless the outcome's elements can be set beside the other columns of the data."""
        if self.moved(outcome):
            made = self.factors.graph.assignments_to(outcome.name)
            place = (made[-1] if made else outcome.likelihoods[0]).statement.location
            raise refusal(
                self.model.program,
                f"The elements of {outcome.name} may not be in the order of the data's rows",
                place,
                f"Sort or select the rows in the dataframe, and declare {outcome.name} in the "
                "data block.",
            )

    def require(
        self, outcome: Outcome, quantity: Quantity, is_transformed_back: bool = False
    ) -> None:
        """Raises unless the quantity can be had for this outcome."""
        survey, program, replay = self.survey(), self.model.program, self.model.replay
        place = outcome.likelihoods[0].statement.location
        if replay and (lacking := replay.lacking.get((outcome.name, quantity))):
            reason = f"No {_WORDS[quantity]} of {outcome.name} is known for this distribution"
            advice = self._way_to_draw(outcome, lacking) if quantity is Quantity.REPLICATE else ""
            raise refusal(program, reason, lacking.statement.location, advice)
        if survey.sum_failure and quantity is not Quantity.LOG_LIK:
            laws = [each.law for each in outcome.likelihoods if each.law and is_added_up(each)]
            has_rng = all(self.factors.graph.functions(f"{law.family}_rng") for law in laws)
            if quantity is Quantity.MEAN or not has_rng:
                raise NotDerived(survey.sum_failure)
        if is_transformed_back:
            is_offered = f"{outcome.name}_rep" in self.offers and outcome.name != outcome.source
            is_usable = is_offered and outcome not in series_of(self.factors)
            self._require_way_back(outcome, f"Use {outcome.name}_rep." if is_usable else "")
        if absent := stand_ins.absent(program, self.data.values):
            needed = stand_ins.data_needed(self.factors, outcome, absent)
            needed += stand_ins.scale_needs(self.factors, outcome, absent) * is_transformed_back
            needed += [outcome.source] * (quantity is Quantity.LOG_LIK and outcome.source in absent)
            if needed:
                raise refusal(
                    program, f"That needs the values of {needed[0]}", place, "Add them to the data."
                )

    def _require_way_back(self, outcome: Outcome, advice: str) -> None:
        if self.coverage(outcome).operands is None or self.moved(outcome):
            reason = f"The way back from {outcome.name} to {outcome.source} is not known"
            place = outcome.likelihoods[0].statement.location
            raise refusal(self.model.program, reason, place, advice)

    def _way_to_draw(self, outcome: Outcome, lacking: Likelihood) -> str:
        """Return advice for an outcome whose distribution has no known draw."""
        law, name = lacking.law, outcome.source or outcome.name
        # A function that reduce_sum calls, or one of several values at once, is never drawn from.
        is_summed = lacking.value and lacking.value.value.startswith("reduce_sum")
        is_drawable = lacking.form == "law" or not (is_summed or lacking.joint_axes)
        if law and law.is_own and is_drawable:
            functions = self.factors.graph.functions(f"{law.family}_rng")
            if all(len(each.arguments) != len(law.arguments) for each in functions):
                return (
                    f"Define {law.family}_rng, which draws the first argument of {law.density} "
                    "given the others."
                )
        return f"Write {name}_rep in generated quantities, and it will be used."

    # Computing

    def array(self, offer: Offer) -> xr.DataArray:
        if (held := self.held(offer)) is not None:
            return held
        values = self.values(offer)
        values = values.reshape(*self._samples.shape, *values.shape[1:])
        coverage = self.coverage(offer.outcome)
        outcome, data = self.labelling(offer.outcome, self.data)
        if offer.quantity is Quantity.LOG_LIK:
            array = shaping.log_likelihood(values, coverage.has_density, outcome, data)
        else:
            array = shaping.replicate(values, replace(offer, outcome=outcome), data)
            array.attrs |= {"censored": 1} if coverage.censoring.any() else {}
            array.attrs |= {FROM_OWN_PAST: 1} if self.is_from_own_past(offer) else {}
            if (
                offer.imitates not in self.factors.graph.declared("data")
                and (seen := self.seen(offer)) is not None
            ):
                self._keep("observed_data", offer.imitates, shaping.labelled(seen, outcome, data))
        self._keep(GROUPS[offer.quantity], offer.name, array)
        return self.tree[GROUPS[offer.quantity]].to_dataset()[offer.name]

    def values(self, offer: Offer, draws: NDArray[Any] | None = None) -> Floats:
        """As (draw, ...), in the outcome's shape. What the model block leaves out is NaN."""
        outcome = offer.outcome
        self.require(outcome, offer.quantity, offer.is_transformed_back)
        coverage = self.coverage(outcome)
        replayer = self.replayer if draws is None else self.replayer.at(draws)
        run.require_memory(
            replayer.n_draws * sum(each.seen.size for each in self.survey().outcomes.values()),
            offer.name,
        )
        replayed = self.replay(offer, replayer, self._seed)
        values = self.on_offered_scale(replayed, offer, self.unchecked_values)
        needed = coverage.has_density if offer.quantity is Quantity.LOG_LIK else coverage.is_used
        failed = np.isnan(values[:, needed].reshape(len(values), -1)).any(axis=1)
        if self._samples.is_prior and outcome.is_discrete and offer.quantity is Quantity.REPLICATE:
            values = np.minimum(values, MOST_PRIOR_COUNT)
        if failed.any():
            complaint = replayed.complaint
            said = f". Stan said: {complaint.reason}" if complaint else ""
            reason = f"{offer.name} is NaN in {failed.mean():.1%} of the draws{said}"
            place = complaint.location if complaint else outcome.likelihoods[0].statement.location
            if failed.all() or not self._samples.is_prior:
                advice = _use_one_step(offer) if self.is_from_own_past(offer) else ""
                raise refusal(self.model.program, reason, place, advice)
            if draws is None:  # A wide prior has draws that are out of all range.
                progress.announce(f"{reason} ({place}).")
        if (
            offer.quantity is Quantity.REPLICATE
            and (outcome.is_lagged or outcome in series_of(self.factors))
            and offer.imitates in self.data.values
        ):
            values = np.where(
                needed, values, self.data.values[offer.imitates]
            )  # Where it starts from.
        return values

    def is_from_own_past(self, offer: Offer) -> bool:
        """Return whether it replicates a series as a whole, each value from the replicated ones."""
        is_whole = offer.quantity is Quantity.REPLICATE and not offer.is_one_step
        return is_whole and offer.outcome in series_of(self.factors)

    def replay(self, offer: Offer, replayer: Replayer, seed: int) -> Replayed:
        if not self.is_from_own_past(offer):
            return replayer.run(offer.quantity, seed)
        simulator = self.simulator(replayer, series_of(self.factors), _use_one_step(offer))
        simulator.require_quick_enough(offer)
        return simulator.run(seed)

    def simulator(self, replayer: Replayer, outcomes: Sequence[Outcome], advice: str) -> Simulator:
        """Return what draws these outcomes in turn. Raise with `advice` if that cannot be done."""
        drawn = variables_to_draw(self.factors.graph, outcomes)
        for each in outcomes:
            if self.coverage(each).censoring.any():
                reason = (
                    f"{each.name} is censored, so the values that others depend on are not drawn"
                )
                raise refusal(
                    self.model.program, reason, each.likelihoods[0].statement.location, advice
                )
            is_undone = each.source in drawn and (each.source != each.name or bool(each.steps))
            if is_undone:
                self._require_way_back(each, advice)
            self.require(each, Quantity.REPLICATE, is_undone)
        return simulator_for(replayer, outcomes, advice)

    def on_offered_scale(
        self, replayed: Replayed, offer: Offer, values: Mapping[str, Any]
    ) -> Floats:
        """Return the offer's draws as (draw, ...). `values` are the data that were replayed."""
        outcome, result = offer.outcome, replayed.outcomes[offer.outcome.name][:, 0]
        graph, coverage = self.factors.graph, self.coverage(outcome)
        scale = coverage.scale(outcome)
        if offer.quantity is Quantity.REPLICATE and is_angle(graph, outcome):
            seen = coverage.seen if self._is_given(outcome) else np.empty(0)
            result = in_range_of_data(graph, outcome, result, seen, values)
        if offer.is_transformed_back and scale:
            return scale.back(result)
        if offer.quantity is Quantity.LOG_LIK and coverage.jacobian is not None and scale:
            is_fitted = coverage.jacobian.shape == result.shape[1:] and coverage.censoring.any()
            return result + (
                coverage.jacobian if is_fitted else scale.forward(values[outcome.source])[1]
            )
        return result

    def _is_given(self, outcome: Outcome) -> bool:
        absent = stand_ins.absent(self.model.program, self.data.values)
        return outcome.name not in stand_ins.depending_on(self.model.program, absent)

    def seen(self, offer: Offer) -> Floats | None:
        """What a replicate imitates, with any censored value at its bound. None if it is absent."""
        outcome, coverage = offer.outcome, self.coverage(offer.outcome)
        if not self._is_given(outcome):
            return None
        scale = coverage.scale(outcome)
        if not offer.is_transformed_back or scale is None:
            return coverage.seen
        source = np.reshape(self.data.values[outcome.source], coverage.seen.shape)
        return np.where(coverage.censoring == 0, source, scale.back(coverage.seen))

    @property
    def _seed(self) -> int:
        """Not the fit's own, whose random numbers made the draws."""
        return (
            int.from_bytes(hashlib.sha256(f"replicates {self.settings.seed}".encode()).digest()[:4])
            >> 1
        )

    def _keep(self, group: str, name: str, array: xr.DataArray) -> None:
        earlier = self.tree[group].to_dataset() if group in self.tree.children else xr.Dataset()
        self.tree[group] = earlier.assign({name: array.assign_attrs({DERIVED: 1})})

    @property
    def n_bytes(self) -> int:
        """Of all the draws that are offered."""
        sizes = [self.coverage(each.outcome).seen.size for each in self.offers.values()]
        return 8 * sum(sizes) * int(np.prod(self._samples.shape))

    def complete(self) -> None:
        """Put into the tree all that can be had."""
        if self.state.is_from_file:
            return
        for offer in self.offers.values():
            try:
                if self._is_slow(offer):
                    progress.announce(
                        f"{offer.name} is left out, as it is slow to draw. "
                        f'To include it, ask for fit["{offer.name}"] first.'
                    )
                    continue
                self.array(offer)
            except NotDerived:  # Asking for it by name gives the reason.
                pass
            except StanError as error:
                progress.announce(f"{offer.name} is left out. {error}")
        with suppress(StanError):
            self.log_prior()

    def _is_slow(self, offer: Offer) -> bool:
        if not self.is_from_own_past(offer) or self.held(offer) is not None:
            return False
        return self.simulator(self.replayer, series_of(self.factors), "").is_slow

    def prior_terms(self) -> dict[str, Floats]:
        """By variable, as (draw,). Those that are a level of a hierarchy end in LEVEL."""
        self.survey()
        return self.replayer.prior_terms()

    def log_prior(self) -> xr.Dataset:
        """For each variable that has a prior, summed over its elements."""
        if LOG_PRIOR not in self.tree.children:
            (chains, draws), by_name = self._samples.shape, dict[str, Any]()
            counters = {"chain": np.arange(chains), "draw": np.arange(draws)}
            for term, total in self.prior_terms().items():
                name = labelling.stored_name(term.removesuffix(LEVEL))
                by_name[name] = by_name.get(name, 0) + total.reshape(chains, draws)
            for name, total in by_name.items():
                self._keep(LOG_PRIOR, name, xr.DataArray(total, counters))
        return (
            self.tree[LOG_PRIOR].to_dataset() if LOG_PRIOR in self.tree.children else xr.Dataset()
        )


def _use_one_step(offer: Offer) -> str:
    return (
        f"For replicates that are each one step ahead of the observed values, use "
        f'var_name="{offer.imitates}_rep{ONE_STEP}".'
    )


@dataclass(frozen=True, eq=False)
class FitSamples(Samples):
    """Samples in which the derived quantities can be named like any other variable."""

    derived: Derived = field(kw_only=True)

    def variable(self, name: str) -> xr.DataArray:
        if name not in self.variables and name in self.derived.offers:
            return self.derived.array(self.derived.offers[name])
        is_likely = name.startswith("log_lik") or name.endswith("_rep")
        if name not in self.variables and is_likely and self.derived.factors.opaque:
            self.derived.survey()
        return super().variable(name)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.variables, *self.derived.offers]))


def derived_of(samples: Samples) -> Derived | None:
    return samples.derived if isinstance(samples, FitSamples) else None
