"""Children end with the Python that started them, however and whenever it ends."""

import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from stanmagic.runtime import processes

SLEEPER = [sys.executable, "-c", "import time; time.sleep(60)"]
KILLED_AS_THE_CHILD_STARTS = f"""
import os, subprocess
from stanmagic.runtime import processes

class Fatal(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        print(self.pid, flush=True)
        os._exit(1)

with processes.scratch() as folder:
    print(folder, flush=True)
    subprocess.Popen = Fatal
    with processes.child({SLEEPER}, folder):
        pass
"""


@pytest.fixture
def ends(wait_for):
    def has_ended(pid):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        return True

    return lambda pid: wait_for(lambda: has_ended(pid), seconds=20)


@pytest.mark.skipif(sys.platform == "win32", reason="It has no process groups for the guardian.")
def test_a_child_ends_though_its_parent_died_as_it_started(tmp_path, ends, wait_for):
    said = subprocess.run(
        [sys.executable, "-c", KILLED_AS_THE_CHILD_STARTS], capture_output=True, text=True
    )
    folder, pid = said.stdout.splitlines()
    assert ends(int(pid))
    assert wait_for(lambda: not (tmp_path / folder).exists(), seconds=20)


def test_leaving_ends_grandchildren_and_spares_other_children(tmp_path, ends):
    parent = f"import subprocess as s; p = s.Popen({SLEEPER}); print(p.pid, flush=True); p.wait()"
    with processes.child(SLEEPER, tmp_path) as other:
        with processes.child([sys.executable, "-c", parent], tmp_path) as process:
            grandchild = int(process.stdout.readline())
        assert ends(grandchild)
        assert other.poll() is None
