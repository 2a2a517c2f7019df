"""The one reader of densities: `~` statements, and calls such as normal_lpdf and normal_lccdf."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stanmagic.analysis.graph import Graph
from stanmagic.lang import Expression, Statement
from stanmagic.lang.distributions import (
    DENSITY_ENDINGS,
    DISTRIBUTIONS,
    TAIL_ENDINGS,
    Distribution,
    density_name,
    distribution,
)
from stanmagic.lang.expressions import Call, binary, call
from stanmagic.lang.statements import Tilde, walk_with_context
from stanmagic.lang.type_inference import AXES


@dataclass(frozen=True)
class Density:
    """A `~` statement or a call of a log density, as it was written."""

    family: str
    outcome: Expression
    arguments: tuple[Expression, ...]
    is_discrete: bool
    statement: Statement
    around: tuple[Statement, ...]  # The loops and ifs that it is in, outermost first.


@dataclass(frozen=True)
class DistributionCall:
    """A distribution with its arguments. A `_glm` is given as the distribution that it is."""

    family: str
    arguments: tuple[Expression, ...]
    density: str  # The function, such as normal_lpdf.
    is_user_defined: bool = False
    lower: Expression | None = None  # Truncation, with both ends included.
    upper: Expression | None = None

    @property
    def traits(self) -> Distribution:
        """The family's row in the table of distributions."""
        return distribution(self.family)

    @property
    def is_discrete(self) -> bool:
        return self.density.endswith("_lpmf")

    @property
    def is_truncated(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def expressions(self) -> tuple[Expression, ...]:
        """The arguments, and then any ends of the truncation."""
        return (*self.arguments, *(bound for bound in (self.lower, self.upper) if bound))

    def users_function(self, graph: Graph, ending: str) -> str:
        """Return the function that goes with a user's density, such as its `_rng`, or ""."""
        name = f"{self.family}_{ending}"
        counts = [len(function.arguments) for function in graph.functions(name)]
        return name if len(self.arguments) in counts else ""

    def needs_adding_up(self, graph: Graph) -> bool:
        """Return whether its draws or its mean come from trying each whole number in turn."""
        has_both = all(self.users_function(graph, end) for end in ("rng", "expected_value"))
        return self.is_discrete and (self.is_truncated or (self.is_user_defined and not has_both))


def is_density(node: Expression) -> bool:
    """Return whether a node is a call such as `normal_lpdf(y | ...)`."""
    return isinstance(node, Call) and bool(node.parts) and node.value.endswith(DENSITY_ENDINGS)


def is_tail(node: Expression) -> bool:
    """Return whether a node is a call such as `normal_lcdf(y | ...)` or `normal_lccdf(y | ...)`."""
    return isinstance(node, Call) and bool(node.parts) and node.value.endswith(TAIL_ENDINGS)


def family_of(node: Expression) -> str:
    """Return "normal" for a call of normal_lpdf or normal_lcdf."""
    return node.value.rpartition("_")[0]


def interval_of(node: Expression) -> tuple[Expression, Expression] | None:
    """Return the two calls in `log_diff_exp(d_lcdf(upper | ...), d_lcdf(lower | ...))`, or None."""
    match node:
        case Call("log_diff_exp", [upper, lower]) if is_tail(upper) and is_tail(lower):
            is_same = upper.value == lower.value and upper.parts[1:] == lower.parts[1:]
            return (upper, lower) if is_same and upper.value.endswith("_lcdf") else None
    return None


def density_function(graph: Graph, family: str) -> str:
    """Return the name of a family's log density: the user's function if there is one."""
    candidates = (f"{family}_lpdf", f"{family}_lpmf")
    return next(filter(graph.functions, candidates), density_name(family))


def tilde_as_call(graph: Graph, tilde: Tilde) -> Call:
    """Return the call of the density that a `~` statement stands for, without any truncation."""
    return Call(density_function(graph, tilde.value), tilde.expressions, tilde.text, tilde.location)


def densities_in(graph: Graph, statements: Iterable[Statement]) -> list[Density]:
    """Return every `~` and call of a density in these statements, however deeply nested."""
    densities = []
    for statement, around in walk_with_context(statements):
        roots = (
            [tilde_as_call(graph, statement)]
            if isinstance(statement, Tilde)
            else statement.expressions
        )
        densities += [
            Density(
                family_of(node),
                node.parts[0],
                node.parts[1:],
                node.value.endswith("mf"),
                statement,
                around,
            )
            for root in roots
            for node in root.walk()
            if is_density(node)
        ]
    return densities


def model_densities(graph: Graph) -> list[Density]:
    return densities_in(graph, graph.statements("model"))


def distribution_call(graph: Graph, node: Expression) -> DistributionCall:
    """Return the distribution and arguments in a call of a density or of a tail."""
    family, arguments = family_of(node), node.parts[1:]
    density = density_function(graph, family)
    is_users = bool(graph.program.scopes.overloads(density, len(node.parts)))
    if not is_users and family.endswith("_glm"):
        family, arguments = _without_glm(graph, family, arguments)
        density = density_name(family)
    return DistributionCall(family, arguments, density, is_users or family not in DISTRIBUTIONS)


def _without_glm(
    graph: Graph, family: str, arguments: Sequence[Expression]
) -> tuple[str, tuple[Expression, ...]]:
    """Return the plain family and arguments that a `_glm` stands for."""
    base = family.removesuffix("_glm").removesuffix("_id")
    trials = arguments[:1] if base == "binomial_logit" else ()
    x, *rest = arguments[len(trials) :]
    if base == "ordered_logistic":
        return base, (binary(x, "*", rest[0]), rest[1])
    alpha, product = rest[0], binary(x, "*", rest[1])
    if base != "categorical_logit":
        return base, (*trials, binary(alpha, "+", product), *rest[2:])
    if (x_type := graph.type_of(x)) and x_type.base == "row_vector":
        return base, (binary(alpha, "+", call("transpose", product)),)
    intercepts = call("rep_matrix", call("transpose", alpha), call("rows", x))
    return base, (binary(intercepts, "+", product),)


def is_for_one(graph: Graph, stated: DistributionCall, shift: Expression | None = None) -> bool:
    """Return whether the arguments are those of a single observation, and not vectors of them."""
    if stated.is_user_defined or stated.traits.rank == 2:
        return True
    wanted = [AXES.get(parameter.kind, 0) for parameter in stated.traits.parameters]
    types = map(graph.type_of, (*stated.expressions, *filter(None, [shift])))
    ranks = [node_type.rank if node_type else None for node_type in types]
    return ranks == wanted + [0] * (len(ranks) - len(wanted))
