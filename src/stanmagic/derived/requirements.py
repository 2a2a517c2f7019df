"""Refuses, with the reason and advice, a quantity that cannot be derived for an outcome."""

from stanmagic.analysis.factors import (
    Likelihood,
    Outcome,
    PlainLikelihood,
    SlicedLikelihood,
    UnnamedLikelihood,
)
from stanmagic.derived import stand_ins
from stanmagic.derived.checked_replay import CheckedReplay
from stanmagic.derived.replay_runs import NotDerived, not_derived_error
from stanmagic.derived.totals import is_added_up
from stanmagic.transforms.replay_outputs import Quantity

_QUANTITY_WORDS = {Quantity.REPLICATE: "replicate", Quantity.MEAN: "mean"}


def require_known_method(replay: CheckedReplay, outcome: Outcome, quantity: Quantity) -> None:
    """Raise unless the replay can compute this quantity for the outcome's distribution."""
    check, program, code = replay.density_check(), replay.model.program, replay.model.replay
    if code and (lacking := code.lacking.get((outcome.name, quantity))):
        reason = f"No {_QUANTITY_WORDS[quantity]} of {outcome.name} is known for this distribution"
        if isinstance(lacking, UnnamedLikelihood):
            reason = (
                f"This gives each row a density, which is enough for LOO. It names no distribution "
                f"that a {_QUANTITY_WORDS[quantity]} could come from"
            )
        advice = _how_to_draw(replay, outcome, lacking) if quantity is Quantity.REPLICATE else ""
        raise not_derived_error(program, reason, lacking.statement.location, advice)
    if check.sum_failure and quantity is not Quantity.LOG_LIK:
        calls = [
            term.distribution
            for term in outcome.likelihoods
            if term.distribution and is_added_up(replay.factors.graph, term)
        ]
        has_rng = all(replay.factors.graph.functions(f"{call.family}_rng") for call in calls)
        if quantity is Quantity.MEAN or not has_rng:
            raise NotDerived(check.sum_failure)


def require_inverse(replay: CheckedReplay, outcome: Outcome, advice: str) -> None:
    """Raise unless a transformed outcome can be taken back to the scale that it was measured on."""
    if replay.coverage(outcome).operands is None or replay.moved_rows(outcome):
        reason = f"The way back from {outcome.name} to {outcome.source} is not known"
        location = outcome.likelihoods[0].statement.location
        raise not_derived_error(replay.model.program, reason, location, advice)


def require_data(
    replay: CheckedReplay, outcome: Outcome, quantity: Quantity, is_transformed_back: bool
) -> None:
    """Raise if the quantity needs an outcome that a fit of the prior was not given."""
    program = replay.model.program
    if not (absent := stand_ins.absent_data(program, replay.data.values)):
        return
    needed = stand_ins.data_needed(replay.factors, outcome, absent)
    if is_transformed_back:
        needed += stand_ins.data_needed_by_transform(replay.factors, outcome, absent)
    if quantity is Quantity.LOG_LIK and outcome.source in absent:
        needed.append(outcome.source)
    if needed:
        reason = f"That needs the values of {needed[0]}"
        location = outcome.likelihoods[0].statement.location
        raise not_derived_error(program, reason, location, "Add them to the data.")


def _how_to_draw(replay: CheckedReplay, outcome: Outcome, lacking: Likelihood) -> str:
    """Return advice for an outcome whose distribution has no known draw."""
    call, name = lacking.distribution, outcome.source or outcome.name
    # A function that reduce_sum calls, or one of several values at once, is never drawn from.
    is_summed = isinstance(lacking, SlicedLikelihood) and lacking.is_reduce_sum
    is_drawable = isinstance(lacking, PlainLikelihood) or not (is_summed or lacking.joint_axes)
    if call and call.is_user_defined and is_drawable:
        functions = replay.factors.graph.functions(f"{call.family}_rng")
        if all(len(function.arguments) != len(call.arguments) for function in functions):
            return (
                f"Define {call.family}_rng, which draws the first argument of {call.density} "
                "given the others."
            )
    return f"Write {name}_rep in generated quantities, and it will be used."
