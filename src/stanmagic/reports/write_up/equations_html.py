"""A model's equations as HTML, which wraps to any width and needs no network."""

from collections.abc import Sequence

from markupsafe import Markup, escape

from stanmagic.equations.equations_result import Equation, Equations
from stanmagic.equations.maths import Maths
from stanmagic.reports import markup

_FONT = "font-family:'STIX Two Text',Cambria,'Times New Roman',serif;font-size:1.2em"
_EMS_TO_A_LETTER, _WIDEST_LEFT = 0.45, 8
_ROW = Markup(
    '<div style="margin:0.3em 0 0.3em {indent:.1f}em;text-indent:-{indent:.1f}em">'
    '<span style="display:inline-block;min-width:{left_width:.1f}em;text-align:right;'
    'text-indent:0">{left}</span>{right}{conditions}</div>'
)
# A line breaks between terms sooner than within one.
_TERM = Markup(' <span style="display:inline-block;text-indent:0">{}</span>')
_CONDITIONS = Markup(
    '\N{EM SPACE} <span style="display:inline-block;text-indent:0;font-size:0.88em;opacity:0.8">'
    "{}</span>"
)


def equations_html(equations: Equations) -> Markup:
    left_width = _left_width([row for section in equations.sections for row in section.equations])
    parts = []
    for section in equations.sections:
        parts.append(markup.quiet(Markup("<b>{}</b>").format(section.title)))
        if section.equations:
            parts.append(rows_html(section.equations, left_width))
        else:
            parts.append(markup.code("\n".join(section.code)))
    for remark in equations.remarks:
        quoted = [Markup("<code>{}</code>").format(word) for word in remark.words]
        words = Markup(" {}.").format(Markup(", ").join(quoted)) if quoted else ""
        parts.append(markup.quiet(escape(remark.sentence) + words))
    return markup.joined(parts)


def rows_html(equations: Sequence[Equation], left_width: float | None = None) -> Markup:
    left_width = _left_width(equations) if left_width is None else left_width
    rows = [
        _ROW.format(
            indent=left_width + 1.2,
            left_width=left_width,
            left=row.left.html,
            right=(row.relation + row.right[0]).html
            + markup.joined(_TERM.format(term.html) for term in row.right[1:]),
            conditions=_conditions(row.conditions),
        )
        for row in equations
    ]
    return Markup('<div style="{};margin-bottom:0.5em">{}</div>').format(_FONT, markup.joined(rows))


def _left_width(equations: Sequence[Equation]) -> float:
    widths = (1 + _EMS_TO_A_LETTER * row.left.width for row in equations)
    return min(_WIDEST_LEFT, max(widths, default=0))


def _conditions(conditions: Sequence[Maths]) -> Markup:
    listed = Markup(",\N{EN SPACE}").join(condition.html for condition in conditions)
    return _CONDITIONS.format(listed) if conditions else Markup()
