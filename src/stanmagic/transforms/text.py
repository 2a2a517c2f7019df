"""Lines of Stan, each of which remembers the user's statement that it came from."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from stanmagic.analysis.expression_types import declared_type, type_of
from stanmagic.analysis.places import loop_counter
from stanmagic.analysis.printing import Swap, atom, swapped, written
from stanmagic.analysis.symbols import Graph, as_typed
from stanmagic.lang import Expression, Location, Program, StanType, Statement
from stanmagic.lang.program import rewritten
from stanmagic.lang.statements import BLOCKS
from stanmagic.lang.tokens import Token, scan

_DECLARATION = re.compile(r"(int|real|complex|(complex_)?((row_)?vector|matrix)|array|tuple)\b")


class Lines:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.location = graph.program.tokens[0].location
        self._lines: list[tuple[str, Location]] = []
        self._depth = 0
        self.functions: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def add(self, *lines: str) -> None:
        self._lines += [("  " * self._depth + line, self.location) for line in lines]

    @contextmanager
    def block(self, header: str | None = "") -> Iterator[None]:
        """Braces around what is added meanwhile. With None for a header, there are none."""
        if header is None:
            yield
            return
        if header.startswith("else"):
            header = f"{self._lines.pop()[0].strip()} {header}"
        start = len(self._lines)
        self.add(f"{header} {{".lstrip())
        self._depth += 1
        yield
        inside, indent = self._lines[start + 1 :], "  " * self._depth
        self._depth -= 1
        if header or any(_DECLARATION.match(text.removeprefix(indent)) for text, _ in inside):
            self.add("}")
        else:  # The braces would enclose no variable.
            self._lines[start:] = [(text[2:], location) for text, location in inside]

    @contextmanager
    def each(self, sizes: Sequence[Expression], first: int = 0) -> Iterator[list[str]]:
        """Loops over these sizes, inside `first` loops already open. Gives the counters."""
        counters = [self.name("n" * (at + 1)) for at in range(first, first + len(sizes))]
        with self._nested(list(zip(counters, sizes, strict=True))):
            yield counters

    @contextmanager
    def _nested(self, loops: Sequence[tuple[str, Expression]]) -> Iterator[None]:
        if not loops:
            yield
            return
        counter, size = loops[0]
        high = atom(size) if size.kind == "conditional" else written(size)
        with self.block(f"for ({counter} in 1:{high})"), self._nested(loops[1:]):
            yield

    def name(self, wanted: str) -> str:
        """Always the same for the same word, and never one of the user's."""
        if wanted not in self._names:
            name = self.graph.unused_name(wanted)
            while name in self._names.values():
                name = self.graph.unused_name(f"{name}_x")
            self._names[wanted] = name
        return self._names[wanted]

    def function(self, wanted: str, definition: str) -> str:
        """The name of a function that these lines need. `definition` has {name} in its place."""
        name = self.name(wanted)
        self.functions[name] = definition.format(name=name)
        return name

    def functions_block(self) -> list[Token]:
        """Return the functions that these lines need, followed by the user's."""
        lines = Lines(self.graph)
        lines.add(*"\n".join(self.functions.values()).splitlines())
        return lines.tokens() + block_tokens(self.graph.program, "functions")

    def tokens(self) -> list[Token]:
        return [t._replace(location=at) for text, at in self._lines for t in scan(text).tokens[:-1]]

    def __bool__(self) -> bool:
        return bool(self._lines)

    def __str__(self) -> str:
        return "\n".join(text for text, _ in self._lines)


def type_text(declared: StanType, base: str | None = None) -> str:
    """Without constraints, as a local variable needs it."""

    def sizes(listed: Sequence[Expression]) -> str:
        return f"[{', '.join(map(written, listed))}]" if listed else ""

    inner = base or declared_type(declared).base
    if declared.members:
        inner += (
            f"({', '.join(map(type_text, declared.members))}{',' * (len(declared.members) == 1)})"
        )
    array = f"array{sizes(declared.array_sizes)} " if declared.array_sizes else ""
    return f"{array}{inner}{sizes(declared.sizes)}"


def write_statements(
    out: Lines,
    statements: Iterable[Statement],
    write_own: Callable[[Statement], bool],
    swap: Swap = lambda _: None,
) -> None:
    """Copies statements, but for those that `write_own` says it has dealt with."""

    def text(node: Expression) -> str:
        return written(with_constants(swapped(node, swap)))

    def body(header: str, inner: Statement, *first: str) -> None:
        with out.block(header):
            out.add(*first)
            write_statements(out, inner.body if inner.kind == "block" else [inner], write_own, swap)

    for statement in statements:
        out.location = statement.location
        if write_own(statement):
            continue
        parts, name = [text(each) for each in statement.expressions], as_typed(statement.value)
        match statement.kind:
            case "declare" if statement.type:
                out.add(" = ".join([f"{type_text(statement.type)} {name}", *parts]) + ";")
            case "assign":
                out.add(f"{parts[0]} {statement.value} {parts[1]};")
            case "call" if statement.expressions[0].value != "print":
                out.add(f"{parts[0]};")
            case "break" | "continue":
                out.add(f"{statement.kind};")
            case "block":
                body("", statement)
            case "while":
                body(f"while ({parts[0]})", statement.body[0])
            case "for":
                header, *first = _loop(out.graph, statement, swap)
                body(header, statement.body[0], *first)
            case "if":
                headers = [f"{'else ' * bool(at)}if ({each})" for at, each in enumerate(parts)]
                for header, branch in zip([*headers, "else"], statement.body, strict=False):
                    body(header, branch)


def _loop(graph: Graph, loop: Statement, swap: Swap) -> list[str]:
    """The header, and any first line. A loop over values gets a counter, to tell their places."""
    name, parts = as_typed(loop.value), [swapped(each, swap) for each in loop.expressions]
    if len(parts) == 2:
        return [f"for ({name} in {written(Expression('range', '', tuple(parts)))})"]
    held, over = type_of(graph, loop.expressions[0]), atom(parts[0])
    if held is None or held.rank != 1:
        return [f"for ({name} in {over})"]
    counter, scalar = loop_counter(graph, loop.value), "int" if held.base == "int" else "real"
    return [f"for ({counter} in 1:size({over}))", f"{scalar} {name} = {over}[{counter}];"]


def with_constants(root: Expression) -> Expression:
    """`_lupdf` is for the model block alone, so `_lpdf` takes its place."""
    return swapped(root, _normalised)


def _normalised(node: Expression) -> Expression | None:
    if node.kind in ("call", "name") and node.value.endswith(("_lupdf", "_lupmf")):
        name = f"{node.value[:-5]}lp{node.value[-2:]}"
        return replace(node, value=name, parts=tuple(map(with_constants, node.parts)))
    return None


def block_tokens(program: Program, name: str) -> list[Token]:
    """What lies between the braces of one of the user's blocks."""
    spans = [block.span for block in program.blocks if block.value == name]
    return [token for span in spans for token in program.tokens[span.start + 2 : span.stop - 1]]


def assembled(program: Program, contents: Mapping[str, Sequence[Token]]) -> Program:
    """The program with other contents for some of its blocks."""
    tokens: list[Token] = []
    for name in BLOCKS:
        inside = contents[name] if name in contents else block_tokens(program, name)
        if inside:
            opening, closing = (
                [token._replace(location=at.location) for token in scan(text).tokens[:-1]]
                for text, at in ((f"{name} {{", inside[0]), ("}", inside[-1]))
            )
            tokens += [*opening, *inside, *closing]
    return rewritten(program, [*tokens, program.tokens[-1]])
