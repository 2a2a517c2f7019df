"""Writes data, and unconstrained points, as Stan's JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import stanio
from numpy.typing import NDArray
from pyarrow import compute

_LONG = 1000  # From this many reals, Arrow's start-up is worth its speed.


def stan_json(values: Mapping[str, Any]) -> str:
    """Return the text of a data file. Arrow writes long arrays six times as fast as Python."""
    long = {
        name: value
        for name, value in values.items()
        if isinstance(value, np.ndarray) and value.dtype == np.float64 and value.size >= _LONG
        if np.isfinite(value).all()
    }
    rest = stanio.dump_stan_json(
        {name: value for name, value in values.items() if name not in long}
    )
    entries = [
        rest[1:-1],
        *(f"{json.dumps(name)}: {_array(array)}" for name, array in long.items()),
    ]
    return "{" + ", ".join(filter(None, entries)) + "}"


def write_points(path: Path, points: NDArray[np.float64]) -> None:
    """Write unconstrained points, one to a row, for CmdStan's log_prob method."""
    path.write_text(json.dumps({"params_r": points.tolist()}))


def _array(values: NDArray[np.float64]) -> str:
    """Return an array as JSON, with each number in the fewest digits that read back exactly."""
    texts = pa.array(values.ravel()).cast(pa.large_string())
    comma, start, end, nothing = (pa.scalar(mark, texts.type) for mark in (",", "[", "]", ""))
    for length in reversed(values.shape):
        rows = pa.LargeListArray.from_arrays(np.arange(0, len(texts) + 1, length), texts)
        joined = compute.binary_join(rows, comma)
        texts = compute.binary_join_element_wise(start, joined, end, nothing)
    return str(texts[0].as_py())
