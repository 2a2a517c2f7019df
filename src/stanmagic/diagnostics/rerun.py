"""Ends a check's advice with a line to run, written as the command that made the fit was."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stanmagic.command import MagicCall, as_flag
from stanmagic.diagnostics.verdicts import Check
from stanmagic.draws.samples import Samples


def with_rerun_advice(check: Check, samples: Samples, advice: str, **changes: Any) -> Check:
    """Return the check with `advice`, followed by the line that makes the `changes`.

    A change to None takes the option away.
    """
    line = rerun_line(samples, changes)
    return replace(check, advice=f"{advice}\n{line}".strip(), rerun=line, changes=changes)


def with_more_draws(check: Check, samples: Samples, advice: str, draws: int) -> Check:
    """Return the check with `advice`, and a line that brings each chain to so many draws.

    It extends the fit if that can be done, and otherwise fits again.
    """
    origin, changes = samples.run.origin, {"iter_sampling": draws * (samples.run.thin or 1)}
    if not (origin.fit_name and can_extend(samples)):
        return with_rerun_advice(check, samples, advice, **changes)
    name = "longer" if origin.fit_name.endswith(")") else origin.fit_name
    line = f"{name} = {origin.fit_name}.extend({draws - samples.shape[1]})"
    return replace(check, advice=f"{advice}\n{line}", rerun=line, changes=changes)


def can_extend(samples: Samples) -> bool:
    """Return whether these are all the chains of a fit of ours, from the program itself."""
    run = samples.run
    has_all_chains = run.planned is None or run.planned[0] == samples.shape[0]
    return samples.program is not None and has_all_chains and not run.origin.prior_only


def rerun_line(samples: Samples, changes: Mapping[str, Any]) -> str:
    """Return the fitting command with these options changed, or "" for another sampler's draws."""
    return str(samples.run.origin.command_with(changes) or "")


def option_as_typed(samples: Samples, name: str, value: object) -> str:
    """Return `--preset full` for a fit from a magic, and `preset='full'` for one from Python."""
    is_magic = isinstance(samples.run.origin.command, MagicCall)
    return as_flag(name, value) if is_magic else f"{name}={value!r}"
