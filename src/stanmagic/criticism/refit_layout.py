"""Finds the rows that a refit can leave out, and refuses the models for which there are none."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.rows import counts_on_order
from stanmagic.analysis.term_rows import are_rows_apart
from stanmagic.arrays import Floats
from stanmagic.criticism.pointwise import Densities, chosen_log_liks, outcomes_covered
from stanmagic.data import variations
from stanmagic.data.rebinding import fixed_sizes
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.derived.fit_samples import FitSamples
from stanmagic.derived.quantities import Derived
from stanmagic.derived.row_order import require_rows_in_place
from stanmagic.errors import StanError
from stanmagic.transforms.new_groups import new_groups

Places = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class RefitTarget:
    """One log-likelihood to score. `seen` and `jacobian` are the whole fit's, if it is derived."""

    name: str
    seen: Floats | None = None
    # The log Jacobian of its transforms: 0 if the density includes it, and NaN where censored.
    jacobian: Floats | None = None
    counts: Floats | None = None  # How many observations each element stands for.


@dataclass(frozen=True, eq=False)
class RefitLayout:
    """Where each observation of a log-likelihood lies among the rows."""

    size: str
    targets: list[RefitTarget]
    masks: list[Any]  # For each target, which of its elements are observations.

    @property
    def rows(self) -> Places:
        return np.concatenate([mask.nonzero()[0] for mask in self.masks])

    @property
    def has_shared_rows(self) -> bool:
        """Whether some row holds several observations."""
        return len(np.unique(self.rows)) < len(self.rows)


def layout_of(samples: FitSamples, densities: Densities, var_name: str | None) -> RefitLayout:
    """Return the layout, or raise if rows cannot be left out. Nothing is built or sampled."""
    derived = samples.derived
    program, data = derived.model.program, derived.data
    outcomes = [variable.outcome for variable in chosen_log_liks(samples, var_name)]
    is_of_source = None
    agreement = None if outcomes else derived.agreement(densities.name)
    if agreement and agreement.kind in ("equal", "source"):
        agreed = outcomes_covered(derived, agreement)
        if sum(derived.coverage(outcome).has_density.sum() for outcome in agreed) == len(
            densities.rows
        ):
            outcomes, is_of_source = agreed, agreement.kind == "source"
    for outcome in outcomes:
        require_rows_in_place(derived, outcome)
    if outcomes:
        shapes = [outcome.shape for outcome in outcomes]
        targets = [
            _target(derived, outcome, is_of_source, densities.counts is not None)
            for outcome in outcomes
        ]
        masks = [derived.coverage(outcome).has_density for outcome in outcomes]
    else:
        shapes = [
            declared.type.shape
            for declared in program.declarations
            if declared.name == densities.name
        ]
        targets = [RefitTarget(densities.name)]
        masks = [np.ones(samples.variable(densities.name).shape[2:], bool)]
    sizes = {plain_name(shape[0]) if shape else None for shape in shapes}
    size = sizes.pop() if len(sizes) == 1 and densities.is_in_row_order else None
    if size is None or size not in data.values:
        raise StanError(
            f"Refitting leaves out rows, and {densities.name} does not go by the rows of one "
            "dataframe." + (" Choose one outcome with var_name=." if len(outcomes) > 1 else "")
        )
    graph, ragged = derived.factors.graph, data.encoder.ragged
    is_apart = ragged and ragged.size == size and are_rows_apart(graph, size, ragged.counts)
    if not is_apart and (cause := counts_on_order(graph, size)):
        raise StanError(
            f"The model counts on the order of its rows, through {cause.text} ({cause.location}), "
            "so closing up the gaps would fit another model."
        )
    variations.subset(program, data, size, np.arange(1))
    if size in fixed_sizes(program, data):
        new_groups(derived.factors, [size])  # A row that is left out is drawn as a new group.
    return RefitLayout(size, targets, masks)


def _target(
    derived: Derived, outcome: Outcome, is_of_source: bool | None, is_counted: bool
) -> RefitTarget:
    coverage = derived.coverage(outcome)
    scale, jacobian = coverage.scale(outcome), None
    if scale and outcome.steps:
        is_added = coverage.jacobian is not None if is_of_source is None else is_of_source
        jacobian = scale.forward(derived.data.values[outcome.source])[1]
        jacobian = 0 * jacobian if is_added else jacobian
        jacobian = np.where(coverage.censoring == 0, jacobian, np.nan)
    return RefitTarget(
        outcome.name, coverage.modelled, jacobian, coverage.weights if is_counted else None
    )
