"""Applies the cure for a troubled fit, and fits again. The posterior is never changed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.checked_model import CheckedModel
from stanmagic.command import PythonCall, PythonCode
from stanmagic.diagnostics import thresholds
from stanmagic.diagnostics.cures import Cure, cure_for
from stanmagic.diagnostics.rerun import can_extend
from stanmagic.draws.variable_role import VariableRole, with_role
from stanmagic.engine import Settings
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.extending import extend
from stanmagic.fitting.in_progress import FitInProgress
from stanmagic.fitting.new_fit import refit_like
from stanmagic.fitting.starts import draw_as_inits
from stanmagic.fitting.user_quantities import lost_quantities, with_quantities_of
from stanmagic.side_programs import edited_model

MOST_ROUNDS = 5
_MOST_UNMIXED = 2  # Rounds of costlier settings in a row that leave the chains far apart.
_DRAWS_COMPARED = 12
_NO_HELP = "No cure improved the fit, so this is the one that you gave."


@dataclass(frozen=True)
class Mended:
    """The best fit that mending found, the options that it changed, and what it did in words."""

    fit: FitRecord
    options: Mapping[str, Any]  # None for an option that was removed.
    account: str


def mend(fit: FitRecord, name: str, tell: Callable[[str], None] = lambda _: None) -> Mended:
    """Apply cures in turn until the checks pass, and return the best fit. Raise if none applies.

    `name` is what the user calls the result, for use in its own advice. `tell` is called with a
    sentence about each round.
    """
    if fit.checks.ok:
        return Mended(replace(fit), {}, "Its checks pass, so there was nothing to mend.")
    latest, cures, n_unmixed = fit, list[Cure](), 0
    best, applied = fit, list[Cure]()
    while len(cures) < MOST_ROUNDS and not latest.checks.ok:
        if (cure := cure_for(latest.checks, latest.samples)) is None:
            break
        tell(f"Round {len(cures) + 1} {' and '.join(cure.clauses)}.")
        cures.append(cure)
        latest = _fit_with_cure(latest, cure, name, _describe_cures(cures))
        if not _is_worse(latest, best):
            best, applied = latest, list(cures)
        is_unmixed = (
            not (cure.rewrite or "inits" in cure.options) and latest.checks["rhat"].status == "fail"
        )
        if (n_unmixed := n_unmixed + 1 if is_unmixed else 0) == _MOST_UNMIXED:
            break
    if not cures:
        raise StanError(
            "There is no sure cure that leaves this posterior as it is. "
            + " ".join(finding.message for finding in fit.checks.findings[:1])
            + f"\nNext: {fit.checks.next}"
        )
    if not applied:
        tell(_NO_HELP)
        return Mended(replace(fit), {}, _NO_HELP)
    if lost := lost_quantities(fit, best):
        tell(lost)
    return Mended(best, _merged_options(applied), _describe_cures(applied))


def _is_worse(new: FitRecord, old: FitRecord) -> bool:
    """Return whether the verdict is graver, or the new fit fails some check by more."""
    if new.checks.ok:
        return False
    if new.checks.status == "fail" and old.checks.status != "fail":
        return True
    if not old.samples.is_markov:
        return False
    shared = [name for name in old.samples.posterior_names if name in new.samples.variables]
    return bool((_shortfalls(new, shared) > _shortfalls(old, shared)).any())


def _shortfalls(fit: FitRecord, names: list[str]) -> Floats:
    """Return by how much R-hat, the ESS and the share of divergences miss their limits."""
    samples = fit.samples
    table = samples.summary(samples.select(names, omit=fit.omit))
    least = table[["ess_bulk", "ess_tail"]].min().min()
    misses = [
        table["r_hat"].max() - thresholds.RHAT,
        thresholds.ESS_PER_CHAIN * samples.shape[0] - least,
        samples.diverging.mean(),
    ]
    return np.asarray(np.nan_to_num(misses).clip(0))


def _merged_options(cures: Sequence[Cure]) -> dict[str, Any]:
    return {name: value for cure in cures for name, value in cure.options.items()}


def _describe_cures(cures: Sequence[Cure]) -> str:
    rewrites = [cure.rewrite.words for cure in cures if cure.rewrite]
    clauses = [*rewrites, *Cure(None, _merged_options(cures)).clauses]
    return f"This fit {', and '.join(clauses)}. Its posterior is the same."


def _fit_with_cure(fit: FitRecord, cure: Cure, name: str, account: str) -> FitRecord:
    """Return a new fit with the cure applied, and with a command that would make it again."""
    model, origin = fit.model, fit.run.origin
    defaults: dict[str, Any] = {field.name: field.default for field in fields(Settings)}
    changes = {
        key: defaults[key] if value is None else value for key, value in cure.options.items()
    }
    if "inits" in changes:
        changes["inits"] = [draw_as_inits(fit.samples, *place) for place in changes["inits"]]
    settings = replace(fit.settings, **changes)
    options = {**(origin.options or {}), **cure.options}
    # Starting values are too long for a line of advice.
    chosen = {key: str(v) for key, v in options.items() if v is not None and key != "inits"}
    origin = replace(origin, options=chosen, mended=account)
    added: set[str] = set()
    if cure.rewrite:
        model = edited_model(cure.rewrite.code, model.threads, model.program.first_line)
        program = model.program
        _require_same_density(fit, model)
        added = {variable.name for variable in program.declarations}
        added -= {variable.name for variable in fit.model.program.declarations}
        if cure.is_for_a_funnel:
            rewritten = (*origin.rewritten, cure.rewrite.variable, *sorted(added))
            origin = replace(origin, rewritten=rewritten)
        if isinstance(settings.inits, list):
            free = {variable.name for variable in program.declared("parameters")}
            starts = [
                {n: value for n, value in start.items() if n in free} for start in settings.inits
            ]
            settings = replace(settings, inits=starts)
    keywords = {key: getattr(settings, key) for key in chosen}
    if settings.inits is not None:
        keywords["inits"] = PythonCode(f"{name}.settings.inits")
    call = PythonCall.from_source(f"{name}.model.sample({name}.data)", name)
    origin = replace(origin, command=call.with_options(keywords), held_as="")
    if set(cure.options) == {"iter_sampling"} and not cure.rewrite and can_extend(fit.samples):
        more = settings.draws_per_run - fit.samples.shape[1]
        return extend(
            replace(fit, run=replace(fit.run, origin=origin)), more, name, FitInProgress()
        )
    cured = refit_like(fit, model, fit.data, settings, origin)
    posterior = cured.tree["posterior"].to_dataset()
    # The rewrite's new variables are hidden, so that the summary keeps the same rows.
    helpers = {n: with_role(posterior[n], VariableRole(is_auxiliary=True)) for n in added}
    return with_quantities_of(fit, cured.with_posterior(posterior.assign(helpers)))


def _require_same_density(fit: FitRecord, model: CheckedModel) -> None:
    """Raise if the rewritten model's log density differs from the fit's at some of its draws.

    This can be tested only if both have the same parameters, and all are real.
    """

    def names(version: CheckedModel) -> list[str]:
        return [declared.name for declared in version.program.declared("parameters")]

    are_real = all(
        variable.type.scalar == "real" for variable in model.program.declared("parameters")
    )
    if set(names(model)) != set(names(fit.model)) or not are_real:
        return
    old = fit.samples.derived.unchecked_replayer
    old = old.at(np.linspace(0, old.n_draws - 1, _DRAWS_COMPARED).astype(int))
    before, after = old.log_density(), replace(old, model=model).log_density()
    if not np.allclose(after, before, rtol=1e-6, atol=1e-6, equal_nan=True):
        raise StanError(
            "The mended program did not give the same log density, so it was not used.\n"
            + "\n".join(finding.message for finding in fit.checks.findings[:1])
        )
