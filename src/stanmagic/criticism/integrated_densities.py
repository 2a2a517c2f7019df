"""Gives LOO each row's density with the row's own parameter integrated out.

Leaving a row out would leave that parameter with no data, which importance sampling cannot follow.
Vehtari, Mononen, Tolvanen, Sivula and Winther (2016), "Bayesian leave-one-out cross-validation
approximations for Gaussian latent variable models".
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.criticism.pointwise import chosen_log_liks
from stanmagic.data.wording import counted, listing
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.fit_samples import derived_of
from stanmagic.derived.in_numpy import against_stan
from stanmagic.derived.quantities import Derived
from stanmagic.derived.row_parameters.finding import row_parameters
from stanmagic.derived.row_parameters.integrating import drawn_afresh, integrated_log_lik
from stanmagic.derived.row_parameters.row_parameter import RowParameter
from stanmagic.draws.samples import Samples
from stanmagic.transforms.replay_outputs import Quantity

# An integral takes about 50 densities. Past so many of them, some draws are skipped.
_MOST_INTEGRALS, _FEWEST_DRAWS = 500_000, 1000


@dataclass(frozen=True, eq=False)
class IntegratedDensities:
    """The log densities as (draw, observation), and what was integrated out of them."""

    values: Floats
    draws: NDArray[np.intp]  # Which of the fit's.
    parameter: RowParameter | None  # If there is just one, and it is out of every row that has it.
    notes: tuple[str, ...]


_computed: WeakKeyDictionary[Samples, dict[str | None, IntegratedDensities]] = WeakKeyDictionary()


def integrated_densities(samples: Samples, var_name: str | None) -> IntegratedDensities | None:
    """Return the derived densities that `var_name` means, if a parameter can be integrated out."""
    derived, variables = derived_of(samples), chosen_log_liks(samples, var_name)
    if derived is None or not variables:
        return None
    names = {variable.outcome.name for variable in variables}
    parameters = [p for p in row_parameters(derived) if names & p.elements.keys()]
    if not parameters:
        return None
    if var_name not in (computed := _computed.setdefault(samples, {})):
        masks = [derived.coverage(variable.outcome).has_density.ravel() for variable in variables]
        (chains, length), count = samples.shape, sum(int(mask.sum()) for mask in masks)
        step = max(1, chains * length // max(_FEWEST_DRAWS, _MOST_INTEGRALS // count))
        draws = np.arange(chains * length).reshape(chains, length)[:, ::step].ravel()
        parts = [integrated_log_lik(derived, v, parameters, draws) for v in variables]
        values = np.hstack([part[:, mask] for (part, _), mask in zip(parts, masks, strict=True)])
        n_unsettled = sum(int(is_unsettled.sum()) for _, is_unsettled in parts)
        own = tuple(parameter.name for parameter in parameters)
        notes = [f"A row's own {listing(own)} is integrated out, as it would be for a new row."]
        if n_unsettled:
            notes.append(f"That could not be done precisely for {counted(n_unsettled, 'row')}.")
        if len(own) > 1:
            notes.append("Where a row has several, only the first is.")
        is_complete = not n_unsettled and len(own) == 1
        computed[var_name] = IntegratedDensities(
            values, draws, parameters[0] if is_complete else None, tuple(notes)
        )
    return computed[var_name]


def replicates_to_match(
    derived: Derived, variable: DerivedVariable, integrated: IntegratedDensities, seed: int
) -> Floats | None:
    """Return replicates as (draw, observation), for which each row's parameter is drawn afresh."""
    parameter, outcome = integrated.parameter, variable.outcome
    if parameter is None or derived.replayer.parameters[parameter.name].ndim > 2:
        return None
    given = parameter.elements.keys() - {outcome.name}
    replayer = drawn_afresh(parameter, derived.replayer.at(integrated.draws), given, seed)
    replayed = against_stan.replay(replayer, [outcome], Quantity.REPLICATE, seed + 1)
    values = derived.to_variable_scale(replayed, variable, derived.stan_data)
    return np.asarray(values[:, derived.coverage(outcome).is_used])
