"""Finds parameters of such different sizes that the sampler has to take tiny steps."""

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.arrays import Floats
from stanmagic.diagnostics.findings.evidence import Evidence, variable_of
from stanmagic.diagnostics.verdicts import Finding
from stanmagic.transforms.rewrites.affine import rescaled
from stanmagic.transforms.rewrites.editing import Rewrite

_RATIO = 1000
_MOST_LISTED = 20
# Warmup learns each parameter's width, but Stan will not believe one much under this.
_NARROWEST_LEARNT = 2e-4


def find(evidence: Evidence) -> Finding | None:
    widths = {
        name: _width(evidence, name, x)
        for name, x in evidence.draws.items()
        if not ((declared := evidence.declaration(name)) and declared.type.multiplier)
    }
    widths = {name: width for name, width in widths.items() if width > 0}
    if not evidence.fails("treedepth") or len(widths) < 2:
        return None
    narrow, wide = min(widths, key=widths.__getitem__), max(widths, key=widths.__getitem__)
    ratio = widths[wide] / widths[narrow]
    is_unlearnt = widths[narrow] < _NARROWEST_LEARNT or not _learns_widths(evidence)
    if not (ratio > _RATIO and is_unlearnt) and not ratio > _RATIO**2:
        return None
    return Finding(
        "scale",
        (narrow, wide),
        f"The parameters are of very different sizes: {narrow} varies by about "
        f"{widths[narrow]:.1g} and {wide} by about {widths[wide]:.1g}, so steps small enough for "
        "one barely move the other.",
        "Change units so that all are near 1: standardise large predictors and outcomes, as in "
        "x=(x-x.mean())/x.std(), or declare a parameter with <multiplier=its rough size>.",
        "treedepth",
        (narrow, wide),
        rewrite=_rewrite(evidence, widths),
    )


def _rewrite(evidence: Evidence, widths: dict[str, float]) -> Rewrite | None:
    """Return a rewrite that rescales the unbounded variable whose width is farthest from 1."""
    for element in sorted(widths, key=lambda name: -abs(np.log(widths[name]))):
        name = variable_of(element)
        if evidence.program is None or not abs(np.log(widths[element])) > np.log(_RATIO) / 2:
            break
        low, high = np.quantile(evidence.samples.flat(name), [0.16, 0.84], axis=1)
        multipliers = np.median(high - low, axis=0) / 2
        is_listed = len(multipliers) <= _MOST_LISTED and evidence.samples.variable(name).ndim <= 3
        multipliers = multipliers if is_listed else [np.median(multipliers)]
        if min(multipliers) > 0 and (
            rewrite := rescaled(graph_of(evidence.program), name, list(multipliers))
        ):
            return rewrite
    return None


def _learns_widths(evidence: Evidence) -> bool:
    run = evidence.samples.run
    return not (run.metric or "").startswith("unit") and run.iter_warmup != 0


def _width(evidence: Evidence, name: str, x: Floats) -> float:
    """Return an element's spread as the sampler sees it: a positive one is sampled as its log."""
    declared = evidence.declaration(name)
    if declared is not None and declared.type.lower is not None and (x > 0).all():
        x = np.log(x)
    low, high = np.quantile(x, [0.16, 0.84], axis=1)
    return float(np.median(high - low) / 2)
