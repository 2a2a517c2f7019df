"""Finding what the user supplied for each declared name."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from stanmagic.data.draft import Draft
from stanmagic.data.readings import Unrepeatable
from stanmagic.data.sources.collection import Entries, Sources
from stanmagic.data.sources.frames import Table, loose
from stanmagic.data.sources.given import Axis, Given, from_column, from_columns, from_value
from stanmagic.data.sources.python_expressions import Expression
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.variables import Variable, flatten, split
from stanmagic.data.wording import (
    counted,
    in_expression,
    listing,
    misread_file,
    shape_words,
    shown,
    shown_all,
)
from stanmagic.errors import DataError, did_you_mean
from stanmagic.lang import Declaration


def match_names(
    draft: Draft,
    declarations: Sequence[Declaration],
    sources: Sources,
    columns: Mapping[str, str | Sequence[str]],
    expressions: Mapping[str, str],
) -> None:
    """Fill `draft.given`. VAR=EXPR comes first, then `columns`, entries, and a column by name."""
    readings: dict[str, list[Given]] = {}
    for declaration in declarations:
        name = declaration.name
        with draft.working_on(name):
            if declaration.type.base == "tuple":
                _match_tuple(draft, declaration, sources, expressions.get(name))
            elif name in expressions:
                readings[name] = _from_expression(expressions[name], sources, draft)
            elif name in columns:
                readings[name] = named_columns(columns[name], sources)
            else:
                readings[name] = _from_entries(name, sources) or _by_name(draft, name, sources)
                if not readings[name] and declaration.former_name:
                    readings[name] = _by_former_name(declaration.former_name, sources)
    draft.failed |= {name for name in draft.variables if name.split(".")[0] in draft.failed}
    # Indexes first: the frame that repeats their labels is the one whose rows the others share.
    for name in sorted(readings, key=lambda name: not _is_index(draft.variables[name])):
        if candidates := readings[name]:
            with draft.working_on(name):
                variable = draft.variables[name]
                chosen = _choose(draft, variable, candidates, readings)
                readings[name] = [chosen]
                chosen = _with_reading(name, _with_frame_named(chosen, sources), sources)
                draft.given[name] = with_declared_rank(variable, chosen)
    _forget_shared_names(draft, sources)
    _note_unused_entries(draft, sources)


def _forget_shared_names(draft: Draft, sources: Sources) -> None:
    """New rows have one column x, which cannot stand for both pre.x and post.x."""
    earlier = [table for each in sources.earlier for table in each.tables.values()]
    supplied = [
        (v, g) for v, g in draft.supplied() if g.reading and g.table not in (None, *earlier)
    ]
    owners: dict[tuple[str | None, str], Table] = {}
    for variable, given in sorted(supplied, key=lambda pair: pair[1].table not in sources.tables):
        table = given.table
        assert table is not None
        homes = () if table in sources.tables else sources.tables
        for column in given.columns:
            first = next((home for home in homes if column in home), table)
            owner = owners.setdefault((variable.leading, column), first)
            if owner is not table and column in table and not _has_same(table, owner, column):
                reason = f'another dataframe has a different column "{column}"'
                draft.given[variable.name] = replace(
                    given, reading=Unrepeatable(reason, given.columns)
                )


def _has_same(table: Table, other: Table, column: str) -> bool:
    places = table.places_of(other.index)
    ours = from_column(table, column)
    return places is not None and is_same(ours.take(places), from_column(other, column))


def _from_expression(text: str, sources: Sources, draft: Draft) -> list[Given]:
    if not isinstance(text, str):
        raise DataError("an expression is text. Give a value in a dict, as a source.")
    readings = Expression(text, sources, draft.note).readings()
    data = readings[0].data
    if readings[0].index is None and data.dtype.kind == "O" and data.ndim < 2 and data.size:
        words = data.tolist()
        if all(word in sources.column_names for word in np.atleast_1d(data)):
            return named_columns(words, sources)  # y="body mass" can only mean the column.
    return readings


def named_columns(names: str | Sequence[str], sources: Sources) -> list[Given]:
    """The column, or the stack of columns, from each table that has them."""
    is_list = not isinstance(names, str) and np.iterable(names)
    wanted = [str(name) for name in names] if is_list else [str(names)]
    if not sources.tables:
        raise DataError(f"there is no dataframe to take {shown_all(wanted)} from. Pass one.")
    for name in wanted:
        if name not in sources.column_names:
            hint = did_you_mean(name, sources.column_names)
            hint = hint or f" The columns are {shown_all([*sources.column_names])}."
            raise DataError(f'there is no column "{name}".{hint}')
    tables = [table for table in sources.tables if all(name in table for name in wanted)]
    if not tables:
        raise DataError(f"{shown_all(wanted)} are not in one dataframe. Merge the dataframes.")
    return [from_columns(t, wanted) if is_list else from_column(t, wanted[0]) for t in tables]


def _from_entries(name: str, sources: Sources) -> list[Given]:
    candidates = [
        from_value(entries.values[name], f'{entries.origin} "{name}"')
        for entries in sources.entries
        if name in entries.values
    ]
    candidates = candidates or [
        each.given(name) for each in sources.earlier if name in each.bound.values
    ]
    if not all(
        is_same(candidates[0], other) and _same_labels(candidates[0], other)
        for other in candidates[1:]
    ):
        origins = listing([given.origin for given in candidates])
        raise DataError(f"it is given twice with different values, as {origins}. Keep one.")
    return candidates[:1]


def _match_tuple(
    draft: Draft, declaration: Declaration, sources: Sources, expression: str | None
) -> None:
    name = declaration.name
    holders = [entries for entries in sources.entries if name in entries.values] or [
        Entries(each.bound.values, "bound data")
        for each in sources.earlier
        if name in each.bound.values
    ]
    if expression is not None:
        value, origin = (
            Expression(expression, sources, draft.note).value(),
            f"expression {expression}",
        )
    elif len(holders) == 1:
        value, origin = holders[0].values[name], f'{holders[0].origin} "{name}"'
    else:
        problem = "it is given twice" if holders else "no value was found"
        raise DataError(f"{problem}. Give `{declaration.text}` once, as a tuple in a dict.")
    members = split(name, declaration.type, value)
    for leaf in flatten(name, declaration.type, declaration.text):
        with draft.working_on(leaf.name):
            given = from_value(members[leaf.name], origin)
            draft.given[leaf.name] = with_declared_rank(leaf, given)


def _by_name(draft: Draft, name: str, sources: Sources) -> list[Given]:
    exact = [from_column(table, name) for table in sources.tables if name in table]
    if not draft.variables[name].rank:
        # A column N that varies is some measurement, not the number of rows.
        is_counted = draft.is_size(name) and (draft.shaped_by(name) or draft.bounded_by(name))
        return [given for given in exact if not is_counted or _is_constant(given)]
    if exact:
        return exact
    containers = [other for other, variable in draft.variables.items() if variable.rank]
    near = [
        (table, column)
        for table in sources.tables
        for column in table.near_names(name)
        if column not in containers
    ]
    spellings = list(dict.fromkeys(column for _, column in near))
    if len({table for table, _ in near}) < len(near):
        raise DataError(
            f"columns {shown_all(spellings)} could each be meant. {_say_which(name, spellings[0])}"
        )
    rivals = [other for other in containers if other != name and loose(other) == loose(name)]
    if not near or any(rival not in sources.column_names for rival in rivals):
        return []
    draft.note(f"{name} was taken from column {shown_all(spellings)}, the nearest to its name.")
    return [from_column(table, column) for table, column in near]


def _by_former_name(name: str, sources: Sources) -> list[Given]:
    """The data of an old program still say `offset`, where its upgrade says `offset_`."""
    columns = [from_column(table, name) for table in sources.tables if name in table]
    return _from_entries(name, sources) or columns


def _say_which(name: str, column: str) -> str:
    return (
        f"Say which column to use: {name}={in_expression(column)} "
        f'(in Python, columns={{"{name}": {shown(column)}}}).'
    )


def is_same(one: Given, other: Given) -> bool:
    if one.data.shape != other.data.shape or (one.blank != other.blank).any():
        return False
    ours, theirs = one.data[~one.blank], other.data[~one.blank]
    return one.is_numeric == other.is_numeric and bool(np.all(ours == theirs))


def _same_labels(one: Given, other: Given) -> bool:
    indexes = [given.index for given in (one, other) if given.index is not None]
    stacks = {given.stacked for given in (one, other) if given.stacked}
    return len(stacks) < 2 and (len(indexes) < 2 or indexes[0].equals(indexes[1]))


def _with_reading(name: str, given: Given, sources: Sources) -> Given:
    """Ready-made values can be read from new rows only if they are a column, unchanged."""
    if given.reading is not None or given.columns:
        return given
    for names in filter(None, [given.own_names, (name,)]):
        for table in [each for each in sources.tables if all(n in each for n in names)]:
            with suppress(DataError):
                column = from_columns(table, names)
                if given.data.ndim == 1:
                    column = from_column(table, names[0])
                if is_same(column, given) and _same_labels(column, given):
                    return replace(given, reading=column.reading)
    return given


def _is_constant(given: Given) -> bool:
    return len(given.distinct[1]) == 1 and not given.blank.any()


def _choose(
    draft: Draft, variable: Variable, offered: list[Given], readings: Mapping[str, list[Given]]
) -> Given:
    """The reading to use when several dataframes have the column."""
    if len(offered) == 1:
        return offered[0]
    sure: dict[str | None, set[Table | None]] = {}
    for name, others in readings.items():
        if len(others) == 1:
            sure.setdefault(draft.variables[name].leading, set()).add(others[0].table)
    at_home = [given for given in offered if given.table in sure.get(variable.leading, ())]
    if len(at_home) == 1 and variable.rank and not draft.bounded_by(variable.leading or ""):
        lengths = [given.data.size for given in offered]
        if _is_index(variable) or lengths.count(at_home[0].data.size) == 1:
            return at_home[0]
    if all(is_same(offered[0], other) for other in offered[1:]):
        return (at_home or offered)[0]
    if _is_index(variable):
        # The other frames list each group once, or give group-level values: there it is the key.
        repeating = [given for given in offered if len(given.distinct[1]) < given.data.size]
        group_level = sure.get(plain_name(variable.type.upper), ())
        row_level = [given for given in offered if given.table not in group_level]
        for candidates in (row_level, repeating):
            if len(candidates) == 1:
                return candidates[0]
    titles = listing([given.table.title for given in offered if given.table is not None])
    raise DataError(
        f"{offered[0].origin} could come from {titles}, and they differ. Drop or rename the column "
        "in one of them."
    )


def _is_index(variable: Variable) -> bool:
    return variable.is_int_array and (
        plain_name(variable.type.upper) is not None or variable.name.startswith("index_")
    )


def _with_frame_named(given: Given, sources: Sources) -> Given:
    """Say which dataframe it came from, when there could be doubt."""
    is_earlier = any(given.table in each.tables.values() for each in sources.earlier)
    if given.table is None or (given.table,) == sources.tables or given.expression or is_earlier:
        return given
    if not sources.tables and sources.namespace is None:  # It was read before the binding began.
        return given
    return replace(given, origin=f"{given.origin} of {given.table.title}")


def with_declared_rank(variable: Variable, given: Given) -> Given:
    data, rank = given.data, variable.rank
    is_pairs = data.shape[rank:] == (2,) and data.dtype.kind in "if"
    if variable.type.scalar == "complex" and is_pairs:
        pairs = np.ascontiguousarray(data, float)  # Stan's JSON writes [real, imaginary].
        return replace(given, data=pairs.view(complex)[..., 0], later_axes=())
    if data.ndim == rank:
        return given
    if rank == 0 and given.table is not None and data.ndim == 1:
        if _is_constant(given):
            return replace(given, data=data[:1].reshape(()), index=None, table=None)
        raise DataError(
            f"`{variable.text}` is a single value, but {given.origin} does not hold one value "
            f"throughout. Declare a vector or an array, or give the value: {variable.name}=..."
        )
    if rank == 2 and data.ndim == 1 and given.table is not None:
        name = given.column or given.expression
        return replace(
            given, data=data[:, None], later_axes=(Axis((name,), "typed"),) if name else ()
        )
    if rank == 1 and len(given.stacked) == 1:
        return replace(given, data=data[:, 0], later_axes=())
    if data.size == 0 and data.ndim < rank:
        return given  # JSON's [] cannot show its later axes; the sizes will.
    wanted = shape_words([axis.text or axis.value for axis in variable.type.shape])
    has = "has" if data.ndim else "is"
    value = f" ({shown(data.item())})" if not data.ndim else ""
    raise DataError(
        f"`{variable.text}` needs {wanted}, but {given.origin} {has} "
        f"{shape_words(data.shape)}{value}."
    )


def _note_unused_entries(draft: Draft, sources: Sources) -> None:
    """A dict's "Y" was probably meant to beat the column "y"."""
    declared = {loose(name): name for name in draft.variables}
    for entries in () if sources.is_notebook else sources.entries:
        for key in map(str, entries.values):
            if key not in draft.variables and loose(key) in declared:
                draft.note(
                    f'{entries.origin} "{key}" was not used: the program declares '
                    f"{declared[loose(key)]}, and entries match by exact name."
                )


def not_found(draft: Draft, variable: Variable, sources: Sources) -> str:
    """What to say about a variable that nothing supplies."""
    name = variable.name
    start = f"no value was found for `{variable.text}`."
    used = {column for given in draft.given.values() for column in given.columns}
    spare = [column for column in sources.column_names if column not in used]
    keys = [str(key) for entries in sources.entries for key in entries.values]
    keys = [key for key in keys if key not in draft.variables and not key.startswith("_")]
    hint = did_you_mean(name, spare + keys if variable.rank else keys)
    if name in (sources.namespace or {}) and not sources.is_notebook:
        return (
            f"{start}{hint} The notebook's own {name} is not used when a source is named, in case "
            f"it is left over from earlier. To use it, add {name}={name}."
        )
    if variable.rank and name.startswith("index_") and sources.tables:
        return f'{start} Name the levels, outermost first: --levels a,b (levels=["a", "b"]).'
    if variable.rank and not hint and (cause := misread_file([*sources.column_names])):
        return f"{start} {cause}"
    if variable.rank and spare:
        unused = f" {counted(len(spare), 'column')} went unused: {shown_all(spare)}."
        return f"{start}{hint or unused} {_say_which(name, 'COLUMN')}"
    return f'{start}{hint} Give it as {name}=... (in Python, in a dict: {{"{name}": ...}}).'
