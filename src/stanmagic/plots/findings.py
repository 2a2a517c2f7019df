"""Chooses the one small plot that shows a likely cause of a troubled fit."""

from dataclasses import replace
from typing import Literal, NamedTuple

from stanmagic.diagnostics.verdicts import Finding, FindingKind
from stanmagic.draws.samples import Samples
from stanmagic.plots.chains import trace
from stanmagic.plots.joint import corner
from stanmagic.plots.marginals import density, intervals
from stanmagic.plots.plot import Plot


class FindingDisplay(NamedTuple):
    view: Literal["Corner", "Trace", "Density", "Intervals"]  # By its title in the report.
    hint: str


DISPLAYS: dict[FindingKind, FindingDisplay] = {
    "funnel": FindingDisplay(
        "Corner", "The posterior's shape changes along the scale, so no one step suits it all."
    ),
    "collinear": FindingDisplay("Corner", "The draws lie along a thin ridge."),
    "multimodal": FindingDisplay("Trace", "The draws keep to separate levels."),
    "stuck": FindingDisplay("Trace", "Some chains never reach the others."),
    "improper": FindingDisplay("Trace", "The chains wander without settling."),
    "bounds": FindingDisplay("Density", "The draws press against a wall."),
    "scale": FindingDisplay("Intervals", "On one axis, the narrower intervals vanish."),
}


def demonstration(samples: Samples, finding: Finding, prob: float | None = None) -> Plot:
    view, hint = DISPLAYS[finding.kind]
    if view == "Intervals":
        plot = intervals(samples, parameters=finding.elements, shared_axis=True, prob=prob)
    elif view == "Density":
        plot = density(samples, parameters=finding.elements)
    elif view == "Corner" and len(finding.elements) > 1:
        plot = corner(samples, parameters=finding.elements[:2])
        scatter = replace(plot.panels[1], height=170)
        plot = replace(plot, grid=[[scatter]], square=False)
    else:
        plot = trace(samples, parameters=finding.elements[:2])
    return replace(plot, hint=f"{plot.key} {hint}".lstrip())
