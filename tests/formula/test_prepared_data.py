"""What a formula's data and default priors come to, before anything is built."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from stanmagic import StanError
from stanmagic.data.sources.frames import table_of
from stanmagic.formula.formula_data import read_formula_data


@pytest.fixture
def rows():
    rng = np.random.default_rng(3)
    numbers = pd.DataFrame(rng.normal(size=(120, 3)), columns=[*"xyz"])
    return numbers.assign(f=rng.choice([*"pqr"], 120), g=rng.integers(8, size=120))


def read(formula, rows, family="gaussian", **options):
    return read_formula_data(formula, table_of(rows), family, **options)


def priors(data):
    return {own.result: own.prior for own in data.record.priors}


@pytest.mark.parametrize("right", ["x + f + (1 + x | g)", "0 + x + z", "x; sigma ~ x"])
def test_weights_give_the_priors_of_rows_repeated_so_often(rows, right):
    rows["w"] = np.random.default_rng(1).integers(4, size=len(rows))
    rows.loc[rows.w == 0, ["x", "y"]] = 9999  # A code for a missing value.
    weighted = read(f"y | weights(w) ~ {right}", rows)
    repeated = read(f"y ~ {right}", rows.loc[rows.index.repeat(rows.w)])
    assert priors(weighted) == priors(repeated)
    assert weighted.others.get("X_mean", 0) == approx(repeated.others.get("X_mean", 0))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y | weights(f != 'q') ~ f", {}, "weight 0 do not count. f.q. is the same in every row"),
        ("y ~ x + I(2 * x)", {"priors": {"b": "flat"}}, "aliased"),
        ("I(0 * y + 1) ~ x", {}, "is 1 in every row"),
        ("y ~ s(g, bs='re')", {}, r"\(1 \| group\)"),
        ("y ~ s(x, by='f')", {}, "without quotes"),
        ("y ~ s(x + 1e9 * (x > 2.5))", {}, "nearly all its values are at one place"),
    ],
)
def test_what_has_no_answer_is_refused_with_its_cause(rows, formula, options, message):
    rows.loc[0, "x"] = 3
    with pytest.raises(StanError, match=message):
        read(formula, rows, **options)


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (["bus", "car", "on foot"], ["car", "on_foot"]),
        (["A+", "A-", "B+"], ["category2", "category3"]),
        ([-2, -1, 0], ["category2", "category3"]),
        (["beef", "fish", "fish raw"], ["category2", "category3"]),
    ],
)
def test_no_category_is_named_like_another(rows, labels, words):
    data = read("y ~ x", rows.assign(y=pd.Categorical(labels * 40, labels)), "categorical")
    assert [own.common.owner.category for own in data.regression.predictors] == words
    (note,) = (note for note in data.notes if note.startswith("In the results' names"))
    assert f"{words[1]} is " in note and str(labels[2]) in note


@pytest.mark.parametrize("right", ["s(x) + s(x, by=f)", "s(x, by=f) + s(x)", "x + s(x, by=f)"])
def test_smooths_by_label_can_depart_from_a_shared_one(rows, right):
    matrix = read(f"y ~ f + {right}", rows).by_row["X"].data
    lines = pd.get_dummies(rows.f, dtype=float).to_numpy()
    lines = np.c_[lines, lines * rows.x.to_numpy()[:, None]]
    assert matrix.shape[1] == 5 and np.linalg.matrix_rank(np.c_[matrix, lines]) == 6


def test_a_bound_that_the_family_has_anyway_changes_nothing(rows):
    plain, cut = (read(f"exp(y){end} ~ x", rows, "gamma") for end in ("", " | trunc(lb=0)"))
    assert cut.regression.response == plain.regression.response and "lb" not in cut.by_row


def test_relevel_takes_a_factor_as_in_r(rows):
    matrix = read("y ~ relevel(factor(f), ref='q')", rows).by_row["X"].data
    assert np.array_equal(matrix, np.c_[rows.f == "p", rows.f == "r"])
