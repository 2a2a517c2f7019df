"""Splits what the model block adds to the log density into terms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stanmagic.analysis.densities import (
    density_function,
    family_of,
    interval_of,
    is_density,
    is_tail,
)
from stanmagic.analysis.graph import Graph
from stanmagic.lang import Expression, Statement
from stanmagic.lang.expressions import (
    ONE,
    ZERO,
    Binary,
    Conditional,
    Prefix,
    binary,
    call,
    signed_terms,
)
from stanmagic.lang.statements import AddToTarget, Tilde, walk_with_context


@dataclass(frozen=True, eq=False)
class Term:
    """One thing that the model block adds to the log density, before it is classified."""

    statement: Statement
    around: tuple[Statement, ...]
    expression: Expression  # For `~`, the call of the density that it stands for.
    is_negative: bool = False
    weight: Expression | None = None
    lower: Expression | None = None
    upper: Expression | None = None
    normaliser: "Term | None" = None  # The term that the truncation was read from.

    @property
    def value(self) -> Expression:
        value = self.expression
        if self.weight is not None:  # What has no weight is not computed, as it may be invalid.
            weighted = binary(self.weight, "*", value)
            value = Conditional(parts=(binary(self.weight, "==", ZERO), ZERO, weighted))
        return Prefix("-", (value,)) if self.is_negative else value


def terms_of(graph: Graph, unknown: set[str]) -> list[Term]:
    """Return the model block's terms. `unknown` has the variables that depend on a parameter."""
    terms: list[Term] = []
    for statement, around in walk_with_context(graph.statements("model")):
        if isinstance(statement, Tilde):
            low, high = statement.bounds
            density = call(density_function(graph, statement.value), *statement.expressions)
            terms.append(Term(statement, around, density, lower=low, upper=high))
        elif isinstance(statement, AddToTarget):
            terms += _split(graph, Term(statement, around, statement.expressions[0]), unknown)
    return terms


def _split(graph: Graph, whole: Term, unknown: set[str]) -> Iterator[Term]:
    if not graph.is_scalar(whole.expression):
        yield replace(whole, expression=call("sum", whole.expression))
        return
    for is_negative, node in signed_terms(whole.expression):
        term = replace(whole, expression=node, is_negative=whole.is_negative != is_negative)
        weighted = _weighted_parts(node, unknown)
        for weight, part in weighted:
            total = weight if term.weight is None else binary(term.weight, "*", weight)
            yield from _split(graph, replace(term, expression=part, weight=total), unknown)
        if not weighted and node != ZERO:
            yield term


def _weighted_parts(node: Expression, unknown: set[str]) -> list[tuple[Expression, Expression]]:
    def has_density(part: Expression) -> bool:
        return any(is_density(node) or is_tail(node) for node in part.walk())

    if isinstance(node, Conditional) and has_density(node):
        condition, then, otherwise = node.parts
        return [(binary(condition, "!=", ZERO), then), (binary(condition, "==", ZERO), otherwise)]
    if not isinstance(node, Binary) or node.value not in ("*", "/"):
        return []
    left, right = node.parts
    if has_density(left) and not has_density(right) and not right.names() & unknown:
        return [(right if node.value == "*" else call("inv", right), left)]
    is_weighted = has_density(right) and not has_density(left) and not left.names() & unknown
    return [(left, right)] if is_weighted and node.value == "*" else []


def with_truncation(graph: Graph, terms: Sequence[Term]) -> list[Term]:
    """Return the terms with each density joined to a `- normal_lccdf(0 | ...)` just after it."""
    joined: list[Term] = []
    for term in terms:
        last = joined[-1] if joined else None
        is_beside = last is not None and list(map(id, last.around)) == list(map(id, term.around))
        truncated = _truncated(graph, last, term) if last and is_beside else None
        if truncated:
            joined[-1] = truncated
        else:
            joined.append(term)
    return joined


def _truncated(graph: Graph, density: Term, normaliser: Term) -> Term | None:
    node, density_call = normaliser.expression, density.expression
    is_plain = is_density(density_call) and not (
        density.is_negative or density.lower or density.upper
    )
    if not is_plain or not normaliser.is_negative:
        return None
    if interval := interval_of(node):
        upper, lower = (tail.parts[0] for tail in interval)
        node = interval[0]
        bounds: tuple[Expression | None, Expression | None] = lower, upper
    elif is_tail(node):
        bounds = (node.parts[0], None) if node.value.endswith("_lccdf") else (None, node.parts[0])
    else:
        return None
    if family_of(node) != family_of(density_call) or node.parts[1:] != density_call.parts[1:]:
        return None
    low, high = bounds
    if low is not None and density_call.value.endswith(
        "mf"
    ):  # Its tail leaves out the bound itself.
        low = binary(low, "+", ONE)
    return replace(density, lower=low, upper=high, normaliser=normaliser)
