"""Writes one statement as equations, or raises NotAnEquation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from stanmagic.analysis import flow
from stanmagic.analysis.densities import (
    DistributionCall,
    distribution_call,
    is_density,
    is_tail,
    tilde_as_call,
)
from stanmagic.analysis.graph import Graph
from stanmagic.equations import maths
from stanmagic.equations.declared_limits import is_positive_half, limits_of
from stanmagic.equations.distribution_notation import textbook_form
from stanmagic.equations.equations_result import Equation
from stanmagic.equations.expression_writer import ExpressionWriter, Notation
from stanmagic.equations.maths import SIMILAR, Maths, applied, sign, text
from stanmagic.equations.single_assignment import Context, loops
from stanmagic.equations.statement_order import target_of
from stanmagic.equations.value_shapes import At, NotAnEquation, ValueShapes, index_range
from stanmagic.lang import Expression, Statement
from stanmagic.lang import expressions as ex
from stanmagic.lang.distributions import DISTRIBUTIONS, density_name
from stanmagic.lang.statements import AddToTarget, Assign, Declare, EmptyStatement, For, Tilde

_GAINS = sign(r" \mathrel{+}= ", " += ")
_DEEPEST = 80  # Of an expression's tree.
Kind = Literal["definition", "observed", "prior", "level", "term"]


@dataclass(frozen=True)
class EquationLine:
    kind: Kind
    equation: Equation
    families: tuple[str, ...]  # Stan's distributions in it.
    is_half: bool = False
    is_cut_by_bounds: bool = False


def summands(graph: Graph, statement: Statement) -> Iterator[Expression]:
    """Yield what a statement adds to the log density, with each density on its own."""
    if isinstance(statement, Tilde):
        yield tilde_as_call(graph, statement)
    elif isinstance(statement, AddToTarget):
        yield from terms_of(graph, statement.expressions[0])


def terms_of(graph: Graph, whole: Expression) -> list[Expression]:
    """Return the terms of a sum that has a density among them, or else the sum as it is."""
    terms = list(ex.signed_terms(whole)) if graph.is_scalar(whole) else []
    if not any(is_density(term) and not is_negative for is_negative, term in terms):
        return [whole]
    return [ex.Prefix("-", (term,)) if is_negative else term for is_negative, term in terms]


def subject_of(graph: Graph, density: Expression) -> Expression:
    """Return what a density is of: z, for `to_vector(z) ~ normal(0, 1)`."""
    match density.parts[0]:
        case ex.Call("to_vector", [inner]) if all(map(graph.is_scalar, density.parts[1:])):
            stated = distribution_call(graph, density)
            if stated.traits.is_univariate and not stated.is_user_defined:
                return density.parts[0] if graph.functions("to_vector") else inner
    return density.parts[0]


@dataclass(frozen=True)
class StatementWriter:
    graph: Graph
    notation: Notation
    unknowns: frozenset[str]  # The parameters, and all that is computed from them.
    with_one_prior: frozenset[str]  # The parameters of which no element has two distributions.
    statement: Statement
    context: Context

    def lines(self) -> list[EquationLine]:
        statement = self.statement
        roots = [*statement.all_expressions(), *flow.guards(_around(self.context))]
        if any(root.fold(lambda _, parts: 1 + max(parts, default=0)) > _DEEPEST for root in roots):
            raise NotAnEquation
        if isinstance(statement, Tilde | AddToTarget):
            return [self._added(term) for term in summands(self.graph, statement)]
        if isinstance(statement, Assign) and statement.value != "=":
            raise NotAnEquation
        if target := target_of(statement, self.context):
            return [self._definition(target.left, statement.expressions[-1])]
        if isinstance(statement, Declare | EmptyStatement):
            return []
        raise NotAnEquation

    def _writer(self) -> ExpressionWriter:
        counters = (loop.value for loop in loops(self.context))
        return ExpressionWriter(self.graph, self.notation, counters)

    def _definition(self, left: Expression, value: Expression) -> EquationLine:
        symbol = self.graph.symbols.get(ex.indexed_variable(left))
        if symbol is None or symbol.type is None:
            raise NotAnEquation
        if isinstance(value, ex.Call) and value.value.endswith("_rng"):
            return self._drawn(left, value)
        writer, ranges = self._writer(), []
        at: At = ()
        if writer.rank(left) == 1:
            index = writer.new_index(left)
            writer.write(value, (index.subscript,))
            if not writer.has_indexed_brackets:
                at, ranges = (index.subscript,), [index.range]
        right = writer.terms(value, at)
        conditions = (*_conditions(writer, self.context), *ranges)
        if symbol.block == "transformed parameters":  # A breach rejects the draw.
            conditions += tuple(limits_of(writer, symbol.type, left, at))
        equation = Equation(self.statement, writer.write(left, at), maths.EQUALS, right, conditions)
        return EquationLine("definition", equation, tuple(writer.families))

    def _drawn(self, left: Expression, value: Expression) -> EquationLine:
        known = DISTRIBUTIONS.get(value.value.removesuffix("_rng"))
        if not known or known.other_draw is not None or self.graph.functions(value.value):
            raise NotAnEquation
        if known.name == "von_mises" or len(value.parts) != len(known.parameters):
            raise NotAnEquation
        stated = DistributionCall(known.name, value.parts, density_name(known.name))
        return replace(self._distributed(left, stated), kind="definition")

    def _added(self, term: Expression) -> EquationLine:
        is_observed = (is_density(term) or is_tail(term)) and not (
            term.parts[0].names() & self.unknowns
        )
        if is_tail(term) and is_observed and term.parts[0].names():
            return self._censored(term)
        if is_density(term):
            stated, subject = distribution_call(self.graph, term), subject_of(self.graph, term)
            if isinstance(self.statement, Tilde):
                lower, upper = self.statement.bounds
                stated = replace(stated, lower=lower, upper=upper)
            if is_observed and not is_repeated(self.graph, term):
                return self._distributed(subject, stated)
            if ex.indexed_variable(subject) in self.with_one_prior:
                line = self._distributed(subject, stated, is_parameter=True)
                is_level = ex.names_in(stated.expressions) & self.unknowns
                return replace(line, kind="level" if is_level else "prior")
            if stated.is_truncated:
                raise NotAnEquation
        writer = self._writer()
        if writer.rank(term) > 1:
            raise NotAnEquation
        right = writer.terms(ex.call("sum", term) if writer.rank(term) else term)
        conditions = _conditions(writer, self.context)
        equation = Equation(self.statement, text("log density"), _GAINS, right, conditions)
        return EquationLine("term", equation, tuple(writer.families))

    def _censored(self, tail: Expression) -> EquationLine:
        writer, point = self._writer(), tail.parts[0]
        stated = textbook_form(distribution_call(self.graph, tail))
        many = writer.shapes.with_many(stated, point)
        indexes = [writer.new_index(node) for node in many[:1]]
        at = tuple(index.subscript for index in indexes)
        right = (applied(*writer.distribution(stated, at)),)
        side = maths.AT_MOST if tail.value.endswith("_lcdf") else maths.ABOVE
        limit = writer.write(point, at if many and many[0] is point else ())
        known, ranges = text("known to be") + side + limit, (index.range for index in indexes)
        conditions = (known, *_conditions(writer, self.context), *ranges)
        equation = Equation(self.statement, text("a censored value"), SIMILAR, right, conditions)
        return EquationLine("observed", equation, tuple(writer.families))

    def _distributed(
        self, subject: Expression, stated: DistributionCall, is_parameter: bool = False
    ) -> EquationLine:
        writer, stated = self._writer(), textbook_form(stated)
        if stated.traits.is_univariate and not stated.is_user_defined:
            axes = writer.rank(subject)
        else:
            axes = int(any(node is subject for node in writer.shapes.with_many(stated, subject)))
        indexes = [writer.new_index(subject, axis) for axis in range(axes)]
        at = tuple(index.subscript for index in indexes)
        name, arguments = writer.distribution(stated, at)
        limits, is_half = [], False
        if is_parameter and (declared := self.graph.symbols[ex.indexed_variable(subject)].type):
            if is_half := is_positive_half(declared, stated):
                name = maths.raised(name, sign("+"))
            else:
                limits = limits_of(writer, declared, subject, at, stated)
        right = [applied(name, arguments)]
        if stated.is_truncated:
            low = writer.write(stated.lower, at) if stated.lower else maths.MINUS_INFINITY
            high = writer.write(stated.upper, at) if stated.upper else maths.INFINITY
            right.append(text(" truncated to ") + maths.bracketed(low + maths.COMMA + high, "[]"))
        conditions = (*_conditions(writer, self.context), *(i.range for i in indexes), *limits)
        left = writer.write(subject, at)
        equation = Equation(self.statement, left, SIMILAR, tuple(right), conditions)
        is_cut = bool(limits and ex.names_in(stated.expressions) & self.unknowns)
        return EquationLine("observed", equation, tuple(writer.families), is_half, is_cut)


def is_repeated(graph: Graph, density: Expression) -> bool:
    """Return whether one value is given a density for each of many arguments."""
    stated, value = textbook_form(distribution_call(graph, density)), density.parts[0]
    many = ValueShapes(graph).with_many(stated, value)
    return bool(many) and many[0] is not value


def _around(context: Context) -> list[Statement]:
    return [outer if isinstance(outer, For) else outer.statement for outer in context]


def _conditions(writer: ExpressionWriter, context: Context) -> tuple[Maths, ...]:
    conditions = []
    for outer in context:
        if isinstance(outer, For):
            ends = map(writer.write, outer.expressions)
            conditions.append(index_range(writer.write(ex.Name(outer.value)), *ends))
            continue
        failed = outer.statement.expressions[: outer.number]
        passed = outer.statement.expressions[outer.number : outer.number + 1]
        needed = (test for test in failed if not any(_rules_out(own, test) for own in passed))
        clauses = [*(writer.condition(t, False) for t in needed), *map(writer.condition, passed)]
        conditions.append(text("if ") + text(" and ").join(clauses))
    return tuple(conditions)


def _rules_out(first: Expression, second: Expression) -> bool:
    """Return whether they are such as `c == 1` and `c == 0`."""
    match first, second:
        case ex.Binary("==", [one, a]), ex.Binary("==", [other, b]) if one == other:
            numbers = {ex.literal_value(a), ex.literal_value(b)}
            return len(numbers - {None}) == 2
    return False
