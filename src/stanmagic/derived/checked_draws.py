"""Chooses the draws at which a fit's replay is checked, and checks its own log-likelihoods too."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.derived.agreement import compare_log_likelihood
from stanmagic.derived.density_check import check_density
from stanmagic.derived.replay_runs import NotDerived, Replayer, ReplayOutput, parameter_draws
from stanmagic.derived.verification import Agreement, DensityCheck
from stanmagic.draws import labelling
from stanmagic.draws.samples import Samples
from stanmagic.engine import Settings
from stanmagic.errors import StanError
from stanmagic.runtime import progress

CHECKED_DRAWS = 12
CHECKED_IN_PRIOR = 40  # At many of a wide prior's draws the density overflows.


def check_fit(
    samples: Samples, replayer: Replayer, own_log_likelihoods: Sequence[str]
) -> DensityCheck:
    """Check the replay against Stan's density at a few of the fit's draws."""
    is_prior = samples.is_prior
    count = CHECKED_IN_PRIOR if is_prior else CHECKED_DRAWS
    draws = np.unique(np.linspace(0, replayer.n_draws - 1, count).astype(int))
    at_few_draws = replayer.at(draws)
    distinct = np.unique(at_few_draws.elements, axis=0)
    if len(distinct) < CHECKED_DRAWS // 3:
        return check_density(_nearby_draws(samples, replayer), is_prior)[0]
    check, replayed = check_density(at_few_draws, is_prior)
    agreements = {
        name: _agreement(samples, replayer, name, draws, check, replayed)
        for name in (() if is_prior else own_log_likelihoods)
    }
    return replace(check, agreements=agreements)


def _nearby_draws(samples: Samples, replayer: Replayer) -> Replayer:
    """Return draws from a short run. An optimum, or a stuck chain, has too few distinct points."""
    program = replayer.model.program
    names = [labelling.stored_name(variable.name) for variable in program.declared("parameters")]
    short = Settings(
        replayer.settings.seed, chains=1, iter_warmup=40, iter_sampling=20, max_treedepth=3
    )
    start = {name: samples.variable(name).values[0, 0] for name in names}
    for inits in ([start], None):  # An optimum may lie on a boundary.
        with suppress(StanError), progress.silenced():
            settings = replace(short, inits=inits)
            draws = replayer.model.compiled().start(replayer.values, settings).wait().draws
            parameters = parameter_draws(program, draws, replayer.values)
            nearby = replace(replayer, parameters=parameters, fitted=None)
            if any(len(np.unique(element)) >= CHECKED_DRAWS // 3 for element in nearby.elements.T):
                return nearby
    raise NotDerived("The draws do not vary, so nothing can be checked against Stan's density.")


def _agreement(
    samples: Samples,
    replayer: Replayer,
    name: str,
    draws: NDArray[Any],
    check: DensityCheck,
    replayed: ReplayOutput,
) -> Agreement:
    """Compare the program's own log-likelihood of this name with the replay's, at these draws."""
    derived, jacobians, outcomes = {}, {}, replayer.factors.outcomes
    for outcome in outcomes:
        coverage = check.outcomes[outcome.name]
        scale, jacobian = coverage.scale(outcome), np.zeros(coverage.modelled.shape)
        if scale and outcome.steps:
            jacobian = scale.forward(replayer.values[outcome.source])[1] * (coverage.censoring == 0)
        derived[outcome.name] = replayed.outcomes[outcome.name][:, 0]
        jacobians[outcome.name] = jacobian
    # Stan hands back generated quantities, but not transformed parameters. Those of the fit come
    # from parameters that were not yet rounded.
    stored = samples.flat(name)
    stated = replayed.generated.get(name, stored.reshape(-1, stored.shape[-1])[draws])
    tolerance = 1e-7 if name in replayed.generated else 1e-4
    return compare_log_likelihood(stated, derived, check.outcomes, jacobians, outcomes, tolerance)
