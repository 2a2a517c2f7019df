"""A background run in JupyterLab: its traces, a kernel that stays free, and then its report."""

import nbformat
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.once


def test_progress_becomes_the_report_while_other_cells_run(lab, model, program, calm):
    model("troubles").build()
    slow = f"slow = %stan_sample m {calm | {'delay': 3000}} --iter-sampling 1000000 --background"
    quick = f"quick = %stan_sample m {calm} --seed 1 --background"
    cells = ["%load_ext stanmagic", "%%stan m\n" + program("troubles"), slow, quick, "print(6 * 7)"]
    name = lab.write(*cells, "")
    lab.open(name).run_all()
    expect(lab.cell(4).locator(".jp-OutputArea")).to_have_text("42")
    progress = lab.cell(2).locator(".stanmagic-progress")
    traces = progress.get_by_role("img", name="Trace of ")
    expect(traces).to_have_count(4, timeout=120_000)  # The log density, and the three worst.
    expect(traces.first).to_be_visible()
    expect(progress).to_contain_text("R-hat so far")

    report = lab.cell(3).locator(".stanmagic-widget")
    expect(report).to_contain_text("No sign of sampling trouble", timeout=120_000)
    report.get_by_role("tab", name="Posterior").click()
    report.get_by_role("button", name="Remove mu").click()  # Only the kernel can draw this.
    expect(report.locator(".bk-Figure").first).to_be_visible()
    expect(lab.cell(3).locator(".stanmagic-progress")).to_have_count(0)

    lab.cell(5).locator(".cm-content").click()
    lab.page.keyboard.insert_text("slow.cancel()\nslow.so_far()")
    lab.command("notebook:run-cell")
    expect(lab.cell(2)).to_contain_text("This run was cancelled before it finished")
    expect(lab.cell(5).locator(".stanmagic-widget")).to_contain_text("This run is unfinished")
    lab.command("docmanager:save")
    saved = nbformat.read(lab.server.root / name, 4).cells
    assert "No sign of sampling trouble" in str(saved[3].outputs)
    assert "image/svg+xml" in str(saved[3].outputs) and lab.errors == []
