"""The non-centred form of a hierarchical prior, in the user's own names.

`theta ~ normal(mu, tau)` becomes `theta = mu + tau * theta_raw` and `theta_raw ~ std_normal()`.
That is a change of variables whose Jacobian is just what the two densities differ by, so long as
the scale is positive, no element has the statement twice, and each depends only on earlier ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stanmagic.analysis import flow
from stanmagic.analysis.densities import DistributionCall
from stanmagic.analysis.factors import Prior
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.positive import is_cholesky_factor, is_positive
from stanmagic.analysis.whole_variables import (
    BEFORE_THE_MODEL,
    always_runs,
    inlined,
    plain_parameter,
    unflattened,
    whole_variable,
)
from stanmagic.lang import Expression, StanType, Statement, walk
from stanmagic.lang.edits import Edits
from stanmagic.lang.expressions import (
    ONE,
    Binary,
    Call,
    Index,
    IntLiteral,
    Name,
    Omitted,
    Operation,
    Range,
    binary,
    call,
    indexed,
    literal_value,
    number,
    split_indexes,
)
from stanmagic.lang.printing import to_stan
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.spans import Span
from stanmagic.lang.statements import Declare, Tilde
from stanmagic.lang.type_inference import INT, REAL, Type
from stanmagic.transforms.rewrites import editing
from stanmagic.transforms.rewrites.editing import Rewrite

_VECTOR, _VECTORS = Type("vector"), Type("vector", 1)
_CONVERSIONS = {_VECTOR: "to_vector", Type("row_vector"): "to_row_vector"}


@dataclass(frozen=True)
class _CountedLoop:
    counter: str
    low: Expression
    high: Expression

    def __str__(self) -> str:
        span = to_stan(Range(parts=(self.low, self.high)))
        return f"for ({as_typed(self.counter)} in {span}) "


@dataclass(frozen=True)
class _LocationScale:
    """The equation `subject = location + scale * raw`, inside some loops."""

    loops: tuple[_CountedLoop, ...]
    subject: Expression
    location: Expression
    scale: Expression


def noncentred(graph: Graph, prior: Prior) -> Rewrite | None:
    """Return the non-centred form of a prior, or None unless it is surely the same model."""
    try:
        return _NonCentring(graph, prior).rewrite()
    except NotUnderstood:
        return None


def _require(condition: object) -> None:
    if not condition:
        raise NotUnderstood


class _NonCentring:
    def __init__(self, graph: Graph, prior: Prior) -> None:
        stated, subject = prior.distribution, prior.subject
        if (
            not stated
            or not subject
            or stated.is_user_defined
            or stated.is_truncated
            or stated.traits.scale is None
        ):
            raise NotUnderstood
        self._name = min(flow.containers(subject), default="")
        declared = plain_parameter(graph, self._name)
        if declared is None or editing.is_in_a_declaration(graph, self._name):
            raise NotUnderstood
        _require(always_runs(graph, prior.around))
        _require(all(len(outer.expressions) == 2 for outer in prior.around))
        self._graph, self._prior, self._subject, self._declared = graph, prior, subject, declared
        self._distribution: DistributionCall = stated
        self._at: int = stated.traits.scale
        self._raw = graph.unused_name(f"{self._name}_raw")
        self._counter = graph.unused_name("j")

    def rewrite(self) -> Rewrite:
        name, raw, shift = self._name, self._raw, self._shift()
        lower = self._declared.lower
        is_whole = whole_variable(self._graph, self._subject, self._prior.around) == name
        _require(self._declared.upper is None and (lower is None or literal_value(lower) == 0))
        free = replace(self._declared, offset=None, multiplier=None)
        if self._distribution.family == "lognormal":
            _require(is_whole)
            raw_type = replace(free, lower=None)
        else:  # A bound at the location is one at 0 for the raw twin.
            _require(
                lower is None
                or (literal_value(shift.location) == 0 and not self._distribution.traits.rank)
            )
            raw_type = free
        definition = self._definition(shift, free, is_whole)
        declaration = editing.declaration_text(raw_type, raw)
        edits = Edits(self._graph.program.tokens)
        editing.replace_declaration(
            edits, self._graph.statements("parameters"), name, declaration, after=name
        )
        self._insert(edits, definition, shift)
        line = self._prior.statement.location.line
        lines = [
            "parameters {",
            f"  {declaration}  // in place of {name}",
            "}",
            "transformed parameters {",
            *(f"  {line}" for line in definition),
            "}",
            "model {",
            f"  {self._standardise(edits)}  // on line {line}",
            "}",
        ]
        words = f"writes {name} in the non-centred form"
        return Rewrite(name, words, "\n".join(lines), edits.whole_text())

    def _shift(self) -> _LocationScale:
        graph, around = self._graph, self._prior.around
        loops = tuple(_CountedLoop(outer.value, *outer.expressions) for outer in around)
        visible = graph.declared(*BEFORE_THE_MODEL, "transformed parameters")
        visible |= {loop.counter for loop in loops}
        arguments = self._distribution.arguments[self._at - 1 : self._at + 1]
        location, scale = (inlined(graph, argument, visible) for argument in arguments)
        if location is None or scale is None:
            raise NotUnderstood
        if self._distribution.family == "multi_normal":
            scale = call("cholesky_decompose", scale)
        _require(
            (is_cholesky_factor if self._distribution.traits.rank else is_positive)(graph, scale)
        )
        shift = _LocationScale(loops, unflattened(self._subject), location, scale)
        if self._is_slice(shift.subject):
            shift = self._slices_as_loop(shift)
        root, indexes = split_indexes(shift.subject)
        counters = sorted(index.value if isinstance(index, Name) else "" for index in indexes)
        _require(
            isinstance(root, Name) and counters == sorted(loop.counter for loop in shift.loops)
        )
        self._require_earlier(shift, indexes)
        return shift

    def _is_slice(self, node: Expression) -> bool:
        is_own = isinstance(node, Index) and node.parts[0] == Name(self._name)
        return is_own and [type(index) for index in node.parts[1:]] == [Range]

    def _slices_as_loop(self, shift: _LocationScale) -> _LocationScale:
        """Return `x[2:T] ~ normal(x[1:(T - 1)], s)` as a loop over its elements."""

        def start(node: Expression) -> int:
            low = node.parts[1].parts[0]
            _require(isinstance(low, Omitted | IntLiteral))
            return int(low.value or 1)

        def element(node: Expression) -> Expression | None:
            if not self._is_slice(node):
                return None
            lag = number(str(start(shift.subject) - start(node)))
            return indexed(node.parts[0], binary(counter, "-", lag))

        counter, high = Name(self._counter), shift.subject.parts[1].parts[1]
        _require(not shift.loops and len(self._declared.shape) == 1)
        for root in (shift.location, shift.scale):  # Only what works on each element by itself.
            plain = root.substitute(lambda node: ONE if self._is_slice(node) else None)
            for node in plain.walk() if plain != root else ():
                is_arithmetic = isinstance(node, Operation) and node.value in "+-*/"
                _require(is_arithmetic or not node.parts)
            _require(self._graph.type_of(plain) in (INT, REAL))
        high = self._declared.shape[0] if isinstance(high, Omitted) else high
        loop = _CountedLoop(self._counter, number(str(start(shift.subject))), high)
        location, scale = (node.substitute(element) for node in (shift.location, shift.scale))
        return _LocationScale((loop,), indexed(Name(self._name), counter), location, scale)

    def _require_earlier(self, shift: _LocationScale, indexes: Sequence[Expression]) -> None:
        """Raise unless the variable is in its own distribution only as in `x[t - 1]`."""

        def is_lag(node: Expression) -> bool:
            if (
                not isinstance(node, Index)
                or node.parts[0] != Name(self._name)
                or len(indexes) != 1
            ):
                return False
            at = node.parts[1]
            is_back = isinstance(at, Binary) and at.value == "-" and at.parts[0] == indexes[0]
            return len(node.parts) == 2 and is_back and (literal_value(at.parts[1]) or 0) > 0

        steps = self._graph.steps("transformed parameters", "model")
        affected = flow.downstream([self._name], steps)
        for root in (shift.location, shift.scale):
            _require(not root.substitute(lambda n: ONE if is_lag(n) else None).names() & affected)

    def _definition(self, shift: _LocationScale, declared: StanType, is_whole: bool) -> list[str]:
        start = editing.declaration_text(declared, self._name)
        loops, subject, value = self._assignment(shift)
        if not loops:
            return [f"{start[:-1]} = {to_stan(value)};"]
        start = start if is_whole else f"{start[:-1]} = {self._raw};"
        return [start, f"{''.join(map(str, loops))}{to_stan(subject)} = {to_stan(value)};"]

    def _assignment(
        self, shift: _LocationScale
    ) -> tuple[Sequence[_CountedLoop], Expression, Expression]:
        loops, subject, location, scale = shift.loops, shift.subject, shift.location, shift.scale
        types = [self._graph.type_of(node) for node in (subject, location, scale)]
        if any(loop.counter == self._counter for loop in loops):
            types = [REAL] * 3
        node_type, are_single = types[0], [node_type in (INT, REAL) for node_type in types[1:]]
        noise, times = self._with_raw(subject), "*"
        if self._distribution.traits.rank:
            _require(node_type in (_VECTOR, _VECTORS) and types[1] in (_VECTOR, node_type))
            if node_type == _VECTORS:
                _require(not loops)
                counter = Name(self._counter)
                loops = (_CountedLoop(self._counter, ONE, self._declared.shape[0]),)
                location = indexed(location, counter) if types[1] == node_type else location
                subject, noise = indexed(subject, counter), indexed(noise, counter)
        elif node_type == Type("matrix"):
            _require(all(are_single))
        elif node_type != REAL:
            _require(node_type and node_type.rank == 1 and None not in types)
            like = node_type if node_type in _CONVERSIONS else _VECTOR
            noise, location, scale = (
                node if kind in (INT, REAL, like) else call(_CONVERSIONS[like], node)
                for node, kind in zip((noise, location, scale), types, strict=True)
            )
            times = "*" if are_single[1] else ".*"
        else:
            _require(all(are_single))
        value: Expression = binary(scale, times, noise)
        value = value if literal_value(location) == 0 else binary(location, "+", value)
        value = call("exp", value) if self._distribution.family == "lognormal" else value
        return loops, subject, call("to_array_1d", value) if node_type == Type("real", 1) else value

    def _with_raw(self, root: Expression) -> Expression:
        return root.substitute(lambda node: Name(self._raw) if node == Name(self._name) else None)

    def _insert(self, edits: Edits, definition: Sequence[str], shift: _LocationScale) -> None:
        """Put the definition in transformed parameters, after what it needs and before its use."""
        blocks = {block.name: block.span for block in self._graph.program.blocks}
        if not (statements := self._graph.statements("transformed parameters")):
            _require("transformed parameters" not in blocks)
            gap = edits.separator(blocks["model"].start)
            inner = gap if gap == " " else f"{gap}  "
            block = f"{gap}transformed parameters {{{inner}{inner.join(definition)}{gap}}}"
            edits.append(blocks["parameters"].stop - 1, block)
            return
        needed = shift.location.names() | shift.scale.names()
        making = [statement for statement in statements if _made_by(statement) & needed]
        later = [s for s in statements if not making or s.span.start > making[-1].span.start]
        earlier = statements[: len(statements) - len(later)]
        _require(not any(self._name in _read_by(statement) for statement in earlier))
        gap = edits.separator(statements[0].span.start)
        before = later[0].span.start if later else blocks["transformed parameters"].stop - 1
        edits.append(before - 1, gap + gap.join(definition))

    def _standardise(self, edits: Edits) -> str:
        statement, stated = self._prior.statement, self._distribution
        subject = self._with_raw(self._subject)
        is_normal = "normal" in stated.family
        family = "std_normal" if is_normal else stated.family
        arguments = [] if is_normal else [*stated.arguments[: self._at - 1], number("0"), ONE]
        if self._graph.type_of(self._subject) == _VECTORS:
            _require(isinstance(statement, Tilde) and not self._prior.around)
            counter = Name(self._counter)
            loop = _CountedLoop(self._counter, ONE, self._declared.shape[0])
            text = f"{loop}{to_stan(indexed(subject, counter))} ~ std_normal()"
        elif isinstance(statement, Tilde):
            text = f"{to_stan(subject)} ~ {to_stan(call(family, *arguments))}"
        else:
            text = to_stan(call(f"{family}_lpdf", subject, *arguments))
        if isinstance(statement, Tilde):
            edits.replace_span(Span(statement.span.start, statement.span.stop), text)
            return f"{text};"
        # A density's normalising term would be left behind, and a weight would be misplaced.
        density = self._prior.value
        _require(isinstance(density, Call))
        edits.replace_span(density.span, text)
        return f"target += {text};"


def _made_by(statement: Statement) -> set[str]:
    declared = {inner.value for inner in walk([statement]) if isinstance(inner, Declare)}
    return declared | {step.target for step in flow.assignments([statement])}


def _read_by(statement: Statement) -> set[str]:
    inside = list(walk([statement]))
    nodes = [node for statement in inside for node in statement.expressions]
    nodes += [
        node
        for statement in inside
        if isinstance(statement, Declare)
        for node in statement.type.expressions()
    ]
    return {name for node in nodes for name in node.names()}
