"""Runs a model on data that are already bound, and makes the record of the fit."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version

import numpy as np
import xarray as xr

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData
from stanmagic.derived import stand_ins
from stanmagic.derived.replay_runs import PRIOR_SWITCH
from stanmagic.diagnostics.approximation import smoothed_weights
from stanmagic.draws import labelling
from stanmagic.draws.roles import Roles, find_roles
from stanmagic.draws.run_info import Origin, RunInfo
from stanmagic.draws.variable_role import VariableRole, role_of, with_role
from stanmagic.engine import (
    RunLog,
    RunResult,
    Settings,
    require_room,
)
from stanmagic.errors import SamplingError
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.experiments import with_experiments
from stanmagic.fitting.gap_check import require_distributions_for_gaps
from stanmagic.fitting.in_progress import FitInProgress
from stanmagic.fitting.prior_sampling import run_prior
from stanmagic.samplers import StartBuild, sampler_for
from stanmagic.toolchain import discovery


def draw_fit(
    model: CheckedModel,
    data: BoundData,
    settings: Settings,
    roles: Roles,
    origin: Origin,
    start_build: StartBuild | None = None,
    in_progress: FitInProgress | None = None,
) -> FitRecord:
    """Run the model, or its prior alone, and return the fit with any experiments' results."""
    model = model.for_data(data)
    require_room_for(model, data, settings)
    if data.encoder.gaps:
        require_distributions_for_gaps(model, data, settings)
    assemble = partial(make_record, model, data, roles, origin, settings=settings)
    if origin.prior_only and not has_own_switch(model, data):
        # Generated quantities are drawn only once every chain of the prior has finished.
        undrawn = graph_of(model.program).declared("generated quantities")
        with _finished_chains_as_tables(partial(assemble, left_out=undrawn)):
            return make_record(model, data, roles, origin, *run_prior(model, data, settings))
    sampler = sampler_for(model, data.values, settings, start_build)
    values = stand_ins.completed_data(model.program, data.values)
    with _finished_chains_as_tables(assemble):
        fit = (in_progress or FitInProgress()).wait_for(sampler.start(values, settings), assemble)
    return with_experiments(fit)


def refit_like(
    like: FitRecord,
    model: CheckedModel,
    data: BoundData,
    settings: Settings,
    origin: Origin,
) -> FitRecord:
    """Draw a new fit whose variables have the roles and the order that they have in `like`."""
    return arranged_like(like, draw_fit(model, data, settings, roles_of(like), origin))


def roles_of(fit: FitRecord) -> Roles:
    """Return the roles that a fit's sampled variables were given."""
    replicates = _sampled(fit, "posterior_predictive")
    return Roles(
        {name: role_of(array).imitates or None for name, array in replicates.items()},
        tuple(_sampled(fit, "log_likelihood")),
        (*_sampled(fit, "observed_data"), *find_roles(fit.model.program).observed),
    )


def arranged_like(like: FitRecord, fit: FitRecord) -> FitRecord:
    """Return the fit with its variables in the order, and with the marks, that `like` has."""
    posterior = fit.tree["posterior"].to_dataset()
    shared = {n: array for n, array in _sampled(like, "posterior").items() if n in posterior}
    for name, array in shared.items():
        role = role_of(array)
        marks = VariableRole(is_auxiliary=role.is_auxiliary, is_primary=role.is_primary)
        posterior[name] = with_role(posterior[name], marks)
    order = [*shared, *(name for name in posterior if name not in shared)]
    return replace(fit.with_posterior(posterior[order]), omit=like.omit)


def _sampled(fit: FitRecord, group: str) -> dict[str, xr.DataArray]:
    return {
        n: array for n, array in fit.samples.group(group).items() if not role_of(array).is_derived
    }


def has_own_switch(model: CheckedModel, data: BoundData) -> bool:
    """Return whether the program's own `prior_only` must be used, as we cannot read its terms."""
    return PRIOR_SWITCH in data.values and bool(factors_of(graph_of(model.program)).opaque)


@contextmanager
def _finished_chains_as_tables(assemble: Callable[[RunResult], FitRecord]) -> Iterator[None]:
    """If some chains fail, turn the engine's results for the others into the users' DataFrames."""
    try:
        yield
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
    left_out: Collection[str] = (),
    only_drawn: bool = False,
) -> FitRecord:
    """Return the record of a run, with labelled draws of all variables but those `left_out`.

    With `only_drawn`, any that `result` lacks are left out too.
    """
    program, run_info = model.program, _describe_run(settings, result.log, origin)
    if not settings.has_chains and settings.method != "optimize":
        result, pareto_k = apply_importance_weights(result, settings)
        run_info = replace(run_info, pareto_k=pareto_k)
    absent = stand_ins.absent_data(program, data.values)
    meaningless = stand_ins.depending_on(program, absent) if absent else ()
    if only_drawn:
        saved = labelling.leaves(program, *labelling.SAVED_BLOCKS)
        left_out = {leaf.name.partition(".")[0] for leaf in saved if leaf.name not in result.draws}
    left_out = {*meaningless, *left_out, *(n for g in data.encoder.gaps for _, n in g.filled)}
    tree = labelling.to_tree(result, program, data, roles, left_out=left_out)
    if model.regression:
        tree["posterior"] = _with_roles(tree["posterior"].to_dataset(), model.regression.roles())
    return FitRecord(tree, model, data, settings, result.log, run_info, result.tunings)


def _with_roles(posterior: xr.Dataset, roles: Mapping[str, VariableRole]) -> xr.Dataset:
    """Return the posterior with these variables marked, and the main results first."""
    marked = {name: with_role(posterior[name], roles[name]) for name in roles if name in posterior}
    first = [name for name in marked if roles[name].is_primary]
    return posterior.assign(marked)[[*first, *(name for name in posterior if name not in first)]]


def require_room_for(model: CheckedModel, data: BoundData, settings: Settings) -> None:
    """Raise if the draws would not fit in memory or on the disk."""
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
        warmup=log.warmup,
        output_error=next(iter(output_errors), None),
        converged=None if settings.has_chains else log.converged,
        density_shape=log.shape,
        cmdstan_version=discovery.require().version,
        stanmagic_version=version("stanmagic"),
        origin=origin,
    )


def apply_importance_weights(result: RunResult, settings: Settings) -> tuple[RunResult, float]:
    """Return an approximation's draws and its Pareto k.

    Pathfinder's are resampled, as in CmdStan.
    """
    weights, k = smoothed_weights((result.stats["lp"] - result.stats["lp_approx"]).ravel())
    if settings.method != "pathfinder":
        return result, k
    chosen = np.random.default_rng(settings.seed).choice(len(weights), settings.draws, p=weights)
    draws, stats = (
        {name: np.ascontiguousarray(values[:, chosen]) for name, values in arrays.items()}
        for arrays in (result.draws, result.stats)
    )
    return RunResult(draws, stats, result.log), k
