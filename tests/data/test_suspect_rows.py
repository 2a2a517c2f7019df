"""Rows that are probably no observations are named, and the advice leaves them out."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stanmagic.regression import prepare

GROUPS = "int N, J; array[N] int<lower=1, upper=J> site; vector[N] y;"
FROM_R = "site,y\nnorth,1.5\nNA,2.5\nsouth,3.25\nnorth,4\nsouth,2\n"
SHEET = {"site": [*"abab", "Total"], "x": [1, 2, 4, 3, 10], "y": [1.5, 2, 3, 4, 10.5]}


@pytest.fixture(params=["program", "expression", "formula"])
def bound(request, bind):
    if request.param == "formula":
        return lambda df, **options: prepare("y ~ site", df, **options)[1]
    if request.param == "expression":
        written = {"y": "np.log(y) * site.str.len()"}
        return lambda df, **options: bind("int N; vector[N] y;", df, expressions=written, **options)
    return lambda df, **options: bind(GROUPS, df, **options)


def test_the_text_na_is_named(bound):
    (note,) = bound(pl.read_csv(io.StringIO(FROM_R))).notes
    assert (
        'column "site", "NA" is taken as a group like any other in row 1' in note
        and 'null_values="NA"' in note
    )
    for advised in (
        pl.read_csv(io.StringIO(FROM_R), null_values="NA"),
        pd.read_csv(io.StringIO(FROM_R), na_values="NA"),
    ):
        data = bound(advised, drop_missing=True)
        assert data.values["N"] == 4 and "NA" not in " ".join(data.notes)


def test_a_row_of_totals_is_named(bound, frame):
    (note,) = bound(frame(**SHEET)).notes
    assert 'in row 4 ("Total")' in note and '"x" and "y"' in note and "df.head(-1)" in note


@pytest.mark.parametrize("library", [pd, pl])
def test_the_advice_leaves_the_totals_out(bound, library):
    data = bound(library.DataFrame(SHEET).head(-1))
    assert data.values["N"] == 4 and not data.notes


def test_ordinary_rows_get_no_note(bind):
    rng = np.random.default_rng(0)
    for _ in range(100):
        df = pd.DataFrame({"site": [*"ababab"], "y": rng.poisson(1.5, 6), "x": rng.normal(size=6)})
        assert not bind(GROUPS, df).notes
