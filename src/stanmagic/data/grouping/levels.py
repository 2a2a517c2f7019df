"""Nested levels: N, J_1..J_k and index_1..index_k from a column for each level."""

from collections.abc import Sequence
from dataclasses import replace

from stanmagic.data.draft import BindingDraft
from stanmagic.data.grouping.groups import coding_words, ordered_labels
from stanmagic.data.grouping.lookup import Grouping
from stanmagic.data.labels import Array, Path, nest, path_labels, recode
from stanmagic.data.readings import Columns
from stanmagic.data.sources.collection import Sources
from stanmagic.data.sources.matching import named_columns
from stanmagic.data.sources.supplied import Supplied, from_column
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.variables import Variable
from stanmagic.data.wording import counted, listing
from stanmagic.errors import DataError
from stanmagic.lang import StanType


def index_names(levels: Sequence[str]) -> list[str]:
    return [f"index_{number}" for number in range(1, len(levels) + 1)]


def _level_size(draft: BindingDraft, number: int) -> str:
    index = draft.variables.get(f"index_{number}")
    return (plain_name(index.type.upper) if index else None) or f"J_{number}"


def add_levels(draft: BindingDraft, levels: Sequence[str], sources: Sources) -> None:
    """Add a stand-in variable for each level's column, so that it is checked as rows are."""
    with draft.working_on("levels"):
        last = _last_index(draft, levels)
        tables = [g.table for g in named_columns(levels[-1], sources) if g.table is not None]
        for level in levels[:-1]:
            named_columns(level, sources)
        tables = [table for table in tables if all(level in table for level in levels)]
        if not tables:
            raise DataError(f"{listing(levels)} are not in one dataframe. Merge the dataframes.")
        homes = [supplied.table for _, supplied in draft.supplied_along(last.leading)]
        table = max(tables, key=lambda table: (table in homes, len(table)))
        level_columns = [from_column(table, level) for level in levels]
        for number, (level, supplied) in enumerate(zip(levels, level_columns, strict=True), 1):
            if supplied.data.ndim > 1:
                raise DataError(
                    f"{supplied.origin} holds lists. A level has one label for each row."
                )
            name = f"level {level}"
            draft.variables[name] = Variable(name, StanType("int", last.type.shape), name)
            draft.supplied[name] = supplied
            draft.levels.append(name)
            draft.group_keys[_level_size(draft, number)] = [tuple(draft.levels)]
    if "levels" in draft.failed:
        _abandon(draft)


def _abandon(draft: BindingDraft) -> None:
    """Mark as failed all that the levels would have supplied, so that it is not reported too."""
    draft.failed |= {name for name in draft.variables if name.startswith(("index_", "J_"))}
    for variable, _ in draft.supplied_variables():
        if variable.leading in draft.failed:
            draft.discard(variable.name)


def _last_index(draft: BindingDraft, levels: Sequence[str]) -> Variable:
    """Return the index of the innermost level, or raise if the declarations do not fit."""
    count = len(levels)
    if len(set(levels)) < count:
        raise DataError(f"{listing(levels)} names a column twice. Name each level once.")
    last = draft.variables.get(f"index_{count}")
    if (
        last
        and last.is_int_array
        and last.rank == 1
        and f"index_{count + 1}" not in draft.variables
    ):
        return last
    wanted = [f"array[J_{at + 1}] int index_{at};" for at in range(1, count)]
    declared = [name for name in draft.variables if name.startswith("index_")]
    raise DataError(
        f"for {counted(count, 'level')} ({', '.join(levels)}) the data block needs "
        f"`{' '.join([*wanted, f'array[N] int index_{count};'])}`, but it declares "
        f"{listing(declared) or 'no such index'}. Groups that are not nested need no levels: "
        "declare array[N] int<lower=1, upper=J> with the column's name."
    )


def code_levels(draft: BindingDraft) -> dict[str, Grouping]:
    """Code each level within the one above it, and return the groups of each by size."""
    if draft.failed.intersection(draft.levels):
        _abandon(draft)
        return {}
    groupings: dict[str, Grouping] = {}
    paths: list[Path]
    level_columns = [draft.supplied[name] for name in draft.levels]
    for number, supplied in enumerate(level_columns, 1):
        if number == 1:
            labels = ordered_labels(draft, [supplied])
            codes, paths = recode(*supplied.distinct, labels), [(label,) for label in labels]
        else:
            labels = _inner_labels(draft, supplied)
            codes, inner, parents = nest(codes, paths, recode(*supplied.distinct, labels), labels)
            above = groupings[_level_size(draft, number - 1)]
            origin = f'the "{level_columns[number - 2].column}" of each "{supplied.column}"'
            _store(
                draft,
                f"index_{number - 1}",
                Supplied(parents, origin),
                above,
                level_columns[:number],
            )
            paths = inner
        size = _level_size(draft, number)
        keys = {f"index_{number}": tuple(level_columns[:number])}
        grouping = groupings[size] = Grouping(size, paths, path_labels(paths), keys, is_coded=True)
        draft.counts[size] = (len(paths), f"{counted(len(paths), 'group')} in {supplied.origin}")
        _share_codes(draft, grouping, codes, level_columns[:number])
    if level_columns:
        _store(
            draft,
            f"index_{len(level_columns)}",
            replace(supplied, data=codes),
            grouping,
            level_columns,
        )
    return groupings


def _inner_labels(draft: BindingDraft, supplied: Supplied) -> list[str | int]:
    """Return an inner level's labels, without unused categories, which have no parent."""
    if supplied.categories is not None:
        seen = set(supplied.distinct[1])
        supplied = replace(supplied, categories=tuple(c for c in supplied.categories if c in seen))
    return ordered_labels(draft, [supplied])


def _store(
    draft: BindingDraft, name: str, codes: Supplied, grouping: Grouping, used: list[Supplied]
) -> None:
    """Give a declared index these codes, which count from 0, made from the columns `used`."""
    if name not in draft.variables:
        return
    columns = tuple(column for supplied in used for column in supplied.columns)
    draft.supplied[name] = replace(
        codes, data=codes.data + 1, columns=columns, reading=Columns(columns), categories=None
    )
    draft.paths[name] = grouping.paths
    draft.add_coding(name, coding_words(grouping.labels))


def _share_codes(
    draft: BindingDraft, grouping: Grouping, codes: Array, used: list[Supplied]
) -> None:
    """Give a level's codes to any other index of its column, as in `int<upper=J_1> day`."""
    level = used[-1]
    for variable in draft.bounded_by(grouping.size):
        supplied = draft.supplied.get(variable.name)
        is_same = supplied and supplied.column == level.column and supplied.table is level.table
        if supplied and is_same and variable.leading not in draft.group_keys:
            _store(draft, variable.name, replace(supplied, data=codes), grouping, used)
