"""Rewrites a vectorised likelihood as one for a single element.

`y[2:N] ~ normal(rho * y[1:N - 1], s)` computes every mean before anything is drawn. Written for one
element at a time, each mean can use the value that was drawn just before it.
"""

from collections.abc import Collection
from dataclasses import replace

from stanmagic.analysis.factors import Likelihood, PlainLikelihood
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.places import Place, place_of
from stanmagic.analysis.series import single_values
from stanmagic.lang import Expression
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import (
    Binary,
    Call,
    Index,
    Name,
    Operation,
    Verbatim,
    binary,
    number,
)
from stanmagic.lang.printing import to_stan

_DEEPEST = 50


def for_one_element(
    graph: Graph,
    likelihood: Likelihood,
    counter: str,
    changing: Collection[str],
    drawn: Collection[str],
) -> tuple[Likelihood, dict[str, Expression]] | None:
    """Return the likelihood of element `counter`, or None if it cannot be written so.

    `changing` are the variables that depend on those being `drawn`. With the likelihood come the
    vectors that do not, which are to be computed once, each under the name that it uses.
    """
    if not isinstance(likelihood, PlainLikelihood):
        return None
    stated, place = likelihood.distribution, likelihood.place
    if (
        len(place.sizes) != 1
        or likelihood.joint_axes
        or stated.is_user_defined
        or stated.is_truncated
    ):
        return None
    for (_, kind, _), argument in zip(stated.traits.parameters, stated.arguments, strict=False):
        if kind != "real" and (kind != "int" or single_values([argument]) & set(changing)):
            return None
    picker, at = _Picker(graph, changing, drawn), Name(counter)
    try:
        arguments = tuple(picker.element(argument, at) for argument in stated.arguments)
        shift = likelihood.shift and picker.element(likelihood.shift, at)
    except NotUnderstood:
        return None
    element = Place(place.variable, (), lambda _: place.indexes([at]))
    single = replace(
        likelihood, place=element, distribution=replace(stated, arguments=arguments), shift=shift
    )
    return single, picker.constant_parts


class _Picker:
    """The writer of one element of a vector expression."""

    def __init__(self, graph: Graph, changing: Collection[str], drawn: Collection[str]) -> None:
        self._graph, self._changing, self._drawn = graph, set(changing), drawn
        self.constant_parts: dict[str, Expression] = {}

    def element(self, node: Expression, at: Expression, depth: int = 0) -> Expression:
        graph, node_type = self._graph, self._graph.type_of(node)
        if node_type is None or node_type.rank > 1 or depth > _DEEPEST:
            raise NotUnderstood
        if node_type.rank == 0:
            return node
        if not single_values([node]) & self._changing:
            name = to_stan(node) if isinstance(node, Name) else self._constant(node)
            return Verbatim(f"{name}[{to_stan(at)}]")
        if (place := place_of(graph, node)) or isinstance(node, Name):
            variable = place.variable if place else node.value
            indexes = place.indexes([at]) if place else [at]
            assignments = graph.assignments_to(variable)
            is_formula = (
                len(assignments) == 1 and assignments[0].is_whole and not assignments[0].around
            )
            if is_formula and len(indexes) == 1 and variable not in self._drawn:
                return self.element(assignments[0].value, indexes[0], depth + 1)
            element = Index(parts=(Name(variable), *indexes))
            return binary(number("1.0"), "*", element)  # Or a division of integers would round.
        if not self._is_elementwise(node):
            raise NotUnderstood
        parts = tuple(self.element(part, at, depth + 1) for part in node.parts)
        return replace(node, value=node.value.removeprefix("."), parts=parts)

    def _is_elementwise(self, node: Expression) -> bool:
        if isinstance(node, Call):
            return built_in(node.value).is_real_math and not self._graph.functions(node.value)
        if isinstance(node, Binary) and node.value in ("*", "/"):
            return any(self._graph.is_scalar(part) for part in node.parts)
        return isinstance(node, Operation) and node.value in ("+", "-", ".*", "./", ".^")

    def _constant(self, node: Expression) -> str:
        name = self._graph.unused_name(f"constant_part_{len(self.constant_parts) + 1}")
        self.constant_parts[name] = node
        return name
