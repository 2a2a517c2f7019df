"""Densities that are written out of sight, by hand or with gaps, against SciPy."""

from itertools import product

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from stanmagic import Model, StanError
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.toolchain import stanc

N, GAPS = 8, [2, 5]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    names = ("called", "summed", "gappy", "exact", "states", "by_hand")
    data = {name: rng.normal(0.5, 1, N) for name in names}
    data["hurdle"] = rng.lognormal(0.5, 0.5, N) * (np.arange(N) % 3 > 0)
    caught = rng.integers(2, size=(N, 3)) * (np.arange(N) % 2)[:, None]
    return data | {"gaps": GAPS, "limit": 3.0, "caught": caught}


@pytest.fixture(scope="module")
def fit(model, data):
    return model("normal_forms").sample(data, seed=1, chains=2, iter_sampling=2000)


def every_path(y, mu, p):
    """Return the log density of each value given the earlier ones, by a sum over all paths."""
    moves, totals = np.array([[p, 1 - p], [0.3, 0.7]]), [0]
    for length in range(1, len(y) + 1):
        paths = np.array(list(product([0, 1], repeat=length)))
        chances = np.log(0.5) + np.log(moves[paths[:, :-1], paths[:, 1:]]).sum(1)
        totals.append(
            special.logsumexp(chances + stats.norm.logpdf(y[:length], (paths + 1) * mu).sum(1))
        )
    return np.diff(totals)


@pytest.mark.once
@pytest.mark.parametrize("draw", [0, 77])
def test_each_log_likelihood_is_scipys(fit, data, draw):
    mu, p = (float(fit[name][0, draw]) for name in ("mu", "p"))
    history = stats.bernoulli.pmf(data["caught"], special.expit(mu)).prod(1)
    positive = np.log1p(-p) + stats.lognorm.logpdf(data["hurdle"], 0.5, scale=np.exp(mu))
    right = {
        "called": stats.norm.logpdf(data["called"], mu),
        "summed": stats.norm.logpdf(data["summed"], 2 * mu),
        "hurdle": np.where(data["hurdle"] == 0, np.log(p), positive),
        "gappy": np.delete(stats.logistic.logpdf(data["gappy"], mu), np.subtract(GAPS, 1)),
        "M": [stats.cauchy.logsf(3, mu, 2)] * 2,
        "caught": np.log(p * history + (1 - p) * ~data["caught"].any(1)),
        "states": every_path(data["states"], mu, p),
        "by_hand": every_path(data["by_hand"], mu, p),
    }
    for name, values in right.items():
        assert fit[f"log_lik_{name}"].values[0, draw] == approx(values, abs=1e-8), name


@pytest.mark.once
def test_a_hurdle_in_a_function_has_replicates_and_a_mean(fit):
    mu, p = fit["mu"].values, fit["p"].values
    mean = (1 - p) * np.exp(mu + 0.125)
    assert fit.expected(var_name="hurdle").draws.values[..., 0] == approx(mean)
    assert float((fit["hurdle_rep"] == 0).mean()) == approx(p.mean(), abs=0.01)
    assert float(fit["hurdle_rep"].mean()) == approx(mean.mean(), rel=0.03)


@pytest.mark.once
def test_a_density_with_no_name_gives_loo_and_says_why_no_more(fit):
    assert fit.loo("caught").n_observations == N
    assert "not a test of forecasts" in fit.loo("states").verdict
    assert "written by hand" in fit.loo("by_hand").verdict
    with pytest.raises(StanError, match="enough for LOO"):
        fit["caught_rep"]


PROGRAM = """functions { %s }
data { int N, K, M; vector[N] y, x; vector[M] seen; array[M] int at; array[K] int gaps;
  array[N] int is_gap, slot; array[N] vector[2] pairs; array[M] vector[N] runs; }
parameters { real mu, b; real<lower=0> s; simplex[K] w; vector[K] m, mis; vector[N] z; }
transformed parameters { %s } model { mu ~ normal(0, 5); %s }"""
EACH = "for (n in 1:N) "
PARTS = "for (k in 1:K) lp[k] += normal_lpdf(y[n] | m[k], s);"
MERGE = (
    "vector f(array[] int at, vector a, vector b) { vector[size(a)] c = a; c[at] = b; return c; }"
)
OWN = (
    "real mine_lpdf(vector y, vector mu) { real lp = 0;"
    "for (n in 1:size(y)) lp += normal_lpdf(y[n] | mu[n], 1); return lp; }"
)
ERRORS = "vector[N] e; e[1] = 0; for (t in 2:N) e[t] = y[t] - mu - b * e[t - 1];"
SEQUENCES = (
    "for (i in 1:M) { matrix[K, N] e; for (n in 1:N) for (k in 1:K)"
    " e[k, n] = normal_lpdf(runs[i, n] | m[k], s); target += hmm_marginal(e, diag_matrix(w), w); }"
)


def read(statements, computed="", functions=""):
    model = Model(PROGRAM % (functions, computed, statements))
    factors = factors_of(graph_of(model.program))
    if factors.obstacle():
        return "refused"
    assert model.replay and stanc.accepts(model.program.plain.text)
    forms = {(o.name, type(term).__name__) for o in factors.outcomes for term in o.likelihoods}
    return ", ".join(f"{name} {form.removesuffix('Likelihood')}" for name, form in sorted(forms))


@pytest.mark.once
@pytest.mark.parametrize(
    ("reading", "parts"),
    [
        (
            "y Plain",
            ["target += sum(ll);", f"vector[N] ll; {EACH}ll[n] = normal_lpdf(y[n] | mu, s);"],
        ),
        (
            "y Plain",
            [
                f"vector[N] ll; {EACH}ll[n] = normal_lpdf(y[n] | mu, s);"
                "target += dot_product(x, ll);"
            ],
        ),
        ("y Plain", ["y ~ mine(mu + b * x);", "", OWN]),
        ("y Plain", ["vector[N] r = y - mu - b * x; r ~ normal(0, s);"]),
        ("y Plain", ["for (t in 2:N) e[t] ~ normal(0, s);", ERRORS]),
        ("y Plain", [f"real e = 0; {EACH}{{ e = y[n] - b * e; e ~ normal(0, s); }}"]),
        (
            "y Plain",
            [
                f"{EACH}if (is_gap[n]) mis[slot[n]] ~ normal(b * x[n], s);"
                "else y[n] ~ normal(b * x[n], s);"
            ],
        ),
        (
            "y Hurdle",
            [
                f"{EACH}if (y[n] > 0) {{ target += log(w[1]); y[n] ~ gamma(s, 1); }}"
                "else target += log1m(w[1]);"
            ],
        ),
        (
            "y Mixture",
            [
                f"{EACH}{{ vector[K] lp = log_softmax(m * x[n]); {PARTS}"
                "target += log_sum_exp(lp); }"
            ],
        ),
        (
            "y Mixture",
            [f"vector[K] lp; {EACH}{{ lp = log(w); {PARTS} target += log_sum_exp(lp); }}"],
        ),
        ("v_observed Plain", ["v ~ normal(mu, s);", "vector[N] v; v[at] = seen; v[gaps] = mis;"]),
        ("merged_observed Plain", ["append_row(seen, mis) ~ normal(mu, s);"]),
        (
            "v_observed Plain, y Plain",
            ["vector[N] v = f(gaps, x, mis); v ~ normal(0, 1); y ~ normal(b * v, s);", "", MERGE],
        ),
        (
            "pairs Plain",
            ["array[N] vector[2] v = pairs; v[1, 1] = b; v ~ multi_normal(m, diag_matrix(w));"],
        ),
        ("y Row", [f"{EACH}target += -log(s) - square((y[n] - b * x[n]) / s) / 2;"]),
        ("y Row", [f"{EACH}{{ z[n] ~ normal(mu, s); target += -abs(y[n] - z[n]); }}"]),
        ("runs Row", [SEQUENCES]),
        # It reads another row, or holds what may be a prior, or leaves part of itself outside.
        ("refused", ["for (t in 2:N) target += -log(s) - square((y[t] - b * y[t - 1]) / s);"]),
        ("refused", [f"real last = 0; {EACH}{{ target += -abs(y[n] - b * last); last = y[n]; }}"]),
        ("refused", [f"{EACH}target += -square(y[n] - z[n]) - square(z[n] - mu);"]),
        ("refused", [f"{EACH}{{ b ~ normal(0, 1); target += -abs(y[n] - b); }}"]),
        ("refused", [f"{EACH}target += -square((y[n] - mu) / s); target += -N * log(s);"]),
        ("refused", ["y ~ normal(z, s); for (i in 1:M) target += -abs(z[at[i]] - b);"]),
        # Not all that is put in the variable reaches the target.
        (
            "refused",
            ["real lp = normal_lpdf(x | mu, s); lp = normal_lpdf(y | mu, s); target += lp;"],
        ),
        ("refused", [f"real lp; {EACH}lp = normal_lpdf(y[n] | mu, s); target += lp;"]),
        ("refused", ["real lp = normal_lpdf(y | mu, s); lp *= s; target += lp;"]),
    ],
)
def test_each_form_is_read_or_refused(reading, parts):
    assert read(*parts) == reading


def test_a_function_that_calls_itself_is_not_inlined_without_end():
    function = (
        "void again_lp(vector y, real a) { y ~ normal(a, 1); if (a > 0) again_lp(y, a - 1); }"
    )
    assert read("again_lp(y, mu);", "", function) == "refused"
