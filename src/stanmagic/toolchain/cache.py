"""Executables, precompiled headers and fits, each one file named by a hash of what made it.

A file is moved into place only when whole, so one that exists is complete. Its modification time
is when it was last used.
"""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stanmagic.errors import StanError
from stanmagic.runtime import processes
from stanmagic.toolchain import home

DEFAULT_CAP_GB = 5.0
# We delete by this pattern alone: the home may be a folder that the user keeps files in.
_OURS = re.compile(r"(model|header|main|fit)-[0-9a-f]{32}(\.exe|\.gch|\.o|\.nc)?")
_FOLDER = "stanmagic-cache"


@dataclass(frozen=True)
class Entry:
    path: Path
    kind: str
    size: int
    last_used: float


def entry_name(kind: str, *made_from: object, suffix: str = "") -> str:
    return f"{kind}-{hashlib.sha256(repr(made_from).encode()).hexdigest()[:32]}{suffix}"


def folder() -> Path:
    return home.made(_FOLDER)


def lookup(name: str) -> Path | None:
    # The user's own copy comes first: it may be there to replace a shared one that is stale.
    for root in reversed(home.readable()):
        path = (root / _FOLDER).resolve() / name
        if path.is_file():
            with suppress(OSError):  # A shared home is read-only.
                os.utime(path)
            return path
    return None


def create(name: str, make: Callable[[Path], object]) -> Path:
    """Have `make` write the entry in a scratch folder, then drop old entries down to the cap."""
    with processes.scratch(folder()) as scratch:
        make(scratch / name)
        path = (scratch / name).replace(folder() / name)
    excess = sum(entry.size for entry in entries()) - cap()
    for entry in entries():
        if excess > 0 and entry.path != path and remove(entry):
            excess -= entry.size
    return path


def read_note(name: str) -> str | None:
    """A note is a few lines about the compiler, kept beside the entries and never counted."""
    with suppress(OSError, ValueError):
        return path.read_text(encoding="utf-8") if (path := lookup(name)) else None
    return None


def write_note(name: str, text: str) -> None:
    # Without its note a thing is only found out again, so a full disk is no error here.
    with suppress(OSError), processes.scratch(folder()) as scratch:
        (scratch / name).write_text(text, encoding="utf-8")
        (scratch / name).replace(folder() / name)


def remove_notes(pattern: str) -> None:
    for path in (home.writable() / _FOLDER).glob(pattern):
        with suppress(OSError):
            path.unlink()


def cap() -> float:
    chosen = os.environ.get("STANMAGIC_CACHE_GB") or DEFAULT_CAP_GB
    try:
        return float(chosen) * 1e9
    except ValueError:
        raise StanError(
            f"STANMAGIC_CACHE_GB is {chosen!r}. Set it to a number of gigabytes, such as 5."
        ) from None


def entries() -> list[Entry]:
    """What the user's own cache holds, least recently used first."""
    found = []
    for path in (home.writable() / _FOLDER).glob("*"):
        if (ours := _OURS.fullmatch(path.name)) and path.is_file():
            with suppress(FileNotFoundError):  # Another kernel may be tidying too.
                stat = path.stat()
                found.append(Entry(path, ours[1], stat.st_size, stat.st_mtime))
    return sorted(found, key=lambda entry: entry.last_used)


def remove(entry: Entry) -> bool:
    try:
        entry.path.unlink(missing_ok=True)
    except PermissionError:  # Windows keeps a file that is in use.
        return False
    return True
