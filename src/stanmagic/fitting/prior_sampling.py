"""Draws from a program's prior alone: forward where that can be done, and otherwise by NUTS."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stanmagic.analysis import graph_of, priors
from stanmagic.analysis.factors import Factors, factors_of
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData, bind
from stanmagic.data.binder import name_list
from stanmagic.data.sources.collection import read_sources
from stanmagic.derived import stand_ins
from stanmagic.derived.checked_draws import CHECKED_IN_PRIOR
from stanmagic.derived.prior_rows import priors_may_read_rows, require_priors_ignore_rows
from stanmagic.derived.replay_runs import Replayer, not_derived_error, parameter_draws
from stanmagic.engine import SIMULATE, RunResult, Settings
from stanmagic.errors import StanError
from stanmagic.lang import Program
from stanmagic.lang.expressions import Name
from stanmagic.side_programs import side_model, side_model_if_valid
from stanmagic.transforms import prior_programs as programs
from stanmagic.transforms.forward import NO_PRIOR

_GIVE_A_PRIOR = "A flat prior cannot be drawn from. Give it one, such as normal(0, 10)."


def bind_without_outcomes(
    model: CheckedModel, sources: Sequence[object], binding: Mapping[str, Any]
) -> BoundData:
    """Bind the data as `model.bind` does, but leave out an outcome that no source has."""
    options, program = dict(binding), model.program.before_imputing or model.program
    sources = (*sources, options.pop("data")) if "data" in options else tuple(sources)
    try:
        return model.bind(*sources, **options)
    except StanError:
        read = read_sources(sources, options.get("namespace"))
        named = {*options.get("columns", ()), *options.get("expressions", ())}
        named |= {name for entry in read.entries for name in entry.values}
        outcomes = stand_ins.outcome_sources(factors_of(graph_of(program)))
        absent = [n for n in outcomes if n not in named and not any(n in t for t in read.tables)]
        if not absent:
            raise
    present = [variable for variable in program.declared("data") if variable.name not in absent]
    options["allow_nonfinite"] = [
        n for n in name_list(options.get("allow_nonfinite")) if n not in absent
    ]
    if len(read.tables) == 1:  # With no column to count, the rows are still the dataframe's.
        sizes = [
            variable.type.shape[0]
            for variable in program.declared("data")
            if variable.name in absent and variable.type.shape
        ]
        known = {
            n for variable in present for size in variable.type.shape for n in size.names()
        } | named
        rows = {size.value for size in sizes if isinstance(size, Name) and size.value not in known}
        if len(rows) == 1 and not any(name in read.tables[0] for name in rows):
            sources = (*sources, {rows.pop(): len(read.tables[0])})
    return bind(present, *sources, program=program, **options)


def require_proper_prior(program: Program, without: Collection[str]) -> None:
    """Raise unless the prior can be drawn from, with no use of the values of the data `without`."""
    graph = graph_of(program)
    if opaque := factors_of(graph).opaque:
        reason = f"The prior cannot be told from the likelihood, as {opaque[0].reason}"
        raise not_derived_error(program, reason, opaque[0].statement.location, opaque[0].advice)
    if not factors_of(graph).outcomes and program.declared("data"):
        raise StanError(
            "No statement of the model block gives data a distribution, so there is no likelihood "
            "to leave out. If one is meant to, write it with the data on the left: y ~ normal(...)."
        )
    if flat := priors.without_prior(graph):
        place = next(
            variable.location for variable in program.declarations if variable.name == flat[0]
        )
        raise not_derived_error(program, NO_PRIOR + ", ".join(flat), place, _GIVE_A_PRIOR)
    if used := priors.using_values_of(graph, without):
        reason = f"The prior depends on the values of {', '.join(without)}, through {used.text}"
        raise not_derived_error(program, reason, used.location, "Write it with numbers of its own.")


@dataclass(frozen=True, eq=False)
class PriorSampler:
    """A model of the prior alone, which yields the parameters and transformed parameters."""

    model: CheckedModel
    is_forward: bool

    def settings(self, settings: Settings) -> Settings:
        """Return the user's settings as they apply to this sampler."""
        settings = replace(settings, threads_per_chain=1)
        return replace(settings, method=SIMULATE, inits=None) if self.is_forward else settings


def prior_draws(
    model: CheckedModel, values: Mapping[str, Any], settings: Settings
) -> tuple[PriorSampler, RunResult]:
    """Return the sampler and its draws. NUTS is used if drawing forward is impossible or fails."""
    factors = factors_of(graph_of(model.program))
    _require_gaps_apart(factors)
    forward = programs.forward(factors) if settings.method == "nuts" else None
    if forward and (forward_model := side_model_if_valid(forward)):
        sampler = PriorSampler(forward_model, is_forward=True)
        result = sampler.model.compiled().start(values, sampler.settings(settings)).wait()
        for complaint in result.log.complaints:
            if complaint.reason.startswith(NO_PRIOR):
                reason = complaint.reason.rstrip(".")
                raise not_derived_error(model.program, reason, complaint.location, _GIVE_A_PRIOR)
        if not result.log.complaints:
            return sampler, replace(result, stats={})
    by_nuts = side_model(programs.without_likelihood(factors))
    sampler = PriorSampler(by_nuts, is_forward=False)
    return sampler, by_nuts.compiled().start(values, sampler.settings(settings)).wait()


def _require_gaps_apart(factors: Factors) -> None:
    """Raise if a missing value's distribution reads the observed values of the same variable."""
    for prior in (prior for prior in factors.priors if prior.missing_from):
        is_joint = prior.distribution and prior.distribution.traits.rank
        arguments = prior.distribution.arguments if prior.distribution else ()
        if is_joint or Dependence(factors.graph).reads_values_of(arguments, [prior.missing_from]):
            reason = f"The missing values of {prior.missing_from} depend on its observed ones"
            advice = "To draw from the prior alone, leave that variable out of the data."
            raise not_derived_error(factors.graph.program, reason, prior.statement.location, advice)


def run_prior(
    model: CheckedModel, data: BoundData, settings: Settings
) -> tuple[RunResult, Settings]:
    """Return the prior's draws with the program's generated quantities, and the settings used."""
    program = model.program
    values = stand_ins.completed_data(program, data.values)
    sampler, result = prior_draws(model, values, settings)
    arrays, log = result.draws, result.log
    settings = sampler.settings(settings)
    if priors_may_read_rows(factors_of(graph_of(program))):
        replayer = Replayer(model, values, settings, parameter_draws(program, arrays, values))
        require_priors_ignore_rows(replayer.at(slice(CHECKED_IN_PRIOR)))
    if program.declared("generated quantities"):
        replayer = Replayer(model, values, settings, parameter_draws(program, arrays, values))
        replayed = replayer.run(None, int(np.random.default_rng(settings.seed).integers(2**31)))
        arrays = arrays | {
            n: a.reshape(*result.shape, *a.shape[1:]) for n, a in replayed.generated.items()
        }
        log = replace(log, complaints=(*log.complaints, *replayed.log.complaints))
    return RunResult(arrays, result.stats, log), settings
