"""Saves and loads a fit as one NetCDF file. docs/saving.md describes the format."""

import io
import os
import secrets
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path

import numpy as np
import psutil
import xarray as xr

from stanmagic.checked_model import FilePath
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.runtime import progress
from stanmagic.storage.record_json import pack_record, unpack_record

FORMAT_VERSION = 5
MOST_DERIVED_BYTES = 500_000_000
_VERSION_ATTRIBUTE = "stanmagic_format"
_HDF5_START = b"\x89HDF\r\n\x1a\n"
_GROUP = "stanmagic"
_LONG_INTEGERS = "long_integers"


def save(fit: FitRecord, path: FilePath) -> Path:
    """Write the fit, with its derived draws unless they are too large. Return the path."""
    _require_replaceable(Path(path).expanduser())
    derived, size = fit.samples.derived, 0
    if fit.derived_cache.check or not fit.derived_cache.is_from_file:
        with suppress(StanError):
            size = derived.n_bytes
    if size <= MOST_DERIVED_BYTES:
        derived.compute_all()
        return write(fit, fit.export.current(), path)
    groups = {name: group.to_dataset() for name, group in fit.export.current().children.items()}
    without_derived = {
        name: group.drop_vars(derived.variables, errors="ignore") for name, group in groups.items()
    }
    tree = xr.DataTree.from_dict({n: g for n, g in without_derived.items() if g or not groups[n]})
    target = write(fit, tree, path)
    progress.announce(
        f"The file leaves out {', '.join(derived.variables)}: at {progress.size(size)} they are "
        f"past the limit of {progress.size(MOST_DERIVED_BYTES)}. A loaded fit derives them again "
        "when they are asked for, which needs Stan."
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


def write(fit: FitRecord, draws: xr.DataTree, path: FilePath) -> Path:
    """Write these draws with the fit's record. An earlier file stays until this one is whole."""
    target = Path(path).expanduser().resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    tree = draws.map_over_datasets(_with_long_labels_as_text)
    tree.attrs[_VERSION_ATTRIBUTE] = FORMAT_VERSION
    tree[_GROUP] = pack_record(fit)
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
    """Return the group with huge integer labels as text, since NetCDF has none over 64 bits."""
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
            tree = opened.load()
            record = tree[_GROUP].to_dataset()
            del tree[_GROUP], tree.attrs[_VERSION_ATTRIBUTE]
            return unpack_record(record, tree.map_over_datasets(_with_long_labels_back))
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
