"""Runs the benchmarks: all of them, or those named. Use a machine that is otherwise idle."""

import os
import sys
from importlib import import_module

NAMES = [
    "binding",
    "long_tables",
    "building",
    "edit_loop",
    "building_ahead",
    "sliders",
    "gradient",
    "large_fit",
    "report",
    "editor",
    "course",
    "calibration",
    "findings",
    "trouble",
    "calibrated_warmup",
    "prior_check",
    "answers",
    "after_fit",
    "gaps",
    "against_brms",
    "brms_programs",
    "families",
    "formulas",
    "large_formula",
    "new_program",
]

if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every import would be timed as a first.
    for name in sys.argv[1:] or NAMES:
        module = import_module(name)
        print(f"\n{name}: {(module.__doc__ or '').splitlines()[0]}", flush=True)
        module.main()
