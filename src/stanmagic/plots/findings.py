"""The one small plot that demonstrates a likely cause."""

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


def demonstration(samples: Samples, found: Finding, prob: float | None = None) -> Plot:
    if found.kind == "scale":
        plot = intervals(samples, parameters=found.elements, shared_axis=True, prob=prob)
    elif found.kind == "bounds":
        plot = density(samples, parameters=found.elements)
    elif found.kind in ("funnel", "collinear") and len(found.elements) > 1:
        plot = corner(samples, parameters=found.elements[:2])
        scatter = replace(plot.panels[1], height=170)
        plot = replace(plot, grid=[[scatter]], square=False)
    else:
        plot = trace(samples, parameters=found.elements[:2])
    return replace(plot, hint=f"{plot.key} {_HINTS[found.kind]}".lstrip())
