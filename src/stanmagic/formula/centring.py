"""How much the rows say about each group's effects, which decides how the sampler moves them.

Effects that their rows pin down are best sampled as they are, in the centred form, and the others
in units of their sd. The program blends the two by these numbers, which never change the
posterior. They err towards 0, the non-centred form.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from stanmagic.data import BoundData
from stanmagic.data.labels import Array
from stanmagic.data.sources.supplied import Supplied
from stanmagic.formula.families import Family
from stanmagic.formula.links import apply_link
from stanmagic.formula.parsing import Varying

# The sampler's unit for a centred effect, in the linear predictor's. Until warmup has learnt the
# scales, it is quickest if the effects are as narrow as the coefficients. More would start far out.
SPAN = 3
# Past this the centred form is complete, and more would only cost digits.
_MOST_PRECISION = 1e8


def centring_data(
    family: Family,
    groupings: Mapping[str, Varying],
    variables: Mapping[str, Supplied],
    predictors: Array,
    unit: float,
    prior_only: bool,
) -> dict[str, Any]:
    """Return the Stan data that set how far each grouping is centred.

    `predictors` are as the sampler sees them: the columns that go with b_raw.
    """
    values: dict[str, Any] = {}
    # One grouping's effects can be traded for another's, however many rows they have.
    is_pinned = len(groupings) == 1 and not prior_only
    for g, varying in groupings.items():
        groups = variables[f"{g}_id"].data - 1
        precision = _row_precision(family, variables, groups, predictors) if is_pinned else 0.0
        precision = min(precision, _MOST_PRECISION / unit**2)
        if varying.is_intercept_only:
            values[f"row_precision_{g}"] = precision
            continue
        terms = variables[f"Z_{g}"].data
        root, rows = _typical_root(terms, groups)
        root = root * math.sqrt(precision * rows)
        shared = np.linalg.lstsq(terms, np.c_[np.ones(len(terms)), predictors], rcond=None)[0]
        values[f"precision_{g}"], values[f"overlap_{g}"] = root, (root @ shared).T
        values[f"stretch_{g}"] = math.sqrt(1 + precision * rows * (SPAN * unit) ** 2)
    return values


def for_the_prior(data: BoundData) -> BoundData:
    """Return a formula's data with its slopes non-centred, which suits a fit of the prior alone."""
    values = dict(data.values)
    for g in [
        name[2:] for name in values if name.startswith("J_") and f"overlap_{name[2:]}" in values
    ]:
        values |= {name: 0 * values[name] for name in (f"precision_{g}", f"overlap_{g}")}
        values[f"stretch_{g}"] = 1.0
    return replace(data, values=values)


def _row_precision(
    family: Family, variables: Mapping[str, Supplied], groups: Array, predictors: Array
) -> float:
    """Return one row's precision about its linear predictor, from the variation within groups."""
    y = variables["y"].data
    if family.support == "successes":
        trials = variables["trials"].data
        chance = np.bincount(groups, y) / np.maximum(np.bincount(groups, trials), 1)
        return float(np.mean(trials * (chance * (1 - chance))[groups]))
    if family.support in ("binary", "ordered"):
        codes = y.astype(int)  # Under the logit link it is 4 times the variance of the ranks.
        shares = np.bincount(codes) / len(y)
        return 4 * _variance_left((np.cumsum(shares) - shares / 2)[codes], groups, predictors)
    values = apply_link(family.link, y if family.is_continuous else y + 0.5)
    shift = variables["row_offset"].data if "row_offset" in variables else 0
    variance = _variance_left(values - shift, groups, predictors)
    precision = 1 / variance if variance > 0 else 0.0
    if family.is_continuous:
        return precision
    return min(precision, float(np.median(np.bincount(groups, y) / np.bincount(groups))))


def _variance_left(values: Array, groups: Array, predictors: Array) -> float:
    """Return the variance that the groups' means and the predictors leave, or 0 if none can be
    told.
    """
    counts = np.bincount(groups)
    within = np.c_[values, predictors]
    for column in within.T:
        column -= (np.bincount(groups, column) / counts)[groups]
    slopes, _, rank, _ = np.linalg.lstsq(within[:, 1:], within[:, 0], rcond=1e-8)
    left, freedom = within[:, 0] - within[:, 1:] @ slopes, len(values) - len(counts) - rank
    return float(left @ left / freedom) if freedom > 0 else 0.0


def _typical_root(terms: Array, groups: Array) -> tuple[Array, float]:
    """Return a lower triangle R whose R'R is the rows' mean Z'Z, and the rows that a group is
    worth.

    Three groups in four are worth that many such rows in every direction.
    """
    root = np.flip(np.asarray(np.linalg.qr(terms[:, ::-1] / math.sqrt(len(terms)), mode="r")))
    lengths = np.linalg.norm(root, axis=0)
    if not lengths.all() or np.linalg.matrix_rank(root / lengths, 1e-8) < terms.shape[1]:
        return np.zeros((terms.shape[1],) * 2), 0.0
    root = root * np.sign(np.diagonal(root))[:, None]
    even = np.linalg.solve(root.T, terms.T).T[np.argsort(groups)]
    parts = np.split(even, np.cumsum(np.bincount(groups))[:-1])
    least = np.linalg.eigvalsh([part.T @ part for part in parts])[:, 0]
    rows = float(np.quantile(least, 0.25))
    return root, rows if rows > 1e-6 else 0.0  # What is less is rounding.
