"""What every search for a cause looks at: the free parameters, and how the checks went."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.densities import Density, model_densities
from stanmagic.analysis.priors import without_prior
from stanmagic.arrays import Floats
from stanmagic.diagnostics.thresholds import ESS_PER_CHAIN, RHAT
from stanmagic.diagnostics.verdicts import SAMPLER_CHECKS, Checks, Finding
from stanmagic.draws.samples import Samples, Selection
from stanmagic.draws.variable_role import role_of
from stanmagic.lang import Declaration, Program

MOST_ELEMENTS = 200
FEWEST_DRAWS = 50


@dataclass(frozen=True, eq=False)
class Evidence:
    """The draws of the parameters that are examined for a cause, and the checks so far."""

    samples: Samples
    checks: Checks
    table: pd.DataFrame  # The summary of the elements examined.
    draws: dict[str, Floats]  # Each as (chain, draw).

    @property
    def program(self) -> Program | None:
        return self.samples.program

    def fails(self, name: str) -> bool:
        """Return whether a check warns or fails."""
        return self.checks[name].is_trouble

    def first_failed(self, *names: str) -> str:
        """Return the check to show a finding under: the first of these in trouble, or any other."""
        return next(name for name in (*names, *SAMPLER_CHECKS) if self.fails(name))

    def mixes_badly(self, element: str) -> bool:
        row = self.table.loc[element]
        needed = ESS_PER_CHAIN * self.samples.shape[0]
        return not (min(row["ess_bulk"], row["ess_tail"]) >= needed and not row["r_hat"] > RHAT)

    def without(self, *findings: Finding | None) -> Evidence:
        """Return the evidence without the elements that these findings explain."""
        explained = {name for finding in findings if finding for name in finding.variables}
        draws = {name: x for name, x in self.draws.items() if name not in explained}
        return replace(self, draws=draws)

    def declaration(self, element: str) -> Declaration | None:
        declared = self.program.declarations if self.program else ()
        return next(
            (variable for variable in declared if variable.name == variable_of(element)), None
        )

    @cached_property
    def steps(self) -> list[flow.Assignment]:
        return (
            graph_of(self.program).steps("transformed parameters", "model") if self.program else []
        )

    @cached_property
    def densities(self) -> list[Density]:
        return model_densities(graph_of(self.program)) if self.program else []

    @cached_property
    def _without_prior(self) -> list[str]:
        return without_prior(graph_of(self.program)) if self.program else []

    def lacks_prior(self, element: str) -> bool:
        return variable_of(element) in self._without_prior


def variable_of(element: str) -> str:
    return element.partition("[")[0]


def gather_evidence(samples: Samples, selection: Selection, checks: Checks) -> Evidence | None:
    """Return the evidence, or None if the sampler had no trouble or left too little to go by."""
    if not any(checks[name].is_trouble for name in SAMPLER_CHECKS):
        return None
    if not samples.is_markov or samples.shape[1] < FEWEST_DRAWS:
        return None
    table = samples.summary(selection)
    free = {
        name for name in selection.positions if role_of(samples.variable(name)).may_be_parameter
    }
    variables = pd.Series(table.index.map(variable_of), table.index)
    table = table[variables.isin(free) & (table["q95"] > table["q5"])]
    if table.empty:
        return None
    # The worst of each variable come first, so that a long one crowds out no other.
    worst = table.sort_values("ess_bulk", na_position="first")
    turns = worst.groupby(variables[worst.index]).cumcount().sort_values(kind="stable")
    table = table[table.index.isin(turns.index[:MOST_ELEMENTS])]
    chosen = samples.select(parameters=list(table.index))
    draws = dict(zip(chosen.names, np.moveaxis(samples.values(chosen), 2, 0), strict=True))
    return Evidence(
        samples, checks, table, {k: x for k, x in draws.items() if np.isfinite(x).all()}
    )
