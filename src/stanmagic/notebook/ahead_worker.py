"""The process that builds edited programs ahead. Each line of its input is a program, as JSON."""

import json
import os
import sys
import threading
from concurrent.futures import wait
from contextlib import suppress

from stanmagic.lang import read_program
from stanmagic.model import Model
from stanmagic.notebook.ahead import LatestProgram
from stanmagic.runtime import processes
from stanmagic.toolchain import discovery, locks
from stanmagic.toolchain.build import Build
from stanmagic.toolchain.compiler import CompilationAhead


class OneAtATime:
    """Keeps at most one build ahead running."""

    def __init__(self) -> None:
        self.build: Build | None = None

    def consider(self, code: str) -> None:
        """Build `code` in place of what is being built, if it needs a build of its own."""
        with suppress(Exception):  # The real build will say what is wrong.
            if discovery.find() is None:
                return
            # This refuses any #include, since only the kernel knows where to look.
            read_program(code, included={})
            compilation = CompilationAhead(Model(code).build_text.text)
            if self.build and self.build.is_active and self.build.name == compilation.name:
                return
            if compilation.is_needed():
                self._make_way()
                self.build = Build(compilation)

    def _make_way(self) -> None:
        """Wait until the current build has ended. Cancel it unless a kernel is waiting for it."""
        while self.build and not self.build.result.done():
            if not locks.is_held(self.build.name):  # Or a kernel is waiting for it.
                self.build.cancel()
            wait([self.build.result], timeout=0.5)


def _listen(latest: LatestProgram) -> None:
    try:
        for line in sys.stdin:
            latest.put(json.loads(line))
    finally:
        os._exit(0)  # The server is gone. Our guardian ends the compilers and removes their files.


def main() -> None:
    processes.lower_priority()
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):  # Nobody reads them, and a full pipe would stop us.
        os.dup2(nowhere, stream.fileno())
    latest, builds = LatestProgram(), OneAtATime()
    threading.Thread(target=_listen, args=[latest], daemon=True).start()
    while True:
        builds.consider(latest.take())


if __name__ == "__main__":
    main()
