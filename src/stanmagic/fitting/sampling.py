"""Turns the sources and options of a call to `sample` into data and settings, and gets the fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from stanmagic.analysis import graph_of
from stanmagic.analysis.outcomes import observed
from stanmagic.analysis.priors import using_values_of
from stanmagic.checked_model import CheckedModel
from stanmagic.command import read_command
from stanmagic.data import BoundData
from stanmagic.derived import stand_ins
from stanmagic.derived.replay_runs import PRIOR_SWITCH
from stanmagic.draws.roles import find_roles
from stanmagic.draws.run_info import Origin
from stanmagic.engine import (
    SIMULATE,
    Settings,
    given_settings,
    make_settings,
    plain_inits,
)
from stanmagic.errors import SamplingError, StanError
from stanmagic.fit_record import FitRecord
from stanmagic.fitting import fit_cache
from stanmagic.fitting.in_progress import FitInProgress
from stanmagic.fitting.new_fit import draw_fit, has_own_switch
from stanmagic.fitting.prior_sampling import bind_without_outcomes, require_proper_prior
from stanmagic.fitting.starts import holds_draws, starts_by_label, starts_from_fit
from stanmagic.options import BINDING, IMPUTE, given_options
from stanmagic.runtime import progress
from stanmagic.samplers import StartBuild


def plan_fit(
    model: CheckedModel,
    sources: Sequence[object] | BoundData,
    options: Mapping[str, Any],
    start_build: StartBuild,
) -> Callable[[FitInProgress], FitRecord]:
    """Bind the data and check the options, and return a function that makes the fit.

    With the option `cache`, that function may return an earlier one.
    """
    chosen = given_settings(options)
    inits_fit = chosen.pop("inits") if holds_draws(chosen.get("inits")) else None
    settings = settings_for(model, chosen)
    named_roles = options.get("posterior_predictive"), options.get("log_likelihood")
    find_roles(model.program, *named_roles)  # A misspelt name is reported before the data are.
    prior_only = bool(options.get("prior_only")) and settings.method != SIMULATE
    binding = given_options(BINDING | IMPUTE, options)
    if isinstance(sources, BoundData):
        data = sources
    elif prior_only:
        data = _bind_for_prior(model, sources, binding)
    else:
        data = model.bind(*sources, **binding)
    model = model.for_data(data)
    roles = find_roles(model.program, *named_roles)
    if inits_fit is not None and settings.method != SIMULATE:
        starts, data = starts_from_fit(model.program, data, inits_fit, settings.n_runs)
        settings = replace(settings, inits=starts)
    elif settings.inits is not None:
        starts = starts_by_label(model.program, data, chosen["inits"], settings.n_runs)
        settings = replace(settings, inits=starts)
    origin = _origin(options, chosen, prior_only)
    # The latest run outlives its cell. It must not hold `options`, with the notebook's variables.
    is_quiet, is_cached = bool(options.get("quiet")), bool(options.get("cache"))
    # With no seed given, any earlier seed will do.
    cache_settings = settings if "seed" in chosen else replace(settings, seed=-1)

    def make_fit(in_progress: FitInProgress) -> FitRecord:
        def draw() -> FitRecord:
            with progress.silenced(is_quiet):
                return draw_fit(model, data, settings, roles, origin, start_build, in_progress)

        if not is_cached:
            return draw()
        return fit_cache.load_or_draw(draw, model, data, cache_settings, roles, origin)

    return make_fit


def _origin(options: Mapping[str, Any], chosen: Mapping[str, Any], prior_only: bool) -> Origin:
    command = options.get("command")
    origin = Origin(
        command=read_command(command) if isinstance(command, str) else command,
        options={name: str(value) for name, value in chosen.items() if name != "inits"},
        prior_only=prior_only,
    )
    return origin.in_foreground() if options.get("background") else origin


def _bind_for_prior(
    model: CheckedModel, sources: Sequence[object], binding: dict[str, Any]
) -> BoundData:
    """Return the data for a fit of the prior alone, with a note that says so."""
    program = model.program
    if any(variable.name == PRIOR_SWITCH for variable in program.declared("data")):
        binding["expressions"] = {**binding.get("expressions", {}), PRIOR_SWITCH: "1"}
    data = bind_without_outcomes(model, sources, binding)
    program = model.for_data(data).program
    absent = stand_ins.absent_data(program, data.values)
    if not has_own_switch(model, data):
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


def settings_for(model: CheckedModel, options: Mapping[str, Any]) -> Settings:
    """Return the run's settings, adjusted to the program. One with no parameters is simulated."""
    settings = make_settings(options)
    if holds_draws(settings.inits):  # `plan_fit` has taken it out already.
        raise StanError("Each trial has other data, so inits cannot be a fit. Leave it out.")
    parameters = [parameter.name for parameter in model.program.declared("parameters")]
    if not parameters and not model.program.declared("generated quantities"):
        raise SamplingError(
            "The program has no parameters and no generated quantities, so there is nothing to "
            "draw. Add a parameters block."
        )
    return replace(
        settings,
        method=settings.method if parameters else SIMULATE,
        inits=plain_inits(settings.inits, parameters, settings.n_runs) if parameters else None,
        threads_per_chain=settings.threads_per_chain if model.program.uses_threads else 1,
    )
