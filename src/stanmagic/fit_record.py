"""The record of a run: labelled draws, with all that produced them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData
from stanmagic.derived.derived_cache import DerivedCache
from stanmagic.derived.exported_tree import ExportedTree
from stanmagic.derived.fit_samples import FitSamples
from stanmagic.derived.quantities import Derived
from stanmagic.diagnostics.checks import check
from stanmagic.diagnostics.results import select_results
from stanmagic.diagnostics.verdicts import Checks
from stanmagic.docstrings import with_parameters
from stanmagic.draws.intervals import summarise
from stanmagic.draws.labelling import COMPLEX_DIM, in_users_order, stored_name
from stanmagic.draws.run_info import RunInfo
from stanmagic.draws.samples import Names, Patterns, Samples
from stanmagic.engine import ChainTuning, RunLog, Settings
from stanmagic.result_table import returns_table

MOST_BYTES_COPIED = 100_000_000


class UserFunctions(dict[str, Callable[[Any], Any]]):
    """The functions given to `derive`, by name. A lambda cannot be pickled, so they stay behind."""

    def __reduce__(self) -> tuple[Any, ...]:
        return UserFunctions, ()


@dataclass(frozen=True, eq=False, repr=False)
class FitRecord:
    """The draws of one run, with all that produced them. None of it changes once it is made."""

    tree: xr.DataTree  # What was sampled. After loading, also the derived arrays in the file.
    model: CheckedModel
    data: BoundData
    settings: Settings
    log: RunLog
    run: RunInfo
    tunings: tuple[ChainTuning, ...] = ()  # Each chain's, for `extend`. Not every fit has them.
    omit: Patterns = ()  # Left out of the checks and the report.
    from_cache: bool = False
    # Copies of a fit share this, so one with other parameters or data needs a new one.
    derived_cache: DerivedCache = field(default_factory=DerivedCache)
    functions: UserFunctions = field(default_factory=UserFunctions)

    @property
    def idata(self) -> xr.DataTree:
        """All the draws, as ArviZ's DataTree. The derived ones are computed on first use."""
        return self._complete_export.current()

    @cached_property
    def export(self) -> ExportedTree:
        return ExportedTree(self.samples, self.derived_cache)

    @cached_property
    def _complete_export(self) -> ExportedTree:
        self.samples.derived.compute_all()
        return self.export

    @cached_property
    def samples(self) -> FitSamples:
        sampled = (self.tree, self.model.program, self.data, self.run)
        derived = Derived(
            Samples(*sampled), self.model, self.data, self.settings, self.derived_cache
        )
        return FitSamples(*sampled, derived=derived)

    @cached_property
    def checks(self) -> Checks:
        """The diagnostic checks, with their verdict and the next step."""
        return check(self.samples, omit=self.omit)

    @cached_property
    def calls(self) -> Counter[str]:
        """How often each method that draws noise was called, so that each call can have its own."""
        return Counter()

    def with_posterior(self, posterior: xr.Dataset) -> Self:
        """Return a copy with variables added, reordered or marked, and the same parameters."""
        tree = self.tree.copy()
        tree["posterior"] = posterior
        return replace(self, tree=tree)

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def priors(self) -> dict[str, str]:
        """The priors of a fit from a formula, by result. Other fits have theirs in `model.code`."""
        formula = self.data.encoder.formula
        return {own.result: str(own.prior) for own in formula.priors} if formula else {}

    @property
    def messages(self) -> str:
        """What the program printed, then what Stan complained of."""
        complaints = [
            f"{complaint.count:,} x in {complaint.stage}: {complaint}"
            for complaint in self.log.complaints
        ]
        return "\n".join([self.log.printed, *complaints]).strip()

    def __getitem__(self, name: str) -> xr.DataArray:
        """Return a variable, as (chain, draw, ...), or one element such as `alpha[AITKIN]`.

        Changing the result does not change the fit.
        """
        if "[" in name:
            return _detached(self.samples.element(name))
        array = in_users_order(self.samples.variable(stored_name(name)), self.data)
        if COMPLEX_DIM in array.dims:
            real, imaginary = (array.isel({COMPLEX_DIM: part}, drop=True) for part in (0, 1))
            return real + 1j * imaginary
        return _detached(array)

    def __iter__(self) -> Iterator[str]:
        return iter(self.samples.names)

    @with_parameters(
        hdi="Give the narrowest interval that holds `prob`, from `hdi_lower` to `hdi_upper`."
    )
    @returns_table
    def summary(
        self,
        var_names: Names = None,
        parameters: Names = None,
        omit: Patterns = None,
        *,
        prob: float | None = None,
        hdi: bool = False,
    ) -> pd.DataFrame:
        """Summarise the posterior of each element.

        Constants, replicates and the log-likelihood appear only if they are named.

        Returns
        -------
        DataFrame
            A row for each element, with its mean, sd, median, interval, Monte Carlo error,
            effective sample sizes and R-hat. With `prob=0.95`, the interval is from `q2.5` to
            `q97.5`.

        Examples
        --------
        >>> fit.summary(["Intercept", "sigma"], prob=0.95)
        """
        if omit is None and var_names is None and parameters is None:
            omit = self.omit
        return summarise(
            self.samples, select_results(self.samples, var_names, parameters, omit), prob, hdi
        )

    @with_parameters()
    @returns_table
    def to_dataframe(
        self, var_names: Names = None, parameters: Names = None, omit: Patterns = ()
    ) -> pd.DataFrame:
        """Put the draws in a table.

        Replicates and the log-likelihood appear only if they are named.

        Returns
        -------
        DataFrame
            A row for each draw and a column for each element, then `chain__`, `draw__` and
            `diverging__`.

        Examples
        --------
        >>> fit.to_dataframe("sigma")
        """
        selection = self.samples.select(var_names, parameters, omit)
        chain, draw = np.indices(self.samples.shape).reshape(2, -1)
        parts = [
            pd.DataFrame(self.samples.flat(name)[:, :, at].reshape(len(draw), -1))
            for name, at in selection.positions.items()
        ]
        parts.append(pd.DataFrame({0: chain, 1: draw, 2: self.samples.diverging.ravel()}))
        names = [*selection.names, "chain__", "draw__", "diverging__"]
        return pd.concat(parts, axis=1).set_axis(names, axis=1)


def _detached(array: xr.DataArray) -> xr.DataArray:
    """Return a copy, so that `x *= 2` harms no draws. A very large array is read-only instead."""
    if array.nbytes <= MOST_BYTES_COPIED:
        return array.copy()
    view = array.values.view()
    view.flags.writeable = False
    return array.copy(deep=False, data=view)
