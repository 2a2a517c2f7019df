import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stanmagic
from stanmagic import StanError
from stanmagic.calibration import checkpoint
from stanmagic.calibration.identity import digest

SAVED = Path(__file__).parent.parent / "saved" / "calibration-1.jsonl"
CELL = """
import functools
import numpy as np, pandas as pd
from scipy import stats
SCALE = 10
frame = pd.DataFrame({"x": [1.0, 2.0], "g": pd.Categorical(["u", "v"])})
prior = stats.norm(0, 3)
class Noise:
    sd = 1.5
    def draw(self, rng): return rng.normal(0, self.sd)
@functools.cache
def helper(n): return n * 7 if n < 1 else helper(n - 1)
def make(shift, noise=Noise()):
    def generate(rng, size=2):
        words = [w for w in "ab" if w in {"a", "b", "c", "d"}]
        return [SCALE, shift, frame, prior.rvs(), noise.draw(rng), helper(3), np.pi, rng.normal]
    return generate
normal = "unread"
generate = make(0.25)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.jsonl"


def test_more_trials_are_added_under_the_stored_seed(calibrate, same_table, path):
    first = calibrate(checkpoint=path, n_sims=3, seed=None)
    before = path.read_bytes()
    more = calibrate(checkpoint=path, n_sims=6, seed=None)
    assert path.read_bytes().startswith(before) and len(path.read_text().splitlines()) == 9
    same_table(more, calibrate(n_sims=6, seed=first.seed))
    assert calibrate(checkpoint=path, n_sims=3, seed=None).table.equals(first.table)
    assert stanmagic.Calibration.load(path).table.equals(more.table)


def test_a_half_written_record_is_run_again(calibrate, same_table, path):
    whole = calibrate(checkpoint=path)
    path.write_bytes(path.read_bytes()[:-40])
    assert stanmagic.Calibration.load(path).n_ranked == 3
    same_table(calibrate(checkpoint=path), whole)
    same_table(stanmagic.Calibration.load(path), whole)


def test_another_study_is_refused_and_changes_nothing(calibrate, generator, program, path):
    calibrate(checkpoint=path)
    before = path.read_bytes()
    wider = stanmagic.Model(program("group_means").replace("(0, 10)", "(0, 11)"))
    for change, words in [
        ({"fitted": wider}, "program differs"),
        ({"generate": generator(noise=2.0)}, "the generator"),
        ({"sources": [{"group": ["b", "a", "a", "b"]}]}, "data differ"),
        ({"quantities": {"q": len}}, "the quantities"),
        ({"seed": 2}, "seed was 1, and is now 2"),
        ({"adapt_delta": 0.9}, "adapt_delta was 0.8"),
        ({"omit": "zero"}, "omit differs"),
    ]:
        with pytest.raises(StanError, match=words):
            calibrate(checkpoint=path, n_sims=5, **change)
    assert path.read_bytes() == before
    commented = stanmagic.Model("// A remark.\n" + program("group_means"))
    assert calibrate(checkpoint=path, fitted=commented, timeout=60).n_ranked == 4


def test_a_foreign_file_and_a_file_in_use_are_refused(calibrate, path):
    with checkpoint.opened(path), pytest.raises(StanError, match="Another run is using"):
        calibrate(checkpoint=path)
    path.write_text("my,data\n")
    with pytest.raises(StanError, match="not a calibration checkpoint"):
        calibrate(checkpoint=path)
    assert path.read_text() == "my,data\n"


def test_a_study_that_cannot_run_leaves_the_name_free(calibrate, path):
    with pytest.raises(StanError, match="ZeroDivisionError"):
        calibrate(checkpoint=path, quantities={"q": lambda v: 1 / 0})
    assert calibrate(checkpoint=path).ok


def test_a_timed_out_trial_is_tried_again_only_with_more_time(calibrate, path):
    calibrate(checkpoint=path, n_sims=1)
    late = calibrate(checkpoint=path, n_sims=2, timeout=1e-6)
    before = path.read_bytes()
    assert [failure.trial for failure in late.failures] == [1]
    assert calibrate(checkpoint=path, n_sims=2, timeout=1e-7).failures == late.failures
    assert path.read_bytes() == before
    assert calibrate(checkpoint=path, n_sims=2).ok and stanmagic.Calibration.load(path).ok


def test_format_1_opens_and_can_be_added_to(calibrate, model, path):
    """The file was written by the first release. Never write it again."""
    saved = stanmagic.Calibration.load(SAVED)
    assert saved.tally == "2 ranked of 3 attempted" and saved.failures[0].timeout == 1e-6
    assert list(saved.ranks) == ["alpha[a]", "alpha[b]"]
    shutil.copy(SAVED, path)
    assert (
        calibrate(model("group_means_prior"), checkpoint=path)
        .table[:4]["mean"]
        .equals(saved.table["mean"])
    )


def test_a_stopped_run_loads_as_unfinished(calibrate, path):
    calibrate(checkpoint=path, n_sims=4)
    assert stanmagic.Calibration.load(path).ok
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))
    stopped = stanmagic.Calibration.load(path)
    assert not stopped.ok and "unfinished" in stopped.verdict and "(4 planned)" in stopped.tally


def test_format_1_cannot_show_that_it_finished_until_it_is_run_again(calibrate, model, path):
    path.write_text("".join(SAVED.read_text().splitlines(keepends=True)[:3]))
    assert "does not say whether" in stanmagic.Calibration.load(path).verdict
    calibrate(model("group_means_prior"), checkpoint=path, n_sims=2)
    assert stanmagic.Calibration.load(path).ok


def test_format_2_opens():
    """The file was written when the format was new. Never write it again."""
    saved = stanmagic.Calibration.load(SAVED.with_name("calibration-2.jsonl"))
    assert saved.tally == "2 ranked of 2 attempted (3 planned)" and not saved.ok


def digest_of(cell):
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return digest(namespace["generate"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE = 10", "SCALE = 11"),
        ("0.25", "0.5"),
        ("2.0]", "2.5]"),
        ('"v"', '"w"'),
        ("norm(0, 3)", "norm(0, 4)"),
        ("norm(0, 3)", "cauchy(0, 3)"),
        ("sd = 1.5", "sd = 2.5"),
        ("rng.normal(0,", "rng.laplace(0,"),
        ("n * 7", "n + 7"),
        ("size=2", "size=3"),
        ('"d"}', '"e"}'),
    ],
)
def test_a_function_is_known_by_its_code_and_all_that_it_reads(old, new):
    assert digest_of(CELL.replace(old, new)) != digest_of(CELL)


def test_a_function_is_the_same_in_another_process_and_on_other_lines():
    script = f"\n\n{CELL.replace('unread', 'changed')}\n"
    script += "prior.rvs(); helper(5); frame['x'].sum()\n"
    script += "from stanmagic.calibration.identity import digest; print(digest(generate))"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == digest_of(CELL)


def test_an_edited_file_is_what_gets_calibrated(calibrate, program, path):
    file = path.with_name("m.stan")
    file.write_text(program("group_means"))
    fitted = stanmagic.Model.from_file(file)
    calibrate(checkpoint=path, fitted=fitted, n_sims=1)
    file.write_text(program("group_means").replace("(0, 10)", "(0, 11)"))
    with pytest.raises(StanError, match="program differs"):
        calibrate(checkpoint=path, fitted=fitted, n_sims=1)
