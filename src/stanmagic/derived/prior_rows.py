"""Checks on the built model that no term which was read as a prior is a part of the likelihood.

Such a part grows when the rows are doubled. A distribution may still be placed by a summary of the
rows, as in `normal(mean(y), sd(y))`, or be scaled by their number, as a horseshoe is. If it does
both, it is what those rows say about the parameter.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis import flow, priors
from stanmagic.analysis.factors import Factors, Prior
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.doubts import AS_A_DISTRIBUTION, DATA_ON_THE_LEFT
from stanmagic.analysis.outcomes import indexed_sizes, observed
from stanmagic.arrays import Floats
from stanmagic.data import BoundData, variations
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.derived.replay_runs import NotDerived, Replayer, not_derived_error
from stanmagic.errors import DataError, SamplingError
from stanmagic.lang import Expression
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import Call
from stanmagic.transforms.replay_outputs import Quantity, Slot, prior_slot

_AS_DATA = "If it is a prior, work out its numbers beforehand and pass them as data."
_NEGLIGIBLE = 0.01  # In log density.


def priors_may_read_rows(factors: Factors) -> bool:
    """Return whether there is anything for `require_priors_ignore_rows` to check."""
    return bool(_priors_by_size(factors, Dependence(factors.graph)))


def require_priors_ignore_rows(replayer: Replayer) -> None:
    """Raise if a prior changes with the rows as a likelihood does. The draws should be few."""
    factors = replayer.factors
    dependence = Dependence(factors.graph)
    for size, readers in _priors_by_size(factors, dependence).items():
        suspects = [prior for prior in readers if _may_repeat(replayer, dependence, prior, size)]
        is_free = size not in dependence.parameter_sizes
        if suspects and not (is_free and _try_doubled_rows(replayer, dependence, size, suspects)):
            _refuse_untested(factors, dependence, size, suspects)


def _priors_by_size(factors: Factors, dependence: Dependence) -> dict[str, list[Prior]]:
    """Return the priors that are computed from rows of each size. No other can change with them."""
    inputs = {prior: dependence.inputs(_names_read(prior)) for prior in factors.stated_priors}
    by_size = {
        size: [prior for prior, read in inputs.items() if size in read]
        for size in _row_sizes(dependence)
    }
    return {size: reading for size, reading in by_size.items() if reading}


def _names_read(prior: Prior) -> set[str]:
    return set().union(*(node.names() for node in priors.read_by(prior)))


def _row_sizes(dependence: Dependence) -> list[str]:
    """Return the sizes of the data, but for those that only list links, as a map's edges do."""
    graph = dependence.graph
    arrays = [variable for variable in graph.program.declared("data") if variable.type.shape]
    indexes = {
        variable.name for variable in arrays if plain_name(variable.type.upper) in dependence.sizes
    }
    indexes = (indexes | indexed_sizes(graph).keys()) - observed(graph)
    sizes = {
        plain_name(variable.type.shape[0]) for variable in arrays if variable.name not in indexes
    }
    return sorted(size for size in sizes if size and size in dependence.data)


def _may_repeat(replayer: Replayer, dependence: Dependence, prior: Prior, size: str) -> bool:
    """Return whether the prior could be counted once for each row of this size.

    It could not if the data are short enough to be one setting of the prior for each element.
    """
    if size in dependence.inputs(outcome.name for outcome in replayer.factors.outcomes):
        return True
    about = dependence.parameters_in([prior.subject or prior.value])
    elements = sum(draws[0].size for name, draws in replayer.parameters.items() if name in about)
    return bool(replayer.values[size] > elements)


def _try_doubled_rows(
    replayer: Replayer, dependence: Dependence, size: str, suspects: Sequence[Prior]
) -> bool:
    """Raise if a suspect grows. Return False if the program does not run with doubled rows."""
    count, factors = replayer.values[size], replayer.factors
    doubled = _log_priors(replayer, size, np.tile(np.arange(count), 2))
    if doubled is None:
        return False
    before = replayer.run(Quantity.LOG_PRIOR).totals
    for prior in sorted(suspects, key=lambda suspect: suspect.distribution is not None):
        original = before[prior_slot(factors, prior)]
        growth = _spread(doubled[prior_slot(factors, prior)] - original)
        rounding = 1e-6 + 1e-9 * float(np.abs(original[np.isfinite(original)]).max(initial=0))
        if prior.distribution is None and growth > rounding:
            raise _not_a_prior_error(factors, prior, f"changes with the rows that {size} counts")
        # Doubling the rows moves an sd by about one part in their number.
        grows = growth > max(_NEGLIGIBLE, min(0.6, 2 / max(count, 1)) * _spread(original))
        if grows and _values_read(dependence, prior, size):
            raise _not_a_prior_error(
                factors, prior, "depends on both the values and the number of rows"
            )
    return True


def _values_read(dependence: Dependence, prior: Prior, size: str) -> set[str]:
    """Return the data of this size whose values the prior uses, and not just their number."""

    def parts(node: Expression) -> Sequence[Expression]:
        return () if isinstance(node, Call) and built_in(node.value).reads_only_size else node.parts

    nodes = dependence.traced(priors.read_by(prior), parts, with_guards=True)
    data = set().union(*map(dependence.sources, dependence.fixed_names(nodes)))
    return {name for name in data if size in dependence.size_names(name)}


def _log_priors(
    replayer: Replayer, size: str, rows: NDArray[np.intp]
) -> Mapping[Slot, Floats] | None:
    """Return the log priors with these rows as the data, or None if Stan cannot run with them."""
    try:
        data = variations.subset(
            replayer.model.program, BoundData(dict(replayer.values)), size, rows
        )
        replayed = replace(replayer, values=data.values).run(Quantity.LOG_PRIOR)
    except (DataError, SamplingError):
        return None
    failures = sum(complaint.count for complaint in replayed.log.complaints)
    return replayed.totals if failures < replayer.n_draws - 1 else None


def _spread(values: Floats) -> float:
    """Return how much the values differ between draws, so that a constant counts for nothing."""
    finite = values[np.isfinite(values)]
    return float(np.ptp(finite)) if finite.size else 0.0


def _refuse_untested(
    factors: Factors, dependence: Dependence, size: str, suspects: Sequence[Prior]
) -> None:
    """Raise if the program's text shows that a suspect grows with rows that cannot be doubled."""
    outcomes = observed(factors.graph)
    for prior in suspects:
        arguments = prior.distribution.arguments if prior.distribution else ()
        names = set().union(*map(flow.value_names, arguments))
        read = dependence.inputs(names, with_sizes=False)
        if size in read and _values_read(dependence, prior, size) & outcomes:
            raise _not_a_prior_error(
                factors, prior, "depends on both the values and the number of rows"
            )
        if prior.distribution is None and size not in dependence.parameter_sizes:
            raise _not_a_prior_error(
                factors, prior, f"is computed from the rows that {size} counts"
            )


def _not_a_prior_error(factors: Factors, prior: Prior, how: str) -> NotDerived:
    reason = f"This looks like a prior, but it {how}, as a part of the likelihood does"
    advice = f"{DATA_ON_THE_LEFT} {_AS_DATA}" if prior.distribution else AS_A_DISTRIBUTION
    indexes = indexed_sizes(factors.graph).keys() & factors.graph.declared("data")
    if prior.distribution and prior.subject and prior.subject.names() & indexes:
        advice = (
            f"To give each element of {prior.name} its prior once, write {prior.name} in place of "
            f"{prior.subject.text}, outside any loop over the rows."
        )
    return not_derived_error(factors.graph.program, reason, prior.statement.location, advice)
