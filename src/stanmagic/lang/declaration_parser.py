"""Reads types, declarations and function signatures, in both old and current array syntax."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from stanmagic.errors import CompileError
from stanmagic.lang.expression_parser import ADDITION, MAX_NESTING, ExpressionParser, ParseFailure
from stanmagic.lang.expressions import Expression
from stanmagic.lang.spans import Span
from stanmagic.lang.statements import Declare, FunctionDefinition, StanType
from stanmagic.lang.tokens import Token, quote

_SCALARS = {"int", "real", "complex", "void"}
_VECTORS = {
    *("vector", "row_vector", "complex_vector", "complex_row_vector"),
    *("simplex", "unit_vector", "ordered", "positive_ordered", "sum_to_zero_vector"),
}
_SQUARE = {"cov_matrix", "corr_matrix", "cholesky_factor_corr", "cholesky_factor_cov"}
_MATRICES = {
    *("matrix", "complex_matrix", "sum_to_zero_matrix"),
    *("row_stochastic_matrix", "column_stochastic_matrix", *_SQUARE),
}
_TYPE_WORDS = _SCALARS | _VECTORS | _MATRICES | {"array", "tuple"}
_CONSTRAINTS = ("lower", "upper", "offset", "multiplier")


class OldArray(NamedTuple):
    """Where the parts of an old-style array lie among the tokens."""

    element: range  # The type of one element.
    brackets: range  # Empty for the `b` of `real a[N], b;`, which must not become an array too.
    comma: int | None = None  # The comma before the name, if it is not the first declared.


class DeclarationParser(ExpressionParser):
    def __init__(self, tokens: Sequence[Token]) -> None:
        super().__init__(tokens)
        self.old_arrays: list[OldArray] = []

    def at_type(self) -> bool:
        """Return whether a type comes next. In an old program, `array[1]` may index a variable."""
        if self.next not in _TYPE_WORDS:
            return False
        after = self.position + 1
        if self.token(after).text == "<":
            return self.token(after + 1).text in _CONSTRAINTS
        if self.token(after).text in ("[", "("):
            after = self.after_brackets(after)
        return self.token(after).kind == "name"

    def at_function(self) -> bool:
        """Return whether the type that comes next is followed by a name and a parenthesis."""
        after = self.position
        if self.next == "array":
            after = self.after_brackets(after + 1)
        after += 1
        if self.token(after).text in ("[", "("):
            after = self.after_brackets(after)
        return self.token(after).kind == "name" and self.token(after + 1).text == "("

    def variables(self) -> list[Declare]:
        """Read a declaration up to its semicolon, as one statement for each variable."""
        start = self.position
        shared = self._sized_type()
        element = range(start, self.position)
        declared: list[Declare] = []
        in_old_style = False
        while not declared or self.accept(","):
            head = self.position
            name = self.take("name")
            stan_type = shared
            if not shared.array_sizes and self.accept("["):
                stan_type = replace(shared, array_sizes=self.listed(self._size, "]"))
                in_old_style = True
            if in_old_style:
                brackets = range(head + 1, self.position)
                self.old_arrays.append(OldArray(element, brackets, head - 1 if declared else None))
            initial = (self.expression(),) if self.accept("=") or self.accept_arrow() else ()
            text = f"{quote(self.tokens, start, element.stop)} {name}"
            span = Span(start, self.position, head)
            location = self.tokens[head if declared else start].location
            declared.append(Declare(location, name, initial, text=text, span=span, type=stan_type))
        return declared

    def at_arrow(self, position: int) -> bool:
        less, minus = self.token(position), self.token(position + 1)
        return less.text == "<" and minus.text == "-" and not minus.gap

    def accept_arrow(self) -> bool:
        is_arrow = self.at_arrow(self.position)
        self.position += 2 if is_arrow else 0
        return is_arrow

    def signature(self) -> FunctionDefinition:
        """Read a function up to its body."""
        start = self.position
        result = self._argument()
        self.expect("(")
        arguments = () if self.accept(")") else self.listed(self._argument, ")")
        text = quote(self.tokens, start, self.position)
        return FunctionDefinition(
            result.location,
            result.value,
            text=text,
            span=result.span,
            returns=result.type,
            arguments=arguments,
        )

    def _argument(self) -> Declare:
        start = self.position
        self.accept("data")
        unsized = self._unsized_type()
        head = self.position
        name = self.take("name")
        text = quote(self.tokens, start, self.position)
        location, span = self.tokens[start].location, Span(start, self.position, head)
        return Declare(location, name, type=unsized, text=text, span=span)

    def _unsized_type(self) -> StanType:
        self.descend()
        axes = self._unsized_axes() if self.accept("array") else ()
        start = self.position
        base = self.take("name")
        members = self._members(sized=False) if base == "tuple" else ()
        element = range(start, self.position)
        if not axes and self.next == "[":
            axes = self._unsized_axes()
            self.old_arrays.append(OldArray(element, range(element.stop, self.position)))
        self.nesting -= 1
        return StanType(base, axes, members=members)

    def _unsized_axes(self) -> tuple[Expression, ...]:
        self.expect("[")
        return self.listed(self.omitted, "]")

    def _members(self, sized: bool) -> tuple[StanType, ...]:
        self.expect("(")
        members = []
        while not self.accept(")"):
            members.append(self._sized_type() if sized else self._unsized_type())
            self.accept(",")
        return tuple(members)

    def _sized_type(self) -> StanType:
        self.descend()
        array_sizes = self._sizes() if self.accept("array") else ()
        base = self.take("name")
        if base not in _TYPE_WORDS:
            raise ParseFailure
        members = self._members(sized=True) if base == "tuple" else ()
        limits = dict(self.listed(self._constraint, ">")) if self.accept("<") else {}
        sizes = self._sizes() if base in _VECTORS or base in _MATRICES else ()
        if base in _SQUARE and len(sizes) == 1:
            sizes *= 2
        lower, upper, offset, multiplier = map(limits.get, _CONSTRAINTS)
        self.nesting -= 1
        return StanType(base, array_sizes, sizes, lower, upper, members, offset, multiplier)

    def _sizes(self) -> tuple[Expression, ...]:
        self.expect("[")
        return self.listed(self._size, "]")

    def _size(self) -> Expression:
        return _shallow(self.expression())

    def _constraint(self) -> tuple[str, Expression]:
        word = self.take("name")
        self.expect("=")
        return word, _shallow(self.expression(ADDITION))


def _shallow(expression: Expression) -> Expression:
    """Return a size or bound, or refuse one too deep for binding to evaluate by recursion."""
    level = [expression]
    for _ in range(MAX_NESTING):
        level = [part for node in level for part in node.parts]
        if not level:
            return expression
    raise CompileError.at(
        expression.location,
        "this size or bound chains more than the limit of "
        f"{MAX_NESTING} operations. Compute it in a variable of its own.",
    )
