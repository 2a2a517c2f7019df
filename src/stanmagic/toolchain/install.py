"""Installs the pinned CmdStan and a C++ compiler from conda-forge, once."""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

from stanmagic.errors import ToolchainError
from stanmagic.runtime import platforms, processes, progress
from stanmagic.toolchain import home
from stanmagic.toolchain.locks import locked

CMDSTAN_VERSION = "2.39.0"

_FOLDER = f"stan-{CMDSTAN_VERSION}"
_COMPLETE = "stanmagic-complete"  # Written last: a prefix without it is debris.


def installed_prefix() -> Path | None:
    """Return the folder of our toolchain, or None if none is completely installed."""
    prefixes = (folder / _FOLDER for folder in home.readable())
    return next((prefix.resolve() for prefix in prefixes if (prefix / _COMPLETE).exists()), None)


def install(again: bool = False) -> Path:
    """Return the toolchain's prefix, installing it first if need be, or if asked `again`."""
    if not again and (prefix := installed_prefix()):
        return prefix
    if obstacle := platforms.current().obstacle():
        raise ToolchainError(f"Stan cannot be installed: {obstacle}")
    waiting = [progress.Task("Another notebook is installing Stan", "waiting for it")]
    try:
        with progress.showing() as show, locked(_FOLDER, lambda: show(lambda: waiting)):
            if again or not (home.writable() / _FOLDER / _COMPLETE).exists():
                _install()
    except OSError as error:
        raise _failure(
            f"{home.writable()} cannot be written ({error.strerror})",
            "Free some space there, or set STANMAGIC_HOME to another folder",
        ) from None
    return (home.writable() / _FOLDER).resolve()


def _install() -> None:
    platform, earlier = platforms.current(), home.writable() / _FOLDER
    (earlier / _COMPLETE).unlink(missing_ok=True)
    shutil.rmtree(earlier, ignore_errors=True)
    free = shutil.disk_usage(earlier.parent).free
    if free < platform.disk_needed:
        raise _failure(
            f"it needs {progress.size(platform.disk_needed)} of disk, and {earlier.parent} has "
            f"{progress.size(free)} free",
            "Free some space, or set STANMAGIC_HOME to a folder on another disk",
        )
    prefix = home.ensure_folder(_FOLDER)
    # Downloads outlast a failure, so that a second try on a slow network starts further on.
    downloads = prefix.with_name(f"{_FOLDER}-downloads")
    try:
        _download([f"cmdstan={CMDSTAN_VERSION}", *platform.packages], prefix, downloads)
        platform.repair(prefix)
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise
    (prefix / _COMPLETE).touch()
    shutil.rmtree(downloads, ignore_errors=True)


def _download(packages: list[str], prefix: Path, downloads: Path) -> None:
    channel = os.environ.get("STANMAGIC_CHANNEL", "conda-forge")
    script = Path(__file__).with_name("download.py")
    command = [sys.executable, "-P", str(script), str(prefix), str(downloads), channel, *packages]
    status: dict[str, Any] = {}
    with progress.showing() as show, processes.child(command, prefix.parent) as process:
        assert process.stdout is not None
        show(lambda: [progress.Task("Installing Stan", "looking up the packages")])
        for line in process.stdout:
            update = json.loads(line) if line.startswith("{") else {"output": line.strip()}
            status |= update
            if "packages" in update:
                progress.announce(
                    f"Installing CmdStan {CMDSTAN_VERSION} and a C++ compiler, once: "
                    f"{status['packages']} packages, {progress.size(status['total'])}, "
                    f"from {channel} into {prefix}"
                )
            show(partial(_download_tasks, status))
        if process.wait() != 0:
            raise _download_failure(channel, status.get("error") or status.get("output", "stopped"))


def _download_tasks(status: dict[str, Any]) -> list[progress.Task]:
    received, total = status.get("received", 0), status["total"]
    detail = f"{progress.size(received)} of {progress.size(total)}"
    if received > 0.98 * total:
        detail = "unpacking"
    return [progress.Task("Installing Stan", detail, received / total)]


def _download_failure(channel: str, cause: str) -> ToolchainError:
    cause = " ".join(cause.split())[:400]
    if "no space" in cause.lower() or "not enough space" in cause.lower():
        return _failure("the disk is full", "Free some space, or set STANMAGIC_HOME elsewhere")
    return _failure(f"the download from {channel} failed ({cause})", "Check that you are online")


def _failure(cause: str, remedy: str) -> ToolchainError:
    return ToolchainError(
        f"CmdStan and its C++ compiler are missing, and could not be installed: {cause}.\n"
        f"{remedy}, then run this in a terminal:  stanmagic install"
    )
