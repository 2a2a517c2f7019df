"""Tries the rules in turn, and keeps the form of a program that the most can be derived from.

Stan samples the program as it was written, so the density check tests every rule that was used.
"""

from contextlib import suppress
from functools import lru_cache

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import Factors, factors_of
from stanmagic.errors import CompileError
from stanmagic.lang import Program
from stanmagic.transforms.normalising.accumulators import unfold_accumulators
from stanmagic.transforms.normalising.bounded_values import separate_censoring
from stanmagic.transforms.normalising.inlining import inline_functions
from stanmagic.transforms.normalising.merged_values import separate_missing_values
from stanmagic.transforms.normalising.residuals import put_data_on_the_left
from stanmagic.transforms.normalising.statement_edits import StatementEdits, in_the_way

_RULES = (
    inline_functions,
    unfold_accumulators,
    separate_missing_values,
    put_data_on_the_left,
    separate_censoring,
)
_MOST_STEPS = 30
_MOST_GROWTH = 20_000  # In tokens, as a function that calls itself would be inlined without end.


@lru_cache(maxsize=32)
def normal_form(program: Program) -> Program:
    """Return the program in the form that is best understood, which is usually as it is."""
    best = latest = factors_of(graph_of(program))
    with suppress(CompileError):  # It has passed a limit of nesting.
        for _ in range(_MOST_STEPS):
            if len(latest.graph.program.tokens) > len(program.tokens) + _MOST_GROWTH:
                break
            if (edited := _next_form(latest)) is None:
                break
            latest = factors_of(graph_of(edited))
            # Of forms that are all refused, the last shows the statement that is really at fault.
            if _shortfall(latest) < _shortfall(best) or (latest.opaque and best.opaque):
                best = latest
    return best.graph.program


def _next_form(factors: Factors) -> Program | None:
    for rule in _RULES if in_the_way(factors) else ():
        edits = StatementEdits(factors.graph)
        rule(factors, edits)
        if edits:
            return factors.graph.program.read_as(edits.result())
    return None


def _shortfall(factors: Factors) -> tuple[bool, bool]:
    """Return whether nothing can be derived, and whether replicates cannot."""
    return bool(factors.obstacle()), bool(in_the_way(factors))
