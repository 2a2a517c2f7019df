"""Intervals of any width: in tables, plots and reports, and as a setting."""

import json
import re

import arviz
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stanmagic
from stanmagic import StanError
from stanmagic.diagnostics.verdicts import Finding
from stanmagic.draws.foreign import as_samples
from stanmagic.draws.intervals import summarise
from stanmagic.plots.findings import demonstration
from stanmagic.prediction.prediction_result import Prediction
from stanmagic.stats.width import configure_prob, resolve_prob

DIAGNOSTICS = ["mcse_mean", "ess_bulk", "ess_tail", "r_hat"]


@pytest.fixture(autouse=True)
def usual_width_afterwards():
    yield
    configure_prob(None)


def segments(plot):
    return [mark.data for mark in plot.panels[0].marks if mark.kind == "segments"]


@pytest.mark.parametrize(
    ("prob", "low", "high"),
    [(0.95, 2.5, 97.5), (0.89, 5.5, 94.5), (0.5, 25, 75), (0.999, 0.05, 99.95), (None, 5, 95)],
)
def test_quantiles_are_numpy_s_and_nothing_else_moves(funnel_fit, prob, low, high):
    usual, table = funnel_fit.summary(), funnel_fit.summary(prob=prob)
    names = [f"q{low}", "q50", f"q{high}"]
    assert list(table.columns) == ["mean", "sd", *names, *DIAGNOSTICS]
    expected = [np.percentile(funnel_fit[name], [low, 50, high]) for name in table.index]
    np.testing.assert_allclose(table[names], expected)
    assert table[DIAGNOSTICS].equals(usual[DIAGNOSTICS]) and funnel_fit.summary().equals(usual)


def test_the_hdi_is_arviz_s(funnel_fit):
    table = funnel_fit.summary(["tau", "theta[3]"], prob=0.8, hdi=True)
    assert list(table.columns) == ["mean", "sd", "hdi_lower", "hdi_upper", *DIAGNOSTICS]
    expected = [arviz.hdi(funnel_fit[name].values.ravel(), 0.8) for name in table.index]
    np.testing.assert_allclose(table[["hdi_lower", "hdi_upper"]], expected)


@pytest.mark.parametrize("hdi", [False, True])
def test_failed_draws_have_no_interval_and_a_constant_has_its_value(hdi):
    draws = np.ones((2, 50, 2))
    draws[0, 0, 0] = np.nan
    samples = as_samples(xr.Dataset({"x": (("chain", "draw", "k"), draws)}))
    ends = summarise(samples, samples.select(), 0.8, hdi).iloc[:, 2:4].to_numpy()
    np.testing.assert_array_equal(ends, [[np.nan, np.nan], [1, 1]])
    assert summarise(samples, samples.select(omit="x"), 0.8, hdi).empty


@pytest.mark.parametrize(
    ("given", "meant"),
    [(95, 0.95), (89.0, 0.89), ("80%", 0.8), ("0,8", 0.8)]
    + [(bad, 0.95) for bad in (0, 1, True, -0.5, np.nan, "wide", [0.025, 0.975])],
)
def test_a_bad_width_is_told_what_to_write(funnel_fit, given, meant):
    for call in (funnel_fit.summary, funnel_fit.report, funnel_fit.plot.intervals):
        with pytest.raises(StanError, match=f"write prob={meant}"):
            call(prob=given)


def test_a_width_in_the_wrong_place_is_told_where_to_go(funnel_fit):
    with pytest.raises(StanError, match=r"write prob=0\.95"):
        funnel_fit.summary(0.95)
    with pytest.raises(StanError, match=r"hdi=True, prob=0\.95"):
        funnel_fit.summary(hdi=0.95)
    assert resolve_prob(np.float32(0.95)) == 0.95


@pytest.mark.parametrize(
    ("prob", "words", "ends"),
    [
        (0.95, "50% and 95%", [[2.5, 97.5], [25, 75]]),
        (0.5, "50%", [[25, 75]]),
        (0.2, "20%", [[40, 60]]),
    ],
)
def test_the_plot_draws_the_width_that_it_names(funnel_fit, prob, words, ends):
    plot = funnel_fit.plot.intervals("tau", prob=prob)
    drawn = [[each["x0"][0], each["x1"][0]] for each in segments(plot)]
    np.testing.assert_allclose(drawn, np.percentile(funnel_fit["tau"], ends))
    assert plot.panels[0].marks[-1].data["x"] == pytest.approx(np.median(funnel_fit["tau"]))
    assert f"with {words} intervals" in plot.hint


def test_a_report_has_one_width_and_keeps_it(funnel_fit):
    configure_prob(0.8)
    report = funnel_fit.report("tau", "mu")
    configure_prob(0.99)
    contours = {"view": "Corner", "choices": [0, 1, 0], "elements": ["mu", "tau"]}
    live = json.dumps([report.content(), report.answer(contours)])
    for form in (live, report.saved_html(), repr(report)):
        assert "From 10% to 90% is the 80% interval." in form
        assert set(re.findall(r"([\d.]+)% (?:interval|region)", form)) == {"80"}
    assert "50% and 80% intervals" in live and "50% and 80% regions" in live
    table = report.tabs[1].table
    shown = float(table["rows"][0]["cells"][table["columns"].index("90%")])
    assert shown == pytest.approx(np.percentile(funnel_fit["tau"], 90), abs=0.005)


def test_other_results_take_a_width(funnel_fit):
    assert "is the 95% interval" in repr(stanmagic.report(funnel_fit.idata, prob=0.95))
    found = Finding("scale", ("mu", "tau"), "", "", "treedepth", ("mu", "tau"))
    assert "50% and 95% intervals" in demonstration(funnel_fit.samples, found, 0.95).hint
    tree = xr.DataTree.from_dict({"predictions": funnel_fit["y_rep"].to_dataset()})
    table = Prediction(tree, funnel_fit.data, "").summary(prob=0.95)
    assert list(table.columns) == ["mean", "sd", "q2.5", "q50", "q97.5"]
    np.testing.assert_allclose(table["q2.5"], np.percentile(funnel_fit["y_rep"], 2.5, axis=(0, 1)))


def test_the_setting_governs_the_kernel_and_not_the_checks(notebook, funnel_fit, caplog):
    before = repr(stanmagic.check(funnel_fit.idata))
    found = notebook(
        "%config StanMagics.prob = 0.95",
        "table = fit.summary()",
        "both = %stan_compare fit other --posterior --var-names tau",
        fit=funnel_fit,
        other=funnel_fit,
    )
    pd.testing.assert_frame_equal(found["table"], funnel_fit.summary(prob=0.95))
    assert "95% intervals" in found["both"].hint
    assert segments(found["both"])[0]["x1"] == pytest.approx(np.percentile(funnel_fit["tau"], 97.5))
    assert "97.5%" in repr(funnel_fit) and "97.5%" in funnel_fit._repr_html_()
    assert "q5" in funnel_fit.summary(prob=0.9)
    assert repr(stanmagic.check(funnel_fit.idata)) == before
    notebook("%config StanMagics.prob = 80")
    assert "write prob=0.8" in caplog.text and resolve_prob() == 0.95
    notebook("%config StanMagics.prob = None")
    assert resolve_prob() == 0.9
