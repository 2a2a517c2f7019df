"""Builds of edited programs, and how a kernel takes one over. No C++ is compiled here."""

import itertools
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from stanmagic import Model
from stanmagic.notebook.ahead_worker import OneAtATime
from stanmagic.runtime import cancellation, processes
from stanmagic.toolchain import build, cache, compiler, locks

FIRST = "data { real y; } parameters { real a; } model { a ~ normal(0, 5); y ~ normal(a, 1); }"
SECOND = FIRST.replace("a ~ normal", "a ~ cauchy")


class Compilers:
    """Stands in for the C++ compiler, which does not end until `may_end` is set."""

    def __init__(self):
        self.may_end, self.targets, self.exit_code = threading.Event(), [], 0
        self._complete = processes.complete

    def complete(self, command, cwd, env=None):
        target = Path(command[-1])
        if command[-2:-1] != ["-o"] or target.stem == "probe":
            return self._complete(command, cwd, env)
        self.targets.append(target)
        while not self.may_end.wait(0.01):
            cancellation.check()
        target.touch()
        return self.exit_code, "model.hpp:1:1: error: the precompiled header is stale"

    @property
    def builds(self):
        return len({target.parent for target in self.targets})


@pytest.fixture
def compilers(empty_home, monkeypatch):
    fake = Compilers()
    monkeypatch.setattr(processes, "complete", fake.complete)
    monkeypatch.setattr(processes, "free_memory", lambda: 4 * compiler.MEMORY_PER_BUILD)
    return fake


@pytest.fixture
def ahead(compilers):
    builds = OneAtATime()
    yield builds
    build.stop_all()
    if builds.build:
        builds.build.cancel()
        builds.build.result.exception()


@pytest.fixture
def under_way(ahead, compilers, wait_for):
    ahead.consider(FIRST)
    wait_for(lambda: compilers.targets)
    return ahead.build


@pytest.fixture
def patient(monkeypatch):
    """The stand-in compiler uses no processor time, and would seem starved."""
    monkeypatch.setattr(locks, "_PATIENCE", 1000)
    monkeypatch.setattr(locks, "_GRACE", 1000)


def kinds():
    return {entry.kind for entry in cache.entries()}


@pytest.mark.parametrize("code", [FIRST, "data { real y[2]; }  # old\nparameters { real a; }"])
def test_it_makes_the_very_file_that_the_cell_asks_for(ahead, compilers, notebook, code):
    compilers.may_end.set()
    ahead.consider(code)
    made = ahead.build.result.result()
    assert notebook(f"\n%%stan m --pedantic\n{code}")["m"].build() == made
    assert compilers.builds == 1


def test_only_an_edit_that_needs_another_build_supersedes_it(ahead, under_way, compilers):
    for code in (FIRST.replace("5", "2.5"), f"// note\n{FIRST}\n", "model { zed; }", ""):
        ahead.consider(code)
        assert ahead.build is under_way and under_way.is_active
    ahead.consider(SECOND)
    assert isinstance(under_way.result.exception(timeout=0), cancellation.Cancelled)
    compilers.may_end.set()
    assert ahead.build.result.result() == Model(SECOND).build()
    assert not cache.lookup(under_way.name)


def test_it_takes_no_real_builds_slot(under_way):
    assert not any(locks.is_held(f"compiler-{n}") for n in range(compiler.builds_at_once()))
    assert not locks.is_held(under_way.name)


def test_a_kernel_gains_its_work_even_if_editing_goes_on(
    patient, ahead, under_way, compilers, wait_for, monkeypatch
):
    real = Model(FIRST).start_build()
    wait_for(lambda: "begun as you typed" in real.task().detail)
    is_held, asked = locks.is_held, []
    monkeypatch.setattr(locks, "is_held", lambda name: asked.append(name) or is_held(name))
    editing = threading.Thread(target=ahead.consider, args=[SECOND])
    editing.start()
    wait_for(lambda: len(asked) > 1)
    compilers.may_end.set()
    editing.join()
    assert real.wait() == under_way.result.result() != ahead.build.result.result()
    assert compilers.builds == 2


def test_a_kernel_ends_a_starved_one_and_builds_for_itself(under_way, compilers, monkeypatch):
    monkeypatch.setattr(locks, "_PATIENCE", 0.3)
    real = Model(FIRST).start_build()
    assert isinstance(under_way.result.exception(timeout=120), cancellation.Cancelled)
    compilers.may_end.set()
    assert real.wait().name == under_way.name and compilers.builds == 2


def test_stop_ends_one_that_the_kernel_waits_for(patient, under_way, wait_for):
    real = Model(FIRST).start_build()
    wait_for(lambda: "begun as you typed" in real.task().detail)
    build.stop_all()
    assert isinstance(under_way.result.exception(timeout=120), cancellation.Cancelled)


def test_it_leaves_alone_what_a_kernel_is_building(ahead, compilers, wait_for):
    Model(FIRST).start_build()
    wait_for(lambda: compilers.targets)
    ahead.consider(FIRST)
    assert isinstance(ahead.build.result.exception(timeout=120), cancellation.Cancelled)
    assert compilers.builds == 1


@pytest.mark.parametrize(
    ("done", "share", "waited"), [(30, 0, 2.5), (30, 0.1, 2.5), (0, 0, 1), (2, 0.5, 6), (0, 1, 20)]
)
def test_how_long_a_kernel_waits(tmp_path, monkeypatch, done, share, waited):
    """On a clock of our own, for a build that gets `share` of a core and ends after 20 s."""
    monkeypatch.setenv("STANMAGIC_HOME", str(tmp_path))
    head_start, ticks, now = locks.HeadStart("model"), itertools.count(1), [0]

    def sleep(_):
        now[0] = next(ticks) / 10
        head_start.report(done + share * now[0]) if now[0] < 20 else head_start.end()

    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=sleep, time=lambda: 0)
    monkeypatch.setattr(locks, "time", clock)
    head_start.begin()
    head_start.report(done)
    head_start.wait(lambda: None)
    assert now[0] == pytest.approx(waited, abs=0.15)
    assert not head_start.report(0)


def test_a_kernel_does_not_wait_for_a_dead_servers_build(tmp_path, monkeypatch):
    monkeypatch.setenv("STANMAGIC_HOME", str(tmp_path))
    head_start, waits = locks.HeadStart("model"), []
    head_start.begin()
    (note,) = tmp_path.rglob("*.ahead")
    os.utime(note, (0, 0))
    head_start.wait(lambda: waits.append(1))
    assert not waits and not note.exists()


def test_it_skips_an_include_even_if_the_file_is_at_hand(ahead, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "part.stan").write_text(FIRST)
    ahead.consider("#include part.stan")
    assert ahead.build is None


def test_it_never_makes_the_header(ahead, compilers):
    for entry in cache.entries():
        entry.path.unlink()
    ahead.consider(FIRST)
    assert ahead.build is None and not compilers.targets


def test_its_failure_is_silent_and_leaves_the_header_alone(ahead, compilers, capfd):
    compilers.exit_code = 1
    compilers.may_end.set()
    ahead.consider(FIRST)
    assert ahead.build.result.exception(timeout=120)
    assert kinds() == {"header"} and not list(cache.folder().glob("*.refused"))
    assert all(target.suffix == ".o" for target in compilers.targets)
    assert capfd.readouterr() == ("", "")


def test_it_leaves_memory_for_a_real_build(ahead, compilers, monkeypatch):
    monkeypatch.setattr(processes, "free_memory", lambda: compiler.MEMORY_PER_BUILD)
    ahead.consider(FIRST)
    assert ahead.build.result.exception(timeout=120) and not compilers.targets


def test_it_never_installs_stan(tmp_path, monkeypatch):
    monkeypatch.setenv("STANMAGIC_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "none"))
    monkeypatch.setattr("stanmagic.toolchain.install._install", lambda: installs.append(1))
    builds, installs = OneAtATime(), []
    builds.consider(FIRST)
    assert builds.build is None and not installs


@pytest.mark.once
@pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's scheduling.")
def test_its_process_has_the_lowest_priority_and_ends_with_a_killed_server(
    empty_home, children_with, wait_for
):
    script = "from stanmagic.notebook.ahead import AheadBuilder; AheadBuilder().offer(''); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as server:
        (worker,) = wait_for(lambda: children_with("ahead_worker"))
        wait_for(lambda: os.getsid(worker.pid) == worker.pid)
        assert (worker.nice(), os.sched_getscheduler(worker.pid)) == (19, os.SCHED_IDLE)
        server.kill()
    wait_for(lambda: not worker.is_running() or worker.status() == "zombie")
