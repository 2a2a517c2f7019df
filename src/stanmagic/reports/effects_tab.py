"""The Effects tab, which computes nothing until it is opened."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from stanmagic.derived.replay_runs import NotDerived
from stanmagic.effects.marginal import MOST_SUBGROUPS, EffectOptions, effect
from stanmagic.effects.predictors import Predictors
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.plots.effect_plots import effect_plot
from stanmagic.plots.plot import Plot
from stanmagic.prediction.expectation import outcome_named
from stanmagic.prediction.features import trials_of
from stanmagic.reports.report import Control, Tab, View

_MOST_COLUMNS, _MOST_OUTCOMES = 12, 4  # A saved page holds a plot for each.


def effects_tabs(fit: FitRecord | None, prob: float) -> list[Tab]:
    """Return the Effects tab, or no tab if the fit has no column that an effect can go by."""
    if fit is None or not fit.samples.derived.factors.can_derive:
        return []
    outcomes, choices = fit.samples.derived.factors.outcomes[:_MOST_OUTCOMES], {}
    for outcome in outcomes:
        try:
            sizes = Predictors(fit, outcome).sizes
        except StanError:
            continue
        indexes = {
            name
            for recipe in fit.data.encoder.recipes
            if len(recipe.groups or ()) > MOST_SUBGROUPS
            for name in recipe.reading.columns
        }
        for column in sorted(sizes, key=lambda name: name in indexes)[:_MOST_COLUMNS]:
            label = f"{column}, on {outcome.name}" if outcomes[1:] else column
            choices[label] = outcome.name, column
    if not choices:
        return []
    view = View("Effect", partial(_effect, fit, prob), [Control("of", "Of", choices)], ahead=False)
    return [Tab("Effects", views=[view])]


def _effect(fit: FitRecord, prob: float, of: tuple[str, str]) -> Plot:
    outcome, column = of
    options = EffectOptions(var_name=outcome)
    factors = fit.samples.derived.factors
    trials = trials_of(factors, outcome_named(fit, outcome))
    recipe = fit.data.encoder.recipe(trials) if trials else None
    if trials and not (recipe and column in recipe.reading.columns):
        with suppress(NotDerived):  # The expected count is then shown, under its own name.
            return effect_plot(effect(fit, column, replace(options, of="probability")), prob)
    return effect_plot(effect(fit, column, options), prob)
