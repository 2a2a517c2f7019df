"""Finds how a new cell could get at a fit's data, both now and in a run from the top."""

import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from IPython.core.getipython import get_ipython

from stanmagic.fit_record import FitRecord
from stanmagic.line_inputs import changed_inputs
from stanmagic.reports.whereabouts import Holder, Whereabouts
from stanmagic.runs import Run

_LONGEST, _DEEPEST = 1000, 2  # Of the lists and dicts that are searched.
_EVERY_COLUMN = re.compile(r"(?<!\w)\.(?!\w)")  # As in y ~ .


def locate(fit: FitRecord) -> Whereabouts:
    """Return the fit's whereabouts among the notebook's variables, as they are now."""
    shell: Any = get_ipython()
    variables, command = dict(shell.user_ns), fit.run.origin.command
    formula = fit.data.encoder.formula
    may_grow = bool(formula and not _EVERY_COLUMN.search(formula.text))
    holders = [
        holder
        for name, value in variables.items()
        if not name.startswith("_") and name not in shell.user_ns_hidden
        for holder in _holders(fit, Holder(name), value)
    ]
    return Whereabouts(
        tuple(sorted(holders, key=lambda holder: len(holder.keys))),
        changed_inputs(command, variables, may_grow) if command else None,
        "StanMagics" in shell.magics_manager.registry,
    )


def _holders(fit: FitRecord, holder: Holder, value: object) -> Iterator[Holder]:
    if value is fit:
        yield holder
    elif isinstance(value, Run):
        with suppress(Exception):  # Whatever it failed with.
            if value.done and value.wait() is fit:
                yield Holder(holder.variable, holder.keys, is_run=True)
    elif isinstance(value, dict | list | tuple) and len(value) <= _LONGEST:
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            may_hold = isinstance(item, FitRecord | Run) or len(holder.keys) + 1 < _DEEPEST
            if may_hold and (plain := _plain(key)) is not None:
                yield from _holders(fit, Holder(holder.variable, (*holder.keys, plain)), item)


def _plain(key: Any) -> object:
    """Return a key in types that need no import to be written, or None if there are none."""
    if isinstance(key, tuple):
        parts = tuple(map(_plain, key))
        return None if None in parts else parts
    key = key.item() if type(key).__module__ == "numpy" else key
    return key if type(key) in (str, int, float, bool) else None


class ShownFit:
    """A fit whose report is in the running cell.

    A cell below the report sees the variables as they are now if it is run at once, and as this
    cell leaves them if the notebook is run from the top. It has to be right for both.
    """

    def __init__(self, fit: FitRecord) -> None:
        self._fit = fit
        self._after_cell: Whereabouts | None = None
        shell: Any = get_ipython()
        self._events = shell.events
        if threading.current_thread() is threading.main_thread():
            self._events.register("post_run_cell", self._cell_ended)
        else:  # A background run, whose cell has returned.
            self._after_cell = locate(fit)

    def _cell_ended(self, _result: object) -> None:
        self._events.unregister("post_run_cell", self._cell_ended)
        self._after_cell = locate(self._fit)

    def whereabouts(self) -> Whereabouts:
        now = locate(self._fit)
        return now.shared_with(self._after_cell) if self._after_cell else now
