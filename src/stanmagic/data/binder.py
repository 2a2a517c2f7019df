"""The steps of a binding, in order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.outcomes import discrete_outcomes, indexed_sizes
from stanmagic.data.bound import Binding, BoundData
from stanmagic.data.draft import Draft
from stanmagic.data.encoder import Encoder, Recipe
from stanmagic.data.fitted_columns import keep_inputs
from stanmagic.data.grouping.axes import (
    match_later_axes,
    order_series_by_columns,
    refuse_transposed,
)
from stanmagic.data.grouping.groups import code_groups
from stanmagic.data.grouping.indexes import find_indexes
from stanmagic.data.grouping.levels import add_levels, code_levels, index_names
from stanmagic.data.grouping.row_alignment import align_rows, record_rows
from stanmagic.data.readings import Columns, Reading, Unrepeatable
from stanmagic.data.sources.apply_reading import repeats
from stanmagic.data.sources.collection import Sources, read_sources
from stanmagic.data.sources.given import Given
from stanmagic.data.sources.matching import match_names, not_found
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.validation.constraints import check_constraints
from stanmagic.data.validation.convert import convert
from stanmagic.data.validation.missing import handle_missing, is_exempt, report_missing
from stanmagic.data.validation.sizes import (
    check_shapes,
    fill_if_empty,
    infer_sizes,
)
from stanmagic.data.validation.suspect_rows import note_suspect_rows
from stanmagic.data.variables import assemble, flatten
from stanmagic.errors import DataError, did_you_mean
from stanmagic.lang import Declaration, Program

Names = str | Iterable[str] | None


def bind(
    declarations: Sequence[Declaration],
    *sources: object,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    levels: Names = None,
    groups: Names = None,
    drop_missing: bool = False,
    allow_nonfinite: Names = (),
    expressions: Mapping[str, str] | None = None,
    namespace: Mapping[str, object] | None = None,
    program: Program | None = None,
    is_for_new_rows: bool = False,
) -> BoundData:
    """Convert `sources` to what `declarations` ask for, or raise one DataError with all problems.

    `program` shows what the declarations cannot: which variables are ordinal, yes/no or counted
    outcomes, whose text must not be coded alphabetically, and what an unbounded index indexes.
    """
    if not isinstance(columns, Mapping | None):
        raise DataError('columns= maps variables to columns: {"y": "log_radon", "X": ["a", "b"]}.')
    columns, expressions = columns or {}, expressions or {}
    levels, allowed = name_list(levels), name_list(allow_nonfinite)
    found = read_sources(sources, namespace)
    draft = replace(_start(declarations, program), is_for_new_rows=is_for_new_rows)
    _check_names(draft, declarations, [*expressions, *columns, *allowed])
    overridden = {*expressions, *columns, *(n for each in found.entries for n in each.values)}
    allowed += [n for each in found.earlier for n in each.nonfinite if n not in overridden]

    from_levels = index_names(levels)
    _check_not_given(draft, from_levels, [expressions, columns], found)
    to_match = [declaration for declaration in declarations if declaration.name not in from_levels]
    match_names(draft, to_match, found, columns, expressions)
    for name, given in draft.given.items():
        if given.expression and name in expressions and not repeats(given):
            draft.given[name] = replace(given, reading=None)
    if levels:
        add_levels(draft, levels, found)
    find_indexes(draft, [name for name in name_list(groups) if name not in levels], found)
    refuse_transposed(draft)
    order_series_by_columns(draft)
    tables = {name: given.table for name, given in draft.given.items()}
    align_rows(draft, (*(t for each in found.earlier for t in each.tables.values()), *found.tables))
    checked = handle_missing(draft, drop_missing, allowed)
    record_rows(draft)
    note_suspect_rows(draft)
    code_groups(draft, code_levels(draft))
    keep_inputs(draft, tables)
    match_later_axes(draft)
    for name in [name for name in draft.given if name not in checked]:
        report_missing(draft, name, allowed)
    _convert_and_check(draft, found, allowed)
    draft.raise_problems()
    return _finish(draft, declarations, found, overridden)


def _start(declarations: Sequence[Declaration], program: Program | None) -> Draft:
    variables = {v.name: v for d in declarations for v in flatten(d.name, d.type, d.text)}
    if program is None:
        return Draft(variables, {})
    graph = graph_of(program)
    draft = Draft(variables, discrete_outcomes(graph), graph)
    for name, size in indexed_sizes(graph).items():
        index = variables.get(name)
        if index and index.is_int_array and not index.type.upper and draft.is_size(size.value):
            variables[name] = replace(index, type=replace(index.type, upper=size))
    return draft


def name_list(names: Names) -> list[str]:
    if names is None:
        return []
    is_single = isinstance(names, str) or not np.iterable(names)
    return [str(names)] if is_single else [str(name) for name in names]


def _check_names(draft: Draft, declarations: Sequence[Declaration], names: list[str]) -> None:
    declared = [declaration.name for declaration in declarations]
    for name in names:
        if name not in declared:
            hint = did_you_mean(str(name), declared) or f" It declares {', '.join(declared)}."
            hint = hint if declared else ""
            draft.report(name, f"the data block declares no such variable.{hint}")


def _check_not_given(
    draft: Draft, names: list[str], options: list[Mapping[str, object]], sources: Sources
) -> None:
    entries = [] if sources.is_notebook else [entries.values for entries in sources.entries]
    entries += [earlier.bound.values for earlier in sources.earlier]
    for name in names:
        if any(name in mapping for mapping in options + entries):
            draft.report(name, "it is given, and the levels would make it too. Keep one of them.")


def _convert_and_check(draft: Draft, sources: Sources, allowed: list[str]) -> None:
    shapes = {variable.name: given.data.shape for variable, given in draft.supplied()}
    for variable, given in draft.supplied():
        if variable.name not in draft.levels:
            with draft.working_on(variable.name):
                values = convert(variable, given)
                draft.values[variable.name] = values if variable.rank else values.item()
    for name in [name for name in draft.values if draft.is_size(name)]:
        if not isinstance(draft.values[name], int):
            draft.discard(name)  # It is blank, which is reported.
            del draft.values[name]
    infer_sizes(draft, shapes)
    check_shapes(draft, shapes)
    _report_not_found(draft, sources)
    for name in draft.values:
        variable = draft.variables[name]
        check_constraints(draft, variable, is_exempt(variable, allowed))


def _report_not_found(draft: Draft, sources: Sources) -> None:
    for name, variable in draft.variables.items():
        if name in draft.values or name in draft.failed or name in draft.levels:
            continue
        users = draft.shaped_by(name) + draft.bounded_by(name) if draft.is_size(name) else []
        if name.startswith("J_") and (index := draft.variables.get(f"index_{name[2:]}")):
            users.append(index)
        # A size is left alone when the variable that would have given it is the real problem.
        if any(user.name not in draft.values for user in users) and not _lacks_bound(draft, name):
            continue
        if not fill_if_empty(draft, variable):
            draft.report(name, not_found(draft, variable, sources) + _lacks_bound(draft, name))
    lost = [name for name in draft.variables if name not in draft.values.keys() | draft.levels]
    for name in [] if draft.problems else lost:
        draft.report(name, not_found(draft, draft.variables[name], sources))


def _lacks_bound(draft: Draft, size: str) -> str:
    """Advice for a size that probably counts the groups of an index with no upper bound."""
    unbounded = [name for name in draft.paths if draft.variables[name].type.upper is None]
    unbounded = [name for name in unbounded if not name.startswith("index_")]
    if not unbounded or not draft.is_size(size):
        return ""
    name = unbounded[0]
    return (
        f" If it is the number of groups in {name} ({len(draft.paths[name])}), declare {name} "
        f"with <lower=1, upper={size}> and it will be counted."
    )


def _finish(
    draft: Draft, declarations: Sequence[Declaration], sources: Sources, overridden: set[str]
) -> BoundData:
    values = {d.name: assemble(d.name, d.type, draft.values) for d in declarations}
    bound = BoundData(
        values,
        {size: labels for size, labels in draft.labels.items() if size in values},
        draft.rows,
        tuple(_binding(draft, declaration) for declaration in declarations),
        tuple(draft.notes),
        Encoder(
            tuple(_recipe(draft, name) for name in values if name in draft.given),
            columns=tuple(draft.inputs.values()),
        ),
        draft.indexes,
        draft.kept,
        draft.spot_checks,
    )
    for earlier in sources.earlier:
        bound = _with_record_of(earlier.bound, bound, draft, overridden)
    return bound


def _binding(draft: Draft, declaration: Declaration) -> Binding:
    name = flatten(declaration.name, declaration.type, "")[0].name
    given = draft.given.get(name)
    codings = draft.codings.get(name, [])
    if given is not None and given.data.dtype.kind == "b":
        codings = [*codings, "1 = True, 0 = False"]
    return Binding(
        declaration.name,
        declaration.text,
        given.origin if given else draft.origins[name],
        np.shape(draft.values[name])[: len(declaration.type.shape)],
        "; ".join(codings),
    )


def _recipe(draft: Draft, name: str) -> Recipe:
    given, paths = draft.given[name], draft.paths.get(name)
    return Recipe(
        name,
        _reading(name, given, is_labelled=paths is not None),
        tuple(plain_name(size) or "" for size in draft.variables[name].type.shape),
        None if paths is None else tuple(paths),
        draft.per.get(name),
        given.stacked,
    )


def _reading(name: str, given: Given, is_labelled: bool) -> Reading:
    if given.reading is not None:
        return given.reading
    if given.columns:
        return Unrepeatable(f"{given.expression} may depend on the other rows", given.columns)
    if is_labelled and not given.later_axes:  # New labels are checked against the fitted ones.
        return Columns((name,))
    return Unrepeatable(f"it came from {given.origin}, and not from a dataframe's column")


def _with_record_of(
    earlier: BoundData, bound: BoundData, draft: Draft, overridden: set[str]
) -> BoundData:
    """Data that were bound before keep their story, where they are unchanged."""
    kept = {name for name in earlier.values if name in bound.values and name not in overridden}

    def still_holds(size: str, names: Sequence[object]) -> bool:
        indexes = [variable.name for variable in draft.bounded_by(size)]
        users = [variable.name for variable in draft.shaped_by(size)]
        unchanged = kept.issuperset(indexes) and (kept.intersection(users) or not users or indexes)
        return bool(unchanged) and size in kept and bound.values[size] == len(names)

    labels = {size: list(x) for size, x in earlier.labels.items() if still_holds(size, x)}
    bindings = {binding.name: binding for binding in earlier.bindings if binding.name in kept}
    has_same_rows = all(bound.rows.get(size) == rows for size, rows in earlier.rows.items())
    return replace(
        bound,
        labels=labels | bound.labels,
        rows={s: rows for s, rows in bound.rows.items() if s in earlier.rows or s not in labels},
        bindings=tuple(
            replace(bindings.get(new.name, new), declared=new.declared, shape=new.shape)
            for new in bound.bindings
        ),
        indexes=bound.indexes
        | {s: each for s, each in earlier.indexes.items() if bound.rows.get(s) == earlier.rows[s]},
        spot_checks=bound.spot_checks
        | {s: e for s, e in earlier.spot_checks.items() if bound.rows.get(s) == earlier.rows[s]},
        kept=bound.kept
        | {s: each for s, each in earlier.kept.items() if bound.rows.get(s) == earlier.rows[s]},
        notes=tuple(dict.fromkeys(earlier.notes + bound.notes)),
        encoder=replace(
            bound.encoder,
            columns=(*(earlier.encoder.columns if has_same_rows else ()), *bound.encoder.columns),
        ),
    )
