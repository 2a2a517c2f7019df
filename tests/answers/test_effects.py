"""Expected values, effects and contrasts, against NumPy at the same draws."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit

import stanmagic
from stanmagic import StanError
from stanmagic.reports.results_html import frame_html

LINE = {"dose": "np.log(mg)", "age": "(years - years.mean()) / 10"}


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(
        {
            "mg": rng.uniform(1, 9, 150),
            "years": rng.integers(20, 70, 150),
            "site": rng.choice(["north", "south"], 150),
        },
        index=pd.date_range("2020-01-01", periods=150, tz="UTC"),
    )
    return df.assign(
        y=rng.binomial(1, expit(np.log(df.mg) - 2 + (df.years - 45) / 20 + (df.site == "south")))
    )


@pytest.fixture(scope="module")
def fit(model, trial):
    return model("logistic").sample(trial, expressions=LINE, chains=2, iter_sampling=500, seed=1)


@pytest.fixture(scope="module")
def chance(fit, trial):
    def of(rows):
        a = fit["a"].sel(J=list(rows.site)).values
        b, c = (fit[name].values[..., None] for name in "bc")
        return expit(
            a + b * np.log(rows.mg.values) + c * (rows.years.values - trial.years.mean()) / 10
        )

    return of


def test_a_table_goes_straight_back_into_the_dataframe(fit, trial, chance, tmp_path):
    loaded, shuffled = (
        stanmagic.load(fit.save(tmp_path / "fit.nc")),
        trial.sample(9, random_state=0),
    )
    for rows, result in [
        (trial, fit.expected()),
        (trial, loaded.expected()),
        (shuffled, loaded.expected(shuffled)),
    ]:
        table, exact = result.to_frame(prob=0.8), chance(rows)
        assert rows.assign(p=table["mean"]).p.values == approx(exact.mean(axis=(0, 1)))
        assert table["upper"].values == approx(np.quantile(exact, 0.9, axis=(0, 1)))
    predicted = fit.predict(shuffled.drop(columns="y"), seed=1).to_frame()
    assert predicted.index.equals(shuffled.index)
    assert predicted["mean"].values == approx(chance(shuffled).mean(axis=(0, 1)), abs=0.06)


def test_an_effect_goes_by_the_users_own_column(fit, trial, chance, tmp_path):
    for each in (fit, stanmagic.load(fit.save(tmp_path / "fit.nc"))):
        table = each.effect("mg").to_frame()
        assert (table.mg.min(), table.mg.max()) == approx((trial.mg.min(), trial.mg.max()))
        assert table["mean"].values == approx(
            [chance(trial.assign(mg=mg)).mean() for mg in table.mg]
        )


def test_by_averages_within_groups_and_at_fixes_columns(fit, trial, chance):
    table = fit.effect("years", by="site", at={"mg": 2, "years": [30, 60]}).to_frame()
    exact = [
        chance(trial[trial.site == row.site].assign(mg=2, years=row.years)).mean()
        for row in table.itertuples()
    ]
    assert len(table) == 4 and table["mean"].values == approx(exact)


def test_a_contrast_of_labels(fit, trial, chance):
    exact = (chance(trial.assign(site="south")) - chance(trial.assign(site="north"))).mean(axis=-1)
    contrast = fit.contrast(site=("north", "south"))
    assert contrast.draws.values[..., 0] == approx(exact)
    assert contrast.to_frame().p_positive[0] == (exact > 0).mean()
    assert "north to south" in contrast._repr_html_() and "not a claim about cause" in repr(
        contrast
    )


def test_prob_sets_the_width_of_the_table_and_the_plot(fit, trial, chance):
    change = (chance(trial.assign(mg=4)) - chance(trial.assign(mg=2))).mean(axis=-1)
    contrast = fit.contrast(mg=(2, 4), prob=0.95)
    assert contrast.to_frame().upper[0] == approx(np.quantile(change, 0.975))
    assert contrast.to_frame(prob=0.5).upper[0] == approx(np.quantile(change, 0.75))
    assert "95% interval" in contrast._repr_html_()
    effect = fit.effect("mg", at={"mg": [2, 4]}, prob=0.95)
    upper = np.quantile(chance(trial.assign(mg=4)).mean(axis=-1), 0.975)
    assert effect.to_frame().upper[1] == approx(upper)
    assert "95% intervals" in effect.plot().hint
    with pytest.raises(StanError, match=r"write prob=0\.95"):
        fit.contrast(mg=(2, 4), prob=95)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.effect("yeers"), "no predictor column yeers. Did you mean years"),
        (lambda fit: fit.effect("y"), "no predictor column y"),
        (lambda fit: fit.effect(["mg", "years"]), "Name one column"),
        (
            lambda fit: fit.effect("mg", at={"site": "North"}),
            "no label 'North'. Did you mean north",
        ),
        (lambda fit: fit.effect("mg", by="mg"), "by= needs another column"),
        (lambda fit: fit.contrast(mg=2), "two values"),
        (lambda fit: fit.contrast(mg=("low", "high")), "holds numbers"),
        (lambda fit: fit.contrast(mg=(0, 1)), "infinite"),
        (lambda fit: fit.contrast(), "Name a column"),
        (lambda fit: fit.contrast(pd.Series([1, 2])), "Name a column"),
        (lambda fit: fit.effect("mg", by=pd.DataFrame({"a": [1], "b": [2]})), "Give one column"),
        (lambda fit: fit.expected(pd.DataFrame({"mg": []})), "has no rows"),
    ],
)
def test_bad_input(fit, ask, message):
    with pytest.raises(StanError, match=message):
        ask(fit)


def test_r2(fit, trial, chance):
    mean = chance(trial)
    assert fit.r2().values == approx(
        mean.var(-1) / (mean.var(-1) + (trial.y.values - mean).var(-1))
    )


def test_the_effects_tab_and_its_plots(fit, trial, tmp_path):
    report = fit.report()
    (tab,) = (each for each in report.tabs if each.title == "Effects")
    assert list(tab.views[0].options[0].choices) == ["mg", "years", "site"]
    for choice in range(3):
        assert "plot" in report.answer({"view": "Effect", "choices": [choice], "elements": []})
    (shares,) = (
        m for m in fit.effect("site").plot().panels[0].marks if m.label == "observed share"
    )
    assert shares.data["x"] == approx(trial.groupby("site").y.mean().values)
    assert fit.effect("mg", by="site").save(tmp_path / "effect.png").stat().st_size > 10_000


def test_zeros_and_ones_are_checked_as_binned_shares(fit, trial):
    (dots,) = (m for m in fit.plot.ppc_regression("years").panels[0].marks if m.label == "observed")
    assert np.average(dots.data["y"], weights=[*map(int, dots.tips["rows"])]) == approx(
        trial.y.mean()
    )
    assert len(dots.data["y"]) == 10


def test_two_values_are_labelled_and_every_dot_is_in_the_legend(model, trial):
    rows = trial.assign(dose=trial.mg, age=trial.years > 45)
    fit = model("logistic").sample(rows, chains=1, iter_sampling=100, seed=1)
    (panel,) = fit.effect("age").plot().panels
    assert list(panel.y.categories) == ["age = 0", "age = 1"]
    plot = fit.effect("dose", by="site").plot()
    legend = {mark.label: mark.colour for mark in plot.legend}
    assert set(legend) == {"observed share", "site = north", "site = south"}
    assert len(set(legend.values())) == 3


def test_prices_are_written_in_one_format():
    html = frame_html("Expected price", pd.DataFrame({"mean": [4563.2, 13_330.4, 0.5]}), [])
    assert all(f">{text}<" in html for text in ("4563", "13330", "0.5000"))
