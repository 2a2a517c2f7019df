"""The result of `Fit.forecast`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.arrays import Floats
from stanmagic.docstrings import with_parameters
from stanmagic.prediction.tables import mean_sd_and_interval
from stanmagic.presentation import Displayed, presenter
from stanmagic.result_table import returns_table


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Displayed):
    """The next values of a series, as `Fit.forecast` returns them. It shows as a fan chart.

    Attributes
    ----------
    draws : xarray.DataArray
        Whole paths, as (chain, draw, step), and then an axis for each of several series.
    index : Index
        The label of each step.
    notes : tuple of str
        Cautions and notes.
    """

    draws: xr.DataArray
    index: "pd.Index[Any]"
    past: Floats  # The observed values, with time along the first axis.
    past_index: "pd.Index[Any]"
    notes: tuple[str, ...]

    @with_parameters()
    @returns_table
    def to_frame(self, prob: float | None = None) -> pd.DataFrame:
        """Summarise the forecast of each step.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower` and `upper`. With several series, each step has a row for each.

        Examples
        --------
        >>> series.forecast(5).to_frame(prob=0.95)
        """
        figures = mean_sd_and_interval(self.draws, prob)
        others = [self.draws.indexes[dim] for dim in self.draws.dims[3:]]
        index = pd.MultiIndex.from_product([self.index, *others]) if others else self.index
        return pd.DataFrame({name: np.ravel(values) for name, values in figures.items()}, index)

    @with_parameters(prob="The probability that the widest band holds.")
    def plot(self, prob: float | None = None) -> Any:
        """Draw the series, and after it a fan of the forecast's intervals.

        Returns
        -------
        Plot
            A notebook shows it, and `.save("forecast.png")` writes it.

        Examples
        --------
        >>> series.forecast(5).plot()
        """
        return presenter().to_plot(self, prob)

    def __repr__(self) -> str:
        return "\n".join([f"Forecast of {self.draws.name}:", repr(self.to_frame()), *self.notes])
