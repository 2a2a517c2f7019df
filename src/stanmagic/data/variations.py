"""The fitted data, varied: some of the rows, or a column changed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.analysis import graph_of
from stanmagic.analysis.outcomes import indexed_sizes
from stanmagic.data.bound import BoundData
from stanmagic.data.encoder import Recipe
from stanmagic.data.fitted_columns import columns_of
from stanmagic.data.labels import Array
from stanmagic.data.readings import Unrepeatable
from stanmagic.data.rebinding import FittedCoding, bind_again, fixed_sizes
from stanmagic.data.sources.apply_reading import read
from stanmagic.data.sources.frames import Table
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.wording import shown_all
from stanmagic.errors import DataError
from stanmagic.lang import Program


def subset(program: Program, fitted: BoundData, size: str, places: Array) -> BoundData:
    """Return the data with only these elements of `size`, which may repeat.

    Every other size stays as it is.
    """
    values = fitted.values | {size: len(places)}
    for declaration in program.declared("data"):
        sizes = [size in node.names() for node in declaration.type.shape]
        is_plain = (
            sizes[:1] == [True] and plain_name(declaration.type.shape[0]) and not any(sizes[1:])
        )
        is_index = size in (
            plain_name(declaration.type.upper),
            plain_name(indexed_sizes(graph_of(program)).get(declaration.name)),
        )
        if (any(sizes) and not is_plain) or (is_index and declaration.type.scalar == "int"):
            raise DataError(
                f"The rows of {size} cannot be left out or repeated: {declaration.name} counts on "
                "their places."
            )
        if is_plain:
            values[declaration.name] = np.asarray(values[declaration.name])[places]

    def taken(names: Mapping[str, Any]) -> dict[str, Any]:
        return {
            s: np.array(labels, object)[places].tolist() if s == size else labels
            for s, labels in names.items()
        }

    indexes = {s: index[places] if s == size else index for s, index in fitted.indexes.items()}
    encoder = replace(fitted.encoder, columns=())
    return replace(
        fitted,
        values=values,
        rows=taken(fitted.rows),
        labels=taken(fitted.labels),
        indexes=indexes,
        spot_checks={},
        user_rows=(),
        is_row_kept={s: mask for s, mask in fitted.is_row_kept.items() if s != size},
        encoder=encoder,
    )


def has_free_rows(program: Program, fitted: BoundData, size: str) -> bool:
    """Return whether no parameter and no count of groups is tied to the number of rows."""
    ragged = fitted.encoder.ragged
    return size not in fixed_sizes(program, fitted) and not (ragged and ragged.size == size)


def changed_values(
    program: Program, fitted: BoundData, size: str, places: Array, changes: Mapping[str, Any]
) -> dict[str, Array]:
    """Return the variables of `size` that read the changed columns, for the rows at `places`.

    Each is first made from the unchanged columns, to check that this gives the fitted values.
    """
    known, coding, values = columns_of(fitted, size), FittedCoding(program, fitted), {}
    for recipe in recipes_reading(fitted, size, changes):
        reading = recipe.reading
        if isinstance(reading, Unrepeatable) or not known.keys() >= set(reading.columns):
            reason = (
                reading.reason if isinstance(reading, Unrepeatable) else "its columns were not kept"
            )
            raise DataError(f"{recipe.name} cannot be made again with other values: {reason}.")
        frame = pd.DataFrame(
            {name: known[name].iloc[places].to_numpy() for name in reading.columns}
        )
        fitted_values = np.asarray(fitted.values[recipe.name])[places]
        versions = []
        for table in (frame, frame.assign(**{n: v for n, v in changes.items() if n in frame})):
            supplied = read(reading, Table.of(table, "the chosen values"))
            versions.append(coding.coded(recipe.name, supplied).data.reshape(fitted_values.shape))
        if not np.allclose(versions[0].astype(float), fitted_values, 1e-9, equal_nan=True):
            raise DataError(
                f"{recipe.name} cannot be made again from {shown_all(reading.columns)}."
            )
        values[recipe.name] = versions[1]
    return values


def recipes_reading(fitted: BoundData, size: str, columns: Mapping[str, Any]) -> list[Recipe]:
    """Return the recipes of the variables of `size` that read any of these columns."""
    recipes = fitted.encoder.recipes
    return [
        r for r in recipes if r.sizes[:1] == (size,) and set(r.reading.columns) & columns.keys()
    ]


def with_values(program: Program, data: BoundData, changed: Mapping[str, Array]) -> BoundData:
    """Return the data with these values in place, checked against the data block."""
    plain = BoundData(data.values | dict(changed))
    return replace(data, values=bind_again(program, plain, {}, {}).values)
