"""Nested levels: N, J_1..J_k and index_1..index_k from a column for each level."""

from collections.abc import Sequence
from dataclasses import replace

from stanmagic.data.draft import Draft
from stanmagic.data.grouping.groups import coding_words, ordered_labels
from stanmagic.data.grouping.lookup import Grouping
from stanmagic.data.labels import Array, Path, nest, path_labels, recode
from stanmagic.data.readings import Columns
from stanmagic.data.sources.collection import Sources
from stanmagic.data.sources.given import Given, from_column
from stanmagic.data.sources.matching import named_columns
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.variables import Variable
from stanmagic.data.wording import counted, listing
from stanmagic.errors import DataError
from stanmagic.lang import StanType


def index_names(levels: Sequence[str]) -> list[str]:
    return [f"index_{number}" for number in range(1, len(levels) + 1)]


def _level_size(draft: Draft, number: int) -> str:
    index = draft.variables.get(f"index_{number}")
    return (plain_name(index.type.upper) if index else None) or f"J_{number}"


def add_levels(draft: Draft, levels: Sequence[str], sources: Sources) -> None:
    """Add a stand-in variable for each level's column, so that it is checked as rows are."""
    with draft.working_on("levels"):
        last = _last_index(draft, levels)
        tables = [g.table for g in named_columns(levels[-1], sources) if g.table is not None]
        for level in levels[:-1]:
            named_columns(level, sources)
        tables = [table for table in tables if all(level in table for level in levels)]
        if not tables:
            raise DataError(f"{listing(levels)} are not in one dataframe. Merge the dataframes.")
        homes = [given.table for v, given in draft.supplied() if v.leading == last.leading]
        table = max(tables, key=lambda table: (table in homes, len(table)))
        givens = [from_column(table, level) for level in levels]
        for number, (level, given) in enumerate(zip(levels, givens, strict=True), 1):
            if given.data.ndim > 1:
                raise DataError(f"{given.origin} holds lists. A level has one label for each row.")
            name = f"level {level}"
            draft.variables[name] = Variable(name, StanType("int", last.type.shape), name)
            draft.given[name] = given
            draft.levels.append(name)
            draft.keys[_level_size(draft, number)] = [tuple(draft.levels)]
    if "levels" in draft.failed:
        _abandon(draft)


def _abandon(draft: Draft) -> None:
    """Keep quiet about all that the levels would have supplied."""
    draft.failed |= {name for name in draft.variables if name.startswith(("index_", "J_"))}
    for variable, _ in draft.supplied():
        if variable.leading in draft.failed:
            draft.discard(variable.name)


def _last_index(draft: Draft, levels: Sequence[str]) -> Variable:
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


def code_levels(draft: Draft) -> dict[str, Grouping]:
    if draft.failed.intersection(draft.levels):
        _abandon(draft)
        return {}
    groupings: dict[str, Grouping] = {}
    paths: list[Path]
    givens = [draft.given[name] for name in draft.levels]
    for number, given in enumerate(givens, 1):
        if number == 1:
            labels = ordered_labels(draft, [given])
            codes, paths = recode(*given.distinct, labels), [(label,) for label in labels]
        else:
            labels = _inner_labels(draft, given)
            codes, inner, parents = nest(codes, paths, recode(*given.distinct, labels), labels)
            above = groupings[_level_size(draft, number - 1)]
            origin = f'the "{givens[number - 2].column}" of each "{given.column}"'
            _store(draft, f"index_{number - 1}", Given(parents, origin), above, givens[:number])
            paths = inner
        size = _level_size(draft, number)
        keys = {f"index_{number}": tuple(givens[:number])}
        grouping = groupings[size] = Grouping(size, paths, path_labels(paths), keys, is_coded=True)
        draft.counts[size] = (len(paths), f"{counted(len(paths), 'group')} in {given.origin}")
        _share_codes(draft, grouping, codes, givens[:number])
    if givens:
        _store(draft, f"index_{len(givens)}", replace(given, data=codes), grouping, givens)
    return groupings


def _inner_labels(draft: Draft, given: Given) -> list[str | int]:
    """An unused category has no parent, so an inner level cannot keep it."""
    if given.categories is not None:
        seen = set(given.distinct[1])
        given = replace(given, categories=tuple(c for c in given.categories if c in seen))
    return ordered_labels(draft, [given])


def _store(draft: Draft, name: str, codes: Given, grouping: Grouping, used: list[Given]) -> None:
    if name not in draft.variables:
        return
    columns = tuple(column for given in used for column in given.columns)
    draft.given[name] = replace(
        codes, data=codes.data + 1, columns=columns, reading=Columns(columns), categories=None
    )
    draft.paths[name] = grouping.paths
    draft.describe(name, coding_words(grouping.labels))


def _share_codes(draft: Draft, grouping: Grouping, codes: Array, used: list[Given]) -> None:
    """`array[N] int<upper=J_1> day` beside the levels gets the level's own codes."""
    level = used[-1]
    for variable in draft.bounded_by(grouping.size):
        given = draft.given.get(variable.name)
        is_same = given and given.column == level.column and given.table is level.table
        if given and is_same and variable.leading not in draft.keys:
            _store(draft, variable.name, replace(given, data=codes), grouping, used)
