"""What a calibration finds, on a program whose posterior is known."""

import re

import numpy as np
import pandas as pd
import pytest

import stanmagic
from stanmagic import DataError, SamplingError, StanError
from stanmagic.calibration.trial_results import RankedTrial

pytestmark = pytest.mark.once


def test_a_right_program_passes_with_the_known_posterior(right):
    table = right.table
    assert right.ok and right.miscalibrated == [] and right.failures == []
    assert list(table["parameter"].unique()) == ["alpha[a]", "alpha[b]", "gap"]
    assert right.constants == ["zero"] and len(table) == 300
    assert set(table["L"]) == {19} and set(table["rank_statistic"]) == set(range(20))
    alpha = table.query("parameter == 'alpha[a]'")
    assert alpha["sd"].mean() == pytest.approx(2.01**-0.5, rel=0.03)
    assert alpha["shrinkage"].mean() == pytest.approx(1 - 1 / 201, abs=0.002)
    assert np.allclose(alpha["z_score"], (alpha["mean"] - alpha["ground_truth"]) / alpha["sd"])
    assert np.corrcoef(alpha["z_score"], alpha["rank_statistic"])[0, 1] < -0.85
    truth = table.pivot(index="trial", columns="parameter", values="ground_truth")
    assert np.allclose(truth["gap"], truth["alpha[a]"] - truth["alpha[b]"])


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"bias": 1.5}, "too high"),
        ({"bias": -1.5}, "too low"),
        ({"noise": 6}, "too narrow"),
        ({"noise": 0.05}, "too wide"),
    ],
)
def test_a_fault_is_found_with_its_direction(calibrate, generator, fault, words):
    result = calibrate(generator(**fault), n_sims=50)
    assert result.miscalibrated == ["alpha[a]", "alpha[b]"] and not result.ok
    assert list(result.directions) == [words] and f"{words} for alpha" in result.verdict


def test_thirteen_right_quantities_raise_a_false_alarm_one_time_in_twenty():
    rng, names = np.random.default_rng(1), tuple("abcdefghijklm")

    def fails():
        figures = np.ones((60, 13, 7))
        figures[:, :, 1] = rng.integers(0, 20, (60, 13))
        trials = tuple(RankedTrial(n, names, f, 19, 0, 0, 0, 0, 1.0) for n, f in enumerate(figures))
        return bool(stanmagic.Calibration(trials, 60, 1).miscalibrated)

    assert 0.02 < np.mean([fails() for _ in range(400)]) < 0.075


def test_a_program_generates_and_real_outcomes_are_replaced(calibrate, model):
    frame = pd.DataFrame({"group": ["x", "<y>", "x"], "y": [900.0, np.nan, 900.0]})
    result = calibrate(model("group_means_prior"), [frame], n_sims=30)
    assert result.ok and list(result.ranks) == ["alpha[<y>]", "alpha[x]"]
    assert result.table["ground_truth"].nunique() == 60
    assert result.table["z_score"].abs().max() < 5


def test_sizes_may_come_from_what_is_simulated(calibrate):
    def generate(rng):
        alpha, n = rng.normal(0, 10, 1), rng.integers(1, 30)
        return {"alpha": alpha[0], "group": np.ones(n, int), "y": rng.normal(alpha, 1, n)}

    result = calibrate(generate, [{"J": 1, "y": [1.0]}], quantities={"n": lambda v: v["N"]})
    assert result.n_ranked == 4 and result.constants == ["n"]
    assert result.table["sd"].max() > 1.2 * result.table["sd"].min()


def test_a_yielded_size_must_agree_with_the_sources(calibrate, generator):
    generate = generator()
    assert calibrate(lambda rng: generate(rng) | {"N": 4}).n_ranked == 4
    with pytest.raises(SamplingError, match="data do not fit the model"):
        calibrate(lambda rng: generate(rng) | {"N": 5})


def test_discrete_array_and_omitted_quantities(calibrate):
    quantities = {"sign": lambda v: v["alpha"] > np.mean(v["y"][::2]), "nan": lambda v: np.nan}
    result = calibrate(quantities=quantities, n_sims=40, omit=["nan", "alpha[b]", "sign[2]"])
    assert result.ok and list(result.ranks) == ["alpha[a]", "sign[1]"]


@pytest.mark.parametrize("method", ["laplace", "pathfinder"])
def test_an_approximation_can_be_calibrated(calibrate, method):
    table = calibrate(method=method, draws=400).table
    assert set(table["L"]) == {39} and table["r_hat"].isna().all()
    assert table["z_score"].abs().max() < 5


def test_the_warnings_of_each_fit_are_counted(calibrate):
    result = calibrate(chains=2, iter_warmup=0, step_size=1e-4, max_treedepth=1, iter_sampling=50)
    assert set(result.table["n_max_treedepth"]) == {100}
    assert [result.warnings[name] for name in ("ess", "rhat", "treedepth")] == [4, 4, 4]
    result = calibrate(iter_warmup=0, step_size=1e4, iter_sampling=50)
    assert set(result.table["n_divergences"]) == {50} and result.warnings["rhat"] == 4
    compared = stanmagic.compare_calibrations({"stuck": result})
    assert compared.loc["stuck", ["ranked", "divergences", "any_warning"]].tolist() == [4, 1, 1]


def test_a_failed_trial_is_recorded_and_withholds_the_verdict(calibrate, generator):
    result = calibrate(generator(fails=0.3), n_sims=16)
    failed = {failure.trial for failure in result.failures}
    assert failed and failed == set(range(16)) - set(result.table["trial"])
    assert not result.ok and result.verdict.startswith("No clean verdict")
    html = result.report().saved_html()
    assert f"{16 - len(failed)} ranked of 16 attempted" in html
    assert "&lt;b&gt;unlucky" in html and "<b>unlucky" not in html


def test_a_slow_trial_is_ended_at_the_timeout(calibrate, model, calm, children_with):
    def generate(rng):
        slow = rng.random() < 0.4
        return {"mu": rng.normal(), "y": rng.lognormal(), "delay": 10**9 * slow}

    result = calibrate(generate, [calm], model("troubles"), timeout=4, n_sims=3, seed=3)
    assert result.n_ranked and result.failures and not result.ok
    assert {failure.timeout for failure in result.failures} == {4}
    assert children_with("method=sample") == []


def test_a_run_in_which_all_fail_stops_early_with_the_cause(calibrate, model, calm):
    calls = []

    def generate(rng):
        calls.append(1)
        return {"mu": 0, "y": 1}

    with pytest.raises(SamplingError, match=r"(?s)first 5 trials.*length is negative"):
        calibrate(generate, [calm | {"length": -1}], model("troubles"), n_sims=1000)
    assert len(calls) < 10


OWN_RNG = np.random.default_rng(1)
Y = [0.0] * 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"generate": lambda rng: 1 / 0}, "ZeroDivisionError"),
        ({"generate": lambda rng: [1]}, "must return a dict"),
        ({"generate": {"y": 1}}, "The generator comes after the model"),
        ({"generate": lambda rng: {"alpha": OWN_RNG.normal(size=2)}}, "different values of alpha"),
        ({"generate": lambda rng: {"Alpha": [0, 0], "y": Y}}, "no true value for any"),
        ({"generate": lambda rng: {"alpha": [0, 0, 0], "y": Y}}, "has the shape (3,)"),
        ({"generate": lambda rng: {"alpha": ["a", "b"], "y": Y}}, "not an array of numbers"),
        ({"generate": lambda rng: {"alpha": [0, np.nan], "y": Y}}, "alpha[b] is NaN"),
        ({"quantities": {"q": lambda v: v["y_rep"][0]}}, "yields no true value for it"),
        ({"quantities": {"q": lambda v: v["alhpa"]}}, "Did you mean alpha?"),
        ({"quantities": {"q": lambda v: v["alpha"].sort()}}, "read-only"),
        ({"quantities": {"alpha": len}}, "another name"),
        ({"quantities": [len]}, "maps names to functions"),
        ({"n_sims": 0}, "n_sims is 0"),
        ({"nsims": 3}, "Did you mean n_sims?"),
        ({"workers": 1.5}, "workers is 1.5"),
        ({"timeout": -1}, "positive number of seconds"),
        ({"method": "optimize"}, "ranks need draws"),
        ({"executor": "tcp://127.0.0.1:1"}, "must be a dask.distributed Client"),
    ],
)
def test_a_mistake_is_named(calibrate, options, words):
    with pytest.raises(StanError, match=re.escape(words)):
        calibrate(**{"n_sims": 1} | options)


def test_an_outcome_that_is_not_simulated_is_refused(calibrate, design):
    def generate(rng):
        return {"alpha": rng.normal(size=2), "y_sim": Y}

    with pytest.raises(StanError, match="does not simulate y"):
        calibrate(generate, [design | {"y": Y}])
    with pytest.raises(DataError, match="The generator yields alpha, y_sim"):
        calibrate(generate)


def test_chains_that_mix_slowly_are_not_blamed_on_the_program(calibrate):
    slow = {"n_sims": 60, "iter_warmup": 1000, "max_treedepth": 1, "adapt_delta": 0.99}
    first = calibrate(iter_sampling=40, thin_ranks=1, **slow)
    assert not first.ok and not first.miscalibrated
    factor = int(re.search(r"--iter-sampling and --thin-ranks by (\d+)", first.verdict)[1])
    assert calibrate(iter_sampling=40 * factor, thin_ranks=factor, **slow).ok
