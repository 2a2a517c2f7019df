import json

import pytest

import stanmagic
from stanmagic import StanError

OLD = """# the way it was written in 2015
data { int J; real y[J]; real sigma[J]; }
parameters { real mu; }
transformed parameters { real size; size <- fabs(mu); }
model {
  increment_log_prob(normal_log(y, mu, sigma));
}
generated quantities { real below; below <- normal_cdf(0, mu, 1); }
"""


@pytest.fixture
def schools_cell(program):
    return "%%stan schools\n" + program("groups_centred")


def test_old_syntax_runs_and_the_upgrade_is_shown(notebook, schools, capsys):
    fit = notebook("%%stan\n" + OLD, "fit = %stan_sample --seed 1", **schools)["fit"]
    shown = capsys.readouterr().out
    assert "array[J] real y;" in shown and "line 7" in shown and "normal_lpdf" in shown
    weights = [1 / sigma**2 for sigma in schools["sigma"]]
    exact = sum(w * y for w, y in zip(weights, schools["y"], strict=True)) / sum(weights)
    assert float(fit["mu"].mean()) == pytest.approx(exact, abs=0.4)


@pytest.mark.parametrize("prefix", ["", "fit = "])
def test_the_report_is_shown_once(notebook, schools_cell, schools, capsys, prefix, tmp_path):
    notebook(schools_cell, f"{prefix}%stan_sample schools data --seed 1", data=schools)
    shown = capsys.readouterr().out
    assert shown.count("Do not trust") == 1
    named = "" if prefix else "fit = %stan_sample schools data --seed 1\n"
    assert f"as it is.\n{named}mended = fit.mend()\n" in shown
    assert list(tmp_path.iterdir()) == []


def test_quiet_still_tells_of_a_failed_fit(notebook, schools_cell, schools, capsys):
    notebook(schools_cell, **schools)
    capsys.readouterr()
    notebook("fit = %stan_sample --quiet --seed 1")
    (said,) = capsys.readouterr().out.splitlines()
    assert said.startswith("Do not trust") and said.endswith("%stan_sample --quiet --seed 1")
    notebook("fit")
    assert "theta[8]" in capsys.readouterr().out


def test_text_on_the_line_reaches_the_binder_as_typed(notebook, program, plots_of_land):
    frame = plots_of_land.rename(columns={"y": "yield in $ {net}"})
    line = "fit = %stan_sample m df y=`yield in $ {net}` * k --preset quick"
    fit = notebook("%%stan m\n" + program("group_means"), line, df=frame, k=2, net=0)["fit"]
    assert list(fit.data.values["y"]) == list(2 * plots_of_land.y)


def test_a_named_source_keeps_stale_variables_out(notebook, schools_cell, schools):
    with pytest.raises(stanmagic.DataError, match="sigma"):
        notebook(schools_cell, "%stan_sample schools {'y': y}", **schools)


def test_files_as_model_and_source(notebook, schools_cell, schools, tmp_path, capsys):
    (tmp_path / "data.json").write_text(json.dumps(schools))
    names = notebook(
        schools_cell.replace("schools", 'schools --save "my model.stan"', 1),
        '%stanf "my model.stan" again',
        "fit = %stan_sample data.json --preset quick",
    )
    assert names["fit"].model.program is names["again"].program
    assert names["again"].code == names["schools"].code
    assert "theta ~ normal(mu, tau);" in capsys.readouterr().out


def test_config_sets_defaults_that_the_line_outranks(notebook, schools_cell, schools):
    names = notebook(
        schools_cell,
        "%config StanMagics.chains = 3\n%config StanMagics.iter_sampling = 50",
        "a = %stan_sample\nb = %stan_sample --chains 1\nc = %stan_sample --preset quick",
        **schools,
    )
    assert [names[each]["mu"].shape for each in "abc"] == [(3, 50), (1, 50), (2, 300)]


@pytest.mark.parametrize(
    "edit",
    [
        "%%stan schools\nparameters { real a }",
        "%%stan schools --thread\n",
        "%stan schools\nmodel { x }",
    ],
)
@pytest.mark.parametrize("line", ["%stan_sample schools", "%stan_sample"])
def test_a_broken_edit_never_samples_the_earlier_model(notebook, schools_cell, schools, edit, line):
    notebook(schools_cell, **schools)
    with pytest.raises(StanError):
        notebook(edit + "\n//")
    with pytest.raises(StanError, match="schools did not compile"):
        notebook(line)
    assert "schools" not in notebook()


def test_errors_count_the_cells_own_lines_and_have_no_traceback(notebook, capsys):
    with pytest.raises(stanmagic.CompileError, match="line 5, column 3"):
        notebook("\n\n%%stan\nparameters {\n  “real a;\n}")
    shown = capsys.readouterr().out
    assert "CompileError" in shown and "Traceback" not in shown and ".py" not in shown


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%stan m\nparameters { real a; }", "Did you mean %%stan"),
        ("# my model\n%%stan m\nparameters { real a; }", "very first line"),
        ("%stan_sample shcools", "Did you mean schools"),
        ("%stan_sample schools dta", "Did you mean data"),
        ("%stan_sample schools data --chain 4", "Did you mean --chains"),
        ("%stan_sample schools data chains=4", "Write:\n  %stan_sample schools data --chains 4"),
        ("%%stan df\nparameters { real a; }", "already a dataframe"),
        ("%stanf nowhere.stan", "Cannot read"),
    ],
)
def test_slips_get_a_short_message(notebook, schools_cell, schools, plots_of_land, cell, message):
    with pytest.raises(StanError, match=message):
        notebook(schools_cell, cell, data=schools, df=plots_of_land)
    assert notebook()["df"] is plots_of_land


@pytest.mark.parametrize(
    "cell", ["%stan schools data", "%stan-sample schools data", "%stan schools\nprint(1)"]
)
def test_a_line_with_no_program_keeps_the_model(notebook, schools_cell, cell):
    model = notebook(schools_cell)["schools"]
    with pytest.raises(StanError, match="%stan_sample"):
        notebook(cell)
    assert notebook()["schools"] is model


def test_an_edit_cancels_the_build_that_it_supersedes(
    notebook, empty_home, children_with, wait_for
):
    notebook("%%stan m\nparameters { real first; }")
    compiler = wait_for(lambda: children_with("model.hpp"))[0]
    names = notebook("%%stan m\nparameters { real second; }")
    wait_for(lambda: not compiler.is_running(), seconds=3)
    building = names["m"].start_build()
    assert building.is_active
    building.cancel()
    building.result.exception()


@pytest.mark.once
def test_the_doctor_runs_a_real_fit(notebook, capsys):
    notebook("%stan_doctor")
    shown = capsys.readouterr().out
    assert "CmdStan   2." in shown and "Test fit  OK" in shown
