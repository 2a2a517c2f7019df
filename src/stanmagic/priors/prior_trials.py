"""Tries other numbers in a fit's priors. The fit itself is left as it is."""

from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData
from stanmagic.derived.derived_cache import DerivedCache
from stanmagic.derived.replicate_choice import replicate_names
from stanmagic.diagnostics.approximation import K_FAILS, smoothed_weights
from stanmagic.draws.run_info import Origin
from stanmagic.draws.samples import Samples
from stanmagic.engine import Settings
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.new_fit import refit_like
from stanmagic.fitting.prior_sampling import require_proper_prior
from stanmagic.lang.distributions import distribution
from stanmagic.priors.prior_numbers import PriorNumber, with_numbers
from stanmagic.runtime import cancellation, threads

_SLOW = 1.0  # Seconds of sampling, past which a preview is worth its own cost.
_PATIENCE = 0.3  # Seconds that a finished posterior waits for the prior's draws.
_MOST_NUMBERS = 200_000  # In the prior's replicates.


@dataclass(frozen=True, eq=False)
class PriorTrial:
    """What is known so far about a fit under other priors.

    `waiting` says what is still running, and is empty in the last stage.
    """

    original: FitRecord
    stated: Samples  # Its program and data hold the priors that are being tried.
    is_changed: bool = False
    posterior: Samples | None = None  # The posterior under those priors, if they are changed.
    is_preview: bool = False
    prior: FitRecord | None = None
    notes: tuple[str, ...] = ()
    warning: str = ""
    waiting: str = ""


class PriorTrials:
    """Refits one fit under other priors, and draws from those priors."""

    def __init__(self, fit: FitRecord) -> None:
        self.fit = fit

    @property
    def untouched(self) -> PriorTrial:
        """The trial with the fit's own priors, for which nothing is run."""
        return PriorTrial(self.fit, self.fit.samples)

    def stages(self, changes: Mapping[PriorNumber, float]) -> Iterator[PriorTrial]:
        """Yield the trial as its parts arrive: any preview, the refit, and the prior's draws."""
        fit = self.fit
        model, data = with_numbers(fit, changes)
        trial = PriorTrial(fit, Samples(fit.tree, model.program, data, fit.run), bool(changes))
        with suppress(StanError):  # Here, so that the other thread finds it done.
            fit.samples.derived.density_check()
        prior = threads.start(partial(self._prior, model, data), "stan prior")
        if changes:
            if fit.log.seconds > _SLOW:
                yield self._previewed(trial, model, data, changes)
            trial = self._refitted(trial, model, data)
        if wait([prior], _PATIENCE).not_done:
            yield replace(trial, waiting="Drawing from the prior. The first time needs a build.")
            while wait([prior], _PATIENCE).not_done:
                cancellation.check()
        try:
            drawn = prior.result()
        except StanError as error:
            reason = str(error).partition("\n")[0].rstrip(":.")
            yield replace(trial, notes=(f"Nothing is drawn from the prior. {reason}.",))
        else:
            rough = "The prior was hard to sample, so its draws are rough."
            yield replace(trial, prior=drawn, notes=() if drawn.checks.ok else (rough,))

    def _refitted(self, trial: PriorTrial, model: CheckedModel, data: BoundData) -> PriorTrial:
        try:
            refit = refit_like(self.fit, model, data, self.fit.settings, Origin())
        except StanError as error:
            return replace(trial, warning=f"With these priors there is no fit. {error}")
        troubles = [check for check in refit.checks.results if check.is_trouble]
        failed = ", ".join(check.title for check in troubles if check.name != "prior")
        warnings = [f"This refit fails its checks, so do not trust it: {failed}."] if failed else []
        warnings += [check.message for check in troubles if check.name == "prior"]
        return replace(trial, posterior=refit.samples, warning=" ".join(warnings))

    def _previewed(
        self,
        trial: PriorTrial,
        model: CheckedModel,
        data: BoundData,
        changes: Mapping[PriorNumber, float],
    ) -> PriorTrial:
        """Return a preview: the fit's draws, reweighted from the old priors to the new."""
        waiting = replace(trial, waiting="Fitting again. These priors are too far off to preview.")
        # Reweighting cannot put draws beyond the limits of the old prior.
        if any(distribution(number.family).has_moving_limits for number in changes):
            return waiting
        derived = self.fit.samples.derived
        try:
            before = sum(term.values.ravel() for term in derived.log_prior().values())
            replayer = replace(derived.replayer, model=model, values=data.values)
            after = sum(replayer.prior_terms().values())
        except StanError:
            return replace(trial, waiting="Fitting again.")
        weights, k = smoothed_weights(np.asarray(after - before))
        if not k <= K_FAILS:
            return waiting
        words = (
            f"A preview, from reweighting the draws (Pareto k {k:.2f}). The real fit is running."
        )
        return replace(trial, posterior=self._resampled(weights), is_preview=True, waiting=words)

    def _resampled(self, weights: np.ndarray) -> Samples:
        evenly = (np.arange(len(weights)) + 0.5) / len(weights)
        chosen = np.searchsorted(np.cumsum(weights), evenly).clip(max=len(weights) - 1)
        chain, draw = (
            xr.DataArray(places, dims="sample")
            for places in np.unravel_index(chosen, self.fit.samples.shape)
        )
        posterior = self.fit.tree["posterior"].to_dataset().isel(chain=chain, draw=draw)
        return Samples(xr.DataTree.from_dict({"posterior": posterior}))

    def _prior(self, model: CheckedModel, data: BoundData) -> FitRecord:
        """Return draws from the prior alone."""
        fit, derived = self.fit, self.fit.samples.derived
        rows = sum(
            np.size(data.values.get(outcome.source, 1)) for outcome in derived.factors.outcomes
        )
        count = int(np.clip(_MOST_NUMBERS // max(1, rows), 200, 1000))
        settings = Settings(fit.seed, chains=1, iter_warmup=400, iter_sampling=count)
        if formula := data.encoder.formula:  # Its own switch needs no other build.
            formula.require_proper_priors()
            changed = {name: 0 * data.values[name] + x for name, x in formula.values_for_prior}
            data = replace(data, values=data.values | changed)
        else:
            require_proper_prior(model.program, ())
        origin = Origin(prior_only=not data.encoder.formula)
        drawn = refit_like(fit, model, data, settings, origin)
        drawn = replace(drawn, derived_cache=DerivedCache(fit.derived_cache.check))
        for name in replicate_names(drawn.samples)[:1]:
            with suppress(StanError):  # The plot gives the reason.
                drawn.samples.variable(name)
        return drawn
