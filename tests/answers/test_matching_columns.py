"""A column that is handed over after the fit goes to the right rows, or is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

from stanmagic import StanError, glm


@pytest.fixture(scope="module")
def sites():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"site": ["a"] * 20 + ["b"] * 20, "x": rng.normal(size=40)})
    return df.assign(group=np.tile(["p", "q"], 20), y=rng.normal(df.x + 5 * (df.site == "b")))


@pytest.fixture(params=["formula", "program"])
def fit_to(request, model, short):
    if request.param == "formula":
        return lambda df: glm("y ~ x", df, drop_missing=True, **short)
    return lambda df: model("group_means").sample(df, drop_missing=True, **short)


def observed_means(fit, by):
    panels = fit.plot.ppc_stat("mean", by=by).panels
    return {panel.title: panel.marks[-1].data["x"][0] for panel in panels}


def with_gaps(df):
    return df.assign(y=df.y.where(np.arange(len(df)) % 7 != 3))


ARRANGEMENTS = {
    "concatenated": lambda df: pd.concat([g.reset_index(drop=True) for _, g in df.groupby("site")]),
    "shuffled": lambda df: df.sample(frac=1, random_state=0),
    "filtered": lambda df: df[df.x > -0.5],
}


@pytest.mark.parametrize("gaps", [with_gaps, pd.DataFrame.copy])
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_an_index_that_was_reset_after_the_fit(sites, fit_to, arrangement, gaps):
    df = gaps(ARRANGEMENTS[arrangement](sites))
    fit, reset = fit_to(df), df.reset_index(drop=True)
    with pytest.raises(StanError, match=r"index does not match.*as it was.*to_numpy"):
        observed_means(fit, reset.site)
    for advised in (df.site, reset.site.to_numpy()):
        assert observed_means(fit, advised) == approx(df.groupby("site").y.mean().to_dict())


def test_effects_and_folds_match_rows_in_the_same_way(sites, short):
    df = ARRANGEMENTS["concatenated"](sites)
    fit, reset = glm("y ~ x", df, **short), df.reset_index(drop=True)
    with pytest.raises(StanError, match="index does not match"):
        fit.contrast(x=(0, 1), by=reset.site)
    with pytest.raises(StanError, match="index does not match"):
        fit.kfold(2, by=reset.site)


def test_a_column_of_the_frame_before_it_was_filtered(sites, fit_to):
    some = sites[sites.x > -0.5]
    right = some.groupby("site").y.mean().to_dict()
    assert observed_means(fit_to(some), sites.site) == approx(right)
    with pytest.raises(StanError, match="index does not match"):
        observed_means(fit_to(some.reset_index(drop=True)), sites.site)


def test_polars_with_dropped_rows(sites, fit_to):
    df = pl.from_pandas(with_gaps(sites))
    right = with_gaps(sites).groupby("site").y.mean().to_dict()
    fit = fit_to(df)
    for by in (df["site"], df.drop_nulls()["site"]):
        assert observed_means(fit, by) == approx(right)
    with pytest.raises(StanError, match="has 40 values"):
        observed_means(fit_to(df.tail(30)), df["site"])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_dataframe_that_was_sorted_and_renumbered_since_the_fit(fit_to, sites, library):
    df = library(sites.to_dict("list"))
    fit, later = fit_to(df), library(sites.sort_values("x").to_dict("list"))
    with pytest.raises(StanError, match="sorted since"):
        fit.plot.ppc_stat("mean", by=later["site"])
    means = sites.groupby("site").y.mean()
    assert list(observed_means(fit, df["site"]).values()) == approx(means.tolist())
    assert list(observed_means(fit, df["site"] == "b").values()) == approx(means.tolist())
