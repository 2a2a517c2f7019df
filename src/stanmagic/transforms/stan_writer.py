"""The one writer of generated Stan. Each line remembers the user's statement that it came from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from stanmagic.analysis.graph import Graph
from stanmagic.analysis.places import loop_counter
from stanmagic.lang import BlockName, Expression, Location, Program, Statement
from stanmagic.lang.distributions import normalised_name
from stanmagic.lang.expressions import Call, Conditional, Name, Range, Substitution
from stanmagic.lang.printing import local_type, to_operand, to_stan
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import (
    BLOCK_NAMES,
    Assign,
    Block,
    Break,
    CallStatement,
    Declare,
    For,
    If,
    Jump,
    While,
)
from stanmagic.lang.tokens import Token, tokens_at


class _StanLine(NamedTuple):
    depth: int
    text: str
    location: Location
    declares: bool = False


class StanWriter:
    """The contents of one block of a generated program, and the functions that they need."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.location = graph.program.tokens[0].location  # Errors in new lines will point here.
        self._lines: list[_StanLine] = []
        self._depth = 0
        self._functions: dict[str, Sequence[str]] = {}
        self._names: dict[str, str] = {}

    def add(self, *lines: str) -> None:
        """Add statements. Use `declare` for declarations."""
        self._lines += [_StanLine(self._depth, line, self.location) for line in lines]

    def declare(self, *lines: str) -> None:
        """Add declarations, which make the braces around them necessary."""
        self._lines += [_StanLine(self._depth, line, self.location, True) for line in lines]

    @contextmanager
    def block(self, header: str | None = "", *, is_else: bool = False) -> Iterator[None]:
        """Put braces around what is added meanwhile. With None for a header, there are none.

        With `is_else`, the block continues the `if` that has just ended.
        """
        if header is None:
            yield
            return
        if is_else:
            self._lines.pop()
            header = f"}} else {header}".rstrip()
        start = len(self._lines)
        self.add(f"{header} {{".lstrip())
        self._depth += 1
        yield
        inside = self._lines[start + 1 :]
        has_variable = any(line.declares and line.depth == self._depth for line in inside)
        self._depth -= 1
        if header or has_variable:
            self.add("}")
        else:
            self._lines[start:] = [line._replace(depth=line.depth - 1) for line in inside]

    @contextmanager
    def each(self, sizes: Sequence[Expression], first: int = 0) -> Iterator[list[str]]:
        """Loop over these sizes, inside `first` loops that are already open. Yield the counters."""
        counters = [self.name("n" * (at + 1)) for at in range(first, first + len(sizes))]
        with self._nested(list(zip(counters, sizes, strict=True))):
            yield counters

    @contextmanager
    def _nested(self, loops: Sequence[tuple[str, Expression]]) -> Iterator[None]:
        if not loops:
            yield
            return
        counter, size = loops[0]
        high = to_operand(size) if isinstance(size, Conditional) else to_stan(size)
        with self.block(f"for ({counter} in 1:{high})"), self._nested(loops[1:]):
            yield

    def name(self, wanted: str) -> str:
        """Return a name that is not the user's, and is always the same for the same word."""
        if wanted not in self._names:
            name = self.graph.unused_name(wanted)
            while name in self._names.values():
                name = self.graph.unused_name(f"{name}_x")
            self._names[wanted] = name
        return self._names[wanted]

    def function(self, wanted: str, definition: Sequence[str]) -> str:
        """Add a function, and return its name. The first line has {name} in the name's place."""
        name = self.name(wanted)
        self._functions[name] = [definition[0].replace("{name}", name), *definition[1:]]
        return name

    def functions(self) -> "StanWriter":
        """Return the definitions of the functions that these lines need."""
        writer = StanWriter(self.graph)
        writer.add(*(line for lines in self._functions.values() for line in lines))
        return writer

    def tokens(self) -> list[Token]:
        return [token for line in self._lines for token in tokens_at(line.text, line.location)]

    def laid_out(self, indent: str) -> list[Token]:
        """Return the tokens with a line for each statement, to stand in a program that is shown."""
        tokens: list[Token] = []
        for line in self._lines:
            first, *rest = tokens_at(line.text, line.location)
            tokens += [first._replace(gap=f"\n{indent}{'  ' * line.depth}"), *rest]
        return tokens

    def before_users(self, block: BlockName) -> list[Token]:
        """Return the tokens of these lines, followed by those of the user's own block."""
        return self.tokens() + self.graph.program.block_tokens(block)

    def as_block(self, block: BlockName) -> str:
        """Return these lines as a block of that name, for a person to read."""
        lines = ("  " * (line.depth + 1) + line.text for line in self._lines)
        return "\n".join([f"{block} {{", *lines, "}"])

    def __bool__(self) -> bool:
        return bool(self._lines)


def write_statements(
    out: StanWriter,
    statements: Iterable[Statement],
    write_own: Callable[[Statement], bool],
    swap: Substitution = lambda _: None,
) -> None:
    """Copy statements to `out`, apart from those that `write_own` says it has dealt with."""

    def text(node: Expression) -> str:
        return to_stan(with_constants(node.substitute(swap)))

    def body(header: str, inner: Statement, *first: str, is_else: bool = False) -> None:
        with out.block(header, is_else=is_else):
            out.declare(*first)
            write_statements(
                out, inner.body if isinstance(inner, Block) else [inner], write_own, swap
            )

    for statement in statements:
        out.location = statement.location
        if write_own(statement):
            continue
        parts, name = [text(node) for node in statement.expressions], as_typed(statement.value)
        match statement:
            case Declare():
                out.declare(" = ".join([f"{local_type(statement.type)} {name}", *parts]) + ";")
            case Assign():
                out.add(f"{parts[0]} {statement.value} {parts[1]};")
            case CallStatement() if statement.function != "print":
                out.add(f"{parts[0]};")
            case Jump():
                out.add("break;" if isinstance(statement, Break) else "continue;")
            case Block():
                body("", statement)
            case While():
                body(f"while ({parts[0]})", statement.body[0])
            case For():
                header, *first = _loop(out.graph, statement, swap)
                body(header, statement.body[0], *first)
            case If():
                headers = [*(f"if ({condition})" for condition in parts), ""]
                for at, branch in enumerate(statement.body):
                    body(headers[at], branch, is_else=at > 0)


def _loop(graph: Graph, loop: Statement, swap: Substitution) -> list[str]:
    """Return a loop's header, and any first line. A loop over values gets a counter."""
    name, parts = as_typed(loop.value), [node.substitute(swap) for node in loop.expressions]
    if len(parts) == 2:
        return [f"for ({name} in {to_stan(Range(parts=tuple(parts)))})"]
    node_type, over = graph.type_of(loop.expressions[0]), to_operand(parts[0])
    if node_type is None or node_type.rank != 1:
        return [f"for ({name} in {over})"]
    counter, scalar = loop_counter(graph, loop.value), "int" if node_type.base == "int" else "real"
    return [f"for ({counter} in 1:size({over}))", f"{scalar} {name} = {over}[{counter}];"]


def with_constants(root: Expression) -> Expression:
    """Return the expression with `_lpdf` for `_lupdf`, which only the model block may call."""
    return root.substitute(_normalised)


def _normalised(node: Expression) -> Expression | None:
    if isinstance(node, Call | Name) and (name := normalised_name(node.value)) != node.value:
        return replace(node, value=name, parts=tuple(map(with_constants, node.parts)))
    return None


def assembled(program: Program, contents: Mapping[BlockName, Sequence[Token]]) -> Program:
    """Return the program with other contents for some of its blocks."""
    tokens: list[Token] = []
    for name in BLOCK_NAMES:
        inside = contents[name] if name in contents else program.block_tokens(name)
        if inside:
            opening = tokens_at(f"{name} {{", inside[0].location)
            closing = tokens_at("}", inside[-1].location)
            tokens += [*opening, *inside, *closing]
    return program.with_tokens([*tokens, program.tokens[-1]])
