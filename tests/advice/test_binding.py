"""Each case is refused with advice. With that followed, the values that reach Stan are right."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import inf, nan
from pandas import Categorical, DataFrame, Series

from stanmagic import StanError, data
from stanmagic.data.encoding import encode_rows
from stanmagic.data.nested_data import hierarchical_data
from stanmagic.lang import read_program

LINE = "int N; vector[N] x;"
TWO = "int N; vector[N] x, y;"
INDEX = "int N, J; array[N] int<lower=1, upper=J> g;"
BY_GROUP = f"{INDEX} vector[J] u;"
PAIRS = "int N, J; array[N] int<lower=1, upper=J> g, h;"
LEVELS = "int N, J_1, J_2; array[J_2] int index_1; array[N] int index_2;"
MATRIX = "int N, K; matrix[N, K] X;"
ORDINAL = """int N, K; array[N] int<lower=1, upper=K> y; } parameters { ordered[K - 1] c; }
model { y ~ ordered_logistic(rep_vector(0, N), c);"""
X, G = DataFrame({"x": [1.0, 2, 3]}), DataFrame({"g": [*"bab"]})
AB = DataFrame({"a": [1, -1, 2], "b": [1, 1, -1]})
NESTED = DataFrame({"day": [*"aab"], "batch": [1, 2, 1]})
DATES = DataFrame({"date": pd.to_datetime(["2020-01-03", "2020-01-01"])})
RATINGS = DataFrame({"y": ["low", "high", "mid"]})
SHUFFLED = Series([30.0, 10, 20], [2, 0, 1])


def given(*sources, **options):
    return sources, options


def written(*sources, **expressions):
    return given(*sources, expressions=expressions, namespace={"s": SHUFFLED, "np": np})


def csv(text, **options):
    return pd.read_csv(io.StringIO(text), sep=";", **options)


def bound(block, how):
    program = read_program(f"data {{ {block} }}")
    return data.bind(program.declared("data"), *how[0], program=program, **how[1])


def assert_holds(result, right):
    for name, values in right.items():
        np.testing.assert_allclose(result.values[name], values, strict=False)
        assert np.shape(result.values[name]) == np.shape(values)


# The data block, the advice, what provokes it, and then each way to follow it with its result.
# A way may begin with another data block.
# fmt: off
CASES = [
    (LINE, "Fill in the values, or leave those rows out.*allow_nonfinite",
     given(X.replace(2, nan)),
     (given(X.replace(2, nan).fillna(9)), {"x": [1, 9, 3]}),
     (given(X.replace(2, nan), drop_missing=True), {"x": [1, 3]}),
     (given(X.replace(2, nan), allow_nonfinite=["x"]), {"x": [1, nan, 3]})),
    (LINE, "allow_nonfinite", given(X.replace(2, inf)),
     (given(X.replace(2, inf), allow_nonfinite=["x"]), {"x": [1, inf, 3]})),
    (LINE, "Correct N, or leave it out", given(X, {"N": 4}),
     (given(X, {"N": 3}), {"N": 3}), (given(X), {"N": 3})),
    (INDEX, "list them all in a pd.Categorical", given(G, {"J": 3}),
     (given({"g": Categorical(G.g, [*"abc"])}, {"J": 3}), {"g": [2, 1, 2], "J": 3})),
    ("simplex[3] x;", "Divide it by its sum", given({"x": X.x}),
     (given({"x": X.x / X.x.sum()}), {"x": [1 / 6, 2 / 6, 3 / 6]})),
    ("int N; vector<lower=2>[N] x;", "Correct the data or the bound", given(X),
     (given(X + 1), {"x": [2, 3, 4]}), (LINE, given(X), {"x": [1, 2, 3]})),
    (INDEX, r'add --groups g .*groups=\["g"\]', given({"g": [7, 3, 7], "J": 2}),
     (given({"g": [7, 3, 7], "J": 2}, groups=["g"]), {"g": [2, 1, 2]})),
    ("int N; array[N] int x;", "Correct the data, or declare it real", given(X / 2),
     (given(X), {"x": [1, 2, 3]}), ("int N; array[N] real x;", given(X / 2), {"x": [0.5, 1, 1.5]})),
    ("int N; array[N] int x;", "Declare it real. If they are labels, add --groups x",
     given({"x": [2**40, 5]}),
     ("int N; array[N] real x;", given({"x": [2**40, 5]}), {"x": [2**40, 5]}),
     (given({"x": [2**40, 5]}, groups=["x"]), {"x": [2, 1]})),
    (LINE, r"\(date-date.min\(\)\).dt.days", written(DATES, x="date"),
     (written(DATES, x="(date-date.min()).dt.days"), {"x": [2, 0]})),
    (LINE, "pd.to_numeric", given({"x": Series(["1", "2.5"])}),
     (given({"x": pd.to_numeric(Series(["1", "2.5"]))}), {"x": [1, 2.5]})),
    (LINE, 'decimal="," or thousands=","', given(csv("x\n1,500\n2,250")),
     (given(csv("x\n1,500\n2,250", decimal=",")), {"x": [1.5, 2.25]}),
     (given(csv("x\n1,500\n2,250", thousands=",")), {"x": [1500, 2250]})),
    (LINE, r'na_values=\["\?"\]', given(csv("x\n1\n?\n3")),
     (given(csv("x\n1\n?\n3", na_values=["?"]), drop_missing=True), {"x": [1, 3]})),
    (LINE, r'compare it with one label: \(g=="b"\)', written(G, x="g"),
     (written(G, x='(g=="b")'), {"x": [1, 0, 1]})),
    (LINE, 'read the file with sep=";"', given(pd.read_csv(io.StringIO("x;y\n1;2"))),
     (given(csv("x;y\n1;2")), {"x": [1]})),
    (LINE, "read it with skiprows=", given(csv("Title;\nx;y\n1;2")),
     (given(csv("Title;\nx;y\n1;2", skiprows=1)), {"x": [1]})),
    # Expressions
    (LINE, "each comparison in brackets", written(AB, x="a>0&b>0"),
     (written(AB, x="(a>0)&(b>0)"), {"x": [1, 0, 0]})),
    (LINE, r"Write \*\*", written(AB, x="a^2"), (written(AB, x="a**2"), {"x": [1, 1, 4]})),
    (LINE, "Write < or >", written(AB, x="a>>1"), (written(AB, x="a>1"), {"x": [0, 0, 1]})),
    (LINE, "Put backticks", written(DataFrame({"body mass": [2]}), x="body mass/2"),
     (written(DataFrame({"body mass": [2]}), x="`body mass`/2"), {"x": [1]})),
    (LINE, r"Make the Series a column.*\.to_numpy\(\)", written(AB, x="np.digitize(s,[15])*a"),
     (written(AB.assign(t=SHUFFLED), x="np.digitize(t,[15])*a"), {"x": [0, -1, 2]}),
     (written(AB, x="np.digitize(s.to_numpy(),[15])*a"), {"x": [1, 0, 2]})),
    (LINE, "Put them in one dataframe", written(AB, x="np.where(a>0,s[:2],0)"),
     (written(AB.assign(t=SHUFFLED), x="np.where(a>0,t,0)"), {"x": [10, 0, 30]})),
    (LINE, "Merge the dataframes first", written(AB[["a"]], AB[["b"]], x="a+b"),
     (written(AB[["a"]].join(AB.b), x="a+b"), {"x": [2, 0, 1]})),
    ("real x;", "Give a value in a dict", written(x=2), (given({"x": 2}), {"x": 2})),
    # Sources
    (LINE, "Pass one", given(columns={"x": "a"}),
     (given(AB, columns={"x": "a"}), {"x": [1, -1, 2]})),
    (MATRIX, "Merge the dataframes", given(AB[["a"]], AB[["b"]], columns={"X": ["a", "b"]}),
     (given(AB, columns={"X": ["a", "b"]}), {"X": AB.values})),
    (LINE, "Keep one", given({"x": [1]}, {"x": [2]}), (given({"x": [2]}), {"x": [2]})),
    (LINE, "Drop or rename the column", given(X, X * 2),
     (given(X.rename(columns={"x": "w"}), X * 2), {"x": [2, 4, 6]})),
    ("real x;", "Declare a vector or an array, or give the value", given(X),
     (LINE, given(X), {"x": [1, 2, 3]}), (written(X, x="5"), {"x": 5})),
    (TWO, "To use it, add y=y", given(X, namespace={"y": [4, 5, 6]}),
     (given(X, namespace={"y": [4, 5, 6]}, expressions={"y": "y"}), {"y": [4, 5, 6]})),
    (LINE, "Rename or drop all but one", given(pd.concat([X, X * 2], axis=1)),
     (given(pd.concat([X, X * 2], axis=1).set_axis(["w", "x"], axis=1)), {"x": [2, 4, 6]})),
    (LINE, "name that variable", given([1, 2]), (given({"x": [1, 2]}), {"x": [1, 2]})),
    ("int N, K; array[N, K] real x;", "one long column", given({"x": [[1, 2], [3]]}),
     (f"{INDEX} vector[N] x;", given(X.assign(g=[*"aab"])), {"x": [1, 2, 3], "g": [1, 1, 2]})),
    (LINE, "Give one of its fields", given({"x": X.to_records()}),
     (given({"x": X.to_records()["x"]}), {"x": [1, 2, 3]})),
    (BY_GROUP, "for values by group label, a pd.Series", given(G, {"u": {"b": 2, "a": 1}}),
     (given(G, {"u": Series({"b": 2, "a": 1})}), {"u": [1, 2]})),
    (MATRIX, r"Give them the same labels, or .*\.to_numpy\(\)",
     given({"X": [Series({"a": 1, "b": 2}), Series({"c": 4, "a": 3})]}),
     (given({"X": [Series({"a": 1, "b": 2}), Series({"b": 4, "a": 3})]}), {"X": [[1, 2], [3, 4]]}),
     (given({"X": [np.array([1, 2]), np.array([4, 3])]}), {"X": [[1, 2], [4, 3]]})),
    # Rows
    (TWO, r"To go by position instead, pass its \.to_numpy",
     given(X, {"y": Series([4, 5, 6], [7, 8, 9])}),
     (given(X, {"y": Series([4, 5, 6], [7, 8, 9]).to_numpy()}), {"y": [4, 5, 6]})),
    (TWO, "Put them in one dataframe, or declare a size for each",
     given(X, DataFrame({"y": [4, 5, 6, 7]})),
     (given(X.join(DataFrame({"y": [4, 5, 6, 7]}))), {"y": [4, 5, 6]}),
     (f"{LINE} int M; vector[M] y;", given(X, DataFrame({"y": [4, 5, 6, 7]})), {"M": 4, "N": 3})),
    (TWO, "Merge the two first",
     given(X.assign(id=[*"pqr"]), DataFrame({"id": [*"rqp"], "y": [6, 5, 4]})),
     (given(X.assign(id=[*"pqr"]).merge(DataFrame({"id": [*"rqp"], "y": [6, 5, 4]}))),
      {"x": [1, 2, 3], "y": [4, 5, 6]})),
    # Groups
    (INDEX, r'add --groups g.*give the number of groups: J=7', given(DataFrame({"g": [7, 3]})),
     (given(DataFrame({"g": [7, 3]}), groups=["g"]), {"g": [2, 1], "J": 2}),
     (given(DataFrame({"g": [7, 3]}), {"J": 7}), {"g": [7, 3], "J": 7})),
    (INDEX, r"shifted first: g=g\+1", given(DataFrame({"g": [0, 2]})),
     (written(DataFrame({"g": [0, 2]}), {"J": 3}, g="g+1"), {"g": [1, 3], "J": 3})),
    (BY_GROUP, "make it a column of a dataframe. If the last groups have no rows, give J=3",
     given({"g": [2, 1, 2], "u": [6, 5, 6]}),
     (given(DataFrame({"g": [2, 1, 2], "u": [6, 5, 6]})), {"u": [5, 6]}),
     (given({"g": [2, 1, 2], "u": [6, 5, 6], "J": 3}), {"u": [6, 5, 6]})),
    (PAIRS, "Give h as labels too; if its numbers are labels, add --groups h",
     given(G.assign(h=[1, 2, 2])),
     (given(G.assign(h=[*"abb"])), {"g": [2, 1, 2], "h": [1, 2, 2]}),
     (given(DataFrame({"g": [7, 5], "h": [5, 9]}), groups=["g", "h"]), {"g": [2, 1], "h": [1, 3]})),
    (PAIRS, "Give them the same categories, in the same order",
     given({"g": Categorical([*"ab"], [*"ba"], True), "h": Categorical([*"aa"], [*"ab"], True)}),
     (given({"g": Categorical([*"ab"], [*"ba"], True), "h": Categorical([*"aa"], [*"ba"], True)}),
      {"g": [2, 1], "h": [2, 2]})),
    ("int N; array[N] int<lower=1, upper=N> g;", "Give integers", given(G),
     (given({"g": [3, 1, 3]}), {"g": [3, 1, 3]})),
    ("int N; array[N] int<lower=1, upper=3> g;", "list all 3 in a pd.Categorical", given(G),
     (given({"g": Categorical(G.g, [*"cab"])}), {"g": [3, 2, 3]})),
    ("int N; vector[N] g;", r"such as array\[N\] int<lower=1, upper=J>", given(G, groups=["g"]),
     (INDEX, given(G, groups=["g"]), {"g": [2, 1, 2]})),
    (INDEX, "Say which variable takes it", given(AB, groups=["b"]),
     (given(AB, groups=["b"], columns={"g": "b"}), {"g": [2, 2, 1]})),
    ("int N; array[N] int g;", r"add --groups g.*\.astype\(int\)",
     given({"g": Categorical([4, 8])}),
     (given({"g": Categorical([4, 8])}, groups=["g"]), {"g": [1, 2]}),
     (given({"g": Categorical([4, 8]).astype(int)}), {"g": [4, 8]})),
    ("int N; array[N] int<lower=0, upper=1> g;", r'g=\(g=="b"\)', given(G),
     (written(G, g='(g=="b")'), {"g": [1, 0, 1]}),
     (given(G, {"g": G["g"] == "b"}), {"g": [1, 0, 1]})),
    (ORDINAL, r"List them from lowest to highest: y=pd.Categorical\(y,", given(RATINGS),
     (written(RATINGS, y='pd.Categorical(y,["low","mid","high"],ordered=True)'), {"y": [1, 3, 2]}),
     (given(RATINGS, {"y": Categorical(RATINGS["y"], ["low", "mid", "high"], ordered=True)}),
      {"y": [1, 3, 2]})),
    (LEVELS, "Merge the dataframes",
     given(NESTED[["day"]], NESTED[["batch"]], levels=["day", "batch"]),
     (given(NESTED, levels=["day", "batch"]), {"index_1": [1, 1, 2], "index_2": [1, 2, 3]})),
    (LINE, "Say which column to use: x=COLUMN", given(AB), (written(AB, x="a"), {"x": AB.a})),
    ("real x;", r"Give it as x=\.\.\.", given(AB), (written(AB, x="2"), {"x": 2})),
    (LEVELS, "Name the levels, outermost first", given(NESTED),
     (given(NESTED, levels=["day", "batch"]), {"index_1": [1, 1, 2]})),
    (LEVELS, "Name each level once", given(NESTED, levels=["day", "day"]),
     (given(NESTED, levels=["day", "batch"]), {"index_2": [1, 2, 3]})),
    (LEVELS, "Keep one of them", given(NESTED, {"index_2": [1, 1, 1]}, levels=["day", "batch"]),
     (given(NESTED, levels=["day", "batch"]), {"index_2": [1, 2, 3]})),
    (INDEX, "need no levels", given(G, levels=["g"]), (given(G), {"g": [2, 1, 2]})),
    (f"{PAIRS} vector[J] u;", "Move that column to a second dataframe with one row for each",
     given(G.assign(h=[*"aba"], u=[1, 2, 1])),
     (given(G.assign(h=[*"aba"]), DataFrame({"g": [*"ba"], "u": [6, 5]})), {"u": [5, 6]})),
    (BY_GROUP, "Make it a column of the dataframe, or a pandas Series indexed by label",
     given(G[:2], {"u": [6, 5]}),
     (given(G[:2].assign(u=[6, 5])), {"u": [5, 6]}),
     (given(G[:2], {"u": Series([6, 5], [*"ba"])}), {"u": [5, 6]})),
    (BY_GROUP, r'also has g.*\.rename_axis\("g"\).*\.to_numpy\(\)',
     given(DataFrame({"g": [1, 0, 1]}), {"u": Series([5, 6])}, groups=["g"]),
     (given(DataFrame({"g": [1, 0, 1]}), DataFrame({"g": [1, 0], "u": [5, 6]}), groups=["g"]),
      {"u": [6, 5]}),
     (given(DataFrame({"g": [1, 0, 1]}), {"u": Series([5, 6]).rename_axis("g")}, groups=["g"]),
      {"u": [5, 6]}),
     (given(DataFrame({"g": [1, 0, 1]}), {"u": np.array([5, 6])}, groups=["g"]), {"u": [5, 6]})),
    (BY_GROUP, "Add it, or rename the column", given(G, DataFrame({"u": [6, 5]})),
     (given(G, DataFrame({"u": [6, 5], "g": [*"ba"]})), {"u": [5, 6]})),
    (f"{LEVELS} vector[J_2] u;", "Add the columns of the outer levels",
     given(NESTED, DataFrame({"batch": [1, 2, 1], "u": [7, 6, 5]}), levels=["day", "batch"]),
     (given(NESTED, NESTED[::-1].assign(u=[7, 6, 5]), levels=["day", "batch"]), {"u": [5, 6, 7]})),
    (BY_GROUP, "Move that column to a second dataframe that has a row for every group",
     given(DataFrame({"g": Categorical(["b"], [*"ab"]), "u": [6]})),
     (given(DataFrame({"g": Categorical(["b"], [*"ab"])}), DataFrame({"g": [*"ba"], "u": [6, 5]})),
      {"u": [5, 6]})),
    (BY_GROUP, "Give it a row for every group", given(G, DataFrame({"g": ["b"], "u": [6]})),
     (given(G, DataFrame({"g": [*"ba"], "u": [6, 5]})), {"u": [5, 6]})),
    (f"{INDEX} vector[N] y;", "Say which column to use: y=`Y `",
     given(G.assign(**{"Y ": [4, 5, 6], " Y": 1})),
     (given(G.assign(**{"Y ": [4, 5, 6], " Y": 1}), columns={"y": "Y "}), {"y": [4, 5, 6]})),
    (f"{MATRIX} matrix[N, K] Z;", "Put them in the same order",
     given(AB, columns={"X": ["a", "b"], "Z": ["b", "a"]}),
     (given(AB, columns={"X": ["a", "b"], "Z": ["a", "b"]}), {"Z": AB.values})),
    (BY_GROUP, r'name the index: \.rename_axis\("g"\). For rows, make it a column',
     given(DataFrame({"g": [2, 1]}, [1, 2]), {"u": Series([5, 6], [1, 2])}),
     (given(DataFrame({"g": [2, 1]}, [1, 2]), {"u": Series([5, 6], [1, 2]).rename_axis("g")}),
      {"u": [5, 6]}),
     (given(DataFrame({"g": [2, 1], "u": [5, 6]}, [1, 2])), {"u": [6, 5]})),
    (INDEX, "Fill in the", given(DataFrame({"g": ["b", None]})), (given(G), {"g": [2, 1, 2]})),
    ("tuple(real, int) t;", "of 2 members", given({"t": (1.5,)}),
     (given({"t": (1.5, 2)}), {"t": (1.5, 2)})),
    (LINE, r"np.log\(x\)/np.log\(2\)", written(X, x="np.log(x,2)"),
     (written(X, x="np.log(x)/np.log(2)"), {"x": np.log2(X.x)})),
    (BY_GROUP, "check the spelling", given(G, DataFrame({"g": ["b", "aa"], "u": [6, 5]})),
     (given(G, DataFrame({"g": ["b", "a"], "u": [6, 5]})), {"u": [5, 6]})),
    (BY_GROUP, "Give each group one value, or declare one value for each row",
     given(G.assign(u=[6, 5, 7])),
     (given(G.assign(u=[6, 5, 6])), {"u": [5, 6]}),
     (f"{INDEX} vector[N] u;", given(G.assign(u=[6, 5, 7])), {"u": [6, 5, 7]})),
    (f"{INDEX} matrix[J, J] D;", "Give both its index and its columns the labels",
     given(G, {"D": DataFrame([[1, 2], [3, 4]], [*"ba"])}),
     (given(G, {"D": DataFrame([[1, 2], [3, 4]], [*"ba"], [*"ba"])}), {"D": [[4, 3], [2, 1]]})),
    (f"{MATRIX} int M; matrix[M, K] Z;", r"Name them alike, or .*column_stack",
     given({"X": AB, "Z": AB.set_axis([*"pq"], axis=1)}),
     (given({"X": AB, "Z": AB[["b", "a"]]}), {"Z": AB.values}),
     (given({"X": AB, "Z": np.column_stack([AB.a, AB.b])}), {"Z": AB.values})),
]
# fmt: on


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_advice_on_binding(case):
    block, advice, faulty, *ways = case
    with pytest.raises(StanError, match=f"(?s){advice}"):
        bound(block, faulty)
    for *other, how, right in ways:
        assert_holds(bound(other[0] if other else block, how), right)


def test_advice_in_notes():
    totals = DataFrame({"x": [1.0, 2, 4, 8, 3, 18], "y": [2.0, 3, 1, 5, 6, 17]})
    assert "fit df.head(-1)" in " ".join(bound(TWO, given(totals)).notes)
    assert_holds(bound(TWO, given(totals.head(-1))), {"x": [1, 2, 4, 8, 3]})
    text = "g\na\nNA\nb"
    assert 'null_values="NA"' in " ".join(bound(INDEX, given(pl.read_csv(text.encode()))).notes)
    read = pl.read_csv(text.encode(), null_values="NA")
    assert_holds(bound(INDEX, given(read, drop_missing=True)), {"g": [1, 2], "J": 2})
    assert "spell them the same way" in " ".join(bound(INDEX, given({"g": [*"aAb"]})).notes)
    assert_holds(bound(INDEX, given({"g": [*"aab"]})), {"g": [1, 1, 2]})


def test_advice_on_files(tmp_path):
    import cmdstanpy

    table, dump, converted = (tmp_path / name for name in ("x.csv", "x.data.R", "data.json"))
    table.write_text("x\n1\n2\n")
    dump.write_text("N <- 2\nx <- c(1.0, 2.0)\n")
    for path, advice in ((table, "pd.read_csv"), (converted, "Check the path")):
        with pytest.raises(StanError, match=advice):
            bound(LINE, given(path))
    assert_holds(bound(LINE, given(pd.read_csv(table))), {"x": [1, 2]})
    with pytest.raises(StanError, match="R dump") as error:
        bound(LINE, given(dump))
    code = str(error.value).partition("Convert it: ")[2].partition(", and pass")[0]
    eval(code.replace('"data.json"', json.dumps(str(converted))), {"cmdstanpy": cmdstanpy})
    assert_holds(bound(LINE, given(converted)), {"x": [1, 2]})


# As above, but what provokes and follows the advice are new rows for a fit's data.
# fmt: off
NEW_ROWS = [
    (LINE, given(X), r"df.iloc\[\[0\]\].*df\[\[", [X.iloc[0]],
     ([X.iloc[[0]]], {"x": [1]}), ([X[["x"]]], {"x": [1, 2, 3]})),
    (LINE, given(AB, columns={"x": "a"}), "to give columns, pass a dataframe",
     [{"a": [4], "b": [1]}], ([DataFrame({"a": [4], "b": [1]})], {"x": [4]})),
    (LINE, written(X, x="x/2"), "Give the column in a dataframe", [{"N": 1, "x": [4]}],
     ([DataFrame({"x": [4]})], {"x": [2]})),
    (LINE, given(X), "Code it as you did for the fit", [DataFrame({"x": ["yes"]})],
     ([DataFrame({"x": [1]})], {"x": [1]})),
    (LINE, given(X), "Correct the values, or leave those rows out", [X.replace(2, nan)],
     ([X.replace(2, nan).dropna()], {"x": [1, 3]})),
    (LINE, written(G.assign(a=AB.a), x="a>0"), "Convert it", [DataFrame({"a": ["1"]})],
     ([DataFrame({"a": [1]})], {"x": [1]})),
    (LINE, written(AB, x="a.rank()"), 'give them as {"x": values}', [AB[:1]],
     ([AB[:1], {"x": [2]}], {"x": [2]})),
    (MATRIX, given({"X": AB}), r"Name them alike, or .*to_numpy",
     [{"X": AB.set_axis([*"pq"], axis=1)}],
     ([{"X": AB[["b", "a"]]}], {"X": AB.values}), ([{"X": AB.to_numpy()}], {"X": AB.values})),
    (INDEX, given(G), "Correct the values", [DataFrame({"g": ["b", None]})],
     ([DataFrame({"g": ["b", "a"]})], {"g": [2, 1]})),
    (INDEX, given(G), "Pass its dataframe instead", [bound(INDEX, given(G[:1]))],
     ([G[:1]], {"g": [2]})),
    (INDEX, given({"g": [1, 3], "J": 3}), r"at most J \(3\)[^-]*Correct the data\.$", [{"g": [4]}],
     ([{"g": [3]}], {"g": [3]})),
]
# fmt: on


@pytest.mark.parametrize("case", NEW_ROWS, ids=lambda case: case[2])
def test_advice_on_new_rows(case):
    block, how, advice, faulty, *ways = case
    program, fitted = read_program(f"data {{ {block} }}"), bound(block, how)
    with pytest.raises(StanError, match=f"(?s){advice}"):
        encode_rows(program, fitted, faulty, {}, [])
    for sources, right in ways:
        assert_holds(encode_rows(program, fitted, sources, {}, []).data, right)


def test_more_predictors_are_not_called_a_new_group():
    block = f"{MATRIX} }} parameters {{ vector[K] b;"
    program, fitted = read_program(f"data {{ {block} }}"), bound(block, given({"X": AB}))
    with pytest.raises(
        StanError, match=r"K is tied to b, and the fit has no draws for new ones\.$"
    ):
        encode_rows(program, fitted, [{"K": 3}], {}, [])


def test_renaming_a_column_whose_name_is_taken():
    df = NESTED.assign(N=[4, 5, 6])
    with pytest.raises(StanError, match="Rename the column"):
        hierarchical_data(df, ["day", "batch"], "N")
    values, _ = hierarchical_data(df.rename(columns={"N": "count"}), ["day", "batch"], "count")
    assert (values["N"], list(values["count"])) == (3, [4, 5, 6])


def test_renaming_a_column_that_is_repeated():
    table = pa.table([[1.0, 2], [3.0, 4]], names=["x", "x"])
    with pytest.raises(StanError, match="Rename one"):
        bound(LINE, given(table))
    assert_holds(bound(LINE, given(table.rename_columns(["x", "other"]))), {"x": [1, 2]})


@pytest.mark.parametrize("sources", [[{}], [{"t": (1, 2.5)}, {"t": (3, 4.5)}]])
def test_giving_a_tuple_once(sources):
    with pytest.raises(StanError, match="once, as a tuple in a dict"):
        bound("tuple(int, real) t;", given(*sources))
    assert bound("tuple(int, real) t;", given({"t": (1, 2.5)})).values["t"] == (1, 2.5)


def test_binding_together_what_was_bound_apart():
    h = DataFrame({"h": [*"cbc"]})
    apart = bound(INDEX, given(G)), bound(INDEX.replace(" g;", " h;"), given(h))
    with pytest.raises(StanError, match="Bind them together"):
        bound(PAIRS, given(*apart))
    assert_holds(bound(PAIRS, given(G.join(h))), {"J": 3, "g": [2, 1, 2], "h": [3, 2, 3]})
