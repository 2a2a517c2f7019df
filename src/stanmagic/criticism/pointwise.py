"""The log density of each observation, which LOO rests on: the program's own, or derived."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import MarkovLikelihood, Outcome
from stanmagic.analysis.log_lik import keeps_row_order, observed_by
from stanmagic.analysis.series import is_in_time_order, reads_itself
from stanmagic.arrays import Floats
from stanmagic.criticism.row_weights import frequency_weights
from stanmagic.data import BoundData, variations
from stanmagic.data.encoding import NewRows
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.variations import has_free_rows
from stanmagic.derived import shaping
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.fit_samples import derived_of
from stanmagic.derived.quantities import Derived
from stanmagic.derived.replay_runs import Replayer, not_derived_error
from stanmagic.derived.row_labels import element_names
from stanmagic.derived.row_order import label_source
from stanmagic.derived.verification import Agreement
from stanmagic.draws.samples import MARKOV_METHODS, Samples, axis_labels
from stanmagic.engine import METHODS
from stanmagic.errors import StanError
from stanmagic.prediction.new_rows import basis_of, run_for
from stanmagic.runtime import progress
from stanmagic.stats.row_draws import RowDraws, Rows
from stanmagic.transforms.replay_outputs import Quantity

FEWEST_DRAWS = 100
PIECE_NUMBERS = 20_000_000
_UNCHECKED = "{} is used as you wrote it: it could not be checked against the model block."
_HOW_TO_ADD = """Add one value for each observation to generated quantities, for example:
  vector[N] log_lik;
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu[n], sigma);"""


@dataclass(frozen=True, eq=False)
class Densities:
    """The log density of each observation at each draw, with the rows' labels and any notes."""

    name: str
    pieces: Callable[[], Iterable[RowDraws]]  # Some of the observations at a time, to spare memory.
    rows: "pd.Index[Any]"
    disagreement: str = ""
    notes: tuple[str, ...] = ()
    is_in_row_order: bool = True  # False if the program may have reordered the data's rows.
    # How many observations each row stands for. The pieces then hold the density of a single one.
    counts: Floats | None = None
    left_out_notes: tuple[str, ...] = ()  # What LOO leaves out at a time, if not a whole row.
    # Puts the observations in the order of the user's rows, if Stan has them in another.
    order: NDArray[np.intp] | None = None


def pointwise_densities(samples: Samples, var_name: str | None) -> Densities:
    """Return the densities that `var_name` means, or raise if they cannot serve for LOO."""
    derived, variables = derived_of(samples), chosen_log_liks(samples, var_name)
    name = "" if variables else _own_log_lik_name(samples, var_name)
    require_posterior(samples)
    if derived and variables:
        return _derived_densities(derived, variables)
    if samples.program is not None:
        observed_by(graph_of(samples.program), name)
    array = samples.group("log_likelihood")[name]
    values = array.transpose("chain", "draw", ...).values
    table = RowDraws.of(_pooled(values))
    if table.n_rows < 2:
        raise StanError(f"{name} does not hold a value for each observation. {_HOW_TO_ADD}")
    disagreement, notes = _disagreement_and_notes(derived, name)
    moved = _moved_rows(derived, name, table.n_rows) if derived else None
    rows = _rows(array, samples.data) if moved is None else moved
    whole = Densities(name, lambda: [table], rows, disagreement, notes, moved is None)
    table_rows = samples.data and samples.data.rows_of([*map(str, array.dims[2:])])
    if table_rows and moved is None and table_rows.places.size == table.n_rows:
        rows = table_rows.index[table_rows.rows_by_place()]
        whole = replace(whole, rows=rows, order=table_rows.places)
    agreement = derived.agreement(name) if derived else None
    if derived is None or agreement is None:
        is_checked = derived is None or derived.factors.is_understood
        return whole if is_checked else replace(whole, notes=(_UNCHECKED.format(name),))
    agreed = outcomes_covered(derived, agreement)
    return _by_observation(whole, derived, agreed) if agreement.kind == "equal" else whole


def outcomes_covered(derived: Derived, agreement: Agreement) -> list[Outcome]:
    """Return the outcomes that one of the program's own log-likelihoods is the density of."""
    return [outcome for outcome in derived.factors.outcomes if outcome.name in agreement.outcomes]


def _by_observation(whole: Densities, derived: Derived, outcomes: list[Outcome]) -> Densities:
    """Take a row with a whole number for its weight as that many observations."""
    counts = frequency_weights(derived, outcomes)
    if counts is None or len(counts) != len(whole.rows):
        return whole

    def of_one(start: int, rows: Rows, values: Floats) -> Floats:
        return np.asarray(values / counts[start + rows, None])

    def pieces() -> Iterator[RowDraws]:
        done = 0
        for piece in whole.pieces():
            yield piece.changed(partial(of_one, done))
            done += piece.n_rows

    note = "A row with a weight of w counts as w observations, and one of them is left out."
    return replace(
        whole, pieces=pieces, counts=counts, left_out_notes=(*whole.left_out_notes, note)
    )


def chosen_log_liks(samples: Samples, var_name: str | None) -> list[DerivedVariable]:
    """Return the derived log-likelihoods that are meant. With no name, all are."""
    derived = derived_of(samples)
    variables = derived.variables_of(Quantity.LOG_LIK) if derived else []
    return [
        variable
        for variable in variables
        if var_name in (None, variable.name, variable.outcome.name)
    ]


def _own_log_lik_name(samples: Samples, var_name: str | None) -> str:
    """Return the name of the program's own log-likelihood that is meant, or raise."""
    derived = derived_of(samples)
    names = [*samples.group("log_likelihood")]
    if derived and not derived.own_log_likelihoods:
        names = [variable.name for variable in derived.variables_of(Quantity.LOG_LIK)]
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


def _derived_densities(derived: Derived, variables: list[DerivedVariable]) -> Densities:
    outcomes = [variable.outcome for variable in variables]
    rows = _observation_rows(derived, outcomes)
    if len(rows) < 2:
        outcome = variables[0].outcome
        what = f"all of {outcome.name} has one joint density" if outcome.shape else "there is one"
        place = outcome.likelihoods[0].statement.location
        raise not_derived_error(
            derived.model.program, f"LOO needs several observations, and {what}", place
        )
    name = " and ".join(variable.name for variable in variables)
    notes = _notes_on(derived, outcomes)
    names = " and ".join(variable.outcome.name for variable in variables)
    whole = Densities(
        name,
        lambda: (p for variable in variables for p in _pieces(derived, variable)),
        rows,
        notes=notes,
        left_out_notes=(f"Each value of {names} is left out by itself.",) if variables[1:] else (),
        is_in_row_order=not any(derived.moved_rows(variable.outcome) for variable in variables),
        order=_users_order(derived, outcomes),
    )
    return _by_observation(whole, derived, outcomes)


def _users_order(derived: Derived, outcomes: list[Outcome]) -> NDArray[np.intp] | None:
    orders, done = [], 0
    for outcome in outcomes if derived.data.user_rows else ():
        orders.append(done + observations_in_users_order(derived, outcome))
        done += len(orders[-1])
    return np.concatenate(orders) if orders else None


def observations_in_users_order(derived: Derived, outcome: Outcome) -> NDArray[np.intp]:
    """Return what puts an outcome's observations in the order of the user's rows."""
    has_density = derived.coverage(outcome).has_density
    rows = shaping.users_rows(has_density, *label_source(derived, outcome, derived.data))
    return np.arange(has_density.sum()) if rows is None else np.argsort(rows[1])


def _pooled(values: Floats) -> Floats:
    """Return (chain, draw, ...) as (draw, ...)."""
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def _pieces(derived: Derived, variable: DerivedVariable) -> Iterator[RowDraws]:
    """Yield a derived log-likelihood in pieces.

    A large one is never held whole, if NumPy computes it or Stan can be given some rows alone.
    """
    if table := derived.in_blocks(variable):
        yield table
        return
    coverage, (chains, draws) = derived.coverage(variable.outcome), derived.samples.shape
    count = -(-coverage.modelled.size * chains * draws // PIECE_NUMBERS)
    if count < 2 or derived.stored(variable) is not None or not _can_take_rows(derived, variable):
        yield RowDraws.of(_pooled(derived.array(variable).values))
        return
    with progress.showing() as show:
        for at, rows in enumerate(
            np.array_split(np.arange(len(coverage.modelled)), min(count, len(coverage.modelled)))
        ):
            show(partial(_task, at, count))
            yield RowDraws.of(_of_rows(derived, variable, rows)).where(coverage.has_density[rows])


def _task(done: int, count: int) -> list[progress.Task]:
    return [progress.Task("LOO", f"part {done + 1} of {count}", done / count)]


def _can_take_rows(derived: Derived, variable: DerivedVariable) -> bool:
    """Return whether Stan can compute this log-likelihood for some of the rows alone."""
    outcome, coverage = variable.outcome, derived.coverage(variable.outcome)
    size = plain_name(outcome.shape[0]) if outcome.shape else None
    if size not in derived.data.values or not has_free_rows(
        derived.model.program, derived.data, size
    ):
        return False
    if (
        derived.factors.outcomes[1:]
        or outcome.is_only_counted
        or derived.moved_rows(outcome)
        or (coverage.jacobian is not None and coverage.censoring.any())
    ):
        return False
    try:
        _replayer_and_data(derived, variable, np.arange(1))
    except StanError:
        return False
    return True


def _replayer_and_data(
    derived: Derived, variable: DerivedVariable, rows: Any
) -> tuple[Replayer, BoundData]:
    basis, key = basis_of(derived), (variable.outcome.name, variable.quantity)
    data = variations.subset(
        derived.model.program, basis.data, variable.outcome.shape[0].value, rows
    )
    return run_for(basis, NewRows(data, frozenset()), key).replayer, data


def _of_rows(derived: Derived, variable: DerivedVariable, rows: Any) -> Floats:
    replayer, data = _replayer_and_data(derived, variable, rows)
    return derived.to_variable_scale(replayer.run(variable.quantity), variable, data.values)


def _observation_rows(derived: Derived, outcomes: list[Outcome]) -> "pd.Index[Any]":
    """Return the observations' labels. With several outcomes, each starts with its outcome."""
    parts = {
        outcome.name: shaping.observation_index(
            derived.coverage(outcome).has_density, *label_source(derived, outcome, derived.data)
        )
        for outcome in outcomes
    }
    if len(parts) == 1:
        return next(iter(parts.values()))
    pairs = [(name, row) for name, rows in parts.items() for row in rows]
    return pd.MultiIndex.from_tuples(pairs, names=["outcome", "row"])


def _notes_on(derived: Derived, outcomes: list[Outcome]) -> tuple[str, ...]:
    """Return notes on what these outcomes' densities are of, where that is not plain."""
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
        notes += _notes_on_forms(derived, outcome)
    return tuple(dict.fromkeys(notes))


def _notes_on_forms(derived: Derived, outcome: Outcome) -> Iterator[str]:
    """Yield notes on an outcome that has gaps, a density of its own, or an order in time."""
    factors, name = derived.factors, outcome.source or outcome.name
    has_gaps = any(prior.missing_from == outcome.name for prior in factors.priors)
    if has_gaps or any(gaps.name == name for gaps in derived.data.encoder.gaps):
        is_joint = outcome.likelihoods[0].joint_axes
        yield f"Only the {'complete rows' if is_joint else 'observed values'} of {name} are scored."
    if outcome.is_by_hand:
        yield "The density is written by hand, so the elpd lacks any constant that it leaves out."
    if any(isinstance(term, MarkovLikelihood) for term in outcome.likelihoods):
        yield "Each step of the sequence is predicted from the steps before it."
    if is_in_time_order(factors, outcome):
        yield (
            "This is not a test of forecasts, as the fit also saw the later values. For that, fit "
            "the start of the series, and compare its fit.forecast() with the rest."
        )


def _disagreement_and_notes(derived: Derived | None, name: str) -> tuple[str, tuple[str, ...]]:
    """Return how a program's own log_lik disagrees with its model block, or "", and any notes."""
    agreement = derived.agreement(name) if derived else None
    if derived is None or agreement is None:
        return "", ()
    outcomes = outcomes_covered(derived, agreement)
    place = outcomes[0].likelihoods[0].statement.location
    if agreement.kind in ("different", "shifted"):
        how = " by a constant for each row" if agreement.kind == "shifted" else ""
        return (
            f"{name} differs{how} from the likelihood on line {place.line} of the model block: "
            f"{agreement.example}. Unless that is meant, delete {name}, and the right one is "
            "derived."
        ), ()
    is_partial = len(outcomes) < len(derived.factors.outcomes)
    notes = [f"{name} covers {outcomes[0].name} alone."] if is_partial else []
    notes += [note for outcome in outcomes for note in _notes_on_forms(derived, outcome)]
    return "", tuple(dict.fromkeys(notes))


def _moved_rows(derived: Derived, name: str, count: int) -> "pd.Index[Any] | None":
    """Return labels for the program's own log-likelihood, if those of its size may be wrong."""
    agreement, unlabelled = derived.agreement(name), element_names(name, np.arange(count))
    if agreement is None or agreement.kind == "different":
        return None if keeps_row_order(derived.factors.graph, name) else unlabelled
    outcomes = outcomes_covered(derived, agreement)
    is_one_each = count == sum(derived.coverage(outcome).has_density.sum() for outcome in outcomes)
    if agreement.kind == "regrouped" and is_one_each:  # The same densities, in other places.
        return unlabelled
    if not any(map(derived.moved_rows, outcomes)):
        return None
    return _observation_rows(derived, outcomes) if is_one_each else unlabelled


def _rows(array: xr.DataArray, data: BoundData | None) -> "pd.Index[Any]":
    """Return the labels of a log-likelihood's elements, from the dataframe where it has them."""

    def labels(dim: str) -> "pd.Index[Any]":
        if data is not None and dim in data.rows and (index := data.index(dim)) is not None:
            return index
        return pd.Index(
            [int(label) if label.isdecimal() else label for label in axis_labels(array, dim)]
        )

    axes = [labels(str(dim)) for dim in array.dims if dim not in ("chain", "draw")]
    return axes[0] if len(axes) == 1 else pd.MultiIndex.from_product([*map(list, axes)])
