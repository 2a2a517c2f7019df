"""Finds which of the user's rows each element of an outcome belongs to.

An outcome that is made in transformed data may hold the rows in another order, or only some of
them. Its size alone says nothing about that, so a row's label is used only where it is shown to
belong to the value.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stanmagic.analysis import Graph, flow
from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.row_dependence import RowKind
from stanmagic.analysis.rows import RowAnalysis
from stanmagic.arrays import Floats
from stanmagic.data import BoundData
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.derived.verification import Coverage
from stanmagic.lang import BlockName, Expression
from stanmagic.lang.expressions import Name

_ROUNDING = 1e-10  # Stan writes 12 digits.


@dataclass(frozen=True, eq=False)
class MovedRows:
    """The labels of an outcome whose rows the program has reordered, or picked some of."""

    labels: "pd.Index[Any]"  # Along its first axis: the user's rows, or else names such as ys[3].
    are_users_rows: bool


def moved_rows(
    graph: Graph, outcome: Outcome, coverage: Coverage, data: BoundData
) -> MovedRows | None:
    """Return the outcome's labels, or None if each element belongs to the row at its place."""
    if outcome.name in graph.declared("data") or outcome.is_only_counted or not outcome.shape:
        return None
    upstream = flow.upstream([outcome.name], graph.steps("transformed data"))
    origins = {
        variable.name: variable.type.shape
        for variable in graph.program.declared("data")
        if variable.name in upstream and variable.type.shape
    }
    axes = range(len(outcome.shape))
    if all(_axis_is_in_place(graph, outcome, at, origins, coverage, data) for at in axes):
        return None
    for name, shape in origins.items() if len(outcome.shape) == 1 else ():
        places = _original_rows(graph, outcome, shape[0], coverage.modelled, data.values[name])
        if places is not None:
            index = data.index(plain_name(shape[0]) or "")
            labels = element_names(name, places) if index is None else index[places]
            return MovedRows(labels, are_users_rows=True)
    return MovedRows(element_names(outcome.name, np.arange(len(coverage.modelled))), False)


def with_own_axes(outcome: Outcome, data: BoundData, moved: MovedRows) -> tuple[Outcome, BoundData]:
    """Return the outcome and data, changed so that results take the labels in `moved`."""
    names = [f"{outcome.name}_dim_{axis}" for axis in range(len(outcome.shape))]
    shape = tuple(Name(name) for name in names)
    indexes = data.indexes | {names[0]: moved.labels}
    return replace(outcome, shape=shape), replace(data, indexes=indexes)


def keeps_its_rows(graph: Graph, name: str) -> bool:
    """Return whether each element of a variable is computed from the row at its own place."""
    declared = graph.symbols[name].type
    size = plain_name(declared.shape[0]) if declared and declared.shape else None
    blocks: tuple[BlockName, ...] = (
        "transformed data",
        "transformed parameters",
        "generated quantities",
    )
    return bool(size and RowAnalysis(graph, size).follow(*blocks).of(name).kind is RowKind.ROWS)


def element_names(variable: str, places: NDArray[np.intp]) -> "pd.Index[Any]":
    return pd.Index([f"{variable}[{place + 1}]" for place in places])


def _axis_is_in_place(
    graph: Graph,
    outcome: Outcome,
    axis: int,
    origins: Mapping[str, tuple[Expression, ...]],
    coverage: Coverage,
    data: BoundData,
) -> bool:
    """Return whether the outcome keeps the data's order along one axis.

    `origins` are the shapes of the data that it is computed from.
    """
    size = plain_name(outcome.shape[axis]) or ""
    if not any(outcome.shape[axis] in shape for shape in origins.values()):
        # Nothing was taken along this axis, as in a total for each group.
        return size in data.labels or len(outcome.shape) > 1
    if not size:
        return False
    if outcome.source and coverage.operands is None:
        return False  # What Stan saw is not what the text makes of the frame's values.
    rows = RowAnalysis(graph, size).follow("transformed data")
    dependence = rows.of(outcome.name)
    if dependence.kind is RowKind.ROWS and dependence.axis == axis:
        return True
    is_exact = coverage.is_used & (coverage.censoring == 0)
    alike = [data.values[name] for name, shape in origins.items() if shape == outcome.shape]
    return not rows.order_dependent and any(
        _rises_with(coverage.modelled[is_exact], np.asarray(values)[is_exact]) for values in alike
    )


def _rises_with(modelled: Floats, original: Floats) -> bool:
    """Return whether the values rise with the originals, as standardised ones do."""
    order = np.argsort(original)
    steps, is_tie = np.diff(modelled[order]), np.diff(original[order]) == 0
    return bool(steps.any() and (steps >= 0).all() and not steps[is_tie].any())


def _original_rows(
    graph: Graph, outcome: Outcome, size: Expression, modelled: Floats, original: Any
) -> NDArray[np.intp] | None:
    """Return the row of `original` that each element comes from, if that can be shown."""
    if isinstance(size, Name) and size != outcome.shape[0] and len(modelled) == len(original):
        # As under `int n = size(y)`, where the size has another name and nothing has moved.
        dependence = RowAnalysis(graph, size.value).follow("transformed data").of(outcome.name)
        if dependence.kind is RowKind.ROWS:
            return np.arange(len(modelled))
    if np.ndim(original) != 1:
        return None
    order = np.argsort(original)
    ordered, slack = np.asarray(original, float)[order], _ROUNDING * abs(modelled)
    first = np.searchsorted(ordered, modelled - slack, "left")
    is_unique = np.searchsorted(ordered, modelled + slack, "right") == first + 1
    return order[first] if np.isfinite(modelled).all() and is_unique.all() else None
