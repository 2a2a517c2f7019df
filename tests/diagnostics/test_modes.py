"""Modes are weighed, a symmetry is named only if the density has it, and the advice works."""

import re

import numpy as np
import pytest
from pytest import approx

import stanmagic
from stanmagic import StanError
from stanmagic.notebook.locating import locate
from stanmagic.reports.checks_tab import MEND

pytestmark = pytest.mark.once
# With `odd` at 0 the modes are at -2 and 2. Otherwise they are of one height, and no mirror image.
ROOT = """data { real odd, lean; } parameters { real r; }
model { target += -5 * square((r - 2) * (r + 2 + odd)) + lean * r; }"""
MIXTURE = """data { int N; vector[N] x, y; real lean; }
parameters { vector[2] beta; vector<lower=0>[2] s; real<lower=0, upper=1> w; }
model { beta ~ normal([lean, 0], 5); s ~ lognormal(-1, 0.5);
  for (n in 1:N) target += log_mix(w, normal_lpdf(y[n] | beta[1] * x[n], s[1]),
    normal_lpdf(y[n] | beta[2] * x[n], s[2])); }"""
FACTOR = """data { int N, P; matrix[N, P] Y; } parameters { vector[P] loading; vector[N] score; }
model { loading ~ std_normal(); score ~ std_normal();
  to_vector(Y) ~ normal(to_vector(score * loading'), 0.6); }"""


def from_both_sides(**data):
    inits = [{"r": start} for start in (2, -2, 2, -2)]
    return stanmagic.Model(ROOT).sample({"odd": 0, "lean": 0} | data, inits=inits, seed=1)


def test_chains_with_no_mass_are_named_and_restarted(tmp_path):
    fit = from_both_sides(lean=10)
    (finding,) = fit.checks.findings
    low = [str(chain + 1) for chain in np.flatnonzero(fit["r"].mean("draw") < 0)]
    assert finding.kind == "stuck" and re.match(
        rf"Chains? {', '.join(low)} \w+ stuck", finding.message
    )
    assert int(re.search(r"is (\d+)", finding.message)[1]) == approx(40, abs=1)
    r = np.linspace(-4, 4, 8001)
    right = np.average(r, weights=np.exp(-5 * (r**2 - 4) ** 2 + 10 * r))
    better = stanmagic.load(fit.save(tmp_path / "fit.nc")).mend(quiet=True)
    assert better.checks.ok and float(better["r"].mean()) == approx(right, abs=0.01)


def test_the_button_restarts_them_too(notebook):
    line = "fit = m.sample({'odd': 0, 'lean': 10}, inits=[{'r': 2}, {'r': -2}] * 2, seed=1)"
    fit = notebook(line, m=stanmagic.Model(ROOT))["fit"]
    cells = fit.report().actions[MEND](lambda _: None, locate(fit, fit.run.origin.command)).texts
    assert notebook(*cells)["fit_mended"].checks.ok


@pytest.mark.parametrize("data", [{"lean": 0.5}, {"odd": 0.1}])
def test_modes_of_like_mass_get_no_cure_and_no_false_symmetry(data):
    fit = from_both_sides(**data)
    assert fit.checks.findings[0].kind == "multimodal" and "sign" not in repr(fit.checks)
    assert "with a bound" in fit.checks.next.words
    with pytest.raises(StanError, match="no sure cure"):
        fit.mend()


def test_a_free_sign_is_named_and_a_bound_settles_it(tmp_path):
    checks = stanmagic.load(from_both_sides().save(tmp_path / "fit.nc")).checks
    assert "signs reversed in r" in checks.findings[0].message
    assert "Declare r with <lower=0>" in checks.next.words
    bounded = stanmagic.Model(ROOT.replace("real r;", "real<lower=0> r;"))
    r = np.linspace(0, 4, 4001)
    for odd in (0, 0.1):  # The second follows the advice for modes with no symmetry.
        fit = bounded.sample({"odd": odd, "lean": 0}, seed=1)
        right = np.average(r, weights=np.exp(-5 * ((r - 2) * (r + 2 + odd)) ** 2))
        assert fit.checks.ok and float(fit["r"].mean()) == approx(right, abs=0.01)


def test_swapped_parts_are_no_reversed_sign_and_an_order_settles_them():
    rng = np.random.default_rng(1)
    x, is_rising = rng.uniform(1, 2, 60), np.arange(60) < 40
    y = rng.normal(np.where(is_rising, 2, -2) * x, np.where(is_rising, 0.2, 0.6))
    data, options = {"x": x, "y": y, "lean": 0}, {"iter_warmup": 400, "seed": 1}
    inits = [{"beta": beta} for beta in ([2, -2], [-2, 2])] * 2
    checks = stanmagic.Model(MIXTURE).sample(data, inits=inits, **options).checks
    assert "label switching" in checks.findings[0].message and "revers" not in repr(checks)
    ordered = stanmagic.Model(MIXTURE.replace("vector[2] beta;", checks.next.code))
    fit = ordered.sample(data, **options).mend(quiet=True)  # In case a chain starts badly.
    right = [x[part] @ y[part] / (x[part] @ x[part]) for part in (~is_rising, is_rising)]
    assert fit.checks.ok and fit.summary("beta")["mean"].to_numpy() == approx(right, abs=0.02)
    lopsided = stanmagic.Model(MIXTURE).sample(data | {"lean": 3}, inits=inits, **options).checks
    assert lopsided.findings[0].kind == "multimodal" and "label" not in repr(lopsided)


def test_the_advice_for_a_factor_that_flips_works_when_followed(notebook):
    rng = np.random.default_rng(0)
    data = {"Y": rng.normal(np.outer(rng.normal(size=40), [0.7, 0.9, -0.8, 0.9, 0.8]), 0.6)}
    cells = f"%%stan m\n{FACTOR}", "fit = %stan_sample m data --chains 6 --seed 1 --quiet"
    fit = notebook(*cells, data=data)["fit"]
    assert "signs reversed in loading, score" in fit.checks.findings[0].message
    followed = notebook(fit.checks.next.code)["fit"]
    variances, directions = np.linalg.eigh(data["Y"].T @ data["Y"] / 40)
    right = np.abs(directions[:, -1]) * np.sqrt(variances[-1] - 0.36)
    assert followed.checks.ok
    assert followed.summary("loading")["mean"].abs().to_numpy() == approx(right, abs=0.06)
