"""The result that users hold, and all that they can ask of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from stanmagic import call_site
from stanmagic.checked_model import FilePath
from stanmagic.criticism.loo import Loo, loo
from stanmagic.docstrings import with_parameters
from stanmagic.draws.for_arviz import to_arviz
from stanmagic.draws.samples import Names, Patterns
from stanmagic.fit_answers import AnswerMethods
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.user_quantities import with_quantities
from stanmagic.model import Model
from stanmagic.presentation import Displayed
from stanmagic.result_table import returns_table
from stanmagic.runs import Run
from stanmagic.runtime import progress
from stanmagic.runtime.stopping import stoppable
from stanmagic.storage import fit_file

if TYPE_CHECKING:
    from stanmagic.diagrams.diagram import Diagram
    from stanmagic.equations.equations_result import Equations
    from stanmagic.plots.accessor import FitPlots
    from stanmagic.reports.report import Report

_CROSS_VALIDATION = {
    "var_name": "The log-likelihood to use, if there are several.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(AnswerMethods, Displayed):
    """The draws from a model, with their checks, plots, predictions and criticism."""

    model: Model

    @classmethod
    def of(cls, record: FitRecord, model: Model) -> Fit:
        """Return the record as a Fit, whose `.model` is the public Model."""
        parts: dict[str, Any] = {
            field.name: getattr(record, field.name) for field in fields(record)
        }
        return replace(cls(**parts), model=model)

    @property
    def plot(self) -> FitPlots:
        """The plots: `fit.plot.trace()`, `fit.plot.corner()`, and so on."""
        from stanmagic.plots.accessor import FitPlots

        return FitPlots(self, self.omit)

    @with_parameters()
    def report(
        self,
        var_names: Names = None,
        parameters: Names = None,
        omit: Patterns = None,
        *,
        prob: float | None = None,
    ) -> Report:
        """Make the report of checks, summary and plots.

        The names choose what the summary and the plots show. The checks cover the whole fit.

        Returns
        -------
        Report
            A notebook shows it, and `.save("fit.html")` writes it as one offline page.

        Examples
        --------
        >>> fit.report(prob=0.95)
        """
        from stanmagic.reports.fit_report import report

        return report(self, var_names, parameters, omit, prob=prob)

    @stoppable()
    @with_parameters(
        _CROSS_VALIDATION,
        refit="Fit the model again without each influential row. The options below are for "
        "those refits.",
        seed="The refits' seed.",
    )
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
        """Estimate how well the model predicts each row when it is left out.

        This is leave-one-out cross-validation (LOO), by Pareto-smoothed importance sampling.

        Returns
        -------
        Loo
            `.elpd` is the expected log predictive density, where higher is better, and `.se` is its
            standard error. `.p` is the effective number of parameters, and `.pareto_k` says how
            reliable each row is.

        Examples
        --------
        >>> fit.loo()
        """
        if not refit:
            return loo(self.samples, var_name, self.checks)
        from stanmagic.criticism.crossvalidation import loo_with_refits
        from stanmagic.engine import Placement

        return loo_with_refits(self, var_name, seed, Placement(workers, executor), quiet)

    @stoppable()
    @with_parameters(
        _CROSS_VALIDATION,
        k="The number of folds. Each refit leaves one out.",
        by="A column, or its name, whose groups are left out whole.",
        seed="Another seed deals the rows into other folds.",
    )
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
        """Estimate how well the model predicts rows that it has not seen, by `k` refits.

        Returns
        -------
        Loo
            `.elpd` is the expected log predictive density, where higher is better, and `.se` is its
            standard error.

        Examples
        --------
        >>> fit.kfold(k=3)
        """
        from stanmagic.criticism.crossvalidation import kfold
        from stanmagic.engine import Placement

        return kfold(self, k, by, var_name, seed, Placement(workers, executor), quiet)

    @with_parameters(
        functions="Each new variable's name, with a function that computes it from the "
        "posterior's Dataset."
    )
    def derive(self, **functions: Callable[[xr.Dataset], Any]) -> Fit:
        """Compute more variables from the posterior, draw by draw.

        Returns
        -------
        Fit
            A new fit that also has those variables. This one is not changed.

        Examples
        --------
        >>> fit.derive(variance=lambda p: p["sigma"] ** 2)
        """
        return with_quantities(self, functions)

    @stoppable()
    @with_parameters(
        priors="The variables whose priors are scaled. With none, all but the group effects."
    )
    @returns_table
    def sensitivity(self, var_names: Names = None, *, priors: Names = None) -> pd.DataFrame:
        """Measure how far each result moves if the prior or the likelihood counts a little more.

        This is power-scaling sensitivity analysis. It needs no refit.

        Returns
        -------
        DataFrame
            A row for each element. A `prior` or `likelihood` of 0.05 or more is sensitive, and
            `diagnosis` says what that means.

        Examples
        --------
        >>> fit.sensitivity("sigma")
        """
        from stanmagic.priors.sensitivity import sensitivity

        return sensitivity(self, var_names, priors)

    @with_parameters(quiet="Show neither the progress nor the account of what was done.")
    def mend(self, *, quiet: bool = False) -> Fit:
        """Fit the same posterior again, with the cure for this fit's trouble applied.

        With no sure cure, it raises a StanError that gives the advice.

        Returns
        -------
        Fit
            The new fit. Its `.model.code` and `.settings` show what changed.

        Examples
        --------
        >>> fit.mend()
        """
        from stanmagic.fitting.mending import mend

        tell = (lambda _: None) if quiet else progress.announce
        with stoppable(), progress.silenced(quiet):
            mended = mend(self, call_site.python_target() or "mended", tell)
        fit = mended.fit
        tell(f"{mended.account}\n{fit.checks.verdict}" if fit.checks.ok else repr(fit.checks))
        is_same = fit.model is self.model
        return Fit.of(fit, self.model if is_same else Model.like(fit.model))

    @with_parameters(draws="How many draws to add to each chain.", quiet="Show no progress.")
    def extend(self, draws: int = 1000, *, quiet: bool = False) -> Fit:
        """Run the chains on from where they stopped, with no new warmup.

        Returns
        -------
        Fit
            A new fit with this one's draws, followed by the new ones. This one is not changed.

        Examples
        --------
        >>> fit.extend(500)
        """
        from stanmagic.fitting.extending import extend, require_extendable

        require_extendable(self, draws)
        draw = partial(extend, self, int(draws), call_site.python_target())
        with stoppable(), progress.silenced(quiet):
            return Run(draw, lambda record: Fit.of(record, self.model)).in_foreground()

    def equations(self) -> Equations:
        """Write the model as mathematics. A formula's has its columns and its priors' numbers.

        Returns
        -------
        Equations
            A notebook shows them typeset, and `.latex` is the text for a LaTeX document.

        Examples
        --------
        >>> fit.equations()
        >>> print(fit.equations().latex)
        """
        from stanmagic.equations.program_equations import program_equations
        from stanmagic.reports.write_up.fitted_model import shown_model

        return program_equations(shown_model(self))

    def diagram(self) -> Diagram:
        """Draw the model as a graph. Its plates have the sizes and labels of the fit's data.

        Returns
        -------
        Diagram
            A notebook shows it, `.edges` lists its arrows, and `.save` writes a picture.

        Examples
        --------
        >>> fit.diagram().save("model.pdf")
        """
        from stanmagic.diagrams.diagram import Diagram
        from stanmagic.reports.write_up.fitted_model import shown_model

        return Diagram(shown_model(self))

    def methods(self) -> str:
        """Write a methods paragraph: the data, model, priors, sampler, checks and references.

        Returns
        -------
        str
            Markdown, which a notebook shows as formatted text. `print` it to copy it.

        Examples
        --------
        >>> fit.methods()
        """
        from stanmagic.reports.write_up.methods_paragraph import methods_paragraph

        return methods_paragraph(self)

    def to_arviz(self) -> Any:
        """Copy the draws for ArviZ's functions, with each replicate under its outcome's name.

        Returns
        -------
        InferenceData or DataTree
            The first with ArviZ 0.x, and the second with 1.x.

        Examples
        --------
        >>> fit.to_arviz()
        """
        return to_arviz(replace(self.samples, tree=self.idata))

    @with_parameters(
        path="The file. An earlier saved fit there is replaced, and any other file is refused."
    )
    def save(self, path: FilePath) -> Path:
        """Write the fit to one NetCDF file, which `stanmagic.load` and ArviZ both open.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> fit.save("fit.nc")
        """
        return fit_file.save(self, path)

    def __repr__(self) -> str:
        from stanmagic.reports.fit_overview import fit_text

        return fit_text(self)

    def _repr_html_(self) -> str:
        from stanmagic.reports.fit_overview import fit_html

        return fit_html(self)


@with_parameters(path="The file.")
def load(path: FilePath) -> Fit:
    """Read a file that `fit.save` wrote. This needs no CmdStan, and runs nothing from the file.

    Returns
    -------
    Fit
        The fit, with its model and data.

    Examples
    --------
    >>> stanmagic.load(fit.save("fit.nc"))
    """
    record = fit_file.load(path)
    if record.run.origin.fit_name:  # That name may now be another fit's.
        held_as = call_site.python_target() or f"stanmagic.load({str(path)!r})"
        origin = replace(record.run.origin, held_as=held_as)
        record = replace(record, run=replace(record.run, origin=origin))
    return Fit.of(record, Model.like(record.model))
