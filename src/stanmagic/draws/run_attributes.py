"""Converts a `RunInfo` to and from the attributes of ArviZ's `sample_stats` group.

Attributes are written when draws leave stanmagic, in `fit.idata` or a file, and read when draws
come in. Their names are part of the saved format.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import xarray as xr

from stanmagic.command import read_command
from stanmagic.draws.experiment_results import Symmetry, WidenedElement, WiderPriors
from stanmagic.draws.run_info import Origin, RunInfo
from stanmagic.engine import DensityShape, Warmup

_STATS = "sample_stats"
# The fields of RunInfo that are stored as they are, each with its type.
_PLAIN_FIELDS: dict[str, Callable[[Any], Any]] = {
    "method": str,
    "iter_warmup": int,
    "iter_sampling": int,
    "thin": int,
    "adapt_delta": float,
    "max_treedepth": int,
    "metric": str,
    "output_error": str,
    "pareto_k": float,
    "cmdstan_version": str,
    "stanmagic_version": str,
}
_OTHER_SAMPLERS_NAMES = {"max_depth": "max_treedepth", "max_tree_depth": "max_treedepth"}


def with_run_attributes(tree: xr.DataTree, run: RunInfo) -> xr.DataTree:
    """Return a copy of the tree that describes its run. The copy shares the draws' memory."""
    exported = tree.copy()
    exported[_STATS].attrs.update(_to_attributes(run))
    return exported


def read_run_info(tree: xr.DataTree) -> RunInfo:
    """Return what a tree's attributes say about its run."""
    attributes = dict(tree[_STATS].attrs) if _STATS in tree.children else {}
    aliases = _OTHER_SAMPLERS_NAMES.items()
    attributes = {
        field: attributes[name] for name, field in aliases if name in attributes
    } | attributes
    known: dict[str, Any] = {}
    readers = _PLAIN_FIELDS | {
        "converged": bool,
        "density_shape": DensityShape,
        "warmup": lambda text: Warmup(**json.loads(text)),
        "planned": lambda text: tuple(json.loads(text)),
        "symmetry": _read_symmetry,
        "wider_priors": _read_wider_priors,
    }
    for name, read in readers.items():
        # Another sampler may lack the attribute, or mean something else by its name.
        with suppress(KeyError, TypeError, ValueError):
            known[name] = read(attributes[name])
    return RunInfo(**known, origin=_read_origin(attributes))


def _to_attributes(run: RunInfo) -> dict[str, Any]:
    origin = run.origin
    attributes = {name: getattr(run, name) for name in _PLAIN_FIELDS} | {
        "converged": None if run.converged is None else int(run.converged),
        "density_shape": run.density_shape and run.density_shape.value,
        "warmup": run.warmup and json.dumps(asdict(run.warmup)),
        "planned": run.planned and json.dumps(run.planned),
        "symmetry": run.symmetry and json.dumps(asdict(run.symmetry)),
        "wider_priors": run.wider_priors and json.dumps(asdict(run.wider_priors)),
        "prior_only": 1 if origin.prior_only else None,
        "rewritten": " ".join(origin.rewritten) or None,
        "mended": origin.mended or None,
    }
    if origin.options is not None:
        attributes["command"] = str(origin.command or "")
        attributes["given_options"] = json.dumps(origin.options)
    return {name: value for name, value in attributes.items() if value is not None}


def _read_origin(attributes: Mapping[Any, Any]) -> Origin:
    is_ours = "given_options" in attributes
    return Origin(
        command=read_command(attributes.get("command", "")) if is_ours else None,
        options=json.loads(attributes["given_options"]) if is_ours else None,
        prior_only="prior_only" in attributes,
        rewritten=tuple(attributes.get("rewritten", "").split()),
        mended=attributes.get("mended", ""),
    )


def _read_symmetry(text: str) -> Symmetry:
    stored = json.loads(text)
    return Symmetry(stored["kind"], tuple(stored["variables"]))


def _read_wider_priors(text: str) -> WiderPriors:
    stored = json.loads(text)
    held_back, moved = (
        tuple(WidenedElement(**element) for element in stored[key]) for key in ("held", "moved")
    )
    return WiderPriors(tuple(stored["tried"]), held_back, moved, stored["failure"])
