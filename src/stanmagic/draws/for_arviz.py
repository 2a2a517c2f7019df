"""Rearranges a fit's DataTree as ArviZ expects."""

from importlib import import_module
from typing import Any

import xarray as xr

from stanmagic.draws.samples import Samples
from stanmagic.draws.variable_role import role_of

Arrays = dict[str, xr.DataArray]


def to_arviz(samples: Samples) -> Any:
    """Return a copy of the draws: an InferenceData before ArviZ 1.0, and a DataTree since."""
    arviz = import_module("arviz")
    datasets = {
        group: xr.Dataset(arrays, attrs=_attrs(samples, group)).copy(deep=True)
        for group, arrays in _arviz_groups(samples).items()
        if arrays
    }
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xr.DataTree.from_dict(datasets)


def _attrs(samples: Samples, group: str) -> dict[Any, Any]:
    return dict(samples.tree[group].attrs) if group in samples.tree.children else {}


def _arviz_groups(samples: Samples) -> dict[str, Arrays]:
    """Return the arrays of each of ArviZ's groups, with replicates named after their outcomes."""
    # A formula's helpers have its predictors' labels, and would be read as their coefficients.
    groups = {
        group: {
            n: a for n, a in samples.group(group).items() if a.size and not role_of(a).is_auxiliary
        }
        for group in samples.tree.children
    }
    posterior, observed = groups["posterior"], groups.get("observed_data", {})
    groups["posterior"] = {n: posterior[n] for n in samples.top_level_first(list(posterior))}
    paired, unpaired = _pair_with_outcomes(groups.get("posterior_predictive", {}), observed)
    if paired:  # ArviZ's predictive plots fail on whatever has no partner.
        groups["posterior_predictive"], groups["predictions"] = paired, unpaired
        groups["observed_data"] = {name: observed[name] for name in paired}
        others = {name: array for name, array in observed.items() if name not in paired}
        groups["constant_data"] = groups.get("constant_data", {}) | others
    likelihoods = list(groups.get("log_likelihood", {}).values())
    if len(likelihoods) == len(observed) == 1:  # With more, nothing says which goes with which.
        ((name, outcome),) = observed.items()
        if likelihoods[0].shape[2:] == outcome.shape:
            groups["log_likelihood"] = {name: _labelled_like(outcome, likelihoods[0])}
    if samples.is_prior:
        groups["prior"] = groups["posterior"]
        groups["prior_predictive"] = groups.get("posterior_predictive", {})
    return groups


def _pair_with_outcomes(replicates: Arrays, observed: Arrays) -> tuple[Arrays, Arrays]:
    """Return each outcome's replicate under the outcome's name, and then the other replicates."""
    paired: Arrays = {}
    for name, outcome in observed.items():
        candidates = [
            key
            for key, array in replicates.items()
            if role_of(array).imitates == name and array.shape[2:] == outcome.shape
        ]
        if candidates:
            # A y_pred of the same length may be for other rows.
            best = min(
                candidates,
                key=lambda key: (replicates[key].dims[2:] != outcome.dims, not key.endswith("rep")),
            )
            paired[name] = _labelled_like(outcome, replicates[best])
            replicates = {key: array for key, array in replicates.items() if key != best}
    return paired, replicates


def _labelled_like(outcome: xr.DataArray, array: xr.DataArray) -> xr.DataArray:
    coords = {"chain": array["chain"], "draw": array["draw"], **outcome.coords}
    return xr.DataArray(array.values, coords, ("chain", "draw", *outcome.dims), attrs=array.attrs)
