"""Checks that probabilities written by hand, and a mixture's weights, add up to 1."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stanmagic.analysis.factors import (
    EnumeratedLikelihood,
    Likelihood,
    MixtureLikelihood,
    PlainLikelihood,
)
from stanmagic.derived.replay_runs import Replayer, by_hand, refusal
from stanmagic.engine import Arrays
from stanmagic.errors import SamplingError
from stanmagic.lang import Location
from stanmagic.transforms.replay_outputs import Layer, Quantity, read_total_mass

_NEGLIGIBLE = np.log(1e-6)
_DECLARE = "If the outcome can be every whole number between two bounds, declare those bounds"


class _Failure(NamedTuple):
    reason: str
    place: Location | None
    is_over_one: bool = False


def is_added_up(likelihood: Likelihood) -> bool:
    """Whether its draws and mean come from its probabilities, or from weights."""
    law = likelihood.distribution
    is_own_or_cut = bool(law and law.is_discrete and (law.is_user_defined or law.is_truncated))
    if isinstance(likelihood, PlainLikelihood):
        return is_own_or_cut
    return isinstance(likelihood, EnumeratedLikelihood | MixtureLikelihood)


def lowest_value(replayer: Replayer, layers: Arrays, is_prior: bool) -> tuple[int, str]:
    """Where counting starts, and why a user's density could not be added up, if it could not.

    `layers` are a survey's, at the same draws. Raises if the terms are no distribution at all.
    """
    every = [each for outcome in replayer.factors.outcomes for each in outcome.likelihoods]
    added = [each for each in every if is_added_up(each)]
    failure = _failure(replayer, layers, is_prior, added[0]) if added else None
    if failure is None:
        return 0, ""
    if _failure(replace(replayer, first=1), layers, is_prior, added[0]) is None:
        return 1, ""
    program = replayer.model.program
    error = refusal(program, failure.reason, failure.place, by_hand(program))
    if failure.is_over_one or any(not isinstance(each, PlainLikelihood) for each in added):
        raise error
    return 0, str(error)


def _failure(
    replayer: Replayer, layers: Arrays, is_prior: bool, suspect: Likelihood
) -> _Failure | None:
    trying = "Trying each value of an observation in turn, Stan"
    try:
        replayed = replayer.run(Quantity.LAST_VALUE)
    except SamplingError:  # An index out of range ends the run.
        return _Failure(f"{trying} stopped. {_DECLARE}", suspect.statement.location)
    complaint, count = replayed.complaint, sum(each.count for each in replayed.log.complaints)
    # A wide prior has draws whose counts are too large to add up.
    if complaint and not (is_prior and count < replayer.n_draws):
        if (total := read_total_mass(complaint.reason)) is None:
            return _Failure(f"{trying} said: {complaint.reason}", complaint.location)
        return _Failure(f"{complaint.reason}, and not to 1", complaint.location, not total < 1)
    for outcome in replayer.factors.outcomes:
        last, own = replayed.outcomes[outcome.name][:, 0], layers[outcome.name]
        declared = replayer.factors.graph.symbols[outcome.name].type
        first = -np.inf if declared and declared.lower else replayer.first
        is_outside = (own[:, Layer.SEEN] > last) | ((own[:, Layer.SEEN] < first) & ~np.isnan(last))
        if (is_outside & (own[:, 0] > _NEGLIGIBLE)).any():
            reason = f"The probabilities add up to 1 without all the values that {outcome.name} has"
            return _Failure(
                f"{reason}. {_DECLARE}", outcome.likelihoods[0].statement.location, True
            )
    return None
