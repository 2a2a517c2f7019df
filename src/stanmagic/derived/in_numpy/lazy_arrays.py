"""Stan's values at all the draws, as arrays whose elements are computed only when they are read.

So a block of rows can be had at every draw, and a loop over the rows costs no loop in Python: its
counter is an array of the rounds that are wanted. NaN means "not known", and always spreads.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.arrays import Floats

Counters = Mapping[str, Any]  # The rounds of each loop, as arrays. NOISE holds a Generator.
Indexes = Sequence[NDArray[np.intp]]  # One array for each axis, counted from 0.
Reader = Callable[[Counters, Indexes], Floats]
NOISE = "#noise"
_MOST_COST = 500  # Past this, Stan is as quick.
_COST_WITHOUT_DRAWS = 0.05
_MOST_WORK_AHEAD = 1_000_000
_serial_numbers = count()


@dataclass(frozen=True, eq=False)
class Lazy:
    """An array of reals. `read` broadcasts its counters and indexes, and adds an axis of draws."""

    shape: tuple[int, ...]
    read: Reader
    counters: frozenset[str] = frozenset()  # Those that it depends on.
    n_draws: int = 1  # 1 if it depends on no parameter.
    cost: float = 0  # The operations that one element takes, at one draw.

    @property
    def is_constant(self) -> bool:
        return not self.shape and not self.counters and self.n_draws == 1

    def integer(self) -> int:
        """Return the value of a size or a bound. Raise unless it is the same throughout."""
        if not self.is_constant:
            raise NotUnderstood
        return int(self.read({}, ()).item())


def stored(values: NDArray[Any]) -> Lazy:
    """Return an array of (..., draw) as a lazy one.

    An index is clipped to its range, since both branches of an `if` are computed for every row.
    """
    shape = values.shape[:-1]
    if values.size <= _MOST_WORK_AHEAD:
        values = np.ascontiguousarray(values)

    def read(_: Counters, at: Indexes) -> Floats:
        clipped = (np.minimum(np.maximum(i, 0), n - 1) for i, n in zip(at, shape, strict=True))
        return np.asarray(values[tuple(clipped)])

    return Lazy(shape, read, n_draws=values.shape[-1])


def constant(values: Any) -> Lazy:
    return stored(np.asarray(values, float)[..., None])


def unknown(shape: Sequence[int]) -> Lazy:
    return Lazy(tuple(shape), lambda *_: np.full(1, np.nan))


def counter(name: str) -> Lazy:
    return Lazy((), lambda counters, _: counters[name][..., None], frozenset([name]))


def new_counter_name() -> str:
    return f"#{next(_serial_numbers)}"


def _combined(
    shape: Sequence[int],
    read: Reader,
    parts: Sequence[Lazy],
    bound: Collection[str] = (),
    more_cost: float = 0,
) -> Lazy:
    """Return what `read` makes of `parts`, computed at once if it is small and in no loop."""
    counters = frozenset().union(*(part.counters for part in parts)).difference(bound)
    n_draws = max((part.n_draws for part in parts), default=1)
    cost = sum(part.cost for part in parts) + more_cost + _step_cost(n_draws)
    if not counters and math.prod(shape) * n_draws * max(cost, 1) <= _MOST_WORK_AHEAD:
        values = read({}, np.indices(shape, sparse=True))
        return stored(np.broadcast_to(values, (*shape, n_draws)))
    if cost > _MOST_COST:
        raise NotUnderstood
    return Lazy(tuple(shape), read, counters, n_draws, cost)


def _step_cost(n_draws: int) -> float:
    return 1 if n_draws > 1 else _COST_WITHOUT_DRAWS


def elementwise(function: Callable[..., Any], *parts: Lazy) -> Lazy:
    """Return a function of each element of arrays that have one shape, or are scalars."""
    (shape,) = {part.shape for part in parts if part.shape} or {()}

    def read(counters: Counters, at: Indexes) -> Floats:
        values = (part.read(counters, at if part.shape else ()) for part in parts)
        return np.asarray(function(*values), float)

    return _combined(shape, read, parts)


def select(condition: Lazy, if_true: Lazy, if_false: Lazy) -> Lazy:
    def choose(test: Floats, first: Floats, second: Floats) -> Floats:
        chosen = np.where(test, first, second)
        return np.where(np.isnan(test), np.nan, chosen) if np.isnan(test).any() else chosen

    if condition.is_constant:
        return if_true if condition.integer() else if_false
    return elementwise(choose, condition, if_true, if_false)


def element(array: Lazy, *indexes: Lazy) -> Lazy:
    """Return one element, at scalar indexes that count from 1."""
    if len(indexes) != len(array.shape) or any(i.shape or i.n_draws > 1 for i in indexes):
        raise NotUnderstood

    def read(counters: Counters, _: Indexes) -> Floats:
        at = [index.read(counters, ())[..., 0].astype(np.intp) - 1 for index in indexes]
        return array.read(counters, at)

    return _combined((), read, [array, *indexes]) if indexes else array


def tabulate(shape: Sequence[int], element_at: Callable[..., Lazy]) -> Lazy:
    """Return the array whose elements are `element_at(*indexes)`, with indexes from 1."""
    names = [new_counter_name() for _ in shape]
    scalar = element_at(*map(counter, names))

    def read(counters: Counters, at: Indexes) -> Floats:
        rounds = {name: index + 1.0 for name, index in zip(names, at, strict=True)}
        return scalar.read({**counters, **rounds}, ())

    return _combined(shape, read, [scalar], names) if shape else scalar


def reduced(function: Callable[..., Any], *parts: Lazy, is_random: bool = False) -> Lazy:
    """Return a scalar function of vectors and scalars. It gets a vector along a new first axis.

    With `is_random`, its first argument is a Generator.
    """

    def read(counters: Counters, _: Indexes) -> Floats:
        ones = [1] * max(map(np.ndim, counters.values()), default=0)

        def whole(vector: Lazy) -> Floats:
            (length,) = vector.shape
            at = np.arange(length).reshape(length, *ones)
            values = vector.read(counters, [at])
            return np.broadcast_to(values, np.broadcast_shapes(values.shape, (*at.shape, 1)))

        values = [whole(part) if part.shape else part.read(counters, ()) for part in parts]
        return np.asarray(function(*([counters[NOISE]] if is_random else []), *values), float)

    vectors = [part for part in parts if part.shape]
    # With data on one side, a product of two vectors is a quick matrix product.
    step = _step_cost(min((vector.n_draws for vector in vectors), default=1))
    cost = sum(vector.shape[0] * (vector.cost + step) for vector in vectors)
    return _combined((), read, [*parts, *([counter(NOISE)] if is_random else [])], (), cost)


def positions(shape: Sequence[int]) -> Lazy:
    """Return each element's place in a flat copy. Indexing this shows where an assignment goes."""
    return constant(np.arange(math.prod(shape)).reshape(shape))


def assigned(
    old: Lazy, targets: Lazy, new: Lazy, loops: Mapping[str, range], guard: Lazy | None
) -> Lazy:
    """Return `old`, with `new` put at the `positions` in `targets` in every round of the loops.

    Rounds in which the data make `guard` false are skipped. Raise if an element is written twice.
    """
    sizes, size = (*map(len, loops.values()), *targets.shape), math.prod(old.shape)
    guard = guard if guard is not None and guard.n_draws == 1 else None
    most = size if guard is None else max(size, _MOST_WORK_AHEAD)
    if math.prod(sizes) > most or targets.n_draws > 1 or new.shape != targets.shape:
        raise NotUnderstood
    grid = np.indices(sizes).reshape(len(sizes), math.prod(sizes))
    rounds = {name: grid[at] + float(loops[name].start) for at, name in enumerate(loops)}
    inner, n_writes = grid[len(loops) :], grid.shape[1]
    flat = np.broadcast_to(targets.read(rounds, list(inner))[..., 0], n_writes)
    writer = np.full(size, -1)
    due = np.arange(n_writes)
    if guard is not None and guard.counters <= rounds.keys():
        due = np.flatnonzero(np.broadcast_to(guard.read(rounds, ())[..., 0], n_writes))
    writer[flat[due].astype(np.intp)] = due
    if np.count_nonzero(writer >= 0) < len(due):
        raise NotUnderstood

    def read(counters: Counters, at: Indexes) -> Floats:
        writes = writer[np.ravel_multi_index(tuple(at), old.shape, "clip")]
        if not (is_written := writes >= 0).any():
            return old.read(counters, at)
        own_rounds = {name: values[writes] for name, values in rounds.items()}
        values = new.read({**counters, **own_rounds}, [index[writes] for index in inner])
        if is_written.all():
            return values
        return np.where(is_written[..., None], values, old.read(counters, at))

    return _combined(old.shape, read, [new] if len(due) == size else [new, old], loops)
