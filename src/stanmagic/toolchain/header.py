"""Stan's C++ library, precompiled. It only saves time, so a build can always go on without it."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from stanmagic.runtime import progress
from stanmagic.toolchain import cache, lean, stanc
from stanmagic.toolchain.compiler_choice import MODEL_HEADER
from stanmagic.toolchain.compiler_errors import Refusal
from stanmagic.toolchain.discovery import Toolchain

_CLANG_BYTES, _GCC_BYTES = 350_000_000, 1_000_000_000
_SPARE_BYTES = 250_000_000  # For the model and its draws.
_BLAME = re.compile(r"precompiled|\bPCH\b|invalid-pch|AST file|header-[0-9a-f]{32}")
_REFUSED = ".refused"
_PRELUDE = (lean.CPP / "prelude.hpp").read_text(encoding="utf-8")
_COMMON = (lean.CPP / "common.stan").read_text(encoding="utf-8")


class Header:
    """The precompiled header of one toolchain.

    Under clang it is primed: it also holds the templates that most models use, instantiated.
    """

    def __init__(self, tools: Toolchain, threads: bool, quick: bool = True) -> None:
        self._is_clang = tools.recipe.is_clang
        # g++ instantiates templates only at the end of a file, so its header cannot hold them.
        self._is_primed = quick and self._is_clang
        additions = (_PRELUDE, _COMMON, lean.IDENTITY) if self._is_primed else ()
        self.name = cache.entry_name("header", tools.identity(threads), *additions, suffix=".gch")

    def is_cached(self) -> bool:
        return cache.lookup(self.name) is not None

    def why_unused(self) -> str | None:
        """Return why builds do without it, as a clause, or None if they use it."""
        if reason := cache.read_note(self.name + _REFUSED):
            return f"the compiler refused it ({reason}). After `stanmagic clean` it is tried again"
        if self.is_cached():
            return None
        needed = (_CLANG_BYTES if self._is_clang else _GCC_BYTES) + _SPARE_BYTES
        free = shutil.disk_usage(cache.folder()).free
        if free < needed:
            return f"it needs {progress.size(needed)} of disk, and {progress.size(free)} is free"
        return None

    def write_primed_source(self, folder: Path) -> Path | None:
        """Write the source of a primed header and return its path, or None if that cannot be."""
        if not self._is_primed or stanc.translate(_COMMON, folder)[0] != 0:
            return None
        if (common := lean.read(folder / "model.hpp")) is None:
            return None
        source = folder / "primed.hpp"
        source.write_text(_PRELUDE + common.unused_header(), encoding=lean.ENCODING)
        return source

    def flags_to_make(self, primed: Path | None = None) -> list[str]:
        # Without timestamps the header stays valid in a home that was copied to an image.
        clang = ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
        if primed:  # The header keeps a copy, or clang would look for the file at each use.
            clang += ["-Xclang", f"-fmodules-embed-file={primed}"]
        return [*(clang if self._is_clang else []), "-x", "c++-header", str(primed or MODEL_HEADER)]

    def flags_to_use(self, path: Path) -> list[str]:
        if self._is_clang:
            return ["-include-pch", str(path)]
        return ["-Werror=invalid-pch", "-include", str(path.with_suffix(""))]

    def is_blamed_by(self, refusal: Refusal) -> bool:
        """Return whether the compiler's errors speak of a precompiled header."""
        return any(_BLAME.search(line) for line in refusal.lines)

    def give_up(self, reason: str) -> None:
        """Free its space, and have later builds in every kernel do without it."""
        with suppress(OSError):
            (cache.folder() / self.name).unlink()
        cache.write_note(self.name + _REFUSED, reason)


def forget_refusals() -> None:
    """Have later builds try again the headers that were given up."""
    cache.remove_notes(f"header-{'[0-9a-f]' * 32}.gch{_REFUSED}")
