"""The quick build gives what stanc's own C++ gives, for every method."""

import json
import subprocess

import numpy as np
import pytest

from stanmagic.toolchain import discovery, lean, stanc
from stanmagic.toolchain.compiler import Compilation
from stanmagic.toolchain.header import Header

PROGRAM = """
functions {
  int twice(int n) { return 2 * n; }
  real shifted_lpdf(real x, real by) { return normal_lupdf(x | by, 2); }
  void pull_lp(real x) { x ~ normal(1, 3); }
}
data { int N; vector[N] y; real limit; }
transformed data { real centre = mean(y) + normal_rng(0, 0.1); }
parameters {
  real<offset=centre, multiplier=2> mu;
  real<lower=0> sigma;
  vector<lower=y - 3, upper=mu + 9>[N] bounded;
  array[2] simplex[3] shares;
  tuple(real<upper=0>, real) pair;
}
transformed parameters { real variance = square(sigma); }
model {
  mu ~ shifted(twice(1));
  pull_lp(sigma);
  profile("rows") { y ~ normal(mu, sigma); }
  bounded ~ normal(y, 1);
  for (each in shares) each ~ dirichlet([3, 4, 5]');
  target += normal_lpdf(pair.1 | -2, 0.5) + normal_lupdf(pair.2 | 0, 2);
}
generated quantities {
  real y_new = normal_rng(mu, sigma);
  if (y_new > limit) reject("too large");
  real after = y_new;
}
"""
SAMPLE = "sample num_warmup=10 num_samples=20"
METHODS = [
    SAMPLE,
    f"{SAMPLE} algorithm=hmc engine=static int_time=0.5",
    "variational iter=200 output_samples=20",
    "pathfinder num_paths=1 num_draws=20",
    *(f"optimize jacobian={jacobian}" for jacobian in "01"),
    *(f"optimize algorithm=newton iter=3 jacobian={jacobian}" for jacobian in "01"),
    *(f"laplace mode=point.json draws=20 jacobian={jacobian}" for jacobian in "01"),
    *(f"log_prob constrained_params=point.json jacobian={jacobian}" for jacobian in "01"),
    "log_prob constrained_params=draws.csv",
    "generate_quantities fitted_params=draws.csv",
    "diagnose",
]
POINT = {
    "mu": 1,
    "sigma": 0.9,
    "bounded": [0, 1, 2],
    "shares": [[0.2, 0.3, 0.5]] * 2,
    "pair": {"1": -2, "2": 0},
}


@pytest.fixture(scope="module")
def executables():
    quick = Compilation(PROGRAM, threads=False).run()
    # A stock build has a header of its own, which for one program costs more than it saves.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Header, "why_unused", lambda _: "it is not worth making")
        return quick, Compilation(PROGRAM, threads=False, quick=False).run()


def output(executable, method, folder, name="output.csv"):
    words = f"{method} data file=data.json random seed=1 output file={name} sig_figs=17".split()
    env = discovery.require().env
    ran = subprocess.run([executable, *words], cwd=folder, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    lines = (folder / name).read_text().splitlines()
    if method == "diagnose":  # Its table is in comments, and ends with a rounding error.
        lines = [",".join(line.split()[1:-1]) for line in lines[-13:]]
    header, *rows = [line for line in lines if line and not line.startswith("#")]
    return header, np.loadtxt(rows, delimiter=",")


@pytest.mark.once
def test_the_quick_way_was_taken(executables):
    quick, stock = (b"stanmagic did not build" in each.read_bytes() for each in executables)
    assert quick == discovery.require().recipe.is_clang and not stock


@pytest.mark.once
@pytest.mark.parametrize("method", METHODS)
def test_each_method_gives_what_a_stock_build_gives(executables, method, tmp_path):
    limit = 1.5 if method.startswith("sample") else 1e9  # The others stop at a rejection.
    (tmp_path / "data.json").write_text(json.dumps({"N": 3, "y": [0.1, 1.2, 2.1], "limit": limit}))
    (tmp_path / "point.json").write_text(json.dumps(POINT))
    output(executables[1], SAMPLE, tmp_path, "draws.csv")
    (header, quick), (stock_header, stock) = (output(e, method, tmp_path) for e in executables)
    assert header == stock_header and quick.size
    np.testing.assert_allclose(quick, stock, rtol=1e-6, atol=1e-9)


def translated(code, folder):
    assert stanc.translate(code, folder)[0] == 0
    return folder / "model.hpp"


def test_a_programs_own_jacobian_has_the_density_built_both_ways(tmp_path):
    plain = "parameters { real<lower=0> a; } transformed parameters { real b = exp(a); }"
    for code, both in [(plain, False), (plain.replace("(a);", "(a); jacobian += a;"), True)]:
        gradient = lean.read(translated(code, tmp_path)).gradient_file()
        assert ("log_prob_impl<true, false>" in gradient) == both


@pytest.mark.parametrize(
    ("known", "unknown"),
    [(" v2.3", " v2.4"), ("public model_base_crtp", "public other"), ("#endif", "#endif\nmore")],
)
def test_unfamiliar_cpp_is_declined(tmp_path, known, unknown):
    source = translated("parameters { real a; }", tmp_path)
    assert lean.read(source)
    source.write_text(source.read_text().replace(known, unknown))
    assert lean.read(source) is None
