"""Outlives a kernel by a moment, to end its children and remove their scratch folders.

A killed kernel runs no clean-up of its own, but its end of our standard input always closes. This
file is run as a script, and so imports the standard library alone.
"""

import json
import os
import shutil
import signal
import subprocess
import sys


def end_children(pids: list[int]) -> None:
    if sys.platform == "win32":
        for pid in pids:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True)
    else:
        # Children are born into our group, which holds even those that we were never told of.
        # Its leader cannot leave it, so a copy of us does.
        group = os.getpid()
        if os.fork():
            os.wait()
        os.setsid()
        os.killpg(group, signal.SIGKILL)


def main() -> None:
    watched: set[int | str] = set()
    for line in sys.stdin:
        watch, item = json.loads(line)
        (watched.add if watch else watched.discard)(item)
    end_children([item for item in watched if isinstance(item, int)])
    for item in watched:
        if isinstance(item, str):
            shutil.rmtree(item, ignore_errors=True)


if __name__ == "__main__":
    main()
