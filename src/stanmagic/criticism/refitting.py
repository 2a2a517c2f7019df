"""Fits the model again without some rows, and scores how it predicts them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.checked_model import CheckedModel
from stanmagic.criticism.refit_layout import Places, Target
from stanmagic.data import BoundData, variations
from stanmagic.data.encoding import NewRows
from stanmagic.data.rebinding import fixed_sizes
from stanmagic.derived.replay_runs import Replayed, Replayer, refusal
from stanmagic.draws.roles import Roles
from stanmagic.draws.run_info import Origin
from stanmagic.draws.samples import Patterns
from stanmagic.engine import Settings
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.sampling import make_record
from stanmagic.prediction.group_effects import require_same_for_fitted_rows, with_new_members
from stanmagic.prediction.new_rows import Basis, basis_of, prepared
from stanmagic.runtime import progress
from stanmagic.runtime.cancellation import Cancelled
from stanmagic.stats.averages import log_mean_exp
from stanmagic.transforms.replay_outputs import Layer, Quantity


@dataclass(frozen=True)
class Scored:
    """What a refit made of the rows that it did not see."""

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
    targets: Sequence[Target]
    has_cores: bool  # To run its chains at once.

    def prepare(self) -> None:
        self._compiled = self.model.compiled(
            self.model.start_build(self.settings.threads_per_chain > 1)
        )

    def run(self, number: int, /) -> Scored:
        held = self.folds[number]
        kept = np.setdiff1d(np.arange(self.data.values[self.size]), held)
        rng = np.random.default_rng([self.settings.seed, number])
        seed, later_seed = rng.integers(2**31, size=2).tolist()
        try:
            with progress.silenced():
                fit = self._fit(kept, seed)
                elpd = self._scored(fit, kept, held, later_seed)
        except (StanError, Cancelled) as error:
            return Scored({}, error=str(error) or "It was stopped.")
        return Scored(
            elpd, tuple(each.title for each in fit.checks.results if each.status == "fail")
        )

    def _fit(self, kept: Places, seed: int) -> FitRecord:
        program, settings = self.model.program, replace(self.settings, seed=seed)
        data = variations.subset(program, self.data, self.size, kept)
        if self.size in fixed_sizes(program, self.data):
            settings = replace(settings, inits=None)  # They would be of the wrong size.
        result = self._compiled.start(data.values, settings, one_of_many=not self.has_cores).wait()
        fit = make_record(self.model, data, self.roles, Origin(), result, settings)
        return replace(fit, omit=self.omit)

    def _scored(
        self, fit: FitRecord, kept: Places, held: Places, seed: int
    ) -> dict[str, tuple[Floats, Floats]]:
        program, rows = self.model.program, slice(None)
        if self.size in fixed_sizes(program, self.data):
            # Each row has parameters of its own, so those left out are drawn as new groups are.
            data = variations.subset(program, self.data, self.size, np.concatenate([kept, held]))
            replayer, rows = with_new_members(fit, data, seed), slice(len(kept), None)
            require_same_for_fitted_rows(fit, replayer)
        else:
            data = variations.subset(program, self.data, self.size, held)
            replayer = held_out(basis_of(fit.samples.derived), data, self.targets)
        scores = {}
        for target in self.targets:
            if target.seen is None:
                values = _checked(replayer.run(None, seed)).own[target.name][:, rows]
            else:
                values = self._derived(fit, replayer, data, target, held, rows)
            scores[target.name] = log_mean_exp(
                values.reshape(*fit.samples.shape, *values.shape[1:])
            )
        return scores

    def _derived(
        self,
        fit: FitRecord,
        replayer: Replayer,
        data: BoundData,
        target: Target,
        held: Places,
        rows: slice,
    ) -> Floats:
        derived = fit.samples.derived
        outcome = next(each for each in derived.factors.outcomes if each.name == target.name)
        coverage = derived.coverage(outcome)
        values = _checked(replayer.run(Quantity.LOG_LIK)).outcomes[outcome.name][:, 0][:, rows]
        values = values if target.counts is None else values / target.counts[held]
        scale = coverage.scale(outcome)
        if scale and target.jacobian is not None:
            # This fit may have standardised the outcome by other numbers than the whole one did.
            own = scale.forward(data.values[outcome.source][rows])[1]
            return values + np.where(
                np.isnan(target.jacobian[held]), 0, own - target.jacobian[held]
            )
        seen = (
            replayer.at(slice(1)).run(Quantity.SURVEY).outcomes[outcome.name][0, Layer.SEEN][rows]
        )
        if target.seen is None or not np.allclose(seen, target.seen[held], equal_nan=True):
            reason = f"{outcome.name} comes out otherwise when rows are left out"
            raise refusal(self.model.program, reason, outcome.likelihoods[0].statement.location)
        return values


def held_out(basis: Basis, data: BoundData, targets: Sequence[Target]) -> Replayer:
    """Raises unless each row's density is its own, whatever other rows there are."""
    keys = [(each.name, Quantity.LOG_LIK) for each in targets if each.seen is not None]
    ready = prepared(basis, NewRows(data, frozenset()), keys, with_own=not keys)
    for error in ready.plan.why_not.values():
        raise error
    for name in (each.name for each in targets if not keys and each.name not in ready.plan.own):
        raise StanError(
            f"{name} cannot be computed for rows that a fit has not seen. Put it in generated "
            "quantities."
        )
    return ready.replayer


def _checked(replayed: Replayed) -> Replayed:
    if complaint := replayed.complaint:
        raise StanError(f"For the rows that were left out, Stan said: {complaint.reason}")
    return replayed
