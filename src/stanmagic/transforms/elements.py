"""Rewrites a vectorised likelihood as one for a single element.

`y[2:N] ~ normal(rho * y[1:N - 1], s)` computes every mean before anything is drawn. Written for one
element at a time, each mean can use the value that was drawn just before it.
"""

from collections.abc import Collection
from dataclasses import replace

from stanmagic.analysis.expression_types import is_scalar, type_of
from stanmagic.analysis.factors import Likelihood
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.analysis.places import Place, place_of
from stanmagic.analysis.printing import binary, named, number, written
from stanmagic.analysis.series import single_values
from stanmagic.analysis.symbols import Graph
from stanmagic.lang import Expression, library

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
    law, place = likelihood.law, likelihood.place
    is_vector = likelihood.form == "law" and len(place.sizes) == 1 and not likelihood.joint_axes
    if not is_vector or law is None or law.is_own or law.is_truncated:
        return None
    for (kind, _), argument in zip(law.known.parameters, law.arguments, strict=False):
        if kind != "real" and (kind != "int" or single_values([argument]) & set(changing)):
            return None
    picker, at = _Picker(graph, changing, drawn), named(counter)
    try:
        arguments = tuple(picker.element(each, at) for each in law.arguments)
        shift = likelihood.shift and picker.element(likelihood.shift, at)
    except NotUnderstood:
        return None
    one = Place(place.variable, (), lambda _: place.indexes([at]))
    single = replace(likelihood, place=one, law=replace(law, arguments=arguments), shift=shift)
    return single, picker.constant_parts


class _Picker:
    def __init__(self, graph: Graph, changing: Collection[str], drawn: Collection[str]) -> None:
        self._graph, self._changing, self._drawn = graph, set(changing), drawn
        self.constant_parts: dict[str, Expression] = {}

    def element(self, node: Expression, at: Expression, depth: int = 0) -> Expression:
        graph, held = self._graph, type_of(self._graph, node)
        if held is None or held.rank > 1 or depth > _DEEPEST:
            raise NotUnderstood
        if held.rank == 0:
            return node
        if not single_values([node]) & self._changing:
            name = written(node) if node.kind == "name" else self._constant(node)
            return named(f"{name}[{written(at)}]")
        if (place := place_of(graph, node)) or node.kind == "name":
            variable = place.variable if place else node.value
            indexes = place.indexes([at]) if place else [at]
            made = graph.assignments_to(variable)
            is_formula = len(made) == 1 and made[0].is_whole and not made[0].around
            if is_formula and len(indexes) == 1 and variable not in self._drawn:
                return self.element(made[0].value, indexes[0], depth + 1)
            element = Expression("index", "", (named(variable), *indexes))
            return binary(number("1.0"), "*", element)  # Or a division of integers would round.
        if not self._is_elementwise(node):
            raise NotUnderstood
        parts = tuple(self.element(part, at, depth + 1) for part in node.parts)
        return replace(node, value=node.value.removeprefix("."), parts=parts)

    def _is_elementwise(self, node: Expression) -> bool:
        if node.kind == "call":
            return node.value in library.REAL_MATH and not self._graph.functions(node.value)
        if node.kind == "binary" and node.value in ("*", "/"):
            return any(is_scalar(self._graph, part) for part in node.parts)
        return node.kind in ("binary", "prefix") and node.value in ("+", "-", ".*", "./", ".^")

    def _constant(self, node: Expression) -> str:
        name = self._graph.unused_name(f"constant_part_{len(self.constant_parts) + 1}")
        self.constant_parts[name] = node
        return name
