import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import stanmagic
from stanmagic.runtime import platforms, progress
from stanmagic.toolchain import discovery, install
from stanmagic.toolchain.compiler import Compilation

CODE = "parameters { real a; }"
FIT = """
import stanmagic
fit = stanmagic.Model('parameters { real a; } model {\\n#include "la loi.stan"\\n}').sample(seed=1)
print(round(float(fit["a"].mean())))
"""


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with no CmdStan, whose user has an awkward name."""
    folder = tmp_path / "Mon Cours é, d'O'Brien"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setenv("STANMAGIC_HOME", str(folder / "stan"))
    monkeypatch.delenv("CMDSTAN", raising=False)
    yield folder
    shutil.rmtree(folder)


def test_import_and_load_ext_install_nothing(bare):
    code = (
        "from IPython import InteractiveShell as S; import sys;"
        "S.instance().run_cell('%load_ext stanmagic').raise_error();"
        "print({'numpy', 'rattler', 'cmdstanpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert not (bare / "stan").exists()


@pytest.mark.once
def test_two_kernels_share_one_install_after_an_interrupted_one(bare, wait_for, children_with):
    lesson = bare / "leçon 1"
    lesson.mkdir()
    (lesson / "la loi.stan").write_text("a ~ normal(7, 1);")
    (bare / "tmp").mkdir()
    # With nothing on PATH, there is no compiler or make but those that get installed.
    env = os.environ | {"PATH": str(bare / "nothing"), "TMPDIR": str(bare / "tmp")}

    def kernel():
        command = [sys.executable, "-c", FIT]
        return subprocess.Popen(command, cwd=lesson, env=env, stdout=subprocess.PIPE, text=True)

    with kernel() as interrupted:
        wait_for(lambda: list(bare.glob("stan/stan-*/bin/*")), seconds=600)
        (downloader,) = children_with("download.py")
        interrupted.kill()
    wait_for(lambda: not downloader.is_running() or downloader.status() == "zombie")
    assert install.installed_prefix() is None

    with ExitStack() as stack:
        kernels = [stack.enter_context(kernel()) for _ in range(2)]
        outputs = [each.communicate()[0] for each in kernels]
    assert [output.splitlines()[-1] for output in outputs] == ["7", "7"]
    assert sum("Installing CmdStan" in output and " MB" in output for output in outputs) == 1
    assert [path.name for path in lesson.iterdir()] == ["la loi.stan"]
    assert list((bare / "tmp").iterdir()) == []


def test_offline_gives_one_message_with_the_command(bare, monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("STANMAGIC_CHANNEL", f"http://127.0.0.1:{unanswered.getsockname()[1]}/x")
        with pytest.raises(
            stanmagic.ToolchainError, match=r"(?s)missing.*online.*stanmagic install"
        ):
            stanmagic.Model(CODE)
    assert install.installed_prefix() is None


def test_a_full_disk_gives_one_message_with_the_command(bare, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=40_000_000))
    needed = progress.size(platforms.current().disk_needed)
    with pytest.raises(stanmagic.ToolchainError, match=rf"(?s){needed}.*40 MB.*stanmagic install"):
        stanmagic.Model(CODE)


def test_installing_can_be_forbidden(bare, monkeypatch):
    monkeypatch.setenv("STANMAGIC_AUTO_INSTALL", "0")
    with pytest.raises(stanmagic.ToolchainError, match="stanmagic install"):
        stanmagic.Model(CODE)
    assert not (bare / "stan").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="It wraps Linux's compiler.")
def test_a_working_cmdstan_is_used_and_its_compiler_is_in_the_key(tmp_path, monkeypatch):
    ours = discovery.require()
    monkeypatch.setenv("STANMAGIC_HOME", str(tmp_path))
    monkeypatch.setenv("CMDSTAN", str(ours.cmdstan))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{ours.env['PATH']}")
    keys = set()
    for version in ("1.0", "2.0"):
        wrapper = tmp_path / "my-g++"
        wrapper.write_text(
            f'#!/bin/sh\n[ "$1" = --version ] && echo {version} || exec {ours.recipe.link[0]} "$@"'
        )
        wrapper.chmod(0o755)
        monkeypatch.setenv("CXX", wrapper.name)
        monkeypatch.setattr(discovery, "_users", {})  # As in a new kernel.
        assert not discovery.require().managed
        keys.add(Compilation(CODE, threads=False).name)
    assert len(keys) == 2 and install.installed_prefix() is None


def test_a_broken_cmdstan_is_passed_over(tmp_path, monkeypatch):
    install.install()
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    assert discovery.require().managed
    assert "stanc cannot be run" in discovery.try_users(tmp_path)
