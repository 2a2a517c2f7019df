"""Finds the models of a notebook without running it, so that they can be built ahead."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from stanmagic.errors import StanError
from stanmagic.model import Model
from stanmagic.notebook import arguments, words

_CELL = re.compile(r"(\s*)%%stan(?!\w)(.*)\n((?s:.*))")
_FILE_LINE = re.compile(r"^\s*%stanf\s(.*)", re.M)
_FORMULA_LINE = re.compile(r"^\s*(?:\w+\s*=\s*)?%stan_glm\s(.*)", re.M)
_WRITEFILE = re.compile(r"\s*%%(?:writefile|file) +(.+\.stan)\s*?\n((?s:.*))")


def models_in(path: Path) -> Iterator[tuple[str, Callable[[], Model]]]:
    """Yield a label for each model, and a function that reads it, which may raise its own error."""
    if path.suffix != ".ipynb":
        yield str(path), partial(Model.from_file, path)
        return
    cells = _code_cells(path)
    files = {match[1]: match[2] for text in cells.values() if (match := _WRITEFILE.match(text))}
    for number, text in cells.items():
        label = f"{path}, cell {number}"
        if cell := _CELL.match(text):
            yield label, partial(_from_cell, path.parent, cell)
        for line in _FILE_LINE.findall(text):
            yield label, partial(_from_file_line, path.parent, line, files)
        for line in _FORMULA_LINE.findall(text.replace("\\\n", " ")):
            yield label, partial(_from_formula_line, line)


def _code_cells(path: Path) -> dict[int, str]:
    try:
        cells = enumerate(json.loads(path.read_bytes())["cells"], 1)
        return {n: "".join(cell["source"]) for n, cell in cells if cell["cell_type"] == "code"}
    except OSError as error:
        raise StanError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise StanError(f"{path} is not a Jupyter notebook, or is damaged.") from None


def _from_cell(folder: Path, cell: re.Match[str]) -> Model:
    _, options = _line(folder, cell[2])
    return Model(cell[3], first_line=cell[1].count("\n") + 2, **options)


def _from_file_line(folder: Path, line: str, files: dict[str, str]) -> Model:
    """Return the model of a %stanf line. `files` are those that the notebook's cells write."""
    names, options = _line(folder, line)
    name = words.unquoted(names[0]) if names else ""
    if name in files:
        return Model(files[name], **options)
    return Model.from_file(folder / name, **options)


def _from_formula_line(line: str) -> Model:
    from stanmagic.regression import model_without_data

    formula, rest = words.before_options(line)
    # The notebook has not run, so its variables are left as words.
    known = {n: "text" if kind == "value" else kind for n, kind in arguments.GLM_OPTIONS.items()}
    options = arguments.parse(rest, known, {}).options
    priors = arguments.priors(options.get("prior", ()))
    family, link = options.get("family", "gaussian"), options.get("link")
    return model_without_data(words.unquoted(formula), family, priors, link)


def _line(folder: Path, line: str) -> tuple[list[str], dict[str, Any]]:
    parsed = arguments.parse(line, arguments.MODEL_OPTIONS, {})
    paths = [folder / path for path in [*parsed.options.get("include_paths", []), "."]]
    return parsed.words, {"include_paths": paths, "threads": parsed.options.get("threads", False)}
