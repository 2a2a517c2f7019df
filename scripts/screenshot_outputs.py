"""Takes each picture that comes straight after a cell in the manual, in a real JupyterLab.

Run with `uv run python scripts/screenshot_outputs.py [PAGE ...]`, such as docs/walk-through.md.
"""

import runpy
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
TOOLS = runpy.run_path(str(ROOT / "tests/browser/conftest.py"))
MANUAL = runpy.run_path(str(ROOT / "tests/test_manual.py"))


def photograph(page: Path, open_lab: Any) -> None:
    cells = [snippet for snippet in MANUAL["snippets_of"](page) if snippet.is_cell]
    pictured = [index for index, cell in enumerate(cells) if cell.picture]
    if not pictured:
        return
    lab = open_lab(viewport={"width": 1340, "height": 6000}, device_scale_factor=1.5)
    lab.open(lab.write(*(cell.code for cell in cells[: pictured[-1] + 1]), "")).run_all()
    lab.wait_for_kernel()
    lab.page.mouse.move(0, 0)
    lab.page.wait_for_timeout(4000)
    for index in pictured:
        output = lab.cell(index).locator(".jp-OutputArea")
        output.screenshot(path=page.parent / cells[index].picture)
    lab.close()


def main() -> None:
    with TOOLS["scratch_labs"]() as open_lab:
        for page in map(Path, sys.argv[1:] or MANUAL["PAGES"]):
            photograph(page, open_lab)


if __name__ == "__main__":
    main()
