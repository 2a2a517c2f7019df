"""Cells that make a changed fit, written so that the notebook still runs from the top."""

import ast
import re
from collections.abc import Mapping
from typing import Any

from stanmagic.checked_model import CheckedModel
from stanmagic.diagnostics.rerun import rerun_line
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord

_LINE = re.compile(r"(?:([^=(%]+?) = )*(.*)", re.DOTALL)
_SAMPLE = re.compile(r"%stan_sample (\w+)(?= |$)")
_UNNAMED = "Give the fit a name, as in fit = ..., run its cell, and try this again."


def cells_for(
    fit: FitRecord, model: CheckedModel, options: Mapping[str, Any], suffix: str
) -> list[str]:
    """The fit's own line with other options, after a cell for `model` if that is another."""
    name, call = _parts(fit, {key: value for key, value in options.items() if key != "inits"})
    target = _renamed(name, "fit", suffix)
    if "inits" in options:  # They are draws of the fit, and too many to write out.
        if not name:
            raise StanError(_UNNAMED)
        return [_assignment(target, f"{name}.mend()")]
    if model.program.code == fit.model.program.code:
        return [_assignment(target, call)]
    if fit.data.encoder.formula and name:
        return [_assignment(target, f"{name}.mend()")]
    if magic := _SAMPLE.match(call):
        new = _renamed(magic[1], "model", suffix)
        call = f"%stan_sample {new}{call[magic.end() :]}"
        return [_stan_cell(new, model), _assignment(target, call)]
    node = None if call.startswith("%") else ast.parse(call, mode="eval").body
    if not isinstance(node, ast.Call) or getattr(node.func, "attr", "") != "sample":
        raise StanError(_UNNAMED)
    assert isinstance(node.func, ast.Attribute)
    new = _renamed(ast.unparse(node.func.value), "model", suffix)
    node.func.value = ast.Name(new)
    return [_python_cell(new, model), _assignment(target, ast.unparse(node))]


def formula_cell(fit: FitRecord, priors: Mapping[str, str], suffix: str) -> str:
    """The formula's own line, with these priors."""
    name, call = _parts(fit, {})
    if call.startswith("%stan_glm"):
        call += "".join(f" --prior {_as_word(key)}={prior}" for key, prior in priors.items())
    elif re.match(r"[\w.]*\bglm\(", call):
        call = _parts(fit, {"priors": fit.priors | dict(priors)})[1]
    else:
        listed = ", ".join(f"{key} ~ {prior}" for key, prior in priors.items())
        raise StanError(f"Add these priors to the line that has the formula: {listed}.")
    return _assignment(_renamed(name, "fit", suffix), call)


def _as_word(term: str) -> str:
    if re.fullmatch(r"[\w\[\]:]+", term):
        return term
    quote = next((each for each in "\"'`" if each not in term), "")
    if not quote or not term.isprintable():
        raise StanError(f"{term!r} cannot be written on a magic's line. Use stanmagic.glm.")
    return quote + term + quote


def _parts(fit: FitRecord, options: Mapping[str, Any]) -> tuple[str, str]:
    """The fit's name, if it has one, and the call. Its seed repeats what was just seen."""
    line = _LINE.fullmatch(rerun_line(fit.samples, {**options, "seed": fit.seed}))
    assert line
    return line[1] or "", line[2]


def _renamed(name: str, otherwise: str, suffix: str) -> str:
    is_plain = name.isidentifier() and not name.startswith("_")
    return f"{name if is_plain else otherwise}_{suffix}"


def _assignment(name: str, call: str) -> str:
    """A magic shows its result by itself."""
    return f"{name} = {call}" + f"\n{name}" * (not call.startswith("%"))


def _stan_cell(name: str, model: CheckedModel) -> str:
    return f"%%stan {name}{' --threads' * model.threads}\n{model.code.strip()}"


def _python_cell(name: str, model: CheckedModel) -> str:
    text = model.code.strip().replace("\\", "\\\\").replace('"""', r"\"\"\"")
    threads = ", threads=True" * model.threads
    return f'import stanmagic\n\n{name} = stanmagic.Model("""\n{text}\n"""{threads})'
