"""Tab on the magics' lines, asked of a real IPython shell as a kernel would ask."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from IPython import get_ipython
from IPython.core.completer import provisionalcompleter, rectify_completions

from stanmagic import Model
from stanmagic.notebook import arguments, completion
from stanmagic.options import RUN

RADON = """data { int N; vector[N] x; vector[N] y; }
parameters { real alpha; } generated quantities { real y_rep; }"""
COLUMNS = {"activity": [1.0], "floor": [0], "soil type": ["clay"], "class": [1]}
COLUMN_NAMES = ["activity", "floor", "`soil type`", "`class`"]


@pytest.fixture
def tab(notebook, monkeypatch, tmp_path):
    """The cell as it would be after each completion. The cursor is at ‸ or else at the end."""
    monkeypatch.setattr(Model, "start_build", lambda self: None)
    monkeypatch.setattr("stanmagic.notebook.cell_progress.follow_in_background", lambda build: None)
    for folder in ("models/inner", "my notes"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "models/intercept.stan").touch()
    notebook(
        f"%%stan radon\n{RADON}",
        "%%stan coin\ndata { int heads; }",
        df=pd.DataFrame(COLUMNS | {7: [1]}),
        polar=pl.DataFrame(COLUMNS),
        arrow=pa.table(COLUMNS),
        radius=2.5,
    )

    def complete(cell):
        before, _, after = cell.partition("‸")
        with provisionalcompleter():
            found = get_ipython().Completer.completions(before + after, len(before))
            found = list(rectify_completions(before + after, found))
        return [before[: each.start] + each.text for each in found]

    return complete


@pytest.mark.parametrize(
    ("before", "typed", "expected"),
    [
        ("%stan_sample ", "ra", ["radon"]),
        ("x = 1\nif x:\n    fits['a'] = %stan_sample ", "ra", ["radon"]),
        ("%stan_sample radon ", "d", ["df"]),
        ("%stan_sample radon df ", "y", ["y="]),
        ("%stan_sample df ", "h", ["heads="]),
        ("%stan_sample --seed 1 radon \\\n  df ", "x", ["x="]),
        ("%stan_sample radon df ", "--iter_s", ["--iter-sampling"]),
        ("%stan_sample radon df y=floor ", "--ad", ["--adapt-delta"]),
        ("%stan_sample radon df --preset ", "", ["quick", "balanced", "full"]),
        ("%stan_sample radon df --method=", "pa", ["pathfinder"]),
        ("%stan_sample radon df --quiet ", "x", ["x="]),
        ("%stan_sample radon df y=", "", COLUMN_NAMES),
        ("%stan_sample radon polar y = ", "", COLUMN_NAMES),
        ("%stan_sample radon arrow --levels floor, ", "", COLUMN_NAMES),
        ("%stan_sample radon df[df.floor > 0] --groups ", "fl", ["floor"]),
        ("%stan_sample radon df y=np.log(0.1 + ", "act", ["activity"]),
        ("%stan_sample radon df y=1-", "act", ["activity"]),
        ("%stan_sample radon df x=floor,", "so", ["`soil type`"]),
        ("%stan_sample radon df x=", "`soil t", ["`soil type`"]),
        ("%stan_sample radon df x=floor * ", "radi", ["radius"]),
        ("%stan_sample radon df --omit ", "", ["alpha", "y_rep"]),
        ("%stan_sample radon df --allow-nonfinite ", "", ["N", "x", "y"]),
        ("%%stan radon ", "--pe", ["--pedantic"]),
        ("%stan_compare a b ", "--po", ["--posterior"]),
        ("%stan_glm y ~ x + (1 | g) --preset ", "q", ["quick"]),
        ("%stan_glm y ~ x --data ", "po", ["polar"]),
        ("%stan_sample radon --data=df y=", "", COLUMN_NAMES),
        ("%stanf ", "models/in", ["models/inner/", "models/intercept.stan"]),
        ("%stanf 'my ", "no", ["notes/"]),
        ("%%stan m --include-paths a,", "mod", ["models/"]),
        ("%stan_sbc radon coin --checkpoint ", "mod", ["models/"]),
    ],
)
def test_completions(tab, before, typed, expected):
    assert tab(before + typed) == [before + each for each in expected]


def test_what_is_most_likely_comes_first_and_nothing_is_offered_twice(tab):
    def offered(line):
        return [each.removeprefix(line) for each in tab(line)]

    assert offered("%stan_sample ")[:5] == ["radon", "coin", "df", "polar", "arrow"]
    assert offered("%stan_sample radon df x=floor ")[:4] == ["N=", "y=", "polar", "arrow"]
    assert offered("%stan_sample radon ")[-1] == "--quiet"


def test_text_after_the_cursor_is_left_alone(tab):
    assert tab("%stan_sample ra‸ df\nprint(1)") == ["%stan_sample radon"]


def test_python_is_still_completed_where_it_is_python(tab):
    assert "radius" in tab("radi")
    line = "%stan_sample radon df y=radius."
    assert line + "real" in tab(line + "rea")
    assert not any(each.endswith("y=") for each in tab("# %stan_sample radon df y"))


def test_python_names_are_kept_out_of_a_stan_program(tab):
    cell = "%%stan m\nmodel {\n  ra"
    assert tab(cell) == [cell]


def test_nothing_is_run_and_nothing_is_raised(tab, notebook, capsys):
    touched = []

    class Touchy:
        def __getattr__(self, name):
            touched.append(name)
            raise RuntimeError

    notebook(touchy=Touchy(), load=lambda: touched.append("called"))
    assert tab("%stan_sample radon load() touchy x") == ["%stan_sample radon load() touchy x="]
    assert touched == []
    capsys.readouterr()
    line = """%stan_sample radon df) y=`a b`+{"'": [1 --levels= # é"""
    for end in range(len("%stan_sample "), len(line)):
        tab(line[:end])
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("%stan_sample radon df --iter-s", ["--iter-sampling"]),
        ("%stan_sample radon df y=1-act", ["1-activity"]),
        ("%stan_sample radon df x=`soil t", ["type`"]),
        ("%stanf models/int", ["models/intercept.stan"]),
        ("radi", []),
    ],
)
def test_an_ipython_with_the_older_matchers(tab, notebook, monkeypatch, line, expected):
    """Such as Colab's, whose matchers replace whatever follows the last space or =."""
    shell = get_ipython()
    monkeypatch.delattr("IPython.core.completer.CompletionContext", raising=False)
    models = shell.magics_manager.registry["StanMagics"].models
    completion.install(shell.Completer, models, shell.user_ns)
    shell.Completer.text_until_cursor = line
    assert shell.Completer.magic_arg_matchers[-1](line) == expected


def test_a_new_magic_needs_only_its_options(tab, monkeypatch):
    monkeypatch.setitem(completion.OPTIONS, "stan_new", arguments.kinds(RUN) | {"n_sims": "value"})
    assert tab("%stan_new radon --n") == ["%stan_new radon --n-sims"]
