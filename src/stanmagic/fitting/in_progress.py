"""Gives other threads, and the user after Stop, the draws of a fit that is not finished."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from stanmagic.engine import RunResult, StanRun
from stanmagic.fit_record import FitRecord
from stanmagic.runtime.progress import Task
from stanmagic.stats import convergence

_QUIET_SECONDS = 3.0  # A run that ends sooner shows no traces.
_TRACES, _TRACE_LENGTH, _FEWEST_DRAWS = 3, 200, 20
_LARGEST_VARIABLE, _MOST_ELEMENTS = 200, 200  # Beyond these, watching would slow the chains.


class FitInProgress:
    """A fit that is being made. `arrange` turns any record of it into what its user will get."""

    def __init__(self, arrange: Callable[[FitRecord], FitRecord] = lambda record: record) -> None:
        self._arrange = arrange
        # Labelling changes the engine's arrays in place, so nobody may copy them meanwhile.
        self._lock = threading.Lock()
        self._latest: Callable[[], FitRecord | None] = lambda: None
        self._has_draws: Callable[[], bool] = lambda: False
        self._traces: Sequence[Task] = ()
        self._next_look = time.monotonic() + _QUIET_SECONDS

    def wait_for(self, run: StanRun[RunResult], label: Callable[..., FitRecord]) -> FitRecord:
        """Show the run's progress and traces until it ends, and return its labelled draws."""
        self._latest = lambda: label(result) if (result := run.so_far()) else None
        self._has_draws = lambda: run.has_draws
        result = run.wait(lambda: self._live_traces(run, label))
        with self._lock:
            record = label(result)
            self._latest, self._has_draws = lambda: record, lambda: True
        return record

    @property
    def has_draws(self) -> bool:
        return self._has_draws()

    def so_far(self) -> FitRecord | None:
        """Return the draws so far, marked as unfinished, or None if there are none."""
        with self._lock:
            record = self._latest()
        if record is None:
            return None
        planned = record.settings.n_runs, record.settings.draws_per_run
        return self._arrange(replace(record, run=replace(record.run, planned=planned)))

    def _live_traces(
        self, run: StanRun[RunResult], label: Callable[..., FitRecord]
    ) -> Sequence[Task]:
        """Return the traces to show. They are redrawn seldom enough to cost the chains little."""
        if (began := time.monotonic()) >= self._next_look:
            result = run.so_far(_TRACE_LENGTH, _LARGEST_VARIABLE)
            if result and result.shape[1] >= _FEWEST_DRAWS:
                self._traces = _worst_traces(self._arrange(label(result, only_drawn=True)))
            self._next_look = began + np.clip(20 * (time.monotonic() - began), 1, 5)
        return self._traces


def _worst_traces(fit: FitRecord) -> list[Task]:
    """Return a line for the log density, and for the elements with the highest R-hat."""
    samples, log_density = fit.samples, fit.samples.stat("lp")
    if log_density is None or not samples.is_markov:
        return []
    selection = samples.select(parameters=samples.select(omit=fit.omit).names[:_MOST_ELEMENTS])
    values = np.concatenate([log_density[:, :, None], samples.values(selection)], axis=2)
    rhats = convergence.describe(values)[:, convergence.COLUMNS.index("r_hat")]
    varying = np.flatnonzero(np.isfinite(values).all(axis=(0, 1)) & (values.std(axis=(0, 1)) > 0))
    worst = sorted(varying[varying > 0], key=lambda at: -np.nan_to_num(rhats[at]))[:_TRACES]
    names = ["Log density", *selection.names]
    return [
        Task(
            names[at],
            f"R-hat so far {rhats[at]:.2f}" if np.isfinite(rhats[at]) else "",
            traces=values[:, :, at].tolist(),
        )
        for at in [0, *sorted(worst)]
    ]
