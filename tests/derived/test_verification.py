"""What is derived is held to Stan's own density, and so is a log_lik of the program's own."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError
from stanmagic.analysis import graph_of
from stanmagic.derived.density_check import density_uses_solver
from stanmagic.engine import Compiled
from stanmagic.lang import read_program
from stanmagic.storage import fit_file

SHORT = {"chains": 1, "iter_warmup": 300, "iter_sampling": 400, "seed": 1}


@pytest.fixture(scope="module")
def fit_with(model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20)
    data = {
        "x": x,
        "y": 2 + x + rng.normal(0, 2, 20),
        "z": rng.uniform(0, 4, 20),
        "k": rng.poisson(5, 20),
    }
    return lambda trouble, **options: model("misleading").sample(
        data, {"trouble": trouble}, **SHORT | options
    )


@pytest.fixture(scope="module")
def fit(fit_with):
    return fit_with(0)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (1, r"y\[3\] is given a distribution more than once \(line 18"),
        (2, r"do not add up to Stan's own log density.*line 19"),
        (3, "do not add up to Stan's own log density"),
        (4, r"probabilities add up to .* and not to 1 \(line 21"),
        (5, r"probabilities add up to 2, and not to 1 \(line 22"),
    ],
)
def test_a_mismatch_is_refused_and_the_fit_is_unharmed(fit_with, trouble, message):
    fit = fit_with(trouble)
    with pytest.raises(StanError, match=message):
        fit.expected(var_name="y")
    assert "log_prior" not in fit.idata.children and np.isfinite(fit.loo("log_lik").elpd)


def test_the_programs_own_quantities_win(fit):
    assert "derived" not in fit["y_rep"].attrs and "log_lik_y" not in fit
    assert not fit.loo("log_lik").disagreement and not fit.loo("log_lik_halves").disagreement


@pytest.mark.parametrize("name", ["log_lik_wrong", "log_lik_shifted"])
def test_loo_says_when_a_log_lik_is_not_the_model_blocks(fit, name, tmp_path):
    for each in (fit, stanmagic.load(fit.save(tmp_path / "fit.nc"))):
        result = each.loo(name)
        assert result.headline.startswith(f"{name} disagrees") and result.status != "pass"
        assert "line 17" in result.verdict and "reliable" not in result.verdict


def test_an_optimum_is_checked_at_other_points(fit_with):
    fit = fit_with(0, method="optimize")
    assert fit.expected(var_name="y").draws.values == approx(
        fit["a"].item() + fit["b"].item() * fit.data.values["x"][None, None]
    )
    with pytest.raises(StanError, match="do not add up"):
        fit_with(2, method="optimize").expected(var_name="y")


PLAIN = """data { int N; vector[N] y; } parameters { real mu; }
model { mu ~ normal(0, 10); y ~ normal(mu, 1); }"""
Y = {"y": [0.1, -0.4, 0.3, 0.2, -0.1]}


@pytest.mark.once
def test_deriving_changes_no_draw_and_its_failure_costs_no_fit(refuse_next_build):
    derived = stanmagic.Model(PLAIN).as_written().sample(Y, **SHORT)
    refuse_next_build()
    plain = stanmagic.Model(PLAIN).as_written().sample(Y, **SHORT)
    assert plain.model.replay is None and np.array_equal(plain["mu"], derived["mu"])
    with pytest.raises(StanError, match="Nothing could be derived"):
        plain["y_rep"]


def test_nothing_is_derived_until_it_is_asked_for(monkeypatch):
    asked, generate = [], Compiled.generate

    def counting(compiled, values, settings, fitted, *rest):
        asked.append(len(fitted["mu"]))
        return generate(compiled, values, settings, fitted, *rest)

    monkeypatch.setattr(Compiled, "generate", counting)
    fit = stanmagic.Model(PLAIN).sample(Y, seed=1)
    report = fit.report()
    assert {"Predictive", "LOO"} <= {tab["title"] for tab in report.content()["tabs"]} and not asked
    fit.plot.ppc()
    assert max(asked) == 1000
    assert np.array_equal(fit["y_rep"], stanmagic.Model(PLAIN).sample(Y, seed=1)["y_rep"])


def test_past_a_size_a_file_leaves_derived_draws_out_and_says_so(tmp_path, monkeypatch, capsys):
    fit = stanmagic.Model(PLAIN).sample(Y, **SHORT)
    whole = fit["y_rep"]
    monkeypatch.setattr(fit_file, "MOST_DERIVED_BYTES", 1000)
    loaded = stanmagic.load(fit.save(tmp_path / "fit.nc"))
    assert "leaves out y_rep, log_lik" in capsys.readouterr().out
    assert "posterior_predictive" not in loaded.idata.children
    assert loaded["y_rep"].identical(whole)


def test_the_model_tab_marks_each_statement_and_shows_the_stan():
    tabs = stanmagic.Model(PLAIN).sample(Y, **SHORT).report().tabs
    (html,) = (tab.html for tab in tabs if tab.title == "Model")
    assert "prior on mu" in html and "likelihood</b> of y" in html
    assert "log_lik[n] = normal_lpdf(y[n] | mu, sigma);" in html


DECAY = """functions { vector change(real t, vector amount, real rate) { return -rate * amount; }
  vector solved(array[] real t, real rate) {
    return to_vector(ode_rk45(change, [1.0]', 0, t, rate)[:, 1]); } }
data { int N; array[N] real t; vector[N] y; } parameters { real<lower=0> rate; }
transformed parameters { %s } model { rate ~ exponential(1); %s } generated quantities { %s }"""


@pytest.mark.parametrize(
    ("blocks", "is_used"),
    [
        (("", "y ~ normal(solved(t, rate), 0.1);", ""), True),
        (("vector[N] mu = solved(t, rate);", "y ~ normal(mu, 0.1);", ""), True),
        (("vector[N] mu = solved(t, rate);", "y ~ normal(rate, 0.1);", ""), False),
        (("", "y ~ normal(rate, 0.1);", "vector[N] mu = solved(t, rate);"), False),
    ],
)
def test_the_check_is_wider_only_if_the_density_uses_a_solver(blocks, is_used):
    assert density_uses_solver(graph_of(read_program(DECAY % blocks))) is is_used


@pytest.mark.once
def test_a_differential_equation_against_its_solution():
    t = np.linspace(0.2, 3, 15)
    y = np.random.default_rng(0).normal(np.exp(-0.7 * t), 0.1)
    model = stanmagic.Model(DECAY % ("", "y ~ normal(solved(t, rate), 0.1);", ""))
    fit = model.sample({"t": t, "y": y}, **SHORT)
    mean = np.exp(-fit["rate"].values[..., None] * t)
    assert fit["log_lik"].values == approx(stats.norm(mean, 0.1).logpdf(y), abs=1e-3)
    assert fit.expected().draws.values == approx(mean, abs=1e-5)
