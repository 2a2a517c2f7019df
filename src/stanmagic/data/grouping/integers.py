"""Counts the groups of integer codes, which are never renumbered unasked."""

import numpy as np

from stanmagic.data.draft import BindingDraft
from stanmagic.data.labels import is_one_to_n
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.validation.convert import convert
from stanmagic.data.wording import counted, listing, option, shown
from stanmagic.errors import DataError


def count_integers(draft: BindingDraft, size: str, names: list[str]) -> int | None:
    """Return the number of groups, or None if a problem hides it.

    It is as supplied, or as an array's length shows it, or counted if the codes are just 1..J.
    """
    for name in [*names, size]:
        if name in draft.supplied:
            with draft.working_on(name):
                convert(draft.variables[name], draft.supplied[name])
    if draft.failed & {size, *names}:
        return None
    if size in draft.supplied:
        count = draft.supplied[size]
        return None if count.blank.any() or np.isinf(count.data) else int(count.data)
    codes = np.concatenate([convert(draft.variables[n], draft.supplied[n]).ravel() for n in names])
    used: list[int] = np.unique(codes[np.isfinite(codes)]).astype(int).tolist()
    origins = listing([draft.supplied[name].origin for name in names])
    if (length := _from_shapes(draft, size, names[0], used)) is not None:
        return length
    if not is_one_to_n(used):
        problem = _ask_labels_or_codes(draft, size, names[0], origins, used)
        for name in names:
            draft.discard(name)
        raise DataError(problem)
    draft.counts[size] = (len(used), f"{counted(len(used), 'group')} in {origins}")
    draft.labels[size] = [*used]
    for name in names:
        draft.add_coding(name, f"already 1 to {len(used)}, used as it is")
    return len(used)


def _from_shapes(draft: BindingDraft, size: str, name: str, used: list[int]) -> int | None:
    """Return the size according to an axis that is not matched by label, or None."""
    index = draft.supplied[name]
    for variable, supplied in draft.supplied_variables():
        axes = [plain_name(axis) for axis in variable.type.shape[: supplied.data.ndim]]
        if size in axes[1:]:
            return int(supplied.data.shape[axes.index(size, 1)])
        if size not in axes or (size in draft.group_keys and supplied.index is not None):
            continue
        length = len(supplied.data)
        could_be_rows = length == len(index.data)
        if used and used[-1] < length and (could_be_rows or size in draft.group_keys):
            hint = " If it has a value for each row, make it a column of a dataframe."
            raise DataError(
                f"the data disagree about it: {variable.name} has length {length}, but "
                f"{index.origin} goes up to {used[-1]}.{hint if could_be_rows else ''} If the last "
                f'groups have no rows, give {size}={length} (in Python, {{"{size}": {length}}}).'
            )
        return length
    return None


def _ask_labels_or_codes(
    draft: BindingDraft, size: str, name: str, origins: str, used: list[int]
) -> str:
    """Return the message for integers that are not 1..J, and so may be labels or codes."""
    column = draft.supplied[name].column or name
    give = f'{size}={used[-1]} (in Python, {{"{size}": {used[-1]}}})'
    as_they_are = f"To use them as they are, give the number of groups: {give}."
    if used[0] < 1:
        as_they_are = (
            f"To use them as they are, give {size}=... (in Python, in a dict); Stan counts from 1, "
            f"so {shown(used[0])} would have to be shifted first: {name}={column}+{1 - used[0]}."
        )
    return (
        f"it cannot be counted from {origins}, whose values ({listing(used)}) are not exactly 1 "
        f"to {len(used)}. If they are labels, add {option('groups', column)} to number them "
        f"afresh. {as_they_are}"
    )
