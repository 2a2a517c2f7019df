"""Averages over draws, with their Monte Carlo errors."""

import numpy as np
from scipy.special import logsumexp

from stanmagic.arrays import Floats
from stanmagic.stats import convergence


def log_mean_exp(values: Floats) -> tuple[Floats, Floats]:
    """Return the log of the mean of exp(values) over (chain, draw), and its standard error.

    The error comes near 1 where a single draw carries the mean. The true one may then be far more.
    """
    count = values.shape[0] * values.shape[1]
    with np.errstate(all="ignore"):
        estimate = logsumexp(values, axis=(0, 1)) - np.log(count)
        shares = np.exp(values - estimate)
    flat = np.nan_to_num(shares).reshape(*values.shape[:2], -1)
    ess = convergence.describe(flat)[:, convergence.COLUMNS.index("ess_bulk")]
    effective = np.fmin(ess, count).reshape(values.shape[2:])
    return np.asarray(estimate), np.asarray(shares.std(axis=(0, 1)) / np.sqrt(effective))
