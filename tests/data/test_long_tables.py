"""Long tables into grids, and ragged groups. None of this needs a build."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stanmagic import DataError, Model

GRID = Model("""data { int R, W; matrix[R, W] y; vector[W] week; vector[R] dose; }
parameters { real a; } model { for (r in 1:R) y[r] ~ normal(a * dose[r] + week, 1); }""")
RAGGED = Model("""data { int N, J; array[J] int n; vector[N] y; vector[J] dose; }
parameters { real a; }
model { int at = 1;
for (j in 1:J) { segment(y, at, n[j]) ~ normal(a * dose[j], 1); at += n[j]; } }""")
WIDE, COUNTED = {"y": "weight[rat,week]"}, {"y": "weight", "n": "sizes(rat)"}


def table(seed=0):
    rng = np.random.default_rng(seed)
    keys = pd.MultiIndex.from_product([["r2", "r10", "r1"], [10, 2, 4.5]], names=["rat", "week"])
    df = keys.to_frame(index=False).assign(weight=rng.random(9))
    df["dose"] = df["rat"].map({"r1": 0.5, "r2": 1.5, "r10": 2.5})
    return df.set_axis(range(100, 109)).sample(frac=1, random_state=seed)


@pytest.mark.parametrize("library", [pd.DataFrame, lambda df: pl.DataFrame(df.to_dict("list"))])
def test_a_grid_is_what_pivot_gives_in_natural_order(library):
    df = table()
    bound = GRID.bind(library(df), expressions=WIDE)
    wide = df.pivot(index="rat", columns="week", values="weight").loc[["r1", "r2", "r10"]]
    assert np.array_equal(bound.values["y"], wide)
    assert bound.labels == {"R": ["r1", "r2", "r10"], "W": [2, "4.5", 10]}
    assert [*bound.values["week"], *bound.values["dose"]] == [2, 4.5, 10, 0.5, 1.5, 2.5]


@pytest.mark.parametrize("seed", range(20))
def test_shuffling_a_long_table_changes_no_value_and_no_rows_cell(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 5, 3)
    df = pd.DataFrame(np.indices(shape).reshape(3, -1).T * 7, columns=list("abc"))
    df = df.assign(v=rng.random(len(df)), k=rng.choice(list("xyz"), len(df)), u=df["b"] / 2)
    model = Model(
        "data { int A, B, C, K; array[A] matrix[B, C] v; vector[B] u;"
        "array[A, B, C] int<lower=1, upper=K> k; }"
    )
    shuffled = df.sample(frac=1, random_state=seed)
    first, second = (model.bind(rows, expressions={"v": "v[a,b,c]"}) for rows in (df, shuffled))
    assert first.labels == second.labels
    assert all(np.array_equal(first.values[name], second.values[name]) for name in first.values)
    (rows,) = second.user_rows
    assert rows.index.equals(shuffled.index)
    assert np.array_equal(second.values["v"].ravel()[rows.places], shuffled["v"])
    labels = np.array(second.labels["K"])[second.values["k"].ravel()[rows.places] - 1]
    assert np.array_equal(labels, shuffled["k"])


@pytest.mark.parametrize("text", ["np.log(`b w`)[rat,week]", "np.log(`b w`[rat, week])"])
def test_an_expression_may_have_keys(text):
    df = table().rename(columns={"weight": "b w"})
    plain = GRID.bind(table(), expressions=WIDE).values["y"]
    assert np.allclose(GRID.bind(df, expressions={"y": text}).values["y"], np.log(plain))


def test_values_for_one_key_may_come_from_a_second_table():
    rats = pd.DataFrame({"rat": ["r10", "r1", "r2"], "dose": [3, 1, 2]})
    bound = GRID.bind(table().drop(columns="dose"), rats, expressions=WIDE)
    assert list(bound.values["dose"]) == [1, 2, 3]


@pytest.mark.parametrize(
    ("change", "text", "words"),
    [
        (lambda df: df.drop(103), WIDE["y"], 'no row for rat "r10" with week 10.*--impute'),
        (lambda df: pd.concat([df, df.loc[[103]]]), WIDE["y"], 'more than one row for rat "r10"'),
        (lambda df: df.assign(dose=df["weight"]), WIDE["y"], "dose: "),
        (
            lambda df: df.assign(rat=df["rat"].mask(df.index == 104)),
            WIDE["y"],
            "missing in row 104",
        ),
        (lambda df: df, "weight[rat,weak]", 'no column "weak". Did you mean week'),
        (lambda df: df, "weight[rat,week,dose]", "has 2 axes"),
        (lambda df: df, "weight[rat,rat]", "a different column for each"),
    ],
)
def test_what_is_no_grid_is_named(change, text, words):
    with pytest.raises(DataError, match=words):
        GRID.bind(change(table()), expressions={"y": text})


def test_a_grid_that_is_nearly_empty_is_refused_before_it_is_made():
    ids = np.arange(200_000)  # Its cells would take 320 GB.
    df = pd.DataFrame({"rat": ids, "week": ids, "weight": 1.0, "dose": 1.0})
    with pytest.raises(DataError, match="200,000 x 200,000 cells, which is past the limit of 100"):
        GRID.bind(df, expressions=WIDE, impute=True)


def test_a_plain_column_for_two_axes_gets_the_line_to_write():
    with pytest.raises(DataError, match=r"write y=weight\[rat,week\]"):
        GRID.bind(table()[["week", "rat", "weight", "dose"]], expressions={"y": "weight"})


def test_ragged_rows_are_sorted_and_counted_and_keep_their_order_in_a_group():
    df = table().iloc[2:]
    bound = RAGGED.bind(df, expressions=COUNTED)
    groups = [df[df["rat"] == rat] for rat in ("r1", "r2", "r10")]
    assert list(bound.values["n"]) == [*map(len, groups)]
    assert np.array_equal(bound.values["y"], pd.concat(groups)["weight"])
    assert bound.rows["N"] == pd.concat(groups).index.tolist()
    assert list(bound.values["dose"]) == [0.5, 1.5, 2.5]


def test_dropped_rows_are_not_counted_unless_their_order_matters():
    df = table().assign(weight=lambda df: df["weight"].mask(df.index == 100))
    assert list(RAGGED.bind(df, expressions=COUNTED, drop_missing=True).values["n"]) == [3, 2, 3]
    lagged = "segment(y, at + 1, n[j] - 1) ~ normal(a * segment(y, at, n[j] - 1), 1)"
    series = Model(RAGGED.code.replace("segment(y, at, n[j]) ~ normal(a * dose[j], 1)", lagged))
    with pytest.raises(DataError, match="cannot be dropped"):
        series.bind(df, expressions=COUNTED, drop_missing=True)


def test_sizes_by_label_are_refused_beside_rows_in_another_order():
    df = table().iloc[2:]
    given = {"n": df.groupby("rat").size(), "dose": [1, 2, 3]}
    with pytest.raises(DataError, match=r"Write n=sizes\(rat\)"):
        RAGGED.bind(df, given, expressions={"y": "weight"})
    bound = RAGGED.bind(df.sort_values("rat"), given, expressions={"y": "weight"})
    assert list(bound.values["n"]) == list(given["n"])


SERIES = Model("""data { int R, W; matrix[R, W] y; } parameters { real a; }
model { for (r in 1:R) for (t in 2:W) y[r, t] ~ normal(a + y[r, t - 1], 1); }""")
MONTHS = ["Jan", "Feb", "Mar", "Apr"]


def at_times(times):
    return pd.DataFrame({"rat": "a", "week": times, "weight": [1.0, 2, 3, 4]}).iloc[::-1]


@pytest.mark.parametrize(
    "times",
    [
        [1, 2, 3, 4],
        [0.5, 1, 1.5, 2],
        ["week8", "week9", "week10", "week11"],
        pd.date_range("2020-01-31", periods=4, freq="ME"),
        pd.bdate_range("2024-01-04", periods=4),
        pd.period_range("2020-11", periods=4, freq="M"),
        pd.period_range("2020Q3", periods=4, freq="Q"),
        pd.Categorical(MONTHS, MONTHS),
        pd.Categorical([1, 2, 5, 9]),
    ],
)
def test_a_series_gets_its_steps_in_order(times):
    assert SERIES.bind(at_times(times), expressions=WIDE).values["y"].tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("times", "words"),
    [
        (MONTHS, "would be sorted as text"),
        (["1/12/2020", "2/12/2020", "1/1/2021", "2/1/2021"], "would be sorted as text"),
        ([1, 2, 6, 7], "6 follows 2"),
        (pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-09", "2020-01-10"]), "evenly"),
    ],
)
def test_a_series_refuses_steps_that_are_unclear_or_uneven(times, words):
    with pytest.raises(DataError, match=words):
        SERIES.bind(at_times(times), expressions=WIDE)
