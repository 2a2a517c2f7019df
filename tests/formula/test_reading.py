"""What a formula means, against patsy and plain NumPy. Nothing here is sampled."""

import itertools
import random
import re

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from pytest import approx

from stanmagic import StanError
from stanmagic.data.sources.apply_reading import read
from stanmagic.data.sources.frames import table_of
from stanmagic.formula.formula_data import read_formula_data
from stanmagic.formula.parsing import MEAN, parse
from stanmagic.regression import prepare

_rng = np.random.default_rng(0)
_cells = pd.MultiIndex.from_product([range(20), list("lmn"), list("pq"), list("st")])
DF = pd.DataFrame(
    {name: _rng.uniform(0.2, 2, 240) for name in ("y", "x", "z", "w")}
    | {name: _cells.get_level_values(at) for at, name in enumerate("gabc")}
)


def design(formula, frame=DF, family="gaussian"):
    """With priors of our own, columns may repeat one another."""
    return read_formula_data(formula, table_of(frame), family, priors={"b[]": (0, 1)}).by_row


def whole_matrix(formula, frame=DF):
    matrix, common = design(formula, frame)["X"].data, parse(formula, frame).rights[MEAN].common
    return np.c_[np.ones(len(matrix)), matrix] if common.has_intercept else matrix


def assert_same_span(ours, theirs):
    ranks = [np.linalg.matrix_rank(each) for each in (ours, theirs, np.c_[ours, theirs])]
    assert ours.shape == theirs.shape and len(set(ranks)) == 1


FACTORS = ["x", "z", "a", "b", "c", "np.log(w)", "I(x*z - w)", "C(b, Sum)", "bs(w, df=4)"]
FACTORS += ["center(z)", "standardize(np.sqrt(x))", "C(a, Treatment('m'))", "I(g > 7)"]


def random_terms(rng, factors):
    if len(factors) == 1:
        return factors[0]
    cut = rng.randrange(1, len(factors))
    left, right = (random_terms(rng, part) for part in (factors[:cut], factors[cut:]))
    text = f"{left}{rng.choice([' + ', ' + ', ':', '*', '/'])}{right}"
    return rng.choice([text, f"({text})", f"({text})", f"({left} + {right})**2"])


def random_formula(seed):
    rng = random.Random(seed)
    terms = random_terms(rng, rng.sample(FACTORS, rng.randint(1, 4)))
    return f"y ~ {rng.choice(['', '', '1 + ', '0 + '])}{terms}"


@pytest.mark.parametrize("seed", range(120))
def test_a_random_formula_spans_what_patsys_does_and_codes_new_rows_alike(seed):
    formula = random_formula(seed)
    theirs = patsy.dmatrix(formula[3:], DF)
    ours = whole_matrix(formula)
    assert_same_span(ours, np.asarray(theirs))
    new = DF.iloc[[seed, 7]].assign(x=[0.5, 3], z=[2.5, 1])
    matrix = read(design(formula)["X"].reading, table_of(pl.from_pandas(new))).data
    matrix = np.c_[np.ones((2, ours.shape[1] - matrix.shape[1])), matrix]
    if np.linalg.matrix_rank(ours) == ours.shape[1]:
        expected = patsy.build_design_matrices([theirs.design_info], new)[0]
        assert matrix @ np.linalg.lstsq(ours, theirs)[0] == approx(np.asarray(expected), abs=1e-6)


def slips(formula):
    for at in range(len(formula)):
        yield formula[:at] + formula[at + 1 :]
        yield formula[: at + 1] + formula[at:]
        yield formula[:at] + formula[at + 1 : at + 2] + formula[at] + formula[at + 2 :]


@pytest.mark.parametrize("seed", range(8))
def test_a_slip_is_refused_or_read_as_patsy_reads_it(seed):
    for formula in set(slips(random_formula(seed))):
        try:
            ours = whole_matrix(formula)
        except StanError:
            continue
        assert_same_span(ours, np.asarray(patsy.dmatrices(formula, DF)[1]))


@pytest.mark.parametrize(
    "formula",
    ["log(y) - w ~ x + offset(z) + (1 + x | a/b)", "y ~ 0 + c + (z || a) + (1 | b:g) + exp(-w**2)"],
)
def test_a_slip_among_groups_and_offsets_loses_no_column(formula):
    for slip in set(slips(formula)):
        try:
            variables = design(slip)
        except StanError:
            continue
        used = {name for given in variables.values() for name in given.reading.columns}
        assert used == set(re.findall(r"\b[a-z]\b", slip)), slip
        assert ("|" in slip) == any(name.endswith("_id") for name in variables)


@pytest.mark.parametrize(
    ("term", "name", "expected"),
    [
        ("exp(-x**2)", "exp(-x ** 2)", np.exp(-(DF.x**2))),
        ("I(x/(z+w))", "I(x / (z + w))", DF.x / (DF.z + DF.w)),
        ("I((x>1)+(z>1))", "I((x > 1) + (z > 1))", 1.0 * (DF.x > 1) + (DF.z > 1)),
        ("I(-(x>1))", "I(-(x > 1))", -1.0 * (DF.x > 1)),
        ("I(x*1e-3)", "I(x * 1e-3)", DF.x / 1000),
        ("I(g**15)", "I(g ** 15)", DF.g.astype(float) ** 15),
        ('I(a=="m")', 'I(a == "m")', DF.a == "m"),
        ("{x*2}", "I(x * 2)", DF.x * 2),
        ("sin(2*pi*x)", "sin(2 * pi * x)", np.sin(2 * np.pi * DF.x)),
        (
            "scale(log(z))",
            "scale(log(z))",
            (lambda v: (v - v.mean()) / v.std(ddof=0))(np.log(DF.z)),
        ),
        ("I(center(x)**2)", "I(center(x) ** 2)", (DF.x - DF.x.mean()) ** 2),
        ("binary(a, 'n')", "binary(a, 'n')", DF.a == "n"),
        ("T(b, 'q')", "T(b, 'q')[p]", DF.b == "p"),
        ("`x`:z", "x:z", DF.x * DF.z),
    ],
)
def test_a_term_has_its_name_and_its_values(term, name, expected):
    matrix = design(f"y ~ {term}")["X"]
    assert matrix.stacked == (name,)
    assert matrix.data[:, 0] == approx(expected.to_numpy(float))


def test_terms_that_differ_only_by_brackets_are_two():
    assert len(design("y ~ I(x/(z+w)) + I(x/z+w)")["X"].stacked) == 2


@pytest.mark.parametrize(
    "name", ["Sepal.Length", "lambda", "größe", "体重", "class", "I", "np", "_0"]
)
def test_any_plain_name_is_a_column(name):
    frame = DF.assign(**{name: DF.x})
    assert design(f"y ~ {name} + log({name})", frame)["X"].data[:, 1] == approx(np.log(DF.x))


def test_the_left_side_is_arithmetic():
    assert design("y - w ~ x")["y"].data == approx((DF.y - DF.w).to_numpy())
    assert design("y / w * 100 ~ w")["y"].data == approx((DF.y / DF.w * 100).to_numpy())
    counts = design("prop(g, g + f) ~ x", DF.assign(f=3), "binomial")
    assert counts["trials"].data.tolist() == (DF.g + 3).tolist()
    for left in ("a['m']", "a[m]", "(a == 'm')"):
        assert design(f"{left} ~ x", family="bernoulli")["y"].data.tolist() == list(DF.a == "m")


def test_offsets_add_up():
    assert design("y ~ offset(x) + z + offset(2)")["row_offset"].data == approx(DF.x.to_numpy() + 2)


@pytest.mark.parametrize(
    ("bracket", "terms", "correlated"),
    [
        ("(x | g)", ["Intercept", "x"], [["Intercept", "x"]]),
        ("(x - 1 | g)", ["x"], []),
        ("(x || g)", ["Intercept", "x"], []),
        ("(1 | g) + (x || g)", ["Intercept", "x"], []),
        ("(1 | g) + (0 + x | factor(g))", ["Intercept", "x"], []),
        ("(0 + b | g)", ["b[p]", "b[q]"], [["b[p]", "b[q]"]]),
        ("(1 | g) + (0 + b | g)", ["Intercept", "b[p]", "b[q]"], [["b[p]", "b[q]"]]),
        ("(1 | g) + (0 + b || g)", ["Intercept", "b[p]", "b[q]"], []),
        (
            "(x | g) + (0 + c | g)",
            ["Intercept", "x", "c[s]", "c[t]"],
            [["Intercept", "x"], ["c[s]", "c[t]"]],
        ),
    ],
)
def test_each_bracket_is_coded_alone(bracket, terms, correlated):
    model, bound = prepare(f"y ~ {bracket}", DF)
    matrices = model.program.declared("generated quantities")
    assert bound.labels["M_g"] == terms
    assert [bound.labels[matrix.type.shape[0].value] for matrix in matrices] == correlated


@pytest.mark.parametrize(
    ("in_r", "plainly"),
    [
        ("y ~ factor(g) + as.factor(a)", "y ~ C(g) + a"),
        (
            "y ~ factor(b, levels = c('q', 'p')) + relevel(a, ref = 'n')",
            "y ~ T(b, 'q') + T(a, 'n')",
        ),
        (
            "y ~ ifelse(x > 1 & z <= 1 | a == 'l', x, -z^2)",
            "y ~ where(((x > 1) & (z <= 1)) | (a == 'l'), x, -(z**2))",
        ),
        ("y ~ ifelse(x > 1, 'up', 'down')", "y ~ I(x > 1)"),
        (
            "y ~ (x + z + a)^2 + I(x^-1) + pmin(x, 1)",
            "y ~ (x + z + a)**2 + I(1 / x) + minimum(x, 1)",
        ),
        ("y ~ .", "y ~ x + z + w + g + a + b + c"),
        ("log(y) | weights(w) ~ . - g - a - b + x:z", "y ~ x + z + c + x:z"),
        ("y ~ (. - g - a - b - c)^2", "y ~ (x + z + w)**2"),
        ("y ~ 0 + Intercept + a", "y ~ 0 + I(1 + 0 * x) + I(1 * (a == 'm')) + I(1 * (a == 'n'))"),
        ("bf(y ~ x, sigma ~ z)", "y ~ x; sigma ~ z;"),
    ],
)
def test_calls_as_r_has_them(in_r, plainly):
    assert design(in_r)["X"].data == approx(design(plainly)["X"].data)


def test_a_dot_can_stand_for_very_many_columns():
    wide = pd.DataFrame(_rng.normal(size=(20, 1500))).add_prefix("v")
    assert design("v0 ~ .", wide)["X"].data.shape == (20, 1499)


def test_names_are_as_typed_and_a_polynomials_give_its_degree():
    assert design("y ~ I(x^2) + poly(z, 2) + factor(b)")["X"].stacked == (
        "I(x^2)",
        "poly(z, 2)[degree 1]",
        "poly(z, 2)[degree 2]",
        "factor(b)[q]",
    )


@pytest.mark.parametrize(
    "left", ["cbind(g, n - g)", "cbind(g, f)", "g | trials(n)", "g | trials(30)"]
)
def test_the_spellings_of_a_binomial(left):
    columns = design(f"{left} ~ x", DF.assign(n=30, f=30 - DF.g), "binomial")
    assert columns["y"].data.tolist() == DF.g.tolist() and set(columns["trials"].data) == {30}
    assert ("g" in columns["trials"].reading.columns) == (left == "cbind(g, f)")


def test_a_binomial_with_no_trials_is_a_bernoulli():
    models = [prepare("(x > 1) ~ z", DF, family)[0] for family in ("binomial", "bernoulli")]
    assert models[0].code == models[1].code


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([True, False], [1, 0]),
        ([-1.0, 1.0], [-1, 1]),
        (["none", "left"], [0, -1]),
        (pd.Categorical(["right", "none"]), [1, 0]),
    ],
)
def test_the_codes_of_censoring(values, codes):
    frame = pd.DataFrame({"y": [1.0, 2], "c": values})
    assert prepare("y | cens(c) ~ 1", frame)[1].values["cens"].tolist() == codes


@pytest.mark.parametrize("count", [10, 25])
def test_a_smooth_of_full_rank_has_the_penalty_of_a_smoothing_spline(count):
    x = np.sort(np.random.default_rng(count).uniform(1990, 2020, count))
    reading = design(f"y ~ s(x, k={count})", pd.DataFrame({"x": x, "y": x}))["curves"].reading
    grid = np.linspace(x[0], x[-1], 20_001)
    bends = np.diff(read(reading, table_of(pd.DataFrame({"x": grid}))).data, 2, axis=0)
    penalty = bends.T @ bends
    assert penalty / penalty[0, 0] == approx(np.eye(count - 2), abs=0.01)


def test_smooths_and_their_default_priors_ignore_the_origin_and_units():
    plain, moved = (
        prepare("y ~ b + s(x, by=b); sigma ~ s(x, k=4)", frame)[1]
        for frame in (DF, DF.assign(x=1e6 * DF.x + 2e9, y=1e3 * DF.y))
    )
    assert plain.labels["n_smooths"] == ["b[p]:s(x, by=b)", "b[q]:s(x, by=b)"]
    assert abs(moved.values["curves"]) == approx(abs(plain.values["curves"]), abs=1e-5)
    assert 1e3 * moved.values["sds_prior_rate"] == approx(plain.values["sds_prior_rate"], rel=0.01)
    assert moved.values["sds_sigma_prior_rate"] == approx(plain.values["sds_sigma_prior_rate"])


def test_weights_count_in_the_default_priors_as_repeated_rows_do():
    weighted = prepare("y | weights(g) ~ 1", DF.assign(y=DF.y.mask(DF.g == 0, 1e9)))[1]
    repeated = prepare("y ~ 1", DF.loc[DF.index.repeat(DF.g)])[1]
    assert weighted.encoder.formula.priors == repeated.encoder.formula.priors


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y | weights(x - 1) ~ z", {}, "weight cannot be negative, but x - 1 has -.* in rows"),
        ("y | weights(0 * x) ~ z", {}, "0 in every row"),
        ("y | wieghts(w) ~ z", {}, "Did you mean weights"),
        ("y | weights(w) + weights(x) ~ z", {}, "twice"),
        ("y | weights() ~ z", {}, r"not of the form weights\(w\)"),
        ("y ~ z + weights(w)", {}, "goes after the outcome"),
        ("y | se(0 * w) ~ z", {}, "standard error is above 0"),
        ("y | se(w, sigma=2) ~ z", {}, "True or False"),
        ("y | se(w) ~ z; sigma ~ x", {}, "no sigma"),
        ("y | se(w) ~ z", {"family": "gamma"}, "gaussian or student_t"),
        ("y | cens(g) ~ z", {}, r"But g has 2.*cens\(status == 0\)"),
        ("y | cens(a) ~ z", {}, 'But a has "l"'),
        ("y | cens(g, w) ~ z", {}, "censoring to an interval"),
        ("g | cens(x > 1) ~ z", {"family": "hurdle_poisson"}, "not with hurdle_poisson"),
        ("y | trunc(lb=1) ~ z", {}, "no value under it is seen, but the outcome has 0."),
        ("y | trunc(lb=-1) ~ z", {"family": "gamma"}, "leave lb out"),
        ("y | trunc(low=0) ~ z", {}, "not of the form trunc"),
        ("g | trunc(ub=20.5) ~ z", {"family": "poisson"}, "whole number"),
        ("cbind(g, 5 - g) ~ z", {"family": "binomial"}, "whole counts, but 5 - g has -1"),
        ("g | trials(5) ~ z", {"family": "binomial"}, "g is more than 5"),
        ("g ~ z", {"family": "beta_binomial"}, r"trials\(total\)"),
        ("y ~ s(three)", {}, "at least 4 different values, and its column has 3"),
        ("y ~ s(g, k=21)", {}, "k must be a whole number from 3 to 20"),
        ("y ~ s(x, z)", {}, "smooth of several columns"),
        ("y ~ s(a)", {}, "must hold numbers"),
        ("y ~ s(x, bs='cc')", {}, '"tp" or "cr"'),
        ("y ~ s(x) * a", {}, r"by=g"),
        ("y ~ mo(a)", {}, "ordered=True"),
        ("y ~ mo(x)", {}, "whole numbers"),
        ("y ~ mo(g) * x", {}, "monotonic effect that varies"),
        ("y ~ x; phi ~ z", {}, "gaussian has sigma, not phi"),
        ("g ~ x; shape ~ z", {"family": "negbinomial"}, "Did you mean phi"),
        ("y ~ x; sigma ~ z; sigma ~ w", {}, "two formulas for sigma"),
        ("y ~ gp(x)", {}, "how brms writes a Gaussian process.*gp_exp_quad_cov"),
        ("y | mi() ~ x", {}, "how brms writes missing values"),
        ("mvbind(y, w) ~ x", {}, "several outcomes"),
        ("y ~ lag(x)", {}, "shift"),
        ("y ~ (1 | p | g)", {}, "correlated between two formulas"),
        ("y ~ Intercept + x", {}, r"0 \+ Intercept"),
        ("x ~ z", {"family": "categorical"}, "at most 20"),
        ("y ~ x + z", {"priors": {"b": "horseshoe(2)"}}, "only 2"),
        ("y ~ x + z", {"priors": {"x": "horseshoe(1)"}}, "cannot be for x alone"),
        ("y ~ x + z", {"priors": {"b": "horseshoe(1)", "x": (0, 1)}}, "none of them can have"),
        ("y ~ x", {"priors": {"x": "uniform(1, 0)"}}, "Write one of"),
        ("y ~ x", {"priors": {"sigma": "uniform(-2, 0)"}}, "allows none of its values"),
        ("y ~ x", {"priors": {"x": "flat"}, "prior_only": True}, "cannot be drawn from"),
    ],
)
def test_bad_input_to_a_term_of_brms_is_explained(formula, options, message):
    with pytest.raises(StanError, match=message):
        prepare(formula, DF.assign(three=DF.g % 3), **options)


@pytest.mark.parametrize("terms", ["a:b:c", "a:b + a + b", "bs(x, df=4) * b", "a*b*c - a:b:c"])
def test_interactions_have_full_rank(terms):
    ours = whole_matrix(f"y ~ {terms}")
    assert_same_span(ours, np.asarray(patsy.dmatrix(terms, DF)))
    assert np.linalg.matrix_rank(ours) == ours.shape[1]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("cr(x, df=4)", "cr(x, df=4, constraints='center')"),
        ("bs(x, knots=[1, 1.5], degree=2)", "bs(x, knots=[1, 1.5], degree=2)"),
        ("poly(x, 3)", "x + I(x**2) + I(x**3)"),
        (
            "cc(x, 2, knots=[0.5, 1, 1.5], lower_bound=0)",
            "cc(x, knots=[0.5, 1, 1.5], lower_bound=0, upper_bound=2, constraints='center')",
        ),
    ],
)
def test_curves_span_what_patsys_do_inside_the_data_and_beyond(ours, theirs):
    matrix, wanted = design(f"y ~ {ours}")["X"], patsy.dmatrix(theirs, DF)
    mixture = np.linalg.lstsq(np.c_[np.ones(240), matrix.data], wanted)[0]
    new = pd.DataFrame({"x": [0.7, 1.9] if "bs" in ours else [-1, 0.7, 3.3]})
    values = np.c_[np.ones(len(new)), read(matrix.reading, table_of(new)).data] @ mixture
    assert values == approx(np.asarray(patsy.build_design_matrices([wanted.design_info], new)[0]))


def test_poly_is_orthonormal_even_for_calendar_years():
    matrix = design("y ~ poly(year, 4)", DF.assign(year=2000 + DF.g))["X"].data
    assert matrix.T @ matrix == approx(np.eye(4), abs=1e-8)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + 1|g", r"brackets of its own"),
        ("y ~ x * (1|g)", r"brackets of its own"),
        ("y ~ x z", r"nothing joins x and z.*\+"),
        ("y ~ x + age group + z", "`age group`"),
        ("w kg ~ x", "`w kg`"),
        ("y ~ x, z", "not with commas"),
        ("y ~ log(x)) + z", "closes nothing"),
        ("y ~ log(x + z", "never closed"),
        ("y ~ 2*x", r"I\(2 \* x\)"),
        ("y ~ x/100", r"I\(x / 100\)"),
        ("y ~ x + 2", "not a term"),
        ("y ~ x - z", r"I\(a - b\)"),
        ("y ~ x*x", r"I\(x\^2\)"),
        ("y ~ x > 1", r"I\(x > 1\)"),
        ("y ~ x + + z", "missing beside a sign"),
        ("y ~ x +", "missing beside a sign"),
        ("y ~ x # + z", "# has no meaning"),
        ("y ~ 'x'", "backticks"),
        ("y ~ x ~ z", "one ~"),
        ("~ x", "one ~"),
        ("y ~ 0 + 1 + x", "both adds"),
        ("y ~ x - offset(z)", "not taken away"),
        ("y ~ x:offset(z)", "only be added"),
        ("y ~ log(x, 2)", "takes one argument"),
        ("y ~ scale(x, z)", "only the first argument"),
        ("y ~ bs(x, dg=4)", "dg"),
        ("y ~ poly(g, 20)", "degree must be"),
        ("y ~ C(a, Treatment('k'))", 'no row has "k"'),
        ("y ~ (1 | log(g))", "give a column"),
        ("y ~ (1 | g) + (x | g)", "Intercept varies by g in two brackets"),
        ("y ~ (g | x)", "has one row"),
        ("y | trials(g) ~ x", "--family binomial"),
        ("cbind(g, g) ~ x", "--family binomial"),
        ("a != 'L' ~ x", 'No row of a is "L"'),
        ("y ~ I((a == 'l') | (a == 'M'))", 'No row of a is "M"'),
        ("y ~ I(log(x - 1) > 0)", "is nan"),
        ("y ~ lists", "holds lists"),
        ("y ~ x + one", "in every row"),
        ("y ~ (1 | one)", "one group only"),
        ("y ~ x + z + I(x - 2*z)", r"I\(x - 2 \* z\) is aliased.* x and z"),
        ("y ~ a + copy", r"copy\[m\] is aliased.*a\[m\]"),
        ("y ~ (x + I(2*x) | g)", "aliased"),
        ("y ~ " + "(" * 31 + "x" + ")" * 31, "nested over 30"),
        ("y ~ (x + z + w + a + b + c + g)**7", "too many terms"),
        ("y ~ I(x + 9**9**9)", "Overflow"),
        ("y ~ __import__('os')", "not a function"),
    ],
)
def test_what_could_be_misread_is_refused(formula, message):
    frame = DF.assign(lists=[[1, 2]] * 240, one="only", copy=DF.a)
    with pytest.raises(StanError, match=message):
        prepare(formula, frame)


@pytest.mark.parametrize("empty", list(itertools.product("lmn", "pq")))
def test_any_empty_cell_is_named(empty):
    with pytest.raises(StanError, match=r"a\[.\]:b\[q\]"):
        prepare("y ~ a * b", DF[(DF.a != empty[0]) | (DF.b != empty[1])])


def test_aliased_columns_are_fitted_only_under_priors_of_the_users_own():
    notes = prepare("y ~ x + I(2*x)", DF, priors={"I(2*x)": (0, 1)})[1].notes
    assert "Your own priors decide" in notes[0]
    assert prepare("y ~ x + z + w", DF[:3], priors={"b": (0, 1)})[1].values["K"] == 3


_DAYS = pd.Series(pd.Timestamp("2020-01-01 08:30") + pd.to_timedelta(DF.g * 41, "D"))
_SPELLINGS = ["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y", "%d %B %Y", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%y"]


@pytest.mark.parametrize(
    "times",
    [
        _DAYS,
        _DAYS.dt.tz_localize("UTC"),
        _DAYS.dt.date,
        _DAYS - _DAYS.min(),
        _DAYS.dt.to_period("M"),
        _DAYS.dt.to_period("Q").astype(str),
        (_DAYS + pd.to_timedelta(DF.g, "min")).dt.time,
        (_DAYS + pd.to_timedelta(DF.g, "min")).dt.strftime("%I:%M %p"),
        *(_DAYS.dt.strftime(spelling) for spelling in _SPELLINGS),
        pd.Series([f"{n}. dag" for n in range(240)]),
    ],
)
def test_times_of_any_type_or_spelling_are_not_taken_for_labels(times):
    with pytest.raises(StanError, match=r"(Make it a number|convert it to numbers).*C\(when\)"):
        design("y ~ when", DF.assign(when=times))
    assert len(design("y ~ C(when)", DF.assign(when=times))["X"].stacked) == times.nunique() - 1


def test_a_yes_no_outcome_is_given_the_expression_to_write():
    frame = DF.assign(passed=np.where(DF.x > 1, "yes", "no"))
    with pytest.raises(StanError) as error:
        design("passed ~ z", frame, "bernoulli")
    advised = re.search(r"\(.*\) ~", str(error.value))[0]
    assert design(f"{advised} z", frame, "bernoulli")["y"].data.tolist() == list(DF.x > 1)


@pytest.mark.parametrize("spline", ["cr(x, df=5)", "cc(x, 2, df=5)"])
def test_with_no_intercept_a_centred_spline_carries_the_level(spline):
    assert_same_span(whole_matrix(f"y ~ 0 + {spline}"), whole_matrix(f"y ~ {spline}"))


@pytest.mark.parametrize("label", ["Decile {}", "marker{}", "{} Married", "Junior {}"])
def test_a_word_that_starts_like_a_month_is_a_label(label):
    assert len(design("y ~ k", DF.assign(k=DF.g.map(label.format)))["X"].stacked) == 19


def test_categories_that_are_numbers_can_be_compared():
    matrix = design("y ~ I(g > 7)", DF.astype({"g": "category"}))["X"].data
    assert matrix[:, 0].tolist() == list(DF.g > 7)


def test_a_prior_for_b_is_not_guessed_when_a_column_is_called_b():
    with pytest.raises(StanError, match=r"b\[b\] for the column"):
        prepare("y ~ x + b", DF, priors={"b": (5, 1)})
    bound = prepare("y ~ x + b", DF, priors={"b[b]": (5, 1), "b[]": (0, 2)})[1]
    assert bound.values["b_prior_mean"].tolist() == [0, 5]


def test_a_misread_file_is_recognised():
    with pytest.raises(StanError, match='sep=";"'):
        design("y ~ x", pd.DataFrame({"y;x": ["1;2"]}))
    with pytest.raises(StanError, match='such as "#VALUE!"'):
        design("y ~ x", DF.assign(y=DF.y.astype(str).mask(DF.index == 9, "#VALUE!")))
