"""Outcomes that depend on each other, or differ in kind."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import stanmagic
from stanmagic.calibration.from_model import ModelGenerator
from stanmagic.criticism import comparable
from stanmagic.derived.replicates import replicates
from stanmagic.engine import RunResult

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def fit(model):
    rng = np.random.default_rng(0)
    data = {
        "any": rng.integers(0, 2, 20),
        "side": rng.integers(1, 3, 20),
        "pick": rng.integers(1, 4, 20),
    }
    data |= {"amount": rng.normal(size=20), "other": rng.uniform(-1, 1, 20), "n_censored": 3}
    return model("two_parts").sample(data, chains=1, seed=1)


def test_choices_that_count_from_one(fit):
    p = float(fit["p"].mean())
    for name, chances in {"side": [p, 1 - p], "pick": [p / 2, p / 2, 1 - p]}.items():
        counts = np.bincount(fit[f"{name}_rep"].values.ravel())
        assert counts / counts.sum() == approx([0, *chances], abs=0.015)


def test_only_the_outcome_that_was_censored_is_pooled_with_the_censored(fit):
    assert replicates(fit.samples, "amount").censoring is None
    assert list(replicates(fit.samples, "other").censoring) == [0] * 20 + [1] * 3


def test_each_outcome_must_be_of_one_kind_in_both_fits(fit, monkeypatch):
    result = fit.loo()
    ours = comparable._observations(result)
    given = iter([ours, replace(ours, is_discrete=(False, *ours.is_discrete[1:]))])
    monkeypatch.setattr(comparable, "_observations", lambda _: next(given))
    with pytest.raises(stanmagic.StanError, match="not on one scale"):
        stanmagic.compare({"a": result, "b": result})


def test_simulation_follows_the_outcome_that_was_just_drawn(fit):
    survey, values = fit.samples.derived.density_check(), fit.data.values
    coverage = {name: survey.outcomes[name] for name in ("any", "amount")}
    truth = {name: np.full((1, 1), 0.5) for name in ("p", "mu", "elsewhere")}
    generator = ModelGenerator(fit.model, fit.model, True, values, coverage, survey.lowest_integer)
    drawn = generator.draw(1, lambda *_: RunResult(truth, {}))
    assert not np.array_equal(drawn["any"], values["any"])
    assert np.array_equal(drawn["amount"] != values["amount"], drawn["any"] == 1)
