"""Recognises the terms that give a distribution to data."""

from collections.abc import Sequence
from dataclasses import replace

from stanmagic.analysis import flow
from stanmagic.analysis.densities import (
    DistributionCall,
    densities_in,
    distribution_call,
    family_of,
    interval_of,
    is_density,
    is_for_one,
    is_tail,
)
from stanmagic.analysis.factors import outcome_transforms
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.kinds import (
    Censoring,
    EnumeratedLikelihood,
    Likelihood,
    MixtureLikelihood,
    NotUnderstood,
    PlainLikelihood,
    SlicedLikelihood,
    TransformStep,
)
from stanmagic.analysis.factors.mixtures import MIXING, Mixtures
from stanmagic.analysis.factors.terms import Term
from stanmagic.analysis.places import Place, place_of
from stanmagic.lang import Expression, Statement, walk
from stanmagic.lang.distributions import DENSITY_ENDINGS, normalised_name
from stanmagic.lang.expressions import Binary, Call, Index, Name, number
from stanmagic.lang.printing import to_stan
from stanmagic.lang.statements import Declare, For, If, Jump, Tilde, ifs_in, loops_in
from stanmagic.lang.type_inference import INT

_SUMMING = ("reduce_sum", "reduce_sum_static")


class LikelihoodReader:
    """The reader of terms that give data a distribution, in any of the forms."""

    def __init__(self, dependence: Dependence, terms: Sequence[Term]) -> None:
        self._dependence, self._graph, self._terms = dependence, dependence.graph, terms
        self._mixtures = Mixtures(dependence)

    def read(self, term: Term) -> Likelihood | None:
        """Return a term's likelihood, or None if it is not one. Raise if it is unreadable."""
        node = term.expression
        if term.is_negative or not isinstance(node, Call):
            return None
        if is_density(node):
            is_prior = self._dependence.is_about_parameters(node.parts[0])
            return None if is_prior else self._of_density(term)
        if (is_tail(node) or interval_of(node)) and self._dependence.is_unknown(node):
            return self._censored(term)
        if node.value in MIXING and self._mixtures.carries(node):
            return self._mixture(term)
        return self._summed(term) if node.value in _SUMMING else None

    def _observations(self, node: Expression) -> tuple[Place, tuple[TransformStep, ...]]:
        peeled = outcome_transforms.peeled(self._dependence, node)
        if peeled and self._dependence.sources(peeled[0].variable):
            return peeled
        text = node.text or to_stan(node)
        if self._dependence.is_unknown(node):
            raise NotUnderstood(
                f"{text} is computed from both data and parameters",
                "Put the data alone on the left, as in y ~ normal(mu, sigma).",
            )
        if not node.names():
            raise NotUnderstood(
                f"it gives a chance to the fixed value {text}, and nothing shows which observation "
                "that belongs to",
                "Put it in the loop over the rows, beside the statements about that row's data.",
            )
        if not any(map(self._dependence.sources, node.names() & self._dependence.fixed)):
            raise NotUnderstood(
                f"{text} is given a distribution, though it is neither a parameter nor a column "
                "of observations",
                "If it is an observation, declare it in the data block.",
            )
        raise NotUnderstood(f"{text} cannot be undone. Compute it in transformed data")

    def _of_density(self, term: Term) -> Likelihood:
        subject, shift = term.expression.parts[0], None
        if isinstance(subject, Binary) and subject.value == "-":
            left, right = subject.parts
            is_array = any(map(self._dependence.is_array, left.names() & self._dependence.fixed))
            is_undone = outcome_transforms.peeled(self._dependence, subject) is not None
            is_shifted = not is_undone and not self._dependence.is_unknown(left)
            subject, shift = (left, right) if is_shifted and is_array else (subject, None)
        stated = replace(
            distribution_call(self._graph, term.expression), lower=term.lower, upper=term.upper
        )
        return self._with_distribution(term, stated, *self._observations(subject), shift=shift)

    def _with_distribution(
        self,
        term: Term,
        stated: DistributionCall,
        place: Place,
        steps: tuple[TransformStep, ...],
        shift: Expression | None = None,
    ) -> Likelihood:
        inputs = (*stated.expressions, *filter(None, [shift]))
        if any(self._graph.type_of(node) is None for node in inputs):
            raise NotUnderstood("the type of one of its arguments is not known here")
        joint_axes = len(place.sizes) if stated.is_user_defined else stated.traits.rank
        if joint_axes and (steps or shift or stated.is_truncated):
            raise NotUnderstood("it transforms or truncates several values that have one density")
        if stated.is_discrete and (steps or shift):
            raise NotUnderstood("it transforms a count. Compute that in transformed data")
        subject = term.expression.parts[0]
        if stated.is_user_defined and joint_axes and not loops_in(term.around):
            return _sliced(term, stated, place, subject, inputs)
        is_single = not stated.is_user_defined and len(place.sizes) == joint_axes
        if is_single and not is_for_one(self._graph, stated, shift):
            raise NotUnderstood("it gives one observation a whole vector of distributions")
        return PlainLikelihood(
            statement=term.statement,
            around=term.around,
            place=place,
            inputs=inputs,
            is_discrete=stated.is_discrete,
            distribution=stated,
            subject=subject,
            steps=steps,
            shift=shift,
            normaliser=term.normaliser.statement if term.normaliser else None,
            weight=term.weight,
            joint_axes=joint_axes,
        )

    def _censored(self, term: Term) -> Likelihood:
        interval = interval_of(term.expression)
        tail = interval[1] if interval else term.expression
        censoring = Censoring(
            "interval" if interval else "left" if tail.value.endswith("_lcdf") else "right",
            term.expression,
        )
        stated, bound = distribution_call(self._graph, tail), tail.parts[0]
        if self._dependence.is_unknown(bound) or (interval and not self._graph.is_scalar(bound)):
            raise NotUnderstood(f"{tail.value} is not of data alone, one value at a time")
        at_bound = replace(censoring, bound=bound)
        if self._graph.is_scalar(bound) and (uncensored := self._uncensored_beside(term, stated)):
            return replace(self._with_distribution(term, stated, *uncensored), censoring=at_bound)
        if repeated := self._repeated(term, stated, bound):
            place, count = repeated
            likelihood = self._with_distribution(replace(term, weight=None), stated, place, ())
            return replace(likelihood, censoring=replace(at_bound, count=count))
        return replace(
            self._with_distribution(term, stated, *self._observations(bound)), censoring=censoring
        )

    def _repeated(
        self, term: Term, stated: DistributionCall, bound: Expression
    ) -> tuple[Place, Expression] | None:
        """Return the place and count of observations that are all censored at one bound.

        They are written as a loop, or as one term times their count.
        """
        loops = loops_in(term.around)
        if (
            any(map(self._dependence.is_array, bound.names()))
            or not bound.names() <= self._dependence.fixed
        ):
            return None
        if term.weight and not loops:
            count, place = term.weight, Place(term.weight.value, (term.weight,), list)
        elif len(loops) == 1 and not term.weight and loops[0].expressions[:-1] == (number("1"),):
            count = loops[0].expressions[-1]
            place = Place(count.value, (), lambda _: [Name(loops[0].value)])
        else:
            return None
        is_count = isinstance(count, Name) and self._graph.type_of(count) == INT
        if (
            not is_count
            or count.value not in self._dependence.fixed
            or stated.is_user_defined
            or not is_for_one(self._graph, stated)
        ):
            return None
        return place, count

    def _uncensored_beside(
        self, term: Term, stated: DistributionCall
    ) -> tuple[Place, tuple[TransformStep, ...]] | None:
        """Return the `y[n]` that another branch of the same `if` gives this distribution to."""
        for choice in reversed(ifs_in(term.around)):
            for other in self._terms:
                node = other.expression
                is_beside = any(outer is choice for outer in other.around)
                if is_beside and is_density(node) and family_of(node) == stated.family:
                    peeled = outcome_transforms.peeled(self._dependence, node.parts[0])
                    loops = loops_in(other.around)
                    if peeled and not peeled[0].sizes and loops and loops[-1] in term.around:
                        return peeled
        return None

    def _mixture(self, term: Term) -> Likelihood:
        densities, _ = self._mixtures.parts(term.expression, term.around)
        observed = [self._observations(density.parts[0]) for density in densities]
        distributions = [distribution_call(self._graph, density) for density in densities]
        if len({(place.key, steps) for place, steps in observed}) != 1:
            raise NotUnderstood("the parts of the mixture are not of one and the same observation")
        place, steps = observed[0]
        if len({stated.is_discrete for stated in distributions}) != 1 or (
            steps and distributions[0].is_discrete
        ):
            raise NotUnderstood("it mixes a probability with a density")
        if not place.sizes and not all(is_for_one(self._graph, stated) for stated in distributions):
            raise NotUnderstood("it gives one observation a whole vector of distributions")
        return MixtureLikelihood(
            statement=term.statement,
            around=term.around,
            place=place,
            inputs=tuple(argument for stated in distributions for argument in stated.arguments),
            is_discrete=distributions[0].is_discrete,
            value=term.expression,
            steps=steps,
            weight=term.weight,
            joint_axes=len(place.sizes),
        )

    def _summed(self, term: Term) -> Likelihood | None:
        function, sliced, _, *shared = term.expression.parts
        if not function.value.endswith(DENSITY_ENDINGS):
            return None
        place, steps = self._observations(sliced)
        if steps or any(self._graph.type_of(argument) is None for argument in shared):
            return None
        stated = DistributionCall(
            family_of(function), tuple(shared), normalised_name(function.value), True
        )
        return replace(_sliced(term, stated, place, sliced, stated.arguments), is_reduce_sum=True)

    def enumerated(self, term: Term) -> Likelihood | None:
        """Return the statements around a term as a likelihood, if all are about one integer datum.

        That is how hurdles and zero inflation are written. Whether they add up to a distribution is
        checked with the values.
        """
        for depth, outer in enumerate(term.around):
            has_else = isinstance(outer, If) and outer.has_else
            for place in self._integers(outer.expressions) if has_else else ():
                if likelihood := self._enumerated(outer, term.around[:depth], place):
                    return likelihood
        places = self._integers(term.statement.expressions)
        is_alone = len(places) == 1 and self._dependence.is_unknown(term.statement.expressions[-1])
        return self._enumerated(term.statement, term.around, places[0]) if is_alone else None

    def _integers(self, roots: Sequence[Expression]) -> list[Place]:
        """Return the single integers of data arrays that are used as values, and not as indexes."""
        by_key, pending = {}, list(roots)
        while pending:
            node = pending.pop()
            place = place_of(self._graph, node) if self._graph.type_of(node) == INT else None
            if place and place.variable in self._dependence.fixed and place.at():
                by_key[place.key] = place
            elif isinstance(node, Index) or node.value in ("segment", "head", "tail"):
                pending += node.parts[:1]
            else:
                pending += node.parts[:1] if is_density(node) else node.parts
        return [place for place in by_key.values() if self._dependence.sources(place.variable)]

    def _enumerated(
        self, unit: Statement, around: tuple[Statement, ...], place: Place
    ) -> Likelihood | None:
        inside = list(walk([unit]))
        declared = {statement.value for statement in inside if isinstance(statement, Declare | For)}
        subjects = [d.outcome for d in densities_in(self._graph, [unit]) if d.outcome.names()]
        places = [place_of(self._graph, node) for node in subjects]
        if (
            any(other is None or other.key != place.key for other in places)
            or any(step.target not in declared for step in flow.assignments([unit]))
            or any(isinstance(statement, Jump) for statement in inside)
        ):
            return None
        return EnumeratedLikelihood(
            statement=unit,
            around=around,
            place=place,
            inputs=tuple(
                other
                for statement in inside
                for node in (
                    statement.all_expressions()
                    if isinstance(statement, Tilde)
                    else statement.expressions
                )
                for other in self._apart_from(node, place)
            ),
            is_discrete=True,
        )

    def _apart_from(self, root: Expression, place: Place) -> list[Expression]:
        """Return the variables that an expression reads, other than this one element."""
        names, pending = list[Expression](), [root]
        while pending:
            node = pending.pop()
            selected = place_of(self._graph, node)
            if selected is None or selected.key != place.key:
                if isinstance(node, Name):
                    names.append(node)
                pending += node.parts
        return names


def _sliced(
    term: Term,
    stated: DistributionCall,
    place: Place,
    subject: Expression,
    inputs: tuple[Expression, ...],
) -> SlicedLikelihood:
    return SlicedLikelihood(
        statement=term.statement,
        around=term.around,
        place=place,
        inputs=inputs,
        is_discrete=stated.is_discrete,
        distribution=stated,
        subject=subject,
        weight=term.weight,
        joint_axes=len(place.sizes) - 1,
    )
