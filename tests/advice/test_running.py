"""A run or a calibration stops with advice. With that followed, it gives the right answer."""

import numpy as np
import pytest
from pytest import approx

import stanmagic
from stanmagic import StanError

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
