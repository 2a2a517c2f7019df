"""What a report holds, for every kind of fit. tests/browser/test_report.py looks at it."""

import html
import json
import re
import zlib
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from IPython.utils.capture import capture_output

import stanmagic
from stanmagic import StanError
from stanmagic.engine import Complaint
from stanmagic.notebook.outputs import LIVE_MIME, WIDGET_MIME
from stanmagic.reports.live import BokehLibrary, Channel, ReportWidget
from stanmagic.reports.report import Report, Tab, View

NEED_CHAINS = {"Trace", "Ranks", "Autocorrelation", "Energy", "Convergence"}


def without_plot(report):
    content = report.content(every_choice=True)
    json.dumps(content, allow_nan=False)
    return {answer["request"]["view"] for answer in content["answers"] if "why" in answer}


def tab(report, title):
    return next(each for each in report.tabs if each.title == title)


def test_a_sampled_fit_has_every_plot(healthy_fit, funnel_fit):
    assert without_plot(healthy_fit.report()) == without_plot(funnel_fit.report()) == set()


@pytest.mark.parametrize("method", ["advi", "pathfinder", "laplace", "optimize"])
def test_other_methods_say_which_plots_do_not_apply(model, plots_of_land, method):
    report = model("group_means").sample(plots_of_land, seed=1, method=method).report()
    need_draws = (
        {"Density", "Corner", "Parallel coordinates", "Priors"} if method == "optimize" else set()
    )
    assert without_plot(report) == NEED_CHAINS | need_draws | {"LOO", "LOO-PIT"}
    assert "data:image/svg" in report.saved_html()


def test_a_simulation_of_constants_integers_and_tuples(shapes_fit):
    report = shapes_fit.report()
    assert without_plot(report) == NEED_CHAINS
    assert report.picked == ["draw_"] and "pair" in report.saved_html()


def test_draws_with_no_elements():
    report = stanmagic.report(xr.Dataset({"a": (("chain", "draw", "k"), np.empty((2, 50, 0)))}))
    assert len(without_plot(report)) == 9
    assert "no variable" in tab(report, "Summary").html


def test_every_link_s_plot_is_sent_ahead(funnel_fit):
    content = funnel_fit.report().content()
    links = re.findall(r'data-link="(.*?)"', content["tabs"][0]["html"])
    wanted = [json.loads(html.unescape(link)) for link in links]
    sent = [(a["request"]["view"], a["request"]["elements"]) for a in content["answers"]]
    assert ("Trace", ["tau"]) in sent
    assert ("Corner", list(funnel_fit.checks.findings[0].elements)) in sent
    assert all((w["view"], w["elements"]) in sent for w in wanted if w["elements"])


def test_a_cause_is_pictured_under_its_check(funnel_fit, healthy_fit):
    assert "no one step suits it all" in tab(funnel_fit.report(), "Checks").html
    assert "<img" not in tab(healthy_fit.report(), "Checks").html


def test_every_row_that_misses_a_threshold_is_flagged(funnel_fit):
    rows, table = tab(funnel_fit.report(), "Summary").table["rows"], funnel_fit.summary()
    misses = (table.r_hat > 1.01) | (table.ess_bulk < 400) | (table.ess_tail < 400)
    assert [row["flagged"] for row in rows] == misses.tolist()


def test_each_row_has_its_own_density():
    rng, dims = np.random.default_rng(1), ("chain", "draw", "k")
    skewed = rng.exponential(size=(2, 500, 3)) * [1, 0, -1]
    rows = tab(stanmagic.report(xr.Dataset({"a": (dims, skewed)})), "Summary").table["rows"]
    right, constant, left = (row["shape"] for row in rows)
    assert right.index("z") < 3 and constant == "" and left.index("z") > 20


def test_names_choose_what_is_shown_but_not_what_is_checked(funnel_fit):
    report = funnel_fit.report(parameters=["mu", "y_rep[1]"])
    assert list(report.picked) == ["mu", "y_rep[1]"] and without_plot(report) == set()
    assert "tau" in tab(report, "Checks").html


def test_five_thousand_elements_are_light():
    draws = np.random.default_rng(1).normal(size=(2, 200, 5000))
    report = stanmagic.report(xr.Dataset({"a": (("chain", "draw", "k"), draws)}))
    widget = ReportWidget(report, "saved")
    assert len(widget.content) + len(widget.library.source) < 2_000_000
    assert len(json.loads(zlib.decompress(widget.content))["tabs"][1]["table"]["rows"]) == 5000
    assert 20 * len(report.saved_html()) < 3_000_000


def test_bokeh_is_sent_once_and_again_if_it_was_closed():
    first = BokehLibrary.shared()
    assert BokehLibrary.shared() is first
    first.close()
    assert BokehLibrary.shared().comm is not None


@pytest.mark.parametrize("cell", ["fit", "fit.report()", "fit.plot.rank()"])
def test_a_widget_is_made_only_for_a_person_or_on_request(notebook, healthy_fit, cell):
    def outputs():
        with capture_output() as captured:
            notebook(cell, fit=healthy_fit)
        return [output.data for output in captured.outputs]

    saved = outputs()
    assert any("image/svg+xml" in each for each in saved) and LIVE_MIME not in saved[-1]
    notebook("%config StanMagics.widgets = True")
    live = next(each for each in outputs()[len(saved) :] if LIVE_MIME in each)
    assert live[LIVE_MIME] == live[WIDGET_MIME]


def test_an_unforeseen_error_is_still_answered(monkeypatch):
    report = Report("Test", [Tab("Tab", views=[View("View", lambda: {}["key"])])], None, "")
    channel, sent = Channel(report), []
    monkeypatch.setattr(channel, "send", lambda _, buffers: sent.extend(buffers))
    channel._handle_custom_msg({"view": "View", "choices": []}, [])
    assert "KeyError" in json.loads(zlib.decompress(sent[0]))["why"]


def test_all_of_many_groups_are_listed_and_plotted(model):
    groups = [f"g{number:03}" for number in range(300)]
    report = (
        model("group_means")
        .sample({"group": groups, "y": [0.0] * 300}, seed=1, preset="quick")
        .report()
    )
    assert "300 = g299" in tab(report, "Data").html
    view = tab(report, "Posterior").views[-1]
    panels = [
        p for rows in view.options[0].choices.values() for p in view.draw(parameters=rows).panels
    ]
    assert [name for p in panels for name in p.y.categories][:300] == [
        f"alpha[{g}]" for g in groups
    ]
    assert max(panel.height for panel in panels) < 500


def test_one_of_a_thing_is_not_plural(healthy_fit):
    complaint = Complaint(stage="warmup", reason="Scale is 0", location=None)
    fit = replace(healthy_fit, log=replace(healthy_fit.log, complaints=(complaint,)))
    assert "set aside 1 trial value while" in fit._repr_html_()


def test_saving_names_what_is_wrong_and_overwrites_no_notebook(healthy_fit, tmp_path):
    with pytest.raises(StanError, match=r"ends in \.html"):
        healthy_fit.report().save(tmp_path / "lesson.ipynb")
    with pytest.raises(StanError, match="No such file or directory"):
        healthy_fit.report().save(tmp_path / "missing" / "fit.html")
