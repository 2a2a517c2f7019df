"""Integrates a parameter out of each row's density or mean, or draws it afresh for new rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.quantities import Derived
from stanmagic.derived.replay_runs import NotDerived, Replayer
from stanmagic.derived.row_parameters.row_parameter import RowParameter
from stanmagic.runtime import cancellation, progress
from stanmagic.stats.quadrature import Quadrature
from stanmagic.transforms.replay_outputs import Quantity


def integrated_log_lik(
    derived: Derived,
    variable: DerivedVariable,
    parameters: Sequence[RowParameter],
    draws: NDArray[np.intp],
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the log-likelihood as (draw, element), and the elements whose integral did not settle.

    Those keep their density given the parameter. A row with several has the first integrated out.
    Both are valid for LOO, whose Pareto k then shows whether they are good enough.
    """
    name, replayer = variable.outcome.name, derived.replayer.at(draws)
    stored, has_density = derived.stored(variable), derived.coverage(variable.outcome).has_density
    values = np.full((len(draws), has_density.size), np.nan)
    if stored is None:
        values[:] = derived.compute(variable, draws).reshape(values.shape)
    else:
        values[:, has_density.ravel()] = stored.values.reshape(derived.replayer.n_draws, -1)[draws]
    is_done, is_unsettled = np.zeros((2, has_density.size), bool)
    for parameter in (parameter for parameter in parameters if name in parameter.elements):
        elements, changes = parameter.elements[name], []
        rows, parts = np.flatnonzero((elements >= 0) & ~is_done), [*parameter.in_parts(replayer)]
        with progress.showing() as show:
            for at, part in enumerate(parts):
                cancellation.check()
                show(partial(_task, parameter.name, at / len(parts)))
                before = parameter.of_outcome(part, name, Quantity.LOG_LIK)[:, rows]
                changes.append(_given_the_others(parameter, part, name)[:, elements[rows]] - before)
        change = np.concatenate(changes)
        is_settled = np.isfinite(change).all(axis=0)
        values[:, rows[is_settled]] += change[:, is_settled]
        is_done[rows[is_settled]], is_unsettled[rows] = True, ~is_settled
    return values, is_unsettled


def _task(name: str, done: float) -> list[progress.Task]:
    return [progress.Task("LOO", f"integrating out {name}", done)]


def _given_the_others(parameter: RowParameter, replayer: Replayer, outcome: str) -> Floats:
    """Return the log density of each element's observation, given its other outcomes, or NaN."""

    def log_integral(outcomes: Collection[str]) -> Floats:
        if not outcomes:
            return np.zeros(1)
        result = parameter.quadrature(replayer, outcomes)
        return np.where(result.is_settled, result.log_integral, np.nan)

    return log_integral(parameter.elements) - log_integral(parameter.elements.keys() - {outcome})


def integrated_means(parameter: RowParameter, replayer: Replayer, outcome: str) -> Floats:
    """Return each row's mean over the parameter's distribution, given the row's other outcomes."""
    means, elements = [], parameter.elements[outcome]
    for part in parameter.in_parts(replayer):
        cancellation.check()
        result = _settled(parameter, part, parameter.elements.keys() - {outcome})
        at_points = parameter.of_outcome(
            parameter.replayer_at(part, result.points), outcome, Quantity.MEAN
        )
        shares = result.shares[..., elements]
        at_points = np.where(shares > 0, at_points.reshape(shares.shape), 0)
        means.append((shares * at_points).sum(axis=0))
    return np.concatenate(means)


def _settled(parameter: RowParameter, replayer: Replayer, outcomes: Collection[str]) -> Quadrature:
    result = parameter.quadrature(replayer, outcomes)
    if not result.is_settled.all():
        raise NotDerived(
            f"The distribution of {parameter.name} is too long-tailed or uneven to average over."
        )
    return result


def drawn_afresh(
    parameter: RowParameter, replayer: Replayer, given: Collection[str], seed: int
) -> Replayer:
    """Return the replayer with a new element for each row, given these outcomes of the row."""
    declared = replayer.factors.graph.symbols[parameter.name].type
    assert declared
    count = (
        evaluate(declared.shape[0], replayer.values) or replayer.parameters[parameter.name].shape[1]
    )

    def with_values(values: Floats) -> Replayer:
        parameters = {**replayer.parameters, parameter.name: values}
        return replace(replayer, parameters=parameters, fitted=None)

    unset = with_values(np.full((replayer.n_draws, count), 0.5))
    drawn = with_values(parameter.of_prior(unset, Quantity.REPLICATE, seed))
    if not given:
        return drawn
    by_row = parameter
    if replayer.parameters[parameter.name].shape[1] != count:
        by_row = replace(parameter, elements=dict.fromkeys(given, np.arange(count)))
    rng, chosen = np.random.default_rng(seed), []
    for part in by_row.in_parts(drawn):
        result = _settled(by_row, part, given)
        points, below = result.points, result.shares.cumsum(axis=0)
        at = (below < rng.random(below.shape[1:])).sum(axis=0).clip(max=len(points) - 1)
        chosen.append(np.take_along_axis(points, at[None], axis=0)[0])
    return with_values(parameter.constrained(np.concatenate(chosen)))
