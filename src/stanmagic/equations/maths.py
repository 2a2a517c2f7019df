"""Pieces of mathematics, each written both as LaTeX and as HTML. The user's text stays text.

The HTML is spans with inline styles. It needs no script, font or network, and passes the sanitisers
of JupyterLab and nbconvert, which MathML does not.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from markupsafe import Markup, escape

LOOSEST, SUM, PRODUCT, POWER, ATOM = range(5)  # How tightly a piece holds together.
Start = Literal["", "number", "word", "log"]


@dataclass(frozen=True)
class Maths:
    latex: str = ""
    html: Markup = Markup()  # noqa: RUF009
    width: float = 0  # Roughly, in letters.
    start: Start = ""  # What it begins with, which decides how a product is written.
    precedence: int = ATOM

    def __bool__(self) -> bool:
        return bool(self.latex)

    def __add__(self, other: Maths) -> Maths:
        start = self.start if self else other.start
        return Maths(
            self.latex + other.latex, self.html + other.html, self.width + other.width, start
        )

    def join(self, pieces: Iterable[Maths]) -> Maths:
        whole = Maths()
        for at, piece in enumerate(pieces):
            whole += self + piece if at else piece
        return whole

    def binding(self, precedence: int) -> Maths:
        return replace(self, precedence=precedence)

    def at_least(self, precedence: int) -> Maths:
        """Return the piece, in brackets if it would otherwise come apart."""
        return self if self.precedence >= precedence else bracketed(self)


def sign(latex: str, shown: str | None = None) -> Maths:
    shown = latex if shown is None else shown
    return Maths(latex, escape(shown), len(shown.strip()))


PLUS, MINUS, EQUALS = sign(" + "), sign(" - ", " − "), sign(" = ")
SIMILAR, AT_MOST, AT_LEAST = sign(r" \sim ", " ∼ "), sign(r" \le ", " ≤ "), sign(r" \ge ", " ≥ ")
ABOVE, COMMA, NEGATIVE = sign(" > "), sign(", "), sign("-", "−")
INFINITY, MINUS_INFINITY = sign(r"\infty", "∞"), sign(r"{-\infty}", "−∞")
LOG = replace(sign(r"\log ", "log\N{NO-BREAK SPACE}"), start="log")

_GREEK_NAMES = """
    alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
    upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
"""
GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", strict=True))
# These go between runs of text, as MathJax and LaTeX escape them alike only in mathematics.
_SPECIAL = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    **{mark: f"{{{mark}}}" for mark in "<>|"},
    **{shown: f"{{\\{name}}}" for name, shown in GREEK.items()},
    "\\": r"{\backslash}",
    "~": r"{\sim}",
    "^": r"{\hat{\ }}",
    "`": r"{\grave{\ }}",
}
_ANY_SPECIAL = re.compile(f"([{re.escape(''.join(_SPECIAL))}])")
_STYLES = {"mathbf": "font-weight:bold", "mathtt": "font-family:monospace"}
_STACKED = "display:inline-block;vertical-align:middle;text-indent:0"


def _span(style: str, content: str) -> Markup:
    return Markup('<span style="{}">{}</span>').format(style, content)


def _hidden(sign: str) -> Markup:
    """Return a sign that shows only where an export has removed the styles that it stands for."""
    return _span("display:none", sign)


def text(words: str, style: str = "text") -> Maths:
    """Return any text as mathematics that shows just that text."""
    printable = "".join(c if c.isprintable() else " " for c in words)
    runs = filter(None, _ANY_SPECIAL.split(printable))
    latex = "".join(_SPECIAL.get(run) or f"\\{style}{{{run}}}" for run in runs)
    return Maths(latex, escape(printable), len(printable), "word")


def identifier(name: str, style: str = "mathrm") -> Maths:
    """Return one of Stan's names, upright."""
    escaped = name.replace("_", r"\_")
    html = _span(_STYLES[style], name) if style in _STYLES else escape(name)
    return Maths(f"\\{style}{{{escaped}}}", html, len(name), "word")


def letter(name: str, is_bold: bool = False) -> Maths:
    """Return a single letter, or the Greek letter of this name."""
    latex = f"\\{name}" if name in GREEK else name
    html = Markup("<i>{}</i>").format(GREEK.get(name, name))
    if is_bold:
        return Maths(rf"\boldsymbol{{{latex}}}", Markup("<b>{}</b>").format(html), 1)
    return Maths(latex, html, 1)


def number(digits: object) -> Maths:
    shown = str(digits)
    return replace(sign(shown, shown.replace("-", "−")), start="number")


def grouped(inside: Maths) -> Maths:
    """Return a piece that takes a subscript or a power as a whole."""
    return replace(inside, latex=f"{{{inside.latex}}}")


def _script(base: Maths, mark: str, script: Maths, place: str) -> Maths:
    html = _span(f"font-size:75%;line-height:0;vertical-align:{place}", script.html)
    opening, closing = ("", "") if script.width <= 1 else "{}"
    html = _hidden(mark + opening) + html + (_hidden(closing) if closing else "")
    return base + Maths(f"{mark}{{{script.latex}}}", html, 0.7 * script.width)


def subscripted(base: Maths, subscripts: Iterable[Maths]) -> Maths:
    below = sign(",").join(filter(None, subscripts))
    return _script(base, "_", below, "sub") if below else base


def raised(base: Maths, exponent: Maths) -> Maths:
    return _script(base, "^", exponent, "super").binding(POWER)


def bracketed(inside: Maths, ends: str = "()") -> Maths:
    return sign(rf"\left{ends[0]}", ends[0]) + inside + sign(rf"\right{ends[1]}", ends[1])


def applied(function: Maths, *arguments: Maths) -> Maths:
    return function + bracketed(COMMA.join(arguments))


def fraction(above: Maths, below: Maths) -> Maths:
    rows = _span("display:block;padding:0 0.3em;border-bottom:1px solid", above.html)
    rows += _hidden(") / (") + _span("display:block;padding:0 0.3em", below.html)
    rows = _hidden("((") + rows + _hidden("))")
    html = _span(f"{_STACKED};text-align:center;line-height:1.3;margin:0 0.15em", rows)
    latex = rf"\frac{{{above.latex}}}{{{below.latex}}}"
    return Maths(latex, html, max(above.width, below.width), "word", POWER)


def overlined(inside: Maths) -> Maths:
    html = _hidden("mean(") + _span("text-decoration:overline", inside.html) + _hidden(")")
    return Maths(rf"\overline{{{inside.latex}}}", html, inside.width, "word")


def square_root(inside: Maths) -> Maths:
    # Brackets, since a bar would not stay above a fraction or a line that wraps.
    html = "√" + bracketed(inside).html
    return Maths(rf"\sqrt{{{inside.latex}}}", html, inside.width + 1, "", POWER)


def cases(yes: Maths, test: Maths, no: Maths) -> Maths:
    rows = [(yes, text("if ") + test), (no, text("otherwise"))]
    latex = r" \\ ".join(f"{value.latex} & {when.latex}" for value, when in rows)
    lines = (
        _span("display:block", value.html + ",\N{EM SPACE}" + when.html) for value, when in rows
    )
    html = _span("font-size:240%;vertical-align:middle;line-height:1", "{")
    html += _span(_STACKED, _hidden("; ").join(lines)) + _hidden("}")
    width = max(value.width + when.width for value, when in rows)
    return Maths(rf"\begin{{cases}} {latex} \end{{cases}}", html, width, "", LOOSEST)


def product(left: Maths, right: Maths) -> Maths:
    first, second = left.at_least(PRODUCT), right.at_least(PRODUCT)
    if first.start == "log":  # Or the logarithm would seem to be of the product.
        first = bracketed(first)
    # Without a dot, two words or two numbers would run together.
    needs_dot = second.start in ("number", "word") or first.start == "word"
    between = sign(r" \cdot ", " · ") if needs_dot else sign(r"\,", "\N{NARROW NO-BREAK SPACE}")
    return (first + between + second).binding(PRODUCT)
