"""Histograms, densities and contours of draws."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from stanmagic.arrays import Floats

_GRID = 128
_MOST_WHOLE_BINS = 60


def finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def bulk_range(values: Floats) -> tuple[float, float]:
    """Return the range, without outliers so far out that the rest would be drawn as one spike."""
    low, near, far, high = np.quantile(values, [0, 0.05, 0.95, 1])
    reach = 3 * (far - near) or np.inf
    return max(low, near - reach), min(high, far + reach)


def bin_edges(values: Floats, whole: bool = False, log: bool = False, bins: int = 30) -> Floats:
    low, high = values.min(), values.max()
    if whole:
        step = np.ceil((high - low + 1) / _MOST_WHOLE_BINS)
        return np.asarray(low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1))
    if high - low <= 1e-12 * abs(high):
        return np.asarray(low + np.array([-0.01, 0.01]) * (abs(low) or 1))
    return np.geomspace(low, high, bins + 1) if log else np.linspace(low, high, bins + 1)


def kde(values: Floats, low: float, high: float) -> tuple[Floats, Floats]:
    """Return a Gaussian kernel density estimate, reflected at both ends so that it respects a
    bound.
    """
    counts, edges = np.histogram(values, np.linspace(low, high, _GRID + 1))
    step = (high - low) / _GRID
    width = np.clip(_bandwidth((values - low) / step), 0.7, _GRID)
    heights = ndimage.gaussian_filter1d(counts / (len(values) * step), width, mode="reflect")
    return (edges[1:] + edges[:-1]) / 2, heights


def _bandwidth(values: Floats) -> float:
    """Return the kernel's width by Silverman's rule of thumb."""
    spread = np.subtract(*np.quantile(values, [0.75, 0.25])) / 1.34
    return float(0.9 * min(values.clip(-1e9, 1e9).std(), spread or np.inf) * len(values) ** -0.2)


def contours(x: Floats, y: Floats, masses: tuple[float, ...]) -> Floats:
    """Return the outlines of the densest regions that hold each mass: (x, y) rows parted by NaN."""
    from contourpy import contour_generator

    usable = np.isfinite(x + y)
    x, y = x[usable], y[usable]
    if len(x) < 20 or not (np.ptp(x) and np.ptp(y)):
        return np.empty((0, 2))
    # Smoothing along the cloud's own axes keeps a narrow ridge narrow.
    centre, spread = np.array([x.mean(), y.mean()]), np.array([np.ptp(x), np.ptp(y)])
    standard = (np.column_stack([x, y]) - centre) / spread
    variances, axes = np.linalg.eigh(np.cov(standard.T))
    lengths = np.sqrt(variances.clip(1e-12))
    edges = np.linspace(-5, 5, 101)
    across, up = (standard @ axes / lengths).T
    counts = np.histogram2d(up, across, bins=(edges, edges))[0]
    heights = ndimage.gaussian_filter(counts, 8 * len(x) ** (-1 / 6), mode="constant")
    order = np.argsort(-heights, axis=None)
    cutoffs = np.searchsorted(np.cumsum(counts.ravel()[order]), np.multiply(masses, len(x)))
    middles = (edges[1:] + edges[:-1]) / 2
    tracer: Any = contour_generator(middles, middles, heights, line_type="Separate")
    levels = heights.ravel()[order][cutoffs.clip(max=len(order) - 1)]
    gap = np.full((1, 2), np.nan)
    parts = [part for level in levels for ring in tracer.lines(level) for part in (ring, gap)]
    return np.asarray(np.vstack([gap, *parts]) * lengths @ axes.T * spread + centre)


def ranks(values: Floats) -> Floats:
    """Return each value's rank among all, from 0 to 1. Ties share their mean, and NaN stays NaN."""
    ordered = np.sort(finite(values))
    both = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.where(np.isfinite(values), both / max(1, 2 * len(ordered)), np.nan)


def silhouettes(draws: Floats, low: Floats, high: Floats, bins: int = 24) -> NDArray[np.uint8]:
    """Return, for each column of `draws`, a smoothed histogram with heights from 0 to 25."""
    with np.errstate(all="ignore"):
        place = (draws - low) / (high - low)
        inside = (place >= 0) & (place <= 1)
        cells = (place * bins).clip(0, bins - 1) + bins * np.arange(draws.shape[1])
    counts = np.bincount(cells[inside].astype(int), minlength=bins * draws.shape[1])
    heights = ndimage.gaussian_filter1d(counts.reshape(-1, bins).astype(float), 0.9, axis=1)
    tallest = heights.max(axis=1, keepdims=True).clip(1e-9)
    return np.asarray((25 * heights / tallest).round().astype(np.uint8))
