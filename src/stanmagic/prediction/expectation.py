"""The outcome's mean, for each row and draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.outcomes import read_by_model
from stanmagic.analysis.series import reads_itself
from stanmagic.arrays import Floats
from stanmagic.data import BoundData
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
from stanmagic.docstrings import with_parameters
from stanmagic.draws.labelling import in_users_order
from stanmagic.engine import require_memory
from stanmagic.errors import StanError, did_you_mean
from stanmagic.fit_record import FitRecord
from stanmagic.prediction.group_effects import basis_for
from stanmagic.prediction.new_rows import (
    PredictionBasis,
    PreparedRun,
    encode_new_rows,
    run_for,
)
from stanmagic.prediction.own_values import with_own_values
from stanmagic.prediction.tables import frame_by_row
from stanmagic.presentation import HasHtml
from stanmagic.stats.row_draws import RowDraws, Rows
from stanmagic.transforms.replay_outputs import Quantity

_MOST_CATEGORIES = 200


@dataclass(frozen=True, eq=False, repr=False)
class Expectation(HasHtml):
    """The outcome's mean in each row, as `Fit.expected` returns it.

    Attributes
    ----------
    draws : xarray.DataArray
        The mean as (chain, draw, row). For categories, a last axis has the probability of each.
    data : BoundData
        The rows, as Stan got them.
    messages : str
        Cautions and notes, one to a line.
    """

    draws: xr.DataArray
    data: BoundData
    messages: str

    @with_parameters()
    def to_frame(self, prob: float | None = None) -> pd.DataFrame:
        """Summarise the expected outcome of each row.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower` and `upper`, under the index of the rows.

        Examples
        --------
        >>> fit.expected(df).to_frame(prob=0.95)
        """
        return frame_by_row(self.draws, self.data, prob)

    def __repr__(self) -> str:
        return f"Expected {self.draws.name}:\n{self.to_frame()!r}\n{self.messages}".rstrip()


@dataclass(frozen=True, eq=False)
class OutcomeMeans:
    """Computes the mean of one outcome of a fit, for each row and draw."""

    fit: FitRecord
    outcome: Outcome
    scale: Scale | None  # Takes a mean back to the scale of the data, if that is linear.
    integrated: RowParameter | None = None  # One that each row's mean is averaged over.

    @property
    def title(self) -> str:
        """The name to show for what the mean is of."""
        outcome = self.outcome
        name = as_the_user_wrote_it(self.fit, outcome.source if self.scale else outcome.name)
        return f"transformed {name}" if not self.scale and outcome.likelihoods[0].steps else name

    @property
    def notes(self) -> list[str]:
        notes = cautions(self.fit)
        if self.outcome.steps and self.outcome.source and not self.scale:
            notes.append(f"This is the mean of {self.title}, and not of {self.outcome.source}.")
        if self.fit.samples.derived.coverage(self.outcome).censoring.any():
            notes.append("This is the mean with no censoring.")
        return notes

    def run_for(self, basis: PredictionBasis, new: NewRows) -> PreparedRun:
        """Return a run for new rows, or raise unless each row's mean depends on it alone."""
        require_rows_in_place(self.fit.samples.derived, self.outcome)
        # Each category is tried in the outcome's place, so like a replicate, it needs no outcome.
        quantity = Quantity.REPLICATE if self.outcome.has_categories else Quantity.MEAN
        return run_for(basis, new, (self.outcome.name, quantity))

    def compute(self, replayer: Replayer, block: int = 1) -> Floats:
        """Return the means as (draw, ...), and then any categories.

        Each `block` of rows is averaged.
        """
        if not self.outcome.has_categories:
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
        return np.stack(chances, axis=-1)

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

    @property
    def _labels(self) -> list[Any]:
        recipe = self.fit.data.encoder.recipe(self.outcome.name)
        return path_labels(recipe.groups) if recipe and recipe.groups else []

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
            advice = "Use the median instead: it is the column q50 of fit.predict().summary()."
            raise not_derived_error(program, reason, place, advice)
        return values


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


def means_of(fit: FitRecord, var_name: str | None) -> OutcomeMeans:
    """Return what computes an outcome's means, or raise if they cannot be derived."""
    derived, outcome = fit.samples.derived, outcome_named(fit, var_name)
    scale = derived.coverage(outcome).scale(outcome)
    scale = scale if scale and scale.is_linear and not derived.moved_rows(outcome) else None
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
    return OutcomeMeans(fit, outcome, scale)


def expected(
    fit: FitRecord,
    sources: Sequence[object],
    columns: Mapping[str, str | Sequence[str]],
    var_name: str | None = None,
    new_groups: bool = False,
    varying: bool = True,
    seed: int | None = None,
) -> Expectation:
    """Do the work of `Fit.expected`."""
    means = means_of(fit, var_name)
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
    new = encode_new_rows(fit, basis, sources, columns, read_outcomes=is_read, for_means=True)
    run = means.run_for(basis, new) if sources else None
    replayer = fit.samples.derived.with_gaps_observed(run.replayer if run else basis.replayer)
    require_memory(replayer.n_draws * np.size(new.data.values.get(outcome.source, 1)), "That")
    values = means.compute(replayer)
    values = values.reshape(*fit.samples.shape, *values.shape[1:])
    labelled, data = label_source(fit.samples.derived, outcome, new.data)
    if outcome.has_categories:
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
    return Expectation(draws.rename(means.title), data, "\n".join(notes))
