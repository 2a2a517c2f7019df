"""Sorts the terms of the model block. What cannot be shown to be anything else is opaque."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from stanmagic.analysis import flow
from stanmagic.analysis.densities import distribution_call, is_density
from stanmagic.analysis.factors import outcome_transforms
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.doubts import Doubt, PriorDoubts
from stanmagic.analysis.factors.hidden_markov import markov_likelihood
from stanmagic.analysis.factors.kinds import (
    Constant,
    Factor,
    Factors,
    Likelihood,
    NotUnderstood,
    Opaque,
    Outcome,
    Prior,
)
from stanmagic.analysis.factors.likelihoods import LikelihoodReader
from stanmagic.analysis.factors.missing_values import missing_value_prior
from stanmagic.analysis.factors.point_masses import hurdle_around
from stanmagic.analysis.factors.row_passes import with_row_passes
from stanmagic.analysis.factors.terms import Term, terms_of, with_truncation
from stanmagic.analysis.graph import Graph
from stanmagic.lang import Expression, walk
from stanmagic.lang.expressions import binary
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import Unread

# Each term costs a little build time, and real programs have a few dozen.
MOST_TERMS = 500


@lru_cache(maxsize=32)
def factors_of(graph: Graph) -> Factors:
    """Return the model block's terms, each as a prior, a likelihood, a constant or opaque."""
    dependence = Dependence(graph)
    terms = with_truncation(graph, terms_of(graph, dependence.unknown))
    if len(terms) > MOST_TERMS:
        reason = f"the model block has more than the limit of {MOST_TERMS} terms"
        return Factors(graph, (Opaque(statement=terms[MOST_TERMS].statement, reason=reason),), ())
    missing = {t: prior for t in terms if (prior := missing_value_prior(dependence, terms, t))}
    likelihoods, others = _likelihoods(dependence, [term for term in terms if term not in missing])

    def read_with(likelihoods: Sequence[Likelihood]) -> tuple[list[Factor], tuple[Outcome, ...]]:
        outcomes = tuple(_outcomes(dependence, sorted(likelihoods, key=_position)))
        doubts = PriorDoubts(dependence, outcomes, terms)
        rest = [_other(dependence, term, doubt, outcomes, doubts) for term, doubt in others]
        return [*likelihoods, *missing.values(), *rest], outcomes

    read, outcomes = read_with(likelihoods)
    beyond = {id(factor.statement): factor for factor in _beyond_replay(graph)}
    if not beyond and any(isinstance(factor, Opaque) for factor in read):
        # With more outcomes known, a term that passed for a prior may now be in doubt.
        read = with_row_passes(dependence, terms, read)
        left = {id(factor.statement) for factor in read}
        others = [pair for pair in others if id(pair[0].statement) in left]
        read, outcomes = read_with([factor for factor in read if isinstance(factor, Likelihood)])
    read += _on_two_scales(outcomes)
    factors = [*beyond.values(), *(factor for factor in read if id(factor.statement) not in beyond)]
    return Factors(graph, tuple(sorted(factors, key=_position)), outcomes)


def _position(factor: Factor) -> int:
    return factor.statement.span.start


def _beyond_replay(graph: Graph) -> Iterator[Opaque]:
    for statement in walk(graph.statements("transformed parameters", "model")):
        called = [call.value for node in statement.expressions for call in node.calls()]
        if isinstance(statement, Unread):
            yield Opaque(
                statement=statement, reason="it is written in a way that is not known here"
            )
        elif hidden := next((name for name in called if name.endswith("_lp")), None):
            yield Opaque(
                statement=statement,
                reason=f"what {hidden} adds to the density cannot be followed here",
                advice=f"Call {hidden} in the model block, as a statement of its own, and let it "
                "return only at its end.",
            )
        elif "target" in called and not statement.text.startswith("print"):
            yield Opaque(statement=statement, reason="it reads the density with target()")


def _likelihoods(
    dependence: Dependence, terms: Sequence[Term]
) -> tuple[list[Likelihood], list[tuple[Term, Doubt | None]]]:
    """Return the likelihoods, and the other terms with any reason why they are not."""
    reader = LikelihoodReader(dependence, terms)
    likelihoods: list[Likelihood] = []
    others: list[tuple[Term, Doubt | None]] = []
    for term in terms:
        try:
            if likelihood := markov_likelihood(dependence, term) or reader.read(term):
                likelihoods.append(likelihood)
            else:
                others.append((term, None))
        except NotUnderstood as error:
            others.append((term, Doubt(*error.args)))
    unsure = [term for term, doubt in others if doubt or not is_density(term.expression)]
    units = {
        id(unit.statement): unit
        for term in unsure
        if (unit := hurdle_around(dependence, terms, term) or reader.enumerated(term))
    }

    def is_outside(part: Term | Likelihood) -> bool:
        return not any(id(outer) in units for outer in (part.statement, *part.around))

    outermost = [
        likelihood
        for likelihood in units.values()
        if not any(id(s) in units for s in likelihood.around)
    ]
    likelihoods = sorted([*filter(is_outside, likelihoods), *outermost], key=_position)
    return likelihoods, [pair for pair in others if is_outside(pair[0])]


def _outcomes(dependence: Dependence, likelihoods: Sequence[Likelihood]) -> Iterator[Outcome]:
    for name in dict.fromkeys(likelihood.place.variable for likelihood in likelihoods):
        its_terms = tuple(
            likelihood for likelihood in likelihoods if likelihood.place.variable == name
        )
        source, steps = outcome_transforms.origin(dependence, name)
        inputs = [node for term in its_terms for node in term.inputs]
        count = its_terms[0].censoring.count if its_terms[0].censoring else None
        shape = (count,) if count else dependence.shape(name)
        if not source or dependence.shape(source) != shape:
            source, steps = "", ()
        yield Outcome(
            name,
            shape,
            its_terms,
            source,
            (*steps, *its_terms[0].steps),
            dependence.parameters_in(inputs),
        )


def _on_two_scales(outcomes: Sequence[Outcome]) -> Iterator[Opaque]:
    for outcome in outcomes:
        first = outcome.likelihoods[0]
        for likelihood in outcome.likelihoods:
            if likelihood.steps != first.steps or (likelihood.steps and not outcome.source):
                reason = f"{outcome.name} is transformed here. Do that once, in transformed data"
                yield Opaque(statement=likelihood.statement, reason=reason)


def _other(
    dependence: Dependence,
    term: Term,
    doubt: Doubt | None,
    outcomes: Sequence[Outcome],
    doubts: PriorDoubts,
) -> Factor:
    if not any(map(dependence.is_unknown, [term.value, *flow.guards(term.around)])):
        read = [
            o.name
            for o in outcomes
            if dependence.reads_values_of([term.value], {o.name, o.source})
            or term.value.names() & {o.name, o.source}
        ]
        scaled = [o.name for o in outcomes if o.steps and term.value.names() & dependence.fixed]
        outcome = next(iter(read or scaled), "")
        return Constant(
            statement=term.statement, around=term.around, value=term.value, outcome=outcome
        )
    if doubt is None:
        if is_density(term.expression) and not term.is_negative:
            prior, doubt = _distribution(dependence, term), doubts.about_distribution(term)
        else:
            name = _name(dependence, term.expression)
            prior = Prior(statement=term.statement, around=term.around, name=name, value=term.value)
            doubt = doubts.about_handwritten(term)
        if doubt is None:
            return prior
    return Opaque(
        statement=term.statement, around=term.around, reason=doubt.reason, advice=doubt.advice
    )


def _name(dependence: Dependence, subject: Expression) -> str:
    return (
        "_".join(sorted(map(as_typed, flow.containers(subject) & dependence.unknown))) or "target"
    )


def _distribution(dependence: Dependence, term: Term) -> Prior:
    subject = term.expression.parts[0]
    stated = replace(
        distribution_call(dependence.graph, term.expression), lower=term.lower, upper=term.upper
    )
    name, value, normaliser = _name(dependence, subject), term.value, term.normaliser
    prior = Prior(statement=term.statement, around=term.around, name=name, value=value)
    if normaliser:
        prior = replace(prior, value=binary(value, "+", normaliser.value))
    # A normaliser with parameters may be counted once for a whole vector, which no draw imitates.
    is_plain = not term.weight and not (normaliser and dependence.is_unknown(normaliser.value))
    if normaliser:
        stated = replace(stated, lower=None, upper=None)
    return replace(prior, subject=subject, distribution=stated) if is_plain else prior
