"""The syntax tree of a program: declared types, and a class for each form of statement."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, get_args

from stanmagic.lang.expressions import Expression, Omitted
from stanmagic.lang.spans import Span
from stanmagic.location import Location

BlockName = Literal[
    "functions",
    "data",
    "transformed data",
    "parameters",
    "transformed parameters",
    "model",
    "generated quantities",
]
BLOCK_NAMES: tuple[BlockName, ...] = get_args(BlockName)
PLAIN_TYPES = ("real", "vector", "row_vector", "matrix")  # Real, and constrained only by bounds.


@dataclass(frozen=True)
class StanType:
    """A declared type. `array[N] vector<lower=0>[K]` has array_sizes (N,) and sizes (K,)."""

    base: str  # The keyword: "int", "real", "vector", "simplex", "cov_matrix", "tuple", ...
    array_sizes: tuple[Expression, ...] = ()
    sizes: tuple[Expression, ...] = ()  # One for each axis: cov_matrix[K] has (K, K).
    lower: Expression | None = None
    upper: Expression | None = None
    members: tuple[StanType, ...] = ()  # Of a tuple.
    offset: Expression | None = None
    multiplier: Expression | None = None

    @property
    def shape(self) -> tuple[Expression, ...]:
        return self.array_sizes + self.sizes

    @property
    def scalar(self) -> str:
        """The type of one element: "int", "real", "complex" or "tuple"."""
        if self.base in ("int", "tuple"):
            return self.base
        return "complex" if self.base.startswith("complex") else "real"

    def expressions(self) -> Iterator[Expression]:
        """Yield every size, bound, offset and multiplier, those of a tuple's members too."""
        yield from self.shape
        yield from filter(None, (self.lower, self.upper, self.offset, self.multiplier))
        for member in self.members:
            yield from member.expressions()


@dataclass(frozen=True)
class Declaration:
    """A variable declared at the top level of a block."""

    name: str
    type: StanType
    block: BlockName
    location: Location
    text: str = ""  # For messages: "array[N] int<lower=1, upper=J> county".
    former_name: str | None = None  # What the user called it, if Stan has since reserved that word.


@dataclass(frozen=True)
class Statement:
    """One statement. Each subclass says what its `value`, `expressions` and `body` are."""

    location: Location
    value: str = ""
    expressions: tuple[Expression, ...] = ()
    body: tuple[Statement, ...] = ()
    text: str = field(default="", compare=False)  # For messages; it leaves out the body.
    span: Span = field(default=Span(), compare=False)

    def all_expressions(self) -> tuple[Expression, ...]:
        """Return `expressions`, with a declaration's sizes and bounds or a `~`'s truncation."""
        return self.expressions


@dataclass(frozen=True, kw_only=True)
class Declare(Statement):
    """The declaration of the variable `value`, with any initial value in `expressions`.

    `real a, b;` gives two of these.
    """

    type: StanType

    def all_expressions(self) -> tuple[Expression, ...]:
        return (*self.type.expressions(), *self.expressions)


class Assign(Statement):
    """`left = right`, with the operator in `value`. `jacobian += x` is one of these."""

    @property
    def left(self) -> Expression:
        return self.expressions[0]

    @property
    def right(self) -> Expression:
        return self.expressions[1]


class AddToTarget(Statement):
    """`target += x`, with x as the one expression."""


@dataclass(frozen=True, kw_only=True)
class Tilde(Statement):
    """`y ~ normal(mu, 1)`. `value` is the distribution; the outcome precedes its arguments."""

    truncation: tuple[Expression, ...] = ()  # What lies in `T[low, high]`.

    @property
    def bounds(self) -> tuple[Expression | None, Expression | None]:
        """The lower and upper ends of the truncation, with None for an end that is open."""
        low, high = self.truncation or (Omitted(), Omitted())
        return None if isinstance(low, Omitted) else low, None if isinstance(
            high, Omitted
        ) else high

    def all_expressions(self) -> tuple[Expression, ...]:
        return (*self.expressions, *self.truncation)


class CallStatement(Statement):
    """A call that stands alone, as the one expression. `print` and `reject` are calls too."""

    @property
    def function(self) -> str:
        return self.expressions[0].value


class Return(Statement):
    """`return`, with any value as the one expression."""


class If(Statement):
    """A chain of `if` and `else if`. `body` has a branch for each condition, then any `else`."""

    @property
    def has_else(self) -> bool:
        return len(self.body) > len(self.expressions)


class Loop(Statement):
    """A loop, whose `body` is the one statement that it repeats."""


class For(Loop):
    """A loop of the variable `value`. `expressions` are the range's two ends, or a container."""

    @property
    def container(self) -> Expression | None:
        """The `y` of `for (v in y)`, or None for a loop over a range."""
        return self.expressions[0] if len(self.expressions) == 1 else None


class While(Loop):
    """A loop with its condition as the one expression."""


class Jump(Statement):
    """`break` or `continue`."""


class Break(Jump):
    """`break`."""


class Continue(Jump):
    """`continue`."""


class Block(Statement):
    """Statements in braces. `value` is the name of a `profile`, if it is one."""


@dataclass(frozen=True, kw_only=True)
class ProgramBlock(Statement):
    """One of the program's blocks, such as `model`."""

    name: BlockName | None  # None holds a statement that lies outside every block.

    @property
    def inside(self) -> Span:
        """The tokens between the braces."""
        return Span(self.span.start + 2, self.span.stop - 1)


@dataclass(frozen=True, kw_only=True)
class FunctionDefinition(Statement):
    """The user's function `value`. `body` is its block, or empty if it is only declared."""

    returns: StanType
    arguments: tuple[Declare, ...]  # Their sizes are `Omitted`.


class EmptyStatement(Statement):
    """A semicolon alone."""


class Unread(Statement):
    """Text that was not understood. `body` has any block that was found in it."""


def walk(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Yield the statements and all those nested in them, in the order they are written."""
    for statement in statements:
        yield statement
        if statement.body:
            yield from walk(statement.body)


def walk_with_context(
    statements: Iterable[Statement], around: tuple[Statement, ...] = ()
) -> Iterator[tuple[Statement, tuple[Statement, ...]]]:
    """Yield what `walk` does, each with the loops and ifs that it is in, outermost first."""
    for statement in statements:
        yield statement, around
        if statement.body:
            inner = (*around, statement) if isinstance(statement, Loop | If) else around
            yield from walk_with_context(statement.body, inner)


def nodes_in(statements: Iterable[Statement]) -> Iterator[Expression]:
    """Yield every node of the `expressions` of these statements, and of those nested in them."""
    for statement in walk(statements):
        for root in statement.expressions:
            yield from root.walk()


def loops_in(around: Iterable[Statement]) -> list[Loop]:
    return [outer for outer in around if isinstance(outer, Loop)]


def ifs_in(around: Iterable[Statement]) -> list[If]:
    return [outer for outer in around if isinstance(outer, If)]
