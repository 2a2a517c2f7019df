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
from stanmagic.data.rebinding import fixed_sizes
from stanmagic.data.stan_arithmetic import evaluate, plain_name
from stanmagic.data.variations import with_new_groups
from stanmagic.derived.replay_runs import Replayer, not_derived_error, parameter_draws
from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.draws.labelling import stored_name
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.lang import Program
from stanmagic.prediction.new_rows import PredictionBasis, basis_of, seed_for
from stanmagic.side_programs import side_model
from stanmagic.transforms.new_groups import NewGroups, new_groups
from stanmagic.transforms.replay_outputs import Quantity

_DRAWS_TRIED = 4
_DRAW_IT_YOURSELF = (
    "To predict for one, draw its effect and then a y_new in generated quantities, fit again, and "
    'read fit["y_new"].'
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
    data, old = with_new_groups(fit.model.program, basis.data, sources, columns), basis.data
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
    derived, program = fit.samples.derived, fit.model.program
    derived.density_check()
    fitted, declared = derived.replayer, program.declared("parameters")
    read = {
        name for parameter in declared for size in parameter.type.shape for name in size.names()
    }
    sizes = tuple(
        sorted(s for s in read & data.values.keys() if data.values[s] != fitted.values[s])
    )
    if not sizes:
        return replace(fitted, values=data.values)
    plan, model = _drawing_program(program, sizes)
    arrays = {d.name: fit.samples.variable(stored_name(d.name)).values for d in declared}
    padded = {
        plan.given_as.get(d.name, d.name): _padded(arrays[d.name], d.type.shape, data.values)
        for d in declared
    }
    values = data.values | {name: fitted.values[size] for size, name in plan.counts.items()}
    replayed = fitted.run_side_program(model, values, parameter_draws(plan.program, padded), seed)
    if complaint := replayed.complaint:
        raise not_derived_error(
            program,
            f"A new group could not be drawn. Stan said: {complaint.reason}",
            complaint.location,
        )
    arrays |= {
        name: replayed.generated[name][None] for name in plan.given_as if name in replayed.generated
    }
    return replace(
        fitted, values=data.values, parameters=parameter_draws(program, arrays, data.values)
    )


@lru_cache(maxsize=8)
def _drawing_program(program: Program, sizes: tuple[str, ...]) -> tuple[NewGroups, CheckedModel]:
    """Return the program that draws new groups for these sizes, and its model."""
    plan = new_groups(factors_of(graph_of(program)), sizes, _DRAW_IT_YOURSELF)
    return plan, side_model(plan.program)


def _padded(draws: Any, shape: Sequence[Any], values: Mapping[str, Any]) -> Any:
    """Return a parameter's draws with zeros for the elements that its sizes have gained."""
    counts = [evaluate(size, values) if plain_name(size) else None for size in shape]
    more = [
        (0, (count or length) - length)
        for count, length in zip(counts, draws.shape[2:], strict=True)
    ]
    return np.pad(draws, [(0, 0), (0, 0), *more])


def require_same_for_fitted_rows(fit: FitRecord, extended: Replayer) -> None:
    """Raise if adding groups changes the fitted rows' densities, as it does in `z - mean(z)`."""
    fitted = fit.samples.derived.replayer
    some = np.unique(np.linspace(0, fitted.n_draws - 1, _DRAWS_TRIED).astype(int))
    before, after = (replayer.at(some).run(Quantity.LOG_LIK) for replayer in (fitted, extended))
    for outcome in fitted.factors.outcomes:
        old = before.outcomes[outcome.name]
        new = after.outcomes[outcome.name][tuple(map(slice, old.shape))]
        if not np.allclose(old, new, rtol=1e-7, atol=1e-7, equal_nan=True):
            reason = (
                "Adding a group changes the fitted ones, as it does where the program centres the "
                "groups' effects or predictors. So a new one cannot be drawn for this likelihood"
            )
            place = outcome.likelihoods[0].statement.location
            raise not_derived_error(fit.model.program, reason, place, _CENTRE_OUTSIDE)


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
