"""How much each result leans on the prior, and on the data.

Kallioinen, Paananen, Bürkner and Vehtari (2024), "Detecting and diagnosing prior and likelihood
sensitivity with power-scaling".
"""

import warnings
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from stanmagic.arrays import Floats
from stanmagic.diagnostics.prior_check import shown_name
from stanmagic.diagnostics.results import select_results
from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.draws.samples import Names, Samples
from stanmagic.errors import StanError, did_you_mean
from stanmagic.fit_record import FitRecord
from stanmagic.transforms.replay_outputs import PriorSlot

SENSITIVE = 0.05
_POWERS = (0.99, 1.01)
_FEWEST_DRAWS = 100
NOT_SENSITIVE = "not sensitive to the prior"
DIAGNOSES = {
    (False, False): NOT_SENSITIVE,
    (False, True): NOT_SENSITIVE,
    (True, False): "the prior decides, and the data say little",
    (True, True): "both the prior and the data move it, so they may be in conflict",
}


def sensitivity(fit: FitRecord, var_names: Names = None, priors: Names = None) -> pd.DataFrame:
    """Do the work of `Fit.sensitivity`."""
    samples = fit.samples
    if samples.is_prior or samples.shape[0] * samples.shape[1] < _FEWEST_DRAWS:
        raise StanError(f"Sensitivity needs at least {_FEWEST_DRAWS} draws from a posterior.")
    selection = select_results(samples, var_names, None, () if var_names else fit.omit)
    terms = samples.derived.prior_terms()
    density = samples.derived.replayer.log_density()
    if not np.isfinite(density - sum(terms.values())).all():
        raise StanError("The log density is not finite at some draws, so they cannot be weighed.")
    formula = fit.data.encoder.formula
    # The user knows a formula's Intercept_centred as Intercept, and its L_g as corr_g.
    results = {p.subject: p.result.partition("[")[0] for p in (formula.priors if formula else ())}
    slots = _terms_to_scale(terms, priors, results)
    # The data reach a level's parameters through that level, so it counts with the likelihood.
    beliefs = [total for slot, total in terms.items() if slot in slots or not slot.is_group_level]
    scaled = sum((terms[slot] for slot in slots), np.zeros(len(density)))
    draws = samples.values(selection).reshape(len(density), -1).T
    table = pd.DataFrame(
        {
            "prior": _sensitivities(draws, scaled),
            "likelihood": _sensitivities(draws, density - sum(beliefs)),
        },
        selection.names,
    )
    table["diagnosis"] = [
        ""
        if np.isnan(row).any()
        else DIAGNOSES[bool(row[0] >= SENSITIVE), bool(row[1] >= SENSITIVE)]
        for row in table.to_numpy()
    ]
    variables = list(dict.fromkeys(slot.variable for slot in slots))
    _mark_held_back(table, samples, variables)
    table.attrs["priors"] = [results.get(name, name) for name in variables]
    return table


def _mark_held_back(table: pd.DataFrame, samples: Samples, variables: list[str]) -> None:
    """Change the diagnoses where a refit with wider priors moved the results.

    A prior that wins outright is so far from the data that a small change to it does nothing, so
    power-scaling misses it.
    """
    trial = samples.run.wider_priors
    shifts = trial.held if trial else ()
    held_back = [shift.variable for shift in shifts if shift.variable in variables]
    if not trial or not held_back:
        return
    names = brief_list([shown_name(samples, name) for name in dict.fromkeys(held_back)])
    words = f"a prior that conflicts with the data, on {names}, may affect it"
    table.loc[table["diagnosis"] == NOT_SENSITIVE, "diagnosis"] = words
    for shift in (*trial.moved, *trial.held):
        if (element := samples.elements(shift.variable)[shift.position]) in table.index:
            words = f"the prior holds it back: with a far wider one on {names}, it is about"
            table.loc[element, "diagnosis"] = f"{words} {shift.median:.3g}"


def _terms_to_scale(
    terms: Collection[PriorSlot], chosen: Names, results: Mapping[str, str]
) -> list[PriorSlot]:
    """Return the terms to power-scale: those chosen, or else all but the groups' distributions.

    Scaling those as well as the priors on them would count them twice.
    """
    if chosen is None:
        return [term for term in terms if not term.is_group_level]
    names = [results.get(str(n), str(n)) for n in ([chosen] if isinstance(chosen, str) else chosen)]
    variables = {term: results.get(term.variable, term.variable) for term in terms}
    known = list(dict.fromkeys(variables.values()))
    for name in (candidate for candidate in names if candidate not in known):
        hint = did_you_mean(name, known)
        raise StanError(f"There is no prior on {name}.{hint} These have one: {', '.join(known)}.")
    return [term for term, variable in variables.items() if variable in names]


def _weights(centred: Floats, power: float) -> Floats:
    from arviz_stats.base.array import array_stats

    try:
        return np.asarray(np.exp(array_stats.power_scale_lw(centred, alpha=power)))
    except ValueError:  # The weights are all but equal, so they have no tail to smooth.
        weights = np.exp((power - 1) * centred)
        return np.asarray(weights / weights.sum())


def _sensitivities(draws: Floats, log_density: Floats) -> Floats:
    """Return how far power-scaling a term moves each element.

    `draws` is (element, draw).
    """
    from arviz_stats.base.array import array_stats

    is_usable = np.isfinite(draws).all(axis=1) & (draws != draws[:, :1]).any(axis=1)
    result = np.where(is_usable, 0.0, np.nan)
    if np.ptp(log_density) < 1e-9 or not is_usable.any():  # A flat prior has nothing to scale.
        return result
    with warnings.catch_warnings(action="ignore"):
        centred = log_density - log_density.mean()
        lower, upper = (_weights(centred, power) for power in _POWERS)
        for at in np.flatnonzero(is_usable):
            result[at] = array_stats.power_scale_sense(
                draws[at][None], lower[None], upper[None], *_POWERS
            )
    return result
