"""A user's own CmdStan, of the oldest version that we take, with g++."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stanmagic
from stanmagic import Model
from stanmagic.toolchain import cache, discovery, install

pytestmark = [
    pytest.mark.once,
    pytest.mark.skipif(sys.platform != "linux", reason="It uses conda-forge's g++ for Linux."),
]
VERSION = ".".join(map(str, discovery.OLDEST_CMDSTAN))


@pytest.fixture(scope="module", autouse=True)
def cmdstan(tmp_path_factory):
    """In a conda environment of the user's, with the variables that activating it would set."""
    folder = tmp_path_factory.mktemp("oldest")
    prefix, channel = folder / "env", os.environ.get("STANMAGIC_CHANNEL", "conda-forge")
    script = Path(install.__file__).with_name("download.py")
    command = [sys.executable, "-P", script, prefix, folder / "downloads", channel]
    subprocess.run([*command, f"cmdstan={VERSION}"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STANMAGIC_HOME", str(folder / "home"))
        patch.setenv("STANMAGIC_AUTO_INSTALL", "0")
        patch.setenv("CMDSTAN", str(prefix / "bin/cmdstan"))
        patch.setenv("CXX", str(next(prefix.glob("bin/*-g++"))))
        patch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
        yield prefix / "bin/cmdstan"
    shutil.rmtree(folder)


def test_it_fits_a_model_and_nothing_is_written_into_it(cmdstan, program, calm):
    def files():
        return {path: path.stat().st_mtime_ns for path in cmdstan.rglob("*")}

    before = files()
    fit = Model(program("troubles")).sample(calm | {"y": 1}, seed=1)
    tools = discovery.require()
    assert (tools.version, tools.managed, tools.recipe.is_clang) == (f"{VERSION}.0", False, False)
    # log(y) is 0, so the posterior of mu is symmetric about 0.
    assert float(fit["mu"].mean()) == pytest.approx(0, abs=0.05) and fit.checks.ok
    assert {entry.kind for entry in cache.entries()} == {"header", "model"}
    assert files() == before


@pytest.mark.parametrize("method", ["nuts", "pathfinder", "advi", "laplace"])
def test_each_method_runs_or_says_why_not(program, calm, method):
    model = Model(program("troubles"))
    fit = model.sample(calm | {"y": 1}, method=method, seed=1)
    assert float(fit["mu"].mean()) == pytest.approx(0, abs=0.2)
    assert method != "laplace" or fit.checks["convergence"].status == "pass"
    with pytest.raises(stanmagic.SamplingError, match=r"(?s)no starting point.*-1\.5.*line 25"):
        model.sample(calm | {"y": -1.5}, method=method, seed=1)


def test_warnings_are_whole():
    code = "parameters { real a; }\nmodel { a ~ normal(1 / 2, 1000); }"
    division, scale = Model(code, pedantic=True).warnings
    assert division.startswith("Warning at line 2, column 20:")
    assert "Found int division:\n  1 / 2\nValues will be rounded" in division
    assert "Argument 1000 suggests there may be parameters that" in " ".join(scale.split())


def test_errors_get_their_line_and_their_hints():
    with pytest.raises(stanmagic.CompileError, match=r"(?s)at line 2, .*Did you mean normal\?"):
        Model("parameters { real a; }\nmodel { a ~ Normal(0, 1); }")
    with pytest.raises(stanmagic.CompileError, match=r"Write line 1 as:\n  parameters \{ real a;"):
        Model("parameters { real a\nreal b; }")
