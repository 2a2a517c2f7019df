"""Groups that a fit never saw."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.lang import read_program
from stanmagic.transforms.new_groups import new_groups


@pytest.fixture(scope="module")
def batches():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"day": np.repeat([*"abcd"], 15), "batch": np.tile([1, 2, 3], 20)})
    df["warmth"], df["x"] = df.day.map({"a": 0, "b": 1, "c": 2, "d": 4}), rng.normal(size=60)
    return df.assign(y=df.warmth + df.x + rng.normal(size=60))


@pytest.fixture(scope="module")
def nested(model, batches):
    return model("nested").sample(batches, levels=["day", "batch"], seed=1, adapt_delta=0.9)


def is_standard(draws):
    return stats.kstest(np.ravel(draws), "norm").pvalue > 1e-4


@pytest.mark.once
def test_nested_groups_with_correlated_slopes(nested):
    rows = pd.DataFrame(
        [("a", 1, 0, 0), ("a", 9, 0, 0), ("a", 9, 0, 1), ("z", 1, 7, 0), ("z", 2, 7, 0)],
        columns=["day", "batch", "warmth", "x"],
    )
    old, level, at_one, far, beside = (
        nested.expected(rows, new_groups=True, seed=1).draws.transpose("N", ...).values
    )
    assert old == approx(nested["line[a/1,1]"].values)
    assert is_standard(level - nested["day[a]"].values) and is_standard((at_one - level - 1) / 0.5)
    assert np.corrcoef((level - nested["day[a]"].values).ravel(), (at_one - level).ravel())[
        0, 1
    ] == approx(0.6, abs=0.04)
    centre, spread = nested["mu"] + 7 * nested["by_warmth"], np.hypot(nested["day_sd"], 1)
    assert is_standard((far - centre.values) / spread.values)
    assert is_standard((far - beside) / 2**0.5)  # They share their new day.
    predicted = nested.predict(rows, new_groups=True)
    assert is_standard((predicted["y_rep"] - predicted["fitted"]) / nested["sigma"])
    assert "z/1" in predicted.messages


@pytest.mark.once
def test_a_new_group_needs_its_own_data_and_the_users_consent(nested):
    rows = pd.DataFrame({"day": ["z"], "batch": [1], "x": [0.0]})
    with pytest.raises(StanError, match="new_groups=True"):
        nested.expected(rows)
    with pytest.raises(StanError, match=r'needs its own warmth. Add "warmth"'):
        nested.expected(rows, new_groups=True)
    with pytest.raises(StanError, match="varying=False is for formulas"):
        nested.expected(rows, varying=False)


@pytest.mark.once
def test_a_row_is_not_moved_out_of_its_nest(batches):
    rows = batches.assign(batch=batches.day + batches.batch.astype(str))
    fit = stanmagic.glm("y ~ x + (1 | day/batch)", rows, seed=1, preset="quick")
    with pytest.raises(StanError, match="Setting day for every row"):
        fit.effect("day")
    by_day = fit.contrast(x=(0, 1), by="day").to_frame()["mean"]
    assert np.allclose(by_day, [float(fit["b"].mean())] * 4)


@pytest.mark.once
def test_an_optimised_fit_draws_no_new_group(model, batches):
    fit = model("nested").sample(batches, levels=["day", "batch"], seed=1, method="optimize")
    rows = pd.DataFrame({"day": ["a"], "batch": [9], "x": [0.0]})
    with pytest.raises(StanError, match="one random draw of each new group"):
        fit.expected(rows, new_groups=True)


@pytest.mark.once
def test_an_effect_that_is_already_in_the_draws_is_refused(nested):
    with pytest.raises(StanError, match="acts through a prior"):
        nested.effect("warmth")


@pytest.mark.parametrize(
    ("declared", "model", "message"),
    [
        ("vector[J] a;", "", "a has no prior"),
        ("sum_to_zero_vector[J] a;", "a ~ normal(0, 1);", "not each given"),
        ("vector[J] a;", "a ~ normal(0, 1); sum(a) ~ normal(0, 0.1);", "not each given"),
        (
            "vector[J] a;",
            "a ~ multi_normal(zeros_vector(J), identity_matrix(J));",
            "not each given",
        ),
        ("vector[J] a;", "a[1] ~ normal(0, 1); a[2:] ~ normal(a[:J - 1], 1);", "in an order"),
        ("vector[J] a;", "for (j in 1:J) a[j] ~ normal(j, 1);", "in an order"),
    ],
)
def test_groups_that_are_not_exchangeable_are_refused_with_the_line(declared, model, message):
    code = f"""data {{ int N, J; array[N] int g; vector[N] y; }} parameters {{ {declared} }}
    model {{ y ~ normal(a[g], 1); {model} }}"""
    with pytest.raises(StanError, match=f"{message}.*line [12]"):
        new_groups(factors_of(graph_of(read_program(code))), ["J"])


@pytest.mark.once
def test_a_formulas_groups(batches):
    fit = stanmagic.glm("y ~ x + (1 | day)", batches, seed=1)
    rows = pd.DataFrame({"x": [1.0, 1.0, 1.0, 1.0], "day": ["y", "y", "z", "a"]})
    first, same, other, old = fit.expected(rows, new_groups=True).draws.transpose("N", ...).values
    line, spread = (fit["Intercept"] + fit["b[x]"]).values, fit["sd_day[Intercept]"].values
    assert first == approx(same) and is_standard((first - other) / spread / 2**0.5)
    assert is_standard((first - line) / spread) and old == approx(
        line + fit["r_day[a,Intercept]"].values
    )
    seeded = fit.predict(rows[:1], new_groups=True, seed=1)["y_rep"].values[..., 0]
    assert is_standard((seeded - line) / np.hypot(spread, fit["sigma"].values))
    renamed = rows.rename(columns={"day": "d"})
    assert "y, z" in fit.expected(renamed, columns={"day_id": "d"}, new_groups=True).messages
    assert fit.expected(rows[["x"]], varying=False).draws.values[..., 0] == approx(line)
