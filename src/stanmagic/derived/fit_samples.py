"""A fit's draws together with the variables that can be derived from them."""

from dataclasses import dataclass, field

import xarray as xr

from stanmagic.derived.quantities import Derived
from stanmagic.draws.samples import Samples


@dataclass(frozen=True, eq=False)
class FitSamples(Samples):
    """Samples in which a derived variable can be named like any other, which computes it."""

    derived: Derived = field(kw_only=True)

    def variable(self, name: str) -> xr.DataArray:
        if name not in self.variables:
            if name in self.derived.variables:
                return self.derived.array(self.derived.variables[name])
            looks_derived = name.startswith("log_lik") or name.endswith("_rep")
            if looks_derived and not self.derived.factors.is_understood:
                self.derived.density_check()  # Its error says which statement is in the way.
        return super().variable(name)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.variables, *self.derived.variables]))


def derived_of(samples: Samples) -> Derived | None:
    """Return what derives variables for these draws, or None if they come with no model."""
    return samples.derived if isinstance(samples, FitSamples) else None
