"""Refuses work whose numbers would not fit in memory or on the disk."""

import shutil
import tempfile
from pathlib import Path

from stanmagic.engine.settings import Settings
from stanmagic.errors import SamplingError
from stanmagic.runtime import processes, progress

_BYTES_ON_DISK = 15  # For each number in CmdStan's CSV file.


def require_room(numbers_per_draw: int, settings: Settings, folder: Path | None = None) -> None:
    """Raise if a run's draws could not be kept, or written in `folder` (the temporary one)."""
    n_draws = settings.n_runs * settings.draws_per_run
    numbers = numbers_per_draw * n_draws
    free_disk = shutil.disk_usage(folder or tempfile.gettempdir()).free
    for needed, free, resource in [
        (numbers * 8, processes.free_memory(), "memory"),
        (numbers * _BYTES_ON_DISK, free_disk, "temporary disk space"),
    ]:
        if needed > free:
            raise SamplingError(
                f"{n_draws:,} draws of {numbers_per_draw:,} numbers each need "
                f"{progress.size(needed)} of {resource}, and {progress.size(free)} is free.\n"
                "Keep fewer draws (--thin 10, or a smaller --iter-sampling), or save less: take "
                "long vectors such as y_rep and log_lik out of generated quantities, and move "
                "those in transformed parameters into the model block."
            )


def require_memory(numbers: int, name: str) -> None:
    """Raise if two copies of so many numbers would not fit. `name` begins the message."""
    needed, free = 2 * 8 * numbers, processes.free_memory()
    if needed > free:
        raise SamplingError(
            f"{name} needs {progress.size(needed)} of memory, and {progress.size(free)} is free. "
            "Fit again with fewer draws, such as --thin 10."
        )
