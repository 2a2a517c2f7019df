"""Picks, from the draws alone, the priors that may be holding a posterior back.

Draws are put on the scale on which their prior is a standard normal. If they have mean z and sd r
there, a normal likelihood lies |z| r / sqrt(1 - r^2) of its own sds away. That is small for most
parameters. As r nears 1 the posterior repeats its prior, and the likelihood could be anywhere.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.hierarchy import is_local_scale, is_standardised
from stanmagic.arrays import Floats
from stanmagic.diagnostics.thresholds import PRIOR_HOLDS
from stanmagic.draws.samples import Samples
from stanmagic.draws.stated_priors import StatedPrior

_MOST_DRAWS = 1000
_DRAWS_PER_EFFECTIVE = 8
_ERRORS = 3  # Monte Carlo errors that z and r are given the benefit of.
_MOST_TOGETHER = 30  # Elements whose combinations are looked at too.
_FEWEST_LATENT = 20
_INVOLVED = 0.1  # An element's weight in a combination of length 1.


@dataclass(frozen=True, eq=False)
class Suspect:
    """A prior that may be holding back the posterior of some of its elements."""

    prior: StatedPrior
    elements: NDArray[np.bool_]  # For each of the prior's positions.


def without_shrinkage_priors(samples: Samples, priors: list[StatedPrior]) -> list[StatedPrior]:
    """Return the priors but for those whose shrinkage is the model, such as `z ~ std_normal()`."""
    assert samples.program is not None
    factors = factors_of(graph_of(samples.program))
    rows = max((array.shape[:1] for array in samples.group("observed_data").values()), default=())

    def is_latent(prior: StatedPrior) -> bool:
        count = samples.flat(prior.variable).shape[2]
        return count >= _FEWEST_LATENT and samples.variable(prior.variable).shape[2:3] == rows

    return [
        prior
        for prior in priors
        if not (
            is_latent(prior)
            or is_standardised(factors.graph, prior.source)
            or is_local_scale(factors, prior.source)
        )
    ]


def find_suspects(samples: Samples, priors: list[StatedPrior]) -> list[Suspect]:
    """Return the priors that the draws cannot clear."""
    count = samples.shape[0] * samples.shape[1]
    effective = max(1, count / _DRAWS_PER_EFFECTIVE)
    error = _ERRORS / np.sqrt(min(effective, _MOST_DRAWS / 2))
    scores = [_normal_scores(samples, prior) for prior in priors]
    masks = [_may_be_far(score.mean(axis=0), score.std(axis=0), error) for score in scores]
    if count < _DRAWS_PER_EFFECTIVE:  # A single point has no spread to judge by.
        return [Suspect(p, np.ones(len(p.positions), bool)) for p in priors]
    masks = _with_combinations(scores, masks, error)
    suspects = []
    for prior, score, mask in zip(priors, scores, masks, strict=True):
        # A wider half-normal or exponential has nothing to offer data that pull towards zero.
        is_pulled_in = prior.is_highest_at_its_start & (score.mean(axis=0) < -error)
        if (elements := mask & ~is_pulled_in).any():
            suspects.append(Suspect(prior, elements))
    return suspects


def _normal_scores(samples: Samples, prior: StatedPrior) -> Floats:
    """Return (draw, element), on the scale on which the prior is a standard normal."""
    values = samples.flat(prior.variable)
    step = max(1, values.shape[0] * values.shape[1] // _MOST_DRAWS)
    draws = values[:, ::step, prior.positions].reshape(-1, len(prior.positions))
    with np.errstate(all="ignore"):
        share = prior.mass(prior.low, draws) / prior.mass(prior.low, prior.high)
    return np.asarray(special.ndtri(np.nan_to_num(share, nan=0.5).clip(1e-15, 1 - 1e-15)))


def _may_be_far(mean: Floats, sd: Floats, error: float) -> NDArray[np.bool_]:
    """Return whether the likelihood may lie far from draws whose scores have this mean and sd."""
    z, r = np.abs(mean) + error * sd, sd * (1 + error / np.sqrt(2))
    return np.asarray((z * r) ** 2 > PRIOR_HOLDS**2 * (1 - r**2))


def _with_combinations(
    scores: list[Floats], masks: list[NDArray[np.bool_]], error: float
) -> list[NDArray[np.bool_]]:
    """Return the masks, with the elements added that are suspect only in combination.

    Data that fix a + b make each narrower than its prior, though the priors may hold a - b.
    """
    sizes = np.array([score.shape[1] for score in scores], int)
    order = np.argsort(sizes, kind="stable")
    chosen = order[np.cumsum(sizes[order]) <= _MOST_TOGETHER]
    if sizes[chosen].sum() < 2:
        return masks
    together = np.hstack([scores[at] for at in chosen])
    variances, directions = np.linalg.eigh(np.cov(together.T))
    is_far = _may_be_far(together.mean(axis=0) @ directions, np.sqrt(variances.clip(0)), error)
    involved = (np.abs(directions[:, is_far]) > _INVOLVED).any(axis=1)
    parts = dict(zip(chosen, np.split(involved, np.cumsum(sizes[chosen])[:-1]), strict=True))
    return [mask | parts.get(np.intp(at), False) for at, mask in enumerate(masks)]
