"""Tells an element that is fixed by construction from a parameter that is stuck."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from stanmagic.draws.samples import Samples, Selection
from stanmagic.draws.variable_role import role_of
from stanmagic.stats.convergence import MIN_DRAWS


@dataclass(frozen=True)
class UnmovingElements:
    """Masks over the selected elements, one for each reason why an element may not move."""

    constant: NDArray[np.bool_]
    stuck: NDArray[np.bool_]
    unexplained: NDArray[np.bool_]  # Never moves, and we cannot tell whether it should.


def find_unmoving(samples: Samples, selection: Selection) -> UnmovingElements:
    """Sort the elements that do not move into constants, stuck parameters and the unexplained."""
    unmoving = {name: _has_one_value(samples, name, at) for name, at in selection.positions.items()}
    # Hamiltonian samplers move every free parameter together, or none.
    others_move = any((~in_a_chain).any() for _, in_a_chain in unmoving.values())
    moves_together = others_move and samples.stat("energy", "diverging") is not None
    masks = [np.zeros((3, 0), dtype=bool)]
    for name, (everywhere, in_a_chain) in unmoving.items():
        array, none = samples.variable(name), np.zeros_like(everywhere)
        block = role_of(array).block
        if not samples.is_markov or samples.shape[1] < MIN_DRAWS:
            masks.append(np.array([everywhere & (samples.shape[1] >= MIN_DRAWS), none, none]))
        elif block == "parameters":
            fixed = _fixed_by_type(array).ravel()[selection.positions[name]]
            masks.append(np.array([fixed, in_a_chain & ~fixed, none]))
        elif block or moves_together or not everywhere.all():
            masks.append(np.array([everywhere, none, none]))
        else:
            masks.append(
                np.array([none, *([none, everywhere] if others_move else [everywhere, none])])
            )
    return UnmovingElements(*np.concatenate(masks, axis=1))


def _has_one_value(
    samples: Samples, name: str, at: NDArray[np.intp]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return which elements have one value throughout, and which have one value in some chain."""
    values = samples.flat(name)
    low, high = values.min(axis=1)[:, at], values.max(axis=1)[:, at]
    # A diagonal of ones that was computed, and not set, is out by a few rounding errors.
    everywhere = np.isclose(low.min(axis=0), high.max(axis=0), rtol=1e-14, atol=0)
    return everywhere & np.isfinite(low[0]), (low == high).any(axis=0) | everywhere


def _fixed_by_type(array: xr.DataArray) -> NDArray[np.bool_]:
    """Return which elements the Stan type fixes, such as a correlation matrix's diagonal."""
    shape, base = array.shape[2:], role_of(array).stan_type
    fixed: NDArray[np.bool_] | bool = False
    if base in ("corr_matrix", "cholesky_factor_corr", "cholesky_factor_cov"):
        row, column = np.indices(shape[-2:])
        first = (row + column == 0) & (base == "cholesky_factor_corr")
        fixed = row == column if base == "corr_matrix" else (column > row) | first
    elif base in ("simplex", "sum_to_zero_vector", "row_stochastic_matrix"):
        fixed = shape[-1] == 1
    elif base == "column_stochastic_matrix":
        fixed = shape[-2] == 1
    elif base == "sum_to_zero_matrix":
        fixed = 1 in shape[-2:]
    return np.broadcast_to(fixed, shape)
