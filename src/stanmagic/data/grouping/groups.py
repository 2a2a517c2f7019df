"""Codes labels as 1..J, and counts J."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stanmagic.data.draft import BindingDraft
from stanmagic.data.grouping.indexes import group_size
from stanmagic.data.grouping.integers import count_integers
from stanmagic.data.grouping.known import coded_as, decoded
from stanmagic.data.grouping.lookup import Grouping, place_by_group
from stanmagic.data.labels import Path, look_alikes, natural_key, path_labels, recode
from stanmagic.data.readings import Label
from stanmagic.data.sources.supplied import Supplied
from stanmagic.data.stan_arithmetic import evaluate, plain_name
from stanmagic.data.wording import LISTED, counted, listing, option, shown_all
from stanmagic.errors import DataError

MOST_GROUPS = 10_000_000


def code_groups(draft: BindingDraft, nested: dict[str, Grouping]) -> None:
    """Code each size's index variables, then put its group-level values in the same order."""
    raw = dict(draft.supplied)  # Before a group-level index is cut down to one row for each group.
    for size, keys in draft.group_keys.items():
        grouping = nested.get(size)
        if keys[0][0] not in draft.levels:
            with draft.working_on(size):
                grouping = _code_size(draft, size, [key[0] for key in keys], raw)
        if grouping is not None:
            draft.labels[size] = grouping.labels
        _place_all(draft, size, grouping)
    for variable, supplied in draft.supplied_variables():
        if variable.name in draft.labelled and variable.name not in draft.paths:
            with draft.working_on(variable.name):
                _code_alone(draft, variable.name, supplied)
    _count_plain_integers(draft)


def _count_plain_integers(draft: BindingDraft) -> None:
    indexes: dict[str, list[str]] = {}
    for variable, _ in draft.supplied_variables():
        if (size := group_size(draft, variable)) and size not in draft.group_keys:
            indexes.setdefault(size, []).append(variable.name)
    for size, names in indexes.items():
        with draft.working_on(size):
            count_integers(draft, size, names)


def _place_all(draft: BindingDraft, size: str, grouping: Grouping | None) -> None:
    """Put each group-level variable of a size in the order of its groups."""
    for variable, supplied in draft.supplied_along(size):
        if variable.name in draft.paths:
            continue
        with draft.working_on(variable.name):
            if grouping is not None:
                draft.supplied[variable.name] = place_by_group(draft, variable, supplied, grouping)
            elif supplied.index is not None:
                draft.discard(variable.name)  # Its groups failed, and that is reported.


def _code_size(
    draft: BindingDraft, size: str, names: list[str], raw: dict[str, Supplied]
) -> Grouping | None:
    """Code the indexes that share a size. Return its groups, or None if they are not known."""
    # An index that is left out, as an empty one may be, has no say in the groups.
    present = [name for name in names if name in draft.supplied]
    if not present or draft.failed & {size, *names}:
        for name in draft.labelled.intersection(names):
            draft.discard(name)
        return None
    keys = {name: decoded(raw[name]) for name in present}
    if not draft.labelled.intersection(present):
        count = count_integers(draft, size, present)
        if count is None or count > MOST_GROUPS:
            return None
        numbers: list[Label] = list(range(1, count + 1))
        return Grouping(size, [(number,) for number in numbers], numbers, keys, is_coded=False)
    indexes = {name: draft.supplied[name] for name in present}
    for name in present:
        draft.discard(name)  # Until coded, so that a failure here is not reported again as text.
    known = {supplied.paths for supplied in indexes.values() if supplied.paths is not None}
    origins = listing([supplied.origin for supplied in indexes.values()])
    if len(known) > 1:
        raise DataError(f"{origins} were bound apart, with different groups. Bind them together.")
    if known:
        paths = list(known.pop())
        coded = _in_known_groups(draft, indexes, paths)
    else:
        _check_all_labels(draft, indexes)
        labels = ordered_labels(draft, list(indexes.values()))
        paths = [(label,) for label in labels]
        coded = {name: _as_codes(draft, name, s, labels) for name, s in indexes.items()}
    labels = path_labels(paths)
    for name, supplied in coded.items():
        draft.failed.discard(name)
        _store_codes(draft, name, supplied, paths, labels)
    draft.counts[size] = (len(paths), f"{counted(len(paths), 'group')} in {origins}")
    return Grouping(size, paths, labels, keys, is_coded=True)


def _in_known_groups(
    draft: BindingDraft, indexes: dict[str, Supplied], paths: list[Path]
) -> dict[str, Supplied]:
    """Return the indexes as codes for groups that were numbered before.

    Plain integers are taken as codes already, unless the groups' own labels are other integers.
    """
    if any(isinstance(path[-1], int) and path != (code,) for code, path in enumerate(paths, 1)):
        _check_all_labels(draft, indexes)
    return {
        name: coded_as(tuple(paths), supplied)
        if name in draft.labelled and not supplied.paths
        else supplied
        for name, supplied in indexes.items()
    }


def _check_all_labels(draft: BindingDraft, indexes: dict[str, Supplied]) -> None:
    """Raise if some indexes hold labels and others integers, which could be codes or labels."""
    coded = next(name for name in indexes if name in draft.labelled)
    for name, supplied in indexes.items():
        if name not in draft.labelled and supplied.data.size:
            raise DataError(
                f"{coded} holds labels but {name} holds numbers, and they share these groups. "
                f"Give {name} as labels too; if its numbers are labels, add "
                f"{option('groups', supplied.column or name)}."
            )


def ordered_labels(draft: BindingDraft, columns: Sequence[Supplied]) -> list[Label]:
    """Return the columns' labels: in their categories' order, or else in natural order."""
    seen = {label for column in columns for label in column.distinct[1]}
    origins = listing([column.origin for column in columns])
    orders = sorted({g.categories for g in columns if g.categories is not None}, key=len)
    labels = sorted(seen.union(*orders), key=natural_key)
    if (
        orders
        and len(orders[-1]) == len(labels)
        and all(_is_subsequence(o, orders[-1]) for o in orders)
    ):
        labels = list(orders[-1])
    elif any(column.ordered for column in columns) or not all(
        _is_subsequence(o, labels) for o in orders
    ):
        raise DataError(
            f"{origins} share these groups, but their categories differ. Give them the same "
            "categories, in the same order."
        )
    for alike in look_alikes(labels)[:LISTED]:
        draft.note(
            f"In {origins}, {shown_all(alike)} look alike but are kept as separate groups. If "
            "they are one group, spell them the same way."
        )
    if unused := [label for label in labels if label not in seen]:
        draft.note(f"In {origins}, no row has {shown_all(unused)}. Unused categories are kept.")
    return labels


def _is_subsequence(part: Sequence[Label], whole: Sequence[Label]) -> bool:
    """Return whether `part` is in `whole`, in the same order."""
    members = set(part)
    return [label for label in whole if label in members] == list(part)


def _as_codes(draft: BindingDraft, name: str, supplied: Supplied, labels: list[Label]) -> Supplied:
    if supplied.blank.any() and name not in draft.gaps:
        raise DataError(f"{supplied.origin} is missing{supplied.where(supplied.blank)}.")
    codes = np.asarray(recode(*supplied.distinct, labels) + 1)
    return replace(supplied, data=codes, categories=None).blanked(supplied.blank)


def _store_codes(
    draft: BindingDraft, name: str, codes: Supplied, paths: list[Path], labels: list[Label]
) -> None:
    draft.supplied[name], draft.paths[name] = codes, paths
    draft.add_coding(name, coding_words(labels))


def coding_words(labels: Sequence[Label]) -> str:
    """Write what the codes stand for, as in "1 = a, 2 = b"."""
    pairs = [f"{code} = {label}" for code, label in enumerate(labels[:LISTED], 1)]
    if len(labels) > LISTED:
        pairs[-2:] = ["...", f"{len(labels)} = {labels[-1]}"]
    return ", ".join(pairs)


def _code_alone(draft: BindingDraft, name: str, supplied: Supplied) -> None:
    """Code the labels of an array whose upper bound is a number, an expression or absent."""
    declared = draft.variables[name]
    labels = path_labels(supplied.paths) if supplied.paths else ordered_labels(draft, [supplied])
    if plain_name(declared.type.upper) in (*draft.group_keys, declared.leading):
        raise DataError(
            f"{supplied.origin} holds labels ({shown_all(labels)}), but `{declared.text}` takes "
            "positions that are already numbered. Give integers."
        )
    scalars = {v.name: g.data.item() for v, g in draft.supplied_variables() if not v.rank}
    upper = evaluate(declared.type.upper, scalars)
    if isinstance(upper, int) and upper != len(labels):
        raise DataError(
            f"`{declared.text}` has {upper} groups, but {supplied.origin} has {len(labels)}: "
            f"{shown_all(labels)}. Correct the labels, or list all {upper} in a pd.Categorical."
        )
    paths = list(supplied.paths or [(label,) for label in labels])
    coded = supplied if supplied.paths else _as_codes(draft, name, supplied, labels)
    _store_codes(draft, name, coded, paths, path_labels(paths))
