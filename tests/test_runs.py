"""More draws for a fit, starts from another, and runs in the background."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import stanmagic
from stanmagic.fitting import in_progress
from stanmagic.reports.progress_html import progress_html
from stanmagic.runtime import progress

CENTRES = pd.Series({"north": 100.0, "south": -100.0})
STARTS = {"group": ["north", "south"], "centre": CENTRES, "shape": 30}
# With no warmup and steps this small, a chain's first draw is where it started.
STILL = {"iter_warmup": 0, "step_size": 1e-12, "max_treedepth": 1, "iter_sampling": 4, "seed": 1}
LONG = {"iter_sampling": 10**6, "seed": 1}
PARAMETERS = ["shifted", "by_label", "chance", "shares", "sorted", "z", "pairs.1", "pairs.2"]


@pytest.fixture(scope="module")
def short(model):
    return model("starts").sample(STARTS, seed=1, iter_sampling=100)


@pytest.fixture
def slow(calm):
    return calm | {"delay": 3000}


def draws_in(run):
    try:
        return run.so_far().samples.shape
    except stanmagic.StanError:
        return 0, 0


@pytest.mark.parametrize("metric", ["auto", "diag_e", "dense_e", "unit_e"])
def test_extend_keeps_the_draws_and_the_tuning_even_from_a_file(model, metric, tmp_path):
    fit = model("starts").sample(STARTS, seed=1, iter_sampling=60, thin=2, metric=metric)
    longer = stanmagic.load(fit.save(tmp_path / "fit.nc")).extend(70)
    assert longer.samples.shape == (4, 100) and longer.settings.draws_per_run == 100
    assert longer["z"].equals(fit.extend(70)["z"])
    assert all(longer[name][:, :30].equals(fit[name]) for name in PARAMETERS)
    step_sizes = longer.samples.stat("step_size")
    assert step_sizes[:, -1] == approx(step_sizes[:, 0], rel=1e-9)
    assert np.ptp(longer["drawn_shift"].values) == 0
    # Each went on from its own place: from a random start these would be far off.
    assert longer["pairs.2"].values[:, 30, 1, 1] == approx(40, abs=5)
    assert longer.run.warmup == fit.run.warmup and not longer.data.notes


def test_each_extension_has_new_random_numbers(short):
    once = short.extend(200)
    gaps = once.extend(200)["gap"].values
    assert abs(np.corrcoef(gaps[:, 100:300].ravel(), gaps[:, 300:].ravel())[0, 1]) < 0.15
    assert (gaps.mean(), gaps.std()) == approx((0, 1), abs=0.1)
    assert short.samples.shape == (4, 100)


def test_a_draw_that_was_rounded_onto_its_bound_is_still_a_start(short):
    posterior = short.tree["posterior"].to_dataset().copy(deep=True)
    posterior["chance"].values[:, -1] = [0, 1, 0, 1]
    assert short.with_posterior(posterior).extend(5).samples.shape == (4, 105)


def test_extend_keeps_what_was_derived_and_a_formulas_order():
    rng = np.random.default_rng(1)
    df = pd.DataFrame({"x": rng.normal(size=40), "g": list("abcd") * 10, "y": rng.normal(size=40)})
    fit = stanmagic.glm("y ~ x + (1 | g)", df, chains=2, iter_sampling=100, seed=1)
    fit = fit.derive(variance=lambda p: p["sigma"] ** 2)
    assert fit["y_rep"].sizes["draw"] == 100
    longer = fit.extend(50)
    assert list(longer.summary().index) == list(fit.summary().index)
    assert longer["variance"].values == approx(longer["sigma"].values ** 2)
    assert longer["y_rep"].sizes["draw"] == 150


def test_a_fit_from_before_tunings_were_saved_warms_up_again_and_says_so():
    old = stanmagic.load(Path(__file__).parent / "saved" / "format-1.nc")
    longer = old.extend(30)
    assert longer["alpha"][:, :20].equals(old["alpha"]) and longer.samples.shape == (2, 50)
    assert "warmed up again" in repr(longer)


@pytest.mark.parametrize(
    ("options", "draws", "words"),
    [
        ({}, 0, "draws is 0, but must be a whole number"),
        ({}, "many", "must be a whole number"),
        ({"method": "laplace"}, 10, "no chains to extend"),
    ],
)
def test_what_cannot_be_extended_is_refused(model, calm, options, draws, words):
    with pytest.raises(stanmagic.StanError, match=words):
        model("troubles").sample(calm, seed=1, **options).extend(draws)


def test_too_few_effective_draws_are_cured_by_extending(notebook, model, calm):
    names = notebook(
        "fit = %stan_sample m data --iter-sampling 40 --seed 1", m=model("troubles"), data=calm
    )
    first, line = names["fit"], names["fit"].checks["ess"].rerun
    assert line == "fit = fit.extend(960)"
    longer = notebook(line)["fit"]
    assert longer.checks.ok and longer["mu"][:, :40].equals(first["mu"])
    assert "--iter-sampling 1000" in str(longer.run.origin.command_with({}))


def test_mend_extends_where_more_draws_are_the_cure(model, calm):
    fit = model("troubles").sample(calm, iter_sampling=150, seed=1)
    assert [name for name, check in fit.checks.items() if check.is_trouble] in (
        ["ess"],
        ["rhat", "ess"],
        ["rhat"],
    )
    mended = fit.mend(quiet=True)
    assert mended.checks.ok and mended["mu"][:, :150].equals(fit["mu"])


def test_a_fit_gives_each_chain_one_of_its_own_draws_matched_by_label(model, short):
    south = STARTS | {"group": ["south"], "centre": CENTRES[1:]}
    started = model("starts").sample(south, inits=short, **STILL)
    for chain in range(4):
        at = int(abs(short["gap"][chain] - started["gap"][chain, 0]).argmin("draw"))
        for name in PARAMETERS:
            old, new = short[name][chain, at], started[name][chain, 0]
            assert new.values == approx(old.reindex_like(new).values, abs=1e-6)


def test_what_the_other_fit_lacks_starts_at_random_with_a_note(model, short, healthy_fit):
    more = STARTS | {"group": ["north", "east"], "centre": pd.Series({"north": 0.0, "east": 0.0})}
    started = model("starts").sample(more, inits=short.idata, **STILL)
    assert "by_label started at random" in repr(started)
    assert abs(started["by_label"]).max() <= 2 and started["sorted"].values[..., 1].min() > 5
    with pytest.raises(stanmagic.StanError, match="none of this model's parameters"):
        model("starts").sample(STARTS, inits=healthy_fit)


def test_a_draw_outside_this_models_bounds_is_not_used(model, short):
    posterior = short.tree["posterior"].to_dataset().copy(deep=True)
    posterior["chance"].values[1] = 1.5
    started = model("starts").sample(STARTS, inits=short.with_posterior(posterior), **STILL)
    assert ["chance" in start for start in started.settings.inits] == [True, False, True, True]
    assert "chance started at random" in repr(started)
    with pytest.raises(stanmagic.SamplingError, match="starting values are the likely cause"):
        model("starts").sample(STARTS, inits={"chance": 1.5})
    with pytest.raises(stanmagic.StanError, match="inits cannot be a fit"):
        stanmagic.sbc(model("starts"), data=STARTS, inits=short)


def test_advice_never_extends_another_fit_of_the_same_name(notebook, model, calm):
    few = "%stan_sample m data --iter-sampling 40 --seed 1"
    names = notebook(
        f"import stanmagic\nfit = {few}\nfit.derive(twice=lambda p: 2 * p['mu']).save('a.nc')",
        "old = stanmagic.load('a.nc')",
        m=model("troubles"),
        data=calm,
    )
    assert names["old"].checks["ess"].rerun == "old = old.extend(960)"
    assert "twice could not be computed" in repr(names["old"].extend(10))
    unnamed = notebook(f"{few} --background", "run = stanmagic.last_run()")["run"].wait()
    assert unnamed.checks["ess"].rerun == "%stan_sample m data --seed 1 --iter-sampling 1000"


def test_pathfinder_starts_each_chain_apart_and_near_the_posterior(notebook, model):
    line = "fit = %stan_sample m data --inits pathfinder --iter-warmup 0 --step-size 1e-12 "
    line += "--max-treedepth 1 --iter-sampling 4 --seed 1"
    fit = notebook(line, m=model("starts"), data=STARTS)["fit"]
    starts = fit["by_label[north]"].values[:, 0]
    assert starts == approx(100, abs=6) and len(set(starts.round(6))) == 4
    assert "--inits pathfinder" in str(fit.run.origin.command)


def test_the_background_gives_the_same_fit_whatever_happens_to_the_data(
    notebook, model, plots_of_land, healthy_fit
):
    df = plots_of_land.copy()
    names = notebook(
        "run = %stan_sample m df --seed 1 --background\ndf.loc[:, 'y'] = 0.0",
        "fit = run.wait()",
        m=model("group_means"),
        df=df,
    )
    run, fit = names["run"], names["fit"]
    assert run.done and run is stanmagic.last_run() and fit["alpha"].equals(healthy_fit["alpha"])
    assert np.array_equal(fit.data.values["y"], plots_of_land["y"])
    run.cancel()
    assert run.so_far() is run.wait() is fit
    assert fit.run.origin.fit_name == "run.wait()"
    assert str(fit.run.origin.command_with({})) == "%stan_sample m df --seed 1"


def test_bad_data_are_refused_at_once_and_stans_errors_by_wait(model, calm):
    with pytest.raises(stanmagic.DataError):
        model("troubles").sample(calm | {"y": "one"}, background=True)
    run = model("troubles").sample(calm | {"y": -1}, background=True)
    with pytest.raises(stanmagic.SamplingError, match="no starting point"):
        run.wait()
    with pytest.raises(stanmagic.StanError, match="ended before its chains had any draws"):
        run.so_far()


def test_a_cancelled_run_keeps_its_draws_and_can_be_finished(
    model, slow, wait_for, children_with, tmp_path
):
    run = model("troubles").sample(slow, background=True, **LONG)
    wait_for(lambda: draws_in(run)[0] == 4 and draws_in(run)[1] > 700)
    early = run.so_far()
    run.cancel()
    assert run.done and not children_with("num_samples=1000000")
    with pytest.raises(stanmagic.StanError, match=r"cancelled.*run\.so_far\(\) has its draws"):
        run.wait()
    kept = stanmagic.load(run.so_far().save(tmp_path / "kept.nc"))
    length = early.samples.shape[1]
    assert kept["mu"][:, :length].equals(early["mu"])
    assert not kept.checks.ok and "unfinished" in kept.checks.verdict
    assert f"{kept.samples.shape[1]:,} of the 1,000,000 draws" in kept.checks["finished"].message
    assert "finished" not in kept.extend(10).checks


def test_chains_that_never_began_are_left_out_and_named(model, slow, wait_for):
    run = model("troubles").sample(
        slow, background=True, parallel_chains=1, metric="diag_e", **LONG
    )
    wait_for(lambda: draws_in(run)[1] > 10)
    run.cancel()
    assert "Only 1 of its 4 chains" in run.so_far().checks["finished"].message
    with pytest.raises(stanmagic.StanError, match="Only 1 of this run's 4 chains"):
        run.so_far().extend(10)


def test_stop_keeps_the_draws_and_names_what_goes_on(model, slow, children_with):
    other = model("troubles").sample(slow, background=True, chains=1, iter_sampling=10**6 + 1)

    class PressesStop(progress.RecordingDisplay):
        def update(self, tasks):
            if draws_in(stanmagic.last_run())[1]:
                raise KeyboardInterrupt

    try:
        with pytest.raises(KeyboardInterrupt) as stopped, progress.shown_on(PressesStop):
            model("troubles").sample(slow, chains=2, **LONG)
        assert not other.done and len(children_with("num_samples=")) <= 1
    finally:
        other.cancel()
    assert str(stopped.value) == (
        "Stopped. A run in the background goes on. To end one, call its cancel(). "
        "For the draws so far:\nimport stanmagic\nfit = stanmagic.last_run().so_far()"
    )
    assert stanmagic.last_run().so_far()["mu"].size and not children_with("num_samples=")


def test_a_long_run_shows_traces_under_the_users_labels(
    model, plots_of_land, wait_for, monkeypatch
):
    monkeypatch.setattr(in_progress, "_QUIET_SECONDS", 0)
    run = model("group_means").sample(plots_of_land, background=True, thin=50, **LONG)
    try:
        lines = wait_for(lambda: [task for task in run.progress() if len(task.traces) == 4])
    finally:
        run.cancel()
    assert lines[0].label == "Log density" and len(lines) == 4
    assert all(float(line.detail.removeprefix("R-hat so far ")) < 1.3 for line in lines)
    means = run.so_far().summary()["mean"]
    assert [np.mean(line.traces) for line in lines[1:]] == approx(
        [means[line.label] for line in lines[1:]], abs=0.3
    )
    html = str(progress_html(lines))
    assert html.count("<polyline") == 16 and '<b>&"x"' not in html
