"""Binds variables whose missing values are imputed, and numbers those values for Stan."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from stanmagic.analysis.log_lik import LOG_LIK_NAME
from stanmagic.data.bound import BoundData
from stanmagic.data.draft import BindingDraft
from stanmagic.data.labels import Array, path_labels
from stanmagic.data.readings import Label
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.wording import counted
from stanmagic.lang import Program
from stanmagic.transforms.imputing.imputable import CannotImpute, Gaps, gaps_for

_HOW_TO_IMPUTE = " To let the model estimate them, add --impute (in Python, impute=True)."


def choose_imputed(
    draft: BindingDraft, names: Collection[str], every: bool, drops_others: bool
) -> None:
    """Decide which variables are imputed, and what to say of the others' missing values."""
    for variable, supplied in draft.supplied_variables():
        name, is_asked = variable.name, every or variable.name in names
        may_lack = name in draft.keys or supplied.blank.any()
        if (
            draft.graph is None
            or draft.is_for_new_rows
            or not may_lack
            or "." in name
            or " " in name
        ):
            continue
        try:
            gaps = gaps_for(draft.graph.program, name)
        except CannotImpute as error:
            if is_asked and (name in names or not drops_others):
                draft.impute_advice[name] = f" They cannot be imputed. {error}"
        else:
            draft.gaps |= {name: gaps} if is_asked else {}
            draft.impute_advice[name] = _HOW_TO_IMPUTE


def with_gaps_numbered(program: Program, bound: BoundData, wanted: Collection[Gaps]) -> BoundData:
    """Return the data with what the rewritten program needs, for each of `wanted` that has gaps."""
    for gaps in wanted:
        values = np.asarray(bound.values[gaps.name], float)
        if not (is_missing := np.isnan(values)).any():
            continue
        declared = next(d.type for d in program.declared("data") if d.name == gaps.name)
        sizes = [plain_name(size) or "" for size in declared.shape]
        labels = _labels(bound, sizes, is_missing)
        if gaps.is_predicted:  # Stan's integers have no NaN, and the program skips these anyway.
            values = np.where(is_missing, values[~is_missing].min(), values)
        what = "predicted from the fit" if gaps.is_predicted else "estimated with the parameters"
        note = (
            f"Imputed {len(labels):,} of the {counted(values.size, 'value')} of {gaps.name}, as "
            f"{gaps.imputed}. They are {what}, assuming that the reason for a gap does not depend "
            "on the value that is missing."
        )
        if own := [old for old, _ in gaps.filled if LOG_LIK_NAME.match(old)]:
            note += (
                f" The program's {own[0]} is left out, and one of the observed values is derived."
            )
        typed = {gaps.name: values.astype(int) if declared.scalar == "int" else values}
        bound = replace(
            bound,
            values=bound.values | typed | slots_for(gaps, is_missing),
            labels=bound.labels | {gaps.count: labels},
            notes=tuple(dict.fromkeys((*bound.notes, note))),
            encoder=replace(bound.encoder, gaps=(*bound.encoder.gaps, gaps)),
        )
    return bound


def slots_for(gaps: Gaps, is_missing: Array, after: int = 0) -> dict[str, Any]:
    """Return the data that number these missing values, following `after` earlier ones."""
    slots = np.where(is_missing, after + np.cumsum(is_missing).reshape(is_missing.shape), 0)
    count = after + int(is_missing.sum())
    return {gaps.slots: slots, gaps.is_missing: is_missing.astype(int), gaps.count: count}


def _labels(bound: BoundData, sizes: list[str], is_missing: Array) -> list[Label]:
    """Name each missing value by its row or its labels. Without those, it is counted from 1."""
    axes = []
    for size, length, at in zip(sizes, is_missing.shape, is_missing.nonzero(), strict=True):
        names = bound.labels.get(size) or bound.rows.get(size) or []
        chosen = {names[place] for place in at} if len(names) == length else set()
        is_usable = len(chosen) == len(set(at))
        axes.append([names[place] if is_usable else int(place) + 1 for place in at])
    return path_labels(list(zip(*axes, strict=True)))


def renumbered(data: BoundData) -> BoundData:
    """Return some of the fitted rows with their missing values numbered afresh, for a refit."""
    values, labels = dict(data.values), dict(data.labels)
    for gaps in data.encoder.gaps:
        values |= slots_for(gaps, values[gaps.is_missing] > 0)
        labels.pop(gaps.count, None)
    return replace(data, values=values, labels=labels)


def with_new_gaps(new: BoundData, fitted: BoundData) -> BoundData:
    """Return new rows with their missing values numbered after the fitted ones, to be drawn."""
    values = dict(new.values)
    for gaps in fitted.encoder.gaps:
        is_missing = np.isnan(values[gaps.name]) & (not gaps.is_predicted)
        is_skipped = values[gaps.is_missing] | is_missing
        values |= slots_for(gaps, is_missing, fitted.values[gaps.count])
        values[gaps.is_missing] = is_skipped
    return replace(new, values=values)


def as_if_observed(values: Mapping[str, Any], gaps: Collection[Gaps]) -> dict[str, Any]:
    """Return data under which a missing value is given a mean and a replicate like any other."""
    return {**values, **{own.is_missing: 0 * values[own.is_missing] for own in gaps}}


def with_gaps_back(bound: BoundData) -> BoundData:
    """Return an earlier binding as its data were given, to be bound again."""
    gaps = bound.encoder.gaps
    added = {name for own in gaps for name in (own.slots, own.is_missing, own.count)}
    return replace(
        bound,
        values={name: bound.as_given(name) for name in bound.values if name not in added},
        encoder=replace(bound.encoder, gaps=()),
    )
