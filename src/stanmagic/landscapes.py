"""The two-dimensional densities that the playground's samplers move over."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import ndimage

from stanmagic.arrays import Floats
from stanmagic.checked_model import CheckedModel
from stanmagic.draws.labelling import known_shape, leaves
from stanmagic.engine import Coordinate, make_settings
from stanmagic.errors import SamplingError, StanError

_CELLS = 121
_MARGIN = 1.7  # How far the grid reaches, against the furthest of a chain's draws.
_DEEPEST = -5000.0  # Far past a divergence, and it keeps the interpolation finite.
Point = tuple[float, float]


@dataclass(frozen=True)
class Landscape:
    """A density in two dimensions, with the region to draw and where the samplers start.

    js/src/widgets/playground/targets.ts has the same three formulas, and reads `grid`.
    """

    name: str
    title: str
    labels: tuple[str, str]
    low: Point
    high: Point
    start: Point
    step_size: float
    log_density: Callable[[Any, Any], Any] = field(repr=False)
    scale: Point = (1, 1)
    grid: Mapping[str, Any] | None = field(default=None, repr=False)

    def as_json(self) -> dict[str, Any]:
        names = ("name", "title", "labels", "low", "high", "start", "scale", "grid")
        return {name: getattr(self, name) for name in names} | {"stepSize": self.step_size}


def _normal(x: Floats, y: Floats) -> Floats:
    return -(x**2 - 1.9 * x * y + y**2) / (2 * 0.0975)


def _banana(x: Floats, y: Floats) -> Floats:
    return -(x**2 + ((y - (x**2 - 1) / 2) / 0.3) ** 2) / 2


def _funnel(x: Floats, v: Floats) -> Floats:
    return -(v**2) / 18 - v / 2 - x**2 * np.exp(-v) / 2


BUILT_IN = {
    landscape.name: landscape
    for landscape in [
        Landscape(
            "normal", "a correlated normal", ("x", "y"), (-4, -4), (4, 4), (-1.5, -1), 0.2, _normal
        ),
        Landscape("banana", "a banana", ("x", "y"), (-3.5, -2), (3.5, 5), (-1.5, 1), 0.15, _banana),
        Landscape(
            "funnel", "a funnel", ("x", "log variance"), (-12, -8), (12, 8), (1, 1), 0.63, _funnel
        ),
    ]
}


def of_model(model: CheckedModel, values: Mapping[str, Any], seed: int) -> Landscape:
    """Return a model's density, which Stan evaluates once, on a grid along the posterior."""
    free = list(leaves(model.program, "parameters"))
    count = sum(int(np.prod(known_shape(leaf, values))) for leaf in free)
    # A constrained type, such as a simplex of 3, has more elements than directions.
    if not free or count > 9:
        raise _not_two(count)
    compiled = model.compiled()
    settings = make_settings(
        {"seed": seed, "chains": 1, "iter_sampling": 4000, "adapt_delta": 0.95}
    )
    chain = compiled.unconstrained_draws(values, settings)
    if len(chain.coordinates) != 2:
        raise _not_two(len(chain.coordinates))
    draws = chain.points
    centre, (variances, axes) = draws.mean(axis=0), np.linalg.eigh(np.cov(draws.T))
    if not (np.isfinite(variances).all() and variances.min() > 0):
        raise StanError("This posterior has no shape to show. Sample it, and see its checks.")
    cell = _MARGIN * np.abs((draws - centre) @ axes).max(axis=0) / (_CELLS // 2)
    steps = np.indices((_CELLS, _CELLS)).reshape(2, -1).T - _CELLS // 2
    grid = replace(chain, points=centre + steps * cell @ axes.T)
    try:
        heights = compiled.log_density(values, settings, grid)
    except SamplingError as error:
        raise StanError(
            f"The playground needs a density that is defined all around the posterior. {error}\n"
            "Declare each parameter with the bounds that its distribution needs."
        ) from None
    heights = np.fmax(heights - np.nanmax(heights), _DEEPEST)
    to_cells = (axes / cell).T

    def interpolated(x: Floats, y: Floats) -> Any:
        at = np.tensordot(to_cells, [x - centre[0], y - centre[1]], 1) + _CELLS // 2
        square = heights.reshape(_CELLS, _CELLS)
        flat = ndimage.map_coordinates(square, at.reshape(2, -1), order=1, cval=_DEEPEST)
        return flat.reshape(np.shape(x))

    spread, (low, high) = draws.std(axis=0), np.quantile(draws, [0.001, 0.999], axis=0)
    narrowest = np.linalg.eigvalsh(np.corrcoef(draws.T)).min() ** 0.5
    first, second = (_label(model, coordinate) for coordinate in chain.coordinates)
    return Landscape(
        name="model",
        title="your model",
        labels=(first, second),
        low=tuple((low - 0.7 * spread).tolist()),
        high=tuple((high + 0.7 * spread).tolist()),
        start=tuple(draws[0].tolist()),
        step_size=float(np.clip(0.6 * narrowest, 0.01, 0.5)),
        log_density=interpolated,
        scale=tuple(spread.tolist()),
        grid={
            "centre": centre.tolist(),
            "toCells": to_cells.tolist(),
            "size": _CELLS,
            "values": heights.round(4).tolist(),
        },
    )


def _not_two(count: int) -> StanError:
    return StanError(
        f"The playground draws a model with exactly two free parameters, and this has {count}. "
        "Move the others to the data block, and give them fixed values."
    )


def _label(model: CheckedModel, coordinate: Coordinate) -> str:
    parameter, name = coordinate
    declared = {
        declaration.name: declaration.type for declaration in model.program.declared("parameters")
    }
    kind = declared[parameter]
    is_plain = kind.base in ("real", "vector", "row_vector", "matrix")
    if is_plain and not (kind.upper or kind.offset or kind.multiplier):
        if kind.lower is None:
            return name
        if kind.lower.text == "0":
            return f"log {name}"
    return f"{name}, unconstrained"
