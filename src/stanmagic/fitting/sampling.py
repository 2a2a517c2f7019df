"""The way from a model and its sources to a Fit."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.outcomes import observed
from stanmagic.analysis.priors import using_values_of
from stanmagic.checked_model import CheckedModel
from stanmagic.command import read_command
from stanmagic.data import BoundData, bind
from stanmagic.derived import stand_ins
from stanmagic.derived.replay_runs import PRIOR_SWITCH
from stanmagic.diagnostics.approximation import smoothed_weights
from stanmagic.draws import labelling
from stanmagic.draws.roles import Roles, find_roles
from stanmagic.draws.run_info import Origin, RunInfo
from stanmagic.draws.variable_role import VariableRole, role_of, with_role
from stanmagic.engine import (
    SIMULATE,
    Compiled,
    RunLog,
    RunResult,
    Settings,
    given_settings,
    make_settings,
    plain_inits,
    require_room,
)
from stanmagic.errors import SamplingError
from stanmagic.fit_record import FitRecord
from stanmagic.fitting import fit_cache
from stanmagic.fitting.experiments import with_experiments
from stanmagic.fitting.prior_sampling import bind_without_outcomes, require_proper_prior, run_prior
from stanmagic.options import BINDING, given_options
from stanmagic.runtime import progress
from stanmagic.toolchain.build import Build

_LABELLED = (pd.Series, pd.DataFrame, xr.DataArray)


def sample(
    model: CheckedModel,
    sources: Sequence[object],
    options: Mapping[str, Any],
    start_build: Callable[[], Build],
) -> FitRecord:
    given = given_settings(options)
    settings = settings_for(model, given)
    roles = find_roles(
        model.program, options.get("posterior_predictive"), options.get("log_likelihood")
    )
    prior_only = bool(options.get("prior_only")) and settings.method != SIMULATE
    binding = given_options(BINDING, options)
    data = (
        _bind_for_prior(model, sources, binding) if prior_only else model.bind(*sources, **binding)
    )
    if settings.inits is not None:
        settings = replace(settings, inits=_inits_by_label(model, data, given["inits"], settings))
    command = options.get("command")
    origin = Origin(
        command=read_command(command) if isinstance(command, str) else command,
        options={name: str(value) for name, value in given.items() if name != "inits"},
        prior_only=prior_only,
    )

    def draw() -> FitRecord:
        with progress.silenced(bool(options.get("quiet"))):
            return _draw(model, data, settings, roles, origin, start_build)

    if options.get("cache"):
        # With no seed given, any earlier seed will do.
        asked = settings if "seed" in given else replace(settings, seed=-1)
        fit = fit_cache.load_or_draw(draw, model, data, asked, roles, origin)
    else:
        fit = draw()
    return replace(fit, omit=options.get("omit") or ())


def _draw(
    model: CheckedModel,
    data: BoundData,
    settings: Settings,
    roles: Roles,
    origin: Origin,
    start_build: Callable[[], Build],
) -> FitRecord:
    _require_room(model, data, settings)
    if origin.prior_only and not _has_own_switch(model, data):
        return make_record(model, data, roles, origin, *run_prior(model, data, settings))
    compiled = model.compiled(start_build())
    return with_experiments(draw_fit(model, compiled, data, settings, roles, origin), compiled)


def draw_again(
    like: FitRecord,
    model: CheckedModel,
    data: BoundData,
    settings: Settings,
    origin: Origin,
) -> FitRecord:
    """A fit whose variables have the roles, the order and the marks that they have in `like`."""

    def own(group: str) -> dict[str, xr.DataArray]:
        return {n: a for n, a in like.samples.group(group).items() if not role_of(a).is_derived}

    roles = Roles(
        {
            name: role_of(each).imitates or None
            for name, each in own("posterior_predictive").items()
        },
        tuple(own("log_likelihood")),
        (*own("observed_data"), *find_roles(model.program).observed),
    )
    start_build = partial(model.start_build, settings.threads_per_chain > 1)
    fit = _draw(model, data, settings, roles, origin, start_build)
    posterior = fit.tree["posterior"].to_dataset()
    kept = {name: array for name, array in own("posterior").items() if name in posterior}
    for name, array in kept.items():
        role = role_of(array)
        marks = VariableRole(is_auxiliary=role.is_auxiliary, is_primary=role.is_primary)
        posterior[name] = with_role(posterior[name], marks)
    order = [*kept, *(name for name in posterior if name not in kept)]
    return replace(fit.with_posterior(posterior[order]), omit=like.omit)


def _bind_for_prior(
    model: CheckedModel, sources: Sequence[object], binding: dict[str, Any]
) -> BoundData:
    program = model.program
    if any(each.name == PRIOR_SWITCH for each in program.declared("data")):
        binding["expressions"] = {**binding.get("expressions", {}), PRIOR_SWITCH: "1"}
    data = bind_without_outcomes(model, sources, binding)
    absent = stand_ins.absent(program, data.values)
    if not _has_own_switch(model, data):
        require_proper_prior(program, absent)
    graph = graph_of(program)
    if absent:
        unused = "are not in the data, and not needed"
    elif using_values_of(graph, observed(graph)):
        unused = "were not fitted, but the priors or bounds are computed from them"
    else:  # They may still have set a prior's numbers, as they do a formula's defaults.
        unused = "were not fitted"
    note = f"These are draws from the prior alone. The observations {unused}."
    return replace(data, notes=(*data.notes, note))


def _has_own_switch(model: CheckedModel, data: BoundData) -> bool:
    """A program that we cannot read may still turn off its own likelihood."""
    return PRIOR_SWITCH in data.values and bool(factors_of(graph_of(model.program)).opaque)


def settings_for(model: CheckedModel, given: Mapping[str, Any]) -> Settings:
    settings = make_settings(given)
    parameters = [parameter.name for parameter in model.program.declared("parameters")]
    if not parameters and not model.program.declared("generated quantities"):
        raise SamplingError(
            "The program has no parameters and no generated quantities, so there is nothing to "
            "draw. Add a parameters block."
        )
    return replace(
        settings,
        method=settings.method if parameters else SIMULATE,
        inits=plain_inits(settings.inits, parameters, settings.n_runs),
        threads_per_chain=settings.threads_per_chain if model.program.uses_threads else 1,
    )


def _inits_by_label(model: CheckedModel, data: BoundData, given: Any, settings: Settings) -> Any:
    """Starting values that have labels are matched by them, as data are."""
    parameters = {parameter.name: parameter for parameter in model.program.declared("parameters")}

    def matched(values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        labelled = {n: v for n, v in values.items() if isinstance(v, _LABELLED) and v.ndim}
        if not labelled:
            return values
        declared = [*model.program.declared("data"), *(parameters[name] for name in labelled)]
        bound = bind(declared, data, labelled, program=model.program).values
        return {**values, **{name: bound[name] for name in labelled}}

    each = [*map(matched, given)] if isinstance(given, list | tuple) else matched(given)
    return plain_inits(each, parameters, settings.n_runs)


def draw_fit(
    model: CheckedModel,
    compiled: Compiled,
    data: BoundData,
    settings: Settings,
    roles: Roles,
    origin: Origin,
) -> FitRecord:
    def assemble(result: RunResult) -> FitRecord:
        return make_record(model, data, roles, origin, result, settings)

    try:
        return assemble(compiled.start(data.values, settings).wait())
    except SamplingError as error:
        error.finished = {
            number: assemble(result).to_dataframe().assign(chain__=number - 1)
            for number, result in error.finished.items()
        }
        raise


def make_record(
    model: CheckedModel,
    data: BoundData,
    roles: Roles,
    origin: Origin,
    result: RunResult,
    settings: Settings,
) -> FitRecord:
    program, run_info = model.program, _describe_run(settings, result.log, origin)
    if not settings.has_chains and settings.method != "optimize":
        result, pareto_k = apply_importance_weights(result, settings)
        run_info = replace(run_info, pareto_k=pareto_k)
    absent = stand_ins.absent(program, data.values)
    meaningless = stand_ins.depending_on(program, absent) if absent else ()
    tree = labelling.to_tree(result, program, data, roles, left_out=meaningless)
    return FitRecord(tree, model, data, settings, result.log, run_info)


def _require_room(model: CheckedModel, data: BoundData, settings: Settings) -> None:
    saved = labelling.leaves(model.program, *labelling.SAVED_BLOCKS)
    columns = sum(math.prod(labelling.known_shape(leaf, data.values)) for leaf in saved)
    require_room(columns, settings)


def _describe_run(settings: Settings, log: RunLog, origin: Origin) -> RunInfo:
    output_errors = [str(complaint) for complaint in log.complaints if complaint.stage == "output"]
    return RunInfo(
        method=settings.method,
        iter_warmup=settings.iter_warmup,
        iter_sampling=settings.iter_sampling,
        thin=settings.thin,
        adapt_delta=settings.adapt_delta,
        max_treedepth=settings.max_treedepth,
        metric=settings.metric,
        output_error=next(iter(output_errors), None),
        converged=None if settings.has_chains else log.converged,
        density_shape=log.shape,
        origin=origin,
    )


def apply_importance_weights(result: RunResult, settings: Settings) -> tuple[RunResult, float]:
    """The Pareto k of an approximation. Pathfinder's draws are resampled, as CmdStan would."""
    weights, k = smoothed_weights((result.stats["lp"] - result.stats["lp_approx"]).ravel())
    if settings.method != "pathfinder":
        return result, k
    chosen = np.random.default_rng(settings.seed).choice(len(weights), settings.draws, p=weights)
    draws, stats = (
        {name: np.ascontiguousarray(values[:, chosen]) for name, values in arrays.items()}
        for arrays in (result.draws, result.stats)
    )
    return RunResult(draws, stats, result.log), k
