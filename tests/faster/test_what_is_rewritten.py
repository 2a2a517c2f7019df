"""Which statements are rewritten, and which must be left alone. None of this needs a build."""

import pytest

import stanmagic
from stanmagic.lang import read_program
from stanmagic.toolchain import stanc
from stanmagic.transforms.faster.rewriting import with_cheaper_gradient

AROUND = """
functions {
  real noisy(real x) { print(x); return x; }
  void add_lp(real x) { target += x; }
  real own_lpdf(real y, real mu) { return -square(y - mu); }
}
data {
  int N, J, K;
  array[N] int g, h, yes;
  vector[N] x, z, y;
  matrix[N, K] X;
  array[N] vector[K] Y;
}
parameters {
  real a, b;
  real<lower=0> s;
  vector[J] u;
  vector[K] w;
  vector[N] e;
}
model { %s }
"""
EACH = "for (n in 1:N) "
SQUARES, LOOP = "stanmagic_squares", "stanmagic_argument"


def rewritten(block):
    """Return the tokens of the rewritten model block, or None."""
    program = read_program(AROUND % block)
    assert stanc.accepts(program.plain.text)
    if (text := with_cheaper_gradient(program, program.lifted)) is None:
        return None
    assert stanc.accepts(text.text)
    return text.text.partition("\nmodel\n")[2].partition("generated quantities")[0].split()


@pytest.mark.parametrize(
    ("block", "sign"),
    [
        ("y ~ normal(a, s);", SQUARES),
        ("log(y) ~ normal(X * w + a, 2 * s);", SQUARES),
        ("y[2:N] ~ normal(a + b * y[:N - 1], s);", SQUARES),
        ("target += normal_id_glm_lupdf(y | X, a, w, s);", SQUARES),
        ("y ~ normal(a + X[, 1] * b + (x .* z) * w[2], s);", SQUARES),
        ("for (value in y) value ~ normal(a, s);", SQUARES),
        (EACH + "y[n] ~ normal(dot_product(X[n], w) + s * u[g[n]], s);", SQUARES),
        (EACH + "Y[n] ~ normal(w, s);", SQUARES),
        ("real mu; " + EACH + "{ mu = a + b * x[n]; y[n] ~ normal(mu, s); }", SQUARES),
        ("vector[N] mu = z; for (k in 1:K) mu += w[k] * X[, k]; y ~ normal(mu, s);", SQUARES),
        (
            "if (J) { y ~ normal(a, s); } else if (K) y ~ normal(b, s); else s ~ normal(0, 1);",
            SQUARES,
        ),
        ("y ~ normal(fma(x, u[g], (a + s * u)[g]), s);", SQUARES),
        ("yes ~ bernoulli(inv_logit(a + b * x));", "bernoulli_logit_glm"),
        ("y ~ normal(a + X * w, z);", "normal_id_glm"),
        (EACH + "y[n] ~ normal(a * exp(b * x[n]), s);", LOOP),
        (EACH + "y[n] ~ normal(a, u[g[n]]);", LOOP),
    ],
)
def test_a_spelling_is_rewritten(block, sign):
    words = rewritten(block)
    assert any(word.startswith(sign) for word in words) and "mu" not in words


LEFT_ALONE = {
    "nothing to gain": "e ~ normal(a, s); y ~ normal(e, z); y ~ normal(a + s * e, z);",
    "a short loop": "for (n in 1:3) u[n] ~ normal(a, s);",
    "a recurrence": "real m = a; " + EACH + "{ m = b * m + x[n]; y[n] ~ normal(m, s); }",
    "a running total": "for (j in 1:J) { real m = a; "
    + EACH
    + "{ m += b; y[n] ~ normal(m, s); } }",
    "an earlier element": "vector[N] m = a * x; for (n in 2:N) m[n] += m[n - 1]; y ~ normal(m, s);",
    "the last round's value": "real m = a; " + EACH + "{ y[n] ~ normal(m, s); m = b * x[n]; }",
    "another element set": "vector[N] m = a * x; m[1] = b; y ~ normal(m, s);",
    "a neighbour set": "vector[N] m; " + EACH + "{ m[1] = b; m[n] = a * x[n]; } y ~ normal(m, s);",
    "part of the range": "vector[N] m = a * x; for (n in 2:N) m[n] += b; y ~ normal(m, s);",
    "part overwritten": "vector[N] m = a * x; for (n in 2:N) m[n] = b; y ~ normal(m, s);",
    "set under a condition": "vector[N] m = a * x; if (J > 2) m += b; y ~ normal(m, s);",
    "some rows set": "vector[N] m = a * x; " + EACH + "if (yes[n]) m[n] = b; y ~ normal(m, s);",
    "an input changed": "real c = a; vector[N] m = c * x; c = b; y ~ normal(m, s);",
    "an input out of scope": "vector[N] m; { real c = a; m = c * x; } y ~ normal(m, s);",
    "scattered": "vector[N] m = a * x; " + EACH + "m[g[n]] += b; y ~ normal(m, s);",
    "a moving index": "int at = 1; " + EACH + "{ y[at] ~ normal(a, s); at += yes[n]; }",
    "a moving end": "int last = N; for (n in 1:last) { y[n] ~ normal(a, s); last = J; }",
    "a condition on a parameter": EACH + "if (x[n] > a) y[n] ~ normal(a, s);",
    "a choice by a parameter": EACH + "y[n] ~ normal(a > 0 ? u[g[n]] : b, s);",
    "break": EACH + "{ y[n] ~ normal(a, s); if (yes[n]) break; }",
    "continue": EACH + "{ if (yes[n]) continue; y[n] ~ normal(a, s); }",
    "while": "int n = 1; while (n < N) { y[n] ~ normal(a, s); n += 1; }",
    "truncation": EACH + "y[n] ~ normal(a, s) T[0, ];",
    "a function that prints": EACH + "y[n] ~ normal(noisy(a) * x[n], s);",
    "a density of the user's": EACH + "y[n] ~ own(a);",
    "an _lp function": "y ~ normal(a, s); add_lp(a);",
    "target is read": "y ~ normal(a, s); target += -0.5 * target();",
    "a weight": EACH + "target += z[n] * normal_lpdf(y[n] | a, s);",
    "one term many times": EACH + "a ~ normal(b, s);",
    "one outcome, many means": "y[1] ~ normal(a + b * x, s);",
    "a step that can reject": "vector[N] m; " + EACH + "m[n] = log1m(a * x[n]); y ~ normal(m, s);",
    "data in a local": EACH + "{ real se = z[n]; y[n] ~ normal(a, se); }",
    "a very long sum": f"y ~ normal({' + '.join(['b * x'] * 400)}, s);",
    "a product of parameters": "matrix[N, N] L = diag_matrix(e); y ~ normal(L * e + b * x, s);",
}


@pytest.mark.parametrize("case", LEFT_ALONE)
def test_a_statement_is_left_alone(case):
    assert rewritten(LEFT_ALONE[case]) is None


@pytest.mark.parametrize(
    "reader", ["print(mu);", "target += -sum(mu);", "if (a > 0) mu[1] ~ normal(0, 1);"]
)
def test_a_local_that_something_else_reads_is_still_computed(reader):
    words = rewritten(f"vector[N] mu; {EACH} mu[n] = a + b * x[n]; y ~ normal(mu, s); {reader}")
    assert "mu [ n ] = a + b * x [ n ] ;" in " ".join(words) and "y" not in words


def test_locals_of_the_same_name_are_told_apart():
    block = "{ vector[N] mu = a * x; y ~ normal(mu, s); } { vector[N] mu = b * z; print(mu); }"
    assert "mu = b * z" in " ".join(rewritten(block))


def test_a_number_still_needs_no_build():
    one, other = (
        stanmagic.Model(
            AROUND % f"a ~ normal(0, {k}); y ~ normal(a + {k} * b * x, {k});"
        ).build_text
        for k in (1, 2.5)
    )
    assert one.rewrite_switch and one.text == other.text and one.hidden_data != other.hidden_data


def test_a_program_with_nothing_to_gain_is_built_as_written(model):
    schools = model("groups_centred")
    assert schools.build_text == schools.as_written().build_text


def test_a_rewrite_that_stanc_refuses_is_dropped(program, monkeypatch):
    monkeypatch.setattr(stanc, "accepts", lambda text: "stanmagic_rewrite" not in text)
    means = stanmagic.Model(program("group_means"))
    assert means.replay and means.build_text == means.as_written().build_text
