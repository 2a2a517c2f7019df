"""What runs is the file as it now is, and no file or variable is replaced unasked."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import stanmagic
from stanmagic import CompileError, StanError
from stanmagic.notebook import arguments

# Only a number differs among these, so they share one build.
PRIOR = "a ~ normal({}, 1);"
PROGRAM = "parameters { real a; }\nmodel {\n%s\n}"
INCLUDING = PROGRAM % "#include prior.stan"


def centred_on(number):
    return PROGRAM % PRIOR.format(number)


def mean(fit):
    return float(fit["a"].mean())


@pytest.mark.parametrize("line", ["fit = %stan_sample --seed 1", "fit = m.sample(seed=1)"])
@pytest.mark.parametrize(
    ("cell", "file", "text"),
    [
        ("%stanf m.stan m", "m.stan", centred_on(50)),
        ("%stanf m.stan m", "prior.stan", PRIOR.format(50)),
        ("%%stan m\n" + INCLUDING, "prior.stan", PRIOR.format(50)),
    ],
    ids=["file", "its include", "a cell's include"],
)
def test_an_edited_file_is_read_again(notebook, capsys, cell, file, text, line):
    Path("m.stan").write_text(INCLUDING)
    Path("prior.stan").write_text(PRIOR.format(0))
    first = notebook(cell, line)["fit"]
    Path(file).write_text(text)
    assert mean(notebook(line, line)["fit"]) == approx(50, abs=0.2)
    assert capsys.readouterr().out.count(f"Read again after an edit: {file}.") == 1
    assert mean(first.model.sample(seed=1)) == approx(0, abs=0.2)  # A fit keeps what it ran.


def test_a_broken_file_is_refused_until_it_is_mended(notebook, tmp_path, monkeypatch, capsys):
    Path("m.stan").write_text(centred_on(0))
    model, path = stanmagic.Model.from_file("m.stan"), tmp_path / "m.stan"
    monkeypatch.chdir(tmp_path.parent)
    path.write_text(centred_on("oops"))
    for _ in range(2):
        with pytest.raises(CompileError, match="oops"):
            model.sample()
    path.write_text(centred_on(7))
    assert mean(model.sample(seed=1)) == approx(7, abs=0.2)
    path.unlink()
    assert mean(model.sample(seed=1)) == approx(7, abs=0.2)
    assert "m.stan is gone" in capsys.readouterr().out


@pytest.mark.parametrize("value", [np.arange(3), [1.7], 0, len])
def test_a_model_replaces_no_variable(notebook, value):
    with pytest.raises(StanError, match=r"heights is already a variable .* del heights"):
        notebook("%%stan heights\n" + centred_on(0), heights=value)
    assert notebook()["heights"] is value


def test_save_replaces_only_what_the_same_cell_wrote(notebook):
    def save(name, centre, more=""):
        notebook(f"%%stan {name} --save m.stan {more}\n{centred_on(centre)}")

    save("m", 1)
    save("m", 2)
    with pytest.raises(StanError, match=r"m\.stan holds other text.*--overwrite"):
        save("other", 3)
    assert Path("m.stan").read_text().strip() == centred_on(2)
    Path("m.stan").write_text(centred_on(2) + "// Edited by hand.")
    with pytest.raises(StanError, match="holds other text"):
        save("m", 2)
    save("other", 3, "--overwrite")
    assert Path("m.stan").read_text().strip() == centred_on(3)
    Path("data.csv").write_text("x,y\n1,2\n")
    with pytest.raises(StanError, match="not a Stan program"):
        notebook(f"%%stan m --save data.csv --overwrite\n{centred_on(3)}")
    assert Path("data.csv").read_text() == "x,y\n1,2\n"


def test_a_variable_names_the_file_and_the_folder(notebook):
    Path("lib").mkdir()
    Path("lib/prior.stan").write_text(PRIOR.format(0))
    options = "--include-paths folder --save target"
    cells = [f"%%stan m {options}\n{INCLUDING}", "%stanf target again --include-paths folder"]
    names = notebook(*cells, folder=Path("lib"), target="a b.stan")
    assert names["again"].code == Path("a b.stan").read_text()


def checkpoint(typed):
    names = {"path": "runs.jsonl", "folder": Path("out"), "moths": object(), "n": 2}
    return arguments.parse(f"--checkpoint {typed}", arguments.SBC_OPTIONS, names).options


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("path", "runs.jsonl"),
        ("'path'", "path"),
        ("folder/'a.jsonl'", "out/a.jsonl"),
        ("f'run{n}.jsonl'", "run2.jsonl"),
        ("moths.jsonl", "moths.jsonl"),
        ("folder/moths.jsonl", "folder/moths.jsonl"),
    ],
)
def test_a_checkpoint_is_a_variable_or_a_name(typed, meant):
    assert Path(checkpoint(typed)["checkpoint"]) == Path(meant)


@pytest.mark.parametrize(
    ("typed", "message"),
    [("moths", 'write "moths" in quotes'), ("$path", r"no \$"), ("{path}", "braces")],
)
def test_a_checkpoint_that_could_be_either_is_refused(typed, message):
    with pytest.raises(StanError, match=message):
        checkpoint(typed)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("%%stan", "%%stan --pedantc"),
        ("%%stan q", "%%stan --pedantc q"),
        ("%%stan q", "%stanf a q -x"),
    ],
)
def test_a_mistyped_option_leaves_no_old_model_to_run(notebook, good, bad):
    with pytest.raises(StanError):
        notebook(f"{good}\n{centred_on(0)}", f"{bad}\n{centred_on(50) * bad.startswith('%%')}")
    with pytest.raises(StanError, match="did not compile"):
        notebook("%stan_sample")


def test_a_name_that_is_refused_removes_no_other_model(notebook):
    with pytest.raises(StanError, match="cannot name a model"):
        notebook(f"%%stan m\n{centred_on(0)}", f"%%stan m-2\n{centred_on(1)}")
    assert "normal(0, 1)" in notebook()["m"].code
