"""What a job is, and what comes back from its tasks."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol, TypeAlias, TypeVar

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
TICK = 0.2  # Seconds between looks at the workers.


class Job(Protocol[R_co]):
    """Work that is divided into numbered tasks, such as the trials of a calibration.

    It is pickled, unprepared, for each worker, and its results are pickled on the way back. A
    StanError from either method ends the whole run. A task's own failure is one of its results.
    """

    def prepare(self) -> None:
        """Do what all tasks share, such as a build. Each process calls it before its first task."""

    def run(self, number: int, /) -> R_co:
        """Do one task, and return its result. On Dask, it ends early only by being cancelled."""


@dataclass(frozen=True)
class WorkerDied:
    """The stand-in for the result of a task whose process died."""

    reason: str


@dataclass(frozen=True)
class Wording:
    """The words in which progress and errors speak of a job."""

    activity: str  # Such as "Calibrating".
    task: str  # Such as "trial". An s makes it plural.
    users_code: str = "The job"  # The likely culprit if the job cannot be pickled.


# Each task's number and result, as it ends. None comes once all is ready to start, and then
# between results, so that the caller can show progress.
Endings: TypeAlias = Generator[tuple[int, R | WorkerDied] | None, None, None]
