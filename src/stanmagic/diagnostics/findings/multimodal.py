"""Finds separate modes: chains that each settle well, but in different places."""

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.command import PythonCode
from stanmagic.diagnostics.findings.evidence import Evidence
from stanmagic.diagnostics.rerun import rerun_line
from stanmagic.diagnostics.verdicts import Checks, Finding, brief_list
from stanmagic.draws.experiment_results import Symmetry
from stanmagic.draws.samples import Samples
from stanmagic.stats import convergence

# The two halves of a normal are 2.6 of their own sd apart, and those of a uniform 3.5.
_SEPARATION = 5
_SETTLED_ESS = 0.03  # For each draw. A chain that merely drifts has far less.
_NO_SYMMETRY = (
    "More draws will not join the modes, and a mean across them describes none. If only one is "
    "plausible, rule the others out with a bound."
)


def find(evidence: Evidence) -> Finding | None:
    if not (evidence.fails("rhat") or evidence.fails("ess")):
        return None
    split = [e for e, x in evidence.draws.items() if evidence.mixes_badly(e) and _has_modes(x)]
    if not split:
        return None
    split.sort(key=lambda element: -np.nan_to_num(evidence.table["r_hat"][element]))
    worst = split[0]
    places = ", ".join(f"{np.median(chain):.3g}" for chain in evidence.draws[worst][:8])
    message = (
        f"There are separate modes in {brief_list(split)}: by chain, {worst} is near {places}."
    )
    advice, line = _NO_SYMMETRY, ""
    if symmetry := evidence.samples.run.symmetry:
        observation, advice, line = _advice_for_symmetry(evidence, symmetry)
        message += f" {observation}"
    return Finding(
        "multimodal",
        tuple(split),
        message,
        f"{advice}\n{line}".strip(),
        evidence.first_failed("rhat", "ess"),
        tuple(split[:4]),
        line,
    )


def two_modes(samples: Samples, checks: Checks) -> list[NDArray[np.bool_]] | None:
    """Return masks over (chain, draw) for two modes, each from one chain, if there are modes."""
    finding = next(
        (candidate for candidate in checks.findings if candidate.kind == "multimodal"), None
    )
    if finding is None:
        return None
    upper, _ = _best_split(samples.element(finding.elements[0]).values)
    chains = np.arange(len(upper))[:, None]
    masks = [side & (chains == side.sum(axis=1).argmax()) for side in (upper, ~upper)]
    return masks if all(mask.any() for mask in masks) else None


def _has_modes(x: Floats) -> bool:
    low, high = np.quantile(x, [0.02, 0.98], axis=1)
    upper, separation = _best_split(x)
    if separation < _SEPARATION and low.max() <= high.min():
        return False
    # What is left when each chain's place is taken away must be quick noise.
    residuals = np.empty_like(x)
    for chain, sides in enumerate(upper if separation >= _SEPARATION else np.zeros_like(upper)):
        for side in (sides, ~sides):
            if side.any():
                residuals[chain, side] = x[chain, side] - x[chain, side].mean()
    ess = convergence.describe(residuals.T[None])[:, convergence.COLUMNS.index("ess_bulk")]
    return bool(np.nan_to_num(ess).min() > max(10, _SETTLED_ESS * x.shape[1]))


def _best_split(x: Floats) -> tuple[np.ndarray, float]:
    """Return which draws lie above the best cut in two, and how many sds apart the parts are."""
    ordered = np.sort(x, axis=None)
    count = len(ordered)
    sizes = np.arange(1, count)
    sums = np.cumsum(ordered - ordered.mean())[:-1]
    cut = int(np.argmax(sums**2 / (sizes * (count - sizes)))) + 1
    below, above = ordered[:cut], ordered[cut:]
    if min(len(below), len(above)) < 0.03 * count:  # A long tail, and not a mode.
        return np.zeros(x.shape, dtype=bool), 0.0
    spread = (below.std() + above.std()) / 2
    return x >= above[0], float((above.mean() - below.mean()) / spread)


def _advice_for_symmetry(evidence: Evidence, symmetry: Symmetry) -> tuple[str, str, str]:
    """Return what the density showed, how to keep one mode, and any line that does so."""
    names, first = brief_list(symmetry.variables), symmetry.variables[0]
    declared = evidence.declaration(first)
    is_single = declared is not None and not declared.type.shape
    if symmetry.kind == "sign":
        observation = f"The log density is the same with signs reversed in {names}."
        if is_single and len(symmetry.variables) == 1:
            return (
                observation,
                f"Declare {first} with <lower=0>. Its sign is then a convention.",
                "",
            )
        return observation, *_advice_to_start_in_one_mode(
            evidence.samples, "The signs are then a convention."
        )
    observation = (
        f"This is label switching: the log density is the same with values swapped in {names}."
    )
    if declared and len(declared.type.shape) == 1 and not declared.type.upper:
        base = "positive_ordered" if declared.type.lower else "ordered"
        line = f"{base}[{declared.type.shape[0].text}] {first};"
        is_plain = not declared.type.lower or declared.type.lower.text == "0"
        if declared.type.base == "vector" and is_plain:
            return observation, f"Fix the components' order in the declaration of {first}:", line
    return observation, *_advice_to_start_in_one_mode(
        evidence.samples, "The labels are then a convention."
    )


def _advice_to_start_in_one_mode(samples: Samples, consequence: str) -> tuple[str, str]:
    """Return advice to start every chain in one mode, and any line that does so.

    A bound on one of many values would not do, as it leaves the mirror image as a trap.
    """
    advice = f"Start every chain in one mode, by giving a draw of this fit as inits. {consequence}"
    name = samples.run.origin.fit_name
    if not name or samples.program is None:
        return advice, ""
    parameters = [declared.name for declared in samples.program.declared("parameters")]
    inits = f"{{n: {name}[n].values[0, -1] for n in {parameters}}}"
    return advice, rerun_line(samples, {"inits": PythonCode(inits)})
