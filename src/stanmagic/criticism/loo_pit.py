"""Where each observation falls among its own leave-one-out predictions."""

import math
from functools import partial

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.criticism.integrated_densities import integrated_densities, replicates_to_match
from stanmagic.criticism.pointwise import chosen_log_liks, pointwise_densities
from stanmagic.derived.fit_samples import derived_of
from stanmagic.derived.replicate_choice import derivable_replicates
from stanmagic.derived.replicates import NO_WEIGHTS, one_step_replicates
from stanmagic.draws.samples import Samples
from stanmagic.errors import StanError
from stanmagic.stats import psis
from stanmagic.stats.row_draws import RowDraws, Rows

_MOST_OBSERVATIONS = 10_000_000


def loo_pit(
    samples: Samples, var_name: str | None, seed: int = 0
) -> tuple[Floats, str, tuple[str, ...]]:
    """Return each observation's LOO-PIT value, the outcome's name, and notes.

    The values are uniform if the predictions are calibrated.
    """
    derived, variables = derived_of(samples), chosen_log_liks(samples, var_name)
    if len(variables) > 1:
        raise StanError(
            "Say which outcome is meant, with var_name=: "
            f"{', '.join(o.outcome.name for o in variables)}."
        )
    densities = pointwise_densities(samples, var_name)
    names = [o.outcome.source or o.outcome.name for o in variables]
    if derived and (agreed := derived.agreement(densities.name)) and len(agreed.outcomes) == 1:
        names = [o.source or o.name for o in derived.factors.outcomes if o.name in agreed.outcomes]
    elif not names and len(samples.group("observed_data")) != 1:
        raise StanError(f"It is not known which outcome {densities.name} is the density of.")
    replicated, drawn = one_step_replicates(samples, next(iter(names), None))
    if not densities.is_in_row_order and not variables:
        is_derivable = derived and derived.agreement(densities.name)
        advice = " Delete every log_lik from the program, and the right one is derived."
        raise StanError(
            f"{densities.name} may not be in the order of the replicates."
            + (advice if is_derivable else "")
        )
    if (
        replicated.observed is None
        or replicated.censoring is not None
        or (drawn.n_rows, drawn.n_draws) != (len(densities.rows), math.prod(samples.shape))
    ):
        raise StanError(
            "LOO-PIT needs one replicate and one density for each uncensored value of "
            f"{replicated.title}."
        )
    if densities.counts is not None and densities.counts.sum() > _MOST_OBSERVATIONS:
        raise StanError(f"The weights add up to over {_MOST_OBSERVATIONS:,}, the limit of LOO-PIT.")
    parts, done = list[Floats](), 0
    pieces, variable = densities.pieces(), derivable_replicates(samples).get(replicated.name)
    integrated = integrated_densities(samples, var_name)
    if derived and variable and integrated:
        afresh = replicates_to_match(derived, variable, integrated, seed)
        if afresh is not None:
            pieces, drawn = [RowDraws.of(integrated.values)], RowDraws.of(afresh)
    for piece in pieces:
        parts += piece.map(partial(_chances, drawn, replicated.observed, done), "LOO-PIT")
        done += piece.n_rows
    counts = 1 if densities.counts is None else densities.counts.astype(int)
    below, tied, k = np.hstack(parts)
    below, tied, n_high = below.repeat(counts), tied.repeat(counts), (k > psis.GOOD_K).sum()
    # Ties are broken at random, or counts would never look uniform.
    values = below + np.random.default_rng(seed).random(len(tied)) * tied
    notes = [f"Rough, with a high Pareto k: {n_high:,} of the rows."] if n_high else []
    notes += [note for note in replicated.notes if densities.counts is None or note != NO_WEIGHTS]
    return (
        np.clip(values, 0, 1),
        replicated.title,
        (*filter(None, [densities.disagreement]), *notes),
    )


def _chances(drawn: RowDraws, observed: Floats, start: int, rows: Rows, log_lik: Floats) -> Floats:
    """Return each row's chance of a value under the observed one, and equal to it, and its k."""
    weights, k = psis.importance_weights(-log_lik)
    draws, seen = drawn.read(start + rows), observed[start + rows, None]
    return np.array([(weights * (draws < seen)).sum(1), (weights * (draws == seen)).sum(1), k])
