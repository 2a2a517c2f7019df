"""Draws of averages over rows, with their table."""

from dataclasses import dataclass
from itertools import product

import pandas as pd
import xarray as xr

from stanmagic.docstrings import with_parameters
from stanmagic.prediction.tables import mean_sd_and_interval
from stanmagic.presentation import HasHtml
from stanmagic.result_table import returns_table
from stanmagic.stats.width import resolve_prob

INTERVAL_HELP = (
    "The probability that each interval holds, if not the one that the result was made with."
)


@dataclass(frozen=True, eq=False, repr=False)
class Averages:
    """Draws of averages over the rows, with notes."""

    draws: xr.DataArray
    notes: tuple[str, ...]
    prob: float | None  # The width of its intervals, unless a method is given another.

    def width(self, prob: float | None = None) -> float:
        """Return the probability that an interval holds: `prob`, or else the result's own."""
        return resolve_prob(self.prob if prob is None else prob)

    @with_parameters(prob=INTERVAL_HELP)
    @returns_table
    def to_frame(self, prob: float | None = None) -> pd.DataFrame:
        """Summarise the average at each value.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower` and `upper`, beside the columns' values.

        Examples
        --------
        >>> fit.effect("x").to_frame(prob=0.95)
        """
        dims = [str(dim) for dim in self.draws.dims[2:]]
        cells = product(*(self.draws[dim].values.tolist() for dim in dims))
        names = [self.draws[dim].attrs.get("column", dim) for dim in dims]
        names = [f"by {name}" if name in names[:at] else name for at, name in enumerate(names)]
        table = pd.DataFrame(list(cells), columns=names)
        figures = pd.DataFrame(
            {
                name: values.ravel()
                for name, values in mean_sd_and_interval(self.draws, self.width(prob)).items()
            }
        )
        clashing = {name: f"{name}_column" for name in figures}
        return pd.concat([table.rename(columns=clashing), figures], axis=1)

    def __repr__(self) -> str:
        return "\n".join(
            [f"{self.draws.name}:", self.to_frame().to_string(index=False), *self.notes]
        )


@dataclass(frozen=True, eq=False, repr=False)
class Average(Averages, HasHtml):
    """An average over the rows of an Expectation.

    Attributes
    ----------
    draws : xarray.DataArray
        The average as (chain, draw), then any groups, and then any categories.
    notes : tuple of str
        Cautions, and what was averaged over.
    """
