"""Locks shared by every kernel that uses one home. The system frees those of a dead kernel."""

import glob
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock

from stanmagic.toolchain import home

_FOLDER = "stanmagic-locks"
# A build ahead is starved if it gets less processor time than this, in so long.
_LEAST_WORK, _PATIENCE = 0.5, 2.5
_STALE_TICKET = 3.0  # Seconds.
_GRACE = 1.0  # For one that has only just begun.


def locked(name: str, while_waiting: Callable[[], object]) -> AbstractContextManager[None]:
    """Hold the named lock. `while_waiting` may raise to give up."""
    return any_locked([name], while_waiting)


@contextmanager
def any_locked(
    names: Sequence[str], while_waiting: Callable[[], object], asked_at: int | None = None
) -> Iterator[None]:
    """Hold whichever of the named locks comes free first. `while_waiting` may raise to give up.

    Those who wait are served in the order of `asked_at`, a `time.time_ns()` that defaults to now.
    """
    folder = home.ensure_folder(_FOLDER)
    locks = [filelock.FileLock(folder / name) for name in names]
    ticket = folder / f"{names[0]}.{asked_at or time.time_ns():020}-{secrets.token_hex(4)}.waiting"
    try:
        while not (lock := _is_first(ticket, names[0]) and next(filter(_acquire, locks), None)):
            ticket.touch()
            while_waiting()
            time.sleep(0.1)
    finally:
        with suppress(OSError):
            ticket.unlink()
    try:
        yield
    finally:
        lock.release()


def _is_first(ticket: Path, name: str) -> bool:
    """Return whether nobody who asked earlier is still waiting for this lock.

    A waiter keeps its ticket fresh, so that of a dead or frozen kernel holds nobody up for long.
    """
    for other in ticket.parent.glob(f"{glob.escape(name)}.*.waiting"):
        with suppress(OSError):  # It has just been served, or is another user's to remove.
            if time.time() - other.stat().st_mtime > _STALE_TICKET:
                other.unlink()
            elif other.name < ticket.name:
                return False
    return True


def is_held(name: str) -> bool:
    lock = filelock.FileLock(home.ensure_folder(_FOLDER) / name)
    if not _acquire(lock):
        return True
    lock.release()
    return False


def _acquire(lock: filelock.BaseFileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        return False
    return True


class HeadStart:
    """A build ahead's stand-in for a lock, which a starved process could hold for ever.

    It is a file that says how much processor time the build has had. Removing it ends the build.
    """

    def __init__(self, name: str) -> None:
        self._path = home.ensure_folder(_FOLDER) / f"{name}.ahead"

    def begin(self) -> None:
        self._path.write_text("0")

    def report(self, seconds: float) -> bool:
        """Record the processor time so far, and return whether the build is still wanted."""
        try:
            with self._path.open("r+") as file:  # Neither made nor emptied, since others read it.
                file.write(f"{seconds:12.2f}")
        except OSError:
            return False
        return True

    def end(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def wait(self, while_waiting: Callable[[], object]) -> None:
        """Wait for the build ahead, if there is one, while that beats starting again. Then end it.

        Its priority cannot be raised again without privileges.
        """
        began = last_advance = time.monotonic()
        work_then = 0.0
        try:
            while (work := self._work()) is not None:
                now = time.monotonic()
                if work >= work_then + _LEAST_WORK:
                    work_then, last_advance = work, now
                is_overtaken = now - began > work + _GRACE  # By a build that had begun instead.
                if is_overtaken or now - last_advance > _PATIENCE:
                    return
                while_waiting()
                time.sleep(0.05)
        finally:
            self.end()

    def _work(self) -> float | None:
        """Return the build's processor time, or None if it has not reported lately."""
        with suppress(OSError, ValueError):
            if time.time() - self._path.stat().st_mtime < _PATIENCE:
                return float(self._path.read_text())
        return None
