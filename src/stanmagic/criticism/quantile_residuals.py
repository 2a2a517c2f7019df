"""Randomised quantile residuals (Dunn and Smyth 1996), from the replicates of each observation.

If the model is right they are close to standard normal, whatever the outcome's distribution.
"""

import numpy as np
from scipy import special

from stanmagic.arrays import Floats
from stanmagic.criticism.weighted_replicates import weighted_replicates
from stanmagic.derived.fit_samples import derived_of
from stanmagic.derived.replicates import Replicates, one_step_replicates
from stanmagic.derived.verification import CENSORING
from stanmagic.draws.samples import Samples
from stanmagic.errors import StanError
from stanmagic.stats.row_draws import RowDraws, Rows

FEWEST_DRAWS = 100
# Not a seed that users pick. If their data came from the same one, the plot would show a pattern.
_SEED = 2_718_281_828


def quantile_residuals(samples: Samples, var_name: str | None) -> tuple[Floats, Replicates]:
    """Return a residual for each observation, and some of the replicates that it is among."""
    replicates, table = one_step_replicates(samples, var_name)
    derived = derived_of(samples)
    outcomes = derived.factors.outcomes if derived else ()
    if any(o.is_weighted and replicates.outcome in (o.name, o.source) for o in outcomes):
        replicates = weighted_replicates(samples, var_name)
        table = RowDraws.of(replicates.draws)
    observed = replicates.observed
    if observed is None or replicates.is_prior:
        raise StanError("Residuals need a fit to observations, and these draws are of the prior.")
    if table.n_draws < FEWEST_DRAWS:
        raise StanError(f"Residuals need {FEWEST_DRAWS} draws, and this fit has {table.n_draws}.")
    censoring = np.zeros(len(observed)) if replicates.censoring is None else replicates.censoring
    if (censoring == CENSORING["interval"]).any():
        raise StanError("Residuals are not computed for observations known only by an interval.")

    def count(rows: Rows, draws: Floats) -> Floats:
        own = observed[rows, None]
        return np.stack([(draws < own).sum(axis=1), (draws <= own).sum(axis=1)])

    under, up_to = np.hstack([*table.map(count)])
    # The observation's rank among its replicates lies in this range. Ties and censoring widen it.
    lowest = np.select(
        [censoring == CENSORING["left"], censoring == CENSORING["right"]], [0, up_to], under
    )
    highest = np.where(censoring == CENSORING["right"], table.n_draws, up_to)
    ranks = np.random.default_rng(_SEED).uniform(lowest, highest + 1)
    return np.asarray(special.ndtri(ranks / (table.n_draws + 1))), replicates
