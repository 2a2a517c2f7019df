"""Coding labels as 1..J, and counting J."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stanmagic.data.draft import Draft
from stanmagic.data.grouping.indexes import group_size
from stanmagic.data.grouping.integers import count_integers
from stanmagic.data.grouping.known import coded_as, decoded
from stanmagic.data.grouping.lookup import Grouping, place_by_group
from stanmagic.data.labels import Path, look_alikes, natural_key, path_labels, recode
from stanmagic.data.readings import Label
from stanmagic.data.sources.given import Given
from stanmagic.data.stan_arithmetic import evaluate, plain_name
from stanmagic.data.wording import LISTED, counted, listing, option, shown_all
from stanmagic.errors import DataError

MOST_GROUPS = 10_000_000


def code_groups(draft: Draft, nested: dict[str, Grouping]) -> None:
    """Code each size's index variables, then put its group-level values in the same order."""
    raw = dict(draft.given)  # Before a group-level index is cut down to one row for each group.
    for size, keys in draft.keys.items():
        grouping = nested.get(size)
        if keys[0][0] not in draft.levels:
            with draft.working_on(size):
                grouping = _code_size(draft, size, [key[0] for key in keys], raw)
        if grouping is not None:
            draft.labels[size] = grouping.labels
        _place_all(draft, size, grouping)
    for variable, given in draft.supplied():
        if variable.name in draft.labelled and variable.name not in draft.paths:
            with draft.working_on(variable.name):
                _code_alone(draft, variable.name, given)
    _count_plain_integers(draft)


def _count_plain_integers(draft: Draft) -> None:
    indexes: dict[str, list[str]] = {}
    for variable, _ in draft.supplied():
        if (size := group_size(draft, variable)) and size not in draft.keys:
            indexes.setdefault(size, []).append(variable.name)
    for size, names in indexes.items():
        with draft.working_on(size):
            count_integers(draft, size, names)


def _place_all(draft: Draft, size: str, grouping: Grouping | None) -> None:
    for variable, given in draft.supplied():
        if variable.leading != size or variable.name in draft.paths:
            continue
        with draft.working_on(variable.name):
            if grouping is not None:
                draft.given[variable.name] = place_by_group(draft, variable, given, grouping)
            elif given.index is not None:
                draft.discard(variable.name)  # Its groups failed, and that is reported.


def _code_size(draft: Draft, size: str, names: list[str], raw: dict[str, Given]) -> Grouping | None:
    # An index that is left out, as an empty one may be, has no say in the groups.
    present = [name for name in names if name in draft.given]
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
    givens = {name: draft.given[name] for name in present}
    for name in present:
        draft.discard(name)  # Until coded, so that a failure here is not reported again as text.
    known = {given.paths for given in givens.values() if given.paths is not None}
    origins = listing([given.origin for given in givens.values()])
    if len(known) > 1:
        raise DataError(f"{origins} were bound apart, with different groups. Bind them together.")
    if known:
        paths = list(known.pop())
        coded = _in_known_groups(draft, givens, paths)
    else:
        _check_all_labels(draft, givens)
        labels = ordered_labels(draft, list(givens.values()))
        paths = [(label,) for label in labels]
        coded = {name: _as_codes(given, labels) for name, given in givens.items()}
    labels = path_labels(paths)
    for name, given in coded.items():
        draft.failed.discard(name)
        _store_codes(draft, name, given, paths, labels)
    draft.counts[size] = (len(paths), f"{counted(len(paths), 'group')} in {origins}")
    return Grouping(size, paths, labels, keys, is_coded=True)


def _in_known_groups(draft: Draft, givens: dict[str, Given], paths: list[Path]) -> dict[str, Given]:
    """Plain integers beside them are codes, unless the groups' own labels are other integers."""
    if any(isinstance(path[-1], int) and path != (code,) for code, path in enumerate(paths, 1)):
        _check_all_labels(draft, givens)
    return {
        name: coded_as(tuple(paths), given) if name in draft.labelled and not given.paths else given
        for name, given in givens.items()
    }


def _check_all_labels(draft: Draft, givens: dict[str, Given]) -> None:
    """Integers beside labels could be codes or more labels."""
    coded = next(name for name in givens if name in draft.labelled)
    for name, given in givens.items():
        if name not in draft.labelled and given.data.size:
            raise DataError(
                f"{coded} holds labels but {name} holds numbers, and they share these groups. "
                f"Give {name} as labels too; if its numbers are labels, add "
                f"{option('groups', given.column or name)}."
            )


def ordered_labels(draft: Draft, givens: Sequence[Given]) -> list[Label]:
    """The groups of one or more columns: in their categories' order, or else in natural order."""
    seen = {label for given in givens for label in given.distinct[1]}
    origins = listing([given.origin for given in givens])
    orders = sorted({g.categories for g in givens if g.categories is not None}, key=len)
    labels = sorted(seen.union(*orders), key=natural_key)
    if orders and len(orders[-1]) == len(labels) and all(_within(o, orders[-1]) for o in orders):
        labels = list(orders[-1])
    elif any(given.ordered for given in givens) or not all(_within(o, labels) for o in orders):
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


def _within(part: Sequence[Label], whole: Sequence[Label]) -> bool:
    members = set(part)
    return [label for label in whole if label in members] == list(part)


def _as_codes(given: Given, labels: list[Label]) -> Given:
    if given.blank.any():
        raise DataError(f"{given.origin} is missing{given.where(given.blank)}.")
    return replace(given, data=np.asarray(recode(*given.distinct, labels) + 1), categories=None)


def _store_codes(
    draft: Draft, name: str, codes: Given, paths: list[Path], labels: list[Label]
) -> None:
    draft.given[name], draft.paths[name] = codes, paths
    draft.describe(name, coding_words(labels))


def coding_words(labels: Sequence[Label]) -> str:
    pairs = [f"{code} = {label}" for code, label in enumerate(labels[:LISTED], 1)]
    if len(labels) > LISTED:
        pairs[-2:] = ["...", f"{len(labels)} = {labels[-1]}"]
    return ", ".join(pairs)


def _code_alone(draft: Draft, name: str, given: Given) -> None:
    """Labels for an array whose upper bound is a number, an expression or not there."""
    declared = draft.variables[name]
    labels = path_labels(given.paths) if given.paths else ordered_labels(draft, [given])
    if plain_name(declared.type.upper) in (*draft.keys, declared.leading):
        raise DataError(
            f"{given.origin} holds labels ({shown_all(labels)}), but `{declared.text}` takes "
            "positions that are already numbered. Give integers."
        )
    scalars = {v.name: g.data.item() for v, g in draft.supplied() if not v.rank}
    upper = evaluate(declared.type.upper, scalars)
    if isinstance(upper, int) and upper != len(labels):
        raise DataError(
            f"`{declared.text}` has {upper} groups, but {given.origin} has {len(labels)}: "
            f"{shown_all(labels)}. Correct the labels, or list all {upper} in a pd.Categorical."
        )
    paths = list(given.paths or [(label,) for label in labels])
    coded = given if given.paths else _as_codes(given, labels)
    _store_codes(draft, name, coded, paths, path_labels(paths))
