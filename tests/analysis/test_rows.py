"""Whether a program deals with each row by itself. Nothing here is built."""

import random

import numpy as np
import pandas as pd
import pytest

import stanmagic
from stanmagic import StanError
from stanmagic.analysis import graph_of
from stanmagic.data.encoding import encode_rows
from stanmagic.draws.roles import find_roles
from stanmagic.lang import read_program, walk
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import AddToTarget, Declare
from stanmagic.prediction.predictable import plan_prediction

FRAME = pd.DataFrame({"x": [1.0, 2, 6], "y": [1.0, 2, 4], "g": list("aba"), "u": [1, 2, 1]})
FUNCTIONS = """functions {
  vector line(vector v, real slope) { return slope * v; }
  vector looped(vector v) { vector[rows(v)] w; for (i in 1:size(v)) w[i] = exp(v[i]); return w; }
  real middle(vector v) { real t = 0; for (e in v) t += e; return t / rows(v); }
  real lagged_lpdf(vector v, real r) { return normal_lpdf(v[2:] | r * v[:rows(v) - 1], 1); }
  vector centred(vector v) { return v - middle(v); } }"""


def model(before="", body="", generated=""):
    return stanmagic.Model(f"""{FUNCTIONS}
    data {{ int N, J, K; vector[N] x, y; matrix[N, K] X; array[N] int<upper=J> g; vector[J] u; }}
    transformed data {{ {before} }} parameters {{ real b; vector[J] a; vector[K] w; }}
    model {{ {body or "y ~ normal(b * x + X * w + (a + u)[g], 1);"} }}
    generated quantities {{ {generated} }}""")


def plan(before, generated, new=FRAME[:2]):
    checked = model(before, generated=generated)
    old = checked.bind(FRAME, columns={"X": ["x", "u"]})
    rows = encode_rows(checked.program, old, [new], {}, ["y"])
    found = plan_prediction(checked.program, old, rows.data, rows.stand_ins)
    if found.training:
        stanmagic.Model(found.training.code)  # stanc accepts it.
    return found


@pytest.mark.parametrize(
    "generated",
    [
        "array[N] real mu = normal_rng(a[g] + X * w + b * x, exp(x));",
        "vector[N] mu = rep_vector(b, N) + X[:, 1] .* x + col(X, 2) + (a + u)[g];",
        "vector[N] mu; for (n in 1:N) mu[n] = sum(X[n]) + a[g[n]] + mean(a) + fmax(x[n], 0);",
        "vector[N] mu; { real t; for (n in 1:N) { t = b * x[n]; mu[n] = normal_rng(t, 1); } }",
        "vector[N] mu; for (n in 1:N) if (x[n] > 0) mu[n] = 1; else mu[n] = x[n];",
        "vector[N] mu; { vector[K] p;"
        "for (n in 1:N) { for (k in 1:K) p[k] = X[n, k]; mu[n] = max(p); } }",
        "vector[N] mu = zeros_vector(N); for (k in 1:K) for (n in 1:N) mu[n] += X[n][k] * w[k];",
        "vector[N] mu; for (n in 1:N) { mu[n] = -1;"
        "while (mu[n] < 0) mu[n] = normal_rng(x[n], 1); }",
        "vector[N] mu = line(looped(x), b);",
        "array[K] vector[N] mu; for (k in 1:K) mu[k] = w[k] * x[1:N];",
        "matrix[N, 2] mu = append_col(x, to_vector(g));",
        "row_vector[N] mu = b * x';",
        "row_vector[N] mu = b * columns_dot_self(X');",
        "vector[N] mu = block(X, 1, 1, N, 2) * w;",
        "vector[N] mu; { vector[2] h; for (n in 1:N) { h[1] = x[n]; h[2] = b; mu[n] = sum(h); } }",
        "vector[N] mu = [x', log(x)']' * w;",
    ],
)
def test_rows_that_keep_to_themselves_are_predicted_as_they_are(generated):
    found = plan("", generated)
    assert "mu" in found.own and found.training is None


@pytest.mark.parametrize(
    ("before", "used"),
    [
        ("vector[N] c = x - mean(x);", "c"),
        ("", "x / sd(x)"),
        ("real m = 0; for (n in 1:N) m += x[n] / N; vector[N] c = x - m;", "c"),
        ("real top = x[1]; for (n in 1:N) if (x[n] > top) top = x[n];", "x / top"),
        ("vector[J] n = zeros_vector(J); for (i in 1:N) n[g[i]] += 1;", "x ./ n[g]"),
        ("", "x - middle(x)"),
        ("", "x - x[1]"),
        ("", "x / N"),
        ("", "x * sd(y) + mean(y)"),
        ("vector[2] t = [0, 0]'; for (n in 1:N) t[1] += x[n];", "x / t[1]"),
        ("", "a[g] - mean(a[g])"),
    ],
)
def test_a_summary_of_the_data_is_taken_from_the_fitted_rows(before, used):
    assert plan(before, f"vector[N] mu = b * ({used});").training is not None


@pytest.mark.parametrize(
    "generated",
    [
        "vector[N] mu = cumulative_sum(x);",
        "vector[N] mu = softmax(x);",
        "vector[N] mu = centred(x);",
        "vector[N] mu = qr_thin_Q(X) * w;",
        "vector[N] mu = X * (X' * x);",
        "vector[N] mu = b * x; mu -= mean(mu);",
        "vector[N] mu; for (n in 1:N) mu[n] = b * n + x[n];",
        "vector[N] mu = x; for (n in 2:N) mu[n] = x[n - 1];",
        "vector[N] mu; { real t = 0; for (n in 1:N) { t += x[n]; mu[n] = t; } }",
        "vector[N] mu; { real t = 0; for (n in 1:N) t += x[n]; mu = x - t; }",
        "vector[N] mu; for (n in 1:N) { mu[n] = 0; for (m in 1:N) mu[n] += x[m] < x[n]; }",
        "vector[N] mu; for (n in 1:N) mu[n] = rank(x, n);",
        "vector[N] mu = x; mu[1] = 0;",
        "vector[N] mu; for (n in 1:N) mu[n] = b * n;",
        "vector[N] mu = x + linspaced_vector(N, 1, N);",
        "row_vector[N] mu = append_col(0, x')[1:N];",
        "vector[size(x)] mu = cumulative_sum(to_vector(normal_rng(x, 1)));",
        "vector[N] mu; { vector[2] h = [0, 0]';"
        "for (n in 1:N) { h[1] = x[n]; mu[n] = h[2]; h[2] = x[n]; } }",
    ],
)
def test_whatever_else_mixes_the_rows_is_refused_at_its_line(generated):
    with pytest.raises(StanError, match=r"mu for one row may depend on the other rows.*line \d"):
        plan("", generated)


def test_a_summary_of_replicates_is_kept_and_one_of_the_data_left_out():
    generated = """array[N] real y_rep = normal_rng(b * x, 1); real top = max(y_rep);
        real start = b * mean(x); real total = 0; for (n in 1:N) total += x[n];"""
    found = plan("", generated)
    assert (found.own, found.training) == ({"y_rep", "top"}, None)


def test_new_group_values_are_centred_on_the_fitted_ones():
    new = {"u": pd.Series({"a": 5, "b": 9})}
    assert plan("", "vector[N] mu = (a + u)[g];", new).training is None
    assert (
        plan("vector[J] c = u - mean(u);", "vector[N] mu = (a + c)[g];", new).training is not None
    )


def test_data_that_only_generated_quantities_read_may_be_used_in_any_way():
    checked = stanmagic.Model("""data { int M; vector[M] steps; } parameters { real b; }
        generated quantities { vector[M] path = b * cumulative_sum(steps); }""")
    old = checked.bind({"steps": [1]})
    new = encode_rows(checked.program, old, [{"steps": [1, 2]}], {}, []).data
    assert plan_prediction(checked.program, old, new, ()).own == {"path"}


HOLED = {"columns": {"X": ["x", "u"]}}


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        "y[2:N] ~ normal(b * y[1:N - 1], 1);",
        "for (t in 2:N) y[t] ~ normal(b * y[t - 1], 1);",
        "tail(y, N - 1) ~ normal(b * head(y, N - 1), 1);",
        "for (t in 1:N) y[t] ~ normal(b * t, 1);",
        "y ~ normal(b * cumulative_sum(x), 1);",
        "y ~ lagged(b);",
        "y ~ normal(b * linspaced_vector(N, 1, N), 1);",
        "real p = y[1]; for (n in 2:N) { y[n] ~ normal(b * p, 1); p = y[n]; }",
        "real p = 0, lp = 0; for (n in 1:N) { lp += normal_lpdf(y[n] | p, 1); p = y[n]; }",
        "vector[2] h = w; for (n in 1:N) h = reverse(h) * y[n]; target += log_sum_exp(h);",
        "real last = 0; for (t in 1:N) { y[t] ~ normal(b * last, 1); last = y[t]; }",
    ],
)
def test_rows_are_not_dropped_from_a_series(body, drop):
    with pytest.raises(StanError, match="would become neighbours") as error:
        model(body=body).bind(FRAME.assign(y=[1, None, 3]), drop_missing=drop, **HOLED)
    assert "--drop-missing" not in str(error.value)


@pytest.mark.parametrize(
    "body",
    [
        "y ~ normal(b * (x - mean(x)) + a[g], 1);",
        "real t; for (n in 1:N) { t = b * x[n]; target += normal_lpdf(y[n] | t, 1); }",
        "real lp = 0; for (n in 1:N) lp = lp + normal_lpdf(y[n] | b, 1); target += lp;",
        "y ~ normal(block(X, 1, 1, N, 2) * w, 1);",
        "real lp = 0; for (n in 1:N) lp += normal_lpdf(y[n] | b, 1); target += lp;",
        "y ~ multi_normal(X * w, add_diag(gp_exp_quad_cov(to_array_1d(x), 1, b), 1));",
        "matrix[N, N] S; for (i in 1:N) for (j in 1:N) S[i, j] = x[i] * x[j] + (i == j);"
        "y ~ multi_normal(x, S);",
    ],
)
def test_rows_whose_order_does_not_matter_are_dropped(body):
    bound = model(body=body).bind(FRAME.assign(y=[1, None, 3]), drop_missing=True, **HOLED)
    assert np.array_equal(bound.values["y"], [1, 3])


def test_a_replicate_is_something_drawn():
    generated = "vector[N] y_hat = b * x; array[N] real y_rep = normal_rng(y_hat, 1);"
    assert find_roles(model(generated=generated).program).replicates == {"y_rep": "y"}


@pytest.mark.parametrize("seed", range(20))
def test_a_name_means_the_declaration_that_is_in_scope(seed):
    """Each declaration holds its own number, and each use says which number it should see."""
    rng, numbers = random.Random(seed), iter(range(1, 10_000))

    def block(visible, depth):
        visible, lines = dict(visible), []
        for _ in range(4):
            name = rng.choice("pqr")
            if name not in visible:
                visible[name] = next(numbers)
                lines.append(f"real {name} = {visible[name]};")
            lines.append(f"target += {name} - {visible[name]};")
            if depth and rng.random() < 0.5:
                lines.append(block(visible, depth - 1))
        return f"{{ {' '.join(lines)} }}"

    statements = list(walk(graph_of(read_program(f"model {block({}, 3)}")).statements("model")))
    held = {
        each.value: each.expressions[0].value for each in statements if isinstance(each, Declare)
    }
    for each in (each for each in statements if isinstance(each, AddToTarget)):
        name, number = each.expressions[0].parts
        assert held[name.value] == number.value and as_typed(name.value) == name.text
