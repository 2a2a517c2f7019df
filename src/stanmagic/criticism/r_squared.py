"""Bayesian R², where it measures what the predictors explain.

Gelman, Goodrich, Gabry and Vehtari (2019), "R-squared for Bayesian regression models".
"""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import logit, ndtri

from stanmagic.analysis import flow
from stanmagic.arrays import Floats
from stanmagic.criticism.row_weights import weights_of
from stanmagic.data.readings import Computed
from stanmagic.derived.in_numpy import against_stan
from stanmagic.effects.predictors import data_read_by
from stanmagic.engine import require_memory
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.lang.expressions import IntLiteral
from stanmagic.prediction.expectation import OutcomeMeans, means_of
from stanmagic.stats.row_draws import RowDraws, Rows
from stanmagic.stats.weighted import variance
from stanmagic.transforms.replay_outputs import Quantity

_COMPARE = (
    "To see what a predictor adds, fit the model without it too, and compare the two: "
    'stanmagic.compare({"with": fit, "without": other}).'
)
_MOST_PARAMETERS_PER_ROW = 2 / 3  # Past this, most rows have one to themselves.
_MOST_OPTIMISM = 0.15  # How far the R² may lie above that of rows that are left out.
_TESTED_DRAWS = 4
_LINKS = (np.asarray, np.log, logit, ndtri, lambda chance: np.log(-np.log1p(-chance)))


def r_squared(fit: FitRecord, var_name: str | None = None) -> xr.DataArray:
    """Return the variance of the means over that plus the residuals' variance, for each draw."""
    means, derived = means_of(fit, var_name), fit.samples.derived
    coverage = derived.coverage(means.outcome)
    used = coverage.is_used
    problems = {
        "these draws are from the prior alone": fit.samples.is_prior,
        "it has categories": means.outcome.has_categories,
        "it is censored": coverage.censoring.any(),
        "it is not one column of values": coverage.modelled.ndim != 1 or used.sum() < 2,
        "it has negative weights": coverage.weights is not None and coverage.weights.min() < 0,
    }
    for problem in (words for words, applies in problems.items() if applies):
        raise StanError(f"{means.title} has no R², as {problem}.")
    seen = (means.scale.back(coverage.modelled) if means.scale else coverage.modelled)[used]
    if not np.ptp(seen):
        raise StanError(f"{means.title} has no R², as it is the same in every row.")
    weights = weights_of(coverage)[used]
    _require_shared_parameters(means, max(len(seen), weights.sum()))
    _require_no_offset(means)
    r2, left_out = _r2_and_left_out_r2(
        means.of_fitted_rows().where(used), _log_lik(means).where(used), seen, weights
    )
    if r2.mean() > max(left_out, 0) + _MOST_OPTIMISM:
        how_well = f"it is {left_out:.2f}" if left_out > 0 else "it does no better than their mean"
        raise StanError(
            f"An R² of {means.title} would mislead. The model's means vary far more than it can "
            f"predict: for rows that are left out of the fit, {how_well}. {_COMPARE}"
        )
    chains, draws = fit.samples.shape
    counters = {"chain": np.arange(chains), "draw": np.arange(draws)}
    return xr.DataArray(r2.reshape(chains, draws), counters, name="r2")


def _require_shared_parameters(means: OutcomeMeans, n_rows: float) -> None:
    """Refuse a parameter for each row, which can follow the outcome whatever the predictors are."""
    for name in sorted(means.outcome.parameters):
        draws = means.fit.samples.variables.get(name)
        count = 0 if draws is None else max(draws.shape[2:], default=0)
        if count > _MOST_PARAMETERS_PER_ROW * n_rows:
            raise StanError(
                f"{means.title} has no R², as the model has a parameter for nearly every row "
                f"({name}). That can follow the outcome even if the predictors are pure noise."
            )


def _require_no_offset(means: OutcomeMeans) -> None:
    """Refuse data that move the mean with no coefficient, as trials and exposures do.

    Each variable is changed in turn. With no coefficient, the change that this makes on the scale
    of a link function is the same in every draw.
    """
    fit, outcome = means.fit, means.outcome
    replayer = fit.samples.derived.replayer
    few = replayer.at(np.unique(np.linspace(0, replayer.n_draws - 1, _TESTED_DRAWS).astype(int)))
    before, trials = means.compute(few), _most_trials(means)
    read = {
        name: np.asarray(few.values[name])
        for name in sorted(data_read_by(fit.samples.derived.factors, outcome))
        if np.shape(few.values[name])[:1] == before.shape[1:] and np.size(few.values[name])
    }
    # A line through the origin is proportional to its one predictor, which is no exposure.
    links = _LINKS if outcome.is_discrete or len(read) > 1 else _LINKS[:1]
    for name, values in read.items():
        if values.ndim > 1 or not np.ptp(values):
            continue
        # Values that occur keep to the declared bounds, and no count exceeds its raised trials.
        raised = np.maximum(values, np.roll(values, 1))
        try:
            after = means.compute(replace(few, values={**few.values, name: raised}))
        except StanError:  # The program ties this variable to others, so it is no plain offset.
            continue
        with np.errstate(all="ignore"):
            changes = [link(after / trials) - link(before / trials) for link in links]
            plain = [raised - values, np.log(raised / values)]
        if any(_is_same_in_every_draw(change, plain) for change in changes):
            raise StanError(
                f"{means.title} has no R², as {_as_typed(fit, name)} moves its mean with no "
                "coefficient, as an offset, an exposure or a number of trials does. That alone "
                f"would give an R² to predictors of pure noise. {_COMPARE}"
            )


def _most_trials(means: OutcomeMeans) -> float:
    """Return what turns a binomial's mean into its chance, or 1 for any other distribution."""
    call = means.outcome.likelihoods[0].distribution
    if not call or [parameter.name for parameter in call.traits.parameters[:1]] != ["trials"]:
        return 1
    trials = call.arguments[0]
    if isinstance(trials, IntLiteral):
        return float(trials.value)
    values = means.fit.data.values
    return max(
        (float(np.max(values[n])) for n in flow.containers(trials) if n in values), default=1
    )


def _is_same_in_every_draw(change: Floats, plain: list[Floats]) -> bool:
    """Return whether `change`, as (draw, row), is the same in all draws, and is not zero.

    An optimum has one draw, which is set against the `plain` changes instead.
    """
    is_known = np.isfinite(change).all(axis=0)
    change = change[:, is_known]
    size = abs(change).max(initial=0)
    expected = [change[0]] if len(change) > 1 else [candidate[is_known] for candidate in plain]
    return size > 1e-8 and any(
        (abs(change - candidate) <= 1e-5 * size).all() for candidate in expected
    )


def _as_typed(fit: FitRecord, name: str) -> str:
    """Return the expression or the columns that a variable was made from, or else its name."""
    recipe = fit.data.encoder.recipe(name)
    if recipe and isinstance(recipe.reading, Computed):
        return recipe.reading.typed
    return " and ".join(recipe.reading.columns if recipe else ()) or name


def _log_lik(means: OutcomeMeans) -> RowDraws:
    replayer, outcome = means.fit.samples.derived.replayer, means.outcome

    def whole() -> Floats:
        size = means.fit.samples.derived.coverage(outcome).modelled.size
        require_memory(replayer.n_draws * size, "R²")
        return np.nan_to_num(replayer.run(Quantity.LOG_LIK).outcomes[outcome.name][:, 0], False)

    table = against_stan.in_blocks(replayer, outcome, Quantity.LOG_LIK, lambda _, v: v, whole)
    return table or RowDraws.of(whole())


def _r2_and_left_out_r2(
    fitted: RowDraws, log_lik: RowDraws, seen: Floats, weights: Floats
) -> tuple[Floats, float]:
    """Return each draw's R², and the leave-one-out R², in one pass over the rows.

    The second is by truncated importance sampling (Ionides 2008).
    """
    shares, errors = weights / weights.sum(), np.empty(len(seen))
    # Sums of squares keep their digits if they are taken about a typical value.
    origin = fitted.read(shares.argmax(keepdims=True))
    centred = seen - shares @ seen

    def sums(rows: Rows, block: Floats) -> Floats:
        # Of a row with a weight, one observation is left out.
        densities = log_lik.read(rows) / np.maximum(weights[rows, None], 1)
        ratios = np.exp(densities.min(axis=1, keepdims=True) - densities)
        ratios = np.minimum(ratios, ratios.mean(axis=1, keepdims=True) * np.sqrt(fitted.n_draws))
        errors[rows] = seen[rows] - np.vecdot(block, ratios) / ratios.sum(axis=1)
        moved = block - origin
        terms = moved, moved**2, (centred[rows, None] - moved) ** 2
        return np.array([np.einsum("r,rd->d", shares[rows], term) for term in terms])

    mean, squares, residual_squares = sum(fitted.map(sums, "R²"), np.zeros((3, 1)))
    explained, left = np.maximum([squares - mean**2, residual_squares - mean**2], 0)
    left_out = 1 - variance(errors, weights) / variance(seen, weights)
    return explained / (explained + left), float(left_out)
