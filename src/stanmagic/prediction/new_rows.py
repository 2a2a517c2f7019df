"""Sets up Stan to compute quantities for other rows than those that were fitted."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stanmagic.analysis.censoring import censoring_data
from stanmagic.data import BoundData
from stanmagic.data.encoding import NewRows, encode_rows
from stanmagic.derived import stand_ins
from stanmagic.derived.quantities import Derived
from stanmagic.derived.replay_runs import Replayer
from stanmagic.draws.roles import find_roles
from stanmagic.engine import make_settings
from stanmagic.errors import DataError
from stanmagic.fit_record import FitRecord
from stanmagic.prediction.predictable import Key, PredictionPlan, plan_prediction
from stanmagic.side_programs import edited_model


@dataclass(frozen=True, eq=False)
class PredictionBasis:
    """The data that new rows are coded against, and the draws that go with them."""

    data: BoundData
    replayer: Replayer
    unused: tuple[str, ...] = ()  # Variables that have no effect on these draws.
    notes: tuple[str, ...] = ()
    # Draws the parameters that belong to the new rows themselves, and says so.
    complete: Callable[[Replayer, NewRows], tuple[Replayer, list[str]]] = lambda old, _: (old, [])


@dataclass(frozen=True, eq=False)
class PreparedRun:
    """A replayer that has the new rows' data, and the plan of what it can compute for them."""

    replayer: Replayer
    data: BoundData
    plan: PredictionPlan
    notes: Sequence[str]


def basis_of(derived: Derived) -> PredictionBasis:
    """Return the fit's own data and draws, with stand-ins for outcomes that a prior fit lacked."""
    return PredictionBasis(
        replace(derived.data, values=dict(derived.replayer.values)), derived.replayer
    )


def encode_new_rows(
    fit: FitRecord,
    basis: PredictionBasis,
    sources: Sequence[object],
    columns: Mapping[str, str | Sequence[str]],
    read_outcomes: bool = True,
    for_means: bool = False,
    unread_trials: str | None = None,
) -> NewRows:
    """Return the sources' rows, coded as the fitted ones were. With no source, return those."""
    program = fit.model.program
    if not sources:
        return NewRows(basis.data, frozenset(stand_ins.absent_data(program, fit.data.values)))
    named = [name for name in fit.samples.group("observed_data") if name in fit.data.values]
    outcomes = {*find_roles(program).observed, *named, *censoring_data(fit.samples.derived.factors)}
    if any(getattr(source, "shape", (1,))[:1] == (0,) for source in sources):
        raise DataError("That dataframe has no rows. Check the filter that made it.")
    formula, optional = fit.data.encoder.formula, dict[str, float]()
    if formula:
        optional = dict(formula.only_for_densities + (formula.only_for_noise if for_means else ()))
    optional |= {unread_trials: 1} if unread_trials else {}
    new = encode_rows(
        program, basis.data, sources, columns, {*outcomes, *optional}, read_outcomes, basis.unused
    )
    if not (absent := new.stand_ins & optional.keys()):
        return new
    # Without them there is no density, just as without the outcome.
    values = new.data.values | {n: 0 * new.data.values[n] + optional[n] for n in absent}
    return NewRows(
        replace(new.data, values=values), new.stand_ins - absent | {*find_roles(program).observed}
    )


def prepare_run(
    basis: PredictionBasis, new: NewRows, derived: Collection[Key], with_own: bool = False
) -> PreparedRun:
    """Set up a run for new rows, of `derived` and perhaps of the program's own outputs."""
    old, model, values = basis.data, basis.replayer.model, new.data.values
    plan = plan_prediction(model.program, old, new.data, new.stand_ins, derived, with_own)
    if plan.training:
        model = edited_model(plan.training.code, model.threads)
        values = values | {plan.training.prefix + name: value for name, value in old.values.items()}
    replayer, notes = basis.complete(replace(basis.replayer, model=model, values=values), new)
    return PreparedRun(replayer, new.data, plan, notes)


def run_for(basis: PredictionBasis, new: NewRows, key: Key) -> PreparedRun:
    """Return a run for one derived quantity of new rows, or raise why there is none."""
    run = prepare_run(basis, new, [key])
    if key in run.plan.why_not:
        raise run.plan.why_not[key]
    return run


def seed_for(fit: FitRecord, purpose: str, data: BoundData, seed: int | None) -> int:
    """Return a seed for one purpose, from `seed` if one is given.

    Otherwise it differs for each call, but is the same when a seeded notebook is rerun.
    """
    if seed is not None:  # Two purposes must not share their random numbers.
        words = f"{make_settings({'seed': seed}).seed} {purpose}"
        return int.from_bytes(hashlib.sha256(words.encode()).digest()[:4]) >> 1
    fit.calls[purpose] += 1
    digest = hashlib.sha256(f"{fit.seed} {purpose} {fit.calls[purpose]}".encode())
    for draws in fit.samples.derived.replayer.parameters.values():
        digest.update(draws.tobytes("F"))
    for values in data.values.values():
        digest.update(values.tobytes() if isinstance(values, np.ndarray) else str(values).encode())
    return int.from_bytes(digest.digest()[:4]) >> 1
