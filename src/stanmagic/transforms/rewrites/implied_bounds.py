"""Bounds that a parameter's distributions imply, and that its declaration lacks.

Outside such a bound Stan rejects the point, so the density there is zero already. Declaring the
bound leaves the posterior as it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from stanmagic.analysis import flow
from stanmagic.analysis.distributions import Limits, distribution
from stanmagic.analysis.expression_types import is_scalar
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.printing import call, named, number, written
from stanmagic.analysis.symbols import Graph
from stanmagic.lang import Expression, Statement
from stanmagic.transforms.rewrites import editing
from stanmagic.transforms.rewrites.editing import Rewrite, literal, whole_variable

Side = Literal["lower", "upper"]
_SIDES: tuple[Side, Side] = ("lower", "upper")
_ROOTS = ("sqrt", "inv_sqrt", "inv")
_MOST_STEPS = 10


@dataclass(frozen=True, eq=False)
class Bound:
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
            f"{self.name} is declared with room {beyond} {written(self.value)}, where "
            f"{self.family} (line {self.statement.location.line}) does not allow it."
        )


def missing_bounds(graph: Graph) -> list[Bound]:
    """At most one for each side of each parameter."""
    chosen: dict[tuple[str, Side], Bound] = {}
    for bound in (*_of_subjects(graph), *_of_arguments(graph), *_of_observations(graph)):
        earlier = chosen.get((bound.name, bound.side))
        declared = getattr(editing.parameter(graph, bound.name), bound.side)
        if _is_tighter(bound, declared) and _is_tighter(bound, earlier.value if earlier else None):
            chosen[bound.name, bound.side] = bound
    return list(chosen.values())


def with_bounds(graph: Graph, bounds: Sequence[Bound]) -> Rewrite | None:
    """`bounds` are all of one parameter."""
    name = bounds[0].name
    declared = editing.parameter(graph, name)
    assert declared
    sides = {each.side: each.value for each in bounds}
    lower, upper = sides.get("lower", declared.lower), sides.get("upper", declared.upper)
    bounded = replace(declared, lower=lower, upper=upper, offset=None, multiplier=None)
    return editing.redeclared(graph, name, bounded, f"declares the bounds of {name}")


def notes(graph: Graph) -> list[str]:
    """For the model's cell, before anything is sampled."""
    bounds, lines = missing_bounds(graph), []
    for name in dict.fromkeys(each.name for each in bounds):
        own = [each for each in bounds if each.name == name]
        rewrite = with_bounds(graph, own)
        advice = f" Declare it as: {rewrite.lines}" if rewrite else ""
        lines.append(f"{own[0].message} The sampler may diverge, or fail to start.{advice}")
    return lines


def _is_tighter(bound: Bound, other: Expression | None) -> bool:
    new, old = literal(bound.value), literal(other)
    if new is None or old is None:
        return other is None
    return new > old if bound.side == "lower" else new < old


def _of_subjects(graph: Graph) -> Iterator[Bound]:
    for prior in factors_of(graph).priors:
        law = prior.law
        if not law or not prior.subject or law.is_own:
            continue
        names = [name for _, name in law.known.parameters]
        arguments = dict(zip(names, law.arguments, strict=False))
        support = [arguments.get(e) or number(e) if e else None for e in law.known.limits]
        for limits in ([law.lower, law.upper], support):
            for side, value in zip(_SIDES, limits, strict=True):
                is_finite = value and not any("infinity" in e.value for e in flow.calls(value))
                if value and is_finite and editing.always_runs(graph, prior.around):
                    bound = Bound("", side, value, law.family, prior.statement)
                    yield from _for_all_of(graph, prior.subject, prior.around, bound)


def _of_arguments(graph: Graph) -> Iterator[Bound]:
    """Stan checks an argument wherever the call is, in a mixture too."""
    for density in graph.densities:
        nodes = [node for each in density.statement.expressions for node in each.walk()]
        is_guarded = any(n.kind == "conditional" or n.value in ("&&", "||") for n in nodes)
        is_own = any(graph.functions(f"{density.family}_{end}") for end in ("lpdf", "lpmf"))
        if is_guarded or is_own or not editing.always_runs(graph, density.around):
            continue
        pairs = zip(density.arguments, distribution(density.family).argument_limits, strict=False)
        for argument, limits in pairs:
            node = _inside_roots(graph, argument, limits)
            for side, value in zip(_SIDES, limits, strict=True):
                if value:
                    bound = Bound("", side, number(value), density.family, density.statement)
                    yield from _for_all_of(graph, node, density.around, bound)


def _inside_roots(graph: Graph, node: Expression, limits: Limits) -> Expression:
    """If `1 / sqrt(v)` has to be positive, so has v."""
    for _ in range(_MOST_STEPS if limits == ("0", "") else 0):
        if node.kind == "call" and node.value in _ROOTS and not graph.functions(node.value):
            node = node.parts[0]
        elif node.kind == "binary" and node.value == "/" and (literal(node.parts[0]) or 0) > 0:
            node = node.parts[1]
        elif node.kind == "name":
            node = editing.only_value(graph, node.value) or node
    return node


def _of_observations(graph: Graph) -> Iterator[Bound]:
    """In `y ~ uniform(0, b)`, b cannot be under the largest y."""
    for density in graph.densities:
        outcome = whole_variable(graph, density.outcome, density.around)
        is_top = any(getattr(f, "law", None) for f in factors_of(graph).of(density.statement))
        if outcome not in graph.declared("data") or density.statement.kind != "tilde":
            continue
        if not is_top or not editing.always_runs(graph, density.around):
            continue
        known, declared = distribution(density.family), graph.symbols[outcome].type
        names = [name for _, name in known.parameters]
        for limit, side, extreme in zip(known.limits, _SIDES[::-1], ("min", "max"), strict=True):
            if limit in names and declared and len(declared.shape) <= 1:
                node = density.arguments[names.index(limit)]
                value = call(extreme, named(outcome)) if declared.shape else named(outcome)
                if node.kind == "name" and is_scalar(graph, node):
                    bound = Bound("", side, value, density.family, density.statement)
                    yield from _for_all_of(graph, node, density.around, bound)


def _for_all_of(
    graph: Graph, node: Expression, around: Sequence[Statement], bound: Bound
) -> Iterator[Bound]:
    name, through = whole_variable(graph, node, around), ""
    if not name and node.kind == "index" and len(node.parts) == 2:
        through = whole_variable(graph, node.parts[1], around)
        is_grouped = through in graph.declared("data") and node.parts[0].kind == "name"
        name = node.parts[0].value if is_grouped else ""
    varying = flow.downstream([name], graph.steps("transformed parameters", "model"))
    value = editing.inlined(graph, bound.value, graph.declared(*editing.BEFORE_THE_MODEL))
    is_usable = value and is_scalar(graph, value) and not value.names() & varying
    if editing.parameter(graph, name) and value and is_usable:
        yield replace(bound, name=name, value=value, through=through)
