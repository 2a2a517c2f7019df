"""A small process that ends a kernel's children and removes their scratch folders, once it is gone.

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
    """Kill the kernel's children. Only Windows, which has no process groups, needs their pids."""
    if sys.platform == "win32":
        for pid in pids:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True)
    else:
        # Children are born into our group, which holds even those that we were never told of.
        # A group's leader cannot leave it, so a fork of this process leaves and kills the rest.
        group = os.getpid()
        if os.fork():
            os.wait()
        os.setsid()
        os.killpg(group, signal.SIGKILL)


def main() -> None:
    """Keep a list of pids and folders as the kernel sends them, and clean up when it stops."""
    watched: set[int | str] = set()
    for line in sys.stdin:
        is_watched, item = json.loads(line)
        (watched.add if is_watched else watched.discard)(item)
    end_children([item for item in watched if isinstance(item, int)])
    for item in watched:
        if isinstance(item, str):
            shutil.rmtree(item, ignore_errors=True)


if __name__ == "__main__":
    main()
