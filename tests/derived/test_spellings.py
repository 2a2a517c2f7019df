"""One model, however it is written, gives the same results."""

import random

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.series import reads_itself
from stanmagic.lang import read_program
from stanmagic.toolchain import stanc
from stanmagic.transforms.replay import hidden_replay, readable_replay

N = 12
# Each family's type, its arguments around the linear predictor, and the same in SciPy.
FAMILIES = {
    "normal": ("real", "{}, s", lambda mu, s: stats.norm(mu, s).logpdf),
    "student_t": ("real", "4, {}, 2 * s", lambda mu, s: stats.t(4, mu, 2 * s).logpdf),
    "poisson_log": ("int", "{}", lambda mu, s: stats.poisson(np.exp(mu)).logpmf),
}
# `D(left | predictor)` stands for a statement that gives `left` the distribution.
SPELLINGS = [
    "D(Y | a + b * x);",
    "for (n in 1:N) D(Y[n] | a + b * x[n]);",
    "for (i in 1:size(Y)) { real mu = a + b * x[i]; D(Y[i] | mu); }",
    "{ vector[N] mu = a + b * x; D(Y[:5] | head(mu, 5)); D(tail(Y, N - 5) | mu[6:]); }",
    "D(Y[shuffled] | a + b * x[shuffled]);",
    "{ int at = 1; while (at < N) { D(segment(Y, at, 4) | a + b * x[at:at + 3]); at += 4; } }",
    "for (n in 1:N) if (x[n] > 0) D(Y[n] | a + b * x[n]); else D(Y[n] | a - b * abs(x[n]));",
    "{ int n = 0; for (value in Y) { n += 1; D(value | a + b * x[n]); } }",
    "for (n in 1:N) { T value = Y[N + 1 - n]; D(value | (a + b * x)[N + 1 - n]); }",
    "for (n in 1:N + 5) { if (n > N) break; D(Y[n] | a + b * x[n]); }",
    'profile("p") { row_vector[N] mu = a + b * x\'; D(Y[1:N] | mu); }',
]


def statement(rng, spelling, family, name):
    kind, arguments, _ = FAMILIES[family]
    ending = rng.choice(["lp", "lup"]) + ("df" if kind == "real" else "mf")
    first, *parts = spelling.replace("Y", name).replace("T value", f"{kind} value").split("D(")
    for part in parts:
        inside, _, rest = part.partition(");")
        left, predictor = inside.split(" | ")
        given = arguments.format(predictor)
        forms = [f"{left} ~ {family}({given});", f"target += {family}_{ending}({left} | {given});"]
        first += rng.choice(forms) + rest
    return first


def program(rng, chosen):
    outcomes = [f"array[N] {FAMILIES[family][0]} y{at};" for at, (family, _) in enumerate(chosen)]
    lines = [statement(rng, each, family, f"y{at}") for at, (family, each) in enumerate(chosen)]
    lines += ["a ~ std_normal();", "target += normal_lupdf(b | 0, 1);", "s ~ exponential(1);"]
    rng.shuffle(lines)
    return f"""data {{ int N; vector[N] x; array[N] int shuffled; {" ".join(outcomes)} }}
    parameters {{ real a, b; real<lower=0> s; }} model {{ {" ".join(lines)} }}"""


@pytest.mark.parametrize("seed", range(12))
def test_any_spelling_is_read_and_its_replay_is_valid(seed):
    rng = random.Random(seed)
    chosen = [(rng.choice([*FAMILIES]), each) for each in rng.sample(SPELLINGS, 4)]
    factors = factors_of(graph_of(read_program(program(rng, chosen))))
    assert not factors.opaque and not any(reads_itself(factors, each) for each in factors.outcomes)
    assert sorted(each.name for each in factors.outcomes) == ["y0", "y1", "y2", "y3"]
    assert sorted(each.name for each in factors.priors) == ["a", "b", "s"]
    hidden = hidden_replay(factors)
    assert stanc.accepts(hidden.program.lifted.text)
    assert stanc.accepts(readable_replay(factors, hidden.variables).program.plain.text)


@pytest.mark.once
def test_every_spelling_gives_the_same_results():
    rng, numbers = random.Random(0), np.random.default_rng(0)
    chosen = [(rng.choice([*FAMILIES]), each) for each in SPELLINGS]
    x, y = numbers.normal(size=N), numbers.poisson(2, N)
    data = {"x": x, "shuffled": numbers.permutation(N) + 1} | {
        f"y{at}": y for at in range(len(chosen))
    }
    fit = stanmagic.Model(program(rng, chosen)).sample(data, chains=1, iter_sampling=300, seed=1)
    a, b, s = (fit[name].values[..., None] for name in "abs")
    for at, (family, spelling) in enumerate(chosen):
        mu, name = a + b * x, f"y{at}"
        mean = np.exp(mu) if family == "poisson_log" else mu
        assert fit[f"log_lik_{name}"].values == approx(FAMILIES[family][2](mu, s)(y)), spelling
        assert fit.expected(var_name=name).draws.values == approx(mean), spelling
        assert np.median(fit[f"{name}_rep"].values - mean) == approx(0, abs=0.25), spelling
    assert len(fit.loo().pointwise) == N * len(chosen)


def test_a_changed_number_still_shares_the_build():
    code = """data { int N; vector[N] y; } parameters { real mu; }
    model { mu ~ normal(0, %s); y ~ normal(mu, %s); }"""
    one, other = (stanmagic.Model(code % numbers) for numbers in [(1, 2), (2.5, 0.5)])
    assert one.replay and one.build_text.text == other.build_text.text
