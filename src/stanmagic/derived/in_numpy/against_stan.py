"""Uses NumPy for a replay wherever it is worth it and agrees with Stan, and Stan elsewhere."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.arrays import Floats
from stanmagic.derived.in_numpy.distribution_features import DistributionFeature
from stanmagic.derived.in_numpy.lazy_arrays import NOISE, Lazy
from stanmagic.derived.in_numpy.model_block import lazy_quantity
from stanmagic.derived.replay_runs import Replayer, ReplayOutput
from stanmagic.engine import RunLog
from stanmagic.stats.row_draws import RowDraws, Rows
from stanmagic.transforms.replay_outputs import Quantity

FEWEST_NUMBERS = 200_000  # With fewer, Stan takes little longer than the comparison would.
_COMPARED_DRAWS = 4
_TOLERANCE = 1e-8
# A function that is in no table, or one with arguments of another kind, shows as one of these.
_NOT_KNOWN = (NotUnderstood, LookupError, TypeError, ValueError, ArithmeticError, RecursionError)


@dataclass(frozen=True, eq=False)
class _Verified:
    """A quantity that agreed with Stan's. Reading it raises if a number is not finite."""

    elements: RowDraws
    shape: tuple[int, ...]
    log: RunLog


def replay(
    replayer: Replayer, outcomes: Sequence[Outcome], quantity: Quantity, seed: int = 0
) -> ReplayOutput:
    """Return what `replayer.run` does for these outcomes, perhaps without generated quantities."""
    arrays, log = {}, RunLog()
    for outcome, verified in zip(
        outcomes, _verify(replayer, outcomes, quantity, seed), strict=False
    ):
        try:
            # Means are only summarised by row. The others are saved, which would copy an "F" array.
            values = verified.elements.to_array("F" if quantity is Quantity.MEAN else "C")
        except _NOT_KNOWN:
            break
        arrays[outcome.name], log = values.reshape(len(values), 1, *verified.shape), verified.log
    if len(arrays) == len(outcomes):
        return ReplayOutput(arrays, {}, {}, log)
    arrays.clear()
    return replayer.run(quantity, seed)


def in_blocks(
    replayer: Replayer,
    outcome: Outcome,
    quantity: Quantity,
    finish: Callable[[Rows, Floats], Floats],
    whole: Callable[[], Floats],
    seed: int = 0,
) -> RowDraws | None:
    """Return the quantity for each element, computed only when read. None leaves it to Stan.

    `finish` is applied to each block. If one fails, `whole` gives the finished (draw, ...) instead.
    """
    if not (verified := _verify(replayer, [outcome], quantity, seed)):
        return None
    elements, lock = verified[0].elements.changed(finish), threading.Lock()
    from_stan = cache(lambda: RowDraws.of(whole()))

    def read(rows: Rows) -> Floats:
        try:
            return elements.read(rows)
        except _NOT_KNOWN:
            with lock:
                return from_stan().read(rows)

    return replace(elements, read=read)


def unverified(
    replayer: Replayer, outcome: Outcome, quantity: Quantity, seed: int = 0
) -> Floats | None:
    """Return the quantity as (draw, element), or None if NumPy cannot compute it.

    It is for a caller that makes its own comparison with Stan, and its values need not be finite.
    """
    try:
        with np.errstate(all="ignore"):
            array = lazy_quantity(replayer, outcome, quantity)
        return _elements(array, replayer.n_draws, [seed]).to_array()
    except _NOT_KNOWN:
        return None


def agrees_with_stan(replayer: Replayer, outcome: Outcome, quantity: Quantity) -> bool:
    """Return whether NumPy gives Stan's values for every row, at a few of the draws."""
    few = replayer.at(np.linspace(0, replayer.n_draws - 1, _COMPARED_DRAWS).astype(int))
    if (ours := unverified(few, outcome, quantity)) is None:
        return False
    stans = few.run(quantity)
    expected = stans.outcomes[outcome.name][:, 0].reshape(few.n_draws, -1)
    return (
        not stans.complaint and ours.shape == expected.shape and _agrees(ours, expected, quantity)
    )


def feature(
    replayer: Replayer,
    outcome: Outcome,
    wanted: DistributionFeature,
    finish: Callable[[Floats], Floats],
    block: int,
) -> Floats | None:
    """Return the finished feature as (draw, ...), averaged by `block` rows, or None if unknown.

    Stan cannot compute it, so the caller checks the same arguments with `agrees_with_stan`.
    """
    try:
        with np.errstate(all="ignore"):
            array = lazy_quantity(replayer, outcome, wanted)
        elements = _elements(array, replayer.n_draws, ()).changed(lambda _, values: finish(values))
        if block == 1:
            return elements.to_array("F").reshape(replayer.n_draws, *array.shape)

        def add_up(rows: Rows, values: Floats) -> tuple[Rows, Floats]:
            blocks, starts = np.unique(rows // block, return_index=True)
            return blocks, np.add.reduceat(values, starts)

        totals = np.zeros((array.shape[0] // block, replayer.n_draws))
        for blocks, sums in elements.map(add_up):
            totals[blocks] += sums
        return totals.T / block
    except _NOT_KNOWN:
        return None


def _verify(
    replayer: Replayer, outcomes: Sequence[Outcome], quantity: Quantity, seed: int
) -> list[_Verified]:
    """Return the quantity for each outcome, or an empty list unless all agree with Stan.

    Random draws cannot be compared, so for replicates the densities of the same arguments are.
    """
    # No outcome is likely to be longer than the longest data.
    size = max((getattr(values, "size", 1) for values in replayer.values.values()), default=0)
    if replayer.n_draws <= _COMPARED_DRAWS or size * replayer.n_draws < FEWEST_NUMBERS:
        return []
    # The caller's outcomes may come from another reading of the program, or from the unedited one.
    numbers = {outcome.name: at for at, outcome in enumerate(replayer.factors.outcomes)}
    outcomes = [replayer.factors.outcomes[numbers[outcome.name]] for outcome in outcomes]
    compared = Quantity.LOG_LIK if quantity is Quantity.REPLICATE else quantity
    few = replayer.at(np.linspace(0, replayer.n_draws - 1, _COMPARED_DRAWS).astype(int))
    try:
        with np.errstate(all="ignore"):
            arrays = [lazy_quantity(replayer, outcome, quantity) for outcome in outcomes]
            ours = [_elements(lazy_quantity(few, o, compared), few.n_draws, ()) for o in outcomes]
        samples = [elements.to_array() for elements in ours]
    except _NOT_KNOWN:
        return []
    stans, verified = few.run(compared), []
    for outcome, array, sample in zip(outcomes, arrays, samples, strict=True):
        expected = stans.outcomes[outcome.name][:, 0]
        if stans.complaint or array.shape != expected.shape[1:]:
            return []
        if not _agrees(sample, expected.reshape(sample.shape), compared):
            return []
        seeds = seed, numbers[outcome.name]
        elements = _finite(_elements(array, replayer.n_draws, seeds), np.isnan(sample[0]))
        verified.append(_Verified(elements, array.shape, stans.log))
    return verified


def _agrees(ours: Floats, stans: Floats, quantity: Quantity) -> bool:
    """Return whether two (draw, element) arrays are equal to rounding, with the same gaps."""
    is_gap = np.isnan(stans[0])
    if is_gap.all() or not np.isnan(ours[:, is_gap]).all():
        return False
    ours, stans = ours[:, ~is_gap], stans[:, ~is_gap]
    unit = 1 if quantity is Quantity.LOG_LIK else abs(stans).mean()  # A log density has no units.
    return bool(
        np.isfinite(stans).all() and np.allclose(ours, stans, _TOLERANCE, _TOLERANCE * unit)
    )


def _elements(array: Lazy, n_draws: int, seeds: Sequence[int]) -> RowDraws:
    def read(rows: Rows) -> Floats:
        # Each block has its own seed, so the draws do not depend on which thread takes it.
        counters = {NOISE: np.random.default_rng([*seeds, *rows[:1]])} if array.counters else {}
        with np.errstate(all="ignore"):
            values = array.read(counters, np.unravel_index(rows, array.shape))
        return np.ascontiguousarray(np.broadcast_to(values, (len(rows), n_draws)))

    return RowDraws(int(np.prod(array.shape)), n_draws, read)


def _finite(elements: RowDraws, is_gap: NDArray[np.bool_]) -> RowDraws:
    def require_finite(rows: Rows, values: Floats) -> Floats:
        if not (np.isfinite(values).all(axis=1) | is_gap[rows]).all():
            raise NotUnderstood
        return values

    return elements.changed(require_finite)
