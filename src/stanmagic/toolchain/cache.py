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
    """One file in the cache."""

    path: Path
    kind: str
    size: int
    last_used: float


def entry_name(kind: str, *made_from: object, suffix: str = "") -> str:
    """Return a file name that holds a hash of the `repr` of all that the entry is made from."""
    return f"{kind}-{hashlib.sha256(repr(made_from).encode()).hexdigest()[:32]}{suffix}"


def folder() -> Path:
    """Return the folder into which new entries go."""
    return home.ensure_folder(_FOLDER)


def lookup(name: str) -> Path | None:
    """Return an entry's path and mark it as used, or return None if there is no such entry."""
    # The user's own copy comes first: it may be there to replace a shared one that is stale.
    for root in reversed(home.readable()):
        path = (root / _FOLDER).resolve() / name
        if path.is_file():
            with suppress(OSError):  # A shared home is read-only.
                os.utime(path)
            return path
    return None


def create(name: str, make: Callable[[Path], object]) -> Path:
    """Have `make` write an entry, drop old ones down to the cap, and return the new one's path."""
    with processes.scratch(folder()) as scratch:
        make(scratch / name)
        path = (scratch / name).replace(folder() / name)
    excess = sum(entry.size for entry in entries()) - cap()
    for entry in entries():
        if excess > 0 and entry.path != path and remove(entry):
            excess -= entry.size
    return path


def read_note(name: str) -> str | None:
    """Return a note, or None. Notes are a few lines about the compiler, and are not entries."""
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
    """Return the most bytes that the entries may take."""
    chosen = os.environ.get("STANMAGIC_CACHE_GB") or DEFAULT_CAP_GB
    try:
        return float(chosen) * 1e9
    except ValueError:
        raise StanError(
            f"STANMAGIC_CACHE_GB is {chosen!r}. Set it to a number of gigabytes, such as 5."
        ) from None


def entries() -> list[Entry]:
    """Return the entries of the user's own cache, least recently used first."""
    listed = []
    for path in (home.writable() / _FOLDER).glob("*"):
        if (match := _OURS.fullmatch(path.name)) and path.is_file():
            with suppress(FileNotFoundError):  # Another kernel may be tidying too.
                stat = path.stat()
                listed.append(Entry(path, match[1], stat.st_size, stat.st_mtime))
    return sorted(listed, key=lambda entry: entry.last_used)


def remove(entry: Entry) -> bool:
    """Delete an entry, and return whether that could be done."""
    try:
        entry.path.unlink(missing_ok=True)
    except PermissionError:  # Windows keeps a file that is in use.
        return False
    return True
