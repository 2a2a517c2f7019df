"""The links' arithmetic, for the quick fits that size the default priors."""

import math

import numpy as np

from stanmagic.data.labels import Array


def apply_link(link: str, mean: Array) -> Array:
    """Apply the link: from the outcome's scale to the linear predictor's."""
    if link in ("identity", "log"):
        return mean if link == "identity" else np.asarray(np.log(mean))
    if link == "cloglog":
        return np.asarray(np.log(-np.log1p(-mean)))
    from scipy.special import logit, ndtri  # Slow to import.

    return np.asarray(logit(mean) if link == "logit" else ndtri(mean))


def log_odds(link: str, predictor: Array) -> tuple[Array, Array]:
    """Return the log odds that a linear predictor stands for, and their derivative."""
    if link == "logit":
        return predictor, np.ones(len(predictor))
    if link == "cloglog":
        hazard = np.exp(np.clip(predictor, -300, 30))
        chance = -np.expm1(-hazard)
        return hazard + np.log(chance), hazard / chance
    from scipy.special import log_ndtr

    yes, no = log_ndtr(predictor), log_ndtr(-predictor)
    return yes - no, np.exp(-(predictor**2) / 2 - yes - no) / math.sqrt(2 * math.pi)
