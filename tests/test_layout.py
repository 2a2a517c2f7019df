"""A name in the source means one thing, so a search for it finds one place."""

import ast
from collections import Counter
from pathlib import Path

import stanmagic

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
