"""Chooses the one small plot that shows a likely cause of a troubled fit."""

from dataclasses import replace

from stanmagic.diagnostics.verdicts import Finding
from stanmagic.draws.samples import Samples
from stanmagic.plots.chains import trace
from stanmagic.plots.joint import corner
from stanmagic.plots.marginals import density, intervals
from stanmagic.plots.plot import Plot

_HINTS = {
    "funnel": "The posterior's shape changes along the scale, so no one step suits it all.",
    "collinear": "The draws lie along a thin ridge.",
    "multimodal": "The draws keep to separate levels.",
    "stuck": "Some chains never reach the others.",
    "improper": "The chains wander without settling.",
    "bounds": "The draws press against a wall.",
    "scale": "On one axis, the narrower intervals vanish.",
}


def demonstration(samples: Samples, finding: Finding, prob: float | None = None) -> Plot:
    if finding.kind == "scale":
        plot = intervals(samples, parameters=finding.elements, shared_axis=True, prob=prob)
    elif finding.kind == "bounds":
        plot = density(samples, parameters=finding.elements)
    elif finding.kind in ("funnel", "collinear") and len(finding.elements) > 1:
        plot = corner(samples, parameters=finding.elements[:2])
        scatter = replace(plot.panels[1], height=170)
        plot = replace(plot, grid=[[scatter]], square=False)
    else:
        plot = trace(samples, parameters=finding.elements[:2])
    return replace(plot, hint=f"{plot.key} {_HINTS[finding.kind]}".lstrip())
