"""Child processes and scratch folders that never outlive the Python that made them."""

import atexit
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from stanmagic.runtime import cancellation, guardian, platforms

_guardians: dict[int, subprocess.Popen[bytes]] = {}  # By our own pid: a fork needs its own.
_lock = threading.Lock()


def _guardian() -> subprocess.Popen[bytes]:
    """Return this process's guardian, starting one if none is alive."""
    with _lock:
        process = _guardians.get(os.getpid())
        if process is None or process.poll() is not None:
            process = _guardians[os.getpid()] = subprocess.Popen(
                [sys.executable, "-I", "-S", guardian.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=tempfile.gettempdir(),
                bufsize=0,
                **platforms.current().process_options(group=0),
            )
        return process


def _tell_guardian(watch: bool, item: int | str) -> None:
    """Have the guardian begin or cease to watch a pid or a folder."""
    pipe = _guardian().stdin
    assert pipe is not None
    pipe.write(json.dumps([watch, item]).encode() + b"\n")


@atexit.register
def _dismiss_guardian() -> None:
    if process := _guardians.pop(os.getpid(), None):
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=2)


@contextmanager
def child(
    command: Sequence[str | Path],
    cwd: Path,
    env: Mapping[str, str] | None = None,
    stdin: int = subprocess.DEVNULL,
) -> Iterator[subprocess.Popen[str]]:
    """Start a process whose two output streams arrive as one. It is ended on leaving."""
    process = subprocess.Popen(
        command,
        cwd=cwd,
        env=env,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        **platforms.current().process_options(group=_guardian().pid),
    )
    with process:
        try:
            _tell_guardian(True, process.pid)
            yield process
        finally:
            kill(process)
            _tell_guardian(False, process.pid)


def kill(process: subprocess.Popen[str]) -> None:
    """End a process and all its descendants, and wait until it is gone."""
    if process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            _kill_tree(psutil.Process(process.pid))
        process.wait()


def _kill_tree(process: psutil.Process) -> None:
    process.suspend()  # So that it starts nothing that we would miss.
    try:
        for descendant in process.children():
            with suppress(psutil.Error):
                # A local worker's own guardian still has folders to remove.
                if guardian.__file__ not in descendant.cmdline():
                    _kill_tree(descendant)
    finally:
        process.kill()


def complete(
    command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] | None = None
) -> tuple[int, str]:
    """Run a process to its end, unless cancelled, and return its exit code and output."""
    with child(command, cwd, env) as process:
        while True:
            cancellation.check()
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(timeout=0.1)
                return process.returncode, output


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """Yield a temporary folder, which is removed on leaving, or if this process is killed."""
    with tempfile.TemporaryDirectory(
        prefix="stanmagic-", dir=parent, ignore_cleanup_errors=True
    ) as name:
        folder = Path(name).resolve()  # The Microsoft Store's Python has a private TEMP too.
        _tell_guardian(True, str(folder))
        try:
            yield folder
        finally:
            _tell_guardian(False, str(folder))


def full_disk_advice(folder: Path) -> str:
    """Return what to do when a file could not be written in the temporary `folder`."""
    return (
        f"The disk that holds {folder} is probably full. Free some space, or set the environment "
        "variable TMPDIR to a folder on another disk and restart the kernel."
    )


def lower_priority() -> None:
    """Leave this process, and all that it starts, only the time that nothing else wants."""
    if sys.platform == "win32":
        psutil.Process().nice(psutil.IDLE_PRIORITY_CLASS)
        return
    os.setpriority(os.PRIO_PROCESS, 0, 19)
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        # Linux may share time among sessions first, and each kernel is a session of its own.
        with suppress(OSError):
            os.setsid()
            Path("/proc/self/autogroup").write_text(str(os.getpriority(os.PRIO_PROCESS, 0)))


def children_seconds() -> dict[int, float]:
    """Return the processor time that each living descendant has had, by its pid."""
    seconds = {}
    for descendant in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            times = descendant.cpu_times()
            seconds[descendant.pid] = times.user + times.system
    return seconds


def cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def free_memory() -> int:
    """Return the bytes that can still be used, within a container's limit if a hub has set one."""
    free: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free = min(free, limit - psutil.Process().memory_info().rss)
    return free
