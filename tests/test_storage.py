import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pytest import approx
from scipy import special

import stanmagic
from stanmagic.data.encoding import encode_rows
from stanmagic.priors.prior_numbers import prior_numbers
from stanmagic.storage import fit_file

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("name", ["healthy_fit", "funnel_fit", "shapes_fit"])
def test_a_saved_fit_comes_back_whole(request, name, tmp_path):
    fit = replace(request.getfixturevalue(name), omit=("none", re.compile("NOTHING", re.I)))
    back = stanmagic.load(fit.save(tmp_path / "Mon Cours é.nc"))
    assert back.idata.identical(fit.idata)
    assert back.summary().equals(fit.summary())
    np.testing.assert_equal(back.data.values, fit.data.values)
    assert replace(back.data, values={}) == replace(fit.data, values={})
    assert (back.settings, back.log, back.omit) == (fit.settings, fit.log, fit.omit)
    assert back.model.program == fit.model.program
    assert repr(back) == repr(fit)
    assert [path.name for path in tmp_path.iterdir()] == ["Mon Cours é.nc"]


def test_format_1_opens_with_no_cmdstan(tmp_path):
    code = (
        "import stanmagic, sys; fit = stanmagic.load(sys.argv[1]);"
        "print(fit.seed, fit['alpha'].shape, fit.data.labels, fit.data.values['y'].tolist(),"
        " round(fit.summary().loc['alpha[east]', 'mean']), fit.checks['finite'].status,"
        " 'normal(0, 10)' in fit.model.code)"
    )
    env = os.environ | {
        "STANMAGIC_HOME": str(tmp_path),
        "STANMAGIC_AUTO_INSTALL": "0",
        "CMDSTAN": "",
    }
    said = subprocess.check_output([sys.executable, "-c", code, SAVED / "format-1.nc"], env=env)
    expected = "7 (2, 20, 2) {'J': ['east', 'west']} [3.0, -4.0, 3.5] 3 pass True"
    assert said.decode().strip() == expected
    assert list(tmp_path.iterdir()) == []


def test_arviz_opens_it(healthy_fit, tmp_path):
    path = healthy_fit.save(tmp_path / "fit.nc")
    code = (
        "import arviz, sys; print(arviz.summary(arviz.from_netcdf(sys.argv[1]), var_names='alpha'))"
    )
    assert "alpha[north]" in subprocess.check_output([sys.executable, "-c", code, path], text=True)


def test_damaged_newer_and_foreign_files_are_explained(healthy_fit, tmp_path):
    path = healthy_fit.save(tmp_path / "fit.nc")
    for content in [path.read_bytes()[:-5000], b"", b"a,b\n1,2\n"]:
        (tmp_path / "bad.nc").write_bytes(content)
        with pytest.raises(stanmagic.StanError, match="cut short"):
            stanmagic.load(tmp_path / "bad.nc")
    with h5netcdf.File(path, "a") as file:
        file.attrs["stanmagic_format"] = fit_file.FORMAT_VERSION + 1
    with pytest.raises(stanmagic.StanError, match="newer stanmagic"):
        stanmagic.load(path)
    healthy_fit.idata.to_netcdf(tmp_path / "plain.nc", engine="h5netcdf")
    with pytest.raises(stanmagic.StanError, match="not saved by stanmagic"):
        stanmagic.load(tmp_path / "plain.nc")


def test_a_full_disk_costs_neither_the_kernel_nor_the_fit_nor_the_earlier_file(
    healthy_fit, tmp_path
):
    path = healthy_fit.save(tmp_path / "fit.nc")
    before = path.read_bytes()
    code = """import gc, resource, sys, stanmagic
fit = stanmagic.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    fit.save(sys.argv[1])
except stanmagic.StanError as error:
    print(error)
gc.collect()
print(fit["alpha"].shape)"""
    said = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert "could not be saved" in said and "(4, 1000, 3)" in said
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_cache_that_cannot_be_written_does_not_cost_the_fit(model, plots_of_land, monkeypatch):
    def fill_the_disk(_):
        raise OSError(28, "No space left on device")

    model("group_means").build()
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    frame = plots_of_land.assign(y=np.random.default_rng().normal(size=30))
    fit = model("group_means").sample(frame, cache=True, preset="quick")
    assert fit["alpha"].shape == (2, 300, 3) and "No space left" in fit.data.notes[-1]


@pytest.mark.parametrize("ids", [[10**19 + 1, 10**20, 10**20 + 1], [-1, 2**63, 2**63 + 1]])
def test_long_identifiers_and_blank_times_in_the_index_are_saved(model, tmp_path, ids):
    times = pd.to_datetime(["2020-01-01", None, "2020-01-03"])
    frame = pd.DataFrame({"group": np.array(ids, object), "y": [1.0, 2, 3]}, index=times)
    fit = model("group_means").sample(frame, groups="group", preset="quick")
    back = stanmagic.load(fit.save(tmp_path / "fit.nc"))
    assert back.idata.identical(fit.idata) and back["alpha"]["J"].values.tolist() == ids
    assert back.data.rows["N"] == ["2020-01-01", "NaT", "2020-01-03"]
    assert f"alpha[{ids[-1]}]" in back.summary().index


@pytest.mark.parametrize(
    "name", ["formula-1", "splines-1", "binomial-1", "expressions-1", "formula-2"]
)
def test_kept_files_code_new_rows_as_their_own_release_did(name, tmp_path):
    """Each was written by the first release with its format. Never write them again."""
    expected = json.loads((SAVED / "new-rows.json").read_text())
    kept = stanmagic.load(SAVED / f"{name}.nc")
    for fit in (kept, stanmagic.load(kept.save(tmp_path / "again.nc"))):
        new = [pd.DataFrame(expected["rows"])]
        values = encode_rows(fit.model.program, fit.data, new, {}, ["y"]).data.values
        for variable, wanted in expected[name].items():
            np.testing.assert_allclose(values[variable], wanted, atol=1e-9)
        assert fit.idata.identical(kept.idata) and fit.priors == kept.priors


def test_a_kept_format_3_file_has_its_derived_draws_and_its_index(tmp_path):
    kept = stanmagic.load(SAVED / "derived-3.nc")
    for fit in (kept, stanmagic.load(kept.save(tmp_path / "again.nc"))):
        assert float(fit["y_rep"].sum()) == approx(2154.0079)
        assert fit.loo().elpd == approx(-0.741, abs=0.05)
        assert fit.loo().pointwise.index.equals(pd.period_range("2020-01", periods=6, freq="M"))
        assert "sigma" in fit.idata["log_prior"] and fit.idata.identical(kept.idata)


def test_a_kept_format_4_file_has_the_model_of_its_formula(tmp_path):
    kept = stanmagic.load(SAVED / "formula-4.nc")
    again = fit_file.write(kept, kept.export.current(), tmp_path / "again.nc")
    new = [pd.DataFrame({"x": [0.5], "stage": [2], "site": [1], "c": "left", "w": 2})]
    for fit in (kept, stanmagic.load(again)):
        assert fit.model.regression.response.is_censored and fit.tunings[0].position
        assert fit.priors["sd_site[Intercept]"] == "uniform(0.05, 2)"
        assert fit.coef("site")["mean"].sum() == approx(-2.39169238)
        values = encode_rows(fit.model.program, fit.data, new, {}, ["y"]).data.values
        assert values["steps_stage"].tolist() == [[1, 1, 0]] and values["cens"].tolist() == [-1]
        assert (values["curves"] ** 2).sum() == approx(1.27683313)


def test_a_kept_format_5_file_has_its_long_table_and_its_imputed_values():
    fit = stanmagic.load(SAVED / "long-table-5.nc")
    assert fit["dose_imputed[b]"].mean().item() == approx(1.916018, abs=1e-6)
    assert fit["y_imputed[a/4]"].mean().item() == approx(3.292751, abs=1e-6)
    expected = fit.expected(var_name="y").to_frame()["mean"]
    assert list(expected.index) == [108, 103, 101, 107, 100, 105, 104, 106]
    assert expected[108] == approx((3 * fit["a"] + 4 * fit["b"]).mean().item())
    assert expected[103] == approx((fit["dose_imputed[b]"] * fit["a"] + fit["b"]).mean().item())


def test_a_kept_format_5_file_has_its_ragged_rows_in_the_users_order():
    fit = stanmagic.load(SAVED / "ragged-5.nc")
    assert fit.data.values["n"].tolist() == [2, 3, 3]
    elpd = fit.loo().pointwise
    assert list(elpd.index) == [108, 103, 101, 107, 100, 105, 104, 106]
    assert elpd[105] == approx(-4.160968, abs=1e-5)


@pytest.mark.parametrize("file", ["formula-1.nc", "formula-2.nc"])
def test_an_older_formula_gets_its_groups_and_the_places_of_its_priors(file):
    fit = stanmagic.load(SAVED / file)
    effects = fit["r_site"].mean(("chain", "draw")).values.ravel()
    assert fit.coef("site")["mean"].values[2:] - effects[2:] == approx(
        np.tile(fit.coef("site")["mean"].values[:2] - effects[:2], len(effects) // 2 - 1)
    )
    numbers = prior_numbers(fit)
    assert {number.subject for number in numbers} | {"Intercept"} == set(fit.priors)
    for number in numbers:
        name, index = number.entry or (None, None)
        assert number.value == (fit.data.values[name][index] if name else float(number.node.text))


def test_a_format_1_formula_predicts_from_its_own_program():
    fit = stanmagic.load(SAVED / "binomial-1.nc")
    new = pd.DataFrame({"x": [4.0], "kind": ["b"], "tries": [1_000_000]})
    chance = special.expit(fit["Intercept"] + fit["b"].values @ [4, 1])
    assert fit.predict(new)["y_rep"].values[..., 0] / 1e6 == approx(chance.values, abs=0.003)


def test_the_fit_cache_notices_every_change(program, plots_of_land):
    frame = plots_of_land.assign(y=np.random.default_rng().normal(size=30))  # Never seen before.

    text = program("group_means")

    def sample(data=frame, code=text, **options):
        return stanmagic.Model(code).sample(data, cache=True, preset="quick", **options)

    first, again = sample(), sample()
    assert (first.from_cache, again.from_cache, again.seed) == (False, True, first.seed)
    assert again.idata.identical(first.idata)
    for changed in [
        sample(frame.assign(y=frame.y + 1e-9 * (frame.index == 100))),
        sample(frame.replace("north", "northern")),
        sample(code=text.replace("normal(0, 10)", "normal(0, 9)")),
        sample(seed=3),
        sample(adapt_delta=0.9),
    ]:
        assert not changed.from_cache


def test_save_replaces_only_a_saved_fit(healthy_fit, tmp_path):
    (tmp_path / "data.csv").write_text("x,y\n1,2\n")
    healthy_fit.idata.to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    for path in tmp_path.iterdir():
        before = path.read_bytes()
        with pytest.raises(stanmagic.StanError, match="is not a saved fit"):
            healthy_fit.save(path)
        assert path.read_bytes() == before
    whole = healthy_fit.save(tmp_path / "fit.nc").read_bytes()
    for earlier in (whole, whole[:-5000], (SAVED / "format-1.nc").read_bytes(), b""):
        (tmp_path / "fit.nc").write_bytes(earlier)
        assert stanmagic.load(healthy_fit.save(tmp_path / "fit.nc")).seed == healthy_fit.seed


@pytest.mark.parametrize("name", ["a.png", "a.pdf", "a.svg", "a.html"])
def test_a_plot_or_a_report_replaces_only_its_own_kind_of_file(healthy_fit, tmp_path, name):
    path, plot = tmp_path / name, healthy_fit.plot.intervals()
    path.write_text("x,y\n1,2\n")
    with pytest.raises(stanmagic.StanError, match="left as it is"):
        (healthy_fit.report() if name == "a.html" else plot).save(path)
    assert path.read_text() == "x,y\n1,2\n"
    path.unlink()
    assert plot.save(plot.save(path)).stat().st_size > 1000


@pytest.mark.parametrize(
    "changes", [{"included": None}, {"included": None, "include_paths": ["/"]}]
)
def test_load_reads_no_other_file(healthy_fit, tmp_path, changes):
    local = tmp_path / "local.stan"
    local.write_text("functions { }")
    with xr.open_datatree(healthy_fit.save(tmp_path / "fit.nc"), engine="h5netcdf") as opened:
        tree = opened.load()
    stored = tree["stanmagic"].to_dataset()
    document = json.loads(stored["record"].values.tobytes())
    document["program"] |= changes | {"source": f'#include "{local}"\n{healthy_fit.model.code}'}
    record = ("record_index", np.frombuffer(json.dumps(document).encode(), np.uint8))
    tree["stanmagic"] = stored.drop_vars("record").assign(record=record)
    tree.to_netcdf(tmp_path / "changed.nc", engine="h5netcdf")
    with pytest.raises(stanmagic.StanError, match="was not saved with the program"):
        stanmagic.load(tmp_path / "changed.nc")
