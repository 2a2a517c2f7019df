"""Small pieces of HTML that survive an untrusted notebook and suit a light or a dark page.

Only tags that nbconvert's sanitiser keeps are used, since it prints any other as text. Styles are
inline, because JupyterLab's sanitiser removes <style>. Where our scripts run,
js/src/widgets/enrich.ts makes folds fold and headings true headings. Text goes in through Markup's
`format`, which escapes it.
"""

from collections.abc import Iterable, Sequence

from markupsafe import Markup, escape

# Each has a contrast of at least 3.5 against both white and JupyterLab's dark theme.
COLOURS = {"pass": "#1a8f6a", "warn": "#b57500", "fail": "#d94f2b", "skipped": "#808080"}
_MARKS = {"pass": "✓", "warn": "!", "fail": "✗", "skipped": "–"}
_RULE = "1px solid rgba(128,128,128,0.3)"
_MANY_NUMBERS = 5


def joined(parts: Iterable[object]) -> Markup:
    return Markup("").join(map(escape, parts))


def panel(*parts: object, kind: str = "") -> Markup:
    # The classes keep MathJax away from a label with dollar signs in it.
    return Markup(
        '<div class="stanmagic {} tex2jax_ignore mathjax_ignore" '
        'style="max-width:60em;line-height:1.45;text-align:left;overflow-wrap:break-word">{}</div>'
    ).format(kind, joined(parts))


def mark(status: str) -> Markup:
    """Return the coloured tick, cross or other sign for a check's status."""
    return Markup('<b style="color:{}" title="{}">{}</b>').format(
        COLOURS[status], status, _MARKS[status]
    )


def banner(status: str, headline: str, detail: object = "") -> Markup:
    return Markup(
        '<blockquote style="border-left:4px solid {};background-color:rgba(128,128,128,0.09);'
        'padding:0.5em 0.8em;margin:0.2em 0 0.5em">{} <b>{}</b>{}</blockquote>'
    ).format(COLOURS[status], mark(status), headline, quiet(detail) if detail else "")


def line(content: object, indent: float = 0) -> Markup:
    return Markup('<div style="margin:0.2em 0 0.2em {}em">{}</div>').format(indent, content)


def quiet(content: object) -> Markup:
    """Return a line in smaller, paler type."""
    return Markup('<div style="opacity:0.75;font-size:0.92em">{}</div>').format(content)


def heading(text: str) -> Markup:
    """Return a heading within a tab."""
    return Markup('<div class="sm-heading">{}</div>').format(text)


def why(reason: str) -> Markup:
    """Return the reason that a tab has nothing to show in this place."""
    return Markup('<div class="sm-why">{}</div>').format(reason)


def fold(title: object, *parts: object, opened: bool = False) -> Markup:
    """Return a section that opens and closes under its title."""
    return Markup(
        '<div class="stanmagic-fold{}" style="margin:0.35em 0"><div><i>{}</i></div>'
        '<div style="margin:0.3em 0 0.5em 1em;max-height:24em;overflow:auto">{}</div></div>'
    ).format(" stanmagic-open" if opened else "", title, joined(parts))


def code(content: object) -> Markup:
    return Markup(
        '<pre style="margin:0.3em 0;padding:0.4em 0.6em;white-space:pre-wrap;line-height:1.35;'
        'word-break:normal;background-color:rgba(128,128,128,0.09)">'
        '<code style="padding:0;background-color:transparent;white-space:pre-wrap">{}</code></pre>'
    ).format(content)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> Markup:
    """Return a table whose first `text_columns` are aligned left, and the rest right."""

    def row(cells: Sequence[object]) -> Markup:
        left, right = Markup('<td style="text-align:left">{}</td>'), Markup("<td>{}</td>")
        return joined(
            (left if at < text_columns else right).format(c) for at, c in enumerate(cells)
        )

    headings = row([Markup("<b>{}</b>").format(title) for title in header])
    # In a narrow report, the rows of such a table wrap.
    kind = "sm-numbers" if len(header) - text_columns >= _MANY_NUMBERS else ""
    body = joined(Markup("<tr>{}</tr>").format(row(cells)) for cells in rows)
    return Markup(
        '<div class="{}" style="overflow-x:auto"><table cellpadding="4" style="margin:0.3em 0;'
        'text-align:right;border-collapse:collapse">'
        '<tr class="stanmagic-headings" style="border-bottom:{}">{}</tr>{}</table></div>'
    ).format(kind, _RULE, headings, body)
