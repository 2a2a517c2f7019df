"""Makes one draw from a generator, be it a Python function or a Stan program."""

import random
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np

from stanmagic.calibration.trial_results import error_from_user_code
from stanmagic.checked_model import CheckedModel
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.data.variables import assemble, flatten
from stanmagic.engine import SIMULATE, Arrays, RunResult, Settings
from stanmagic.errors import SamplingError, StanError
from stanmagic.lang import Declaration

Values = dict[str, Any]
Execute = Callable[[CheckedModel, Values, Settings], RunResult]
_UNASSIGNED_INT = -(2**31)
_one_at_a_time = threading.Lock()  # A Dask worker runs trials in threads.


class Stream(IntEnum):
    """A trial's separate streams of random numbers. Checkpoints depend on these values."""

    GENERATOR = 0
    SAMPLER = 1
    TIES = 2
    SHARED_STATE = 3

    def rng(self, seed: int, trial: int) -> np.random.Generator:
        return np.random.default_rng(self._sequence(seed, trial))

    def seed(self, seed: int, trial: int) -> int:
        return int(self._sequence(seed, trial).generate_state(1)[0]) >> 1

    def _sequence(self, seed: int, trial: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(seed, spawn_key=(trial, int(self)))


def saved_declarations(model: CheckedModel) -> list[Declaration]:
    """Return the variables that Stan writes for each draw."""
    blocks = ("parameters", "transformed parameters", "generated quantities")
    return [declared for declared in model.program.declarations if declared.block in blocks]


def from_function(function: Callable[[np.random.Generator], Any], seed: int, trial: int) -> Values:
    """Return what the user's function gives for this trial, with all randomness seeded."""
    with _shared_state_seeded(Stream.SHARED_STATE.seed(seed, trial)):
        try:
            values = function(Stream.GENERATOR.rng(seed, trial))
        except Exception as error:
            raise error_from_user_code(error, "The generator") from None
    if not isinstance(values, Mapping):
        raise StanError(
            f"The generator returned a {type(values).__name__}. It must return a dict of true "
            'values and data, under the names that the model declares: {"mu": mu, "y": y}.'
        )
    return dict(values)


@contextmanager
def _shared_state_seeded(seed: int) -> Iterator[None]:
    """Seed the global generators within this block, and restore them afterwards.

    That makes np.random.normal() and SciPy's .rvs() repeat too.
    """
    with _one_at_a_time:
        numpy_state, python_state = np.random.get_state(), random.getstate()
        np.random.seed(seed)
        random.seed(seed + 2**31)  # The two have one algorithm, so they must not share a seed.
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)


def from_program(generator: CheckedModel, data: Values, seed: int, execute: Execute) -> Values:
    """Return the values from one run of a Stan program that has no parameters."""
    settings = Settings(seed, SIMULATE, chains=1, iter_warmup=0, iter_sampling=1)
    try:
        result = execute(generator, data, settings)
    except SamplingError as error:
        raise StanError(f"The generator failed. {error}") from None
    if complaints := result.log.complaints:
        raise StanError(f"The generator failed: {complaints[0]}")
    return as_values(generator, result.draws, data)


def as_values(
    model: CheckedModel, arrays: Arrays, data: Values, blocks: Collection[str] | None = None
) -> Values:
    """Return the first draw of each variable that the model saves, or of those in `blocks`."""
    values = {}
    for declared in saved_declarations(model):
        if blocks is not None and declared.block not in blocks:
            continue
        leaves = {}
        for leaf in flatten(declared.name, declared.type, declared.text):
            if leaf.name not in arrays:  # Stan writes no column for a variable with no elements.
                leaves[leaf.name] = np.empty([evaluate(n, data) or 0 for n in leaf.type.shape])
                continue
            drawn = arrays[leaf.name][0, 0]
            unassigned = (drawn == _UNASSIGNED_INT) & (leaf.type.scalar == "int")
            leaves[leaf.name] = np.where(unassigned, np.nan, drawn)
        values[declared.name] = assemble(declared.name, declared.type, leaves)
    return values
