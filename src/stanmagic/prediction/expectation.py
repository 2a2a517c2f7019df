"""The outcome's mean, or another feature of its distribution, for each row and draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.outcomes import read_by_model
from stanmagic.analysis.series import reads_itself
from stanmagic.arrays import Floats
from stanmagic.data.encoding import NewRows
from stanmagic.data.labels import path_labels
from stanmagic.data.readings import Computed
from stanmagic.derived import shaping, stand_ins
from stanmagic.derived.density_check import require_understood
from stanmagic.derived.in_numpy import against_stan
from stanmagic.derived.outcome_scale import Scale
from stanmagic.derived.replay_runs import Replayer, not_derived_error
from stanmagic.derived.row_order import label_source, require_rows_in_place
from stanmagic.derived.row_parameters.integrating import integrated_means
from stanmagic.derived.row_parameters.row_parameter import RowParameter
from stanmagic.draws.labelling import in_users_order
from stanmagic.engine import require_memory
from stanmagic.errors import StanError, did_you_mean
from stanmagic.fit_record import FitRecord
from stanmagic.prediction.expectation_result import Expectation
from stanmagic.prediction.features import Feature, feature_for, trials_of
from stanmagic.prediction.given_columns import column_reader
from stanmagic.prediction.group_effects import basis_for
from stanmagic.prediction.new_rows import (
    PredictionBasis,
    PreparedRun,
    encode_new_rows,
    run_for,
)
from stanmagic.prediction.own_values import with_own_values
from stanmagic.stats.row_draws import RowDraws, Rows
from stanmagic.transforms.replay_outputs import Quantity

_MOST_CATEGORIES = 200
_FROM_DRAWS = "Work it out from the draws of fit.predict(rows)."


@dataclass(frozen=True, eq=False)
class OutcomeMeans:
    """Computes the mean of one outcome of a fit, or its `feature`, for each row and draw."""

    fit: FitRecord
    outcome: Outcome
    scale: Scale | None  # Takes the feature back to the scale of the data, if that can be done.
    feature: Feature = field(default_factory=Feature)
    integrated: RowParameter | None = None  # One that each row's mean is averaged over.

    @property
    def title(self) -> str:
        """The name to show for what the mean is of."""
        outcome = self.outcome
        name = as_the_user_wrote_it(self.fit, outcome.source if self.scale else outcome.name)
        return f"transformed {name}" if not self.scale and outcome.likelihoods[0].steps else name

    @property
    def heading(self) -> str:
        """What the values are, such as "Expected mass"."""
        return self.feature.title(self.title)

    @property
    def is_mean(self) -> bool:
        return self.feature.name == "mean"

    @property
    def is_chance(self) -> bool:
        stated = [likelihood.distribution for likelihood in self.outcome.likelihoods]
        is_binary = all(call and call.traits.support == "binary" for call in stated)
        return self.feature.is_chance or (self.is_mean and (is_binary or self.is_by_category))

    @property
    def is_by_category(self) -> bool:
        """Whether the values have a last axis, with the probability of each category."""
        return self.outcome.has_categories and self.is_mean

    @property
    def unread_trials(self) -> str | None:
        """The data with a binomial's numbers of trials, if the feature does not depend on them."""
        is_of_one = self.feature.name == "probability"
        return trials_of(self.fit.samples.derived.factors, self.outcome) if is_of_one else None

    @property
    def notes(self) -> list[str]:
        notes = cautions(self.fit)
        what = "chance" if self.feature.is_chance else self.feature.name
        if self.outcome.steps and self.outcome.source and not self.scale:
            notes.append(f"This is the {what} of {self.title}, and not of {self.outcome.source}.")
        if self.fit.samples.derived.coverage(self.outcome).censoring.any():
            notes.append(f"This is the {what} with no censoring.")
        if self.feature.name == "score":
            notes.append("The categories count as 1, 2, 3 and so on, in their order.")
        return notes

    def run_for(self, basis: PredictionBasis, new: NewRows) -> PreparedRun:
        """Return a run for new rows, or raise unless each row's mean depends on it alone."""
        require_rows_in_place(self.fit.samples.derived, self.outcome)
        # Each category is tried in the outcome's place, so like a replicate, it needs no outcome.
        # Any other feature reads all of the distribution's arguments, as a replicate does.
        is_plain_mean = self.is_mean and not self.outcome.has_categories
        quantity = Quantity.MEAN if is_plain_mean else Quantity.REPLICATE
        return run_for(basis, new, (self.outcome.name, quantity))

    def compute(self, replayer: Replayer, block: int = 1) -> Floats:
        """Return the means as (draw, ...), and then any categories.

        Each `block` of rows is averaged.
        """
        if not self.outcome.has_categories:
            if not self.is_mean:
                return self._feature(replayer, block)
            values = self._run(replayer, block)
            return self.scale.back(values) if self.scale else values
        chances: list[Floats] = []
        name = self.outcome.name
        while (
            not chances
            or np.nanmin(sum(chances), initial=1) < 1 - 1e-8
            or len(chances) < len(self._labels)
        ):
            if len(chances) == _MOST_CATEGORIES:
                raise StanError(f"{name} has more than the limit of {_MOST_CATEGORIES} categories.")
            category = np.full(np.shape(replayer.values[name]), len(chances) + 1)
            chances.append(
                self._run(replace(replayer, values={**replayer.values, name: category}), block)
            )
        stacked = np.stack(chances, axis=-1)
        return stacked if self.is_mean else self.feature.from_categories(stacked)

    def of_fitted_rows(self) -> RowDraws:
        """Return the fitted rows' means, which are computed only when read if that can be done."""
        replayer, scale = self.fit.samples.derived.replayer, self.scale

        def finish(_: Rows, values: Floats) -> Floats:
            return scale.back(values) if scale else values

        def whole() -> Floats:
            require_memory(
                replayer.n_draws * np.size(replayer.values.get(self.outcome.source, 1)), "That"
            )
            return self.compute(replayer)

        table = against_stan.in_blocks(replayer, self.outcome, Quantity.MEAN, finish, whole)
        return table or RowDraws.of(whole())

    def categories(self, count: int) -> list[Any]:
        """Return the labels of the outcome's categories, or else the numbers from 1."""
        return self._labels if len(self._labels) == count else list(range(1, count + 1))

    def fitted_categories(self) -> list[Any]:
        """Return the outcome's categories, which for plain numbers are counted at one draw."""
        one_draw = self.fit.samples.derived.replayer.at(np.arange(1))
        return self._labels or self.categories(self.compute(one_draw).shape[-1])

    @property
    def _labels(self) -> list[Any]:
        recipe = self.fit.data.encoder.recipe(self.outcome.name)
        return path_labels(recipe.groups) if recipe and recipe.groups else []

    def _feature(self, replayer: Replayer, block: int) -> Floats:
        wanted, values = self.feature.on_model_scale(self.scale), None
        # A median is taken back through the transform before the rows are averaged.
        finish = partial(self.feature.on_data_scale, scale=self.scale)
        if not self.integrated:
            values = against_stan.feature(replayer, self.outcome, wanted, finish, block)
        if values is None:
            raise _only_from_draws(self)
        is_gap = np.isnan(values).all(axis=0)
        if is_gap.all() or not np.isfinite(values[:, ~is_gap]).all():
            reason = f"In some draws this has no finite value for {self.title}"
            advice = "If these are draws of the prior, narrow it."
            if self.feature.name == "sd":
                reason = f"In some draws the tails of {self.title} are so heavy that it has no sd"
                advice = "For its spread, use the interval of fit.predict(rows).to_frame()."
            place = self.outcome.likelihoods[0].statement.location
            raise not_derived_error(self.fit.model.program, reason, place, advice)
        return values

    def _run(self, replayer: Replayer, block: int) -> Floats:
        if self.integrated:
            return integrated_means(self.integrated, replayer, self.outcome.name)
        if block > 1:  # Stan is quick when it has few numbers to write.
            replayed = replayer.run(Quantity.MEAN, block=block)
        else:
            replayed = against_stan.replay(replayer, [self.outcome], Quantity.MEAN)
        values, program = replayed.outcomes[self.outcome.name][:, 0], self.fit.model.program
        values /= block
        place = self.outcome.likelihoods[0].statement.location
        if complaint := replayed.complaint:
            reason = f"Stan could not compute the mean of {self.title}. It said: {complaint.reason}"
            raise not_derived_error(
                program, reason, complaint.location if replayer.model is self.fit.model else place
            )
        is_gap = np.isnan(values)
        if (is_gap.any(axis=0) != is_gap.all(axis=0)).any() or (is_gap.size and is_gap.all()):
            reason = f"In some draws the tails of {self.title} are so heavy that it has no mean"
            advice = 'Use the median: of="median", or the column q50 of fit.predict().summary().'
            raise not_derived_error(program, reason, place, advice)
        return values


def _only_from_draws(means: OutcomeMeans) -> StanError:
    option = "above=" if means.feature.name == "above" else f'of="{means.feature.name}"'
    reason = f"{option} has no exact formula for {means.title}, as the model gives it here"
    place = means.outcome.likelihoods[0].statement.location
    return not_derived_error(means.fit.model.program, reason, place, _FROM_DRAWS)


def cautions(fit: FitRecord) -> list[str]:
    """Return what has to be said of any result that rests on this fit."""
    is_failed = fit.checks.status == "fail"
    return ["The fit failed its checks, so do not trust this."] if is_failed else []


def as_the_user_wrote_it(fit: FitRecord, variable: str) -> str:
    """Return what an outcome holds, such as log(price), where Stan knows it only as y."""
    formula, recipe = fit.data.encoder.formula, fit.data.encoder.recipe(variable)
    if formula:
        return formula.outcome.replace("`", "")
    if recipe and isinstance(recipe.reading, Computed):
        return recipe.reading.typed.replace("`", "")
    return variable


def outcome_named(fit: FitRecord, var_name: str | None) -> Outcome:
    """Return the outcome with this name, or with none, the only one."""
    factors, formula = fit.samples.derived.factors, fit.data.encoder.formula
    require_understood(factors)
    outcomes = [outcome for outcome in factors.outcomes if not outcome.is_only_counted] or [
        *factors.outcomes
    ]
    names = {
        name: outcome for outcome in outcomes for name in (outcome.source, outcome.name) if name
    }
    names |= {formula.outcome: outcomes[0]} if formula else {}
    if var_name is None and len(outcomes) == 1:
        return outcomes[0]
    if var_name not in names:
        hint = did_you_mean(str(var_name), names) if var_name else ""
        raise StanError(f"Say which outcome is meant, with var_name=: {', '.join(names)}.{hint}")
    return names[var_name or ""]


def means_of(
    fit: FitRecord, var_name: str | None, of: object = "mean", above: object = None
) -> OutcomeMeans:
    """Return what computes an outcome's means or another feature, or raise if it cannot be had."""
    derived, outcome = fit.samples.derived, outcome_named(fit, var_name)
    means = OutcomeMeans(fit, outcome, None)
    labels = means.fitted_categories() if outcome.has_categories and above is not None else []
    feature = feature_for(outcome, labels, of, above)
    scale = derived.coverage(outcome).scale(outcome)
    can_go_back = scale and (scale.is_linear or feature.follows_any_transform)
    scale = scale if can_go_back and not derived.moved_rows(outcome) else None
    means = replace(means, scale=scale, feature=feature)
    if not means.is_mean and not outcome.has_categories:
        derived.require(outcome, Quantity.LOG_LIK, is_transformed_back=False)
        # The density reads every argument that the feature does, and Stan can compute it.
        if not against_stan.agrees_with_stan(derived.replayer, outcome, Quantity.LOG_LIK):
            raise _only_from_draws(means)
        return means
    derived.require(outcome, Quantity.MEAN, is_transformed_back=scale is not None)
    if outcome.has_categories:
        program, name = fit.model.program, outcome.name
        uses = stand_ins.depending_on(program, [name]) & read_by_model(derived.factors.graph)
        if (
            outcome.source != name
            or uses - {name}
            or stand_ins.data_needed(derived.factors, outcome, [name])
        ):
            reason = (
                f"The model uses {name} in other ways too, so its categories cannot be "
                "tried in turn"
            )
            raise not_derived_error(program, reason, outcome.likelihoods[0].statement.location)
    return means


def expected(
    fit: FitRecord,
    sources: Sequence[object],
    columns: Mapping[str, str | Sequence[str]],
    var_name: str | None = None,
    new_groups: bool = False,
    varying: bool = True,
    seed: int | None = None,
    of: object = "mean",
    above: object = None,
) -> Expectation:
    """Do the work of `Fit.expected`."""
    means = means_of(fit, var_name, of, above)
    basis, outcome = basis_for(fit, sources, columns, new_groups, varying, seed), means.outcome
    basis = with_own_values(fit, basis, bool(sources) and new_groups, seed, outcome.name)
    # A lagged or chained outcome is read like any other predictor.
    is_read = (
        reads_itself(fit.samples.derived.factors, outcome)
        or len(fit.samples.derived.factors.outcomes) > 1
    )
    is_read = is_read or any(
        likelihood.distribution and "{total}" in likelihood.distribution.traits.mean
        for likelihood in outcome.likelihoods
    )
    new = encode_new_rows(fit, basis, sources, columns, is_read, means.is_mean, means.unread_trials)
    run = means.run_for(basis, new) if sources else None
    replayer = fit.samples.derived.with_gaps_observed(run.replayer if run else basis.replayer)
    require_memory(replayer.n_draws * np.size(new.data.values.get(outcome.source, 1)), "That")
    values = means.compute(replayer)
    values = values.reshape(*fit.samples.shape, *values.shape[1:])
    labelled, data = label_source(fit.samples.derived, outcome, new.data)
    if means.is_by_category:
        parts = [
            shaping.labelled(category, labelled, data) for category in np.moveaxis(values, -1, 0)
        ]
        draws = xr.concat(parts, pd.Index(means.categories(len(parts)), name="category")).transpose(
            ..., "category"
        )
    else:
        draws = shaping.labelled(values, labelled, data)
    notes = [*means.notes, *basis.notes, *(run.notes if run else ())]
    draws = in_users_order(draws, data)
    if draws.isnull().any():
        notes.append("It is NaN for rows that the model block gives no distribution.")
    column = column_reader(fit, outcome, sources)
    return Expectation(draws.rename(means.title), data, "\n".join(notes), means.heading, column)
