"""Binds the user's data to a program's data block. `bind` lists the steps, in order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.outcomes import discrete_outcomes, indexed_sizes
from stanmagic.data.bound import Binding, BoundData
from stanmagic.data.draft import BindingDraft
from stanmagic.data.encoder import Encoder, Recipe
from stanmagic.data.fitted_columns import save_expression_inputs
from stanmagic.data.gaps import choose_imputed, with_gaps_back, with_gaps_numbered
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
from stanmagic.data.reshaping.long_tables import fill_grids, start_grids
from stanmagic.data.reshaping.ragged_groups import refuse_unsorted_rows, sort_rows, start_ragged
from stanmagic.data.reshaping.requests import read_reshaping
from stanmagic.data.reshaping.steps_in_time import refuse_unclear_steps
from stanmagic.data.sources.apply_reading import is_repeatable
from stanmagic.data.sources.collection import Sources, read_sources
from stanmagic.data.sources.matching import match_names
from stanmagic.data.sources.supplied import Supplied
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.user_rows import UserRows
from stanmagic.data.validation.constraints import check_constraints
from stanmagic.data.validation.convert import convert
from stanmagic.data.validation.missing import handle_missing, is_exempt, report_missing
from stanmagic.data.validation.not_found import report_not_found
from stanmagic.data.validation.sizes import check_shapes, infer_sizes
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
    impute: bool | Names = False,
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
    imputed = [] if isinstance(impute, bool) else name_list(impute)
    sources, imputed_before = _as_first_given(sources, declarations)
    collected = read_sources(sources, namespace)
    draft = replace(_new_draft(declarations, program), is_for_new_rows=is_for_new_rows)
    _check_names(draft, declarations, [*expressions, *columns, *allowed, *imputed])
    overridden = {*expressions, *columns}.union(*(entries.values for entries in collected.entries))
    allowed += [
        name
        for earlier in collected.earlier
        for name in earlier.nonfinite
        if name not in {*overridden, *imputed_before}
    ]

    from_levels = index_names(levels)
    _refuse_supplied_indexes(draft, from_levels, [expressions, columns], collected)
    reshaping = read_reshaping(draft, expressions, collected.column_names)
    made = {*from_levels, *reshaping.counted, *(draft.failed & expressions.keys())}
    to_match = [declaration for declaration in declarations if declaration.name not in made]
    match_names(draft, to_match, collected, columns, reshaping.expressions)
    for name, supplied in draft.supplied.items():
        if supplied.expression and name in expressions and not is_repeatable(supplied):
            draft.supplied[name] = replace(supplied, reading=None)
    grids = start_grids(draft, reshaping.keys)
    ragged_key = start_ragged(draft, reshaping.counted, collected)
    asked = {*imputed, *imputed_before}.difference(allowed)
    choose_imputed(draft, asked, impute is True, drop_missing)
    for name in draft.gaps.keys() & allowed:
        del draft.gaps[name]
    if levels:
        add_levels(draft, levels, collected)
    find_indexes(draft, [name for name in name_list(groups) if name not in levels], collected)
    refuse_transposed(draft)
    order_series_by_columns(draft)
    tables = {name: supplied.table for name, supplied in draft.supplied.items()}
    align_rows(
        draft,
        (*(t for earlier in collected.earlier for t in earlier.tables.values()), *collected.tables),
    )
    by_row = handle_missing(draft, drop_missing, allowed)
    record_rows(draft)
    note_suspect_rows(draft)
    refuse_unclear_steps(draft, grids)
    code_groups(draft, code_levels(draft))
    if not (is_for_new_rows and any(e.bound.encoder.ragged for e in collected.earlier)):
        refuse_unsorted_rows(draft)  # A ragged fit's new rows are sorted and counted afterwards.
    sort_rows(draft, ragged_key)
    save_expression_inputs(draft, tables)
    match_later_axes(draft)
    fill_grids(draft, grids, allowed)
    for name in [name for name in draft.supplied if name not in by_row]:
        report_missing(draft, name, allowed)
    _convert_and_check(draft, collected, allowed)
    draft.raise_problems()
    bound = _to_bound_data(draft, declarations, collected, overridden)
    return with_gaps_numbered(program, bound, draft.gaps.values()) if program else bound


def _as_first_given(
    sources: Sequence[object], declarations: Sequence[Declaration]
) -> tuple[tuple[object, ...], list[str]]:
    """Return the sources with their imputed values missing again, and those variables' names.

    A program that was rewritten to impute them takes an earlier binding as it is.
    """
    declared, plain, names = {d.name for d in declarations}, list(sources), []
    for at, source in enumerate(sources):
        if isinstance(source, BoundData) and {g.slots for g in source.encoder.gaps} - declared:
            plain[at] = with_gaps_back(source)
            names += [gaps.name for gaps in source.encoder.gaps]
    return tuple(plain), names


def _new_draft(declarations: Sequence[Declaration], program: Program | None) -> BindingDraft:
    """Return an empty draft. An index with no upper bound is given the size that it indexes."""
    variables = {v.name: v for d in declarations for v in flatten(d.name, d.type, d.text)}
    if program is None:
        return BindingDraft(variables, {})
    graph = graph_of(program)
    draft = BindingDraft(variables, discrete_outcomes(graph), graph)
    for name, size in indexed_sizes(graph).items():
        index = variables.get(name)
        if index and index.is_int_array and not index.type.upper and draft.is_size(size.value):
            variables[name] = replace(index, type=replace(index.type, upper=size))
    return draft


def name_list(names: Names) -> list[str]:
    """Return None, one name or several as a list."""
    if names is None:
        return []
    is_single = isinstance(names, str) or not np.iterable(names)
    return [str(names)] if is_single else [str(name) for name in names]


def _check_names(
    draft: BindingDraft, declarations: Sequence[Declaration], names: list[str]
) -> None:
    declared = [declaration.name for declaration in declarations]
    for name in names:
        if name not in declared:
            hint = did_you_mean(str(name), declared) or f" It declares {', '.join(declared)}."
            hint = hint if declared else ""
            draft.report(name, f"the data block declares no such variable.{hint}")


def _refuse_supplied_indexes(
    draft: BindingDraft, names: list[str], options: list[Mapping[str, object]], sources: Sources
) -> None:
    """Report each of `names`, which the levels will make, that the user supplied too."""
    entries = [] if sources.is_notebook else [entries.values for entries in sources.entries]
    entries += [earlier.bound.values for earlier in sources.earlier]
    for name in names:
        if any(name in mapping for mapping in options + entries):
            draft.report(name, "it is given, and the levels would make it too. Keep one of them.")


def _convert_and_check(draft: BindingDraft, sources: Sources, allowed: list[str]) -> None:
    shapes = {
        variable.name: supplied.data.shape for variable, supplied in draft.supplied_variables()
    }
    for variable, supplied in draft.supplied_variables():
        if variable.name not in draft.levels:
            with draft.working_on(variable.name):
                values = convert(variable, supplied)
                draft.values[variable.name] = values if variable.rank else values.item()
    for name in [name for name in draft.values if draft.is_size(name)]:
        if not isinstance(draft.values[name], int):
            draft.discard(name)  # It is blank, which is reported.
            del draft.values[name]
    infer_sizes(draft, shapes)
    check_shapes(draft, shapes)
    report_not_found(draft, sources)
    for name in draft.values:
        variable = draft.variables[name]
        check_constraints(draft, variable, is_exempt(variable, allowed))


def _to_bound_data(
    draft: BindingDraft, declarations: Sequence[Declaration], sources: Sources, overridden: set[str]
) -> BoundData:
    values = {d.name: assemble(d.name, d.type, draft.values) for d in declarations}
    bound = BoundData(
        values,
        {size: labels for size, labels in draft.labels.items() if size in values},
        draft.rows,
        tuple(_binding(draft, declaration) for declaration in declarations),
        tuple(draft.notes),
        Encoder(
            tuple(_recipe(draft, name) for name in values if name in draft.supplied),
            columns=tuple(draft.inputs.values()),
            ragged=draft.ragged,
        ),
        draft.indexes,
        draft.is_row_kept,
        draft.spot_checks,
        tuple(draft.user_rows),
        n_dropped=draft.n_dropped,
    )
    for earlier in sources.earlier:
        bound = _with_earlier_record(earlier.bound, bound, draft, overridden)
    return bound


def _binding(draft: BindingDraft, declaration: Declaration) -> Binding:
    """Return the declaration's row of the table below the cell."""
    name = flatten(declaration.name, declaration.type, "")[0].name
    supplied = draft.supplied.get(name)
    codings = draft.codings.get(name, [])
    if supplied is not None and supplied.data.dtype.kind == "b":
        codings = [*codings, "1 = True, 0 = False"]
    return Binding(
        declaration.name,
        declaration.text,
        supplied.origin if supplied else draft.origins[name],
        np.shape(draft.values[name])[: len(declaration.type.shape)],
        "; ".join(codings),
    )


def _recipe(draft: BindingDraft, name: str) -> Recipe:
    supplied, paths = draft.supplied[name], draft.paths.get(name)
    return Recipe(
        name,
        _reading(name, supplied, is_labelled=paths is not None),
        tuple(plain_name(size) or "" for size in draft.variables[name].type.shape),
        None if paths is None else tuple(paths),
        draft.per_group.get(name),
        supplied.stacked,
        draft.keys.get(name, ()),
    )


def _reading(name: str, supplied: Supplied, is_labelled: bool) -> Reading:
    """Return how new rows can give this variable, or why they cannot."""
    if supplied.reading is not None:
        return supplied.reading
    if supplied.columns:
        return Unrepeatable(f"{supplied.expression} may depend on the other rows", supplied.columns)
    if is_labelled and not supplied.later_axes:  # New labels are checked against the fitted ones.
        return Columns((name,))
    return Unrepeatable(f"it came from {supplied.origin}, and not from a dataframe's column")


def _with_earlier_record(
    earlier: BoundData, bound: BoundData, draft: BindingDraft, overridden: set[str]
) -> BoundData:
    """Return `bound` with the earlier binding's labels, notes and origins that still hold."""
    reused = {name for name in earlier.values if name in bound.values and name not in overridden}

    def still_holds(size: str, names: Sequence[object]) -> bool:
        indexes = [variable.name for variable in draft.bounded_by(size)]
        users = [variable.name for variable in draft.shaped_by(size)]
        unchanged = reused.issuperset(indexes) and (
            reused.intersection(users) or not users or indexes
        )
        return bool(unchanged) and size in reused and bound.values[size] == len(names)

    labels = {size: list(x) for size, x in earlier.labels.items() if still_holds(size, x)}
    bindings = {binding.name: binding for binding in earlier.bindings if binding.name in reused}
    has_same_rows = all(bound.rows.get(size) == rows for size, rows in earlier.rows.items())

    def for_same_rows(by_size: Mapping[str, Any]) -> dict[str, Any]:
        return {s: value for s, value in by_size.items() if bound.rows.get(s) == earlier.rows[s]}

    def holds(rows: UserRows) -> bool:
        users = [v.name for size in rows.sizes for v in draft.shaped_by(size)]
        return bool(reused.intersection(users)) and not bound.rows_of(rows.sizes)

    def as_before(recipe: Recipe) -> Recipe:
        before = earlier.encoder.recipe(recipe.name) if recipe.name in reused else None
        return before if before and before.keys else recipe

    ragged = earlier.encoder.ragged
    is_still_ragged = ragged and ragged.counts in reused and has_same_rows
    return replace(
        bound,
        user_rows=(*bound.user_rows, *filter(holds, earlier.user_rows)),
        labels=labels | bound.labels,
        rows={s: rows for s, rows in bound.rows.items() if s in earlier.rows or s not in labels},
        bindings=tuple(
            replace(bindings.get(new.name, new), declared=new.declared, shape=new.shape)
            for new in bound.bindings
        ),
        indexes=bound.indexes | for_same_rows(earlier.indexes),
        spot_checks=bound.spot_checks | for_same_rows(earlier.spot_checks),
        is_row_kept=bound.is_row_kept | for_same_rows(earlier.is_row_kept),
        n_dropped=None
        if earlier.n_dropped is None or bound.n_dropped is None
        else bound.n_dropped | for_same_rows(earlier.n_dropped),
        notes=tuple(dict.fromkeys(earlier.notes + bound.notes)),
        encoder=replace(
            bound.encoder,
            columns=(*(earlier.encoder.columns if has_same_rows else ()), *bound.encoder.columns),
            recipes=tuple(map(as_before, bound.encoder.recipes)),
            ragged=bound.encoder.ragged or (ragged if is_still_ragged else None),
            gaps=earlier.encoder.gaps,
        ),
    )
