"""Turns the user's `inits`, or the draws of a fit, into starting values for a run."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from stanmagic.data import BoundData, bind
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.derived.valid_draws import within_constraints
from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.draws.foreign import as_samples
from stanmagic.draws.labelling import known_shape, leaves, stored_name
from stanmagic.draws.samples import Samples
from stanmagic.engine import as_stan_values, plain_inits
from stanmagic.errors import StanError
from stanmagic.lang import Program, StanType

_LABELLED = (pd.Series, pd.DataFrame, xr.DataArray)
_TINY = 1e-300
_ROUNDING = 1e-8  # A draw that must move by more, for its size, is outside its constraint.


def holds_draws(inits: object) -> bool:
    """Return whether `inits` is a fit, ours or another sampler's."""
    with suppress(StanError):
        return bool(as_samples(inits))
    return False


def starts_by_label(program: Program, data: BoundData, inits: Any, chains: int) -> Any:
    """Return the starting values, with any that have labels matched by them, as data are."""

    def matched(values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        labelled = {n: v for n, v in values.items() if isinstance(v, _LABELLED) and v.ndim}
        return {
            **values,
            **{name: _by_label(program, data, name, labelled[name]) for name in labelled},
        }

    by_label = [*map(matched, inits)] if isinstance(inits, list | tuple) else matched(inits)
    return plain_inits(
        by_label, [declared.name for declared in program.declared("parameters")], chains
    )


def _by_label(program: Program, data: BoundData, name: str, values: object) -> Any:
    parameter = next(
        declared for declared in program.declared("parameters") if declared.name == name
    )
    return bind(
        [*program.declared("data"), parameter], data, {name: values}, program=program
    ).values[name]


def starts_from_fit(
    program: Program, data: BoundData, fit: object, chains: int
) -> tuple[list[dict[str, Any]], BoundData]:
    """Return a different draw of the fit for each chain, and the data with a note of any gaps.

    A parameter that the fit lacks, or has with other sizes, labels or bounds, starts at random.
    """
    samples = as_samples(fit)
    n_chains, n_draws = samples.shape
    # Each new chain follows an old one, so that none of the modes that those found is lost.
    draws = np.linspace(n_draws - 1, n_draws // 2, chains).astype(int)
    starts = [
        _draw_for(program, data, samples, chain % n_chains, draw)
        for chain, draw in enumerate(draws)
    ]
    names = [declared.name for declared in program.declared("parameters")]
    if not any(starts):
        raise StanError(
            f"inits is a fit that has none of this model's parameters ({brief_list(names)}) with "
            "the same sizes and labels. Give another fit, or leave out inits."
        )
    if absent := [name for name in names if any(name not in start for start in starts)]:
        note = (
            f"{brief_list(absent)} started at random. The fit in inits has no draws of that name "
            "with the same sizes and labels, or some that are outside this model's bounds."
        )
        data = replace(data, notes=(*data.notes, note))
    return starts, data


def draw_as_inits(samples: Samples, chain: int, draw: int) -> dict[str, Any]:
    """Return one of a fit's draws of its own parameters."""
    assert samples.program is not None and samples.data is not None
    return _draw_for(samples.program, samples.data, samples, chain, draw)


def _draw_for(
    program: Program, data: BoundData, samples: Samples, chain: int, draw: int
) -> dict[str, Any]:
    """Return the values at one draw of those of the program's parameters that `samples` has."""
    values, unusable = {}, set()
    for leaf in leaves(program, "parameters"):
        array = samples.variables.get(stored_name(leaf.name))
        labels = [data.labels.get(size.value) for size in leaf.sizes]
        matched = None if array is None else _with_labels(array[chain, draw], labels)
        if matched is not None and _has_shape(matched, known_shape(leaf, data.values)):
            inside = values[leaf.name] = _strictly_inside(leaf.type, matched, data.values)
            if np.allclose(inside, matched, 0, _ROUNDING * abs(matched).max(initial=1)):
                continue
        unusable.add(leaf.name.partition(".")[0])
    usable = {
        name: value for name, value in values.items() if name.partition(".")[0] not in unusable
    }
    return as_stan_values(program, usable)


def _has_shape(values: NDArray[Any], shape: tuple[int, ...]) -> bool:
    """Return whether they may fit. A size that only Stan can work out is 0 here."""
    sizes = zip(shape, values.shape, strict=False)
    return values.ndim == len(shape) and all(size in (0, actual) for size, actual in sizes)


def _with_labels(draw: xr.DataArray, labels: list[Any]) -> NDArray[Any] | None:
    """Return a draw in the order of these labels, or None if it lacks one of them."""
    for dim, wanted in zip(draw.dims, labels, strict=False):
        if wanted is not None and dim in draw.indexes:
            positions = draw.indexes[dim].get_indexer_for(pd.Index(list(wanted)))
            if (positions < 0).any():
                return None
            draw = draw.isel({dim: positions})
    return np.asarray(draw.values, float)


def _strictly_inside(
    declared: StanType, values: NDArray[Any], data: Mapping[str, Any]
) -> NDArray[Any]:
    """Return values that Stan can start from. A draw may have been rounded onto its bound."""
    values = within_constraints(declared, values[None, None], data)[0, 0]
    lower, upper = (evaluate(bound, data) for bound in (declared.lower, declared.upper))
    if declared.base in ("simplex", "positive_ordered") or "stochastic" in declared.base:
        lower = 0
    # Stan divides by the width between two bounds, so the smallest step would be rounded away.
    width = 0 if lower is None or upper is None else np.nan_to_num(upper - lower, posinf=0)
    if lower is not None:
        values = np.where(values == lower, lower + np.spacing(abs(values)) + _TINY, values)
    if upper is not None:
        margin = 4 * np.spacing(np.maximum(abs(values), width)) + _TINY
        values = np.where(values == upper, upper - margin, values)
    return np.asarray(values)
