"""Missing values: dropping their rows when asked to, and otherwise stopping."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from stanmagic.analysis.rows import counts_on_order
from stanmagic.data.draft import Draft
from stanmagic.data.grouping.row_alignment import row_size
from stanmagic.data.labels import Array, natural_key
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.given import Given, by_row
from stanmagic.data.sources.matching import with_declared_rank
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.variables import Variable
from stanmagic.data.wording import counted, listing, option, shown_all

DROP = ", or leave those rows out with --drop-missing (in Python, drop_missing=True)"
KEPT = ". They cannot be dropped, because other data or a fixed size count on their places"


def handle_missing(draft: Draft, drop: bool, allowed: Collection[str]) -> set[str]:
    """Deal with the variables that run over rows, and return their names."""
    by_size: dict[str, list[str]] = {}
    for variable, _ in draft.supplied():
        if size := row_size(draft, variable.name):
            by_size.setdefault(size, []).append(variable.name)
    for size, names in by_size.items():
        can_drop = _can_drop(draft, size, names)
        advice = DROP if can_drop else KEPT if drop else ""
        if can_drop and (reason := _why_rows_must_stay(draft, size, names)):
            can_drop, advice = False, reason
        if drop and can_drop:
            _drop_rows(draft, size, [name for name in names if name in draft.given], allowed)
        elif drop and len({len(draft.given[name].data) for name in names}) > 1:
            continue  # The lengths are the problem; the blanks would have been dropped.
        for name in names:
            report_missing(draft, name, allowed, advice)
    return {name for names in by_size.values() for name in names}


def is_exempt(variable: Variable, allowed: Collection[str]) -> bool:
    return variable.type.scalar != "int" and variable.name.split(".")[0] in allowed


def _can_drop(draft: Draft, size: str, names: list[str]) -> bool:
    """Rows can go unless something else counts on their positions."""
    if not draft.is_size(size) or len({len(draft.given[name].data) for name in names}) > 1:
        return False
    only_first = all(
        variable.leading == size and size not in map(plain_name, variable.type.shape[1:])
        for variable in draft.shaped_by(size)
    )
    from_frames = {
        name
        for name, g in draft.given.items()
        if g.table is not None and g.table.native is not None
    }
    are_rows = not from_frames or not from_frames.isdisjoint(names)
    return only_first and not draft.bounded_by(size) and are_rows


def _why_rows_must_stay(draft: Draft, size: str, names: list[str]) -> str:
    if draft.graph is None or not any(draft.given[name].blank.any() for name in names):
        return ""
    if (node := counts_on_order(draft.graph, size)) is None:
        return ""
    return (
        f". Those rows cannot be dropped, because the program goes by each row's place "
        f"({node.text}, {node.location}), and the rows beside a gap would become neighbours"
    )


def _drop_rows(draft: Draft, size: str, names: list[str], allowed: Collection[str]) -> None:
    blanks = {
        name: by_row(draft.given[name].blank)
        for name in names
        if not is_exempt(draft.variables[name], allowed) and draft.given[name].blank.any()
    }
    if not blanks:
        return
    dropped: Array = np.logical_or.reduce(list(blanks.values()))
    causes = listing([f"{draft.given[name].origin} ({by.sum():,})" for name, by in blanks.items()])
    total, kept = len(dropped), np.flatnonzero(~dropped)
    if not len(kept):
        draft.report(size, f"every row has a missing value, so none would be left: {causes}.")
        for name in names:
            draft.discard(name)
        return
    draft.note(
        f"Dropped {total - len(kept):,} of {counted(total, 'row')} for missing values in {causes}, "
        f"leaving {size} = {len(kept):,}. They were{draft.given[names[0]].where(dropped)}."
    )
    table = draft.given[names[0]].table
    for name in names:
        before, draft.given[name] = draft.given[name], draft.given[name].take(kept)
        if _names_groups(draft, name):
            _note_emptied_groups(draft, before, draft.given[name])
    if table is not None:
        _compute_again(draft, table, kept, names)
    count = draft.given.get(size)
    if count is not None and count.is_numeric and count.data == total:
        origin = f"{count.origin}, less the rows dropped"
        draft.given[size] = replace(count, data=np.array(len(kept)), origin=origin)


def _compute_again(draft: Draft, table: Table, kept: Array, row_level: list[str]) -> None:
    """`x - x.mean()` and `g.nunique()` are about the rows that are left."""
    for variable, given in draft.supplied():
        fresh = given.again(table, kept) if given.again else None
        if fresh is None:
            continue
        with draft.working_on(variable.name):
            fresh = with_declared_rank(variable, fresh)
            if variable.name in row_level and fresh.table is not None:
                draft.given[variable.name] = replace(fresh, table=table, positions=kept)
            elif given.table is None and fresh.table is None:
                draft.given[variable.name] = fresh


def _names_groups(draft: Draft, name: str) -> bool:
    is_key = any((name,) in keys for keys in draft.keys.values())
    return is_key or name in draft.labelled or name in draft.levels


def _note_emptied_groups(draft: Draft, before: Given, after: Given) -> None:
    if gone := sorted(set(before.distinct[1]) - set(after.distinct[1]), key=natural_key):
        draft.note(f"After dropping, {before.origin} has no rows left for {shown_all(gone)}.")


def report_missing(draft: Draft, name: str, allowed: Collection[str], dropping: str = "") -> None:
    variable, given = draft.variables[name], draft.given.get(name)
    if given is None or is_exempt(variable, allowed):
        return
    keep = f"If the program expects such values, add {option('allow_nonfinite', name)}."
    keep = "" if variable.type.scalar == "int" else f" {keep}"
    if given.blank.any():
        what = "missing or not a number (NaN)" if given.expression else "missing"
        draft.report(
            name,
            f"{given.origin} is {what}{given.where(given.blank)}. "
            f"Fill in the values{dropping}.{keep}",
        )
        if _names_groups(draft, name) or variable.leading in draft.keys:
            draft.discard(name)
    if given.data.dtype.kind in "fc" and (infinite := np.isinf(given.data)).any():
        cause = " The log of 0 and division by 0 are the usual causes." if given.expression else ""
        draft.report(
            name,
            f"{given.origin} is infinite{given.where(infinite)}.{cause} Correct or remove "
            f"those values.{keep}",
        )
