"""Arranges Stan's arrays as an ArviZ DataTree, with the user's labels as coordinates."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from stanmagic.data import BoundData
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.draws.roles import Roles
from stanmagic.draws.variable_role import VariableRole, with_role
from stanmagic.engine import Arrays, RunResult
from stanmagic.lang import Expression, Program, StanType
from stanmagic.lang.expressions import Name

COMPLEX_DIM = "complex"  # A word of Stan's, so no variable or size can have this name.
SAVED_BLOCKS = ("parameters", "transformed parameters", "generated quantities")
_UNASSIGNED_INT = -(2**31)


@dataclass(frozen=True)
class Leaf:
    """A variable, or one member of a tuple."""

    name: str
    block: str
    type: StanType
    sizes: tuple[Expression, ...]


def leaves(program: Program, *blocks: str) -> Iterator[Leaf]:
    """Yield the variables of these blocks, with each tuple taken apart into its members."""

    def members(
        name: str, block: str, stan_type: StanType, outer: tuple[Expression, ...]
    ) -> Iterator[Leaf]:
        if not stan_type.members:
            yield Leaf(name, block, stan_type, outer + stan_type.shape)
        for position, member in enumerate(stan_type.members, 1):
            yield from members(f"{name}.{position}", block, member, outer + stan_type.shape)

    for declared in program.declarations:
        if declared.block in blocks:
            yield from members(declared.name, declared.block, declared.type, ())


def known_shape(leaf: Leaf, values: Mapping[str, Any]) -> tuple[int, ...]:
    """Return the shape of one draw. A size that only Stan can work out counts as 0."""
    shape = tuple(max(0, int(evaluate(size, values) or 0)) for size in leaf.sizes)
    return (*shape, 2) if leaf.type.scalar == "complex" else shape


def stored_name(name: str) -> str:
    """Return a variable's name in the tree, where ArviZ reserves `chain` and `draw`."""
    return f"{name}_" if name in ("chain", "draw") else name


def to_tree(
    result: RunResult,
    program: Program,
    data: BoundData,
    roles: Roles,
    blocks: tuple[str, ...] = SAVED_BLOCKS,
    left_out: Collection[str] = (),
) -> xr.DataTree:
    """Return the draws of these blocks' variables, and the data, in ArviZ's groups."""
    groups: dict[str, dict[str, xr.DataArray]] = {"posterior": {}}
    chains, draws = result.shape
    counters = {"chain": np.arange(chains), "draw": np.arange(draws)}
    for leaf in leaves(program, *blocks):
        if leaf.name.partition(".")[0] in left_out:
            continue
        array = _labelled_draws(leaf, result.draws, data, (chains, draws)).assign_coords(counters)
        if observed := roles.replicates.get(leaf.name):
            array = with_role(array, VariableRole(imitates=stored_name(observed)))
        groups.setdefault(roles.group(leaf.name), {})[stored_name(leaf.name)] = array
    groups["sample_stats"] = {
        name: xr.DataArray(values, counters) for name, values in result.stats.items()
    }
    numbering = {name for gaps in data.encoder.gaps for name in (gaps.slots, gaps.is_missing)}
    for leaf in leaves(program, "data"):
        if leaf.name in data.values.keys() - numbering and (
            leaf.sizes or leaf.name in roles.observed
        ):
            group = "observed_data" if leaf.name in roles.observed else "constant_data"
            values = np.asarray(data.as_given(leaf.name))
            if leaf.type.scalar == "complex":
                values = np.stack([values.real, values.imag], axis=-1)
            groups.setdefault(group, {})[stored_name(leaf.name)] = _labelled(values, leaf, data)
    return xr.DataTree.from_dict({name: xr.Dataset(group) for name, group in groups.items()})


def _labelled_draws(
    leaf: Leaf, arrays: Arrays, data: BoundData, shape: tuple[int, int]
) -> xr.DataArray:
    """Return a variable's draws with their labels and role. `shape` is (chains, draws)."""
    values: NDArray[Any] | None = arrays.get(leaf.name)
    if values is None:  # Stan writes no column for a variable with no elements.
        values = np.empty((*shape, *known_shape(leaf, data.values)))
    if leaf.type.scalar == "int":
        values = _as_integers(values)
    array = _labelled(values, leaf, data, "chain", "draw")
    lower = evaluate(leaf.type.lower, data.values)
    is_positive = bool(np.ndim(lower) == 0 and lower == 0 and leaf.type.scalar == "real")
    return with_role(array, VariableRole(leaf.block, leaf.type.base, is_positive=is_positive))


def _as_integers(values: NDArray[np.float64]) -> NDArray[Any]:
    """Convert draws to integers in place, so that no second copy is needed.

    A variable with a failed draw stays real, to hold NaN.
    """
    for chain in values:
        chain[chain == _UNASSIGNED_INT] = np.nan
    if not all(np.isfinite(chain).all() for chain in values):
        return values
    integers = values.view(np.int64)
    for index in range(len(values)):
        integers[index] = values[index].astype(np.int64)
    return integers


def _coordinates(labels: Sequence[str | int]) -> NDArray[Any]:
    array = np.array(labels) if len(labels) else np.arange(0)
    # NumPy would round identifiers that do not all fit one type of integer.
    return np.array(labels, object) if array.dtype.kind == "f" else array


def _labelled(values: NDArray[Any], leaf: Leaf, data: BoundData, *leading: str) -> xr.DataArray:
    return with_labels(values, leaf.name, leaf.sizes, data, *leading)


def with_labels(
    values: NDArray[Any], variable: str, sizes: Sequence[Expression], data: BoundData, *leading: str
) -> xr.DataArray:
    """Return the values as a DataArray, with the axes `leading` and then one for each size.

    An axis is named after its size, and takes its labels by that name alone.
    """
    coords: dict[str, Any] = {}
    for axis, size in enumerate(sizes):
        count = values.shape[len(leading) + axis]
        name = size.value if isinstance(size, Name) else None
        dim = stored_name(name) if name else f"{variable}_dim_{axis}"
        while dim in coords:  # The second K of a matrix[K, K].
            dim += "'"
        labels = data.labels.get(name or "", range(1, count + 1))
        coords[dim] = _coordinates(labels)
        if (rows := data.rows_of([name or ""])) and rows.shape == (count,):
            coords[dim] = rows.rows_by_place() + 1  # So that y_rep[3] is of the user's third row.
    if values.ndim > len(leading) + len(sizes):
        coords[COMPLEX_DIM] = ["real", "imag"]
    return xr.DataArray(values, coords, (*leading, *coords))


def in_users_order(array: xr.DataArray, data: BoundData) -> xr.DataArray:
    """Return the array with any rows that were sorted into groups back in the user's order."""
    for rows in data.user_rows:
        dim = stored_name(rows.sizes[0])
        if rows.shape == (array.sizes.get(dim),):
            array = array.isel({dim: rows.places})
    return array
