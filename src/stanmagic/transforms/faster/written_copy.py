"""Copies the model block as written into generated quantities, for a rewrite to be checked against.

The copy is made of the user's own tokens, so it owes nothing to how the rewrite read them.
"""

from stanmagic.analysis.densities import density_function
from stanmagic.analysis.graph import Graph
from stanmagic.lang.build_text import CHECK_BASE, CHECK_DIGITS, RewriteMode
from stanmagic.lang.distributions import normalised_name
from stanmagic.lang.edits import Edits
from stanmagic.lang.spans import Span
from stanmagic.lang.statements import AddToTarget, ProgramBlock, Tilde, walk
from stanmagic.lang.tokens import Token


def written_copy(graph: Graph, model: ProgramBlock, switch: str, edits: Edits) -> list[Token]:
    """Return statements that print the model block's log density when `switch` asks for a check.

    `edits` to the model block make its own `lp__` comparable: for a check it leaves out the
    Jacobian, and, as the copy does, any truncated statement. Those are never rewritten.
    """
    copy, is_check = Edits(graph.program.tokens), f"{switch} == {RewriteMode.CHECK:d}"
    total, power = map(graph.unused_name, ("stanmagic_total", "stanmagic_power"))
    inside = range(model.inside.start, model.inside.stop)
    for at in inside:
        if (name := normalised_name(copy.tokens[at].text)) != copy.tokens[at].text:
            copy.replace(at, name)
    for statement in walk(model.body):
        start, stop, head = statement.span
        if isinstance(statement, Tilde) and statement.truncation:
            copy.cut(statement.span)
            edits.wrap(Span(start, stop + 1), f"{{ if (!({is_check}))", "}")
        elif isinstance(statement, Tilde):
            opening = f"{total} += {density_function(graph, statement.value)}("
            copy.replace_span(Span(head - 1, head + 2), "|")  # The ~, the name and the bracket.
            copy.prepend(start, copy.new_tokens(opening, start))
        elif isinstance(statement, AddToTarget):
            copy.replace(start, total)
            if (added := graph.type_of(statement.expressions[0])) and not added.is_scalar:
                copy.wrap(statement.expressions[0].span, "sum(", ")")
    first = model.inside.start
    edits.prepend(first, edits.new_tokens(f"if ({is_check}) target += -target();", first))
    # A variable would not be written if the user's own quantities failed, and `print` keeps only
    # six figures. So the total is printed as a power of 2 and then digits, and the draw ends there.
    printing = f"""
        int {power} = 0;
        while (abs({total}) > 1 && {power} < 1024) {{ {total} /= 2; {power} += 1; }}
        print("{switch} ", {power});
        for ({power}_at in 1:{CHECK_DIGITS}) {{
          {total} *= {CHECK_BASE};
          print("{switch} ", floor({total}));
          {total} -= floor({total});
        }}
        reject("The check is over.");
    """
    return [
        *copy.new_tokens(f"if ({is_check}) {{ real {total} = 0; {{", first),
        *copy.copy(inside),
        *copy.new_tokens(f"}} {printing} }}", first),
    ]
