"""Plots each prior behind its posterior, and what the priors expect of the data."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from stanmagic import colours
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.priors import shaped_by, tied_by_bounds, without_prior
from stanmagic.arrays import Floats
from stanmagic.diagnostics.prior_check import shown_name
from stanmagic.draws.samples import Samples
from stanmagic.draws.stated_priors import StatedPrior, stated_priors
from stanmagic.errors import StanError
from stanmagic.lang.statements import PLAIN_TYPES
from stanmagic.plots import marks
from stanmagic.plots.choice import Element, choose, require_draws
from stanmagic.plots.layout import in_rows
from stanmagic.plots.marks import Axis, Mark, Panel
from stanmagic.plots.plot import Plot
from stanmagic.plots.predictive_checks import ppc_ecdf
from stanmagic.plots.smoothing import bulk_range, finite, kde
from stanmagic.priors.prior_trials import PriorTrial

_MOST_ELEMENTS, _POINTS = 12, 128
_ROOM = 0.75  # Beside the posterior, in its own widths, to show the shape of a wider prior.
_MOST_ROOM = 6  # In those widths too, for a prior that is wide and begins near the posterior.
_PRIOR = colours.series(1)
_HINT = (
    "Good: the posterior lies inside its prior, and is narrower. "
    "Bad: it lies in the prior's tail, or is the prior again."
)
_ExactPrior = tuple[StatedPrior, int]  # A prior, and an element's place among those that it covers.


def prior_plot(trial: PriorTrial, parameters: Sequence[str]) -> Plot:
    samples = trial.original.samples
    require_draws(samples)
    choice = choose(samples, None, parameters or None, (), usual=6, most=_MOST_ELEMENTS)
    if trial.original.priors:  # A formula's prior is for the intercept at the predictors' means.
        names = [_with_the_prior(samples, element.name) for element in choice.elements]
        elements = [choose(samples, None, name, (), usual=1, most=1).elements[0] for name in names]
        choice = replace(choice, elements=elements)
    exact, flat = _exact_priors(trial.stated), without_prior(samples.derived.factors.graph)
    panels = [
        _panel(trial, element, exact.get(element.name), element.variable in flat)
        for element in choice.elements
        if element.varies
    ]
    notes = [*choice.notes, *trial.notes]
    if not samples.derived.factors.is_understood:
        notes.append(
            "Priors are drawn as written. A statement that is not understood may change them."
        )
    if trial.prior:
        try:
            panels.append(_predictive(trial.prior.samples))
        except StanError as error:
            notes.append(f"There is no prior predictive check. {str(error).splitlines()[0]}")
    return Plot("Priors", _HINT, in_rows(panels), notes)


def _with_the_prior(samples: Samples, element: str) -> str:
    """Return the element that has the prior: for a formula's intercept, the centred one."""
    variable, bracket, index = element.partition("[")
    formula = samples.data.encoder.formula if samples.data else None
    subject = formula.at_the_means.get(variable, variable) if formula else variable
    is_same = np.array_equal(samples.flat(subject), samples.flat(variable))  # With no predictors.
    return element if is_same else f"{subject}{bracket}{index}"


def _exact_priors(samples: Samples) -> dict[str, _ExactPrior]:
    """Return, by element, the priors that one statement gives in full. They are drawn exactly."""
    if samples.program is None or samples.data is None:
        return {}
    graph, is_formula = graph_of(samples.program), samples.data.encoder.formula is not None
    stated, exact, twice = stated_priors(samples), dict[str, _ExactPrior](), set()
    parameters = graph.declared("parameters")
    known = {(prior.location, prior.variable) for prior in stated if prior.variable in parameters}
    others = [
        e for e in factors_of(graph).stated_priors if (e.statement.location, e.name) not in known
    ]
    unshaped = parameters - shaped_by(graph, others) - tied_by_bounds(graph)
    for prior in stated:
        # An order, or a transform with no Jacobian, makes it other than what is written.
        is_plain = (declared := graph.symbols[prior.variable].type) and declared.base in PLAIN_TYPES
        if is_plain and (prior.variable in unshaped or is_formula):
            names = samples.elements(prior.variable)
            for at, position in enumerate(prior.positions):
                twice |= {names[position]} & exact.keys()
                exact[names[position]] = prior, at
    return {name: place for name, place in exact.items() if name not in twice}


def _panel(trial: PriorTrial, element: Element, exact: _ExactPrior | None, is_flat: bool) -> Panel:
    before, after = element.values, _draws(trial.posterior, element.name)
    drawn = _draws(trial.prior.samples, element.name) if trial.prior and not exact else None
    low, high = bulk_range(before if after is None else np.r_[before, after])
    if exact:
        low, high = _widened(low, high, *_middle_of(exact, low, high))
        low, high = max(low, exact[0].low[exact[1]]), min(high, exact[0].high[exact[1]])
    elif drawn is not None:
        low, high = _widened(low, high, *np.quantile(drawn, [0.05, 0.95]))
    shown: list[Mark] = []
    if exact:
        prior, at = exact
        edges = np.linspace(low, high, _POINTS + 1)
        shown += _area((edges[1:] + edges[:-1]) / 2, prior.density(edges, at), _PRIOR, "prior")
    elif drawn is not None and (inside := drawn[(drawn >= low) & (drawn <= high)]).size > 1:
        start, stop = max(low, drawn.min()), min(high, drawn.max())
        at_values, heights = kde(inside, start, stop)
        shown += _area(at_values, heights * len(inside) / len(drawn), _PRIOR, "prior")
    # At first the posterior covers it. It is there so that the first move needs no new plot.
    ghost, name = kde(before, *bulk_range(before)), "your own fit" if trial.is_changed else ""
    shown.append(marks.line(*ghost, colour=colours.GREY, dashed=True, label=name))
    if (current := after if trial.is_changed else before) is not None:
        label = "posterior (preview)" if trial.is_preview else "posterior"
        shown += _area(*kde(current, *bulk_range(current)), colours.BLUE, label)
    title = shown_name(trial.original.samples, element.name) + (" (no prior)" if is_flat else "")
    return Panel(shown, Axis(low=low, high=high), Axis(low=0, numbered=False), title)


def _draws(samples: Samples | None, element: str) -> Floats | None:
    """Return an element's finite draws, or None if it is absent or constant."""
    with suppress(StanError):  # What the user derived is not in another fit.
        values = finite(samples.element(element).values.ravel()) if samples else np.empty(0)
        return values.astype(float) if len(values) and np.ptp(values) else None
    return None


def _area(at: Floats, heights: Floats, colour: str, label: str) -> list[Mark]:
    return [
        marks.band(at, 0, heights, colour=colour, alpha=0.2, label=label),
        marks.line(at, heights, colour=colour, label=label),
    ]


def _middle_of(exact: _ExactPrior, low: float, high: float) -> Floats:
    """Return the prior's 5% and 95% quantiles, roughly."""
    (prior, at), steps = exact, (high - low) * np.geomspace(1e-4, 1e12, 400)
    centres = [(low + high) / 2, 0, *(argument[at] for argument in prior.arguments)]
    edges = np.unique([centre + sign * steps for centre in centres for sign in (-1, 1)])
    shares = np.cumsum(prior.density(edges, at) * np.diff(edges))
    return np.asarray(edges[1:][np.searchsorted(shares, [0.05, 0.95]).clip(max=len(shares) - 1)])


def _widened(low: float, high: float, start: float, stop: float) -> tuple[float, float]:
    """Return the posterior's range, widened towards the prior's range from `start` to `stop`.

    A prior that lies apart from the posterior is shown whole, and a wide one only nearby.
    """
    spare, room = (stop - start) * 0.25, (high - low) * _ROOM
    gap = max(low - stop, start - high)
    # The middle of a wide prior on a scale starts above the posterior, though it peaks at 0.
    if gap > (0.1 * (stop - start) if stop - start > _MOST_ROOM * (high - low) else 0):
        return min(low, start - spare), max(high, stop + spare)
    return min(low, max(start - spare, low - room)), max(high, min(stop + spare, high + room))


def _predictive(prior: Samples) -> Panel:
    panel = ppc_ecdf(prior).panels[0]
    shown = [
        replace(mark, colour=_PRIOR, label="prior") if mark.colour == colours.BLUE else mark
        for mark in panel.marks
    ]
    title = f"What the priors expect of {panel.x.label}"
    return replace(
        panel, marks=shown, title=title, height=Panel.height, x=replace(panel.x, label="")
    )
