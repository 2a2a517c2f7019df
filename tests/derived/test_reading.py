"""What each term is taken for. None of this needs a build."""

import pytest

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.priors import without_prior
from stanmagic.lang import read_program
from stanmagic.transforms.prior_programs import forward

PROGRAM = """functions { void pull_lp(real a) { a ~ cauchy(0, 1); } real f(real a) { return a; }
real mine_lpdf(real a, vector z) { return normal_lpdf(z | a, 1); } }
data { int N, J, E; vector[N] x, y, z; array[N] int g; array[E] int i, j; matrix[J, J] R; real c; }
parameters { real a; real<lower=0> s; vector[J] u; vector<lower=c>[2] beyond; real<upper=0> below; }
model { y ~ normal(a + u[g], s);
%s
}"""


def read(statement):
    factors = factors_of(graph_of(read_program(PROGRAM % statement)))
    return {type(each).__name__ for each in factors.every if each.statement.location.line == 6}


@pytest.mark.parametrize(
    "statement",
    [
        "a ~ normal(mean(y), 2 * sd(y));",
        "R * u ~ normal(0, c);",
        "sum(u) ~ normal(0, 0.001 * J);",
        "target += -0.5 * dot_self(u[i] - u[j]);",
        "target += -log(s) + f(a);",
        "target += student_t_lpdf(s | 3, 0, 2) - 1 * student_t_lccdf(0 | 3, 0, 2);",
        "target += log_mix(0.5, normal_lpdf(a | 0, c), normal_lpdf(a | 0, 1));",
        "real lprior = normal_lpdf(a | 0, c); target += lprior;",
    ],
)
def test_a_prior(statement):
    assert read(statement) == {"Prior"}


@pytest.mark.parametrize(
    "statement",
    [
        "target += -dot_self(y - a);",
        "target += -dot_self(z - a);",
        "target += -N * log(s);",
        "for (n in 1:N) target += -log(s);",
        "target += -normal_lccdf(0 | a, s);",
        "target += sum(log(softmax(u))[i]);",
        "target += -sum(log1m_exp(-exp(u[g])));",
        "target += c * log(s);",
        "(z - a) / s ~ std_normal();",
        "z / s ~ std_normal();",
        "vector[N] residual = z - a; residual ~ normal(0, s);",
        "append_row(z, u) ~ normal(0, s);",
        "a ~ normal(y, s);",
        "1 ~ bernoulli_logit(a);",
        "sqrt(z) ~ normal(a, s);",
        "for (n in 1:N) z[n] ~ normal(u, s);",
        "beyond ~ normal(a, s);",
        "pull_lp(a);",
        "for (e in 1:E) target += log_inv_logit(u[i[e]] - u[j[e]]);",
        "target += E * log(s);",
        "a ~ mine(z);",
        "below ~ normal(a, s);",
        "target += -target();",
        "target += -normal_lpdf(z | a, s);",
        "target += s * normal_lpdf(z | a, 1);",
    ],
)
def test_what_may_be_a_likelihood_is_never_taken_for_a_prior(statement):
    assert read(statement) == {"Opaque"}


@pytest.mark.parametrize(
    "statement",
    [
        "for (e in 1:E) log(i[e]) - a * log(j[e]) + 1 ~ normal(0, 1);",
        "for (n in 1:N) target += log_mix(0.5, normal_lpdf(z[n] | a, s), normal_lpdf(x[n] "
        "| a, s));",
    ],
)
def test_what_one_pass_adds_is_that_rows_likelihood(statement):
    assert read(statement) == {"RowLikelihood"}


def test_a_paired_difference_is_a_likelihood():
    assert (
        read("z - x ~ normal(a, s);")
        == read("z[2:] - z[:N - 1] ~ normal(0, s);")
        == {"PlainLikelihood"}
    )


def small(parameters, model):
    code = f"data {{ int J; }} parameters {{ {parameters} }} model {{ {model} }}"
    return graph_of(read_program(code))


def test_a_parameter_that_only_appears_in_others_priors_has_none():
    graph = small("real mu; vector[J] t; real<lower=0, upper=1> p;", "t ~ normal(mu, p);")
    assert without_prior(graph) == ["mu"]


@pytest.mark.parametrize(
    ("parameters", "model"),
    [
        ("real<lower=0> s;", "log(s) ~ normal(0, 1);"),
        ("real a, b;", "a ~ normal(b, 1); b ~ normal(a, 1);"),
        ("sum_to_zero_vector[J] t;", "t ~ normal(0, 1);"),
        ("simplex[J] t;", "t ~ beta(2, 2);"),
        ("vector[J] t;", "t ~ normal(0, 1); sum(t) ~ normal(0, 0.1);"),
        ("real a;", 'a ~ normal(0, 1); if (a > 1) reject("no");'),
        ("real a;", "target += 2 * normal_lpdf(a | 0, 1);"),
    ],
)
def test_a_prior_that_draws_would_not_imitate_is_left_to_nuts(parameters, model):
    assert forward(factors_of(small(parameters, model))) is None


@pytest.mark.parametrize(
    "inside",
    [
        "log(own[n]) ~ normal(a, 1); target += -log(own[n]); k[n] ~ poisson(own[n]);",
        "own[n] ~ normal(0, 9); target += -square(own[n]); k[n] ~ poisson(own[n]);",
        "own[n] ~ normal(0, 9); target += -square(own[n] - x[n]); k[n] ~ poisson(own[n]);",
        "own[n] ~ normal(0, 9); target += -abs(x[n] - a) - square(own[n]);",
        "target += -square(a) / N; x[n] ~ normal(a, 1);",
        "target += -abs(x[n] - a) - square(a) / N;",
    ],
)
def test_a_prior_by_hand_in_the_loop_over_rows_is_not_taken_for_a_rows_likelihood(inside):
    program = read_program(f"""data {{ int N; array[N] int k; vector[N] x; }}
    parameters {{ real a; vector<lower=0>[N] own; }} model {{ for (n in 1:N) {{ {inside} }} }}""")
    assert factors_of(graph_of(program)).opaque
