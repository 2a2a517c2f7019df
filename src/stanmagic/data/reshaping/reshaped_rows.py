"""Binds new rows for a fit whose data came from a long table, or were sorted into ragged groups."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.rows import counts_on_order
from stanmagic.data.bound import BoundData
from stanmagic.data.encoder import Ragged, Recipe
from stanmagic.data.labels import Array, find_labels
from stanmagic.data.readings import Unrepeatable
from stanmagic.data.rebinding import FittedCoding, sizes_of_parameters
from stanmagic.data.sources.apply_reading import places_among, read
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import Supplied, from_column
from stanmagic.data.user_rows import UserRows
from stanmagic.data.variations import subset, with_values
from stanmagic.data.wording import shown_all
from stanmagic.errors import DataError
from stanmagic.lang import Program


def key_columns(fitted: BoundData) -> dict[str, str]:
    """Return the column of a long table that goes along each size."""
    recipes = [recipe for recipe in fitted.encoder.recipes if recipe.keys]
    return {s: key for r in recipes for s, key in zip(r.sizes, r.keys, strict=True) if s}


def with_new_labels(
    program: Program, fitted: BoundData, table: Table, sizes: Iterable[str]
) -> BoundData:
    """Return the data with a place for each new label that the rows have along these sizes.

    Each variable of such a size gets a copy of its last values there, until the rows are read.
    """
    values, labels, keys = dict(fitted.values), dict(fitted.labels), key_columns(fitted)
    for size in (size for size in sizes if size in keys and keys[size] in table):
        seen = from_column(table, keys[size]).distinct[1]
        places = find_labels(seen, labels[size])
        if not (new := [label for label, at in zip(seen, places, strict=True) if at < 0]):
            continue
        if cause := counts_on_order(graph_of(program), size):
            raise DataError(
                f'The fit never saw "{keys[size]}" {shown_all(new)}, and the model counts on the '
                f"order along {size} ({cause.text}, {cause.location}). To carry a series forward, "
                "use fit.forecast."
            )
        labels[size], values[size] = [*labels[size], *new], values[size] + len(new)
        for declared in program.declared("data"):
            more = [(0, len(new) * (axis.text == size)) for axis in declared.type.shape]
            if any(after for _, after in more):
                values[declared.name] = np.pad(values[declared.name], more, "edge")
    return replace(fitted, values=values, labels=labels, user_rows=())


def grid_for_rows(
    program: Program,
    fitted: BoundData,
    table: Table,
    optional: Collection[str],
    reads_optional: bool,
) -> tuple[BoundData, set[str]]:
    """Return the fitted grids with the rows' values in their cells, and the variables not given.

    The cells of no row keep their fitted values.
    """
    keys = key_columns(fitted)
    free = keys.keys() - sizes_of_parameters(program).keys()
    data, codes = with_new_labels(program, fitted, table, sorted(free)), {}
    for size, column in keys.items():
        advice = " If it is a new group, pass new_groups=True."
        codes[size] = places_among(_key(table, column), data.labels[size], advice)
    n_fitted = {column.size: len(column.values) for column in fitted.encoder.columns}
    coding, changed, absent = FittedCoding(program, fitted), {}, set()
    for recipe in (r for r in fitted.encoder.recipes if r.sizes and r.sizes[0] in keys):
        sizes = recipe.sizes if recipe.keys else recipe.sizes[:1]
        if not all(sizes):
            raise DataError(
                f"For new rows, each size of {recipe.name} needs a name in the program."
            )
        at = tuple(codes[size] for size in sizes)
        supplied = (
            _read_if_there(recipe, table) if reads_optional or recipe.name not in optional else None
        )
        if supplied is None or (recipe.name in optional and supplied.blank.any()):
            is_new = at[0].max() >= n_fitted.get(sizes[0], 0)
            if recipe.name not in optional and (recipe.keys or is_new):
                wanted = shown_all(recipe.reading.columns or [recipe.name])
                raise DataError(
                    f"The new rows need {wanted}, from which the fit made {recipe.name}."
                )
            absent |= {recipe.name} & set(optional)
            continue
        changed[recipe.name] = _placed(data, recipe, coding.coded(recipe.name, supplied), at)
    user_rows = []
    for sizes in dict.fromkeys(recipe.sizes for recipe in fitted.encoder.recipes if recipe.keys):
        shape = tuple(data.values[size] for size in sizes)
        places = np.ravel_multi_index([codes[size] for size in sizes], shape)
        user_rows.append(UserRows(sizes, shape, table.index, np.asarray(places)))
    return replace(with_values(program, data, changed), user_rows=tuple(user_rows)), absent


def _key(table: Table, column: str) -> Supplied:
    if column not in table:
        raise DataError(f'The new rows need the column "{column}", which the fit used.')
    supplied = from_column(table, column)
    if supplied.blank.any():
        raise DataError(f"{supplied.origin} is missing{supplied.where(supplied.blank)}.")
    return supplied


def _read_if_there(recipe: Recipe, table: Table) -> Supplied | None:
    reading = recipe.reading
    if isinstance(reading, Unrepeatable) or not all(c in table for c in reading.columns):
        return None
    return read(reading, table)


def _placed(data: BoundData, recipe: Recipe, supplied: Supplied, at: tuple[Array, ...]) -> Array:
    values = np.array(data.values[recipe.name], float)
    new = supplied.data.astype(float).reshape(values[at].shape)
    values[at] = new
    if (differs := ~np.isclose(values[at], new, equal_nan=True)).any():
        keys = shown_all(recipe.keys or [key_columns(data)[recipe.sizes[0]]])
        raise DataError(
            f"{recipe.name} has one value for each {keys}, but {supplied.origin} has several, as"
            f"{supplied.where(differs.reshape(supplied.data.shape))}. Predict for those in "
            "separate calls."
        )
    return values


def sorted_into_groups(program: Program, new: BoundData, ragged: Ragged, table: Table) -> BoundData:
    """Return new rows in the order of their groups, with each group's count.

    Stan cannot take an empty segment, so a group with no rows gets a copy of the first.
    """
    labels = new.labels[ragged.groups]
    advice = " A ragged fit predicts only for its own groups."
    codes = places_among(_key(table, ragged.column), labels, advice)
    groups = np.concatenate([codes, np.setdiff1d(np.arange(len(labels)), codes)])
    order = np.argsort(groups, kind="stable")
    data = subset(program, new, ragged.size, np.where(order < len(codes), order, 0))
    rows = UserRows((ragged.size,), order.shape, table.index, np.argsort(order)[: len(codes)])
    counts = {ragged.counts: np.bincount(groups)}
    return replace(with_values(program, data, counts), user_rows=(rows,))


def some_ragged_rows(
    program: Program, fitted: BoundData, ragged: Ragged, places: Array
) -> BoundData:
    """Return some of the fitted rows, in their order, with each group counted again.

    If the last group has none, a row that no group reaches is added, as Stan starts no segment
    past the end.
    """
    counts = fitted.values[ragged.counts]
    groups = np.repeat(np.arange(len(counts)), counts)[places]
    counts = np.bincount(groups, minlength=len(counts))
    data = subset(program, fitted, ragged.size, places if counts[-1] else np.append(places, 0))
    return with_values(program, data, {ragged.counts: counts})
