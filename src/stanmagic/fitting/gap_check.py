"""Tests on the built model that each missing value has a distribution, before it is sampled."""

from dataclasses import replace

import numpy as np

from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData
from stanmagic.data.gaps import as_if_observed
from stanmagic.data.wording import shown_all
from stanmagic.derived import stand_ins
from stanmagic.derived.replay_runs import Replayer, not_derived_error, parameter_draws
from stanmagic.engine import Settings
from stanmagic.runtime import progress
from stanmagic.transforms.replay_outputs import Layer, Quantity


def require_distributions_for_gaps(
    model: CheckedModel, data: BoundData, settings: Settings
) -> None:
    """Raise if the model block passes over a missing value, as a series does over its first."""
    program, every = model.program, data.encoder.gaps
    values = stand_ins.completed_data(program, data.values)
    inits = settings.inits[:1] if isinstance(settings.inits, list) else None
    short = Settings(settings.seed, chains=1, iter_warmup=0, iter_sampling=1, max_treedepth=1)
    compiled = model.compiled(model.start_build(settings.threads_per_chain > 1))
    with progress.silenced():
        draws = compiled.start(values, replace(short, inits=inits)).wait().draws
    for gaps in (gaps for gaps in every if not gaps.is_predicted):
        own = values[gaps.name]
        values[gaps.name] = np.where(np.isnan(own), np.nanmedian(own), own)
    parameters = parameter_draws(program, draws, values)
    replayer = Replayer(model, as_if_observed(values, every), short, parameters)
    replayed = replayer.run(Quantity.CHECK)
    for gaps in () if replayed.complaint else every:
        outcome = next(o for o in replayer.factors.outcomes if gaps.name in (o.name, o.source))
        is_unused = np.isnan(replayed.outcomes[outcome.name][0, Layer.USE])
        if len(slots := data.values[gaps.slots][is_unused & (data.values[gaps.slots] > 0)]):
            rows = shown_all([data.labels[gaps.count][slot - 1] for slot in slots])
            raise not_derived_error(
                program,
                f"{gaps.name} is missing at {rows}, where the model gives it no distribution, so "
                "that cannot be imputed",
                outcome.likelihoods[0].statement.location,
                "Give that value a distribution too. If it starts a series, you can instead begin "
                "the data at the first value that was observed.",
            )
