"""Averages the expected outcome over many rows and draws, quickly and to a measured precision.

Where every row at every draw would be slow, every row is computed at a few draws, and a sample of
rows at every draw. The few draws correct the sample's average (a control variate), and show how
much error is left.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.effects.sample_errors import SampleErrors
from stanmagic.effects.scenarios import Scenario, ScenarioRunner
from stanmagic.effects.weighted_rows import Places, WeightedRows

MOST_EXACT_COST = 100_000_000  # In ScenarioRunner.cost's units. It takes about a second.
MOST_ERROR = 0.1  # In each draw, as a share of the answer's sd.
_EXACT_DRAWS, _FIRST_SAMPLE, _GROWTH = 8, 500, 4


class Averager:
    """Averages over each subset of the rows, for each setting of the columns that are fixed."""

    def __init__(
        self,
        runner: ScenarioRunner,
        subsets: Sequence[Places],
        settings: Sequence[Scenario],
        draws: Places,
        seed: int,
    ) -> None:
        self._runner, self._settings, rng = runner, settings, np.random.default_rng(seed)
        self._subsets = [runner.merged(rng.permutation(places)) for places in subsets]
        self.draws, self.can_stack = draws, runner.can_stack
        self.most_rows = max(map(len, self._subsets))  # In one subset, after merging equal rows.
        self.is_exact = True  # Until an average has used a sample of the rows.

    def at(self, scenarios: Sequence[Scenario], is_curve: bool = False) -> Floats:
        """Return the averages as (draw, scenario, setting, subset), and then any categories."""
        return self._by_subset(scenarios, partial(self._precise, is_curve=is_curve))

    def changes(
        self,
        scenarios: Sequence[Scenario],
        pairs: Sequence[tuple[int, int]],
        compare: Callable[[Floats, Floats], Floats],
    ) -> Floats:
        """Compare the averages of each pair of scenarios. A pair is as one scenario of `at`."""
        befores, afters = np.transpose(pairs)

        def compared(values: Floats) -> Floats:
            before, after = values[:, befores], values[:, afters]
            # Or rounding would give a change of exactly nothing a chance of being positive.
            return compare(before, np.where(np.isclose(after, before, 1e-13, 0), before, after))

        def answer(values: Floats) -> Floats:
            return compared(values.reshape(len(values), len(scenarios), -1))

        return compared(self._by_subset(scenarios, partial(self._precise, answer=answer)))

    def roughly(self, scenarios: Sequence[Scenario], some_draws: Places, n_rows: int) -> Floats:
        """Return what `at` does, from a sample of the rows and with no measure of its error."""
        draws = self.draws[some_draws]
        return self._by_subset(
            scenarios,
            lambda at, every: self._runner.average(self._subsets[at].sample(n_rows), every, draws),
        )

    def _by_subset(
        self, scenarios: Sequence[Scenario], average: Callable[[int, Sequence[Scenario]], Floats]
    ) -> Floats:
        every = [scenario | setting for scenario in scenarios for setting in self._settings]
        values = np.stack([average(at, every) for at in range(len(self._subsets))], axis=2)
        return values.reshape(len(values), len(scenarios), len(self._settings), *values.shape[2:])

    def _precise(
        self,
        subset: int,
        scenarios: Sequence[Scenario],
        answer: Callable[[Floats], Floats] = np.asarray,
        is_curve: bool = False,
    ) -> Floats:
        """Average over one subset. `answer` turns the averages into what has to be precise."""
        runner, draws, count = self._runner, self.draws, _FIRST_SAMPLE
        rows = self._subsets[subset]
        is_slow = runner.cost(rows) * len(scenarios) * len(draws) > MOST_EXACT_COST
        if is_slow and len(draws) > _EXACT_DRAWS and count < len(rows):
            few = np.linspace(0, len(draws) - 1, _EXACT_DRAWS).astype(int)
            measured = SampleErrors(runner, rows, scenarios, draws[few])
            while count < len(rows):
                sample = rows.sample(count)
                values = runner.average(sample, scenarios, draws)
                allowed = MOST_ERROR * _robust_sd(answer(values))
                if is_curve:
                    errors = measured.along_a_curve(sample, values[few], allowed)
                else:
                    errors = measured.everywhere(values[few])
                exact, values = values[few] - errors, values - errors.mean(axis=0)
                if ((answer(values[few]) - answer(exact)).std(axis=0, ddof=1) <= allowed).all():
                    self.is_exact = False
                    return np.asarray(values)
                if rows.influence is None:
                    rows = self._subsets[subset] = self._with_influence(rows, scenarios, draws[few])
                else:
                    count *= _GROWTH
        return runner.average(rows, scenarios, draws)

    def _with_influence(
        self, rows: WeightedRows, scenarios: Sequence[Scenario], draws: Places
    ) -> WeightedRows:
        """Find the rows that sway the first, middle or last scenario, for samples to favour."""
        tried = [scenarios[at] for at in sorted({0, len(scenarios) // 2, len(scenarios) - 1})]
        spreads = np.moveaxis(self._runner.each_row(rows.places, tried, draws).std(axis=0), 1, 0)
        spreads = spreads.reshape(len(rows), -1)
        relative = spreads / (spreads.mean(axis=0) + np.finfo(float).tiny)
        return replace(rows, influence=relative.max(axis=1))


def _robust_sd(values: Floats) -> Floats:
    """Return the sd over draws, or less where a few far draws would inflate it."""
    lower, upper = np.quantile(values, [0.159, 0.841], axis=0)
    return np.asarray(np.minimum(values.std(axis=0), (upper - lower) / 2))
