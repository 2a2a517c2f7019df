"""Finds chains that have settled in a place with next to none of the posterior's mass."""

import numpy as np

from stanmagic.diagnostics.findings.evidence import Evidence
from stanmagic.diagnostics.mode_mass import find_stuck_chains
from stanmagic.diagnostics.verdicts import Finding, brief_list


def find(evidence: Evidence) -> Finding | None:
    if not evidence.draws or (chains := find_stuck_chains(evidence.samples)) is None:
        return None
    best, first = chains.sound[0], chains.stuck[0]

    def gap(element: str) -> float:
        x = evidence.draws[element]
        return float(np.nan_to_num(abs(np.median(x[first]) - np.median(x[best])) / x[best].std()))

    elements = sorted(evidence.draws, key=gap, reverse=True)[:4]
    draws = evidence.draws[elements[0]]
    numbers = brief_list([str(chain + 1) for chain in chains.stuck], 8)
    who = f"Chains {numbers} are" if len(chains.stuck) > 1 else f"Chain {numbers} is"
    lower = " to ".join(
        dict.fromkeys(f"{gap:,.0f}" for gap in (min(chains.gaps), max(chains.gaps)))
    )
    return Finding(
        "stuck",
        tuple(elements),
        f"{who} stuck where the posterior has almost no mass: the log density there is {lower} "
        f"lower than in chain {best + 1}. {elements[0]} is near {np.median(draws[first]):.3g} in "
        f"chain {first + 1}, and {np.median(draws[best]):.3g} in chain {best + 1}.",
        f"Start the chains again from draws of chain {best + 1}.",
        evidence.first_failed("rhat", "ess"),
        tuple(elements),
    )
