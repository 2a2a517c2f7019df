"""Normal approximations to each row's likelihood, as iteratively reweighted least squares makes.

They only shape the sampler's coordinates, so a rough one costs time and never accuracy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from stanmagic.arrays import Floats
from stanmagic.formula.links import apply_link, log_odds
from stanmagic.formula.regression_model import Regression
from stanmagic.formula.terms.term import Values

_LONGEST_STEP = 3  # On the scale of a link, in one round.
_LOGITS_PER_PROBIT = 1.7
_ROBUST_DEGREES = 4  # Of the Student t by which outlying rows are weighted down.


class WorkingRows(NamedTuple):
    """What each row says of its linear predictor: a value, and the precision of that."""

    targets: Floats
    precisions: Floats


@dataclass(frozen=True)
class WorkingModel:
    # Approximates the rows near these linear predictors, or with None, near the outcomes.
    near: Callable[[Floats | None], WorkingRows]
    has_unknown_noise: bool = False  # Whether the precisions are all to be divided by a variance.
    is_linear: bool = False  # Whether the rows are the same near any linear predictors.


def model_of_mean(
    regression: Regression, values: Values, category: int = 0, sigma: Floats | None = None
) -> WorkingModel:
    """Return the working model of the mean, or of one category. `sigma` is by row, if known."""
    family, y, weights = regression.family, np.asarray(values["y"]), row_weights(values)
    if family.has_hurdle or family.density.has_sure_zeros:
        weights = weights * (y > 0)
    if family.is_continuous:
        return _continuous(regression, values, weights, sigma)
    if category:
        return _yes_or_no("logit", 1.0 * (y == category), np.isin(y, [1, category]) * weights)
    if family.has_cutpoints:
        return _ordinal(y, weights, _LOGITS_PER_PROBIT if family.link == "probit" else 1)
    if family.support == "count":
        return _counts(y, weights, is_spread=bool(family.parameter("phi")))
    trials = np.asarray(values.get("trials", 1))
    if family.parameter("phi"):  # A beta-binomial's trials tell less than separate ones.
        return _yes_or_no(family.link, y / np.maximum(trials, 1), weights * np.sqrt(trials))
    return _yes_or_no(family.link, y / np.maximum(trials, 1), weights * trials)


def model_of_parameter(
    regression: Regression, values: Values, parameter: str, residuals: Floats
) -> WorkingModel | None:
    """Return the working model of one of the family's own parameters, or None if there is none."""
    y, weights = np.asarray(values["y"]), row_weights(values)
    if parameter in ("hu", "zi"):  # Only some of the zeros are sure ones, which tells less.
        return _yes_or_no("logit", 1.0 * (y == 0), weights * (1 if parameter == "hu" else 0.3))
    if parameter != "sigma" or regression.response.has_se:
        return None
    weights = weights * (y > 0 if regression.family.has_hurdle else 1)
    typical = np.log(np.average(residuals**2, weights=weights + 1e-300) + 1e-300) / 2

    def near(log_sigma: Floats | None) -> WorkingRows:
        log_sigma = np.full(len(y), typical) if log_sigma is None else log_sigma
        step = ((residuals * np.exp(-log_sigma)) ** 2 - 1) / 2
        return WorkingRows(log_sigma + np.minimum(step, _LONGEST_STEP), 2 * weights)

    return WorkingModel(near)


def row_weights(values: Values) -> Floats:
    """Return how many exact observations each row is worth. A censored one counts as half."""
    weights = np.asarray(values.get("weights", np.ones(values["N"])), float)
    return np.asarray(weights * np.where(np.asarray(values.get("cens", 0)) == 0, 1, 0.5))


def on_the_link(regression: Regression, values: Values) -> Floats:
    """Return a continuous outcome on the scale of its linear predictor. A hurdle's zeros are 0."""
    y, family = np.asarray(values["y"], float), regression.family
    return apply_link(family.link, np.where(y == 0, 1, y) if family.has_hurdle else y)


def _continuous(
    regression: Regression, values: Values, weights: Floats, sigma: Floats | None
) -> WorkingModel:
    targets, response = on_the_link(regression, values), regression.response
    known = np.asarray(values["se"]) if response.has_se else sigma
    is_robust = regression.family.name == "student_t"

    def near(eta: Floats | None) -> WorkingRows:
        squares = (targets - (np.median(targets) if eta is None else eta)) ** 2
        variances = np.ones(len(targets)) if known is None else known**2
        if response.has_sigma_beside_se:
            variances = variances + max(squares.mean() - variances.mean(), squares.mean() / 10)
        precisions = weights / np.maximum(variances, 1e-300)
        if is_robust and (usual := 2 * np.median(squares / variances)) > 0:
            precisions /= 1 + squares / variances / usual / _ROBUST_DEGREES
        return WorkingRows(targets, precisions)

    is_linear = not (is_robust or response.has_sigma_beside_se)
    return WorkingModel(near, has_unknown_noise=known is None, is_linear=is_linear)


def _stepped(eta: Floats, scores: Floats, information: Floats, weights: Floats) -> WorkingRows:
    """Return the rows of a Newton step, from each one's first and second derivatives."""
    # A row that is badly predicted would otherwise ask for an endless step.
    information = np.maximum(information, np.abs(scores) / (10 * _LONGEST_STEP) + 1e-12)
    return WorkingRows(eta + scores / information, weights * information)


def _yes_or_no(link: str, shares: Floats, trials: Floats) -> WorkingModel:
    def near(eta: Floats | None) -> WorkingRows:
        eta = apply_link(link, (trials * shares + 0.5) / (trials + 1)) if eta is None else eta
        odds, stretch = log_odds(link, eta.clip(-20, 3 if link == "cloglog" else 20))
        chance = expit(odds)
        return _stepped(
            eta, (shares - chance) * stretch, chance * expit(-odds) * stretch**2, trials
        )

    return WorkingModel(near)


def _counts(y: Floats, weights: Floats, is_spread: bool) -> WorkingModel:
    def near(eta: Floats | None) -> WorkingRows:
        eta = np.log(y + 0.5) if eta is None else eta
        mean, spread = np.exp(eta.clip(-50, 50)), 0.0
        if is_spread:  # By the method of moments, 1 / phi.
            scale = weights / (1 + mean) ** 2
            spread = max(0.0, scale @ ((y - mean) ** 2 - mean) / (scale @ mean**2 + 1e-300))
        damping = 1 + min(spread, 10) * mean
        return _stepped(eta, (y - mean) / damping, mean / damping, weights)

    return WorkingModel(near)


def _ordinal(y: Floats, weights: Floats, stretch: float) -> WorkingModel:
    codes = np.unique(y, return_inverse=True)[1]
    below = np.cumsum(np.bincount(codes))[:-1] / len(codes)

    def near(eta: Floats | None) -> WorkingRows:
        eta = np.zeros(len(codes)) if eta is None else eta
        logits, cutpoints = stretch * eta, logit(below) + stretch * eta.mean()
        for _ in range(4):  # Newton's steps, towards the categories' own shares.
            chances = expit(cutpoints - logits[:, None])
            slopes = np.mean(chances * (1 - chances), axis=0) + 1e-6
            cutpoints = cutpoints + ((below - chances.mean(axis=0)) / slopes).clip(-2, 2)
        edges = np.r_[-np.inf, cutpoints, np.inf]
        low, high = expit(edges[codes] - logits), expit(edges[codes + 1] - logits)
        information = stretch**2 * (low * (1 - low) + high * (1 - high))
        return _stepped(eta, stretch * (low + high - 1), information, weights)

    return WorkingModel(near)
