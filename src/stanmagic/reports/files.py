"""Writes a page or a picture, so that a failure costs no earlier file."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from stanmagic.errors import StanError

_ADVICE = {
    errno.ENOSPC: "Free some space, or save to another disk.",
    errno.EACCES: "Close it if another program has it open, or save it somewhere else.",
}
_PAGE = rb"<!doctype html|<html"
# What the start of a file of each kind holds.
_SIGNATURES = {
    ".png": rb"^\x89PNG",
    ".pdf": rb"^%PDF",
    ".svg": rb"<svg",
    ".html": _PAGE,
    ".htm": _PAGE,
}
_START_BYTES = 4096


def destination(path: str | PathLike[str], suffixes: Sequence[str]) -> Path:
    """Return the path to save to, or raise if it has none of the suffixes.

    Call this before making the content, which may take a while.
    """
    target = Path(path).expanduser()
    if target.suffix.lower() not in suffixes:
        listed = " or ".join(filter(None, [", ".join(suffixes[:-1]), suffixes[-1]]))
        raise StanError(f"Cannot save to {target}: give it a name that ends in {listed}.")
    return target


def _require_same_kind(target: Path) -> None:
    if not target.is_file():
        return
    with target.open("rb") as file:
        start, suffix = file.read(_START_BYTES), target.suffix.lower()
    if start and not re.search(_SIGNATURES[suffix], start, re.IGNORECASE):
        raise StanError(
            f"{target} already exists and is not a {suffix} file, so it was left as it is. Save "
            "under another name, or delete that file first."
        )


def write(target: Path, content: bytes) -> Path:
    """Write the file, and return its path. An earlier file stays until this one is whole."""
    real = Path(os.path.realpath(target))  # A link stays a link.
    partial = real.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        if real.exists() and not os.access(real, os.W_OK):  # Renaming would override this.
            raise PermissionError(errno.EACCES, "It is read-only")
        _require_same_kind(target)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Some disks say only now that they are full.
        with suppress(OSError):
            shutil.copymode(real, partial)
        partial.replace(real)
    except OSError as error:
        advice = _ADVICE.get(error.errno or 0, "")
        if isinstance(error, FileNotFoundError):
            advice = f"Make the folder {real.parent} first."
        raise StanError(f"Cannot save to {target}: {error.strerror}. {advice}".rstrip()) from None
    finally:
        with suppress(OSError):
            partial.unlink()
    return target
