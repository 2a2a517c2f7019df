"""Measures how far each element's posterior moves when its prior is made wider."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from stanmagic.arrays import Floats
from stanmagic.diagnostics import thresholds
from stanmagic.diagnostics.prior_suspects import Suspect
from stanmagic.draws.experiment_results import WidenedElement
from stanmagic.draws.samples import Samples
from stanmagic.draws.stated_priors import StatedPrior
from stanmagic.engine import Arrays
from stanmagic.stats import convergence

_FEWEST_EFFECTIVE = 20  # Effective draws, for the chains to count as having mixed.
_UNLIKELY = 0.05  # The old prior's probability beyond a value that it excludes.
_MOST_MOVED = 500
_QUARTILES_PER_SD = 1.349


def old_draws(samples: Samples, prior: StatedPrior) -> Floats:
    """Return the fit's own draws of the prior's elements, as (draw, element)."""
    return _columns(samples.flat(prior.variable), prior.positions)


def held_back(
    samples: Samples, suspects: list[Suspect], wider: Arrays, strictness: float = 1
) -> tuple[WidenedElement, ...]:
    """Return the elements whose old posterior is far outside the `wider` one, the worst first.

    The limit on the distance allows for the number of elements, and is multiplied by `strictness`.
    """
    count = sum(int(suspect.elements.sum()) for suspect in suspects)
    limit = -special.ndtri(special.ndtr(-thresholds.PRIOR_HOLDS) / count) * strictness
    ranked = []
    for suspect in suspects:
        prior = suspect.prior
        old, new = old_draws(samples, prior), _columns(wider[prior.variable], prior.positions)
        distance = _distance(np.median(old, axis=0), new, is_positive=prior.low == 0)
        middle = np.median(new, axis=0)
        is_far = np.abs(middle - np.median(old, axis=0)) > limit * old.std(axis=0)
        # If its own prior allows the new place, it was another that kept it away.
        below = prior.mass(prior.low, middle) / prior.mass(prior.low, prior.high)
        is_excluded = np.minimum(below, 1 - below) < _UNLIKELY
        for at in np.flatnonzero(suspect.elements & is_far & is_excluded & (distance > limit)):
            ranked.append((-distance[at], _describe(wider, prior.variable, prior.positions[at])))
    return tuple(element for _, element in sorted(ranked, key=lambda pair: pair[0]))


def moved_elements(samples: Samples, wider: Arrays) -> tuple[WidenedElement, ...]:
    """Return the elements of any variable whose median moves by more than one of the new sds."""
    moved = list[WidenedElement]()
    for name in (name for name in samples.posterior_names if name in wider):
        positions = np.arange(samples.flat(name).shape[2])
        old, new = _columns(samples.flat(name), positions), _columns(wider[name], positions)
        distance = _distance(np.median(old, axis=0), new, is_positive=False)
        moved += [_describe(wider, name, at) for at in positions[distance > 1][:_MOST_MOVED]]
    return tuple(moved[:_MOST_MOVED])


def _columns(values: NDArray[Any], positions: NDArray[np.intp]) -> Floats:
    """Return (draw, element) from (chain, draw, ...)."""
    count = values.shape[0] * values.shape[1]
    return np.asarray(values.reshape(count, values.size // count)[:, positions], float)


def _distance(old: Floats, new: Floats, is_positive: Any) -> Floats:
    """Return how many sds of the `new` draws lie between their median and `old`."""
    with np.errstate(all="ignore"):
        lowest, lower, middle, upper = np.quantile(new, [0.05, 0.25, 0.5, 0.75], axis=0)
        plain = np.abs(middle - old) / (upper - lower)
        in_logs = np.abs(np.log(middle / old)) / np.log(upper / lower)
    # Logs put zero infinitely far off, even from a posterior that runs right up to it.
    reaches_zero = (old < middle) & (lowest - old < 0.6 * (lower - lowest))
    distance = np.where(is_positive, np.where(reaches_zero, 0, in_logs), plain)
    return np.asarray(np.nan_to_num(_QUARTILES_PER_SD * distance, posinf=0))


def _describe(wider: Arrays, variable: str, position: Any) -> WidenedElement:
    draws = _columns(wider[variable], np.array([position]))
    lower, middle, upper = np.quantile(draws, [0.25, 0.5, 0.75])
    table = convergence.describe(draws.reshape(len(wider[variable]), -1, 1))
    mixes = table[0, convergence.COLUMNS.index("ess_bulk")] >= _FEWEST_EFFECTIVE
    sd = float(upper - lower) / _QUARTILES_PER_SD if mixes else 0.0
    return WidenedElement(variable, int(position), float(middle), sd)
