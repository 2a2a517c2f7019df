"""Each family against an independent maximum-likelihood fit, which wide priors come close to."""

import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import optimize, special, stats

import stanmagic
from stanmagic.data.encoding import encode_rows
from stanmagic.notebook.prebuild import models_in
from stanmagic.regression import prepare

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"x": rng.normal(50, 10, 300), "kind": rng.choice(["b ", "a"], 300)})
    mu = -1 + 0.03 * frame.x + 0.5 * (frame.kind == "b ")
    time = rng.uniform(1, 3, 300)
    return frame.assign(
        gaussian=rng.normal(mu, 0.7),
        student_t=mu + 0.5 * rng.standard_t(4, 300),
        bernoulli=rng.random(300) < special.expit(mu),
        won=rng.binomial(12, special.expit(mu)),
        tries=12,
        poisson=rng.poisson(time * np.exp(mu)),
        negative_binomial=rng.negative_binomial(3, 3 / (3 + np.exp(mu))),
        time=time,
        site=rng.choice(["s10", "s2", "s1"], 300),
    )


CASES = {
    "gaussian": ("gaussian", ["sigma"], lambda d, mu, s: stats.norm.logpdf(d.gaussian, mu, s)),
    "student_t": (
        "student_t",
        ["sigma", "nu"],
        lambda d, mu, s, nu: stats.t.logpdf(d.student_t, nu, mu, s),
    ),
    "bernoulli": (
        "bernoulli",
        [],
        lambda d, mu: stats.bernoulli.logpmf(d.bernoulli, special.expit(mu)),
    ),
    "binomial": (
        "prop(won, tries)",
        [],
        lambda d, mu: stats.binom.logpmf(d.won, 12, special.expit(mu)),
    ),
    "poisson": ("poisson", [], lambda d, mu: stats.poisson.logpmf(d.poisson, d.time * np.exp(mu))),
    "negative_binomial": (
        "negative_binomial",
        ["phi"],
        lambda d, mu, phi: stats.nbinom.logpmf(d.negative_binomial, phi, phi / (phi + np.exp(mu))),
    ),
}


@pytest.mark.parametrize("family", CASES)
def test_each_family_agrees_with_maximum_likelihood(rows, family):
    outcome, own, log_density = CASES[family]
    offset = " + offset(log(time))" if family == "poisson" else ""
    fit = stanmagic.glm(f"{outcome} ~ x + kind{offset}", rows, family=family, seed=1)
    summary = fit.summary().loc[["Intercept", "b[x]", "b[kind[b]]", *own]]

    def pointwise(values):
        return log_density(
            rows, values[0] + values[1] * rows.x + values[2] * (rows.kind != "a"), *values[3:]
        )

    centre, spread = summary["q50"].to_numpy(), summary["sd"].to_numpy()

    def loss(z):
        return -pointwise(centre + spread * z).sum()

    best = optimize.minimize(loss, 0 * centre)
    assert np.abs(best.x[:3]).max() < 0.2 and np.abs(best.x).max() < 0.7
    curvature = optimize.approx_fprime(
        best.x, lambda z: optimize.approx_fprime(z, loss, 1e-3), 1e-3
    )
    assert np.sqrt(np.diag(np.linalg.inv(curvature)))[:3] == approx(1, abs=0.1)
    first = fit.to_dataframe().loc[0, summary.index].to_numpy(float)
    assert fit["log_lik"].values[0, 0] == approx(np.asarray(pointwise(first)))
    assert float(fit["y_rep"].mean()) == approx(fit.data.values["y"].mean(), rel=0.05)
    assert fit.checks.ok
    predicted = fit.predict(rows[["x", "kind", "time", "tries"]][:40])["y_rep"]
    assert float(predicted.mean()) == approx(float(fit["y_rep"][:, :, :40].mean()), rel=0.03)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "binomial", "negative_binomial"])
def test_with_no_predictors_the_data_still_count(rows, family):
    """Stan's binomial_logit_glm would ignore them."""
    fit = stanmagic.glm(f"{CASES[family][0]} ~ 1", rows, family, seed=1, preset="quick")
    mean = fit.data.values["y"].mean() / (12 if family == "binomial" else 1)
    link = {"gaussian": float, "negative_binomial": np.log}.get(family, special.logit)
    assert float(fit["Intercept"].mean()) == approx(link(mean), abs=0.03)
    assert float(fit["Intercept"].std()) < 0.2


@pytest.mark.parametrize(
    ("terms", "given", "adapt_delta"),
    [
        ("x", None, None),
        ("(1 | many) + (1 | site)", None, None),
        ("(x | many)", None, 0.9),
        ("s(x)", None, 0.9),
        ("s(x)", 0.7, 0.7),
    ],
)
def test_steps_are_shortened_for_smooths_and_some_hundreds_of_effects(
    rows, monkeypatch, terms, given, adapt_delta
):
    monkeypatch.setattr("stanmagic.regression.sample_model", lambda model, data, options: options)
    options = stanmagic.glm(
        f"gaussian ~ {terms}", rows.assign(many=rows.index % 60), adapt_delta=given
    )
    assert options.get("adapt_delta") == adapt_delta


def priors_of(bound):
    return {own.result: str(own.prior) for own in bound.encoder.formula.priors}


def test_correlated_varying_effects_are_recovered_by_label():
    rng = np.random.default_rng(2)
    truth = rng.multivariate_normal([0, 0], [[4, 1.6], [1.6, 1]], 20)
    group, x = np.repeat(np.arange(20), 6), rng.normal(size=120)
    y = 3 + truth[group, 0] + (1 + truth[group, 1]) * x + rng.normal(0, 0.5, 120)
    frame = pd.DataFrame({"y": y, "x": x, "my rep": group}).sample(frac=1, random_state=0)
    fit = stanmagic.glm("y ~ x + (1 + x | `my rep`)", frame, seed=1, preset="quick")
    means = fit.summary()["mean"]
    found = [[means[f"r_my_rep[{g},{term}]"] for term in ("Intercept", "x")] for g in range(20)]
    assert np.abs(found - (truth - truth.mean(axis=0))).mean() < 0.25
    assert means["sd_my_rep[Intercept]"] == approx(truth[:, 0].std(), rel=0.25)
    assert means["corr_my_rep[Intercept,x]"] == approx(np.corrcoef(truth.T)[0, 1], abs=0.2)
    assert not any(name.startswith(("z_", "L_", "C_")) for name in means.index)
    new = fit.predict(pd.DataFrame({"x": [2.0], "my rep": [7]}))
    assert float(new["y_rep"].mean()) == approx(5 + truth[7] @ [1, 2], abs=1)
    with pytest.raises(stanmagic.DataError, match="never saw"):
        fit.predict(pd.DataFrame({"x": [2.0], "my rep": [20]}))
    line = fit.expected(pd.DataFrame({"x": [2.0]}), varying=False).draws.values[..., 0]
    assert line == approx((fit["Intercept"] + 2 * fit["b[x]"]).values, abs=1e-5)


def test_predictors_and_prior_values_need_no_new_build(rows):
    texts = {
        prepare(formula, frame, priors=priors)[0].build_text.text
        for formula, frame, priors in [
            ("gaussian ~ x", rows, None),
            ("gaussian ~ 1", rows, {"Intercept": (-3, 0.5), "sigma": "exponential(7)"}),
            ("log(time) ~ scale(x) * kind + I(x**2)", pl.from_pandas(rows), {"b": "normal(1, 2)"}),
        ]
    }
    assert len(texts) == 1


def test_prior_only_draws_the_priors_that_are_shown(rows):
    priors = {"x": "normal(2, 0.1)"}
    fit = stanmagic.glm("gaussian ~ x + kind", rows, priors=priors, prior_only=True, seed=1)
    is_a = rows.kind == "a"
    left = is_a.std(ddof=0) * np.sqrt(1 - is_a.corr(rows.x) ** 2)
    default = 2.5 * rows.gaussian.std() / left
    assert fit.priors["b[kind[b]]"] == f"normal(0, {default:.3g})"
    assert fit.summary()["sd"][["b[x]", "b[kind[b]]"]].to_numpy() == approx(
        [0.1, default], rel=0.06
    )
    assert "normal(2, 0.1)" in fit._repr_html_()
    with pytest.raises(stanmagic.StanError, match="prior alone"):
        fit.loo()


def test_a_loaded_fit_predicts_with_the_fitted_scaling(rows, tmp_path):
    fit = stanmagic.glm("gaussian ~ scale(x) + kind", rows, seed=1, preset="quick")
    loaded = stanmagic.load(fit.save(tmp_path / "fit.nc"))
    assert [panel.title for panel in loaded.plot.ppc(by="kind").panels] == ["a", "b"]
    X = loaded.predict(pd.DataFrame({"x": [80], "kind": ["b"]})).data.values["X"]
    assert X.tolist() == [[approx((80 - rows.x.mean()) / rows.x.std(ddof=0)), 1]]
    with pytest.raises(stanmagic.DataError, match="never saw"):
        loaded.predict(pd.DataFrame({"x": [80], "kind": ["c"]}))


def test_nested_crossed_and_uncorrelated_groupings(rows):
    model, data = prepare("gaussian ~ (1 | site/kind) + (1 | kind) + (0 + x | kind)", rows)
    assert data.labels["J_site"] == ["s1", "s2", "s10"]
    assert data.labels["J_site_kind"][:3] == ["s1/a", "s1/b", "s2/a"]
    named = np.array(data.labels["J_site_kind"])[data.values["site_kind_id"] - 1]
    assert list(named) == list(rows.site + "/" + rows.kind.str.strip())
    assert data.labels["M_kind"] == ["Intercept", "x"]
    assert "L_site" not in model.code and "L_kind" not in model.code
    assert "L_site;" in prepare("gaussian ~ (x | site)", rows)[0].code
    assert "Z_site" not in model.code
    assert model.bind(data).labels["M_site"] == data.labels["M_site"] == ["Intercept"]


def test_a_columns_name_never_becomes_stan(rows):
    name = "a; } /* é"
    model, data = prepare(f"gaussian ~ 0 + x + (1 | `{name}`)", rows.rename(columns={"site": name}))
    assert "a_e_id" in data.values and model.code.count("/*") == model.code.split("\n")[0].count(
        "/*"
    )


def test_missing_rows_stop_or_are_dropped_and_counted(rows):
    holed = rows.assign(x=rows.x.mask(rows.index == 5), time=np.nan)
    with pytest.raises(stanmagic.DataError, match=r'"x" is missing in row 5'):
        prepare("gaussian ~ x", holed)
    _, data = prepare("gaussian ~ x", holed, drop_missing=True)
    assert data.values["N"] == 299 and 5 not in data.rows["N"] and "Dropped 1 row" in data.notes[0]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("gaussian ~ kidn", {}, "Did you mean kind"),
        ("gaussian ~ x**2", {}, r"I\(x\^2\)"),
        ("gaussian ~ x + gaussian", {}, "both sides"),
        ("gaussian ~ factor(tries)", {}, "12 in every row"),
        ("gaussian ~ x^2", {}, r"I\(x\^2\)"),
        ("gaussian ~ np.mean(x)", {}, "not a function"),
        ("gaussian ~ tries", {}, "same in every row"),
        ("gaussian ~ typed", {}, "look like numbers, such as .n/a"),
        ("log(poisson) ~ x", {}, r"log\(poisson\) is -inf"),
        ("kind ~ x", {"family": "bernoulli"}, "which label is 1"),
        ("kind['A'] ~ x", {"family": "bernoulli"}, "No row of kind"),
        ("won ~ x", {"family": "binomial"}, r"successes \| trials\(total\)"),
        ("gaussian ~ x", {"family": "poisson"}, "whole counts, but gaussian has"),
        ("won ~ x", {"family": "bernoulli"}, "0s and 1s, but won has"),
        ("gaussian ~ x", {"family": "normal"}, "Did you mean gaussian"),
        ("gaussian ~ x", {"family": "gausian"}, "Did you mean gaussian"),
        ("gaussian ~ x", {"priors": {"z": (0, 1)}}, "no z to set"),
        ("gaussian ~ x", {"priors": {"sigma": "normal(0, 1); reject(1)"}}, "Write one of"),
        ("gaussian ~ x", {"priors": {"x": "normal(0, -1)"}}, "positive scale"),
    ],
)
def test_mistakes_are_explained(rows, formula, options, message):
    typed = rows.x.round(1).astype(str).mask(rows.index == 3, "n/a")
    with pytest.raises(stanmagic.StanError, match=message):
        prepare(formula, rows.assign(typed=typed), **options)


@pytest.mark.parametrize(
    ("terms", "spanned"),
    [
        ("site/x", lambda s, k, x: [s, s * x]),
        ("0 + site*x", lambda s, k, x: [s, s * x]),
        ("(site + kind):x", lambda s, k, x: [x**0, s * x, k * x]),
        ("site/kind", lambda s, k, x: [s, s * k[:, :1]]),
        ("0 + site*kind", lambda s, k, x: [s, s * k[:, :1]]),
        ("site:kind", lambda s, k, x: [s, s * k[:, :1]]),
        ("C(site, Sum) + T(kind, 'b')", lambda s, k, x: [s, k]),
        ("binary(kind) + C(site) + poly(x, 2)", lambda s, k, x: [s, k, x, x**2]),
    ],
)
def test_a_design_spans_what_it_says_and_codes_one_new_row_alike(rows, terms, spanned):
    model, bound = prepare(f"gaussian ~ {terms}", rows)
    matrix = bound.values["X"]
    whole = matrix if terms.startswith("0") else np.c_[np.ones(300), matrix]
    dummies = [pd.get_dummies(rows[name]).to_numpy(float) for name in ("site", "kind")]
    wanted = np.hstack(spanned(*dummies, rows[["x"]].to_numpy()))
    ranks = [np.linalg.matrix_rank(each) for each in (whole, wanted, np.c_[whole, wanted])]
    assert ranks == [whole.shape[1]] * 3
    for at in range(4):
        new = encode_rows(model.program, bound, [rows[at : at + 1]], {}, ["y"]).data
        assert new.values["X"][0] == approx(matrix[at])


def test_a_prior_on_a_categorical_term_covers_each_label_unless_one_has_its_own(rows):
    chosen = {"site[s2]": (0, 3), "site": (0, 2), "b": (0, 1)}
    priors = priors_of(prepare("gaussian ~ x*site", rows, priors=chosen)[1])
    scales = [priors[f"b[{term}]"][-2] for term in ("x", "site[s10]", "site[s2]", "x:site[s2]")]
    assert scales == ["1", "2", "3", "1"]


def test_the_magic(notebook, rows, capsys):
    line = "fit = %stan_glm gaussian ~ x + I(x > 50) --data df --prior x=normal(0, 9) --seed 1"
    fit = notebook(line, df=rows)["fit"]
    assert fit.priors["b[x]"] == "normal(0, 9)" and "b[I(x > 50)]" in fit.summary().index
    assert capsys.readouterr().out.count("No sign of sampling trouble") == 1
    again = stanmagic.Model(fit.model.code).sample(fit.data.values, seed=1)
    np.testing.assert_array_equal(again["sigma"], fit["sigma"])


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("gaussian ~ x + kind --data rows.head(50) --seed n", {}),
        ("gaussian ~ 0 + x + (x | site) + (1 | site:kind) --data rows", {}),
        ("poisson ~ x + offset(log(time)) --family poisson --data rows", {"family": "poisson"}),
        ("prop(won, tries) ~ x --data rows --family binomial", {"family": "binomial"}),
        (
            "gaussian ~ x + (1 | site) --data rows --prior x=normal(1, 2) \\\n"
            " --prior sigma=gamma(2, 1), sd_site[Intercept]=normal(0, 3)",
            {"priors": {"sigma": "gamma(2, 1)", "sd_site": "normal(0, 1)"}},
        ),
    ],
)
def test_a_formula_is_built_ahead_without_its_data(rows, tmp_path, line, options):
    cell = nbformat.v4.new_code_cell(f"import numpy\nfit = %stan_glm {line}")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "lesson.ipynb")
    ((_, read),) = models_in(tmp_path / "lesson.ipynb")
    fitted, _ = prepare(line.partition(" --")[0], rows, **options)
    assert read().build_text.text == fitted.build_text.text


def test_a_pasted_program_predicts_from_a_dataframe(rows):
    fit = stanmagic.glm("gaussian ~ scale(x) * kind", rows, seed=1, preset="quick")
    pasted = stanmagic.Model(fit.model.code).sample(fit.data, seed=1, preset="quick")
    assert pasted.data.labels == fit.data.labels and pasted.data.rows == fit.data.rows
    for new in (rows[:4], rows[:4].to_dict("list")):
        one, other = (each.predict(new, seed=2) for each in (fit, pasted))
        assert one["y_rep"].equals(other["y_rep"]) and list(other) == ["y_rep", "log_lik"]
        assert one["log_lik"].values == approx(fit["log_lik"].values[:, :, :4])


def test_a_new_row_may_have_fewer_trials_than_any_fitted_row_had_successes(rows):
    fit = stanmagic.glm("prop(won, tries) ~ x", rows, "binomial", seed=1, preset="quick")
    new = pd.DataFrame({"x": 50, "tries": [1, 0, 1000]})
    chance = float(special.expit(fit["Intercept"] + 50 * fit["b[x]"]).mean())
    means = fit.predict(new)["y_rep"].mean(("chain", "draw")).values
    assert means == approx(chance * new.tries.to_numpy(), rel=0.1)
    for won in (5, -1, "?"):
        leftover = fit.predict(new.assign(won=won), seed=1)
        assert leftover["y_rep"].equals(fit.predict(new, seed=1)["y_rep"])
        assert list(leftover) == ["y_rep"] and "outcome in these rows was left" in leftover.messages


def test_nan_in_a_prediction_is_an_error(rows):
    fit = stanmagic.glm("1000 * gaussian ~ x", rows, preset="quick", seed=1)
    with pytest.raises(stanmagic.StanError, match=r"y_rep is NaN in .* Stan said"):
        fit.predict({"x": [50, 1e308]})


def test_a_predicted_count_may_be_too_large_for_stans_integers(rows):
    fit = stanmagic.glm("poisson ~ x + offset(log(time))", rows, "poisson", preset="quick", seed=1)
    rate = 1e12 * np.exp(fit["Intercept"] + 50 * fit["b[x]"]).values
    predicted = fit.predict({"x": [50], "time": [1e12]})["y_rep"].values[:, :, 0]
    assert predicted == approx(rate, rel=1e-4)


def test_with_no_intercept_the_noise_may_be_as_large_as_the_outcomes_level(rows):
    frame = rows.assign(y=1000 + rows.gaussian, z=rows.x - 50)
    rates = [
        float(priors_of(prepare(formula, frame)[1])["sigma"][12:-1])
        for formula in ("y ~ 0 + z", "y ~ 0 + kind")
    ]
    assert rates == approx([1 / 1000, 1 / frame.y.std()], rel=0.02)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_the_prior_predictive_of_large_counts_does_not_overflow(rows, family):
    frame = rows.assign(n=rows.poisson * 10**5)
    offset = " + offset(log(time))" if family == "poisson" else ""
    fit = stanmagic.glm(f"n ~ x * kind{offset}", frame, family, prior_only=True, seed=1)
    assert fit.checks.ok and fit["y_rep"].dtype == np.int64
    assert float(fit["y_rep"].median()) == approx(frame.n.mean(), rel=0.5)


def test_any_distribution_can_be_any_results_prior(rows):
    priors = {
        "Intercept": ("gamma(3, 2)", stats.gamma(3, scale=1 / 2)),
        "b[x]": ("student_t(4, 1, 2)", stats.t(4, 1, 2)),
        "b[kind[b]]": ("lognormal(0, 0.5)", stats.lognorm(0.5)),
        "b[time]": ("normal(-3, 1)", stats.norm(-3, 1)),
        "sigma": ("cauchy(0, 2)", stats.halfcauchy(0, 2)),
        "sd_site[Intercept]": ("student_t(30, 0, 1)", stats.halfnorm(0, 1)),
        "sd_site[x]": ("inv_gamma(3, 2)", stats.invgamma(3, scale=2)),
        "corr_site[Intercept,x]": ("lkj(8)", stats.beta(8, 8, -1, 2)),
    }
    chosen = {name.replace("[Intercept,x]", ""): text for name, (text, _) in priors.items()}
    formula = "gaussian ~ x + kind + time + (x | site)"
    fit = stanmagic.glm(formula, rows, priors=chosen, prior_only=True, seed=1)
    assert fit.priors == chosen
    for name, (_, exact) in priors.items():
        draws = fit["Intercept_centred" if name == "Intercept" else name]
        assert stats.kstest(draws.values.ravel(), exact.cdf).statistic < 0.04, name


def test_slopes_stay_at_least_squares_whatever_the_origin_and_units():
    rng = np.random.default_rng(1)
    year, country = np.tile(np.arange(1952, 2008, 5), 3), np.repeat(list("abc"), 12)
    life = 45 + (year - 1952) * np.repeat([0.55, 0.2, 0.4], 12) + rng.normal(0, 2.7, 36)
    for unit, stretch in [(1, 1), (1e9, 1e-6), (1e-9, 3e7)]:
        frame = pd.DataFrame({"life": life * unit, "year": year * stretch, "country": country})
        fit = stanmagic.glm("life ~ year * country", frame, seed=1)
        dummies = pd.get_dummies(country, drop_first=True).to_numpy(float)
        exact = sm.OLS(life, np.c_[np.ones(36), year, dummies, dummies * year[:, None]]).fit()
        back = np.array([1, stretch, 1, 1, stretch, stretch]) / unit
        means = fit.summary()["mean"].to_numpy()[:6] * back
        assert np.abs((means - exact.params) / exact.bse).max() < 0.25 and fit.checks.ok


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_strong_correlated_effects_stay_at_maximum_likelihood(family):
    rng = np.random.default_rng(3)
    x, z = (2000 + rng.multivariate_normal([0, 0], [[1, 0.99], [0.99, 1]], 1500)).T
    predictor = -2 + 12 * (x - z) + 0.5 * (x - 2000)
    is_count = family == "poisson"
    y = rng.poisson(np.exp(predictor)) if is_count else rng.binomial(1, special.expit(predictor))
    frame = pd.DataFrame({"y": y, "x": x, "z": z, "time": 1})
    fit = stanmagic.glm("y ~ x + z" + " + offset(log(time))" * is_count, frame, family, seed=1)
    link = sm.families.Poisson() if is_count else sm.families.Binomial()
    exact = sm.GLM(y, np.c_[np.ones(1500), x, z], link).fit()
    assert np.abs((fit.summary()["mean"].to_numpy() - exact.params) / exact.bse).max() < 0.25


def test_a_steep_peak_of_counts_is_not_shrunk():
    day = np.arange(60.0)
    y = np.random.default_rng(2).poisson(300 * np.exp(-((day - 30) ** 2) / 18))
    frame = pd.DataFrame({"y": y, "day": day})
    fit = stanmagic.glm("y ~ day + I(day**2) + offset(0 * day)", frame, "poisson", seed=1)
    exact = sm.GLM(y, np.c_[np.ones(60), day, day**2], sm.families.Poisson()).fit()
    assert np.abs((fit.summary()["mean"].to_numpy() - exact.params) / exact.bse).max() < 0.25


def test_with_no_intercept_a_high_level_still_samples_well(rows):
    frame = rows.assign(y=rows.gaussian + 1e5)
    fit = stanmagic.glm("y ~ 0 + kind + x", frame, seed=1)
    exact = sm.OLS(frame.y, np.c_[rows.kind == "a", rows.kind != "a", rows.x]).fit()
    means = fit.summary()["mean"].to_numpy()[:3]
    assert fit.checks.ok and np.abs((means - exact.params) / exact.bse).max() < 0.25
