"""Types, shapes, sizes and bounds."""

import json
import pickle
from dataclasses import asdict
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import stanio

INTS = "int N; array[N] int k;"
REALS = "int N; vector[N] y;"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([1.0, 2.0], [1, 2]),
        ([True, False], [1, 0]),
        (pd.array([1, 2], "Int8"), [1, 2]),
        (pd.Series([True, False], dtype="boolean"), [1, 0]),
        (pd.Series([1, 2], dtype="int32[pyarrow]"), [1, 2]),
        (pl.Series([1, 2], dtype=pl.UInt8), [1, 2]),
        (np.array([1, 2.0], object), [1, 2]),
        (range(2), [0, 1]),
        ([], []),
    ],
)
def test_whole_numbers_are_integers_however_they_are_held(bind, given, expected):
    values = bind(INTS, {"k": given}).values
    assert values["k"].dtype == np.int64
    assert values["k"].tolist() == expected
    assert type(values["N"]) is int


def test_a_fraction_is_refused_with_its_row(refusal):
    message = refusal(INTS, pd.DataFrame({"k": [1, 1.5]}, index=[10, 20]))
    assert "1.5 in row 20" in message


@pytest.mark.parametrize("value", [2**31, -(2**31) - 1, 2**63, 10**30, 1e20])
def test_integers_are_held_to_stans_range(refusal, value):
    assert "2,147,483,647" in refusal(INTS, {"k": [1, value]})


@pytest.mark.parametrize("odd", ["1,5", "n/a"])
def test_numbers_held_as_text_are_refused(refusal, frame, odd):
    message = refusal(REALS, frame(y=["1.0", odd, "2"]))
    assert all(part in message for part in ['column "y"', "text", f'"{odd}" in row 1'])


def test_counts_held_as_text_are_not_taken_for_labels(refusal, frame):
    assert '"n/a"' in refusal(INTS, frame(k=["3", "n/a", "5"]))
    assert "to_numeric" in refusal(INTS, frame(k=["3", "7", "5"]))


def test_dates_are_not_numbers(refusal):
    assert "dates" in refusal(REALS, pd.DataFrame({"y": pd.to_datetime(["2020-01-01"])}))


def test_decimals_are_numbers(bind, frame):
    assert bind(REALS, frame(y=[Decimal("1.5"), Decimal("2.5")])).values["y"].tolist() == [1.5, 2.5]


@pytest.mark.parametrize("value", [None, "text", len, {1, 2}, {"a": 1}, [[1], [1, 2]], 3, [1j, 1]])
def test_what_is_no_vector_is_refused(refusal, value):
    assert refusal("vector[2] y;", {"y": value}).startswith("y: ")


@pytest.mark.parametrize("rows", [0, 1])
def test_the_declared_rank_is_kept(bind, rows):
    block = "int N; int J; int K; array[N] int<lower=1, upper=J> g; matrix[N, K] X; vector[J] u;"
    df = pd.DataFrame({"g": ["a"], "age": [3.0], "u": [2.0]}).head(rows)
    bound = bind(block, df, columns={"X": "age"})
    shapes = {name: np.shape(value) for name, value in bound.values.items()}
    assert shapes == {"N": (), "J": (), "K": (), "g": (rows,), "X": (rows, 1), "u": (rows,)}
    assert bound.labels["K"] == ["age"]


def test_empty_arrays_take_their_declared_shape(bind):
    block = "int N; int K; matrix[N, K] X; matrix[K, N] Z; array[N] int left_out;"
    values = bind(block, {"K": 3, "X": [], "Z": [[], [], []]}).values
    assert [values[name].shape for name in ("X", "Z", "left_out")] == [(0, 3), (3, 0), (0,)]


@pytest.mark.parametrize(
    ("block", "sizes"),
    [("matrix[2, 3] X;", {}), ("int N; int K; matrix[N, K] X;", {"N": 2, "K": 3})],
)
def test_a_transposed_matrix_is_refused_with_both_shapes(refusal, block, sizes):
    message = refusal(block, {"X": np.ones((3, 2)), **sizes})
    assert "2 x 3" in message
    assert "3 x 2" in message
    assert "problems" not in message


def test_sizes_that_disagree_are_one_problem(refusal):
    message = refusal("int N; vector[N] x; vector[N] y;", {"x": [1, 2], "y": [1, 2, 3]})
    assert message.startswith("N: ")
    assert "x of length 2" in message
    assert "y of length 3" in message


def test_a_given_size_is_checked(refusal, frame):
    message = refusal(REALS, frame(y=[1, 2, 3]), {"N": 4})
    assert message.startswith("N: it is 4")
    assert "3 rows" in message


def test_sizes_may_be_expressions(bind, refusal):
    block = "int K; int N; vector[K - 1] c; vector[N] y; vector[N * 2] z;"
    assert bind(block, {"c": [1, 2], "y": [1], "z": [1, 2]}).values["K"] == 3
    assert "length 2" in refusal(block, {"c": [1, 2], "y": [1], "z": [1, 2, 3]})
    assert "length 3" in refusal("array[2] int n; vector[sum(n)] y;", {"n": [1, 2], "y": [1]})
    assert refusal("int K; vector[K %/% 2] c;", {"c": [1]}).startswith("K: no value")


def test_what_cannot_be_worked_out_is_left_to_stan(bind):
    block = "int K; vector<lower=mine(K)>[mine(K)] c;"
    assert bind(block, {"K": 1, "c": [-1, -2]}).values["c"].shape == (2,)


def test_bounds_name_the_value_and_its_row(refusal, frame):
    block = "int N; vector[N] top; vector<lower=0, upper=top>[N] y; real<upper=max(y)> cut;"
    message = refusal(block, frame(top=[5, 5, 2], y=[1, -1, 3]), {"cut": 9})
    assert all(part in message for part in ["3 problems", "-1 in row 1", "3 in row 2", "max(y)"])


def test_a_counted_size_is_held_to_its_bounds(refusal):
    assert "at least 1" in refusal("int<lower=1> N; vector[N] y;", {"y": []})


@pytest.mark.parametrize(
    ("declared", "good", "bad", "rule"),
    [
        ("simplex[2]", [0.5, 0.5], [0.33, 0.66], "0.99"),
        ("array[2] simplex[2]", [[1, 0], [0, 1]], [[1, 0], [2, -1]], "element [2]"),
        ("ordered[2]", [-1, 0], [1, 1], "increasing"),
        ("positive_ordered[2]", [0, 1], [-1, 0], "negative"),
        ("unit_vector[2]", [0.6, 0.8], [1, 1], "length 1"),
        ("sum_to_zero_vector[2]", [1, -1], [1, 1], "sum to 0"),
        ("cov_matrix[2]", [[2, 1], [1, 2]], [[2, 1], [0, 2]], "symmetric"),
        ("cov_matrix[2]", [[2, 1], [1, 2]], [[1, 2], [2, 1]], "positive definite"),
        ("corr_matrix[2]", np.eye(2), 2 * np.eye(2), "diagonal"),
        ("cholesky_factor_corr[2]", [[1, 0], [0.6, 0.8]], [[1, 0], [1, 1]], "length 1"),
        ("cholesky_factor_cov[2]", [[1, 0], [3, 2]], [[1, 3], [0, 2]], "above the diagonal"),
    ],
)
def test_constrained_types(bind, refusal, declared, good, bad, rule):
    np.testing.assert_array_equal(bind(f"{declared} v;", {"v": good}).values["v"], good)
    assert rule in refusal(f"{declared} v;", {"v": bad})


def test_three_mistakes_come_in_one_message_with_nothing_that_follows_from_them(refusal):
    block = "int N; vector[N] height; array[N] int count; vector[N] weight;"
    message = refusal(
        block, pd.DataFrame({"height": [1, None], "count": [1.5, 2], "wieght": [1, 2]})
    )
    assert all(part in message for part in ["3 problems", "height", "1.5", "weight", "wieght"])


def test_a_size_is_not_blamed_for_a_variable_that_is_missing(refusal):
    assert refusal(REALS, {"z": [1]}).startswith("y: ")


def test_list_valued_columns_give_the_later_axes(bind, refusal, frame):
    block = "int N; int K; array[N] vector[K] v;"
    assert bind(block, frame(v=[[1, 2], [3, 4]])).values["v"].tolist() == [[1, 2], [3, 4]]
    assert "different lengths" in refusal(block, frame(v=[[1, 2], [3]]))
    assert "missing in row 1" in refusal(block, frame(v=[[1, 2], None]))


def test_tuples_and_complex_numbers_survive_stans_json(bind, tmp_path):
    block = "int N; array[N] tuple(int, tuple(real, vector[2])) t; complex z; complex_vector[2] w;"
    given = {"t": [(1, (2, [3, 4])), (5.0, (6, [7, 8]))], "z": 1 + 2j, "w": [1, 3j]}
    written = stanio.dump_stan_json(bind(block, given).values)
    assert json.loads(written) == {
        "N": 2,
        "t": [{"1": 1, "2": {"1": 2, "2": [3, 4]}}, {"1": 5, "2": {"1": 6, "2": [7, 8]}}],
        "z": [1, 2],
        "w": [[1, 0], [0, 3]],
    }
    (tmp_path / "data.json").write_text(written)
    assert stanio.dump_stan_json(bind(block, tmp_path / "data.json").values) == written


def test_a_tuples_members_are_checked(refusal):
    assert refusal("tuple(int, real<lower=0>) t;", {"t": (1, -1)}).startswith("t.2: ")
    assert "2 members" in refusal("tuple(int, real) t;", {"t": (1, 2, 3)})


def test_the_result_is_its_own_and_can_be_saved(bind):
    y = np.array([1.0, 2.0])
    df = pd.DataFrame({"g": ["b", "a"]}, index=pd.to_datetime(["2020-01-01", "2020-01-02"]))
    bound = bind("int N; int J; array[N] int<upper=J> g; vector[N] y;", df, {"y": y})
    assert not np.shares_memory(bound.values["y"], y)
    assert pickle.loads(pickle.dumps(bound)).bindings == bound.bindings
    assert pickle.loads(pickle.dumps(bound)).spot_checks["N"].rows is None
    record = json.loads(
        json.dumps(
            asdict(bound) | dict.fromkeys(["values", "indexes", "spot_checks", "free_sizes"])
        )
    )
    assert record["rows"] == {"N": ["2020-01-01", "2020-01-02"]}
    assert record["encoder"]["recipes"][0]["groups"] == [["a"], ["b"]]
    assert [(row.name, row.origin, row.shape, row.coding) for row in bound.bindings] == [
        ("N", "counted: 2 rows in the dataframe", (), ""),
        ("J", 'counted: 2 groups in column "g"', (), ""),
        ("g", 'column "g"', (2,), "1 = a, 2 = b"),
        ("y", 'dict entry "y"', (2,), "paired with the dataframe by position"),
    ]
