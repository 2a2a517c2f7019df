"""What Shift+Tab shows: every public function says what it takes and returns, with an example.

scripts/api_reference.py makes the API page from the lists here.
"""

import doctest
import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stanmagic
from stanmagic import lang, plots
from stanmagic.criticism.loo import Loo
from stanmagic.diagrams.diagram import Diagram
from stanmagic.effects.effect_results import Contrast, Effect
from stanmagic.plots.calibration_plots import CalibrationPlots
from stanmagic.plots.side_by_side import SideBySide
from stanmagic.prediction.expectation_result import Expectation
from stanmagic.prediction.forecast_result import Forecast
from stanmagic.prediction.prediction_result import Prediction
from stanmagic.reports.report import Report

METHODS = {
    stanmagic.Model: "from_file bind sample build as_written equations diagram",
    stanmagic.Fit: "summary to_dataframe to_arviz report loo derive predict expected effect "
    "forecast contrast hypothesis coef kfold r2 mend sensitivity save extend methods "
    "equations diagram",
    stanmagic.Checks: "",
    stanmagic.BoundData: "",
    Loo: "",
    Diagram: "save",
    stanmagic.Run: "wait cancel so_far",
    Prediction: "summary to_frame",
    Expectation: "to_frame average",
    Effect: "to_frame plot save",
    Contrast: "to_frame",
    Forecast: "to_frame plot",
    stanmagic.Calibration: "summary report load",
    CalibrationPlots: " ".join(name for name in dir(CalibrationPlots) if name[0] != "_"),
    plots.Plot: "save",
    SideBySide: "to_frame",
    Report: "save",
}
EXPORTED = [getattr(module, name) for module in (stanmagic, plots) for name in module.__all__]
PUBLIC = [
    *filter(inspect.isfunction, EXPORTED),
    lang.upgrade,
    *(getattr(owner, name) for owner, names in METHODS.items() for name in names.split()),
]
each_function = pytest.mark.parametrize("function", PUBLIC, ids=lambda f: f.__qualname__)


@each_function
def test_it_describes_each_parameter_and_the_result(function):
    text = inspect.getdoc(function)
    takes, heading, rest = text.partition("\n\nReturns\n-------\n")
    assert heading and "\n\nExamples\n--------\n>>> " in rest
    entries = takes.partition("\n\nParameters\n----------\n")[2].splitlines()
    described = [line.split(" : ")[0].lstrip("*") for line in entries if line[:1].strip()]
    assert described == [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.fixture(scope="module")
def names(model):
    """What the examples take for granted."""
    rng = np.random.default_rng(1)
    df = pd.DataFrame({"x": rng.normal(size=40), "g": list("abcd") * 10})
    df["y"] = rng.normal(df["x"])
    df["group"] = df["g"]
    quick = {"chains": 2, "iter_sampling": 300, "seed": 1}
    fit = stanmagic.glm("y ~ x + (1 | g)", df, **quick)
    rows = {"dose": df["x"], "age": df["y"], "site": df["g"], "y": rng.integers(2, size=40)}
    binary_fit = model("logistic").sample(rows, **quick)
    calibration = stanmagic.sbc(model("group_means"), data=df, n_sims=4, workers=1, **quick)
    fits = {"fit": fit, "other_fit": fit, "binary_fit": binary_fit, "count_fit": binary_fit}
    fits["series"] = model("autoregression").sample(df, **quick)
    others = {"df": df, "model": model("group_means"), "calibration": calibration}
    return {"stanmagic": stanmagic, "pd": pd, "Path": Path, **fits, **others}


@pytest.mark.once
@each_function
def test_its_example_runs(function, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, scope = doctest.DocTestParser().get_examples(inspect.getdoc(function)), dict(names)
    assert any(function.__name__ in example.source for example in examples)
    for example in examples:
        exec(example.source, scope)
