"""The result of `Fit.predict`, and its tables."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.data import BoundData
from stanmagic.data.labels import path_labels
from stanmagic.data.readings import Label
from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.docstrings import with_parameters
from stanmagic.draws.intervals import summarise
from stanmagic.draws.samples import Names, Samples
from stanmagic.draws.variable_role import role_of
from stanmagic.errors import StanError
from stanmagic.prediction.tables import frame_by_row
from stanmagic.presentation import HasHtml
from stanmagic.result_table import returns_table


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(HasHtml):
    """New observations and generated quantities for some rows, as `Fit.predict` returns them.

    `predicted["y_rep"]` gives a variable's draws, one for each of the fit's.

    Attributes
    ----------
    idata : xarray.DataTree
        All the draws, in the group `predictions`.
    data : BoundData
        The rows, as Stan got them.
    messages : str
        Cautions, notes on what was left out, and what Stan printed.
    """

    idata: xr.DataTree
    data: BoundData
    messages: str
    replicates: tuple[str, ...] = ()  # One for each outcome.
    title: str = ""  # What a single replicate is of, as the user wrote it.

    @property
    def samples(self) -> Samples:
        tree = {"posterior": self.idata["predictions"].to_dataset()}
        return Samples(xr.DataTree.from_dict(tree))

    def __getitem__(self, name: str) -> xr.DataArray:
        return self.samples.element(name) if "[" in name else self.samples.variable(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.samples.variables)

    @with_parameters(hdi="Give the highest-density interval, in place of the central one.")
    @returns_table
    def summary(
        self, var_names: Names = None, *, prob: float | None = None, hdi: bool = False
    ) -> pd.DataFrame:
        """Summarise every predicted variable, including the program's generated quantities.

        Returns
        -------
        DataFrame
            A row for each element, with its mean, sd, median and interval.

        Examples
        --------
        >>> fit.predict(df).summary()
        """
        samples = self.samples
        table = summarise(samples, samples.select(var_names), prob, hdi)
        return table.drop(columns=["mcse_mean", "ess_bulk", "ess_tail", "r_hat"])

    @with_parameters(
        var_name="The variable to summarise. It is needed if there are several outcomes."
    )
    @returns_table
    def to_frame(self, prob: float | None = None, var_name: str | None = None) -> pd.DataFrame:
        """Summarise the new observations of each row.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower` and `upper`, under the index of the rows.

        Examples
        --------
        >>> fit.predict(df).to_frame(prob=0.95)
        """
        if var_name is None and len(self.replicates) != 1:
            raise StanError(f"Say which variable is meant, with var_name=: {', '.join(self)}.")
        draws = self[var_name or self.replicates[0]]
        labels = replicate_labels(draws, self.data)
        if labels and not any(isinstance(label, str) for label in labels):  # Ratings from 0, say.
            draws = draws.copy(data=np.array(labels)[draws.values - 1])
        return frame_by_row(draws, self.data, prob)

    @property
    def is_one_column(self) -> bool:
        """Whether there is one outcome with a number in each row, which `to_frame` then shows."""
        if len(self.replicates) != 1:
            return False
        draws = self[self.replicates[0]]
        rows = self.data.rows_of([*map(str, draws.dims[2:])])
        return draws.ndim == 2 + (len(rows.sizes) if rows else 1) and not any(
            isinstance(e, str) for e in replicate_labels(draws, self.data)
        )

    @property
    def notes(self) -> list[str]:
        """The messages, and what the table of a single outcome leaves out."""
        others = [name for name in self if name not in self.replicates]
        return [
            *self.messages.splitlines(),
            *([f"To see {brief_list(others)} too, use .summary()."] if others else []),
        ]

    def __repr__(self) -> str:
        if not self.is_one_column:
            return f"{self.summary()!r}\n{self.messages}".rstrip()
        return "\n".join([f"Predicted {self.title}:", repr(self.to_frame()), *self.notes])


def replicate_labels(draws: xr.DataArray, data: BoundData) -> list[Label]:
    """Return what 1, 2, ... stand for in a replicate, if its outcome had labels."""
    recipe = data.encoder.recipe(role_of(draws).imitates)
    is_coded = recipe and recipe.groups and draws.dtype.kind == "i"
    return path_labels(recipe.groups or ()) if recipe and is_coded else []
