"""Finds a parameter that runs away, since neither its prior nor the data hold it."""

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.diagnostics.findings.evidence import Evidence, variable_of
from stanmagic.diagnostics.verdicts import Finding, brief_list

# How many times the largest value in the data counts as having run away.
_FAR = 1e6
_FAR_WITH_NO_PRIOR = 300


def find(evidence: Evidence) -> Finding | None:
    size = _size_of_data(evidence)
    reach = {
        name: float(np.abs(x).max())
        for name, x in evidence.draws.items()
        if _runs_away(evidence, name, x, size)
    }
    if not reach:
        return None
    names = sorted(reach, key=lambda name: (not evidence.lacks_prior(name), -reach[name]))
    worst, draws = names[0], evidence.draws[names[0]]
    improper = " The posterior may be improper." if evidence.lacks_prior(worst) else ""
    return Finding(
        "improper",
        tuple(names),
        f"{brief_list(names)} ran away: the draws of {worst} range from {draws.min():.2g} to "
        f"{draws.max():.2g}.{improper}",
        _advice(evidence, worst),
        evidence.first_failed("rhat", "ess", "divergences", "treedepth"),
        tuple(names[:4]),
    )


def _size_of_data(evidence: Evidence) -> float:
    groups = (evidence.samples.group(name) for name in ("observed_data", "constant_data"))
    values = [np.abs(array.values) for group in groups for array in group.values()]
    return float(max([1.0, *(array[np.isfinite(array)].max(initial=0) for array in values)]))


def _runs_away(evidence: Evidence, name: str, x: Floats, size: float) -> bool:
    low, middle, high = np.quantile(x, [0.05, 0.5, 0.95])
    magnitude = np.abs(x)
    # A large value that is well determined is only a matter of units.
    is_loose = high - low > 0.2 * abs(middle) or evidence.mixes_badly(name)
    if evidence.lacks_prior(name):
        has_tail = magnitude.max() > 300 * np.median(magnitude)
        is_astray = evidence.mixes_badly(name) or has_tail or evidence.fails("divergences")
        if is_loose and is_astray and magnitude.max() > _FAR_WITH_NO_PRIOR * size:
            return True
    collapses = 0 <= low < 1e-15 * high and (x >= 0).all()
    return bool(collapses or (is_loose and np.quantile(magnitude, 0.95) > _FAR * size))


def _advice(evidence: Evidence, element: str) -> str:
    name = variable_of(element)
    if evidence.program is None:
        return f"Check that {name} has a proper prior on a realistic scale."
    if evidence.lacks_prior(element):
        return f"{name} has no prior. Add one to the model block, on a realistic scale."
    return f"The prior of {name} is too wide, or leaves out {element}. Give it a realistic one."
