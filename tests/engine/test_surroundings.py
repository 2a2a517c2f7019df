"""Runs meet a variable that cmdstanpy left set, a full disk, and Stop."""

import time
from pathlib import Path

import pytest

from stanmagic.criticism.refitting import RefitJob
from stanmagic.engine import commands, run
from stanmagic.engine.chain import Chain
from stanmagic.engine.console import Console
from stanmagic.engine.many import pace
from stanmagic.engine.many.job import Wording
from stanmagic.engine.settings import Settings
from stanmagic.runtime import progress
from stanmagic.toolchain import finding


@pytest.mark.parametrize("value", ["4", "nonsense"])
def test_stan_num_threads_is_not_passed_on(healthy_fit, value):
    executable, settings = healthy_fit.model.executable(), Settings(1, iter_sampling=10)
    with run.workspace(executable, healthy_fit.data.values, settings) as folder:
        chain = Chain(1, folder / commands.draws_file(1), Console(executable.text))
        command = [str(executable.path), "num_threads=1", *commands.arguments(settings, 1)]
        chain.run(command, {**finding.require().env, "STAN_NUM_THREADS": value})
    assert chain.exit_code == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It stands for a full disk.")
def test_a_full_temporary_disk_is_named(healthy_fit):
    executable, settings = healthy_fit.model.executable(), Settings(1)
    with run.workspace(executable, healthy_fit.data.values, settings) as folder:
        chain = Chain(1, folder / commands.draws_file(1), Console(executable.text))
        chain.output.symlink_to("/dev/full")
        chain.run([str(executable.path), *commands.arguments(settings, 1)], finding.require().env)
    message = chain.failure(executable.program)
    assert chain.exit_code and "is probably full" in message and "basic_ios" not in message


def test_stop_during_kfold_says_one_line(healthy_fit, monkeypatch):
    def press_stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(RefitJob, "run", press_stop)
    with pytest.raises(KeyboardInterrupt) as stopped:
        healthy_fit.kfold(3, workers=1)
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
    monkeypatch.setattr(progress, "new_display", progress.TerminalDisplay)
    after([30, 60], 22, 1, monkeypatch)
    assert "the other 20 trials will take 10 min" in capsys.readouterr().out
    monkeypatch.setattr(progress, "new_display", object)
    after([30, 60], 22, 1, monkeypatch)
    assert capsys.readouterr().out == ""
