"""Selects the elements of a summary: those that were named, or all that the fit estimated."""

from functools import lru_cache
from itertools import compress

import numpy as np

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.hierarchy import scales_of
from stanmagic.diagnostics.constants import find_unmoving
from stanmagic.draws.samples import Names, Patterns, Samples, Selection
from stanmagic.engine import SIMULATE
from stanmagic.lang import BlockName, Program


def select_results(
    samples: Samples, var_names: Names, parameters: Names, omit: Patterns
) -> Selection:
    """Return what `Samples.select` does, but with no names, leave out the constants.

    A constant is fixed by construction. What merely never moved is a result, such as a stuck
    parameter or a `b > 0` that always held. A non-centred form's raw parameters come last.
    """
    selection = samples.select(var_names, parameters, omit)
    named = var_names is not None or parameters is not None
    # Only a program tells why something stands still, and a simulation may be run for a constant.
    if named or samples.program is None or samples.method == SIMULATE:
        return selection
    constant, from_data = (
        find_unmoving(samples, selection).constant,
        _from_data_alone(samples.program),
    )
    names: dict[str, list[str]] = {}
    positions, start = {}, 0
    for name, at in selection.positions.items():
        span = slice(start, start := start + len(at))
        is_listed = ~constant[span]
        # Part of a variable is fixed by design, as a correlation's diagonal is, if the rest moves.
        if not (
            is_listed.all()
            or name in from_data
            or (is_listed.any() and _is_continuous(samples, name))
        ):
            is_listed[:] = True
        if is_listed.any():
            positions[name] = at[is_listed]
            names[name] = list(compress(selection.names[span], is_listed))
    order = sorted(positions, key=_raw_parameters(samples.program).__contains__)
    return Selection({n: positions[n] for n in order}, [e for n in order for e in names[n]])


@lru_cache(maxsize=16)
def _raw_parameters(program: Program) -> frozenset[str]:
    """Return those like `theta_raw`, which serve only to make a transformed parameter."""
    graph = graph_of(program)
    steps, made = graph.steps("transformed parameters"), graph.declared("transformed parameters")
    return frozenset(
        prior.name
        for prior in factors_of(graph).priors
        if scales_of(graph, prior) and made & flow.downstream({prior.name}, steps)
    )


def _is_continuous(samples: Samples, name: str) -> bool:
    """Return False for a count or an indicator, which may keep one value by chance."""
    values = samples.flat(name)
    return not np.array_equal(values, values.round(), equal_nan=True)


def _from_data_alone(program: Program) -> set[str]:
    """Return the variables that no parameter and no random number reaches."""
    graph = graph_of(program)
    blocks: tuple[BlockName, ...] = ("transformed parameters", "generated quantities")
    steps = graph.steps(*blocks)
    reached = flow.downstream(graph.declared("parameters") | flow.drawn(steps), steps)
    return graph.declared(*blocks) - reached
