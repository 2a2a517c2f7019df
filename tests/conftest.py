"""Fixtures for all tests. Each program in tests/programs is built once, into the cache."""

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import stanmagic
from stanmagic.toolchain import build, install
from stanmagic.toolchain import cache as build_cache
from stanmagic.toolchain.compiler import CompilerRefused

PROGRAMS = Path(__file__).parent / "programs"
# These need a browser, or build in other processes, where --quick cannot catch it.
NEVER_QUICK = ("browser", "calibration", "toolchain", "test_colab.py", "test_course.py")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("STANMAGIC_FORBID_SKIPS"):
        report.outcome = "failed"
    return report


pytest_make_collect_report = pytest_runtest_makereport


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since a worker often waits for a browser or a download."""
    return (os.cpu_count() or 1) + 1


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Skip what needs a build or a browser.")


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("--quick") and collection_path.name in NEVER_QUICK) or None


@pytest.fixture(scope="session", autouse=True)
def skip_builds_if_quick(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--quick"):
            patch.setattr(build, "start", lambda *_, **__: pytest.skip("It needs a build."))
        yield


def pytest_collection_modifyitems(config, items):
    """Files with slow tests go first, so that no worker is left alone with one at the end."""
    if config.getoption("--quick"):
        items[:] = [item for item in items if not item.get_closest_marker("once")]
    slow = {item.path for item in items if item.get_closest_marker("once")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session")
def program():
    return lambda name: (PROGRAMS / f"{name}.stan").read_text(encoding="utf-8")


@pytest.fixture(scope="session")
def model(program):
    return cache(lambda name: stanmagic.Model(program(name)))


@pytest.fixture(scope="session")
def schools():
    """The eight schools of Rubin (1981)."""
    return {"y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}


@pytest.fixture(scope="session")
def calm():
    """Data for troubles.stan with every trouble switched off."""
    return {"y": 1.5, "prints": 0, "delay": 0, "log_rate": 0, "length": 1, "fragile": 0}


@pytest.fixture(scope="session")
def plots_of_land():
    """Thirty rows in three groups, one of which has a label that is hard to show."""
    rng = np.random.default_rng(1)
    group = rng.permutation(np.repeat(["north", "south", '<b>&"x"</b>'], 10))
    centre = pd.Series(group).map({"north": 2.0, "south": -1.0, '<b>&"x"</b>': 5.0})
    return pd.DataFrame({"group": group, "y": rng.normal(centre)}, index=range(100, 130))


@pytest.fixture(scope="session")
def healthy_fit(model, plots_of_land):
    return model("group_means").sample(plots_of_land, seed=1)


@pytest.fixture(scope="session")
def funnel_fit(model, schools):
    return model("groups_centred").sample(schools, seed=1)


@pytest.fixture(scope="session")
def shapes_data():
    return {
        "group": ["b", "a", "b"],
        "x": [1.0, 20.0, 300.0],
        "given": (0.5, [7, 8]),
        "z_in": 5 - 6j,
    }


@pytest.fixture(scope="session")
def shapes_fit(model, shapes_data):
    return model("shapes").sample(shapes_data, seed=1)


@pytest.fixture(scope="session")
def make_home(model):
    """Make a home with no models, which borrows the toolchain and headers to save time."""

    def make(folder):
        model("troubles").build()
        entries = folder / build_cache.folder().name
        entries.mkdir(parents=True)
        if prefix := install.installed_prefix():
            (folder / prefix.name).symlink_to(prefix)
        for entry in build_cache.entries():
            if entry.kind == "header":
                (entries / entry.path.name).symlink_to(entry.path)
        return folder

    return make


@pytest.fixture
def empty_home(make_home, tmp_path_factory, monkeypatch):
    folder = make_home(tmp_path_factory.mktemp("home"))
    monkeypatch.setenv("STANMAGIC_HOME", str(folder))
    return folder


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Run cells in a real IPython shell, in an empty folder. Returns the shell's variables."""
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    monkeypatch.chdir(tmp_path)
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.run_cell("%load_ext stanmagic").raise_error()

    def run(*cells, **variables):
        shell.user_ns.update(variables)
        for cell in cells:
            shell.run_cell(cell).raise_error()
        return shell.user_ns

    yield run
    InteractiveShell.clear_instance()


@pytest.fixture
def refuse_next_build(monkeypatch):
    """A function after which the compiler refuses one build, and accepts those that follow."""
    wait, refusals = build.Build.wait, []

    def wait_or_refuse(self, meanwhile):
        if refusals:
            raise refusals.pop()
        return wait(self, meanwhile)

    monkeypatch.setattr(build.Build, "wait", wait_or_refuse)
    return lambda: refusals.append(CompilerRefused("It failed."))


@pytest.fixture
def children_with():
    """Our running descendants that have a word on their command line."""

    def find(word):
        found = []
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if any(word in part for part in child.cmdline()):
                    found.append(child)
        return found

    return find


@pytest.fixture
def wait_for():
    def wait(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.02)
        return result

    return wait
