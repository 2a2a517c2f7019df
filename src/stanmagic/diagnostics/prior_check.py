"""Checks whether a posterior lies far out in its prior, or is held by it far from the data."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.densities import DistributionCall
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.hierarchy import is_group_level
from stanmagic.analysis.priors import is_bounded, with_sums_unfolded
from stanmagic.arrays import Floats
from stanmagic.diagnostics import thresholds
from stanmagic.diagnostics.verdicts import Check, brief_list
from stanmagic.draws.experiment_results import WidenedElement, WiderPriors
from stanmagic.draws.samples import Samples, Selection
from stanmagic.draws.stated_priors import StatedPrior, priors_to_check
from stanmagic.draws.variable_role import role_of
from stanmagic.lang import Program
from stanmagic.lang.distributions import distribution

_MOST_NAMED = 3
_NATURAL_ENDS = (-1, 0, 1)  # A probability or a correlation may well lie against one.
_RISING = 2.5  # How much more a prior that rises from an end holds, twice as far from it.
_OTHER_UNITS = 100  # Times the size that a prior expects.


@dataclass(frozen=True, eq=False)
class _Conflict:
    """An element that disagrees with its prior."""

    prior: StatedPrior
    at: int  # Among the prior's positions.
    element: str
    median: float
    share: float  # The prior's probability beyond the median.
    widened: WidenedElement | None  # Where a wider prior puts it, if that is far away.


def check_priors(samples: Samples, selection: Selection) -> Check:
    """Compare each posterior with its prior, and report what wider priors did."""
    if samples.is_prior:
        return Check("prior", "skipped", "No data were fitted.")
    wider = samples.run.wider_priors or WiderPriors(())
    priors = [
        (prior, is_kept)
        for prior in priors_to_check(samples)
        if (is_kept := np.isin(prior.positions, selection.positions.get(prior.variable, ()))).any()
    ]
    if not priors:
        why = "There is no prior of a kind that this check can judge."
        return Check("prior", "skipped", why)
    conflicts = [
        c for prior, is_selected in priors for c in _conflicts(samples, prior, is_selected, wider)
    ]
    if not conflicts:
        return _no_conflict(samples, wider)
    conflicts.sort(key=lambda conflict: conflict.share)
    # One element of each prior comes first, so that a long vector hides no other prior.
    firsts = list({c.prior: c for c in reversed(conflicts)}.values())[::-1]
    firsts.sort(key=lambda conflict: conflict.share)
    conflicts = [*firsts, *(conflict for conflict in conflicts if conflict not in firsts)]
    n_named = max(_MOST_NAMED, len(firsts))
    message = (
        brief_list([_describe_conflict(samples, conflict) for conflict in conflicts], n_named, "; ")
        + "."
    )
    advice, code = _advice(samples, conflicts)
    return Check(
        "prior",
        "warn",
        message + _others_moved(samples, selection, wider),
        f"{advice}\n{code}".strip(),
        tuple(conflict.element for conflict in conflicts[:n_named]),
        code,
    )


def is_far_out(prior: StatedPrior, medians: Floats) -> NDArray[np.bool_]:
    """Return which elements lie far out in a prior other than a uniform."""
    return np.asarray(_share_beyond(prior, medians, 0 * medians) < thresholds.PRIOR_TAIL)


def shown_name(samples: Samples, name: str) -> str:
    """Return a variable's or an element's name as the user would know it."""
    result = _result_at_means(samples, name)
    return f"{result} (at the predictors' means)" if result else name


def _result_at_means(samples: Samples, name: str) -> str:
    """Return Intercept for a formula's Intercept_centred, and the like, or "" for any other."""
    variable, bracket, index = name.partition("[")
    formula = samples.data.encoder.formula if samples.data else None
    results = [r for r, own in (formula.at_the_means if formula else {}).items() if own == variable]
    return f"{results[0]}{bracket}{index}" if results else ""


def _no_conflict(samples: Samples, wider: WiderPriors) -> Check:
    tried = brief_list([shown_name(samples, name) for name in wider.tried])
    if wider.failure:
        return Check(
            "prior",
            "skipped",
            f"The prior on {tried} may decide the result, and a wider one could not be tried. "
            f"{wider.failure}.",
            leaves_doubt=True,
        )
    also = f" A far wider prior on {tried} was tried, and shows no conflict." if tried else ""
    if unchecked := _with_unjudged_priors(samples):
        also += f" The prior on {brief_list(unchecked)} is of a kind that this check cannot judge."
    return Check("prior", "pass", f"No posterior lies far out in its prior.{also}")


def _with_unjudged_priors(samples: Samples) -> list[str]:
    """Return the unbounded parameters whose prior is neither judged nor a level of a hierarchy."""
    if samples.program is None or _is_formula(samples):
        return []
    factors = factors_of(graph_of(samples.program))
    judged = {prior.source for prior in priors_to_check(samples)}
    others = [
        prior
        for prior in with_sums_unfolded(factors.graph)
        if prior not in judged and not is_group_level(factors, prior)
    ]
    names = {name for prior in others for name in flow.containers(prior.subject or prior.value)}
    declared = samples.program.declared("parameters")
    return [
        variable.name
        for variable in declared
        if variable.name in names and not is_bounded(variable.type)
    ]


def _conflicts(
    samples: Samples, prior: StatedPrior, is_kept: NDArray[np.bool_], wider: WiderPriors
) -> list[_Conflict]:
    """Return the selected elements that are far out in this prior, or are held back by it."""
    chosen = Selection({prior.variable: prior.positions}, [""] * len(is_kept))
    low, middle, high = samples.summary(chosen)[["q5", "q50", "q95"]].to_numpy().T
    shares = np.nan_to_num(_share_beyond(prior, middle, high - low), nan=np.inf)
    held_back = {shift.position: shift for shift in wider.held if shift.variable == prior.variable}
    is_held = np.isin(prior.positions, list(held_back))
    # A value that another prior pushed out, and that comes back without it, is not at fault.
    moved = {
        shift.position: shift.median for shift in wider.moved if shift.variable == prior.variable
    }
    after = np.array([moved.get(at, x) for at, x in zip(prior.positions, middle, strict=True)])
    stays_out = ~(_share_beyond(prior, after, high - low) >= thresholds.PRIOR_TAIL)
    places = np.flatnonzero(is_kept & (is_held | (stays_out & (shares < thresholds.PRIOR_TAIL))))
    names = samples.elements(prior.variable) if len(places) else []
    return [
        _Conflict(prior, int(at), names[position], middle[at], shares[at], held_back.get(position))
        for at, position in zip(places, prior.positions[places], strict=True)
    ]


def _share_beyond(prior: StatedPrior, x: Floats, width: Floats) -> Any:
    """Return the prior's probability beyond x, on a side where it thins out or is cut off.

    Among many elements some lie far out by chance, so it is multiplied by their number.
    """
    below, above = prior.tails(x)
    if prior.family == "uniform":
        is_pressed = [
            (abs(x - end) < width) & ~np.isin(end, _NATURAL_ENDS) for end in prior.arguments
        ]
        share = np.minimum(np.where(is_pressed[0], below, 1), np.where(is_pressed[1], above, 1))
        return len(x) * share * thresholds.PRIOR_TAIL / thresholds.PRIOR_EDGE
    # A small value is no surprise to a prior that is highest at zero, such as an exponential.
    has_start, has_end = distribution(prior.family).limits
    if has_start:
        below = np.where(prior.tails(2 * x)[0] >= _RISING * below, below, 1)
    if has_end:
        above = np.where(prior.tails(2 * x - 1)[1] >= _RISING * above, above, 1)
    with np.errstate(all="ignore"):
        return len(x) * np.minimum(below, above) / prior.mass(prior.low, prior.high)


def _is_formula(samples: Samples) -> bool:
    return samples.data is not None and samples.data.encoder.formula is not None


def _describe_conflict(samples: Samples, conflict: _Conflict) -> str:
    """Return the clause that describes one conflict."""
    prior, widened = conflict.prior, conflict.widened
    file = f" of {prior.location.file}" if prior.location.file else ""
    line = "" if _is_formula(samples) else f" on line {prior.location.line}{file}"
    call = prior.source.distribution
    stated = prior.text(conflict.at)
    if call and call.family != prior.family:
        stated = f"{call.family} with the margin {stated}"
    elif call and samples.program and _reads_parameters(samples.program, call):
        stated = f"{call.family}({', '.join(argument.text for argument in call.arguments)})"
    where = "against the edge of" if prior.family == "uniform" else "far out in"
    if not conflict.share < thresholds.PRIOR_TAIL:
        where = "held there by"
    wider = (
        f" (a far wider prior gives {_value_with_sd(widened.median, widened.sd)})"
        if widened
        else ""
    )
    name = shown_name(samples, conflict.element)
    return f"{name} is about {conflict.median:.4g}, {where} its prior, {stated}{line}{wider}"


def _reads_parameters(program: Program, call: DistributionCall) -> bool:
    return bool(Dependence(graph_of(program)).parameters_in(call.arguments))


def _value_with_sd(value: float, sd: float) -> str:
    """Return `value ± sd` with one figure of the sd, which is all that a short run gives."""
    if not sd:
        return f"about {value:.2g}"
    places = -math.floor(math.log10(sd)) + (f"{sd:e}"[0] == "1")
    return f"{round(value, places) + 0.0:,.10g} ± {round(sd, places):,.10g}"


def _others_moved(samples: Samples, selection: Selection, wider: WiderPriors) -> str:
    held_back = {(shift.variable, shift.position) for shift in wider.held}
    names = [
        samples.elements(shift.variable)[shift.position]
        for shift in wider.moved
        if (shift.variable, shift.position) not in held_back
        and shift.position in selection.positions.get(shift.variable, ())
        and not role_of(samples.variable(shift.variable)).is_auxiliary
    ]
    return f" Widening also moves {brief_list(names)}." if names else ""


def _advice(samples: Samples, conflicts: list[_Conflict]) -> tuple[str, str]:
    """Return the words, and any lines of Stan to go with them."""
    if _is_formula(samples):
        keys = [_result_at_means(samples, c.element) or c.element for c in conflicts]
        words = (
            f"Leave out your prior for {brief_list(list(dict.fromkeys(keys)))}, and the default "
            "will suit the data. Or give a wider one."
        )
        if any(_result_at_means(samples, c.element) for c in conflicts):
            words += " That prior is for a row with average predictors, not one where they are 0."
        return words, ""
    by_prior: dict[StatedPrior, list[_Conflict]] = {}
    for conflict in conflicts:
        by_prior.setdefault(conflict.prior, []).append(conflict)
    is_tried = any(conflict.widened for conflict in conflicts)
    lines = [_wider_statement(group, is_tried) for group in by_prior.values()]
    names = brief_list(list(dict.fromkeys(prior.variable for prior in by_prior)))
    what = "prior or the bounds" if any(p.family == "uniform" for p in by_prior) else "prior"
    words = f"Widen the {what} of {names}, and fit again."
    if far := next((c for c in conflicts if c.widened and _is_in_other_units(c)), None):
        words = (
            f"The data put {far.element} at over {_OTHER_UNITS} times the size that its prior "
            f"expects, so check the data's units. If they are right, w{words[1:]}"
        )
    if not all(lines):
        return words, ""
    return f"{words} This leaves room for the data:", "\n".join(lines)


def _is_in_other_units(conflict: _Conflict) -> bool:
    prior, at = conflict.prior, conflict.at
    value = conflict.widened.median if conflict.widened else 0
    return bool(abs(value) > _OTHER_UNITS * (abs(prior.centre[at]) + prior.width[at]))


def _wider_statement(conflicts: list[_Conflict], is_tried: bool) -> str:
    """Return a statement to replace the prior, or "" if no wider fit showed how wide it must be."""
    prior = conflicts[0].prior
    call, subject = prior.source.distribution, prior.source.subject
    if not call or not subject or call.is_truncated or not is_tried:
        return ""
    if prior.family == "uniform":
        return ""
    if prior.family.startswith("beta"):
        return f"{subject.text} ~ beta(1, 1);"
    ends = [(c.widened.median, c.widened.sd) if c.widened else (c.median, 0) for c in conflicts]
    traits = distribution(prior.family)
    if traits.centre is None and prior.family != "std_normal":
        if traits.limits[0] != "0":  # An exponential would rule out its negative values.
            return ""
        largest = max(median + 2 * sd for median, sd in ends)
        return f"{subject.text} ~ exponential({1 / _round_up(largest):.1g});"
    centres = [prior.centre[conflict.at] for conflict in conflicts]
    reach = max(abs(m - centre) + 2 * sd for (m, sd), centre in zip(ends, centres, strict=True))
    other_arguments = [argument.text for argument in call.arguments[:-1]] or ["0"]
    family = prior.family.removeprefix("std_")
    return f"{subject.text} ~ {family}({', '.join(other_arguments)}, {_round_up(2 * reach):g});"


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return math.ceil(value / unit) * unit
