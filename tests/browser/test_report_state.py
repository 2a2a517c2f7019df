"""What sliders and buttons leave in the notebook and the kernel, in JupyterLab and Notebook 7."""

import nbformat
import psutil
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.once
KERNEL = "jupyterapp.shell.currentWidget.context.sessionContext.session.kernel"
LOOP = """fits = {}
for name, shift in [("low", 0), ("high", 30)]:
    part = {**data, "y": [y + shift for y in data["y"]]}
    fits[name] = m.sample(part, seed=1, quiet=True)
fits["low"]"""
LAST = "last = 1"
FIT = 2
ENDLESS = 10**9 + 1


@pytest.fixture(scope="module", params=["lab", "notebooks"])
def shared(request, new_lab, program, schools):
    lab = new_lab()
    cells = [f"%load_ext stanmagic\ndata = {schools}", f"%%stan m\n{program('groups_centred')}"]
    lab.name = lab.write(*cells, LOOP, LAST)
    lab.open(lab.name, request.param).run_all()
    lab.errors.clear()  # Notebook 7 has some of its own as it starts.
    yield lab
    lab.close()


@pytest.fixture
def lab(shared):
    """The one notebook, from which each test's new cells are then taken away."""
    yield shared
    shared.page.evaluate("""() => {
      const notebook = jupyterapp.shell.currentWidget.content.model.sharedModel;
      for (let at = notebook.cells.length - 1; at >= 0; at--)
        if (/_tuned|_mended|^$/.test(notebook.cells[at].source)) notebook.deleteCell(at);
    }""")
    assert shared.errors == []


def sources(lab):
    cells = "jupyterapp.shell.currentWidget.content.model.sharedModel.cells"
    return lab.page.evaluate(f"{cells}.map((cell) => cell.source)")


def execute(lab, code):
    script = f"async (code) => (await {KERNEL}.requestExecute({{code}}).done).content"
    reply = lab.page.evaluate(script, code)
    assert reply["status"] == "ok", reply


def priors_of(lab, cell):
    report = lab.cell(cell).locator(".stanmagic-widget")
    report.get_by_role("tab", name="Priors").click()
    return settled(report)


def settled(report):
    expect(report.locator(".sm-stage")).to_have_attribute("aria-busy", "false", timeout=120_000)
    return report


def sd_of_mu(report):
    return report.get_by_role("spinbutton", name="sd of mu")


def try_sd(report, value):
    sd_of_mu(report).fill(str(value))
    sd_of_mu(report).press("Enter")


def press(report, button, words):
    report.get_by_role("button", name=button).click()
    expect(report.locator(".sm-action")).to_contain_text(words, timeout=120_000)


def endless_chains():
    children = psutil.Process().children(recursive=True)
    lines = [
        child.as_dict(["cmdline"])["cmdline"] or [] for child in children if child.is_running()
    ]
    return [line for line in lines if f"num_warmup={ENDLESS}" in line]


def test_a_second_press_updates_the_cells_unless_they_were_edited(lab):
    report = priors_of(lab, FIT)
    try_sd(report, 1)
    press(report, "Write these", "The new cells are below")
    try_sd(report, 2)
    press(report, "Write these", "now up to date")
    model, line, rest = sources(lab)[FIT + 1 :]
    assert "mu ~ normal(0, 2);" in model and line.startswith("fits_low_tuned = ") and rest == LAST

    lab.cell(FIT + 2).locator(".cm-content").click()
    lab.page.keyboard.press("End")
    lab.page.keyboard.type(" # mine")
    try_sd(report, 3)
    press(report, "Write these", "You edited")
    *kept, newest, _, rest = sources(lab)[FIT + 1 :]
    assert kept == [model, f"{line} # mine"] and "mu ~ normal(0, 3);" in newest

    report.get_by_role("tab", name="Checks").click()
    press(report, "Mend it", "The new cell is below")
    once = sources(lab)
    press(report, "Mend it", "now up to date")
    assert sources(lab) == once and sum("_mended" in cell for cell in once) == 1


def test_stop_ends_a_sliders_fit_and_it_can_be_tried_again(lab, wait_for):
    set_warmup = "vars(fits['low'].settings).update(iter_warmup={}, metric={!r})".format
    report = priors_of(lab, FIT)
    stage, again = report.locator(".sm-stage"), report.get_by_role("button", name="Try again")
    execute(lab, set_warmup(ENDLESS, "diag_e"))
    try_sd(report, 4)
    for stop in [
        stage.get_by_role("button", name="Stop").click,
        lab.page.locator("[data-command='notebook:interrupt-kernel']:visible").click,
    ]:
        wait_for(endless_chains)
        stop()
        expect(stage).to_contain_text("Stopped.")
        assert not endless_chains()
        again.click()

    # Here it is a cell that Stop interrupts, with no help from our extension.
    wait_for(endless_chains)
    execute(
        lab,
        "from stanmagic.runtime import stopping\n"
        "try: stopping.stop()\n"
        "except KeyboardInterrupt as error: assert 'Nothing is left running' in str(error)",
    )
    assert not endless_chains()

    report.get_by_role("tab", name="Checks").click()
    report.get_by_role("button", name="Mend it").click()
    wait_for(endless_chains)
    press(report, "Stop", "Stopped.")
    assert not endless_chains()

    execute(lab, set_warmup(1000, "auto"))
    report.get_by_role("tab", name="Priors").click()
    expect(stage.get_by_role("button", name="your own fit")).to_be_visible()


def test_a_tab_that_was_stopped_is_drawn_on_the_next_try(lab, wait_for):
    began = lab.server.root / f"{lab.name}.began"
    slow_once = f"""
import pathlib, time
from stanmagic.reports import criticism_tabs as tabs
def slow(*arguments, real=tabs.loo):
    tabs.loo = real
    pathlib.Path({began.name!r}).touch()
    time.sleep(100)
tabs.loo = slow"""
    execute(lab, slow_once)
    report = lab.cell(FIT).locator(".stanmagic-widget")
    report.get_by_role("tab", name="LOO").click()
    wait_for(began.exists)
    lab.command("kernelmenu:interrupt")
    expect(report.locator(".sm-why")).to_have_text("Stopped.Try again")
    report.get_by_role("tab", name="Checks").click()
    report.get_by_role("tab", name="LOO").click()
    expect(settled(report).locator(".bk-Figure")).to_have_count(1)


def test_the_priors_last_tried_outlast_a_reload_and_a_move(lab):
    def assert_saved(cell, value):
        expect(lab.cell(cell).locator(f'img[src*="sd%20{value}%20for%20mu"]')).to_be_attached()
        lab.command("docmanager:save")
        outputs = nbformat.read(lab.server.root / lab.name, 4).cells[cell].outputs
        pictures = [each.get("data", {}).get("image/svg+xml", "") for each in outputs]
        assert sum(f"sd {value} for mu" in picture for picture in pictures) == 1

    try_sd(priors_of(lab, FIT), 0.25)
    assert_saved(FIT, 0.25)
    lab.page.reload()
    report = priors_of(lab, FIT)
    lab.errors.clear()
    expect(sd_of_mu(report)).to_have_value("0.25")
    try_sd(report, 0.5)
    assert_saved(FIT, 0.5)

    lab.cell(FIT).locator(".cm-content").click()
    lab.command("notebook:move-cell-down")
    report = priors_of(lab, FIT + 1)
    expect(sd_of_mu(report)).to_have_value("0.5")
    try_sd(report, 0.75)
    assert_saved(FIT + 1, 0.75)
    lab.command("notebook:move-cell-up")


def test_the_cells_for_a_fit_of_a_loop_give_its_posterior_from_the_top(lab):
    report = priors_of(lab, FIT)
    try_sd(report, 50)
    press(report, "Write these", "The new cells are below")
    lab.page.evaluate("jupyterapp.shell.currentWidget.context.sessionContext.restartKernel()")
    lab.run_all()
    execute(lab, "assert list(fits_low_tuned.data.values['y']) == data['y']")
    execute(lab, "assert 'mu ~ normal(0, 50)' in fits_low_tuned.model.code")
