"""Adds draws to a fit's chains, from where they stopped."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stanmagic import options
from stanmagic.derived import stand_ins
from stanmagic.diagnostics.rerun import rerun_line
from stanmagic.draws import labelling
from stanmagic.engine import METHODS, ChainState, RunResult, count_by_kind
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.experiments import with_experiments
from stanmagic.fitting.in_progress import FitInProgress
from stanmagic.fitting.new_fit import (
    arranged_like,
    has_own_switch,
    make_record,
    require_room_for,
    roles_of,
)
from stanmagic.fitting.starts import draw_as_inits
from stanmagic.fitting.user_quantities import lost_quantities, with_quantities_of
from stanmagic.samplers import sampler_for

_WARMED_AGAIN = (
    "The first {:,} draws of each chain came with no record of the sampler's tuning, so the chains "
    "were warmed up again before the rest."
)


def require_extendable(fit: FitRecord, draws: Any) -> None:
    """Raise unless the fit's chains can go on for so many draws."""
    options.require_valid({"draws": options.RUN["iter_sampling"]}, {"draws": draws})
    settings, (chains, length) = fit.settings, fit.samples.shape
    if not settings.has_chains:
        raise StanError(
            f"This fit is by {METHODS[settings.method]}, which has no chains to extend. To sample "
            "from where it ended, fit again with inits set to this fit."
        )
    if fit.run.origin.prior_only and not has_own_switch(fit.model, fit.data):
        line = rerun_line(fit.samples, {"iter_sampling": (length + int(draws)) * settings.thin})
        raise StanError(f"Draws from the prior cannot be extended. Ask for more of them:\n{line}")
    if chains < settings.chains:
        raise StanError(
            f"Only {chains} of this run's {settings.chains} chains had draws to keep, and the "
            "others may have found something that these missed. Fit it again."
        )


def extend(fit: FitRecord, draws: int, name: str, in_progress: FitInProgress) -> FitRecord:
    """Return a fit with `draws` more in each chain. `name` is what the user calls it."""
    (chains, length), thin = fit.samples.shape, fit.settings.thin
    settings = replace(fit.settings, iter_sampling=(length + draws) * thin)
    require_room_for(fit.model, fit.data, settings)
    data, origin = fit.data, fit.run.origin.renamed(name, iter_sampling=settings.iter_sampling)
    if not fit.tunings and fit.run.iter_warmup and fit.samples.is_markov:
        data = replace(data, notes=(*data.notes, _WARMED_AGAIN.format(length)))
    states = [
        ChainState(
            draw_as_inits(fit.samples, chain, -1), fit.tunings[chain] if fit.tunings else None
        )
        for chain in range(chains)
    ]
    assemble = partial(make_record, fit.model, data, roles_of(fit), origin, settings=settings)

    def label(more: RunResult, only_drawn: bool = False) -> FitRecord:
        if only_drawn or more.shape[0] < chains:
            return arranged_like(fit, assemble(more, only_drawn=only_drawn))
        return arranged_like(fit, assemble(_joined(fit, more)))

    run = sampler_for(fit.model, data.values, settings).resume(
        stand_ins.completed_data(fit.model.program, data.values),
        replace(settings, iter_sampling=draws * thin),
        states,
        length,
    )
    longer = with_quantities_of(fit, with_experiments(in_progress.wait_for(run, label)))
    if lost := lost_quantities(fit, longer):
        return replace(longer, data=replace(data, notes=(*data.notes, lost)))
    return longer


def _joined(fit: FitRecord, more: RunResult) -> RunResult:
    """Return the fit's draws followed by the new ones."""
    samples, before, after = fit.samples, fit.log, more.log
    draws = {
        name: np.concatenate([samples.variables[labelling.stored_name(name)].values, new], axis=1)
        for name, new in more.draws.items()
        if labelling.stored_name(name) in samples.variables  # A prior's fit leaves some out.
    }
    stats = {
        name: np.concatenate([old, new], axis=1)
        for name, new in more.stats.items()
        if (old := samples.stat(name)) is not None
    }
    log = replace(
        after,
        printed=before.printed or after.printed,  # The first lines are the ones that are kept.
        complaints=count_by_kind([*before.complaints, *after.complaints]),
        seconds=before.seconds + after.seconds,
        warmup=fit.run.warmup,
    )
    return RunResult(draws, stats, log, more.tunings)
