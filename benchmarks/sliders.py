"""From letting go of a prior's slider to the new picture, beside editing the cell and rerunning.

Both are timed in the page, for eight schools.
"""

import runpy
from pathlib import Path
from statistics import median

from building_ahead import TIME_VERDICT
from edit_loop import DATA, OUR_FIT, cell

ROOT = Path(__file__).parent.parent
MOVE = """async (slider, step) => {
    const stage = document.querySelector(".sm-stage");
    const isBusy = async (wanted) => {
        while (stage.ariaBusy !== wanted) await new Promise(requestAnimationFrame);
    };
    slider.value = step;
    const started = performance.now();
    for (const name of ["input", "change"]) slider.dispatchEvent(new Event(name));
    await isBusy("true");
    await isBusy("false");
    return (performance.now() - started) / 1000;
}"""


def main():
    tools = runpy.run_path(str(ROOT / "tests/browser/conftest.py"))
    with tools["scratch_labs"]() as open_lab:
        lab = open_lab()
        page = lab.page
        lab.open(lab.write(f"%load_ext stanmagic\n{DATA}", cell("z", 10), OUR_FIT, "")).run_all()
        page.get_by_role("tab", name="Priors").click()
        page.locator(".sm-stage[aria-busy=false]").wait_for(timeout=120_000)
        slider = page.get_by_role("slider", name="sd of mu")
        moves = [slider.evaluate(MOVE, step) for step in range(60, 130, 8)]
        lab.command("notebook:clear-all-cell-outputs")
        lab.cell(1).locator(".cm-content").click()
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.insert_text(cell("z", 3))
        page.evaluate(TIME_VERDICT)
        page.keyboard.press("Shift+Enter")
        page.keyboard.press("Shift+Enter")
        rerun = page.wait_for_function("waited").json_value()
        lab.close()
    print(
        f"A slider to its picture: median {median(moves):.2f} s, worst {max(moves):.2f} s of "
        f"{len(moves)}; {median(moves) / rerun:.2f}x rerunning both cells as far as the verdict"
    )


if __name__ == "__main__":
    main()
