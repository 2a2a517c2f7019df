"""Each test provokes advice from an effect or a contrast, follows it, and checks the answer."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from stanmagic import StanError, glm
from stanmagic.effects import marginal

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(0)
    county = np.arange(120) % 12
    df = pd.DataFrame({"county": county + 1, "u": rng.normal(size=12)[county]})
    df = df.assign(v=rng.normal(size=12)[county], time=rng.uniform(1, 5, 120))
    df = df.assign(x=rng.normal(size=120), noise=rng.normal(size=120))
    df = df.assign(sex=rng.choice(["F", "M"], 120), site=rng.choice(["a", "b", None], 120))
    return df.assign(events=rng.poisson(df.time * np.exp(0.4 * df.u + 0.3 * df.x)))


@pytest.fixture(scope="module")
def fit(model, df, short):
    return model("rates").sample(df, **short)


def mean_of(fit, rows):
    """Return each row's expected count, from the program written again in NumPy."""
    a, tau = (fit[name].values.reshape(-1, 1) for name in ("a", "tau"))
    b, z = (fit[name].values.reshape(len(a), -1) for name in "bz")
    level = a + b @ rows[["u", "v", "x", "noise"]].T.values + tau * z[:, rows.county - 1]
    return (rows.time.values * np.exp(level)).mean(axis=0)


def change(fit, rows, **ends):
    before, after = (rows.assign(**{n: pair[at] for n, pair in ends.items()}) for at in (0, 1))
    return pd.Series(mean_of(fit, after) - mean_of(fit, before), rows.index)


def means(result):
    return result.to_frame()["mean"].values


def test_a_column_for_by(fit, df):
    right = change(fit, df, x=(0, 1))
    with pytest.raises(StanError, match=r'pass it itself: df\["sex"\]'):
        fit.contrast(x=(0, 1), by="sex")
    assert means(fit.contrast(x=(0, 1), by=df["sex"])) == approx(
        right.groupby(df.sex).mean().values
    )
    with pytest.raises(StanError, match=r'\.fillna\("unknown"\)'):
        fit.contrast(x=(0, 1), by=df.site)
    site = df.site.fillna("unknown")
    with pytest.raises(StanError, match="To cross two, join them"):
        fit.contrast(x=(0, 1), by=df[["sex", "site"]])
    both = df.sex + " " + site
    assert means(fit.contrast(x=(0, 1), by=both)) == approx(right.groupby(both).mean().values)


def test_a_second_column(fit, df):
    with pytest.raises(StanError, match="For a second, add by="):
        fit.effect(["x", "county"])
    with pytest.raises(StanError, match="Give a second its values with at="):
        fit.effect("x", by=["county", "noise"])
    table = fit.effect("x", by="county", at={"noise": [0, 1], "x": [2]}).to_frame()
    right = [
        mean_of(fit, df[df.county == int(row.county)].assign(x=2, noise=row.noise)).mean()
        for row in table.itertuples()
    ]
    assert len(right) == 24 and table["mean"].values == approx(right)


def test_some_of_too_many_labels(fit, df, monkeypatch):
    monkeypatch.setattr(marginal, "MOST_LABELS", 5)
    with pytest.raises(StanError, match=r'Choose some: at=\{"county"'):
        fit.effect("county")
    own = df.set_index("county")[["u", "v"]].drop_duplicates()
    right = [mean_of(fit, df.assign(county=n, **own.loc[n])).mean() for n in (2, 5)]
    assert means(fit.effect("county", at={"county": [2, 5]})) == approx(right)


def test_a_groups_predictor_in_the_non_centred_form(fit, df):
    """This is what the refusal of a column that acts through a prior advises."""
    contrast = fit.contrast(u=(0, 1))
    assert means(contrast) == approx([change(fit, df, u=(0, 1)).mean()])
    assert all(name in contrast.notes[-2] for name in ("v", "county", "x", "noise", "time"))
    table = fit.effect("u").to_frame()
    assert table["mean"].values == approx([mean_of(fit, df.assign(u=u)).mean() for u in table.u])


@pytest.mark.parametrize(("column", "square"), [("x", "noise"), ("u", "v")])
def test_an_expression_in_place_of_a_computed_column(model, df, short, column, square):
    rows = df.assign(**{square: df[column] ** 2})
    with pytest.raises(StanError, match=rf"{square} is a function of {column}.*x2=x\*\*2"):
        model("rates").sample(rows, **short).contrast({column: (0, 1)})
    fit = model("rates").sample(df, expressions={square: f"{column}**2"}, **short)
    right = change(fit, rows, **{column: (0, 2), square: (0, 4)})
    assert means(fit.contrast({column: (0, 2)})) == approx([right.mean()])


def test_a_dataframe_in_place_of_ready_made_values(model, fit, df, short):
    made = model("rates").sample(df.drop(columns="noise"), {"noise": df.x.values**2}, **short)
    with pytest.raises(StanError, match=r"noise is a function of x.*the expression itself"):
        made.contrast(x=(0, 1))
    with pytest.raises(StanError, match="Fit from a dataframe"):
        made.contrast(noise=(0, 1))
    assert means(fit.contrast(noise=(0, 1))) == approx([change(fit, df, noise=(0, 1)).mean()])


def test_a_label_and_its_own_number_change_together(df, short, draws):
    fit = glm("x ~ u + (1 | county)", df, **short)
    with pytest.raises(StanError, match=r"u is a function of county.*change them together"):
        fit.contrast(county=(1, 2))
    contrast = fit.contrast({"county": (1, 2), "u": (df.u[0], df.u[1])})
    groups = draws(fit, "r_county[2,Intercept]") - draws(fit, "r_county[1,Intercept]")
    assert means(contrast) == approx([(draws(fit, "b") * (df.u[1] - df.u[0]) + groups).mean()])
