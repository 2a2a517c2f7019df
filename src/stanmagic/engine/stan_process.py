"""One CmdStan process: running it, and saying how far it has come or why it failed."""

import subprocess
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stanmagic.engine.console import Console
from stanmagic.engine.executable import Executable
from stanmagic.engine.run_result import Complaint
from stanmagic.runtime import platforms, processes, progress

_START_ADVICE = (
    "Check that the data can occur under the distribution given for them, and that each parameter "
    "is declared with the bounds its distribution needs, such as <lower=0> for a scale."
)
_WITHOUT_INITS = "give starting values with --inits."
_WITH_INITS = "the starting values are the likely cause. Give others, or leave out inits."
_NO_MODE = (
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


@dataclass(frozen=True)
class Schedule:
    """Where a process's iterations lie among those of its whole chain."""

    warmup_before: int = 0  # In earlier processes.
    warmup: int = 0
    draws: int = 0
    is_round: bool = False  # Whether more warmup follows it, in place of the draws.


class StanProcess:
    """A chain, a run of the optimiser, or any other call of an executable.

    It runs in the folder of `output`, the file that its arguments have it write.
    """

    def __init__(
        self, executable: Executable, arguments: Sequence[str], output: Path, number: int = 1
    ) -> None:
        self._executable, self._arguments = executable, arguments
        self.output, self.number = output, number
        self.console = Console(executable.text)
        self.exit_code: int | None = None
        self.schedule = Schedule()
        self._child: subprocess.Popen[str] | None = None
        self._is_stopped = False
        self._pace: deque[tuple[float, int]] = deque(maxlen=25)  # Recent times and iterations.

    def run(self) -> None:
        """Run it to its end, or until another thread calls `stop`."""
        if self._is_stopped:
            return
        env = dict(self._executable.env)
        # cmdstanpy leaves this set, and CmdStan refuses a num_threads that differs from it.
        env.pop("STAN_NUM_THREADS", None)
        command = [str(self._executable.path), *self._arguments]
        with processes.child(command, self.output.parent, env) as child:
            self._child = child
            if not self._is_stopped:
                assert child.stdout is not None
                self.console.read(child.stdout)
                # CmdStan gives up here with no draws, yet exits as if all were well.
                gave_up = any(_NO_STEP_SIZE in line for line in self.console.last_lines)
                self.exit_code = child.wait() or int(gave_up)

    def stop(self) -> None:
        self._is_stopped = True
        if self._child is not None:
            processes.kill(self._child)

    @property
    def has_optimum(self) -> bool:
        """Whether the optimiser wrote its last point. It may get stuck at a mode, and still do."""
        return not self.exit_code or self.console.is_stuck

    def task(self, label: str, divergences: int | None) -> progress.Task:
        """Return its line of progress."""
        console, schedule = self.console, self.schedule
        if self.exit_code:
            return progress.Task(label, "failed", 0)
        if self._child is None and not schedule.warmup_before:
            return progress.Task(label, "waiting for a free core", 0)
        if not (console.iterations or schedule.warmup_before):
            return progress.Task(label, "running" if self.exit_code is None else "done")
        done = schedule.warmup_before + console.iteration
        warmup = schedule.warmup_before + schedule.warmup
        if schedule.is_round:  # Nobody knows yet how many more there will be.
            parts = [f"warmup {done:,}"]
        elif console.phase != "sampling":
            parts = [f"warmup {done:,} / {warmup:,}"]
        else:
            phase = "sampling" if self.exit_code is None else "done"
            parts = [f"{phase} {done - warmup:,} / {schedule.draws:,}"]
        if not schedule.is_round and (seconds := self._seconds_left()) is not None:
            parts.append(f"{progress.duration(seconds)} left")
        if console.phase == "sampling" and divergences is not None:
            parts.append(f"{divergences:,} divergent")
        return progress.Task(label, " · ".join(parts), done / (warmup + schedule.draws))

    def _seconds_left(self) -> float | None:
        now, done = time.monotonic(), self.console.iteration
        if not self._pace or done != self._pace[-1][1]:
            self._pace.append((now, done))
        then, done_then = self._pace[0]
        if done == done_then or self.exit_code is not None:
            return None
        return (self.console.iterations - done) * (now - then) / (done - done_then)

    def failure(self) -> str:
        """Return why it ended badly, in Stan's own words where there are any."""
        console = self.console
        if crash := platforms.crash(self.exit_code or 0):
            ended = f"Stan was ended by the system ({crash.name}) during {console.phase}."
            return f"{ended} {_CRASH_ADVICE.get(crash.cause, '')}".rstrip()
        if any(_FAILED_WRITE in line for line in [*console.last_lines, str(console.fatal)]):
            advice = processes.full_disk_advice(self.output.parent.parent)
            return f"Stan could not write its draws. {advice}"
        if console.failed_to_start and console.complaints:
            commonest = max(console.complaints.values(), key=lambda complaint: complaint.count)
            has_values = any(word.startswith("init=inits") for word in self._arguments)
            return (
                "Stan found no starting point at which the model works:\n"
                f"{self._with_excerpt(commonest)}\n{_START_ADVICE} "
                f"If both are right, {_WITH_INITS if has_values else _WITHOUT_INITS}"
            )
        if any("improper" in line for line in console.last_lines):
            return _runaway_message(self._executable.without_prior())
        if console.is_stuck:
            return _NO_MODE
        if console.fatal is not None:
            return f"Stan stopped with an error:\n{self._with_excerpt(console.fatal)}"
        last_words = "\n".join(console.tidy(line) for line in list(console.last_lines)[-3:])
        return f"Stan stopped (exit code {self.exit_code}). Its last words were:\n{last_words}"

    def _with_excerpt(self, complaint: Complaint) -> str:
        if complaint.location is None:
            return str(complaint)
        return f"{complaint}\n{self._executable.program.excerpt(complaint.location)}"


def _runaway_message(flat: Sequence[str]) -> str:
    cause = f"There is no prior on {', '.join(flat)}." if flat else "A prior may be far too wide."
    return (
        "A parameter ran away to infinity during warmup, so the posterior is probably improper. "
        f"{cause} Give each parameter a prior on a realistic scale, such as normal(0, 5)."
    )
