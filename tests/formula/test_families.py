"""Families and links against statsmodels' estimates and SciPy's densities."""

import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from IPython import get_ipython
from IPython.core.completer import provisionalcompleter
from pytest import approx
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import stanmagic
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.formula.families import FAMILIES
from stanmagic.notebook.prebuild import models_in
from stanmagic.regression import prepare
from stanmagic.samplers import sampling_model
from stanmagic.toolchain import stanc

N = 400
SHORT = {"seed": 1, "chains": 2, "iter_warmup": 300, "iter_sampling": 500}
RATINGS = ["poor", "fair", "good", "best"]  # Not in the alphabet's order.
LINKS = sm.families.links


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(6)
    x = rng.normal(50, 10, N)
    eta, is_kept = -2 + 0.05 * x, rng.random(N) > 0.3
    return pd.DataFrame(
        {
            "x": x,
            "site": rng.choice(list("abc"), N),
            "real": rng.normal(eta),
            "positive": rng.gamma(4, np.exp(eta) / 4),
            "skewed": rng.lognormal(eta, 0.6),
            "fraction": rng.beta(12 * special.expit(eta), 12 * special.expit(-eta)),
            "binary": rng.random(N) < special.ndtr(eta),
            "won": rng.binomial(9, -np.expm1(-np.exp(eta - 1))),
            "tries": 9,
            "count": is_kept * rng.poisson(np.exp(eta + 1)),
            "spread": is_kept * rng.negative_binomial(3, 3 / (3 + np.exp(eta + 2))),
            "ordered": pd.cut(eta + rng.logistic(size=N), [-99, -1, 0.5, 2, 99], labels=RATINGS),
        }
    )


def with_ones(rows):
    return sm.add_constant(rows.x.to_numpy())


def lognormal(rows):
    exact = sm.OLS(np.log(rows.skewed.to_numpy()), with_ones(rows)).fit()
    return exact.params, exact.bse, {"sigma": np.sqrt(exact.scale)}


def gamma(rows):
    exact = sm.GLM(rows.positive.to_numpy(), with_ones(rows), sm.families.Gamma(LINKS.Log())).fit()
    shape = stats.gamma.fit(rows.positive / exact.mu, floc=0)[0]
    return exact.params, exact.bse * (exact.scale * shape) ** -0.5, {"shape": shape}


def beta(rows):
    exact = BetaModel(rows.fraction.to_numpy(), with_ones(rows)).fit(disp=0)
    return exact.params[:2], exact.bse[:2], {"kappa": np.exp(exact.params[2])}


def probit(rows):
    exact = sm.Probit(rows.binary.to_numpy(float), with_ones(rows)).fit(disp=0)
    return exact.params, exact.bse, {}


def cloglog(rows):
    counts = np.c_[rows.won, rows.tries - rows.won]
    exact = sm.GLM(counts, with_ones(rows), sm.families.Binomial(LINKS.CLogLog())).fit()
    return exact.params, exact.bse, {}


def inflated(model, column):
    def estimates(rows):
        exact = model(rows[column].to_numpy(), with_ones(rows)).fit(disp=0, maxiter=500)
        own = {"zi": special.expit(exact.params[0])}
        if len(exact.params) > 3:
            own["phi"] = 1 / exact.params[3]
        return exact.params[1:3], exact.bse[1:3], own

    return estimates


# The family, link and outcome; the estimates; the law of a row, before any zeros are added.
CASES = [
    (
        "lognormal",
        None,
        "skewed",
        lognormal,
        lambda eta, sigma: stats.lognorm(sigma, 0, np.exp(eta)),
    ),
    (
        "gamma",
        None,
        "positive",
        gamma,
        lambda eta, shape: stats.gamma(shape, 0, np.exp(eta) / shape),
    ),
    (
        "beta",
        None,
        "fraction",
        beta,
        lambda eta, kappa: stats.beta(kappa * special.expit(eta), kappa * special.expit(-eta)),
    ),
    ("bernoulli", "probit", "binary", probit, lambda eta: stats.bernoulli(stats.norm.cdf(eta))),
    (
        "binomial",
        "cloglog",
        "prop(won, tries)",
        cloglog,
        lambda eta: stats.binom(9, stats.gumbel_l.cdf(eta)),
    ),
    (
        "zero_inflated_poisson",
        None,
        "count",
        inflated(sm.ZeroInflatedPoisson, "count"),
        lambda eta: stats.poisson(np.exp(eta)),
    ),
    (
        "zero_inflated_negative_binomial",
        None,
        "spread",
        inflated(sm.ZeroInflatedNegativeBinomialP, "spread"),
        lambda eta, phi: stats.nbinom(phi, phi / (phi + np.exp(eta))),
    ),
]


@pytest.mark.once
@pytest.mark.parametrize("case", CASES, ids=[f"{each[0]}-{each[1]}" for each in CASES])
def test_a_family_agrees_with_statsmodels_and_scipy(rows, case):
    family, link, outcome, estimates, law_of = case
    fit = stanmagic.glm(f"{outcome} ~ x", rows, family, link=link, **SHORT)
    summary, (slopes, errors, own) = fit.summary(), estimates(rows)
    assert list(summary.index[:2]) == ["Intercept", "b[x]"] and set(summary.index[2:]) == set(own)
    assert np.abs((summary["mean"][:2] - slopes) / errors).max() < 0.25
    assert summary["sd"][:2].to_numpy() == approx(errors, rel=0.12)
    for name, value in own.items():
        assert abs(summary.loc[name, "q50"] - value) < 0.3 * summary.loc[name, "sd"]

    draws = {name: fit[name].values[0, :, None] for name in summary.index}
    zi, y = draws.pop("zi", 0), fit.data.values["y"]
    law = law_of(draws.pop("Intercept") + draws.pop("b[x]") * rows.x.to_numpy(), **draws)
    chance = law.pdf(y) if hasattr(law.dist, "pdf") else zi * (y == 0) + (1 - zi) * law.pmf(y)
    np.testing.assert_allclose(fit["log_lik"].values[0], np.log(chance), rtol=1e-5, atol=1e-6)
    replicates = fit["y_rep"].values
    mean, variance = (1 - zi) * law.mean(), (1 - zi) * (law.var() + zi * law.mean() ** 2)
    noise = (replicates[0] - mean) / np.sqrt(variance)
    assert [noise.mean(), noise.std()] == approx([0, 1], abs=0.02)
    assert (replicates == 0).mean() == approx((y == 0).mean(), abs=0.03)
    predicted = fit.predict(rows[["x", "tries"]][:40])["y_rep"]
    assert float(predicted.mean()) == approx(replicates[:, :, :40].mean(), rel=0.04)

    narrow = {"x": "normal(0.1, 0.02)"}
    prior = stanmagic.glm(f"{outcome} ~ x", rows, family, narrow, True, link=link, **SHORT)
    assert [prior["b[x]"].mean(), prior["b[x]"].std()] == approx([0.1, 0.02], rel=0.15)
    assert np.isfinite(prior["y_rep"]).all()


@pytest.mark.once
def test_an_ordinal_outcome_agrees_with_statsmodels_and_keeps_its_labels(rows, tmp_path):
    fit = stanmagic.glm("ordered ~ x", rows, "ordinal", **SHORT)
    names = ["b[x]", "cutpoints[poor|fair]", "cutpoints[fair|good]", "cutpoints[good|best]"]
    summary = fit.summary()
    assert list(summary.index) == names
    model = OrderedModel(rows.ordered, rows[["x"]], distr="logit")
    exact = model.fit(method="bfgs", disp=0)
    best = [exact.params["x"], *model.transform_threshold_params(exact.params)[1:-1]]
    assert np.abs((summary["mean"] - best) / summary["sd"]).max() < 0.25
    assert summary["sd"][:2].to_numpy() == approx(exact.bse[:2].to_numpy(), rel=0.12)

    codes = rows.ordered.cat.codes.to_numpy()
    edges = np.r_[-np.inf, fit["cutpoints"].values[0, 0], np.inf]
    latent = stats.logistic(float(fit["b[x]"][0, 0]) * rows.x)
    chance = latent.cdf(edges[codes + 1]) - latent.cdf(edges[codes])
    assert fit["log_lik"].values[0, 0] == approx(np.log(chance))
    shares = np.bincount(fit["y_rep"].values.ravel() - 1) / fit["y_rep"].size
    assert shares == approx(np.bincount(codes) / N, abs=0.01)

    loaded = stanmagic.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.data.encoder.recipe("y").groups == tuple((label,) for label in RATINGS)
    as_text = loaded.predict(rows[:5].astype({"ordered": str}))
    assert as_text["log_lik"].values == approx(fit["log_lik"].values[:, :, :5])
    assert loaded.predict({"x": [-500, 500]})["y_rep"].median(
        ("chain", "draw")
    ).values.tolist() == [1, 4]

    alone = stanmagic.glm("ordered ~ 1", rows, "ordinal", **SHORT)["cutpoints"]
    below = np.cumsum(np.bincount(codes))[:-1] / N
    assert alone.mean(("chain", "draw")).values == approx(special.logit(below), abs=0.03)
    prior = stanmagic.glm("ordered ~ 1", rows, "ordinal", {"cutpoints": (3, 1)}, True, **SHORT)
    assert prior["cutpoints"].mean(("chain", "draw")).values == approx([2.15, 3, 3.85], abs=0.15)


@pytest.mark.once
@pytest.mark.parametrize(
    ("family", "link"), [(name, link) for name, each in FAMILIES.items() for link in each.links]
)
def test_every_program_is_understood_and_writes_nothing_by_row(rows, family, link):
    others = {"successes": "prop(won, tries)", "unordered": "ordered", "positive or zero": "count"}
    outcome = others.get(FAMILIES[family].support, FAMILIES[family].support)
    formula = f"{outcome} ~ x + offset(x / 99) + (1 | site) + (x | ordered)"
    model, _ = prepare(formula, rows, family, link=link)
    assert factors_of(graph_of(model.program)).opaque == [] and model.replay
    saved = [each for each in model.program.declarations if each.block != "data"]
    sizes = {name for each in saved for size in each.type.shape for name in size.names()}
    assert "J_site" in sizes and "N" not in sizes
    assert stanc.accepts(sampling_model(model).build_text.text)


@pytest.mark.parametrize(
    ("values", "cutpoints", "note"),
    [
        ([10, 9, 11], ["9|10", "10|11"], ""),
        ([2.0, 0.0, 1.0], ["0|1", "1|2"], ""),
        ([True, False, True], ["False|True"], ""),
        ([1, 2, 99], ["1|2", "2|99"], "values that occur, in this order: 1, 2 and 99"),
        (pd.Categorical([1, 2, 3], [3, 2, 1], ordered=True), ["3|2", "2|1"], ""),
        (pd.Categorical([*"bab"], [*"zbya"], ordered=True), ["z|b", "b|y", "y|a"], '"z" and "y"'),
        (pl.Series([*"abc"], dtype=pl.Enum([*"cab"])), ["c|a", "a|b"], ""),
    ],
)
def test_ordinal_categories(values, cutpoints, note):
    library = pl if isinstance(values, pl.Series) else pd
    _, data = prepare("y ~ 1", library.DataFrame({"y": values}), "ordinal")
    assert data.labels["n_cutpoints"] == cutpoints
    named = [data.labels["n_categories"][code - 1] for code in data.values["y"]]
    assert [str(each) for each in named] == [str(each).removesuffix(".0") for each in values]
    assert len(data.notes) == bool(note) and note in "".join(data.notes)


def test_cutpoints_stand_for_the_intercept_however_it_is_written(rows):
    (model, data), (bare_model, bare) = (
        prepare(f"ordered ~ {terms}", rows, "ordinal") for terms in ("site", "0 + site")
    )
    assert data.labels["K"] == bare.labels["K"] == ["site[b]", "site[c]"]
    assert model.build_text == bare_model.build_text and "Intercept" not in model.code
    assert "intercept's place" in bare.notes[0] and not data.notes


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        (
            "site ~ x",
            "ordinal",
            {},
            r'text with no order.*pd.Categorical\(df\["site"\], .*ordered=True',
        ),
        ("unordered ~ x", "ordinal", {}, "text with no order"),
        ("real ~ x", "ordinal", {}, "not whole"),
        ("tries ~ x", "ordinal", {}, "9 in every row"),
        ("round(100 * x) ~ 1", "ordinal", {}, "at most 50"),
        ("ordered ~ x", "ordinal", {"priors": {"Intercept": (0, 1)}}, "no Intercept.*cutpoints"),
        ("ordered ~ x", "ordinal", {"priors": {"cutpoints": "gamma(2, 1)"}}, "Write a normal"),
        ("ordered ~ x", "gaussian", {}, "use the ordinal family"),
        ("holed ~ x", "gamma", {}, r"above 0, but holed has 0.0 .* rows 3 and 7.*hurdle_lognormal"),
        ("holed ~ x", "lognormal", {}, "above 0, but holed has 0.0 .* rows 3 and 7"),
        ("real ~ x", "lognormal", {}, "use the gaussian"),
        ("holed ~ x", "beta", {}, r"holed has 0.0 .* rows 3 and 7.*successes \| trials"),
        ("1 - holed ~ x", "beta", {}, "has 1.0 .* rows 3 and 7"),
        ("x ~ 1", "beta", {}, "x / 100"),
        ("real ~ x", "zero_inflated_poisson", {}, "whole counts"),
        ("count ~ x", "zero_inflated_poisson", {"priors": {"zi": (0, 1)}}, r"write beta\(a, b\)"),
        ("positive ~ shape", "gamma", {"priors": {"shape": (0, 1)}}, r"b\[shape\].*shape\[\]"),
        ("real ~ x", "gaussian", {"link": "log"}, "is identity, and not log.*lognormal, gamma"),
        ("ordered ~ x", "ordinal", {"link": "cloglog"}, "logit or probit, and not cloglog"),
        ("binary ~ x", "bernoulli", {"link": "probt"}, "Did you mean probit"),
        ("binary ~ x", "probit", {}, "--family bernoulli --link probit"),
    ],
)
def test_mistakes_are_explained(rows, formula, family, options, message):
    holed = rows.fraction.mask(rows.index.isin([3, 7]), 0)
    frame = rows.assign(holed=holed, unordered=rows.site.astype("category"), shape=rows.x)
    with pytest.raises(stanmagic.StanError, match=message):
        prepare(formula, frame, family, **options)


def normals(formula, frame, family, link=None):
    """The mean and sd of each normal prior."""
    priors = prepare(formula, frame, family, link=link)[1].encoder.formula.priors
    return [np.array(own.prior.arguments) for own in priors if own.prior.distribution == "normal"]


@pytest.mark.parametrize(
    ("family", "link", "outcome"),
    [
        ("lognormal", None, "skewed"),
        ("gamma", None, "positive"),
        ("beta", "probit", "fraction"),
        ("ordinal", "probit", "ordered"),
        ("bernoulli", "cloglog", "binary"),
        ("zero_inflated_poisson", None, "count"),
    ],
)
def test_default_priors_follow_the_origin_and_units(rows, family, link, outcome):
    unit = 1e9 if FAMILIES[family].support == "positive" else 1
    moved = rows.assign(x=1e-6 * (rows.x + 2000), skewed=unit * rows.skewed)
    moved["positive"] *= unit
    (level, slope), (new_level, new_slope) = (
        normals(f"{outcome} ~ x", frame, family, link) for frame in (rows, moved)
    )
    assert new_level == approx(level + np.array([np.log(unit), 0]), abs=0.02)
    assert new_slope == approx(1e6 * slope, rel=0.01)
    assert level[1] >= 2.5 and slope[1] * rows.x.std() >= 2.49


@pytest.mark.parametrize(
    ("family", "link", "noise", "edges"),
    [
        ("bernoulli", "probit", stats.norm, [0]),
        ("bernoulli", "cloglog", stats.gumbel_r, [0]),
        ("ordinal", "logit", stats.logistic, [-9, 0, 5]),
        ("ordinal", "probit", stats.norm, [-9, 0, 5]),
    ],
)
def test_default_priors_widen_for_a_strong_effect(family, link, noise, edges):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    frame = pd.DataFrame(
        {"x": x, "y": np.digitize(6 * x + noise.rvs(size=4000, random_state=rng), edges)}
    )
    level, slope = normals("y ~ x", frame, family, link)
    assert slope[1] == approx(2.5 * 6, rel=0.15) and level[1] >= 0.95 * slope[1]


def test_a_link_is_built_ahead_and_reaches_the_magic(rows, tmp_path, notebook):
    line = "%stan_glm ordered ~ 0 + x --data rows --family ordinal --link probit"
    cell = nbformat.v4.new_code_cell(line)
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "lesson.ipynb")
    ((_, read),) = models_in(tmp_path / "lesson.ipynb")
    fitted, _ = prepare("ordered ~ x", rows, "ordinal", link="probit")
    assert read().build_text.text == fitted.build_text.text and "ordered_probit(" in fitted.code
    with pytest.raises(stanmagic.StanError, match="link is identity, and not probit"):
        notebook("%stan_glm real ~ x --data rows --link probit", rows=rows)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--li", ["--link"]),
        ("--family g", ["gaussian", "gamma"]),
        ("--link lo", ["log", "logit"]),
        ("--family ordinal --link ", ["logit", "probit"]),
    ],
)
def test_families_and_links_are_completed(notebook, line, expected):

    notebook("pass")
    cell = f"%stan_glm y ~ x {line}"
    with provisionalcompleter():
        found = [each.text for each in get_ipython().Completer.completions(cell, len(cell))]
    assert found == expected


@pytest.mark.once
@pytest.mark.parametrize("prior", ["exponential(0.1)", "lognormal(1.5, 0.5)"])
def test_no_chain_of_a_negative_binomial_is_trapped_at_a_huge_phi(prior):
    rng = np.random.default_rng(1)
    rows = {"x": rng.normal(size=60), "y": rng.negative_binomial(4, 0.75, 60)}
    short = {"chains": 100, "iter_warmup": 100, "iter_sampling": 10, "max_treedepth": 6}
    fit = stanmagic.glm("y ~ x", rows, "negative_binomial", {"phi": prior}, seed=1, **short)
    assert fit["phi"].max() < 200
