"""Weighs the places where chains have settled, to tell a mode from a place with no mass.

A place's log mass is its mean log density plus the log of its volume. The volume is that of a
normal with the chain's covariance, on the scale that Stan samples.
"""

from dataclasses import dataclass

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.draws.samples import Samples
from stanmagic.draws.variable_role import role_of
from stanmagic.stats import convergence

_NO_MASS = 10  # In log mass: 1 part in 20,000.
_FEWEST_DRAWS = 50
_DRAWS_PER_ELEMENT = 10  # Correlations are estimated in blocks small enough for this.
_SETTLED_ESS = 15
_MOST_EXAMINED = 100


@dataclass(frozen=True)
class StuckChains:
    """The chains that are stuck where there is no mass, and the rest. Both count from 0."""

    stuck: tuple[int, ...]
    sound: tuple[int, ...]  # The one with most mass first.
    gaps: tuple[float, ...]  # How much lower each stuck chain's log density is.


def find_stuck_chains(samples: Samples) -> StuckChains | None:
    """Return the chains whose place has next to none of the posterior's mass, if there are any."""
    density = samples.stat("lp")
    if density is None or not samples.is_markov or samples.shape[1] < _FEWEST_DRAWS:
        return None
    heights = np.median(density, axis=1)
    if not np.ptp(heights) > _NO_MASS:
        return None
    with np.errstate(all="ignore"):
        draws = _unconstrained(samples)
        masses = heights + np.nan_to_num([_log_volume(chain) for chain in draws], nan=-np.inf)
    best = int(masses.argmax())
    if not _has_settled(density[best], draws[best]):
        return None
    # The volumes are rough.
    margin = _NO_MASS + np.sqrt(draws.shape[2]) / 2 + (heights[best] - heights) / 5
    # A chain that is merely slow, as in a funnel, shares some heights with the others.
    is_apart = np.quantile(density, 0.95, axis=1) < np.quantile(density[best], 0.05)
    is_stuck = is_apart & (heights < heights[best] - _NO_MASS) & (masses < masses[best] - margin)
    if not is_stuck.any():
        return None
    return StuckChains(
        tuple(np.flatnonzero(is_stuck).tolist()),
        tuple(int(chain) for chain in np.argsort(-masses) if not is_stuck[chain]),
        tuple((heights[best] - heights[is_stuck]).tolist()),
    )


def _has_settled(density: Floats, draws: Floats) -> bool:
    """Return whether a chain mixes. One that crawls, as in a funnel's neck, is no yardstick."""
    some = draws[:, :: max(1, draws.shape[1] // _MOST_EXAMINED)]
    table = convergence.describe(np.column_stack([density, some])[None])
    ess = np.nan_to_num(table[:, convergence.COLUMNS.index("ess_bulk")])
    return bool(min(ess[0], np.quantile(ess, 0.25, method="lower")) >= _SETTLED_ESS)


def _unconstrained(samples: Samples) -> Floats:
    """Return the parameters as (chain, draw, element), with their bounds transformed away."""
    declared = {d.name: d.type for d in samples.program.declarations} if samples.program else {}
    data = samples.data.values if samples.data else {}
    parts = [np.empty((*samples.shape, 0))]
    for name in samples.posterior_names:
        array = samples.variable(name)
        if not role_of(array).may_be_parameter:
            continue
        x, stan_type = array.values.astype(float), declared.get(name)
        lower, upper = (
            (evaluate(b, data) for b in (stan_type.lower, stan_type.upper))
            if stan_type
            else (None,) * 2
        )
        if (stan_type is None or stan_type.base in ("simplex", "positive_ordered")) and (
            x > 0
        ).all():
            lower = 0
        logs = [
            sign * np.log(sign * (x - bound))
            for sign, bound in ((1, lower), (-1, upper))
            if bound is not None and np.isfinite(bound).all()
        ]
        parts.append(np.sum(logs or [x], axis=0).reshape(*samples.shape, -1))
    draws = np.concatenate(parts, axis=2)
    varies = np.isfinite(draws).all(axis=(0, 1)) & (np.ptp(draws, axis=(0, 1)) > 1e-13)
    return np.asarray(draws[:, :, varies])


def _log_volume(draws: Floats) -> float:
    """Return the log volume of a normal with the draws' covariance, up to a constant."""
    sds = draws.std(axis=0)
    volume, block = float(np.log(sds).sum()), len(draws) // _DRAWS_PER_ELEMENT
    for start in range(0, len(sds) - 1, block) if sds.all() else ():
        correlation = np.corrcoef(draws[:, start : start + block].T)
        # Elements that their type ties together give the same floor in every chain.
        volume += np.log(np.linalg.eigvalsh(correlation).clip(1e-12)).sum() / 2
    return volume
