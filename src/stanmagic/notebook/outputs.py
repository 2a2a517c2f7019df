"""The outputs that go into a notebook, each in every form that one of its readers needs."""

import base64
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stanmagic.reports.saved import Picture, SavedOutput

# These two carry no content. They hand an output to our renderers, in js/src/lab.
SAVED_MIME = "application/vnd.stanmagic.saved+json"
LIVE_MIME = "application/vnd.stanmagic.live+json"
WIDGET_MIME = "application/vnd.jupyter.widget-view+json"
Output = dict[str, Any]


def plain(text: str) -> Output:
    return {"text/plain": text}


def html(content: str, text: str) -> Output:
    return {SAVED_MIME: {}, "text/html": str(content), "text/plain": text}


def with_markdown(output: Output) -> Output:
    """Return an HTML output with the form that exports to PDF and Word need, if it has tables.

    Given only the HTML, Quarto keeps its tables and drops the rest, the verdict included.
    """
    if "<table" not in output["text/html"]:
        return output
    from stanmagic.reports.exportable_markdown import markdown_of

    return output | {"text/markdown": markdown_of(output["text/html"])}


def widget(model_id: str) -> Output:
    view = {"version_major": 2, "version_minor": 0, "model_id": model_id}
    return {LIVE_MIME: view, WIDGET_MIME: view, "text/plain": ""}


def saved(form: "SavedOutput", text: str, css_class: str) -> list[Output]:
    """Return a report's saved outputs.

    Each picture is an output of its own, since nbconvert's sanitiser lets no other kind through.
    """

    def marked(content: str, text: str) -> Output:
        return html(f'<div class="{css_class}">{content}</div>', text)

    outputs = [with_markdown(marked(form.html, text))] if form.html else []
    for picture in form.pictures:
        outputs += [_picture(picture, css_class), marked(picture.caption_html, picture.caption)]
    return outputs


def last_tried(picture: "Picture | None", css_class: str) -> Output:
    """Return the output for the sliders' last picture, or an empty one that holds its place."""
    blank = html(f'<div class="{css_class}"></div>', "")
    output = _picture(picture, css_class) if picture else blank
    # js/src/lab/last-tried.ts finds it by this.
    return output | {SAVED_MIME: output[SAVED_MIME] | {"triedIn": css_class}}


def diagram(svg: str, text: str, is_folded: bool = False) -> Output:
    return {
        SAVED_MIME: {"alt": "The model's diagram", "diagram": "folded" if is_folded else "open"},
        "image/svg+xml": svg,
        "application/pdf": _pdf(svg),
        "text/plain": text,
    }


def _picture(picture: "Picture", css_class: str) -> Output:
    return {
        SAVED_MIME: {"alt": picture.title},
        # js/src/widgets/saved.ts knows the picture by how it starts.
        "image/svg+xml": picture.svg.replace("<svg", f'<svg class="{css_class}"', 1),
        "application/pdf": _pdf(picture.svg),
        "text/plain": f"[{picture.title}, which Jupyter shows in a trusted notebook]",
    }


def _pdf(svg: str) -> str:
    """Return the picture for an export through LaTeX, which would need Inkscape for an SVG."""
    from stanmagic.reports.svg_to_pdf import pdf_of

    return base64.b64encode(pdf_of(svg)).decode()
