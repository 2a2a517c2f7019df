"""Sets up Stan to compute quantities for other rows than those that were fitted."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from stanmagic.analysis.censoring import censoring_data
from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData
from stanmagic.data.encoding import NewRows, encode_rows
from stanmagic.derived import stand_ins
from stanmagic.derived.quantities import Derived
from stanmagic.derived.replay_runs import Replayer
from stanmagic.draws.roles import find_roles
from stanmagic.engine import make_settings
from stanmagic.errors import DataError
from stanmagic.fit_record import FitRecord
from stanmagic.prediction.predictable import Key, Predictable, predictable


@dataclass(frozen=True, eq=False)
class Basis:
    """The data that new rows are coded against, and the draws that go with them."""

    data: BoundData
    replayer: Replayer
    unused: tuple[str, ...] = ()  # Variables that have no effect on these draws.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Prepared:
    replayer: Replayer
    data: BoundData
    plan: Predictable


def basis_of(derived: Derived) -> Basis:
    """With stand-ins for any outcome that a fit of the prior did without."""
    return Basis(replace(derived.data, values=dict(derived.replayer.values)), derived.replayer)


def encoded(
    fit: FitRecord,
    basis: Basis,
    sources: Sequence[object],
    columns: Mapping[str, str | Sequence[str]],
    read_outcomes: bool = True,
) -> NewRows:
    """With no source, the fitted rows."""
    program = fit.model.program
    if not sources:
        return NewRows(basis.data, frozenset(stand_ins.absent(program, fit.data.values)))
    named = [name for name in fit.samples.group("observed_data") if name in fit.data.values]
    outcomes = {*find_roles(program).observed, *named, *censoring_data(fit.samples.derived.factors)}
    if any(getattr(each, "shape", (1,))[:1] == (0,) for each in sources):
        raise DataError("That dataframe has no rows. Check the filter that made it.")
    return encode_rows(program, basis.data, sources, columns, outcomes, read_outcomes, basis.unused)


def prepared(
    basis: Basis, new: NewRows, derived: Collection[Key], with_own: bool = False
) -> Prepared:
    old, model, values = basis.data, basis.replayer.model, new.data.values
    plan = predictable(model.program, old, new.data, new.stand_ins, derived, with_own)
    if plan.training:
        model = _training_model(plan.training.code, model.threads)
        values = values | {plan.training.prefix + name: each for name, each in old.values.items()}
    return Prepared(replace(basis.replayer, model=model, values=values), new.data, plan)


@lru_cache(maxsize=8)
def _training_model(code: str, threads: bool) -> CheckedModel:
    return CheckedModel(code, threads=threads)


def seed_for(fit: FitRecord, purpose: str, data: BoundData, seed: int | None) -> int:
    """If none is given: another for each call, but the same when a seeded notebook is rerun."""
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
