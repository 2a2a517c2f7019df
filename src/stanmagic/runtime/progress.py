"""What the engine is doing, for whoever shows it. Showing it can never break the work."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Task:
    """One line of progress."""

    label: str
    detail: str = ""
    fraction: float | None = None


class Display(Protocol):
    def update(self, tasks: Sequence[Task]) -> None: ...

    def close(self) -> None: ...


class TerminalDisplay:
    """One line that rewrites itself. In a log, only the start of a long one-off step is told."""

    def __init__(self) -> None:
        self._width = 0

    def update(self, tasks: Sequence[Task]) -> None:
        if not sys.stderr.isatty():
            return
        line = " | ".join(_brief(task, with_detail=len(tasks) == 1) for task in tasks)[:79]
        print(f"\r{line:<{self._width}}", end="", file=sys.stderr, flush=True)
        self._width = len(line)

    def close(self) -> None:
        if self._width:
            print(f"\r{'':<{self._width}}\r", end="", file=sys.stderr, flush=True)


def _brief(task: Task, with_detail: bool) -> str:
    percent = "" if task.fraction is None else f" {task.fraction:.0%}"
    return f"{task.label}{percent} {task.detail if with_detail else ''}".rstrip()


# A notebook puts its own display here.
new_display: Callable[[], Display] = TerminalDisplay
_silent = ContextVar("silent", default=False)
_is_aside = ContextVar("is_aside", default=False)


def set_aside() -> None:
    """For a thread that belongs to no cell, and so has nowhere to show anything."""
    _silent.set(True)
    _is_aside.set(True)


@contextmanager
def silenced(silent: bool = True) -> Iterator[None]:
    token = _silent.set(silent or _silent.get())
    try:
        yield
    finally:
        _silent.reset(token)


@contextmanager
def showing() -> Iterator[Callable[[Callable[[], Sequence[Task]]], None]]:
    """Yield a function that shows the tasks its argument returns. They vanish on leaving."""
    display: Display | None = None

    def show(tasks: Callable[[], Sequence[Task]]) -> None:
        nonlocal display
        if _silent.get():
            return
        with suppress(Exception):
            display = display or new_display()
            display.update(tasks())

    try:
        yield show
    finally:
        if display is not None:
            with suppress(Exception):
                display.close()


def announce(text: str) -> None:
    """Tell the user something that should stay in view."""
    if not _is_aside.get():
        print(text, flush=True)


def log(text: str) -> None:
    """Tell of progress where no line of it is shown. Anywhere else, it would stay on the page."""
    if new_display is TerminalDisplay and not sys.stderr.isatty():
        announce(text)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
