"""Turns the sources and options of a call to `sample` into data and settings, and gets the fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from stanmagic.analysis import graph_of
from stanmagic.analysis.outcomes import observed
from stanmagic.analysis.priors import using_values_of
from stanmagic.checked_model import CheckedModel
from stanmagic.command import read_command
from stanmagic.data import BoundData, bind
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
from stanmagic.errors import SamplingError
from stanmagic.fit_record import FitRecord
from stanmagic.fitting import fit_cache
from stanmagic.fitting.new_fit import draw_fit, has_own_switch
from stanmagic.fitting.prior_sampling import bind_without_outcomes, require_proper_prior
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
    """Bind the data, and return a new fit or, with the option `cache`, an earlier one."""
    chosen = given_settings(options)
    settings = settings_for(model, chosen)
    roles = find_roles(
        model.program, options.get("posterior_predictive"), options.get("log_likelihood")
    )
    prior_only = bool(options.get("prior_only")) and settings.method != SIMULATE
    binding = given_options(BINDING, options)
    data = (
        _bind_for_prior(model, sources, binding) if prior_only else model.bind(*sources, **binding)
    )
    if settings.inits is not None:
        settings = replace(settings, inits=_inits_by_label(model, data, chosen["inits"], settings))
    command = options.get("command")
    origin = Origin(
        command=read_command(command) if isinstance(command, str) else command,
        options={name: str(value) for name, value in chosen.items() if name != "inits"},
        prior_only=prior_only,
    )

    def draw() -> FitRecord:
        with progress.silenced(bool(options.get("quiet"))):
            return draw_fit(model, data, settings, roles, origin, start_build)

    if options.get("cache"):
        # With no seed given, any earlier seed will do.
        cache_settings = settings if "seed" in chosen else replace(settings, seed=-1)
        fit = fit_cache.load_or_draw(draw, model, data, cache_settings, roles, origin)
    else:
        fit = draw()
    return replace(fit, omit=options.get("omit") or ())


def _bind_for_prior(
    model: CheckedModel, sources: Sequence[object], binding: dict[str, Any]
) -> BoundData:
    """Return the data for a fit of the prior alone, with a note that says so."""
    program = model.program
    if any(variable.name == PRIOR_SWITCH for variable in program.declared("data")):
        binding["expressions"] = {**binding.get("expressions", {}), PRIOR_SWITCH: "1"}
    data = bind_without_outcomes(model, sources, binding)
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


def _inits_by_label(model: CheckedModel, data: BoundData, inits: Any, settings: Settings) -> Any:
    """Return the starting values, with any that have labels matched by them, as data are."""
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

    by_label = [*map(matched, inits)] if isinstance(inits, list | tuple) else matched(inits)
    return plain_inits(by_label, parameters, settings.n_runs)
