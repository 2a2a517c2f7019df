"""Orders results: first those for all the data, then those by group, then those by row."""

from collections.abc import Mapping

import xarray as xr

from stanmagic.data import BoundData
from stanmagic.lang import Program
from stanmagic.lang.expressions import Name

_Arrays = Mapping[str, xr.DataArray]


def top_level_first(
    variables: _Arrays, observed: _Arrays, constant: _Arrays, program: Program, data: BoundData
) -> list[str]:
    """Return the variables' names, level by level. Within a level, their own order is kept."""
    # A matrix's columns have labels too, but they are predictors and not groups.
    columns = {dim for array in {**observed, **constant}.values() for dim in array.dims[1:]}
    indexed = {
        upper.value
        for variable in program.declared("data")
        if variable.name in constant and variable.type.scalar == "int"
        if (upper := variable.type.upper) and isinstance(upper, Name)
    }
    groups = indexed | (data.labels.keys() - columns)
    rows = {array.dims[0] for array in observed.values() if array.dims} - columns - groups

    def level(name: str) -> int:
        sizes = set(variables[name].dims)
        return 2 if sizes & rows else 1 if sizes & groups else 0

    return sorted(variables, key=level)
