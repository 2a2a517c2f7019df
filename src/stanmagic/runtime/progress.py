"""Shows how far some work has come. A display that fails can never break the work.

Where progress goes, and whether it is shown at all, belongs to the context. So one thread's choice
does not affect another's, and each call of `showing` has a display of its own.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Protocol


@dataclass(frozen=True)
class Task:
    """One line of progress."""

    label: str
    detail: str = ""
    fraction: float | None = None
    traces: Sequence[Sequence[float]] = ()  # Each chain's draws so far, to be drawn small.


class Display(Protocol):
    """A place where lines of progress are shown, until it is closed."""

    def update(self, tasks: Sequence[Task]) -> None: ...

    def close(self) -> None: ...


class TerminalDisplay:
    """One line on a terminal that rewrites itself. It writes nothing into a log."""

    def __init__(self) -> None:
        self._width = 0

    def update(self, tasks: Sequence[Task]) -> None:
        if not sys.stderr.isatty():
            return
        tasks = [task for task in tasks if not task.traces]
        line = " | ".join(_brief(task, with_detail=len(tasks) == 1) for task in tasks)[:79]
        print(f"\r{line:<{self._width}}", end="", file=sys.stderr, flush=True)
        self._width = len(line)

    def close(self) -> None:
        if self._width:
            print(f"\r{'':<{self._width}}\r", end="", file=sys.stderr, flush=True)


class RecordingDisplay:
    """Holds the latest lines of work in the background, for whoever wants to show them."""

    def __init__(self) -> None:
        self.tasks: Sequence[Task] = ()

    def update(self, tasks: Sequence[Task]) -> None:
        self.tasks = tasks

    def close(self) -> None:
        """Keep the last lines, so that nothing flickers between two steps of the work."""


def _brief(task: Task, with_detail: bool) -> str:
    percent = "" if task.fraction is None else f" {task.fraction:.0%}"
    return f"{task.label}{percent} {task.detail if with_detail else ''}".rstrip()


@dataclass(frozen=True)
class _Audience:
    """What one context shows, and where."""

    new_display: Callable[[], Display] | None = None  # None stands for the default.
    sees_progress: bool = True
    sees_announcements: bool = True


_EVERYTHING = _Audience()
_audience = ContextVar("audience", default=_EVERYTHING)
_default_display: Callable[[], Display] = TerminalDisplay


def set_default_display(new_display: Callable[[], Display]) -> None:
    """Choose the kind of display for every context that names none. A kernel does this once."""
    global _default_display
    _default_display = new_display


def shown_on(new_display: Callable[[], Display]) -> AbstractContextManager[None]:
    """Send this context's progress to displays that `new_display` makes."""
    return _addressed_to(replace(_audience.get(), new_display=new_display))


def silenced(silent: bool = True) -> AbstractContextManager[None]:
    """Show no progress in this context, if `silent`. Announcements are still made."""
    audience = _audience.get()
    return _addressed_to(replace(audience, sees_progress=False) if silent else audience)


def recorded_on(display: RecordingDisplay) -> AbstractContextManager[None]:
    """Send this context's progress to `display`, and announce nothing."""
    return _addressed_to(_Audience(lambda: display, sees_announcements=False))


def unattended() -> AbstractContextManager[None]:
    """Show and announce nothing, as a thread must that belongs to no cell."""
    return _addressed_to(_Audience(sees_progress=False, sees_announcements=False))


@contextmanager
def _addressed_to(audience: _Audience) -> Iterator[None]:
    earlier = _audience.set(audience)
    try:
        yield
    finally:
        _audience.reset(earlier)


def _display_maker() -> Callable[[], Display]:
    return _audience.get().new_display or _default_display


@contextmanager
def showing() -> Iterator[Callable[[Callable[[], Sequence[Task]]], None]]:
    """Yield a function that shows the tasks that its argument returns. They vanish on leaving."""
    display: Display | None = None

    def show(get_tasks: Callable[[], Sequence[Task]]) -> None:
        nonlocal display
        with suppress(Exception):
            if _audience.get().sees_progress and (tasks := get_tasks()):
                display = display or _display_maker()()
                display.update(tasks)

    try:
        yield show
    finally:
        if display is not None:
            with suppress(Exception):
                display.close()


def announce(text: str) -> None:
    """Tell the user something that should stay in view."""
    if _audience.get().sees_announcements:
        print(text, flush=True)


def log(text: str) -> None:
    """Print `text` only into a log, where no progress is shown. On a page it would stay in view."""
    if _display_maker() is TerminalDisplay and not sys.stderr.isatty():
        announce(text)


def duration(seconds: float) -> str:
    """Return a length of time in words, such as "2.5 s" or "10 min"."""
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(n_bytes: float) -> str:
    """Return a number of bytes in words, such as "40 MB" or "2.5 GB"."""
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
