"""The data for a nested model, made from a dataframe alone."""

from collections.abc import Iterable
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from stanmagic.data.binder import bind, name_list
from stanmagic.data.labels import Array, natural_key, recode
from stanmagic.data.sources.collection import Sources, read_sources
from stanmagic.data.sources.frames import eager, is_frame
from stanmagic.data.sources.matching import named_columns
from stanmagic.data.sources.supplied import any_in_row
from stanmagic.docstrings import with_parameters
from stanmagic.errors import DataError
from stanmagic.lang import Declaration, Location, StanType
from stanmagic.lang.expressions import Name


@with_parameters(
    df="A dataframe with a row for each observation.",
    level_cols="The columns that name each row's groups, outermost first.",
    data_cols="The columns to pass on to Stan, under their own names.",
    sort_cols="If given, both results are sorted by group, and by these columns within a group. "
    "Otherwise the rows keep their order.",
    drop_missing="Drop the rows that have a missing value in a column that is used.",
    allow_nonfinite="The data columns that may hold NaN and infinities.",
)
def hierarchical_data(
    df: Any,
    level_cols: str | Iterable[str],
    data_cols: str | Iterable[str],
    sort_cols: str | Iterable[str] = (),
    *,
    drop_missing: bool = False,
    allow_nonfinite: str | Iterable[str] = (),
) -> tuple[dict[str, Any], Any]:
    """Make Stan's data for a model with nested levels, from a dataframe alone.

    Returns
    -------
    data : dict
        N, J_1..J_k, index_1..index_k and the data columns.
    coded : dataframe
        A copy of `df`, with each level's code in a column `<level>_stan`.

    Examples
    --------
    >>> data, coded = stanmagic.hierarchical_data(df, ["group"], ["y"])
    """
    levels, columns = name_list(level_cols), name_list(data_cols)
    if not is_frame(df) or not levels:
        raise DataError("hierarchical_data needs a dataframe and at least one level column.")
    df = df if isinstance(df, pd.DataFrame) else eager(df).to_native()
    sources = read_sources([df], None)
    declarations = _declarations(levels, columns, sources)
    allowed = name_list(allow_nonfinite)
    if drop_missing:
        used = [named_columns(n, sources)[0] for n in levels + columns if n not in allowed]
        df = _rows(df, np.flatnonzero(~np.logical_or.reduce([any_in_row(g.blank) for g in used])))
        sources = read_sources([df], None)
    values = bind(declarations, df, levels=levels, allow_nonfinite=allowed).values
    last = f"index_{len(levels)}"
    order = np.arange(values["N"])
    if keys := [_ranks(name, sources) for name in name_list(sort_cols)]:
        order = np.lexsort([*reversed(keys), values[last]])
        values |= {name: values[name][order] for name in [last, *columns]}
    codes = [values[last].copy()]
    for number in range(len(levels) - 1, 0, -1):
        codes.insert(0, values[f"index_{number}"][codes[0] - 1])
    added = {f"{level}_stan": column for level, column in zip(levels, codes, strict=True)}
    return values, _with_columns(_rows(df, order), added)


def _declarations(levels: list[str], columns: list[str], sources: Sources) -> list[Declaration]:
    """Return the data block of a nested model with these levels and data columns."""
    sizes = [f"J_{number}" for number in range(1, len(levels) + 1)]
    declarations = [_declare(size, "int") for size in ["N", *sizes]]
    for number, size in enumerate([*sizes[1:], "N"], 1):
        declarations.append(_declare(f"index_{number}", "int", size))
    for column in columns:
        if any(declaration.name == column for declaration in declarations):
            raise DataError(
                f'The name "{column}" is already taken in the result. Rename the column.'
            )
        supplied = named_columns(column, sources)[0]
        is_whole = supplied.data.dtype.kind in "bi" and supplied.categories is None
        declarations.append(_declare(column, "int" if is_whole else "real", "N"))
    return declarations


def _declare(name: str, base: str, size: str | None = None) -> Declaration:
    sizes = (Name(size, text=size),) if size else ()
    text = f"array[{size}] {base} {name}" if size else f"{base} {name}"
    return Declaration(name, StanType(base, sizes), "data", Location(1, 1), text)


def _ranks(name: str, sources: Sources) -> Array:
    """Return numbers that sort as a column does: labels by category, or in natural order."""
    supplied = named_columns(name, sources)[0]
    if supplied.data.dtype.kind != "O" and supplied.categories is None:
        return supplied.data
    codes, labels = supplied.distinct
    ranks = recode(codes, labels, supplied.categories or sorted(labels, key=natural_key))
    return np.where(ranks < 0, np.inf, ranks)


def _rows(df: Any, rows: Array) -> Any:
    return df.take(rows) if isinstance(df, pd.DataFrame) else eager(df)[rows].to_native()


def _with_columns(df: Any, added: dict[str, Array]) -> Any:
    if isinstance(df, pd.DataFrame):
        return df.assign(**added)
    frame = eager(df)
    backend = frame.implementation
    series = [nw.new_series(name, codes, backend=backend) for name, codes in added.items()]
    return frame.with_columns(series).to_native()
