"""Fits the model again without some rows, and scores how it predicts them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.checked_model import CheckedModel
from stanmagic.criticism.refit_layout import Places, RefitTarget
from stanmagic.data import BoundData, variations
from stanmagic.data.encoding import NewRows
from stanmagic.data.gaps import renumbered, with_new_gaps
from stanmagic.data.rebinding import fixed_sizes
from stanmagic.data.reshaping.reshaped_rows import some_ragged_rows
from stanmagic.derived.replay_runs import Replayer, ReplayOutput, not_derived_error
from stanmagic.draws.roles import Roles
from stanmagic.draws.run_info import Origin
from stanmagic.draws.samples import Patterns
from stanmagic.engine import Settings
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.new_fit import make_record
from stanmagic.prediction.group_effects import (
    require_same_for_fitted_rows,
    with_members_drawn,
    with_new_members,
)
from stanmagic.prediction.new_rows import PredictionBasis, basis_of, prepare_run
from stanmagic.runtime import progress
from stanmagic.runtime.cancellation import Cancelled
from stanmagic.samplers import sampler_for
from stanmagic.stats.averages import log_mean_exp
from stanmagic.transforms.replay_outputs import Layer, Quantity


@dataclass(frozen=True)
class RefitScores:
    """How well a refit predicted the rows that it did not see, or why it failed."""

    # By outcome, or by the program's own log_lik: each row's elpd, and its Monte Carlo error.
    elpd: dict[str, tuple[Floats, Floats]]
    failed_checks: tuple[str, ...] = ()
    error: str = ""


@dataclass(eq=False)
class RefitJob:
    """A job for `engine.many`, whose tasks are the folds."""

    model: CheckedModel
    data: BoundData
    settings: Settings  # Its seed is the run's.
    roles: Roles
    omit: Patterns
    size: str
    folds: Sequence[Places]
    targets: Sequence[RefitTarget]
    has_cores: bool  # Whether there are cores to run its chains side by side.

    def prepare(self) -> None:
        self._sampler = sampler_for(self.model, self.data.values, self.settings)

    def run(self, number: int, /) -> RefitScores:
        left_out = self.folds[number]
        training = np.setdiff1d(np.arange(self.data.values[self.size]), left_out)
        rng = np.random.default_rng([self.settings.seed, number])
        seed, later_seed = rng.integers(2**31, size=2).tolist()
        try:
            with progress.silenced():
                fit = self._fit(training, seed)
                elpd = self._scores(fit, training, left_out, later_seed)
        except (StanError, Cancelled) as error:
            return RefitScores({}, error=str(error) or "It was stopped.")
        return RefitScores(
            elpd, tuple(check.title for check in fit.checks.results if check.status == "fail")
        )

    def _fit(self, training: Places, seed: int) -> FitRecord:
        program, settings = self.model.program, replace(self.settings, seed=seed)
        data = self._rows(training)
        if self.size in fixed_sizes(program, self.data) or data.encoder.gaps:
            settings = replace(settings, inits=None)  # They would be of the wrong size.
        result = self._sampler.start(data.values, settings, one_of_many=not self.has_cores).wait()
        fit = make_record(self.model, data, self.roles, Origin(), result, settings)
        return replace(fit, omit=self.omit)

    def _rows(self, places: Places) -> BoundData:
        program, ragged = self.model.program, self.data.encoder.ragged
        if ragged and ragged.size == self.size:
            return renumbered(some_ragged_rows(program, self.data, ragged, places))
        return renumbered(variations.subset(program, self.data, self.size, places))

    def _scores(
        self, fit: FitRecord, training: Places, left_out: Places, seed: int
    ) -> dict[str, tuple[Floats, Floats]]:
        """Return each target's elpd and Monte Carlo error for the rows that were left out."""
        program, basis = self.model.program, basis_of(fit.samples.derived)
        rows: slice | Places = slice(None)
        if self.size in fixed_sizes(program, self.data):
            # Each row has parameters of its own, so those left out are drawn as new groups are.
            data = self._rows(np.concatenate([training, left_out]))
            replayer, rows = with_new_members(fit, data, seed), slice(len(training), None)
            require_same_for_fitted_rows(fit, replayer)
        else:
            if self.data.encoder.ragged:  # A group cannot be empty, so all the rows are scored.
                data, rows = self.data, left_out
            else:
                data = variations.subset(program, self.data, self.size, left_out)
            data = with_new_gaps(data, fit.data)
            replayer = held_out_replayer(basis, data, self.targets)
            replayer = with_members_drawn(replayer, fit.data.values, seed)
        scores = {}
        for target in self.targets:
            if target.seen is None:
                values = _without_complaint(replayer.run(None, seed)).generated[target.name][
                    :, rows
                ]
            else:
                values = self._derived_densities(fit, replayer, data, target, left_out, rows)
            scores[target.name] = log_mean_exp(
                values.reshape(*fit.samples.shape, *values.shape[1:])
            )
        return scores

    def _derived_densities(
        self,
        fit: FitRecord,
        replayer: Replayer,
        data: BoundData,
        target: RefitTarget,
        left_out: Places,
        rows: slice | Places,
    ) -> Floats:
        """Return the left-out rows' derived log densities, on the scale of the whole fit's."""
        derived = fit.samples.derived
        outcome = next(
            candidate for candidate in derived.factors.outcomes if candidate.name == target.name
        )
        coverage = derived.coverage(outcome)
        values = _without_complaint(replayer.run(Quantity.LOG_LIK)).outcomes[outcome.name][:, 0][
            :, rows
        ]
        values = values if target.counts is None else values / target.counts[left_out]
        scale = coverage.scale(outcome)
        if scale and target.jacobian is not None:
            # This fit may have standardised the outcome by other numbers than the whole one did.
            jacobian = scale.forward(data.values[outcome.source][rows])[1]
            return values + np.where(
                np.isnan(target.jacobian[left_out]), 0, jacobian - target.jacobian[left_out]
            )
        seen = (
            replayer.at(slice(1)).run(Quantity.CHECK).outcomes[outcome.name][0, Layer.VALUE][rows]
        )
        if target.seen is None or not np.allclose(seen, target.seen[left_out], equal_nan=True):
            reason = f"{outcome.name} comes out otherwise when rows are left out"
            raise not_derived_error(
                self.model.program, reason, outcome.likelihoods[0].statement.location
            )
        return values


def held_out_replayer(
    basis: PredictionBasis, data: BoundData, targets: Sequence[RefitTarget]
) -> Replayer:
    """Return a replayer for rows that a fit has not seen.

    Raise unless each row's density is its own, whatever other rows there are.
    """
    keys = [(target.name, Quantity.LOG_LIK) for target in targets if target.seen is not None]
    run = prepare_run(basis, NewRows(data, frozenset()), keys, with_own=not keys)
    for error in run.plan.why_not.values():
        raise error
    for name in (target.name for target in targets if not keys and target.name not in run.plan.own):
        raise StanError(
            f"{name} cannot be computed for rows that a fit has not seen. Put it in generated "
            "quantities."
        )
    return run.replayer


def _without_complaint(replayed: ReplayOutput) -> ReplayOutput:
    if complaint := replayed.complaint:
        raise StanError(f"For the rows that were left out, Stan said: {complaint.reason}")
    return replayed
