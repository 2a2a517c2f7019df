"""Draws from any sampler, seen as named elements. Checks, tables and plots all start here."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.data import BoundData
from stanmagic.draws.order import top_level_first
from stanmagic.draws.run_info import RunInfo
from stanmagic.draws.variable_role import role_of
from stanmagic.engine import SIMULATE
from stanmagic.errors import StanError, did_you_mean
from stanmagic.lang import Program
from stanmagic.stats import convergence

Names = str | Iterable[str] | None
Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None
GROUPS = ("posterior", "posterior_predictive", "log_likelihood")
MARKOV_METHODS = ("nuts", "hmc")


@dataclass(frozen=True)
class Selection:
    """Some elements: for each variable, their positions in its flattened shape."""

    positions: Mapping[str, NDArray[np.intp]]
    names: list[str]


@dataclass(frozen=True, eq=False)
class Samples:
    """A DataTree, with the program and data that made it when those are known."""

    tree: xr.DataTree
    program: Program | None = None
    data: BoundData | None = None
    run: RunInfo = field(default_factory=RunInfo)
    _tables: dict[str, Floats] = field(default_factory=dict, repr=False)

    @cached_property
    def variables(self) -> dict[str, xr.DataArray]:
        """Every saved variable, as (chain, draw, ...)."""
        variables: dict[str, xr.DataArray] = {}
        for group in GROUPS:
            for name, array in self.group(group).items():
                # PyMC gives a replicate and its log-likelihood the name of the outcome.
                variables[f"{group}.{name}" if name in variables else name] = _by_chain(array)
        return variables

    @property
    def names(self) -> list[str]:
        """The names that `variable` accepts."""
        return list(self.variables)

    def group(self, name: str) -> dict[str, xr.DataArray]:
        """Return the numeric arrays of one of ArviZ's groups, or none if it is absent."""
        if name not in self.tree.children:
            return {}
        arrays = self.tree.children[name].to_dataset().data_vars
        return {str(key): array for key, array in arrays.items() if array.dtype.kind in "biuf"}

    @cached_property
    def posterior_names(self) -> list[str]:
        return list(self.group("posterior"))

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        arrays = [*self.variables.values(), *map(_by_chain, self.group("sample_stats").values())]
        return (arrays[0].shape[0], arrays[0].shape[1]) if arrays else (0, 0)

    @property
    def method(self) -> str:
        return self.run.method

    @property
    def is_prior(self) -> bool:
        """Whether no data were fitted: a simulation, or a fit with prior_only."""
        switch = self.data.values.get("prior_only", 0) if self.data else 0
        return self.method == SIMULATE or self.run.origin.prior_only or np.array_equal(switch, 1)

    @cached_property
    def is_markov(self) -> bool:
        """Whether the draws are Markov chains, still in their order."""
        in_order = all("draw" in array.dims for array in self.group("posterior").values())
        return self.method in MARKOV_METHODS and in_order

    def stat(self, *spellings: str) -> NDArray[Any] | None:
        """Return one of the sampler's statistics as (chain, draw), or None if it was not recorded.

        Ours have ArviZ's names: lp, diverging, energy, step_size, tree_depth, n_steps and
        acceptance_rate. Other samplers differ, so the first of `spellings` that exists is used.
        """
        stats = self.group("sample_stats")
        return next((_by_chain(stats[name]).values for name in spellings if name in stats), None)

    @cached_property
    def diverging(self) -> NDArray[np.bool_]:
        flags = self.stat("diverging")
        return np.zeros(self.shape, dtype=bool) if flags is None else flags.astype(bool)

    def variable(self, name: str) -> xr.DataArray:
        """Return a variable as (chain, draw, ...). Raise UnknownName if there is none."""
        if name not in self.variables:
            known = ", ".join(self.names[:30])
            hint = did_you_mean(name, self.names)
            raise UnknownName(f"There is no variable called {name}.{hint} This fit has: {known}.")
        return self.variables[name]

    def element(self, name: str) -> xr.DataArray:
        """Return one element, such as `alpha[AITKIN]`, as (chain, draw)."""
        ((variable, (at,)),) = self.select(parameters=name).positions.items()
        array = self.variable(variable)
        return array[(..., *np.unravel_index(at, array.shape[2:]))]

    def elements(self, name: str) -> list[str]:
        """Return the names of a variable's elements, with the last index changing fastest."""
        array = self.variable(name)
        if array.ndim == 2:
            return [name]
        axes = [axis_labels(array, str(dim)) for dim in array.dims[2:]]
        return [f"{name}[{','.join(index)}]" for index in itertools.product(*axes)]

    def flat(self, name: str) -> NDArray[Any]:
        """Return a variable as (chain, draw, element)."""
        values = self.variable(name).values
        return values.reshape(*values.shape[:2], int(np.prod(values.shape[2:])))

    def select(
        self, var_names: Names = None, parameters: Names = None, omit: Patterns = ()
    ) -> Selection:
        """Return the variables and elements that are named, apart from those that `omit` matches.

        With no names, select the whole posterior but for its auxiliary variables.
        """
        if isinstance(var_names, float | int):
            raise StanError(
                f"{var_names} is not a variable's name. For an interval's width, write prob=0.95."
            )
        whole = var_names
        if var_names is None and parameters is None:
            whole = [n for n in self.posterior_names if not role_of(self.variables[n]).is_auxiliary]
            whole = self.top_level_first(whole)
        wanted: dict[str, list[str]] = {}
        for name in [*_listed(whole), *_listed(parameters)]:
            variable = name if name in self.variables else str(name).partition("[")[0]
            wanted.setdefault(variable, []).append(name)
        omitted = compile_patterns(omit)
        positions, names = {}, []
        for name, elements in wanted.items():
            where = self._positions(name, elements)
            included = [e for e in where if not any(p.match(e) or p.match(name) for p in omitted)]
            if included:
                positions[name] = np.array([where[element] for element in included])
                names += included
        return Selection(positions, names)

    def top_level_first(self, names: list[str]) -> list[str]:
        """Return the variables in the order of a summary. With no program, the order is kept."""
        if self.program is None or self.data is None:
            return names
        arrays = {name: self.variables[name] for name in names}
        observed, constant = self.group("observed_data"), self.group("constant_data")
        return top_level_first(arrays, observed, constant, self.program, self.data)

    def _positions(self, name: str, wanted: Iterable[str]) -> dict[str, int]:
        """Return the flat position of each wanted element. The variable's own name means all."""
        known = {element: at for at, element in enumerate(self.elements(name))}
        positions: dict[str, int] = {}
        for element in wanted:
            spelt = element if element in known else re.sub(r",\s+", ",", element)
            if element == name:
                positions |= known
            elif spelt in known:
                positions[spelt] = known[spelt]
            else:
                span = f" They run from {next(iter(known))} to {list(known)[-1]}." if known else ""
                hint = did_you_mean(element, itertools.islice(known, 5000))
                raise UnknownName(f"{name} has no element {element}.{span}{hint}")
        return positions

    def values(self, selection: Selection) -> Floats:
        """Return the selected elements as (chain, draw, element)."""
        parts = [self.flat(name)[:, :, at] for name, at in selection.positions.items()]
        return np.concatenate([np.empty((*self.shape, 0)), *parts], axis=2)

    def summary(self, selection: Selection) -> pd.DataFrame:
        """Return each selected element's statistics, with the quantiles that the checks use."""
        parts = [self._table(name)[at] for name, at in selection.positions.items()]
        table = np.concatenate([np.empty((0, len(convergence.COLUMNS))), *parts])
        return pd.DataFrame(table, index=selection.names, columns=list(convergence.COLUMNS))

    def _table(self, name: str) -> Floats:
        if name not in self._tables:
            self._tables[name] = convergence.describe(self.flat(name), self.is_markov)
        return self._tables[name]


class UnknownName(StanError, KeyError):
    """A variable or element that the draws do not have."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes.


def axis_labels(array: xr.DataArray, dim: str) -> list[str]:
    """Return an axis's labels as text. With none, or ArviZ's count from 0, count from 1."""
    count = array.sizes[dim]
    if dim in array.coords:
        labels = array.coords[dim].values
        if not (re.search(r"_dim_\d+$", dim) and np.array_equal(labels, np.arange(count))):
            return [str(label) for label in labels]
    return [str(number) for number in range(1, count + 1)]


def _by_chain(array: xr.DataArray) -> xr.DataArray:
    """Return the array as (chain, draw, ...). Draws that were stacked count as one chain."""
    if "draw" not in array.dims and "sample" in array.dims:
        stacked = [name for name, at in array.coords.items() if "sample" in at.dims]
        array = array.drop_vars(stacked).rename(sample="draw")
    if "draw" not in array.dims:
        raise StanError(f"{array.name} has the dimensions {array.dims}; we need chain and draw.")
    if "chain" not in array.dims:
        array = array.expand_dims("chain")
    return array.transpose("chain", "draw", ...)


def _listed(names: Any) -> list[Any]:
    if names is None:
        return []
    return [names] if isinstance(names, str | re.Pattern) else list(names)


def compile_patterns(patterns: Patterns) -> list[re.Pattern[str]]:
    return [_pattern(pattern) for pattern in _listed(patterns)]


def _pattern(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    """Compile a pattern in which only * and ? are wild: the brackets of `theta[1]` are not."""
    if isinstance(pattern, re.Pattern):
        return pattern
    glob = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
    return re.compile(glob.replace(r",\ ", ", ?") + r"\Z")
