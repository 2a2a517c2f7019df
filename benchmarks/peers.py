"""The tools that we are measured against, set up once in a cache folder of their own (Linux)."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from tempfile import TemporaryDirectory

import platformdirs
from jupyter_client.manager import KernelManager
from rattler import shell

from stanmagic.toolchain import download, install

HOME = platformdirs.user_cache_path("stanmagic-benchmarks")
# bebi103 needs cmdstanpy 1.x.
PACKAGES = ["cmdstanjupyter", "cmdstanpy<2", "arviz<1", "bebi103", "ipykernel"]


@cache
def python() -> str:
    folder = HOME / "venv"
    subprocess.run(
        ["uv", "venv", "-q", "--allow-existing", "-p", sys.executable, folder], check=True
    )
    command = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", folder, *PACKAGES]
    subprocess.run(command, check=True)
    return str(folder / "bin" / "python")


@cache
def environment(precompiled: bool) -> dict[str, str]:
    """conda-forge's CmdStan, activated. g++ uses any header that it finds, so there are two."""
    prefix = HOME / ("precompiled" if precompiled else "stock")
    if not (prefix / "complete").exists():
        arguments = [
            prefix,
            HOME / "downloads",
            "conda-forge",
            f"cmdstan={install.CMDSTAN_VERSION}",
        ]
        subprocess.run(
            [sys.executable, "-P", download.__file__, *arguments], check=True, capture_output=True
        )
        if precompiled:
            with (prefix / "bin/cmdstan/make/local").open("a") as settings:
                settings.write("PRECOMPILED_HEADERS=true\n")
        (prefix / "complete").touch()
    variables = shell.ActivationVariables(current_path=os.environ["PATH"].split(os.pathsep))
    script = shell.activate(prefix, variables, shell.Shell.bash).script
    dump = f"{sys.executable} -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    return dict(json.loads(subprocess.check_output(["bash", "-c", f"{script}\n{dump}"])))


class Notebook:
    """A real kernel, driven as JupyterLab would drive it."""

    def __init__(self, manager: KernelManager) -> None:
        self.client = manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(120)
        self.printed = ""

    def run(self, *cells: str) -> float:
        """Seconds from the first cell's start to the last one's end."""
        started, self.printed = time.perf_counter(), ""
        for cell in cells:
            reply = self.client.execute_interactive(cell, allow_stdin=True, output_hook=self._keep)
            if reply["content"]["status"] != "ok":
                raise RuntimeError(reply["content"].get("evalue"))
        return time.perf_counter() - started

    def _keep(self, message: dict) -> None:
        if message["content"].get("name") == "stdout":
            self.printed += message["content"]["text"]


@contextmanager
def notebook(executable: str, env: Mapping[str, str]) -> Iterator[Notebook]:
    manager = KernelManager()
    manager.kernel_spec.argv[0] = executable
    with TemporaryDirectory() as folder:
        manager.start_kernel(cwd=folder, env=dict(env), stderr=subprocess.DEVNULL)
        opened = Notebook(manager)
        try:
            yield opened
        finally:
            opened.client.stop_channels()
            manager.shutdown_kernel()
