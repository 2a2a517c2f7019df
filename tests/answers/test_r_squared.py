"""A predictor of pure noise earns no R²."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import stanmagic
from stanmagic import StanError, glm

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"noise": rng.normal(size=120), "x": rng.normal(size=120), "id": range(120)})
    df = df.assign(tries=rng.integers(1, 200, 120), time=rng.lognormal(2, 1, 120))
    return df.assign(
        wins=rng.binomial(df.tries, 0.4),
        of_ten=rng.binomial(10, 1 / (1 + np.exp(-df.x))),
        ten=10,
        events=rng.poisson(df.time * np.exp(0.3 * df.x)),
        spread=rng.poisson(rng.lognormal(2, 1, 120)),
        y=rng.normal(df.x),
    )


@pytest.mark.parametrize(
    ("formula", "family", "cause"),
    [
        ("prop(wins, tries) ~ noise", "binomial", "tries moves its mean with no coefficient"),
        ("prop(of_ten, ten) ~ noise + offset(x)", "binomial", r"x\)? moves its mean"),
        ("events ~ noise + offset(log(time))", "poisson", r"log\(time\).* moves its mean"),
        ("spread ~ noise + (1 | id)", "poisson", r"a parameter for nearly every row \(z_id\)"),
    ],
)
@pytest.mark.parametrize("method", [{}, {"method": "optimize"}])
def test_variance_that_no_predictor_explains_is_refused(
    rows, short, formula, family, cause, method
):
    options = short if not method or "|" in formula else method | {"seed": 1}
    with pytest.raises(StanError, match=cause):
        glm(formula, rows, family, **options).r2()


def test_an_exposure_in_a_program_is_found_by_trying_it(model, rows, short):
    df = rows.assign(county=np.arange(120) % 12 + 1, u=np.arange(120) % 12 / 12, v=0.0)
    with pytest.raises(StanError, match="time moves its mean with no coefficient"):
        model("rates").sample(df, **short).r2()


def test_the_comparison_that_is_advised_tells_a_predictor_from_noise(rows, short):
    fit, other, noisy = (
        glm(f"events ~ {terms} + offset(log(time))", rows, "poisson", **short)
        for terms in ("x", "1", "noise")
    )
    with pytest.raises(StanError, match=r"stanmagic\.compare"):
        fit.r2()
    real, idle = (stanmagic.compare({"with": each, "without": other}) for each in (fit, noisy))
    assert real.verdict.startswith("with predicts") and not idle.verdict.startswith("with predicts")


def test_means_that_vary_more_than_they_predict_are_refused(short):
    rng = np.random.default_rng(3)
    df = pd.DataFrame(rng.normal(size=(40, 16)), columns=list("abcdefghijklmnoy"))
    with pytest.raises(StanError, match="no better than their mean"):
        glm(f"y ~ {' + '.join(df.columns[:-1])}", df, **short).r2()
    x = rng.exponential(size=250)  # The counts level off, which a log link does not.
    df = pd.DataFrame({"x": x, "y": rng.negative_binomial(0.5, 0.5 / (0.5 + 30 * np.tanh(x) ** 2))})
    with pytest.raises(StanError, match="no better than their mean"):
        glm("y ~ x", df, "negative_binomial", **short).r2()


def test_an_honest_r2_is_given(rows, short):
    exact = np.corrcoef(rows.x, rows.y)[0, 1] ** 2
    assert float(glm("y ~ x", rows, **short).r2().mean()) == approx(exact, abs=0.03)
    assert float(glm("y ~ noise", rows, **short).r2().mean()) < 0.05
    assert float(glm("prop(of_ten, ten) ~ x", rows, "binomial", **short).r2().mean()) > 0.5
