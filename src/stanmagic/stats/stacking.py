"""Weights for the mixture of several models that predicts best.

Yao, Vehtari, Simpson and Gelman (2018), "Using stacking to average Bayesian predictive
distributions". ArviZ has them only inside its own comparison, which knows no weighted rows.
"""

import numpy as np
from scipy import special

from stanmagic.arrays import Floats


def stacking_weights(pointwise: Floats, counts: Floats) -> Floats:
    """Return a weight for each model, from the elpd of each of `counts` as (observation, model)."""
    from scipy import optimize  # It is slow to import.

    densities, shares = special.softmax(pointwise, axis=1), counts / counts.sum()

    def loss(weights: Floats) -> tuple[float, Floats]:
        # With the sum as a penalty, the best weights add up to 1 and need no constraint.
        mixed = densities @ weights
        return weights.sum() - shares @ np.log(mixed), 1 - (shares / mixed) @ densities

    n_models = pointwise.shape[1]
    best = optimize.minimize(
        loss,
        np.full(n_models, 1 / n_models),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1e-12, None)] * n_models,
        options={"ftol": 1e-15, "gtol": 1e-10},
    )
    return np.asarray((best.x / best.x.sum()).round(10))
