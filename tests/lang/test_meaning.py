"""Runs one dense old program in CmdStan, with its numbers lifted and without."""

import csv
import json
import math
import subprocess

import pytest

from stanmagic.errors import CompileError
from stanmagic.lang import read_program
from stanmagic.model import Model
from stanmagic.toolchain.build import start

SOURCE = """
functions {
  real ratio_log(real y, real top, real bottom) { return -square(y - top / bottom); }
  real pick(int n) { return 100; }
  real pick(real x) { return x; }
}
data { int n; int k[2]; real offset; }
transformed data { real spread <- 5; }
parameters { real a; real<lower=0.5> s; real b[2]; }
transformed parameters { real shifted = 1 - a / 4 + 2.5 * s; }
model {
  a ~ normal(-1, spread);  # Constants are dropped here,
  increment_log_prob(student_t_log(s, 3, 0, 2.5));  # and kept here.
  s ~ normal(-2^2, 7 / 2 + 1.0 / 4) T[0.5, ];
  b ~ normal({1, 2}, pick(3) + pick(0.25));
  shifted ~ ratio(1, 2);
  n ~ binomial(10, inv_logit(a - 1));
  lp__ <- lp__ - if_else(a < -1, 2, 3) * a + normal_ccdf_log(b[1], offset, log(10));
}
generated quantities {
  real noise = normal_rng(40, 1e3);
  int count = binomial_rng(9, 0.3);
  real halves[3] = {fabs(-n) / 2, sum(fabs(k)) / 2, if_else(offset, 7, 8) / 2};
  real flags[2] = {!offset, n<-1};
  real logs[2] = log(abs(k));
  real rounded[3] = {sd(k), step(n) / n, loglogistic_rng(n, 5)};
  real grid[2, 2] = rep_array(0, 2, 2);
  grid[:][2] <- {0.1, 1e-300};
}
"""
DATA = {"n": 3, "k": [-2, 3], "offset_": 0.25}
POINTS = [{"a": a, "s": s, "b": [a * s, 0.3]} for a, s in [(-2.5, 0.7), (0.0, 1.0), (1.3, 9.0)]]


def run(build, folder, *arguments):
    """The first row that the program writes."""
    data, output = folder / "data.json", folder / "output.csv"
    data.write_text(json.dumps(DATA | build.hidden_data))
    files = ["data", f"file={data}", "output", f"file={output}", "sig_figs=18"]
    command = [start(build.text).wait(), *arguments, *files, "random", "seed=1"]
    subprocess.run(command, check=True, capture_output=True)
    lines = [line for line in output.read_text().splitlines() if not line.startswith("#")]
    return {name: float(value) for name, value in next(csv.DictReader(lines)).items()}


def density_and_gradient(build, point, folder):
    (folder / "point.json").write_text(json.dumps(point))
    return run(build, folder, "log_prob", f"constrained_params={folder / 'point.json'}")


def first_draw(build, folder):
    return run(build, folder, "sample", "num_samples=1", "num_warmup=0", "algorithm=fixed_param")


@pytest.mark.parametrize("point", POINTS)
def test_lifting_keeps_the_density_and_its_gradient(point, tmp_path):
    program = read_program(SOURCE)
    assert len(program.lifted.hidden_data) > 25
    plain = density_and_gradient(program.plain, point, tmp_path)
    assert len(plain) == 5
    assert density_and_gradient(program.lifted, point, tmp_path) == pytest.approx(plain, rel=1e-14)


def test_a_changed_number_reaches_the_shared_build(tmp_path):
    before = read_program(SOURCE).lifted
    after = read_program(SOURCE.replace("normal(-1, spread)", "normal(4.5, spread)")).lifted
    assert after.text == before.text
    old, new = (density_and_gradient(each, POINTS[1], tmp_path) for each in (before, after))
    assert new["lp__"] - old["lp__"] == pytest.approx((1**2 - 4.5**2) / (2 * 5**2))


def test_upgraded_arithmetic_gives_the_old_answers_lifted_or_not(tmp_path):
    program = read_program(SOURCE)
    draw = first_draw(program.lifted, tmp_path)
    assert draw == first_draw(program.plain, tmp_path)
    assert [draw[f"halves.{at}"] for at in (1, 2, 3)] == [1.5, 2.5, 3]
    assert [draw["flags.1"], draw["flags.2"]] == [0, 0]
    assert [draw["grid.2.1"], draw["grid.1.2"], draw["grid.2.2"]] == [0, 0.1, 1e-300]


def test_functions_of_integers_are_not_rounded(tmp_path):
    draw = first_draw(read_program(SOURCE).plain, tmp_path)
    assert [draw["logs.1"], draw["logs.2"]] == pytest.approx([math.log(2), math.log(3)])
    assert [draw["rounded.1"], draw["rounded.2"]] == pytest.approx([math.sqrt(12.5), 1 / 3])
    assert not draw["rounded.3"].is_integer()


def test_an_old_density_that_stan_now_has_is_not_passed_over():
    old = """functions { real loglogistic_log(real y, real a, real b) { return -a * y / b; } }
    parameters { real<lower=0> y; } model { y ~ loglogistic(1, 2); }"""
    with pytest.raises(CompileError, match=r"(?s)line 2.*call it my_loglogistic_log"):
        Model(old)
    advised = Model(old.replace("loglogistic", "my_loglogistic")).code
    assert "real my_loglogistic_lpdf(" in advised and "~ my_loglogistic(1, 2)" in advised
