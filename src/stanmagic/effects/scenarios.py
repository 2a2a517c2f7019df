"""Runs Stan on the fitted rows, with some columns set to chosen values, and adds up the means."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stanmagic.analysis.outcomes import read_by_model
from stanmagic.arrays import Floats
from stanmagic.data import BoundData, variations
from stanmagic.data.encoding import NewRows
from stanmagic.derived import stand_ins
from stanmagic.effects.predictors import Predictors
from stanmagic.effects.weighted_rows import Places, WeightedRows
from stanmagic.errors import DataError
from stanmagic.prediction.expectation import OutcomeMeans
from stanmagic.prediction.new_rows import PredictionBasis

Scenario = dict[str, Any]  # A value for each of some columns.
# These limit the memory that one run of Stan takes.
_MOST_ROWS_IN_A_RUN, _MOST_NUMBERS_IN_A_RUN = 100_000, 8_000_000
_FEWEST_ROWS_IN_A_RUN = 100  # A program may declare a lower bound for its number of rows.
_COST_OF_WRITING = 15  # Stan computes about this many means in the time that it writes one.


class ScenarioRunner:
    """Computes exact weighted averages of the expected outcome."""

    def __init__(
        self,
        means: OutcomeMeans,
        basis: PredictionBasis,
        predictors: Predictors,
        changed: Collection[str],
    ) -> None:
        fit = means.fit
        self._means, self._predictors, self._changed = means, predictors, set(changed)
        self._program, self._size = fit.model.program, predictors.size
        # Stan needs no names for the rows, and copying them is slow.
        self._basis = replace(basis, data=replace(basis.data, rows={}, indexes={}, is_row_kept={}))
        self._absent = frozenset(stand_ins.absent_data(self._program, fit.data.values))
        self._can_choose_rows = self._has_free_rows()
        by_group = {name for r in fit.data.encoder.recipes if r.per for name in r.reading.columns}
        # Whether one run of Stan can hold several scenarios, each with its own copy of the rows.
        self.can_stack = self._can_choose_rows and not by_group & self._changed
        self._n_own_outputs = sum(
            any(self._size in size.names() for size in declared.type.shape)
            for declared in self._program.declared("generated quantities")
        )

    def _has_free_rows(self) -> bool:
        """Return whether the program can be given any choice of its rows."""
        if not variations.has_free_rows(self._program, self._basis.data, self._size):
            return False
        try:
            variations.subset(self._program, self._basis.data, self._size, np.arange(1))
        except DataError:
            return False
        return True

    def merged(self, places: Places) -> WeightedRows:
        """Return one row, with their total weight, for each set that the change makes equal."""
        weights = self._predictors.weights[places]
        if not self._can_choose_rows:
            return WeightedRows(places, weights)
        kinds = np.zeros(len(places), np.intp)
        for column in self._unchanged_columns():
            codes, distinct = pd.factorize(column[places], use_na_sentinel=False)
            kinds = pd.factorize(kinds * len(distinct) + codes)[0]
            if kinds.max() + 1 == len(places):
                break
        firsts = np.unique(kinds, return_index=True)[1]
        return WeightedRows(places[firsts], np.bincount(kinds, weights).astype(float))

    def _unchanged_columns(self) -> list[NDArray[Any]]:
        """Return all that may still tell two rows' means apart after the change."""
        data, predictors, outcome = self._basis.data, self._predictors, self._means.outcome
        remade = variations.recipes_reading(data, self._size, dict.fromkeys(self._changed))
        inputs = {name for recipe in remade for name in recipe.reading.columns} - self._changed
        columns = [predictors.by_row[n].to_numpy() for n in sorted(inputs & {*predictors.by_row})]
        read = read_by_model(self._means.fit.samples.derived.factors.graph)
        read = read - ({outcome.name, outcome.source} - predictors.data_read)
        for declared in self._program.declared("data"):
            is_by_row = any(self._size in size.names() for size in declared.type.shape[:1])
            if is_by_row and declared.name in read - {recipe.name for recipe in remade}:
                values = np.asarray(data.values[declared.name])
                columns += list(values.reshape(len(values), -1).T)
        return columns

    def cost(self, rows: WeightedRows) -> float:
        """Return the work for one scenario and draw, in units of one row's mean."""
        if not self._can_choose_rows:
            return 0  # Fewer rows would save nothing.
        n_blocks = sum(len(blocks) for blocks, _ in rows.in_blocks())
        return len(rows) + _COST_OF_WRITING * (n_blocks + self._n_own_outputs * len(rows))

    def average(self, rows: WeightedRows, scenarios: Sequence[Scenario], draws: Places) -> Floats:
        """Return the weighted average as (draw, scenario), and then any categories."""
        if not self._can_choose_rows:
            totals = np.stack([self._total_in_place(rows, s, draws) for s in scenarios], axis=1)
        else:
            parts = [self._total(*part, scenarios, draws) for part in rows.in_blocks()]
            totals = np.sum(parts, axis=0)
        return np.asarray(totals / rows.weights.sum())

    def each_row(self, places: Places, scenarios: Sequence[Scenario], draws: Places) -> Floats:
        """Return each row's mean as (draw, scenario, row), and then any categories."""
        batches = self._batches(scenarios, _MOST_ROWS_IN_A_RUN // len(places))
        return np.concatenate([self._run(places[:, None], b, draws) for b in batches], axis=1)

    def _batches(self, scenarios: Sequence[Scenario], most: int) -> list[Sequence[Scenario]]:
        size = max(1, most) if self.can_stack else 1
        return [scenarios[at : at + size] for at in range(0, len(scenarios), size)]

    def _total(
        self, blocks: Places, weights: Floats, scenarios: Sequence[Scenario], draws: Places
    ) -> Floats:
        """Return the weighted sum of the rows' means, in runs that fit in memory."""
        n_numbers = len(draws) * (len(blocks) + self._n_own_outputs * blocks.size)
        n_at_once = min(_MOST_ROWS_IN_A_RUN // blocks.size, _MOST_NUMBERS_IN_A_RUN // n_numbers)
        shares = np.array_split(draws, min(len(draws), -(-n_numbers // _MOST_NUMBERS_IN_A_RUN)))

        def total(batch: Sequence[Scenario], share: Places) -> Floats:
            means = np.moveaxis(self._run(blocks, batch, share), 2, -1)
            return np.asarray(means @ (weights * blocks.shape[1]))

        totals = [
            np.concatenate([total(batch, share) for share in shares])
            for batch in self._batches(scenarios, n_at_once)
        ]
        return np.concatenate(totals, axis=1)

    def _run(self, blocks: Places, scenarios: Sequence[Scenario], draws: Places) -> Floats:
        """Return each block's mean as (draw, scenario, block), from one run of Stan.

        It gets a copy of the rows for each scenario, and adds up each block so as to write little.
        """
        n_copies = -(-_FEWEST_ROWS_IN_A_RUN // (blocks.size * len(scenarios)))
        places = np.tile(np.repeat(blocks.ravel(), n_copies), len(scenarios))
        data = variations.subset(self._program, self._basis.data, self._size, places)
        means = self._means_of(data, places, scenarios, draws, blocks.shape[1] * n_copies)
        return means.reshape(len(draws), len(scenarios), len(blocks), *means.shape[2:])

    def _total_in_place(self, rows: WeightedRows, scenario: Scenario, draws: Places) -> Floats:
        """Run all the fitted rows where they stand, for a program that counts on their places."""
        data = self._basis.data
        places = np.arange(data.values[self._size])
        n_runs = -(-len(draws) * len(places) // _MOST_NUMBERS_IN_A_RUN)
        totals = []
        for share in np.array_split(draws, min(len(draws), n_runs)):
            means = self._means_of(data, places, [scenario], share, 1)[:, rows.places]
            totals.append(np.moveaxis(means, 1, -1) @ rows.weights)
        return np.concatenate(totals, axis=0)

    def _means_of(
        self,
        data: BoundData,
        places: Places,
        scenarios: Sequence[Scenario],
        draws: Places,
        block: int,
    ) -> Floats:
        changed = variations.with_values(self._program, data, self._new_values(places, scenarios))
        replayer = self._means.run_for(self._basis, NewRows(changed, self._absent)).replayer
        return self._means.compute(replayer.at(draws), block=block)

    def _new_values(self, places: Places, scenarios: Sequence[Scenario]) -> dict[str, Any]:
        """Return Stan's variables that the scenarios change, for the rows at `places`."""
        fitted, changed = self._basis.data, dict[str, Any]()
        columns = {
            name: pd.Series([scenario[name] for scenario in scenarios]).to_numpy()
            for name in scenarios[0]
        }
        sizes = dict.fromkeys(
            r.sizes[0]
            for r in fitted.encoder.recipes
            if r.sizes and (r.sizes[0] == self._size or (r.per and len(scenarios) == 1))
        )
        for size in sizes:
            elements = places if size == self._size else np.arange(fitted.values[size])
            changes = {
                n: np.repeat(values, len(elements) // len(scenarios))
                for n, values in columns.items()
            }
            changed |= variations.changed_values(self._program, fitted, size, elements, changes)
        changed.pop(self._means.outcome.source, None)
        return changed
