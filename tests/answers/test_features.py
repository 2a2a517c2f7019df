"""Medians, sds, chances, ratios, averages, hypotheses and residuals, against SciPy."""

from types import SimpleNamespace

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from scipy import special, stats

import stanmagic
from stanmagic import StanError
from stanmagic.criticism.quantile_residuals import quantile_residuals
from stanmagic.effects import averaging
from stanmagic.stats.stacking import stacking_weights

pytestmark = pytest.mark.once
SITES = ["a > b]", "north", "south"]
ROWS = pd.DataFrame({"x": [-1.0, 0.5, 2], "site": SITES, "n": [5, 20, 9]}, index=[7, 3, 5])


@pytest.fixture(scope="module")
def df():
    rng, count = np.random.default_rng(1), 600
    df = pd.DataFrame({"x": rng.normal(size=count), "site": rng.choice(SITES, count)})
    mu = (0.5 * df.x + df.site.map(dict(zip(SITES, [-0.3, 0.2, 0.6], strict=True)))).to_numpy()
    n, chances = rng.integers(1, 30, count), np.c_[0 * mu, mu, 1 + 0 * mu]
    ratings = pd.cut(mu + rng.logistic(size=count), [-99, -1, 1, 99], labels=["low", "mid", "top"])
    return df.assign(
        mass=rng.lognormal(mu),
        flipped=10 - 4 * rng.normal(mu),
        change=rng.normal(mu),
        mixed=rng.normal(np.where(rng.random(count) < 0.3, mu, 3)),
        heavy=mu + rng.standard_t(1.5, count),
        positive=stats.truncnorm.rvs(-mu, np.inf, mu, random_state=rng),
        n=n,
        k=rng.binomial(n, special.expit(mu)),
        count=rng.negative_binomial(3, 3 / (3 + np.exp(mu))),
        rating=ratings,
        choice=1 + np.argmax(chances + rng.gumbel(size=(count, 3)), axis=1),
    )


@pytest.fixture(scope="module")
def fit(model, df):
    return model("features").sample(df, seed=1, chains=2, iter_sampling=250)


@pytest.fixture(scope="module")
def p(fit):
    a, b = fit["a"].values, fit["b"].values[..., None]

    def mu(rows):
        return a[..., pd.Index(SITES).get_indexer(rows.site)] + b * rows.x.to_numpy()

    return SimpleNamespace(mu=mu, s=fit["s"].values[..., None])


LAWS = {
    "mass": lambda mu, s, _: stats.lognorm(s, scale=np.exp(mu)),
    "flipped": lambda mu, s, _: stats.norm(10 - 4 * mu, 4 * s),
    "change": lambda mu, s, _: stats.norm(mu, s),
    "heavy": lambda mu, s, _: stats.t(1.5, mu, s),
    "k": lambda mu, _, n: stats.binom(n, special.expit(mu)),
    "count": lambda mu, *_: stats.nbinom(3, 3 / (3 + np.exp(mu))),
}


@pytest.mark.parametrize("name", LAWS)
def test_each_feature_is_on_the_scale_of_the_data(fit, df, p, name):
    for sources, rows in (([ROWS], ROWS), ([], df)):
        law = LAWS[name](p.mu(rows), p.s, rows.n.to_numpy())
        median = fit.expected(*sources, var_name=name, of="median")
        assert median.draws.values == approx(law.median()) and median.title == f"Median {name}"
        for value in (2, 2.5):
            above = fit.expected(*sources, var_name=name, above=value)
            assert above.draws.values == approx(law.sf(value))
        if name not in ("mass", "heavy"):
            assert fit.expected(*sources, var_name=name, of="sd").draws.values == approx(law.std())


def test_an_sd_is_not_taken_back_through_a_log_and_says_so(fit, p):
    result = fit.expected(ROWS, var_name="mass", of="sd")
    assert result.draws.values == approx(p.s + 0 * p.mu(ROWS))
    assert "the sd of log_mass, and not of mass" in result.messages


def test_a_mixture_and_ordered_categories_have_chances(fit, p):
    mu = p.mu(ROWS)
    mixed = 0.3 * stats.norm.sf(1, mu, p.s) + 0.7 * stats.norm.sf(1, 3)
    assert fit.expected(ROWS, var_name="mixed", above=1).draws.values == approx(mixed)
    past = special.expit(mu + 1), special.expit(mu - 1)
    assert fit.expected(ROWS, var_name="rating", above="mid").draws.values == approx(past[1])
    assert fit.expected(ROWS, var_name="rating", of="score").draws.values == approx(1 + sum(past))


def test_the_chance_in_one_trial_needs_no_trials(fit, p):
    result = fit.expected(ROWS.drop(columns="n"), var_name="k", of="probability")
    assert result.draws.values == approx(special.expit(p.mu(ROWS)))
    effect = fit.effect("x", var_name="k", of="probability")
    assert effect.points["outcome"].max() == 1
    assert "Held fixed: site at each row's own value." in effect.notes


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"var_name": "heavy", "of": "sd"}, "so heavy that it has no sd"),
        ({"var_name": "mixed", "of": "median"}, "no exact formula"),
        ({"var_name": "positive", "above": 1}, "no exact formula"),
        ({"var_name": "mass", "above": -1}, "outside the values"),
        ({"var_name": "mass", "above": "1"}, "one finite number"),
        ({"var_name": "mass", "of": "probability"}, "use above="),
        ({"var_name": "mass", "of": "medain"}, "Did you mean median"),
        ({"var_name": "mass", "of": "sd", "above": 1}, "Give one"),
        ({"var_name": "count", "of": "score"}, "ordered categories"),
        ({"var_name": "choice", "of": "score"}, "have no order"),
        ({"var_name": "rating", "above": 2}, "low, mid, top"),
    ],
)
def test_a_feature_that_makes_no_sense_is_refused(fit, options, words):
    with pytest.raises(StanError, match=words):
        fit.expected(ROWS, **options)


@pytest.mark.parametrize("is_sampled", [False, True])
def test_a_contrast_compares_the_two_averages(fit, df, p, monkeypatch, is_sampled):
    if is_sampled:
        monkeypatch.setattr(averaging, "MOST_EXACT_COST", 0)
    low, high = (special.expit(p.mu(df.assign(x=x))).mean(-1) for x in (0, 2))
    for way, exact in {
        "ratio": high / low,
        "odds_ratio": high / (1 - high) / low * (1 - low),
    }.items():
        result = fit.contrast(x=(0, 2), var_name="k", of="probability", compare=way)
        assert result.draws.values[..., 0] == approx(
            exact, abs=0.3 * exact.std() * is_sampled + 1e-7
        )
        assert result.to_frame()["p_above_1"].item() == (exact > 1).mean()
    low, high = (
        stats.binom.sf(4, df.n, special.expit(p.mu(df.assign(x=x)))).mean(-1) for x in (0, 2)
    )
    ratio = fit.contrast(x=(0, 2), var_name="k", above=4, compare="ratio").draws.values[..., 0]
    assert ratio == approx(high / low, abs=0.3 * ratio.std() * is_sampled + 1e-7)


def test_medians_are_averaged_after_the_log_is_undone(fit, df, p):
    result = fit.contrast("site", var_name="mass", of="median")
    medians = [np.exp(p.mu(df.assign(site=site))).mean(-1) for site in SITES]
    exact = [medians[1] - medians[0], medians[2] - medians[0], medians[2] - medians[1]]
    assert result.draws.values == approx(np.stack(exact, axis=-1))
    assert result.to_frame()["site"].iloc[-1] == "north to south"


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"x": (0, 1)}, {"var_name": "count", "compare": "odds_ratio"}, "compares two chances"),
        ({"x": (-3, 1)}, {"var_name": "change", "compare": "ratio"}, "averages above 0"),
        ({"x": (0, 1)}, {"var_name": "count", "compare": "ration"}, "Did you mean ratio"),
        ({"n": (1, 2)}, {"var_name": "k", "of": "probability"}, "does not depend on n"),
        ("x", {"var_name": "count"}, "holds numbers"),
    ],
)
def test_a_comparison_that_makes_no_sense_is_refused(fit, change, options, words):
    with pytest.raises(StanError, match=words):
        fit.contrast(change, **options)


def test_single_draws_of_a_curve(fit):
    effect = fit.effect("x", var_name="change")
    (lines,) = [mark for mark in effect.plot(lines=7).panels[0].marks if mark.kind == "lines"]
    assert len(lines.data["y"]) == 7
    assert lines.data["y"][0] == approx(effect.draws.values[0, 0], abs=1e-5)


def test_an_effect_without_the_group_effects(df):
    fit = stanmagic.glm("change ~ x + (1 | site)", df, seed=1, chains=2, iter_sampling=250)
    effect = fit.effect("x", at={"x": [0, 1]}, varying=False)
    exact = fit["Intercept"].values[..., None] + fit["b[x]"].values[..., None] * [0, 1]
    assert effect.draws.values == approx(exact)
    assert "group effects at zero" in repr(effect) and "site" not in repr(effect)


def test_poststratification(fit, df, p):
    cells = ROWS.assign(people=[700, 200, 100], region=["u", "v", "u"])
    expected, mu = fit.expected(cells, var_name="change"), p.mu(cells)
    for weights in ("people", cells.people.iloc[::-1], [7, 2, 1]):
        assert expected.average(weights).draws.values == approx(mu @ [0.7, 0.2, 0.1])
    by_region = expected.average("people", by="region")
    assert by_region.draws.values[..., 0] == approx(mu @ [7 / 8, 0, 1 / 8])
    assert list(by_region.to_frame()["region"]) == ["u", "v"]
    fitted = fit.expected(var_name="change").average(df.n.sort_values())
    assert fitted.draws.values == approx(np.average(p.mu(df), -1, df.n))
    by_category = fit.expected(cells, var_name="rating").average("people").to_frame()
    assert by_category["mean"].sum() == approx(1)
    for weights, words in [
        ([1, -1, 1], "0 or more"),
        ([1, 2], "has 2 values"),
        ("site", "numbers"),
    ]:
        with pytest.raises(StanError, match=words):
            expected.average(weights)


def test_a_hypothesis_is_arithmetic_on_the_draws(fit):
    a, b = fit["a"].values, fit["b"].values
    gaps = {
        "a[north] > 2 * a[a > b]] + 0.8": a[..., 1] - 2 * a[..., 0] - 0.8,
        "-b^2 + 1e-1>=-exp(a[south])/12": -(b**2) + 0.1 + np.exp(a[..., 2]) / 12,
    }
    table = fit.hypothesis(*gaps, prob=0.5)
    for text, gap in gaps.items():
        exact = [gap.mean(), gap.std(ddof=1), *np.quantile(gap, [0.25, 0.75]), (gap > 0).mean()]
        assert table.loc[text].tolist() == approx(exact)
    assert fit.hypothesis("b < 0.5")["probability"].item() == (b < 0.5).mean()
    assert "a[a &gt; b]]" in table._repr_html_()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("b = 0", "probability 0"),
        ("b", "one > or <"),
        ("0 < b < 1", "one > or <"),
        ("2 > 1", "one > or <"),
        ("a > 0", "several values"),
        ("a[nort] > 0", "north"),
        ("log(b - 0.5) > 0", "no finite value"),
        ("print(b) > 0", "print is none of"),
        ("b > '1'", "It may hold"),
        ("b.real > 0", "real"),
        ("b > 9^9^9^9", "no finite value"),
        ("b > " + "1 + " * 200 + "1", "characters"),
    ],
)
def test_a_hypothesis_that_cannot_be_read_is_refused(fit, text, words):
    with pytest.raises(StanError, match=words):
        fit.hypothesis(text)


@pytest.mark.parametrize("name", ["mass", "k", "count", "rating", "mixed"])
def test_the_right_models_residuals_are_standard_normal(fit, name):
    residuals, _ = quantile_residuals(fit.samples, name)
    assert stats.kstest(residuals, "norm").pvalue > 1e-3
    assert fit.plot.residuals("x", name).panels and fit.plot.residuals("site", name).panels


def test_each_residual_is_that_of_its_own_row(fit, df, p):
    exact = stats.norm.cdf(df.change.to_numpy(), p.mu(df), p.s).mean(axis=(0, 1))
    assert special.ndtr(quantile_residuals(fit.samples, "change")[0]) == approx(exact, abs=0.09)


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # In ArviZ 0.23.
def test_stacking_weights_are_arvizs(df):
    formulas = {"x": "change ~ x", "site": "change ~ site", "mass": "change ~ heavy"}
    fits = {name: stanmagic.glm(text, df.head(80), seed=1) for name, text in formulas.items()}
    theirs = az.compare({name: fit.to_arviz() for name, fit in fits.items()})["weight"]
    ours = stanmagic.compare(fits)["weight"]
    assert ours.values == approx(theirs[ours.index].to_numpy(float), abs=0.02)
    table = stanmagic.compare_posteriors(fits).to_frame()
    assert table.loc["b[x]", ("x", "mean")] == approx(fits["x"]["b[x]"].mean().item())
    assert (
        "b[heavy]"
        in stanmagic.compare_posteriors({"x": fits["x"]} | fits, ["b", "sigma"]).to_frame().index
    )
    assert list(stanmagic.compare_posteriors(fits, omit="b").to_frame().index) == [
        "Intercept",
        "sigma",
    ]
    assert np.isnan(table.loc["b[heavy]", ("x", "mean")])
    assert table.loc["b[heavy]", ("mass", "lower")] == approx(
        fits["mass"].summary()["q5"]["b[heavy]"]
    )


def test_a_weighted_row_stacks_as_that_many_rows():
    pointwise, counts = np.random.default_rng(0).normal(size=(20, 3)), np.arange(1, 21)
    repeated = stacking_weights(pointwise.repeat(counts, axis=0), np.ones(counts.sum()))
    assert stacking_weights(pointwise, counts) == approx(repeated, abs=1e-6)


def test_labels_that_differ_by_outer_spaces_are_one_group(fit, p):
    average = fit.expected(ROWS, var_name="change").average(by=["NY", "CA", "NY "])
    assert average.draws.values == approx(p.mu(ROWS) @ [[0, 0.5], [1, 0], [0, 0.5]])


def test_a_change_of_nothing_has_no_chance_of_being_positive(fit):
    table = fit.contrast("site", var_name="change", of="sd").to_frame()
    assert (table[["mean", "p_positive"]] == 0).all(axis=None)


def test_residuals_count_weights_and_share_no_random_numbers_with_the_data():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.uniform(size=400)})
    df["k"] = rng.poisson(0.3 + 0 * df.x)
    cells = df.groupby([df.x.round(1), "k"]).size().rename("w").reset_index()
    for formula, rows in {"k ~ x": df, "k | weights(w) ~ x": cells}.items():
        fit = stanmagic.glm(formula, rows, "poisson", seed=1)
        (dots, *_) = [m for m in fit.plot.residuals("x").panels[0].marks if m.kind == "dots"]
        assert len(dots.data["y"]) == 400 and stats.kstest(dots.data["y"], "norm").pvalue > 0.01
        assert abs(np.corrcoef(dots.data["x"], dots.data["y"])[0, 1]) < 0.12


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_weights_are_those_that_the_rows_had_when_they_were_given(fit, p, library):
    cells = library(ROWS.assign(people=[7, 2, 1]).to_dict("list"))
    expected = fit.expected(cells, var_name="change")
    if isinstance(cells, pd.DataFrame):
        cells["people"] = [1, 2, 7]
    assert expected.average("people").draws.values == approx(p.mu(ROWS) @ [0.7, 0.2, 0.1])
