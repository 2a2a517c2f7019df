"""The results of `Fit.effect` and `Fit.contrast`, and their tables."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.docstrings import with_parameters
from stanmagic.errors import StanError
from stanmagic.prediction.average_result import INTERVAL_HELP, Averages
from stanmagic.presentation import Displayed, HasHtml, presenter
from stanmagic.result_table import returns_table

MOST_LINES = 500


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
    n_lines: int = 0  # How many single draws its plot shows.

    @with_parameters(
        prob=INTERVAL_HELP, lines="Show this many single draws of the curve, in place of its band."
    )
    def plot(self, prob: float | None = None, *, lines: int = 0) -> Any:
        """Plot the expected outcome and its interval, with the data.

        Returns
        -------
        Plot
            A notebook shows it, and `.save(path)` writes it.

        Examples
        --------
        >>> fit.effect("x").plot(prob=0.95)
        """
        if (
            isinstance(lines, bool)
            or not isinstance(lines, Integral)
            or not 0 <= lines <= MOST_LINES
        ):
            raise StanError(f"lines= takes a whole number up to {MOST_LINES}, and is {lines!r}.")
        if lines and not self.is_line:
            raise StanError("This effect is shown as separate values, so it has no lines to draw.")
        return presenter().to_plot(replace(self, n_lines=int(lines)), prob)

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

    no_change: int  # 0 for a difference, and 1 for a ratio.

    @with_parameters(prob=INTERVAL_HELP)
    @returns_table
    def to_frame(self, prob: float | None = None) -> pd.DataFrame:
        """Summarise the change.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower` and `upper`, beside the columns' values, and `p_positive`, the
            probability that the change is an increase. For a ratio, that is `p_above_1`.

        Examples
        --------
        >>> fit.contrast(x=(0, 1)).to_frame()
        """
        rises = (self.draws > self.no_change).mean(("chain", "draw")).values.ravel()
        name = "p_above_1" if self.no_change else "p_positive"
        return (
            super()
            .to_frame(prob)
            .assign(**{name: rises if self.draws["draw"].size > 1 else np.nan})
        )
