"""Gathers replicated and observed data for a posterior predictive check.

The replicates are the program's own, or are derived from its model block.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.series import reads_itself
from stanmagic.arrays import Floats
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.fit_samples import derived_of
from stanmagic.derived.quantities import Derived
from stanmagic.derived.replay_runs import NotDerived
from stanmagic.derived.replicate_choice import choose_replicate, derivable_replicates
from stanmagic.derived.row_order import is_in_row_order, require_rows_in_place
from stanmagic.draws.labelling import stored_name
from stanmagic.draws.samples import Samples
from stanmagic.draws.variable_role import role_of
from stanmagic.errors import StanError
from stanmagic.lang.expressions import Name
from stanmagic.stats.row_draws import RowDraws

MOST_DRAWS = 1000
_MOST_NUMBERS = 2_000_000
NO_WEIGHTS = "The rows' weights are not shown."


@dataclass(frozen=True, eq=False)
class Replicates:
    """Draws of one replicate, with the observed values that they are compared with."""

    name: str
    outcome: str  # The data that it imitates.
    title: str  # What to call the values.
    draws: Floats  # (draw, observation)
    observed: Floats | None
    size: str  # The name of its first axis.
    is_prior: bool
    notes: tuple[str, ...] = ()
    is_kept: NDArray[np.bool_] | None = None  # Of all the rows, if the model leaves some out.
    censoring: NDArray[np.int64] | None = None  # As in verification.CENSORING, if any is censored.
    has_categories: bool = False
    row_order_error: StanError | None = None  # Why it cannot be set beside the data's columns.

    @property
    def kind(self) -> str:
        """The kind of values, which decides the plots: "real", "binary" or "count"."""
        values = self.draws if self.observed is None else np.vstack([self.draws, self.observed])
        if (values != np.round(values)).any() or values.min() < 0:
            return "real"
        return "binary" if values.max() <= 1 and not self.has_categories else "count"

    @property
    def n_rows(self) -> int:
        return self.draws.shape[1] if self.is_kept is None else len(self.is_kept)

    def kept_of(self, column: "pd.Series[Any]") -> "pd.Series[Any]":
        """Return a column of the data without the rows that the model leaves out."""
        return (column if self.is_kept is None else column[self.is_kept]).reset_index(drop=True)

    def rows(self, which: NDArray[Any]) -> "Replicates":
        """Return the replicates of some of the observations."""
        observed, censoring = (
            a if a is None else a[which] for a in (self.observed, self.censoring)
        )
        return replace(self, draws=self.draws[:, which], observed=observed, censoring=censoring)


def _can_transform_back(derived: Derived, variable: DerivedVariable) -> bool:
    """Return False for a replicate of data whose rows the program has reordered."""
    with suppress(StanError):
        return not (
            variable.imitates != variable.outcome.name and derived.moved_rows(variable.outcome)
        )
    return True


def _full_name(samples: Samples, name: str | None, one_step: bool) -> str:
    """Return the name of the replicate that is meant."""
    derived, derivable = derived_of(samples), derivable_replicates(samples)
    name, is_named = choose_replicate(samples, name), name in derivable
    if (
        derived
        and name in derivable
        and not is_named
        and not _can_transform_back(derived, derivable[name])
    ):
        outcome = derivable[name].outcome
        name = next(
            (n for n, variable in derivable.items() if variable.imitates == outcome.name), name
        )
    if one_step and name in derivable:
        imitates = derivable[name].imitates
        name = next(
            (
                n
                for n, variable in derivable.items()
                if variable.is_one_step and variable.imitates == imitates
            ),
            name,
        )
    return name


def one_step_replicates(samples: Samples, name: str | None) -> tuple[Replicates, RowDraws]:
    """Return what `replicates` does with `one_step`, and beside it a table of every draw."""
    derived, table = derived_of(samples), None
    variable = derivable_replicates(samples).get(_full_name(samples, name, one_step=True))
    if derived and variable and not _pooled_outcomes(derived, variable.outcome)[1:]:
        table = derived.in_blocks(variable)
    result = replicates(samples, name, every_draw=table is None, one_step=True)
    return result, table or RowDraws.of(result.draws)


def replicates(
    samples: Samples, name: str | None = None, every_draw: bool = False, one_step: bool = False
) -> Replicates:
    """Return the draws of one replicate. With `one_step`, a series' are from its observed past."""
    derived, derivable = derived_of(samples), derivable_replicates(samples)
    name = _full_name(samples, name, one_step)
    if derived and name in derivable:
        result = _from_model_block(samples, derived, derivable[name], every_draw)
    else:
        result = _from_saved_draws(samples, name, every_draw)
    is_finite = np.isfinite(result.draws).all(axis=1)
    if not is_finite.any() or not result.draws.size:
        raise StanError(f"{name} is empty, or NaN or infinite in every draw.")
    if not is_finite.all():
        note = f"{1 - is_finite.mean():.1%} of the draws of {name} are not finite, and not shown."
        result = replace(result, draws=result.draws[is_finite], notes=(*result.notes, note))
    return result


def sketch_replicates(samples: Samples) -> Replicates:
    """Return a sketch of the first replicate, enough to choose plots by, without running Stan."""
    derived, name = derived_of(samples), choose_replicate(samples, None)
    if derived is None or (variable := derivable_replicates(samples).get(name)) is None:
        return replicates(samples, name)
    outcome = variable.outcome
    calls = [term.distribution for term in outcome.likelihoods]
    is_binary = all(call and call.traits.support == "binary" for call in calls)
    typical = np.array([0.5 if not outcome.is_discrete else 1 if is_binary else 2])
    observed = derived.data.values.get(variable.imitates)
    if outcome.is_discrete and observed is not None and np.size(observed):
        typical = np.ravel(observed).astype(float)
    censoring = (
        np.ones(len(typical), int)
        if any(o.is_censored for o in _pooled_outcomes(derived, outcome))
        else None
    )
    return replace(
        _without_draws(samples, variable),
        draws=typical[None],
        observed=typical,
        censoring=censoring,
    )


def _some_draws(samples: Samples, n_rows: int, every_draw: bool) -> NDArray[np.intp]:
    """Return evenly spaced draws: fewer for long data, and all with `every_draw`."""
    total = samples.shape[0] * samples.shape[1]
    most = max(100, min(MOST_DRAWS, _MOST_NUMBERS // max(1, n_rows)))
    return np.arange(0, total, 1 if every_draw else -(-total // most))


def _title(samples: Samples, outcome: str) -> str:
    formula = samples.data.encoder.formula if samples.data else None
    return formula.outcome if formula else outcome


def _without_draws(samples: Samples, variable: DerivedVariable) -> Replicates:
    shape, title = variable.outcome.shape, _title(samples, variable.imitates)
    size = stored_name(shape[0].value) if len(shape) == 1 and isinstance(shape[0], Name) else ""
    return Replicates(
        variable.name,
        variable.imitates,
        title,
        np.empty((0, 0)),
        None,
        size,
        samples.is_prior,
        has_categories=variable.outcome.has_categories,
    )


def _pooled_outcomes(derived: Derived, outcome: Outcome) -> list[Outcome]:
    """Return the outcome, and any others that hold the censored or exact part of its sample."""

    def families(other: Outcome) -> set[str]:
        return {term.distribution.family for term in other.likelihoods if term.distribution}

    alike = [
        other
        for other in derived.factors.outcomes
        if families(other) & families(outcome) and other.parameters == outcome.parameters
    ]
    is_split = any(all(term.censoring for term in other.likelihoods) for other in alike)
    return [outcome, *(other for other in alike if other is not outcome)] if is_split else [outcome]


def _from_model_block(
    samples: Samples, derived: Derived, variable: DerivedVariable, every_draw: bool
) -> Replicates:
    outcomes, empty = _pooled_outcomes(derived, variable.outcome), _without_draws(samples, variable)
    draws = _some_draws(
        samples, sum(derived.coverage(member).modelled.size for member in outcomes), every_draw
    )
    parts = []
    for outcome in outcomes:
        imitates = (
            outcome.source if variable.is_transformed_back and outcome.source else outcome.name
        )
        member_variable = (
            variable
            if outcome is variable.outcome
            else DerivedVariable(f"{imitates}_rep", variable.quantity, outcome, imitates)
        )
        coverage, stored = derived.coverage(outcome), derived.stored(member_variable)
        values = (
            derived.compute(member_variable, draws)
            if stored is None
            else stored.values.reshape(-1, *stored.shape[2:])[draws]
        )
        observed_part, used = derived.observed(member_variable), coverage.is_used
        parts.append(
            (
                values[:, used].reshape(len(draws), -1),
                None if observed_part is None else observed_part[used],
                coverage.censoring[used],
            )
        )
    values, observed_parts, censored = zip(*parts, strict=True)
    observed = (
        None
        if any(part is None for part in observed_parts)
        else np.hstack(observed_parts).astype(float)
    )
    censoring, is_used = np.hstack(censored), derived.coverage(variable.outcome).is_used.ravel()
    return replace(
        empty,
        draws=np.hstack(values, dtype=float),
        observed=observed,
        size=empty.size if len(outcomes) == 1 else "",
        notes=_notes(derived, variable, outcomes),
        is_kept=None if is_used.all() or len(outcomes) > 1 else is_used,
        censoring=censoring if censoring.any() and observed is not None else None,
        row_order_error=_why_not_by_row(derived, variable.outcome),
    )


def _why_not_by_row(derived: Derived, outcome: Outcome) -> StanError | None:
    try:
        require_rows_in_place(derived, outcome)
    except NotDerived as error:
        return error
    return None


def _notes(derived: Derived, variable: DerivedVariable, outcomes: list[Outcome]) -> tuple[str, ...]:
    name, coverage = variable.imitates, derived.coverage(variable.outcome)
    left_out = int((~coverage.is_used).sum())
    notes = []
    if derived.is_from_own_past(variable):
        notes.append(f"Each replicate is a whole series: {name} is drawn from its replicated past.")
    elif variable.is_one_step:
        notes.append(
            f"Each {name} is replicated one step ahead, from the observed values before it."
        )
    elif reads_itself(derived.factors, variable.outcome):
        notes.append(
            f"The distribution of {name} reads {name} itself, for which the data are used."
        )
    if any(gaps.name == variable.outcome.source for gaps in derived.data.encoder.gaps):
        notes.append(
            f"Left out, as missing or with no distribution: {left_out:,} values of {name}."
        )
    elif left_out:
        notes.append(f"Left out, with no distribution: {left_out:,} of the values of {name}.")
    if coverage.weights is not None:
        notes.append(NO_WEIGHTS)
    if outcomes[1:]:
        notes.append(f"{' and '.join(outcome.name for outcome in outcomes)} are shown together.")
    return tuple(notes)


def _from_saved_draws(samples: Samples, name: str, every_draw: bool) -> Replicates:
    predictive = samples.group("posterior_predictive")
    array = predictive[name] if name in predictive else samples.variable(name)
    array = array.transpose("chain", "draw", ...)
    outcome, observed = _observed(samples, name, role_of(array).imitates or name)
    values = array.values.reshape(array.shape[0] * array.shape[1], -1)
    draws, notes = (
        values[_some_draws(samples, values.shape[1], every_draw)].astype(float, copy=False),
        [],
    )
    size = str(array.dims[2]) if array.ndim == 3 else ""
    result = Replicates(
        name, outcome, _title(samples, outcome), draws, observed, size, samples.is_prior
    )
    if (derived := derived_of(samples)) and not is_in_row_order(derived, name):
        reasons = (_why_not_by_row(derived, candidate) for candidate in derived.factors.outcomes)
        result = replace(result, row_order_error=next(filter(None, reasons), None))
    if observed is not None and (
        observed.size != draws.shape[1] or not np.isfinite(observed).all()
    ):
        notes.append(f"{outcome} is not shown: it has gaps, or not the size of {name}.")
    elif role_of(array).is_censored:
        notes.append(f"{outcome} is censored, so it is not shown. Use the fit's own .plot.ppc().")
    if notes:
        return replace(result, observed=None, notes=tuple(notes))
    if role_of(array).is_derived and not (is_kept := ~np.isnan(draws).all(axis=0)).all():
        return replace(result.rows(is_kept), is_kept=is_kept)
    return _with_censoring(derived, result)


def _with_censoring(derived: Derived | None, result: Replicates) -> Replicates:
    """Mark the observations that the model block censors, in a replicate of the program's own."""
    for outcome in derived.factors.outcomes if derived else ():
        if derived is None or result.observed is None or result.outcome != outcome.name:
            continue
        if len(_pooled_outcomes(derived, outcome)) > 1:
            note = f"Some observations were censored, and {outcome.name} holds only the others."
            return replace(result, notes=(note,))
        with suppress(NotDerived):
            if outcome.is_censored and (coverage := derived.coverage(outcome)).censoring.any():
                return replace(
                    result, observed=coverage.modelled.ravel(), censoring=coverage.censoring.ravel()
                )
    return result


def _observed(samples: Samples, name: str, outcome: str) -> tuple[str, Floats | None]:
    """Return the name and values of the data that a replicate imitates, or `name` and None."""
    data = samples.group("observed_data")
    for candidate in (outcome, name.rpartition("_")[0]):
        if candidate in data:
            return candidate, data[candidate].values.astype(float).ravel()
    return name, None
