"""Reads CmdStan's CSV files straight into one array for each variable."""

import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from stanmagic.errors import SamplingError
from stanmagic.runtime import processes

Arrays = dict[str, NDArray[np.float64]]
_BLOCK_BYTES = 1_000_000
_COMMENT = re.compile(rb"#.*")
_NOT_AN_INDEX = re.compile(r"[,:][^.,:]*")  # A variable's name, or a tuple member's number.
_ONE_COLUMN = csv.ReadOptions(column_names=["x"], use_threads=False)
_REALS = csv.ConvertOptions(column_types={"x": pa.float64()}, null_values=[])


def column_names(path: Path) -> list[str] | None:
    """The header, or None if it has not all been written yet."""
    with path.open("rb") as file:
        return _header(file)


def _header(file: IO[bytes]) -> list[str] | None:
    line = next((line for line in file if not line.startswith(b"#")), b"")
    return line.decode().strip().split(",") if line.endswith(b"\n") else None


def layout(names: Sequence[str]) -> dict[str, NDArray[np.intp]]:
    """For each variable, an array of its shape that holds the column of each element.

    A tuple's member is a variable of its own, `pair.1`. A complex number has a last axis of two.
    """
    columns: dict[str, list[int]] = defaultdict(list)
    for column, name in enumerate(names):
        columns[_variable(name)].append(column)
    places = {}
    for variable, own in columns.items():
        # All at once, as a variable may have a million elements.
        text = _NOT_AN_INDEX.sub("", "," + ",".join([names[column] for column in own]))
        text = text.replace("real", "1").replace("imag", "2").replace(".", " ")
        indexes = np.fromstring(text, np.intp, sep=" ").reshape(len(own), -1) - 1
        places[variable] = np.empty(indexes.max(axis=0) + 1, dtype=np.intp)
        places[variable][tuple(indexes.T)] = own if indexes.size else own[0]
    return places


def _variable(name: str) -> str:
    if ":" not in name:
        return name.partition(".")[0]
    return ".".join(member.partition(".")[0] for member in name.split(":"))


def read(paths: Sequence[Path], rows: int | None = None) -> Arrays:
    """Arrays of (chain, draw, ...). Each file must have `rows` rows, or as many as the first."""
    if rows is None:
        with paths[0].open("rb") as file:
            rows = sum(not line.startswith(b"#") and not line.isspace() for line in file) - 1
    return Reader(paths, rows).finish()


class Reader:
    """Follows files that are still being written, so that little is left to read when they end."""

    def __init__(self, paths: Sequence[Path], rows: int) -> None:
        self._paths, self._rows = paths, rows
        self._offsets, self._done = [0] * len(paths), [0] * len(paths)
        self._width = 0
        self._places: dict[str, NDArray[np.intp]] = {}
        self._arrays: Arrays = {}

    def advance(self) -> bool:
        """Read a block of each file. Returns whether one was full, so that more may be waiting."""
        begun = [chain for chain in range(len(self._paths)) if self._begin(chain)]
        return max(map(self._read_block, begun), default=0) >= _BLOCK_BYTES

    def divergences(self, chain: int) -> int | None:
        """Among the draws read so far, if the sampler records them."""
        found = self._arrays.get("divergent__")
        return None if found is None else int(found[chain, : self._done[chain]].sum())

    def finish(self, chain: int | None = None) -> Arrays:
        """The arrays of all the files, or of one, once they are whole."""
        chains = range(len(self._paths)) if chain is None else [chain]
        begun = [each for each in chains if self._begin(each)]
        # For a little, starting threads would cost more than reading.
        is_little = all(self._paths[c].stat().st_size < 4 * _BLOCK_BYTES for c in begun)
        with ThreadPoolExecutor(min(processes.cores(), 4)) as pool:
            list((map if is_little else pool.map)(self._read_rest, begun))
        for each in chains:
            if self._done[each] != self._rows:
                raise self._incomplete(f"{self._done[each]} draws in place of {self._rows}")
        wanted = slice(None) if chain is None else slice(chain, chain + 1)
        return {name: array[wanted] for name, array in self._arrays.items()}

    def _begin(self, chain: int) -> bool:
        """Pass a file's header, if it is there yet. The first one gives the arrays their shapes."""
        if self._offsets[chain] or not self._paths[chain].exists():
            return bool(self._offsets[chain])
        with self._paths[chain].open("rb") as file:
            if (names := _header(file)) is None:
                return False
            self._offsets[chain] = file.tell()
        if not self._width:
            self._width, self._places = len(names), layout(names)
            runs = (len(self._paths), self._rows)
            self._arrays = {name: np.empty(runs + at.shape) for name, at in self._places.items()}
        return True

    def _read_rest(self, chain: int) -> None:
        while self._read_block(chain):
            pass

    def _read_block(self, chain: int) -> int:
        """Take whole lines alone. Returns their size in bytes."""
        with self._paths[chain].open("rb") as file:
            file.seek(self._offsets[chain])
            text = file.read(_BLOCK_BYTES) + file.readline()
        size, start = text.rfind(b"\n") + 1, self._done[chain]
        try:
            block = _numbers(text[:size]).reshape(-1, self._width)
            for name, at in self._places.items():
                self._arrays[name][chain, start : start + len(block)] = block[:, at]
        except ValueError as error:
            raise self._incomplete(str(error)) from None
        self._offsets[chain] += size
        self._done[chain] += len(block)
        return size

    def _incomplete(self, cause: str) -> SamplingError:
        return SamplingError(
            f"Stan's output is incomplete ({cause}). "
            f"{processes.full_disk(self._paths[0].parent.parent)}"
        )


def _numbers(text: bytes) -> NDArray[np.float64]:
    if b"#" in text:
        text = _COMMENT.sub(b"", text)
    if not text or text.isspace():
        return np.empty(0)
    # Arrow pays for every column, so it is given all the numbers as one.
    column = pa.BufferReader(text.replace(b",", b"\n"))
    table = csv.read_csv(column, read_options=_ONE_COLUMN, convert_options=_REALS)
    return np.asarray(table["x"].to_numpy())
