"""The fitted data with groups added, which new rows name and the fit never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.analysis import graph_of
from stanmagic.analysis.outcomes import indexed_sizes, observed
from stanmagic.data.bound import BoundData
from stanmagic.data.encoding import NewRowReader
from stanmagic.data.labels import Path, find_labels, path_labels
from stanmagic.data.readings import Columns, Unrepeatable
from stanmagic.data.rebinding import FittedCoding
from stanmagic.data.sources.apply_reading import read
from stanmagic.data.sources.collection import read_sources
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import from_column, from_value
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.wording import shown_all
from stanmagic.errors import DataError
from stanmagic.lang import Program


def with_new_groups(
    program: Program,
    fitted: BoundData,
    sources: Sequence[object],
    columns: Mapping[str, str | Sequence[str]],
) -> BoundData:
    """Return the fitted data, with the groups that only the sources have after the fitted ones."""
    rows = NewRowReader(program, fitted, ())
    collected = read_sources([rows.as_source(source) for source in sources], None)
    entries = {name: value for source in collected.entries for name, value in source.values.items()}
    tables = sorted(collected.tables, key=rows.sort_key)
    for name in rows.by_row:
        recipe = fitted.encoder.recipe(name)
        if name in entries and from_value(entries[name], name).data.ndim == 1:
            table = Table.of(pd.DataFrame({name: from_value(entries[name], name).data}), "the dict")
            fitted = _with_groups_from(program, fitted, name, Columns((name,)), table)
            continue
        reading = recipe.reading if recipe else None
        if (named := columns.get(name)) is not None:
            reading = Columns((named,) if isinstance(named, str) else tuple(named))
        if reading and not isinstance(reading, Unrepeatable):
            for table in [t for t in tables if all(c in t for c in reading.columns)][:1]:
                fitted = _with_groups_from(program, fitted, name, reading, table)
    return fitted


def _with_groups_from(
    program: Program, fitted: BoundData, index: str, reading: Any, table: Table
) -> BoundData:
    """Return the data with the new groups that `index` names in `table`, and their own values."""
    paths = FittedCoding(program, fitted).groups(index)
    size = _size_indexed(program, fitted, index)
    if not paths or size is None:
        return fitted
    new = _unseen_groups(paths, reading, table)
    if not new:
        return fitted
    every, old_count = (*paths, *new), len(paths)
    recipes = tuple(
        replace(recipe, groups=every)
        if _size_indexed(program, fitted, recipe.name) == size
        else recipe
        for recipe in fitted.encoder.recipes
    )
    fitted = replace(
        fitted,
        values=fitted.values | {size: len(every)},
        labels=fitted.labels | {size: path_labels(every)},
        rows={name: names for name, names in fitted.rows.items() if name != size},
        encoder=replace(fitted.encoder, recipes=recipes),
    )
    firsts = table.take(np.array(list(new.values())))
    for declaration in program.declared("data"):
        if any(size in node.names() for node in declaration.type.shape):
            fitted = _with_new_group_values(
                program, fitted, declaration.name, size, old_count, firsts
            )
    return fitted


def _size_indexed(program: Program, fitted: BoundData, index: str) -> str | None:
    """Return the size whose labelled groups a variable indexes, or None."""
    declared = next(d for d in program.declared("data") if d.name == index).type
    sizes = [plain_name(declared.upper), plain_name(indexed_sizes(graph_of(program)).get(index))]
    sizes.append(index.replace("index_", "J_") if index.startswith("index_") else None)
    is_index = (
        declared.scalar == "int" and declared.shape and index not in observed(graph_of(program))
    )
    return next((size for size in sizes if is_index and size in fitted.labels), None)


def _unseen_groups(paths: Sequence[Path], reading: Any, table: Table) -> dict[Path, int]:
    """Return the groups in `table` that are not among `paths`, each with its first row."""
    depth = len(paths[0])
    is_nested = isinstance(reading, Columns) and len(reading.columns) >= depth
    levels = (
        [from_column(table, name) for name in reading.columns[:depth]]
        if is_nested
        else [read(reading, table)]
    )
    if len(levels) != depth or any(level.data.ndim > 1 for level in levels):
        return {}
    parts = []
    for at, level in enumerate(levels):
        known, (codes, labels) = list(dict.fromkeys(path[at] for path in paths)), level.distinct
        places = find_labels(labels, known)
        spelt = [
            known[place] if place >= 0 else label
            for label, place in zip(labels, places, strict=True)
        ]
        parts.append(np.array([*spelt, None], object)[codes])
    new: dict[Path, int] = {}
    seen = set(paths)
    for row, path in enumerate(zip(*parts, strict=True)):
        if path not in seen and None not in path:
            new.setdefault(path, row)
    return new


def _with_new_group_values(
    program: Program, fitted: BoundData, name: str, size: str, old_count: int, firsts: Table
) -> BoundData:
    """Extend a group-level variable with each new group's value, from its row of `firsts`."""
    recipe, old = fitted.encoder.recipe(name), np.asarray(fitted.values[name])
    reading = recipe.reading if recipe else Unrepeatable("")
    if (
        not recipe
        or recipe.sizes[:1] != (size,)
        or size in recipe.sizes[1:]
        or isinstance(reading, Unrepeatable)
    ):
        raise DataError(
            f"A new group needs its own {name}, which the fit did not read from a column."
        )
    if lacking := [column for column in reading.columns if column not in firsts]:
        raise DataError(f"A new group needs its own {name}. Add {shown_all(lacking)} to the rows.")
    if recipe.groups and isinstance(reading, Columns):  # The group that it is nested in.
        reading = Columns(reading.columns[: len(recipe.groups[0])])
    fitted = _with_groups_from(program, fitted, name, reading, firsts)
    coded = FittedCoding(program, fitted).coded(name, read(reading, firsts))
    added = coded.data.reshape(-1, *old.shape[1:])
    is_whole = old.dtype.kind == "i" and np.array_equal(added, added.astype(int))
    joined = np.concatenate([old[:old_count], added.astype(old.dtype if is_whole else float)])
    return replace(fitted, values=fitted.values | {name: joined})
