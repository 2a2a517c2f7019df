"""A fit that may still be running: in the background, or until Stop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import replace
from typing import TYPE_CHECKING

from stanmagic import call_site
from stanmagic.command import Command
from stanmagic.errors import StanError
from stanmagic.presentation import presenter
from stanmagic.runtime import cancellation, preload, progress, stopping, threads
from stanmagic.runtime.cancellation import Cancelled

if TYPE_CHECKING:
    from stanmagic.fit import Fit
    from stanmagic.fit_record import FitRecord
    from stanmagic.fitting.in_progress import FitInProgress

_REDRAW = 0.2  # Seconds between updates of the progress.
_AFTER_STOP = "For the draws so far:\nimport stanmagic\nfit = stanmagic.last_run().so_far()"
_latest: Run | None = None


class Run:
    """A fit that is being made, as `background=True` and `stanmagic.last_run()` return it.

    Attributes
    ----------
    done : bool
        Whether it has ended: with a fit, with an error, or by being cancelled.
    """

    def __init__(
        self, draw: Callable[[FitInProgress], FitRecord], arrange: Callable[[FitRecord], Fit]
    ) -> None:
        """Prepare a run that calls `draw`. `arrange` makes a `Fit` of the record."""
        from stanmagic.fitting.in_progress import FitInProgress

        global _latest
        self._draw, self._arrange = draw, arrange
        self._in_progress = FitInProgress(arrange)
        self._token = cancellation.child_token()
        self._future: futures.Future[Fit] = futures.Future()
        self._display = progress.RecordingDisplay()
        self._name = ""
        _latest = self

    def in_foreground(self) -> Fit:
        """Make the fit in this thread, and return it."""
        try:
            self._future.set_result(self._make_fit())
        except KeyboardInterrupt:
            self._future.set_exception(Cancelled())
            if self._in_progress.has_draws:
                stopping.stop(_AFTER_STOP)
            raise
        except BaseException as error:
            self._future.set_exception(error)
            raise
        return self._future.result()

    def in_background(self, command: Command | None, quiet: bool) -> Run:
        """Begin the fit in a thread, and return this run. `command` is the user's line."""
        while preload.import_next():  # In that thread, an import could race with the user's.
            pass
        self._name = next(iter(command.names), "") if command else ""
        with progress.recorded_on(self._display):
            self._future = threads.start(self._make_fit, "stan fit")
        stopping.survives_stop(self._future)
        if not quiet:
            presenter().follow(self, command)
        return self

    def _make_fit(self) -> Fit:
        with self._token.applied():
            return self._arrange(self._draw(self._in_progress))

    @property
    def done(self) -> bool:
        return self._future.done()

    def progress(self) -> Sequence[progress.Task]:
        """Return the latest lines of progress of a run in the background."""
        return self._display.tasks

    def wait(self) -> Fit:
        """Wait for the run to end, and return its fit or raise its error.

        Stop ends only the waiting. `cancel` ends the run.

        Returns
        -------
        Fit
            The same fit as without `background`.

        Examples
        --------
        >>> model.sample(df, background=True).wait()
        """
        with stopping.stoppable(), progress.showing() as show:
            while futures.wait([self._future], _REDRAW).not_done:
                show(self.progress)
        if isinstance(self._future.exception(), Cancelled):
            so_far = f"{self._name}.so_far()" if self._name else "Its so_far()"
            kept = f" {so_far} has its draws." if self._in_progress.has_draws else ""
            raise StanError(f"This run was cancelled before it finished.{kept}")
        return self._future.result()

    def cancel(self) -> None:
        """End the run, and return once its chains have stopped. One that is done is not changed.

        Returns
        -------
        None
            `so_far` still gives the draws that were made.

        Examples
        --------
        >>> run = model.sample(df, background=True)
        >>> run.cancel()
        """
        self._token.cancel()
        futures.wait([self._future])

    def so_far(self) -> Fit:
        """Make a fit of the draws so far. The run goes on, unless it has ended.

        The chains are cut to one length. It raises a StanError if they are still warming up.

        Returns
        -------
        Fit
            It says that it is unfinished, and does not pass its checks. Once the run has finished,
            this is the whole fit.

        Examples
        --------
        >>> run = model.sample(df, background=True)
        >>> run.wait() is run.so_far()
        """
        if self.done and not self._future.exception():
            return self._future.result()
        if (record := self._in_progress.so_far()) is None:
            raise StanError(
                "This run ended before its chains had any draws to keep."
                if self.done
                else "This run has no draws yet. They begin after the build and the warmup."
            )
        held_as = call_site.python_target() or (self._name and f"{self._name}.so_far()")
        origin = replace(record.run.origin.renamed(""), held_as=held_as)
        return self._arrange(replace(record, run=replace(record.run, origin=origin)))

    def __repr__(self) -> str:
        if not self.done:
            return "A run that is under way. It has wait(), so_far() and cancel()."
        if (error := self._future.exception()) is None:
            return "A finished run. wait() gives its fit."
        if isinstance(error, Cancelled):
            return "A cancelled run. so_far() gives any draws that it made."
        return "A run that failed. wait() raises its error."


def last_run() -> Run:
    """Return the latest run of `sample`, `glm` or `extend`, so that Stop need not lose its draws.

    Returns
    -------
    Run
        Its `so_far()` is a fit of the draws that were made.

    Examples
    --------
    >>> stanmagic.last_run().done
    """
    if _latest is None:
        raise StanError("Nothing has been fitted since this kernel started.")
    return _latest
