"""Carries out a reading on a table: the fitted rows of a formula, or new rows of any fit."""

from dataclasses import replace
from functools import reduce
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.data.labels import Array, find_labels
from stanmagic.data.readings import (
    Columns,
    Computed,
    Curves,
    Factor,
    Input,
    Label,
    Labels,
    Numbers,
    Ranks,
    Terms,
)
from stanmagic.data.sources.collection import Sources
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.python_expressions import NumpyExpression, PythonExpression
from stanmagic.data.sources.rowwise import kind_of_values
from stanmagic.data.sources.supplied import LabelledAxis, Supplied, from_column, from_columns
from stanmagic.data.wording import shown_all
from stanmagic.errors import DataError, did_you_mean

_ROWS_TRIED = 100


def read(reading: Columns | Computed | Terms, table: Table) -> Supplied:
    """Return the values that a reading makes from a table's columns."""
    match reading:
        case Columns((name,)):
            return from_column(table, name)
        case Columns(names):
            return from_columns(table, names)
        case Computed():
            return _computed(reading, table)
        case Terms():
            return _design_matrix(reading, table)


def is_repeatable(supplied: Supplied) -> bool:
    """Return whether a reading gives the same values for some rows alone and backwards.

    If it does not, a row's value depends on the other rows.
    """
    if (
        not isinstance(supplied.reading, Computed)
        or supplied.table is None
        or not len(supplied.data)
    ):
        return True
    rows = np.unique(np.linspace(0, len(supplied.data) - 1, _ROWS_TRIED).astype(int))[::-1]
    places = rows if supplied.positions is None else supplied.positions[rows]
    try:
        again = read(supplied.reading, supplied.table.take(places)).data
    except DataError:
        return False
    before = supplied.data[rows]
    if again.size != before.size:
        return False
    first, other = (pd.Series(values.ravel()) for values in (before, again))
    if {before.dtype.kind, again.dtype.kind} <= set("bif"):
        return np.allclose(first, other, rtol=1e-12, atol=0, equal_nan=True)
    return bool(((first.astype(object) == other) | (first.isna() & other.isna())).all())


def places_among(
    supplied: Supplied, known: tuple[Label, ...] | list[Label], advice: str = ""
) -> Array:
    """Return each value's place among a fit's labels (-1 if blank), refusing any other label."""
    codes, labels = supplied.distinct
    places = find_labels(labels, known)
    if unseen := [label for label, place in zip(labels, places, strict=True) if place < 0]:
        hint = did_you_mean(str(unseen[0]), map(str, known))
        where = supplied.where(np.append(places < 0, False)[codes])
        raise DataError(
            f"{supplied.origin} has {shown_all(unseen)}{where}, which the fit never "
            f"saw.{hint}{advice}"
        )
    return np.asarray(np.append(places, -1)[codes])


def _computed(reading: Computed, table: Table) -> Supplied:
    columns = {f"_{at}": _as_fitted(column, table) for at, column in enumerate(reading.inputs)}
    inputs = Table.of(pd.DataFrame(columns, pd.RangeIndex(len(table))), table.title)
    sources = Sources((inputs,), (), None)
    kind = NumpyExpression if reading.is_numpys else PythonExpression
    expression = kind(reading.text, sources, lambda _: None, reading.typed)
    if not expression.is_rowwise():  # It may come from a file, so nothing else is run.
        raise DataError(f"{reading.typed} cannot be repeated on new rows.")
    supplied = expression.candidates()[0]
    data = supplied.data if supplied.data.ndim else np.full(len(table), supplied.data)
    return replace(
        supplied,
        data=data,
        origin=f"expression {reading.typed}",
        index=table.index,
        table=table,
        columns=reading.columns,
        expression=reading.typed,
        reading=reading,
        recompute=None,
    )


def _as_fitted(fitted: Input, table: Table) -> Any:
    """Return the column with the type, and the order of labels, that it had in the fit."""
    supplied = from_column(table, fitted.name)
    if fitted.labels:
        places = places_among(supplied, fitted.labels)
        labels: pd.Index[Any] = pd.Index(fitted.labels)
        values = pd.Categorical.from_codes(places, labels, ordered=fitted.ordered)
        return values if fitted.kind == "categories" else np.asarray(values, object)
    if fitted.kind != "any" and not supplied.blank.all():
        _require_kind(supplied, fitted.kind)
    column = table.column(fitted.name)
    return column.array if supplied.categories is None else supplied.data


def _require_kind(supplied: Supplied, kind: str) -> None:
    if kind_of_values(supplied) != kind:
        raise DataError(
            f"{supplied.origin} must hold {kind}, but has "
            f"{supplied.describe_first(~supplied.blank)}. Convert it."
        )


def _design_matrix(terms: Terms, table: Table) -> Supplied:
    names = [name for block in terms.blocks for name in column_names(block)]
    matrix, filled = np.empty((len(table), len(names))), 0
    known: dict[Factor, Array] = {}
    for block in terms.blocks:
        known |= {factor: factor_values(factor, table) for factor in block if factor not in known}
        values = products([known[factor] for factor in block], len(table))
        matrix[:, filled : filled + values.shape[1]] = values
        filled += values.shape[1]
    axes = (LabelledAxis(tuple(names), "typed"),) if names else ()
    return Supplied(matrix, "the formula", table.index, table, later_axes=axes, reading=terms)


def products(factors: list[Array], rows: int) -> Array:
    """Return a column for each choice of one column from every factor. The last varies fastest."""
    return reduce(_products, factors, np.ones((rows, 1)))


def _products(left: Array, right: Array) -> Array:
    pairs = left[:, :, None] * right[:, None, :]
    return np.asarray(pairs.reshape(len(left), left.shape[1] * right.shape[1]))


def column_names(block: tuple[Factor, ...]) -> list[str]:
    """Return the names of a block's columns in the design matrix."""
    return [":".join(parts) or "Intercept" for parts in product(*map(_names, block))]


def _names(factor: Factor) -> list[str]:
    match factor:
        case Numbers() | Ranks(is_by_step=False):
            return [factor.name]
        case Ranks():
            return [f"{below}|{above}" for below, above in pairwise(factor.labels)]
        case Curves():
            columns = factor.column_labels or range(len(factor.coefficients[0]))
            return [f"{factor.name}[{label}]" for label in columns]
        case Labels():
            labels = [label for label in factor.labels if label != factor.omitted]
            labels = ["mean", *labels] if factor.has_mean else labels
            return [f"{factor.name}[{label}]" for label in labels]


def factor_values(factor: Factor, table: Table) -> Array:
    """Return a factor's columns in the design matrix."""
    supplied = read(factor.source, table)
    if supplied.data.ndim > 1:
        raise DataError(f"{supplied.origin} holds lists. A formula takes one value in each row.")
    if isinstance(factor, Labels):
        return _indicators(factor, supplied)
    if isinstance(factor, Ranks):
        ranks = _places(factor, supplied)
        return (ranks > np.arange(len(factor.labels) - 1) if factor.is_by_step else ranks) * 1.0
    values = finite_numbers(supplied, factor.name)
    return values[:, None] if isinstance(factor, Numbers) else _curves(factor, values)


def finite_numbers(supplied: Supplied, name: str) -> Array:
    """Return the values as floats, or raise unless all are finite real numbers."""
    _require_kind(supplied, "numbers")
    if supplied.data.dtype.kind == "c":
        raise DataError(f"{name} holds complex numbers, and a formula takes real ones.")
    values = np.where(supplied.blank, np.nan, supplied.data).astype(float)
    if (wrong := ~np.isfinite(values)).any():
        cause = (
            " The log of 0 or of a negative number is the usual cause."
            if supplied.expression
            else ""
        )
        raise DataError(f"{name} is {replace(supplied, data=values).describe_first(wrong)}.{cause}")
    return values


def _places(factor: Labels | Ranks, supplied: Supplied) -> Array:
    """Return each row's place among the factor's labels, as one column."""
    if supplied.blank.any():
        raise DataError(f"{supplied.origin} is missing{supplied.where(supplied.blank)}.")
    return places_among(supplied, factor.labels)[:, None]


def _indicators(factor: Labels, supplied: Supplied) -> Array:
    places = _places(factor, supplied)
    with_column = [at for at, label in enumerate(factor.labels) if label != factor.omitted]
    columns = (places == with_column).astype(float)
    if factor.sums_to_zero:
        columns -= places == factor.labels.index(factor.omitted)
    return np.c_[np.ones(len(places)), columns] if factor.has_mean else np.asarray(columns)


def _curves(factor: Curves, values: Array) -> Array:
    from scipy.interpolate import BSpline  # Slow to import, and seldom needed.

    tails = "periodic" if factor.tails == "periodic" else True
    spline = BSpline(factor.knots, factor.coefficients, factor.degree, extrapolate=tails)
    if factor.tails != "linear":
        return np.asarray(spline(values))
    inside = np.clip(values, factor.knots[factor.degree], factor.knots[-factor.degree - 1])
    return np.asarray(spline(inside) + spline(inside, nu=1) * (values - inside)[:, None])
