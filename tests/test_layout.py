"""A name in the source means one thing, and tables that belong together stay in step."""

import ast
from collections import Counter
from pathlib import Path
from typing import get_args

import stanmagic
from stanmagic.diagnostics.verdicts import FindingKind
from stanmagic.lang.distributions import distribution
from stanmagic.plots.findings import DISPLAYS
from stanmagic.stats.prior_families import PRIOR_FAMILIES

MODULES = [path for path in Path(stanmagic.__file__).parent.rglob("*.py") if path.stem[0] != "_"]


def repeated(names):
    return sorted(name for name, count in Counter(names).items() if count > 1)


def test_no_two_modules_share_a_name():
    assert len(MODULES) > 100 and repeated(path.stem for path in MODULES) == []


def test_no_two_classes_share_a_name():
    nodes = (node for path in MODULES for node in ast.walk(ast.parse(path.read_bytes())))
    assert repeated(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef)) == []


def test_no_folder_or_module_hides_a_public_function():
    """Importing stanmagic/report.py would put that module in the place of stanmagic.report()."""
    beside = {path.stem for path in Path(stanmagic.__file__).parent.iterdir()}
    assert beside & set(stanmagic.__all__) == {"plots"}


def test_every_kind_of_finding_has_a_plot():
    assert set(DISPLAYS) == set(get_args(FindingKind))


def test_every_judged_prior_can_be_widened_unless_the_manual_says_otherwise():
    without = {name for name, family in PRIOR_FAMILIES.items() if not family.widening}
    assert {name for name in without if distribution(name).scale is None} == {
        "chi_square",
        "uniform",
    }
