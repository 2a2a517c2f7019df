"""Locks shared by every kernel that uses one home. The system frees those of a dead kernel."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

import filelock

from stanmagic.toolchain import home

_FOLDER = "stanmagic-locks"
# A build ahead is starved if it gets less processor time than this, in so long.
_LEAST_WORK, _PATIENCE = 0.5, 2.5
_GRACE = 1.0  # For one that has only just begun.


def locked(name: str, while_waiting: Callable[[], object]) -> AbstractContextManager[None]:
    return any_locked([name], while_waiting)


@contextmanager
def any_locked(names: Sequence[str], while_waiting: Callable[[], object]) -> Iterator[None]:
    """Hold whichever of the named locks comes free first. `while_waiting` may raise to give up."""
    folder = home.made(_FOLDER)
    locks = [filelock.FileLock(folder / name) for name in names]
    while not (held := next(filter(_acquire, locks), None)):
        while_waiting()
        time.sleep(0.1)
    try:
        yield
    finally:
        held.release()


def is_held(name: str) -> bool:
    lock = filelock.FileLock(home.made(_FOLDER) / name)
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
    """What a build ahead has in place of a lock, which a starved process could hold for ever.

    It is a file that says how much processor time the build has had. Removing it ends the build.
    """

    def __init__(self, name: str) -> None:
        self._path = home.made(_FOLDER) / f"{name}.ahead"

    def begin(self) -> None:
        self._path.write_text("0")

    def report(self, seconds: float) -> bool:
        """Returns whether the build is still wanted."""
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
        began = advanced = time.monotonic()
        mark = 0.0
        try:
            while (work := self._work()) is not None:
                now = time.monotonic()
                if work >= mark + _LEAST_WORK:
                    mark, advanced = work, now
                is_overtaken = now - began > work + _GRACE  # By a build that had begun instead.
                if is_overtaken or now - advanced > _PATIENCE:
                    return
                while_waiting()
                time.sleep(0.05)
        finally:
            self.end()

    def _work(self) -> float | None:
        with suppress(OSError, ValueError):
            if time.time() - self._path.stat().st_mtime < _PATIENCE:
                return float(self._path.read_text())
        return None
