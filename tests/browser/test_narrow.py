"""Reports and the playground in JupyterLab, at every width of window from 500 px."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from .reading import RECORD_PAINTED_TEXT, faults_in, faults_in_view, painted_text, walk

pytestmark = pytest.mark.once
WARD = "Northern General Hospital, {} wing, ward for the long-term care of patients {}"
WARDS = [WARD.format(*each) for each in [("east", 400), ("west", 400), ("west", 4001)]]
FUNNEL, LABELLED, PLAYGROUND = 1, 2, 3


@pytest.fixture(scope="module")
def lab(new_lab, model, funnel_fit):
    lab = new_lab(viewport={"width": 1400, "height": 5000})
    lab.context.add_init_script(RECORD_PAINTED_TEXT)
    rows = pd.DataFrame({"group": WARDS * 5, "y": np.random.default_rng(1).normal(size=15)})
    model("group_means").sample(rows, seed=1).save(lab.server.root / "wards.nc")
    funnel_fit.save(lab.server.root / "funnel.nc")
    cells = ["load('funnel.nc')", "load('wards.nc')", "playground()"]
    lab.open(lab.write("from stanmagic import load, playground", *cells)).run_all()
    lab.command("application:toggle-left-area")
    yield lab
    assert lab.errors == []
    lab.close()


def widget_at(lab, cell, width):
    lab.page.set_viewport_size({"width": width, "height": 5000})
    widget = lab.cell(cell).locator(".stanmagic-widget")
    expect(widget).to_be_visible()
    lab.page.wait_for_function(
        "([node, width]) => node.clientWidth < width && node.clientWidth > 0.7 * width",
        arg=[widget.element_handle(), width],
    )
    return widget


@pytest.mark.parametrize(
    ("width", "cell"), [(500, FUNNEL), (500, LABELLED), (700, FUNNEL), (1400, LABELLED)]
)
def test_no_text_is_cut_and_no_two_labels_are_alike(lab, width, cell):
    report = widget_at(lab, cell, width)
    faults, painted, scrolling = {}, {}, []
    for view in walk(report):
        faults[view], painted[view] = faults_in_view(report), " ".join(painted_text(report))
        scrolling += [view] * report.get_by_text("Scroll sideways").count()
    report.get_by_role("tab", name="Checks").click()  # So that it redraws nothing at a new width.
    assert len(faults) > 15
    assert scrolling == ["Corner"] * (width == 500 and cell == FUNNEL)  # Of five elements.
    assert {view: found for view, found in faults.items() if found} == {}
    assert painted["Energy"].count("E-BFMI") == 4 and painted["Convergence"].count("under 400") == 2
    if cell == LABELLED:
        assert all(word in painted["Density"] for word in ("eas", "wes", "4001"))


@pytest.mark.parametrize(("width", "columns"), [(500, 1), (1400, 3)])
def test_the_playground_stacks_its_columns(lab, width, columns):
    playground = widget_at(lab, PLAYGROUND, width)
    playground.get_by_role("button", name="Step").click()
    lefts = {lane.bounding_box()["x"] for lane in playground.get_by_role("region").all()}
    assert len(lefts) == columns and faults_in(playground) == []
    assert painted_text(playground).count("-2") == 6  # On both axes of each sampler.


def test_a_saved_report_is_whole_or_says_that_it_scrolls(lab):
    widget_at(lab, FUNNEL, 600)
    cell = lab.cell(FUNNEL)
    hiding = cell.locator("style[class^=live-]")
    hiding.evaluate("style => style.disabled = true")  # As when the notebook is reopened.
    table = cell.locator("[class^=stanmagic-saved] .sm-numbers").first
    lab.page.wait_for_function(
        "node => node.clientWidth && node.scrollWidth <= node.clientWidth",
        arg=table.element_handle(),
    )
    notes = cell.locator(".jp-RenderedHTMLCommon:has(> .stanmagic-still) > div")
    expect(notes).to_have_text(["Scroll sideways to see all of this."] * 2)
    hiding.evaluate("style => style.disabled = false")


LEAVE_AS_IT_BEGINS = """report => new Promise((resolve) => {
  const tab = (name) => [...report.querySelectorAll("[role=tab]")].find(t => t.innerText === name);
  const watcher = new MutationObserver(() => {
    if (!report.querySelector(".sm-plot")) return;
    watcher.disconnect();
    tab("Checks").click();
    setTimeout(resolve, 500);
  });
  watcher.observe(report, { childList: true, subtree: true });
  tab("Trace").click();
})"""


def test_a_tab_can_be_left_just_as_its_plot_begins(lab):
    report = widget_at(lab, FUNNEL, 1400)
    report.get_by_role("tab", name="Checks").click()
    report.evaluate(LEAVE_AS_IT_BEGINS)
    assert lab.errors == []
    report.get_by_role("tab", name="Trace").click()
    expect(report.locator(".sm-stage")).to_have_attribute("aria-busy", "false")
    expect(report.locator(".sm-plot canvas").first).to_be_attached()
