"""Whether a posterior lies far out in its own prior, or is held by it far from the data."""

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
from stanmagic.diagnostics.verdicts import Check, few
from stanmagic.draws.experiment_results import WidenedElement, WiderPriors
from stanmagic.draws.samples import Samples, Selection
from stanmagic.draws.stated_priors import StatedPrior, priors_to_check
from stanmagic.draws.variable_role import role_of
from stanmagic.lang import Program
from stanmagic.lang.distributions import distribution

_NAMED = 3
_NATURAL_ENDS = (-1, 0, 1)  # A probability or a correlation may well lie against one.
_RISING = 2.5  # How much more a prior that rises from an end holds, twice as far from it.
_OTHER_UNITS = 100  # Times the size that a prior expects.
_CENTRED = "_centred"  # A formula's intercept and cutpoints have their priors under this ending.


@dataclass(frozen=True, eq=False)
class _Conflict:
    """An element that disagrees with its prior."""

    prior: StatedPrior
    at: int  # Among the prior's positions.
    element: str
    median: float
    share: float  # The prior's probability beyond the median.
    freed: WidenedElement | None  # Where a wider prior puts it, if that is far away.


def check_priors(samples: Samples, selection: Selection) -> Check:
    """Hold each posterior against its prior, and report what wider priors did."""
    if samples.is_prior:
        return Check("prior", "skipped", "No data were fitted.")
    trial = samples.run.wider_priors or WiderPriors(())
    priors = [
        (prior, is_kept)
        for prior in priors_to_check(samples)
        if (is_kept := np.isin(prior.positions, selection.positions.get(prior.variable, ()))).any()
    ]
    if not priors:
        why = "There is no prior of a kind that this check can judge."
        return Check("prior", "skipped", why)
    conflicts = [c for prior, kept in priors for c in _conflicts(samples, prior, kept, trial)]
    if not conflicts:
        return _no_conflict(samples, trial)
    conflicts.sort(key=lambda conflict: conflict.share)
    # One element of each prior comes first, so that a long vector hides no other prior.
    firsts = list({c.prior: c for c in reversed(conflicts)}.values())[::-1]
    firsts.sort(key=lambda conflict: conflict.share)
    conflicts = [*firsts, *(conflict for conflict in conflicts if conflict not in firsts)]
    named = max(_NAMED, len(firsts))
    message = few([_evidence(samples, conflict) for conflict in conflicts], named, "; ") + "."
    advice, code = _advice(samples, conflicts)
    return Check(
        "prior",
        "warn",
        message + _others_moved(samples, selection, trial),
        f"{advice}\n{code}".strip(),
        tuple(conflict.element for conflict in conflicts[:named]),
        code,
    )


def far_out(prior: StatedPrior, medians: Floats) -> NDArray[np.bool_]:
    """Return which elements lie far out in a prior other than a uniform."""
    return np.asarray(_share_beyond(prior, medians, 0 * medians) < thresholds.PRIOR_TAIL)


def shown_name(samples: Samples, name: str) -> str:
    """Return a variable's or an element's name as the user would know it."""
    variable, bracket, index = name.partition("[")
    if _is_formula(samples) and variable in (f"Intercept{_CENTRED}", f"cutpoints{_CENTRED}"):
        return f"{variable.removesuffix(_CENTRED)}{bracket}{index} (at the predictors' means)"
    return name


def _no_conflict(samples: Samples, trial: WiderPriors) -> Check:
    tried = few([shown_name(samples, name) for name in trial.tried])
    if trial.failure:
        return Check(
            "prior",
            "skipped",
            f"The prior on {tried} may decide the result, and a wider one could not be tried. "
            f"{trial.failure}.",
        )
    also = f" A far wider prior on {tried} was tried, and shows no conflict." if tried else ""
    if unchecked := _unchecked(samples):
        also += f" The prior on {few(unchecked)} is of a kind that this check cannot judge."
    return Check("prior", "pass", f"No posterior lies far out in its prior.{also}")


def _unchecked(samples: Samples) -> list[str]:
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
    return [each.name for each in declared if each.name in names and not is_bounded(each.type)]


def _conflicts(
    samples: Samples, prior: StatedPrior, is_kept: NDArray[np.bool_], trial: WiderPriors
) -> list[_Conflict]:
    chosen = Selection({prior.variable: prior.positions}, [""] * len(is_kept))
    low, middle, high = samples.summary(chosen)[["q5", "q50", "q95"]].to_numpy().T
    shares = np.nan_to_num(_share_beyond(prior, middle, high - low), nan=np.inf)
    held = {shift.position: shift for shift in trial.held if shift.variable == prior.variable}
    is_held = np.isin(prior.positions, list(held))
    # A value that another prior pushed out, and that comes back without it, is not at fault.
    moved = {
        shift.position: shift.median for shift in trial.moved if shift.variable == prior.variable
    }
    after = np.array([moved.get(at, x) for at, x in zip(prior.positions, middle, strict=True)])
    stays_out = ~(_share_beyond(prior, after, high - low) >= thresholds.PRIOR_TAIL)
    places = np.flatnonzero(is_kept & (is_held | (stays_out & (shares < thresholds.PRIOR_TAIL))))
    names = samples.elements(prior.variable) if len(places) else []
    return [
        _Conflict(prior, int(at), names[position], middle[at], shares[at], held.get(position))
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


def _evidence(samples: Samples, conflict: _Conflict) -> str:
    prior, freed = conflict.prior, conflict.freed
    file = f" of {prior.location.file}" if prior.location.file else ""
    line = "" if _is_formula(samples) else f" on line {prior.location.line}{file}"
    law = prior.source.distribution
    stated = prior.text(conflict.at)
    if law and law.family != prior.family:
        stated = f"{law.family} with the margin {stated}"
    elif law and samples.program and _reads_parameters(samples.program, law):
        stated = f"{law.family}({', '.join(each.text for each in law.arguments)})"
    where = "against the edge of" if prior.family == "uniform" else "far out in"
    if not conflict.share < thresholds.PRIOR_TAIL:
        where = "held there by"
    wider = f" (a far wider prior gives {_rounded(freed.median, freed.sd)})" if freed else ""
    name = shown_name(samples, conflict.element)
    return f"{name} is about {conflict.median:.4g}, {where} its prior, {stated}{line}{wider}"


def _reads_parameters(program: Program, law: DistributionCall) -> bool:
    return bool(Dependence(graph_of(program)).parameters_in(law.arguments))


def _rounded(value: float, sd: float) -> str:
    """Return `value ± sd` with one figure of the sd, which is all that the trial's draws give."""
    if not sd:
        return f"about {value:.2g}"
    places = -math.floor(math.log10(sd)) + (f"{sd:e}"[0] == "1")
    return f"{round(value, places) + 0.0:,.10g} ± {round(sd, places):,.10g}"


def _others_moved(samples: Samples, selection: Selection, trial: WiderPriors) -> str:
    held = {(shift.variable, shift.position) for shift in trial.held}
    names = [
        samples.elements(shift.variable)[shift.position]
        for shift in trial.moved
        if (shift.variable, shift.position) not in held
        and shift.position in selection.positions.get(shift.variable, ())
        and not role_of(samples.variable(shift.variable)).is_auxiliary
    ]
    return f" Widening also moves {few(names)}." if names else ""


def _advice(samples: Samples, conflicts: list[_Conflict]) -> tuple[str, str]:
    """Return the words, and any lines of Stan to go with them."""
    if _is_formula(samples):
        keys = [c.element.replace(_CENTRED, "") if _is_centred(c) else c.element for c in conflicts]
        words = (
            f"Leave out your prior for {few(list(dict.fromkeys(keys)))}, and the default will suit "
            "the data. Or give a wider one."
        )
        if any(map(_is_centred, conflicts)):
            words += " That prior is for a row with average predictors, not one where they are 0."
        return words, ""
    by_prior: dict[StatedPrior, list[_Conflict]] = {}
    for conflict in conflicts:
        by_prior.setdefault(conflict.prior, []).append(conflict)
    is_tried = any(conflict.freed for conflict in conflicts)
    lines = [_wider_statement(own, is_tried) for own in by_prior.values()]
    names = few(list(dict.fromkeys(prior.variable for prior in by_prior)))
    what = "prior or the bounds" if any(p.family == "uniform" for p in by_prior) else "prior"
    words = f"Widen the {what} of {names}, and fit again."
    if far := next((c for c in conflicts if c.freed and _is_in_other_units(c)), None):
        words = (
            f"The data put {far.element} at over {_OTHER_UNITS} times the size that its prior "
            f"expects, so check the data's units. If they are right, w{words[1:]}"
        )
    if not all(lines):
        return words, ""
    return f"{words} This leaves room for the data:", "\n".join(lines)


def _is_centred(conflict: _Conflict) -> bool:
    return conflict.prior.variable.endswith(_CENTRED)


def _is_in_other_units(conflict: _Conflict) -> bool:
    prior, at = conflict.prior, conflict.at
    value = conflict.freed.median if conflict.freed else 0
    return bool(abs(value) > _OTHER_UNITS * (abs(prior.centre[at]) + prior.width[at]))


def _wider_statement(conflicts: list[_Conflict], is_tried: bool) -> str:
    """Return a statement to replace the prior, or "" if no trial showed how wide it must be."""
    prior = conflicts[0].prior
    law, subject = prior.source.distribution, prior.source.subject
    if not law or not subject or law.is_truncated or not is_tried:
        return ""
    if prior.family == "uniform":
        return ""
    if prior.family.startswith("beta"):
        return f"{subject.text} ~ beta(1, 1);"
    ends = [(c.freed.median, c.freed.sd) if c.freed else (c.median, 0) for c in conflicts]
    known = distribution(prior.family)
    if known.centre is None and prior.family != "std_normal":
        largest = max(median + 2 * sd for median, sd in ends)
        return f"{subject.text} ~ exponential({1 / _round_up(largest):.1g});"
    centres = [prior.centre[conflict.at] for conflict in conflicts]
    reach = max(abs(m - centre) + 2 * sd for (m, sd), centre in zip(ends, centres, strict=True))
    kept = [argument.text for argument in law.arguments[:-1]] or ["0"]
    family = prior.family.removeprefix("std_")
    return f"{subject.text} ~ {family}({', '.join(kept)}, {_round_up(2 * reach):g});"


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return math.ceil(value / unit) * unit
