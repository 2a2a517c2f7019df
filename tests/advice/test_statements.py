"""A statement from which nothing can be derived is mended as advised, and then all is right."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.derived.density_check import require_understood
from stanmagic.fitting.prior_sampling import require_proper_prior
from stanmagic.lang import read_program

pytestmark = pytest.mark.once
# One program holds every mended statement, so that they share a build.
MENDED = """data { int N, M; vector[N] y, w, t, v, twice; array[N] int<lower=1> k; array[N] int c;
  real limit, spread, guess; }
transformed data { vector[N] root = cbrt(v), logged = log(twice);
  array[N] int less; for (n in 1:N) less[n] = c[n] - 1; }
parameters { real mu, other, once, third; real<lower=0> rate; }
model { mu ~ normal(guess, 2); rate ~ gamma(2, 1); third ~ normal(0, 1);
  once ~ normal(0, 3);
  other ~ normal(0, spread);
  y ~ normal(mu, 1);
  w ~ normal(third, 1);
  for (n in 1:N) k[n] ~ poisson(rate) T[1, ];
  t ~ exponential(rate); for (m in 1:M) target += exponential_lccdf(limit | rate);
  root ~ normal(mu, 1);
  for (n in 1:N) less[n] ~ poisson(rate);
  logged[1] ~ normal(mu, 1); logged[2:] ~ normal(mu, 1); }"""
CENSORED = {
    "for (m in 1:M) target += exponential_lccdf(limit | rate);": "later ~ exponential(rate);",
    "parameters {": "parameters { vector<lower=limit>[M] later;",
}
FAULTS = [
    ({"once ~": "for (n in 1:N) once ~"}, "Move it out of the loop"),
    (
        {"other ~ normal(0, spread)": "target += -0.5 * dot_self(other / rep_vector(spread, M))"},
        "Write it as a distribution",
    ),
    ({"y ~ normal(mu, 1)": "target += -0.5 * dot_self(y - mu)"}, "Write it as a distribution"),
    ({"w ~ normal(third, 1)": "third ~ normal(w, 1)"}, "put them on the left"),
    ({" T[1, ];": "; target += -N * log1m_exp(-rate);"}, r"give the bounds instead.*T\[1, \]"),
    (CENSORED, r"delete later.*target \+= exponential_lccdf\(limit"),
    ({"root ~": "cbrt(v) ~"}, "cannot be undone. Compute it in transformed data"),
    ({"for (n in 1:N) less[n] ~": "c[1] - 1 ~"}, "a count. Compute that in transformed data"),
    ({"logged[1] ~": "twice[1] ~", "logged[2:] ~": "log(twice[2:]) ~"}, "Do that once"),
]


def with_fault(changes):
    code = MENDED
    for old, new in changes.items():
        assert code.count(old) == 1
        code = code.replace(old, new)
    return read_program(code)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({name: rng.lognormal(0, 0.5, 12) for name in ("y", "w", "t", "v", "twice")})
    df = df.assign(k=1 + rng.poisson(1, 12), c=1 + rng.poisson(1, 12))
    return df, {"M": 3, "limit": 4, "spread": 5, "guess": 1}


@pytest.mark.parametrize(("changes", "advice"), FAULTS)
def test_each_fault_gets_the_advice_that_the_mended_program_follows(changes, advice):
    program = with_fault(changes)
    with pytest.raises(StanError, match=f"(?s){advice}"):
        require_understood(factors_of(graph_of(program)))
    with pytest.raises(StanError, match=f"(?s){advice}") as error:
        require_proper_prior(program, [])
    assert "generated quantities" not in str(error.value)  # That would not help a prior.


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"once ~ normal(0, 3);": ""}, "Give it one"),
        ({"normal(guess, 2)": "normal(mean(y), 2)"}, "Write it with numbers of its own"),
    ],
)
def test_a_prior_that_cannot_be_drawn_from(changes, advice):
    with pytest.raises(StanError, match=advice):
        require_proper_prior(with_fault(changes), ["y"])


def test_with_no_likelihood_the_data_go_on_the_left():
    code = MENDED.partition("model {")[0] + "model { mu ~ normal(0, 1); }"
    with pytest.raises(StanError, match="write it with the data on the left"):
        require_proper_prior(read_program(code), [])


def test_what_changes_in_the_loop_is_not_to_be_moved_out_of_it():
    program = with_fault({"once ~ normal(0, 3)": "for (n in 1:N) once ~ normal(mu * n, 3)"})
    with pytest.raises(StanError, match="once is given a distribution N times") as error:
        require_understood(factors_of(graph_of(program)))
    assert "Move it" not in str(error.value)


def test_the_mended_program_has_the_right_densities(data, short, draws):
    df, fit = data[0], stanmagic.Model(MENDED).sample(*data, **short)
    mu, third, rate = (draws(fit, name) for name in ("mu", "third", "rate"))
    counts = stats.poisson(rate)
    exact = {
        "w": stats.norm(third).logpdf(df.w),
        "k": counts.logpmf(df.k) - counts.logsf(0),
        "M": stats.expon(scale=1 / rate).logsf([4] * 3),
        "root": stats.norm(mu).logpdf(np.cbrt(df.v)),
        "less": counts.logpmf(df.c - 1),
        "logged": stats.norm(mu).logpdf(np.log(df.twice)),
    }
    for name, densities in exact.items():
        assert draws(fit, f"log_lik_{name}") == approx(densities)
    assert [draws(fit, name).std() for name in ("once", "other")] == approx([3, 5], rel=0.15)


def test_the_mended_program_has_the_right_prior(data, short, draws):
    df, constants = data
    prior = stanmagic.Model(MENDED).sample(
        df.drop(columns=["y", "k"]), constants, prior_only=True, **short
    )
    laws = {"mu": stats.norm(1, 2), "once": stats.norm(0, 3), "other": stats.norm(0, 5)}
    for name, law in (laws | {"third": stats.norm(), "rate": stats.gamma(2)}).items():
        assert stats.kstest(draws(prior, name).ravel(), law.cdf).pvalue > 1e-4
    rate, k = draws(prior, "rate"), draws(prior, "k_rep")
    assert k.min() == 1 and (k - rate / -np.expm1(-rate)).mean() == approx(0, abs=0.05)
    with pytest.raises(StanError, match=r"(?s)values of y.*Add them to the data"):
        prior["log_lik_y"]
    prior = stanmagic.Model(MENDED).sample(*data, prior_only=True, **short)
    assert draws(prior, "log_lik_y") == approx(stats.norm(draws(prior, "mu")).logpdf(df.y))


# What only the built model shows. With no trouble, each statement is as its refusal advises.
SWITCHED = """functions { real wide_lpdf(real v, real m) { return -square(v - m) / 8; }
  real whole_lpdf(vector v, real m) { return -dot_self(v - m) / 18; }
  real listed_lpmf(int k, real p) { return log([p, 1 - p][k + 2]); } %s }
data { int N, J, trouble; vector[N] y, w, one, all, v, far; array[N] int<lower=1, upper=J> g;
  array[N] int%s sign, again; real centre, error; }
transformed data { vector[N] z; for (n in 1:N) z[n] = 2 * v[N + 1 - n]; }
parameters { real mu, other; vector[J] u; real<lower=0, upper=1> p; }
model { mu ~ normal(0, 2);
  if (trouble == 1) other ~ normal(mean(w), 1 / sqrt(N)); else other ~ normal(centre, error);
  if (trouble == 2) u[g] ~ normal(0, 1); else u ~ normal(0, 1);
  y ~ normal(mu, 1);
  if (trouble == 3) target += sum(y);
  for (n in 1:N) one[n] ~ wide(mu);
  all ~ whole(mu);
  z ~ normal(mu, 1);
  far ~ student_t(0.5 + p, mu, 1);
  if (trouble == 5) for (n in 1:N) target += sign[n] != 0 ? log(p) : log1m(p);
  if (trouble == 4) for (n in 1:N) again[n] ~ listed(p); }"""
DRAWS = """real wide_rng(real m) { return normal_rng(m, 2); }
  vector whole_rng(real m) { return to_vector(normal_rng(rep_vector(m, 12), 3)); }"""


@pytest.fixture(scope="module")
def switched(short):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({n: rng.normal(size=12) for n in ("y", "w", "one", "all", "v", "far")})
    df = df.assign(g=np.arange(12) % 3 + 1, sign=-(np.arange(12) % 2))
    df["again"] = df.sign
    numbers = {"centre": df.w.mean(), "error": 12**-0.5}

    def fit(trouble=0, functions=DRAWS, bounds="<lower=-1, upper=0>"):
        model = stanmagic.Model(SWITCHED % (functions, bounds))
        return model.sample(df, numbers, {"trouble": trouble}, **short)

    return fit


@pytest.fixture(scope="module")
def followed(switched):
    return switched()


@pytest.mark.parametrize(
    ("trouble", "advice"),
    [
        (1, "work out its numbers beforehand and pass them as data"),
        (2, r"write u in place of u\[g\]"),
        (3, "removing it changes no draw"),
    ],
)
def test_a_term_that_is_refused_on_the_model(switched, followed, draws, trouble, advice):
    with pytest.raises(StanError, match=advice):
        switched(trouble)["log_lik_y"]
    values = followed.data.values
    exact = stats.norm(draws(followed, "mu")).logpdf(values["y"])
    assert draws(followed, "log_lik_y") == approx(exact)
    assert draws(followed, "other").mean() == approx(values["w"].mean(), abs=0.05)
    assert draws(followed, "u").std() == approx(1, abs=0.1)


def test_defining_an_rng(switched, followed, draws):
    without = switched(functions="", bounds="")
    for name, family, spread in (("one", "wide", 2), ("all", "whole", 3)):
        with pytest.raises(StanError, match=f"Define {family}_rng, which draws the first"):
            without[f"{name}_rep"]
        noise = (draws(followed, f"{name}_rep") - draws(followed, "mu")) / spread
        assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-4


def test_declaring_the_bounds(switched, draws):
    for trouble, name, reason in ((5, "sign", "without all the values"), (4, "again", "stopped")):
        with pytest.raises(StanError, match=f"{reason}.*declare those bounds"):
            switched(trouble, functions="", bounds="")[f"{name}_rep"]
        fit = switched(trouble)
        means = fit.expected(var_name=name).draws.values.reshape(-1, 12)
        assert means == approx(np.repeat(-draws(fit, "p"), 12, axis=1))


def test_the_replicate_on_the_models_own_scale(followed, draws):
    with pytest.raises(StanError, match="Use z_rep"):
        followed["v_rep"]
    noise = draws(followed, "z_rep") - draws(followed, "mu")
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-4


def test_the_median_where_there_is_no_mean(followed, draws):
    with pytest.raises(StanError, match=r"Say which outcome is meant, with var_name=: .*far"):
        followed.expected()
    with pytest.raises(StanError, match=r"the column q50 of fit\.predict\(\)\.summary\(\)"):
        followed.expected(var_name="far")
    median = followed.predict().summary().loc["far_rep[1]", "q50"]
    assert median == approx(np.median(draws(followed, "mu")), abs=0.2)
    medians = followed.expected(var_name="far", of="median").draws.values
    assert medians[..., 0].ravel() == approx(draws(followed, "mu").ravel())


BY_HAND = """data { int N; vector[N] x, height; } parameters { real b; }
transformed parameters { vector[N] kept;
  for (n in 1:N) kept[n] = normal_lpdf(height[n] | b * x[n], 1); }
model { b ~ normal(0, 1); target += -0.5 * dot_self(height - b * x); }
generated quantities { %s }"""
LOG_LIK = "vector[N] log_lik; for (n in 1:N) log_lik[n] = normal_lpdf(height[n] | b * x[n], 1);"


def test_writing_the_replicate_and_the_log_lik_by_hand(short, draws):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=20)})
    df["height"] = rng.normal(df.x)
    with pytest.raises(StanError, match=r"write log_lik and y_rep.*outcome's name in place of y"):
        require_understood(factors_of(graph_of(read_program(BY_HAND % ""))))
    own = f"{LOG_LIK} array[N] real height_rep = normal_rng(b * x, 1);"
    fit = stanmagic.Model(BY_HAND % own).sample(df, **short)
    x, y = df.x.values, df.height.values
    variance = 1 / (1 + x @ x - x**2)
    exact = stats.norm(x * variance * (x @ y - x * y), np.sqrt(1 + variance * x**2)).logpdf(y)
    assert fit.loo().pointwise.values == approx(exact, abs=0.1)
    with pytest.raises(StanError, match="Put it in generated quantities"):
        fit.model.sample(df, log_likelihood="kept", **short).kfold(2)
    assert fit.kfold(20, quiet=True).pointwise.values == approx(exact, abs=0.1)
    assert "height" in fit.plot.ppc().title
    with pytest.raises(StanError, match="not understood") as error:
        fit.expected()
    assert "generated quantities" not in str(error.value)  # It has both already.


def test_a_log_lik_that_does_not_say_what_it_is_the_density_of(short):
    df = pd.DataFrame({"x": 1.0, "height": np.linspace(-1, 1, 8)})
    squares = "vector[N] log_lik = -0.5 * square(height - b * x);"
    own = f"{LOG_LIK} array[N] real height_rep = normal_rng(b * x, 1);"
    faulty, mended = (stanmagic.Model(BY_HAND % each) for each in (squares, own))
    other = mended.sample(df.assign(x=0.0), **short)
    with pytest.raises(StanError, match="Compute log_lik with an _lpdf"):
        stanmagic.compare({"mean": faulty.sample(df, **short), "zero": other})
    table = stanmagic.compare({"mean": mended.sample(df, **short), "zero": other})
    exact = stats.norm(-df.height / 8, (9 / 8) ** 0.5).logpdf(df.height).sum()
    assert table.loc["mean", "elpd"] == approx(exact, abs=0.2)
    assert table.loc["zero", "elpd"] == approx(stats.norm.logpdf(df.height).sum())
