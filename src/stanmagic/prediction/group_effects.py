"""Draws for groups that a fit never saw, and draws with no group effects at all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.outcomes import indexed_sizes, observed
from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData
from stanmagic.data.added_groups import with_new_groups
from stanmagic.data.encoding import long_table_in
from stanmagic.data.rebinding import fixed_sizes, sizes_of_parameters
from stanmagic.data.reshaping.reshaped_rows import with_new_labels
from stanmagic.data.stan_arithmetic import evaluate, plain_name
from stanmagic.derived.replay_runs import Replayer, not_derived_error, parameter_draws
from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.lang import Declaration, Location, Program
from stanmagic.prediction.new_rows import PredictionBasis, basis_of, seed_for
from stanmagic.side_programs import side_model
from stanmagic.transforms.new_groups import NewGroups, new_groups
from stanmagic.transforms.replay_outputs import Quantity

_DRAWS_TRIED = 4
_DRAW_IT_YOURSELF = (
    "To predict for one, draw its effect and then a y_new in generated quantities, fit again, and "
    'read fit["y_new"].'
)
_FORECAST_IT_YOURSELF = (
    "Write each state as level[t] ~ normal(level[t - 1], tau), or with another distribution, or "
    "draw the forecast in generated quantities."
)
_CENTRE_OUTSIDE = (
    "Centre a predictor in the dataframe and not in the program, and leave the effects uncentred."
)


def basis_for(
    fit: FitRecord,
    sources: Sequence[object],
    columns: Mapping[str, str | Sequence[str]],
    has_new_groups: bool,
    varying: bool,
    seed: int | None,
) -> PredictionBasis:
    """Return the data and draws to predict from: as fitted, with new groups, or with no effects."""
    for name, value in (("new_groups", has_new_groups), ("varying", varying)):
        if not isinstance(value, bool | np.bool_):
            raise StanError(f"{name} is {value!r}, and must be True or False.")
    basis = basis_of(fit.samples.derived)
    if not varying:
        return _without_group_effects(fit, basis)
    basis = replace(basis, data=_with_numbered_groups(fit.model.program, basis.data))
    if not has_new_groups:
        return basis
    program, old = fit.model.program, basis.data
    if (table := long_table_in(old, sources)) is not None:
        data = with_new_labels(program, old, table, sizes_of_parameters(program))
    else:
        data = with_new_groups(program, old, sources, columns)
    added = {
        s: [*map(str, labels[len(old.labels[s]) :])]
        for s, labels in data.labels.items()
        if labels != old.labels[s]
    }
    if not added:
        return basis
    if fit.settings.method == "optimize":
        raise StanError(
            "An optimised fit would give one random draw of each new group, and that is no "
            'estimate. Fit with --method laplace (in Python, method="laplace"), which is as quick.'
        )
    replayer = with_new_members(fit, data, seed_for(fit, "new groups", data, seed))
    require_same_for_fitted_rows(fit, replayer)
    notes = tuple(f"Drawn as new groups: {brief_list(labels)}." for labels in added.values())
    return PredictionBasis(data, replayer, notes=notes)


def _with_numbered_groups(program: Program, data: BoundData) -> BoundData:
    """Label groups that were given as the numbers 1 to J, so that J + 1 is known as a new one."""
    graph, tied = graph_of(program), fixed_sizes(program, data)
    labels, recipes = dict(data.labels), {recipe.name: recipe for recipe in data.encoder.recipes}
    for index in program.declared("data"):
        size = plain_name(indexed_sizes(graph).get(index.name)) or plain_name(index.type.upper)
        is_index = index.type.scalar == "int" and len(index.type.shape) == 1
        is_unlabelled = size in tied and size in data.values and size not in data.labels
        if size and is_index and is_unlabelled and index.name in recipes.keys() - observed(graph):
            labels[size] = list(range(1, data.values[size] + 1))
            groups = tuple((number,) for number in labels[size])
            recipes[index.name] = replace(recipes[index.name], groups=groups)
    encoder = replace(data.encoder, recipes=tuple(recipes.values()))
    return replace(data, labels=labels, encoder=encoder)


def with_new_members(fit: FitRecord, data: BoundData, seed: int) -> Replayer:
    """Return a replayer for data in which some sizes have grown.

    The new elements of each parameter are drawn from its fitted distribution of groups.
    """
    fit.samples.derived.density_check()
    fitted = fit.samples.derived.replayer
    return with_members_drawn(replace(fitted, values=data.values), fitted.values, seed)


def with_members_drawn(
    replayer: Replayer, before: Mapping[str, Any], seed: int, are_states: bool = False
) -> Replayer:
    """Return the replayer with a draw for each element that is new since the data `before`.

    With `are_states`, they follow the fitted ones in time.
    """
    program, values = replayer.model.program, replayer.values
    declared = program.declared("parameters")
    if not (sizes := _grown_sizes(program, before, values)):
        return replayer
    plan, model = _drawing_program(program, sizes, are_states)
    arrays = {d.name: _padded(replayer, d) for d in declared}
    padded = {plan.given_as.get(name, name): array for name, array in arrays.items()}
    counts = {name: before[size] for size, name in plan.counts.items()}
    replayed = replayer.run_side_program(
        model, {**values, **counts}, parameter_draws(plan.program, padded), seed
    )
    if complaint := replayed.complaint:
        what = "The next state" if are_states else "A new group"
        reason = f"{what} could not be drawn. Stan said: {complaint.reason}"
        raise not_derived_error(program, reason, complaint.location)
    arrays |= {
        name: replayed.generated[name][None] for name in plan.given_as if name in replayed.generated
    }
    return replace(replayer, parameters=parameter_draws(program, arrays, values))


def _grown_sizes(
    program: Program, before: Mapping[str, Any], after: Mapping[str, Any]
) -> tuple[str, ...]:
    sizes = sizes_of_parameters(program).keys() & before
    return tuple(sorted(size for size in sizes if after[size] != before[size]))


def require_next_states(fit: FitRecord, longer: BoundData) -> None:
    """Raise, with a line of the user's own program, unless it shows how later states are drawn."""
    if sizes := _grown_sizes(fit.model.program, fit.data.values, longer.values):
        new_groups(fit.samples.derived.factors, sizes, _FORECAST_IT_YOURSELF, are_states=True)


@lru_cache(maxsize=8)
def _drawing_program(
    program: Program, sizes: tuple[str, ...], are_states: bool
) -> tuple[NewGroups, CheckedModel]:
    """Return the program that draws new groups for these sizes, and its model."""
    advice = _FORECAST_IT_YOURSELF if are_states else _DRAW_IT_YOURSELF
    plan = new_groups(factors_of(graph_of(program)), sizes, advice, are_states)
    return plan, side_model(plan.program)


def _padded(replayer: Replayer, parameter: Declaration) -> Any:
    """Return a parameter as (1, draw, ...), with zeros for the elements that it has gained."""
    shape = parameter.type.shape
    draws = replayer.parameters.get(parameter.name, np.empty((replayer.n_draws, *[0] * len(shape))))
    counts = [evaluate(size, replayer.values) for size in shape]
    more = [(0, (n or length) - length) for n, length in zip(counts, draws.shape[1:], strict=True)]
    return np.pad(draws, [(0, 0), *more])[None]


def require_same_for_fitted_rows(fit: FitRecord, extended: Replayer) -> None:
    """Raise if adding groups changes the fitted rows' densities, as it does in `z - mean(z)`."""
    if place := where_fitted_rows_change(fit, extended):
        reason = (
            "Adding a group changes the fitted ones, as it does where the program centres the "
            "groups' effects or predictors. So a new one cannot be drawn for this likelihood"
        )
        raise not_derived_error(fit.model.program, reason, place, _CENTRE_OUTSIDE)


def where_fitted_rows_change(fit: FitRecord, extended: Replayer) -> Location | None:
    """Return the line of a likelihood whose fitted rows get other densities in longer data."""
    fitted = fit.samples.derived.replayer
    some = np.unique(np.linspace(0, fitted.n_draws - 1, _DRAWS_TRIED).astype(int))
    before, after = (replayer.at(some).run(Quantity.LOG_LIK) for replayer in (fitted, extended))
    for outcome in fitted.factors.outcomes:
        old = before.outcomes[outcome.name]
        new = after.outcomes[outcome.name][tuple(map(slice, old.shape))]
        if not np.allclose(old, new, rtol=1e-7, atol=1e-7, equal_nan=True):
            return outcome.likelihoods[0].statement.location
    return None


def _without_group_effects(fit: FitRecord, basis: PredictionBasis) -> PredictionBasis:
    """Return the basis with a formula's group effects set to zero."""
    if (formula := fit.data.encoder.formula) is None:
        raise StanError(
            "varying=False is for formulas, where it is known which parameters are group effects. "
            "For a group that the fit never saw, use new_groups=True."
        )
    effects = {grouping.standardised for grouping in formula.groupings}
    parameters = {
        name: np.zeros_like(draws) if name in effects else draws
        for name, draws in basis.replayer.parameters.items()
    }
    unused = tuple(n for own in formula.groupings for n in (own.index, own.design) if n)
    return PredictionBasis(basis.data, replace(basis.replayer, parameters=parameters), unused)
