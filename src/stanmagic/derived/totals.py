"""Checks that probabilities written by hand, and a mixture's weights, add up to 1."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stanmagic.analysis import Graph
from stanmagic.analysis.factors import (
    EnumeratedLikelihood,
    HurdleLikelihood,
    Likelihood,
    MixtureLikelihood,
    PlainLikelihood,
)
from stanmagic.derived.replay_runs import Replayer, do_it_yourself_advice, not_derived_error
from stanmagic.engine import Arrays
from stanmagic.errors import SamplingError
from stanmagic.lang import Location
from stanmagic.transforms.replay_outputs import Layer, Quantity, read_total_mass

_NEGLIGIBLE = np.log(1e-6)
_DECLARE_BOUNDS = (
    "If the outcome can be every whole number between two bounds, declare those bounds"
)


class _SumFailure(NamedTuple):
    """The reason why a distribution's probabilities could not be added up to 1."""

    reason: str
    place: Location | None
    is_over_one: bool = False


def is_added_up(graph: Graph, likelihood: Likelihood) -> bool:
    """Return whether its draws and mean come from adding up probabilities or mixture weights."""
    if isinstance(likelihood, PlainLikelihood):
        return likelihood.distribution.needs_adding_up(graph)
    return isinstance(likelihood, EnumeratedLikelihood | HurdleLikelihood | MixtureLikelihood)


def check_total_mass(replayer: Replayer, layers: Arrays, is_prior: bool) -> tuple[int, str]:
    """Check that the probabilities add up to 1 when counting starts from 0, or else from 1.

    Return that start, and "" or the reason why a user's density could not be added up. Raise if the
    terms are no distribution at all. `layers` are the density check's, at the same draws.
    """
    likelihoods = [term for outcome in replayer.factors.outcomes for term in outcome.likelihoods]
    added = [term for term in likelihoods if is_added_up(replayer.factors.graph, term)]
    failure = _find_failure(replayer, layers, is_prior, added[0]) if added else None
    if failure is None:
        return 0, ""
    if _find_failure(replace(replayer, lowest_integer=1), layers, is_prior, added[0]) is None:
        return 1, ""
    program = replayer.model.program
    error = not_derived_error(
        program, failure.reason, failure.place, do_it_yourself_advice(program)
    )
    if failure.is_over_one or any(not isinstance(term, PlainLikelihood) for term in added):
        raise error
    return 0, str(error)


def _find_failure(
    replayer: Replayer, layers: Arrays, is_prior: bool, suspect: Likelihood
) -> _SumFailure | None:
    """Add up each observation's probabilities, and return what went wrong, or None."""
    trying = "Trying each value of an observation in turn, Stan"
    try:
        replayed = replayer.run(Quantity.LAST_VALUE)
    except SamplingError:  # An index out of range ends the run.
        return _SumFailure(f"{trying} stopped. {_DECLARE_BOUNDS}", suspect.statement.location)
    complaint, count = replayed.complaint, sum(entry.count for entry in replayed.log.complaints)
    # A wide prior has draws whose counts are too large to add up.
    if complaint and not (is_prior and count < replayer.n_draws):
        if (total := read_total_mass(complaint.reason)) is None:
            return _SumFailure(f"{trying} said: {complaint.reason}", complaint.location)
        return _SumFailure(f"{complaint.reason}, and not to 1", complaint.location, not total < 1)
    for outcome in replayer.factors.outcomes:
        last, checked = replayed.outcomes[outcome.name][:, 0], layers[outcome.name]
        declared = replayer.factors.graph.symbols[outcome.name].type
        lowest = -np.inf if declared and declared.lower else replayer.lowest_integer
        is_outside = (checked[:, Layer.VALUE] > last) | (
            (checked[:, Layer.VALUE] < lowest) & ~np.isnan(last)
        )
        if (is_outside & (checked[:, 0] > _NEGLIGIBLE)).any():
            reason = f"The probabilities add up to 1 without all the values that {outcome.name} has"
            return _SumFailure(
                f"{reason}. {_DECLARE_BOUNDS}", outcome.likelihoods[0].statement.location, True
            )
    return None
