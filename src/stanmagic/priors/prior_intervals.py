"""The central interval of each prior that has sliders, in words."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import Factors, factors_of
from stanmagic.analysis.priors import shaped_by, tied_by_bounds
from stanmagic.data.formula_record import FLAT, PriorChoice
from stanmagic.equations.single_assignment import Elements, Target
from stanmagic.fit_record import FitRecord
from stanmagic.lang.expressions import indexed_variable, literal_value
from stanmagic.lang.statements import PLAIN_TYPES, For
from stanmagic.priors.prior_numbers import PriorNumber
from stanmagic.stats.scipy_forms import SCIPY_FORMS
from stanmagic.stats.width import percent

_Limits = tuple[float, float] | None  # None unless the prior is one distribution between them.


def prior_intervals(
    fit: FitRecord,
    numbers: Sequence[PriorNumber],
    changes: Mapping[PriorNumber, float],
    prob: float,
) -> dict[int, str]:
    """Return a phrase for each statement whose numbers alone settle a parameter's prior."""
    by_statement = defaultdict(list)
    for number in numbers:
        by_statement[number.statement].append(number)
    phrases = {}
    for statement, own in by_statement.items():
        limits = _in_formula(fit, statement) if fit.data.encoder.formula else _in_program(fit, own)
        if limits is None or own[0].family not in SCIPY_FORMS:
            continue
        form = SCIPY_FORMS[own[0].family](*(changes.get(number, number.value) for number in own))
        with np.errstate(all="ignore"):
            ends = form.central_interval(prob, *limits)
        if limits[0] <= ends[0] < ends[1] <= limits[1] and np.isfinite(ends).all():
            phrases[statement] = "{} is between {} and {}".format(percent(prob), *_rounded(*ends))
    return phrases


def _in_formula(fit: FitRecord, statement: int) -> _Limits:
    regression, formula = fit.model.regression, fit.data.encoder.formula
    for variable in regression.prior_variables() if regression and formula else ():
        is_own = (
            formula and (variable.subject or variable.name) == formula.priors[statement].subject
        )
        if is_own and variable.domain in ("real", "slopes", "positive", "probability"):
            return variable.limits(PriorChoice(FLAT))  # A uniform's own ends move with its sliders.
    return None


def _in_program(fit: FitRecord, numbers: Sequence[PriorNumber]) -> _Limits:
    factors = factors_of(graph_of(fit.model.program))
    prior = factors.stated_priors[numbers[0].statement]
    assert prior.subject and prior.distribution
    name, stated = indexed_variable(prior.subject), prior.distribution
    if stated.is_user_defined or [number.node for number in numbers] != list(stated.arguments):
        return None
    if name not in factors.graph.declared("parameters") or not _has_nothing_else(factors, name):
        return None
    kind = factors.graph.symbols[name].type
    assert kind
    lows = [literal_value(end) for end in (kind.lower, stated.lower) if end]
    highs = [literal_value(end) for end in (kind.upper, stated.upper) if end]
    if kind.base not in PLAIN_TYPES or None in (*lows, *highs):
        return None
    return max([-math.inf, *(end or 0 for end in lows)]), min(
        [math.inf, *(end or 0 for end in highs)]
    )


def _has_nothing_else(factors: Factors, name: str) -> bool:
    """Return whether each element has one distribution, which no other term or bound changes."""
    graph, targets = factors.graph, []
    for prior in factors.priors:
        if name in shaped_by(graph, [prior]):
            loops = tuple(o for o in prior.around if isinstance(o, For) and not o.container)
            if (
                not prior.subject
                or indexed_variable(prior.subject) != name
                or loops != prior.around
            ):
                return False
            targets.append(Target(prior.subject, loops))
    is_alone = not factors.opaque and name not in tied_by_bounds(graph)
    return is_alone and Elements(graph, name).are_named_once(targets)


def _rounded(low: float, high: float) -> list[str]:
    """Return both with three digits, or with as many more as show the distance between them."""
    digits = 3 + int(np.log10(max(1, max(abs(low), abs(high)) / (high - low))))
    return [f"{float(f'{end:.{digits}g}'):,.{max(digits, 7)}g}" for end in (low, high)]
