import numpy as np
import pandas as pd
import pytest
from arviz_base import from_dict
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import plots


def marks(plot, label, panel=0):
    return next(mark.data for mark in plot.panels[panel].marks if mark.label == label)


def tree(replicates, observed, **constant):
    dims = dict.fromkeys(["y_rep", "y", *constant], ("N",))
    groups = {
        "posterior": {"a": replicates[None, :, 0]},
        "posterior_predictive": {"y_rep": replicates[None]},
        "observed_data": {"y": observed},
    }
    return from_dict(groups | ({"constant_data": constant} if constant else {}), dims=dims)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_ecdf_bands_are_the_binomial_ones(rng):
    y = rng.normal(size=200)
    plot = plots.ppc(tree(rng.normal(size=(1000, 200)), y))
    band, seen = marks(plot, "replicates, 95%"), marks(plot, "observed")
    assert band["y1"] == approx(
        stats.binom.ppf(0.975, 200, stats.norm.cdf(band["x"])) / 200, abs=0.016
    )
    assert seen["y"] == approx([(y <= at).mean() for at in seen["x"]])
    difference = plots.ppc_ecdf(tree(rng.normal(size=(1000, 200)), y + 1), difference=True)
    assert marks(difference, "observed")["y"].min() == approx(-0.38, abs=0.08)


def test_counts_get_a_rootogram(rng):
    y = rng.poisson(3, 400)
    plot = plots.ppc(tree(rng.poisson(3, (500, 400)), y))
    seen = marks(plot, "observed")
    assert "rootogram" in plot.title
    assert seen["y"] ** 2 == approx([(y == count).sum() for count in seen["x"]])
    expected = 400 * stats.poisson.pmf(seen["x"], 3)
    assert marks(plot, "replicates, median")["y1"] ** 2 == approx(expected, abs=2)


def test_zeros_and_ones_get_a_calibration_plot(rng):
    chance = rng.random(3000)
    plot = plots.ppc(
        tree(1 * (rng.random((400, 3000)) < chance), 1 * (rng.random(3000) < chance**2))
    )
    seen = marks(plot, "observed")
    assert "calibration" in plot.title and seen["y"] == approx(seen["x"] ** 2, abs=0.08)


def test_regression_bands_follow_the_column(rng):
    x = rng.uniform(0, 10, 600)
    plot = plots.ppc_regression(tree(rng.normal(x, 2, (1000, 600)), x, x=x), "x")
    band = marks(plot, "replicates, 95%")
    assert band["y1"] == approx(band["x"] + 1.96 * 2, abs=0.25)
    assert band["x"][[0, -1]] == approx([x.min(), x.max()])


def test_groups_come_by_label_from_the_fit_or_from_a_column(healthy_fit, plots_of_land):
    means = plots_of_land.groupby("group").y.mean()
    for by in ("group", plots_of_land.group.sample(frac=1, random_state=0)):
        plot = healthy_fit.plot.ppc_stat("mean", by=by)
        seen = {panel.title: panel.marks[-1].data["x"][0] for panel in plot.panels}
        assert seen == approx(means.to_dict())
    assert "&lt;b&gt;" in plot.svg and "<b>" not in plot.svg
    with pytest.raises(stanmagic.StanError, match="index does not match"):
        healthy_fit.plot.ppc(by=plots_of_land.group.reset_index(drop=True))


def test_a_simulation_gets_the_prior_form(shapes_fit):
    with pytest.raises(stanmagic.StanError, match=r"(?s)no replicate.*generated quantities"):
        shapes_fit.plot.ppc()
    plot = shapes_fit.plot.ppc_ecdf("x_copy")
    assert plot.title.startswith("Prior predictive")
    assert "observed" not in [mark.label for mark in plot.legend]


def test_the_tabs_appear_when_they_can_and_every_view_draws(healthy_fit, shapes_fit):
    content = healthy_fit.report().content(every_choice=True)
    assert {"Predictive", "LOO"} <= {tab["title"] for tab in content["tabs"]}
    assert [answer["why"] for answer in content["answers"] if "why" in answer] == []
    assert not {"Predictive", "LOO"} & {tab.title for tab in shapes_fit.report().tabs}


def test_posteriors_side_by_side_with_observed_values(healthy_fit, model, plots_of_land):
    rough = model("group_means").sample(plots_of_land, method="laplace", seed=1)
    observed = {"alpha": pd.Series({"south": -7.0, "north": 9.0})}
    plot = stanmagic.compare_posteriors(
        {"nuts": healthy_fit, "rough": rough}, "alpha", observed=observed
    )
    rows = list(plot.panels[0].y.categories)
    assert marks(plot, "rough")["x"] == approx(rough.summary()["q50"][rows].to_numpy())
    seen = marks(plot, "observed")
    by_row = dict(zip((rows[round(y + 0.4)] for y in seen["y0"]), seen["x0"], strict=True))
    assert by_row == {"alpha[north]": 9, "alpha[south]": -7}


def test_the_compare_magic_shows_its_result_once(notebook, healthy_fit, capsys):
    notebook("%stan_compare a b", a=healthy_fit, b=healthy_fit)
    assert capsys.readouterr().out.count("cannot tell") == 1
    notebook("%stan_compare a b --posterior --var-names alpha alpha=[1,2,3]")
    assert capsys.readouterr().out.count("side by side") == 1


def test_an_axis_names_a_column_without_its_backticks(plots_of_land):
    frame = plots_of_land.rename(columns={"y": "crop yield"}).assign(x=np.arange(30))
    plot = stanmagic.glm("`crop yield` ~ x", frame, seed=1, preset="quick").plot.ppc()
    assert plot.panels[0].x.label == "crop yield" and "`" not in plot.title


def test_an_outcome_with_two_columns_gets_a_panel_for_each(model):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=30), "site": ["a", "b"] * 15})
    df = df.assign(left=rng.normal(df.x), right=rng.normal(5 - df.x))
    fit = model("two_columns").sample(df, columns={"y": ["left", "right"]}, preset="quick", seed=1)
    for against in ("x", df.x):
        panels = fit.plot.ppc_regression(against).panels
        assert [panel.title for panel in panels] == ["y[, left]", "y[, right]"]
        for panel, seen in zip(panels, (df.left, df.right), strict=True):
            dots = panel.marks[-1].data
            assert dots["x"] == approx(df.x.values) and dots["y"] == approx(seen.values)
    means = [panel.marks[-1].data["x"][0] for panel in fit.plot.ppc_stat("mean", by=df.site).panels]
    assert means == approx(df.groupby("site")[["left", "right"]].mean().mean(axis=1).values)
