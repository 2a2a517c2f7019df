"""Decides which integer arrays hold labels, and which sizes count groups."""

from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from stanmagic.data.draft import BindingDraft
from stanmagic.data.labels import NUMBER, natural_key
from stanmagic.data.sources.collection import Sources
from stanmagic.data.sources.supplied import Supplied
from stanmagic.data.stan_arithmetic import evaluate, plain_name
from stanmagic.data.variables import Variable
from stanmagic.data.wording import in_expression, option, shown, shown_all
from stanmagic.errors import DataError, did_you_mean

MOST_SPELLED_OUT = 12


def group_size(draft: BindingDraft, variable: Variable) -> str | None:
    """Return the size that counts an index's groups, or None.

    That is J for `array[N] int<lower=1, upper=J>`, and J_2 for an unbounded index_2.
    """
    if not _can_hold_codes(draft, variable):
        return None
    size = plain_name(variable.type.upper)
    if variable.type.upper is None and variable.name.startswith("index_"):
        size = "J_" + variable.name.removeprefix("index_")
    return size if draft.is_size(size) and size != variable.leading else None


def _can_hold_codes(draft: BindingDraft, variable: Variable) -> bool:
    """Return whether a variable could hold codes from 1. A count or a yes/no outcome cannot."""
    outcome = draft.outcomes.get(variable.name, "category")
    return (
        variable.is_int_array
        and (variable.type.lower is None or evaluate(variable.type.lower, {}) == 1)
        and evaluate(variable.type.upper, {}) != 1
        and outcome in ("category", "ordinal")
    )


def _is_index_declared_from_zero(
    draft: BindingDraft, variable: Variable, supplied: Supplied
) -> bool:
    """Return whether labels were supplied for an `int<lower=0, upper=J>`.

    That is a common way to declare an index, and text can mean nothing else.
    """
    return (
        variable.is_int_array
        and variable.name not in draft.outcomes
        and evaluate(variable.type.lower, {}) == 0
        and draft.is_size(plain_name(variable.type.upper))
        and (not supplied.is_numeric or supplied.paths is not None)
    )


def find_indexes(draft: BindingDraft, groups: Sequence[str], sources: Sources) -> None:
    """Fill `draft.labelled` and `draft.group_keys`, with each size after those it depends on."""
    for name in groups:
        _mark_as_labels(draft, name, sources)
    indexes: dict[str, list[Variable]] = {}
    for variable, supplied in draft.supplied_variables():
        if not variable.is_int_array or variable.name in draft.levels:
            continue
        if _is_index_declared_from_zero(draft, variable, supplied) and (
            supplied.paths or not _is_mostly_numbers(supplied)
        ):
            from_one = replace(variable.type.lower, value="1", text="1")  # type: ignore[type-var]
            variable = replace(variable, type=replace(variable.type, lower=from_one))
            draft.variables[variable.name] = variable
        with draft.working_on(variable.name):
            if variable.name not in draft.labelled and _holds_labels(draft, variable, supplied):
                draft.labelled.add(variable.name)
    for variable in draft.variables.values():
        if (size := group_size(draft, variable)) and size not in draft.group_keys:
            indexes.setdefault(size, []).append(variable)
    for size, variables in indexes.items():
        if any(_names_groups(draft, variable, size, sources) for variable in variables):
            draft.group_keys[size] = [(variable.name,) for variable in variables]
    _sort_sizes(draft)


def _sort_sizes(draft: BindingDraft) -> None:
    above = {
        size: [draft.variables[key[0]].leading for key in keys]
        for size, keys in draft.group_keys.items()
    }
    try:
        order = list(TopologicalSorter(above).static_order())
    except CycleError as error:
        # Arrays that point at each other's elements hold positions, not groups.
        for size in error.args[1]:
            draft.group_keys.pop(size, None)
        _sort_sizes(draft)
    else:
        draft.group_keys = {
            size: draft.group_keys[size] for size in order if size in draft.group_keys
        }


def _mark_as_labels(draft: BindingDraft, name: str, sources: Sources) -> None:
    """Mark the variable or column that `groups=` names as labels, or report why it cannot be."""
    named = [v for v, supplied in draft.supplied_variables() if name in (v.name, supplied.column)]
    codable = [variable for variable in named if _can_hold_codes(draft, variable)]
    indexes = [variable for variable in codable if group_size(draft, variable)]
    draft.labelled |= {variable.name for variable in indexes or codable}
    if codable or name in draft.failed or (name in draft.variables and name not in draft.supplied):
        return
    if named:
        problem = (
            f"{name} cannot be coded 1, 2, 3, ..., because it goes to `{named[0].text}`. "
            "Groups need a declaration such as array[N] int<lower=1, upper=J>."
        )
    elif name in sources.column_names:
        problem = (
            f'column "{name}" does not go to any integer array. Say which variable takes it: '
            f'VAR={in_expression(name)} (in Python, columns={{"VAR": "{name}"}}).'
        )
    else:
        hint = did_you_mean(name, [*sources.column_names, *draft.variables])
        problem = f'there is no column or variable "{name}".{hint}'
    draft.report("groups", problem)


def _holds_labels(draft: BindingDraft, variable: Variable, supplied: Supplied) -> bool:
    """Return whether the values are labels to code. Raise if the user must say what they mean."""
    is_ordinal = draft.outcomes.get(variable.name) == "ordinal"
    can_be_coded = _can_hold_codes(draft, variable)
    if supplied.paths is not None:
        return can_be_coded
    if supplied.is_numeric:
        if supplied.categories is None or not can_be_coded or (is_ordinal and not supplied.ordered):
            return False
        if group_size(draft, variable) or supplied.categories == _one_to(len(supplied.categories)):
            return True
        raise DataError(
            f"{supplied.origin} is categorical, with the numbers {shown_all(supplied.categories)} "
            f"as its categories. If they are labels, add {option('groups', variable.name)}. To use "
            "them as they are, convert the column with .astype(int)."
        )
    if _is_mostly_numbers(supplied) and not (group_size(draft, variable) or supplied.categories):
        return False  # Refused later, as numbers held as text.
    if not can_be_coded:
        is_binary = evaluate(variable.type.upper, {}) == 1
        if is_binary or draft.outcomes.get(variable.name) == "binary":
            raise DataError(_ask_which_is_one(variable, supplied))
        return False
    if is_ordinal and not supplied.ordered:
        raise DataError(_ask_for_order(variable, supplied))
    return True


def _one_to(count: int) -> tuple[int, ...]:
    return tuple(range(1, count + 1))


def _is_mostly_numbers(supplied: Supplied) -> bool:
    codes, labels = supplied.distinct
    numbers = np.array([bool(NUMBER.fullmatch(str(label).replace(",", ""))) for label in labels])
    return bool(labels) and bool(numbers[codes[codes >= 0]].mean() >= 0.5)


def _spellings(variable: Variable, supplied: Supplied) -> tuple[str, str]:
    """Return how the magic's line and Python each refer to these values."""
    if supplied.column is None:
        text = f"({supplied.expression})" if supplied.expression else variable.name
        return text, text
    return in_expression(supplied.column), f"df[{shown(supplied.column)}]"


def _ask_which_is_one(variable: Variable, supplied: Supplied) -> str:
    labels = sorted(supplied.distinct[1], key=natural_key)
    magic, python = _spellings(variable, supplied)
    name, example = variable.name, shown(labels[-1])
    return (
        f"it takes 0 or 1, but {supplied.origin} holds {shown_all(labels)}. Say which counts as 1: "
        f'{name}=({magic}=={example}) (in Python, {{"{name}": {python} == {example}}}).'
    )


def _ask_for_order(variable: Variable, supplied: Supplied) -> str:
    labels = sorted(supplied.distinct[1], key=natural_key)
    magic, python = _spellings(variable, supplied)
    name = variable.name
    kinds = ",".join(map(shown, labels[:MOST_SPELLED_OUT]))
    return (
        f"it is an ordinal outcome, but nothing says in what order the labels of {supplied.origin} "
        f"come. List them from lowest to highest: {name}=pd.Categorical({magic},[{kinds}],"
        f'ordered=True) (in Python, {{"{name}": pd.Categorical({python}, [{kinds}], '
        "ordered=True)})."
    )


def _names_groups(draft: BindingDraft, index: Variable, size: str, sources: Sources) -> bool:
    """Return whether the array names groups. Plain integers in a dict may be mere positions."""
    supplied = draft.supplied.get(index.name)
    if supplied is None or supplied.table is not None or index.name in draft.labelled:
        return True
    group_level = [other for _, other in draft.supplied_along(size)]
    row_tables = {other.table for _, other in draft.supplied_along(index.leading)} - {None}
    return (
        any(index.name in table for table in sources.tables)
        or any(other.table in row_tables for other in group_level)
        or any(_is_indexed_by_code(other) for other in group_level)
        or any(_same_rows(supplied, other) for other in group_level)
    )


def _same_rows(first: Supplied, other: Supplied) -> bool:
    return first.index is not None and other.index is not None and first.index.equals(other.index)


def _is_indexed_by_code(supplied: Supplied) -> bool:
    """Return whether it is a Series indexed 1..J out of order, where position would mislead."""
    if (
        supplied.table is not None
        or supplied.index is None
        or supplied.index.is_monotonic_increasing
    ):
        return False
    return set(supplied.index) == set(_one_to(len(supplied.index)))
