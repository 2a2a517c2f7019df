"""Adds quantities computed from the posterior, draw by draw."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.draws.foreign import as_samples
from stanmagic.draws.samples import UnknownName
from stanmagic.draws.variable_role import USER_DERIVED, VariableRole, role_of, with_role
from stanmagic.errors import StanError, did_you_mean
from stanmagic.fit_record import FitRecord, UserFunctions

Record = TypeVar("Record", bound=FitRecord)


def with_quantities(fit: Record, functions: Mapping[str, Callable[[Any], Any]]) -> Record:
    """Return a copy of the fit with the results in its posterior. Each sees those before it."""
    tree, names = fit.tree, fit.samples.names
    taken = set(names) | {str(name) for group in tree.children.values() for name in group.variables}
    posterior = tree["posterior"].to_dataset()
    for name, function in functions.items():
        if name in taken or not name.isidentifier():
            raise StanError(f"{name} is taken, or is not a plain name. Derive it under another.")
        if not callable(function):
            raise StanError(f'Give {name} as a function: {name}=lambda p: p["a"] - p["b"].')
        try:
            result = function(_Posterior.of(posterior))
        except UnknownName:
            raise
        except KeyError as error:
            known = [str(variable) for variable in posterior.data_vars]
            missing = str(error.args[0]).removeprefix("No variable named '").partition("'")[0]
            raise StanError(
                f"Deriving {name} asked for {missing}, which the posterior does not have."
                f"{did_you_mean(missing, known)}"
            ) from None
        array = _per_draw(name, result, posterior)
        posterior[name] = with_role(array.drop_attrs(deep=False), VariableRole(USER_DERIVED))
    functions = UserFunctions({**fit.functions, **functions})
    return replace(fit.with_posterior(posterior), functions=functions)


def with_quantities_of(old: FitRecord, new: Record) -> Record:
    """Return `new` with the quantities that were derived for `old`, where they can be repeated."""
    posterior = old.tree["posterior"].to_dataset()
    for name, function in old.functions.items():
        # The user's code may raise anything, or read a variable that has changed since.
        with suppress(Exception):
            again = _per_draw(name, function(_Posterior.of(posterior)), posterior)
            if np.array_equal(again, posterior[name], equal_nan=True):
                new = with_quantities(new, {name: function})
    return new


def lost_quantities(old: FitRecord, new: FitRecord) -> str:
    """Return a sentence that names what was derived for `old` and not for `new`, or ""."""
    derived = [n for n, a in old.samples.variables.items() if role_of(a).block == USER_DERIVED]
    if not (lost := [name for name in derived if name not in new.samples.variables]):
        return ""
    return f"{brief_list(lost)} could not be computed for the new draws. Use derive() again."


class _Posterior(xr.Dataset):
    """A Dataset that also gives single elements by the summary's names, such as `b[x]`."""

    __slots__ = ()

    @classmethod
    def of(cls, posterior: xr.Dataset) -> xr.Dataset:
        return cls(posterior.copy(deep=True).data_vars)  # So that `x *= 2` harms no draws.

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and "[" in key and key.partition("[")[0] in self.data_vars:
            plain = xr.Dataset({key.partition("[")[0]: self[key.partition("[")[0]]})
            return as_samples(plain).element(key).reset_coords(drop=True)
        return super().__getitem__(key)


def _per_draw(name: str, result: Any, posterior: xr.Dataset) -> xr.DataArray:
    """Return a function's result as (chain, draw, ...).

    Raise unless it has a value for each draw.
    """
    shape = (posterior.sizes["chain"], posterior.sizes["draw"])
    if isinstance(result, np.ndarray) and result.shape[:2] == shape:
        extra = [f"{name}_dim_{axis}" for axis in range(result.ndim - 2)]
        result = xr.DataArray(result, dims=("chain", "draw", *extra))
    sizes = getattr(result, "sizes", {})
    is_numbers = isinstance(result, xr.DataArray) and result.dtype.kind in "biuf"
    if not is_numbers or (sizes.get("chain"), sizes.get("draw")) != shape:
        raise StanError(
            f"{name} must have a number for each chain and draw, and has the sizes {dict(sizes)}. "
            'Reduce over other dimensions only, as in p["theta"].mean("J").'
        )
    array: xr.DataArray = result.reset_coords(drop=True).transpose("chain", "draw", ...)
    # Part of a dimension, such as two of the groups, would be padded with NaN to the whole.
    for dim in array.dims[2:]:
        if dim in posterior.dims and not array[dim].equals(posterior[dim]):
            array = array.rename({dim: f"{name}_{dim}"})
    return array.astype(int) if array.dtype == bool else array
