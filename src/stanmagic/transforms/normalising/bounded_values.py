"""Reads a bounded parameter that has an outcome's distribution as censored observations.

Its density is a truncated one, which adds up to 1, times the chance of lying beyond the bound. That
chance is the observation's likelihood.
"""

from contextlib import suppress

from stanmagic.analysis.densities import distribution_call
from stanmagic.analysis.factors import Factors
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.analysis.places import place_of
from stanmagic.lang.expressions import Name
from stanmagic.lang.printing import to_operand
from stanmagic.lang.statements import nodes_in
from stanmagic.transforms.normalising.by_element import each_observation
from stanmagic.transforms.normalising.statement_edits import StatementEdits, densities_in_the_way


def separate_censoring(factors: Factors, edits: StatementEdits) -> None:
    graph, dependence = factors.graph, Dependence(factors.graph)
    nodes = list(nodes_in(graph.statements("transformed parameters", "model")))
    for density in densities_in_the_way(factors):
        place, stated = place_of(graph, density.subject), distribution_call(graph, density.call)
        symbol = graph.symbols[place.variable] if place else None
        if not (place and symbol and symbol.type and symbol.block == "parameters"):
            continue
        lower, upper = symbol.type.lower, symbol.type.upper
        bound, parameters = lower or upper, dependence.parameters_in(stated.arguments)
        is_like_an_outcome = any(
            term.distribution and term.distribution.family == stated.family
            for outcome in factors.outcomes
            if parameters & outcome.parameters
            for term in outcome.likelihoods
        )
        if (
            bound is None
            or (lower and upper)
            or density.lower
            or density.upper
            or len(symbol.type.shape) != 1
            or dependence.is_unknown(bound)
            or nodes.count(Name(place.variable)) > 1
            or not is_like_an_outcome
        ):
            continue
        out = edits.writer(density.statement)
        with suppress(NotUnderstood):
            with each_observation(out, density, place) as one:
                limit = to_operand(bound) if graph.is_scalar(bound) else one.of(to_operand(bound))
                ends = (limit, None) if lower else (None, limit)
                out.add(one.statement(one.of(place.variable), *ends))
                out.add(f"target += {one.code.function('lccdf' if lower else 'lcdf', limit)};")
            edits.put(density.statement, out)
