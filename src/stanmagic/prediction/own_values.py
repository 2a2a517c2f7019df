"""Draws what belongs to new rows themselves: their missing values, and any parameter by row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stanmagic.analysis.factors import Factors
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.data.encoding import NewRows
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.wording import counted, listing
from stanmagic.derived.replay_runs import Replayer, not_derived_error
from stanmagic.derived.row_parameters.finding import row_parameters
from stanmagic.derived.row_parameters.integrating import drawn_afresh
from stanmagic.derived.row_parameters.row_parameter import RowParameter
from stanmagic.fit_record import FitRecord
from stanmagic.prediction.group_effects import with_members_drawn
from stanmagic.prediction.new_rows import PredictionBasis, seed_for

_DRAW_IT_YOURSELF = (
    "To carry a series forward, use fit.forecast. Otherwise draw a new row's parameter, and then "
    "its outcome, in generated quantities."
)


def with_own_values(
    fit: FitRecord, basis: PredictionBasis, are_new: bool, seed: int | None, target: str = ""
) -> PredictionBasis:
    """Return the basis, set to draw these. `are_new` says that the rows are not the fitted ones.

    `target` is the one outcome that is wanted, if there is one.
    """
    parameters = _by_row(fit, basis) if are_new else []
    if not parameters and not fit.data.encoder.gaps:
        return basis
    graph = fit.samples.derived.factors.graph
    sizes = frozenset().union(*(Dependence(graph).size_names(p.name) for p in parameters))
    seed = seed_for(fit, "own values", basis.data, seed)
    complete = partial(_drawn, fit, basis, parameters, target, seed)
    return replace(basis, data=replace(basis.data, free_sizes=sizes), complete=complete)


def _by_row(fit: FitRecord, basis: PredictionBasis) -> list[RowParameter]:
    """Return the parameters that have the rows' size, or raise if one cannot be drawn."""
    derived, program = fit.samples.derived, fit.model.program
    sizes = {plain_name(size) for o in derived.factors.outcomes for size in o.shape[:1]}
    sizes -= basis.data.labels.keys()
    declared = [
        d for d in program.declared("parameters") if sizes & {*map(plain_name, d.type.shape)}
    ]
    known = {p.name: p for p in row_parameters(derived)} if declared else {}
    for variable in declared:
        parameter = known.get(variable.name)
        if parameter is None or len(variable.type.shape) > 1 or not keeps_to_its_rows(parameter):
            reason = f"It is not known how to draw {variable.name} for a new row by itself"
            raise not_derived_error(program, reason, variable.location, _DRAW_IT_YOURSELF)
    return [known[variable.name] for variable in declared]


def keeps_to_its_rows(parameter: RowParameter) -> bool:
    """Return whether each of its elements reaches only the observations at its own place."""
    return all(((at == np.arange(len(at))) | (at < 0)).all() for at in parameter.elements.values())


def _drawn(
    fit: FitRecord,
    basis: PredictionBasis,
    parameters: Sequence[RowParameter],
    target: str,
    seed: int,
    replayer: Replayer,
    new: NewRows,
) -> tuple[Replayer, list[str]]:
    notes, factors = [], fit.samples.derived.factors
    for at, parameter in enumerate(parameters):
        others = {name for p in parameters if p is not parameter for name in p.elements}
        given = [n for n in _given(factors, parameter, new, target) if n not in others]
        replayer = drawn_afresh(parameter, replayer, given, seed + at)
        condition = f", given the row's {listing(given)}" if given else ""
        notes.append(f"Each row's {parameter.name} is drawn as a new one{condition}.")
    counts = {gaps.count: basis.data.values[gaps.count] for gaps in fit.data.encoder.gaps}
    for gaps in fit.data.encoder.gaps:
        if count := new.data.values[gaps.count] - counts[gaps.count]:
            notes.append(
                f"{gaps.name} is missing in {counted(count, 'row')}, where it is drawn from its "
                "distribution."
            )
    return with_members_drawn(replayer, counts, seed), notes


def _given(factors: Factors, parameter: RowParameter, new: NewRows, target: str) -> list[str]:
    """Return the outcomes in the rows that tell of the parameter, and are not being predicted."""
    reached = [outcome for outcome in factors.outcomes if outcome.name in parameter.elements]
    present = [o for o in reached if o.source not in new.stand_ins and o.name != target]
    if len(present) < len(reached):
        return [outcome.name for outcome in present]
    # The rows have them all. One that is centred on the parameter alone is its measurement.
    dependence = Dependence(factors.graph)
    measurements = [
        outcome.name
        for outcome in reached
        if dependence.parameters_in(outcome.likelihoods[0].inputs[:1]) == {parameter.name}
    ]
    return measurements if len(measurements) < len(reached) else []
