"""Averages over weighted rows and over many rows, against NumPy at the same draws."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit

from stanmagic import glm
from stanmagic.effects import averaging

pytestmark = pytest.mark.once


def weighted_rows(rng, count):
    rows = pd.DataFrame(rng.normal(size=(count, 5)), columns=["x", "z", "m", "y", "only"])
    chance = expit(rows.x + 1.5 * rows.z)
    return rows.assign(yes=rng.binomial(1, chance), w=rng.poisson(np.exp(1 - rows.z)))


def chances(fit, draws, x, z):
    one, of_x, of_z = (draws(fit, f"k[{at}]") for at in (1, 2, 3))
    return expit(one + of_x * np.asarray(x) + of_z * np.asarray(z))


@pytest.mark.parametrize("seed", range(2))
def test_weighted_rows_give_the_answers_of_repeated_rows(model, short, draws, seed):
    rows = weighted_rows(np.random.default_rng(seed), 60)
    copies = rows.loc[rows.index.repeat(rows.w)].assign(w=1).reset_index(drop=True)
    weighted, repeated = (model("mediation").sample(each, **short) for each in (rows, copies))
    tree = repeated.tree.copy()
    tree["posterior"] = weighted.tree["posterior"].to_dataset()  # So that they agree exactly.
    fits = weighted, replace(repeated, tree=tree)

    for ask in (
        lambda fit: fit.contrast(x=(0, 1), var_name="yes"),
        lambda fit: fit.contrast(x=(0, 1), by="z", var_name="yes"),
        lambda fit: fit.effect("x", at={"x": [-1, 0, 1]}, by="z", var_name="yes"),
    ):
        pd.testing.assert_frame_equal(*(ask(fit).to_frame() for fit in fits))
    assert fits[0].r2("yes").values == approx(fits[1].r2("yes").values)
    one, other = (fit.effect("x", var_name="yes").plot().panels[0].marks[0] for fit in fits)
    assert one.label == "observed share"
    assert np.array([*one.data.values()]) == approx(np.array([*other.data.values()]))

    change = chances(weighted, draws, 1, copies.z) - chances(weighted, draws, 0, copies.z)
    thirds = pd.Series(change.mean(axis=0)).groupby(pd.qcut(copies.z, 3), observed=True).mean()
    contrast = weighted.contrast(x=(0, 1), by="z", var_name="yes")
    assert contrast.to_frame()["mean"].values == approx(thirds.values)
    assert "counting their weights" in repr(contrast)


def test_a_predictive_check_counts_the_weights(model, short):
    cells = pd.DataFrame({"x": [0, 0, 1, 1], "yes": [0, 1, 0, 1], "w": [900, 100, 700, 300]})
    fit = model("mediation").sample(cells.assign(z=0, m=0, y=0, only=0), **short)
    panels = fit.plot.ppc_bars("yes", by="x").panels
    for panel, counts in zip(panels, ([900, 100], [700, 300]), strict=True):
        _, bars, observed = panel.marks
        assert list(observed.data["y"]) == counts
        low, high = bars.data["y0"], bars.data["y1"]
        # The posterior and the new observations each add the binomial variance.
        assert (low + high) / 2 == approx(counts, abs=12)
        assert high - low == approx([3.92 * np.sqrt(2 * np.prod(counts) / 1000)] * 2, rel=0.25)


def test_many_rows_with_unequal_weights(model, short, draws, monkeypatch):
    rng = np.random.default_rng(0)
    rows = weighted_rows(rng, 1500).assign(w=rng.exponential(size=1500))
    fit = model("mediation").sample(rows, method="laplace", draws=200, seed=1)
    monkeypatch.setattr(averaging, "MOST_EXACT_COST", 0)
    change = chances(fit, draws, 1, rows.z) - chances(fit, draws, 0, rows.z)
    exact = np.average(change, axis=1, weights=rows.w)
    contrast = fit.contrast(x=(0, 1), var_name="yes")
    assert "measured error" in repr(contrast)
    assert np.sqrt(np.mean((contrast.draws.values.ravel() - exact) ** 2)) < exact.std() / 4
    curve = fit.effect("x", var_name="yes").draws
    exact = np.transpose(
        [np.average(chances(fit, draws, x, rows.z), 1, rows.w) for x in curve["x"].values]
    )
    errors = (curve.values.reshape(exact.shape) - exact) / exact.std(axis=0)
    assert np.sqrt((errors**2).mean(axis=0)).max() < 0.25


def test_a_few_rows_that_sway_the_average_are_all_in_the_sample(draws, monkeypatch):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.uniform(0, 2, 6000), "z": rng.normal(size=6000), "time": 1})
    df["rare"] = (df.index < 6) * 1
    df["y"] = rng.poisson(np.exp(0.3 * df.x + 0.5 * df.z + df.rare * (4 + df.x)))
    formula = "y ~ x * rare + z + offset(log(time))"
    fit = glm(formula, df, "poisson", method="laplace", draws=200, seed=1)
    monkeypatch.setattr(averaging, "MOST_EXACT_COST", 0)
    effect = fit.effect("x")
    a, x, rare, z, both = (
        draws(fit, name) for name in ("Intercept", "b[x]", "b[rare]", "b[z]", "b[x:rare]")
    )
    exact = np.transpose(
        [
            np.exp(a + x * at + z * df.z.values + (rare + both * at) * df.rare.values).mean(axis=1)
            for at in effect.draws["x"].values
        ]
    )
    errors = (effect.draws.values.reshape(exact.shape) - exact) / exact.std(axis=0)
    assert "measured error" in repr(effect) and np.sqrt((errors**2).mean(axis=0)).max() < 0.25


@pytest.fixture(scope="module")
def towns():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.uniform(0, 2, 8000), "people": rng.lognormal(3, 1.8, 8000)})
    df["y"] = rng.poisson(0.1 * df.people * np.exp(0.3 * df.x))
    formula = "y ~ x + offset(log(people))"
    return df, glm(formula, df, "poisson", method="laplace", draws=400, seed=1)


@pytest.mark.parametrize("most_exact", [0, 10**9])
@pytest.mark.parametrize("seed", [1, 2])
def test_skewed_exposures_leave_little_error(towns, draws, monkeypatch, most_exact, seed):
    df, fit = towns
    monkeypatch.setattr(averaging, "MOST_EXACT_COST", most_exact)

    def total(x):
        return df.people.mean() * np.exp(draws(fit, "Intercept") + draws(fit, "b[x]") * x)

    effect = fit.effect("x", seed=seed).draws
    for result, exact in [
        (fit.contrast(x=(0, 1), seed=seed).draws, total(1) - total(0)),
        (effect, total(effect["x"].values)),
    ]:
        errors = (result.values.reshape(exact.shape) - exact) / exact.std(axis=0)
        assert np.sqrt((errors**2).mean(axis=0)).max() < (1e-6 if most_exact else 0.25)
