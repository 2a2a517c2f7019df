"""Replicated data beside the observed data: the program's own, or derived from its model block."""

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

MOST_DRAWS = 1000
_MOST_NUMBERS = 2_000_000
NO_WEIGHTS = "The rows' weights are not shown."


@dataclass(frozen=True, eq=False)
class Replicates:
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
    not_by_row: StanError | None = None  # Why it cannot be set beside the data's columns.

    @property
    def kind(self) -> str:
        values = self.draws if self.observed is None else np.vstack([self.draws, self.observed])
        if (values != np.round(values)).any() or values.min() < 0:
            return "real"
        return "binary" if values.max() <= 1 and not self.has_categories else "count"

    @property
    def n_rows(self) -> int:
        return self.draws.shape[1] if self.is_kept is None else len(self.is_kept)

    def kept_of(self, column: "pd.Series[Any]") -> "pd.Series[Any]":
        return (column if self.is_kept is None else column[self.is_kept]).reset_index(drop=True)

    def rows(self, which: NDArray[Any]) -> "Replicates":
        observed, censoring = (
            a if a is None else a[which] for a in (self.observed, self.censoring)
        )
        return replace(self, draws=self.draws[:, which], observed=observed, censoring=censoring)


def _is_had(derived: Derived, offer: DerivedVariable) -> bool:
    """Return False for a replicate of data whose rows the program has reordered."""
    with suppress(StanError):
        return not (offer.imitates != offer.outcome.name and derived.moved_rows(offer.outcome))
    return True


def replicates(
    samples: Samples, name: str | None = None, every_draw: bool = False, one_step: bool = False
) -> Replicates:
    """Return the draws of one replicate. With `one_step`, a series' are from its observed past."""
    derived, offers = derived_of(samples), derivable_replicates(samples)
    name, is_named = choose_replicate(samples, name), name in offers
    if derived and name in offers and not is_named and not _is_had(derived, offers[name]):
        outcome = offers[name].outcome
        name = next((n for n, each in offers.items() if each.imitates == outcome.name), name)
    if one_step and name in offers:
        imitates = offers[name].imitates
        name = next(
            (n for n, o in offers.items() if o.is_one_step and o.imitates == imitates), name
        )
    if derived and name in offers:
        found = _derived(samples, derived, offers[name], every_draw)
    else:
        found = _own(samples, name, every_draw)
    is_finite = np.isfinite(found.draws).all(axis=1)
    if not is_finite.any() or not found.draws.size:
        raise StanError(f"{name} is empty, or NaN or infinite in every draw.")
    if not is_finite.all():
        note = f"{1 - is_finite.mean():.1%} of the draws of {name} are not finite, and not shown."
        found = replace(found, draws=found.draws[is_finite], notes=(*found.notes, note))
    return found


def outline(samples: Samples) -> Replicates:
    """Enough of the first replicate to choose plots by. It runs no Stan."""
    derived, name = derived_of(samples), choose_replicate(samples, None)
    if derived is None or (offer := derivable_replicates(samples).get(name)) is None:
        return replicates(samples, name)
    outcome = offer.outcome
    laws = [each.distribution for each in outcome.likelihoods]
    is_binary = all(law and law.traits.support == "binary" for law in laws)
    like = np.array([0.5 if not outcome.is_discrete else 1 if is_binary else 2])
    observed = derived.data.values.get(offer.imitates)
    if outcome.is_discrete and observed is not None and np.size(observed):
        like = np.ravel(observed).astype(float)
    censoring = (
        np.ones(len(like), int) if any(o.is_censored for o in _pool(derived, outcome)) else None
    )
    return replace(_empty(samples, offer), draws=like[None], observed=like, censoring=censoring)


def _some_draws(samples: Samples, n_rows: int, every_draw: bool) -> NDArray[np.intp]:
    total = samples.shape[0] * samples.shape[1]
    most = max(100, min(MOST_DRAWS, _MOST_NUMBERS // max(1, n_rows)))
    return np.arange(0, total, 1 if every_draw else -(-total // most))


def _title(samples: Samples, outcome: str) -> str:
    formula = samples.data.encoder.formula if samples.data else None
    return formula.outcome if formula else outcome


def _empty(samples: Samples, offer: DerivedVariable) -> Replicates:
    shape, title = offer.outcome.shape, _title(samples, offer.imitates)
    size = stored_name(shape[0].value) if len(shape) == 1 and isinstance(shape[0], Name) else ""
    return Replicates(
        offer.name,
        offer.imitates,
        title,
        np.empty((0, 0)),
        None,
        size,
        samples.is_prior,
        has_categories=offer.outcome.has_categories,
    )


def _pool(derived: Derived, outcome: Outcome) -> list[Outcome]:
    """The outcomes that are one sample, split into those that were censored and the rest."""

    def families(each: Outcome) -> set[str]:
        return {one.distribution.family for one in each.likelihoods if one.distribution}

    alike = [
        each
        for each in derived.factors.outcomes
        if families(each) & families(outcome) and each.parameters == outcome.parameters
    ]
    is_split = any(all(one.censoring for one in each.likelihoods) for each in alike)
    return [outcome, *(each for each in alike if each is not outcome)] if is_split else [outcome]


def _derived(
    samples: Samples, derived: Derived, offer: DerivedVariable, every_draw: bool
) -> Replicates:
    outcomes, found = _pool(derived, offer.outcome), _empty(samples, offer)
    draws = _some_draws(
        samples, sum(derived.coverage(each).seen.size for each in outcomes), every_draw
    )
    parts = []
    for outcome in outcomes:
        imitates = outcome.source if offer.is_transformed_back and outcome.source else outcome.name
        own = (
            offer
            if outcome is offer.outcome
            else DerivedVariable(f"{imitates}_rep", offer.quantity, outcome, imitates)
        )
        coverage, held = derived.coverage(outcome), derived.stored(own)
        values = (
            derived.compute(own, draws)
            if held is None
            else held.values.reshape(-1, *held.shape[2:])[draws]
        )
        seen, used = derived.observed(own), coverage.is_used
        parts.append(
            (
                values[:, used].reshape(len(draws), -1),
                None if seen is None else seen[used],
                coverage.censoring[used],
            )
        )
    values, seen_parts, censored = zip(*parts, strict=True)
    observed = (
        None if any(each is None for each in seen_parts) else np.hstack(seen_parts).astype(float)
    )
    censoring, is_used = np.hstack(censored), derived.coverage(offer.outcome).is_used.ravel()
    return replace(
        found,
        draws=np.hstack(values).astype(float),
        observed=observed,
        size=found.size if len(outcomes) == 1 else "",
        notes=_notes(derived, offer, outcomes),
        is_kept=None if is_used.all() or len(outcomes) > 1 else is_used,
        censoring=censoring if censoring.any() and observed is not None else None,
        not_by_row=_why_not_by_row(derived, offer.outcome),
    )


def _why_not_by_row(derived: Derived, outcome: Outcome) -> StanError | None:
    try:
        require_rows_in_place(derived, outcome)
    except NotDerived as error:
        return error
    return None


def _notes(derived: Derived, offer: DerivedVariable, outcomes: list[Outcome]) -> tuple[str, ...]:
    name, coverage = offer.imitates, derived.coverage(offer.outcome)
    left_out = int((~coverage.is_used).sum())
    notes = []
    if derived.is_from_own_past(offer):
        notes.append(f"Each replicate is a whole series: {name} is drawn from its replicated past.")
    elif offer.is_one_step:
        notes.append(
            f"Each {name} is replicated one step ahead, from the observed values before it."
        )
    elif reads_itself(derived.factors, offer.outcome):
        notes.append(
            f"The distribution of {name} reads {name} itself, for which the data are used."
        )
    if left_out:
        notes.append(f"Left out, with no distribution: {left_out:,} of the values of {name}.")
    if coverage.weights is not None:
        notes.append(NO_WEIGHTS)
    if outcomes[1:]:
        notes.append(f"{' and '.join(each.name for each in outcomes)} are shown together.")
    return tuple(notes)


def _own(samples: Samples, name: str, every_draw: bool) -> Replicates:
    predictive = samples.group("posterior_predictive")
    array = predictive[name] if name in predictive else samples.variable(name)
    array = array.transpose("chain", "draw", ...)
    outcome, observed = _observed(samples, name, role_of(array).imitates or name)
    values = array.values.reshape(array.shape[0] * array.shape[1], -1)
    draws, notes = values[_some_draws(samples, values.shape[1], every_draw)].astype(float), []
    size = str(array.dims[2]) if array.ndim == 3 else ""
    found = Replicates(
        name, outcome, _title(samples, outcome), draws, observed, size, samples.is_prior
    )
    if (derived := derived_of(samples)) and not is_in_row_order(derived, name):
        reasons = (_why_not_by_row(derived, each) for each in derived.factors.outcomes)
        found = replace(found, not_by_row=next(filter(None, reasons), None))
    if observed is not None and (
        observed.size != draws.shape[1] or not np.isfinite(observed).all()
    ):
        notes.append(f"{outcome} is not shown: it has gaps, or not the size of {name}.")
    elif role_of(array).is_censored:
        notes.append(f"{outcome} is censored, so it is not shown. Use the fit's own .plot.ppc().")
    if notes:
        return replace(found, observed=None, notes=tuple(notes))
    if role_of(array).is_derived and not (is_kept := ~np.isnan(draws).all(axis=0)).all():
        return replace(found.rows(is_kept), is_kept=is_kept)
    return _with_censoring(derived, found)


def _with_censoring(derived: Derived | None, found: Replicates) -> Replicates:
    """The model block tells which observations were censored, whoever drew the replicates."""
    for outcome in derived.factors.outcomes if derived else ():
        if derived is None or found.observed is None or found.outcome != outcome.name:
            continue
        if len(_pool(derived, outcome)) > 1:
            note = f"Some observations were censored, and {outcome.name} holds only the others."
            return replace(found, notes=(note,))
        with suppress(NotDerived):
            if outcome.is_censored and (coverage := derived.coverage(outcome)).censoring.any():
                return replace(
                    found, observed=coverage.seen.ravel(), censoring=coverage.censoring.ravel()
                )
    return found


def _observed(samples: Samples, name: str, outcome: str) -> tuple[str, Floats | None]:
    data = samples.group("observed_data")
    for candidate in (outcome, name.rpartition("_")[0]):
        if candidate in data:
            return candidate, data[candidate].values.astype(float).ravel()
    return name, None
