"""Writes the cells that make a changed fit, so that the notebook still runs from the top."""

import re
from collections.abc import Mapping
from typing import Any

from stanmagic.checked_model import CheckedModel
from stanmagic.command import Command, MagicCall, PythonCall
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord

_UNNAMED = "Give the fit a name, as in fit = ..., run its cell, and try this again."


def cells_for(
    fit: FitRecord, model: CheckedModel, options: Mapping[str, Any], suffix: str
) -> list[str]:
    """Return a cell that fits again with other options, after a cell for `model` if it is new.

    The new fit and model are named after the old ones, with `suffix` added.
    """
    command = _command(fit, {key: value for key, value in options.items() if key != "inits"})
    is_new_model = model.program.code != fit.model.program.code
    name = _fit_name(command)
    # A cure for a program that imputes is written in our rewrite of it.
    is_ours = fit.data.encoder.formula or (
        fit.data.encoder.gaps and not model.program.before_imputing
    )
    # Starting values are draws of the fit, and too many to write out.
    if "inits" in options or (is_new_model and is_ours and name):
        if not name:
            raise StanError(_UNNAMED)
        return [_fitting_cell(PythonCall.from_source(f"{name}.mend()", name), suffix)]
    if not is_new_model:
        return [_fitting_cell(command, suffix)]
    if not command.model:
        raise StanError(_UNNAMED)
    model_name = _renamed(command.model, "model", suffix)
    model_cell = _stan_cell if isinstance(command, MagicCall) else _python_cell
    return [model_cell(model_name, model), _fitting_cell(command.with_model(model_name), suffix)]


def formula_cell(fit: FitRecord, priors: Mapping[str, str], suffix: str) -> str:
    """Return a cell that fits the formula again with these priors."""
    command = _command(fit, {})
    if isinstance(command, MagicCall) and command.magic == "%stan_glm":
        flags = [f"--prior {_as_word(term)}={prior}" for term, prior in priors.items()]
        return _fitting_cell(command.with_words(*flags), suffix)
    if isinstance(command, PythonCall) and command.function == "glm":
        return _fitting_cell(_command(fit, {"priors": fit.priors | dict(priors)}), suffix)
    listed = ", ".join(f"{term} ~ {prior}" for term, prior in priors.items())
    raise StanError(f"Add these priors to the line that has the formula: {listed}.")


def _as_word(term: str) -> str:
    if re.fullmatch(r"[\w\[\]:]+", term):
        return term
    quote = next((mark for mark in "\"'`" if mark not in term), "")
    if not quote or not term.isprintable():
        raise StanError(f"{term!r} cannot be written on a magic's line. Use stanmagic.glm.")
    return quote + term + quote


def _command(fit: FitRecord, options: Mapping[str, Any]) -> Command:
    """Return the fit's command with these options, and the seed that repeats what was just seen."""
    command = fit.run.origin.command_with({**options, "seed": fit.seed})
    if command is None:
        raise StanError(_UNNAMED)
    return command


def _fit_name(command: Command) -> str:
    return command.names[-1] if command.names else ""


def _renamed(name: str, default: str, suffix: str) -> str:
    is_plain = name.isidentifier() and not name.startswith("_")
    return f"{name if is_plain else default}_{suffix}"


def _fitting_cell(command: Command, suffix: str) -> str:
    name = _renamed(_fit_name(command), "fit", suffix)
    line = str(command.assigned_to(name))
    return (
        line if isinstance(command, MagicCall) else f"{line}\n{name}"
    )  # A magic shows its result.


def _stan_cell(name: str, model: CheckedModel) -> str:
    threads = " --threads" if model.threads else ""
    return f"%%stan {name}{threads}\n{model.code.strip()}"


def _python_cell(name: str, model: CheckedModel) -> str:
    text = model.code.strip().replace("\\", "\\\\").replace('"""', r"\"\"\"")
    threads = ", threads=True" if model.threads else ""
    return f'import stanmagic\n\n{name} = stanmagic.Model("""\n{text}\n"""{threads})'
