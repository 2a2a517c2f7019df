"""What one array of draws is for.

The role travels with its array, in the attributes that users see on `fit["y_rep"]` and that are
saved. Only this module knows those attributes' names.
"""

from dataclasses import dataclass
from typing import Any

import xarray as xr

USER_DERIVED = "derived"  # The `block` of a variable that `fit.derive` added.


@dataclass(frozen=True)
class VariableRole:
    """Where an array comes from, and how tables, plots and checks should treat it."""

    block: str = ""  # Where the program declares it. Empty if no program that we know does.
    stan_type: str = ""
    imitates: str = ""  # For a replicate, the observed variable.
    is_positive: bool = False  # It is declared with a lower bound of 0.
    is_auxiliary: bool = False  # It only helps the sampler, so tables and plots pass it by.
    is_primary: bool = False  # It is a formula's main result, which plots put first.
    is_derived: bool = False  # We computed it from the model block.
    is_censored: bool = False  # It is a replicate of data of which some are censored.
    is_from_own_past: bool = False  # It is a series, each value drawn from the replicated past.

    @property
    def may_be_parameter(self) -> bool:
        """Whether the sampler moved it, or may have for all that is known."""
        return self.block in ("parameters", "")


_TEXTS = {"block": "block", "stan_type": "stan_type", "imitates": "observed"}
_FLAGS = {
    "is_positive": "positive",
    "is_auxiliary": "auxiliary",
    "is_primary": "primary",
    "is_derived": "derived",
    "is_censored": "censored",
    "is_from_own_past": "from_own_past",
}


def role_of(array: xr.DataArray) -> VariableRole:
    texts = {field: array.attrs[name] for field, name in _TEXTS.items() if name in array.attrs}
    flags: dict[str, Any] = {field: name in array.attrs for field, name in _FLAGS.items()}
    return VariableRole(**texts, **flags)


def with_role(array: xr.DataArray, role: VariableRole) -> xr.DataArray:
    """Return the array with the parts of `role` that are set added to the role that it has."""
    texts = {name: text for field, name in _TEXTS.items() if (text := getattr(role, field))}
    flags = {name: 1 for field, name in _FLAGS.items() if getattr(role, field)}
    return array.assign_attrs(texts | flags)
