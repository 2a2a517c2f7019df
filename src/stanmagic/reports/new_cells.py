"""Writes the cells that make a changed fit, so that the notebook still runs from the top.

They repeat the user's own line if that would read the same data. If not, they take the data from
the fit itself, and if they cannot get at the fit, they are refused.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stanmagic.checked_model import CheckedModel
from stanmagic.command import Command, MagicCall, PythonCall, PythonCode
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.options import PRESETS
from stanmagic.reports.whereabouts import Holder, Whereabouts

_NAME_IT = (
    "Give the fit a name that nothing else takes, as in first_fit = ..., or fits[name] = ... in a "
    "loop. Then run its cell, and try this again."
)


@dataclass(frozen=True)
class NewCells:
    fit_name: str  # What they call the new fit. Later cells for that name take their place.
    texts: list[str]
    note: str = ""


def tuned_cells(fit: FitRecord, model: CheckedModel, where: Whereabouts) -> NewCells:
    """Return a cell for `model`, and a cell that fits it to the fit's data."""
    if command := _own_line(fit, where, {}, is_new_model=True):
        return _with_model(command, model, _fit_name(command), "tuned")
    holder = _holder(where)
    options = {name: getattr(fit.settings, name) for name in fit.run.origin.options or {}}
    options |= _against_config(fit, where) | {"seed": fit.seed}
    if fit.settings.inits is not None:
        options["inits"] = PythonCode(f"{holder}.settings.inits")
    if fit.omit:
        options["omit"] = PythonCode(f"{holder}.omit")
    model_name = fit.run.origin.command.model if fit.run.origin.command else ""
    model_name = model_name if model_name.isidentifier() else "model"
    line: Command = PythonCall.from_source(f"{model_name}.sample({holder}.data)")
    if where.has_magics and not fit.omit:  # Its flag takes names, and no expression.
        line = MagicCall((), "%stan_sample", (model_name, f"{holder}.data"))
    return _with_model(line.with_options(options), model, *_name_and_suffix(holder, "tuned"))


def require_reachable(fit: FitRecord, where: Whereabouts) -> None:
    """Raise if no new cell could get at the fit's data."""
    if not _own_line(fit, where, {}, is_new_model=True) and not _own_line(fit, where, {}):
        _holder(where)


def mended_cells(
    fit: FitRecord, model: CheckedModel, options: Mapping[str, Any], where: Whereabouts
) -> NewCells:
    """Return a cell that fits again with other options, after a cell for `model` if it is new."""
    is_new_model = model.program.code != fit.model.program.code
    # A cure for a program that imputes is written in our rewrite of it.
    is_ours = fit.data.encoder.formula or (
        fit.data.encoder.gaps and not model.program.before_imputing
    )
    # Starting values are draws of the fit, and too many to write out.
    can_be_written = "inits" not in options and not (is_new_model and is_ours)
    if can_be_written and (command := _own_line(fit, where, options, is_new_model)):
        if is_new_model:
            return _with_model(command, model, _fit_name(command), "mended")
        return _fitting_cell(command, _fit_name(command), "mended")
    holder = _holder(where)
    call = PythonCall.from_source(f"{holder}.mend()")
    return _fitting_cell(call, *_name_and_suffix(holder, "mended"))


def formula_cell(fit: FitRecord, priors: Mapping[str, str], where: Whereabouts) -> NewCells:
    """Return a cell that fits the formula again with these priors."""
    command = _own_line(fit, where, {})
    if isinstance(command, MagicCall) and command.magic == "%stan_glm":
        command = command.with_words(*_prior_flags(priors))
    elif isinstance(command, PythonCall) and command.function == "glm":
        command = command.with_options({"priors": fit.priors | dict(priors)})
    else:
        advice = (
            f"Give the formula these priors, in place of any:\npriors={fit.priors | dict(priors)}"
        )
        if isinstance(fit.run.origin.command, MagicCall):
            advice = f"Add this to the line that has the formula:\n{' '.join(_prior_flags(priors))}"
        raise StanError(f"{_why_not(where)} {advice}")
    return _fitting_cell(command, _fit_name(command), "tuned")


def _prior_flags(priors: Mapping[str, str]) -> list[str]:
    return [f"--prior {_as_word(term)}={prior}" for term, prior in priors.items()]


def _as_word(term: str) -> str:
    if re.fullmatch(r"[\w\[\]:]+", term):
        return term
    quote = next((mark for mark in "\"'`" if mark not in term), "")
    if not quote or not term.isprintable():
        raise StanError(f"{term!r} cannot be written on a magic's line. Use stanmagic.glm.")
    return quote + term + quote


def _own_line(
    fit: FitRecord, where: Whereabouts, options: Mapping[str, Any], is_new_model: bool = False
) -> Command | None:
    """Return the fit's command with these options and its seed, if it would read the same data."""
    is_magic = isinstance(fit.run.origin.command, MagicCall)
    pinned = _against_config(fit, where) if is_magic else {}
    command = fit.run.origin.command_with({**pinned, **options, "seed": fit.seed})
    if command is None or where.changed is None or (is_new_model and not command.model):
        return None
    return None if where.changed - {command.model if is_new_model else ""} else command


def _against_config(fit: FitRecord, where: Whereabouts) -> dict[str, Any]:
    """Return the fit's settings that a line must state, since %config might give it others."""
    names = {*where.configured, *(PRESETS["full"] if "preset" in where.configured else ())}
    return {name: getattr(fit.settings, name) for name in sorted(names)}


def _holder(where: Whereabouts) -> Holder:
    if not where.holders:
        raise StanError(f"{_why_not(where)} {_NAME_IT}")
    return where.holders[0]


def _why_not(where: Whereabouts) -> str:
    if not where.changed:
        return "No cell was written, since it might not repeat this fit."
    names = sorted(where.changed)
    return (
        f"No cell was written, since it might not repeat this fit: {', '.join(names)} "
        f"{'is' if len(names) == 1 else 'are'} no longer what the fit's line saw."
    )


def _fit_name(command: Command) -> str:
    return command.names[-1] if command.names else ""


def _name_and_suffix(holder: Holder, suffix: str) -> tuple[str, str]:
    """Return the parts of a new fit's name. Each fit of a loop gets one of its own."""
    if not holder.keys:
        return "fit" if holder.is_run else holder.variable, suffix
    keys = "_".join(map(str, holder.keys)).replace("-", "minus")
    return holder.variable, "_".join([*re.findall(r"[^\W_]+", keys), suffix])


def _renamed(name: str, default: str, suffix: str) -> str:
    is_plain = name.isidentifier() and not name.startswith("_")
    return f"{name if is_plain else default}_{suffix}"


def _with_model(command: Command, model: CheckedModel, fit_name: str, suffix: str) -> NewCells:
    name = _renamed(command.model, "model", suffix)
    model_cell = _stan_cell if isinstance(command, MagicCall) else _python_cell
    fitting = _fitting_cell(command.with_model(name), fit_name, suffix)
    return NewCells(fitting.fit_name, [model_cell(name, model), *fitting.texts])


def _fitting_cell(command: Command, fit_name: str, suffix: str) -> NewCells:
    name = _renamed(fit_name, "fit", suffix)
    line = str(command.assigned_to(name))
    shows_its_result = isinstance(command, MagicCall)
    return NewCells(name, [line if shows_its_result else f"{line}\n{name}"])


def _stan_cell(name: str, model: CheckedModel) -> str:
    threads = " --threads" if model.threads else ""
    return f"%%stan {name}{threads}\n{model.code.strip()}"


def _python_cell(name: str, model: CheckedModel) -> str:
    text = model.code.strip().replace("\\", "\\\\").replace('"""', r"\"\"\"")
    threads = ", threads=True" if model.threads else ""
    return f'import stanmagic\n\n{name} = stanmagic.Model("""\n{text}\n"""{threads})'
