"""The Predictive and LOO tabs, which compute nothing until they are opened."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from stanmagic import plots
from stanmagic.criticism.loo import loo
from stanmagic.derived.density_check import require_understood
from stanmagic.derived.fit_samples import derived_of
from stanmagic.derived.replicate_choice import is_replicate_ready, replicate_names
from stanmagic.derived.replicates import sketch_replicates
from stanmagic.draws.samples import Samples
from stanmagic.errors import StanError
from stanmagic.plots.plot import Plot
from stanmagic.plots.predictive_checks import MOST_GROUPS, STATISTICS, suited_kind
from stanmagic.prediction import row_columns
from stanmagic.reports import markup
from stanmagic.reports.report import Control, Tab, View
from stanmagic.transforms.replay_outputs import Quantity

_MOST_CHOICES = 8  # A saved page holds a plot for every combination.


def criticism_tabs(samples: Samples) -> list[Tab]:
    tabs, derived = [], derived_of(samples)
    why_not = markup.joined([])
    if derived and not derived.factors.is_understood and derived.data.values:
        try:
            require_understood(derived.factors)
        except StanError as error:
            why_not = markup.code(str(error))
    if names := replicate_names(samples):
        try:
            tabs.append(Tab("Predictive", views=_predictive_views(samples, names)))
        except StanError as error:
            tabs.append(Tab("Predictive", markup.quiet(str(error))))
    elif why_not:
        tabs.append(Tab("Predictive", why_not))
    names = list(samples.group("log_likelihood"))
    choice = _choice("var_name", "Log-likelihood", names)
    if derived and (derivable := derived.variables_of(Quantity.LOG_LIK)):
        names = [variable.name for variable in derivable]
        choices = {"all outcomes": None} | {name: name for name in names[:_MOST_CHOICES]}
        choice = [Control("var_name", "Log-likelihood", choices)] if len(names) > 1 else []
    if names and not samples.is_prior:
        views = [View("LOO", partial(_loo, samples), choice, ahead=False)]
        if replicate_names(samples):
            views.append(View("LOO-PIT", partial(plots.loo_pit, samples), choice, ahead=False))
        tabs.append(Tab("LOO", views=views))
    elif why_not and not samples.is_prior:
        tabs.append(Tab("LOO", why_not))
    return tabs


def _choice(keyword: str, label: str, names: list[str]) -> list[Control]:
    """Return a control that chooses among the names, or none if there is only one."""
    choices = {name: name for name in names[:_MOST_CHOICES]}
    return [Control(keyword, label, choices)] if len(names) > 1 else []


def _predictive_views(samples: Samples, names: list[str]) -> list[View]:
    replicates = sketch_replicates(samples)
    columns = {
        str(column.name): column for column in row_columns.covariates(samples, replicates).values()
    }
    groups = [
        n
        for n, c in columns.items()
        if c.dtype == "category" or 1 < c.nunique() <= MOST_GROUPS // 4
    ]
    numbers = [n for n, c in columns.items() if c.dtype != "category" and c.nunique() > 2]
    shared = _choice("var_name", "Replicate", names)
    if groups:
        shared.append(Control("by", "By", {"all rows": None} | {n: n for n in groups[:3]}))

    def view(title: str, draw: Callable[..., Plot], *options: Control) -> View:
        return View(title, partial(draw, samples), [*options, *shared], ahead=False)

    ecdf = view("ECDF", plots.ppc_ecdf, Control.switch("difference", "Difference", False))
    by_kind = {
        "calibration": view("Calibration", plots.ppc_calibration),
        "rootogram": view("Rootogram", plots.ppc_rootogram),
        "ecdf": ecdf,
        "bars": view("Categories", plots.ppc_bars),
        "survival": view("Kaplan-Meier", plots.ppc_survival),
    }
    views = [replace(by_kind[suited_kind(replicates)], ahead=is_replicate_ready(samples))]
    if (replicates.censoring is not None or replicates.has_categories) and len(names) == 1:
        return views
    if replicates.kind != "binary":
        views += ([ecdf] if views[0].title != ecdf.title else []) + [
            view("Overlay", plots.ppc_density)
        ]
    views.append(
        view("Statistic", plots.ppc_stat, Control("stat", "Of", {s: s for s in STATISTICS}))
    )
    if numbers:
        against = Control("against", "Against", {name: name for name in numbers[:_MOST_CHOICES]})
        views.append(view("Regression", plots.ppc_regression, against))
    return views


def _loo(samples: Samples, var_name: str | None = None) -> Plot:
    result = loo(samples, var_name)
    return replace(plots.pareto_k(result), notes=[result.headline, result.verdict])
