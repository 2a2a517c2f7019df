"""Draws for many rows, taken a block at a time so that they need never all be in memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.runtime import cancellation, processes, progress

T = TypeVar("T")
Rows = NDArray[np.intp]
BLOCK_NUMBERS = 130_000  # Keeps the working arrays small enough for the processor's cache.
_BLOCKS_BETWEEN_UPDATES = 200
_MOST_THREADS = 4  # More would wait for Python's lock.


@dataclass(frozen=True, eq=False)
class RowDraws:
    """A table of rows by draws. `read` computes or fetches some rows, as (row, draw)."""

    n_rows: int
    n_draws: int
    read: Callable[[Rows], Floats]

    @classmethod
    def of(cls, values: NDArray[Any]) -> "RowDraws":
        """Return the elements of a (draw, ...) array as rows."""
        table = values.reshape(len(values), int(np.prod(values.shape[1:])))

        def read(rows: Rows) -> Floats:
            # `take` is twice as fast, but would first copy all of an array in any other order.
            block = table.take(rows, axis=1) if table.flags.c_contiguous else table[:, rows]
            return np.ascontiguousarray(block.T, float)

        return cls(table.shape[1], len(table), read)

    def where(self, is_wanted: NDArray[np.bool_]) -> "RowDraws":
        """Return only the rows that are wanted."""
        places = np.flatnonzero(is_wanted)
        return RowDraws(len(places), self.n_draws, lambda rows: self.read(places[rows]))

    def changed(self, change: Callable[[Rows, Floats], Floats]) -> "RowDraws":
        """Return the table with `change` applied to whatever rows are read."""
        return replace(self, read=lambda rows: change(rows, self.read(rows)))

    def map(self, work: Callable[[Rows, Floats], T], label: str = "Computing") -> Iterator[T]:
        """Yield `work(rows, their draws)` for each block in turn, computed on several cores.

        NumPy's warnings of overflow and NaN are off in `work`. A long wait shows `label`.
        """

        def on_block(start: int) -> T:
            cancellation.check()
            rows = np.arange(start, min(start + step, self.n_rows))
            with np.errstate(all="ignore"):
                return work(rows, self.read(rows))

        step, context = max(1, BLOCK_NUMBERS // max(1, self.n_draws)), copy_context()
        starts = range(0, max(1, self.n_rows), step)
        pool = ThreadPoolExecutor(min(processes.cores(), _MOST_THREADS), "stan rows")
        try:
            with progress.showing() as show:
                results = pool.map(lambda start: context.copy().run(on_block, start), starts)
                for done, result in enumerate(results, 1):
                    if done % _BLOCKS_BETWEEN_UPDATES == 0:
                        show(partial(_tasks, label, done / len(starts)))
                    yield result
        finally:
            pool.shutdown(cancel_futures=True)

    def to_array(self, order: Literal["C", "F"] = "C") -> Floats:
        """Return the whole table as (draw, row). Order "F" is quicker to fill and read by row."""
        table = np.empty((self.n_draws, self.n_rows), order=order)

        def fill(rows: Rows, block: Floats) -> None:
            start = rows[0] if len(rows) else 0
            table[:, start : start + len(rows)] = block.T

        list(self.map(fill))
        return table


def _tasks(label: str, fraction: float) -> list[progress.Task]:
    return [progress.Task(label, fraction=fraction)]
