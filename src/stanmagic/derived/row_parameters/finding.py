"""Finds a fit's parameters that have an element for each row, by moving them in the model."""

from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis import flow, priors
from stanmagic.analysis.factors import Factors, Outcome
from stanmagic.arrays import Floats
from stanmagic.derived.in_numpy import against_stan
from stanmagic.derived.quantities import Derived
from stanmagic.derived.replay_runs import NotDerived, Replayer
from stanmagic.derived.row_parameters.row_parameter import RowParameter, prior_as_outcome
from stanmagic.draws.labelling import stored_name
from stanmagic.lang import Declaration
from stanmagic.lang.distributions import FREE, POSITIVE, UNIT, Limits
from stanmagic.lang.statements import PLAIN_TYPES
from stanmagic.transforms.replay_outputs import Quantity

_DRAWS_TRIED = 3
_found: WeakKeyDictionary[Derived, tuple[RowParameter, ...]] = WeakKeyDictionary()


def row_parameters(derived: Derived) -> tuple[RowParameter, ...]:
    """Return the parameters that can be integrated out of the rows, and drawn for new ones."""
    if derived not in _found:
        found: list[RowParameter] = []
        for declared in derived.model.program.declared("parameters"):
            with suppress(NotDerived):
                if limits := _limits_if_by_row(derived, declared):
                    found += filter(None, [_tried(derived, declared.name, limits)])
        _found[derived] = tuple(found)
    return _found[derived]


def _limits_if_by_row(derived: Derived, declared: Declaration) -> Limits | None:
    """Return the limits of a parameter's distribution, if the text and sizes allow it to be one."""
    factors, name = derived.factors, declared.name
    draws = derived.samples.variables.get(stored_name(name))
    count = int(np.prod(draws.shape[2:])) if draws is not None and draws.ndim > 2 else 0
    if not count or not factors.can_derive or declared.type.base not in PLAIN_TYPES:
        return None
    own = prior_as_outcome(factors, name).likelihoods
    statements = {id(term.statement) for term in own}
    reached = flow.downstream([name], factors.graph.steps("transformed parameters", "model"))
    readers = [p for p in factors.priors if any(n.names() & reached for n in priors.read_by(p))]
    if (
        not own
        or len(readers) > len(own)
        or any(id(p.statement) not in statements for p in readers)
    ):
        return None
    has_rows_size = any(
        count == np.size(derived.stan_data.get(outcome.source, ()))
        or outcome.shape == declared.type.shape
        for outcome in factors.outcomes
    )
    if not has_rows_size and not any(prior.missing_from for prior in readers):
        return None
    # With other bounds its density would not add up to 1, and Stan makes no correction for that.
    bounds = tuple(b.text if b else "" for b in (declared.type.lower, declared.type.upper))
    calls = [term.distribution for term in own if term.distribution]
    is_whole = all(call.traits.limits == bounds and not call.is_truncated for call in calls)
    is_plain = all(call.traits.is_univariate and not call.is_user_defined for call in calls)
    is_in_a_bound = any(
        node.names() & reached
        for other in factors.graph.program.declared("parameters")
        for node in other.type.expressions()
    )
    limits = next((known for known in (FREE, POSITIVE, UNIT) if known == bounds), None)
    return limits if is_whole and is_plain and not is_in_a_bound else None


def _tried(derived: Derived, name: str, limits: Limits) -> RowParameter | None:
    """Return the parameter if, when it is moved, each element reaches one row and no other."""
    draws = np.unique(np.linspace(0, derived.replayer.n_draws - 1, _DRAWS_TRIED).astype(int))
    few, outcomes = (
        replace(derived.replayer.at(draws), fitted=None),
        _reached(derived.factors, name),
    )
    if not outcomes or any(derived.coverage(outcome).weights is not None for outcome in outcomes):
        return None
    is_in_numpy = all(_numpy_agrees(derived, few, draws, outcome) for outcome in outcomes)
    parameter = RowParameter(name, limits, is_in_numpy, {})
    own = parameter.of_prior(few, Quantity.LOG_LIK).sum(axis=1)
    if not _differ_by_a_constant(own, _log_prior(derived, few, draws, name)):
        return None
    free = parameter.unconstrained(few.parameters[name].reshape(len(draws), -1))
    count = free.shape[1]
    bits = np.arange(count) >> np.arange(max(1, (count - 1).bit_length()))[:, None] & 1
    shifts = np.concatenate([0 * bits[:1], bits, 1 - bits])[:, None] * (0.1 + 0.1 * abs(free))
    moved = parameter.replayer_at(few, free + shifts)
    of_prior = _element_reaching(parameter.of_prior(moved, Quantity.LOG_LIK), len(bits))
    if of_prior is None or not np.isin(of_prior - np.arange(count), 0)[of_prior >= 0].all():
        return None
    elements: dict[str, NDArray[np.intp]] = {}
    for outcome in outcomes:
        densities = parameter.of_outcome(moved, outcome.name, Quantity.LOG_LIK)
        reaching = _element_reaching(densities, len(bits))
        if reaching is None or np.bincount(reaching + 1)[1:].max(initial=0) > 1:
            return None
        elements |= {outcome.name: reaching} if (reaching >= 0).any() else {}
    return replace(parameter, elements=elements) if elements else None


def _reached(factors: Factors, name: str) -> list[Outcome]:
    reached = flow.downstream([name], factors.graph.steps("transformed parameters", "model"))
    return [
        outcome
        for outcome in factors.outcomes
        if any(
            node.names() & reached
            for term in outcome.likelihoods
            for node in (*term.inputs, *term.statement.expressions)
        )
    ]


def _element_reaching(densities: Floats, n_bits: int) -> NDArray[np.intp] | None:
    """Return the element that moves each density, or -1. Return None if several move one.

    The densities are as they were, then with the elements that have each bit moved, then the rest.
    """
    table = densities.reshape(1 + 2 * n_bits, -1, densities.shape[-1])
    is_changed = ~np.isclose(table[1:], table[0], 1e-11, 1e-11, equal_nan=True).all(axis=1)
    with_bit, without = is_changed[:n_bits], is_changed[n_bits:]
    is_reached = is_changed.any(axis=0)
    if (with_bit == without)[:, is_reached].any():
        return None
    return np.where(is_reached, 2 ** np.arange(n_bits) @ with_bit, -1)


def _numpy_agrees(
    derived: Derived, few: Replayer, draws: NDArray[np.intp], outcome: Outcome
) -> bool:
    ours = against_stan.unverified(few, outcome, Quantity.LOG_LIK)
    if ours is None:
        return False
    variables = [v for v in derived.variables_of(Quantity.LOG_LIK) if v.outcome is outcome]
    has_density = derived.coverage(outcome).has_density.ravel()
    if variables and (stored := derived.stored(variables[0])) is not None:  # A loaded fit has it.
        stans = stored.values.reshape(derived.replayer.n_draws, -1)[draws]
    else:
        stans = few.run(Quantity.LOG_LIK).outcomes[outcome.name].reshape(ours.shape)[:, has_density]
    return _differ_by_a_constant(ours[:, has_density], stans)


def _log_prior(derived: Derived, few: Replayer, draws: NDArray[np.intp], name: str) -> Floats:
    if (stored := derived.samples.group("log_prior").get(stored_name(name))) is not None:
        return np.asarray(stored.values.ravel()[draws])
    totals = [total for slot, total in few.prior_terms().items() if slot.variable == name]
    return np.asarray(np.sum(totals, axis=0))


def _differ_by_a_constant(ours: Floats, stans: Floats) -> bool:
    return bool(np.allclose(ours - ours[0], stans - stans[0], 0, 1e-6 + 1e-9 * abs(stans).max()))
