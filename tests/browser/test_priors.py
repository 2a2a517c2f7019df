import nbformat
import pytest
from playwright.sync_api import expect

PICTURES = "canvases => canvases.map(each => each.toDataURL())"


@pytest.mark.once
def test_sliders_and_mending_from_the_keyboard(lab, model, schools):
    code = model("groups_centred").code
    cells = [f"%load_ext stanmagic\ndata = {schools}", f"%%stan m\n{code}"]
    name = lab.write(*cells, "fit = %stan_sample m data --seed 1")
    lab.open(name).run_all()
    report = lab.cell(2)
    panel, stage = report.get_by_role("tabpanel"), report.locator(".sm-stage")
    panel.get_by_role("button", name="Mend it").press("Enter")
    expect(panel).to_contain_text("The new cells are below", timeout=120_000)
    expect(lab.cell(3)).to_contain_text("theta = mu + tau * theta_raw;")
    expect(lab.cell(4)).to_contain_text("%stan_sample m_mended data --seed 1 --adapt-delta 0.95")

    report.get_by_role("tab", name="Priors").click()
    expect(stage).to_have_attribute("aria-busy", "false", timeout=120_000)
    row = panel.get_by_role("group", name="mu ~ normal")
    expect(row).to_contain_text("90% is between -8.22 and 8.22")
    box = panel.get_by_role("spinbutton", name="sd of mu")
    box.fill("0.000049")
    assert box.evaluate("box => box.scrollWidth <= box.clientWidth")
    box.fill("5")
    slider = panel.get_by_role("slider", name="sd of mu ~ normal")
    slider.press("Home")
    expect(panel.get_by_role("spinbutton", name="sd of mu")).to_have_value("0.05")
    expect(stage.get_by_role("button", name="your own fit")).to_be_visible()
    expect(stage).to_have_attribute("aria-busy", "false")
    expect(slider).to_be_focused()
    expect(row).to_contain_text("90% is between -0.0822 and 0.0822")
    panel.get_by_role("button", name="Write these").press("Enter")
    expect(lab.cell(3)).to_contain_text("mu ~ normal(0, 0.05);")

    expect(report.locator('img[src*="0.05"][alt="Priors plot"]')).to_be_attached()
    lab.command("docmanager:save")
    outputs = nbformat.read(lab.server.root / name, 4).cells[2].outputs
    assert any(
        "sd 0.05 for mu" in each.get("data", {}).get("image/svg+xml", "") for each in outputs
    )
    assert (lab.errors, lab.blocked) == ([], [])


def test_a_moved_plot_is_the_one_that_would_be_drawn_afresh(lab, model, schools):
    # On a busy machine an interim plot would come first, and take the place of the one to be moved.
    patient = "from stanmagic.priors import prior_trials as t; t._SLOW += 99; t._PATIENCE += 99"
    code = model("groups_centred").code
    cells = [f"%load_ext stanmagic\n{patient}\ndata = {schools}", f"%%stan m\n{code}"]
    lab.open(lab.write(*cells, "fit = %stan_sample m data --seed 1")).run_all()
    report = lab.cell(2)
    stage = report.locator(".sm-stage")

    def pictures_for(mean=None):
        if mean is not None:
            box = report.get_by_role("spinbutton", name="mean of mu")
            box.fill(str(mean))
            with lab.page.expect_console_message(lambda message: message.text == "busy"):
                box.press("Enter")
        expect(stage).to_have_attribute("aria-busy", "false", timeout=120_000)
        return stage.locator("canvas").evaluate_all(PICTURES)

    report.get_by_role("tab", name="Priors").click()
    pictures_for()
    stage.evaluate("""stage => new MutationObserver(() => console.log("busy"))
        .observe(stage, { attributeFilter: ["aria-busy"] })""")
    plot = stage.locator(".sm-plot").element_handle()
    first = pictures_for(1)
    stage.get_by_role("button", name="your own fit").click()  # Hidden, until the next picture.
    moved = pictures_for(12)
    assert plot.evaluate("plot => plot.isConnected") and moved != first
    stage.locator(".bk-tool-icon-reset").click()
    lab.page.wait_for_timeout(300)
    after_reset = pictures_for()

    report.get_by_role("tab", name="Checks").click()
    with lab.page.expect_console_message(lambda message: message.text == "busy"):
        report.get_by_role("tab", name="Priors").click()
    afresh = pictures_for()
    assert not plot.evaluate("plot => plot.isConnected")
    assert [moved == afresh, after_reset == afresh] == [True, True]
    assert lab.errors == []
