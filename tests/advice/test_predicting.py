"""A prediction is refused, the advice is followed, and the answer is checked."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.data.encoding import encode_rows
from stanmagic.derived import simulating
from stanmagic.derived.replicates import replicates
from stanmagic.draws.foreign import as_samples
from stanmagic.lang import read_program
from stanmagic.prediction.predictable import plan_prediction
from stanmagic.transforms.new_groups import new_groups

pytestmark = pytest.mark.once
# `how` chooses among ways to write one model. With 0, it is as the refusals advise.
GROUPS = """data { int N, J, how; array[N] int<lower=1, upper=J> g; vector[J] u; vector[N] x, y; }
parameters { real a, b; vector[J] z; }
transformed parameters { vector[J] level = a * (u - (how == 1) * mean(u))
  + z - (how == 2) * mean(z); }
model { a ~ normal(0, 5); b ~ normal(0, 5); z ~ std_normal(); y ~ normal(level[g] + b * x, 1); }"""
CENTRED = """data { int N, J; array[N] int<lower=1, upper=J> g; vector[J] u; vector[N] x, y; }
parameters { real a, b; vector[J] level, walk; }
model { a ~ normal(0, 5); b ~ normal(0, 5); level ~ normal(a * u, 1);
  walk[1] ~ normal(0, 0.01); walk[2:] ~ normal(walk[:J - 1], 0.01);
  y ~ normal(level[g] + walk[g] + b * x, 1); }
generated quantities {
  real y_new = normal_rng(normal_rng(0, 1) + normal_rng(walk[J], 0.01), 1); }"""


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"g": [*"abcde"] * 8, "u": [1.0, 2, 4, 7, 11] * 8, "x": rng.normal(size=40)})
    return df.assign(y=rng.normal(0.5 * df.u + df.x))


@pytest.fixture(scope="module")
def fit_with(df, short):
    return lambda how, rows=df, **options: stanmagic.Model(GROUPS).sample(
        rows, {"how": how}, **short | options
    )


@pytest.fixture(scope="module")
def fit(fit_with):
    return fit_with(0)


@pytest.fixture(scope="module")
def centred(df, short):
    return stanmagic.Model(CENTRED).sample(df, **short)


def means(result):
    return result.draws.values.reshape(-1, result.draws.shape[2])


def is_standard(values):
    return stats.kstest(np.ravel(values), "norm").pvalue > 1e-4


NEW = pd.DataFrame({"g": ["new"], "u": [3.0], "x": [0.0]})


def test_a_new_group_step_by_step(fit, draws):
    with pytest.raises(StanError, match="pass new_groups=True"):
        fit.expected(NEW.drop(columns="u"))
    with pytest.raises(StanError, match='Add "u" to the rows'):
        fit.expected(NEW.drop(columns="u"), new_groups=True)
    with pytest.raises(StanError, match="use new_groups=True"):
        fit.expected(NEW, varying=False)
    with pytest.raises(StanError, match="name it in the rows and pass new_groups=True"):
        fit.expected({"J": 6})
    assert is_standard(means(fit.expected(NEW, new_groups=True)) - 3 * draws(fit, "a"))


def test_giving_the_groups_a_prior(fit, draws):
    flat = read_program(GROUPS.replace("z ~ std_normal();", ""))
    with pytest.raises(StanError, match=r"(?s)z has no prior.*Give it one"):
        new_groups(factors_of(graph_of(flat)), ["J"])
    assert is_standard(means(fit.expected(NEW, new_groups=True)) - 3 * draws(fit, "a"))


def test_no_draw_is_advised_for_a_refit():
    walk = graph_of(read_program(CENTRED))
    with pytest.raises(StanError, match="in an order") as error:
        new_groups(factors_of(walk), ["J"])
    assert "generated quantities" not in str(error.value)


def test_centring_outside_the_program(fit_with, df, draws):
    for how in (1, 2):
        with pytest.raises(StanError, match=r"in the dataframe.*leave the effects uncentred"):
            fit_with(how).expected(NEW, new_groups=True)
    fit = fit_with(0, df.assign(u=df.u - 5))
    found = fit.expected(NEW.assign(u=3 - 5), new_groups=True)
    assert is_standard(means(found) + 2 * draws(fit, "a"))


def test_laplace_in_place_of_an_optimum(fit_with, draws):
    optimum = fit_with(0, method="optimize", chains=None, iter_warmup=None, iter_sampling=None)
    with pytest.raises(StanError, match=r'each new group.*method="laplace"'):
        optimum.expected(NEW, new_groups=True)
    with pytest.raises(StanError, match=r'no prediction.*method="laplace"'):
        optimum.predict(NEW.assign(g="a", u=1))
    fit = fit_with(0, method="laplace", chains=None, iter_warmup=None, iter_sampling=None)
    noise = draws(fit.predict(NEW, new_groups=True), "y_rep") - 3 * draws(fit, "a")
    assert is_standard(noise / 2**0.5)


def test_a_groups_value_is_left_out_or_changed_for_all(fit, fit_with, df, draws):
    row = pd.DataFrame({"g": ["b"], "u": [9.0], "x": [0.0]})
    with pytest.raises(StanError, match=r'Leave the column out, or .* a dict: \{"u": ...\}'):
        fit.expected(row)
    bare = row.drop(columns="u")
    assert means(fit.expected(bare)) == approx(draws(fit, "level[b]"))
    for rows in (row, bare):
        found = fit.expected(rows, {"u": [1, 9, 4, 7, 11]})
        assert means(found) == approx(draws(fit, "z[b]") + 9 * draws(fit, "a"))
    halved = fit_with(0, expressions={"u": "u / 2"})
    with pytest.raises(StanError, match="a second dataframe, indexed by the groups' labels"):
        halved.expected(row)
    groups = pd.DataFrame({"u": [11, 7, 4, 9, 1]}, index=[*"edcba"])
    for rows in (row, bare):
        found = halved.expected(rows, groups)
        assert means(found) == approx(draws(halved, "z[b]") + 4.5 * draws(halved, "a"))


def test_drawing_a_new_group_in_generated_quantities(centred, df, draws):
    with pytest.raises(StanError, match=r'(?s)in an order.*read fit\["y_new"\]'):
        centred.predict(NEW, new_groups=True)
    assert is_standard(draws(centred, "y_new") / 2**0.5)


def test_the_non_centred_form_of_the_very_model_that_was_refused(centred, fit, draws):
    with pytest.raises(StanError, match=r"the non-centred form"):
        centred.contrast(u=(0, 1))
    found = fit.contrast(u=(0, 1)).to_frame()["mean"].item()
    assert found == approx(draws(fit, "a").mean())
    assert found == approx(draws(centred, "a").mean(), abs=0.02)


def test_nested_groups_are_compared_as_they_are(short, draws):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"day": [*"aabb"] * 6, "batch": [*"pqrs"] * 6, "x": rng.normal(size=24)})
    fit = stanmagic.glm("y ~ x + (1 | day/batch)", df.assign(y=rng.normal(df.x)), **short)
    with pytest.raises(StanError, match=r"use fit\.expected\(\), or give that column as by="):
        fit.effect("day")
    days, batches = draws(fit, "r_day")[:, [0, 0, 1, 1]], draws(fit, "r_day_batch")
    levels = np.tile(draws(fit, "Intercept") + days + batches, 6)
    assert means(fit.expected()) == approx(levels + draws(fit, "b") * df.x.values)
    by_day = fit.contrast(x=(0, 1), by="day").to_frame()["mean"]
    assert by_day.values == approx([draws(fit, "b").mean()] * 2)


def planned(code, df, rows):
    model = stanmagic.Model(code)
    fitted = model.bind(df)
    new = encode_rows(model.program, fitted, [rows], {}, ["y"])
    return plan_prediction(model.program, fitted, new.data, new.stand_ins)


MADE_INSIDE = """data { int N, J; array[N] int<lower=1, upper=J> g; vector[N] v, x, y; }
transformed data { %s } parameters { real a; } model { y ~ normal(a * %s, 1); }
generated quantities { vector[N] mu = a * %s; }"""


@pytest.mark.parametrize(
    ("made", "term", "advice"),
    [
        ("vector[J] u; for (n in 1:N) u[g[n]] = v[n];", "u[g]", "declare u in the data block"),
        ("", "cumulative_sum(x)", "Compute that part as a column"),
    ],
)
def test_what_is_made_from_all_the_rows_becomes_a_column(df, fit_with, draws, made, term, advice):
    rows = pd.DataFrame({"g": ["b"], "v": [9.0], "x": [0.5]})
    with pytest.raises(StanError, match=advice):
        planned(MADE_INSIDE % (made, term, term), df.assign(v=df.u), rows)
    fit = fit_with(0, df.assign(x=df.x.cumsum()))
    exact = draws(fit, "z[b]") + 2 * draws(fit, "a") + 0.5 * draws(fit, "b")
    assert means(fit.expected(rows.assign(u=2))) == approx(exact)


def test_simulating_other_rows(model, draws):
    generator = model("group_means_prior")
    with pytest.raises(StanError, match="To simulate other rows, sample with them"):
        generator.sample({"group": ["a"]}, seed=1).predict({"group": ["a", "b"]})
    fit = generator.sample({"group": ["a", "b"]}, seed=1)
    assert is_standard(draws(fit, "y") - draws(fit, "alpha"))


@pytest.fixture(scope="module")
def censored(df, short):
    return stanmagic.Model("""data { int N; vector[N] x, m, y; array[N] int seen; }
    parameters { real a, b; } model { [a, b] ~ normal(0, 5); y ~ normal(b * m, 1);
      for (n in 1:N) if (seen[n] == 1) m[n] ~ normal(a * x[n], 1);
        else target += normal_lcdf(0 | a * x[n], 1); }""").sample(
        df.assign(m=df.x.clip(0), seen=df.x > 0), **short
    )


def test_the_fits_own_plot_of_a_censored_outcome(censored, df):
    censored["m_rep"]  # Once it is derived, idata holds it.
    assert "Use the fit's own .plot.ppc()" in " ".join(
        replicates(as_samples(censored.idata), "m_rep").notes
    )
    marks = censored.plot.ppc("m").panels[0].marks
    curve = next(mark.data for mark in marks if mark.label == "observed")
    assert curve["y"] == approx([(df.x > at).mean() for at in curve["x"]])


def test_a_mediator_that_cannot_be_drawn_is_added_to_the_rows(censored, draws):
    fit = censored
    rows = pd.DataFrame({"x": [1.0]})
    with pytest.raises(StanError, match="Add m to the rows"):
        fit.predict(rows)
    with pytest.raises(StanError, match=r"needs the values of m\. Add them to the rows"):
        fit.expected(rows, var_name="y")
    predicted = fit.predict(rows.assign(m=2))
    assert is_standard(draws(predicted, "y_rep") - 2 * draws(fit, "b"))
    assert means(fit.expected(rows.assign(m=2), var_name="y")) == approx(2 * draws(fit, "b"))
    with pytest.raises(StanError, match=r"Say which variable is meant, with var_name=: .*y_rep"):
        predicted.to_frame()
    found = predicted.to_frame(var_name="y_rep")["mean"].item()
    assert found == approx(2 * draws(fit, "b").mean(), abs=0.15)


def test_a_slow_series_in_one_loop(df, short, draws, monkeypatch):
    model = stanmagic.Model("""data { int N, is_in_loop; vector[N] x; }
    parameters { real<lower=0, upper=1> rho; }
    model { rho ~ beta(5, 5); vector[N] spread = ones_vector(N);
      if (!is_in_loop) for (t in 2:N) spread[t] = sqrt(1 + rho * square(x[t - 1]));
      for (t in 2:N) {
        if (is_in_loop) spread[t] = sqrt(1 + rho * square(x[t - 1]));
        x[t] ~ normal(0, spread[t]); } }""")
    monkeypatch.setattr(simulating, "MOST_COST", 200_000)
    with pytest.raises(StanError, match="compute each value's arguments in that loop"):
        model.sample(df, {"is_in_loop": 0}, **short)["x_rep"]
    fit = model.sample(df, {"is_in_loop": 1}, **short)
    x = draws(fit, "x_rep")
    assert is_standard(x[:, 1:] / np.sqrt(1 + draws(fit, "rho") * x[:, :-1] ** 2))
    monkeypatch.setattr(simulating, "MOST_COST", 1)
    with pytest.raises(StanError, match="take too long") as error:
        model.sample(df, {"is_in_loop": 1}, **short)["x_rep"]
    assert "loop." not in str(error.value) and "x_rep_one_step" in str(error.value)


def test_generated_quantities_that_need_the_outcome():
    code = """data { int N; vector[N] x, y; } parameters { real b; } model { y ~ normal(b * x, 1); }
    generated quantities { vector[N] residual = y - b * x; }"""
    fitted, rows = pd.DataFrame({"x": [1, 2], "y": [3, 4]}), pd.DataFrame({"x": [5]})
    assert "uses y. Add it to the data" in str(planned(code, fitted, rows).why_not[None])
    assert planned(code, fitted, rows.assign(y=6)).own == {"residual"}


def test_a_filter_that_leaves_no_rows(fit, df, draws):
    with pytest.raises(StanError, match="Check the filter"):
        fit.expected(df[df.g == "B"])
    rows = df[df.g == "b"]
    assert means(fit.expected(rows)) == approx(
        draws(fit, "level[b]") + draws(fit, "b") * rows.x.values
    )


def test_at_least_one_value(fit, draws):
    with pytest.raises(StanError, match="Give x at least one value"):
        fit.effect("g", at={"x": []})
    found = fit.effect("g", at={"x": [2]}).to_frame()["mean"].values
    assert found == approx((draws(fit, "level") + 2 * draws(fit, "b")).mean(axis=0))


def test_the_effect_on_a_mediator(model, df, short, draws):
    rows = df.assign(z=0, w=1, m=df.y, only=df.u, yes=df.x > 0)
    fit = model("mediation").sample(rows, **short)
    with pytest.raises(StanError, match='For its effect on that, pass var_name="m"'):
        fit.contrast(x=(0, 1), var_name="only")
    assert means(fit.contrast(x=(0, 1), var_name="m")) == approx(draws(fit, "a"))


def test_a_nested_index_is_not_told_to_be_non_centred(model, short, draws):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"day": [*"aabb"] * 6, "batch": [*"pqrs"] * 6, "x": rng.normal(size=24)})
    df = df.assign(warmth=df.day == "a", y=rng.normal(df.x))
    fit = model("nested").sample(df, levels=["day", "batch"], **short)
    for column in ("batch", "day"):
        with pytest.raises(StanError, match=r"use fit\.expected\(\), or give that column as by="):
            fit.effect(column)
    assert means(fit.expected()) == approx(draws(fit, "fitted"))
    slopes = fit["line"].mean(["chain", "draw"]).values[:, 1]
    assert fit.contrast(x=(0, 1), by="batch").to_frame()["mean"].values == approx(slopes)
