"""Progress below a running cell. It is wiped when the work ends, so none of it is saved."""

import threading
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle

from stanmagic.reports.progress_html import progress_html
from stanmagic.runtime import progress

if TYPE_CHECKING:
    from stanmagic.toolchain.build import Build

# A kernel that is restarted cannot wipe its progress, so js/src/lab/progress.ts looks for this.
_TRANSIENT = {"stanmagic": {"progress": True}}


def is_watched() -> bool:
    """Return whether a person is at the other end. nbconvert and its kin cannot answer input()."""
    kernel: Any = getattr(get_ipython(), "kernel", None)
    return kernel is not None and bool(kernel.get_parent().get("content", {}).get("allow_stdin"))


class CellDisplay:
    def __init__(self) -> None:
        self._handle = DisplayHandle()
        self._shown: Sequence[progress.Task] | None = None

    def update(self, tasks: Sequence[progress.Task], stays_in_view: bool = False) -> None:
        if tasks != self._shown:
            text = "\n".join(f"{task.label}: {task.detail}" for task in tasks)
            send = self._handle.display if self._shown is None else self._handle.update
            content = {"text/html": str(progress_html(tasks)), "text/plain": text}
            send(content, metadata={} if stays_in_view else _TRANSIENT, raw=True)
            self._shown = tasks

    def close(self) -> None:
        # Clearing the cell would also wipe whatever the user printed in it.
        if self._shown is not None:
            self._handle.update({"text/plain": ""}, raw=True)


def use_in_notebooks() -> None:
    progress.set_default_display(
        lambda: CellDisplay() if is_watched() else progress.TerminalDisplay()
    )


def follow_in_background(build: "Build") -> None:
    """Keep a status line up to date below this cell, after the cell has returned."""
    if build.result.done() or not is_watched():
        return
    display = CellDisplay()
    display.update([build.task()])

    def follow() -> None:
        with suppress(Exception):  # The kernel may be shutting down.
            while build.is_active and wait([build.result], timeout=1).not_done:
                display.update([build.task()])
            if build.failure:
                failure = progress.Task("The build failed", str(build.failure))
                display.update([failure], stays_in_view=True)
            else:
                display.close()

    threading.Thread(target=follow, name="stan build status", daemon=True).start()
