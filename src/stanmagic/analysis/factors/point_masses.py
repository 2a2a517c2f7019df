"""Recognises a hurdle on a continuous outcome: a chance of an exact value, or else a density."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from stanmagic.analysis.densities import distribution_call, is_density, is_for_one
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.kinds import HurdleLikelihood, PointMass
from stanmagic.analysis.factors.terms import Term
from stanmagic.analysis.places import Place, place_of
from stanmagic.lang import Expression, Statement, walk
from stanmagic.lang.expressions import Binary, binary, number
from stanmagic.lang.statements import AddToTarget, Block, If, Tilde
from stanmagic.lang.type_inference import REAL


def hurdle_around(
    dependence: Dependence, terms: Sequence[Term], term: Term
) -> HurdleLikelihood | None:
    """Return the innermost `if` around a term as a hurdle, or None if it is not one."""
    choice = term.around[-1] if term.around else None
    if not isinstance(choice, If) or not choice.has_else:
        return None
    if not all(isinstance(s, Block | Tilde | AddToTarget) for s in walk(choice.body)):
        return None
    tests = [_test(dependence, condition) for condition in choice.expressions]
    places = [test[0] for test in tests if test]
    signs = [condition.value for condition in choice.expressions]
    is_reversed = signs in (["!="], [">"])
    if len(places) < len(tests) or len({place.key for place in places}) > 1:
        return None
    if not is_reversed and set(signs) != {"=="}:
        return None
    branches = [_terms_in(branch, terms) for branch in choice.body]
    *exact, other = reversed(branches) if is_reversed else branches
    place, graph = places[0], dependence.graph

    def is_of_outcome(own: Term) -> bool:
        subject = place_of(graph, own.expression.parts[0]) if is_density(own.expression) else None
        return subject is not None and subject.key == place.key

    densities = [own for own in other if is_of_outcome(own)]
    if len(densities) != 1 or densities[0].weight or densities[0].is_negative:
        return None
    density = densities[0]
    stated = distribution_call(graph, density.expression)
    stated = replace(stated, lower=density.lower, upper=density.upper)
    chances = [own for branch in branches for own in branch if own is not density]
    inputs = (*stated.expressions, *(own.value for own in chances))
    if (
        stated.is_discrete
        or not is_for_one(graph, stated)
        or any(own.lower or own.upper for own in chances)
        or any(_reads(dependence, own.value, place) for own in chances)
    ):
        return None
    values = [test[1] for test in tests if test]
    log_chance = _total([own for own in other if own is not density])
    points = tuple(map(PointMass, values, map(_total, exact)))
    return HurdleLikelihood(
        statement=choice,
        around=term.around[:-1],
        place=place,
        inputs=inputs,
        is_discrete=False,
        points=points,
        log_chance=log_chance,
        otherwise=stated,
        is_past_hurdle=_is_past(choice, is_reversed),
    )


def _is_past(choice: If, is_reversed: bool) -> Expression:
    """Return the condition under which the observation has the density."""
    if is_reversed:
        return choice.expressions[0]
    unequal: list[Expression] = [Binary("!=", condition.parts) for condition in choice.expressions]
    return reduce(lambda first, second: binary(first, "&&", second), unequal)


def _test(dependence: Dependence, condition: Expression) -> tuple[Place, Expression] | None:
    """Return the observation and the value of a condition such as `y[n] == 0`."""
    if not isinstance(condition, Binary) or dependence.is_unknown(condition):
        return None
    left, right = condition.parts
    place = place_of(dependence.graph, left) if dependence.graph.type_of(left) == REAL else None
    declared = dependence.graph.symbols[place.variable].type if place else None
    is_real_data = declared and declared.scalar == "real" and declared.shape
    if place is None or not is_real_data or not dependence.sources(place.variable):
        return None
    return None if _reads(dependence, right, place) else (place, right)


def _reads(dependence: Dependence, root: Expression, place: Place) -> bool:
    places = (place_of(dependence.graph, node) for node in root.walk())
    return any(other is not None and other.key == place.key for other in places)


def _terms_in(branch: Statement, terms: Sequence[Term]) -> list[Term]:
    inside = set(map(id, walk([branch])))
    return [term for term in terms if id(term.statement) in inside]


def _total(terms: Sequence[Term]) -> Expression:
    start: Expression = number("0.0")
    return reduce(lambda total, term: binary(total, "+", term.value), terms, start)
