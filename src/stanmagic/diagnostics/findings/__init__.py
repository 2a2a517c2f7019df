"""Names the likely cause of a troubled fit, from its draws and its program."""

import numpy as np

from stanmagic.diagnostics.findings import (
    collinear,
    funnel,
    improper,
    missing_bounds,
    multimodal,
    scale,
    stuck,
    well_filled,
)
from stanmagic.diagnostics.findings.evidence import gather_evidence
from stanmagic.diagnostics.verdicts import Checks, Finding
from stanmagic.draws.samples import Samples, Selection


def find_causes(samples: Samples, selection: Selection, checks: Checks) -> tuple[Finding, ...]:
    """Return the likely causes of the failed checks, the likeliest first.

    One cause often mimics another, so a search leaves out the elements that earlier ones explain.
    """
    with np.errstate(all="ignore"):
        evidence = gather_evidence(samples, selection, checks)
        if evidence is None:
            return ()
        if stuck_chains := stuck.find(evidence):  # Those draws would mislead every other rule.
            return (stuck_chains,)
        missing_bound = missing_bounds.find(evidence)
        modes = multimodal.find(evidence)
        ridge = collinear.find(evidence.without(modes))
        runaway = improper.find(evidence.without(ridge, modes))
        neck = funnel.find(evidence.without(runaway, modes))
        neck = neck or (None if runaway or modes else well_filled.find(evidence))
        unlike_scales = None if runaway else scale.find(evidence)
    # Tiny steps make every other direction crawl, which looks like a ridge or like modes.
    findings = [missing_bound, unlike_scales, runaway, modes, neck, ridge]
    if ridge and neck and not evidence.fails("divergences"):
        findings = [missing_bound, unlike_scales, runaway, modes, ridge, neck]
    return tuple(finding for finding in findings if finding)
