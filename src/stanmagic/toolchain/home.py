"""Where the toolchain and the cache live.

Every path is a real one. The Python of the Microsoft Store sees a private AppData under the usual
name, and the compiler, which does not, would look for our files in vain.
"""

import os
from pathlib import Path

import platformdirs


def _configured_home() -> Path:
    chosen = os.environ.get("STANMAGIC_HOME")
    return Path(chosen).expanduser().resolve() if chosen else _personal()


def _personal() -> Path:
    return platformdirs.user_cache_path("stanmagic", appauthor=False).resolve()


def is_read_only(folder: Path) -> bool:
    return folder.is_dir() and not os.access(folder, os.W_OK)


def writable() -> Path:
    """Return where new things go: STANMAGIC_HOME, or the user's cache if that is read-only."""
    return _personal() if is_read_only(_configured_home()) else _configured_home()


def ensure_folder(name: str = "") -> Path:
    """Create a folder in the writable home, and return its real path, which only then is known."""
    folder = writable() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()


def readable() -> list[Path]:
    """Return where to look for things: a teacher's read-only home first, then the user's own."""
    return list(dict.fromkeys([_configured_home(), writable()]))
