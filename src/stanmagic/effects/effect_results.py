"""The results of `Fit.effect` and `Fit.contrast`, and their tables."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.docstrings import with_parameters
from stanmagic.prediction.tables import mean_sd_and_interval
from stanmagic.presentation import Displayed, HasHtml, presenter
from stanmagic.stats.width import resolve_prob

_PROB = "The probability that each interval holds, if not the one that the result was made with."


@dataclass(frozen=True, eq=False, repr=False)
class Averages:
    """What an Effect and a Contrast share: draws of averages over the rows, with notes."""

    draws: xr.DataArray
    notes: tuple[str, ...]
    prob: float | None  # The width of its intervals, unless a method is given another.

    def width(self, prob: float | None = None) -> float:
        """Return the probability that an interval holds: `prob`, or else the result's own."""
        return resolve_prob(self.prob if prob is None else prob)

    @with_parameters(prob=_PROB)
    def to_frame(self, prob: float | None = None) -> pd.DataFrame:
        """Summarise the average expected outcome at each value.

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
class Effect(Averages, Displayed):
    """The expected outcome along a column, as `Fit.effect` returns it. It shows as a plot.

    Attributes
    ----------
    draws : xarray.DataArray
        The averages as (chain, draw), then an axis for each column, and then any categories.
    notes : tuple of str
        Cautions, and what was averaged over and held fixed.
    """

    is_labelled: bool  # Whether the column holds labels, and not numbers.
    is_line: bool  # Whether straight lines between its values follow the model.
    points: pd.DataFrame | None  # The data: each row's value, outcome, weight and any subgroup.

    @with_parameters(prob=_PROB)
    def plot(self, prob: float | None = None) -> Any:
        """Plot the expected outcome and its interval, with the data.

        Returns
        -------
        Plot
            A notebook shows it, and `.save(path)` writes it.

        Examples
        --------
        >>> fit.effect("x").plot(prob=0.95)
        """
        return presenter().to_plot(self, prob)

    @with_parameters(path="The file to write, which ends in .png, .pdf, .svg or .html.")
    def save(self, path: Any) -> Any:
        """Write the plot to a file.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> fit.effect("x").save("effect.svg")
        """
        return self.plot().save(path)


@dataclass(frozen=True, eq=False, repr=False)
class Contrast(Averages, HasHtml):
    """The average change in the expected outcome, as `Fit.contrast` returns it.

    Attributes
    ----------
    draws : xarray.DataArray
        The change as (chain, draw), then an axis for each column, and then any categories.
    notes : tuple of str
        Cautions, and what was averaged over and held fixed.
    """

    @with_parameters(prob=_PROB)
    def to_frame(self, prob: float | None = None) -> pd.DataFrame:
        """Summarise the change.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower` and `upper`, beside the columns' values, and `p_positive`, the
            probability that the change is an increase.

        Examples
        --------
        >>> fit.contrast(x=(0, 1)).to_frame()
        """
        positive = (self.draws > 0).mean(("chain", "draw")).values.ravel()
        return (
            super()
            .to_frame(prob)
            .assign(p_positive=positive if self.draws["draw"].size > 1 else np.nan)
        )
