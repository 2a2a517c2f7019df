"""Every notebook of the course runs as shipped, and shows what its text says that it will."""

import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

COURSE = Path(__file__).parent.parent / "example_notebooks"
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
def test_a_notebook_runs_from_top_to_bottom(path, tmp_path):
    command = ["nbconvert", "--to", "notebook", "--execute", "--output-dir", tmp_path, path]
    subprocess.run([sys.executable, "-m", *command], check=True)
    cells = nbformat.read(tmp_path / path.name, 4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    assert [words for words in EXPECTED[path.name[:2]] if words not in str(outputs)] == []
    assert "## Exercises" in cells[-1].source
