"""The equations and the diagram: below a model's cell, in the report, and with no network."""

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

pytestmark = pytest.mark.once
LEVEL, UNSTYLED = "θj ∼ Normal(μ, τ)", "θ_j ∼ Normal(μ, τ)"


def test_they_are_folded_under_the_cell_and_a_node_can_be_chosen(lab, model, schools, tmp_path):
    cells = [f"%load_ext stanmagic\ndata = {schools}", f"%%stan m\n{model('groups_centred').code}"]
    fitting = "fit = %stan_sample m data --seed 1\nfit.report().save('page.html');"
    name = lab.write(*cells, fitting, "fit.diagram()")
    lab.open(name).run_all()
    below, report = lab.cell(1).locator(".jp-OutputArea"), lab.cell(2)
    for title, shown in [
        ("Equations", below.get_by_text(UNSTYLED)),
        ("Diagram", below.locator("img")),
    ]:
        expect(shown).to_be_hidden()
        below.get_by_text(title, exact=True).click()
        expect(shown).to_be_visible()
    expect(lab.cell(3).get_by_alt_text("The model's diagram")).to_be_visible()

    report.get_by_role("tab", name="Model").click()
    report.get_by_role("button", name="theta", exact=True).press("Enter")
    card = report.locator("[data-about]:visible")
    for words in (LEVEL, "15  theta ~ normal(mu, tau)", "theta[8]"):
        expect(card).to_contain_text(words, use_inner_text=True)
    card.get_by_role("button", name="Plot the draws").click()
    expect(report.get_by_role("tabpanel")).to_contain_text("Showing theta[1], theta[2]")
    lab.command("docmanager:save")
    notebook = nbformat.read(lab.server.root / name, 4)
    assert (lab.errors, lab.blocked) == ([], [])

    lab.page.set_viewport_size({"width": 500, "height": 900})
    lab.page.goto((lab.server.root / "page.html").as_uri())
    lab.page.get_by_role("tab", name="Model").click()
    lab.page.get_by_role("button", name="tau", exact=True).click()
    card = lab.page.locator("[data-about]:visible")
    expect(card).to_contain_text("τ ∼ Normal+(0, 5)", use_inner_text=True)
    expect(lab.page.get_by_role("button", name="Plot the draws")).to_be_hidden()
    assert lab.page.evaluate("document.documentElement.scrollWidth") <= 500 and not lab.blocked

    exported = tmp_path / "exported.html"
    page, _ = HTMLExporter(sanitize_html=True).from_notebook_node(notebook)
    exported.write_text(page, encoding="utf-8")
    lab.page.goto(exported.as_uri())
    expect(lab.page.get_by_text(UNSTYLED)).to_be_visible()
    expect(lab.page.locator(".jp-Cell").nth(1).locator("img")).to_be_visible()
