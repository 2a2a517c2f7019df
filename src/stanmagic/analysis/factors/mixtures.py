"""Mixtures: log_mix and log_sum_exp over densities of one observation.

With each density taken out, what is left of a component is its log weight. A local variable that
holds components, like `lps` in `lps[k] += normal_lpdf(...)`, is called a carrier.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from stanmagic.analysis import flow
from stanmagic.analysis.densities import is_density
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.lang import Expression, Statement
from stanmagic.lang.expressions import (
    ArrayLiteral,
    Binary,
    Call,
    Index,
    Name,
    RowLiteral,
    Transpose,
    Verbatim,
    number,
    signed_terms,
)
from stanmagic.lang.printing import to_stan
from stanmagic.lang.statements import Assign, If

MIXING = ("log_mix", "log_sum_exp")
_UNCLEAR = "each part of a mixture must be a log weight plus one density of the same observation"


@dataclass(frozen=True)
class Reduction:
    """How to write a mixture's draw, or its mean."""

    of_density: Callable[[Expression], str]
    of_carrier: Callable[[str], str]
    combined: str  # Stan, from the vectors {chances} and {values}.


class Mixtures:
    """The reader of a model block's mixtures, which knows its carriers."""

    def __init__(self, dependence: Dependence) -> None:
        self._dependence, self._graph = dependence, dependence.graph
        steps = self._graph.steps("model")
        self.carriers = flow.closure(
            (step.target for step in steps if any(map(self._is_of_data, step.value.walk()))),
            lambda new: (step.target for step in steps if step.value.names() & new),
        )

    def _is_of_data(self, node: Expression) -> bool:
        return is_density(node) and not self._dependence.is_unknown(node.parts[0])

    def carries(self, root: Expression) -> bool:
        """Return whether an expression holds a density of data, itself or through a carrier."""
        return bool(root.names() & self.carriers) or any(map(self._is_of_data, root.walk()))

    def parts(
        self, root: Expression, around: tuple[Statement, ...]
    ) -> tuple[list[Expression], set[str]]:
        """Return a mixture's densities and carriers. Raise unless it can be taken apart."""
        densities: list[Expression] = []
        seen: set[str] = set()
        shared = {id(loop) for loop in around}

        def of_density(node: Expression) -> str:
            densities.append(node)
            return ""

        def of_carrier(name: str) -> str:
            if name not in seen:
                seen.add(name)
                for step in self._graph.assignments_to(name):
                    check(step)
            return name

        def check(step: flow.Assignment) -> None:
            sign, value = self.assigned(step.statement)
            if sign not in ("=", "+=", "-="):
                raise NotUnderstood(_UNCLEAR)
            if not self.carries(value):
                return
            counters = {
                loop.value
                for loop in step.around
                if not isinstance(loop, If) and id(loop) not in shared
            }
            indexes = (
                step.statement.expressions[0].names()
                if isinstance(step.statement, Assign)
                else set()
            )
            count = len(densities)
            self.reduced(value, reduction, str)
            reads_own = any(density.parts[0].names() & counters for density in densities[count:])
            if sign == "-=" or reads_own or not counters <= indexes:
                raise NotUnderstood(_UNCLEAR)

        reduction = Reduction(of_density, of_carrier, "")
        self.reduced(root, reduction, str)
        return densities, seen

    def assigned(self, statement: Statement) -> tuple[str, Expression]:
        """Return a statement's operator and value, with `a = a + b` read as `a += b`."""
        if not isinstance(statement, Assign):
            return "=", statement.expressions[0]
        left, right = statement.expressions
        is_sum = isinstance(right, Binary) and right.value == "+" and right.parts[0] == left
        return (
            ("+=", right.parts[1])
            if is_sum and statement.value == "="
            else (statement.value, right)
        )

    def log_weight(self, root: Expression, of_carrier: Callable[[str], str]) -> str:
        """Return Stan for the expression with every density of data taken out."""

        def swap(node: Expression) -> Expression | None:
            if isinstance(node, Name) and node.value in self.carriers:
                return Verbatim(of_carrier(node.value))
            return number("0.0") if self._is_of_data(node) else None

        return to_stan(root.substitute(swap))

    def reduced(self, root: Expression, how: Reduction, weights_of: Callable[[str], str]) -> str:
        """Return Stan for the draw or mean of each component in `root`, or of the whole mixture."""

        def inner(part: Expression) -> str:
            return self.reduced(part, how, weights_of)

        carrying = [(sign, term) for sign, term in signed_terms(root) if self.carries(term)]
        if len(carrying) != 1 or carrying[0][0]:
            raise NotUnderstood(_UNCLEAR)
        node = carrying[0][1]
        if self._is_of_data(node):
            if not self._graph.is_scalar(root):  # One density, added to several weights.
                raise NotUnderstood(_UNCLEAR)
            return how.of_density(node)
        if isinstance(node, Name):
            return how.of_carrier(node.value)
        if isinstance(node, Index):
            return to_stan(Index(parts=(Verbatim(inner(node.parts[0])), *node.parts[1:])))
        if isinstance(node, ArrayLiteral | RowLiteral):
            return to_stan(node.with_parts([Verbatim(inner(part)) for part in node.parts]))
        if isinstance(node, Transpose) or (isinstance(node, Call) and node.value == "to_vector"):
            return to_stan(replace(node, parts=(Verbatim(inner(node.parts[0])),)))
        if not isinstance(node, Call) or node.value not in MIXING:
            raise NotUnderstood(_UNCLEAR)
        parts = node.parts[1:] if node.value == "log_mix" else node.parts
        listed = parts[0] if len(parts) == 1 else RowLiteral(parts=parts)
        weights = [f"to_vector({self.log_weight(listed, weights_of)})", *_given_weights(node)]
        chances = f"softmax({' + '.join(weights)})"
        return how.combined.format(chances=chances, values=f"to_vector({inner(listed)})")


def _given_weights(node: Expression) -> Iterator[str]:
    first = to_stan(node.parts[0])
    if node.value == "log_mix":
        yield (
            f"log(to_vector({first}))"
            if len(node.parts) == 2
            else f"[log({first}), log1m({first})]'"
        )
