"""A part of the likelihood is never taken for a prior, however its count of rows is written."""

import random

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.lang import read_program

SHORT = {"chains": 2, "iter_warmup": 300, "iter_sampling": 400, "seed": 1, "quiet": True}
COUNTS = """functions { real many(real rate) { return -200 * log1m_exp(-rate); }
  real times(real rate, real count) { return -count * log1m_exp(-rate); } }
data { int N, J, M; array[N] int<lower=1> y; vector[N] w; vector[M] v; vector[J] m; real c; }
transformed data { %s }
parameters { real<lower=0> rate; vector[J] u; }
model { rate ~ gamma(2, 1); y ~ poisson(rate);
%s
}"""


def opaque(statement, transformed_data=""):
    factors = factors_of(graph_of(read_program(COUNTS % (transformed_data, statement))))
    return [(each.statement.location.line, each.reason) for each in factors.opaque]


@pytest.mark.parametrize("seed", range(40))
def test_a_count_of_rows_is_found_through_any_chain_of_variables(seed):
    rng = random.Random(seed)
    count = rng.choice(
        ["N", "size(y)", "num_elements(w)", "N - J", "M", "200", "200.0", "1 / 0.005"]
    )
    declarations = []
    for name in ["first", "second", "third"][: rng.randint(0, 3)]:
        declarations.append(
            f"real {name} = {rng.choice(['{}', '1.0 * ({})', '({}) + 0'])};".format(count)
        )
        count = name
    term = rng.choice(
        [
            "target += -({}) * log1m_exp(-rate);",
            "target += log1m_exp(-rate) * -({});",
            "target += -log(pow(1 - exp(-rate), {}));",
            "target += times(rate, {});",
            "real lost = ({}) * log1m_exp(-rate); target += -lost;",
        ]
    )
    assert [line for line, _ in opaque(term.format(count), " ".join(declarations))] == [7]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("for (n in 1:200) target += -log1m_exp(-rate);", "scaled by 200"),
        ("real lost = 0; for (n in 1:200) lost += log1m_exp(-rate); target += -lost;", "by 200"),
        ("target += many(rate);", "scaled by 200"),
        ("rate ~ normal(w, 1);", "for each value of w"),
        ("rate ~ normal(m, 1);", "for each value of m"),
        ("for (j in 1:J) u[1] ~ normal(m[j], 1);", "for each value of m"),
        ("rate ~ normal(c, 1);", "has another prior"),
        ("u ~ normal(0, 1); u ~ normal(m, 1);", "has another prior"),
        ("for (n in 1:N) u ~ normal(0, 1);", "the same distribution N times"),
        ("target += N * exponential_lpdf(rate | 1);", "weighted by N"),
        ("for (n in 1:N) target += w[n] * normal_lpdf(u[1] | y[n], 1);", "the observations"),
    ],
)
def test_what_may_be_a_likelihood_is_refused_with_its_reason(statement, words):
    ((line, reason),) = opaque(statement)
    assert line == 7 and words in reason


@pytest.mark.parametrize(
    "statement",
    [
        "u ~ normal(m, c);",
        "for (j in 1:J) u[j] ~ normal(m[j], c);",
        "u[1] ~ normal(m[1], 1); u[2] ~ normal(m[2], 1);",
        "u ~ normal(0, 1 / sqrt(N));",
        "target += -0.5 * square((u[1] - 100) / 10) - 2.5 * log(rate);",
        "target += -J * log(rate) - dot_self(u) / (200 * square(rate));",
        "for (j in 1:8) target += -0.5 * square(u[j]);",
    ],
)
def test_a_prior_is_still_a_prior(statement):
    assert not opaque(statement)


# What only the built model can show. The last line is the first one's likelihood, done right.
ON_THE_MODEL = """data { int N, J, trouble; vector[N] y, w; array[N] int<lower=1, upper=J> g; }
transformed data { real error = 1 / sqrt(N); real centre = sum(y) / N; }
parameters { real mu, other, small; vector[J] u; }
model {
  if (trouble == 1) other ~ normal(mean(w), error); else other ~ normal(0, 10);
  if (trouble == 2) u[g] ~ normal(0, 1); else u ~ normal(0, 1);
  mu ~ normal(centre, 2 * sd(y));
  small ~ normal(0, error);
  y ~ normal(mu, 1);
  if (trouble == 3) w ~ normal(other, 1);
}"""


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    return {"y": rng.normal(5, 1, 30), "w": rng.normal(3, 1, 30), "g": np.arange(30) % 3 + 1}


@pytest.mark.once
@pytest.mark.parametrize("trouble", [1, 2])
def test_a_prior_that_grows_with_the_rows_is_refused_on_the_model(rows, trouble):
    model, message = stanmagic.Model(ON_THE_MODEL), rf"number of rows.*line {4 + trouble}"
    with pytest.raises(StanError, match=message):
        model.sample(rows, {"trouble": trouble}, **SHORT).loo()
    with pytest.raises(StanError, match=message):
        model.sample(rows, {"trouble": trouble}, prior_only=True, **SHORT)


@pytest.mark.once
def test_with_the_data_on_the_left_as_advised_all_is_right(rows):
    model = stanmagic.Model(ON_THE_MODEL)
    fit = model.sample(rows, {"trouble": 3}, **SHORT)
    exact = stats.norm(fit["other"].values[..., None]).logpdf(rows["w"])
    assert fit["log_lik_w"].values == approx(exact)
    prior = model.sample(rows, {"trouble": 3}, prior_only=True, **SHORT)
    assert float(prior["other"].std()) == approx(10, rel=0.1)
    assert "priors or bounds are computed from them" in prior.data.notes[-1]
    assert float(prior["small"].std()) == approx(30**-0.5, rel=0.1)


@pytest.mark.once
def test_a_count_that_the_text_hides_is_found_on_the_model():
    fit = stanmagic.Model("""data { int N; array[N] int<lower=1> y; }
    parameters { real<lower=0> rate; }
    model { rate ~ gamma(2, 1); y ~ poisson(rate); vector[N] unused;
      target += -size(unused) * log1m_exp(-rate); }""").sample({"y": [1, 1, 2, 1, 3] * 8}, **SHORT)
    assert not fit.samples.derived.factors.opaque
    for ask in (fit.loo, lambda: fit["y_rep"]):
        with pytest.raises(StanError, match=r"(?s)changes with the rows.*line 4.*T\[1, \]"):
            ask()


@pytest.mark.once
def test_constants_in_transformed_data_change_nothing():
    """The truncation is also what the refusals above advise."""
    fit = stanmagic.Model("""data { int N; array[N] int<lower=1> y, same; vector[N] t, u; }
    transformed data { int n = size(same), least = 1, lost = 4; real limit = 1.5, shape = 2; }
    parameters { real<lower=0> rate; }
    model { rate ~ gamma(2, 1);
      for (i in 1:N) y[i] ~ poisson(rate) T[1, ];
      for (i in least:n) same[i] ~ poisson(rate) T[least, ];
      t ~ weibull(2, rate); u ~ weibull(shape, rate);
      target += lost * weibull_lccdf(limit | shape, rate); }""").sample(
        dict.fromkeys(["y", "same", "t", "u"], (1, 1, 2, 1, 3) * 4), **SHORT
    )
    rate, y = fit["rate"].values[..., None], fit.data.values["y"]
    truncated = stats.poisson(rate).logpmf(y) - stats.poisson(rate).logsf(0)
    assert fit["log_lik_y"].values == approx(truncated) == fit["log_lik_same"].values
    assert fit["y_rep"].min() == fit["same_rep"].min() == 1
    assert fit["log_lik_t"].values == approx(fit["log_lik_u"].values)
    censored = stats.weibull_min(2, scale=rate).logsf([1.5] * 4)
    assert fit["log_lik_lost"].values == approx(censored)
