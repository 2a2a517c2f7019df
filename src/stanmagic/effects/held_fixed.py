"""The columns that an effect holds fixed: which they are, and whether they can be."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.arrays import Floats
from stanmagic.data.wording import listing, plain_number
from stanmagic.effects import precomputed
from stanmagic.effects.predictors import Predictors
from stanmagic.effects.weighted_rows import Places
from stanmagic.errors import StanError
from stanmagic.stats.weighted import systematic_sample

_MOST_LABELS = 12  # A column with more is not expanded into a 0/1 column for each.
_ROWS_COMPARED, _MOST_COMPARED_COLUMNS = 2000, 200
_MARGIN = 0.25  # Of a range. A value beyond it by more than this is far outside.
_MOST_FAR_ROWS = 1 / 3


class HeldFixed:
    """The other columns of the fitted rows, while some are `varied` and some are `fixed`."""

    def __init__(
        self, predictors: Predictors, varied: Sequence[str], fixed: Mapping[str, Sequence[Any]]
    ) -> None:
        self._predictors, self._varied, self._fixed = predictors, varied, fixed
        columns = predictors.columns_read([*varied, *fixed])
        is_complete = np.ones(len(predictors.weights), bool)  # Imputed values are not in the data.
        for column in columns.values():
            is_complete &= column.notna().to_numpy()
        self._rows = predictors.rows[is_complete[predictors.rows]]
        self._weights = predictors.weights[self._rows]
        self._columns = {name: column.iloc[self._rows] for name, column in columns.items()}
        self._held = {n: c for n, c in self._columns.items() if n not in varied}

    def require_independent(self) -> None:
        """Raise if a column that would stay fixed is a function of one that changes."""
        for name in (column for column in [*self._varied, *self._fixed] if column in self._columns):
            followers, is_alone = self._functions_of(name)
            # What the user fixes with at= is theirs to choose.
            if followers := [follower for follower in followers if follower not in self._fixed]:
                raise StanError(self._refusal(name, followers, is_alone))

    def _functions_of(self, name: str) -> tuple[list[str], bool]:
        """Return the held columns that follow from this one, and whether from it alone."""
        changed = self._columns[name]
        others = {other: column for other, column in self._held.items() if other != name}
        alone = [other for other, column in others.items() if self._follows(other, column, changed)]
        if alone:
            return alone, True
        numbers = {other: _as_numbers(column) for other, column in self._columns.items()}
        for is_made_from in (precomputed.is_product_of, precomputed.is_combination_of):
            followers = [
                other
                for other, column in others.items()
                if not _has_labels(column)
                for rest in [[v for n in numbers if n not in (name, other) for v in numbers[n]]]
                if any(is_made_from(numbers[other][0], x, rest) for x in numbers[name])
            ]
            if followers:
                return followers, False
        return [], False

    def _follows(self, name: str, column: "pd.Series[Any]", changed: "pd.Series[Any]") -> bool:
        """Return whether `column` is a function of `changed` alone."""
        if _has_labels(column):
            # Labels that are nested in others, or that name groups, were not computed.
            is_group = _has_labels(changed) or name in self._predictors.groupings
            return not is_group and precomputed.is_cut_of(
                _codes(column), changed.to_numpy(float), self._weights
            )
        values = column.to_numpy(float)
        if _has_labels(changed):
            has_repeats = self._weights.sum() >= 2 * changed.nunique()
            return bool(has_repeats and np.ptp(values) and _is_constant_within(values, changed))
        x = changed.to_numpy(float)
        for labels in self._labels_that_fix(x):
            if _is_constant_within(values, labels):  # A group's rows are one piece of evidence.
                firsts = np.unique(_codes(labels), return_index=True)[1]
                return precomputed.is_function_of(values[firsts], x[firsts], np.ones(len(firsts)))
        return precomputed.is_function_of(values, x, self._weights)

    def _labels_that_fix(self, x: Floats) -> list["pd.Series[Any]"]:
        """Return the held columns of labels that each have one value of `x`, coarsest first."""
        labelled = [c for c in self._held.values() if _has_labels(c) and _is_constant_within(x, c)]
        return sorted(labelled, key=lambda column: column.nunique())

    def _refusal(self, name: str, followers: Sequence[str], is_alone: bool) -> str:
        verb = "is a function" if len(followers) == 1 else "are functions"
        inputs = name if is_alone else f"{name} and another column"
        problem = (
            f"In the fitted rows, {listing(followers)} {verb} of {inputs}. Changing {name} while "
            "holding that fixed would leave out part of its effect."
        )
        advice = []
        if not _has_labels(self._columns[name]):
            advice.append(
                "Fit with the expression itself, in place of a column computed beforehand: "
                "I(x**2), I(x >= 16), bs(x, df=5) or x:z in a formula, or x2=x**2 on the magic's "
                "line."
            )
        if all(column in self._predictors.sizes for column in followers):
            pairs = ", ".join(f'"{column}": (from, to)' for column in [name, *followers])
            advice.append(f"To change them together, write fit.contrast({{{pairs}}}).")
            values = ", ".join(f'"{column}": value' for column in followers)
            advice.append(f"If they are separate measurements, fix that with at={{{values}}}.")
        return " ".join([problem, *advice])

    def description(self) -> list[str]:
        """Return sentences that say what stays fixed."""
        as_fitted = {name: column for name, column in self._held.items() if name not in self._fixed}
        varying = [name for name, column in as_fitted.items() if column.nunique() > 1]
        varying += self._predictors.other_data_read([*self._varied, *self._fixed])
        parts = [f"{name} at {_some_of(values)}" for name, values in self._fixed.items()]
        if varying:
            names = " and ".join(filter(None, [", ".join(varying[:-1]), varying[-1]]))
            parts.append(f"{names} at each row's own value{'s' if varying[1:] else ''}")
        notes = [f"Held fixed: {'; '.join(parts)}." if parts else "No other column is held fixed."]
        varied = self._varied
        if mediators := self._predictors.mediators(varied):
            through = listing(mediators)
            notes.append(
                f"This is the direct effect, with {through} held fixed. In the model, {through} "
                f"{'depend' if mediators[1:] else 'depends'} on {listing(varied)} too, so the "
                "total effect may differ."
            )
        return notes

    def cautions(
        self, values: Mapping[str, Sequence[Any]], subsets: Sequence[Places]
    ) -> Iterator[str]:
        """Warn of each column whose chosen `values` make rows that are unlike the fitted ones."""
        for name, chosen in values.items():
            column = self._columns[name] if name in self._columns else self._predictors.column(name)
            if not _has_labels(column):
                low, high = float(column.min()), float(column.max())
                if outside := [value for value in chosen if _is_beyond(value, low, high)]:
                    yield (
                        f"Caution: {name} runs from {low:g} to {high:g} in the fitted rows, so the "
                        f"answer at {_some_of(outside)} is an extrapolation."
                    )
                chosen = [value for value in chosen if value not in outside]
            if name in self._columns:
                yield from self._unlike_the_fitted_rows(name, chosen, subsets)

    def _unlike_the_fitted_rows(
        self, name: str, chosen: Sequence[Any], subsets: Sequence[Places]
    ) -> Iterator[str]:
        """Look for values far from all that the held columns go with, by least squares."""
        column = self._columns[name]
        if _has_labels(column):
            if column.nunique() > _MOST_LABELS or name in self._predictors.groupings:
                return
            cases = [((column == label).to_numpy(float), {label: 1.0}) for label in chosen]
            groups = self._labels_that_fix(_codes(column).astype(float))
            skipped = [
                str(labels.name) for labels in groups if labels.name in self._predictors.groupings
            ]
        else:
            cases = [(column.to_numpy(float), {value: float(value) for value in chosen})]
            skipped = [str(labels.name) for labels in self._labels_that_fix(cases[0][0])]
        count = int(min(_ROWS_COMPARED, max(self._weights.sum(), len(column))))
        rows = systematic_sample(self._weights, count)
        others = [
            (other, values[rows])
            for other, other_column in self._held.items()
            if other not in (name, *skipped, *self._fixed)
            for values in _as_numbers(other_column)
            if np.isfinite(values).all() and np.ptp(values[rows])
        ][:_MOST_COMPARED_COLUMNS]
        if not others:
            return
        matrix = np.column_stack([(v - v.mean()) / v.std() for _, v in others])
        members = [np.isin(self._rows[rows], subset) for subset in subsets]
        far, closest = [], dict[str, None]()
        for values, settings in cases:
            x = values[rows]
            if not np.ptp(x):
                continue
            usual = x.mean() + matrix @ np.linalg.lstsq(matrix, x - x.mean())[0]
            low, high = (x - usual).min(), (x - usual).max()
            far_labels = [
                label
                for label, value in settings.items()
                if x.min() <= value <= x.max()
                for is_far in [_is_beyond(value - usual, low, high)]
                if any(
                    is_far[is_member].sum() > _MOST_FAR_ROWS * is_member.sum()
                    for is_member in members
                )
            ]
            if far_labels:
                far += far_labels
                closest[others[int(abs((x - x.mean()) @ matrix).argmax())][0]] = None
        if far:
            yield (
                f"Caution: {name} goes closely with {listing(list(closest))} in the fitted rows. "
                f"Setting it to {_some_of(far)} while holding that fixed takes many rows far from "
                "any fitted row, so the answer there is an extrapolation."
            )


def _has_labels(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind not in "biuf"


def _codes(column: "pd.Series[Any]") -> Any:
    return pd.factorize(column)[0]


def _as_numbers(column: "pd.Series[Any]") -> list[Floats]:
    """Return the column itself, or a 0/1 column for each of a few labels."""
    if not _has_labels(column):
        return [column.to_numpy(float)]
    codes = _codes(column)
    count = codes.max() + 1
    return [(codes == code).astype(float) for code in range(count if count <= _MOST_LABELS else 0)]


def _is_constant_within(values: Floats, labels: "pd.Series[Any]") -> bool:
    codes = _codes(labels)
    of_label = np.zeros(codes.max() + 1)
    of_label[codes] = values
    return bool(np.array_equal(of_label[codes], values))


def _is_beyond(values: Any, low: float, high: float) -> Any:
    margin = _MARGIN * (high - low)
    return (values < low - margin) | (values > high + margin)


def _some_of(values: Sequence[Any]) -> str:
    """Write a few values in full, and of many, the first and the last."""
    words = [plain_number(value) if isinstance(value, float) else str(value) for value in values]
    return " or ".join(words) if len(words) <= 3 else f"values such as {words[0]} or {words[-1]}"
