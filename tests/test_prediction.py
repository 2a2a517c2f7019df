import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import stanmagic
from stanmagic.data import bind
from stanmagic.data.encoder import Encoder, Recipe
from stanmagic.data.encoding import encode_rows
from stanmagic.data.readings import Computed, Input
from stanmagic.data.sources.apply_reading import read
from stanmagic.data.sources.frames import table_of
from stanmagic.data.variations import subset
from stanmagic.lang import read_program
from stanmagic.prediction.predictable import plan_prediction
from stanmagic.storage.migration import encoder_from_format_1

LINE = """data { int N; vector[N] x; vector[N] y; } %s parameters { real b; }
model { y ~ normal(b * x, 1); }
generated quantities { array[N] real y_rep = normal_rng(b * %s, 1); }"""
FRAME = pd.DataFrame({"age": [10.0, 20, 60], "sex": ["F", "M", "F"], "y": [1.0, 2, 3]})


def rebind(code, new, frame=FRAME, *more, **options):
    program = read_program(code)
    fitted = bind(program.declared("data"), frame, *more, program=program, **options)
    rows = encode_rows(program, fitted, [new], {}, ["y"])
    return program, fitted, rows.data, set(rows.stand_ins)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, dict])
def test_new_rows_use_the_fits_own_coding(healthy_fit, library):
    predicted = healthy_fit.predict(library({"group": ["south", " north", "south"]}))
    assert list(predicted) == ["y_rep"] and predicted["y_rep"].shape == (4, 1000, 3)
    for row, label in enumerate(["south", "north"]):
        noise = predicted["y_rep"][:, :, row] - healthy_fit["alpha"].sel(J=label)
        assert (float(noise.mean()), float(noise.std())) == approx((0, 1), abs=0.05)
    assert predicted["y_rep[2]"].equals(predicted["y_rep"][:, :, 1])
    assert list(predicted.summary().index) == ["y_rep[1]", "y_rep[2]", "y_rep[3]"]


def test_each_draw_is_predicted_from_its_own_parameters(healthy_fit, plots_of_land, tmp_path):
    loaded = stanmagic.load(healthy_fit.save(tmp_path / "fit.nc"))
    again = loaded.predict(plots_of_land.iloc[[7, 2]])
    assert again["log_lik"].values == approx(healthy_fit["log_lik"].values[:, :, [7, 2]], abs=1e-8)


def test_what_cannot_be_predicted_is_refused(healthy_fit, funnel_fit):
    with pytest.raises(stanmagic.DataError, match=r"nort.* in row 1.*never saw.*mean north"):
        healthy_fit.predict(pd.DataFrame({"group": ["south", "nort"]}))
    with pytest.raises(stanmagic.DataError, match='need the column "group"'):
        healthy_fit.predict(pd.DataFrame({"y": [1.0]}))
    with pytest.raises(stanmagic.DataError, match="tied to theta"):
        funnel_fit.predict({"sigma": [1, 2]})


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("age - age.mean()", [0, 20]),
        ("(age - np.mean(age)) / k", [0, -10]),
        ("k ** (age / df.age.min())", [-8, -32]),
        ("np.log(age / 30)", [0, np.log(50 / 30)]),
        ("(sex == 'M').astype(int)", [1, 0]),
        ("sex.map(weights) * age", [60, 250]),
    ],
)
def test_an_expression_keeps_what_it_took_from_the_fitted_rows(expression, expected):
    names = {"k": -2, "df": FRAME, "weights": {"M": 2, "F": 5}}
    new = pd.DataFrame({"age": [30, 50], "sex": ["M", "F"]})
    *_, bound, stand_ins = rebind(
        LINE % ("", "x"), new, expressions={"x": expression}, namespace=names
    )
    assert (bound.values["x"].tolist(), stand_ins) == (approx(expected), {"y"})


@pytest.mark.parametrize("expression", ["age.rank()", "age.cumsum()", "age + np.arange(3)"])
def test_an_expression_over_other_rows_is_refused(expression):
    with pytest.raises(stanmagic.DataError, match="cannot be repeated"):
        rebind(LINE % ("", "x"), FRAME, expressions={"x": expression}, namespace={})


MATRIX = "data { int N; int K; matrix[N, K] X; vector[N] y; real cap; }"
GROUPED = "data { int N; int J; array[N] int<lower=1, upper=J> sex; vector[J] u; vector[N] y; }"


@pytest.mark.parametrize("expression", ["age", "age + 0", "[age]"])
def test_a_matrix_of_one_column_stays_a_matrix(expression):
    *_, bound, _ = rebind(MATRIX, FRAME[:2], expressions={"X": expression, "cap": "1"})
    assert bound.values["X"].tolist() == [[10], [20]]


def test_a_matrixs_columns_go_by_name():
    given = {"X": FRAME[["age", "y"]], "y": FRAME.y, "cap": 1}
    *_, bound, _ = rebind(MATRIX, {"X": pd.DataFrame({"y": [5], "age": [40]})}, given)
    assert bound.values["X"].tolist() == [[40, 5]]


def test_new_group_values_go_by_label():
    frame = FRAME.assign(u=[1, 2, 1])
    *_, bound, _ = rebind(GROUPED, {"u": pd.Series({"M": 20, "F": 10})}, frame)
    assert bound.values["u"].tolist() == [10, 20]
    with pytest.raises(stanmagic.DataError, match="is indexed by"):
        rebind(GROUPED, {"u": pd.Series([20, 10])}, frame)


def test_a_new_row_cannot_seem_to_change_its_groups_value():
    frame = FRAME.assign(u=[1, 2, 1])
    assert rebind(GROUPED, frame[1:], frame)[2].values["u"].tolist() == [1, 2]
    with pytest.raises(stanmagic.DataError, match="has 9 in row 2, which is not what the fit has"):
        rebind(GROUPED, frame[1:].assign(u=[2, 9]), frame)


def test_what_was_allowed_to_be_infinite_still_is_and_other_blanks_are_named():
    options = {"expressions": {"X": "age", "cap": "np.inf"}, "allow_nonfinite": "cap"}
    assert rebind(MATRIX, FRAME[:1], **options)[2].values["cap"] == np.inf
    with pytest.raises(stanmagic.DataError, match='column "age" is missing in row 1'):
        rebind(MATRIX, pd.DataFrame({"age": [1, None]}), **options)


def test_a_saved_recipe_cannot_run_code(tmp_path):
    program = read_program(LINE % ("", "x"))
    attack = f"_0 + len(str(open({str(tmp_path / 'made')!r}, 'w')))"
    recipe = Recipe("x", Computed(attack, (Input("age"),), "age"), ("N",))
    values = {"N": 1, "x": np.ones(1), "y": np.ones(1)}
    fitted = stanmagic.BoundData(values, encoder=Encoder((recipe,)))
    with pytest.raises(stanmagic.DataError, match="cannot be repeated"):
        encode_rows(program, fitted, [FRAME], {}, ["y"])
    assert not list(tmp_path.iterdir())


def test_nested_levels_and_group_values_are_kept():
    code = """data { int N; int J_1; int J_2; array[J_2] int index_1; array[N] int index_2;
                     vector[J_1] heat; vector[N] y; }"""
    frame = pd.DataFrame({"day": list("aabb"), "batch": [1, 2, 1, 2], "heat": [5, 5, 9, 9], "y": 0})
    new = pd.DataFrame({"day": ["b", "a"], "batch": [1, 2]})
    _, fitted, bound, _ = rebind(code, new, frame, levels=["day", "batch"])
    assert bound.values["index_2"].tolist() == [3, 2] and bound.values["heat"].tolist() == [5, 9]
    assert bound.labels == fitted.labels
    with pytest.raises(stanmagic.DataError, match='"batch" has 3'):
        rebind(code, new.assign(batch=3), frame, levels=["day", "batch"])
    with pytest.raises(stanmagic.DataError, match="b/2"):
        rebind(code, new.assign(batch=2), frame[:3], levels=["day", "batch"])


def test_a_program_that_summarises_its_own_data_predicts_with_the_fitted_rows():
    code = """data { int N; int K; vector[N] x; matrix[N, K] X; vector[N] y; }
    transformed data {
      real m = 0, s = sd(x);
      for (n in 1:N) m += x[n];
      m /= N;
      vector[N] c = (x - m) / s;
      c = c - min(c);
      matrix[N, K] Xc;
      for (k in 1:K) Xc[:, k] = X[:, k] - mean(X[:, k]);
    }
    parameters { real b; } model { y ~ normal(b * c + Xc * rep_vector(1, K), 1); }
    generated quantities { vector[N] mu = b * c + Xc * rep_vector(1, K) + x / max(x); }"""
    fit = stanmagic.Model(code).sample(
        FRAME, columns={"x": "age", "X": ["y", "age"]}, preset="quick"
    )
    mu = fit.predict(pd.DataFrame({"age": [100.0], "y": 5}))["mu"].values[..., 0]
    expected = fit["b"].values * (100 - 10) / FRAME.age.std() + (5 - 2) + (100 - 30) + 100 / 60
    assert mu == approx(expected)


def test_random_transformed_data_are_the_fits_own():
    code = """data { int N; vector[N] x; } transformed data { real shift = normal_rng(0, 100); }
    parameters { real b; } model { b ~ normal(shift, 1); }
    generated quantities { vector[N] mu = b * x + shift; real noise = normal_rng(0, 1); }"""
    fit = stanmagic.Model(code).sample({"x": [1, 2]}, preset="quick", seed=1)
    one, other = (fit.predict({"x": [2]}) for _ in range(2))
    assert one["mu"].values[..., 0] == approx(fit["mu"].values[..., 1])
    assert abs(np.corrcoef(one["noise"].values.ravel(), other["noise"].values.ravel())[0, 1]) < 0.15


def test_comparisons_that_are_added_are_counted_in_old_rows_and_new():
    counted = {"x": "(age > 15) + (sex == 'F')"}
    _, fitted, bound, _ = rebind(LINE % ("", "x"), FRAME[::-1], expressions=counted, namespace={})
    assert (fitted.values["x"].tolist(), bound.values["x"].tolist()) == ([1, 1, 2], [2, 1, 1])


def test_each_call_has_its_own_noise_and_a_rerun_repeats_it(model, plots_of_land):
    def two_calls():
        fit = model("group_means").sample(plots_of_land, seed=1, preset="quick")
        noise = [fit.predict({"group": [g]})["y_rep"][:, :, 0] - fit["alpha"].sel(J=g)
                 for g in ("north", "north", "south")]  # fmt: skip
        return fit, np.reshape(noise, (3, -1))

    (fit, noise), (_, again) = two_calls(), two_calls()
    assert np.abs(np.corrcoef(noise)[np.triu_indices(3, 1)]).max() < 0.15
    assert np.array_equal(noise, again)
    one, other, third = (fit.predict(plots_of_land, seed=s)["y_rep"] for s in (5, 5, 6))
    assert one.equals(other) and not one.equals(third)


def test_the_fitted_rows_give_the_same_variables_as_any_others(healthy_fit, plots_of_land):
    same, other = (healthy_fit.predict(rows) for rows in (plots_of_land, plots_of_land[:3]))
    assert list(same) == list(other) == ["y_rep", "log_lik"]
    assert same["log_lik"].values == approx(healthy_fit["log_lik"].values, abs=1e-8)


def test_a_changed_single_value_keeps_what_does_not_use_it():
    code = """data { int N; vector[N] x; vector[N] y; real cap; } parameters { real b; }
        generated quantities { vector[N] mu = b * x; real top = b * cap; real twice = 2 * b; }"""
    options = {"expressions": {"x": "age", "cap": "1"}}
    for new in ({"cap": 2}, FRAME, FRAME[:1]):
        assert plan_prediction(*rebind(code, new, **options)).own == {"mu", "top"}


def test_an_optimised_fit_gives_no_random_draw_as_a_prediction(model, plots_of_land):
    fit = model("group_means").sample(plots_of_land, method="optimize", seed=1)
    with pytest.raises(stanmagic.StanError, match="laplace"):
        fit.predict(plots_of_land)


def test_a_ready_made_value_is_never_swapped_for_a_column_of_its_name():
    frame = FRAME.assign(x=FRAME.age)
    for x in (np.log(frame.x), np.log(frame.x).to_numpy(), frame.x.to_numpy()[::-1]):
        with pytest.raises(stanmagic.DataError, match=r'x cannot be repeated.*dict entry "x"'):
            rebind(LINE % ("", "x"), frame[:2], frame, {"x": x})
    with pytest.raises(stanmagic.DataError, match="x cannot be repeated"):
        rebind(
            LINE % ("", "x"), frame[:2], frame, expressions={"x": "z"}, namespace={"z": frame.x * 2}
        )
    new = pd.DataFrame({"age": [7], "x": [8]})
    assert rebind(LINE % ("", "x"), new, frame, {"x": frame.age})[2].values["x"] == [7]


@pytest.mark.parametrize(
    ("expression", "column", "expected"),
    [
        ("size > 'medium'", {"size": ["large", "small"]}, [1, 0]),
        ("sex == 'M'", {"sex": pd.Categorical([" M", "F"], ["F", " M", "other"])}, [1, 0]),
        ("~flag", {"flag": [0, 1]}, [1, 0]),
        ("age ** 3", {"age": [3_000_000, 1]}, [2.7e19, 1]),
    ],
)
def test_new_columns_are_read_with_the_fitted_types(expression, column, expected):
    sizes = pd.Categorical(["small", "large", "medium"], ["small", "medium", "large"], ordered=True)
    frame = FRAME.assign(size=sizes, flag=[True, False, True])
    bound = rebind(LINE % ("", "x"), pd.DataFrame(column), frame, expressions={"x": expression})[2]
    assert bound.values["x"].tolist() == approx(expected)


@pytest.mark.parametrize(
    ("expression", "column", "message"),
    [
        ("sex == 'M'", {"sex": ["m"]}, '"m" in row 0, which the fit never saw'),
        ("age == 10", {"age": ["10"]}, "must hold numbers"),
        ("age", {"age": ["ten"]}, "held numbers in the fit"),
        ("np.log(age)", {"age": [0]}, "infinite in row 0"),
        ("np.log(age)", {"age": [1, None]}, 'column "age" is missing in row 1'),
        ("age", {"agee": [1]}, 'need the column "age".*Did you mean agee'),
    ],
)
def test_errors_speak_only_of_what_can_be_written_there(expression, column, message):
    with pytest.raises(stanmagic.DataError, match=message) as error:
        rebind(LINE % ("", "x"), pd.DataFrame(column), expressions={"x": expression})
    assert "--" not in str(error.value) and "dict entry" not in str(error.value)


def test_days_are_counted_from_the_fitted_start():
    frame = FRAME.assign(day=pd.to_datetime(["2020-01-03", "2020-01-01", "2020-01-09"]))
    written = {"x": "(day-day.min()).dt.days"}
    assert rebind(LINE % ("", "x"), frame[2:], frame, expressions=written)[2].values["x"] == [8]


def test_a_single_value_that_was_a_column_is_read_from_the_new_rows():
    frame, options = FRAME.assign(cap=5), {"columns": {"X": "age"}}
    assert rebind(MATRIX, frame.assign(cap=9), frame, **options)[2].values["cap"] == 9
    assert rebind(MATRIX, FRAME, frame, **options)[2].values["cap"] == 5
    with pytest.raises(stanmagic.DataError, match="single value"):
        rebind(MATRIX, frame.assign(cap=[1, 2, 3]), frame, **options)
    with pytest.raises(stanmagic.DataError, match='need the column "age"'):
        rebind(MATRIX, frame[["cap"]], frame, **options)


def test_a_number_beyond_the_fitted_groups_is_a_new_group():
    frame = FRAME.assign(sex=[1, 2, 1], u=[5, 6, 5])
    assert rebind(GROUPED, pd.DataFrame({"sex": [2]}), frame)[2].values["sex"] == [2]
    with pytest.raises(stanmagic.DataError, match="3 in row 0, which the fit never saw") as error:
        rebind(GROUPED, pd.DataFrame({"sex": [3]}), frame)
    assert "--groups" not in str(error.value)


def test_a_subset_keeps_every_group_and_names_its_rows():
    frame = FRAME.assign(u=[1, 2, 1]).set_axis(["p", "q", "r"])
    program, fitted, *_ = rebind(GROUPED, frame, frame)
    some = subset(program, fitted, "N", np.array([2, 0]))
    values = {name: np.asarray(value).tolist() for name, value in some.values.items()}
    assert values == {"N": 2, "J": 2, "sex": [1, 1], "u": [1, 2], "y": [3, 1]}
    assert (some.rows, some.labels) == ({"N": ["r", "p"]}, fitted.labels)
    with pytest.raises(stanmagic.DataError, match="cannot be left out"):
        subset(program, fitted, "J", np.array([0]))


def test_one_new_column_does_not_stand_for_those_of_two_frames():
    code = "data { int N; vector[N] before, after; }"
    names = {"pre": FRAME, "post": FRAME.assign(age=FRAME.age + 1), "copy": FRAME.copy()}
    with pytest.raises(stanmagic.DataError, match='different column "age"'):
        rebind(code, FRAME, expressions={"before": "pre.age", "after": "post.age"}, namespace=names)
    written = {"before": "age", "after": "copy.age * 2"}
    assert rebind(code, FRAME[:1], expressions=written, namespace=names)[2].values["after"] == [20]


def test_a_second_frame_gives_new_values_for_the_groups():
    groups = pd.DataFrame({"sex": ["M", "F"], "u": [2, 1]})
    program, fitted, *_ = rebind(GROUPED, FRAME, FRAME, groups)
    new = [groups.assign(u=[20, 10]), pd.DataFrame({"sex": ["M"] * 3})]
    values = encode_rows(program, fitted, new, {}, ["y"]).data.values
    assert (values["u"].tolist(), values["sex"].tolist()) == ([10, 20], [2, 2, 2])


@pytest.mark.parametrize(
    ("text", "fitted_as"), [("-`f`", [0, 1]), ("np.add(`f`, `f`) + `f`", [2, 0])]
)
def test_format_1_keeps_the_arithmetic_that_it_was_fitted_with(text, fitted_as):
    old = {"name": "x", "columns": ["f"], "expression": text, "for_new_rows": text}
    packed = {"recipes": [old | {"groups": None, "per": None}], "labels": {}, "formula": None}
    (recipe,) = encoder_from_format_1(packed, {}, read_program(LINE % ("", "x"))).recipes
    assert read(recipe.reading, table_of({"f": [True, False]})).data.tolist() == fitted_as
