"""A run or a calibration stops with advice. With that followed, it gives the right answer."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import stanmagic
from stanmagic import StanError
from stanmagic.data.encoding import encode_rows
from stanmagic.derived.replicates import replicates
from stanmagic.regression import prepare
from stanmagic.storage import format_1

pytestmark = pytest.mark.once
TROUBLED = """data { int trouble; real y; }
parameters { real mu, free; real<lower=(trouble % 2 ? negative_infinity() : 5)> s; }
model { if (trouble != 3) { mu ~ normal(50, 1); free ~ normal(0, 5); s ~ pareto(5, 3); }
  if (trouble == 2) mu ~ uniform(40, 60);
  y ~ exponential(1); }"""


@pytest.mark.parametrize(
    ("faulty", "advice", "mended", "inits"),
    [
        ({"y": -1}, "Check that the data can occur", {}, None),
        ({"trouble": 1}, "declared with the bounds", {}, None),
        ({"trouble": 2}, "give starting values with --inits", {"trouble": 2}, {"mu": 45}),
    ],
)
def test_a_run_that_cannot_start(short, draws, faulty, advice, mended, inits):
    model, calm = stanmagic.Model(TROUBLED), {"trouble": 0, "y": 1}
    with pytest.raises(StanError, match=advice):
        model.sample(calm | faulty, **short)
    fit = model.sample(calm | mended, inits=inits, **short)
    assert [draws(fit, "mu").mean(), draws(fit, "free").std()] == approx([50, 5], abs=0.6)


def test_a_prior_for_a_parameter_that_runs_away(short, draws):
    model = stanmagic.Model(TROUBLED)
    with pytest.raises(StanError, match="Give each parameter a prior"):
        model.sample({"trouble": 3, "y": 1}, **short)
    assert draws(model.sample({"trouble": 0, "y": 1}, **short), "free").std() == approx(5, abs=0.6)


def test_nuts_where_there_is_no_peak(model, schools):
    with pytest.raises(StanError, match="sample with NUTS"):
        model("groups_centred").sample(schools, method="optimize", seed=1)
    fit = model("groups_centred").sample(schools, seed=1, quiet=True)
    y, tau = np.array(schools["y"]), np.linspace(0, 30, 3000)[:, None]
    variance = np.square(schools["sigma"]) + tau**2
    precision, total = (1 / variance).sum(axis=1) + 1 / 25, (y / variance).sum(axis=1)
    logs = (np.log(variance) + y**2 / variance).sum(axis=1) + np.log(precision)
    weights = np.exp(-0.5 * (logs - total**2 / precision + tau[:, 0] ** 2 / 25))
    assert float(fit["mu"].mean()) == approx(np.average(total / precision, weights=weights), abs=1)


def generate(rng):
    alpha = rng.normal(0, 10, 2)
    return {"alpha": alpha, "y": rng.normal(np.tile(alpha, 2))}


def gap(values):
    return values["alpha"][0] - values["alpha"][1]


DESIGN = {"group": [*"abab"]}
OWN_RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def calibrate(model):
    def run(generator=generate, design=DESIGN, **options):
        brief = {"chains": 1, "iter_warmup": 100, "iter_sampling": 200, "n_sims": 4, "seed": 1}
        options = brief | {"workers": 1, "quiet": True} | options
        return stanmagic.sbc(model("group_means"), generator, design, **options)

    return run


def assert_right(result):
    """Each group has two rows, so its posterior sd is known."""
    table = result.table.query("parameter == 'alpha[a]'")
    assert len(table) == 4 and not result.failures and abs(table.z_score).max() < 4
    assert table["sd"].mean() == approx(2.01**-0.5, rel=0.15)


@pytest.fixture(scope="module")
def followed(calibrate):
    return calibrate(quantities={"gap": gap})


@pytest.mark.parametrize(
    ("faulty", "advice"),
    [
        ({"generator": lambda rng: generate(OWN_RNG)}, "Draw with the rng that it is passed"),
        ({"generator": lambda rng: {"y": generate(rng)["y"], "Alpha": [0, 0]}}, "must be the same"),
        (
            {"generator": lambda rng: {"alpha": [0, 0]}, "design": DESIGN | {"y": [0] * 4}},
            "Name its simulated data as the model's data block does",
        ),
        ({"quantities": {"alpha": gap}}, "Give the quantity another name"),
        ({"method": "optimize", "chains": None}, "Use another method"),
        ({"quantities": {"gap": lambda v: np.nan}}, "Mend it, or leave it out with omit="),
    ],
)
def test_a_calibration_that_is_refused(calibrate, followed, faulty, advice):
    with pytest.raises(StanError, match=advice):
        calibrate(**faulty)
    assert_right(followed)


def test_omitting_what_has_no_rank(calibrate):
    assert_right(calibrate(quantities={"gap": lambda v: np.nan}, omit="gap"))


def test_giving_the_data_and_no_generator(model, calibrate):
    with pytest.raises(StanError, match="give no generator, and give the data as data="):
        calibrate(DESIGN)
    options = {"chains": 1, "iter_warmup": 100, "iter_sampling": 200, "workers": 1, "quiet": True}
    assert_right(stanmagic.sbc(model("group_means"), data=DESIGN, n_sims=4, seed=1, **options))


def test_a_checkpoint_of_another_study(calibrate, tmp_path):
    path = tmp_path / "study.jsonl"
    calibrate(checkpoint=path, n_sims=2)
    with pytest.raises(StanError, match="Undo the change to add to it, or name a new checkpoint"):
        calibrate(checkpoint=path, seed=2)
    assert stanmagic.Calibration.load(path).n_ranked == 2
    assert_right(calibrate(checkpoint=path))
    assert_right(calibrate(checkpoint=tmp_path / "new.jsonl", seed=2))


def test_naming_calibrations(followed):
    with pytest.raises(StanError, match="Name each result"):
        stanmagic.compare_calibrations([followed, followed])
    assert list(stanmagic.compare_calibrations({"a": followed, "b": followed}).index) == ["a", "b"]


def test_saving_over_another_file(healthy_fit, tmp_path):
    path = tmp_path / "notes.nc"
    path.write_text("Mine.")
    with pytest.raises(StanError, match=r"under another name, ending in .nc, or delete that file"):
        healthy_fit.save(path)
    other = healthy_fit.save(tmp_path / "fit.nc")
    path.unlink()
    for saved in (other, healthy_fit.save(path)):
        assert stanmagic.load(saved)["alpha"].equals(healthy_fit["alpha"])


def test_a_program_in_a_file(program, tmp_path):
    path, code = tmp_path / "model.stan", "// Größe\n" + program("group_means")
    path.write_text(code, encoding="latin-1")
    with pytest.raises(StanError, match=r"use Model.from_file"):
        stanmagic.Model(path)
    with pytest.raises(StanError, match="Save it again as UTF-8"):
        stanmagic.Model.from_file(path)
    path.write_text(code, encoding="utf-8")
    assert stanmagic.Model.from_file(path).code.strip() == code.strip()


def test_the_order_and_the_kind_of_a_calibrations_arguments(model, calibrate):
    fitted, generator = model("group_means"), model("group_means_prior")
    with pytest.raises(StanError, match="The model to calibrate comes first"):
        stanmagic.sbc(generate, fitted, DESIGN)
    with pytest.raises(StanError, match="The model comes first, then the generator"):
        stanmagic.sbc(generator, fitted, DESIGN)
    with pytest.raises(StanError, match="with _rng functions, in generated quantities"):
        calibrate(fitted)
    assert_right(calibrate(generate))
    assert_right(calibrate(generator))


def test_nuts_to_test_the_program_alone(calibrate):
    rough = calibrate(method="laplace", chains=None, iter_warmup=None, iter_sampling=None)
    assert "Use NUTS to test the program alone" in " ".join(rough.notes)
    result = calibrate(method="nuts")
    assert not result.notes
    assert_right(result)


def test_a_generator_that_simulates_only_some_of_the_data(calibrate):
    def in_part(rng):
        return {"alpha": rng.normal(0, 10, 2), "N": 4}

    partly = calibrate(in_part, DESIGN | {"y": [0.0] * 4})
    assert "Make the generator simulate it: y." in " ".join(partly.notes)
    result = calibrate(lambda rng: generate(rng) | {"N": 4})
    assert not result.notes
    assert_right(result)


def test_running_an_old_checkpoint_again(calibrate, model, tmp_path):
    saved, path = Path(__file__).parents[1] / "saved" / "calibration-1.jsonl", tmp_path / "a.jsonl"
    path.write_text("".join(saved.read_text().splitlines(keepends=True)[:3]))
    assert "Run its line again" in stanmagic.Calibration.load(path).verdict
    calibrate(model("group_means_prior"), checkpoint=path)
    assert stanmagic.Calibration.load(path).ok
    assert_right(stanmagic.Calibration.load(path))


def test_a_program_below_the_magic(notebook, program):
    with pytest.raises(StanError, match="put the program on the lines below"):
        notebook("%%stan means\n\n \n")
    means = notebook(f"%%stan means\n{program('group_means')}")["means"]
    fit = means.sample(DESIGN | {"y": [1, 5, 1, 5]}, seed=1, quiet=True)
    assert fit["alpha"].mean(["chain", "draw"]).values == approx([1, 5], abs=0.1)


def test_adding_a_replicate(shapes_fit, shapes_data, program):
    with pytest.raises(StanError, match="Add one to generated quantities, named after the outcome"):
        shapes_fit.plot.ppc()
    code = (
        program("shapes").rstrip().removesuffix("}") + "array[N] real x_rep = normal_rng(x, 1); }"
    )
    fit = stanmagic.Model(code).sample(shapes_data, seed=1)
    found = replicates(fit.samples)
    assert list(found.observed) == shapes_data["x"]
    assert found.draws.mean(axis=0) == approx(shapes_data["x"], abs=0.15)
    assert "check of x:" in fit.plot.ppc().title


def test_fitting_an_old_formula_again(monkeypatch):
    """An old file's columns are made again on loading. Here they come out otherwise."""
    folder = Path(__file__).parents[1] / "saved"
    expected = json.loads((folder / "new-rows.json").read_text())
    rows, read = [pd.DataFrame(expected["rows"])], format_1.read
    with monkeypatch.context() as patch:
        patch.setattr(format_1, "read", lambda *a: replace(read(*a), data=read(*a).data + 1))
        old = stanmagic.load(folder / "binomial-1.nc")
    with pytest.raises(StanError, match="so fit it again"):
        encode_rows(old.model.program, old.data, rows, {}, ["y"])
    df = pd.DataFrame({each.name: each.series() for each in old.data.encoder.columns})
    model, fitted = prepare(old.data.encoder.formula.text, df, "binomial")[:2]
    again = encode_rows(model.program, fitted, rows, {}, ["y"]).data.values
    assert again["X"] == approx(np.array(expected["binomial-1"]["X"]))
