import shlex

import pytest

from stanmagic.toolchain import discovery, install


@pytest.fixture(scope="session")
def prefix():
    """The toolchain that stanmagic installs, whether or not the user has a CmdStan."""
    return install.install()


@pytest.fixture
def script():
    """Write a shell script that can be run."""

    def write(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    return write


@pytest.fixture
def wrapper(script):
    """Write a compiler that logs its arguments, runs `first`, and then runs a real compiler."""

    def write(path, real, first=""):
        log = shlex.quote(f"{path}.log")
        return script(path, f'echo "$*" >>{log}\n{first}\nexec {shlex.quote(str(real))} "$@"')

    return write


@pytest.fixture
def new_kernel(monkeypatch):
    """Forget all that this process knows of toolchains, now and at each call."""

    def forget():
        monkeypatch.setattr(discovery, "_ours", {})
        monkeypatch.setattr(discovery, "_users", {})

    forget()
    return forget
