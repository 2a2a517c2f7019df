"""One CmdStan process: running it, and saying how far it is or why it failed."""

import subprocess
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

from stanmagic.analysis import graph_of
from stanmagic.analysis.priors import without_prior
from stanmagic.engine.console import Complaint, Console
from stanmagic.lang import Program
from stanmagic.runtime import platforms, processes, progress

_START_ADVICE = (
    "Check that the data can occur under the distribution given for them, and that each parameter "
    "is declared with the bounds its distribution needs, such as <lower=0> for a scale. "
    "If both are right, give starting values with --inits."
)
_NO_PEAK = (
    "The search for the most probable point got stuck (Stan's line search failed). There may be "
    "no such point: the density can keep rising as a scale shrinks to 0, or as a parameter with no "
    "prior grows. Give every parameter a prior, and sample with NUTS."
)
_NO_STEP_SIZE = "Exception initializing step size"
_FAILED_WRITE = "basic_ios::clear"  # All that C++ says when a file cannot be written.
_CRASH_ADVICE = {
    "memory": "Lack of memory is the usual cause.",
    "fault": "Stan can crash when an _rng function is given an empty vector (call it in a loop "
    "instead), or when a function calls itself without end.",
}


class Chain:
    def __init__(self, number: int, output: Path, console: Console) -> None:
        self.number = number
        self.output = output
        self.console = console
        self.exit_code: int | None = None
        self._process: subprocess.Popen[str] | None = None
        self._stopped = threading.Event()
        self._pace: deque[tuple[float, int]] = deque(maxlen=25)

    def run(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        if self._stopped.is_set():
            return
        # cmdstanpy leaves this set, and CmdStan refuses a num_threads that differs from it.
        env = {name: value for name, value in env.items() if name != "STAN_NUM_THREADS"}
        with processes.child(command, self.output.parent, env) as process:
            self._process = process
            if not self._stopped.is_set():
                assert process.stdout is not None
                self.console.read(process.stdout)
                # CmdStan gives up here with no draws, yet exits as if all were well.
                gave_up = any(_NO_STEP_SIZE in line for line in self.console.last_lines)
                self.exit_code = process.wait() or int(gave_up)

    def stop(self) -> None:
        self._stopped.set()
        if self._process is not None:
            processes.kill(self._process)

    def task(self, label: str, divergences: int | None) -> progress.Task:
        console = self.console
        if self._process is None:
            return progress.Task(label, "waiting for a free core", 0)
        if self.exit_code:
            return progress.Task(label, "failed", 0)
        if not console.iterations:
            return progress.Task(label, "running" if self.exit_code is None else "done")
        phase = console.phase if self.exit_code is None else "done"
        parts = [f"{phase} {console.iteration:,} / {console.iterations:,}", *self._time_left()]
        if console.phase == "sampling" and divergences is not None:
            parts.append(f"{divergences:,} divergent")
        return progress.Task(label, " · ".join(parts), console.iteration / console.iterations)

    def _time_left(self) -> list[str]:
        now, done = time.monotonic(), self.console.iteration
        if not self._pace or done != self._pace[-1][1]:
            self._pace.append((now, done))
        then, done_then = self._pace[0]
        if done == done_then or self.exit_code is not None:
            return []
        left = (self.console.iterations - done) * (now - then) / (done - done_then)
        return [f"{progress.duration(left)} left"]

    def failure(self, program: Program) -> str:
        """Why the process ended badly, in Stan's own words where it gave any."""
        console = self.console
        if crash := platforms.crash(self.exit_code or 0):
            ended = f"Stan was ended by the system ({crash.name}) during {console.phase}."
            return f"{ended} {_CRASH_ADVICE.get(crash.cause, '')}".rstrip()
        if any(_FAILED_WRITE in line for line in [*console.last_lines, str(console.fatal)]):
            return (
                f"Stan could not write its draws. {processes.full_disk(self.output.parent.parent)}"
            )
        if console.failed_to_start and console.complaints:
            worst = max(console.complaints.values(), key=lambda complaint: complaint.count)
            return (
                f"Stan found no starting point at which the model works:\n{_quoted(worst, program)}"
                f"\n{_START_ADVICE}"
            )
        if any("improper" in line for line in console.last_lines):
            return _runaway_message(without_prior(graph_of(program)))
        if console.is_stuck:
            return _NO_PEAK
        if console.fatal is not None:
            return f"Stan stopped with an error:\n{_quoted(console.fatal, program)}"
        said = "\n".join(console.tidy(line) for line in list(console.last_lines)[-3:])
        return f"Stan stopped (exit code {self.exit_code}). Its last words were:\n{said}"


def _runaway_message(flat: list[str]) -> str:
    which = f"There is no prior on {', '.join(flat)}." if flat else "A prior may be far too wide."
    return (
        "A parameter ran away to infinity during warmup, so the posterior is probably improper. "
        f"{which} Give each parameter a prior on a realistic scale, such as normal(0, 5)."
    )


def _quoted(complaint: Complaint, program: Program) -> str:
    if complaint.location is None:
        return str(complaint)
    return f"{complaint}\n{program.excerpt(complaint.location)}"
