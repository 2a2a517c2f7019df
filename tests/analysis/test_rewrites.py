"""A rewrite is the same model, or it is not offered."""

import random

import numpy as np
import pytest
from pytest import approx

import stanmagic
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.hierarchy import is_group_level
from stanmagic.derived.replay_runs import Replayer, parameter_draws
from stanmagic.lang import read_program
from stanmagic.lang.expressions import Name
from stanmagic.toolchain import stanc
from stanmagic.transforms.rewrites import affine, implied_bounds
from stanmagic.transforms.rewrites.noncentred import noncentred

START = """functions { real shifted_lp(real raw) { raw ~ std_normal(); return raw + 1; } }
data { int J; vector[J] x, y; array[J] int g; matrix[J, J] S; }
parameters { real m; real<lower=0> s;"""


def graph(declared, model, transformed=""):
    blocks = f"transformed parameters {{ {transformed} }}" * bool(transformed)
    return graph_of(read_program(f"{START} {declared}; }} {blocks} model {{ {model} }}"))


def last_prior(graph, name):
    priors = factors_of(graph).priors
    return next(each for each in reversed(priors) if name in (each.subject or each.value).names())


def is_valid(rewrite):
    return stanc.accepts(read_program(rewrite.code).plain.text)


@pytest.mark.parametrize(
    ("declared", "statement", "line"),
    [
        ("vector[J] t", "t ~ normal(0, s * 2);", "t = s * 2 * t_raw;"),
        ("vector[J] t", "t ~ student_t(4, m + x, exp(x));", "t = m + x + exp(x) .* t_raw;"),
        ("array[J] real t", "t ~ normal(m, s);", "t = to_array_1d(m + s * to_vector(t_raw));"),
        ("row_vector[J] t", "t ~ normal(x, s);", "t = to_row_vector(x) + s * t_raw;"),
        ("vector<lower=0>[J] t", "t ~ lognormal(m, s);", "t = exp(m + s * t_raw);"),
        ("vector<lower=0>[J] t", "t ~ normal(0, s);", "vector<lower=0>[J] t_raw;"),
        ("matrix[J, 2] t", "to_vector(t) ~ normal(m, s);", "t = m + s * t_raw;"),
        ("real u, t, w", "t ~ normal(m, s);", "real t = m + s * t_raw;"),
        ("vector[J] t", "real local = 2 * s; t ~ normal(m, local);", "t = m + 2 * s * t_raw;"),
        (
            "array[J] real t",
            "for (j in 1:J) target += normal_lpdf(t[j] | x[j], s);",
            "for (j in 1:J) t[j] = x[j] + s * t_raw[j];",
        ),
        (
            "array[3] vector[J] t",
            "t ~ multi_normal(x, S);",
            "for (j in 1:3) t[j] = x + cholesky_decompose(S) * t_raw[j];",
        ),
        (
            "vector[J] t",
            "t[2:J] ~ normal(t[1:(J - 1)], s);",
            "for (j in 2:J) t[j] = t[j - 1] + s * t_raw[j];",
        ),
        ("vector[J] t", "for (k in 2:J) t[k] ~ normal(m, s);", "vector[J] t = t_raw;"),
        ("vector<lower=0>[J] t", "t ~ normal(m, s);", None),
        ("vector[J] t", "t ~ normal(s, m);", None),  # The centred form keeps m positive.
        ("vector[J] t", "for (k in 1:2) t ~ normal(m, s);", None),
        ("vector[J] t", "t[g] ~ normal(m, s);", None),
        ("vector[J] t", "for (j in 1:J) t[g[j]] ~ normal(m, s);", None),
        ("vector[J] t", "for (j in 1:(J - 1)) t[j] ~ normal(t[j + 1], s);", None),
        ("vector[J] t", "t ~ normal(mean(t), s);", None),
        ("vector[J] t", "real c = mean(t); t ~ normal(c, s);", None),
        ("vector[J] t", "if (m > 0) t ~ normal(m, s);", None),
        ("vector[J] t", "target += 2 * normal_lpdf(t | m, s);", None),
        ("real t", "t ~ normal(m, s) T[0, ];", None),
        ("real t", "real h = 1; t ~ normal(h / 2, s);", None),
        ("real t", "target += log_mix(0.5, normal_lpdf(t | 0, s), normal_lpdf(t | 0, 9));", None),
        ("real t; real<lower=t> u", "t ~ normal(m, s);", None),
        ("real t", "real h = m > 0; t ~ normal(h / 2, s);", None),
        ("real t", "real h = shifted_lp(m); t ~ normal(h, s);", None),
        ("vector[J] t", "for (j in 1:J) { if (j == 2) continue; t[j] ~ normal(m, s); }", None),
        ("ordered[J] t", "t ~ normal(m, s);", None),
    ],
)
def test_the_non_centred_form_is_valid_stan_or_absent(declared, statement, line):
    read = graph(declared, statement)
    rewrite = noncentred(read, last_prior(read, "t"))
    if line is None:
        assert rewrite is None
    else:
        assert line in rewrite.lines and is_valid(rewrite)


def test_comments_and_layout_are_kept():
    code = """parameters {
  vector[2] t;  // the groups
  real m;  // their mean
  real<lower=0> s;  // their spread
}  // the end
model {
  t ~ normal(m, s);  // pooled
}
"""
    read = graph_of(read_program(code))
    prior = last_prior(read, "t")
    moved = affine.like_its_prior(read, prior).code
    assert "s;  // their spread\n  vector<offset=m, multiplier=s>[2] t;\n}" in moved
    assert (
        "}  // the end\ntransformed parameters {\n  vector[2] t = m + s * t_raw;\n}\nmodel {\n"
        "  t_raw ~ std_normal();  // pooled\n"
    ) in noncentred(read, prior).code


@pytest.mark.parametrize(
    ("declared", "model", "transformed", "expected"),
    [
        ("real p", "p ~ uniform(0, 1);", "", "real<lower=0, upper=1> p;"),
        ("real<lower=0> p", "p ~ uniform(0, 10);", "", "real<lower=0, upper=10> p;"),
        ("real p; real<lower=0> top", "p ~ uniform(0, top);", "", "real<lower=0, upper=top> p;"),
        ("real p", "g ~ bernoulli(p);", "", "real<lower=0, upper=1> p;"),
        ("real p", "p ~ normal(0, 1) T[2, ];", "", "real<lower=2> p;"),
        ("real p", "y ~ normal(m, q);", "real q = 1 / sqrt(p);", "real<lower=0> p;"),
        ("vector[J] p", "for (j in 1:J) y[j] ~ normal(m, p[j]);", "", "vector<lower=0>[J] p;"),
        ("real p", "y ~ uniform(0, p);", "", "real<lower=max(y)> p;"),
        ("real<lower=0> p", "p ~ normal(0, 1) T[0, positive_infinity()];", "", None),
        ("real<lower=0.1> p", "p ~ gamma(2, 1);", "", None),
        ("real p", "y ~ normal(m, exp(p));", "", None),
        ("real p", "y ~ skew_normal(m, s, p);", "", None),
        ("real p", "if (p > 0) y ~ normal(m, p);", "", None),
        ("real p", "target += p > 0 ? normal_lpdf(y | m, p) : 0;", "", None),
        ("vector[J] p", "p[1] ~ gamma(2, 1);", "", None),
        (
            "real p",
            "target += log_mix(0.5, uniform_lpdf(p | 0, 1), normal_lpdf(p | 0, 1));",
            "",
            None,
        ),
    ],
)
def test_a_bound_is_implied_only_where_the_density_is_zero(declared, model, transformed, expected):
    read = graph(declared, model, transformed)
    missing = implied_bounds.missing_bounds(read)
    if expected is None:
        assert missing == []
    else:
        rewrite = implied_bounds.with_bounds(read, missing)
        assert rewrite.lines == expected and is_valid(rewrite)
        assert implied_bounds.missing_bounds(graph_of(read_program(rewrite.code))) == []


@pytest.mark.parametrize(
    ("declared", "model", "is_level"),
    [
        ("vector[J] t", "y ~ normal(t, 1); t ~ normal(m, s);", True),
        ("vector[J] t", "y ~ normal(m + s * t, 1); t ~ normal(0, 1);", True),
        ("vector[J] t", "y ~ normal(exp(m) * t, 1); t ~ std_normal();", True),
        ("vector[J] t", "y ~ normal(t, s); t ~ normal(0, s / 10);", False),
        ("vector[J] t", "y ~ normal(t, 1); t ~ normal(m, 0.1);", True),
        ("vector[J] t", "y ~ normal(t, 1); t ~ normal(0, 0.1);", False),
        ("vector[J] t", "y ~ normal(t .* exp(-s * x), 1); t ~ normal(0, 1);", False),
        ("real t", "y ~ normal(t, 1); t ~ normal(0, s);", False),
    ],
)
def test_a_level_of_a_hierarchy_is_told_from_a_belief(declared, model, is_level):
    read = graph(declared, model)
    assert is_group_level(factors_of(read), last_prior(read, "t")) == is_level


def test_a_models_cell_points_out_a_missing_bound():
    (warning,) = stanmagic.Model("parameters { real p; }\nmodel { p ~ beta(2, 2); }").warnings
    assert "beta (line 2)" in warning and "real<lower=0, upper=1> p;" in warning


def test_any_rewrite_of_a_random_program_is_valid_stan():
    rng, count = random.Random(0), 0
    kinds = ["real t", "vector[J] t", "array[J] real t", "row_vector[J] t", "vector<lower=0>[J] t"]
    for _ in range(60):
        declared, is_looped = rng.choice(kinds), rng.random() < 0.5
        at = "[j]" * (is_looped and declared != "real t")
        location = rng.choice(["0", "m", "-m + 1", f"x{at}", f"m * x{at}", "u", "J > 1 ? m : 0"])
        scale = rng.choice(["s", "s + 1", f"exp(x{at})", "v", "s / 2"])
        form = rng.choice(["t{} ~ normal({}, {});", "target += cauchy_lpdf(t{} | {}, {});"])
        statement = "for (j in 1:J) " * bool(at) + form.format(at, location, scale)
        read = graph(declared, statement, "real u; real v = sqrt(s); u = 2 * m;")
        if declared == "real t" and "x" in location + scale:  # A likelihood, written backwards.
            assert factors_of(read).opaque
            continue
        prior = last_prior(read, "t")
        for rewrite in filter(
            None, [noncentred(read, prior) or affine.like_its_prior(read, prior)]
        ):
            assert is_valid(rewrite), rewrite.code
            count += 1
    assert count > 30


@pytest.mark.once
def test_the_log_density_changes_by_just_the_jacobian(model):
    original = model("hierarchies")
    code = original.code

    def apply(make):
        nonlocal code
        code = make(graph_of(read_program(code))).code

    for name in ("plain", "positive", "walk", "partial", "pairs"):
        apply(lambda read, name=name: noncentred(read, last_prior(read, name)))
    apply(
        lambda read: noncentred(
            read, next(p for p in factors_of(read).priors if p.name == "looped")
        )
    )
    apply(lambda read: affine.like_its_prior(read, last_prior(read, "cut")))
    apply(lambda read: affine.centred(read, "plain_raw", Name("m"), Name("s")))
    apply(lambda read: affine.rescaled(read, "m", [0.5]))
    apply(
        lambda read: implied_bounds.with_bounds(
            read, [b for b in implied_bounds.missing_bounds(read) if b.name == "share"]
        )
    )
    fit = stanmagic.Model(code).sample(chains=1, iter_warmup=100, iter_sampling=30, seed=1)
    drawn = {name: fit[name].values for name in fit}

    def density(of):
        return Replayer(of, {}, fit.settings, parameter_draws(of.program, drawn)).log_density()

    s, spreads, factor = (drawn[name][0] for name in ("s", "spreads", "L"))
    jacobian = (
        3 * np.log(2 * s)  # plain
        + 3 * np.log(np.sqrt(s))  # looped
        + np.log(spreads * drawn["positive"][0]).sum(axis=1)
        + 5 * np.log(s)  # walk and partial
        + 3 * np.log(spreads.prod(axis=1) * factor[:, 1, 1])  # pairs
    )
    assert np.std(jacobian) > 1
    assert np.ptp(density(fit.model) - density(original) - jacobian) == approx(0, abs=1e-5)
