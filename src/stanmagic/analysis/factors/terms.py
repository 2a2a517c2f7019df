"""Splits what the model block adds to the log density into terms, and reads their distributions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stanmagic.analysis import flow
from stanmagic.analysis.distributions import TABLE
from stanmagic.analysis.expression_types import is_scalar, type_of
from stanmagic.analysis.factors.kinds import Law
from stanmagic.analysis.printing import binary, call, number
from stanmagic.analysis.symbols import Graph
from stanmagic.lang import Expression, Statement, library

TAIL = re.compile(r"(.+)_(lcdf|lccdf)")
_ZERO, _ONE = number("0"), number("1")


@dataclass(frozen=True, eq=False)
class Term:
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
            value = Expression(
                "conditional", "", (binary(self.weight, "==", _ZERO), _ZERO, weighted)
            )
        return Expression("prefix", "-", (value,)) if self.is_negative else value


def is_density(node: Expression) -> bool:
    return node.kind == "call" and bool(node.parts and flow.DENSITY.fullmatch(node.value))


def is_tail(node: Expression) -> bool:
    return node.kind == "call" and bool(node.parts and TAIL.fullmatch(node.value))


def signed_terms(root: Expression) -> Iterator[tuple[bool, Expression]]:
    """What a sum adds up, each with whether it is taken away."""
    pending = [(False, root)]
    while pending:
        is_negative, node = pending.pop()
        if node.kind in ("binary", "prefix") and node.value in ("+", "-"):
            *first, last = node.parts
            pending.append((is_negative != (node.value == "-"), last))
            pending += [(is_negative, part) for part in first]
        else:
            yield is_negative, node


def terms_of(graph: Graph, unknown: set[str]) -> list[Term]:
    """`unknown` has the variables that depend on a parameter."""
    terms: list[Term] = []
    for statement, around in flow.nested(graph.statements("model")):
        if statement.kind == "tilde":
            low, high = truncation_of(statement)
            density = call(density_name(graph, statement.value), *statement.expressions)
            terms.append(Term(statement, around, density, lower=low, upper=high))
        elif statement.kind == "target":
            terms += _split(graph, Term(statement, around, statement.expressions[0]), unknown)
    return terms


def truncation_of(tilde: Statement) -> tuple[Expression | None, Expression | None]:
    low, high = tilde.truncation or [Expression("omitted")] * 2
    return None if low.kind == "omitted" else low, None if high.kind == "omitted" else high


def _split(graph: Graph, whole: Term, unknown: set[str]) -> Iterator[Term]:
    if not is_scalar(graph, whole.expression):
        yield replace(whole, expression=call("sum", whole.expression))
        return
    for is_negative, node in signed_terms(whole.expression):
        term = replace(whole, expression=node, is_negative=whole.is_negative != is_negative)
        weighted = _weighted_parts(node, unknown)
        for weight, part in weighted:
            total = weight if term.weight is None else binary(term.weight, "*", weight)
            yield from _split(graph, replace(term, expression=part, weight=total), unknown)
        if not weighted and node != _ZERO:
            yield term


def _weighted_parts(node: Expression, unknown: set[str]) -> list[tuple[Expression, Expression]]:
    def has_density(part: Expression) -> bool:
        return any(is_density(each) or is_tail(each) for each in part.walk())

    if node.kind == "conditional" and has_density(node):
        condition, then, otherwise = node.parts
        return [(binary(condition, "!=", _ZERO), then), (binary(condition, "==", _ZERO), otherwise)]
    if node.kind != "binary" or node.value not in ("*", "/"):
        return []
    left, right = node.parts
    if has_density(left) and not has_density(right) and not right.names() & unknown:
        return [(right if node.value == "*" else call("inv", right), left)]
    is_weighted = has_density(right) and not has_density(left) and not left.names() & unknown
    return [(left, right)] if is_weighted and node.value == "*" else []


def density_name(graph: Graph, family: str) -> str:
    own = [f"{family}_{end}" for end in ("lpdf", "lpmf") if graph.functions(f"{family}_{end}")]
    return own[0] if own else library.density_name(family)


def with_truncation(graph: Graph, terms: Sequence[Term]) -> list[Term]:
    """Joins `normal_lpdf(y | mu, s)` and a `- normal_lccdf(0 | mu, s)` that follows it closely."""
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
    node, given = normaliser.expression, density.expression
    is_plain = is_density(given) and not (density.is_negative or density.lower or density.upper)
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
    if family_of(node) != family_of(given) or node.parts[1:] != given.parts[1:]:
        return None
    low, high = bounds
    if low is not None and given.value.endswith("mf"):  # Its tail leaves out the bound itself.
        low = binary(low, "+", _ONE)
    return replace(density, lower=low, upper=high, normaliser=normaliser)


def interval_of(node: Expression) -> tuple[Expression, Expression] | None:
    """The two calls of `log_diff_exp(d_lcdf(upper | ...), d_lcdf(lower | ...))`."""
    if node.kind != "call" or node.value != "log_diff_exp" or not all(map(is_tail, node.parts)):
        return None
    upper, lower = node.parts
    is_same = upper.value == lower.value and upper.parts[1:] == lower.parts[1:]
    return (upper, lower) if is_same and upper.value.endswith("_lcdf") else None


def family_of(node: Expression) -> str:
    return node.value.rpartition("_")[0]


def law_of(graph: Graph, node: Expression) -> Law:
    """Of a call of a density or of a tail."""
    family, arguments = family_of(node), node.parts[1:]
    density = density_name(graph, family)
    is_own = any(len(each.arguments) == len(node.parts) for each in graph.functions(density))
    if not is_own and family.endswith("_glm"):
        family, arguments = _without_glm(graph, family, arguments)
        density = library.density_name(family)
    return Law(family, arguments, density, is_own or family not in TABLE)


def _without_glm(
    graph: Graph, family: str, arguments: Sequence[Expression]
) -> tuple[str, tuple[Expression, ...]]:
    base = family.removesuffix("_glm").removesuffix("_id")
    trials = arguments[: base == "binomial_logit"]
    x, *rest = arguments[len(trials) :]
    if base == "ordered_logistic":
        return base, (binary(x, "*", rest[0]), rest[1])
    alpha, product = rest[0], binary(x, "*", rest[1])
    if base != "categorical_logit":
        return base, (*trials, binary(alpha, "+", product), *rest[2:])
    if (held := type_of(graph, x)) and held.base == "row_vector":
        return base, (binary(alpha, "+", call("transpose", product)),)
    intercepts = call("rep_matrix", call("transpose", alpha), call("rows", x))
    return base, (binary(intercepts, "+", product),)


def is_for_one(graph: Graph, law: Law, shift: Expression | None = None) -> bool:
    """Whether its arguments are those of a single observation, and not vectors of them."""
    if law.is_own or law.known.rank == 2:
        return True
    ranks = [{"vector": 1, "matrix": 2}.get(kind, 0) for kind, _ in law.known.parameters]
    types = [type_of(graph, each) for each in (*law.expressions, *filter(None, [shift]))]
    return [held.rank if held else None for held in types] == ranks + [0] * (
        len(types) - len(ranks)
    )
