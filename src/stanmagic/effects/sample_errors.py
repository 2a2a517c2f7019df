"""Measures how far the average over a sample of rows is from the average over all of them."""

from collections.abc import Sequence

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.effects.scenarios import Scenario, ScenarioRunner
from stanmagic.effects.weighted_rows import Places, WeightedRows

_ROWS_FOR_SHAPES = 64
_CONFIRMATIONS = 2


class SampleErrors:
    """Compares a sample's averages with those of every row, at a few `draws`.

    Each scenario is run on every row at most once.
    """

    def __init__(
        self,
        runner: ScenarioRunner,
        rows: WeightedRows,
        scenarios: Sequence[Scenario],
        draws: Places,
    ) -> None:
        self._runner, self._rows, self._scenarios, self._draws = runner, rows, scenarios, draws
        self._exact: dict[int, Floats] = {}

    def everywhere(self, sampled: Floats) -> Floats:
        """Return the errors of `sampled`, the sample's averages as (draw, scenario, ...)."""
        return self._errors(sampled, range(len(self._scenarios)))

    def along_a_curve(self, sample: WeightedRows, sampled: Floats, tolerance: Floats) -> Floats:
        """Return the errors at every point of a curve, from those at as few points as will do.

        The rows' own curves are mixtures of a few shapes, and so is the error of any sample. So
        the point that is hardest to predict from the others is measured next, until the errors
        that were predicted have proved right, to within `tolerance`, twice running. It
        stops early at a point whose error varies over the draws by more than that.
        """
        some = sample.places[np.linspace(0, len(sample) - 1, _ROWS_FOR_SHAPES).astype(int)]
        by_row = self._runner.each_row(some, self._scenarios, self._draws)
        shapes = _by_scenario(by_row - by_row.mean(axis=2, keepdims=True))
        scale = tolerance.reshape(len(tolerance), -1).mean(axis=1) + np.finfo(float).eps
        measured, n_confirmed = list[int](), 0
        errors, unexplained = np.zeros(sampled.shape), shapes
        while n_confirmed < _CONFIRMATIONS and len(measured) < len(scale):
            difficulty = np.linalg.norm(unexplained, axis=0) / scale
            difficulty[measured] = -1
            measured.append(point := int(difficulty.argmax()))
            known = self._errors(sampled, measured)
            is_right = (abs(known[:, -1] - errors[:, point]) <= tolerance[point]).all()
            n_confirmed = n_confirmed + 1 if is_right else 0
            mixtures = np.linalg.lstsq(shapes[:, measured], shapes, rcond=1e-6)[0]
            unexplained = shapes - shapes[:, measured] @ mixtures
            errors = np.einsum("dm...,ms->ds...", known, mixtures)
            errors[:, measured] = known
            if (known[:, -1].std(axis=0, ddof=1) > tolerance[point]).any():
                break
        return errors

    def _errors(self, sampled: Floats, which: Sequence[int]) -> Floats:
        if new := [at for at in which if at not in self._exact]:
            scenarios = [self._scenarios[at] for at in new]
            exact = self._runner.average(self._rows, scenarios, self._draws)
            self._exact |= dict(zip(new, np.moveaxis(exact, 1, 0), strict=True))
        exact = np.stack([self._exact[at] for at in which], axis=1)
        return np.asarray(sampled[:, list(which)] - exact)


def _by_scenario(values: Floats) -> Floats:
    """Return a matrix with a column for each scenario, which is the second axis."""
    return np.moveaxis(values, 1, -1).reshape(-1, values.shape[1])
