"""From Shift+Enter to the verdict, five seconds after an edit, with and without building ahead.

Run with `uv run python benchmarks/run.py building_ahead`. Each edit gives eight schools a name that
no cache has seen. The wait is timed in the page, from the first Shift+Enter, on the `%%stan` cell.
"""

import runpy
import secrets
from pathlib import Path
from statistics import median

from edit_loop import DATA, OUR_FIT, cell

ROOT = Path(__file__).parent.parent
ROUNDS = 3
PAUSE_MS = 5000
SET_BUILD_AHEAD = """async (value) => {
    const tokens = [...jupyterapp.pluginRegistry._services.keys()];
    const token = tokens.find(({ name }) => name.endsWith(":ISettingRegistry"));
    const registry = await jupyterapp.resolveRequiredService(token);
    await registry.set("stanmagic:editor", "buildAhead", value);
}"""
TIME_VERDICT = """() => {
    window.waited = undefined;
    let pressed;
    const note = (event) => (pressed ??= event.timeStamp);
    window.addEventListener("keydown", note, { capture: true, once: true });
    const observer = new MutationObserver(() => {
        const reports = [...document.querySelectorAll(".stanmagic")];
        if (!reports.some((node) => node.textContent.includes("R-hat"))) return;
        window.waited = (performance.now() - pressed) / 1000;
        observer.disconnect();
    });
    observer.observe(document.body, { childList: true, subtree: true });
}"""


def wait_after_edit(lab, builds_ahead):
    page = lab.page
    page.evaluate(SET_BUILD_AHEAD, builds_ahead)
    lab.command("notebook:clear-all-cell-outputs")
    lab.cell(1).locator(".cm-content").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(cell(f"z_{secrets.token_hex(4)}", 10))
    page.wait_for_timeout(PAUSE_MS)
    page.evaluate(TIME_VERDICT)
    page.keyboard.press("Shift+Enter")
    page.keyboard.press("Shift+Enter")
    seconds = page.wait_for_function("waited", timeout=300_000).json_value()
    lab.wait_for_kernel()
    return seconds


def main():
    tools = runpy.run_path(str(ROOT / "tests/browser/conftest.py"))
    with tools["scratch_labs"]() as open_lab:
        lab = open_lab()
        lab.open(lab.write(f"%load_ext stanmagic\n{DATA}", cell("z", 10), OUR_FIT, "")).run_all()
        rounds = [[wait_after_edit(lab, each) for each in (True, False)] for _ in range(ROUNDS)]
        lab.close()
    on, off = map(median, zip(*rounds, strict=True))
    print(
        f"Shift+Enter to the verdict, median of {ROUNDS}: {on:.2f} s building ahead, "
        f"{off:.2f} s without; {off / on:.1f}x faster"
    )


if __name__ == "__main__":
    main()
