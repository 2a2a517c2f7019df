"""Takes the pictures of the editor in docs/images, in a real JupyterLab.

Run with `uv run python scripts/screenshot_editor.py`.
"""

import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOOLS = runpy.run_path(str(ROOT / "tests/browser/conftest.py"))
OLD = """%%stan coin
data { int N; int<lower=0, upper=1> heads[N]; }
parameters { real<lower=0, upper=1> p; }
model { heads ~ bernoulli(p); }"""
NEW = """%%stan heights
data {
  int<lower=0> N;
  vector[N] y;  // in metres
}
parameters {
  real mu;
  real<lower=0> sigma;
}
model {
  mu ~ normal(1.7, 0.2);
  y ~ normal(mu, sigm);
}"""
SLIP = "y = normal(mu, sigma)"


def photograph(lab, name):
    lab.page.wait_for_timeout(500)
    top, bottom = lab.cell(0).bounding_box(), lab.cell(1).bounding_box()
    clip = top | {"height": bottom["y"] + bottom["height"] - top["y"] + 60}
    lab.page.screenshot(path=ROOT / "docs/images" / name, clip=clip)


def show_mistake(lab):
    lab.page.get_by_role("button", name="Upgrade this cell").wait_for()
    lab.page.locator(".cm-lintRange-error").hover()
    lab.page.locator(".cm-diagnostic").wait_for()
    photograph(lab, "editor.png")


def show_quick_fix(lab):
    lab.open(lab.write("%load_ext stanmagic", NEW.replace("y ~ normal(mu, sigm)", SLIP)))
    lab.page.locator(".cm-lintRange-error").first.hover()
    lab.page.locator(".cm-diagnosticAction").wait_for()
    photograph(lab, "quick-fix.png")


def show_completion(lab):
    lab.use_dark_theme()
    lab.cell(1).locator(".cm-line", has_text="sigm)").click()
    for key in ("ArrowLeft", "ArrowLeft", "a", "End"):
        lab.page.keyboard.press(key)
    lab.page.keyboard.type("\nsigma ~ ga")
    lab.page.keyboard.press("Tab")
    lab.page.locator(".stanmagic-signature").wait_for()
    photograph(lab, "editor-dark.png")


def main():
    size = {"viewport": {"width": 1200, "height": 800}, "device_scale_factor": 1.5}
    with TOOLS["scratch_labs"]() as open_lab:
        lab = open_lab(**size)
        show_quick_fix(lab)
        lab.open(lab.write(OLD, NEW))
        show_mistake(lab)
        show_completion(lab)
        lab.close()


if __name__ == "__main__":
    main()
