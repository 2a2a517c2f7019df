"""The editor in a real JupyterLab: the wait for an underline, and what a page downloads.

Run with `uv run python benchmarks/editor.py`. The wait is timed in the page, from the key to the
underline, with the mistake on the last statement of a 200-line program.
"""

import runpy
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parent.parent
RUNS = 15
TIME_UNDERLINE = """() => {
    window.waits = [];
    let pressed;
    document.addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
    new MutationObserver(() => {
        if (pressed === undefined || !document.querySelector(".cm-lintRange-error")) return;
        waits.push((performance.now() - pressed) / 1000);
        pressed = undefined;
    }).observe(document.body, { childList: true, subtree: true });
}"""


def program(declaration):
    groups = range(48)
    lines = [
        *("data {", "  int N;", "  vector[N] x;", f"  {declaration}", "}", "parameters {"),
        *(f"  real a{n};\n  real<lower=0> s{n};" for n in groups),
        "} model {",
        *(f"  s{n} ~ exponential(1);\n  y ~ normal(a{n} * x, s{n});" for n in groups),
        "}",
    ]
    text = "\n".join(lines)
    assert len(text.splitlines()) == 200
    return text


def waits(lab, declaration):
    """Seconds from each key that misspells a name to the red underline."""
    page = lab.open(lab.write(f"%%stan m\n{program(declaration)}")).page
    lab.wait_for_kernel()
    page.locator(".stanmagic-editor .cm-content").focus()
    for key in ("Control+End", "ArrowLeft", "ArrowLeft", "ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    page.evaluate(TIME_UNDERLINE)
    found = []
    for _ in range(RUNS + 1):
        page.evaluate("waits.length = 0")
        page.keyboard.press("q")
        found.append(page.wait_for_function("waits[0]").json_value())
        page.keyboard.press("Backspace")
        page.locator(".cm-lintRange-error").wait_for(state="detached")
    return found[1:]  # The first may have waited for the compiler to load.


def downloaded(lab, cell, ready):
    """Kilobytes of the extension's files, uncompressed, once `ready` is on the page."""
    ours = []
    lab.context.on("response", lambda got: "/extensions/stanmagic/" in got.url and ours.append(got))
    lab.open(lab.write(cell)).wait_for_kernel()
    lab.page.locator(ready).first.wait_for()
    return sum(int(response.headers["content-length"]) for response in ours) / 1000


def main():
    tools = runpy.run_path(str(ROOT / "tests/browser/conftest.py"))
    with tools["scratch_labs"]() as open_lab:

        def in_new_tab(measure, *arguments):
            lab = open_lab()
            try:
                return measure(lab, *arguments)
            finally:
                lab.close()

        for kind, declaration in (("current", "array[N] real y;"), ("old", "real y[N];")):
            found = in_new_tab(waits, declaration)
            print(
                f"Last key to underline, 200 lines of {kind} syntax: median {median(found):.2f} s, "
                f"worst {max(found):.2f} s of {RUNS} (target 0.5 s)"
            )
        size = in_new_tab(downloaded, "x = 1", ".cm-content")
        print(f"Downloaded by a notebook with no Stan: {size:.0f} kB (target 50 kB)")
        size = in_new_tab(downloaded, "%%stan m\nmodel { x; }", ".cm-lintRange-error")
        print(f"Downloaded by a notebook with Stan: {size:,.0f} kB")


if __name__ == "__main__":
    main()
