"""The Model tab: a fit's equations, its diagram, and its program."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd
from markupsafe import Markup

from stanmagic.analysis import graph_of
from stanmagic.diagrams.diagram import Diagram
from stanmagic.diagrams.model_graph import Node, model_graph
from stanmagic.diagrams.painting import LOOKS
from stanmagic.equations.equations_result import Equation, Equations
from stanmagic.equations.program_equations import program_equations
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.reports import markup
from stanmagic.reports.fit_overview import messages_html
from stanmagic.reports.model_cell import listing
from stanmagic.reports.model_reading import reading_html
from stanmagic.reports.report import Link, Tab
from stanmagic.reports.summary import leading_rows, summary_html
from stanmagic.reports.write_up.equations_html import equations_html, rows_html
from stanmagic.reports.write_up.fitted_model import shown_model

_MOST_ELEMENTS, _MOST_STATEMENTS = 8, 12  # For one node.
_SMALLEST_SCALE = 0.8  # In less room, the diagram scrolls.


def model_tab(fit: FitRecord | None, summary: pd.DataFrame, flagged: frozenset[str]) -> Tab:
    if fit is None:
        return Tab("Model", markup.why("These draws came without their program."))
    shown = shown_model(fit)
    equations = program_equations(shown)
    parts = [
        markup.heading("Equations") + equations_html(equations),
        markup.heading("Diagram") + _diagram_html(fit, Diagram(shown), equations, summary, flagged),
        markup.heading("Program") + listing(fit.model.program) + messages_html(fit),
        reading_html(fit.samples.derived),
    ]
    return Tab("Model", markup.joined(parts))


def _diagram_html(
    fit: FitRecord,
    diagram: Diagram,
    equations: Equations,
    summary: pd.DataFrame,
    flagged: frozenset[str],
) -> Markup:
    """Return the picture, and what js/src/widgets/diagram.ts shows for each of its nodes."""
    try:
        drawing = diagram.drawing
    except StanError as error:
        return markup.why(str(error))
    program = fit.model.program.as_written
    # A formula is drawn from a plainer program than the one that the tab lists.
    is_listed = diagram.model.program is program
    in_program = (diagram.graph if is_listed else model_graph(graph_of(program))).nodes
    rows = [row for section in equations.sections for row in section.equations]
    elements = defaultdict(list)
    for element in summary.index:
        elements[element.partition("[")[0]].append(element)
    cards = []
    for name, node in diagram.graph.nodes.items():
        title = Markup("<b>{}</b>: {}").format(diagram.names[name], LOOKS[node.kind].meaning)
        parts = [title, _equations_of(node, rows)]
        if name in in_program and (is_listed or node.kind != "term"):
            parts.append(_stan_lines(in_program[name]))
        if name in elements and node.kind not in ("data", "observed"):
            parts.append(_posterior(summary.loc[elements[name]], flagged))
        cards.append(
            Markup('<div data-about="{}" hidden>{}</div>').format(name, markup.joined(parts))
        )
    return Markup(
        '<div class="sm-diagram"><div style="--sm-least-width:{:.0f}px">{}</div>'
        '<div aria-live="polite"><div data-about="">{}</div>{}</div></div>'
    ).format(
        _SMALLEST_SCALE * drawing.width,
        drawing.svg("currentColor", has_buttons=True),
        markup.quiet("Choose a node to see its equation, its lines of Stan and its posterior."),
        markup.joined(cards),
    )


def _equations_of(node: Node, rows: Sequence[Equation]) -> Markup:
    statements = set(map(id, node.statements))
    own = [row for row in rows if id(row.source) in statements]
    return rows_html(own[:_MOST_STATEMENTS]) if own else Markup()


def _stan_lines(node: Node) -> Markup:
    lines = dict.fromkeys(f"{s.location.line:>3}  {s.text}" for s in node.statements)
    more = ["     ..."] if len(lines) > _MOST_STATEMENTS else []
    return markup.code("\n".join([*list(lines)[:_MOST_STATEMENTS], *more]))


def _posterior(summary: pd.DataFrame, flagged: frozenset[str]) -> Markup:
    first = leading_rows(summary, _MOST_ELEMENTS, flagged)
    rest = f"These are {len(first)} of its {len(summary):,} elements. The Summary tab has more."
    return markup.joined(
        [
            summary_html(first, flagged),
            markup.quiet(rest) if len(summary) > len(first) else "",
            Link("Density", tuple(first.index)).button("Plot the draws"),
        ]
    )
