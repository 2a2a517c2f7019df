"""Stan for one observation of a distribution: its log density, a draw, and its mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from stanmagic.analysis.densities import DistributionCall, density_function
from stanmagic.lang import Expression, Statement
from stanmagic.lang.expressions import Binary, Index, Name, Range, Substitution
from stanmagic.lang.printing import array_of, subscript, to_operand, to_stan
from stanmagic.lang.statements import Tilde
from stanmagic.lang.type_inference import AXES, INT, INTEGERS, REAL, Type
from stanmagic.transforms.stan_writer import StanWriter, with_constants

MOST_REDRAWS = 10_000
# Stan's own counts stop at 2^30. Past a billion, a Poisson is a normal to four digits.
LARGE_POISSON = (
    "real {name}(real rate) {",
    "  if (rate < 1e9) return rate > 0 ? poisson_rng(rate) : 0;",
    "  return round(normal_rng(rate, sqrt(rate)));",
    "}",
)
# By the inverse CDF, in the lower tail, where it stays exact however little is left.
TRUNCATED_NORMAL = (
    "real {name}(real mu, real sigma, real low, real high) {",
    "  int side = low > mu ? -1 : 1;",
    "  real a = std_normal_lcdf(side * (low - mu) / sigma);",
    "  real b = std_normal_lcdf(side * (high - mu) / sigma);",
    "  return mu + side * sigma * std_normal_log_qf(log_mix(uniform_rng(0, 1), a, b));",
    "}",
)
# The same angle in any of the turns that the bounds cover. The last of them may pass `high`.
TURNED_ANGLE = (
    "real {name}(real angle, real low, real high) {",
    "  real turn = 2 * pi();",
    "  if (is_inf(low) && is_inf(high)) return angle;",
    "  real start = is_inf(low) ? high - turn : low;",
    "  real turns = is_inf(high) ? 1 : ceil((high - start) / turn - 1e-9);",
    "  return angle - turn * floor((angle - start) / turn) + turn * floor(uniform_rng(0, turns));",
    "}",
)
# Truncation moves these families' means by the density at each bound y, times this.
_EDGE_WEIGHTS = {
    "normal": "square({1})",
    "student_t": "({0} * square({2}) + square({y} - {1})) / ({0} - 1)",
}
# It multiplies these means by the share that it leaves of the density times y, over the share that
# it leaves of the density. The former is another family, with these arguments, at this value.
_SIZE_BIASED = {
    "lognormal": ("lognormal", "{0} + square({1}), {1}", "{y}"),
    "gamma": ("gamma", "{0} + 1, {1}", "{y}"),
    "beta": ("beta", "{0} + 1, {1}", "{y}"),
    "weibull": ("gamma", "1 + inv({0}), 1.0", "pow({y} / {1}, {0})"),
}
_NO_LOW, _NO_HIGH = "negative_infinity()", "positive_infinity()"


@dataclass(frozen=True)
class HeldValue:
    """A value that was computed once, before the loop over observations."""

    name: str
    is_by_observation: bool = False
    is_row: bool = False  # A row vector, where Stan wants a column.

    def at(self, counters: Sequence[str]) -> str:
        element = f"{self.name}[{counters[0]}]" if self.is_by_observation else self.name
        return f"{element}'" if self.is_row else element


def hold(out: StanWriter, node: Expression, name: str, kind: str | None = "real") -> HeldValue:
    """Write a variable for a value, unless it is one already, and return it.

    `kind` is the type that one observation needs, or None for the value as it is.
    """
    node_type = out.graph.type_of(node) or REAL
    is_promoted = kind == "real" and node_type.base == "int"  # Or a division in a mean would round.
    is_by_observation = kind is not None and node_type.rank > AXES.get(kind, 0)
    is_row = kind == "vector" and node_type.base in ("row_vector", "matrix")
    if isinstance(node, Name) and not is_promoted:
        return HeldValue(to_stan(node), is_by_observation, is_row)
    node, local = with_constants(node), out.name(name)
    declared = Type("real", node_type.depth) if is_promoted else node_type
    out.declare(f"{_sized(out, declared, node)} {local} = {to_stan(node)};")
    return HeldValue(local, is_by_observation, is_row)


def _sized(out: StanWriter, node_type: Type, node: Expression) -> str:
    if node_type.rank == 1:
        sizes = [_length(out, node)]
    elif node_type == Type("matrix"):
        sizes = [f"{count}({to_stan(node)})" for count in ("rows", "cols")]
    else:  # An empty array does not say how large its elements are.
        text = to_stan(node)
        inner = [
            f"size({text}) ? dims({text})[{axis + 1}] : 0" for axis in range(1, node_type.rank)
        ]
        sizes = [f"size({text})", *inner][: node_type.rank]
    return array_of(sizes[: node_type.depth], node_type.base + subscript(sizes[node_type.depth :]))


def _length(out: StanWriter, node: Expression) -> str:
    """Return Stan for a length: the declared size if that is plain, to save computing it twice."""
    graph, pending = out.graph, [node]
    while pending:
        part = pending.pop()
        types = [graph.type_of(node) or REAL for node in part.parts] if len(part.parts) < 3 else []
        symbol = graph.symbols.get(part.value) if isinstance(part, Name) else None
        if symbol and symbol.type and symbol.block == "data":
            return to_stan(symbol.type.shape[0])
        if isinstance(part, Index) and types and types[1:] == [INTEGERS]:
            pending += [] if isinstance(part.parts[1], Range) else [part.parts[1]]
        elif isinstance(part, Binary) and part.value == "*" and types[0].base == "matrix":
            pending.append(part.parts[0])
        elif isinstance(part, Binary) and all(node_type.rank < 2 for node_type in types):
            pending += [
                operand
                for operand, node_type in zip(part.parts, types, strict=True)
                if node_type.rank
            ]
    return f"size({to_stan(node)})"


def hold_arguments(out: StanWriter, stated: DistributionCall, is_for_one: bool) -> list[HeldValue]:
    """Write a variable for each argument that needs one, and return them all."""
    listed = stated.traits.parameters
    if stated.is_user_defined or len(listed) != len(stated.arguments):
        kind = None if stated.is_user_defined or stated.traits.rank or is_for_one else "real"
        return [
            hold(out, argument, f"argument_{at}", kind)
            for at, argument in enumerate(stated.arguments, 1)
        ]
    pairs = zip(stated.arguments, listed, strict=True)
    return [hold(out, node, parameter.name, parameter.kind) for node, parameter in pairs]


def inline_arguments(out: StanWriter, stated: DistributionCall) -> list[str]:
    """Return Stan for the arguments of one observation, with no variables of their own."""
    kinds = (
        [parameter.kind for parameter in stated.traits.parameters]
        if not stated.is_user_defined
        else []
    )
    return [
        f"(1.0 * {to_operand(node)})"
        if kind == "real" and (out.graph.type_of(node) == INT or not node.names())
        else to_operand(node)
        for node, kind in zip(
            stated.arguments, [*kinds, *[""] * len(stated.arguments)], strict=False
        )
    ]


@dataclass(frozen=True)
class DistributionCode:
    """A distribution with the arguments and bounds of one observation, as Stan text."""

    out: StanWriter
    distribution: DistributionCall
    arguments: Sequence[str]
    lower: str | None = None
    upper: str | None = None

    def function(self, ending: str, value: str) -> str:
        rest = f" | {', '.join(self.arguments)}" if self.arguments else ""
        return f"{self.distribution.family}_{ending}({value}{rest})"

    def log_density(self, value: str) -> str:
        density = self.function(self.distribution.density.rpartition("_")[2], value)
        if not self.distribution.is_truncated:
            return density
        outside = [f"{value} {sign} {b}" for sign, b in (("<", self.lower), (">", self.upper)) if b]
        return f"({' || '.join(outside)} ? {_NO_LOW} : {density} - {self.log_mass()})"

    def log_mass(self) -> str:
        """Return the log probability that truncation leaves, written as Stan itself computes it."""
        low, high = self.lower, self.upper
        if low is None:
            return self.function("lcdf", high or "")
        above = self.function("lccdf", low)
        if high is not None:
            above = f"log_diff_exp({self.function('lcdf', high)}, {self.function('lcdf', low)})"
        is_inclusive = self.distribution.is_discrete
        return f"log_sum_exp({self.function('lpmf', low)}, {above})" if is_inclusive else above

    def filled(self, template: str, outcome: str = "") -> str:
        """Return a template from the table of distributions with these arguments, or "" if none
        fit.
        """
        if self.distribution.is_user_defined or len(self.distribution.traits.parameters) != len(
            self.arguments
        ):
            return ""
        names = [parameter.name for parameter in self.distribution.traits.parameters]
        values = dict(zip(names, self.arguments, strict=True))
        return template.format(**values, size=f"rows({outcome})", total=f"sum({outcome})")

    def draw(self, outcome: str = "") -> str:
        """Return a draw without any truncation, or "" if there is no way to one."""
        if not self.distribution.is_user_defined:
            return self.filled(self.distribution.traits.draw, outcome)
        return self._users_function("rng")

    def _users_function(self, ending: str) -> str:
        """Return a call of the function that goes with a user's density, or "" if it has none."""
        name = self.distribution.users_function(self.out.graph, ending)
        return name and f"{name}({', '.join(self.arguments)})"

    def turned_towards(self, draw: str, lower: str | None, upper: str | None) -> str:
        """Return `draw`, moved by whole turns towards the bounds if it is an angle."""
        if (
            self.distribution.is_user_defined
            or not self.distribution.traits.is_periodic
            or not (lower or upper)
        ):
            return draw
        function = self.out.function("turned_angle_rng", TURNED_ANGLE)
        return f"{function}({draw}, {lower or _NO_LOW}, {upper or _NO_HIGH})"

    def unbounded_draw(self, outcome: str = "") -> str:
        """Return what `draw` does, but allow a count that is too large for Stan's integers."""
        if self.distribution.is_user_defined or not self.distribution.traits.rate:
            return self.draw(outcome)
        name = self.out.function("large_poisson_rng", LARGE_POISSON)
        return f"{name}({self.filled(self.distribution.traits.rate)})"

    def mean(self, outcome: str = "") -> str:
        stated = self.distribution
        if stated.is_user_defined:
            return "" if stated.is_truncated else self._users_function("expected_value")
        whole = self.filled(stated.traits.mean, outcome)
        if not stated.is_truncated:
            return whole
        if stated.family in _EDGE_WEIGHTS:
            return self._mean_by_edges(whole)
        if stated.family not in _SIZE_BIASED:
            return ""
        family, arguments, value = _SIZE_BIASED[stated.family]
        ends = [end and value.format(*self.arguments, y=end) for end in (self.lower, self.upper)]
        biased = DistributionCode(
            self.out, replace(stated, family=family), [arguments.format(*self.arguments)], *ends
        )
        return f"({whole}) * exp({biased.log_mass()} - {self.log_mass()})"

    def _mean_by_edges(self, untruncated: str) -> str:
        weight = _EDGE_WEIGHTS[self.distribution.family]
        low, high = (
            f"{weight.format(*self.arguments, y=end)} * exp({self.function('lpdf', end)} - "
            f"{self.log_mass()})"
            if end
            else "0"
            for end in (self.lower, self.upper)
        )
        return f"({untruncated}) + {low} - {high}"

    def exact_truncated_draw(self) -> str:
        """Return a draw within the truncation, or "" if it has to be found by redrawing."""
        if self.distribution.is_user_defined or self.distribution.family not in (
            "normal",
            "lognormal",
        ):
            return ""
        ends = [(self.lower, _NO_LOW), (self.upper, _NO_HIGH)]
        form = "{}" if self.distribution.family == "normal" else "log(fmax({}, 0))"
        bounds = [form.format(bound) if bound else none for bound, none in ends]
        function = self.out.function("truncated_normal_rng", TRUNCATED_NORMAL)
        draw = f"{function}({', '.join([*self.arguments, *bounds])})"
        return draw if self.distribution.family == "normal" else f"exp({draw})"


def hold_distribution(
    out: StanWriter, stated: DistributionCall, is_for_one: bool
) -> Callable[[Sequence[str]], DistributionCode]:
    """Write variables for the arguments and bounds.

    Return a function from the counters of one observation to its distribution.
    """
    arguments, kind = (
        hold_arguments(out, stated, is_for_one),
        "int" if stated.is_discrete else "real",
    )
    bounds = {"least_value": stated.lower, "most_value": stated.upper}
    ends = [hold(out, node, name, kind) if node else None for name, node in bounds.items()]

    def at(counters: Sequence[str]) -> DistributionCode:
        lower, upper = (bound.at(counters) if bound else None for bound in ends)
        return DistributionCode(
            out, stated, [argument.at(counters) for argument in arguments], lower, upper
        )

    return at


def write_redraws(
    out: StanWriter, draw: str, lows: Sequence[str | None], highs: Sequence[str | None]
) -> str:
    """Write a loop that draws until a value is within all the bounds, and return its variable."""
    value, tries = out.name("drawn"), out.name("tries")
    outside = [f"{value} < {bound}" for bound in lows if bound]
    outside += [f"{value} > {bound}" for bound in highs if bound]
    out.declare(f"real {value} = {draw};", f"int {tries} = 1;")
    with out.block(f"while ({' || '.join(outside)})"):
        out.add(
            f'if ({tries} == {MOST_REDRAWS}) reject("Almost no draws fall within the bounds.");',
            f"{value} = {draw};",
            f"{tries} += 1;",
        )
    return value


def term_text(out: StanWriter, statement: Statement, swap: Substitution) -> str:
    """Return all that a statement about one value adds to the log density, constants included."""
    parts = [with_constants(node.substitute(swap)) for node in statement.expressions]
    if not isinstance(statement, Tilde):
        is_one = out.graph.is_scalar(statement.expressions[0])
        return to_stan(parts[0]) if is_one else f"sum({to_stan(parts[0])})"
    lower, upper = statement.bounds
    density = density_function(out.graph, statement.value)
    stated = DistributionCall(statement.value, (), density, lower=lower, upper=upper)
    low, high = (to_operand(bound.substitute(swap)) if bound else None for bound in (lower, upper))
    return DistributionCode(out, stated, [*map(to_stan, parts[1:])], low, high).log_density(
        to_operand(parts[0])
    )
