"""The result that users hold, and all that they can ask of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from stanmagic import call_site
from stanmagic.checked_model import FilePath
from stanmagic.criticism.loo import Loo, loo
from stanmagic.draws.for_arviz import to_arviz
from stanmagic.draws.samples import Names, Patterns
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.user_quantities import with_quantities
from stanmagic.model import Model
from stanmagic.presentation import Displayed
from stanmagic.runtime import progress
from stanmagic.runtime.stopping import stoppable
from stanmagic.storage import fit_file

if TYPE_CHECKING:
    from stanmagic.effects.marginal import Contrast, Effect
    from stanmagic.plots.accessor import FitPlots
    from stanmagic.prediction.expectation import Expectation
    from stanmagic.prediction.predicting import Prediction
    from stanmagic.reports.report import Report


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitRecord, Displayed):
    model: Model

    @classmethod
    def of(cls, record: FitRecord, model: Model) -> Fit:
        parts: dict[str, Any] = {each.name: getattr(record, each.name) for each in fields(record)}
        return replace(cls(**parts), model=model)

    @property
    def plot(self) -> FitPlots:
        """The plots: `fit.plot.trace()`, `fit.plot.corner()`, and so on."""
        from stanmagic.plots.accessor import FitPlots

        return FitPlots(self, self.omit)

    def report(
        self,
        var_names: Names = None,
        parameters: Names = None,
        omit: Patterns = None,
        *,
        prob: float | None = None,
    ) -> Report:
        """The checks, summary and plots. `.save("fit.html")` writes them as one offline page."""
        from stanmagic.reports.fit_report import report

        return report(self, var_names, parameters, omit, prob=prob)

    @stoppable()
    def loo(
        self,
        var_name: str | None = None,
        *,
        refit: bool = False,
        seed: int | None = None,
        workers: int | None = None,
        executor: Any = None,
        quiet: bool = False,
    ) -> Loo:
        """Leave-one-out cross-validation: `.elpd`, `.se`, `.p` and `.pareto_k`.

        `var_name` chooses among log-likelihoods. `refit=True` fits the model again without each
        influential row, and the other options are then those of `kfold`.
        """
        if not refit:
            return loo(self.samples, var_name, self.checks)
        from stanmagic.criticism.crossvalidation import loo_with_refits
        from stanmagic.engine import Placement

        return loo_with_refits(self, var_name, seed, Placement(workers, executor), quiet)

    @stoppable()
    def kfold(
        self,
        k: int = 10,
        by: Any = None,
        *,
        var_name: str | None = None,
        seed: int | None = None,
        workers: int | None = None,
        executor: Any = None,
        quiet: bool = False,
    ) -> Loo:
        """Cross-validation by `k` refits. With `by`, a column, whole groups are left out.

        The refits run on `workers` local processes, or on `executor`, a Dask Client. `seed` deals
        other folds, and `quiet` hides the progress.
        """
        from stanmagic.criticism.crossvalidation import kfold
        from stanmagic.engine import Placement

        return kfold(self, k, by, var_name, seed, Placement(workers, executor), quiet)

    def derive(self, **functions: Callable[[xr.Dataset], Any]) -> Fit:
        """A new fit with more variables: `fit.derive(tau=lambda p: np.exp(p["log_tau"]))`."""
        return with_quantities(self, functions)

    @stoppable()
    def predict(
        self,
        *sources: object,
        rows: object = None,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        new_groups: bool = False,
        varying: bool = True,
        seed: int | None = None,
    ) -> Prediction:
        """New observations for `rows`, a dataframe that is coded as the fitted one was.

        With no `rows`, they are the fitted ones. `columns` names the column of a Stan variable.
        `new_groups=True` draws effects for labels that the fit never saw, and `varying=False` sets
        a formula's group effects to zero. With no `seed`, each call has noise of its own, which a
        seeded fit repeats when rerun.
        """
        from stanmagic.prediction.predicting import predict

        return predict(self, _given([*sources, rows]), columns or {}, new_groups, varying, seed)

    @stoppable()
    def expected(
        self,
        *sources: object,
        rows: object = None,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        new_groups: bool = False,
        varying: bool = True,
        var_name: str | None = None,
        seed: int | None = None,
    ) -> Expectation:
        """The outcome's mean for each row and draw, or each category's probability.

        `var_name` chooses among outcomes. The other options are those of `predict`.
        """
        from stanmagic.prediction.expectation import expected

        return expected(
            self, _given([*sources, rows]), columns or {}, var_name, new_groups, varying, seed
        )

    @stoppable()
    def effect(
        self,
        column: str,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        *,
        var_name: str | None = None,
        seed: int | None = None,
        prob: float | None = None,
    ) -> Effect:
        """The expected outcome along a column, averaged over the fitted rows.

        `by` gives a curve for the rows of each group. `at={"age": 40}` fixes other columns, or
        chooses this one's values. `var_name` chooses among outcomes, and `prob` is the width of
        the intervals. With many rows, `seed` chooses the sample that speeds up the average.
        """
        from stanmagic.effects.marginal import effect

        return effect(self, column, by, at, var_name, seed, prob)

    @stoppable()
    def contrast(
        self,
        changes: Mapping[str, Any] | None = None,
        /,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        var_name: str | None = None,
        seed: int | None = None,
        prob: float | None = None,
        **columns: Any,
    ) -> Contrast:
        """The average change in the expected outcome: `fit.contrast(dose=(0, 2))`.

        A column whose name is no keyword goes in a dict. The options are those of `effect`.
        """
        from stanmagic.effects.marginal import contrast

        pairs = columns if changes is None else {}
        if isinstance(changes, Mapping):
            pairs = {**changes, **columns}
        return contrast(self, pairs, by, at, var_name, seed, prob)

    @stoppable()
    def r2(self, var_name: str | None = None) -> xr.DataArray:
        """Bayesian R², for each draw: the share of the outcome's variance that the mean has."""
        from stanmagic.criticism.r_squared import r_squared

        return r_squared(self, var_name)

    @stoppable()
    def sensitivity(self, var_names: Names = None, *, priors: Names = None) -> pd.DataFrame:
        """How far each result moves with a little more or less `prior`, and `likelihood`.

        From 0.05 it is sensitive, and `diagnosis` says what that means. `priors` names the
        variables whose priors are scaled: by default, all but the group effects.
        """
        from stanmagic.priors.sensitivity import sensitivity

        return sensitivity(self, var_names, priors)

    def mend(self, *, quiet: bool = False) -> Fit:
        """A new fit of the same posterior, with the cure for this one's trouble applied.

        `.model.code` and `.settings` show what changed. `quiet` hides the progress and the account
        of it. With no sure cure, it raises a StanError that gives the advice.
        """
        from stanmagic.fitting.mending import mend

        tell = (lambda _: None) if quiet else progress.announce
        with stoppable(), progress.silenced(quiet):
            mended = mend(self, call_site.python_target() or "mended", tell)
        fit = mended.fit
        tell(f"{mended.account}\n{fit.checks.verdict}" if fit.checks.ok else repr(fit.checks))
        is_same = fit.model is self.model
        return Fit.of(
            fit, self.model if is_same else Model.unchecked(fit.model.program, fit.model.threads)
        )

    def to_arviz(self) -> Any:
        """A copy for the installed ArviZ, with each replicate under its outcome's name."""
        return to_arviz(replace(self.samples, tree=self.idata))

    def save(self, path: FilePath) -> Path:
        """Write one NetCDF file, which `stanmagic.load` and ArviZ both open."""
        return fit_file.save(self, path)

    def __repr__(self) -> str:
        from stanmagic.reports.static import fit_text

        return fit_text(self)

    def _repr_html_(self) -> str:
        from stanmagic.reports.static import fit_html

        return fit_html(self)


def _given(rows: Sequence[object]) -> list[object]:
    return [each for each in rows if each is not None]


def load(path: FilePath) -> Fit:
    """Read a file written by `fit.save`. It needs no CmdStan, and runs nothing from the file."""
    record = fit_file.load(path)
    return Fit.of(record, Model.unchecked(record.model.program, record.model.threads))
