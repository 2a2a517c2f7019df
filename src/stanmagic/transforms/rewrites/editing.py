"""What every rewrite needs: a record of it, and new declarations in the user's text."""

from collections.abc import Sequence
from dataclasses import dataclass

from stanmagic.analysis.graph import Graph
from stanmagic.analysis.whole_variables import BEFORE_THE_MODEL
from stanmagic.lang import StanType, Statement
from stanmagic.lang.edits import Edits
from stanmagic.lang.expressions import names_in
from stanmagic.lang.printing import constrained_type
from stanmagic.lang.spans import Span
from stanmagic.lang.statements import Declare


@dataclass(frozen=True)
class Rewrite:
    """Another way to write a program, with the same posterior."""

    variable: str
    words: str  # What it does, as a clause such as "bounds mu".
    lines: str  # The new Stan, for a person to read.
    code: str  # The whole new program.


def declaration_text(declared: StanType, name: str) -> str:
    return f"{constrained_type(declared)} {name};"


def redeclared(graph: Graph, name: str, declared: StanType, words: str) -> Rewrite | None:
    """Return a rewrite with another type for a parameter, or None if it reads a later variable."""
    statements = graph.statements("parameters")
    order = [statement.value for statement in statements]
    read = _names_in(declared)
    if read - graph.declared(*BEFORE_THE_MODEL) or name in read:
        return None
    last = max([order.index(name), *(order.index(name) for name in read & set(order))])
    passed = statements[order.index(name) + 1 : last + 1]
    if any(
        isinstance(statement, Declare) and name in _names_in(statement.type) for statement in passed
    ):
        return None
    edits, text = Edits(graph.program.tokens), declaration_text(declared, name)
    replace_declaration(edits, statements, name, text, after=order[last])
    return Rewrite(name, words, text, edits.whole_text())


def _names_in(declared: StanType) -> set[str]:
    return names_in(declared.expressions())


def is_in_a_declaration(graph: Graph, name: str) -> bool:
    return any(
        name in _names_in(variable.type) for variable in graph.program.declared("parameters")
    )


def replace_declaration(
    edits: Edits, statements: Sequence[Statement], name: str, text: str, after: str
) -> None:
    """Put `text` after the declaration of `after`, and take away that of `name`."""

    def sharing(name: str) -> list[Statement]:
        start = next(statement.span.start for statement in statements if statement.value == name)
        return [statement for statement in statements if statement.span.start == start]

    siblings, target = sharing(name), sharing(after)
    span = Span(siblings[0].span.start, siblings[-1].span.stop + 1)  # With its semicolon.
    lines = []
    for sibling in siblings:  # `real a, b;` is taken apart.
        if sibling.value != name and isinstance(sibling, Declare):
            lines.append(declaration_text(sibling.type, sibling.value))
        if sibling.value == after:
            lines.append(text)
    if lines:
        edits.replace_span(span, edits.separator(span.start).join(lines))
    else:
        edits.cut(span)
    if target[0] is not siblings[0]:
        edits.append(target[-1].span.stop, edits.separator(target[0].span.start) + text)
