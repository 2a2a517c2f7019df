"""Stan in a notebook: from a model cell and a dataframe to a checked posterior."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from stanmagic import presentation
from stanmagic.errors import CompileError, DataError, SamplingError, StanError, ToolchainError
from stanmagic.presenter import NotebookPresenter

if TYPE_CHECKING:
    from stanmagic import plots
    from stanmagic.calibrate import Calibration, sbc
    from stanmagic.calibration.result import compare_calibrations
    from stanmagic.criticism.comparison import compare
    from stanmagic.data import BoundData, hierarchical_data
    from stanmagic.diagnostics.checks import check
    from stanmagic.diagnostics.verdicts import Checks, parse_warning_code
    from stanmagic.fit import Fit, load
    from stanmagic.model import Model
    from stanmagic.plots.side_by_side import compare_posteriors
    from stanmagic.priors.from_interval import prior_between
    from stanmagic.regression import glm
    from stanmagic.reports.fit_report import report
    from stanmagic.reports.playground import playground
    from stanmagic.runs import Run, last_run

__version__ = "0.2.0"

# Imported on first use, so that %load_ext does not wait for NumPy, pandas and xarray.
_HOMES = {
    "BoundData": "data",
    "Calibration": "calibrate",
    "Checks": "diagnostics.verdicts",
    "Fit": "fit",
    "Model": "model",
    "Run": "runs",
    "check": "diagnostics.checks",
    "compare": "criticism.comparison",
    "compare_calibrations": "calibration.result",
    "compare_posteriors": "plots.side_by_side",
    "glm": "regression",
    "hierarchical_data": "data",
    "last_run": "runs",
    "load": "fit",
    "parse_warning_code": "diagnostics.verdicts",
    "playground": "reports.playground",
    "prior_between": "priors.from_interval",
    "report": "reports.fit_report",
    "sbc": "calibrate",
}
__all__ = [
    "BoundData",
    "Calibration",
    "Checks",
    "CompileError",
    "DataError",
    "Fit",
    "Model",
    "Run",
    "SamplingError",
    "StanError",
    "ToolchainError",
    "check",
    "compare",
    "compare_calibrations",
    "compare_posteriors",
    "glm",
    "hierarchical_data",
    "last_run",
    "load",
    "parse_warning_code",
    "playground",
    "plots",
    "prior_between",
    "report",
    "sbc",
]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("stanmagic.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'stanmagic' has no attribute {name!r}")
    return getattr(import_module(f"stanmagic.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    from stanmagic.notebook.magics import register

    register(shell)


presentation.install(NotebookPresenter())

if "ipykernel" in sys.modules:
    # The Python functions show progress in a notebook too, with or without the magics.
    import_module("stanmagic.notebook.cell_progress").use_in_notebooks()
