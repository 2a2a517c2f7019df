"""Checks a replay against Stan's own log density, and finds which observations it covers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis import Graph
from stanmagic.analysis.densities import model_densities
from stanmagic.analysis.factors import Factors, Likelihood, Outcome, SlicedLikelihood
from stanmagic.analysis.outcomes import read_by_model
from stanmagic.arrays import Floats
from stanmagic.derived.outcome_scale import Scale
from stanmagic.derived.prior_rows import require_priors_ignore_rows
from stanmagic.derived.replay_runs import NotDerived, Replayed, Replayer, by_hand, refusal
from stanmagic.derived.totals import lowest_value
from stanmagic.derived.verification import CENSORING, Coverage, DensityCheck
from stanmagic.lang import walk
from stanmagic.lang.expressions import Call
from stanmagic.lang.statements import If
from stanmagic.transforms.replay_outputs import (
    JacobianSlot,
    Layer,
    OperandSlot,
    PriorSlot,
    Quantity,
)

_FEWEST_POINTS = 3
_SOLVERS = ("ode_", "dae", "integrate_", "algebra_solver", "solve_")


def require_understood(factors: Factors) -> None:
    obstacle, program = factors.obstacle(), factors.graph.program
    if obstacle and obstacle.location:
        advice = f"{obstacle.advice} {by_hand(program)}".strip()
        raise refusal(program, obstacle.reason, obstacle.location, advice)
    if obstacle:
        raise NotDerived(f"{obstacle.reason}.")


def check_density(replayer: Replayer, is_prior: bool = False) -> tuple[DensityCheck, Replayed]:
    """At the replayer's draws, which should be few. Raises unless the replay is the model block."""
    factors = replayer.factors
    require_understood(factors)
    replayed = replayer.run(Quantity.SURVEY)
    terms = [_densities(each) for each in replayed.outcomes.values()]
    terms += [
        total[:, None] for slot, total in replayed.totals.items() if isinstance(slot, PriorSlot)
    ]
    table, stans = np.hstack(terms), replayer.log_density()
    ran = np.any([~np.isnan(_flat(a[:, Layer.USE])).all(1) for a in replayed.outcomes.values()], 0)
    usable = ran & np.isfinite(table).all(axis=1) & np.isfinite(stans)
    if usable.sum() < _FEWEST_POINTS:
        raise _unverified(replayer, replayed, ran.any())
    coverage = {each.name: _coverage(replayer, each, replayed, usable) for each in factors.outcomes}
    _require_same_density(factors, table[usable], stans[usable])
    require_priors_ignore_rows(replayer.at(usable))
    layers = {name: each[usable] for name, each in replayed.outcomes.items()}
    first, failure = lowest_value(replayer.at(usable), layers, is_prior)
    return DensityCheck(coverage, failure, first=first), replayed


def _flat(array: Floats) -> Floats:
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def _densities(layers: Floats) -> Floats:
    """As (draw, element). An element that never has a density counts for nothing."""
    values = _flat(layers[:, 0])
    return np.where(np.isnan(values).all(axis=0), 0, values)


def _unverified(replayer: Replayer, replayed: Replayed, has_observations: bool) -> NotDerived:
    program = replayer.model.program
    if complaint := replayed.complaint:
        reason = (
            f"Stan could not compute the density of each observation. It said: {complaint.reason}"
        )
        return refusal(program, reason, complaint.location)
    if not has_observations:
        return NotDerived("With these data, the model block gives no observation a distribution.")
    return NotDerived("The log density is not finite at enough of the draws to be checked.")


def _require_same_density(factors: Factors, terms: Floats, stans: Floats) -> None:
    """The log prior and the log-likelihood must add up to Stan's density, but for a constant."""
    sizes, gaps = abs(terms).sum(axis=1) + abs(stans), terms.sum(axis=1) - stans
    # Stan writes 12 digits. The draw with the smallest terms has the least rounding.
    allowed = 1e-6 + 1e-9 * sizes
    if density_uses_solver(factors.graph):
        allowed = 0.02 + 1e-5 * sizes  # With a gradient, a solver takes other steps.
    if np.all(abs(gaps - gaps[sizes.argmin()]) <= allowed):
        return
    likelihoods = [each for outcome in factors.outcomes for each in outcome.likelihoods]
    suspect = max(likelihoods, key=_suspicion)
    reason = (
        "The terms that we derived, from this statement among others, do not add up to Stan's own "
        "log density"
    )
    program = factors.graph.program
    raise refusal(program, reason, suspect.statement.location, by_hand(program))


def density_uses_solver(graph: Graph) -> bool:
    """Return whether a solver's result reaches the log density, directly or through a function."""
    read = read_by_model(graph)
    steps = [step for step in graph.steps("transformed parameters") if step.target in read]
    pending = [*graph.statements("model"), *(step.statement for step in steps)]
    followed: set[str] = set()
    while pending:
        roots = [root for each in walk([pending.pop()]) for root in each.expressions]
        nodes = [node for root in roots for node in root.walk()]
        if any(isinstance(node, Call) and _is_solver(graph, node.value) for node in nodes):
            return True
        # A function may be called, passed by name, or used as a distribution.
        words = {node.value for node in nodes} | {each.family for each in model_densities(graph)}
        for function in graph.statements("functions"):
            names = {function.value, function.value.rpartition("_")[0]}
            if names & words and function.value not in followed:
                followed.add(function.value)
                pending += graph.functions(function.value)
    return False


def _is_solver(graph: Graph, function: str) -> bool:
    return function.startswith(_SOLVERS) and not graph.functions(function)


def _suspicion(likelihood: Likelihood) -> tuple[bool, ...]:
    is_truncated = bool(likelihood.distribution and likelihood.distribution.is_truncated)
    is_guarded = any(isinstance(each, If) for each in likelihood.around)
    return isinstance(likelihood, SlicedLikelihood), is_truncated, is_guarded


def _coverage(
    replayer: Replayer, outcome: Outcome, replayed: Replayed, usable: NDArray[np.bool_]
) -> Coverage:
    program, layers = replayer.model.program, replayed.outcomes[outcome.name][usable]
    uses = np.nan_to_num(layers[:, Layer.USE]).astype(int)
    if (uses < 0).any():
        place = np.argwhere(uses < 0)[0]
        index = f"[{', '.join(str(at + 1) for at in place[1:])}]" if outcome.shape else ""
        statement = outcome.likelihoods[-uses[tuple(place)] - 1].statement
        reason = f"{outcome.name}{index} is given a distribution more than once"
        raise refusal(program, reason, statement.location, by_hand(program))
    sides = [each.censoring.side if each.censoring else "" for each in outcome.likelihoods]
    censoring = np.array([0, *(CENSORING[side] for side in sides)])[uses]
    if ((uses > 0) != (uses[0] > 0)).any() or (censoring != censoring[0]).any():
        reason = f"Which elements of {outcome.name} are observed depends on the parameters"
        raise refusal(program, reason, outcome.likelihoods[0].statement.location, by_hand(program))
    first = layers[0]
    is_used, seen = np.asarray(uses[0] > 0), np.asarray(first[Layer.SEEN])
    weights = np.nan_to_num(first[Layer.WEIGHT], nan=1) if outcome.is_weighted else np.ones(())
    totals = {slot: float(total[usable][0]) for slot, total in replayed.totals.items()}
    operands = tuple(
        totals.get(OperandSlot(outcome.name, at), 0) for at in range(len(outcome.steps))
    )
    is_exact = is_used & (censoring[0] == 0)
    jacobian = _jacobian(replayer.values, outcome, operands, seen, is_exact)
    added = totals.get(JacobianSlot(outcome.name))
    if added == 0 and (jacobian is None or not np.isclose(jacobian.sum(), 0)):
        added = None  # The data have switched the term off.
    if added is not None and (
        jacobian is None or not np.isclose(added, jacobian.sum(), 1e-8, 1e-8)
    ):
        term = next(each for each in replayer.factors.jacobians if each.outcome == outcome.name)
        reason = f"A term adds a function of {outcome.name} that is not its log Jacobian"
        advice = "It has no parameter, so removing it changes no draw."
        raise refusal(program, reason, term.statement.location, advice)
    return Coverage(
        is_used=is_used,
        has_density=np.asarray(~np.isnan(first[0])),
        seen=seen,
        censoring=np.asarray(censoring[0]),
        weights=None if (weights == 1).all() else np.asarray(weights),
        operands=None if jacobian is None else operands,
        jacobian=None if added is None else jacobian,
    )


def _jacobian(
    values: Mapping[str, Any],
    outcome: Outcome,
    operands: tuple[float, ...],
    seen: Floats,
    is_exact: NDArray[np.bool_],
) -> Floats | None:
    """None unless the outcome's steps really lead from its source to what Stan saw."""
    source = np.asarray(values.get(outcome.source, ()))
    if not outcome.source or (source.shape != seen.shape and source.size + seen.size):
        return None
    made, jacobian = Scale(outcome.steps, operands).forward(source.reshape(seen.shape))
    # An operand has 12 digits too, and may be far larger than what is left after it.
    slack = 1e-9 + 1e-10 * abs(source.reshape(seen.shape)) * np.exp(jacobian)
    is_same = np.isclose(made, seen, rtol=1e-9, atol=np.nan_to_num(slack))
    return np.where(is_exact, jacobian, 0) if np.all(is_same | ~is_exact) else None
