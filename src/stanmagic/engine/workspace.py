"""The scratch folder that holds a run's data, and the processes that are run in it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import stanio

from stanmagic.engine import commands, stan_csv
from stanmagic.engine.capacity import require_room
from stanmagic.engine.console import Console, merged_complaints, printed_text
from stanmagic.engine.data_file import stan_json
from stanmagic.engine.executable import Executable
from stanmagic.engine.run_result import DensityShape, RunLog, RunResult
from stanmagic.engine.settings import METHODS, Settings
from stanmagic.engine.stan_process import StanProcess
from stanmagic.errors import SamplingError
from stanmagic.runtime import cancellation, processes, threads
from stanmagic.runtime.progress import Task

_POLL = 0.05  # Seconds between looks at the cancel token.
_READ_EVERY = 0.2  # Seconds between looks at the files that are being written.


class Workspace:
    """A folder with the data in it. A method runs one batch of processes there after another."""

    def __init__(
        self,
        executable: Executable,
        settings: Settings,
        folder: Path,
        is_one_of_many: bool,
        data: Mapping[str, Any],
    ) -> None:
        self._data, self.data_size = data, sum(map(_size, data.values()))  # In numbers.
        self.executable, self.settings, self.folder = executable, settings, folder
        self.is_one_of_many = is_one_of_many  # See `Compiled.start`.
        self.so_far: Callable[[float, float], RunResult | None] | None = None  # See `StanRun`.
        self._opened_at = self._last_ran_at = time.monotonic()
        self._shown: tuple[Sequence[StanProcess], str, stan_csv.Reader | None] = ((), "", None)

    def write_data(self, hidden_changes: Mapping[str, float]) -> None:
        """Write the data's file for the processes to come, with any changes to the hidden data."""
        values = {**self._data, **self.executable.text.hidden_data, **hidden_changes}
        (self.folder / commands.DATA_FILE).write_text(stan_json(values))

    def process(self, output: str, arguments: Sequence[str], number: int = 1) -> StanProcess:
        """Return a process, not yet started, whose `arguments` have it write the file `output`."""
        return StanProcess(self.executable, arguments, self.folder / output, number)

    def run(self, batch: Sequence[StanProcess]) -> None:
        """Run the processes side by side, and raise a SamplingError if one fails."""
        self.attempt(batch)
        for process in batch:
            if process.exit_code:
                raise SamplingError(process.failure())

    def attempt(
        self,
        batch: Sequence[StanProcess],
        label: str = "",
        reader: stan_csv.Reader | None = None,
        ends_at_failure: bool = False,
    ) -> None:
        """Run the processes side by side, and leave it to the caller to see which of them failed.

        `label` names them in the progress, and `reader` reads their files as they grow. With
        `ends_at_failure`, a process that fails is not followed by any that were waiting for it.
        """
        cancellation.check()
        if not self.is_one_of_many:
            self._shown = batch, label, reader
        waiting = iter(batch)

        def run_in_turn() -> None:
            for process in waiting:
                process.run()
                if process.exit_code and ends_at_failure:
                    return

        lanes: list[Future[None]] = []
        try:
            for _ in batch[: self._at_once()]:
                lanes.append(threads.start(run_in_turn, "stan process"))
            self._follow(lanes, batch, reader)
        finally:
            for process in batch:
                process.stop()
            wait(lanes)
            self._last_ran_at = time.monotonic()
        for lane in lanes:
            lane.result()
        cancellation.check()

    def log(
        self,
        batch: Sequence[StanProcess],
        shape: DensityShape | None = None,
        earlier: Sequence[Console] = (),
    ) -> RunLog:
        """Return what these processes printed and complained of, and the time that the run took.

        Of `earlier` rounds of warmup, only the complaints about the sampler's moves are kept.
        """
        consoles = [process.console for process in batch]
        return RunLog(
            printed=printed_text(consoles),
            complaints=merged_complaints(consoles, earlier),
            seconds=self._last_ran_at - self._opened_at,
            converged=shape is DensityShape.MODE if shape else consoles[0].converged,
            shape=shape,
        )

    def progress(self) -> list[Task]:
        """Return a line for each process of the latest batch. Any thread may ask."""
        batch, label, reader = self._shown
        return [
            process.task(self._title(process, label), reader.divergences(at) if reader else None)
            for at, process in enumerate(batch)
        ]

    def _title(self, process: StanProcess, label: str) -> str:
        if label or self.settings.has_chains:
            return f"{label or 'Chain'} {process.number}"
        return METHODS[self.settings.method]

    def _at_once(self) -> int:
        settings = self.settings
        if self.is_one_of_many:
            return 1
        if settings.parallel_chains:
            return settings.parallel_chains
        if settings.threads_per_chain > 1:
            return max(1, processes.cores() // settings.threads_per_chain)
        # On two cores, four chains at once take no longer than two and two, and all can be watched.
        return max(4, processes.cores())

    def _follow(
        self,
        lanes: Sequence[Future[None]],
        batch: Sequence[StanProcess],
        reader: stan_csv.Reader | None,
    ) -> None:
        """Wait for the threads that run the batch, and meanwhile read what it has written."""
        has_room, last_read = False, time.monotonic()
        while wait(lanes, _POLL).not_done:
            cancellation.check()
            if self.is_one_of_many or time.monotonic() - last_read < _READ_EVERY:
                continue
            has_room = has_room or self._check_room(batch[0].output)
            while has_room and reader and reader.advance() and wait(lanes, 0).not_done:
                cancellation.check()
            last_read = self._last_ran_at = time.monotonic()

    def _check_room(self, output: Path) -> bool:
        """Raise if the draws will not fit, and return False if that cannot be told yet.

        Sizes that only Stan can work out are known as soon as it has written its header.
        """
        columns = stan_csv.column_names(output) if output.exists() else None
        if columns is not None:
            require_room(len(columns), self.settings, self.folder)
        return columns is not None


def _size(value: Any) -> int:
    return sum(map(_size, value)) if isinstance(value, list | tuple) else getattr(value, "size", 1)


@contextmanager
def open_workspace(
    executable: Executable, data: Mapping[str, Any], settings: Settings, one_of_many: bool = False
) -> Iterator[Workspace]:
    """Yield a workspace with the data and any inits written, and remove its folder on leaving."""
    executable = executable.for_data(data, settings)
    try:
        with processes.scratch() as folder:
            workspace = Workspace(executable, settings, folder, one_of_many, data)
            workspace.write_data({})
            if isinstance(settings.inits, list):
                for number, inits in enumerate(settings.inits, 1):
                    (folder / commands.inits_file(number)).write_text(stanio.dump_stan_json(inits))
            yield workspace
    except OSError as error:
        raise SamplingError(
            f"Stan could not be run: {error}.\nCheck for a full disk, or run %stan_doctor."
        ) from None
