"""Slips from Python, R and BUGS get a plain sentence, and a corrected line if that is certain."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stanmagic import CompileError, Model
from stanmagic.lang.slips import correct_slips
from stanmagic.notebook.server import describe_slips

HEAD = """data { int N; vector[N] x, y; array[N] real a; array[N] int k; matrix[N, 2] X; }
parameters { real mu; real<lower=0> s; }
"""
PROGRAMS = sorted((Path(__file__).parent.parent / "programs").glob("*.stan"))


def advice(code, **options):
    with pytest.raises(CompileError) as raised:
        Model(code, **options)
    return str(raised.value).partition("\n\n")[0]


@pytest.mark.parametrize(
    ("typed", "corrected"),
    [
        ("y = normal(mu, 1);", "y ~ normal(mu, 1);"),
        ("k <- dpois(s);  // as in BUGS", "k ~ poisson(s);  // as in BUGS"),
        ("s = beta(1, 2);", "s ~ beta(1, 2);"),
        ("y ~ normal(mu + x * x, 1);", "y ~ normal(mu + x .* x, 1);"),
        ("y ~ normal(x / y, 1);", "y ~ normal(x ./ y, 1);"),
        ("y ~ normal(np.log(x)**2, 1);", "y ~ normal(log(x).^2, 1);"),
        ("y ~ normal(mu * a, s);", "y ~ normal(mu * to_vector(a), s);"),
        ("y ~ normal(X %*% [1, 2]', s);", "y ~ normal(X * [1, 2]', s);"),
        ("k ~ bernoulli(plogis(mu));", "k ~ bernoulli(inv_logit(mu));"),
        ("target += normal(y | mu, s);", "target += normal_lpdf(y | mu, s);"),
        ("real p; logit(p) <- mu + 1;", "real p; p = inv_logit(mu + 1);"),
        ("for i in 1:N { y[i] ~ normal(mu, s); }", "for (i in 1:N) { y[i] ~ normal(mu, s); }"),
        ("if (N > 0 and True) mu ~ normal(0, 1);", "if (N > 0 && 1) mu ~ normal(0, 1);"),
        ("float m = length(y); // float ** and", "real m = num_elements(y); // float ** and"),
        ("int[N] z;", "array[N] int z;"),
        ("vector z[N];", "vector[N] z;"),
        ("mu ~ normal(0, 1)", "mu ~ normal(0, 1);"),
    ],
)
def test_a_certain_correction_is_offered_and_is_valid(typed, corrected):
    said = advice(f"{HEAD}model {{\n  {typed}\n}}", first_line=2)
    assert said.endswith(f".\nWrite line 5 as:\n  {corrected}")
    Model(f"{HEAD}model {{\n  {corrected}\n}}")


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("model { y ~ dnorm(mu, s); }", "write normal(mu, 1 / sqrt(s))"),
        ("model { k ~ dbin(s, N); }", "the number of trials, and then the probability"),
        ("model { s ~ HalfNormal(1); }", "normal(0, scale) is a half-normal"),
        ("model { y ~ normal(sigma=1, mu=0); }", "The order is normal(mu, sigma)"),
        ("model { y ~ poisson(s); }", "whole numbers, and y is real"),
        ("model { for (i in range(N)) y[i] ~ normal(mu, s); }", "for (i in 1:N)"),
        ("model { for (i in 1:N) y[i] ~ normal(mu * a, s); }", "as in a[i]"),
        ("model { mu ~ normal(np.var(y), 1); }", "no np. before"),
        ("model { if (not N == 1) mu ~ normal(0, 1); }", "!(a > b)"),
        ("model { y ~ normal(x**2, oops); }", "a power is written with ^"),
        ("model { } transformed parameters { }", "Move transformed parameters above model"),
        ("generated quantities { real z; z ~ normal(mu, s); }", "normal_rng"),
        ("model { }\nfit = %stan_sample m df", "a cell of its own"),
        ("model { }\nfit = m.sample(df)", "a cell of its own"),
    ],
)
def test_no_line_is_offered_if_it_might_be_another_model_or_would_still_fail(typed, words):
    said = advice(HEAD + typed)
    assert words in said and "Write line" not in said


@pytest.mark.parametrize(
    "code",
    [
        "functions { real length(vector v) { return 1; } }\nmodel { print(length([1]'), oops); }",
        "data { int True; }\nmodel { print(True, oops); }",
        'model { print("a ** b and c", oops); /* float x; */ }',
        f"{HEAD}model {{ y ~ normal(2 / x + oops, 1); }}",
    ],
)
def test_valid_stan_beside_an_error_is_not_called_a_slip(code):
    assert advice(code).startswith("Semantic error")


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_valid_program_has_no_slips(path):
    code = path.read_text(encoding="utf-8")
    assert describe_slips(code) == {"code": code, "slips": []}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_any_damage_is_corrected_on_the_same_lines(data):
    code = data.draw(st.sampled_from(PROGRAMS)).read_text(encoding="utf-8")
    pieces = [
        "",
        "\n",
        "\r",
        "**",
        "{",
        "}",
        "(",
        '"',
        "/*",
        "float ",
        " = normal(",
        "μ",
        "np.",
        "#",
    ]
    for _ in range(3):
        at = data.draw(st.integers(0, len(code)))
        code = (
            code[:at]
            + data.draw(st.sampled_from(pieces))
            + code[at + data.draw(st.integers(0, 9)) :]
        )
    assert len(correct_slips(code).code.splitlines()) == len(code.splitlines())


@pytest.mark.parametrize(
    "statement", ["for (i in 0:N - 1) y[i] ~ normal(mu, 1);", "mu ~ normal(X[0, 1], 1);"]
)
def test_an_index_of_zero_is_refused_before_any_data_are_blamed(statement):
    assert "Stan counts from 1" in advice(f"{HEAD}model {{ {statement} }}")


@pytest.mark.parametrize(
    "body",
    [
        "y[i + 1] ~ normal(mu, 1);",
        "if (i > 0) y[i] ~ normal(mu, 1);",
        "if (i > 0 && y[i] > 0) target += 1;",
        "target += i > 0 ? y[i] : 0;",
        "{ if (i == 0) continue; y[i] ~ normal(mu, 1); }",
        "for (j in 1:i) y[i] ~ normal(mu, 1);",
    ],
)
def test_a_loop_from_zero_that_never_reads_element_zero_is_accepted(body):
    assert Model(f"{HEAD}model {{ for (i in 0:N - 1) {body} }}").warnings == ()
