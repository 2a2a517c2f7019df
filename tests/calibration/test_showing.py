"""The magic, its progress, the report and the plots."""

import numpy as np
import pytest

import stanmagic
from stanmagic import StanError
from stanmagic.calibration.trial import TrialJob
from stanmagic.runtime import progress

pytestmark = pytest.mark.once

GENERATE = """
import numpy as np
def generate(rng):
    alpha = rng.normal(0, 10, size=2)
    return {"alpha": alpha, "y": rng.normal(np.tile(alpha, 2))}
extra = {"top": lambda v: v["alpha"].max()}
"""
SHORT = "--chains 1 --iter-warmup 100 --iter-sampling 100 --seed 1"


def test_the_magic_sends_a_cells_functions_to_workers(notebook, model, capsys):
    line = f"%stan_sbc m generate group=list('abab') --quantities extra --n-sims 4 {SHORT}"
    found = notebook(GENERATE, f"result = {line} --workers 2", m=model("group_means"))["result"]
    assert list(found.ranks) == ["alpha[a]", "alpha[b]", "top"]
    assert "4 ranked of 4 attempted" in stanmagic.report(found).text
    assert capsys.readouterr().out.count("4 ranked of 4 attempted") == 1
    notebook("group = list('aabb')", f"%stan_sbc m generate --n-sims 3 --workers 1 {SHORT}")
    assert capsys.readouterr().out.count("3 ranked of 3 attempted ·") == 1


def test_the_magic_keeps_the_trials_of_a_stopped_run(notebook, model):
    stopping = """
def stopping(rng):
    if rng.bit_generator.seed_seq.spawn_key[0] == 2:
        raise KeyboardInterrupt
    return generate(rng)
"""
    variables = notebook(GENERATE, stopping, m=model("group_means"), group=list("abab"))
    with pytest.raises(KeyboardInterrupt, match=r"add --checkpoint study\.jsonl"):
        notebook(f"%stan_sbc m stopping --workers 1 {SHORT}")
    assert variables["_stan_sbc"].tally == "2 ranked of 2 attempted (1,000 planned)"


def test_stop_says_how_to_resume(notebook, model, monkeypatch):
    run, tried = TrialJob.run, []

    def stop_once(job, number):
        tried.append(number)
        if tried == [0, 1, 2]:
            raise KeyboardInterrupt
        return run(job, number)

    monkeypatch.setattr(TrialJob, "run", stop_once)
    line = f"r = %stan_sbc m generate --workers 1 --n-sims 4 --checkpoint study.jsonl {SHORT}"
    with pytest.raises(KeyboardInterrupt, match="To resume, run the same line again"):
        notebook(GENERATE, line, m=model("group_means"), group=list("abab"))
    assert notebook(line)["r"].n_ranked == 4 and tried == [0, 1, 2, 2, 3]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "MODEL --data DF"),
        ("generate m", "model"),
        ("m generat", "Did you mean generate"),
        ("m generate n_sims=3", "(?s)is written --n-sims 3.*group: no value was found"),
        ("m generate group=1,2 n_sims=3", "Write:\n  %stan_sbc m generate group=1,2 --n-sims 3"),
    ],
)
def test_a_mistaken_line_is_explained(notebook, model, line, words):
    with pytest.raises(StanError, match=words):
        notebook(GENERATE, f"%stan_sbc {line}", m=model("group_means"))


def test_progress_gives_the_time_left(calibrate, monkeypatch):
    shown = []

    class Recorder(progress.TerminalDisplay):
        def update(self, tasks):
            shown.extend(task.detail for task in tasks if task.label == "Calibrating")

    monkeypatch.setattr("stanmagic.engine.many.task_loop._REDRAW", 0)
    with progress.shown_on(Recorder):
        calibrate()
    assert shown[:2] == [f"{done} / 4 trials · timing the first" for done in (0, 1)]
    assert shown[2].startswith("2 / 4") and "s left" in shown[2]


def test_every_view_of_the_report_draws(right, tmp_path):
    answers = right.report().content()["answers"]
    assert len(answers) == 8 and all("plot" in answer for answer in answers)
    assert "Left out as constant: zero" in right.report().save(tmp_path / "r.html").read_text()


def test_a_report_with_one_trial_or_none_still_shows(right):
    for outcomes in (right.outcomes[:1], ()):
        partial = stanmagic.Calibration(outcomes, 100, 1)
        assert "verdict" in partial.report().saved_html() and not partial.ok
        assert all(bool(outcomes) == ("plot" in a) for a in partial.report().content()["answers"])


def test_the_line_leaves_the_band_just_when_the_quantity_fails(right, calibrate, generator):
    for result in (right, calibrate(generator(bias=2), n_sims=20)):
        band, line = (m.data for m in result.plot.ecdf_difference("alpha[a]").panels[0].marks)
        assert (line["y"] > band["y1"]).any() == (not result.ok)
        assert (line["y"] >= band["y0"]).all()


def test_the_plots_hold_the_tables_numbers(right):
    ranks = right.ranks["gap"]
    coverage = right.plot.coverage("gap").panels[0].marks[-1].data
    middle_half = coverage["y"][np.isclose(coverage["x"], 50)]
    assert middle_half == pytest.approx([((ranks >= 5) & (ranks < 15)).sum() - 50])
    bars = right.plot.rank_histogram("gap").panels[0].marks[1].data
    assert bars["y1"][0] == pytest.approx((ranks < 3).sum() / 15)
    limit, found = (mark.data["y"][-1] for mark in right.plot.history("gap").panels[0].marks)
    assert [found, limit] == right.summary().loc["gap", ["log_gamma", "threshold"]].tolist()
    assert [panel.title for panel in right.plot.ecdf("alpha").panels] == ["alpha[a]", "alpha[b]"]
    with pytest.raises(StanError, match="Did you mean gap"):
        right.plot.estimates("gapp")
