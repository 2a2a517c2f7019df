"""Finds a column that the user names or passes, for the rows that an answer was computed for."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.analysis.factors import Outcome
from stanmagic.data.sources.frames import Table, is_frame, table_of
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.derived.replicates import Replicates
from stanmagic.errors import StanError, did_you_mean
from stanmagic.fit_record import FitRecord
from stanmagic.prediction import row_columns

ColumnReader = Callable[[Any], "pd.Series[Any]"]


def column_reader(fit: FitRecord, outcome: Outcome, sources: Sequence[object]) -> ColumnReader:
    """Return what gives a column's values, in the order of the answer's rows."""
    if not sources:
        return partial(_in_users_order, fit, outcome)
    is_table = is_frame(sources[0]) or isinstance(sources[0], Mapping)
    # A copy, since the user may sort the rows in place before a column is asked for.
    return partial(_of_new_rows, copy(sources[0]) if is_table else {})


def of_fitted_rows(fit: FitRecord, outcome: Outcome, choice: Any) -> "pd.Series[Any]":
    """Return a column for the fitted rows, in Stan's order."""
    size = plain_name(outcome.shape[0]) or ""
    no_draws = np.empty((0, len(fit.samples.derived.coverage(outcome).is_used)))
    rows = Replicates(outcome.name, outcome.name, "", no_draws, None, size, False)
    return row_columns.covariate(fit.samples, rows, choice)


def _in_users_order(fit: FitRecord, outcome: Outcome, choice: Any) -> "pd.Series[Any]":
    if len(outcome.shape) > 1:
        raise StanError("To use the long table's columns, give it as the rows: fit.expected(df).")
    column = of_fitted_rows(fit, outcome, choice)
    moved = fit.data.rows_of([plain_name(outcome.shape[0]) or ""])
    return column if moved is None else column.iloc[moved.places]


def _of_new_rows(source: object, choice: Any) -> "pd.Series[Any]":
    table: Table = table_of(source)
    if isinstance(choice, str):
        if choice not in table:
            raise StanError(f"The rows have no column {choice}.{did_you_mean(choice, table.names)}")
        return table.column(choice).rename(choice)
    if not isinstance(choice, pd.Series):
        if np.ndim(choice) != 1:
            raise StanError("Give one column, or its name.")
        return pd.Series(np.asarray(choice))
    if (places := table.places_of(choice.index)) is None:
        raise StanError("That column's index is not that of the rows. Give the column's name.")
    return choice.iloc[places]
