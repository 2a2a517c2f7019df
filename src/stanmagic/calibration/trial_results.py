"""What a trial leaves behind, and its form as one line of JSON. No draws are kept."""

import json
import traceback
from dataclasses import asdict, dataclass, replace
from functools import lru_cache

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.errors import StanError

FIGURES = ("ground_truth", "rank_statistic", "mean", "sd", "r_hat", "ess_bulk", "ess_tail")
HOPELESS = 5  # A run gives up when this many trials have failed from its start, and none worked.
_LONGEST_REASON = 2000


@dataclass(frozen=True, eq=False, slots=True)
class Ranked:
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


Outcome = Ranked | Failure


def to_line(outcome: Outcome) -> str:
    return json.dumps(asdict(outcome), default=np.ndarray.tolist, separators=(",", ":"))


def from_line(line: str | bytes) -> Outcome:
    fields = json.loads(line)
    if "reason" in fields:
        return Failure(**fields)
    names = _shared(tuple(fields["names"]))
    figures = np.array(fields["figures"], dtype=float).reshape(len(names), len(FIGURES))
    return Ranked(**fields | {"names": names, "figures": figures})


def with_shared_names(outcome: Outcome) -> Outcome:
    return (
        outcome if isinstance(outcome, Failure) else replace(outcome, names=_shared(outcome.names))
    )


@lru_cache(maxsize=16)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """Thousands of trials hold one copy of their names."""
    return names


def raised(error: BaseException, culprit: str) -> StanError:
    """An exception from a function of the user's, called from the frame that caught it."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    place = f" on line {frames[0].lineno}" if frames else ""
    return StanError(f"{culprit} raised {type(error).__name__}{place}: {error}"[:_LONGEST_REASON])
