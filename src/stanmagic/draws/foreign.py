"""Accepts draws in whatever form a user has them."""

from typing import Any

import xarray as xr

from stanmagic.draws import roles
from stanmagic.draws.run_attributes import read_run_info
from stanmagic.draws.run_info import RunInfo
from stanmagic.draws.samples import Samples
from stanmagic.engine import read_cmdstanpy_fit
from stanmagic.errors import StanError


def as_samples(x: Any) -> Samples:
    """Return the draws of a Fit, a cmdstanpy fit, or ArviZ's DataTree or older InferenceData."""
    if isinstance(x, Samples):
        return x
    if isinstance(x, xr.Dataset):
        return Samples(xr.DataTree.from_dict({"posterior": x}))
    if isinstance(x, xr.DataTree):
        return _from_tree(x)
    if isinstance(samples := getattr(x, "samples", None), Samples):
        return samples
    if hasattr(x, "to_datatree"):
        return _from_tree(x.to_datatree())
    if type(x).__name__ == "CmdStanMCMC":
        return _from_cmdstanpy(x)
    raise StanError(
        f"Expected a stanmagic Fit, the result of cmdstanpy's sample(), or an ArviZ DataTree, "
        f"and got a {type(x).__name__}."
    )


def _from_tree(tree: xr.DataTree) -> Samples:
    if "posterior" in tree.children:
        return Samples(tree, run=read_run_info(tree))
    if tree.name == "posterior":
        return as_samples(tree.to_dataset())
    raise StanError(f"This DataTree has no posterior group, only: {', '.join(tree.children)}.")


def _from_cmdstanpy(fit: Any) -> Samples:
    result, settings = read_cmdstanpy_fit(fit)
    groups: dict[str, dict[str, Any]] = {
        "posterior": {},
        "sample_stats": {name: (("chain", "draw"), array) for name, array in result.stats.items()},
    }
    for name, array in result.draws.items():
        dims = ("chain", "draw", *(f"{name}_dim_{axis}" for axis in range(array.ndim - 2)))
        groups.setdefault(roles.group_by_name(name), {})[name] = (dims, array)
    tree = xr.DataTree.from_dict({group: xr.Dataset(arrays) for group, arrays in groups.items()})
    return Samples(tree, run=RunInfo(**settings))
