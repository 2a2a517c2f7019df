"""The Predictive and LOO tabs, which compute nothing until they are opened."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from stanmagic import plots
from stanmagic.criticism.loo import loo
from stanmagic.derived.density_check import require_understood
from stanmagic.derived.fit_samples import derived_of
from stanmagic.derived.replicates import is_at_hand, outline, replicate_names
from stanmagic.draws.samples import Samples
from stanmagic.errors import StanError
from stanmagic.lang.expressions import Binary
from stanmagic.plots.plot import Plot
from stanmagic.plots.predictive_checks import MOST_GROUPS, STATISTICS, suited_kind
from stanmagic.prediction import row_columns
from stanmagic.reports import markup
from stanmagic.reports.report import Option, Tab, View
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
    if derived and (offers := derived.variables_of(Quantity.LOG_LIK)):
        names = [each.name for each in offers]
        choices = {"all outcomes": None} | {name: name for name in names[:_MOST_CHOICES]}
        choice = [Option("var_name", "Log-likelihood", choices)] * (len(names) > 1)
    if names and not samples.is_prior:
        views = [View("LOO", partial(_loo, samples), choice, ahead=False)]
        if replicate_names(samples):
            views.append(View("LOO-PIT", partial(plots.loo_pit, samples), choice, ahead=False))
        tabs.append(Tab("LOO", views=views))
    elif why_not and not samples.is_prior:
        tabs.append(Tab("LOO", why_not))
    return tabs


def _choice(keyword: str, label: str, names: list[str]) -> list[Option]:
    choices = {name: name for name in names[:_MOST_CHOICES]}
    return [Option(keyword, label, choices)] if len(names) > 1 else []


def _predictive_views(samples: Samples, names: list[str]) -> list[View]:
    found = outline(samples)
    columns = {str(each.name): each for each in row_columns.covariates(samples, found).values()}
    groups = [
        n
        for n, c in columns.items()
        if c.dtype == "category" or 1 < c.nunique() <= MOST_GROUPS // 4
    ]
    numbers = [n for n, c in columns.items() if c.dtype != "category" and c.nunique() > 2]
    shared = _choice("var_name", "Replicate", names)
    if groups:
        shared.append(Option("by", "By", {"all rows": None} | {n: n for n in groups[:3]}))

    def view(title: str, draw: Callable[..., Plot], *options: Option) -> View:
        return View(title, partial(draw, samples), [*options, *shared], ahead=False)

    ecdf = view("ECDF", plots.ppc_ecdf, Option.switch("difference", "Difference", False))
    own = {
        "calibration": view("Calibration", plots.ppc_calibration),
        "rootogram": view("Rootogram", plots.ppc_rootogram),
        "ecdf": ecdf,
        "bars": view("Categories", plots.ppc_bars),
        "survival": view("Kaplan-Meier", plots.ppc_survival),
    }
    views = [replace(own[suited_kind(found)], ahead=is_at_hand(samples))]
    if (found.censoring is not None or found.has_categories) and len(names) == 1:
        return views
    if not isinstance(found, Binary):
        views += [ecdf] * (views[0].title != ecdf.title) + [view("Overlay", plots.ppc_density)]
    views.append(
        view("Statistic", plots.ppc_stat, Option("stat", "Of", {s: s for s in STATISTICS}))
    )
    if numbers:
        against = Option("against", "Against", {name: name for name in numbers[:_MOST_CHOICES]})
        views.append(view("Regression", plots.ppc_regression, against))
    return views


def _loo(samples: Samples, var_name: str | None = None) -> Plot:
    found = loo(samples, var_name)
    return replace(plots.pareto_k(found), notes=[found.headline, found.verdict])
