"""Turns a formula and a dataframe into the values that Stan gets for each row."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stanmagic.data.encoder import FittedColumn
from stanmagic.data.labels import Path, look_alikes, nest, recode
from stanmagic.data.readings import Columns, Curves, Factor, Labels, Numbers, Terms
from stanmagic.data.sources.apply_reading import column_names, read
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import Supplied, any_in_row, from_column
from stanmagic.data.validation.suspect_rows import suspect_rows
from stanmagic.data.wording import counted, listing, shown, shown_all
from stanmagic.errors import DataError
from stanmagic.formula.algebra import codings
from stanmagic.formula.factors import (
    columns_of,
    factor_of,
    labels_in_order,
    numbers_of,
    with_every_label,
)
from stanmagic.formula.families import Family
from stanmagic.formula.lexer import Atom
from stanmagic.formula.parsing import ParsedFormula, TermList, Varying
from stanmagic.formula.response import outcome_variables

MOST_IN_A_TERM, MOST_COEFFICIENTS = 2000, 5000


@dataclass(frozen=True)
class Design:
    variables: Mapping[str, Supplied]  # By name in Stan. Each has the reading that gives it.
    columns: tuple[FittedColumn, ...]
    notes: tuple[str, ...]


def make_design(parsed: ParsedFormula, family: Family, table: Table, drop_missing: bool) -> Design:
    names = list(dict.fromkeys(n for atom in parsed.atoms() for n in columns_of(atom, table)))
    table, notes = _complete_rows(table, names, drop_missing)
    variables, about_outcome = outcome_variables(parsed.outcome, family, table)
    notes += about_outcome
    factors: dict[str, Factor] = {}
    variables["X"] = _matrix(parsed.common, table, factors, with_ones=False)
    if parsed.offsets:
        variables["row_offset"] = numbers_of(sum_of(parsed.offsets), table)
    for group, varying in parsed.varying.items():
        variables[f"{group}_id"] = _groups(varying.by, table, family)
        variables[f"Z_{group}"] = _matrix(varying.side, table, factors, with_ones=True)
        _require_same_as_apart(varying, variables[f"Z_{group}"], table, factors)
    for key in sorted(parsed.nestings & factors.keys()):
        if isinstance(factor := factors[key], Numbers):
            notes.append(
                f"The / after {factor.name} makes an interaction, as in R, and does not divide. To "
                f"divide, write I({factor.name} / ...)."
            )
    supplied = [from_column(table, name) for name in names]
    notes += suspect_rows(supplied)
    columns = [_fitted_column(values) for values in supplied]
    for column in columns:
        for alike in look_alikes(column.labels or ()):
            notes.append(
                f'In column "{column.name}", {shown_all(alike)} look alike but are kept apart.'
            )
    return Design(variables, tuple(columns), tuple(notes))


def sum_of(offsets: Sequence[Atom]) -> Atom:
    """Return the sum of the offsets, as one expression."""
    tree = offsets[0].tree
    for offset in offsets[1:]:
        tree = ast.BinOp(tree, ast.Add(), offset.tree)
    return Atom(" + ".join(offset.name for offset in offsets), tree)


def _complete_rows(table: Table, names: list[str], drop_missing: bool) -> tuple[Table, list[str]]:
    """Return the table without its incomplete rows, if asked, and a note on those."""
    columns = [from_column(table, name) for name in names]
    gaps = [f"{g.origin} is missing{g.where(g.blank)}" for g in columns if g.blank.any()]
    if gaps and not drop_missing:
        raise DataError(
            f"{'; '.join(gaps)}. Fill them in, or leave those rows out: --drop-missing (in Python, "
            "drop_missing=True)."
        )
    blank = np.logical_or.reduce(
        [np.zeros(len(table), bool), *(any_in_row(g.blank) for g in columns)]
    )
    if blank.all():
        raise DataError("The dataframe has no complete row in the columns that the formula uses.")
    if not gaps:
        return table, []
    note = f"Dropped {counted(int(blank.sum()), 'row')} of {len(table):,}: {'; '.join(gaps)}."
    return table.take(np.flatnonzero(~blank)), [note]


def _matrix(side: TermList, table: Table, factors: dict[str, Factor], with_ones: bool) -> Supplied:
    """Return the design matrix of some terms.

    New factors are added to `factors`, to be used again.
    """
    for term in side.terms:
        factors |= {atom.key: factor_of(atom, table) for atom in term if atom.key not in factors}
        if math.prod(_width(factors[atom.key]) for atom in term) > MOST_IN_A_TERM:
            raise DataError(
                f"{':'.join(atom.name for atom in term)} would need over {MOST_IN_A_TERM:,} "
                "coefficients. For a column with many labels, use a varying intercept: "
                "(1 | column)."
            )
    used = {atom.key for term in side.terms for atom in term}
    whole = {key: factor for key in used if (factor := _with_level(factors[key], table))}
    blocks: list[tuple[Factor, ...]] = [()] if with_ones and side.has_intercept else []
    for block in codings(side.terms, side.has_intercept, set(whole)):
        usual = [(factors[atom.key], atom.key, omits) for atom, omits in block]
        blocks.append(
            tuple(default if omits else whole.get(key, default) for default, key, omits in usual)
        )
    names = [name for block in blocks for name in column_names(block)]
    if len(names) > MOST_COEFFICIENTS:
        raise DataError(f"The formula needs over {MOST_COEFFICIENTS:,} coefficients. Use fewer.")
    if len(set(names)) < len(names):
        twice = min(name for name in names if names.count(name) > 1)
        raise DataError(f"Two coefficients would both be called {twice}. Rename a column or label.")
    return read(Terms(tuple(blocks)), table)


def _require_same_as_apart(
    varying: Varying, merged: Supplied, table: Table, factors: dict[str, Factor]
) -> None:
    """Refuse brackets for one grouping that are another model when merged than when coded alone."""
    brackets = varying.brackets
    apart = [_matrix(bracket.side, table, factors, with_ones=True).stacked for bracket in brackets]
    has_correlations = any(
        bracket.correlated and len(names) > 1
        for bracket, names in zip(brackets, apart, strict=True)
    )
    if apart and (has_correlations or set().union(*apart) != set(merged.stacked)):
        group = ":".join(varying.by)
        raise DataError(
            f"Separate brackets for {group} can each hold only the intercept or one column of "
            f"numbers, and one of these has the columns {shown_all(max(apart, key=len))}. Put "
            f"the terms in one bracket: (1 + f | {group}) or (0 + f | {group}) for correlated "
            f"effects, or (1 + f || {group}) for uncorrelated ones."
        )


def _with_level(factor: Factor, table: Table) -> Factor | None:
    """Return the factor as it is coded where no other term is its intercept, if that differs."""
    if isinstance(factor, Labels):
        return with_every_label(factor)
    if isinstance(factor, Numbers):  # True and false are two labels, as in R.
        is_truth = read(factor.source, table).data.dtype.kind == "b"
        return Labels(factor.name, factor.source, ("False", "True")) if is_truth else None
    widened = np.c_[np.ones(len(factor.coefficients)), factor.coefficients]
    is_centred = factor.tails != "polynomial" and np.linalg.matrix_rank(widened) > _width(factor)
    return replace(factor, coefficients=tuple(map(tuple, widened.tolist()))) if is_centred else None


def _width(factor: Factor) -> int:
    if isinstance(factor, Curves):
        return len(factor.coefficients[0])
    return len(factor.labels) if isinstance(factor, Labels) else 1


def _groups(by: tuple[str, ...], table: Table, family: Family) -> Supplied:
    """Return each row's group, numbered from 1."""
    codes, paths = np.zeros(len(table), int), list[Path]([()])
    for name in by:
        column = from_column(table, name)
        if column.data.ndim > 1:
            raise DataError(f"{column.origin} holds lists. A group has one label in each row.")
        labels = labels_in_order(column)
        codes, paths, _ = nest(codes, paths, recode(*column.distinct, labels), labels)
    grouping = ":".join(by)
    if len(paths) < 2:
        raise DataError(f"{grouping} has one group only, so nothing can vary by it. Leave it out.")
    if len(paths) == len(table) and family.is_continuous:
        raise DataError(
            f"Each group of {grouping} has one row, so its effect cannot be told from the noise. "
            "The groups go after the |, as in (x | group)."
        )
    origin = f"column{'s' if len(by) > 1 else ''} {listing([*map(shown, by)])}"
    numbered = Supplied(codes + 1, origin, table.index, table, paths=tuple(paths), columns=by)
    return replace(numbered, reading=Columns(by))


def _fitted_column(column: Supplied) -> FittedColumn:
    if column.is_numeric and column.categories is None:
        return FittedColumn(column.columns[0], tuple((column.data * 1).tolist()))
    labels = labels_in_order(column)
    return FittedColumn(column.columns[0], tuple(recode(*column.distinct, labels).tolist()), labels)
