"""What every rewrite needs: new declarations in the user's text, and whole variables."""

from collections.abc import Sequence
from dataclasses import dataclass

from stanmagic.analysis import flow
from stanmagic.analysis.expression_types import type_of
from stanmagic.analysis.printing import atom, number, swapped, written
from stanmagic.analysis.symbols import Graph
from stanmagic.lang import Expression, StanType, Statement, walk
from stanmagic.lang.edits import Edits
from stanmagic.lang.expressions import ARITHMETIC, PRECEDENCE
from stanmagic.lang.syntax import Span

PLAIN = ("real", "vector", "row_vector", "matrix")
BEFORE_THE_MODEL = ("data", "transformed data", "parameters")
_FLATTENING = ("to_vector", "to_row_vector", "to_array_1d")
_ADDING = ("_lp", "_jacobian", "target")
_MOST_INLINED = 10


@dataclass(frozen=True)
class Rewrite:
    variable: str
    words: str  # What it does, as a clause such as "bounds mu".
    lines: str  # The new Stan, for a person to read.
    code: str  # The whole new program.


def declaration_text(declared: StanType, name: str) -> str:
    """Of one of the PLAIN types."""

    def sizes(listed: Sequence[Expression]) -> str:
        return f"[{', '.join(map(written, listed))}]" if listed else ""

    def limit(node: Expression) -> str:
        is_loose = node.kind == "binary" and PRECEDENCE[node.value] < ARITHMETIC
        return atom(node) if is_loose or node.kind == "conditional" else written(node)

    words = ("lower", "upper", "offset", "multiplier")
    limits = [f"{word}={limit(node)}" for word in words if (node := getattr(declared, word))]
    array = f"array{sizes(declared.array_sizes)} " if declared.array_sizes else ""
    constraint = f"<{', '.join(limits)}>" if limits else ""
    return f"{array}{declared.base}{constraint}{sizes(declared.sizes)} {name};"


def parameter(graph: Graph, name: str) -> StanType | None:
    """Its type, if it is a parameter of one of the PLAIN types."""
    symbol = graph.symbols.get(name)
    declared = symbol.type if symbol and symbol.block == "parameters" else None
    return declared if declared and declared.base in PLAIN else None


def redeclared(graph: Graph, name: str, declared: StanType, words: str) -> Rewrite | None:
    """With another type for a parameter. None if that needs something declared too late."""
    statements = graph.statements("parameters")
    order = [each.value for each in statements]
    read = {each for node in declared.expressions() for each in node.names()}
    if read - graph.declared(*BEFORE_THE_MODEL) or name in read:
        return None
    last = max([order.index(name), *(order.index(each) for each in read & set(order))])
    passed = statements[order.index(name) + 1 : last + 1]
    if any(each.type and name in _names_in(each.type) for each in passed):
        return None
    edits, text = Edits(graph.program.tokens), declaration_text(declared, name)
    replace_declaration(edits, statements, name, text, after=order[last])
    return Rewrite(name, words, text, edits.whole_text())


def _names_in(declared: StanType) -> set[str]:
    return {name for node in declared.expressions() for name in node.names()}


def is_in_a_declaration(graph: Graph, name: str) -> bool:
    return any(name in _names_in(each.type) for each in graph.program.declared("parameters"))


def replace_declaration(
    edits: Edits, statements: Sequence[Statement], name: str, text: str, after: str
) -> None:
    """Puts `text` after the declaration of `after`, and takes away that of `name`."""

    def sharing(name: str) -> list[Statement]:
        start = next(each.span.start for each in statements if each.value == name)
        return [each for each in statements if each.span.start == start]

    own, target = sharing(name), sharing(after)
    span = Span(own[0].span.start, own[-1].span.stop + 1)  # With its semicolon.
    lines = []
    for each in own:  # `real a, b;` is taken apart.
        if each.value != name and each.type:
            lines.append(declaration_text(each.type, each.value))
        if each.value == after:
            lines.append(text)
    if lines:
        edits.replace_span(span, separator(edits, span.start).join(lines))
    else:
        edits.cut(span)
    if target[0] is not own[0]:
        edits.append(target[-1].span.stop, separator(edits, target[0].span.start) + text)


def separator(edits: Edits, position: int) -> str:
    """What goes between two statements that are laid out as the one at `position` is."""
    _, newline, indent = edits.tokens[position].gap.rpartition("\n")
    return newline + indent if newline and not indent.strip() else " "


def may_be_skipped(around: Sequence[Statement]) -> bool:
    return any(each.kind in ("break", "continue", "unread") for each in walk(around[:1]))


def always_runs(graph: Graph, around: Sequence[Statement]) -> bool:
    """Whether no `if`, `break` or parameter decides if a statement runs."""
    if may_be_skipped(around):
        return False
    known = graph.declared("data", "transformed data") | {each.value for each in around}
    is_looped = all(each.kind == "for" for each in around)
    return is_looped and not any(node.names() - known for node in flow.guards(around))


def unflattened(node: Expression) -> Expression:
    is_flattened = node.kind == "call" and node.value in _FLATTENING and len(node.parts) == 1
    return node.parts[0] if is_flattened else node


def split_indexes(node: Expression) -> tuple[Expression, tuple[Expression, ...]]:
    """`b[i][j]` is b, with i and j. After a range or an array of indexes, that would not hold."""
    indexes: tuple[Expression, ...] = ()
    while node.kind == "index":
        node, indexes = node.parts[0], (*node.parts[1:], *indexes)
    return node, indexes


def whole_variable(graph: Graph, node: Expression, around: Sequence[Statement]) -> str:
    """The variable of which `node` reaches every element as the loops go round, or ""."""
    root, indexes = split_indexes(unflattened(node))
    symbol = graph.symbols.get(root.value) if root.kind == "name" else None
    if symbol is None or symbol.is_local or symbol.type is None:
        return ""
    ranges = {each.value: each.expressions for each in around if each.kind == "for"}
    counters = [each.value if each.kind == "name" else "" for each in indexes]
    covered = [
        ranges.get(counter) == (number("1"), size)
        for counter, size in zip(counters, symbol.type.shape, strict=False)
    ]
    return root.value if all(covered) and len(set(counters)) == len(counters) else ""


def only_value(graph: Graph, name: str) -> Expression | None:
    """What a variable that is assigned just once, outside any loop or `if`, holds."""
    steps = graph.assignments_to(name)
    is_single = len(steps) == 1 and steps[0].is_whole and not steps[0].around
    return steps[0].value if is_single and name not in steps[0].value.names() else None


def inlined(graph: Graph, root: Expression, visible: set[str]) -> Expression | None:
    """In terms of the `visible` names alone, or None."""

    def value(node: Expression) -> Expression | None:
        if node.kind != "name" or node.value in visible:
            return None
        held = only_value(graph, node.value)
        # An integer in a real's place would be divided as one, and an _lp would count twice.
        if held is None or type_of(graph, held) != type_of(graph, node):
            return None
        return None if any(each.value.endswith(_ADDING) for each in flow.calls(held)) else held

    for _ in range(_MOST_INLINED):
        if root.names() <= visible:
            return root
        root = swapped(root, value)
    return None


def literal(node: Expression | None) -> float | None:
    if node is not None and node.kind == "prefix" and node.value == "-":
        value = literal(node.parts[0])
        return None if value is None else -value
    return float(node.value) if node is not None and node.kind in ("int", "real") else None
