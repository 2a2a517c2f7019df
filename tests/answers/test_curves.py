"""The line through an effect's points is the model's own curve."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from stanmagic import StanError, glm
from stanmagic.effects import refinement

pytestmark = pytest.mark.once

RNG = np.random.default_rng(0)
EVEN, SKEWED = np.arange(120), RNG.lognormal(0, 3, 200)
SHAPES = {
    "a cycle": ("sin(2*pi*t/12)", lambda t: np.sin(2 * np.pi * t / 12), EVEN),
    # The first 15 points, their midpoints and their quarter points are all in step with it.
    "an aliased cycle": ("cos(8*pi*t)", lambda t: np.cos(8 * np.pi * t), np.linspace(0, 14, 200)),
    "a step": ("I(1 * (t > 3.3))", lambda t: t > 3.3, RNG.uniform(0, 10, 200)),
    "a kink": ("abs(t - 3.3)", lambda t: abs(t - 3.3), RNG.uniform(0, 10, 200)),
    "a log": ("log(t)", np.log, SKEWED),
    "few doses": ("log(t + 1)", np.log1p, np.repeat([0, 1, 10, 100], 30)),
}


def fit_of(term, shape, t, short):
    df = pd.DataFrame({"t": t, "y": np.random.default_rng(1).normal(3.0 * shape(t), 0.3)})
    return glm(f"y ~ {term}", df, **short)


@pytest.mark.parametrize("name", SHAPES)
def test_the_line_stays_well_inside_the_band(name, short, draws):
    term, shape, t = SHAPES[name]
    fit = fit_of(term, shape, t, short)
    effect = fit.effect("t")
    line = effect.plot().panels[0].marks[-1].data
    at = np.append(t, np.linspace(t.min(), t.max(), 997))
    exact = draws(fit, "Intercept") + draws(fit, "b") * shape(at)
    errors = abs(np.interp(at, line["x"], line["y"]) - exact.mean(axis=0)) / exact.std(axis=0)
    assert errors.max() < 0.5
    assert len(effect.to_frame()) == len(line["x"])


def test_a_straight_line_needs_no_more_points(short):
    assert len(fit_of("t", lambda t: t / 50, EVEN, short).effect("t").to_frame()) == 15


@pytest.mark.parametrize("term", ["t >= 77", "t == 77"])
def test_a_step_in_whole_numbers_is_drawn_between_whole_numbers(term, short, draws):
    def shape(t):
        return t >= 77 if ">" in term else t == 77

    fit = fit_of(f"I(1 * ({term}))", shape, np.arange(400), short)
    table = fit.effect("t").to_frame()
    exact = (draws(fit, "Intercept") + draws(fit, "b") * shape(np.arange(400))).mean(axis=0)
    assert table.t.dtype.kind == "i"
    assert np.interp(np.arange(400), table.t, table["mean"]) == approx(exact)


def test_a_cycle_in_a_few_of_the_rows(short, draws):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"t": rng.uniform(0, 9, 300), "z": rng.normal(size=300), "rare": 0})
    df.loc[3:7, "rare"] = 1
    df["y"] = rng.normal(40 * df.rare * np.sin(5 * df.t), 0.3)
    fit = glm("y ~ z + rare:sin(5*t)", df, **short)
    table, at = fit.effect("t").to_frame(), np.linspace(df.t.min(), df.t.max(), 500)
    exact = draws(fit, "Intercept") + draws(fit, "b[z]") * df.z.mean()
    exact = exact + fit["b"].values[..., 1].reshape(-1, 1) * df.rare.mean() * np.sin(5 * at)
    assert (abs(np.interp(at, table.t, table["mean"]) - exact.mean(0)) / exact.std(0)).max() < 0.5


def test_the_users_own_values_are_joined_only_if_the_line_is_the_models(short):
    fit = fit_of(*SHAPES["a cycle"], short)
    assert not fit.effect("t", at={"t": [0, 12, 24, 36]}).is_line
    assert fit.effect("t", at={"t": np.linspace(0, 24, 100)}).is_line


def test_values_that_are_impossible_in_between_give_points(short):
    t = np.repeat([-3, -2, -1, 1, 2, 3], 10)
    effect = fit_of("I(1 / t)", lambda t: 1 / t, t, short).effect("t")
    assert not effect.is_line and list(effect.to_frame().t) == [-3, -2, -1, 1, 2, 3]


def test_a_curve_with_too_many_turns_is_drawn_over_a_stretch(short, draws, monkeypatch):
    monkeypatch.setattr(refinement, "MOST_POINTS", 50)
    term, shape, t = SHAPES["a cycle"]
    fit = fit_of(term, shape, t, short)
    with pytest.raises(StanError, match="turns too often") as refused:
        fit.effect("t")
    at = eval(re.search(r"at=(\{.*\})", str(refused.value))[1])
    effect = fit.effect("t", at=at)
    exact = draws(fit, "Intercept") + draws(fit, "b") * shape(at["t"])
    assert effect.is_line and effect.to_frame()["mean"].values == approx(exact.mean(axis=0))
