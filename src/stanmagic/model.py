"""The program that users hold."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stanmagic import call_site, line_inputs, options
from stanmagic.checked_model import CheckedModel, Names
from stanmagic.command import Command
from stanmagic.runs import Run
from stanmagic.runtime.stopping import stoppable

if TYPE_CHECKING:
    from stanmagic.data import BoundData
    from stanmagic.diagrams.diagram import Diagram
    from stanmagic.draws.samples import Patterns
    from stanmagic.equations.equations_result import Equations
    from stanmagic.fit import Fit
    from stanmagic.fit_record import FitRecord
    from stanmagic.toolchain.build import Build


class Model(CheckedModel):
    """A checked Stan program. Its C++ is built when first needed, and cached.

    `#include` looks in `include_paths`, then in the working folder. `threads` builds for
    reduce_sum. `pedantic` adds Stan's pedantic warnings. `first_line` is the line of its cell on
    which `code` starts. Sampling reads the model's file and its includes again, so an edit to one
    of them is never missed.
    """

    @options.takes(options.SAMPLE)
    def sample(
        self,
        *sources: object,
        data: object = None,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        levels: Names = None,
        groups: Names = None,
        drop_missing: bool = False,
        impute: bool | Names = False,
        allow_nonfinite: Names = (),
        expressions: Mapping[str, str] | None = None,
        namespace: Mapping[str, object] | None = None,
        chains: int | None = None,
        iter_warmup: int | None = None,
        iter_sampling: int | None = None,
        adapt_delta: float | None = None,
        max_treedepth: int | None = None,
        seed: int | None = None,
        thin: int | None = None,
        inits: Any = None,
        metric: str | None = None,
        step_size: float | None = None,
        threads_per_chain: int | None = None,
        parallel_chains: int | None = None,
        preset: str | None = None,
        method: str | None = None,
        algorithm: str | None = None,
        draws: int | None = None,
        iter: int | None = None,
        int_time: float | None = None,
        jacobian: bool | None = None,
        prior_only: bool = False,
        posterior_predictive: Names = None,
        log_likelihood: Names = None,
        cache: bool = False,
        background: bool = False,
        command: str | Command | None = None,
        omit: Patterns = (),
        quiet: bool = False,
    ) -> Fit | Run:
        """Bind data to the model, and draw from its posterior.

        Returns
        -------
        Fit
            The draws, with their checks. A notebook shows its report. With `background`, the
            result is a Run, whose `wait()` gives the fit.

        Examples
        --------
        >>> model.sample(df, chains=4, adapt_delta=0.95, seed=1)
        """
        return sample_model(self, sources, options.given_options(options.SAMPLE, locals()))

    def equations(self) -> Equations:
        """Write the model as mathematics. It needs no data and no build.

        Returns
        -------
        Equations
            A notebook shows them typeset, and `.latex` is the text for a LaTeX document.

        Examples
        --------
        >>> model.equations()
        >>> print(model.equations().latex)
        """
        from stanmagic.equations.program_equations import program_equations
        from stanmagic.equations.shown_model import ShownModel

        return program_equations(ShownModel(self.current().program.as_written))

    def diagram(self) -> Diagram:
        """Draw the model as a graph, with plates. It needs no data and no build.

        Returns
        -------
        Diagram
            A notebook shows it, `.edges` lists its arrows, and `.save` writes a picture.

        Examples
        --------
        >>> model.diagram().save("model.pdf")
        """
        from stanmagic.diagrams.diagram import Diagram
        from stanmagic.equations.shown_model import ShownModel

        return Diagram(ShownModel(self.current().program.as_written))

    def _repr_html_(self) -> str:
        from stanmagic.reports.model_cell import model_html

        return model_html(self, show_code=True)


def sample_model(
    model: Model,
    sources: Sequence[object] | BoundData,
    chosen: Mapping[str, Any],
    finish: Callable[[FitRecord], FitRecord] = lambda record: record,
) -> Fit | Run:
    """Do the work of `Model.sample`, with sources to bind or with data that are bound already.

    `finish` is applied to the fit of a run that went to its end.
    """
    options.require_valid(options.ONE_FIT, options.given_options(options.ONE_FIT, chosen))
    with stoppable():
        current, is_background = model.current(), bool(chosen.get("background"))
        omit = chosen.get("omit") or ()
        # The build starts first, so that it runs while NumPy, pandas and xarray are imported.
        threaded = current.program.uses_threads and chosen.get("threads_per_chain", 1) != 1
        may_not_be_needed = chosen.get("cache") or chosen.get("impute") or current.regression
        building = None if may_not_be_needed else current.start_build(threaded)
        from stanmagic.fit import Fit
        from stanmagic.fitting.sampling import plan_fit

        def start_build(sampled: CheckedModel) -> Build:
            if is_background:
                return sampled.start_build(threaded).outlasting_stop()
            return building if building and sampled is current else sampled.start_build(threaded)

        def as_fit(record: FitRecord) -> Fit:
            record = record if record.run.planned else finish(record)
            return Fit.of(replace(record, omit=omit), current.for_data(record.data))

        command = chosen.get("command") or call_site.python_call()
        if isinstance(command, Command):
            command = _with_inputs(command, current, sources, chosen)
        run = Run(plan_fit(current, sources, {**chosen, "command": command}, start_build), as_fit)
        if not is_background:
            return run.in_foreground()
        line = command if isinstance(command, Command) else None
        return run.in_background(line, bool(chosen.get("quiet")))


def _with_inputs(
    command: Command, model: Model, sources: Sequence[object] | BoundData, chosen: Mapping[str, Any]
) -> Command:
    """Return the command with a note of the variables and files that this fit reads."""
    given = [*sources] if isinstance(sources, Sequence) else [sources]
    given += [chosen["data"]] if "data" in chosen else []
    implied = [] if given else [variable.name for variable in model.program.declared("data")]
    inits = chosen.get("inits")
    read = [*given, *(inits if isinstance(inits, list | tuple) else [inits])]
    files = [os.fspath(path) for path in read if isinstance(path, str | os.PathLike)]
    return line_inputs.with_inputs(command, call_site.notebook_variables(command), implied, files)
