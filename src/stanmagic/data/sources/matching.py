"""Finds what the user supplied for each declared name."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from stanmagic.data.draft import BindingDraft
from stanmagic.data.readings import Unrepeatable
from stanmagic.data.sources.collection import Entries, Sources
from stanmagic.data.sources.frames import Table, loose
from stanmagic.data.sources.python_expressions import PythonExpression
from stanmagic.data.sources.supplied import Supplied, from_column, from_columns, from_value
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.validation.convert import with_declared_rank
from stanmagic.data.variables import Variable, flatten, split
from stanmagic.data.wording import listing, say_which_column, shown_all
from stanmagic.errors import DataError, did_you_mean
from stanmagic.lang import Declaration


def match_names(
    draft: BindingDraft,
    declarations: Sequence[Declaration],
    sources: Sources,
    columns: Mapping[str, str | Sequence[str]],
    expressions: Mapping[str, str],
) -> None:
    """Fill `draft.supplied`. VAR=EXPR comes first, then `columns`, entries, and columns by name."""
    offered: dict[str, list[Supplied]] = {}
    for declaration in declarations:
        name = declaration.name
        with draft.working_on(name):
            if declaration.type.base == "tuple":
                _match_tuple(draft, declaration, sources, expressions.get(name))
            elif name in expressions:
                offered[name] = _from_expression(expressions[name], sources, draft)
            elif name in columns:
                offered[name] = named_columns(columns[name], sources)
            else:
                offered[name] = _from_entries(name, sources) or _by_name(draft, name, sources)
                if not offered[name] and declaration.former_name:
                    offered[name] = _by_former_name(declaration.former_name, sources)
    draft.failed |= {name for name in draft.variables if name.split(".")[0] in draft.failed}
    # Indexes first: the frame that repeats their labels is the one whose rows the others share.
    for name in sorted(offered, key=lambda name: not _is_index(draft.variables[name])):
        if candidates := offered[name]:
            with draft.working_on(name):
                variable = draft.variables[name]
                chosen = _choose(draft, variable, candidates, offered)
                offered[name] = [chosen]
                chosen = _with_reading(name, _with_frame_named(chosen, sources), sources)
                may_be_long = variable.rank > 1 and chosen.data.ndim == 1 and chosen.table
                draft.supplied[name] = (
                    chosen if may_be_long else with_declared_rank(variable, chosen)
                )
    _forget_shared_names(draft, sources)
    _note_unused_entries(draft, sources)


def _forget_shared_names(draft: BindingDraft, sources: Sources) -> None:
    """Mark as unrepeatable a variable whose column has a different namesake in another table.

    New rows have one column x, which cannot stand for both pre.x and post.x.
    """
    earlier = [table for binding in sources.earlier for table in binding.tables.values()]
    from_tables = [
        (v, g)
        for v, g in draft.supplied_variables()
        if g.reading and g.table not in (None, *earlier)
    ]
    owners: dict[tuple[str | None, str], Table] = {}
    for variable, supplied in sorted(
        from_tables, key=lambda pair: pair[1].table not in sources.tables
    ):
        table = supplied.table
        assert table is not None
        homes = () if table in sources.tables else sources.tables
        for column in supplied.columns:
            first = next((home for home in homes if column in home), table)
            owner = owners.setdefault((variable.leading, column), first)
            if owner is not table and column in table and not _has_same(table, owner, column):
                reason = f'another dataframe has a different column "{column}"'
                draft.supplied[variable.name] = replace(
                    supplied, reading=Unrepeatable(reason, supplied.columns)
                )


def _has_same(table: Table, other: Table, column: str) -> bool:
    places = table.places_of(other.index)
    values = from_column(table, column)
    return places is not None and is_same(values.take(places), from_column(other, column))


def _from_expression(text: str, sources: Sources, draft: BindingDraft) -> list[Supplied]:
    if not isinstance(text, str):
        raise DataError("an expression is text. Give a value in a dict, as a source.")
    candidates = PythonExpression(text, sources, draft.note).candidates()
    data = candidates[0].data
    if candidates[0].index is None and data.dtype.kind == "O" and data.ndim < 2 and data.size:
        words = data.tolist()
        if all(word in sources.column_names for word in np.atleast_1d(data)):
            return named_columns(words, sources)  # y="body mass" can only mean the column.
    return candidates


def named_columns(names: str | Sequence[str], sources: Sources) -> list[Supplied]:
    """Return the column, or the stack of columns, from each table that has them."""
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


def _from_entries(name: str, sources: Sources) -> list[Supplied]:
    """Return the variable from a dict, a file or an earlier binding, in a list of one or none."""
    candidates = [
        from_value(entries.values[name], f'{entries.origin} "{name}"')
        for entries in sources.entries
        if name in entries.values
    ]
    candidates = candidates or [
        earlier.supplied(name) for earlier in sources.earlier if name in earlier.bound.values
    ]
    if not all(
        is_same(candidates[0], other) and _same_labels(candidates[0], other)
        for other in candidates[1:]
    ):
        origins = listing([supplied.origin for supplied in candidates])
        raise DataError(f"it is given twice with different values, as {origins}. Keep one.")
    return candidates[:1]


def _match_tuple(
    draft: BindingDraft, declaration: Declaration, sources: Sources, expression: str | None
) -> None:
    name = declaration.name
    holders = [entries for entries in sources.entries if name in entries.values] or [
        Entries(earlier.bound.values, "bound data")
        for earlier in sources.earlier
        if name in earlier.bound.values
    ]
    if expression is not None:
        value, origin = (
            PythonExpression(expression, sources, draft.note).value(),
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
            supplied = from_value(members[leaf.name], origin)
            draft.supplied[leaf.name] = with_declared_rank(leaf, supplied)


def _by_name(draft: BindingDraft, name: str, sources: Sources) -> list[Supplied]:
    """Return each table's column that has the variable's name, or failing that, nearly has it."""
    exact = [from_column(table, name) for table in sources.tables if name in table]
    if not draft.variables[name].rank:
        # A column N that varies is some measurement, not the number of rows.
        is_counted = draft.is_size(name) and (draft.shaped_by(name) or draft.bounded_by(name))
        return [supplied for supplied in exact if not is_counted or supplied.is_constant]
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
            f"columns {shown_all(spellings)} could each be meant. "
            f"{say_which_column(name, spellings[0])}"
        )
    rivals = [other for other in containers if other != name and loose(other) == loose(name)]
    if not near or any(rival not in sources.column_names for rival in rivals):
        return []
    draft.note(f"{name} was taken from column {shown_all(spellings)}, the nearest to its name.")
    return [from_column(table, column) for table, column in near]


def _by_former_name(name: str, sources: Sources) -> list[Supplied]:
    """Return the data under a name from before the upgrade, such as `offset` for `offset_`."""
    columns = [from_column(table, name) for table in sources.tables if name in table]
    return _from_entries(name, sources) or columns


def is_same(first: Supplied, other: Supplied) -> bool:
    """Return whether two have the same values, and the same blanks."""
    if first.data.shape != other.data.shape or (first.blank != other.blank).any():
        return False
    values, other_values = first.data[~first.blank], other.data[~first.blank]
    return first.is_numeric == other.is_numeric and bool(np.all(values == other_values))


def _same_labels(first: Supplied, other: Supplied) -> bool:
    indexes = [supplied.index for supplied in (first, other) if supplied.index is not None]
    stacks = {supplied.stacked for supplied in (first, other) if supplied.stacked}
    return len(stacks) < 2 and (len(indexes) < 2 or indexes[0].equals(indexes[1]))


def _with_reading(name: str, supplied: Supplied, sources: Sources) -> Supplied:
    """Give ready-made values a reading if they equal a column, so that new rows can give them."""
    if supplied.reading is not None or supplied.columns:
        return supplied
    for names in filter(None, [supplied.native_names, (name,)]):
        for table in [
            candidate for candidate in sources.tables if all(n in candidate for n in names)
        ]:
            with suppress(DataError):
                column = from_columns(table, names)
                if supplied.data.ndim == 1:
                    column = from_column(table, names[0])
                if is_same(column, supplied) and _same_labels(column, supplied):
                    return replace(supplied, reading=column.reading)
    return supplied


def _choose(
    draft: BindingDraft,
    variable: Variable,
    candidates: list[Supplied],
    offered: Mapping[str, list[Supplied]],
) -> Supplied:
    """Return the candidate to use when several dataframes have the column."""
    if len(candidates) == 1:
        return candidates[0]
    sure: dict[str | None, set[Table | None]] = {}
    for name, others in offered.items():
        if len(others) == 1:
            sure.setdefault(draft.variables[name].leading, set()).add(others[0].table)
    at_home = [
        supplied for supplied in candidates if supplied.table in sure.get(variable.leading, ())
    ]
    if len(at_home) == 1 and variable.rank and not draft.bounded_by(variable.leading or ""):
        lengths = [supplied.data.size for supplied in candidates]
        if _is_index(variable) or lengths.count(at_home[0].data.size) == 1:
            return at_home[0]
    if all(is_same(candidates[0], other) for other in candidates[1:]):
        return (at_home or candidates)[0]
    if _is_index(variable):
        # The other frames list each group once, or give group-level values: there it is the key.
        repeating = [
            supplied for supplied in candidates if len(supplied.distinct[1]) < supplied.data.size
        ]
        group_level = sure.get(plain_name(variable.type.upper), ())
        row_level = [supplied for supplied in candidates if supplied.table not in group_level]
        for shortlist in (row_level, repeating):
            if len(shortlist) == 1:
                return shortlist[0]
    titles = listing(
        [supplied.table.title for supplied in candidates if supplied.table is not None]
    )
    raise DataError(
        f"{candidates[0].origin} could come from {titles}, and they differ. Drop or rename the "
        "column in one of them."
    )


def _is_index(variable: Variable) -> bool:
    return variable.is_int_array and (
        plain_name(variable.type.upper) is not None or variable.name.startswith("index_")
    )


def _with_frame_named(supplied: Supplied, sources: Sources) -> Supplied:
    """Add the dataframe's name to the origin, when there could be doubt."""
    is_earlier = any(supplied.table in earlier.tables.values() for earlier in sources.earlier)
    if (
        supplied.table is None
        or (supplied.table,) == sources.tables
        or supplied.expression
        or is_earlier
    ):
        return supplied
    if not sources.tables and sources.namespace is None:  # It was read before the binding began.
        return supplied
    return replace(supplied, origin=f"{supplied.origin} of {supplied.table.title}")


def _note_unused_entries(draft: BindingDraft, sources: Sources) -> None:
    """Note each entry that nearly has a declared name: "Y" was probably meant to override "y"."""
    declared = {loose(name): name for name in draft.variables}
    for entries in () if sources.is_notebook else sources.entries:
        for key in map(str, entries.values):
            if key not in draft.variables and loose(key) in declared:
                draft.note(
                    f'{entries.origin} "{key}" was not used: the program declares '
                    f"{declared[loose(key)]}, and entries match by exact name."
                )
