"""An effect says what it holds fixed, and is refused where that cannot stay fixed."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.interpolate import BSpline

from stanmagic import StanError, glm
from stanmagic.effects import precomputed

pytestmark = pytest.mark.once


def spline_basis(x):
    knots = np.r_[[x.min()] * 3, np.quantile(x, [0, 0.3, 0.7, 1]), [x.max()] * 3]
    return BSpline.design_matrix(x, knots, 3).toarray()[:, 1:]


def computed_pairs(rng):
    x, age = rng.uniform(0, 10, 200), rng.integers(18, 80, 300).astype(float)
    month, dose = rng.integers(1, 13, 120), rng.integers(0, 3, 30)
    yield from [(dose**2, dose), (np.array([3, 1, 7])[dose], dose), (age >= 65, age)]
    yield from [(np.sin(month * np.pi / 6), month), (np.arange(100) % 7 > 4, np.arange(100))]
    yield from [(np.log(x + 1), x), (x > 5, x), (np.maximum(x - 5, 0), x), (np.sin(2 * x), x)]
    yield from [(((x - 5) ** 2).round(2), x), (np.floor(x / 2), x), (x**2, x.round(2))]
    for basis, of in [(spline_basis(x), x), (spline_basis(age), age)]:
        yield from [(basis[:, 2], of), (basis[:, 2].round(4), of)]


def measured_pairs(rng):
    x = rng.uniform(0, 10, 200)
    yield from [(x + rng.normal(0, 0.1, 200), x), (rng.normal(size=200), x), (x == x.max(), x)]
    male = rng.integers(0, 2, 200)
    yield from [(male, x), (male, x + 20 * male), (male, np.round(x + 20 * male))]
    for count in (10, 40, 400, 5000):
        time, trend = np.arange(count), rng.uniform(0.5, 3, count).cumsum()
        yield from [(trend, time), (time, trend), (trend.round(), time), (time, trend.round(1))]
    year, co2 = np.arange(40).repeat(5), rng.uniform(0.5, 3, 40).cumsum().repeat(5)
    yield from [(co2, year), (year, co2)]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("pairs", "is_so"), [(computed_pairs, True), (measured_pairs, False)])
def test_a_computed_column_is_told_from_a_measured_one(pairs, is_so, seed):
    wrong = [
        number
        for number, (target, x) in enumerate(pairs(np.random.default_rng(seed)))
        if precomputed.is_function_of(1.0 * target, 1.0 * x, np.ones(len(x))) != is_so
    ]
    assert wrong == []


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"dose": rng.integers(0, 3, 300), "educ": rng.integers(8, 21, 300)})
    df = df.assign(age=rng.uniform(20, 70, 300), sex=rng.choice(["F", "M"], 300))
    df[["s1", "s2", "s3", "s4", "s5"]] = spline_basis(df.age)
    return df.assign(
        squared=df.dose**2,
        college=df.educ >= 16,
        band=pd.cut(df.age, [0, 40, 55, 99], labels=["young", "middle", "old"]),
        age_if_male=df.age * (df.sex == "M"),
        ratio=df.age / df.educ**2,
        y=rng.normal(2 * df.dose - 1.5 * df.dose**2 + 3 * (df.educ >= 16)),
    )


@pytest.mark.parametrize(
    ("terms", "column", "ends", "follower", "expression"),
    [
        ("dose + squared", "dose", (0, 2), "squared", "dose + I(dose**2)"),
        ("educ + college", "educ", (12, 18), "college", "educ + I(educ >= 16)"),
        ("age + s2 + s3 + s4", "age", (30, 60), "s2, s3 and s4", "bs(age, df=5)"),
        ("age + band", "age", (30, 60), "band", "age + I(age > 40) + I(age > 55)"),
        ("age + sex + age_if_male", "age", (30, 60), "age_if_male", "age + sex + age:sex"),
        ("age + educ + ratio", "age", (30, 60), "educ and ratio", "age + educ + I(age / educ**2)"),
    ],
)
def test_a_function_of_the_column_is_named_and_the_advice_works(
    people, short, terms, column, ends, follower, expression
):
    import statsmodels.formula.api as smf

    fit = glm(f"y ~ {terms}", people, **short)
    for ask in (lambda: fit.contrast({column: ends}), lambda: fit.effect(column)):
        with pytest.raises(StanError, match=f"{follower} .* of {column}.*the expression itself"):
            ask()
    row = glm(f"y ~ {expression}", people, **short).contrast({column: ends}).to_frame().iloc[0]
    exact = smf.ols(f"y ~ {expression}", people).fit()
    before, after = (exact.predict(people.assign(**{column: each})).mean() for each in ends)
    assert row["mean"] == approx(after - before, abs=row["sd"] / 3)


def test_columns_can_change_together(people, short, draws):
    fit = glm("y ~ dose + squared + age", people, **short)
    with pytest.raises(StanError, match=r'contrast\(\{"dose": \(from, to\), "squared": \(from'):
        fit.contrast(dose=(0, 2))
    exact = 2 * draws(fit, "b[dose]") + 4 * draws(fit, "b[squared]")
    contrast = fit.contrast({"dose": (0, 2), "squared": (0, 4)})
    assert contrast.draws.values.ravel() == approx(exact.ravel())
    assert "Held fixed: age at each row's own value." in contrast.notes
    with pytest.raises(StanError, match="squared is a function of dose"):
        fit.effect("age", at={"dose": 1})
    notes = fit.effect("age", at={"dose": 1, "squared": 1}).notes
    assert "Held fixed: dose at 1; squared at 1." in notes


def test_two_trends_get_an_answer_and_a_caution(short, draws):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"year": range(1980, 2020), "co2": 338 + rng.uniform(0.5, 3, 40).cumsum()})
    fit = glm("y ~ year + co2", df.assign(y=rng.normal(0.01 * df.co2, 0.1)), **short)
    contrast = fit.contrast(co2=(350, 400))
    assert contrast.draws.values.ravel() == approx(50 * draws(fit, "b[co2]").ravel())
    assert "Held fixed: year at each row's own value." in contrast.notes
    for shown in (contrast._repr_html_(), repr(fit.effect("year").plot())):
        assert "goes closely with" in shown and "far from any fitted row" in shown


def test_there_is_a_caution_only_far_from_the_fitted_rows(people, short):
    fit = glm("y ~ age + educ + sex", people, **short)
    for result in (fit.effect("age", by="sex"), fit.effect("sex"), fit.contrast(educ=(8, 20))):
        assert "Caution" not in repr(result)
    assert "age runs from" in repr(fit.contrast(age=(30, 120)))
    assert "educ runs from 8 to 20" in repr(fit.contrast(age=(30, 40), at={"educ": 40}))


@pytest.mark.parametrize("n_groups", [3, 8, 30])
def test_a_groups_label_does_not_follow_from_its_predictors(n_groups, short, draws):
    rng = np.random.default_rng(n_groups)
    groups = pd.DataFrame(rng.normal(size=(n_groups, 2)), columns=["u", "v"])
    df = groups.assign(g=[f"g{n}" for n in range(n_groups)]).iloc[np.arange(120) % n_groups]
    df = df.assign(y=rng.normal(df.u)).reset_index(drop=True)
    fit = glm("y ~ u + v + (1 | g)", df, **short)
    contrast = fit.contrast(u=(df.u.min(), df.u.max()))
    assert contrast.draws.values.ravel() == approx(np.ptp(df.u) * draws(fit, "b[u]").ravel())
    assert "Held fixed: v and g at each row's own values." in contrast.notes


@pytest.fixture(scope="module")
def mediated(model, short):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=100), "z": rng.normal(size=100), "w": 1})
    df = df.assign(m=rng.normal(2 * df.x), yes=rng.integers(0, 2, 100))
    df = df.assign(y=rng.normal(1.3 * df.m + 0.1 * df.x), only=rng.normal(df.m))
    return model("mediation").sample(df, **short)


def test_an_effect_past_a_mediator_says_that_it_is_direct(mediated, draws):
    direct = mediated.contrast(x=(0, 1), var_name="y")
    assert direct.draws.values.ravel() == approx(draws(mediated, "c").ravel())
    for result in (direct, mediated.effect("x", var_name="y")):
        assert "This is the direct effect, with m held fixed." in repr(result)
    assert "direct" not in repr(mediated.contrast(m=(0, 1), var_name="y"))


def test_a_column_that_acts_only_through_a_mediator(mediated, draws):
    with pytest.raises(StanError, match=r'(?s)does not read "x".*pass var_name="m"'):
        mediated.contrast(x=(0, 1), var_name="only")
    on_m = mediated.contrast(x=(0, 1), var_name="m")
    assert on_m.draws.values.ravel() == approx(draws(mediated, "a").ravel())
    assert "No other column is held fixed." in on_m.notes


def test_two_measurements_of_a_few_sites_can_be_told_apart_as_advised(short):
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(6, 2)).repeat(10, axis=0), columns=["height", "rain"])
    fit = glm("y ~ height + rain", df.assign(y=rng.normal(df.height)), **short)
    with pytest.raises(StanError, match=r'at=\{"rain": value\}'):
        fit.contrast(height=(0, 1))
    change = fit.contrast(height=(0, 1), at={"rain": 0})
    assert change.to_frame()["mean"].item() == approx(float(fit["b[height]"].mean()))


def test_a_treatment_given_to_whole_groups_is_no_extrapolation(short):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"site": np.repeat(list("abcdefgh"), 10), "arm": np.repeat(["x", "z"], 40)})
    fit = glm("y ~ arm + (1 | site)", df.assign(y=rng.normal(size=80)), **short)
    assert "Caution" not in repr(fit.contrast(arm=("x", "z")))
