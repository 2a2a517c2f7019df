"""Says what is installed and where, and proves it with a fit whose answer is known."""

import platform
import time
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from stanmagic.errors import ToolchainError
from stanmagic.model import Model
from stanmagic.runtime import processes, progress
from stanmagic.toolchain import cache, discovery, home
from stanmagic.toolchain.header import Header

COIN = """data { int N; array[N] int<lower=0, upper=1> heads; }
parameters { real<lower=0, upper=1> p; }
model { p ~ beta(1, 1); heads ~ bernoulli(p); }
"""
_HEADS = [1, 0, 0, 1, 0, 0, 0, 0, 0, 0]
_EXACT_MEAN = (1 + sum(_HEADS)) / (2 + len(_HEADS))
_PACKAGES = ("stanmagic", "cmdstanpy", "arviz", "bokeh", "jupyterlab")


def examine() -> Iterator[str]:
    """Yield lines to show as they come. Raise the error that a user's own model would meet."""
    yield f"Python    {platform.python_version()} on {platform.system()} {platform.machine()}"
    yield f"Packages  {', '.join(f'{name} {version(name)}' for name in _PACKAGES)}"
    yield f"Machine   {processes.cores()} cores, {progress.size(processes.free_memory())} free"
    yield f"Home      {home.writable()}"
    for shared in home.readable()[:-1]:
        yield f"Shared    {shared} (read-only)"
    users_own = discovery.users_cmdstan()
    tools = discovery.try_users(users_own, afresh=True) if users_own else None
    if isinstance(tools, str):
        yield f"Not used  the CmdStan in {users_own}: {tools}"
    if not isinstance(tools, discovery.Toolchain):
        tools = discovery.require_ours(afresh=True)
    whose = "installed by stanmagic" if tools.managed else "your own"
    yield f"CmdStan   {tools.version} in {tools.cmdstan} ({whose})"
    for setup, reason in tools.refused.items():
        yield f"Not used  {setup}: {reason}"
    yield f"Compiler  {tools.recipe.setup.name}: {tools.recipe.compiler.partition(' (http')[0]}"
    used = sum(entry.size for entry in cache.entries())
    yield f"Cache     {progress.size(used)} of {progress.size(cache.cap())}"
    yield _test_fit()
    if why := Header(tools, threads=False).why_unused():
        yield f"Not used  the precompiled header, so builds are slower: {why}"


def _test_fit() -> str:
    started = time.monotonic()
    fit: Any = Model(COIN).sample({"heads": _HEADS}, seed=1)
    mean = float(fit["p"].mean())
    result = f"a mean of {mean:.3f}, where the exact answer is {_EXACT_MEAN:.3f}"
    if not abs(mean - _EXACT_MEAN) < 0.02:
        raise ToolchainError(
            f"The test fit gave {result}. Run this in a terminal:  stanmagic install --force"
        )
    return f"Test fit  OK in {progress.duration(time.monotonic() - started)}: {result}"
