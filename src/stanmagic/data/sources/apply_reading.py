"""Carries out a reading on a table: the fitted rows of a formula, or new rows of any fit."""

from dataclasses import replace
from functools import reduce
from itertools import product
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
    Terms,
)
from stanmagic.data.sources.collection import Sources
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.given import Axis, Given, from_column, from_columns
from stanmagic.data.sources.python_expressions import Expression
from stanmagic.data.sources.rowwise import held_in
from stanmagic.data.wording import shown_all
from stanmagic.errors import DataError, did_you_mean

_ROWS_TRIED = 100


def read(reading: Columns | Computed | Terms, table: Table) -> Given:
    match reading:
        case Columns((name,)):
            return from_column(table, name)
        case Columns(names):
            return from_columns(table, names)
        case Computed():
            return _computed(reading, table)
        case Terms():
            return _design(reading, table)


def repeats(given: Given) -> bool:
    """Whether its reading gives some of its own rows again, taken alone and backwards."""
    if not isinstance(given.reading, Computed) or given.table is None or not len(given.data):
        return True
    rows = np.unique(np.linspace(0, len(given.data) - 1, _ROWS_TRIED).astype(int))[::-1]
    places = rows if given.positions is None else given.positions[rows]
    try:
        again = read(given.reading, given.table.take(places)).data
    except DataError:
        return False
    before = given.data[rows]
    if again.size != before.size:
        return False
    one, other = (pd.Series(each.ravel()) for each in (before, again))
    if {before.dtype.kind, again.dtype.kind} <= set("bif"):
        return np.allclose(one, other, rtol=1e-12, atol=0, equal_nan=True)
    return bool(((one.astype(object) == other) | (one.isna() & other.isna())).all())


def places_among(given: Given, known: tuple[Label, ...] | list[Label], advice: str = "") -> Array:
    """Each value's place among the labels of a fit (-1 if blank), refusing any other label."""
    codes, labels = given.distinct
    places = find_labels(labels, known)
    if unseen := [label for label, place in zip(labels, places, strict=True) if place < 0]:
        hint = did_you_mean(str(unseen[0]), map(str, known))
        where = given.where(np.append(places < 0, False)[codes])
        raise DataError(
            f"{given.origin} has {shown_all(unseen)}{where}, which the fit never saw.{hint}{advice}"
        )
    return np.asarray(np.append(places, -1)[codes])


def _computed(reading: Computed, table: Table) -> Given:
    columns = {f"_{at}": _as_fitted(each, table) for at, each in enumerate(reading.inputs)}
    inputs = Table.of(pd.DataFrame(columns, pd.RangeIndex(len(table))), table.title)
    sources = Sources((inputs,), (), None)
    expression = Expression(reading.text, sources, lambda _: None, reading.typed, reading.is_numpys)
    if not expression.is_rowwise():  # It may come from a file, so nothing else is run.
        raise DataError(f"{reading.typed} cannot be repeated on new rows.")
    given = expression.readings()[0]
    data = given.data if given.data.ndim else np.full(len(table), given.data)
    return replace(
        given,
        data=data,
        origin=f"expression {reading.typed}",
        index=table.index,
        table=table,
        columns=reading.columns,
        expression=reading.typed,
        reading=reading,
        again=None,
    )


def _as_fitted(fitted: Input, table: Table) -> Any:
    """The column with the type, and the order of labels, that it had in the fit."""
    given = from_column(table, fitted.name)
    if fitted.labels:
        places = places_among(given, fitted.labels)
        labels: pd.Index[Any] = pd.Index(fitted.labels)
        values = pd.Categorical.from_codes(places, labels, ordered=fitted.ordered)
        return values if fitted.kind == "categories" else np.asarray(values, object)
    if fitted.kind != "any" and not given.blank.all():
        _require_kind(given, fitted.kind)
    column = table.column(fitted.name)
    return column.array if given.categories is None else given.data


def _require_kind(given: Given, kind: str) -> None:
    if held_in(given) != kind:
        raise DataError(
            f"{given.origin} must hold {kind}, but has {given.first(~given.blank)}. Convert it."
        )


def _design(terms: Terms, table: Table) -> Given:
    names = [name for block in terms.blocks for name in column_names(block)]
    matrix, filled = np.empty((len(table), len(names))), 0
    known: dict[Factor, Array] = {}
    for block in terms.blocks:
        known |= {each: factor_values(each, table) for each in block if each not in known}
        values = products([known[each] for each in block], len(table))
        matrix[:, filled : filled + values.shape[1]] = values
        filled += values.shape[1]
    axes = (Axis(tuple(names), "typed"),) if names else ()
    return Given(matrix, "the formula", table.index, table, later_axes=axes, reading=terms)


def products(factors: list[Array], rows: int) -> Array:
    """A column for each choice of one column from every factor, the last factor's fastest."""
    return reduce(_products, factors, np.ones((rows, 1)))


def _products(left: Array, right: Array) -> Array:
    pairs = left[:, :, None] * right[:, None, :]
    return np.asarray(pairs.reshape(len(left), left.shape[1] * right.shape[1]))


def column_names(block: tuple[Factor, ...]) -> list[str]:
    return [":".join(parts) or "Intercept" for parts in product(*map(_names, block))]


def _names(factor: Factor) -> list[str]:
    match factor:
        case Numbers():
            return [factor.name]
        case Curves():
            return [f"{factor.name}[{at}]" for at in range(len(factor.coefficients[0]))]
        case Labels():
            labels = [label for label in factor.labels if label != factor.omitted]
            return [f"{factor.name}[{label}]" for label in ["mean"] * factor.has_mean + labels]


def factor_values(factor: Factor, table: Table) -> Array:
    """A column for each of the factor's names."""
    given = read(factor.source, table)
    if given.data.ndim > 1:
        raise DataError(f"{given.origin} holds lists. A formula takes one value in each row.")
    if isinstance(factor, Labels):
        return _indicators(factor, given)
    values = finite_numbers(given, factor.name)
    return values[:, None] if isinstance(factor, Numbers) else _curves(factor, values)


def finite_numbers(given: Given, name: str) -> Array:
    _require_kind(given, "numbers")
    if given.data.dtype.kind == "c":
        raise DataError(f"{name} holds complex numbers, and a formula takes real ones.")
    values = np.where(given.blank, np.nan, given.data).astype(float)
    if (wrong := ~np.isfinite(values)).any():
        cause = " The log of 0 or of a negative number is the usual cause." * bool(given.expression)
        raise DataError(f"{name} is {replace(given, data=values).first(wrong)}.{cause}")
    return values


def _indicators(factor: Labels, given: Given) -> Array:
    if given.blank.any():
        raise DataError(f"{given.origin} is missing{given.where(given.blank)}.")
    places = places_among(given, factor.labels)[:, None]
    kept = [at for at, label in enumerate(factor.labels) if label != factor.omitted]
    columns = (places == kept).astype(float)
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
