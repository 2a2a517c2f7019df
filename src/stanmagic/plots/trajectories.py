"""The playground's static picture: a few moves of a random walk and of HMC, over a density."""

import numpy as np
from contourpy import contour_generator

from stanmagic import colours
from stanmagic.arrays import Floats
from stanmagic.landscapes import Landscape
from stanmagic.plots import marks
from stanmagic.plots.marks import Axis, Mark, Panel
from stanmagic.plots.plot import Plot

_EVALUATIONS = 60
_STEPS_IN_A_PATH = 10


def trajectories(landscape: Landscape, seed: int) -> Plot:
    rng = np.random.default_rng(seed)
    x, y = (
        Axis(label, low=low, high=high)
        for label, low, high in zip(landscape.labels, landscape.low, landscape.high, strict=True)
    )
    contours = _contours(landscape)
    with np.errstate(all="ignore"):
        moves = {
            "Random-walk Metropolis": _random_walk_marks(landscape, rng),
            "HMC": _hmc_marks(landscape, rng),
        }
    panels = [Panel([contours, *shown], x, y, title, 280) for title, shown in moves.items()]
    hint = (
        f"What {_EVALUATIONS} evaluations of {landscape.title} buy each sampler. "
        "Run the cell to set these and NUTS moving."
    )
    return Plot("Samplers", hint, [panels])


def _contours(landscape: Landscape) -> Mark:
    x, y = np.meshgrid(*np.linspace(landscape.low, landscape.high, 120).T)
    heights = landscape.log_density(x, y)
    ordered = np.sort(heights, axis=None)[::-1]
    mass = np.cumsum(np.exp(ordered - ordered[0]))
    levels = ordered[np.searchsorted(mass, mass[-1] * np.array([0.5, 0.9, 0.99]))]
    tracer = contour_generator(x, y, heights)
    rings = [np.asarray(ring) for level in levels for ring in tracer.lines(level)]
    points = np.vstack([np.vstack([ring, [np.nan, np.nan]]) for ring in rings])
    return marks.line(points[:, 0], points[:, 1], colour=colours.GREY, size=1)


def _random_walk_marks(landscape: Landscape, rng: np.random.Generator) -> list[Mark]:
    path, scale = [np.array(landscape.start, float)], np.array(landscape.scale)
    for _ in range(_EVALUATIONS):
        proposal = path[-1] + 2 * landscape.step_size * scale * rng.normal(size=2)
        gain = landscape.log_density(*proposal) - landscape.log_density(*path[-1])
        path.append(proposal if np.log(rng.random()) < gain else path[-1])
    x, y = np.transpose(path)
    return [marks.line(x, y, colour=colours.series(1)), marks.dots(x, y, size=5, label="draws")]


def _hmc_marks(landscape: Landscape, rng: np.random.Generator) -> list[Mark]:
    scale, step = np.array(landscape.scale), landscape.step_size

    def height(at: Floats) -> float:
        return float(landscape.log_density(*at))

    def push(at: Floats) -> Floats:
        nudges = 1e-3 * np.diag(scale)
        return np.array([step / 2 * (height(at + d) - height(at - d)) / 2e-3 for d in nudges])

    draws, shown = [np.array(landscape.start, float)], []
    for _ in range(_EVALUATIONS // _STEPS_IN_A_PATH):
        path, momentum = [draws[-1]], rng.normal(size=2)
        before = height(path[0]) - momentum @ momentum / 2
        for _ in range(_STEPS_IN_A_PATH):
            momentum = momentum + push(path[-1])
            path.append(path[-1] + step * scale * momentum)
            momentum = momentum + push(path[-1])
        accepted = np.log(rng.random()) < height(path[-1]) - momentum @ momentum / 2 - before
        draws.append(path[-1] if accepted else draws[-1])
        x, y = np.clip(path, landscape.low, landscape.high).T
        label, colour = (
            ("accepted", colours.series(1)) if accepted else ("rejected", colours.ORANGE)
        )
        shown += [
            marks.line(x, y, colour=colour, label=label),
            marks.dots(x, y, size=3, colour=colour),
        ]
    x, y = np.transpose(draws)
    return [*shown, marks.dots(x, y, size=8, label="draws")]
