"""Replicates for predictive checks, in which a row with a weight stands for that many rows."""

from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.criticism.row_weights import rows_repeated_by_weight
from stanmagic.data import variations
from stanmagic.data.encoding import NewRows
from stanmagic.data.rebinding import fixed_sizes
from stanmagic.derived import stand_ins
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.fit_samples import derived_of
from stanmagic.derived.quantities import Derived
from stanmagic.derived.replicates import Replicates, replicates
from stanmagic.draws.samples import Samples
from stanmagic.errors import StanError
from stanmagic.prediction.new_rows import basis_of, run_for
from stanmagic.transforms.replay_outputs import Quantity

_DRAWS = 200
# Every view of a predictive check asks for the same replicates. Only the last are held, and only
# while their fit lives.
_latest: WeakKeyDictionary[Samples, tuple[str | None, Replicates]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class RepeatedReplicates(Replicates):
    """Replicates in which each fitted row appears in proportion to its weight."""

    places: NDArray[np.intp] = field(kw_only=True)  # The fitted row that each one is a copy of.
    n_fitted: int = field(kw_only=True)

    @property
    def n_rows(self) -> int:
        return self.n_fitted

    def kept_of(self, column: "pd.Series[Any]") -> "pd.Series[Any]":
        return column.iloc[self.places].reset_index(drop=True)


def weighted_replicates(samples: Samples, name: str | None = None) -> Replicates:
    """Return `replicates`, with each weighted row repeated and given noise of its own."""
    latest = _latest.get(samples)
    if latest is None or latest[0] != name:
        _latest.clear()
        latest = _latest[samples] = name, _with_rows_repeated(samples, name)
    return latest[1]


def _with_rows_repeated(samples: Samples, name: str | None) -> Replicates:
    plain, derived = replicates(samples, name), derived_of(samples)
    if derived is None or not derived.factors.is_understood:
        return plain
    outcomes = [o for o in derived.factors.outcomes if plain.outcome in (o.name, o.source)]
    if not outcomes or not outcomes[0].is_weighted:
        return plain
    outcome, coverage = outcomes[0], derived.coverage(outcomes[0])
    if coverage.weights is None or plain.n_rows != coverage.weights.size:
        return plain
    if not plain.size or plain.size in fixed_sizes(derived.model.program, derived.data):
        raise StanError(
            f"The rows of {plain.title} have weights, and this model's rows cannot be repeated, so "
            "a predictive check would count them wrongly."
        )
    places = rows_repeated_by_weight(coverage)
    variable = DerivedVariable(plain.name, Quantity.REPLICATE, outcome, plain.outcome)
    draws = _draws_for(derived, variable, plain.size, places)
    shown = np.arange(plain.n_rows) if plain.is_kept is None else np.flatnonzero(plain.is_kept)
    copies = plain.rows(np.searchsorted(shown, places))
    note = f"The rows are repeated in proportion to their weights, to make {len(places):,}."
    copies = replace(copies, draws=draws[np.isfinite(draws).all(axis=1)], notes=(note,))
    return RepeatedReplicates(**vars(copies), places=places, n_fitted=plain.n_rows)


def _draws_for(
    derived: Derived, variable: DerivedVariable, size: str, places: NDArray[np.intp]
) -> Floats:
    """Return replicates of the rows at `places`, each with noise of its own."""
    outcome = variable.outcome
    program, basis = derived.model.program, basis_of(derived)
    absent = frozenset(stand_ins.absent_data(program, derived.data.values))
    key = outcome.name, Quantity.REPLICATE
    derived.require(outcome, Quantity.REPLICATE)
    rows = NewRows(variations.subset(program, basis.data, size, places), absent)
    replayer = run_for(basis, rows, key).replayer
    some = np.unique(np.linspace(0, replayer.n_draws - 1, _DRAWS).astype(int))
    replayed = replayer.at(some).run(Quantity.REPLICATE, derived.settings.seed // 2 + 1)
    return derived.to_variable_scale(replayed, variable, rows.data.values)
