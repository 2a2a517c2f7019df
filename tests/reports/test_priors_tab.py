"""Sliders and sensitivities, on a model whose posterior is known in closed form."""

import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from arviz_stats import psense
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.hierarchy import is_group_level
from stanmagic.notebook.locating import locate
from stanmagic.priors import prior_trials
from stanmagic.priors.prior_intervals import prior_intervals
from stanmagic.priors.prior_numbers import prior_numbers, with_numbers
from stanmagic.regression import model_without_data
from stanmagic.reports.background import Background
from stanmagic.runtime import cancellation

MEAN = """data { int N; vector[N] y; } parameters { real mu; }
model { mu ~ normal(0, 10); y ~ normal(mu, 1); }"""
Y = np.array([2.0, 3.0, 4.0, 3.0])


def exact(mean, sd):
    precision = len(Y) + sd**-2
    return stats.norm((Y.sum() + mean / sd**2) / precision, precision**-0.5)


def tuning_of(fit):
    (tab,) = [each for each in fit.report().tabs if each.title == "Priors"]
    return tab.views[0].tuning


def curve(frame, label):
    lines = [e for e in frame.plot.panels[0].marks if e.kind == "line" and e.label == label]
    return lines[0].data["x"], lines[0].data["y"]


def centre(frame, label):
    x, heights = curve(frame, label)
    return np.average(x, weights=heights)


@pytest.fixture(scope="module")
def fit():
    return stanmagic.Model(MEAN).sample({"y": Y}, seed=1)


def test_the_picture_follows_the_sliders_and_the_fit_stays(fit):
    tuning, groups = tuning_of(fit), set(fit.tree.children)
    assert [(each.label, each.value) for each in tuning.sliders] == [("mean", 0), ("sd", 10)]
    *_, frame = tuning.frames(["mu"], [-1, 0.5])
    x, heights = curve(frame, "prior")
    assert heights == approx(stats.norm(-1, 0.5).pdf(x), abs=1e-3)
    assert centre(frame, "posterior") == approx(exact(-1, 0.5).mean(), abs=0.04)
    assert centre(frame, "your own fit") == approx(exact(0, 10).mean(), abs=0.04)
    assert "far out in its prior" in frame.warning and not frame.waiting
    median = next(each for each in frame.plot.panels[1].marks if each.kind == "line").data
    assert np.interp(0.5, median["y"], median["x"]) == approx(-1, abs=0.5)
    assert set(fit.tree.children) == groups and fit.model.code == MEAN
    with pytest.raises(StanError, match="sd for mu must be over 0"):
        next(tuning.frames(["mu"], [0, -1]))


def test_a_slow_fit_is_previewed_only_as_far_as_its_weights_allow(fit, monkeypatch):
    monkeypatch.setattr(prior_trials, "_SLOW", 0)
    near = next(tuning_of(fit).frames(["mu"], [2, 1]))
    assert "Pareto k" in near.waiting
    assert centre(near, "posterior (preview)") == approx(exact(2, 1).mean(), abs=0.04)
    far = next(tuning_of(fit).frames(["mu"], [-20, 0.1]))
    assert "too far off" in far.waiting
    assert {each.label for each in far.plot.panels[0].marks} == {"prior", "your own fit"}


def test_a_refit_that_fails_its_checks_says_so(funnel_fit):
    *_, frame = tuning_of(funnel_fit).frames(["tau"], [0, 5, 0, 1])
    assert "fails its checks" in frame.warning and "fails its checks" in frame.plot.key


def test_a_scales_posterior_keeps_its_axis_under_a_very_wide_prior(funnel_fit):
    *_, frame = tuning_of(funnel_fit).frames(["tau"], [0, 5, 0, 5000])
    x, _ = curve(frame, "posterior")
    axis = frame.plot.panels[0].x
    assert np.ptp(x) > (axis.high - axis.low) / 3


def test_the_tab_uses_the_users_names(notebook, fit):
    def note(fit):
        return next(tuning_of(fit).frames(["mu"], [0, 10])).plot.notes[0]

    names = notebook(
        "mine = m.sample({'y': y}, seed=1); both = [m.sample({'y': y})]", m=fit.model, y=Y
    )
    assert note(names["mine"]).endswith(" mine.sensitivity() has the figures.")
    assert note(names["both"][0]).endswith(" The fit's sensitivity() has the figures.")


def test_a_newer_request_cancels_the_run_before_it(fit, children_with, wait_for):
    worker, ended, done = Background(), [], threading.Event()

    def endless():
        try:
            fit.model.sample({"y": Y}, chains=1, iter_warmup=10**9, metric="diag_e")
        except cancellation.Cancelled:
            ended.append(True)

    worker.start(endless)
    wait_for(lambda: children_with("num_warmup=1000000000"))
    worker.start(done.set)
    assert done.wait(30) and ended and not children_with("num_warmup=1000000000")
    cancellation.check()  # This thread's runs are not affected.


def test_every_number_can_move_with_no_new_build():
    code = """parameters { real a; real<lower=0> b; simplex[2] p; } model {
      a ~ student_t(3, -2^2, 5.0 / 2); target += gamma_lpdf(b | 2, 1 / 2 + 0.1);
      p ~ dirichlet(rep_vector(4, 2)); }"""
    model = stanmagic.Model(code)
    fit = type("Stub", (), {"model": model, "data": model.bind({})})
    numbers = prior_numbers(fit)
    assert [each.value for each in numbers] == [3, 2, 5, 2, 2, 0.1, 4]
    changed, _ = with_numbers(fit, dict(zip(numbers, [4, -3, 7, 3, 1, 2, 9], strict=True)))
    assert "student_t(4, -(-3)^2, 7.0 / 3)" in changed.code and "1 / 2 + 2.0" in changed.code
    assert changed.build_text.text == model.build_text.text


@pytest.mark.once
def test_a_formulas_numbers_reach_its_cell(notebook):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=40), "kind": ["a, b", 'c "d"'] * 20})
    df["y"] = df.x + rng.normal(size=40)
    for line in ["%stan_glm y ~ x + kind --data df --seed 1", "glm('y ~ x + kind', df, seed=1)"]:
        fit = notebook(f"fit = {line}", df=df, glm=stanmagic.glm)["fit"]
        tuning = tuning_of(fit)
        moved = {("b[x] ~ normal", "sd"): 0.1, ("sigma ~ exponential", "rate"): 9}
        moved['b[kind[c "d"]] ~ normal', "mean"] = -1
        values = [moved.get((each.heading, each.label), each.value) for each in tuning.sliders]
        *_, frame = tuning.frames(["b[x]"], values)
        tuned = notebook(*tuning.cells(values, locate(fit, fit.run.origin.command)).texts)[
            "fit_tuned"
        ]
        changed = {name: prior for name, prior in tuned.priors.items() if prior != fit.priors[name]}
        assert len(changed) == 3 and changed["b[x]"] == "normal(0, 0.1)"
        assert centre(frame, "posterior") == approx(float(tuned["b[x]"].mean()), abs=0.01)


@pytest.mark.once
def test_the_prior_of_well_informed_slopes_is_drawn_well():
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(12), 20), rng.normal(size=240)
    y = rng.normal(rng.normal(size=12)[g] + rng.normal(size=12)[g] * x, 0.3)
    fit = stanmagic.glm("y ~ x + (x | g)", {"y": y, "x": x, "g": g}, seed=1, preset="quick")
    *_, trial = prior_trials.PriorTrials(fit).stages({})
    rate = fit.data.values["sd_g_prior_rate"]
    assert trial.prior.samples.variable("sd_g").mean(["chain", "draw"]).values == approx(
        1 / rate, rel=0.12
    )
    assert not trial.notes
    assert set(fit.sensitivity().attrs["priors"]) == {"Intercept", "b", "sigma", "sd_g", "corr_g"}


@pytest.mark.parametrize(
    "formula", ["y ~ x + (1 | g)", "y ~ x + (x | g)", "y ~ (x || g) + (1 | h)"]
)
def test_a_formulas_group_effects_are_its_only_levels(formula):
    factors = factors_of(graph_of(model_without_data(formula).program))
    for prior in factors.priors:
        assert is_group_level(factors, prior) == prior.name.startswith("z_")


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # In arviz_stats.psense.
def test_sensitivities_are_those_of_arviz(fit):
    tight = stanmagic.Model(MEAN.replace("0, 10", "2, 0.5")).sample({"y": Y}, seed=1)
    row = tight.sensitivity().loc["mu"]
    for group in ("prior", "likelihood"):
        assert row[group] == approx(float(psense(tight.idata, group=group)["mu"]), rel=1e-3)
    assert "conflict" in row["diagnosis"]
    assert fit.sensitivity().loc["mu", "diagnosis"] == "not sensitive to the prior"
    with pytest.raises(StanError, match=r"no prior on m\. Did you mean mu"):
        fit.sensitivity(priors="m")


def test_the_groups_distribution_is_not_scaled_with_the_priors(funnel_fit):
    default, named = funnel_fit.sensitivity(), funnel_fit.sensitivity(priors=["mu", "tau"])
    assert default.equals(named)
    assert funnel_fit.sensitivity(priors="theta").loc["tau", "prior"] > default.loc["tau", "prior"]


def test_each_row_of_sliders_has_its_priors_interval(fit):
    tuning = tuning_of(fit)
    assert next(tuning.frames(["mu"], [0, 10])).captions == {0: "90% is between -16.4 and 16.4"}
    assert next(tuning.frames(["mu"], [1000, 0.1])).captions == {
        0: "90% is between 999.836 and 1,000.16"
    }


@pytest.mark.parametrize(
    ("declaration", "prior", "law"),
    [
        ("real<lower=0>", "cauchy(0, 2.5)", stats.halfcauchy(0, 2.5)),
        ("real<lower=0>", "normal(-30, 1)", stats.truncnorm(30, np.inf, -30)),
        ("real<upper=9>", "normal(1, 2) T[-1, 3]", stats.truncnorm(-1, 1, 1, 2)),
        ("vector<lower=0>[2]", "gamma(3, 0.5)", stats.gamma(3, scale=2)),
        ("real<lower=other>", "normal(0, 1)", None),
        ("ordered[2]", "normal(0, 1)", None),
        ("real", "normal(other, 1)", None),
        ("real", "normal(0, 2 * 3)", None),
        ("real", "normal(0, 1); other ~ normal(a, exp(a))", stats.norm()),
        ("real", "normal(0, 1); a ~ normal(0, 2)", None),
        ("real", "normal(0, 1); target += -square(a - other)", None),
        ("real", 'normal(0, 1); if (a > 0) reject("no")', None),
        ("real", "normal(other, other); for (i in 1:4) other ~ normal(0, 1)", None),
    ],
)
def test_an_interval_heeds_bounds_or_is_not_given(fit, declaration, prior, law):
    model = stanmagic.Model(
        f"parameters {{ real other; {declaration} a; }} model {{ a ~ {prior}; }}"
    )
    unfitted = SimpleNamespace(model=model, data=fit.data)
    numbers = prior_numbers(unfitted)
    phrases = [phrase.split() for phrase in prior_intervals(unfitted, numbers, {}, 0.8).values()]
    ends = [float(words[at]) for words in phrases for at in (3, 5)]
    assert numbers and ends == approx(law.ppf([0.1, 0.9]) if law else [], rel=5e-3)
