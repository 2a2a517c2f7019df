"""Runs an executable on data, with its chains in parallel, and collects what they produce."""

import math
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import stanio

from stanmagic.engine import commands, draws, searching
from stanmagic.engine.chain import Chain
from stanmagic.engine.console import Complaint, Console, merged_complaints, printed_text
from stanmagic.engine.data_file import stan_json
from stanmagic.engine.modes import Shape
from stanmagic.engine.probing import Perform, Probe
from stanmagic.engine.settings import METHODS, Settings
from stanmagic.errors import SamplingError
from stanmagic.lang import BuildText, Program
from stanmagic.runtime import preload, processes, progress
from stanmagic.toolchain import finding

_BYTES_ON_DISK = 15  # For each number in CmdStan's CSV file.
_WORTH_SHARING = 400  # Draws. With fewer, starting the processes costs more than it saves.
_TICK = 0.2  # Seconds between updates of the progress.
_unwanted: ContextVar[threading.Event | None] = ContextVar("unwanted", default=None)


@dataclass(frozen=True)
class Executable:
    path: Path
    text: BuildText  # What it was built from.
    program: Program


@dataclass(frozen=True)
class RunLog:
    """All that a run leaves besides its draws."""

    printed: str = ""
    complaints: tuple[Complaint, ...] = ()
    seconds: float = 0.0
    converged: bool = False  # Of ADVI or an optimiser.
    shape: str = ""  # What a search for the mode found: a value of `modes.Shape`.


@contextmanager
def until(unwanted: threading.Event) -> Iterator[None]:
    """Every run in this context ends with Cancelled, soon after the event is set."""
    token = _unwanted.set(unwanted)
    try:
        yield
    finally:
        _unwanted.reset(token)


def stop_if_unwanted() -> None:
    if (unwanted := _unwanted.get()) and unwanted.is_set():
        raise processes.Cancelled


def run(
    executable: Executable, values: Mapping[str, Any], settings: Settings
) -> tuple[draws.Arrays, RunLog]:
    """A SamplingError carries the arrays of the chains that finished."""
    started = time.monotonic()
    with workspace(executable, values, settings) as folder:
        outputs = [folder / commands.draws_file(at + 1) for at in range(settings.n_runs)]
        reader = draws.Reader(outputs, settings.draws_per_run) if settings.has_chains else None
        chains, shape = _carry_out(
            executable,
            settings,
            folder,
            search=partial(run_together, executable, settings=settings, label="Search"),
            draw=partial(execute, executable, settings=settings, reader=reader),
        )
        consoles = [chain.console for chain in chains]
        log = RunLog(
            printed=printed_text(consoles),
            complaints=merged_complaints(consoles),
            seconds=time.monotonic() - started,
            converged=shape is Shape.MODE if shape else chains[0].console.converged,
            shape=shape.value if shape else "",
        )
        return reader.finish() if reader else _read(chains, settings), log


def _carry_out(
    executable: Executable,
    settings: Settings,
    folder: Path,
    search: Perform,
    draw: Perform,
    is_one_of_many: bool = False,
) -> tuple[list[Chain], Shape | None]:
    """Return the runs with the result, and what any search found. `draw` raises on failure."""
    chains = [
        Chain(number, folder / commands.draws_file(number), Console(executable.text))
        for number in range(1, settings.n_runs + 1)
    ]
    probe = Probe(folder, executable.text, executable.program, settings, search)
    if settings.method not in searching.METHODS:
        updates = 1 if is_one_of_many else 200
        draw({each: commands.arguments(settings, each.number, updates) for each in chains})
        if settings.has_chains or is_one_of_many:
            return chains, None
        # An approximation's own draws cannot show a mode that it missed.
        searcher = searching.Search(replace(probe, settings=replace(settings, iter=None)))
        return chains, Shape.SEVERAL_MODES if searcher.finds_several_modes() else None
    best, shape = searching.Search(probe, looks_for_others=not is_one_of_many).highest()
    if settings.method == "optimize":
        return [best], shape
    draw({chains[0]: commands.laplace_arguments(settings, best.output.name)})
    return chains, shape


def run_in_turn(
    executable: Executable,
    values: Mapping[str, Any],
    settings: Settings,
    env: Mapping[str, str],
    unwanted: Callable[[], bool],
) -> tuple[draws.Arrays, tuple[Complaint, ...]]:
    """One chain after another and with no progress, for when many runs share the cores.

    `env` is the toolchain's. Raises Cancelled soon after `unwanted` turns true.
    """

    def perform(steps: Mapping[Chain, list[str]], may_fail: bool = False) -> None:
        with _stopping(list(steps), unwanted):
            for chain, arguments in steps.items():
                chain.run([str(executable.path), *arguments], env)
                if unwanted():
                    raise processes.Cancelled
                if chain.exit_code and not may_fail:
                    raise SamplingError(chain.failure(executable.program))

    with workspace(executable, values, settings) as folder:
        search = partial(perform, may_fail=True)
        chains, _ = _carry_out(executable, settings, folder, search, perform, is_one_of_many=True)
        return _read(chains, settings), merged_complaints(chain.console for chain in chains)


@contextmanager
def _stopping(chains: Sequence[Chain], unwanted: Callable[[], bool]) -> Iterator[None]:
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.2):
            for chain in chains if unwanted() else ():
                chain.stop()

    threading.Thread(target=watch, name="stan watch", daemon=True).start()
    try:
        yield
    finally:
        over.set()


def generate(
    executable: Executable,
    values: Mapping[str, Any],
    settings: Settings,
    fitted: draws.Arrays,
    most_parts: int = 4,
) -> tuple[draws.Arrays, RunLog]:
    """Generated quantities as (draw, ...), on `values`, for the parameters' columns `fitted`.

    The draws are shared among processes, each with a seed of its own after the first.
    """
    count = len(next(iter(fitted.values())))
    parts = math.gcd(count, most_parts) if count >= _WORTH_SHARING else 1
    with workspace(executable, values, settings) as folder:
        arguments = {}
        for at, rows in enumerate(np.split(np.arange(count), parts)):
            name = write_draws(folder / f"fitted-{at}.csv", {n: a[rows] for n, a in fitted.items()})
            seed = int(np.random.default_rng([settings.seed, at]).integers(2**31))
            own = replace(settings, seed=seed) if at else settings
            chain = Chain(1, folder / commands.draws_file(at + 1), Console(executable.text))
            arguments[chain] = commands.prediction_arguments(own, name, at + 1)
        execute(executable, arguments, settings)
        consoles = [chain.console for chain in arguments]
        log = RunLog(printed_text(consoles[:1]), merged_complaints(consoles))
        arrays = draws.read([chain.output for chain in arguments], count // parts)
    return {name: a.reshape(count, *a.shape[2:]) for name, a in arrays.items()}, log


def write_draws(path: Path, columns: draws.Arrays) -> str:
    """For CmdStan to read. Returns the file's name."""
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, "%.17g", ",", header=",".join(columns), comments="")
    return path.name


@contextmanager
def workspace(
    executable: Executable, values: Mapping[str, Any], settings: Settings
) -> Iterator[Path]:
    try:
        with processes.scratch() as folder:
            everything = {**values, **executable.text.hidden_data}
            (folder / commands.DATA_FILE).write_text(stan_json(everything))
            if isinstance(settings.inits, list):
                for number, inits in enumerate(settings.inits, 1):
                    (folder / commands.inits_file(number)).write_text(stanio.dump_stan_json(inits))
            yield folder
    except OSError as error:
        raise SamplingError(
            f"Stan could not be run: {error}.\nCheck for a full disk, or run %stan_doctor."
        ) from None


def execute(
    executable: Executable,
    arguments: Mapping[Chain, list[str]],
    settings: Settings,
    reader: draws.Reader | None = None,
) -> None:
    run_together(executable, arguments, settings, reader)
    if any(chain.exit_code for chain in arguments):
        raise _failure(list(arguments), executable.program, reader)


def run_together(
    executable: Executable,
    arguments: Mapping[Chain, list[str]],
    settings: Settings,
    reader: draws.Reader | None = None,
    label: str = "",
) -> None:
    stop_if_unwanted()
    chains, env = list(arguments), finding.require().env

    def tasks() -> list[progress.Task]:
        return [
            chain.task(_label(chain, settings, label), reader.divergences(at) if reader else None)
            for at, chain in enumerate(chains)
        ]

    has_room, is_busy = False, preload.is_pending()
    with progress.showing() as show, ThreadPoolExecutor(_at_once(settings)) as pool:
        try:
            runs = [pool.submit(c.run, [str(executable.path), *arguments[c]], env) for c in chains]
            while wait(runs, timeout=0 if is_busy else _TICK).not_done:
                stop_if_unwanted()
                has_room = has_room or _has_room(chains[0].output, settings)
                is_behind = has_room and reader is not None and _read_for_a_tick(reader)
                show(tasks)
                is_busy = preload.one() or is_behind
        finally:
            for chain in chains:
                chain.stop()
    for finished in runs:
        finished.result()


def _read_for_a_tick(reader: draws.Reader) -> bool:
    """Returns whether more is waiting."""
    until = time.monotonic() + _TICK
    while reader.advance():
        if time.monotonic() > until:
            return True
    return False


def _at_once(settings: Settings) -> int:
    if settings.parallel_chains:
        return settings.parallel_chains
    if settings.threads_per_chain > 1:
        return max(1, processes.cores() // settings.threads_per_chain)
    # On two cores four chains at once take no longer than two and two, and all can be watched.
    return max(4, processes.cores())


def _label(chain: Chain, settings: Settings, given: str) -> str:
    is_numbered = given or settings.has_chains
    return f"{given or 'Chain'} {chain.number}" if is_numbered else METHODS[settings.method]


def _has_room(output: Path, settings: Settings) -> bool:
    """Sizes that only Stan can work out are known as soon as it has written its header."""
    names = draws.column_names(output) if output.exists() else None
    if names is not None:
        require_room(len(names), settings, output.parent)
    return names is not None


def require_room(columns: int, settings: Settings, folder: Path) -> None:
    """Refuse a run whose draws could not be kept."""
    n_draws = settings.n_runs * settings.draws_per_run
    numbers = columns * n_draws
    for needed, free, what in [
        (numbers * 8, processes.free_memory(), "memory"),
        (numbers * _BYTES_ON_DISK, shutil.disk_usage(folder).free, "temporary disk space"),
    ]:
        if needed > free:
            raise SamplingError(
                f"{n_draws:,} draws of {columns:,} numbers each need {progress.size(needed)} of "
                f"{what}, and {progress.size(free)} is free.\nKeep fewer draws (--thin 10, or a "
                "smaller --iter-sampling), or save less: take long vectors such as y_rep and "
                "log_lik out of generated quantities, and move those in transformed parameters "
                "into the model block."
            )


def require_memory(numbers: int, name: str) -> None:
    needed, free = 2 * 8 * numbers, processes.free_memory()
    if needed > free:
        raise SamplingError(
            f"{name} needs {progress.size(needed)} of memory, and {progress.size(free)} is free. "
            "Fit again with fewer draws, such as --thin 10."
        )


def _read(chains: Sequence[Chain], settings: Settings) -> draws.Arrays:
    paths = [chain.output for chain in chains]
    if settings.method == "advi":  # Its first row is the mean of the approximation, not a draw.
        return {name: a[:, 1:] for name, a in draws.read(paths, settings.draws + 1).items()}
    # A path of Pathfinder may fail and the rest go on, so its rows have to be counted.
    return draws.read(paths, None if settings.method == "pathfinder" else settings.draws_per_run)


def _failure(
    chains: Sequence[Chain], program: Program, reader: draws.Reader | None
) -> SamplingError:
    failed = [chain for chain in chains if chain.exit_code]
    finished = [chain for chain in chains if not chain.exit_code]
    if not finished or reader is None:
        return SamplingError(failed[0].failure(program))
    numbers = ", ".join(str(chain.number) for chain in failed)
    return SamplingError(
        f"Chain {numbers} of {len(chains)} failed. {failed[0].failure(program)}\n"
        "The other chains finished, but are not a whole fit: they may have missed the very region "
        "where this one failed. Their draws are in the error's .finished, which in a notebook is "
        "sys.last_value.finished.",
        {chain.number: reader.finish(chain.number - 1) for chain in finished},
    )
