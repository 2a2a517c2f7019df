"""Hands edited programs from the Jupyter server to the one process that builds them ahead."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from stanmagic.runtime import processes

# With -P, no file beside the notebooks can stand in for a module.
_COMMAND = [sys.executable, "-P", "-m", "stanmagic.notebook.ahead_worker"]


class LatestProgram:
    """Passes the latest program to another thread.

    One that was not taken is replaced by the next.
    """

    def __init__(self) -> None:
        self._code: str | None = None
        self._changed = threading.Condition()

    def put(self, code: str) -> None:
        with self._changed:
            self._code = code
            self._changed.notify()

    def take(self) -> str:
        with self._changed:
            while self._code is None:
                self._changed.wait()
            code, self._code = self._code, None
            return code


class AheadBuilder:
    """Feeds the building process, which starts with the first program and ends with the server."""

    def __init__(self) -> None:
        self._latest = LatestProgram()
        # A starved process may leave its pipe full, and the server must not wait for it.
        threading.Thread(target=self._feed, name="stan build ahead", daemon=True).start()

    def offer(self, code: str) -> None:
        self._latest.put(code)

    def _feed(self) -> None:
        code = self._latest.take()
        while True:
            env = os.environ | {"STANMAGIC_AUTO_INSTALL": "0"}  # Even if Stan vanishes mid-build.
            try:
                with processes.child(_COMMAND, Path(), env, stdin=subprocess.PIPE) as worker:
                    code = self._feed_while_alive(worker, code)
            except OSError:
                code = self._latest.take()

    def _feed_while_alive(self, worker: subprocess.Popen[str], code: str) -> str:
        """Send programs to the worker. Return the first that comes after it has died."""
        while True:
            print(json.dumps(code), file=worker.stdin, flush=True)
            code = self._latest.take()
            if worker.poll() is not None:
                return code
