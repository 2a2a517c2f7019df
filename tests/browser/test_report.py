"""The report in JupyterLab, in Notebook 7, reopened, exported, and as a saved page."""

import re
import shutil

import nbformat
import numpy as np
import pytest
import xarray as xr
from playwright.sync_api import expect

import stanmagic

TABS = ["Checks", "Summary", "Trace", "Posterior", "Pairs", "Sampler", "Data", "Model"]
VIEWS = {
    "Trace": ["Trace", "Ranks", "Autocorrelation"],
    "Posterior": ["Density", "Intervals"],
    "Pairs": ["Corner", "Parallel coordinates"],
    "Sampler": ["Energy", "Convergence"],
}
HARD_LABEL = '<b>&"x"</b>'
FIT, PLOT = 3, 4  # Cells of the lesson.
COLOURED_PIXELS = """canvases => canvases.filter(c => c.width * c.height).reduce((count, c) => {
    const data = c.getContext("2d").getImageData(0, 0, c.width, c.height).data;
    for (let at = 0; at < data.length; at += 4)
        count += data[at + 3] > 60 && Math.abs(data[at] - data[at + 2]) > 80;
    return count;
}, 0)"""
MODELS = """async kind => {
    const keys = Object.getOwnPropertySymbols(window);
    const bokeh = await window[keys.find(key => key.description?.startsWith("stanmagic.bokeh"))];
    const models = [...bokeh.documents.at(-1).all_models].filter(model => model.type === kind);
    return models.map(model => model.data_source?.selected.indices.length ?? model.text_color);
}"""


def report_in(place):
    return place.locator(".stanmagic-widget")


def saved_in(cell):
    """The parts of the saved form that can be seen."""
    return cell.locator("[class^=stanmagic-saved], .jp-RenderedSVG, .stanmagic-still").filter(
        visible=True
    )


def drawn(report):
    """Wait for the plot, and count its pixels that are not grey."""
    expect(report.locator(".sm-stage")).to_have_attribute("aria-busy", "false")
    return report.locator("canvas").evaluate_all(COLOURED_PIXELS)


def open_tab(report, tab, view=None):
    report.get_by_role("tab", name=tab).click()
    if view:
        report.locator(".sm-switcher").get_by_role("button", name=view).click()


def assert_every_view_draws(report):
    expect(report.get_by_role("tab")).to_contain_text(TABS)
    for tab, views in VIEWS.items():
        for view in views:
            open_tab(report, tab, view)
            assert drawn(report) > 200, view
            expect(report.locator(".sm-hint")).to_contain_text("Good:")


def assert_saved_report_shows(place):
    expect(place.get_by_text("draws diverged").first).to_be_visible()
    expect(place.get_by_role("cell", name="theta[8]")).to_be_visible()
    for name in ("Trace plot", "Pairs plot", "Density plot"):
        picture = place.get_by_alt_text(name)
        expect(picture).to_be_visible()
        assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 200
    expect(place.get_by_role("columnheader", name="R-hat")).to_be_visible()
    expect(place.get_by_text("No NaN or infinity")).to_be_hidden()
    place.locator("summary", has_text="Checks:").click()
    expect(place.get_by_text("No NaN or infinity")).to_be_visible()
    expect(place.get_by_text("model not found").filter(visible=True)).to_have_count(0)


@pytest.fixture(scope="module")
def cells(funnel_fit, program, schools):
    return [
        "%load_ext stanmagic",
        f"data = {schools}",
        "%%stan schools\n" + program("groups_centred"),
        "fit = %stan_sample schools data --seed 1",
        "fit.plot.density(var_names='tau')",
    ]


@pytest.fixture(scope="module")
def lesson(new_lab, cells):
    """A notebook that has been run, with its kernel alive."""
    lab = new_lab(viewport={"width": 1280, "height": 4000})
    lab.name = lab.write(*cells)
    lab.open(lab.name).run_all()
    expect(report_in(lab.cell(PLOT))).to_be_visible()
    yield lab
    lab.close()


@pytest.fixture
def report(lesson):
    yield report_in(lesson.cell(FIT))
    errors, lesson.errors[:] = lesson.errors[:], []
    assert errors == [] and lesson.blocked == []


@pytest.fixture(scope="module")
def saved(lesson):
    lesson.command("docmanager:save")
    return lesson.server.root / lesson.name


def test_the_widget_takes_the_place_of_the_saved_report(lesson, report):
    expect(report.get_by_text("Do not trust these numbers")).to_be_visible()
    expect(saved_in(lesson.cell(FIT))).to_have_count(0)
    assert drawn(report_in(lesson.cell(PLOT))) > 200
    assert lesson.page.evaluate("typeof window.Bokeh") == "undefined"


def test_every_tab_draws_while_the_kernel_is_busy(lesson, report):
    kernel = "jupyterapp.shell.currentWidget.context.sessionContext.session.kernel"
    lesson.page.evaluate(f"void {kernel}.requestExecute({{code: 'import time; time.sleep(600)'}})")
    assert_every_view_draws(report)
    for tab, text in {"Data": "28, 8, -3", "Model": "theta ~ normal(mu, tau)"}.items():
        open_tab(report, tab)
        expect(report).to_contain_text(text)
    open_tab(report, "Checks")
    report.get_by_role("button", name="tau", exact=True).first.click()
    expect(report.get_by_role("tab", selected=True)).to_have_text("Trace")
    expect(report).to_contain_text("Showing tau")
    assert drawn(report) > 200

    open_tab(report, "Pairs", "Corner")
    report.get_by_label("Contours").check()
    expect(report).to_contain_text("Waiting for the kernel, which is busy")
    assert lesson.page.evaluate(f"{kernel}.status") == "busy"
    lesson.command("notebook:interrupt-kernel")
    expect(report.locator(".sm-legend")).to_contain_text("50% and 90% regions")
    report.get_by_label("Contours").uncheck()


def test_a_selection_is_linked_across_panels(lesson, report):
    open_tab(report, "Pairs", "Corner")
    before = drawn(report)
    box = report.locator(".bk-Figure").nth(1).bounding_box()
    mouse = lesson.page.mouse
    mouse.move(box["x"] + 0.55 * box["width"], box["y"] + 0.3 * box["height"])
    mouse.down()
    mouse.move(box["x"] + 0.85 * box["width"], box["y"] + 0.8 * box["height"], steps=5)
    mouse.up()
    lesson.page.wait_for_timeout(500)
    selected = [count for count in lesson.page.evaluate(MODELS, "GlyphRenderer") if count]
    assert len(selected) == 20 and len(set(selected)) == 2  # Ten panels, of two kinds of draw.
    assert drawn(report) != before


def test_the_summary_sorts_and_filters(report, funnel_fit):
    open_tab(report, "Summary")
    names = report.locator("tbody th")
    expect(report.locator("tbody svg")).to_have_count(10)
    for order in (True, False):
        report.get_by_role("button", name="bulk ESS").click()
        expected = funnel_fit.summary()["ess_bulk"].astype(int).sort_values(ascending=order)
        shown = [text.removesuffix(" !") for text in names.all_inner_texts()]
        assert list(expected[shown]) == list(expected)
    report.get_by_label("Filter rows").fill("THETA[")
    expect(names).to_have_count(8)


def test_the_picker_changes_the_plot(report):
    open_tab(report, "Posterior", "Density")
    panels = report.locator(".bk-Figure")
    expect(panels).to_have_count(5)
    report.get_by_role("button", name="Choose variables").click()
    report.get_by_label("theta", exact=True).check()
    expect(panels).to_have_count(10)
    report.get_by_label("theta", exact=True).uncheck()
    report.get_by_role("button", name="Remove mu").click()
    expect(panels).to_have_count(1)
    report.get_by_role("button", name="Remove tau").click()
    expect(report).to_contain_text("Choose a variable to plot")
    report.get_by_label("Find a variable").fill("ta[7")
    report.get_by_label("theta[7]", exact=True).check()
    expect(panels).to_have_count(1)


def test_the_keyboard_moves_between_tabs_and_leaves_the_notebook_alone(lesson, report):
    open_tab(report, "Checks")
    for key, tab in [("ArrowRight", "Summary"), ("End", "Model"), ("ArrowRight", "Checks")]:
        lesson.page.keyboard.press(key)
        expect(report.get_by_role("tab", name=tab, selected=True)).to_be_focused()
        expect(report.get_by_role("tabpanel", name=tab)).to_be_visible()
    lesson.page.keyboard.type("dd")
    expect(lesson.page.locator(".jp-Notebook:visible .jp-Cell")).to_have_count(PLOT + 1)


def test_plots_follow_the_theme(lesson, report):
    def brightness():
        drawn(report)
        return min(int(re.findall(r"\d+", c)[0]) for c in lesson.page.evaluate(MODELS, "Title"))

    open_tab(report, "Sampler", "Energy")
    assert brightness() < 80
    lesson.use_dark_theme()
    lesson.page.wait_for_timeout(1000)
    assert brightness() > 180
    lesson.use_dark_theme(False)


@pytest.mark.once
def test_the_widget_comes_back_after_a_page_reload(lesson, saved, report):
    lesson.page.reload()
    open_tab(report, "Pairs")
    report.get_by_label("Diagonal").select_option("ECDF")
    assert drawn(report) > 200
    expect(saved_in(lesson.cell(FIT))).to_have_count(0)


def test_running_a_cell_again_frees_the_old_fit(lesson, saved, report):
    run = """async code => (await jupyterapp.shell.currentWidget.context.sessionContext.session
        .kernel.requestExecute({code}).done).content.status"""
    assert lesson.page.evaluate(run, "import gc, weakref; old = weakref.ref(fit.samples)") == "ok"
    for cell in (FIT, PLOT):
        lesson.cell(cell).locator(".cm-content").click()
        lesson.command("notebook:run-cell")
    expect(report.get_by_role("tab", selected=True)).to_have_text("Checks")
    assert lesson.page.evaluate(run, "gc.collect(); assert old() is None") == "ok"


def test_twenty_saved_reports_would_be_small(saved):
    notebook = nbformat.read(saved, 4)
    assert "widgets" not in notebook.metadata
    assert 20 * len(str(notebook.cells[FIT])) < 3_000_000


@pytest.mark.once
def test_an_untrusted_notebook_keeps_everything(lesson, saved):
    notebook = nbformat.read(saved, 4)
    notebook.cells[0].source += "  # Any change undoes the signature."
    for cell in notebook.cells:
        cell.metadata.pop("trusted", None)
    nbformat.write(notebook, saved.with_name("untrusted.ipynb"))
    lesson.open("untrusted.ipynb")
    assert not lesson.page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(3).trusted")
    assert_saved_report_shows(lesson.page)


@pytest.mark.once
def test_a_notebook_reopened_without_its_kernel_keeps_everything(lesson, saved):
    lesson.page.goto("about:blank")
    lesson.stop_kernels()
    lesson.open(shutil.copy(saved, saved.with_name("reopened.ipynb")).name).wait_for_kernel()
    assert lesson.page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(3).trusted")
    expect(lesson.cell(FIT).get_by_text("model not found")).to_be_attached()  # But hidden.
    assert_saved_report_shows(lesson.page)


@pytest.mark.once
@pytest.mark.parametrize("sanitised", ["true", "false"])
def test_an_export_keeps_everything_without_scripts(new_lab, server, saved, sanitised):
    lab = new_lab(java_script_enabled=False)
    options = f"sanitize_html={sanitised}&token={server.token}"  # As File > Export asks for it.
    lab.page.goto(f"{server.url}nbconvert/html/{saved.name}?{options}")
    expect(lab.page.get_by_text("draws diverged")).to_be_visible()
    for cell in ("R-hat", "theta[8]"):
        expect(lab.page.get_by_role("cell", name=cell)).to_be_visible()
    pictures = lab.page.locator(".jp-OutputArea img:visible")
    diagram, *plots = (picture.bounding_box()["width"] for picture in pictures.all())
    assert diagram > 300 and [width > 600 for width in plots] == [True] * 3
    shown = " ".join(lab.page.locator(".jp-OutputArea").all_inner_texts())
    assert not re.findall(r"</\w+>|base64", shown)
    lab.context.close()


@pytest.mark.once
def test_notebook_7(lab, cells):
    lab.open(lab.write(*cells[:PLOT]), app="notebooks").run_all()
    report = report_in(lab.cell(FIT))
    open_tab(report, "Pairs")
    assert drawn(report) > 200
    assert [error for error in lab.errors if "stanmagic" in error or "blob:" in error] == []


@pytest.mark.once
def test_the_widget_needs_no_extension_of_ours(lab, cells):
    lab.context.route("**/extensions/stanmagic/**", lambda route: route.abort())
    lab.open(lab.write(*cells[:PLOT])).run_all()
    report = report_in(lab.cell(FIT))
    open_tab(report, "Trace")
    assert drawn(report) > 200
    expect(lab.page.locator(".stanmagic-live")).to_have_count(0)
    expect(saved_in(lab.cell(FIT))).to_have_count(0)


@pytest.fixture
def page_of(lab, tmp_path):
    def show(x):
        lab.page.goto(stanmagic.report(x).save(tmp_path / "report.html").as_uri())
        return report_in(lab.page)

    yield show
    assert lab.errors == [] and lab.blocked == []


def test_the_saved_page_works_offline(page_of, funnel_fit):
    report = page_of(funnel_fit)
    assert_every_view_draws(report)
    open_tab(report, "Pairs", "Corner")
    report.get_by_label("Contours").check()
    expect(report.locator(".sm-legend")).to_contain_text("50% and 90% regions")
    with_orange = drawn(report)
    report.get_by_role("button", name="divergent").click()
    report.page.wait_for_timeout(500)
    assert drawn(report) != with_orange


@pytest.mark.parametrize("count", [1, 2, pytest.param(5000, marks=pytest.mark.once)])
def test_any_number_of_parameters(page_of, count):
    rng = np.random.default_rng(1)
    posterior = xr.Dataset({"a": (("chain", "draw", "k"), rng.normal(size=(2, 100, count)))})
    stats = xr.Dataset({"energy": (("chain", "draw"), rng.normal(size=(2, 100)))})
    report = page_of(xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats}))
    open_tab(report, "Summary")
    report.get_by_label("Filter rows").fill(f"[{count}]")
    expect(report.locator("tbody th")).to_contain_text([f"a[{count}]"])
    for tab, views in VIEWS.items():
        for view in views:
            open_tab(report, tab, view)
            drawn(report)
            expect(report.locator(".bk-Figure").first).to_be_visible()


def test_every_one_of_300_groups_can_be_reached(page_of):
    draws = np.random.default_rng(1).normal(size=(2, 100, 301))
    report = page_of(xr.Dataset({"a": (("chain", "draw", "k"), draws)}))
    open_tab(report, "Summary")
    expect(report.get_by_text("100 of 301 rows")).to_be_visible()
    report.get_by_role("button", name="Show all 301 rows").press("Enter")
    expect(report.locator("tbody tr")).to_have_count(301)
    expect(report.get_by_text("301 of 301 rows")).to_be_visible()
    open_tab(report, "Posterior", "Intervals")
    expect(report.locator(".sm-hint")).to_contain_text("Showing 100 of 301 elements")
    open_tab(report, "Posterior", "Every element")
    report.get_by_label("Rows", exact=True).select_option("301 to 301, from a[301]")
    expect(report.locator(".bk-Figure")).to_have_count(1)


def test_labels_stay_text(page_of):
    labels = [HARD_LABEL, "</script><img src=x onerror=alert(1)>", "$$x^2$$"]
    draws = np.random.default_rng(1).normal(size=(2, 300, 3))
    report = page_of(xr.Dataset({"a": (("chain", "draw", "g"), draws)}, {"g": labels}))
    expect(report.locator("tbody th")).to_contain_text(labels)
    open_tab(report, "Posterior", "Intervals")
    drawn(report)
    box, tooltip = report.locator(".bk-Figure").bounding_box(), report.page.locator(".bk-Tooltip")
    for x in range(int(box["x"]), int(box["x"] + box["width"]), 6):
        report.page.mouse.move(x, box["y"] + 19)
        if tooltip.filter(visible=True).count():
            break
    expect(report.page.locator(".bk-tooltip-row-value").first).to_have_text(f"a[{HARD_LABEL}]")
    expect(report.locator("img")).to_have_count(0)
