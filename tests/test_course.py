"""Every notebook of the course runs as shipped, shows what its text says, and survives slips."""

import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

COURSE = Path(__file__).parent.parent / "example_notebooks"
SLIPS = Path(__file__).parent / "course_slips.py"
HEALTHY = "No sign of sampling trouble"
EXPECTED = {
    "01": [HEALTHY, "mu[Gentoo]", "heavier than Adelies"],
    "02": ["NUTS", "Widths only: b is 0.1,", "The default: b is 0.1,"],
    "03": [HEALTHY, "b[sex[male]]", "Predicted y", "not sensitive to the prior"],
    "04": [HEALTHY, "batch_mean[mon/1]"],
    "05": ["Do not trust", "first_try.mend()", "tau * theta_raw", HEALTHY],
    "06": [HEALTHY, "too little to matter", "predicts row 41", "Pareto k by row"],
    "07": ["Do not trust", "changes tau most"],
    "08": ["Miscalibrated. The posterior is too low for rate", "No sign of miscalibration"],
    "09": [HEALTHY, "female to male", "Males were on average 0.67 kg heavier", "We fitted the"],
    "10": [HEALTHY, "sun_imputed[1973-05-05]", "Forecast of log_ozone", "over 100 ppb"],
}
FIRST, *LATER = sorted(COURSE.glob("*.ipynb"))
NOTEBOOKS = [FIRST, *(pytest.param(path, marks=pytest.mark.once) for path in LATER)]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_from_top_to_bottom(path):
    notebook = nbformat.read(path, 4)
    # Slips are tried in the same kernel, where the course's data and fits are.
    notebook.cells.append(nbformat.v4.new_code_cell(f'%run -i "{SLIPS}" "{path}"'))
    command = [
        sys.executable,
        "-m",
        "nbconvert",
        "--to=notebook",
        "--execute",
        "--stdin",
        "--stdout",
    ]
    text = nbformat.writes(notebook).encode()
    executed = subprocess.run(command, input=text, stdout=subprocess.PIPE, cwd=COURSE, check=True)
    *cells, slips = nbformat.reads(executed.stdout.decode(), 4).cells
    assert slips.outputs[-1].text.endswith(" slips, none mishandled\n"), slips.outputs
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    assert [words for words in EXPECTED[path.name[:2]] if words not in str(outputs)] == []
    assert "## Exercises" in cells[-1].source
