"""A cell that a report writes fits the data that the report's fit had, or is not written."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import stanmagic
from stanmagic import StanError
from stanmagic.fingerprints import file_fingerprint, fingerprint
from stanmagic.notebook.locating import AfterCell, ShownFit
from stanmagic.reports.checks_tab import MEND
from stanmagic.reports.priors_tab import priors_tabs

QUICK = "--quiet --chains 1 --iter-warmup 100 --iter-sampling 50"
IN_PYTHON = "quiet=True, chains=1, iter_warmup=100, iter_sampling=50"
SAMPLE = f"%stan_sample m {{}} {QUICK}".format
LOOP = f"""fits = {{}}
for site in df.site.unique():
    part = df[df.site == site]
    fits[site] = {SAMPLE("part")}"""


def table():
    y = np.arange(12.0)
    return pd.DataFrame({"site": np.repeat(["up", "far down"], 6), "group": [*"ab"] * 6, "y": y})


@pytest.fixture
def write(notebook, model):
    """Run a cell that shows the fit `shown`, and any later cells. Then press the button."""

    def press(cell, shown, *later):
        given = {"df": table(), "m": model("group_means"), "stanmagic": stanmagic, "np": np}
        show = f"_fit = {shown}\n_shown = _show(_fit)"
        names = notebook(f"{cell}\n{show}", *later, _show=ShownFit, **given)
        tuning = priors_tabs(names["_fit"], 0.9)[0].views[0].tuning
        values = [0.5 if each.label == "sd" else each.value for each in tuning.sliders]
        return names["_fit"], tuning.cells(values, names["_shown"].whereabouts())

    return press


@pytest.mark.parametrize(
    ("cell", "shown", "later", "start"),
    [
        (f"fit = {SAMPLE('df')}", "fit", "", "fit_tuned = %stan_sample m_tuned df "),
        (f"fit = {SAMPLE('df y=np.log1p(y)')}", "fit", "m = 0", "m_tuned df y=np.log1p(y) "),
        (LOOP, "fits['up']", "", "fits_up_tuned = %stan_sample m_up_tuned fits['up'].data "),
        (LOOP, "fits['far down']", "", "m_tuned part "),
        (LOOP, "fits['far down']", "del part", "fits['far down'].data "),
        (LOOP, "fits['up']", "part = df[:6]", "fits['up'].data "),  # Not so from the top.
        (
            f"def f(df):\n  made = {SAMPLE('df')}\n  return made\nfit = f(df[:4])",
            "fit",
            "",
            "fit.data",
        ),
        (f"fits = [m.sample(df[:n], {IN_PYTHON}) for n in (4, 8)]", "fits[0]", "", "fits[0].data"),
        (f"fit = {SAMPLE('df')}", "fit", "df.loc[0, 'y'] = 99", "fit.data"),
        (f"fit = {SAMPLE('df.sample(6)')} --inits 0.1", "fit", "", "fit.data"),
        (f"def head(): return df[:n]\nn = 4\nfit = {SAMPLE('head()')}", "fit", "n = 8", "fit.data"),
        (f"y, group = df.y, df.group\nfit = {SAMPLE('')}\ny = -y", "fit", "", "fit.data"),
        (f"class cfg: n = 4\nfit = {SAMPLE('df[:cfg.n]')}\ncfg.n = 8", "fit", "", "fit.data"),
        (
            f"import pandas as pd\nf = 'a.txt'\ndf.to_csv(f)\nfit = {SAMPLE('pd.read_csv(f)')}",
            "fit",
            "df[:4].to_csv(f)",
            "fit.data",
        ),
        (
            "from pathlib import Path\nfiles = {'a': 'd.json'}\n"
            """Path('d.json').write_text('{"y": [1, 2], "group": [1, 2]}')\n"""
            f"fit = m.sample(files['a'], {IN_PYTHON})",
            "fit",
            """Path('d.json').write_text('{"y": [10, 20], "group": [1, 2]}')""",
            "fit.data",
        ),
        (
            f"import polars as pl\nlazy = pl.from_pandas(df).lazy()\nfit = {SAMPLE('lazy')}",
            "fit",
            "",
            "fit.data",
        ),
        (f"fit = {SAMPLE('df')}", "fit", "%config StanMagics.thin = 2", "--thin 1"),
        (f"fit = m.sample(df, omit='zero', {IN_PYTHON})\ndel df", "fit", "", "(fit.data, "),
        (f"run = {SAMPLE('df --background')}\ndel df", "run.wait()", "", "run.wait().data"),
        (
            f"m.sample(df, {IN_PYTHON}).save('a.nc')\nfit = stanmagic.load('a.nc')",
            "fit",
            "",
            "fit.data",
        ),
    ],
)
def test_the_cells_fit_the_same_data(write, notebook, cell, shown, later, start):
    fit, cells = write(cell, shown, later)
    assert start in cells.texts[1]
    tuned = notebook(cells.texts[0], cells.texts[1], "")[cells.fit_name]
    assert "normal(0, 0.5)" in tuned.model.code and tuned.settings == fit.settings
    np.testing.assert_equal(tuned.data.values, fit.data.values)
    assert list(tuned.summary().index) == list(fit.summary().index)


def test_a_fit_that_no_cell_can_reach_is_refused(write, notebook):
    loop = f"for n in (4, 8):\n  fit = {SAMPLE('df[:n]')}\n  if n == 4: _first = fit"
    with pytest.raises(StanError, match=r"n is no longer what .* fits\[name\] = \.\.\. in a loop"):
        write(loop, "_first")
    with pytest.raises(StanError, match="Give the fit a name that nothing else takes"):
        write(f"fit = {SAMPLE('df')}", "fit", "df = df[:4]", "fit = 0")


def test_mending_a_fit_of_a_loop_mends_that_fit(notebook, model, schools):
    loop = "fits = []\nfor data in (a, b):\n  fits.append(m.sample(data, seed=1, quiet=True))"
    other = schools | {"y": [0] * 8}
    given = {"m": model("groups_centred"), "a": schools, "b": other, "show": ShownFit}
    names = notebook(f"{loop}\nshown = show(fits[0])", **given)
    mend = names["fits"][0].report().actions[MEND]
    cells = mend(lambda _: None, names["shown"].whereabouts())
    assert cells.texts == ["fits_0_mended = fits[0].mend()\nfits_0_mended"]
    notebook("fits.clear()")
    with pytest.raises(StanError, match="data is no longer"):
        mend(pytest.fail, names["shown"].whereabouts())


@pytest.mark.once
def test_a_formula_is_written_again_only_for_the_same_rows(write):
    cell = f"df['x'] = df.y % 5\nfit = %stan_glm y ~ x --data df {QUICK}"
    _, cells = write(cell, "fit", "x = df['residual'] = 0")
    assert cells.texts[0].startswith("fit_tuned = %stan_glm y ~ x --data df ")
    with pytest.raises(StanError, match=r"df is no longer .*formula:\n.*--prior b\[x\]=normal"):
        write(cell, "fit", "df = df[:8]")


@pytest.mark.parametrize(
    "make",
    [
        table,
        lambda: table().set_axis(pd.date_range("2020", periods=12)),
        lambda: pl.DataFrame(table().to_dict("list")),
    ],
)
def test_a_fingerprint_follows_the_values(make):
    frame = make()
    before = fingerprint(frame)
    frame.describe(), repr(frame)
    assert before and fingerprint(frame) == before == fingerprint(make())
    assert fingerprint(frame[1:]) != before and fingerprint(n for n in frame) is None


def test_a_file_that_is_written_again_has_another_fingerprint(tmp_path):
    (path := tmp_path / "data.csv").write_text("y\n1\n")
    before = file_fingerprint(path)
    assert file_fingerprint(path) == before
    path.write_text("y\n1\n2\n")
    assert file_fingerprint(path) != before


def test_a_model_whose_file_is_edited_has_another_fingerprint(tmp_path, program):
    (path := tmp_path / "m.stan").write_text(program("group_means"))
    before = fingerprint(model := stanmagic.Model.from_file(path))
    assert before and fingerprint(model) == before
    path.write_text(program("group_means").replace("normal(0, 10)", "normal(0, 1)"))
    assert fingerprint(model) != before


def test_a_background_run_is_judged_as_its_own_cell_left_things(notebook, model):
    given = {"df": table(), "m": model("group_means"), "AfterCell": AfterCell}
    start = f"part = df[:4]\nfit = {SAMPLE('part --background')}\npart = df[4:]"
    cell = f"{start}\nafter = AfterCell(fit, fit.wait().run.origin.command)"
    names = notebook(cell, "part = df[:4]\nfit = fit.wait()", **given)
    where = ShownFit(names["fit"], names["after"]).whereabouts()
    assert where.changed == {"part"} and where.holders == ()
