"""The user's sources, sorted into tables and named entries."""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from stanmagic.data.bound import BoundData
from stanmagic.data.sources.earlier import EarlierBinding
from stanmagic.data.sources.frames import Table, is_frame
from stanmagic.errors import DataError

# The spellings that CmdStan's JSON reader takes for numbers that JSON itself lacks.
NON_FINITE = {"NaN", "Inf", "+Inf", "-Inf", "Infinity", "+Infinity", "-Infinity"}
# It takes them without quotes too. Any quoted text is matched first, so that it is left alone.
_BARE_INFINITY = re.compile(r'("(?:[^"\\]|\\.)*")|\+?\bInf(?:inity)?\b')
_R_ASSIGNMENT = re.compile(r"""^\s*["'`]?[\w.]+["'`]?\s*<-""", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Entries:
    """Values by variable name: a dict, a JSON file or the notebook."""

    values: Mapping[str, object]
    origin: str  # Reads well before a quoted name: 'dict entry "y"'.


@dataclass(frozen=True, eq=False)
class Sources:
    """All that the user passed as data, by kind."""

    tables: tuple[Table, ...]
    entries: tuple[Entries, ...]
    namespace: Mapping[str, object] | None
    earlier: tuple[EarlierBinding, ...] = ()
    _mentioned: dict[int, Table] = field(default_factory=dict)

    def table_of(self, frame: object, name: str) -> Table:
        """Return the one table for a frame that an expression names, be it a source or not."""
        for table in self.tables:
            if table.native is frame:
                return table
        if id(frame) not in self._mentioned:
            self._mentioned[id(frame)] = Table.of(frame, name)
        return self._mentioned[id(frame)]

    @cached_property
    def column_names(self) -> Collection[str]:
        return dict.fromkeys(name for table in self.tables for name in table.names).keys()

    @property
    def is_notebook(self) -> bool:
        """Whether no source was named, so that the notebook's variables are the data."""
        return any(entries.values is self.namespace for entries in self.entries)


def read_sources(sources: Sequence[object], namespace: Mapping[str, object] | None) -> Sources:
    """Sort the sources by kind, reading any JSON files. With none, use the `namespace`."""
    if not sources and namespace is not None:
        return Sources((), (Entries(namespace, "notebook variable"),), namespace)
    frames = list({id(source): source for source in sources if is_frame(source)}.values())
    tables = [
        Table.of(frame, "the dataframe" if len(frames) == 1 else f"dataframe {number}")
        for number, frame in enumerate(frames, 1)
    ]
    earlier = [EarlierBinding(source) for source in sources if isinstance(source, BoundData)]
    others = [
        source for source in sources if not is_frame(source) and not isinstance(source, BoundData)
    ]
    return Sources(tuple(tables), tuple(map(_entries, others)), namespace, tuple(earlier))


def _entries(source: object) -> Entries:
    if isinstance(source, Mapping):
        return Entries(source, "dict entry")
    if isinstance(source, str | os.PathLike):
        return Entries(_read_json(Path(source).expanduser()), f"{Path(source).name}, entry")
    raise DataError(
        "A data source is a dataframe, a dict or the path of a Stan JSON file, but this one is of "
        f"type {type(source).__name__}. To use it for one variable, name that variable: "
        'y=my_values (in Python, {"y": my_values}).'
    )


def _read_json(path: Path) -> dict[str, object]:
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xls", ".parquet"):
        raise DataError(
            f"{path} is a table, and only Stan JSON files are read by path. Read it into a "
            "dataframe first, with pd.read_csv or its like, and pass that."
        )
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
        if not text.lstrip().startswith("{") and _R_ASSIGNMENT.search(text):
            raise DataError(
                f"{path} is an R dump, Stan's older data format, and only JSON is read. Convert "
                f'it: cmdstanpy.write_stan_json("data.json", cmdstanpy.utils.stancsv.rload('
                f'{json.dumps(str(path))})), and pass "data.json".'
            )
        if "Inf" in text:  # A large file takes a while to search with a pattern.
            text = _BARE_INFINITY.sub(lambda match: match[1] or "Infinity", text)
        values = json.loads(text, object_pairs_hook=_dict_of_unique_keys)
        if isinstance(values, dict):
            return {name: _with_non_finite(value) for name, value in values.items()}
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not a valid JSON file: {error}.") from None
    raise DataError(f'{path} must hold one JSON object, such as {{"N": 2, "y": [0, 1]}}.')


def _dict_of_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise ValueError(f'"{name}" is given {count} times')
    return dict(pairs)


def _with_non_finite(value: object) -> object:
    if isinstance(value, list):
        return [_with_non_finite(item) for item in value]
    if isinstance(value, dict):
        return {name: _with_non_finite(item) for name, item in value.items()}
    return float(value) if isinstance(value, str) and value in NON_FINITE else value
