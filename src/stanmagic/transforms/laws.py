"""Stan for one observation of a distribution: its log density, a draw, and its mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stanmagic.analysis.expression_types import INT, REAL, Type, is_scalar, type_of
from stanmagic.analysis.factors import Law
from stanmagic.analysis.factors.terms import density_name, truncation_of
from stanmagic.analysis.printing import Swap, atom, swapped, written
from stanmagic.lang import Expression, Statement
from stanmagic.transforms.text import Lines, with_constants

MOST_REDRAWS = 10_000
# Stan's own counts stop at 2^30. Past a billion, a Poisson is a normal to four digits.
LARGE_POISSON = """real {name}(real rate) {{
  if (rate < 1e9) return rate > 0 ? poisson_rng(rate) : 0;
  return round(normal_rng(rate, sqrt(rate)));
}}"""
# By the inverse CDF, in the lower tail, where it stays exact however little is left.
TRUNCATED_NORMAL = """real {name}(real mu, real sigma, real low, real high) {{
  int side = low > mu ? -1 : 1;
  real a = std_normal_lcdf(side * (low - mu) / sigma);
  real b = std_normal_lcdf(side * (high - mu) / sigma);
  return mu + side * sigma * std_normal_log_qf(log_mix(uniform_rng(0, 1), a, b));
}}"""
# The same angle in any of the turns that the bounds cover. The last of them may pass `high`.
TURNED_ANGLE = """real {name}(real angle, real low, real high) {{
  real turn = 2 * pi();
  if (is_inf(low) && is_inf(high)) return angle;
  real start = is_inf(low) ? high - turn : low;
  real turns = is_inf(high) ? 1 : ceil((high - start) / turn - 1e-9);
  return angle - turn * floor((angle - start) / turn) + turn * floor(uniform_rng(0, turns));
}}"""
_RANKS = {"real": 0, "int": 0, "vector": 1, "matrix": 2}
_NO_LOW, _NO_HIGH = "negative_infinity()", "positive_infinity()"


@dataclass(frozen=True)
class Held:
    """A value that was computed once, before the loop over observations."""

    name: str
    is_by_observation: bool = False
    is_row: bool = False  # A row vector, where Stan wants a column.

    def at(self, counters: Sequence[str]) -> str:
        return (
            self.name + (f"[{counters[0]}]" if self.is_by_observation else "") + "'" * self.is_row
        )


def hold(out: Lines, node: Expression, name: str, kind: str | None = "real") -> Held:
    """`kind` is the type that one observation needs, or None for the value as it is."""
    held = type_of(out.graph, node) or REAL
    is_promoted = kind == "real" and held.base == "int"  # Or a division in a mean would round.
    is_by_observation = kind is not None and held.rank > _RANKS[kind]
    is_row = kind == "vector" and held.base in ("row_vector", "matrix")
    if node.kind == "name" and not is_promoted:
        return Held(written(node), is_by_observation, is_row)
    node, local = with_constants(node), out.name(name)
    declared = Type("real", held.depth) if is_promoted else held
    out.add(f"{_sized(out, declared, node)} {local} = {written(node)};")
    return Held(local, is_by_observation, is_row)


def _sized(out: Lines, held: Type, node: Expression) -> str:
    if held.rank == 1:
        sizes = [_length(out, node)]
    elif held == Type("matrix"):
        sizes = [f"{count}({written(node)})" for count in ("rows", "cols")]
    else:  # An empty array does not say how large its elements are.
        text = written(node)
        inner = [f"size({text}) ? dims({text})[{axis + 1}] : 0" for axis in range(1, held.rank)]
        sizes = [f"size({text})", *inner][: held.rank]
    outer, inner = sizes[: held.depth], sizes[held.depth :]
    array = f"array[{', '.join(outer)}] " if outer else ""
    return array + held.base + (f"[{', '.join(inner)}]" if inner else "")


def _length(out: Lines, node: Expression) -> str:
    """The declared size, where that is plain to see, saves computing the value twice."""
    graph, pending = out.graph, [node]
    while pending:
        part = pending.pop()
        types = [type_of(graph, each) or REAL for each in part.parts] if len(part.parts) < 3 else []
        symbol = graph.symbols.get(part.value) if part.kind == "name" else None
        if symbol and symbol.type and symbol.block == "data":
            return written(symbol.type.shape[0])
        if part.kind == "index" and types and types[1:] == [Type("int", 1)]:
            pending += [part.parts[1]] * (part.parts[1].kind != "range")
        elif part.kind == "binary" and part.value == "*" and types[0].base == "matrix":
            pending.append(part.parts[0])
        elif part.kind == "binary" and all(each.rank < 2 for each in types):
            pending += [each for each, held in zip(part.parts, types, strict=True) if held.rank]
    return f"size({written(node)})"


def hold_arguments(out: Lines, law: Law, is_for_one: bool) -> list[Held]:
    listed = law.known.parameters
    if law.is_own or len(listed) != len(law.arguments):
        kind = None if law.is_own or law.known.rank or is_for_one else "real"
        return [hold(out, each, f"argument_{at}", kind) for at, each in enumerate(law.arguments, 1)]
    pairs = zip(law.arguments, listed, strict=True)
    return [hold(out, each, name, kind) for each, (kind, name) in pairs]


def inline_arguments(out: Lines, law: Law) -> list[str]:
    """For one observation, with no variables of their own."""
    kinds = [kind for kind, _ in law.known.parameters] if not law.is_own else []
    return [
        f"(1.0 * {atom(node)})"
        if kind == "real" and (type_of(out.graph, node) == INT or not node.names())
        else atom(node)
        for node, kind in zip(law.arguments, [*kinds, *[""] * len(law.arguments)], strict=False)
    ]


@dataclass(frozen=True)
class OneLaw:
    """A law with the arguments and bounds of one observation, as text."""

    out: Lines
    law: Law
    arguments: Sequence[str]
    lower: str | None = None
    upper: str | None = None

    def function(self, ending: str, value: str) -> str:
        rest = f" | {', '.join(self.arguments)}" if self.arguments else ""
        return f"{self.law.family}_{ending}({value}{rest})"

    def log_density(self, value: str) -> str:
        density = self.function(self.law.density.rpartition("_")[2], value)
        if not self.law.is_truncated:
            return density
        outside = [f"{value} {sign} {b}" for sign, b in (("<", self.lower), (">", self.upper)) if b]
        return f"({' || '.join(outside)} ? {_NO_LOW} : {density} - {self.log_mass()})"

    def log_mass(self) -> str:
        """Of what truncation leaves, written as Stan itself computes it."""
        low, high = self.lower, self.upper
        if low is None:
            return self.function("lcdf", high or "")
        above = self.function("lccdf", low)
        if high is not None:
            above = f"log_diff_exp({self.function('lcdf', high)}, {self.function('lcdf', low)})"
        is_inclusive = self.law.is_discrete
        return f"log_sum_exp({self.function('lpmf', low)}, {above})" if is_inclusive else above

    def filled(self, template: str, outcome: str = "") -> str:
        if self.law.is_own or len(self.law.known.parameters) != len(self.arguments):
            return ""
        names = [name for _, name in self.law.known.parameters]
        values = dict(zip(names, self.arguments, strict=True))
        return template.format(**values, size=f"rows({outcome})", total=f"sum({outcome})")

    def draw(self, outcome: str = "") -> str:
        """Without any truncation, or "" if there is no way."""
        if not self.law.is_own:
            return self.filled(self.law.known.draw, outcome)
        name = f"{self.law.family}_rng"
        counts = [len(each.arguments) for each in self.out.graph.functions(name)]
        return f"{name}({', '.join(self.arguments)})" if len(self.arguments) in counts else ""

    def turned_towards(self, draw: str, lower: str | None, upper: str | None) -> str:
        """Return `draw`, moved by whole turns towards the bounds if it is an angle."""
        if self.law.is_own or not self.law.known.is_periodic or not (lower or upper):
            return draw
        function = self.out.function("turned_angle_rng", TURNED_ANGLE)
        return f"{function}({draw}, {lower or _NO_LOW}, {upper or _NO_HIGH})"

    def unbounded_draw(self, outcome: str = "") -> str:
        """As `draw`, but a count may be too large for Stan's integers."""
        if self.law.is_own or not self.law.known.rate:
            return self.draw(outcome)
        name = self.out.function("large_poisson_rng", LARGE_POISSON)
        return f"{name}({self.filled(self.law.known.rate)})"

    def mean(self, outcome: str = "") -> str:
        if not self.law.is_truncated:
            return self.filled(self.law.known.mean, outcome)
        if self.law.family != "normal" or self.law.is_own:
            return ""
        edges = [
            f"exp({self.function('lpdf', bound)} - {self.log_mass()})" if bound else "0"
            for bound in (self.lower, self.upper)
        ]
        return "{} + square({}) * ({} - {})".format(*self.arguments, *edges)

    def exact_truncated_draw(self) -> str:
        """Or "", for a distribution that has to be drawn again and again."""
        if self.law.is_own or self.law.family not in ("normal", "lognormal"):
            return ""
        ends = [(self.lower, _NO_LOW), (self.upper, _NO_HIGH)]
        form = "{}" if self.law.family == "normal" else "log(fmax({}, 0))"
        bounds = [form.format(bound) if bound else none for bound, none in ends]
        function = self.out.function("truncated_normal_rng", TRUNCATED_NORMAL)
        draw = f"{function}({', '.join([*self.arguments, *bounds])})"
        return draw if self.law.family == "normal" else f"exp({draw})"


def hold_law(out: Lines, law: Law, is_for_one: bool) -> Callable[[Sequence[str]], OneLaw]:
    """Computes its arguments and bounds. The result takes the counters of one observation."""
    arguments, kind = hold_arguments(out, law, is_for_one), "int" if law.is_discrete else "real"
    bounds = {"least_value": law.lower, "most_value": law.upper}
    ends = [hold(out, node, name, kind) if node else None for name, node in bounds.items()]

    def at(counters: Sequence[str]) -> OneLaw:
        lower, upper = (each.at(counters) if each else None for each in ends)
        return OneLaw(out, law, [each.at(counters) for each in arguments], lower, upper)

    return at


def write_redraws(
    out: Lines, draw: str, lows: Sequence[str | None], highs: Sequence[str | None]
) -> str:
    """Draws until a value lies within all the bounds. Returns the variable that holds it."""
    value, tries = out.name("drawn"), out.name("tries")
    outside = [f"{value} < {each}" for each in lows if each]
    outside += [f"{value} > {each}" for each in highs if each]
    out.add(f"real {value} = {draw};", f"int {tries} = 1;")
    with out.block(f"while ({' || '.join(outside)})"):
        out.add(
            f'if ({tries} == {MOST_REDRAWS}) reject("Almost no draws fall within the bounds.");',
            f"{value} = {draw};",
            f"{tries} += 1;",
        )
    return value


def term_text(out: Lines, statement: Statement, swap: Swap) -> str:
    """All that a statement about a single value adds to the log density, constants included."""
    parts = [with_constants(swapped(each, swap)) for each in statement.expressions]
    if statement.kind == "target":
        is_one = is_scalar(out.graph, statement.expressions[0])
        return written(parts[0]) if is_one else f"sum({written(parts[0])})"
    lower, upper = truncation_of(statement)
    density = density_name(out.graph, statement.value)
    law = Law(statement.value, (), density, lower=lower, upper=upper)
    low, high = (atom(swapped(each, swap)) if each else None for each in (lower, upper))
    return OneLaw(out, law, [*map(written, parts[1:])], low, high).log_density(atom(parts[0]))
