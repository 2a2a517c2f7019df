"""Runs meet a variable that cmdstanpy left set, a full disk, and Stop."""

import time
from dataclasses import replace
from pathlib import Path

import pytest

import stanmagic
from stanmagic.calibration.trial import TrialJob
from stanmagic.criticism.refitting import RefitJob
from stanmagic.engine import commands
from stanmagic.engine.many import pace
from stanmagic.engine.many.job import Wording
from stanmagic.engine.settings import Settings
from stanmagic.engine.workspace import open_workspace
from stanmagic.runtime import preload, progress


@pytest.mark.parametrize("value", ["4", "nonsense"])
def test_stan_num_threads_is_not_passed_on(healthy_fit, value):
    compiled, settings = healthy_fit.model.compiled(), Settings(1, iter_sampling=10)
    compiled = replace(compiled, env={**compiled.env, "STAN_NUM_THREADS": value})
    with open_workspace(compiled, healthy_fit.data.values, settings) as workspace:
        arguments = ["num_threads=1", *commands.sample(settings, 1, 1, commands.Adaptation.ALL)]
        chain = workspace.process(commands.draws_file(1), arguments)
        chain.run()
    assert chain.exit_code == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It stands for a full disk.")
def test_a_full_temporary_disk_is_named(healthy_fit):
    compiled, settings = healthy_fit.model.compiled(), Settings(1)
    with open_workspace(compiled, healthy_fit.data.values, settings) as workspace:
        chain = workspace.process(
            commands.draws_file(1), commands.sample(settings, 1, 1, commands.Adaptation.ALL)
        )
        chain.output.symlink_to("/dev/full")
        chain.run()
    message = chain.failure()
    assert chain.exit_code and "is probably full" in message and "basic_ios" not in message


def test_stop_during_kfold_says_one_line(healthy_fit, monkeypatch):
    def press_stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(RefitJob, "run", press_stop)
    with pytest.raises(KeyboardInterrupt) as stopped:
        healthy_fit.kfold(3, workers=1)
    assert stopped.value._render_traceback_() == ["Stopped. Nothing is left running."]


def test_stop_during_sampling_says_one_line_and_ends_the_chains(
    model, calm, children_with, monkeypatch
):
    def press_stop_once_stan_runs():
        if children_with("num_warmup=1000000000"):
            raise KeyboardInterrupt

    model("troubles").build()
    # The thread that waits for Stan calls this between its looks at the run.
    monkeypatch.setattr(preload, "import_next", press_stop_once_stan_runs)
    with pytest.raises(KeyboardInterrupt) as stopped:
        model("troubles").sample(calm, iter_warmup=10**9, metric="diag_e")
    assert stopped.value._render_traceback_() == ["Stopped. Nothing is left running."]
    assert not children_with("num_warmup=1000000000")


def test_stop_before_any_trial_has_ended_says_one_line(model, monkeypatch):
    def press_stop(*_):
        raise KeyboardInterrupt

    def generate(rng):
        return {"alpha": rng.normal(size=2), "sigma": 1.0, "y": rng.normal(size=4)}

    monkeypatch.setattr(TrialJob, "run", press_stop)
    with pytest.raises(KeyboardInterrupt) as stopped:
        stanmagic.sbc(model("group_means"), generate, {"group": list("abab")}, n_sims=2, workers=1)
    assert stopped.value._render_traceback_() == ["Stopped. Nothing is left running."]


def after(endings, n_tasks, n_workers, monkeypatch):
    """Return the line of progress after tasks have ended at these times."""
    clock = pace.Pace(Wording("Calibrating", "trial"), n_tasks, 0, n_workers, quiet=False)
    with monkeypatch.context() as patch:
        for seconds in endings:
            patch.setattr(time, "monotonic", lambda seconds=seconds: seconds)
            clock.count(failed=False)
    return clock.lines()[0].detail


def test_the_time_left_does_not_count_start_up(monkeypatch, capsys):
    slow_start = [25 + n * 0.05 for n in range(6)]
    assert after(slow_start, 1006, 2, monkeypatch).endswith("· 50 s left")
    waves = [60 * wave + worker for wave in (1, 2) for worker in range(8)]
    assert after(waves[:8], 89, 8, monkeypatch).endswith("timing the first")
    assert capsys.readouterr().out == ""
    assert after(waves[:9], 89, 8, monkeypatch).endswith("· 10 min left")


def test_an_estimate_goes_into_a_log_but_not_onto_a_page(monkeypatch, capsys):
    with progress.shown_on(progress.TerminalDisplay):
        after([30, 60], 22, 1, monkeypatch)
    assert "the other 20 trials will take 10 min" in capsys.readouterr().out
    with progress.shown_on(object):
        after([30, 60], 22, 1, monkeypatch)
    assert capsys.readouterr().out == ""
