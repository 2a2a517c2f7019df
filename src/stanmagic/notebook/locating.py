"""Finds how a new cell could get at a fit's data, both now and in a run from the top."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from IPython.core.getipython import get_ipython

from stanmagic.command import Command
from stanmagic.fit_record import FitRecord
from stanmagic.line_inputs import changed_inputs
from stanmagic.options import RUN
from stanmagic.reports.whereabouts import Holder, Whereabouts
from stanmagic.runs import Run

_LONGEST, _DEEPEST = 1000, 2  # Of the lists and dicts that are searched.
_EVERY_COLUMN = re.compile(r"(?<!\w)\.(?!\w)")  # As in y ~ .


def locate(fit: FitRecord | Run, command: Command | None) -> Whereabouts:
    """Return the fit's whereabouts among the notebook's variables, as they are now."""
    shell: Any = get_ipython()
    variables, magics = dict(shell.user_ns), shell.magics_manager.registry.get("StanMagics")
    formula = fit.data.encoder.formula if isinstance(fit, FitRecord) else None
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
        magics is not None,
        frozenset(name for name in RUN if getattr(magics, name, None) is not None),
    )


def _holders(fit: FitRecord | Run, holder: Holder, value: object) -> Iterator[Holder]:
    if value is fit:
        yield Holder(holder.variable, holder.keys, is_run=isinstance(fit, Run))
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


class AfterCell:
    """Where the running cell leaves a fit or a run. A run from the top finds the same there."""

    def __init__(self, subject: FitRecord | Run, command: Command | None) -> None:
        self._subject, self._command = subject, command
        self.whereabouts: Whereabouts | None = None
        shell: Any = get_ipython()
        self._events = shell.events
        self._events.register("post_run_cell", self._cell_ended)

    def _cell_ended(self, _result: object) -> None:
        self._events.unregister("post_run_cell", self._cell_ended)
        self.whereabouts = locate(self._subject, self._command)


class ShownFit:
    """A fit whose report is below a cell, which is the running one unless `after_cell` is given.

    A cell below the report sees the variables as they are now if it is run at once, and as that
    cell leaves them if the notebook is run from the top. It has to be right for both.
    """

    def __init__(self, fit: FitRecord, after_cell: AfterCell | None = None) -> None:
        self._fit, self._command = fit, fit.run.origin.command
        self._after_cell = after_cell or AfterCell(fit, self._command)

    def whereabouts(self) -> Whereabouts:
        now, then = locate(self._fit, self._command), self._after_cell.whereabouts
        return now.shared_with(then) if then else now
