"""A fit as one NetCDF file. docs/saving.md describes the format."""

import hashlib
import io
import json
import os
import re
import secrets
from contextlib import suppress
from dataclasses import asdict, fields, replace
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import xarray as xr

from stanmagic.checked_model import CheckedModel, FilePath
from stanmagic.data import Binding, BoundData, encoder, readings
from stanmagic.derived.quantities import Derivation
from stanmagic.derived.survey import Coverage, Survey
from stanmagic.draws.roles import Roles
from stanmagic.engine.console import Complaint
from stanmagic.engine.run import RunLog
from stanmagic.engine.settings import Settings
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.lang import Location, Program, read_program
from stanmagic.runtime import progress
from stanmagic.storage.migration import encoder_from_format_1, with_one_step_names
from stanmagic.toolchain import finding

FORMAT_VERSION = 3
MOST_DERIVED_BYTES = 500_000_000
_VERSION_ATTRIBUTE = "stanmagic_format"
_HDF5_START = b"\x89HDF\r\n\x1a\n"
_GROUP = "stanmagic"
_LONG_INTEGERS = "long_integers"
_ENCODER_PARTS: dict[str, type] = {
    "encoder": encoder.Encoder,
    "recipe": encoder.Recipe,
    "formula": encoder.FormulaRecord,
    "fitted column": encoder.FittedColumn,
    "columns": readings.Columns,
    "computed": readings.Computed,
    "input": readings.Input,
    "unrepeatable": readings.Unrepeatable,
    "terms": readings.Terms,
    "numbers": readings.Numbers,
    "labels": readings.Labels,
    "curves": readings.Curves,
}


def save(fit: FitRecord, path: FilePath) -> Path:
    """With the derived draws, unless they are past the limit."""
    _require_replaceable(Path(path).expanduser())
    derived, size = fit.samples.derived, 0
    if fit.derivation.survey or not fit.derivation.is_from_file:
        with suppress(StanError):
            size = derived.n_bytes
    if size <= MOST_DERIVED_BYTES:
        derived.complete()
        return write(fit, path)
    groups = {name: group.to_dataset() for name, group in fit.tree.children.items()}
    kept = {
        name: group.drop_vars(derived.offers, errors="ignore") for name, group in groups.items()
    }
    tree = xr.DataTree.from_dict({n: g for n, g in kept.items() if g or not groups[n]})
    target = write(replace(fit, tree=tree), path)
    progress.announce(
        f"The file leaves out {', '.join(derived.offers)}: at {progress.size(size)} they are past "
        f"the limit of {progress.size(MOST_DERIVED_BYTES)}. A loaded fit derives them again when "
        "they are asked for, which needs Stan."
    )
    return target


def _require_replaceable(target: Path) -> None:
    """Refuse to replace anything but a saved fit. One that is damaged may be saved again."""
    try:
        if not target.is_file() or not target.stat().st_size:
            return
        with target.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
            is_netcdf = content[: len(_HDF5_START)] == _HDF5_START
            is_fit = is_netcdf and content.find(_VERSION_ATTRIBUTE.encode()) >= 0
    except OSError as error:
        raise StanError(f"The fit could not be saved to {target}: {error.strerror}.") from None
    if not is_fit:
        raise StanError(
            f"{target} already exists and is not a saved fit, so it was left as it is. Save the "
            "fit under another name, ending in .nc, or delete that file first."
        )


def write(fit: FitRecord, path: FilePath) -> Path:
    """An earlier file at `path` stays whole until the new one is."""
    target = Path(path).expanduser().resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    tree = fit.tree.map_over_datasets(_with_long_labels_as_text)
    tree.attrs[_VERSION_ATTRIBUTE] = FORMAT_VERSION
    tree[_GROUP] = _record(fit)
    problem = f"The fit could not be saved to {target}"
    if tree.nbytes > psutil.virtual_memory().available:
        raise StanError(f"{problem}: that needs {tree.nbytes / 1e9:.1f} GB more memory. Free some.")
    try:
        partial.touch()
        # In memory first: once a write to disk has failed, HDF5 crashes in closing the file.
        content = io.BytesIO()
        tree.to_netcdf(content, engine="h5netcdf")
        with partial.open("wb") as file:
            file.write(content.getbuffer())
            file.flush()
            os.fsync(file.fileno())  # Some disks say only now that they are full.
        partial.replace(target)
    except (OSError, ValueError, TypeError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise StanError(f"{problem}: {cause}. The fit itself is unharmed.") from None
    finally:
        with suppress(OSError):
            partial.unlink(missing_ok=True)
    return target


def _with_long_labels_as_text(group: xr.Dataset) -> xr.Dataset:
    """NetCDF has no integer of over 64 bits."""
    long = {
        name: (name, labels.values.astype(str), {_LONG_INTEGERS: 1})
        for name, labels in group.coords.items()
        if labels.dtype == object and all(type(label) is int for label in labels.values)
    }
    return group.assign_coords(long)


def _with_long_labels_back(group: xr.Dataset) -> xr.Dataset:
    marked = [name for name, labels in group.coords.items() if _LONG_INTEGERS in labels.attrs]
    return group.assign_coords({n: np.array([*map(int, group[n].values)], object) for n in marked})


def load(path: FilePath) -> FitRecord:
    path = Path(path).expanduser()
    if not path.is_file():
        raise StanError(f"There is no file {path.absolute()}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as opened:
            _require_known_version(path, opened.attrs.get(_VERSION_ATTRIBUTE))
            return _fit(opened.load())
    except (OSError, ValueError, KeyError, TypeError, RuntimeError):
        raise StanError(
            f"{path} is not a whole saved fit: it is damaged, was cut short in copying, or is "
            "another kind of file. Copy or save it again."
        ) from None


def _require_known_version(path: Path, version: int | None) -> None:
    if version is None:
        raise StanError(
            f"{path} was not saved by stanmagic. Open it with xarray.open_datatree; "
            "stanmagic.check and stanmagic.report take the result."
        )
    if version > FORMAT_VERSION:
        raise StanError(
            f"{path} was saved by a newer stanmagic (format {version}; this one reads up to "
            f"{FORMAT_VERSION}). Upgrade stanmagic to open it."
        )


def _record(fit: FitRecord) -> xr.Dataset:
    """All but the draws: one JSON document, and beside it the arrays of the data."""
    arrays: dict[str, Any] = {}
    program = fit.model.program
    document = {
        "program": {
            "source": program.source,
            "first_line": program.first_line,
            "included": dict(program.included),
        },
        "threads": fit.model.threads,
        "data": _packed_data(fit.data, arrays),
        "settings": asdict(fit.settings),
        # The density's shape is kept in sample_stats, where any reader of this format allows it.
        "log": {name: part for name, part in asdict(fit.log).items() if name != "shape"},
        "omit": _packed_omit(fit.omit),
        "survey": fit.derivation.survey and _packed_survey(fit.derivation.survey, arrays),
    }
    arrays["record"] = np.frombuffer(json.dumps(document, default=_tagged).encode(), dtype=np.uint8)
    return xr.Dataset({name: (f"{name}_index", values) for name, values in arrays.items()})


def _fit(tree: xr.DataTree) -> FitRecord:
    stored = tree[_GROUP].to_dataset()
    document = json.loads(stored["record"].values.tobytes())
    del tree[_GROUP], tree.attrs[_VERSION_ATTRIBUTE]
    complaints = tuple(
        Complaint(**each | {"location": each["location"] and Location(**each["location"])})
        for each in document["log"]["complaints"]
    )
    saved = document["program"]
    # With included=None, or with include_paths, an #include would be read from this disk.
    included = dict(saved["included"] or {})
    program = read_program(saved["source"], first_line=saved["first_line"], included=included)
    return FitRecord(
        tree=with_one_step_names(tree.map_over_datasets(_with_long_labels_back), program),
        model=CheckedModel.unchecked(program, document["threads"]),
        data=_unpacked_data(document["data"], stored, program),
        settings=Settings(**document["settings"]),
        log=RunLog(**document["log"] | {"complaints": complaints}),
        omit=tuple(
            each if isinstance(each, str) else re.compile(*each) for each in document["omit"]
        ),
        derivation=Derivation(_unpacked_survey(document.get("survey"), stored), is_from_file=True),
    )


def _packed_survey(survey: Survey, arrays: dict[str, Any]) -> dict[str, Any]:
    outcomes = {
        name: {part: _packed(value, arrays) for part, value in vars(coverage).items()}
        for name, coverage in survey.outcomes.items()
    }
    return vars(survey) | {"outcomes": outcomes}


def _unpacked_survey(packed: dict[str, Any] | None, stored: xr.Dataset) -> Survey | None:
    if packed is None:
        return None
    outcomes = {
        name: Coverage(**{part: _unpacked(value, stored) for part, value in coverage.items()})
        for name, coverage in packed["outcomes"].items()
    }
    return Survey(outcomes, packed["sum_failure"], packed["agreements"], packed["first"])


def _packed_omit(omit: Any) -> list[Any]:
    listed = [omit] if isinstance(omit, str | re.Pattern) else omit or ()
    return [each if isinstance(each, str) else [each.pattern, each.flags] for each in listed]


def _packed_data(data: BoundData, arrays: dict[str, Any]) -> dict[str, Any]:
    return {
        "values": {name: _packed(value, arrays) for name, value in data.values.items()},
        "labels": data.labels,
        "rows": data.rows,
        "bindings": [asdict(binding) for binding in data.bindings],
        "notes": data.notes,
        "encoder": data.encoder,
        "indexes": {size: _packed_index(index) for size, index in data.indexes.items()},
    }


def _unpacked_data(packed: dict[str, Any], stored: xr.Dataset, program: Program) -> BoundData:
    values = {name: _unpacked(value, stored) for name, value in packed["values"].items()}
    is_current = "encoder" in packed
    return BoundData(
        values=values,
        labels=packed["labels"],
        rows=packed["rows"],
        bindings=tuple(
            Binding(**row | {"shape": tuple(row["shape"])}) for row in packed["bindings"]
        ),
        notes=tuple(packed["notes"]),
        encoder=_untagged(packed["encoder"])
        if is_current
        else encoder_from_format_1(packed, values, program),
        indexes={
            size: _unpacked_index(each) for size, each in packed.get("indexes", {}).items() if each
        },
    )


def _packed_index(index: "pd.Index[Any]") -> list[Any] | None:
    """None unless it comes back the same. The rows' names then stand for it."""
    with suppress(ValueError, TypeError, NotImplementedError, OverflowError):
        levels = {f"level_{at}": index.get_level_values(at) for at in range(index.nlevels)}
        # pandas' JSON has no periods, and rounds floats.
        as_text = {
            name: str(each.dtype)
            for name, each in levels.items()
            if each.dtype.kind == "f" or isinstance(each.dtype, pd.PeriodDtype)
        }
        frame = pd.DataFrame(levels).astype(dict.fromkeys(as_text, str))
        text = frame.to_json(orient="table", index=False, date_unit="ns")
        packed = [text, [None if name is None else str(name) for name in index.names], as_text]
        return packed if _unpacked_index(packed).equals(index) else None
    return None


def _unpacked_index(packed: list[Any]) -> "pd.Index[Any]":
    text, names, as_text = packed
    levels = pd.read_json(io.StringIO(text), orient="table").astype(as_text)
    return levels.set_index(list(levels)).index.set_names(names)


def _tagged(part: Any) -> dict[str, Any]:
    """One part of an encoder, for JSON."""
    (tag,) = (tag for tag, kind in _ENCODER_PARTS.items() if type(part) is kind)
    return {"is": tag, **{each.name: getattr(part, each.name) for each in fields(part)}}


def _untagged(value: Any) -> Any:
    if isinstance(value, dict):
        parts = {name: _untagged(part) for name, part in value.items() if name != "is"}
        return _ENCODER_PARTS[value["is"]](**parts)
    return tuple(map(_untagged, value)) if isinstance(value, list) else value


def _packed(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"data_{len(arrays)}"
        flat = np.ascontiguousarray(value).ravel()
        arrays[name] = flat.view({"c": np.float64, "b": np.uint8}.get(flat.dtype.kind, flat.dtype))
        return {"array": name, "shape": value.shape, "dtype": value.dtype.name}
    if isinstance(value, tuple):
        return {"tuple": [_packed(member, arrays) for member in value]}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    return [_packed(item, arrays) for item in value] if isinstance(value, list) else value


def _unpacked(value: Any, stored: xr.Dataset) -> Any:
    match value:
        case {"array": name, "shape": shape, "dtype": dtype}:
            return stored[name].values.view(dtype).reshape(shape)
        case {"tuple": members}:
            return tuple(_unpacked(member, stored) for member in members)
        case {"complex": parts}:
            return complex(*parts)
        case list():
            return [_unpacked(item, stored) for item in value]
    return value


def fingerprint(model: CheckedModel, data: BoundData, settings: Settings, roles: Roles) -> str:
    """A hash of everything that a fit depends on."""
    arrays: dict[str, Any] = {}
    program = model.program
    parts = [
        FORMAT_VERSION,
        finding.require().version,
        [program.source, program.first_line, dict(program.included)],
        [_packed_data(data, arrays)["values"], data.labels],
        asdict(settings) | {"parallel_chains": None},
        asdict(roles),
    ]
    digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode())
    for values in arrays.values():
        digest.update(values.data)
    return digest.hexdigest()
