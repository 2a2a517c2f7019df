"""Files named on a magic's line."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from stanmagic.errors import StanError

_STAN_BLOCK = re.compile(r"^\s*(functions|data|parameters|model)\s*\{", re.MULTILINE)


def save_program(target: str, code: str, replaceable: Collection[str] | None) -> None:
    """Write a program to a file.

    An earlier file is replaced only if it holds one of the `replaceable` texts. With None, any Stan
    program is replaced.
    """
    path = Path(target).expanduser()
    try:
        is_program = path.suffix.lower() in (".stan", ".stanfunctions")
        if replaceable is None and not is_program and path.is_file():
            if not _STAN_BLOCK.search(path.read_text(encoding="utf-8", errors="replace")):
                raise StanError(
                    f"The model is ready, but was not saved: {target} is not a Stan program, and "
                    "--overwrite replaces no other kind of file. Save it under another name."
                )
        elif replaceable is not None and path.is_file():
            earlier = path.read_text(encoding="utf-8-sig", errors="replace")
            if earlier.split() not in [[], *(text.split() for text in replaceable)]:
                raise StanError(
                    f"The model is ready, but was not saved: {target} holds other text, which "
                    "would be lost. Save it under another name, or add --overwrite."
                )
        path.write_text(code, encoding="utf-8", newline="")
    except OSError as error:
        raise StanError(f"Cannot save to {target}: {error.strerror}.") from None


def starting_with(typed: str) -> list[str]:
    """Return the files and folders that a half-typed path may become. A folder ends in a slash."""
    folder, slash, start = typed.rpartition("/")
    with os.scandir(Path(folder + slash).expanduser()) as entries:
        return sorted(
            folder + slash + entry.name + ("/" if entry.is_dir() else "")
            for entry in entries
            if entry.name.startswith(start) and (start or not entry.name.startswith("."))
        )
