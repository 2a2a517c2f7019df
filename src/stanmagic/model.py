"""The program that users hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stanmagic import call_site, options
from stanmagic.checked_model import CheckedModel, Names
from stanmagic.command import Command
from stanmagic.runtime.stopping import stoppable

if TYPE_CHECKING:
    from stanmagic.draws.samples import Patterns
    from stanmagic.fit import Fit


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
        command: str | Command | None = None,
        omit: Patterns = (),
        quiet: bool = False,
    ) -> Fit:
        """Bind data to the model, and draw from its posterior.

        Returns
        -------
        Fit
            The draws, with their checks. A notebook shows its report.

        Examples
        --------
        >>> model.sample(df, chains=4, adapt_delta=0.95, seed=1)
        """
        chosen = options.given_options(options.SAMPLE, locals())
        with stoppable():
            model = self.current()
            # The build starts first, so that it runs while NumPy, pandas and xarray are imported.
            threaded = model.program.uses_threads and threads_per_chain not in (None, 1)
            building = None if cache else model.start_build(threaded)
            from stanmagic.fit import Fit
            from stanmagic.fitting.sampling import sample

            chosen["command"] = command or call_site.python_call()
            record = sample(model, sources, chosen, lambda: building or model.start_build(threaded))
        return Fit.of(record, model)

    def _repr_html_(self) -> str:
        from stanmagic.reports.model_cell import model_html

        return model_html(self, show_code=True)
