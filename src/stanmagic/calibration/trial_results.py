"""What a trial leaves behind, and its form as one line of JSON. No draws are kept."""

import json
import traceback
from dataclasses import asdict, dataclass, replace
from functools import lru_cache

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.errors import StanError

FIGURES = ("ground_truth", "rank_statistic", "mean", "sd", "r_hat", "ess_bulk", "ess_tail")
HOPELESS = 5  # A run gives up if its first this many trials fail, and no other worked.
_LONGEST_REASON = 2000


@dataclass(frozen=True, eq=False, slots=True)
class RankedTrial:
    """A trial that finished. `L` is the highest possible rank."""

    trial: int
    names: tuple[str, ...]
    figures: Floats  # A row of FIGURES for each name.
    L: int
    n_divergences: int
    n_max_treedepth: int
    n_bad_ebfmi: int
    warning_code: int
    seconds: float


@dataclass(frozen=True, slots=True)
class Failure:
    """A trial that did not finish."""

    trial: int
    reason: str
    timeout: float | None = None  # The limit in seconds, if that is what ended it.


TrialResult = RankedTrial | Failure


def to_line(outcome: TrialResult) -> str:
    return json.dumps(asdict(outcome), default=np.ndarray.tolist, separators=(",", ":"))


def from_line(line: str | bytes) -> TrialResult:
    fields = json.loads(line)
    if "reason" in fields:
        return Failure(**fields)
    names = _shared(tuple(fields["names"]))
    figures = np.array(fields["figures"], dtype=float).reshape(len(names), len(FIGURES))
    return RankedTrial(**fields | {"names": names, "figures": figures})


def with_shared_names(outcome: TrialResult) -> TrialResult:
    """Return the result with the one copy of its names that all trials share."""
    return (
        outcome if isinstance(outcome, Failure) else replace(outcome, names=_shared(outcome.names))
    )


@lru_cache(maxsize=16)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the first equal tuple that was seen, so that thousands of trials hold one copy."""
    return names


def error_from_user_code(error: BaseException, culprit: str) -> StanError:
    """Return a StanError for an exception from a user's function, with its line.

    The function must have been called from the frame that caught the exception.
    """
    frames = traceback.extract_tb(error.__traceback__)[1:]
    place = f" on line {frames[0].lineno}" if frames else ""
    return StanError(f"{culprit} raised {type(error).__name__}{place}: {error}"[:_LONGEST_REASON])
