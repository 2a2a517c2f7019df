"""Draws from the prior alone, and calibration with no generator."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError

pytestmark = pytest.mark.once
LINE = """data { int N; vector[N] x, y; } parameters { real a, b; real<lower=0> sigma; }
model { a ~ normal(1, 2); b ~ normal(0, 1); sigma ~ normal(0, 3); y ~ normal(a + b * x, sigma); }"""
ROWS = pd.DataFrame({"x": np.linspace(-1, 1, 8)})


@pytest.fixture(scope="module")
def prior(model):
    return model("priors").sample({"N": 4, "J": 3, "has_all": 1}, prior_only=True, seed=1)


def is_like(draws, law):
    return stats.kstest(np.ravel(draws), law.cdf).pvalue > 1e-4


def test_a_hierarchy_is_drawn_forward_and_has_no_funnel(prior):
    assert "independent draws from the prior" in prior.checks.verdict
    assert is_like(prior["tau"], stats.lognorm(1)) and is_like(prior["centre"], stats.norm(3))
    assert is_like((prior["theta"] - prior["centre"]) / prior["tau"], stats.norm())
    assert is_like(prior["halves"] / prior["tau"], stats.halfnorm())
    assert is_like(prior["walk[3]"], stats.norm(0, 3**0.5))


def test_a_declared_bound_has_no_normaliser_and_truncation_has_one(prior):
    assert is_like(prior["mu"], stats.skewnorm(-1)) and is_like(prior["over"], stats.skewnorm(1))
    assert is_like(prior["flat"], stats.uniform(2, 2))
    flat = prior["flat"].values
    assert is_like(
        stats.truncnorm(flat / 3, np.inf, -flat, 3).cdf(prior["cut"].values), stats.uniform()
    )


def test_constrained_types(prior):
    assert is_like(prior["pair[2]"], stats.skewnorm(1)) and is_like(
        prior["shares[3]"], stats.beta(5, 3)
    )
    assert is_like(prior["L[2,1]"], stats.beta(2, 2, -1, 2))
    assert is_like(prior["joint[2]"] / prior["spreads[2]"], stats.norm())


def test_what_needs_the_absent_outcome_is_left_out(prior, tmp_path):
    for fit in (prior, stanmagic.load(prior.save(tmp_path / "prior.nc"))):
        assert is_like(fit["y_rep"] - fit["theta[1]"], stats.norm())
        assert fit["twice"].values == approx(2 * fit["centre"].values)
        assert "gap" not in fit and "y" not in fit.data.values
        assert fit.plot.ppc().title.startswith("Prior predictive")
        with pytest.raises(StanError, match="prior alone"):
            fit.loo()
    with pytest.raises(StanError, match="needs the values of y"):
        prior["log_lik"]


def test_one_flat_element_is_refused_by_name(model):
    with pytest.raises(StanError, match=r"no prior on walk\[3\]"):
        model("priors").sample({"N": 4, "J": 3, "has_all": 0}, prior_only=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b ~ normal(0, 1);", "", "no prior on b"),
        ("normal(1, 2)", "normal(mean(y), 2)", "prior depends on the values of y"),
        ("y ~ normal(a + b * x, sigma)", "a ~ normal(y, sigma)", "put them on the left"),
        ("y ~ normal(a + b * x, sigma);", "", "no likelihood to leave out"),
        ("b ~ normal(0, 1);", "target += -dot_self(x - b);", "cannot be told from the likelihood"),
    ],
)
def test_a_prior_that_cannot_be_drawn_from_is_refused(old, new, message):
    from stanmagic.fitting.prior_sampling import require_proper_prior

    with pytest.raises(StanError, match=message):
        require_proper_prior(stanmagic.Model(LINE.replace(old, new)).program, ["y"])


def test_where_no_draw_imitates_the_prior_nuts_samples_it():
    from stanmagic.engine.settings import Settings
    from stanmagic.fitting.prior_sampling import prior_draws

    model = stanmagic.Model(LINE.replace("b ~ normal(0, 1);", "a + b ~ normal(0, 1);"))
    sampler, result = prior_draws(model, {"N": 2, "x": [0, 1], "y": [90, 90]}, Settings(1))
    assert not sampler.is_forward
    assert (result.draws["b"].mean(), result.draws["b"].std()) == approx((-1, 5**0.5), abs=0.25)


def test_the_magics(notebook):
    variables = notebook(
        f"%%stan line\n{LINE}",
        "prior = %stan_sample line df --prior-only --seed 1",
        "result = %stan_sbc line --data df --n-sims 60 --chains 1 --iter-warmup 300 --seed 1 "
        "--workers 1",
        df=ROWS,
    )
    assert is_like(variables["prior"]["sigma"], stats.halfnorm(0, 3))
    assert len(variables["prior"].predict(ROWS.head(3)).to_frame()) == 3
    result = variables["result"]
    assert not result.miscalibrated and not result.failures
    assert is_like(result.table.query("parameter == 'a'").ground_truth, stats.norm(1, 2))
    assert "tests the sampler on this model" in result.report().saved_html()


def test_calibration_resumes_on_workers_with_the_same_trials(tmp_path):
    options = {
        "data": ROWS,
        "chains": 1,
        "iter_warmup": 200,
        "iter_sampling": 200,
        "seed": 1,
        "quiet": True,
    }
    model, path = stanmagic.Model(LINE), tmp_path / "study.jsonl"
    stanmagic.sbc(model, n_sims=2, workers=1, checkpoint=path, **options)
    resumed = stanmagic.sbc(model, n_sims=5, workers=2, checkpoint=path, **options)
    whole = stanmagic.sbc(model, n_sims=5, workers=1, **options)
    assert list(resumed.table.rank_statistic) == list(whole.table.rank_statistic)


def test_what_cannot_be_simulated_asks_for_a_generator():
    lagged = LINE.replace("y ~ normal(a + b * x,", "y[2:] ~ normal(a + b * y[:N - 1],")
    with pytest.raises(StanError, match=r"(?s)uses the values of y too.*Write a generator"):
        stanmagic.sbc(stanmagic.Model(lagged), data=ROWS)
