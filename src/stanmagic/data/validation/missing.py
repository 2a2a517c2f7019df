"""Missing values: dropping their rows when asked to, and otherwise stopping."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from stanmagic.analysis.rows import counts_on_order
from stanmagic.analysis.term_rows import are_rows_apart
from stanmagic.data.draft import BindingDraft
from stanmagic.data.grouping.row_alignment import row_size
from stanmagic.data.labels import Array, natural_key
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import Supplied, any_in_row
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.validation.convert import with_declared_rank
from stanmagic.data.variables import Variable
from stanmagic.data.wording import counted, listing, option, shown_all

_HOW_TO_DROP = ", or leave those rows out with --drop-missing (in Python, drop_missing=True)"
_CANNOT_DROP = ". They cannot be dropped, because other data or a fixed size count on their places"


def handle_missing(draft: BindingDraft, drop: bool, allowed: Collection[str]) -> set[str]:
    """Drop or report the missing values of variables that run over rows. Return their names."""
    by_size: dict[str, list[str]] = {}
    for variable, _ in draft.supplied_variables():
        if size := row_size(draft, variable.name):
            by_size.setdefault(size, []).append(variable.name)
    for size, names in by_size.items():
        can_drop = _can_drop(draft, size, names)
        advice = _HOW_TO_DROP if can_drop else _CANNOT_DROP if drop else ""
        if can_drop and (reason := _why_rows_must_stay(draft, size, names)):
            can_drop, advice = False, reason
        if drop and can_drop:
            _drop_rows(draft, size, [name for name in names if name in draft.supplied], allowed)
        elif drop and len({len(draft.supplied[name].data) for name in names}) > 1:
            continue  # The lengths are the problem; the blanks would have been dropped.
        for name in names:
            report_missing(draft, name, allowed, advice)
    return {name for names in by_size.values() for name in names}


def is_exempt(variable: Variable, allowed: Collection[str]) -> bool:
    """Return whether the user allowed this variable to hold NaN and infinities."""
    return variable.type.scalar != "int" and variable.name.split(".")[0] in allowed


def _can_drop(draft: BindingDraft, size: str, names: list[str]) -> bool:
    """Return whether rows can be dropped: not if other data count on their positions."""
    if not draft.is_size(size) or len({len(draft.supplied[name].data) for name in names}) > 1:
        return False
    only_first = all(
        variable.leading == size and size not in map(plain_name, variable.type.shape[1:])
        for variable in draft.shaped_by(size)
    )
    from_frames = {
        name
        for name, g in draft.supplied.items()
        if g.table is not None and g.table.native is not None
    }
    are_rows = not from_frames or not from_frames.isdisjoint(names)
    return only_first and not draft.bounded_by(size) and are_rows


def _why_rows_must_stay(draft: BindingDraft, size: str, names: list[str]) -> str:
    """Return the end of a message if the program counts on the order of the rows, or ""."""
    if draft.graph is None or not any(draft.supplied[name].blank.any() for name in names):
        return ""
    if draft.ragged and are_rows_apart(draft.graph, size, draft.ragged.counts):
        return ""
    if (node := counts_on_order(draft.graph, size)) is None:
        return ""
    return (
        f". Those rows cannot be dropped, because the program goes by each row's place "
        f"({node.text}, {node.location}), and the rows beside a gap would become neighbours"
    )


def _drop_rows(draft: BindingDraft, size: str, names: list[str], allowed: Collection[str]) -> None:
    blanks = {
        name: any_in_row(draft.supplied[name].blank)
        for name in names
        if not is_exempt(draft.variables[name], allowed) and draft.supplied[name].blank.any()
        if name not in draft.gaps
    }
    if not blanks:
        return
    dropped: Array = np.logical_or.reduce(list(blanks.values()))
    causes = listing(
        [f"{draft.supplied[name].origin} ({by.sum():,})" for name, by in blanks.items()]
    )
    total, remaining = len(dropped), np.flatnonzero(~dropped)
    if not len(remaining):
        draft.report(size, f"every row has a missing value, so none would be left: {causes}.")
        for name in names:
            draft.discard(name)
        return
    draft.n_dropped[size] = total - len(remaining)
    draft.note(
        f"Dropped {total - len(remaining):,} of {counted(total, 'row')} for missing values in "
        f"{causes}, leaving {size} = {len(remaining):,}. They "
        f"were{draft.supplied[names[0]].where(dropped)}."
    )
    table = draft.supplied[names[0]].table
    for name in names:
        before, draft.supplied[name] = draft.supplied[name], draft.supplied[name].take(remaining)
        if _names_groups(draft, name):
            _note_emptied_groups(draft, before, draft.supplied[name])
    if table is not None:
        _compute_again(draft, table, remaining, names)
    count = draft.supplied.get(size)
    if count is not None and count.is_numeric and count.data == total:
        origin = f"{count.origin}, less the rows dropped"
        draft.supplied[size] = replace(count, data=np.array(len(remaining)), origin=origin)


def _compute_again(
    draft: BindingDraft, table: Table, remaining: Array, row_level: list[str]
) -> None:
    """Compute expressions such as `x - x.mean()` again, for the rows that are left."""
    for variable, supplied in draft.supplied_variables():
        fresh = supplied.recompute(table, remaining) if supplied.recompute else None
        if fresh is None:
            continue
        with draft.working_on(variable.name):
            fresh = with_declared_rank(variable, fresh)
            if variable.name in row_level and fresh.table is not None:
                draft.supplied[variable.name] = replace(fresh, table=table, positions=remaining)
            elif supplied.table is None and fresh.table is None:
                draft.supplied[variable.name] = fresh


def _names_groups(draft: BindingDraft, name: str) -> bool:
    is_key = any((name,) in keys for keys in draft.group_keys.values())
    return is_key or name in draft.labelled or name in draft.levels


def _note_emptied_groups(draft: BindingDraft, before: Supplied, after: Supplied) -> None:
    if gone := sorted(set(before.distinct[1]) - set(after.distinct[1]), key=natural_key):
        draft.note(f"After dropping, {before.origin} has no rows left for {shown_all(gone)}.")


def report_missing(
    draft: BindingDraft, name: str, allowed: Collection[str], dropping: str = ""
) -> None:
    """Report a variable's blanks and infinities. `dropping` is advice about dropping rows."""
    variable, supplied = draft.variables[name], draft.supplied.get(name)
    if supplied is None or is_exempt(variable, allowed):
        return
    keep = f"If the program expects such values, add {option('allow_nonfinite', name)}."
    keep = "" if variable.type.scalar == "int" else f" {keep}"
    if supplied.blank.any() and (name not in draft.gaps or supplied.blank.all()):
        imputing = "" if name in draft.gaps else draft.impute_advice.get(name, "")
        what = "missing or not a number (NaN)" if supplied.expression else "missing"
        draft.report(
            name,
            f"{supplied.origin} is {what}{supplied.where(supplied.blank)}. "
            f"Fill in the values{dropping}.{keep}{imputing}",
        )
        if _names_groups(draft, name) or variable.leading in draft.group_keys:
            draft.discard(name)
    if supplied.data.dtype.kind in "fc" and (infinite := np.isinf(supplied.data)).any():
        cause = (
            " The log of 0 and division by 0 are the usual causes." if supplied.expression else ""
        )
        draft.report(
            name,
            f"{supplied.origin} is infinite{supplied.where(infinite)}.{cause} Correct or remove "
            f"those values.{keep}",
        )
