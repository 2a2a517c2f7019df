"""A checkpoint: a line of JSON that says which study it is, then one for each run and trial.

The file is only ever added to. docs/calibration.md states the format.
"""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import filelock

from stanmagic.calibration.trial_results import Failure, TrialResult, from_line, to_line
from stanmagic.errors import StanError

FORMAT, VERSION = "stanmagic-calibration", 2
_LONGEST_HEADER = 50_000_000
_PYTHON = "{}.{}".format(*sys.version_info)


@dataclass(frozen=True)
class CheckpointContents:
    """What a checkpoint's file holds: its header, and each trial's result by number."""

    header: dict[str, Any]
    outcomes: dict[int, TrialResult]
    planned: int | None  # The trials that the last run was asked for. Version 1 did not say.

    @property
    def is_finished(self) -> bool:
        return self.planned is not None and self.planned <= len(self.outcomes)

    @property
    def seed(self) -> int:
        return int(self.header["study"]["settings"]["seed"])

    @property
    def metric(self) -> str:
        return str(self.header["study"]["settings"]["metric"])


def read(path: Path) -> CheckpointContents:
    """Return what a checkpoint holds, or raise if the file is not one."""
    try:
        with path.open("rb") as file:
            header = _header(path, file.readline(_LONGEST_HEADER))
            outcomes, planned = {}, None
            for line in file:
                # A line that a crash cut short is no record, and its trial is run again.
                with suppress(ValueError, TypeError, KeyError):
                    if line.startswith(b'{"planned"'):
                        planned = int(json.loads(line)["planned"])
                        continue
                    outcome = from_line(line)
                    outcomes[outcome.trial] = outcome
    except OSError as error:
        raise StanError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    return CheckpointContents(header, outcomes, planned)


def _header(path: Path, line: bytes) -> dict[str, Any]:
    header = None
    with suppress(ValueError):
        header = json.loads(line)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise StanError(f"{path} is not a calibration checkpoint. It was left as it is.")
    if header.get("version") not in (1, VERSION):
        raise StanError(f"{path} was written by a newer stanmagic. Upgrade to open it.")
    return header


class Checkpoint:
    """A checkpoint that a run adds to. `stored` is what it held before the run, if anything."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stored = read(path) if path.exists() and path.stat().st_size else None
        self._has_file = self.stored is not None
        self._waiting: list[str] = []

    def begin(self, study: Mapping[str, Any], notes: Sequence[str]) -> None:
        """Prepare a new file's header, or raise if the existing file is of another study."""
        if self.stored is None:
            header = {"format": FORMAT, "version": VERSION, "python": _PYTHON}
            self._waiting = [json.dumps(header | {"study": study, "notes": notes})]
        elif differences := _differences(self.stored.header, study):
            raise StanError(
                f"The checkpoint {self.path} is of another study: {'; '.join(differences)}.\n"
                "It was left as it is. Undo the change to add to it, or name a new checkpoint. "
                "Calibration.load(path) shows what it holds."
            )

    def plan(self, n_sims: int) -> None:
        """Record how many trials are asked for, so that a stopped run loads as unfinished."""
        if self.stored is None or self.stored.planned != n_sims:
            self._waiting.append(json.dumps({"planned": n_sims}))
            if self._has_file:
                self._write()

    def add(self, outcome: TrialResult) -> None:
        """Record a trial's result.

        The file is made only once a trial works, so that a study that cannot run claims no name.
        """
        if self.stored and self.stored.outcomes.get(outcome.trial) == outcome:
            return
        self._waiting.append(to_line(outcome))
        if self._has_file or not isinstance(outcome, Failure):
            self._write()

    def _write(self) -> None:
        text = "\n".join(self._waiting).encode() + b"\n"
        try:
            (self._append if self._has_file else self._create)(text)
        except OSError as error:
            raise StanError(f"Cannot write the checkpoint {self.path}: {error.strerror}.") from None
        self._has_file, self._waiting = True, []

    def _create(self, text: bytes) -> None:
        whole = self.path.with_name(f"{self.path.name}.partial")
        whole.write_bytes(text)
        whole.replace(self.path)

    def _append(self, text: bytes) -> None:
        with self.path.open("r+b") as file:
            file.seek(-1, 2)
            file.write(text if file.read(1) == b"\n" else b"\n" + text)


def _differences(header: Mapping[str, Any], study: Mapping[str, Any]) -> list[str]:
    """Return a phrase for each way in which a study differs from the stored one."""
    before = header["study"]
    words = {
        "program": "the model's program differs",
        "generator": "the generator, or a value that it reads, differs",
        "quantities": "the quantities, or a value that they read, differ",
        "data": "the data differ",
    }
    differences = [text for part, text in words.items() if before[part] != study[part]]
    if header["python"] != _PYTHON and {words["generator"], words["quantities"]} & set(differences):
        differences.append(f"it was made in Python {header['python']}, whose functions never match")
    for name, value in before["settings"].items():
        if (now := study["settings"].get(name)) != value:
            is_long = name in ("inits", "omit")
            differences.append(
                f"{name} differs" if is_long else f"{name} was {value}, and is now {now}"
            )
    return differences


@contextmanager
def opened(filename: str | PathLike[str] | None) -> Iterator[Checkpoint | None]:
    """Yield the checkpoint, or None if none is named.

    It is locked meanwhile. The system frees the lock if this process is killed.
    """
    if filename is None:
        yield None
        return
    if not isinstance(filename, str | PathLike) or Path(filename).expanduser().is_dir():
        raise StanError(f'checkpoint is {filename!r}, but must name a file, such as "study.jsonl".')
    path = Path(filename).expanduser().resolve()
    lock = filelock.FileLock(f"{path}.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise StanError(
            f"Another run is using the checkpoint {path}. Wait for it, or stop it. "
            "Calibration.load(path) shows its trials so far."
        ) from None
    except OSError as error:
        raise StanError(f"Cannot write the checkpoint {path}: {error.strerror}.") from None
    try:
        yield Checkpoint(path)
    finally:
        lock.release()
