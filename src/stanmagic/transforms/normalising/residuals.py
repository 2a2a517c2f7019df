"""Turns `err = y - mu; err ~ normal(0, s)` into a distribution of y, as in a moving average."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from stanmagic.analysis import flow
from stanmagic.analysis.factors import Factors
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.places import place_of
from stanmagic.lang import Expression, Statement, walk
from stanmagic.lang.expressions import (
    ZERO,
    Name,
    Prefix,
    binary,
    indexed_variable,
    signed_terms,
    split_indexes,
)
from stanmagic.lang.printing import local_type, to_operand, to_stan
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import Assign, Declare
from stanmagic.transforms.normalising.statement_edits import (
    StatementEdits,
    WrittenDensity,
    copy_into_model,
    densities_in_the_way,
)


class _Residual(NamedTuple):
    """An assignment `left = observed - centre`."""

    statement: Statement
    left: Expression
    observed: Expression
    centre: Expression


def put_data_on_the_left(factors: Factors, edits: StatementEdits) -> None:
    """Rewrite the densities of one variable of residuals, if there is any."""
    graph, dependence = factors.graph, Dependence(factors.graph)
    densities = [d for d in densities_in_the_way(factors) if not (d.lower or d.upper)]
    for name in dict.fromkeys(indexed_variable(density.subject) for density in densities):
        steps = graph.assignments_to(name) if name in dependence.unknown else []
        residuals = [residual for step in steps if (residual := _residual(dependence, step))]
        own = [density for density in densities if indexed_variable(density.subject) == name]
        if not residuals:
            continue
        if graph.symbols[name].block != "model":
            return copy_into_model(edits, name)
        are_all = len(residuals) == len(steps)
        # The others may set a start, as `err[1] = 0` does, which then has no distribution.
        is_whole = any(isinstance(density.subject, Name) for density in own)
        if pairs := _density_of_each(dependence, residuals, own, are_all):
            for residual, density in pairs:
                out, subject = edits.writer(density.statement), _shifted(residual)
                out.add(_with_subject(density, subject))
                edits.put_before(residual.statement, out)
            for density in own:
                edits.put(density.statement, edits.writer(density.statement))
            return None
        if (are_all or not is_whole) and _through_centres(edits, name, residuals, own):
            return None


def _residual(dependence: Dependence, step: flow.Assignment) -> _Residual | None:
    graph, statement = dependence.graph, step.statement
    is_set = isinstance(statement, Assign) and statement.value == "="
    if not is_set and not isinstance(statement, Declare):
        return None
    left, terms = statement.expressions[0] if is_set else Name(step.target), []
    observed: Expression | None = None
    for is_negative, node in signed_terms(step.value):
        place = place_of(graph, node)
        is_data = (
            place and place.variable in dependence.fixed and dependence.is_array(place.variable)
        )
        if observed is None and is_data and not is_negative:
            observed = node
        else:
            terms.append((is_negative, node))
    if observed is None or not terms or graph.type_of(observed) != graph.type_of(left):
        return None
    start: Expression = terms[0][1] if terms[0][0] else Prefix("-", (terms[0][1],))
    centre = reduce(lambda total, t: binary(total, "+" if t[0] else "-", t[1]), terms[1:], start)
    return _Residual(statement, left, observed, centre)


def _density_of_each(
    dependence: Dependence,
    residuals: Sequence[_Residual],
    own: Sequence[WrittenDensity],
    are_all: bool,
) -> list[tuple[_Residual, WrittenDensity]]:
    """Pair each residual with its density, if that can be moved to just before it is computed.

    A series can then be simulated in one pass.
    """
    graph, model = dependence.graph, dependence.graph.statements("model")
    siblings = [model, *(statement.body for statement in walk(model))]
    after = {id(a): b for body in siblings for a, b in pairwise(body)}
    pairs = [
        (residual, density)
        for residual in residuals
        for density in own
        if after.get(id(residual.statement)) is density.statement
        if density.subject == residual.left
        if not any(indexed_variable(residual.left) in n.names() for n in density.call.parts[1:])
    ]
    if len(pairs) == len(own):
        return pairs
    arguments, last = own[0].call.parts[1:], residuals[-1].statement
    is_after_all = any(s is own[0].statement for s in model) and own[0].statement.span > last.span
    are_shared = all(
        graph.is_scalar(node) and not any(graph.symbols[n].is_local for n in node.names())
        for node in arguments
    )
    are_elements = all(split_indexes(residual.left)[1] for residual in residuals)
    is_whole = are_all and len(own) == 1 and isinstance(own[0].subject, Name) and is_after_all
    return [(r, own[0]) for r in residuals] if is_whole and are_shared and are_elements else []


def _through_centres(
    edits: StatementEdits, name: str, residuals: Sequence[_Residual], own: Sequence[WrittenDensity]
) -> bool:
    """Keep each centre in a second variable, and let the densities read it. Return whether done."""
    sources = {indexed_variable(residual.observed) for residual in residuals}
    in_place = all(split_indexes(r.observed)[1] == split_indexes(r.left)[1] for r in residuals)
    graph, source = edits.graph, sources.pop()
    declared, model = graph.symbols[name].type, graph.statements("model")
    if sources or not source or not in_place or declared is None:
        return False
    if any(graph.symbols[n].is_local for size in declared.shape for n in size.names()):
        return False
    start = edits.writer(model[0])
    centres = start.name(f"{as_typed(name)}_centre")
    start.declare(f"{local_type(declared)} {centres};")

    def renamed(root: Expression, new: str) -> Expression:
        return root.substitute(lambda node: Name(new) if node == Name(name) else None)

    for residual in residuals:
        out, centre = edits.writer(residual.statement), residual.centre
        if graph.is_scalar(centre) and not graph.is_scalar(residual.left):
            centre = binary(binary(ZERO, "*", residual.observed), "+", centre)
        out.add(f"{to_stan(renamed(residual.left, centres))} = {to_stan(centre)};")
        edits.put_before(residual.statement, out)
    for density in own:
        out = edits.writer(density.statement)
        left, right = renamed(density.subject, source), renamed(density.subject, centres)
        out.add(_with_subject(density, f"{to_operand(left)} - {to_operand(right)}"))
        edits.put(density.statement, out)
    edits.add_to("model", start, at_start=True)
    return True


def _shifted(residual: _Residual) -> str:
    return f"{to_operand(residual.observed)} - {to_operand(residual.centre)}"


def _with_subject(density: WrittenDensity, subject: str) -> str:
    arguments = ", ".join(map(to_stan, density.call.parts[1:]))
    return f"{subject} ~ {density.call.value.rpartition('_')[0]}({arguments});"
