"""Where values come from: names, files, expressions, and Series aligned by index."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

Y = "int N; vector[N] y;"
XY = "int N; vector[N] x; vector[N] y;"
MATRIX = "int N; int K; matrix[N, K] X;"


def test_what_is_said_outright_beats_a_column(bind, frame):
    df = frame(y=[1, 2], other=[3, 4])
    assert bind(Y, df, {"y": [5, 6]}).values["y"].tolist() == [5, 6]
    assert bind(Y, df, columns={"y": "other"}).values["y"].tolist() == [3, 4]
    assert bind(Y, df, expressions={"y": "y+other"}).values["y"].tolist() == [4, 6]


def test_two_dicts_must_agree(bind, refusal):
    assert bind(Y, {"y": [1]}, {"y": [1.0]}).values["N"] == 1
    assert "twice" in refusal(Y, {"y": [1]}, {"y": [2]})


def test_the_notebook_supplies_data_only_when_there_is_no_source(bind, refusal, frame):
    stale = {"y": [7, 8, 9], "N": 3}
    assert bind(Y, namespace=stale).values["y"].tolist() == [7, 8, 9]
    assert bind(Y, frame(y=[1]), namespace=stale).values["N"] == 1
    assert "y=y" in refusal(Y, frame(z=[1]), namespace=stale)


@pytest.mark.parametrize("column", ["Body Mass", " body.mass ", "BODY-MASS"])
def test_a_near_name_is_used_and_noted(bind, frame, column):
    bound = bind("int N; vector[N] body_mass;", frame(**{column: [1]}))
    assert column in bound.notes[0]


def test_near_names_are_never_guessed_between(bind, refusal, frame):
    assert "could each be meant" in refusal("vector[1] a_b;", frame(**{"a b": [1], "A.B": [2]}))
    assert refusal("vector[1] x; vector[1] X;", frame(x=[1])).startswith("X: no value")
    assert bind("vector[1] x;", frame(x=[1], X=[2])).values["x"] == [1]


def test_a_size_is_not_taken_from_a_column_of_measurements(bind, frame):
    assert bind(Y, frame(y=[1, 2], n=[5, 5])).values["N"] == 2
    assert bind(Y, frame(y=[1, 2], N=[0, 1])).values["N"] == 2
    assert bind("int N; array[N] int n;", frame(N=[5, 6])).values["n"].tolist() == [5, 6]


def test_a_single_value_takes_only_a_constant_column(bind, refusal, frame):
    assert bind("real sigma;", frame(sigma=[2, 2])).values == {"sigma": 2.0}
    assert "single value" in refusal("real sigma;", frame(sigma=[2, 3]))


def test_a_repeated_column_name_matters_only_when_it_is_used(bind, refusal):
    df = pd.DataFrame([[1, 2, 3]], columns=["x", "x", "y"])
    assert bind(Y, df).values["y"] == [3]
    assert '2 columns named "x"' in refusal(XY, df)


def test_a_column_in_two_frames_stops(refusal, frame):
    assert "dataframe 1 and dataframe 2" in refusal(XY, frame(x=[1], y=[2]), frame(y=[3]))


def test_two_frames_are_not_paired_when_their_rows_differ(refusal, frame):
    one, other = frame(id=["a", "b"], x=[1, 2]), frame(id=["b", "a"], y=[2, 1])
    assert "not the same rows" in refusal(XY, one, other)
    assert "3 rows" in refusal(XY, one, frame(y=[1, 2, 3]))


def test_a_named_index_counts_as_a_column(bind):
    assert bind(XY, pd.DataFrame({"x": [4], "y": [5]}).set_index("x")).values["x"] == [4]


def test_a_lazy_frame_is_collected(bind):
    assert bind(Y, pl.LazyFrame({"y": [1, 2]}).filter(pl.col("y") > 1)).values["y"] == [2]


def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import datetime, polars as pl
from stanmagic.data import hierarchical_data
df = pl.DataFrame({"a": ["y", "x"], "d": [datetime.date(2020, 1, 1)] * 2, "v": [1.5, 2]})
df = df.with_columns(e=pl.col("a").cast(pl.Enum(["y", "x"])), c=pl.col("a").cast(pl.Categorical))
print(hierarchical_data(df, ["e", "c", "a", "d"], "v")[1]["d_stan"].to_list())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[1, 2]\n", done.stderr


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"columns": {"y": "heigth"}}, "Did you mean height?"),
        ({"columns": {"yy": "height"}}, "Did you mean y?"),
        ({"expressions": {"Y": "height"}}, "Did you mean y?"),
        ({"expressions": {"y": "heigth*2"}}, "Did you mean height?"),
        ({"expressions": {"y": "`heigth`"}}, "Did you mean height?"),
        ({"expressions": {"y": "tanh(height)"}}, "np.tanh"),
        ({"expressions": {"y": "height+"}}, "not a Python expression"),
        ({"expressions": {"y": "height>0 and height<2"}}, "(a>0)&(b>0)"),
        ({"expressions": {"y": "height+'a'"}}, "failed with"),
        ({"groups": "heigth"}, "Did you mean height?"),
        ({"allow_nonfinite": "yy"}, "Did you mean y?"),
    ],
)
def test_mistakes_in_options_are_named(refusal, frame, options, hint):
    assert hint in refusal(Y, frame(y=[1, 2], height=[1, 2]), **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("np.log2(`body mass`)", [0, 1]),
        ("body mass", [1, 2]),
        ('"body mass"', [1, 2]),
        ('(sex=="F")', [1, 0]),
        ('sex.isin(["`M`", "M"])', [0, 1]),
        ("np.where(sum>1, k, 0)", [0, 10]),
        ("sum/sum(sum)", [0.25, 0.75]),
        ("[v*k for v in sum]", [10, 30]),
        ('df["sum"]-df["sum"].mean()', [-1, 1]),
        ('`body mass`.groupby(sex).transform("mean")', [1, 2]),
    ],
)
def test_expressions_behave_alike_in_every_library(bind, frame, text, expected):
    df = frame(**{"body mass": [1, 2], "sex": ["F ", "M"], "sum": [1, 3]})
    bound = bind(Y, df, expressions={"y": text}, namespace={"k": 10, "sex": "stale", "df": df})
    assert bound.values["y"].tolist() == expected


def test_narrow_integers_do_not_wrap_around(bind, frame):
    bound = bind(Y, frame(a=np.array([0, 1], np.uint8)), expressions={"y": "a-1"})
    assert bound.values["y"].tolist() == [-1, 0]


def test_a_comparison_that_nothing_meets_is_noted(bind, frame):
    bound = bind(Y, frame(sex=["F", "M"]), expressions={"y": 'sex=="f"'})
    assert 'equals "f"' in bound.notes[0]


def test_an_expression_cannot_change_a_column(bind):
    df = pd.DataFrame({"a": [1.0, 2.0]})
    bind(Y, df, expressions={"y": "a.__imul__(2)"})
    assert df["a"].tolist() == [1, 2]


def test_columns_stack_and_name_their_size(bind, frame):
    df = frame(age=[1, 2], dose=[3.5, 4])
    for options in ({"columns": {"X": ["dose", "age"]}}, {"expressions": {"X": "dose,age"}}):
        bound = bind(MATRIX, df, **options)
        assert bound.values["X"].tolist() == [[3.5, 1], [4, 2]]
        assert bound.labels == {"K": ["dose", "age"]}
    bound = bind(MATRIX, df, expressions={"X": "1,age,age**2"})
    assert bound.values["X"].tolist() == [[1, 1, 1], [1, 2, 4]]
    assert bound.labels == {"K": ["1", "age", "age ** 2"]}
    assert bind(MATRIX, {"X": df}).labels == {"K": ["age", "dose"]}


def test_the_same_columns_in_another_order_stop(refusal, frame):
    columns = {"X": ["a", "b"], "Z": ["b", "a"]}
    assert "same order" in refusal(MATRIX + "matrix[N, K] Z;", frame(a=[1], b=[2]), columns=columns)


def test_a_series_is_aligned_by_its_index(bind):
    df = pd.DataFrame({"x": [1, 2, 3]}, index=[30, 10, 20])
    y = pd.Series([2, 3, 1, 9], index=[10, 20, 30, 40])
    for bound in (
        bind(XY, df, {"y": y}),
        bind(XY, {"x": df["x"], "y": y.head(3)}),
        bind(XY, df, expressions={"y": "other.y"}, namespace={"other": y.to_frame("y")}),
    ):
        assert bound.values["y"].tolist() == [1, 2, 3]
        assert bound.rows == {"N": [30, 10, 20]}


def test_a_series_that_cannot_be_aligned_stops(bind, refusal):
    df = pd.DataFrame({"x": [1, 2, 3]}, index=[0, 2, 4])
    assert "rows 4" in refusal(XY, df, {"y": pd.Series([1, 2, 3])}, drop_missing=True)
    assert "missing in row 4" in refusal(XY, df, {"y": pd.Series([1, 2], index=[0, 2])})
    assert "repeats" in refusal(XY, df, {"y": pd.Series([1, 2, 3], index=[0, 0, 2])})
    assert "no index" in refusal(XY, pl.DataFrame({"x": [1, 2]}), {"y": pd.Series([1, 2], [1, 0])})
    twice = pd.concat([df, df])
    assert bind(XY, twice, {"y": twice["x"] * 2}).values["y"].tolist() == [2, 4, 6] * 2


def test_a_json_file_is_a_source(bind, tmp_path):
    path = tmp_path / "é data.json"
    path.write_text('{"y": [1, "Inf", -Infinity, "NaN"], "note": "unused"}', "utf-8-sig")
    values = bind(Y, str(path), allow_nonfinite="y").values
    np.testing.assert_array_equal(values["y"], [1, np.inf, -np.inf, np.nan])


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"y": [1,]}', "line 1"), ("[1]", "one JSON object"), ('{"y": [1], "y": [2]}', "2 times")],
)
def test_a_bad_json_file_is_explained(refusal, tmp_path, text, cause):
    (tmp_path / "d.json").write_text(text)
    assert cause in refusal(Y, tmp_path / "d.json")


def test_what_is_no_source_is_explained(refusal, tmp_path):
    assert "Cannot read" in refusal(Y, tmp_path / "absent.json")
    assert "read_csv" in refusal(Y, "data.csv")
    assert "type list" in refusal(Y, [1, 2])


def test_bound_data_is_a_source_that_keeps_its_labels(bind, frame):
    block = "int N; int J; array[N] int<lower=1, upper=J> g;"
    first = bind(block, frame(g=["b", "a"]))
    again = bind(block, first)
    assert (again.labels, again.rows, again.bindings) == (first.labels, first.rows, first.bindings)
    assert "a" not in bind(block, first, expressions={"g": "[1,1]"}).labels.get("J", [])


def test_a_renumbered_selection_is_not_aligned_with_the_whole(bind, refusal):
    df = pd.DataFrame({"x": [1, 2, 3]})
    assert bind(XY, df.tail(2), {"y": df["x"]}).values["y"].tolist() == [2, 3]
    assert "numbered from 0" in refusal(XY, df.tail(2).reset_index(), {"y": df["x"]})


def test_a_frames_own_methods_work_in_an_expression(bind):
    df = pl.DataFrame({"a": [1, 100]})
    bound = bind(Y, df, expressions={"y": 'df["a"].log10()'}, namespace={"df": df})
    assert bound.values["y"].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("x;y\n1;2", 'sep=";"'), ("x\ty\n1\t2", "sep="), ("Title,\nx,y", "skiprows")],
)
def test_a_file_read_with_the_wrong_settings_is_recognised(refusal, text, cause):
    assert cause in refusal(Y, pd.read_csv(io.StringIO(text)))


def test_stans_json_may_hold_infinities_without_quotes(bind, tmp_path):
    path = tmp_path / "data.json"
    path.write_text('{"y": [Inf, 3.0, -Inf, "-Inf", Infinity, NaN], "Inf \\" Inf": 1}')
    values = bind(Y, path, allow_nonfinite=["y"]).values["y"]
    np.testing.assert_equal(values, [np.inf, 3, -np.inf, -np.inf, np.inf, np.nan])


def test_an_r_dump_is_named_and_the_advice_converts_it(bind, refusal, tmp_path, monkeypatch):
    import cmdstanpy

    monkeypatch.chdir(tmp_path)
    path = tmp_path / "old.data.R"
    path.write_text("N <- 2\nX <- structure(c(1, 2, 3, 4, 5, 6.5), .Dim = c(2, 3))\n")
    message = refusal("int N; matrix[N, 3] X;", path)
    assert "is an R dump" in message
    eval(message.partition("Convert it: ")[2].partition(", and pass")[0], {"cmdstanpy": cmdstanpy})
    converted = bind("int N; matrix[N, 3] X;", "data.json").values["X"]
    assert converted.tolist() == [[1, 3, 5], [2, 4, 6.5]]
