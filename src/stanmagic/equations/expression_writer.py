"""Writes Stan's expressions as mathematics, whole or one element at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count

from stanmagic.analysis.densities import DistributionCall, distribution_call, is_density, is_tail
from stanmagic.analysis.graph import Graph
from stanmagic.equations import function_notation as usual
from stanmagic.equations import maths
from stanmagic.equations.distribution_notation import textbook_form, title
from stanmagic.equations.maths import (
    ATOM,
    COMMA,
    LOOSEST,
    POWER,
    PRODUCT,
    SUM,
    Maths,
    applied,
    bracketed,
    identifier,
    product,
    raised,
    sign,
)
from stanmagic.equations.single_assignment import split_offset
from stanmagic.equations.symbols import MathSymbol
from stanmagic.equations.value_shapes import (
    WHOLE_AXIS,
    At,
    NotAnEquation,
    RunningIndex,
    Subscript,
    ValueShapes,
)
from stanmagic.lang import expressions as ex
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import ONE, Expression, binary
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.type_inference import Type


@dataclass(frozen=True)
class Notation:
    """How a program's variables are written."""

    symbols: Mapping[str, MathSymbol]
    # The loops in each pass of which a variable has a new value. Their counters are its subscripts.
    passes: Mapping[str, Sequence[str]]
    # Words that stand for the numbers 1, 2, ... on a variable's last axis.
    element_labels: Mapping[str, Sequence[str]] = field(default_factory=dict)


class ExpressionWriter:
    """Writes the expressions of one equation, and remembers the indexes that it makes up."""

    def __init__(self, graph: Graph, notation: Notation, counters: Iterable[str] = ()) -> None:
        self._graph, self._notation, self.shapes = graph, notation, ValueShapes(graph)
        self.rank = self.shapes.rank
        self.families: list[str] = []  # Stan's distributions that were written.
        self.has_indexed_brackets = False  # Whether an element had to be written as (...)_i.
        self._depth = 0  # Of subscripts within subscripts.
        self._taken = {as_typed(name) for name, s in graph.symbols.items() if s.type or s.container}
        self._taken |= {notation.symbols[counter].stem for counter in counters}
        self._taken |= {symbol.label for symbol in notation.symbols.values()}
        self._taken |= {symbol.stem for symbol in notation.symbols.values() if symbol.is_column}

    def write(self, node: Expression, at: At = ()) -> Maths:
        if at and not self.rank(node):
            at = ()
        match node:
            case ex.Name(name) if name in self._notation.symbols:
                return self._variable(node, at)
            case ex.Name(name):  # A function that is passed to another.
                return identifier(name)
            case ex.Number(digits):
                return usual.literal(digits)
            case ex.Index():
                return self._element(node, at)
        if at:
            return self._one_element(node, at)
        match node:
            case ex.Operation():
                return self._operation(node, ())
            case ex.Call():
                return self._call(node, ())
            case ex.Transpose(parts=[operand]):
                return raised(self.write(operand).at_least(ATOM), sign(r"\top", "⊤"))
            case ex.Conditional(parts=[test, yes, no]):
                return maths.cases(self.write(yes), self.condition(test), self.write(no))
            case ex.RowLiteral() | ex.ArrayLiteral():
                return bracketed(COMMA.join(map(self.write, node.parts)), "[]")
        raise NotAnEquation

    def terms(self, node: Expression, at: At = ()) -> tuple[Maths, ...]:
        """Return the expression in pieces: a sum's terms, each after its sign."""
        if not (isinstance(node, ex.Binary) and node.value in ("+", "-")):
            return (self.write(node, at),)
        pieces: list[Maths] = []
        for is_negative, term in ex.signed_terms(node):
            signs = (maths.PLUS, maths.MINUS) if pieces else (Maths(), maths.NEGATIVE)
            pieces.append(signs[is_negative] + self.write(term, at).at_least(PRODUCT))
        return tuple(pieces)

    def condition(self, node: Expression, holds: bool = True) -> Maths:
        """Return that a condition is true, or that it is false."""
        match node:
            case ex.Prefix("!", [operand]):
                return self.condition(operand, not holds)
            case ex.Binary(operator, parts) if operator in usual.OPPOSITES:
                operator = operator if holds else usual.OPPOSITES[operator]
                if operator in usual.CONNECTIVES:
                    clauses = (self.condition(part, holds) for part in parts)
                    return bracketed(usual.CONNECTIVES[operator].join(clauses))
                return usual.COMPARISONS[operator].join(self.write(p).at_least(SUM) for p in parts)
        return self.condition(binary(node, "!=", ex.ZERO), holds)

    def new_index(self, node: Expression, axis: int = 0) -> RunningIndex:
        first, last = self.shapes.extent(node, axis)
        wanted = self._notation.symbols[last.value].stem if isinstance(last, ex.Name) else ""
        letters = chain([wanted.lower()] if wanted in ("J", "K", "T") else [], "ijklmnhuv")
        spare = (f"i{number}" for number in count(1))
        name = next(name for name in chain(letters, spare) if name not in self._taken)
        self._taken.add(name)
        letter = MathSymbol(name).written()
        return RunningIndex(Subscript(letter, 1 - first), maths.number(first), self.write(last))

    def distribution(self, stated: DistributionCall, at: At) -> tuple[Maths, Maths]:
        """Return a distribution's name and its arguments, for the observation that is `at`."""
        many = self.shapes.with_many(stated, None)
        arguments = COMMA.join(
            self.write(a, at if any(a is m for m in many) else ()) for a in stated.arguments
        )
        if stated.is_user_defined:
            return identifier(stated.family, "mathtt"), arguments
        self.families.append(stated.family)
        return identifier(title(stated.family)), arguments

    def _one_element(self, node: Expression, at: At) -> Maths:
        shapes = self.shapes
        if all(subscript.is_single for subscript in at):
            if len(at) == self.rank(node) and shapes.is_elementwise(node):
                write = self._call if isinstance(node, ex.Call) else self._operation
                return write(node, at)
            match node:
                case ex.Call("rep_vector" | "rep_row_vector", [value, _]) if shapes.is_stans(node):
                    return self.write(value)
                case ex.Binary("*", [left, right]) if shapes.type_of(node) == Type("vector") and (
                    shapes.type_of(left) == Type("matrix")
                ):
                    return product(self.write(left, at), self.write(right))
                case ex.Transpose(parts=[operand]) if len(at) == self.rank(node):
                    return self.write(operand, at[::-1])
        self.has_indexed_brackets = True
        below = [subscript.written for subscript in self._with_dots(node, at)]
        return maths.subscripted(bracketed(self.write(node)), below)

    def _with_dots(self, node: Expression, at: At) -> At:
        """Show that a matrix's row is meant, and not its column."""
        is_row = self.shapes.type_of(node).base == "matrix" and len(at) == self.rank(node) - 1
        return (*at, WHOLE_AXIS) if is_row else at

    def _variable(self, node: Expression, at: At) -> Maths:
        name, notation = node.value, self._notation
        at = self._with_dots(node, at)
        below = [subscript.written for subscript in at]
        is_one = len(at) == self.rank(node) and all(subscript.is_single for subscript in at)
        labels = notation.element_labels.get(name, ())
        if is_one and labels and not at[-1].base:
            below[-1] = maths.text(labels[at[-1].offset - 1])
        below = [*(notation.symbols[n].written() for n in notation.passes.get(name, ())), *below]
        symbol = notation.symbols[name]
        if self._depth and below:
            return symbol.written() + sign("[") + sign(",").join(below) + sign("]")
        return symbol.written(below, is_bold=not is_one)

    def _element(self, node: Expression, at: At) -> Maths:
        if not all(subscript.is_single for subscript in at):
            return self._one_element(node, at)
        (container, *indexes), rest = node.parts, list(at)
        self._depth += 1
        own = [self._subscript(i, rest.pop(0) if rest and self.rank(i) else None) for i in indexes]
        self._depth -= 1
        return self.write(container, (*own, *rest))

    def _subscript(self, index: Expression, place: Subscript | None) -> Subscript:
        """Return an index, or the one of its several values that is at `place`."""
        if isinstance(index, ex.Range):
            low, high = (None if isinstance(end, ex.Omitted) else end for end in index.parts)
            if place is None:
                ends = [self.write(e).at_least(PRODUCT) if e else Maths() for e in (low, high)]
                some = Subscript(sign("{:}", ":").join(ends), is_single=False)
                return some if low or high else WHOLE_AXIS
            start = self._subscript(low or ONE, None)
            base = sign("+").join(filter(None, [start.base, place.base]))
            return Subscript(base, start.offset + place.offset - 1)
        if self.rank(index):
            if place is None:
                return Subscript(self.write(index), is_single=False)
            return Subscript(self.write(index, (place,)).at_least(SUM))
        base_node, offset = split_offset(index)
        return Subscript(self.write(base_node).at_least(SUM) if base_node else Maths(), offset)

    def _operation(self, node: Expression, at: At) -> Maths:
        operator = node.value
        if operator in usual.OPPOSITES or operator == "!":  # As a number, it is 1 or 0.
            return applied(identifier("1", "mathbf"), self.condition(node))
        match node:
            case ex.Binary("*", [ex.Prefix("-", [first]), second]):
                return self.write(ex.Prefix("-", (binary(first, "*", second),)), at)
        parts = [self.write(part, at) for part in node.parts]
        if len(parts) == 1:
            negative = (maths.NEGATIVE + parts[0].at_least(PRODUCT)).binding(SUM)
            return parts[0] if operator == "+" else negative
        (left, right), ranks = parts, [0 if at else self.rank(part) for part in node.parts]
        if operator in ("+", "-"):
            between = maths.PLUS if operator == "+" else maths.MINUS
            return (left.at_least(SUM) + between + right.at_least(PRODUCT)).binding(SUM)
        if operator == "*" or (operator == ".*" and 0 in ranks):
            return product(left, right)
        if operator in ("/", "./", "%/%") and not ranks[1]:
            if self.shapes.type_of(node).is_integer:  # Stan drops the remainder.
                return applied(identifier("trunc", "operatorname"), maths.fraction(left, right))
            return maths.fraction(left, right)
        if operator in ("^", ".^") and not any(ranks):
            return raised(left.at_least(ATOM), right)
        if operator == ".*":
            factors = (part.at_least(POWER) for part in parts)
            return sign(r" \odot ", " ⊙ ").join(factors).binding(LOOSEST)
        if operator not in usual.OPERATOR_FUNCTIONS:
            raise NotAnEquation
        return applied(identifier(usual.OPERATOR_FUNCTIONS[operator], "operatorname"), left, right)

    def _call(self, node: Expression, at: At) -> Maths:
        name, function = node.value, identifier(node.value, "operatorname")
        if is_density(node) or is_tail(node):
            probability, index = self._probability(node)
            logged = (maths.LOG + probability).binding(PRODUCT)
            return index.summed(logged) if index else logged
        if name == "target" or name.endswith(("_rng", "_lp", "_jacobian")):
            raise NotAnEquation  # It has an effect, or a new value each time.
        if self.shapes.is_stans(node):
            if familiar := self._familiar(node, at):
                return familiar
            function = usual.FUNCTION_NAMES.get(name, function)
        return applied(function, *(self.write(part, at) for part in node.parts))

    def _familiar(self, node: Expression, at: At) -> Maths | None:
        """Return the call in the notation that mathematics has for it, if there is one."""
        name, parts = node.value, node.parts
        if name in usual.CONSTANTS and name not in self._taken:
            return usual.CONSTANTS[name]
        if built_in(name).flattens and at:
            return self.write(parts[0], at)
        if name == "sum" and self.rank(parts[0]) == 1:
            index = self.new_index(parts[0])
            return index.summed(self.write(parts[0], (index.subscript,)).at_least(PRODUCT))
        if name == "log_mix" and len(parts) == 3:
            weights = self.write(parts[0]), self.write(binary(ONE, "-", parts[0]))
            shares = map(product, weights, map(self._exponential, parts[1:]))
            return applied(usual.LOGARITHM, maths.PLUS.join(shares))
        if name == "pow" and (at or not self.rank(node)):
            base, exponent = (self.write(part, at) for part in parts)
            return raised(base.at_least(ATOM), exponent)
        is_of_one = len(parts) == 1 and (at or self._graph.is_scalar(node))
        if is_of_one and name in usual.OF_ONE_NUMBER and name not in self._taken:
            return usual.OF_ONE_NUMBER[name](self.write(parts[0], at))
        return None

    def _exponential(self, node: Expression) -> Maths:
        if is_density(node) or is_tail(node):
            probability, index = self._probability(node)
            if not index:
                return probability
        return applied(usual.EXPONENTIAL, self.write(node))

    def _probability(self, node: Expression) -> tuple[Maths, RunningIndex | None]:
        """Return a density or a tail for one observation, and the index over all if they vary."""
        stated, value = textbook_form(distribution_call(self._graph, node)), node.parts[0]
        many = self.shapes.with_many(stated, value)
        index = self.new_index(many[0]) if many else None
        at = (index.subscript,) if index else ()
        point = self.write(value, at if any(value is other for other in many) else ())
        if is_density(node):
            is_range = stated.family == "discrete_range" and not stated.is_user_defined
            if is_range and len(set(stated.arguments)) == 1 and not many:
                is_that = binary(value, "==", stated.arguments[0])
                return self._operation(is_that, ()), None
            name, arguments = self.distribution(stated, at)
            given = sign(r" \mid ", " | ").join(filter(None, [point, arguments]))
            return applied(name, given), index
        name, arguments = self.distribution(stated, at)
        side = maths.AT_MOST if node.value.endswith("_lcdf") else maths.ABOVE
        return applied(sign(r"\Pr", "Pr"), applied(name, arguments) + side + point), index
