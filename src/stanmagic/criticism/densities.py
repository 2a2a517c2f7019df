"""The log density of each observation, which LOO rests on: the program's own, or derived."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.log_lik import keeps_row_order, observed_by
from stanmagic.analysis.series import reads_itself
from stanmagic.arrays import Floats
from stanmagic.data import BoundData, variations
from stanmagic.data.encoding import NewRows
from stanmagic.data.rebinding import fixed_sizes
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.derived import shaping
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.fit_samples import derived_of
from stanmagic.derived.quantities import Derived
from stanmagic.derived.replay_runs import refusal
from stanmagic.derived.row_labels import element_names
from stanmagic.derived.row_order import label_source
from stanmagic.draws.samples import MARKOV_METHODS, Samples, axis_labels
from stanmagic.engine import METHODS
from stanmagic.errors import StanError
from stanmagic.prediction.new_rows import Prepared, basis_of, prepared
from stanmagic.runtime import progress
from stanmagic.transforms.replay_outputs import Quantity

FEWEST_DRAWS = 100
PIECE_NUMBERS = 20_000_000
_UNCHECKED = "{} is used as you wrote it: it could not be checked against the model block."
_HOW_TO_ADD = """Add one value for each observation to generated quantities, for example:
  vector[N] log_lik;
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu[n], sigma);"""


@dataclass(frozen=True, eq=False)
class Densities:
    name: str
    # Some of the observations at a time, as (chain, draw, observation), to spare memory.
    pieces: Callable[[], Iterable[Floats]]
    rows: "pd.Index[Any]"
    disagreement: str = ""
    notes: tuple[str, ...] = ()
    is_in_row_order: bool = True  # False if the program may have reordered the data's rows.
    # How many observations each row stands for. The pieces then hold the density of a single one.
    counts: Floats | None = None
    left_out_notes: tuple[str, ...] = ()  # What LOO leaves out at a time, where that is no row.


def pointwise_densities(samples: Samples, var_name: str | None) -> Densities:
    derived, offers = derived_of(samples), chosen_offers(samples, var_name)
    name = "" if offers else own_name(samples, var_name)
    require_posterior(samples)
    if derived and offers:
        return _derived(derived, offers)
    if samples.program is not None:
        observed_by(graph_of(samples.program), name)
    array = samples.group("log_likelihood")[name]
    values = array.transpose("chain", "draw", ...).values
    values = values.reshape(*values.shape[:2], -1)
    if values.shape[2] < 2:
        raise StanError(f"{name} does not hold a value for each observation. {_HOW_TO_ADD}")
    disagreement, notes = _against_model(derived, name)
    moved = _moved_rows(derived, name, values.shape[2]) if derived else None
    rows = _rows(array, samples.data) if moved is None else moved
    whole = Densities(name, lambda: _split(values), rows, disagreement, notes, moved is None)
    found = derived.agreement(name) if derived else None
    if derived is None or found is None:
        is_checked = derived is None or derived.factors.is_understood
        return whole if is_checked else replace(whole, notes=(_UNCHECKED.format(name),))
    agreed = [each for each in derived.factors.outcomes if each.name in found.outcomes]
    return _by_observation(whole, derived, agreed) if found.kind == "equal" else whole


def _by_observation(whole: Densities, derived: Derived, outcomes: list[Outcome]) -> Densities:
    """Take a row with a whole number for its weight as that many observations."""
    counts = frequency_weights(derived, outcomes)
    if counts is None or len(counts) != len(whole.rows):
        return whole

    def pieces() -> Iterator[Floats]:
        done = 0
        for piece in whole.pieces():
            yield piece / counts[done : done + piece.shape[2]]
            done += piece.shape[2]

    note = "A row with a weight of w counts as w observations, and one of them is left out."
    return replace(
        whole, pieces=pieces, counts=counts, left_out_notes=(*whole.left_out_notes, note)
    )


def frequency_weights(derived: Derived, outcomes: list[Outcome]) -> Floats | None:
    """Return each observation's weight, if there are weights and all are whole and positive."""
    coverages = [derived.coverage(each) for each in outcomes]
    if all(each.weights is None for each in coverages):
        return None
    weights = np.concatenate(
        [
            (np.ones(each.seen.shape) if each.weights is None else each.weights)[each.has_density]
            for each in coverages
        ]
    )
    return weights if ((weights >= 1) & (weights == np.round(weights))).all() else None


def chosen_offers(samples: Samples, var_name: str | None) -> list[DerivedVariable]:
    """The derived log-likelihoods that are meant. With several outcomes and no name, all are."""
    derived = derived_of(samples)
    offers = derived.variables_of(Quantity.LOG_LIK) if derived else []
    return [each for each in offers if var_name in (None, each.name, each.outcome.name)]


def own_name(samples: Samples, var_name: str | None) -> str:
    derived = derived_of(samples)
    names = [*samples.group("log_likelihood")]
    if derived and not derived.own_log_likelihoods:
        names = [each.name for each in derived.variables_of(Quantity.LOG_LIK)]
        if not derived.factors.is_understood:
            derived.density_check()  # It says which statement is in the way.
    if not names:
        raise StanError(f"LOO needs a log_lik, and this fit has none. {_HOW_TO_ADD}")
    if var_name is None and len(names) == 1:
        return names[0]
    if var_name is None or var_name not in names:
        raise StanError(f"Say which log-likelihood to use, with var_name=: {', '.join(names)}.")
    return var_name


def require_posterior(samples: Samples) -> None:
    if samples.is_prior:
        raise StanError("LOO needs a posterior, and these draws are from the prior alone.")
    if samples.method not in MARKOV_METHODS:
        made_by = METHODS[samples.method]
        raise StanError(f"LOO needs draws from the posterior itself, not from {made_by}. Use NUTS.")
    if (total := samples.shape[0] * samples.shape[1]) < FEWEST_DRAWS:
        raise StanError(f"LOO needs at least {FEWEST_DRAWS} draws, and this fit has {total}.")


def _derived(derived: Derived, offers: list[DerivedVariable]) -> Densities:
    rows = observation_rows(derived, [each.outcome for each in offers])
    if len(rows) < 2:
        outcome = offers[0].outcome
        what = f"all of {outcome.name} has one joint density" if outcome.shape else "there is one"
        place = outcome.likelihoods[0].statement.location
        raise refusal(derived.model.program, f"LOO needs several observations, and {what}", place)
    name, notes = (
        " and ".join(each.name for each in offers),
        notes_on(derived, [o.outcome for o in offers]),
    )
    names = " and ".join(each.outcome.name for each in offers)
    whole = Densities(
        name,
        lambda: (p for each in offers for p in _pieces(derived, each)),
        rows,
        notes=notes,
        left_out_notes=(f"Each value of {names} is left out by itself.",) if offers[1:] else (),
        is_in_row_order=not any(derived.moved_rows(each.outcome) for each in offers),
    )
    return _by_observation(whole, derived, [each.outcome for each in offers])


def _split(values: Floats) -> Iterator[Floats]:
    step = max(1, PIECE_NUMBERS // (values.shape[0] * values.shape[1]))
    return (values[:, :, start : start + step] for start in range(0, values.shape[2], step))


def _pieces(derived: Derived, offer: DerivedVariable) -> Iterator[Floats]:
    """A large one is never held whole, if Stan can be given some of the rows alone."""
    coverage, (chains, draws) = derived.coverage(offer.outcome), derived.samples.shape
    count = -(-coverage.seen.size * chains * draws // PIECE_NUMBERS)
    if count < 2 or derived.stored(offer) is not None or not _can_take_rows(derived, offer):
        values = derived.array(offer).values
        yield from _split(values.reshape(chains, draws, -1))
        return
    with progress.showing() as show:
        for at, rows in enumerate(
            np.array_split(np.arange(len(coverage.seen)), min(count, len(coverage.seen)))
        ):
            show(partial(_task, at, count))
            values = _of_rows(derived, offer, rows)[:, coverage.has_density[rows]]
            yield values.reshape(chains, draws, -1)


def _task(done: int, count: int) -> list[progress.Task]:
    return [progress.Task("LOO", f"part {done + 1} of {count}", done / count)]


def _can_take_rows(derived: Derived, offer: DerivedVariable) -> bool:
    outcome, coverage = offer.outcome, derived.coverage(offer.outcome)
    size = plain_name(outcome.shape[0]) if outcome.shape else None
    if size not in derived.data.values or size in fixed_sizes(derived.model.program, derived.data):
        return False
    if (
        derived.factors.outcomes[1:]
        or outcome.is_only_counted
        or derived.moved_rows(outcome)
        or (coverage.jacobian is not None and coverage.censoring.any())
    ):
        return False
    try:
        _prepared(derived, offer, np.arange(1))
    except StanError:
        return False
    return True


def _prepared(derived: Derived, offer: DerivedVariable, rows: Any) -> Prepared:
    basis, key = basis_of(derived), (offer.outcome.name, offer.quantity)
    data = variations.subset(derived.model.program, basis.data, offer.outcome.shape[0].value, rows)
    ready = prepared(basis, NewRows(data, frozenset()), [key])
    if key in ready.plan.why_not:
        raise ready.plan.why_not[key]
    return ready


def _of_rows(derived: Derived, offer: DerivedVariable, rows: Any) -> Floats:
    ready = _prepared(derived, offer, rows)
    replayed = ready.replayer.run(offer.quantity)
    return derived.to_variable_scale(replayed, offer, ready.data.values)


def observation_rows(derived: Derived, outcomes: list[Outcome]) -> "pd.Index[Any]":
    """With several outcomes, each entry has the outcome's name first."""
    parts = {
        each.name: shaping.rows(
            derived.coverage(each).has_density, *label_source(derived, each, derived.data)
        )
        for each in outcomes
    }
    if len(parts) == 1:
        return next(iter(parts.values()))
    pairs = [(name, row) for name, rows in parts.items() for row in rows]
    return pd.MultiIndex.from_tuples(pairs, names=["outcome", "row"])


def notes_on(derived: Derived, outcomes: list[Outcome]) -> tuple[str, ...]:
    notes = []
    for outcome in outcomes:
        coverage = derived.coverage(outcome)
        if outcome.steps and coverage.jacobian is None:
            notes.append(f"The densities are of {outcome.source} after its transform.")
        if coverage.weights is not None and frequency_weights(derived, outcomes) is None:
            notes.append("Each row counts with its weight, and is left out whole.")
        if (moved := derived.moved_rows(outcome)) and not moved.are_users_rows:
            notes.append(
                f"The observations are named by their place in {outcome.name}, which may not be "
                "the place of their row in the data."
            )
        if reads_itself(derived.factors, outcome):
            notes.append(
                f"Each {outcome.name} is predicted from the observed values that it depends on."
            )
    return tuple(notes)


def _against_model(derived: Derived | None, name: str) -> tuple[str, tuple[str, ...]]:
    """Any disagreement, and notes."""
    found = derived.agreement(name) if derived else None
    if derived is None or found is None:
        return "", ()
    outcomes = [each for each in derived.factors.outcomes if each.name in found.outcomes]
    place = outcomes[0].likelihoods[0].statement.location
    if found.kind in ("different", "shifted"):
        how = " by a constant for each row" * (found.kind == "shifted")
        return (
            f"{name} differs{how} from the likelihood on line {place.line} of the model block: "
            f"{found.example}. Unless that is meant, delete {name}, and the right one is derived."
        ), ()
    is_partial = len(outcomes) < len(derived.factors.outcomes)
    return "", (f"{name} covers {outcomes[0].name} alone.",) * is_partial


def _moved_rows(derived: Derived, name: str, count: int) -> "pd.Index[Any] | None":
    """Return labels for the program's own log-likelihood, if those of its size may be wrong."""
    found, unlabelled = derived.agreement(name), element_names(name, np.arange(count))
    if found is None or found.kind == "different":
        return None if keeps_row_order(derived.factors.graph, name) else unlabelled
    outcomes = [each for each in derived.factors.outcomes if each.name in found.outcomes]
    is_one_each = count == sum(derived.coverage(each).has_density.sum() for each in outcomes)
    if found.kind == "regrouped" and is_one_each:  # The same densities, in other places.
        return unlabelled
    if not any(map(derived.moved_rows, outcomes)):
        return None
    return observation_rows(derived, outcomes) if is_one_each else unlabelled


def _rows(array: xr.DataArray, data: BoundData | None) -> "pd.Index[Any]":
    def labels(dim: str) -> "pd.Index[Any]":
        if data is not None and dim in data.rows and (index := data.index(dim)) is not None:
            return index
        return pd.Index(
            [int(each) if each.isdecimal() else each for each in axis_labels(array, dim)]
        )

    axes = [labels(str(dim)) for dim in array.dims if dim not in ("chain", "draw")]
    return axes[0] if len(axes) == 1 else pd.MultiIndex.from_product([*map(list, axes)])
