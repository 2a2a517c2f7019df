"""Shows a background run's progress below its cell, and then its report in the same place."""

import time
from contextlib import suppress

from IPython.core.getipython import get_ipython
from IPython.display import display as show_object

from stanmagic.command import Command
from stanmagic.errors import StanError
from stanmagic.notebook import display, outputs
from stanmagic.notebook.cell_progress import CellDisplay, is_watched
from stanmagic.notebook.locating import AfterCell
from stanmagic.reports.fit_report import MOST_PICTURES
from stanmagic.runs import Run
from stanmagic.runtime import progress, threads

_REDRAW = 0.3  # Seconds.


def follow(run: Run, command: Command | None) -> None:
    """Keep the running cell's output up to date with the run, after the cell has returned."""
    if getattr(get_ipython(), "kernel", None) is None:
        return
    status, has_audience = CellDisplay(), is_watched()
    starting = [progress.Task("Starting")]
    if has_audience:
        status.update(starting)
    # Once a cell has returned, its outputs can be changed but not added to. A report has its text,
    # each picture with a caption, the picture of a slider's last try, and the widget.
    blanks = [
        show_object(outputs.plain(""), raw=True, display_id=True)
        for _ in range(3 + 2 * MOST_PICTURES)
    ]
    place = display.OutputArea.here(reserved=blanks)
    if place.has_widgets:
        place.after_cell = AfterCell(run, command)
        import stanmagic.reports.live  # noqa: F401  (In the thread, it could race with the user's.)

    def until_it_ends() -> None:
        with suppress(Exception):  # The kernel may be shutting down.
            while not run.done:
                if has_audience:
                    status.update(run.progress() or starting)
                time.sleep(_REDRAW)
            try:
                fit = run.wait()
            except Exception as error:
                kind = "" if isinstance(error, StanError) else f"{type(error).__name__}: "
                place.add(outputs.plain(f"{kind}{error}"))
            else:
                display.show_report(fit.report(), place)
            finally:
                status.close()

    threads.start(until_it_ends, "stan run status")
