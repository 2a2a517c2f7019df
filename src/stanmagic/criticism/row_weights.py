"""What the weight of a row means when a model is criticised.

A row with a weight of w stands for w observations. A predictive check repeats it in proportion to
any weight. LOO leaves out one of its observations if all the weights are whole numbers, and
otherwise the whole row.
"""

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis.factors import Outcome
from stanmagic.arrays import Floats
from stanmagic.derived.quantities import Derived
from stanmagic.derived.verification import Coverage
from stanmagic.stats.weighted import systematic_sample

_MOST_COPIES = 10_000


def weights_of(coverage: Coverage) -> Floats:
    """Return the weight of each element of an outcome, which is 1 if the model gives none."""
    return np.ones(coverage.modelled.shape) if coverage.weights is None else coverage.weights


def frequency_weights(derived: Derived, outcomes: list[Outcome]) -> Floats | None:
    """Return each observation's weight, if there are weights and all are whole and positive."""
    coverages = [derived.coverage(outcome) for outcome in outcomes]
    if all(coverage.weights is None for coverage in coverages):
        return None
    weights = np.concatenate([weights_of(coverage)[coverage.has_density] for coverage in coverages])
    return weights if ((weights >= 1) & (weights == np.round(weights))).all() else None


def rows_repeated_by_weight(coverage: Coverage) -> NDArray[np.intp]:
    """Return the places of the rows that are used, repeated in proportion to their weights."""
    used = np.flatnonzero(coverage.is_used)
    weights = weights_of(coverage)[used]
    count = max(len(used), min(round(weights.sum()), _MOST_COPIES))
    return used[systematic_sample(weights, count)]
