"""What every rewrite needs: a record of it, and new declarations in the user's text."""

from collections.abc import Sequence
from dataclasses import dataclass

from stanmagic.analysis.graph import Graph
from stanmagic.analysis.whole_variables import BEFORE_THE_MODEL
from stanmagic.lang import StanType, Statement
from stanmagic.lang.edits import Edits
from stanmagic.lang.expressions import names_in
from stanmagic.lang.locations import Span
from stanmagic.lang.printing import constrained_type
from stanmagic.lang.statements import PLAIN_TYPES, Declare

PLAIN = PLAIN_TYPES


@dataclass(frozen=True)
class Rewrite:
    variable: str
    words: str  # What it does, as a clause such as "bounds mu".
    lines: str  # The new Stan, for a person to read.
    code: str  # The whole new program.


def declaration_text(declared: StanType, name: str) -> str:
    return f"{constrained_type(declared)} {name};"


def redeclared(graph: Graph, name: str, declared: StanType, words: str) -> Rewrite | None:
    """With another type for a parameter. None if that needs something declared too late."""
    statements = graph.statements("parameters")
    order = [each.value for each in statements]
    read = _names_in(declared)
    if read - graph.declared(*BEFORE_THE_MODEL) or name in read:
        return None
    last = max([order.index(name), *(order.index(each) for each in read & set(order))])
    passed = statements[order.index(name) + 1 : last + 1]
    if any(isinstance(each, Declare) and name in _names_in(each.type) for each in passed):
        return None
    edits, text = Edits(graph.program.tokens), declaration_text(declared, name)
    replace_declaration(edits, statements, name, text, after=order[last])
    return Rewrite(name, words, text, edits.whole_text())


def _names_in(declared: StanType) -> set[str]:
    return names_in(declared.expressions())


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
        if each.value != name and isinstance(each, Declare):
            lines.append(declaration_text(each.type, each.value))
        if each.value == after:
            lines.append(text)
    if lines:
        edits.replace_span(span, edits.separator(span.start).join(lines))
    else:
        edits.cut(span)
    if target[0] is not own[0]:
        edits.append(target[-1].span.stop, edits.separator(target[0].span.start) + text)
