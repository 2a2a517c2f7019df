"""Bounds that a parameter's distributions imply, and that its declaration lacks.

Outside such a bound Stan rejects the point, so the density there is zero already. Declaring the
bound leaves the posterior as it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from stanmagic.analysis import flow
from stanmagic.analysis.densities import model_densities
from stanmagic.analysis.factors import Likelihood, Prior, factors_of
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.whole_variables import (
    BEFORE_THE_MODEL,
    always_runs,
    inlined,
    only_value,
    plain_parameter,
    whole_variable,
)
from stanmagic.lang import Expression, Statement
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.distributions import POSITIVE, Limits, distribution
from stanmagic.lang.expressions import (
    Binary,
    Call,
    Conditional,
    Index,
    Name,
    call,
    literal_value,
    number,
)
from stanmagic.lang.printing import to_stan
from stanmagic.lang.statements import Tilde
from stanmagic.transforms.rewrites import editing
from stanmagic.transforms.rewrites.editing import Rewrite

Side = Literal["lower", "upper"]
_SIDES: tuple[Side, Side] = ("lower", "upper")
_MOST_STEPS = 10


@dataclass(frozen=True, eq=False)
class Bound:
    """A bound on a parameter that one of its distributions implies."""

    name: str  # The parameter.
    side: Side
    value: Expression
    family: str
    statement: Statement
    through: str = ""  # As in `sigma[g]`. It holds for all of sigma only if g takes every value.

    @property
    def message(self) -> str:
        beyond = "below" if self.side == "lower" else "above"
        return (
            f"{self.name} is declared with room {beyond} {to_stan(self.value)}, where "
            f"{self.family} (line {self.statement.location.line}) does not allow it."
        )


def missing_bounds(graph: Graph) -> list[Bound]:
    """Return the implied bounds that are not declared: at most one for each side of a parameter."""
    chosen: dict[tuple[str, Side], Bound] = {}
    for bound in (*_of_subjects(graph), *_of_arguments(graph), *_of_observations(graph)):
        earlier = chosen.get((bound.name, bound.side))
        parameter = plain_parameter(graph, bound.name)
        assert parameter
        declared = parameter.lower if bound.side == "lower" else parameter.upper
        if _is_tighter(bound, declared) and _is_tighter(bound, earlier.value if earlier else None):
            chosen[bound.name, bound.side] = bound
    return list(chosen.values())


def with_bounds(graph: Graph, bounds: Sequence[Bound]) -> Rewrite | None:
    """Return a rewrite that declares these bounds, which are all of one parameter."""
    name = bounds[0].name
    declared = plain_parameter(graph, name)
    assert declared
    sides = {bound.side: bound.value for bound in bounds}
    lower, upper = sides.get("lower", declared.lower), sides.get("upper", declared.upper)
    bounded = replace(declared, lower=lower, upper=upper, offset=None, multiplier=None)
    return editing.redeclared(graph, name, bounded, f"declares the bounds of {name}")


def notes(graph: Graph) -> list[str]:
    """Return a warning for each parameter that lacks a bound, to show before any sampling."""
    bounds, lines = missing_bounds(graph), []
    for name in dict.fromkeys(bound.name for bound in bounds):
        its_bounds = [bound for bound in bounds if bound.name == name]
        rewrite = with_bounds(graph, its_bounds)
        advice = f" Declare it as: {rewrite.lines}" if rewrite else ""
        lines.append(f"{its_bounds[0].message} The sampler may diverge, or fail to start.{advice}")
    return lines


def _is_tighter(bound: Bound, other: Expression | None) -> bool:
    new, old = literal_value(bound.value), literal_value(other)
    if new is None or old is None:
        return other is None
    return new > old if bound.side == "lower" else new < old


def _of_subjects(graph: Graph) -> Iterator[Bound]:
    for prior in factors_of(graph).stated_priors:
        stated = prior.distribution
        if not stated or not prior.subject or stated.is_user_defined:
            continue
        names = [parameter.name for parameter in stated.traits.parameters]
        arguments = dict(zip(names, stated.arguments, strict=False))
        support = [arguments.get(e) or number(e) if e else None for e in stated.traits.limits]
        for limits in ([stated.lower, stated.upper], support):
            for side, value in zip(_SIDES, limits, strict=True):
                is_finite = value and not any("infinity" in e.value for e in value.calls())
                if value and is_finite and always_runs(graph, prior.around):
                    bound = Bound("", side, value, stated.family, prior.statement)
                    yield from _for_all_of(graph, prior.subject, prior.around, bound)


def _of_arguments(graph: Graph) -> Iterator[Bound]:
    """Yield the bounds that arguments need. Stan checks them in every call, in a mixture too."""
    for density in model_densities(graph):
        nodes = [node for root in density.statement.expressions for node in root.walk()]
        is_guarded = any(isinstance(n, Conditional) or n.value in ("&&", "||") for n in nodes)
        is_own = any(graph.functions(f"{density.family}_{end}") for end in ("lpdf", "lpmf"))
        if is_guarded or is_own or not always_runs(graph, density.around):
            continue
        pairs = zip(density.arguments, distribution(density.family).parameters, strict=False)
        for argument, (_, _, limits) in pairs:
            node = _inside_roots(graph, argument, limits)
            for side, value in zip(_SIDES, limits, strict=True):
                if value:
                    bound = Bound("", side, number(value), density.family, density.statement)
                    yield from _for_all_of(graph, node, density.around, bound)


def _inside_roots(graph: Graph, node: Expression, limits: Limits) -> Expression:
    """Return v for `1 / sqrt(v)` and the like, where that has to be positive and so v has too."""
    for _ in range(_MOST_STEPS if limits == POSITIVE else 0):
        if (
            isinstance(node, Call)
            and built_in(node.value).is_root_or_inverse
            and not graph.functions(node.value)
        ):
            node = node.parts[0]
        elif (
            isinstance(node, Binary)
            and node.value == "/"
            and (literal_value(node.parts[0]) or 0) > 0
        ):
            node = node.parts[1]
        elif isinstance(node, Name):
            node = only_value(graph, node.value) or node
    return node


def _of_observations(graph: Graph) -> Iterator[Bound]:
    """Yield the bounds that the data set: in `y ~ uniform(0, b)`, b cannot be under max(y)."""
    for density in model_densities(graph):
        outcome = whole_variable(graph, density.outcome, density.around)
        factors = factors_of(graph).of(density.statement)
        is_top = any(isinstance(f, Prior | Likelihood) and f.distribution for f in factors)
        if outcome not in graph.declared("data") or not isinstance(density.statement, Tilde):
            continue
        if not is_top or not always_runs(graph, density.around):
            continue
        known, declared = distribution(density.family), graph.symbols[outcome].type
        names = [parameter.name for parameter in known.parameters]
        for limit, side, extreme in zip(known.limits, _SIDES[::-1], ("min", "max"), strict=True):
            if limit in names and declared and len(declared.shape) <= 1:
                node = density.arguments[names.index(limit)]
                value = call(extreme, Name(outcome)) if declared.shape else Name(outcome)
                if isinstance(node, Name) and graph.is_scalar(node):
                    bound = Bound("", side, value, density.family, density.statement)
                    yield from _for_all_of(graph, node, density.around, bound)


def _for_all_of(
    graph: Graph, node: Expression, around: Sequence[Statement], bound: Bound
) -> Iterator[Bound]:
    name, through = whole_variable(graph, node, around), ""
    if not name and isinstance(node, Index) and len(node.parts) == 2:
        through = whole_variable(graph, node.parts[1], around)
        is_grouped = through in graph.declared("data") and isinstance(node.parts[0], Name)
        name = node.parts[0].value if is_grouped else ""
    varying = flow.downstream([name], graph.steps("transformed parameters", "model"))
    value = inlined(graph, bound.value, graph.declared(*BEFORE_THE_MODEL))
    is_usable = value and graph.is_scalar(value) and not value.names() & varying
    if plain_parameter(graph, name) and value and is_usable:
        yield replace(bound, name=name, value=value, through=through)
