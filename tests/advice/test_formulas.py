"""Each formula is refused with advice. With that followed, the values that reach Stan are right."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

from stanmagic import StanError
from stanmagic.formula import design
from stanmagic.regression import prepare

_rng = np.random.default_rng(0)
DF = pd.DataFrame({name: _rng.uniform(0.2, 0.9, 24) for name in "yxzw"}).assign(
    g=[*"abcd"] * 6,
    f=[*"ppppqqqq"] * 3,
    k=np.arange(24) % 3,
    n=5,
    said=["no", "yes", "yes"] * 8,
    day=["2020-01-01", "2020-01-03"] * 12,
    price=["$1", "$20"] * 12,
    dose=[f"{n} mg" for n in range(24)],
)
DF = DF.assign(**{"x-z": DF.w, "2020": DF.w, "x #": DF.w, "double": 2 * DF.x})
GAP = DF.assign(x=DF.x.mask(DF.index == 3))
HOLE = DF[(DF.g != "d") | (DF.f != "q")]
_days = pd.to_datetime(DF["day"])
ORDER = pd.Categorical(DF.said, ["yes", "no"], ordered=True)
FEW = DF[:3]
MANY = pd.DataFrame({"k": range(300), "x": _rng.normal(size=300)})
WIDE = {"b": "normal(0, 1)"}


def call(formula, family="gaussian", frame=DF, **options):
    return lambda: prepare(formula, frame, family, **options)[1]


def columns(*values):
    return {"X": np.column_stack(values).astype(float)}


def codes(column):
    return pd.factorize(column, sort=True)[0] + 1


# The advice, what provokes it, and then each way to follow it with its result.
# fmt: off
CASES = [
    (r"I\(x\^2\) or poly\(x, 2\)", call("y ~ x^2"),
     (call("y ~ I(x^2)"), columns(DF.x**2)), (call("y ~ poly(x, 2)"), {"K": 2})),
    ("write x == 0", call("y ~ I(!k)"), (call("y ~ I(k == 0)"), columns(DF.k == 0))),
    ("Name a column by itself", call("y ~ df$x"), (call("y ~ x"), columns(DF.x))),
    ("Put backticks around a name", call("y ~ x #"), (call("y ~ `x #`"), columns(DF.w))),
    (r"Put a sign such as \+", call("y ~ x z"), (call("y ~ x + z"), columns(DF.x, DF.z))),
    ("Check its signs and commas", call("y ~ log(x,,)"),
     (call("y ~ log(x)"), columns(np.log(DF.x)))),
    (r"successes \| trials\(total\), or cbind", call("k ~ x", "binomial"),
     (call("k | trials(n) ~ x", "binomial"), {"y": DF.k, "trials": DF.n}),
     (call("cbind(k, n - k) ~ x", "binomial"), {"y": DF.k, "trials": DF.n})),
    (r"write factor\(column\)", call("y ~ c(k)"),
     (call("y ~ factor(k)"), columns(DF.k == 1, DF.k == 2))),
    (r"s\(x\), or cr\(x, df=5\)", call("y ~ ns(x)"), (call("y ~ cr(x, df=5)"), {"K": 5}),
     (call("y ~ s(x)"), {"n_curves": 8})),
    (r"write factor\(\) in place of s\(\)", call("y ~ s(k)"), (call("y ~ factor(k)"), {"K": 2})),
    (r"g \+ s\(x, by=g\)", call("y ~ s(x):f"), (call("y ~ f + s(x, by=f)"), {"n_smooths": 2})),
    (r"cens\(status == 0\)", call("y | cens(k) ~ x"),
     (call("y | cens(k == 0) ~ x"), {"cens": (DF.k == 0) * 1})),
    ("ordered=True", call("y ~ mo(said)"),
     (call("y ~ mo(said)", frame=DF.assign(said=ORDER)), columns(DF.said == "no"))),
    ("Write log", call("y ~ ln(x)"), (call("y ~ log(x)"), columns(np.log(DF.x)))),
    ("added by itself", call("y ~ log(offset(z))"), (call("y ~ x + offset(z)"), columns(DF.x))),
    ("Fill them in, or leave those rows out", call("y ~ x", frame=GAP),
     (call("y ~ x", frame=GAP.fillna(0)), columns(GAP.x.fillna(0))),
     (call("y ~ x", frame=GAP, drop_missing=True), columns(GAP.x.dropna()))),
    ("rename a column or label", call("y ~ f + `f[q]`", frame=DF.assign(**{"f[q]": DF.x})),
     (call("y ~ f + x"), columns(DF.f == "q", DF.x))),
    (r"Keep it in one bracket. \(0 \+ x \| g\)", call("y ~ (1 | g) + (x | g)"),
     (call("y ~ (x | g)"), {"M_g": 2}), (call("y ~ (1 | g) + (0 + x | g)"), {"M_g": 2})),
    ("Leave it out", call("y ~ x + (1 | n)"), (call("y ~ x"), columns(DF.x))),
    ("Compute it first", call("y ~ (1 | round(x))"),
     (call("y ~ (1 | r)", frame=DF.assign(r=DF.x.round())), {"r_id": codes(DF.x.round())})),
    (r"Leave out the interaction, or .*\(1 \| a:b\)", call("y ~ g * f", frame=HOLE),
     (call("y ~ g + f", frame=HOLE), {"K": 4}),
     (call("y ~ g + f + (1 | g:f)", frame=HOLE), {"g_f_id": codes(HOLE.g + HOLE.f)})),
    ("Use fewer terms, or give them priors", call("y ~ x + z + w", frame=FEW),
     (call("y ~ x", frame=FEW), columns(FEW.x)),
     (call("y ~ x + z + w", frame=FEW, priors=WIDE), columns(FEW.x, FEW.z, FEW.w))),
    ("Leave one of them out, or give it a prior", call("y ~ x + double"),
     (call("y ~ x"), columns(DF.x)),
     (call("y ~ x + double", priors={"double": "normal(0, 1)"}), columns(DF.x, DF.double))),
    ("--family bernoulli --link probit", call("I(k > 0) ~ x", "probit"),
     (call("I(k > 0) ~ x", "bernoulli", link="probit"), {"y": (DF.k > 0) * 1})),
    ("Keep it on the left", call("y ~ x + y"), (call("y ~ x"), {"y": DF.y})),
    ("Keep one of them", call("y ~ 1 + x + 0"), (call("y ~ x + 0"), columns(DF.x))),
    ("Put backticks around its name", call("2020 ~ x"), (call("`2020` ~ x"), {"y": DF.w})),
    (r'\(said == "yes"\) ~', call("said ~ x", "bernoulli"),
     (call('(said == "yes") ~ x', "bernoulli"), {"y": (DF.said == "yes") * 1})),
    ("convert it to numbers. If it is a rating, use the ordinal family", call("said ~ x"),
     (call("said ~ x", frame=DF.assign(said=DF.said.str.len())), {"y": DF.said.str.len()}),
     (call("said ~ x", "ordinal", DF.assign(said=ORDER)), {"y": 1 + (DF.said == "no")})),
    ("List its categories from lowest to highest.*pl.Enum", call("said ~ x", "ordinal"),
     (call("said ~ x", "ordinal", DF.assign(said=ORDER)), {"y": 1 + (DF.said == "no")}),
     (call("said ~ x", "ordinal",
           pl.from_pandas(DF).with_columns(pl.col("said").cast(pl.Enum(["yes", "no"])))),
      {"y": 1 + (DF.said == "no")})),
    ("Correct that, or change the family", call("y ~ x", "poisson"), (call("y ~ x"), {"y": DF.y})),
    (r"cbind\(successes, failures\)", call("prop(n, k) ~ x", "binomial"),
     (call("cbind(n, k) ~ x", "binomial"), {"y": DF.n, "trials": DF.n + DF.k})),
    (r"leave its row out.*hurdle_lognormal.*use poisson", call("k ~ x", "gamma"),
     (call("k ~ x", "gamma", DF[DF.k > 0]), {"y": DF.k[DF.k > 0]}),
     (call("k ~ x", "hurdle_lognormal"), {"y": DF.k}),
     (call("k ~ x", "poisson"), {"y": DF.k})),
    ("use the gaussian or student_t", call("log(y) ~ x", "gamma"),
     (call("log(y) ~ x", "student_t"), {"y": np.log(DF.y)})),
    ("write y / 100 ~", call("y ~ x", "beta", DF.assign(y=100 * DF.y)),
     (call("y / 100 ~ x", "beta", DF.assign(y=100 * DF.y)), {"y": DF.y})),
    (r"write \(y - 1\) / 100 ~", call("y - 1 ~ x", "beta", DF.assign(y=100 * DF.y + 1)),
     (call("(y - 1) / 100 ~ x", "beta", DF.assign(y=100 * DF.y + 1)), {"y": DF.y})),
    ("use the binomial family.*move them inside", call("k / n ~ x", "beta"),
     (call("prop(k, n) ~ x", "binomial"), {"y": DF.k}),
     (call("clip(k / n, 0.05, 0.95) ~ x", "beta"), {"y": np.clip(DF.k / 5, 0.05, 0.95)})),
    ("Leave that column out, or rename it", call("y ~ .", frame=DF[["y"]].assign(Intercept=DF.x)),
     (call("y ~ x"), columns(DF.x))),
    (r"write 0 \+ Intercept", call("y ~ Intercept + x"),
     (call("y ~ 0 + Intercept + x"), columns(1 + 0 * DF.x, DF.x))),
    ("Make it a column first", call("y ~ I(z[0] + z)"),
     (call("y ~ v", frame=DF.assign(v=DF.z[0] + DF.z)), columns(DF.z[0] + DF.z))),
    ("Merge some, or use a family for numbers", call("k ~ x", "ordinal", MANY),
     (call("k // 100 ~ x", "ordinal", MANY), {"y": MANY.k // 100 + 1}),
     (call("k ~ x", "poisson", MANY), {"y": MANY.k})),
    ("would have the same name in Stan. Rename one",
     call("y ~ (1 | g_f) + (1 | g:f)", frame=DF.assign(g_f=DF.k)),
     (call("y ~ (1 | k) + (1 | g:f)"), {"k_id": DF.k + 1, "g_f_id": codes(DF.g + DF.f)})),
    (r"Make it a number first.*write C\(day\)", call("y ~ day"),
     (call("y ~ days", frame=DF.assign(days=(_days - _days.min()) / pd.Timedelta(days=1))),
      columns([0, 2] * 12)),
     (call("y ~ C(day)"), columns([0, 1] * 12))),
    (r"Convert it to numbers.*write C\(price\)", call("y ~ price"),
     (call("y ~ price", frame=DF.assign(price=DF.price.str[1:].astype(int))),
      columns([1, 20] * 12)),
     (call("y ~ C(price)"), columns([0, 1] * 12))),
    (r"convert it to numbers.*write C\(dose\)", call("y ~ dose"),
     (call("y ~ C(dose)"), {"X": np.eye(24)[:, 1:]})),
    ("Put quotes around a label", call("y ~ C(f, Treatment(q))"),
     (call("y ~ C(f, Treatment('q'))"), columns(DF.f == "p"))),
    (r"write I\(a - b\), and put backticks", call("y ~ x-z"),
     (call("y ~ I(x - z)"), columns(DF.x - DF.z)), (call("y ~ `x-z`"), columns(DF.w))),
    (r"write I\(x > 0.5\)", call("y ~ x > 0.5"), (call("y ~ I(x > 0.5)"), columns(DF.x > 0.5))),
    (r"write I\(2 \* x\)", call("y ~ 2 * x"), (call("y ~ I(2 * x)"), columns(2 * DF.x))),
    ("Change their units", call("y ~ x", frame=DF.assign(y=DF.y * 1e152)),
     (call("y / 1e152 ~ x", frame=DF.assign(y=DF.y * 1e152)), {"y": DF.y})),
    ("Give one of them", call("y ~ bs(x, df=9, knots=[0.5])"), (call("y ~ bs(x, df=9)"), {"K": 9})),
    ("Lower df, or give other knots", call("y ~ bs(x, knots=[5])"),
     (call("y ~ bs(x, knots=[0.5])"), {"K": 4})),
]
# fmt: on


def assert_holds(bound, right):
    for name, values in right.items():
        assert np.asarray(bound.values[name]) == approx(np.asarray(values))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_advice_in_refusals(case):
    advice, faulty, *ways = case
    with pytest.raises(StanError, match=f"(?s){advice}"):
        faulty()
    for way, right in ways:
        assert_holds(way(), right)


def test_advice_on_too_many_coefficients(monkeypatch):
    monkeypatch.setattr(design, "MOST_IN_A_TERM", 2)
    monkeypatch.setattr(design, "MOST_COEFFICIENTS", 2)
    with pytest.raises(StanError, match=r"varying intercept: \(1 \| column\)"):
        call("y ~ g")()
    assert_holds(call("y ~ (1 | g)")(), {"g_id": codes(DF.g)})
    with pytest.raises(StanError, match="Use fewer"):
        call("y ~ x + z + w")()
    assert_holds(call("y ~ x")(), columns(DF.x))


UNUSED = DF.assign(said=ORDER.add_categories("never"))
CODED = DF.assign(k=DF.k.replace(2, 9))


@pytest.mark.parametrize(
    ("advice", "noted", "way", "right"),
    [
        ("write I(x / ...)", call("y ~ x / z"), call("y ~ I(x / z)"), columns(DF.x / DF.z)),
        (
            ".cat.remove_unused_categories()",
            call("said ~ x", "ordinal", UNUSED),
            call("said ~ x", "ordinal", DF.assign(said=UNUSED.said.cat.remove_unused_categories())),
            {"y": 1 + (DF.said == "no")},
        ),
        (
            "leave its rows out",
            call("k ~ x", "ordinal", CODED),
            call("k ~ x", "ordinal", CODED[CODED.k != 9]),
            {"y": [1, 2] * 8},
        ),
    ],
)
def test_advice_in_notes(advice, noted, way, right):
    assert advice in " ".join(noted().notes)
    assert advice not in " ".join(way().notes)
    assert_holds(way(), right)
