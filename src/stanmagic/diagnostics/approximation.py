"""Checks of ADVI, Pathfinder, Laplace and optimisation.

An approximation is judged by the Pareto k of its importance ratios: Yao, Vehtari, Simpson and
Gelman (2018), "Yes, but did it work?".
"""

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.priors import without_prior
from stanmagic.arrays import Floats
from stanmagic.diagnostics.rerun import with_rerun_advice
from stanmagic.diagnostics.verdicts import Check, Status, brief_list
from stanmagic.draws.samples import Samples, Selection
from stanmagic.engine import SIMULATE, DensityShape
from stanmagic.stats import psis

K_WARNS, K_FAILS = 0.5, psis.GOOD_K
SHIFT_WARNS, SHIFT_FAILS = 0.25, 0.5  # In standard deviations.
WITH_NUTS = dict.fromkeys(("method", "algorithm", "draws", "iter", "jacobian", "int_time"))


def smoothed_weights(log_ratios: Floats) -> tuple[Floats, float]:
    """Return Pareto-smoothed importance weights that sum to one, and their Pareto k.

    The k is NaN if there are too few draws.
    """
    (weights,), (k,) = psis.importance_weights(log_ratios[None])
    return weights, float(k)


def checks(samples: Samples, selection: Selection) -> list[Check]:
    """Return the checks that apply to a method other than MCMC."""
    if samples.method == SIMULATE:
        return []
    results = [_convergence(samples)]
    return (
        results
        if samples.method == "optimize"
        else [*results, _pareto_k(samples), _reweighting(samples, selection)]
    )


def _advise_nuts(samples: Samples, check: Check, advice: str) -> Check:
    return with_rerun_advice(check, samples, advice, **WITH_NUTS)


def _convergence(samples: Samples) -> Check:
    shape = samples.run.density_shape
    if shape == DensityShape.SEVERAL_MODES:
        message = "Searches from different starts ended at separate modes of like height or mass."
        advice = "This method describes one mode. Sample with NUTS, whose checks compare them."
        return _advise_nuts(samples, Check("convergence", "fail", message), advice)
    if samples.method == "pathfinder":
        return Check("convergence", "skipped", "Pathfinder keeps the best point along each path.")
    if samples.run.converged:
        return Check("convergence", "pass", "The test of convergence was met.")
    if samples.method == "advi":
        check = Check("convergence", "fail", "ADVI stopped without converging.")
        return _advise_nuts(samples, check, "Sample with NUTS.")
    if shape not in (DensityShape.FLAT, DensityShape.PLATEAU):
        message = "This is no smooth mode: the density here still rises, or has a kink."
        return _advise_nuts(samples, Check("convergence", "fail", message), "Sample with NUTS.")
    message = "This is no single mode: the density does not fall in every direction from here."
    flat = without_prior(graph_of(samples.program)) if samples.program else []
    if not flat:
        return _advise_nuts(samples, Check("convergence", "fail", message), "Sample with NUTS.")
    advice = (
        f"There is no prior on {brief_list(flat)}. Add one on a realistic scale, and fit again."
    )
    return Check("convergence", "fail", message, advice)


def _pareto_k(samples: Samples) -> Check:
    k = samples.run.pareto_k
    if k is None or np.isnan(k):
        return Check("pareto_k", "skipped", f"It needs at least {psis.FEWEST_RATIOS} draws.")
    if k <= K_WARNS:
        return Check("pareto_k", "pass", f"k is {k:.2f}.")
    limit = K_FAILS if k > K_FAILS else K_WARNS
    check = Check(
        "pareto_k",
        "fail" if k > K_FAILS else "warn",
        f"k is {k:.2f}, over {limit}: the approximation misses part of the posterior, so its means "
        "may be off and its intervals too narrow.",
    )
    return _advise_nuts(samples, check, "Sample with NUTS.")


def _reweighting(samples: Samples, selection: Selection) -> Check:
    """Check how far importance weights move each mean and sd.

    A small k says that weights could mend the draws, not that the draws need no mending.
    """
    exact, approximate = samples.stat("lp"), samples.stat("lp_approx")
    if samples.method == "pathfinder" or exact is None or approximate is None:
        return Check("reweighting", "skipped", "These draws are already reweighted.")
    weights, k = smoothed_weights((exact - approximate).ravel())
    table = samples.summary(selection)
    usable = np.isfinite(table["sd"]) & (table["sd"] > 0)
    if not k <= K_FAILS or not usable.any():
        return Check("reweighting", "skipped", "The importance weights are too unsteady to use.")
    values, table = samples.values(selection)[0][:, usable], table[usable]
    mean = weights @ values
    sd = np.sqrt(weights @ (values - mean) ** 2)
    shift = np.maximum((table["mean"] - mean).abs(), (table["sd"] - sd).abs()) / sd
    at = int(np.argmax(shift))
    name, (old_mean, old_sd) = str(table.index[at]), table[["mean", "sd"]].iloc[at]
    message = (
        f"Weighting the draws towards the true posterior changes {name} most, from "
        f"{old_mean:.3g} ± {old_sd:.2g} to {mean[at]:.3g} ± {sd[at]:.2g}."
    )
    if np.max(shift) <= SHIFT_WARNS:
        return Check("reweighting", "pass", message)
    status: Status = "fail" if np.max(shift) > SHIFT_FAILS else "warn"
    return _advise_nuts(
        samples, Check("reweighting", status, message, elements=(name,)), "Sample with NUTS."
    )
