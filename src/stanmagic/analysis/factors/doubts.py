"""Finds reasons why a term that looks like a prior may belong to the likelihood.

Stan's density cannot tell the two apart, so a term with any such reason is refused. What the text
cannot show is tried on the built model, in `derived/prior_rows.py`.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from stanmagic.analysis import flow
from stanmagic.analysis.densities import (
    DistributionCall,
    distribution_call,
    is_density,
    is_for_one,
    is_tail,
)
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.kinds import Outcome
from stanmagic.analysis.factors.multipliers import large_multiplier
from stanmagic.analysis.factors.terms import Term
from stanmagic.analysis.places import Place, place_of
from stanmagic.lang import Expression
from stanmagic.lang.expressions import Binary, Call, Index
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import If, loops_in

DATA_ON_THE_LEFT = "If these data are observations, put them on the left: y ~ normal(mu, sigma)."
AS_A_DISTRIBUTION = (
    "Write it as a distribution, such as y ~ normal(mu, sigma) or mu ~ normal(0, 1). If it "
    "truncates the outcome, delete it and give the bounds instead: y[n] ~ poisson(rate) T[1, ]."
)
_OUT_OF_THE_LOOP = "Move it out of the loop, so that it counts once."


class Doubt(NamedTuple):
    """A reason why a term may not be a prior, and how to write it so that it is clear."""

    reason: str  # A clause.
    advice: str = ""


class PriorDoubts:
    """The judge of terms that look like priors. Each method returns a doubt, or None for none."""

    def __init__(
        self, dependence: Dependence, outcomes: Sequence[Outcome], terms: Sequence[Term]
    ) -> None:
        self._dependence, self._graph = dependence, dependence.graph
        self._outcomes, self._terms = outcomes, terms
        self._observed = {
            name for outcome in outcomes for name in (outcome.name, outcome.source) if name
        }
        self._row_counts = set().union(*map(dependence.size_names, self._observed))

    def about_distribution(self, term: Term) -> Doubt | None:
        dependence, subject = self._dependence, term.expression.parts[0]
        stated = distribution_call(self._graph, term.expression)
        if dependence.reads_values_of(stated.arguments, self._observed):
            return Doubt(
                "a parameter's distribution depends on the observations, so it may be a likelihood",
                f"{DATA_ON_THE_LEFT} If they only place a prior, write its numbers instead.",
            )
        if term.weight and (name := self._row_data_in([term.weight])):
            return Doubt(f"it is weighted by {name}, so it may be a prior or a likelihood")
        return (
            self._about_own_density(stated)
            or self._about_repeats(term, stated)
            or (None if term.lower or term.upper else self._about_censoring(subject, stated))
        )

    def about_handwritten(self, term: Term) -> Doubt | None:
        """Return a doubt if the term reads the data, or grows with the number of observations."""
        dependence, roots = self._dependence, [term.value, *flow.guards(term.around)]

        def parts(node: Expression) -> Sequence[Expression]:
            if is_density(node) and dependence.is_about_parameters(node.parts[0]):
                return ()
            return () if is_tail(node) and not dependence.is_unknown(node) else node.parts

        def outside_differences(node: Expression) -> Sequence[Expression]:
            return () if self._is_neighbours_difference(node) else parts(node)

        nodes = list(dependence.traced(roots, parts, with_guards=True))
        for node in nodes:
            if is_density(node) and not dependence.is_about_parameters(node.parts[0]):
                return Doubt(
                    f"{node.value} is combined with other terms in a way that is not known here"
                )
            if is_tail(node) and dependence.is_unknown(node):
                return Doubt(
                    f"{node.value} is not matched with a distribution that it truncates or censors"
                )
        elsewhere = dependence.traced(roots, outside_differences, with_guards=True)
        suspects = {name for name in dependence.fixed_names(elsewhere) if self._is_data(name)}
        suspects |= {name for name in dependence.fixed_names(nodes) if self._goes_by_row(name)}
        if suspects:
            return Doubt(
                f"it is written by hand and uses {min(suspects)}, so it may be a prior or a "
                "likelihood",
                AS_A_DISTRIBUTION,
            )
        if number := large_multiplier(dependence, term):
            return Doubt(
                f"it is written by hand and scaled by {number.value}, which may count "
                "observations, so it may be a prior or a likelihood",
                AS_A_DISTRIBUTION,
            )
        return None

    def _goes_by_row(self, name: str) -> bool:
        return bool(self._dependence.inputs([name]) & (self._row_counts | self._observed))

    def _is_data(self, name: str) -> bool:
        """Return whether a variable holds more than constants and the parameters' sizes."""
        dependence = self._dependence
        counts = (dependence.inputs([name]) & dependence.sizes) - dependence.parameter_sizes
        return bool(dependence.sources(name) or dependence.is_array(name) or counts)

    def _row_data_in(self, roots: Iterable[Expression]) -> str:
        names = set().union(*(root.names() for root in roots))
        return as_typed(min(filter(self._goes_by_row, names), default=""))

    def _data_in(self, stated: DistributionCall) -> set[str]:
        """Return the data whose values, and not just positions or sizes, the arguments use."""
        dependence = self._dependence

        names = dependence.fixed_names(
            dependence.traced(stated.arguments, flow.outside_indexes, with_guards=False)
        )
        return set(filter(dependence.sources, names))

    def _is_neighbours_difference(self, node: Expression) -> bool:
        """Return whether it is like `dot_self(phi[i] - phi[j])`, a spatial prior.

        Indexes in any other place may well be outcomes.
        """
        match node:
            case Call(
                "dot_self" | "square", [Binary("-", [Index() as left, Index() as right]), *_]
            ):
                container = left.parts[0]
                is_parameter = container.value in self._graph.declared("parameters")
                return is_parameter and container == right.parts[0]
        return False

    def _about_own_density(self, stated: DistributionCall) -> Doubt | None:
        """Return a doubt if a user's density is given an array that does not hold indexes."""
        names = set().union(*map(flow.containers, stated.arguments)) & self._dependence.fixed
        for name in (
            sorted(filter(self._dependence.is_array, names)) if stated.is_user_defined else ()
        ):
            declared = self._graph.symbols[name].type
            if not (
                declared and declared.scalar == "int" and declared.upper and declared.upper.names()
            ):
                return Doubt(
                    f"{stated.density} is given {name}, so it may be a prior or a likelihood"
                )
        return None

    def _about_repeats(self, term: Term, stated: DistributionCall) -> Doubt | None:
        """Return a doubt if one value has several distributions, which may be observations."""
        subject, data = term.expression.parts[0], self._data_in(stated)
        arrays, loops = set(filter(self._dependence.is_array, data)), self._repeating_loops(term)
        node_type = self._graph.type_of(subject)
        is_one = node_type is not None and node_type.rank == stated.traits.rank
        if arrays and (loops or (is_one and not is_for_one(self._graph, stated))):
            return Doubt(
                f"{subject.text} is given a distribution for each value of {min(arrays)}, so it "
                "may be a likelihood",
                DATA_ON_THE_LEFT,
            )
        if name := self._row_data_in(loops):
            if self._varies_in_loop(term, stated):
                return Doubt(f"{subject.text} is given a distribution {name} times")
            return Doubt(
                f"{subject.text} is given the same distribution {name} times", _OUT_OF_THE_LOOP
            )
        if data and self._has_another_prior(term):
            return Doubt(
                f"{subject.text} has another prior and this one reads {min(data)}, so it may be a "
                "likelihood",
                DATA_ON_THE_LEFT,
            )
        return None

    def _repeating_loops(self, term: Term) -> list[Expression]:
        """Return the bounds of the loops in which the term is always about the same value."""
        read, bounds = term.expression.parts[0].names(), list[Expression]()
        for outer in reversed(term.around):
            if isinstance(outer, If):
                break
            if not read & flow.changed_by(outer):
                bounds += flow.guards([outer])
        return bounds

    def _varies_in_loop(self, term: Term, stated: DistributionCall) -> bool:
        """Return whether the arguments change in a loop in which the subject does not."""
        subject = term.expression.parts[0].names()
        read = set().union(*(node.names() for node in stated.expressions))
        changes = map(flow.changed_by, loops_in(term.around))
        return any(changed & read and not changed & subject for changed in changes)

    def _has_another_prior(self, term: Term) -> bool:
        places = dict(self._unconditional_places())
        if (place := places.pop(id(term), None)) is None:
            return False
        return any(
            other.variable == place.variable
            and (
                (other.key == place.key and not term.around)
                or self._is_whole(place)
                or self._is_whole(other)
            )
            for other in places.values()
        )

    def _unconditional_places(self) -> Iterator[tuple[int, Place]]:
        for term in self._terms:
            is_always = not term.weight and all(not isinstance(outer, If) for outer in term.around)
            is_plain = is_always and is_density(term.expression) and not term.is_negative
            if is_plain and (place := place_of(self._graph, term.expression.parts[0])):
                yield id(term), place

    def _is_whole(self, place: Place) -> bool:
        return place.key == Place(place.variable, self._dependence.shape(place.variable), list).key

    def _about_censoring(self, subject: Expression, stated: DistributionCall) -> Doubt | None:
        for name in flow.containers(subject):
            declared = self._graph.symbols[name].type
            is_bounded = declared and (declared.lower or declared.upper)
            for outcome in self._outcomes if is_bounded else ():
                is_alike = any(
                    likelihood.distribution and likelihood.distribution.family == stated.family
                    for likelihood in outcome.likelihoods
                )
                shared = self._dependence.parameters_in(stated.arguments) & outcome.parameters
                if is_alike and shared and name not in outcome.parameters:
                    return Doubt(
                        f"{as_typed(name)} has a bound and the distribution of {outcome.name}, so "
                        "it may stand for censored observations",
                        f"If so, delete {as_typed(name)}, and for each of them add the chance of "
                        f"being above its limit: target += {stated.family}_lccdf(limit | ...). For "
                        f"below, use {stated.family}_lcdf.",
                    )
        return None
