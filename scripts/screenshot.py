"""Takes the pictures of the report in docs/images, in a real JupyterLab.

Run with `uv run python scripts/screenshot.py`.
"""

import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOOLS = runpy.run_path(str(ROOT / "tests/browser/conftest.py"))
# The eight schools of Rubin (1981), in the centred form that makes a funnel.
CELLS = [
    """%load_ext stanmagic
import pandas as pd

df = pd.DataFrame({
    "school": list("ABCDEFGH"),
    "y": [28, 8, -3, 7, -1, 1, 18, 12],
    "se": [15, 10, 16, 11, 9, 11, 10, 18],
})""",
    """%%stan schools
data { int N, J; array[N] int<lower=1, upper=J> school; vector[N] y, se; }
parameters { real mu; real<lower=0> tau; vector[J] theta; }
model {
  mu ~ normal(0, 5);  tau ~ normal(0, 5);
  theta ~ normal(mu, tau);
  y ~ normal(theta[school], se);
}""",
    "fit = %stan_sample schools df --seed 4",
]


def photograph(lab, name, first_cell, last_cell=2):
    """From a cell down to the end of the report."""
    lab.page.locator(".sm-stage[aria-busy=true]").wait_for(state="detached", timeout=120_000)
    lab.page.mouse.move(0, 0)
    lab.page.wait_for_timeout(1000)
    top, bottom = lab.cell(first_cell).bounding_box(), lab.cell(last_cell).bounding_box()
    clip = top | {"height": bottom["y"] + bottom["height"] - top["y"]}
    lab.page.screenshot(path=ROOT / "docs/images" / name, clip=clip)


def main():
    with TOOLS["scratch_labs"]() as open_lab:
        size = {"viewport": {"width": 1340, "height": 2200}, "device_scale_factor": 1.5}
        lab = open_lab(**size)
        lab.open(lab.write(*CELLS, "")).run_all()
        report = lab.page.locator(".stanmagic-widget")
        report.wait_for()
        photograph(lab, "report-checks.png", first_cell=2)
        report.get_by_role("tab", name="Pairs").click()
        while report.locator(".sm-chip").count() > 4:
            report.locator(".sm-chip").last.click()
        photograph(lab, "report.png", first_cell=1)
        lab.use_dark_theme()
        report.get_by_role("tab", name="Trace").click()
        photograph(lab, "report-dark.png", first_cell=2)
        lab.use_dark_theme(False)
        lab.close()
        lab = open_lab(**size)
        lab.open(lab.write(*CELLS[:2], f"{CELLS[2]} --quiet", "fit.mend(quiet=True)", "")).run_all()
        report = lab.page.locator(".stanmagic-widget")
        report.get_by_role("tab", name="Priors").click()
        box = report.get_by_role("spinbutton", name="sd of mu")
        box.fill("2")
        box.blur()
        report.get_by_role("button", name="your own fit").wait_for()
        photograph(lab, "priors.png", first_cell=3, last_cell=3)
        lab.close()
        lab = open_lab(**size)
        lab.open(lab.write(*CELLS, "")).run_all()
        lab.page.get_by_role("tab", name="Model").click()
        lab.page.get_by_role("button", name="tau", exact=True).click()
        top, bottom = (lab.page.locator(s).bounding_box() for s in (".sm-tabs", ".sm-diagram"))
        clip = top | {"height": bottom["y"] + bottom["height"] - top["y"]}
        lab.page.screenshot(path=ROOT / "docs/images/model.png", clip=clip)
        lab.close()


if __name__ == "__main__":
    main()
