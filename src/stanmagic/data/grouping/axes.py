"""Matches each axis that has labels to the other axes of its size, or refuses it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pandas as pd

from stanmagic.data.draft import BindingDraft
from stanmagic.data.grouping.pairing import (
    exact_pairing,
    is_any_misplaced,
    is_numbering,
    pairing,
    words,
)
from stanmagic.data.labels import Array, is_one_to_n, path_labels, row_names, to_label
from stanmagic.data.readings import Label
from stanmagic.data.sources.supplied import LabelledAxis, Supplied, from_column
from stanmagic.data.variables import Variable
from stanmagic.data.wording import shown_all
from stanmagic.errors import DataError


@dataclass(frozen=True)
class _VariableAxis:
    """One axis of one variable."""

    variable: Variable
    axis: int

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def size(self) -> str:
        size = self.variable.type.shape[self.axis]
        return size.text or size.value

    @property
    def is_square(self) -> bool:
        """Whether it is a later axis with the same size as the first."""
        shape = self.variable.type.shape
        return self.axis > 0 and shape[0] == shape[self.axis]

    def labels(self, draft: BindingDraft) -> LabelledAxis | None:
        supplied = draft.supplied[self.name]
        if self.axis == 0:
            return (
                None
                if supplied.index is None
                else LabelledAxis(tuple(row_names(supplied.index)), "index")
            )
        return supplied.later_axes[self.axis - 1] if self.axis <= len(supplied.later_axes) else None


def _axes_by_size(draft: BindingDraft) -> dict[tuple[str, object], list[_VariableAxis]]:
    """Return the axes that share a size, for each size that some axis after the first has."""
    uses_by_size = defaultdict(list)
    for variable, supplied in draft.supplied_variables():
        for axis, size in enumerate(variable.type.shape[: supplied.data.ndim]):
            use = _VariableAxis(variable, axis)
            uses_by_size[use.size, None if size.names() else _relation_key(draft, use)].append(use)
    return {key: uses for key, uses in uses_by_size.items() if any(use.axis for use in uses)}


def _relation_key(draft: BindingDraft, use: _VariableAxis) -> object:
    """Return a key that is equal for related axes, whose size is a number.

    Two variables of size 3 are related only if they have the same three labels.
    """
    shape, names = use.variable.type.shape, _names(draft, use)
    is_alone = is_numbering(names) or shape.count(shape[use.axis]) > 1
    return use.name if is_alone else frozenset(map(words, names))


def refuse_transposed(draft: BindingDraft) -> None:
    """Report a variable whose axes' own names show it to be transposed.

    Where both axes have the same labels, nothing else can show it.
    """
    seen: dict[tuple[str, object], str] = {}
    for variable, supplied in draft.supplied_variables():
        sizes = [size.text for size in variable.type.shape]
        named = [(s, name) for s, name in zip(sizes, supplied.axis_names, strict=False) if name]
        for (size, name), (other, other_name) in permutations(named, 2):
            rival = seen.get((size, other_name)) or (other_name == size and "its declaration")
            if rival and size != other and name != other_name:
                draft.report(
                    variable.name,
                    f"{supplied.origin} has {name} along {size}, where {rival} has {other_name}. "
                    "It may need transposing, with .T.",
                )
                draft.discard(variable.name)
                break
        else:
            seen |= dict.fromkeys(named, variable.name)


def order_series_by_columns(draft: BindingDraft) -> None:
    """Put each Series for a `vector[K]` in the order of the columns of a `matrix[N, K]`."""
    for (size, _), uses in _axes_by_size(draft).items():
        firsts = [use for use in uses if not use.axis]
        leader = _leader(draft, [use for use in uses if use.axis and not use.is_square])
        if (
            size in draft.group_keys
            or not leader
            or any(draft.supplied[u.name].table for u in firsts)
        ):
            continue
        wanted = _names(draft, leader)
        for use in firsts:
            names = _names(draft, use)
            if len(names) != len(wanted) or is_numbering(names):
                continue
            with draft.working_on(use.name):
                supplied = draft.supplied[use.name]
                places = np.arange(1) if len(names) == 1 else pairing(names, wanted)
                if places is None:
                    raise _unmatched_error(supplied, use, names, wanted, leader.name)
                index = pd.Index(wanted, dtype=object)
                draft.supplied[use.name] = replace(
                    supplied.take(places), index=index, positions=None
                )


def match_later_axes(draft: BindingDraft) -> None:
    """Put each axis after the first in order. Rows and groups must have their order already."""
    for (size, _), uses in _axes_by_size(draft).items():
        later = [use for use in uses if use.axis]
        for use in later:
            if use.name in draft.supplied:
                with draft.working_on(use.name):
                    _match(draft, use, [other for other in uses if other.name in draft.supplied])
        if draft.is_size(size) and size not in draft.group_keys and size not in draft.labels:
            _name_size(draft, size, [use for use in uses if use.name in draft.supplied])


def _names(draft: BindingDraft, use: _VariableAxis) -> tuple[Label, ...]:
    axis = use.labels(draft) if use.name in draft.supplied else None
    return axis.labels if axis else ()


def _is_typed(draft: BindingDraft, use: _VariableAxis) -> bool:
    """Return whether the user listed the axis's columns one by one, and so chose their order."""
    axis = use.labels(draft)
    return axis is not None and axis.source == "typed"


def _leader(draft: BindingDraft, uses: Sequence[_VariableAxis]) -> _VariableAxis | None:
    """Return the axis whose order the others follow: a typed one, or else any with names."""
    named = [use for use in uses if not is_numbering(_names(draft, use))]
    return max(named, key=lambda use: _is_typed(draft, use), default=None)


def _match(draft: BindingDraft, use: _VariableAxis, uses: list[_VariableAxis]) -> None:
    supplied, names = draft.supplied[use.name], _names(draft, use)
    if supplied.data.shape[use.axis] < 2 or use.size in draft.failed:
        return
    if use.size in draft.labels:
        places = _by_group(draft, use, names, draft.labels[use.size])
    else:
        places = _by_others(draft, use, names, uses)
    is_moved = places is not None and bool((np.diff(places) < 0).any())
    is_half_labelled = use.is_square and (places is None) != (supplied.index is None)
    if is_half_labelled and (supplied.is_reordered or is_moved):
        raise DataError(
            f"{supplied.origin} has labels on only one of its two {use.size} axes, and they are "
            "not in the order of the data. Give both its index and its columns the labels."
        )
    if places is not None:
        draft.supplied[use.name] = take_along(supplied, use.axis, places)


def take_along(supplied: Supplied, axis: int, places: Array) -> Supplied:
    """Return the values with these elements of a later axis, in this order."""
    axes = list(supplied.later_axes)
    labelled = axes[axis - 1]
    assert labelled is not None
    if np.array_equal(places, np.arange(len(labelled.labels))):
        return supplied
    axes[axis - 1] = replace(labelled, labels=tuple(labelled.labels[at] for at in places))
    return replace(supplied, data=supplied.data.take(places, axis), later_axes=tuple(axes))


def _by_group(
    draft: BindingDraft, use: _VariableAxis, names: tuple[Label, ...], groups: list[Label]
) -> Array | None:
    """Return the place of each group's column among `names`, or None to go by position."""
    supplied = draft.supplied[use.name]
    # Columns numbered from 0 are not the groups 1, 2, ..., even where they include them.
    is_unnamed = is_numbering(names) and len(names) != len(groups)
    places = (
        None if is_unnamed else (exact_pairing if is_numbering(names) else pairing)(names, groups)
    )
    are_codes = is_one_to_n(groups)
    if places is not None and (len(names) == len(groups) or not _is_typed(draft, use)):
        draft.add_coding(use.name, f"columns matched to the {use.size} groups by label")
        if spare := [names[at] for at in np.setdiff1d(np.arange(len(names)), places)]:
            draft.note(f"{use.name}: no row is in {shown_all(spare)}, so those columns go unused.")
        return places
    if supplied.data.shape[use.axis] != len(groups):
        return None  # The sizes disagree, and that is what gets reported.
    if not is_numbering(names) and (not are_codes or is_any_misplaced(names, groups)):
        raise _unmatched_error(supplied, use, names, groups, "the groups")
    if names or not are_codes:
        draft.note(
            f"{use.name}: the columns of {supplied.origin} do not name the {use.size} groups, so "
            f"they were taken by position, as {shown_all(groups)}."
        )
    return None


def _by_others(
    draft: BindingDraft, use: _VariableAxis, names: tuple[Label, ...], uses: list[_VariableAxis]
) -> Array | None:
    """Return the order that matches the size's other axes, or None to go by position."""
    supplied = draft.supplied[use.name]
    first = next((u for u in uses if not u.axis and draft.supplied[u.name].index is not None), None)
    orders = [(first, order) for order in _row_orders(draft, first, names)] if first else []
    if (leader := _leader(draft, [other for other in uses if other.axis])) and leader != use:
        orders.append((leader, _names(draft, leader)))
    orders = [(by, order) for by, order in orders if len(order) == supplied.data.shape[use.axis]]
    if not orders:
        return None
    by, wanted = orders[0]
    places = (exact_pairing if is_numbering(names) else pairing)(names, wanted)
    is_typed = _is_typed(draft, use)
    # Typed columns set the order of results, and so are not moved to suit something else.
    if is_typed and (
        is_any_misplaced(names, wanted) if places is None else (np.diff(places) < 0).any()
    ):
        raise DataError(
            f"it has {shown_all(names)} in that order, but {by.name} has {shown_all(wanted)} along "
            f"{use.size}. Put them in the same order."
        )
    if places is None and not is_numbering(names) and not (is_typed and _is_typed(draft, by)):
        raise _unmatched_error(supplied, use, names, wanted, by.name)
    how = "by position" if places is None else "by label"
    draft.add_coding(use.name, f"columns paired with the {use.size} of {by.name} {how}")
    return places


def _row_orders(
    draft: BindingDraft, first: _VariableAxis, names: tuple[Label, ...]
) -> list[tuple[Label, ...]]:
    """Return lists that may name the rows: the index, or columns that share words with `names`."""
    index, supplied = _names(draft, first), draft.supplied[first.name]
    if exact_pairing(names, index) is not None or is_numbering(names):
        return [index]
    named = (
        [] if is_numbering(sorted(index, key=lambda row: (len(str(row)), str(row)))) else [index]
    )
    if supplied.table is None or any(pairing(names, order) is not None for order in named):
        return named
    name_words = {word for name in names for word in words(name)}
    columns = [from_column(supplied.table, name) for name in supplied.table.names]
    keys = [
        tuple(map(to_label, c.data)) for c in columns if c.data.ndim == 1 and c.data.dtype != "f8"
    ]
    keys = [key for key in keys if len(set(key)) == len(key)]
    paired = [key for key in keys if pairing(names, key) is not None]
    near = [
        k for k in keys if any(isinstance(x, str) and name_words.intersection(words(x)) for x in k)
    ]
    return paired or near or named


def _unmatched_error(
    supplied: Supplied,
    use: _VariableAxis,
    names: Sequence[Label],
    wanted: Sequence[Label],
    other: str,
) -> DataError:
    is_typed = use.axis == 1 and supplied.table is not None
    position = "np.column_stack([...]) of them" if is_typed else "its .to_numpy()"
    return DataError(
        f"along {use.size}, {supplied.origin} has {shown_all(names)}, and these cannot be matched "
        f"to {other}: {shown_all(wanted)}. Name them alike, or if they are in that order, pass "
        f"{position}."
    )


def _name_size(draft: BindingDraft, size: str, uses: list[_VariableAxis]) -> None:
    """Label a size's elements after the columns, if all that use the size agree."""
    axes = [axis for use in uses if use.axis and (axis := use.labels(draft))]
    named = [axis.labels for axis in axes if axis.source != "index"]
    named = [names for names in named if not is_numbering(names)] or named
    if not named or len(set(named[0])) < len(named[0]):
        return
    if all(names == named[0] or [*map(words, names)] == [*map(words, named[0])] for names in named):
        draft.labels[size] = path_labels([(name,) for name in named[0]])
    for use in uses:
        if not use.axis and is_numbering(_names(draft, use)) and not is_numbering(named[0]):
            draft.add_coding(use.name, f"by position, as {shown_all(named[0])}")
