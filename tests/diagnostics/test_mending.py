"""Cures, against posteriors that are worked out by quadrature."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError
from stanmagic.diagnostics.cures import Cure
from stanmagic.fitting import mending
from stanmagic.notebook.locating import locate
from stanmagic.reports.checks_tab import MEND

pytestmark = pytest.mark.once

MEAN = """data { int N; vector[N] y; } parameters { real mu; }
model { mu ~ normal(0, 10); y ~ normal(mu, 1); }"""


def mean_of(grid, log_density):
    weights = np.exp(log_density - log_density.max())
    return (grid * weights).sum() / weights.sum()


def test_a_failed_report_has_one_line_to_run(funnel_fit, healthy_fit):
    assert funnel_fit.checks.next.code.endswith("mended = fit.mend()")
    for shown in (repr(funnel_fit), funnel_fit._repr_html_()):
        assert shown.count("Next:") == 1 and "adapt_delta=" not in shown
        assert shown.index("Next:") < shown.index("Divergences")
    assert healthy_fit.checks.next is None


def test_the_funnel_is_mended(funnel_fit, schools, tmp_path, capsys):
    before = repr(funnel_fit)
    better = stanmagic.load(funnel_fit.save(tmp_path / "fit.nc")).mend()
    assert better.checks.ok and better.settings.adapt_delta == 0.95
    assert "non-centred" in capsys.readouterr().out and repr(funnel_fit) == before
    mu, tau = np.meshgrid(np.linspace(-20, 30, 400), np.linspace(0.03, 30, 500))
    spread = np.hypot(tau[..., None], schools["sigma"])
    density = stats.norm(mu[..., None], spread).logpdf(schools["y"]).sum(axis=-1)
    density += stats.norm(0, 5).logpdf(mu) + stats.norm(0, 5).logpdf(tau)
    for name, grid in {"mu": mu, "tau": tau}.items():
        assert float(better[name].mean()) == approx(mean_of(grid, density), abs=0.2)
    assert list(better.summary().index) == list(funnel_fit.summary().index)
    assert better["y_rep"].attrs["observed"] == "y" and better.loo().elpd == approx(-30.7, abs=0.5)
    assert "non-centred" in repr(stanmagic.load(better.save(tmp_path / "better.nc")))
    assert better.mend(quiet=True)["mu"].equals(better["mu"])


def test_the_button_writes_cells_that_give_the_fit_that_it_saw(notebook, model, schools):
    code = model("groups_centred").code
    fit = notebook(f"%%stan m\n{code}", "fit = %stan_sample m data --seed 1", data=schools)["fit"]
    written = fit.report().actions[MEND](lambda _: None, locate(fit, fit.run.origin.command))
    cells, note = written.texts, written.note
    assert cells[0].startswith("%%stan m_mended\n") and "It passes" in note
    assert cells[1] == "fit_mended = %stan_sample m_mended data --seed 1 --adapt-delta 0.95"
    assert notebook(*cells)["fit_mended"]["tau"].equals(fit.mend(quiet=True)["tau"])
    rows = list(notebook()["fit_mended"].summary().index)
    assert rows == [*fit.summary().index, *(f"theta_raw[{j}]" for j in range(1, 9))]
    plain = notebook("plain = m.sample(data, seed=1)")["plain"]
    cells = (
        plain.report().actions[MEND](lambda _: None, locate(plain, plain.run.origin.command)).texts
    )
    assert notebook(*cells)["plain_mended"].checks.ok


def test_short_chains_are_lengthened_and_wrong_units_are_not_mended():
    model = stanmagic.Model(MEAN)
    short = model.sample({"y": [1.0, 2.0]}, iter_sampling=40, seed=1)
    longer = short.mend(quiet=True)
    assert not short.checks.ok and longer.checks.ok and longer.model.code == MEAN
    assert "iter_sampling=" in short.checks.next.code
    with pytest.raises(StanError, match=r"(?s)no sure cure.*widen the prior"):
        model.sample({"y": [4200.0, 4300.0]}, seed=1).mend()


def test_the_funnel_of_a_noise_scale_is_named_and_mended():
    code = """data { int N; vector[N] y; } parameters { real<lower=0> sigma; vector[N] state; }
    model { sigma ~ exponential(1); state ~ normal(0, 2); y ~ normal(state, sigma); }"""
    y = np.random.default_rng(1).normal(0, 2, 30)
    fit = stanmagic.Model(code).sample({"y": y}, seed=1)
    cause = fit.checks.findings[0]
    assert (cause.kind, cause.variables[0]) == ("funnel", "sigma") and "noise" in cause.message
    better, sigma = fit.mend(quiet=True), np.linspace(0.001, 8, 4000)
    density = stats.norm(0, np.hypot(2, sigma[:, None])).logpdf(y).sum(axis=1) - sigma
    assert better.checks.ok
    assert float(better["sigma"].mean()) == approx(mean_of(sigma, density), abs=0.04)


def test_every_missing_bound_is_declared_at_once_and_the_starts_are_kept():
    code = "parameters { vector[9] p, q; } model { p ~ beta(1, 3); q ~ exponential(1); }"
    fit = stanmagic.Model(code).sample(inits={"p": [0.3] * 9, "q": [1.0] * 9}, seed=1)
    assert fit.checks.findings[0].kind == "bounds"
    better = fit.mend(quiet=True)
    assert better.checks.ok and better.settings.inits is not None
    assert (float(better["p"].mean()), float(better["q"].mean())) == approx((0.25, 1), abs=0.03)


def test_derived_quantities_are_kept_and_a_loss_is_told(tmp_path, capsys):
    short = stanmagic.Model(MEAN).sample({"y": [1.0, 2.0]}, iter_sampling=40, seed=1)
    factor = [2]
    derived = short.derive(twice=lambda p: 2 * p["mu"], changed=lambda p: factor[0] * p["mu"])
    derived, factor[0] = derived.derive(more=lambda p: p["twice"] + 1), 3
    better = derived.mend()
    assert better["more"].values == approx(2 * better["mu"].values + 1) and better.checks.ok
    assert "changed" not in list(better) and "changed could not" in capsys.readouterr().out
    stanmagic.load(derived.save(tmp_path / "fit.nc")).mend()
    assert "twice, changed, more could not" in capsys.readouterr().out


def test_derive_takes_an_element_by_its_name(healthy_fit):
    fit = healthy_fit.derive(gap=lambda p: p["alpha[north]"] - p["alpha[south]"])
    alpha = healthy_fit["alpha"]
    assert fit["gap"].values == approx((alpha.sel(J="north") - alpha.sel(J="south")).values)
    with pytest.raises(StanError, match=r"Did you mean alpha\[north\]"):
        healthy_fit.derive(gap=lambda p: p["alpha[norht]"])


def test_a_cure_that_does_harm_is_not_returned(monkeypatch):
    short = stanmagic.Model(MEAN).sample({"y": [1.0, 2.0]}, iter_sampling=150, seed=1)
    harm = Cure(None, {"iter_warmup": 0, "step_size": 1e-3, "max_treedepth": 2})
    monkeypatch.setattr(mending, "cure_for", lambda *_: harm)
    assert not short.checks.ok and short.mend(quiet=True)["mu"].equals(short["mu"])
