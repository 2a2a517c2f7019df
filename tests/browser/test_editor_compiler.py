"""Holds what the editor ships to the CmdStan that runs the programs."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from stanmagic import Model
from stanmagic.toolchain import discovery, install, stanc

JS = Path(__file__).parents[2] / "js"
STARTERS = sorted((JS / "src/lab/editor/starters").glob("*.stan"))


def read(name):
    return json.loads((JS / name).read_text(encoding="utf-8"))


def test_the_editors_compiler_and_cmdstan_are_the_pair_that_was_compared():
    compared = read("scripts/newer-than-cmdstan.json")
    assert compared["stanc3"] == read("package.json")["dependencies"]["stanc3"]
    assert compared["cmdstan"] == install.CMDSTAN_VERSION


def test_the_editor_offers_the_functions_that_cmdstan_has():
    command = [discovery.require().stanc, "--dump-stan-math-signatures"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    offered = read("dist/vocabulary.json")["functions"]
    listed = {name for name, signatures in offered.items() if signatures}
    assert listed == set(re.findall(r"^\w+", listing, re.MULTILINE))
    variadic = set(offered) - listed
    assert {"reduce_sum", "ode_ckrk", "ode_adjoint_tol_ctl", "dae", "solve_newton_tol"} < variadic
    definition = "functions { void NAME(tuple(int, int) x) { } }"
    names = [*variadic, "unheard_of"]
    free = [name for name in names if stanc.accepts(definition.replace("NAME", name))]
    assert free == ["unheard_of"]


def test_the_wheel_carries_the_licences_of_what_it_bundles():
    packages = read("dist/labextension/static/third-party-licenses.json")["packages"]
    licensed = {each["name"] for each in packages if "Copyright" in each["extractedText"]}
    assert licensed == {each["name"] for each in packages}
    assert {"stanc3", "@codemirror/lint", "@codemirror/autocomplete", "crelt"} <= licensed


@pytest.mark.parametrize("path", STARTERS, ids=lambda path: path.stem)
def test_a_starter_is_current_stan_that_can_be_criticised(path):
    model = Model.from_file(path, pedantic=True)
    assert model.changes == model.warnings == ()
    assert model.replay is not None and not model.replay.lacking
