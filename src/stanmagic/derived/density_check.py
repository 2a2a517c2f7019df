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
from stanmagic.derived.replay_runs import (
    NotDerived,
    Replayer,
    ReplayOutput,
    do_it_yourself_advice,
    not_derived_error,
)
from stanmagic.derived.totals import check_total_mass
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
    """Raise NotDerived, with the statement at fault, if the model block cannot be replayed."""
    obstacle, program = factors.obstacle(), factors.graph.program
    if obstacle and obstacle.location:
        advice = f"{obstacle.advice} {do_it_yourself_advice(program)}".strip()
        raise not_derived_error(program, obstacle.reason, obstacle.location, advice)
    if obstacle:
        raise NotDerived(f"{obstacle.reason}.")


def check_density(replayer: Replayer, is_prior: bool = False) -> tuple[DensityCheck, ReplayOutput]:
    """Return the check's result and the replay's output, at the replayer's few draws.

    Raise NotDerived unless the replay adds up to the model block's own density.
    """
    factors = replayer.factors
    require_understood(factors)
    replayed = replayer.run(Quantity.CHECK)
    terms = [_densities(layer) for layer in replayed.outcomes.values()]
    terms += [
        total[:, None] for slot, total in replayed.totals.items() if isinstance(slot, PriorSlot)
    ]
    table, stan_density = np.hstack(terms), replayer.log_density()
    ran = np.any([~np.isnan(_flat(a[:, Layer.USE])).all(1) for a in replayed.outcomes.values()], 0)
    usable = ran & np.isfinite(table).all(axis=1) & np.isfinite(stan_density)
    if usable.sum() < _FEWEST_POINTS:
        raise _uncheckable_error(replayer, replayed, ran.any())
    coverage = {
        outcome.name: _coverage(replayer, outcome, replayed, usable) for outcome in factors.outcomes
    }
    _require_same_density(factors, table[usable], stan_density[usable])
    require_priors_ignore_rows(replayer.at(usable))
    layers = {name: layer[usable] for name, layer in replayed.outcomes.items()}
    lowest, failure = check_total_mass(replayer.at(usable), layers, is_prior)
    return DensityCheck(coverage, failure, lowest_integer=lowest), replayed


def _flat(array: Floats) -> Floats:
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def _densities(layers: Floats) -> Floats:
    """Return log densities as (draw, element), with 0 for an element that never has one."""
    values = _flat(layers[:, 0])
    return np.where(np.isnan(values).all(axis=0), 0, values)


def _uncheckable_error(
    replayer: Replayer, replayed: ReplayOutput, has_observations: bool
) -> NotDerived:
    """Return the error for a replay with too few finite draws to be checked."""
    program = replayer.model.program
    if complaint := replayed.complaint:
        reason = (
            f"Stan could not compute the density of each observation. It said: {complaint.reason}"
        )
        return not_derived_error(program, reason, complaint.location)
    if not has_observations:
        return NotDerived("With these data, the model block gives no observation a distribution.")
    return NotDerived("The log density is not finite at enough of the draws to be checked.")


def _require_same_density(factors: Factors, terms: Floats, stan_density: Floats) -> None:
    """Raise unless the log prior and log-likelihood add up to Stan's density, plus a constant."""
    sizes, gaps = abs(terms).sum(axis=1) + abs(stan_density), terms.sum(axis=1) - stan_density
    # Stan writes 12 digits. The draw with the smallest terms has the least rounding.
    allowed = 1e-6 + 1e-9 * sizes
    if density_uses_solver(factors.graph):
        allowed = 0.02 + 1e-5 * sizes  # With a gradient, a solver takes other steps.
    if np.all(abs(gaps - gaps[sizes.argmin()]) <= allowed):
        return
    likelihoods = [term for outcome in factors.outcomes for term in outcome.likelihoods]
    suspect = max(likelihoods, key=_suspicion)
    reason = (
        "The terms that we derived, from this statement among others, do not add up to Stan's own "
        "log density"
    )
    program = factors.graph.program
    raise not_derived_error(
        program, reason, suspect.statement.location, do_it_yourself_advice(program)
    )


def density_uses_solver(graph: Graph) -> bool:
    """Return whether a solver's result reaches the log density, directly or through a function."""
    read = read_by_model(graph)
    steps = [step for step in graph.steps("transformed parameters") if step.target in read]
    pending = [*graph.statements("model"), *(step.statement for step in steps)]
    followed: set[str] = set()
    while pending:
        roots = [root for statement in walk([pending.pop()]) for root in statement.expressions]
        nodes = [node for root in roots for node in root.walk()]
        if any(isinstance(node, Call) and _is_solver(graph, node.value) for node in nodes):
            return True
        # A function may be called, passed by name, or used as a distribution.
        words = {node.value for node in nodes} | {
            density.family for density in model_densities(graph)
        }
        for function in graph.statements("functions"):
            names = {function.value, function.value.rpartition("_")[0]}
            if names & words and function.value not in followed:
                followed.add(function.value)
                pending += graph.functions(function.value)
    return False


def _is_solver(graph: Graph, function: str) -> bool:
    return function.startswith(_SOLVERS) and not graph.functions(function)


def _suspicion(likelihood: Likelihood) -> tuple[bool, ...]:
    """Return a sort key that is highest for the likelihood that we are likeliest to misread."""
    is_truncated = bool(likelihood.distribution and likelihood.distribution.is_truncated)
    is_guarded = any(isinstance(statement, If) for statement in likelihood.around)
    return isinstance(likelihood, SlicedLikelihood), is_truncated, is_guarded


def _coverage(
    replayer: Replayer, outcome: Outcome, replayed: ReplayOutput, usable: NDArray[np.bool_]
) -> Coverage:
    """Return how the model block uses each element of the outcome.

    Raise if an element has two distributions, if the parameters decide which are observed, or if a
    term that looks like the outcome's log Jacobian is not.
    """
    program, layers = replayer.model.program, replayed.outcomes[outcome.name][usable]
    uses = np.nan_to_num(layers[:, Layer.USE]).astype(int)
    if (uses < 0).any():
        place = np.argwhere(uses < 0)[0]
        index = f"[{', '.join(str(at + 1) for at in place[1:])}]" if outcome.shape else ""
        statement = outcome.likelihoods[-uses[tuple(place)] - 1].statement
        reason = f"{outcome.name}{index} is given a distribution more than once"
        raise not_derived_error(program, reason, statement.location, do_it_yourself_advice(program))
    sides = [term.censoring.side if term.censoring else "" for term in outcome.likelihoods]
    censoring = np.array([0, *(CENSORING[side] for side in sides)])[uses]
    if ((uses > 0) != (uses[0] > 0)).any() or (censoring != censoring[0]).any():
        reason = f"Which elements of {outcome.name} are observed depends on the parameters"
        raise not_derived_error(
            program,
            reason,
            outcome.likelihoods[0].statement.location,
            do_it_yourself_advice(program),
        )
    first_draw = layers[0]
    is_used, modelled = np.asarray(uses[0] > 0), np.asarray(first_draw[Layer.VALUE])
    weights = np.nan_to_num(first_draw[Layer.WEIGHT], nan=1) if outcome.is_weighted else np.ones(())
    totals = {slot: float(total[usable][0]) for slot, total in replayed.totals.items()}
    operands = tuple(
        totals.get(OperandSlot(outcome.name, at), 0) for at in range(len(outcome.steps))
    )
    is_exact = is_used & (censoring[0] == 0)
    jacobian = _jacobian(replayer.values, outcome, operands, modelled, is_exact)
    added = totals.get(JacobianSlot(outcome.name))
    if added == 0 and (jacobian is None or not np.isclose(jacobian.sum(), 0)):
        added = None  # The data have switched the term off.
    if added is not None and (
        jacobian is None or not np.isclose(added, jacobian.sum(), 1e-8, 1e-8)
    ):
        term = next(term for term in replayer.factors.jacobians if term.outcome == outcome.name)
        reason = f"A term adds a function of {outcome.name} that is not its log Jacobian"
        advice = "It has no parameter, so removing it changes no draw."
        raise not_derived_error(program, reason, term.statement.location, advice)
    return Coverage(
        is_used=is_used,
        has_density=np.asarray(~np.isnan(first_draw[0])),
        modelled=modelled,
        censoring=np.asarray(censoring[0]),
        weights=None if (weights == 1).all() else np.asarray(weights),
        operands=None if jacobian is None else operands,
        jacobian=None if added is None else jacobian,
    )


def _jacobian(
    values: Mapping[str, Any],
    outcome: Outcome,
    operands: tuple[float, ...],
    modelled: Floats,
    is_exact: NDArray[np.bool_],
) -> Floats | None:
    """Return the log Jacobian of each element's transform, and 0 for a censored or unused one.

    Return None unless the outcome's steps really lead from its source to the values that Stan used.
    """
    source = np.asarray(values.get(outcome.source, ()))
    if not outcome.source or (source.shape != modelled.shape and source.size + modelled.size):
        return None
    transformed, jacobian = Scale(outcome.steps, operands).forward(source.reshape(modelled.shape))
    # An operand has 12 digits too, and may be far larger than what is left after it.
    slack = 1e-9 + 1e-10 * abs(source.reshape(modelled.shape)) * np.exp(jacobian)
    is_same = np.isclose(transformed, modelled, rtol=1e-9, atol=np.nan_to_num(slack))
    return np.where(is_exact, jacobian, 0) if np.all(is_same | ~is_exact) else None
