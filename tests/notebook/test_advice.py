"""The line that a failed fit advises is the user's own, and running it replaces that fit."""

import pytest

import stanmagic

pytestmark = pytest.mark.once


@pytest.fixture
def run(notebook, model, schools):
    notebook(m=model("groups_centred"), data=schools, options={"adapt_delta": 0.8}, fits={})
    return notebook


@pytest.mark.parametrize(
    ("cell", "advised"),
    [
        (
            "fit = %stan_sample m data --seed 1 --quiet",
            "fit = %stan_sample m data --quiet --seed 1 --adapt-delta 0.95",
        ),
        (
            "%%time\nfit = %stan_sample m data --seed 1 --quiet",
            "fit = %stan_sample m data --quiet --seed 1 --adapt-delta 0.95",
        ),
        (
            "if m:\n  fits['é'] = %stan_sample m data --quiet --seed 1\nfit = fits['é']",
            "fits['é'] = %stan_sample m data --quiet --seed 1 --adapt-delta 0.95",
        ),
        (
            "fit = m.sample(\n  data, adapt_delta=0.7, seed=1\n)",
            "fit = m.sample(data, seed=1, adapt_delta=0.95)",
        ),
        (
            "fit = m.sample(data, seed=1, **options)",
            "fit = m.sample(data, seed=1, **{**options, 'adapt_delta': 0.95})",
        ),
    ],
    ids=["magic", "timed", "nested", "python", "unpacked"],
)
def test_the_advised_line_mends_the_variable(run, cell, advised):
    assert run(cell)["fit"].checks["divergences"].rerun == advised
    assert eval(advised.partition(" = ")[0], run(advised)).settings.adapt_delta == 0.95


def test_a_call_that_is_not_ours_is_not_given_our_option(run):
    fit = run("from functools import partial\nfit = next(map(partial(m.sample, seed=1), [data]))")[
        "fit"
    ]
    assert fit.checks["divergences"].rerun == "model.sample(..., adapt_delta=0.95)"


def test_an_option_is_taken_away_and_a_saved_fit_keeps_its_line(run, tmp_path):
    fit = run("fit = m.sample(data, method='advi', seed=1)")["fit"]
    checks = stanmagic.load(fit.save(tmp_path / "fit.nc")).checks
    assert {check.rerun for check in checks.values()} == {"", "fit = m.sample(data, seed=1)"}


@pytest.mark.parametrize(
    ("cell", "ending"),
    [
        ("fit = %stan_glm y ~ x --data df --max-treedepth 1", "df --max-treedepth 10"),
        ("fit = stanmagic.glm('y ~ x', df, max_treedepth=1)", "df, max_treedepth=10)"),
    ],
)
def test_a_formula_is_advised_in_its_own_form(notebook, plots_of_land, cell, ending):
    fit = notebook(cell, stanmagic=stanmagic, df=plots_of_land.assign(x=range(30)))["fit"]
    assert fit.checks["treedepth"].rerun == cell[: cell.index("df")] + ending


def test_a_note_names_an_option_as_it_would_be_typed(run):
    names = run("a = m.sample(data, preset='quick')", "b = %stan_sample m data --preset quick")
    assert "with preset='full'" in repr(names["a"]) and "with --preset full" in repr(names["b"])


@pytest.mark.parametrize(
    ("cell", "reports"),
    [
        ("q = %stan_sample m data --quiet\nq", 1),
        ("q = %stan_sample m data\nq", 1),
        ("%stan_sample m data --quiet", 0),
    ],
)
def test_a_quiet_fit_is_shown_only_when_asked_for(run, capsys, cell, reports):
    run(cell)
    assert capsys.readouterr().out.count("Data given to Stan") == reports


def test_advice_names_the_model_that_the_line_left_out(run, program):
    cell = f"%%stan wide\n{program('groups_centred')}"
    fit = run(cell, "fit = %stan_sample data --seed 1 --quiet")["fit"]
    assert fit.checks["divergences"].rerun.startswith("fit = %stan_sample wide data ")
