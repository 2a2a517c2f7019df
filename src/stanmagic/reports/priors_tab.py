"""The Priors tab: a slider for each number in a prior. It computes nothing until it is opened."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.plots.plot import Plot
from stanmagic.plots.prior_plots import prior_plot
from stanmagic.priors.prior_numbers import (
    MOST_NUMBERS,
    PriorNumber,
    changed_priors,
    prior_numbers,
    with_numbers,
)
from stanmagic.priors.prior_trials import PriorTrial, PriorTrials
from stanmagic.priors.sensitivity import NOT_SENSITIVE, sensitivity
from stanmagic.reports import new_cells
from stanmagic.reports.report import Tab, View
from stanmagic.reports.tuning import Frame, Slider, Tuning
from stanmagic.reports.whereabouts import Whereabouts

_TIMES = 100  # A positive number's slider reaches this factor up and down.
_SCALES = 4  # A location's slider reaches this many of the prior's scales each way.


def priors_tabs(fit: FitRecord | None, prob: float) -> list[Tab]:
    """Return the Priors tab, or no tab if these draws are no posterior of a known program."""
    if fit is None or not fit.model.program.declared("parameters") or fit.samples.is_prior:
        return []
    tab = _PriorsTab(fit, prob)
    tuning = Tuning(tab.sliders, tab.frames, tab.cells)
    return [
        Tab("Priors", views=[View("Priors", tab.draw, picked=True, ahead=False, tuning=tuning)])
    ]


class _PriorsTab:
    def __init__(self, fit: FitRecord, prob: float) -> None:
        self._fit, self._trials, self._prob = fit, PriorTrials(fit), prob
        self._numbers = prior_numbers(fit)
        self._sensitivity = cache(self._sensitivity_words)

    @property
    def sliders(self) -> list[Slider]:
        return [self._slider(number) for number in self._numbers[:MOST_NUMBERS]]

    def draw(self, parameters: list[str]) -> Plot:
        return self._plot(self._trials.untouched, parameters)

    def frames(self, parameters: list[str], values: Sequence[float]) -> Iterator[Frame]:
        from stanmagic.priors.prior_intervals import prior_intervals  # It imports scipy.stats.

        changes = self._changes(values)
        intervals = prior_intervals(self._fit, self._numbers, changes, self._prob)
        tried = ", ".join(f"{e.role} {value:.6g} for {e.subject}" for e, value in changes.items())
        for trial in self._trials.stages(changes):
            plot = self._plot(trial, parameters)
            key = f"With {tried}. {trial.warning}".strip() if changes else ""
            yield Frame(replace(plot, key=key), trial.waiting, trial.warning, intervals)

    def cells(self, values: Sequence[float], where: Whereabouts) -> new_cells.NewCells:
        if not (changes := self._changes(values)):
            raise StanError("Move a slider first. These are the numbers that the fit has.")
        if self._fit.data.encoder.formula:
            priors = {name: str(p) for name, p in changed_priors(self._numbers, changes).items()}
            return new_cells.formula_cell(self._fit, priors, where)
        return new_cells.tuned_cells(self._fit, with_numbers(self._fit, changes)[0], where)

    def _changes(self, values: Sequence[float]) -> dict[PriorNumber, float]:
        """Return the numbers whose sliders have moved, each with its new value."""
        changes = {}
        for number, value in zip(self._numbers[:MOST_NUMBERS], map(float, values), strict=True):
            limit = {"any": "a number", "positive": "over 0", "fraction": "between 0 and 1"}
            is_inside = {"any": True, "positive": value > 0, "fraction": 0 < value < 1}
            if not (math.isfinite(value) and is_inside[number.kind]):
                raise StanError(
                    f"The {number.role} for {number.subject} must be {limit[number.kind]}."
                )
            if value != number.value:
                changes[number] = float(f"{value:.6g}")
        return changes

    def _plot(self, trial: PriorTrial, parameters: list[str]) -> Plot:
        plot = prior_plot(trial, parameters)
        notes = [self._sensitivity(tuple(parameters)), *plot.notes]
        if len(self._numbers) > MOST_NUMBERS:
            notes.append(f"Only the first {MOST_NUMBERS} numbers have sliders.")
        return replace(plot, notes=notes)

    def _sensitivity_words(self, parameters: tuple[str, ...]) -> str:
        try:
            table = sensitivity(self._trials.fit, parameters or None)
        except StanError as error:
            return f"Sensitivity is not known. {str(error).splitlines()[0].rstrip(':')}"
        sensitive = table[~table["diagnosis"].isin(["", NOT_SENSITIVE])]
        parts = [
            f"for {', '.join(rows.index)}, {words}"
            for words, rows in sensitive.groupby("diagnosis", sort=False)
        ]
        if calm := ", ".join(table.index[table["diagnosis"] == NOT_SENSITIVE]):
            parts.append(f"a little more or less prior would hardly move {calm}")
        scaled = brief_list(table.attrs["priors"], 10) or "nothing"
        words = f"In your own fit, with its priors on {scaled}: {'; '.join(parts)}."
        name = self._fit.run.origin.fit_name  # One such as fits[site] may now be another fit's.
        owner = f"{name}." if name.isidentifier() else "The fit's "
        return f"{words} {owner}sensitivity() has the figures."

    def _slider(self, number: PriorNumber) -> Slider:
        formula = self._fit.data.encoder.formula
        is_centred = formula and number.subject in formula.at_the_means
        subject = number.subject + (" (at the means)" if is_centred else "")
        prior, value = f"{subject} ~ {number.family}", number.value
        if number.kind == "fraction":
            return Slider(number.statement, prior, number.role, value, 0.01, 0.99)
        if number.kind == "positive":
            low, high = value / _TIMES, value * _TIMES
            return Slider(number.statement, prior, number.role, value, low, high, is_log=True)
        of_same_prior = [other for other in self._numbers if other.statement == number.statement]
        scales = [other.value for other in of_same_prior if other.role in ("sd", "scale")]
        reach = _SCALES * (
            scales[0] if scales else max(1, *(abs(other.value) for other in of_same_prior))
        )
        with suppress(StanError):  # So that it can be moved to where the data are.
            summary = self._fit.samples.summary(self._fit.samples.select(number.subject))
            reach = max(reach, float(f"{1.5 * (summary['q50'] - value).abs().max():.1g}"))
        return Slider(number.statement, prior, number.role, value, value - reach, value + reach)
