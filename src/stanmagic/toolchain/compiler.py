"""Turns one program into an executable: stanc, then the C++ compiler, then the linker."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

import psutil

from stanmagic.errors import CompileError, ToolchainError
from stanmagic.runtime import cancellation, platforms, processes
from stanmagic.runtime.cancellation import Cancelled, CancelToken
from stanmagic.runtime.threads import run_together
from stanmagic.toolchain import cache, compiler_errors, discovery, lean, locks, stanc
from stanmagic.toolchain.compiler_errors import Refusal
from stanmagic.toolchain.header import Header

MEMORY_PER_BUILD = 2_000_000_000
_MEMORY_WITH_HEADER = 1_000_000_000  # For one compiler that has the precompiled header.
# Stan checks every argument for NaN. With the old glibc headers that conda-forge builds against,
# clang would call the C library for each, which costs a tenth of a gradient.
_INLINE_ISNAN = """
#if defined(__clang__) && defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 23
extern "C" inline __attribute__((always_inline)) int isnan(double x) noexcept {
  return __builtin_isnan(x);
}
#endif
"""
_LIGHT_OPTIMISATION = ("-O1", "-mllvm", "-inline-threshold=225")  # For all but the gradient.
# Only a loop of the user's makes that block worth optimising. Those that we add after it, from the
# first variable with our prefix, take about as long as reading the data.
_LOOP_IN_TRANSFORMED_DATA = re.compile(
    r"\btransformed\s+data\b(?:(?!\bparameters\b|\bint\s+stanmagic_).)*?\b(for|while)\b", re.DOTALL
)
_ERROR_IN_SOURCE = re.compile(r":\d+:\d+: (fatal )?error")


class CompilerRefused(ToolchainError):
    """The C++ compiler failed on a program, which another way of writing it may avoid."""


class Compilation:
    """The build of one text with the current toolchain. `stage` says how far it has come.

    Without `quick`, stanc's C++ is compiled as it stands, for tests and benchmarks to compare with.
    """

    def __init__(self, text: str, threads: bool, quick: bool = True) -> None:
        self._text, self.threads = text, threads
        self._tools = discovery.require()
        self._recipe = self._tools.recipe_for(threads)
        self._identity = self._tools.identity(threads)
        self._header = Header(self._tools, threads, quick)
        self._quick = quick and self._recipe.is_clang  # g++ takes longer over two files than one.
        lean_parts = (lean.IDENTITY, self._header.name, _LIGHT_OPTIMISATION) if self._quick else ()
        made_from = (self._identity, text, _INLINE_ISNAN, *lean_parts)
        self.name = cache.entry_name("model", *made_from, suffix=platforms.current().exe)
        self._under_way: set[Path] = set()
        self.stage = "starting"
        self._asked_at = time.time_ns()  # Its place in the queue, for each of its steps.
        # The header and CmdStan's object file serve later models too, so they can outlast this one.
        self._shared_token = CancelToken()
        self._model_token = CancelToken(self._shared_token)

    def cancel(self, header_too: bool = False) -> None:
        """Ask it to end. A header that is being made is finished first, unless `header_too`."""
        (self._shared_token if header_too else self._model_token).cancel()

    @property
    def is_cancelled(self) -> bool:
        return self._model_token.is_cancelled

    def run(self) -> Path:
        """Build the executable, unless it is cached, and return its path."""
        try:
            with self._model_token.applied():
                return self._cached(self.name, self._make_model)
        except Refusal as refusal:
            raise CompilerRefused(
                "Stan accepted the program, but the C++ compiler failed:\n"
                + "\n".join(refusal.lines)
                + "\nRun %stan_doctor, which tests the compiler and looks for another if need be. "
                "If this fails again after that, it is a fault in Stan: try writing the last lines "
                "that you changed in another way."
            ) from None
        except OSError as error:
            raise ToolchainError(
                f"The model could not be built: {error}.\nIf the disk is full, free some space "
                "(`stanmagic clean` in a terminal frees ours). Otherwise run %stan_doctor."
            ) from None

    def _cached(self, name: str, make: Callable[[Path], None]) -> Path:
        """Return a cache entry, made now under its lock unless another build makes it first."""
        if path := cache.lookup(name):
            return path
        with self._lock([name], "waiting for another build"):
            locks.HeadStart(name).wait(self._waiting("begun as you typed"))
            return cache.lookup(name) or cache.create(name, make)

    def _translate(self, target: Path) -> None:
        code, output = stanc.translate(self._text, target.parent)
        if code != 0:
            raise CompileError(output)

    def _make_model(self, target: Path) -> None:
        """Build with the precompiled header, or else without it and give the header up."""
        self._translate(target)
        try:
            self._build_with_header(target)
        except Refusal as refusal:
            if self._header.why_unused():
                raise
            self._build(None, target)  # If this fails too, the header is not to blame.
            self._header.give_up(str(refusal))

    def _build_with_header(self, target: Path) -> None:
        """Build, and if the compiler refuses a header from the cache, make that again and retry."""
        was_cached = self._header.is_cached()
        try:
            self._build(self._precompiled(), target)
        except Refusal as refusal:
            if not (was_cached and self._header.is_blamed_by(refusal)):
                raise
            with self._shared_token.applied():
                header = cache.create(self._header.name, self._make_header)
            self._build(header, target)

    def _build(self, header: Path | None, target: Path) -> None:
        source = target.with_name("model.hpp")
        flags = self._header.flags_to_use(header) if header else []
        # Without a header, each of two files would have to read the whole of Stan's library.
        if self._quick and header and (model := lean.read(source)):
            with suppress(Refusal):
                self._build_in_parts(model, flags, target)
                return
        whole = target.with_name("whole-model.o")
        self._compile(source.read_text(encoding=lean.ENCODING), flags, whole)
        self._link([whole, self._main_object()], target)

    def _build_in_parts(self, model: lean.LeanModel, flags: list[str], target: Path) -> None:
        gradient, rest = target.with_name("gradient-model.o"), target.with_name("rest-model.o")
        rest_file = model.rest_file(bool(_LOOP_IN_TRANSFORMED_DATA.search(self._text)))
        steps = [
            partial(self._compile, model.gradient_file(), flags, gradient),
            partial(self._compile, rest_file, [*flags, *_LIGHT_OPTIMISATION], rest),
        ]
        run_together(steps)
        # Of a function that several files hold, the linker keeps the first: the best optimised.
        self._link([gradient, self._main_object(), rest], target)

    def _precompiled(self) -> Path | None:
        """Return the precompiled header, made now if need be, or None to do without it."""
        if self._header.why_unused():
            return None
        try:
            with self._shared_token.applied():
                return self._cached(self._header.name, self._make_header)
        except ToolchainError:  # Memory or disk ran short, and the model alone needs less.
            return None

    def _make_header(self, target: Path) -> None:
        def make(primed: Path | None) -> None:
            command = [*self._recipe.compile, *self._header.flags_to_make(primed)]
            self._run_compiler("preparing Stan's C++ library (once)", command, target)

        primed = self._header.write_primed_source(target.parent)
        try:
            make(primed)
        except Refusal as refusal:
            if not (primed and any(map(_ERROR_IN_SOURCE.search, refusal.lines))):
                raise
            make(None)  # It may be only our additions that this compiler cannot read.

    def _compile(self, cpp: str, flags: list[str], target: Path) -> None:
        source = target.with_suffix(".hpp")
        source.write_text(cpp + _INLINE_ISNAN, encoding=lean.ENCODING)
        command = [*self._recipe.compile, *flags, "-x", "c++", str(source)]
        self._run_compiler("compiling to machine code", command, target)

    def _link(self, objects: Sequence[Path], target: Path) -> None:
        command = [*self._recipe.link, *map(str, objects), *self._recipe.libraries]
        self._run_compiler("linking", command, target)

    def _main_object(self) -> Path:
        """Return CmdStan's own object file. The one for threads may have to be compiled first."""

        def make(target: Path) -> None:
            command = [*self._recipe.compile, "src/cmdstan/main.cpp"]
            self._run_compiler("preparing CmdStan for threads (once)", command, target)

        shipped = self._tools.cmdstan / self._recipe.main
        if shipped.exists():
            return shipped
        name = cache.entry_name("main", self._identity, suffix=".o")
        with self._shared_token.applied():
            return self._cached(name, make)

    def _run_compiler(self, stage: str, command: list[str], target: Path) -> None:
        command = [*command, "-o", str(target)]
        with self._slot():
            self.stage = stage
            self._under_way.add(target)
            try:
                folder, env = self._tools.cmdstan, self._tools.env
                code, output = processes.complete(command, folder, env)
            finally:
                self._under_way.remove(target)
        if code != 0:
            raise compiler_errors.failure(code, output)

    def _slot(self) -> AbstractContextManager[object]:
        """Return a lock on one of the places to run a compiler, which all kernels share."""
        slots = [f"compiler-{n}" for n in range(builds_at_once())]
        return self._lock(slots, "waiting for a free core")

    def _lock(self, names: Sequence[str], stage: str) -> AbstractContextManager[None]:
        return locks.any_locked(names, self._waiting(stage), self._asked_at)

    def _waiting(self, stage: str) -> Callable[[], None]:
        def while_waiting() -> None:
            if not self._under_way:  # While one part is compiled, the build is not waiting.
                self.stage = stage
            cancellation.check()

        return while_waiting


class CompilationAhead(Compilation):
    """A build that nobody has asked for yet. It holds no lock, and makes nothing but the model."""

    def __init__(self, text: str) -> None:
        super().__init__(text, threads=False)

    def is_needed(self) -> bool:
        """Return whether the model is not yet built, and the header that it needs is ready."""
        has_header = self._header.is_cached() and not self._header.why_unused()
        return has_header and not cache.lookup(self.name)

    def run(self) -> Path:
        # Memory has no priorities, so enough is left for a real build.
        compilers = (processes.free_memory() - MEMORY_PER_BUILD) // _MEMORY_WITH_HEADER
        if compilers < 1:
            raise Cancelled
        self._slots = threading.Semaphore(compilers)
        head_start, ended = locks.HeadStart(self.name), threading.Event()
        head_start.begin()  # First, so that a kernel either sees this or is seen.
        reporter = threading.Thread(target=self._report, args=[head_start, ended], daemon=True)
        reporter.start()
        try:
            if locks.is_held(self.name):
                raise Cancelled
            with self._model_token.applied():
                return cache.lookup(self.name) or cache.create(self.name, self._make_model)
        finally:
            ended.set()
            reporter.join()
            head_start.end()

    def _report(self, head_start: locks.HeadStart, ended: threading.Event) -> None:
        seconds: dict[int, float] = {}
        while not ended.wait(0.2):
            seconds |= processes.children_seconds()
            if not head_start.report(sum(seconds.values())):
                self.cancel()

    def _make_model(self, target: Path) -> None:
        """Build once. If that fails, mending the header or giving it up is left to a real build."""
        self._translate(target)
        self._build(self._cached(self._header.name, self._make_header), target)

    def _cached(self, name: str, make: Callable[[Path], None]) -> Path:
        if path := cache.lookup(name):
            return path
        raise Cancelled

    def _slot(self) -> AbstractContextManager[object]:
        return self._slots


def builds_at_once() -> int:
    """Return how many compilers the cores and the memory allow at one time."""
    memory = min(processes.free_memory(), psutil.virtual_memory().total // 2)
    return max(1, min(processes.cores(), int(memory // MEMORY_PER_BUILD)))
