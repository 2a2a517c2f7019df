"""CmdStan's CSV files and the names of their columns, to and from one array for each variable."""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from concurrent.futures import wait
from functools import partial
from itertools import product, takewhile
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from stanmagic.arrays import Floats
from stanmagic.engine.run_result import (
    Arrays,
    ChainPath,
    Coordinate,
    RunLog,
    RunResult,
    Unconstrained,
)
from stanmagic.errors import SamplingError
from stanmagic.runtime import cancellation, processes, threads

LOG_DENSITY, STEP_SIZE = "lp__", "stepsize__"
# The sampler's own columns, under ArviZ's names. Any other just loses its underscores. ADVI writes
# a column of zeros as lp__, which its later log_p__ replaces.
_STAT_NAMES = {
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "log_p__": "lp",
    "log_g__": "lp_approx",
    "log_q__": "lp_approx",
}
_STAT_TYPES = {"diverging": bool, "tree_depth": np.int64, "n_steps": np.int64, "path": np.int64}
_BLOCK_BYTES = 1_000_000
_BLOCK_NUMBERS = 100_000  # Written between looks at the cancel token.
_COMMENT = re.compile(rb"#.*")
_NOT_AN_INDEX = re.compile(r"[,:][^.,:]*")  # A variable's name, or a tuple member's number.
_ONE_COLUMN = csv.ReadOptions(column_names=["x"], use_threads=False)
_REALS = csv.ConvertOptions(column_types={"x": pa.float64()}, null_values=[])


def split_stats(columns: Arrays) -> tuple[Arrays, Arrays]:
    """Return the program's variables, and apart from them the sampler's statistics, renamed."""
    variables = {name: array for name, array in columns.items() if not _is_stat(name)}
    return variables, {
        _STAT_NAMES.get(name, name.removesuffix("__")): array
        for name, array in columns.items()
        if _is_stat(name)
    }


def as_result(columns: Arrays, log: RunLog) -> RunResult:
    """Return what was read as a result, whose counts are integers and whose flags are booleans."""
    draws, stats = split_stats(columns)
    typed = {n: array.astype(_STAT_TYPES.get(n, float), copy=False) for n, array in stats.items()}
    return RunResult(draws, typed, log)


def _is_stat(column: str) -> bool:
    return column.endswith("__")


def column_names(path: Path) -> list[str] | None:
    """Return a file's header, or None if it has not all been written yet."""
    with path.open("rb") as file:
        return _header(file)


def _header(file: IO[bytes]) -> list[str] | None:
    line = next((line for line in file if not line.startswith(b"#")), b"")
    return line.decode().strip().split(",") if line.endswith(b"\n") else None


def layout(names: Sequence[str]) -> dict[str, NDArray[np.intp]]:
    """Return, for each variable, an array of its shape that holds the column of each element."""
    columns_by_variable: dict[str, list[int]] = defaultdict(list)
    for column, name in enumerate(names):
        columns_by_variable[_variable(name)].append(column)
    places = {}
    for variable, columns in columns_by_variable.items():
        # The names are parsed all at once, as a variable may have a million elements.
        text = _NOT_AN_INDEX.sub("", "," + ",".join([names[column] for column in columns]))
        text = text.replace("real", "1").replace("imag", "2").replace(".", " ")
        indexes = np.fromstring(text, np.intp, sep=" ").reshape(len(columns), -1) - 1
        places[variable] = np.empty(indexes.max(axis=0) + 1, dtype=np.intp)
        places[variable][tuple(indexes.T)] = columns if indexes.size else columns[0]
    return places


def _variable(column: str) -> str:
    if ":" not in column:
        return column.partition(".")[0]
    return ".".join(member.partition(".")[0] for member in column.split(":"))


def write(path: Path, draws: Arrays) -> None:
    """Write real variables, each as (draw, ...), for CmdStan to read: first index fastest."""
    header = [
        ".".join([name, *reversed(index)])
        for name, array in draws.items()
        for index in product(*(map(str, range(1, n + 1)) for n in array.shape[:0:-1]))
    ]
    table = np.column_stack([array.reshape(len(array), -1, order="F") for array in draws.values()])
    with path.open("w", encoding="ascii") as file:
        file.write(",".join(header) + "\n")
        for block in np.array_split(table, 1 + table.size // _BLOCK_NUMBERS):
            cancellation.check()
            np.savetxt(file, block, "%.17g", ",")


def read_rows(path: Path) -> tuple[list[str], list[Floats]]:
    """Return the header and the rows of a small file, which may have neither."""
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
    header = lines[0].split(",") if lines else []
    return header, [np.array(line.split(","), float) for line in lines[1:]]


def read_unconstrained(diagnostic_file: Path) -> Unconstrained:
    """Return the position of each draw in a sampler's diagnostic file."""
    header, points = column_names(diagnostic_file) or [], read_path(diagnostic_file).points
    names = [name for name in header if not _is_stat(name)][: points.shape[1]]
    return Unconstrained(tuple(map(_coordinate, names)), points)


def read_path(diagnostic_file: Path) -> ChainPath:
    """Return the draws in a sampler's diagnostic file."""
    with diagnostic_file.open("rb") as file:
        header = _header(file) or []
        table = _numbers(file.read()).reshape(-1, len(header))
    # After the sampler's own columns come the positions, then as many momenta and gradients.
    points, _, gradients = np.hsplit(table[:, sum(map(_is_stat, header)) :], 3)
    return ChainPath(table[:, 0], points, gradients)


def last_draw(path: Path, variables: Collection[str]) -> Arrays:
    """Return the last row's values of these variables, which must be the file's first."""
    with path.open("rb") as file:
        header = _header(file) or []
        (line,) = deque((line for line in file if not line.startswith(b"#")), maxlen=1)
    names = list(takewhile(lambda n: _is_stat(n) or re.split("[.:]", n)[0] in variables, header))
    row = np.array(line.split(b",", len(names))[: len(names)], float)
    return split_stats({name: np.asarray(row[at]) for name, at in layout(names).items()})[0]


def _coordinate(column: str) -> Coordinate:
    name, _, index = column.partition(".")
    label = f"{name}[{index.replace('.', ',')}]" if index else name
    return Coordinate(name.partition(":")[0], label)


def read(paths: Sequence[Path], rows: int | None = None) -> Arrays:
    """Return arrays of (file, row, ...). Each file needs `rows` rows, or as many as the first."""
    if rows is None:
        with paths[0].open("rb") as file:
            rows = sum(not line.startswith(b"#") and not line.isspace() for line in file) - 1
    return Reader(paths, rows).finish()


class Reader:
    """A reader of one file for each chain, which can follow them while they are being written.

    So little is left to read when the chains end.
    """

    def __init__(self, paths: Sequence[Path], rows: int) -> None:
        self._paths, self._rows = paths, rows
        self._offsets, self._rows_read = [0] * len(paths), [0] * len(paths)
        self._width = 0
        self._places: dict[str, NDArray[np.intp]] = {}
        self._arrays: Arrays = {}

    def advance(self) -> bool:
        """Read a block of each file. Return whether one was full, so that more may be waiting."""
        begun = [chain for chain in range(len(self._paths)) if self._read_header(chain)]
        return max(map(self._read_block, begun), default=0) >= _BLOCK_BYTES

    def divergences(self, chain: int) -> int | None:
        """Return the number among a chain's draws so far, or None if they are not recorded."""
        flags = self._arrays.get("divergent__")
        return None if flags is None else int(flags[chain, : self._rows_read[chain]].sum())

    def counts(self) -> list[int]:
        """Return the number of rows that have been read of each file. Any thread may ask."""
        return list(self._rows_read)

    def copy_of(self, chains: Sequence[int], rows: slice, most_columns: float) -> Arrays:
        """Return some rows that have been read of these files, without any larger variable."""
        return {
            name: array[:, rows][list(chains)]
            for name, array in self._arrays.items()
            if self._places[name].size <= most_columns
        }

    def finish(self, only_chain: int | None = None) -> Arrays:
        """Read the rest of every file, or of one, and return the arrays. Raise if cut short."""
        chains = range(len(self._paths)) if only_chain is None else [only_chain]
        begun = [chain for chain in chains if self._read_header(chain)]
        # For small files, starting threads would cost more than reading.
        if all(self._paths[chain].stat().st_size < 4 * _BLOCK_BYTES for chain in begun):
            self._read_to_end(begun)
        else:
            count = min(processes.cores(), 4)
            shares = [partial(self._read_to_end, begun[at::count]) for at in range(count)]
            readers = [threads.start(share, "stan reader") for share in shares]
            wait(readers)
            for reader in readers:
                reader.result()
        for chain in chains:
            if self._rows_read[chain] != self._rows:
                raise self._incomplete(f"{self._rows_read[chain]} draws in place of {self._rows}")
        wanted = slice(None) if only_chain is None else slice(only_chain, only_chain + 1)
        return {name: array[wanted] for name, array in self._arrays.items()}

    def _read_header(self, chain: int) -> bool:
        """Pass a file's header, and return whether it is there yet. The first shapes the arrays."""
        if self._offsets[chain] or not self._paths[chain].exists():
            return bool(self._offsets[chain])
        with self._paths[chain].open("rb") as file:
            if (names := _header(file)) is None:
                return False
            self._offsets[chain] = file.tell()
        if not self._width:
            self._width, self._places = len(names), layout(names)
            shape = (len(self._paths), self._rows)
            self._arrays = {name: np.empty(shape + at.shape) for name, at in self._places.items()}
        return True

    def _read_to_end(self, chains: Sequence[int]) -> None:
        for chain in chains:
            while self._read_block(chain):
                cancellation.check()

    def _read_block(self, chain: int) -> int:
        """Read the next block of whole lines, and return its size in bytes."""
        with self._paths[chain].open("rb") as file:
            file.seek(self._offsets[chain])
            text = file.read(_BLOCK_BYTES) + file.readline()
        size, start = text.rfind(b"\n") + 1, self._rows_read[chain]
        try:
            block = _numbers(text[:size]).reshape(-1, self._width)
            for name, at in self._places.items():
                self._arrays[name][chain, start : start + len(block)] = block[:, at]
        except ValueError as error:
            raise self._incomplete(str(error)) from None
        self._offsets[chain] += size
        self._rows_read[chain] += len(block)
        return size

    def _incomplete(self, cause: str) -> SamplingError:
        advice = processes.full_disk_advice(self._paths[0].parent.parent)
        return SamplingError(f"Stan's output is incomplete ({cause}). {advice}")


def _numbers(text: bytes) -> Floats:
    if b"#" in text:
        text = _COMMENT.sub(b"", text)
    if not text or text.isspace():
        return np.empty(0)
    # Arrow pays for every column, so it is given all the numbers as one.
    column = pa.BufferReader(text.replace(b",", b"\n"))
    table = csv.read_csv(column, read_options=_ONE_COLUMN, convert_options=_REALS)
    return np.asarray(table["x"].to_numpy())
